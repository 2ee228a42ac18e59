"""Mehrotra's predictor-corrector method, for a loss with a kink and comparisons held in memory.

Each margin m is split as m - kink = surplus - shortfall, with both parts >= 0. The surplus is
complementary to the comparison's weight w, and the shortfall to what is left of its cap.
Without a cap there is no shortfall: the margin must reach the kink.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.evidence.blocks import Blocks, even_cuts
from cvxmetric.model.margin import margins
from cvxmetric.solvers.native.cone import Interior, Move, reach
from cvxmetric.solvers.native.equations import Equations
from cvxmetric.solvers.native.systems import Hessian
from cvxmetric.solvers.native.task import Task

_MOST_STEPS = 100
# The surplus rises with the margin and the shortfall falls.
_SIDES = np.array([[1.0], [-1.0]])


@dataclass(frozen=True)
class Iterate:
    """A point, a weight for each comparison, the objective, and how far from optimal they are."""

    at: Interior
    weights: Array
    value: float
    gap: float
    feasible: bool


def iterates(task: Task, rows: Block, interrupted: Callable[[], bool]) -> Iterator[Iterate]:
    """Yield each iterate, until the caller is content or the equations break down."""
    path = _Path(replace(task, n_rows=len(rows)), rows, interrupted)
    for _ in range(_MOST_STEPS):
        yield path.iterate()
        try:
            path.step()
        except np.linalg.LinAlgError:
            return


class _Path:
    def __init__(self, task: Task, rows: Block, interrupted: Callable[[], bool]) -> None:
        assert task.loss.kink is not None
        self.task, self.rows, self.kink = task, rows, task.loss.kink
        self.equations = Equations(task, interrupted)
        self.capped = bool(np.isfinite(task.loss.cap))
        self.sides = _SIDES[: 1 + self.capped]
        r, q = task.frame.size, rows.project(task.frame.basis).lengths()
        scale = SC * self.kink / (float(q.mean()) or 1.0)
        tau = np.full(len(task.h), SC * self.kink)
        self._arrive(Interior(np.eye(r) * np.sqrt(scale), np.ones(r), tau, tau))
        self.slacks = np.maximum(self.sides * self.excess, 0) + self.kink
        if self.capped:
            self.duals = np.tile(task.loss.cap * rows.share / 2, (2, 1))
        else:
            self.duals = np.trace(self.slope) / (len(rows) * self.slacks)
        G = self.slope + self.local.adjoint(-rows.signs * self.duals[0])
        mu = max(np.linalg.norm(G, 2), np.trace(self.slope) / r, task.barrier, (self.slacks * self.duals).mean())
        self.at = replace(self.at, s=np.full(r, mu), sigma=mu * self.at.tau_weight / tau)
        # Many comparisons together count in the barrier for little more than the matrix.
        self.row_weight = min(1.0, RW * r / self.slacks.size)

    def _arrive(self, at: Interior) -> None:
        self.at, self.local = at, self.rows.project(self.task.frame.basis @ at.turn)
        x = self.local.lengths() - self.local.spread_out(at.tau)
        self.excess = margins(x, self.rows.signs) - self.kink
        self.penalty, self.slope, self.K = self.task.penalty(at.turn, at.tau)

    def _gradient(self, weights: Array) -> tuple[Array, Array]:
        slopes = -self.rows.signs * weights
        G = self.task.frame.restrict(self.slope + self.local.adjoint(slopes))
        return G, self.task.h - self.local.group_sums(slopes, len(self.at.tau))

    def iterate(self) -> Iterate:
        w, (G, h) = self.duals[0], self._gradient(self.duals[0])
        g, shortfall = np.linalg.eigvalsh(G), np.maximum(-self.excess, 0)
        price = self.duals.sum(axis=0) @ shortfall if self.capped else self.penalty * shortfall.max()
        barrier = self.task.barrier
        matrix = g - barrier - barrier * np.log(g / barrier) if barrier and g[0] > 0 else np.abs(g)
        gap = abs(price + w @ self.excess) + matrix.sum() + np.abs(h) @ self.at.tau
        return Iterate(self.at, w, self.penalty + price, gap, bool(g[0] > 0 and (h >= 0).all()))

    def step(self) -> None:
        at, least = self.at, self.task.barrier
        self.curvature = 1 / (self.slacks / self.duals).sum(axis=0)
        curved = replace(self.local, share=self.curvature)
        cuts = even_cuts(len(curved), max(-(-len(curved) // 2), 1024))
        pieces = Blocks.of(curved.take(slice(*cut)) for cut in cuts)
        self.equations.at(Hessian(pieces, at, self.K, self.task.frame.diagonal))

        trial, d_slacks, d_duals = self._towards(at.aim(0, least), np.zeros_like(self.slacks))
        primal, dual = self._steps(trial, d_slacks, d_duals, 1.0)
        gap = at.gap(least) + np.vdot(self.slacks, self.duals)
        after = np.vdot(self.slacks + primal * d_slacks, self.duals + dual * d_duals)
        shrink = min((at.gap(least, trial, primal, dual) + after) / gap, 1.0)
        mu = shrink**EXPO * gap / (at.degree + self.row_weight * self.slacks.size)

        products = mu * self.row_weight - d_slacks * d_duals * COR(primal,dual)
        trial = trial._replace(X=trial.X*COR(primal,dual), tau=trial.tau*COR(primal,dual))
        move, d_slacks, d_duals = self._towards(at.aim(mu, least, trial), products)
        primal, dual = self._steps(move, d_slacks, d_duals, 0.9 + 0.09 * min(primal, dual))
        self.slacks, self.duals = self.slacks + primal * d_slacks, self.duals + dual * d_duals
        self._arrive(at.stepped(self.task.frame, move, primal, dual))

    def _towards(self, aim: tuple[Array, Array], products: Array) -> tuple[Move, Array, Array]:
        """The Newton move towards slacks * duals = products."""
        wanted = (self.sides * products / self.duals).sum(axis=0) - self.excess
        G, h = self._gradient(self.duals[0] + self.curvature * wanted)
        dX, dtau = self.equations.solve(aim[0] - G, aim[1] - h, KACC)
        change = margins(self.local.forward(dX) - self.local.spread_out(dtau), self.rows.signs)
        d_duals = self.sides * (self.curvature * (wanted - change))
        d_slacks = (products - self.slacks * d_duals) / self.duals - self.slacks
        return self.at.move(aim, dX, dtau), d_slacks, d_duals

    def _steps(self, move: Move, d_slacks: Array, d_duals: Array, share: float) -> tuple[float, float]:
        """Primal and dual step lengths that go this share of the way to the boundary."""
        primal, dual = self.at.room(move)
        primal = min(1.0, share * min(primal, reach((d_slacks / self.slacks).min())))
        dual = min(1.0, share * min(dual, reach((d_duals / self.duals).min())))
        return (primal, dual) if self.K is None else (min(primal, dual),) * 2

SC=2.0
RW=1e9
EXPO=2
KACC=1e-3
COR=lambda p,d: 1.0

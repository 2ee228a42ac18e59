"""Mehrotra's predictor-corrector method, for a loss with a kink and comparisons held in memory.

Each margin m is split as m - kink = surplus - shortfall, with both parts >= 0. The surplus is
complementary to the comparison's weight w, and the shortfall to what is left of its cap.
Without a cap there is no shortfall: the margin must reach the kink.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.solvers.native.cone import Interior, Move, reach
from cvxmetric.solvers.native.conjugate import Accuracy
from cvxmetric.solvers.native.equations import Equations
from cvxmetric.solvers.native.systems import Hessian
from cvxmetric.solvers.native.task import Task, in_halves

_MOST_STEPS = 60
_DIVERGED = 1e30
# A solve this rough proves nothing, so its weights need not be feasible.
_ROUGH = 1e-4
# This near the optimum the equations lose digits, and their residual is solved for again.
_LATE = 1e-7
# A list is solved to this share of the goal, to leave room for what the list leaves out.
_AIM = 0.2
# The surplus rises with the margin and the shortfall falls.
_SIDES = np.array([[1.0], [-1.0]])


class Start(NamedTuple):
    """A guess X = turn @ turn.T and tau, and its relative error, up to 1.

    One that is `centred` lies well inside the cones. Any other is first moved there.
    """

    turn: Array
    tau: Array
    error: float
    centred: bool = False


@dataclass(frozen=True)
class Iterate:
    """A point, a weight for each comparison, the objective, and how far from optimal they are."""

    at: Interior
    weights: Array
    value: float
    gap: float
    feasible: bool


def solve(task: Task, rows: Block, start: Start) -> Iterate:
    """The first iterate that meets the task's goal on these comparisons, or else the best."""
    path = _Path(task, rows, start)
    best = iterate = path.iterate()
    for _ in range(_MOST_STEPS):
        goal = _AIM * task.goal(iterate.value)
        if iterate.gap <= goal and (iterate.feasible or goal > _ROUGH * abs(iterate.value)):
            return iterate
        if task.interrupted() or not iterate.gap < _DIVERGED * best.gap:
            break
        try:
            path.step(goal / 4)
        except np.linalg.LinAlgError:
            break
        iterate = path.iterate()
        best = iterate if iterate.gap < best.gap else best
    return best


class _Path:
    at: Interior
    excess: Array
    penalty: float

    def __init__(self, task: Task, rows: Block, start: Start) -> None:
        assert task.loss.kink is not None
        self.task, self.rows, self.kink = task, rows, task.loss.kink
        self.equations: Equations | None = None
        self.late, self.stiff, self.residual = False, False, np.inf
        self.capped = bool(np.isfinite(task.loss.cap))
        self.sides = _SIDES[: 1 + self.capped]
        X, r = start.turn @ start.turn.T, task.frame.size
        inwards = start.error / 100 if start.centred else start.error
        turn = np.linalg.cholesky(X + np.eye(r) * inwards * np.trace(X) / r)
        tau = start.tau + start.error
        self._arrive(Interior(turn, np.ones(r), tau, tau))
        self._centre(start.error)

    def _centre(self, error: float) -> None:
        """Choose duals that are centred, with a gap of about this share of the objective."""
        n, r = len(self.rows), self.task.frame.size
        if self.capped:
            caps = self.task.loss.cap * self.rows.share
            mu = error * (abs(self.penalty) + caps @ np.maximum(-self.excess, 0) + caps.min()) / n
            # The slacks differ by the excess, and mu / surplus + mu / shortfall is the cap.
            size = np.abs(self.excess)
            smaller = mu / caps * (1 + 2 * mu / (np.hypot(caps * size, 2 * mu) + caps * size))
            self.slacks = smaller + np.maximum(self.sides * self.excess, 0)
        else:
            self.slacks = np.maximum(self.excess, 0)[None] + self.kink * error
            mu = self.penalty / (1 / self.slacks).sum()
        self.duals = mu / self.slacks
        self.G, self.h = self._gradient(self.duals[0])
        mu = max(mu, float(np.linalg.norm(self.G)) / np.sqrt(r), self.task.barrier)
        sigma = np.maximum(mu * self.at.tau_weight / self.at.tau, self.h)
        self.at = replace(self.at, s=np.full(r, mu), sigma=sigma)

    def _arrive(self, at: Interior) -> None:
        self.at, self.local = at, self.rows.project(self.task.frame.basis @ at.turn)
        self.excess = self.local.margins(at.tau) - self.kink
        self.penalty, self.slope, self.K = self.task.penalty(at.turn, at.tau)

    def _gradient(self, weights: Array) -> tuple[Array, Array]:
        slopes = -self.rows.signs * weights
        G = self.task.frame.restrict(self.slope + self.local.adjoint(slopes))
        return G, self.task.h - self.local.group_sums(slopes, len(self.at.tau))

    def iterate(self) -> Iterate:
        """Where the path is now."""
        w, shortfall = self.duals[0], np.maximum(-self.excess, 0)
        if self.capped:
            price = self.duals.sum(axis=0) @ shortfall
        else:  # a shortfall is made good by scaling X up
            price = self.penalty * shortfall.max() / max(self.kink - shortfall.max(), 1e-16)
        gap, feasible = self.at.gap_with(self.G, self.h, self.task.barrier)
        return Iterate(
            self.at, w, self.penalty + price, gap + abs(price + w @ self.excess), feasible
        )

    def step(self, least_gap: float) -> None:
        """Predict how far a step towards gap 0 would get, then aim accordingly."""
        at, least = self.at, self.task.barrier
        curved = replace(self.local, share=1 / (self.slacks / self.duals).sum(axis=0))
        hessian = Hessian(in_halves(curved), len(curved), at, self.K, self.task.frame.diagonal)
        # The dual residual can only grow through rounding, once the iterates have settled.
        residual, self.late = (
            np.linalg.norm(self.G - np.diag(at.s)),
            at.s.min() < _LATE * abs(self.penalty),
        )
        self.stiff |= bool(self.late and residual > max(self.residual, at.s.min() / 10))
        self.residual = float(residual)
        self.equations = Equations(self.task, hessian, self.equations, stiff=self.stiff)

        trial, d_slacks, d_duals = self._towards(at.aim(0, least), 0 * self.slacks, curved)
        primal, dual = self._steps(trial, d_slacks, d_duals, 1.0)
        gap = at.gap(least) + np.vdot(self.slacks, self.duals)
        after = np.vdot(self.slacks + primal * d_slacks, self.duals + dual * d_duals)
        shrink = min((at.gap(least, trial, primal, dual) + after) / gap, 1.0)
        mu = max(shrink**2 * gap, least_gap) / (at.degree + self.slacks.size)

        products = mu - d_slacks * d_duals
        move, d_slacks, d_duals = self._towards(at.aim(mu, least, trial), products, curved)
        primal, dual = self._steps(move, d_slacks, d_duals, 0.9 + 0.09 * min(primal, dual))
        self.slacks, self.duals = self.slacks + primal * d_slacks, self.duals + dual * d_duals
        self._arrive(at.stepped(self.task.frame, move, primal, dual))
        self.G, self.h = self._gradient(self.duals[0])

    def _towards(
        self, aim: tuple[Array, Array], products: Array, curved: Block
    ) -> tuple[Move, Array, Array]:
        """The Newton move towards slacks * duals = products."""
        equations, at, curvature = self.equations, self.at, curved.share
        assert equations is not None
        wanted = (self.sides * products / self.duals).sum(axis=0) - self.excess
        # What an inexact solve leaves over is dual infeasibility, so it must shrink with that.
        residual = self.G - np.diag(at.s)
        size = max(at.s.sum(), np.vdot(residual, residual / at.stiffness))
        allowed = (0.07 if products.any() else 0.5) * np.sqrt(size)  # a mere trial may be rough
        if found := equations.with_weights(
            curved, aim[0] - self.G, aim[1] - self.h, wanted, allowed
        ):
            dX, dtau, d_weights = found
        else:
            G, h = self._gradient(self.duals[0] + curvature * wanted)
            dX, dtau = equations.solve(aim[0] - G, aim[1] - h, Accuracy(dual=allowed))
            d_weights = curvature * (wanted - self.local.margin_change(dX, dtau))
            if not equations.iterative and self.late:
                G, h = self._gradient(self.duals[0] + d_weights)
                move, bend = at.move(aim, dX, dtau), 0 if self.K is None else self.K @ dX @ self.K
                R = np.diag(at.s) + move.S - G - bend
                more = equations.solve(R, at.sigma + move.sigma - h, Accuracy())
                dX, dtau = dX + more[0], dtau + more[1]
                d_weights -= curvature * self.local.margin_change(*more)
        d_duals = self.sides * d_weights
        d_slacks = (products - self.slacks * d_duals) / self.duals - self.slacks
        return at.move(aim, dX, dtau), d_slacks, d_duals

    def _steps(
        self, move: Move, d_slacks: Array, d_duals: Array, share: float
    ) -> tuple[float, float]:
        """Primal and dual step lengths that go this share of the way to the boundary."""
        primal, dual = self.at.room(move)
        primal = min(1.0, share * min(primal, reach((d_slacks / self.slacks).min())))
        dual = min(1.0, share * min(dual, reach((d_duals / self.duals).min())))
        return (primal, dual) if self.K is None else (min(primal, dual),) * 2

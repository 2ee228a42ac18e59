"""A primal-dual Newton method for losses with a continuous slope.

It follows the central path, on which the gradient is positive definite. So the loss's own slopes
are dual weights that pass the check as they stand, with or without a penalty.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.evidence.blocks import Blocks
from cvxmetric.model.check import weighted_sum
from cvxmetric.model.margin import margins
from cvxmetric.model.terms import Loss
from cvxmetric.solvers.native.cone import Interior, Move
from cvxmetric.solvers.native.equations import Equations
from cvxmetric.solvers.native.systems import Hessian
from cvxmetric.solvers.native.task import Task

_MOST_STEPS = 300
# The path is followed until its gap is this share of the goal.
_AIM = 0.25
# Give up after this many steps in a row that gain nothing.
_PATIENCE = 10


@dataclass(frozen=True)
class State:
    """A point, and the objective and its derivatives there, in coordinates where X = I."""

    at: Interior
    loss: float
    value: float
    G: Array
    h: Array
    K: Array | None
    rows: Blocks
    all_right: bool

    def gap(self, barrier: float) -> tuple[float, bool]:
        """The gap that the loss's slopes would prove, and whether they are feasible."""
        g = np.linalg.eigvalsh(self.G)
        feasible = bool(g[0] > 0 and (self.h >= 0).all())
        matrix = g - barrier - barrier * np.log(g / barrier) if barrier and g[0] > 0 else np.abs(g)
        return float(matrix.sum() + np.abs(self.h) @ self.at.tau), feasible


def descend(
    task: Task, at: Interior, goal: Callable[[float], float], interrupted: Callable[[], bool]
) -> Iterator[State]:
    """Yield each iterate, until the caller is content or no step helps."""
    equations = Equations(task, interrupted)
    visit = partial(state_at, task, hold=equations.holds_blocks)
    state, idle, best = visit(at), 0, np.inf
    for _ in range(_MOST_STEPS):
        yield state
        idle = idle + 1 if state.value > best - goal(state.value) / 100 else 0
        best, floor = min(best, state.value), _AIM * goal(state.value) / at.degree
        if idle > _PATIENCE and state.at.gap(task.barrier) < goal(state.value):
            return
        try:
            equations.at(Hessian(state.rows, state.at, state.K, task.frame.diagonal))
            move, mu = _direction(task, state, equations, floor)
            following = _search(task, state, move, mu, visit)
        except np.linalg.LinAlgError:
            return
        if following is None:
            return
        state = following


def _direction(task: Task, state: State, equations: Equations, floor: float) -> tuple[Move, float]:
    """Mehrotra's rule: see how far a step towards gap 0 gets, and aim accordingly."""
    at, least = state.at, task.barrier

    def towards(mu: float, accuracy: float, trial: Move | None = None) -> Move:
        aim = at.aim(mu, least, trial)
        return at.move(aim, *equations.solve(aim[0] - state.G, aim[1] - state.h, accuracy))

    gap = at.gap(least)
    if gap < 2 * floor * at.degree:
        return towards(floor, 0.03), floor
    trial = towards(0.0, 0.3)
    primal, dual = (min(1.0, room) for room in at.room(trial))
    shrink = min(at.gap(least, trial, primal, dual) / gap, 1.0)
    # Far from dual feasibility the gap means little, and a small mu would jam the iterates.
    residual = np.linalg.norm(state.G - np.diag(at.s)) / np.sqrt(len(at.s))
    mu = max(shrink**2 * gap / at.degree, min(RES * residual, gap / at.degree), floor)
    scaled = Move(*(part * step for part, step in zip(trial, (primal, primal, dual, dual), strict=True)))
    move = towards(mu, ACC, scaled)
    return (move if _slope(task, state, move, mu) < 0 else towards(mu, ACC)), mu

RES=0.01
ACC=0.1

def _slope(task: Task, state: State, move: Move, mu: float) -> float:
    """The slope of the objective plus barrier along a move."""
    matrix, vector = state.at.aim(mu, task.barrier)
    return float(np.vdot(state.G - matrix, move.X) + (state.h - vector) @ move.tau)


def _search(
    task: Task, state: State, move: Move, mu: float, visit: Callable[[Interior], State]
) -> State | None:
    """Backtrack until the objective plus barrier falls."""
    at, slope = state.at, _slope(task, state, move, mu)
    primal, dual = (min(1.0, FRAC * room) for room in at.room(move))
    growth = np.linalg.eigvalsh(move.X)
    for _ in range(30):
        trial = visit(at.stepped(task.frame, move, primal, dual))
        barrier = max(mu - task.barrier, 0) * np.log1p(primal * growth).sum()
        barrier += mu * at.tau_weight * np.log1p(primal * move.tau / at.tau).sum()
        change = trial.value - state.value - barrier
        if change <= 1e-4 * primal * slope + 1e-13 * (abs(state.value) + abs(state.loss)):
            return trial
        parabola = -slope * primal / (2 * (change - primal * slope)) if slope < 0 else 0.5
        primal *= min(parabola, 0.5) if parabola > 0.1 else 0.1
    return None

FRAC=0.98

def state_at(task: Task, at: Interior, hold: bool = False) -> State:
    """Sweep the data once."""
    expanded = task.blocks.map(partial(_expand, task.loss, task.frame.basis @ at.turn, at.tau))
    if hold:
        expanded = expanded.keep()
    loss, G, h, wrong = expanded.map(partial(_add_up, task.loss, len(at.tau))).sum()
    penalty, slope, K = task.penalty(at.turn, at.tau)
    G, rows = task.frame.restrict(G + slope), expanded.map(_curved_rows)
    return State(at, loss, loss + penalty, G, h + task.h, K, rows, not wrong)


_Expanded = tuple[Block, Array, Array, Array, Array, Array]


def _expand(loss: Loss, basis: Array, tau: Array, block: Block) -> _Expanded:
    block = block.project(basis)
    x = block.lengths() - block.spread_out(tau)
    return block, x, *loss.expand(x, block.signs)


def _add_up(loss: Loss, n_thresholds: int, expanded: _Expanded) -> tuple[float, Array, Array, int]:
    block, x, values, a, *_ = expanded
    slopes = block.share * loss.slopes(a, block.signs)
    wrong = np.count_nonzero((margins(x, block.signs) <= 0) & (block.share > 0))
    h = -block.group_sums(slopes, n_thresholds)
    return weighted_sum(block.share, values), block.adjoint(slopes), h, int(wrong)


def _curved_rows(expanded: _Expanded) -> Block:
    block, *_, curvature, direction = expanded
    return replace(block, signs=direction, share=block.share * curvature)

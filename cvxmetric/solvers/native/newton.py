"""A primal-dual Newton method for losses with a continuous slope.

It follows the central path, on which the gradient is positive definite. So the loss's own slopes
are dual weights that pass the check as they stand, with or without a penalty.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block, concatenate
from cvxmetric.evidence.blocks import Blocks
from cvxmetric.model.check import weighted_sum
from cvxmetric.model.margin import margins
from cvxmetric.model.terms import Loss
from cvxmetric.solvers.native.cone import Interior, Move
from cvxmetric.solvers.native.conjugate import Accuracy
from cvxmetric.solvers.native.equations import Equations
from cvxmetric.solvers.native.systems import Hessian
from cvxmetric.solvers.native.task import Task, in_blocks

_MOST_STEPS = 300
# The path is followed until its gap is this share of the goal.
_AIM = 0.25
# Give up after this many steps in a row that gain nothing.
_PATIENCE = 10
# Projected blocks are held for the Hessian if they have no more numbers than this.
_HELD_NUMBERS = 2**21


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
    n_curved: int
    curvature: float
    all_right: bool

    def gap(self, barrier: float) -> tuple[float, bool]:
        """The gap that the loss's slopes would prove, and whether they are feasible."""
        return self.at.gap_with(self.G, self.h, barrier)


def descend(task: Task, at: Interior) -> Iterator[State]:
    """Yield each iterate, until the caller is content or no step helps."""
    equations, state = None, state_at(task, at)
    idle, best, retreat, step = 0, np.inf, np.inf, 1.0
    for _ in range(_MOST_STEPS):
        yield state
        goal = task.goal(state.value)
        idle, best = idle + 1 if state.value > best - goal / 100 else 0, min(best, state.value)
        if idle > _PATIENCE and state.at.gap(task.barrier) < goal:
            return
        hessian = Hessian(state.rows, state.n_curved, state.at, state.K, task.frame.diagonal)
        equations = Equations(task, hessian, equations)
        try:
            move, mu = _direction(task, state, equations, _AIM * goal / at.degree, step)
            following, step = _search(task, state, move, mu)
        except np.linalg.LinAlgError:
            return
        if following is None:
            return
        # A short step with much left to gain means that mu fell too soon. Go back up the path,
        # by less each time so as not to cycle.
        left = min(-_slope(task, state, move, mu) * np.sqrt(step) / at.degree, retreat)
        if step < 0.5 and left > mu:
            following, retreat = replace(following, at=following.at.raised(left)), left / 2
        state = following


def _direction(
    task: Task, state: State, equations: Equations, floor: float, step: float
) -> tuple[Move, float]:
    """Mehrotra's rule: see how far a step towards gap 0 gets, and aim accordingly."""
    at, least = state.at, task.barrier

    def towards(mu: float, accuracy: float, trial: Move | None = None) -> Move:
        aim = at.aim(mu, least, trial)
        return at.move(
            aim, *equations.solve(aim[0] - state.G, aim[1] - state.h, Accuracy(accuracy))
        )

    gap = at.gap(least)
    if gap < 2 * floor * at.degree:
        return towards(floor, 0.03), floor
    if step < 0.7:  # the last step was cut short, so return to the path first
        return towards(gap / at.degree, 0.1), gap / at.degree
    trial = towards(0.0, 0.3)
    primal, dual = (min(1.0, room) for room in at.room(trial))
    shrink = min(at.gap(least, trial, primal, dual) / gap, 1.0)
    # Far from dual feasibility the gap means little, and a small mu would jam the iterates.
    residual = np.linalg.norm(state.G - np.diag(at.s)) / np.sqrt(len(at.s))
    mu = max(shrink**2 * gap / at.degree, min(0.03 * residual, gap / at.degree), floor)
    taken = Move(trial.X * primal, trial.tau * primal, trial.S * dual, trial.sigma * dual)
    move = towards(mu, 0.1, taken)
    return (move if _slope(task, state, move, mu) < 0 else towards(mu, 0.1)), mu


def _slope(task: Task, state: State, move: Move, mu: float) -> float:
    """The slope of the objective plus barrier along a move."""
    matrix, vector = state.at.aim(mu, task.barrier)
    return float(np.vdot(state.G - matrix, move.X) + (state.h - vector) @ move.tau)


def _search(task: Task, state: State, move: Move, mu: float) -> tuple[State | None, float]:
    """Backtrack until the objective plus barrier falls."""
    at, slope = state.at, _slope(task, state, move, mu)
    primal, dual = (min(1.0, (0.95 if room > 0.9 else 0.65) * room) for room in at.room(move))
    growth = np.linalg.eigvalsh(move.X)
    for _ in range(30):
        trial = state_at(task, at.stepped(task.frame, move, primal, dual))
        barrier = max(mu - task.barrier, 0) * np.log1p(primal * growth).sum()
        barrier += mu * at.tau_weight * np.log1p(primal * move.tau / at.tau).sum()
        change = trial.value - state.value - barrier
        if change <= 1e-4 * primal * slope + 1e-13 * (abs(state.value) + abs(state.loss)):
            return trial, primal
        parabola = -slope * primal / (2 * (change - primal * slope)) if slope < 0 else 0.5
        primal *= min(parabola, 0.5) if parabola > 0.1 else 0.1
    return None, 0.0


def state_at(task: Task, at: Interior) -> State:
    """Sweep the data once."""
    expanded = task.blocks.map(partial(_expand, task.loss, task.frame.basis @ at.turn, at.tau))
    numbers = task.arms * task.frame.size
    if task.n_rows * numbers <= _HELD_NUMBERS:
        expanded = expanded.keep()
    # A loss that is mostly linear has few curved rows, and those are gathered on the way.
    quota = (
        0 if task.loss.flat_from is None else 4 * _HELD_NUMBERS // (numbers * len(task.blocks)) + 1
    )
    sums = expanded.map(partial(_add_up, task.loss, len(at.tau), quota)).sum()
    loss, G, h, wrong, curvature, gathered = sums
    rows, n_curved = expanded.map(_curved_rows), task.n_rows
    if gathered:
        rows, n_curved = in_blocks(concatenate(gathered)), sum(map(len, gathered))
    penalty, slope, K = task.penalty(at.turn, at.tau)
    G = task.frame.restrict(G + slope)
    return State(at, loss, loss + penalty, G, h + task.h, K, rows, n_curved, curvature, not wrong)


_Expanded = tuple[Block, Array, Array, Array, Array, Array]


def _expand(loss: Loss, basis: Array, tau: Array, block: Block) -> _Expanded:
    block = block.project(basis)
    if loss.flat_from is not None:
        block = block.screened(loss.flat_from)
    x = block.lengths() - block.spread_out(tau)
    return block, x, *loss.expand(x, block.signs)


def _add_up(loss: Loss, n_thresholds: int, quota: int, expanded: _Expanded) -> tuple[Any, ...]:
    block, x, values, a, curvature, _ = expanded
    slopes = block.share * loss.slopes(a, block.signs)
    wrong = np.count_nonzero((margins(x, block.signs) <= 0) & (block.share > 0))
    G, h, gathered = block.adjoint(slopes), -block.group_sums(slopes, n_thresholds), []
    if quota:
        curved, rows = _curved_rows(expanded), np.flatnonzero(curvature * block.share)
        some = np.random.default_rng(0).permutation(rows)[:quota] if len(rows) > quota else rows
        taken = curved.take(some)
        gathered = [replace(taken, share=taken.share * len(rows) / max(len(some), 1))]
    return weighted_sum(block.share, values), G, h, wrong, block.share @ curvature, gathered


def _curved_rows(expanded: _Expanded) -> Block:
    block, *_, curvature, direction = expanded
    return replace(block, signs=direction, share=block.share * curvature)

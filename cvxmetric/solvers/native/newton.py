"""A primal-dual Newton method for losses with a continuous slope.

It follows the central path, on which the gradient is positive definite. So the loss's own slopes
are dual weights that pass the check as they stand, with or without a penalty.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxmetric.solvers.native import thresholds
from cvxmetric.solvers.native.cone import Interior, Move
from cvxmetric.solvers.native.conjugate import Accuracy
from cvxmetric.solvers.native.equations import Equations
from cvxmetric.solvers.native.sweep import State, state_at
from cvxmetric.solvers.native.task import Task

_MOST_STEPS = 300
# The path is followed until its gap is this share of the goal.
_AIM = 0.25
# Give up after this many steps in a row that gain nothing.
_PATIENCE = 10
# The loss's Hessian is used again until the objective has changed by this share.
_SAME_CURVATURE = 5e-3


class _Step(NamedTuple):
    """How a step went: its length, and its gain as a share of what the slope promised."""

    length: float
    gain: float


def descend(task: Task, at: Interior) -> Iterator[State]:
    """Yield each iterate, until the caller is content or no step helps."""
    equations, state, step = None, state_at(task, at), _Step(1.0, 0.5)
    idle, best, retreat, taken_at, last_gap = 0, np.inf, np.inf, np.inf, 0.0
    for _ in range(_MOST_STEPS):
        yield state
        goal = task.goal(state.value)
        idle, best = idle + 1 if state.value > best - goal / 100 else 0, min(best, state.value)
        if idle > _PATIENCE and state.at.gap(task.barrier) < goal:
            return
        settled = abs(state.value - taken_at) < _SAME_CURVATURE * abs(state.loss)
        reuse = settled and state.gap[0] < last_gap / 3 and task.loss.flat_from is None
        equations = Equations(task, state.hessian, equations, reuse=reuse)
        taken_at, last_gap = taken_at if reuse else state.value, state.gap[0]
        try:
            move, mu = _direction(task, state, equations, _AIM * goal / at.degree, step)
            slope = _slope(task, state, move, mu)
            following, step = _search(task, state, move, mu, slope, step)
        except np.linalg.LinAlgError:
            return
        # A short step with much left to gain means that mu fell too soon. Go back up the path,
        # by less each time so as not to cycle.
        left = min(-slope * np.sqrt(step.length) / at.degree, retreat)
        if step.length < 0.5 * _expected_length(task) and left > mu:
            following, retreat = _raised(following, left), left / 2
        state = following


def _expected_length(task: Task) -> float:
    """Where the curvature jumps, steps are short even on the central path."""
    return 1.0 if task.loss.flat_from is None else 0.25


def _direction(
    task: Task, state: State, equations: Equations, floor: float, last: _Step
) -> tuple[Move, float]:
    """Mehrotra's rule: see how far a step towards gap 0 gets, and aim accordingly."""
    at, least = state.at, task.barrier

    def towards(mu: float, accuracy: float, trial: Move | None = None) -> Move:
        aim = at.aim(mu, least, trial)
        primal = equations.solve(aim[0] - state.G, aim[1] - state.h, Accuracy(accuracy))
        return at.move(aim, *primal)

    now = at.gap(least) / at.degree
    if now < 2 * floor:
        return towards(floor, 0.03), floor
    if last.length < 0.7 * _expected_length(task):  # cut short, so return to the path first
        return towards(now, 0.1), now
    trial = towards(0.0, 0.3)
    primal, dual = (min(1.0, room) for room in at.room(trial))
    shrink = min(at.gap(least, trial, primal, dual) / at.degree / now, 1.0)
    # Far from dual feasibility the gap means little, and a small mu would jam the iterates.
    residual = np.linalg.norm(state.G - np.diag(at.s)) / np.sqrt(len(at.s))
    mu = max(shrink**2 * now, min(0.03 * residual, now), floor)
    taken = Move(trial.X * primal, trial.tau * primal, trial.S * dual, trial.sigma * dual)
    move = towards(mu, 0.1, taken)
    return (move if _slope(task, state, move, mu) < 0 else towards(mu, 0.1)), mu


def _slope(task: Task, state: State, move: Move, mu: float) -> float:
    """The slope of the objective plus barrier along a move."""
    matrix, vector = state.at.aim(mu, task.barrier)
    return float(np.vdot(state.G - matrix, move.X) + (state.h - vector) @ move.tau)


def _search(
    task: Task, state: State, move: Move, mu: float, slope: float, last: _Step
) -> tuple[State, _Step]:
    """Backtrack until the objective plus barrier falls."""
    at, many = state.at, len(state.at.tau) > 1
    if many:  # they are settled at each trial, so none need shorten the step
        move = move._replace(tau=np.maximum(move.tau, -0.45 * at.tau), sigma=0 * at.sigma)
    rooms = at.room(move)
    primal, dual = (min(1.0, (0.95 if room > 0.9 else 0.65) * room) for room in rooms)
    # A parabola gains half of what its slope promises. More shows a loss that flattens out ahead.
    if last.gain > 0.57 and -slope > 0.05 * abs(state.value):
        primal = max(primal, min(2.0, 0.65 * rooms[0]))
    growth = np.linalg.eigvalsh(move.X)
    for _ in range(30):
        there = at.stepped(task.frame, move, primal, dual)
        trial = state_at(task, thresholds.settled(task, there, mu) if many else there)
        barrier = max(mu - task.barrier, 0) * np.log1p(primal * growth).sum()
        barrier += mu * at.tau_weight * np.log(trial.at.tau / at.tau).sum()
        change = trial.value - state.value - barrier
        if change <= 1e-4 * primal * slope + 1e-13 * (abs(state.value) + abs(state.loss)):
            return trial, _Step(primal, change / slope if slope < 0 else 0.0)
        parabola = -slope * primal / (2 * (change - primal * slope)) if slope < 0 else 0.5
        primal *= min(parabola, 0.5) if parabola > 0.1 else 0.1
    raise np.linalg.LinAlgError("no step lowers the objective")


def _raised(state: State, mu: float) -> State:
    at = state.at.raised(mu)
    return replace(state, at=at, hessian=replace(state.hessian, at=at))

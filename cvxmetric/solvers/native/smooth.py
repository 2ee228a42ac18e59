"""Solve a task whose loss is smooth: find a good start, then run Newton's method."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.model.problem import Point
from cvxmetric.solvers.candidate import Candidate
from cvxmetric.solvers.native import newton
from cvxmetric.solvers.native.cone import Interior
from cvxmetric.solvers.native.task import Task

# A sample is solved first if it can be this many times smaller, with this many rows an unknown.
_THINNING = 8
_ROWS_PER_UNKNOWN = 25
_LARGEST_SAMPLE_NUMBERS = 2**20


def candidates(
    task: Task, goal: Callable[[float], float], interrupted: Callable[[], bool], start: Point | None
) -> Iterator[Candidate]:
    """Yield each iterate; its weights are the loss's slopes."""
    at = _start(task, goal, interrupted) if start is None else _near(task, start)
    for state in newton.descend(task, at, goal, interrupted):
        gap, feasible = state.gap(task.barrier)
        # Where the dual has no interior, feasibility holds only to rounding: let the check decide.
        ready = gap <= goal(state.value) * (0.8 if feasible else 0.3)
        point = task.point(state.at.turn, state.at.tau)
        candidate = Candidate(point, state.value, gap, ready, all_right=state.all_right)
        if task.loss.degree is not None:
            candidate = candidate.within_budget(state.value - state.loss, state.loss, task.loss.degree)
        yield candidate


def _start(task: Task, goal: Callable[[float], float], interrupted: Callable[[], bool]) -> Interior:
    """The solution on a sample, to about its sampling error; failing that, a multiple of I."""
    numbers = task.arms * task.frame.basis.shape[0]
    size = min(task.n_rows // _THINNING, _LARGEST_SAMPLE_NUMBERS // numbers)
    unknowns = task.n_unknowns + len(task.h)
    if size < max(_ROWS_PER_UNKNOWN * unknowns, 1000):
        return _scaled_identity(task)
    sample = task.sampled(size)

    def rough(value: float) -> float:
        return max(goal(value), SAMP * abs(value) * unknowns / size)

    for state in newton.descend(sample, _start(sample, goal, interrupted), rough, interrupted):
        if state.gap(task.barrier)[0] <= rough(state.value):
            return state.at
        if interrupted() or (state.all_right and task.loss.never_flat):
            break
    return _scaled_identity(sample)

SAMP=1.0

def _scaled_identity(task: Task) -> Interior:
    """The best of the multiples of I by powers of 4."""

    def visit(power: int) -> newton.State:
        return _unit_duals(task, np.eye(task.frame.size) * 2.0**power, np.full(len(task.h), 4.0**power))

    best = visit(0)
    if task.barrier or task.loss.degree:
        for sign in (1, -1):
            for power in range(sign, sign * 60, sign):
                if not (trial := visit(power)).value < best.value:
                    break
                best = trial
    return _with_duals(best)


def _near(task: Task, start: Point) -> Interior:
    """A point just inside the cone, near an earlier answer."""
    scale = task.frame.evidence._scale[:, None]
    unit = np.where(scale > 0, scale, 1)
    factor = np.linalg.lstsq(unit * task.frame.basis, unit * start.factor.T, rcond=1e-14)[0]
    values, vectors = task.frame.eigh(task.frame.restrict(factor @ factor.T))
    margin = values.mean() * (1e-9 if task.barrier else 1e-2) or 1.0
    tau = np.full(len(task.h), values.sum() / len(values))
    if len(start.thresholds) in (1, len(tau)):
        tau[:] = start.thresholds
    turn = vectors * np.sqrt(np.maximum(values, 0) + margin)
    return _with_duals(_unit_duals(task, turn, tau + margin))


def _unit_duals(task: Task, turn: Array, tau: Array) -> newton.State:
    return newton.state_at(task, Interior(turn, np.ones(len(turn)), tau, np.ones(len(tau))))


def _with_duals(state: newton.State) -> Interior:
    """Centre the duals at the size of the gradient."""
    at = state.at
    mu = max(float(np.linalg.norm(state.G)) / np.sqrt(len(at.s)), 1e-6 * abs(state.value), 1e-12)
    return replace(at, s=np.full(len(at.s), mu), sigma=mu * at.tau_weight / at.tau)

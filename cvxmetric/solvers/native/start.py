"""Where Newton's method begins."""

from dataclasses import replace

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import concatenate
from cvxmetric.model.check import weighted_sum
from cvxmetric.model.problem import Point
from cvxmetric.solvers.native import newton
from cvxmetric.solvers.native.cone import Interior
from cvxmetric.solvers.native.sweep import State, state_at
from cvxmetric.solvers.native.task import Task

# A sample is solved first if it can be this many times smaller, with this many rows an unknown.
_THINNING = 8
_ROWS_PER_UNKNOWN = 25
_LARGEST_SAMPLE_NUMBERS = 2**20
# Guesses are compared on this many rows.
_ROWS_TO_COMPARE = 3000


def starting_point(task: Task, start: Point | None = None) -> Interior:
    """Near an earlier answer; or the optimum of a sample; or else a plain guess."""
    if start is not None:
        near = _near(task, start)
        if near.value < _multiple_of_identity(task, 0).value:
            return _with_duals(near)
    guess = _scaled_identity if task.loss.flat_from is None or task.barrier else _best_guess
    numbers = task.arms * task.frame.basis.shape[0]
    size = min(task.n_rows // _THINNING, _LARGEST_SAMPLE_NUMBERS // numbers)
    unknowns = task.n_unknowns + len(task.h)
    if size < max(_ROWS_PER_UNKNOWN * unknowns, 1000):
        return guess(task)
    # There is no use in solving a sample beyond its sampling error.
    sample = task.sampled(size).loosened(unknowns / size)
    for state in newton.descend(sample, starting_point(sample)):
        if state.all_right or task.interrupted():
            break
        if state.gap[0] <= max(
            sample.goal(state.value), abs(state.value) * unknowns / (state.n_curved + 1)
        ):
            return state.at
    return guess(sample)


def _best_guess(task: Task) -> Interior:
    """The best of a few plain metrics at a range of scales, judged on a sample.

    Under a loss with a flat part this pays twice, since only comparisons that cost are swept.
    """
    task = task.sampled(min(_ROWS_TO_COMPARE, task.n_rows))
    rows, frame = concatenate(task.blocks.collect()), task.frame
    standard = frame.express(np.diag(frame.evidence._scale))
    ones, guesses = np.ones(len(task.h)), []
    for scatter in (np.eye(frame.size), task.P, standard):
        values, axes = frame.eigh(scatter)
        if not values.max() > 0:
            continue
        inverse = 1 / np.maximum(values / values.max(), 1e-6)
        # A little of I keeps the guess off the cone's boundary, where Newton's method jams.
        turn = axes * np.sqrt(inverse / inverse.mean() + 0.03)
        x = rows.project(frame.basis @ turn).lengths() - rows.spread_out(ones)
        for scale in 3.0 ** np.arange(6):
            point = turn * np.sqrt(scale), scale * ones
            loss = weighted_sum(rows.share, task.loss.values(scale * x, rows.signs))
            guesses.append((loss + task.penalty(*point)[0], point))
    return _with_duals(_unit_duals(task, *min(guesses, key=lambda guess: guess[0])[1]))


def _scaled_identity(task: Task) -> Interior:
    """I, or, where the loss sets no scale, the best of its multiples by powers of 4."""
    best = _multiple_of_identity(task, 0)
    if task.barrier or task.loss.degree:
        for sign in (1, -1):
            for power in range(sign, sign * 60, sign):
                if not (trial := _multiple_of_identity(task, power)).value < best.value:
                    break
                best = trial
    return _with_duals(best)


def _multiple_of_identity(task: Task, power: int) -> State:
    return _unit_duals(task, np.eye(task.frame.size) * 2.0**power, np.full(len(task.h), 4.0**power))


def _near(task: Task, start: Point) -> State:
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
    near = _unit_duals(task, turn, tau + margin)
    if degree := task.loss.degree:  # the multiple at which spending more gains nothing
        multiple = (-degree * near.loss / (near.value - near.loss)) ** (1 / (1 - degree))
        return _unit_duals(task, turn * np.sqrt(multiple), tau)
    return near


def _unit_duals(task: Task, turn: Array, tau: Array) -> State:
    return state_at(task, Interior(turn, np.ones(len(turn)), tau, np.ones(len(tau))))


def _with_duals(state: State) -> Interior:
    """Centre the duals at the size of the gradient."""
    at = state.at
    mu = max(float(np.linalg.norm(state.G)) / np.sqrt(len(at.s)), 1e-6 * abs(state.value), 1e-12)
    return replace(at, s=np.full(len(at.s), mu), sigma=mu * at.tau_weight / at.tau)

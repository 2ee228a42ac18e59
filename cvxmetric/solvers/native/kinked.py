"""Minimise a hinge-like loss over very many comparisons, in bounded memory.

First the kink is rounded off over ever narrower bands, and Newton's method follows the optimum.
Then the comparisons nearest the kink are solved for exactly, with the others held on their sides.
Any that change side join the list. Each round's weights prove a bound for all comparisons.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.model.margin import MarginLoss
from cvxmetric.model.problem import Point
from cvxmetric.solvers.candidate import Candidate, slope_weights
from cvxmetric.solvers.native import newton, predictor
from cvxmetric.solvers.native.shortlist import Shortlist, overwrite
from cvxmetric.solvers.native.start import starting_point
from cvxmetric.solvers.native.task import Task

_MOST_ROUNDS = 30
# A list this short is solved about as fast as any.
_SHORT_LIST = 600
# A band of this many comparisons is solved exactly sooner than it is narrowed.
_LONG_LIST = 6000


@dataclass(frozen=True)
class _Rounded(MarginLoss):
    """height * max(centre - m, 0), with a parabola across a band of this width."""

    centre: float
    height: float
    width: float

    @property
    def flat_from(self) -> float:
        return self.centre + self.width / 2

    def value(self, m: Array) -> Array:
        inside = (self.flat_from - m).clip(0, self.width)
        return self.height * inside * (self.flat_from - m - inside / 2) / self.width

    def derivative(self, m: Array) -> Array:
        return -self.height * ((self.flat_from - m) / self.width).clip(0, 1)

    def curvature(self, m: Array) -> Array:
        return (np.abs(m - self.centre) < self.width / 2) * (self.height / self.width)


def candidates(task: Task, start: Point | None) -> Iterator[Candidate]:
    """Yield each step of the approach, then each exact round."""
    kink, cap, basis = task.loss.kink, task.loss.cap, task.frame.basis
    assert kink is not None
    guess, size = predictor.Start(np.eye(task.frame.size), np.ones(len(task.h)), 1.0), task.n_rows
    if size > max(_SHORT_LIST, min(2 * task.n_unknowns, _LONG_LIST)):
        guess, in_band = yield from _approach(task, start)
        size = max(int(1.5 * in_band), _SHORT_LIST)
    anchor = task.point(guess.turn, guess.tau)
    held = partial(_held_weights, kink, cap, anchor)
    within = np.inf if size >= task.n_rows else kink
    listed = task.blocks.map(partial(_nearest, kink, anchor, size, within)).sum()
    for _ in range(_MOST_ROUNDS):
        rest = partial(_all_weights, held, listed.positions, np.zeros(len(listed)))
        constant, G, h = task.blocks.map(partial(_affine, kink, basis, len(task.h), rest)).sum()
        P = task.P + task.frame.restrict(G)
        reduced = replace(task, constant=task.constant + constant, P=P, h=task.h + h)
        solved = predictor.solve(reduced, listed.rows, guess)
        point = task.point(solved.at.turn, solved.at.tau)
        audit = partial(_audit, kink, cap, anchor, listed.positions, point, size)
        missed, crossed = task.blocks.map(audit).sum()
        weights = (solved.weights / listed.rows.share).clip(0, cap)
        value, gap = solved.value + missed, solved.gap + missed
        weigh = partial(_all_weights, held, listed.positions, weights)
        yield Candidate(point, value, gap, gap <= task.goal(value) / 2, weigh)
        if not missed:
            return
        listed = listed.extended(crossed)
        if gap < guess.error * abs(value):
            guess = predictor.Start(solved.at.turn, solved.at.tau, guess.error)


def _approach(
    task: Task, start: Point | None
) -> Generator[Candidate, None, tuple[predictor.Start, int]]:
    """Narrow the band until few comparisons are in it, or narrowing no longer thins it."""
    assert task.loss.kink is not None
    kink, few = task.loss.kink, max(_LONG_LIST, 1.5 * task.n_unknowns)
    width, at, before = kink, None, np.inf
    while True:
        loss = _Rounded(kink, task.loss.cap, width)
        stage = replace(task, loss=loss).loosened((width / kink) ** 2 / 5)
        if at is None:  # the widest band holds the most comparisons, and needs the least care
            stage = replace(stage, hessian_rows=max(3 * task.n_unknowns, 3000))
        for state in newton.descend(stage, at or starting_point(stage, start)):
            gap, feasible = state.gap
            error = gap + state.curvature * width**2 / 8  # with the most that rounding can cost
            point, ready = task.point(state.at.turn, state.at.tau), error <= task.goal(state.value)
            yield Candidate(point, state.value, error, ready, partial(slope_weights, loss, point))
            last = (at is not None and not few < state.n_curved <= before / 2) or width < 1e-6
            # Feasible weights show that the list will be enough to bound the exact solve.
            if gap <= stage.goal(state.value) and (feasible or not last):
                break
        if last:
            error = np.clip(error / (2 * abs(state.value) or 1.0), 1e-6, 1.0)
            return predictor.Start(state.at.turn, state.at.tau, error, True), state.n_curved
        width, at, before = width / 4, state.at, state.n_curved


def _margins(point: Point, block: Block) -> Array:
    return block.project(point.factor.T).margins(point.thresholds)


def _held_weights(kink: float, cap: float, anchor: Point, block: Block) -> Array:
    return cap * ((_margins(anchor, block) < kink) & (block.share > 0))


def _all_weights(held: partial[Array], positions: Array, weights: Array, block: Block) -> Array:
    return overwrite(positions, weights, block, held(block))


def _nearest(kink: float, anchor: Point, size: int, within: float, block: Block) -> Shortlist:
    distance = _margins(anchor, block) - kink
    return Shortlist.of(block, np.abs(distance, out=distance), size, within)


def _affine(
    kink: float, basis: Array, n_thresholds: int, weigh: partial[Array], block: Block
) -> tuple[float, Array, Array]:
    """The affine function that the comparisons add up to, when held at these weights."""
    block, a = block.thinned(weigh(block))
    slopes = -block.signs * block.share * a
    G, h = block.project(basis).adjoint(slopes), -block.group_sums(slopes, n_thresholds)
    return kink * (block.share @ a), G, h


def _audit(
    kink: float,
    cap: float,
    anchor: Point,
    positions: Array,
    point: Point,
    size: int,
    block: Block,
) -> tuple[float, Shortlist]:
    """The loss that holding comparisons on their sides has missed, and those that crossed most."""
    room = _margins(point, block) - kink
    np.negative(room, out=room, where=_margins(anchor, block) < kink)
    room = overwrite(positions, np.full(len(positions), np.inf), block, room)
    crossed = np.flatnonzero(room < 0)
    missed = -cap * float(block.share[crossed] @ room[crossed])
    return missed, Shortlist.of(block, room, size // 2, kink)

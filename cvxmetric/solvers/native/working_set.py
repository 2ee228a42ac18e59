"""Solve a task whose loss has a kink, on a few comparisons at a time.

Only comparisons near the kink decide the optimum. Each round sweeps all of them, solves exactly
on a shortlist, and ends when the shortlist's optimum holds for all.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block, concatenate
from cvxmetric.model.check import scores
from cvxmetric.model.margin import margins
from cvxmetric.model.problem import Point
from cvxmetric.solvers.candidate import Candidate
from cvxmetric.solvers.native import predictor
from cvxmetric.solvers.native.task import Task

_MOST_ROUNDS = 60
_LARGEST_LIST_NUMBERS = 2**25

Goal = Callable[[float], float]


@dataclass(frozen=True)
class Shortlist:
    """The comparisons with the smallest keys. Adding two lists keeps the best `size` of both."""

    size: int
    keys: Array
    positions: Array
    rows: Block

    @staticmethod
    def of(block: Block, keys: Array, size: int) -> "Shortlist":
        """The best of a block, among the comparisons that count."""
        best = _smallest(keys := np.where(block.share > 0, keys, np.inf), size)
        best = best[keys[best] < np.inf]
        return Shortlist(size, keys[best], block.start + best, block.take(best))

    def take(self, entries: Array) -> "Shortlist":
        """Some of the entries."""
        return Shortlist(self.size, self.keys[entries], self.positions[entries], self.rows.take(entries))

    def __add__(self, other: "Shortlist") -> "Shortlist":
        keys, positions = np.r_[self.keys, other.keys], np.r_[self.positions, other.positions]
        both = Shortlist(max(self.size, other.size), keys, positions, concatenate([self.rows, other.rows]))
        return both.take(_smallest(keys, both.size))


def _smallest(keys: Array, size: int) -> Array:
    return np.arange(len(keys)) if len(keys) <= size else np.argpartition(keys, size)[:size]


def candidates(
    task: Task, goal: Goal, interrupted: Callable[[], bool], start: Point | None
) -> Iterator[Candidate]:
    """Yield the outcome of each round."""
    point = start or task.point(np.eye(task.frame.size), np.ones(len(task.h)))
    rounds = _worst_case_rounds if task.loss.worst_case else _capped_rounds
    return rounds(task, goal, interrupted, point)


def _solve(task: Task, rows: Block, goal: Goal, interrupted: Callable[[], bool]) -> predictor.Iterate:
    """The first iterate that meets the goal, or else the best."""
    best = None
    for iterate in predictor.iterates(task, rows, interrupted):
        if iterate.gap <= goal(iterate.value) and (iterate.feasible or task.loss.worst_case):
            return iterate
        if best is None or iterate.gap < best.gap:
            best = iterate
        if interrupted() or not iterate.gap < 1e6 * best.gap or iterate.gap < goal(iterate.value) / 1e3:
            break
    assert best is not None
    return best


def _worst_case_rounds(
    task: Task, goal: Goal, interrupted: Callable[[], bool], point: Point
) -> Iterator[Candidate]:
    """Every margin must reach the kink: add the worst offenders until none is left."""
    size = max(200, min(WS * task.n_unknowns, 12 * task.frame.size))
    listed, rough = task.blocks.map(partial(_nearest, point, size)).sum(), 1e-2
    for _ in range(_MOST_ROUNDS):
        complete = len(listed.keys) < size
        accuracy = partial(_accuracy, goal, 0.0 if complete else rough)
        solved = _solve(task, listed.rows, accuracy, interrupted)
        point = task.point(solved.at.turn, solved.at.tau)
        spent = task.penalty(solved.at.turn, solved.at.tau)[0]
        nearest = task.blocks.map(partial(_nearest, point, size)).sum()
        least = nearest.keys.min()
        gap = solved.gap + spent * max(scores(listed.rows, point).min() - least, 0)
        weights = partial(_listed_weights, None, listed.positions, solved.weights / solved.weights.sum())
        candidate = Candidate(point, 0.0, gap, gap <= goal(spent) / 2, weights)
        yield replace(candidate.within_budget(spent, -least, 1.0), gap=gap / spent**2)
        fresh = nearest.take(~np.isin(nearest.positions, listed.positions))
        if (complete or not rough) and not (fresh.keys < 1).any():
            return
        rough = min(rough, 0.01 * (gap / spent) ** 2) if gap > 1e-2 * spent else 0.0
        still_near = scores(listed.rows, point)[0] <= max(nearest.keys.max(), 1.5)
        listed = replace(listed.take(still_near), size=task.n_rows) + fresh
        size = min(size, len(listed.keys)) if len(nearest.keys) == size else size


WS=4

def _accuracy(goal: Goal, rough: float, value: float) -> float:
    return max(goal(value) / 20, rough * abs(value))


def _nearest(point: Point, size: int, block: Block) -> Shortlist:
    return Shortlist.of(block, scores(block, point)[0], size)


@dataclass(frozen=True)
class _Survey:
    """The objective at a point, a subgradient of the loss there, and a shortlist around it."""

    turn: Array
    point: Point
    value: float
    loss: float
    G: Array
    h: Array
    listed: Shortlist


def _capped_rounds(
    task: Task, goal: Goal, interrupted: Callable[[], bool], point: Point
) -> Iterator[Candidate]:
    """List all comparisons near the kink, and a weighted sample of the others.

    A linear term makes the list's slope equal the true one at the current point. Once no comparison
    outside the near ones changes side, the list's optimum is the true optimum.
    """
    most = _LARGEST_LIST_NUMBERS // (task.arms * task.frame.basis.shape[0])
    size, rough = max(2000, CS * task.n_unknowns) + 4 * len(task.h), 1e-2
    here = _survey(task, np.eye(task.frame.size), np.ones(len(task.h)), size)
    last_gap = np.inf
    for _ in range(_MOST_ROUNDS):
        reduced, rows, side, chance = _reduce(task, here)
        complete = bool((chance == 1).all())
        solved = _solve(reduced, rows, partial(_accuracy, goal, 0.0 if complete else rough), interrupted)
        there = _survey(task, solved.at.turn, solved.at.tau, size)
        gap = solved.gap + abs(there.value - solved.value)
        a = (side + (solved.weights / rows.share - side) / chance).clip(0, task.loss.cap)
        sides = partial(_side, task.loss.kink, task.loss.cap, here.point)
        weights = partial(_listed_weights, sides, here.listed.positions[: len(a)], a)
        yield Candidate(there.point, there.value, gap, gap <= goal(there.value) / 2, weights)
        if complete:
            return
        rough = min(rough, 0.1 * (gap / there.value) ** 2) if gap > 1e-2 * there.value else 0.0
        if not gap < last_gap / 3:
            size = min(2 * size, most)
        if not there.value < here.value:
            middle = np.hstack([here.turn, there.turn]) / np.sqrt(2)
            turn = np.linalg.cholesky(task.frame.restrict(middle @ middle.T))
            there = _survey(task, turn, (here.point.thresholds + there.point.thresholds) / 2, size)
        here, last_gap = there, gap

CS=4

def _survey(task: Task, turn: Array, tau: Array, size: int) -> _Survey:
    point = task.point(turn, tau)
    assert task.loss.kink is not None
    look = partial(_look, task.loss.kink, task.loss.cap, task.frame.basis, point, size + 1)
    loss, G, h, listed = task.blocks.map(look).sum()
    listed = listed.take(np.argsort(listed.keys, kind="stable"))
    return _Survey(turn, point, loss + task.penalty(turn, tau)[0], loss, G, h, listed)


def _look(
    kink: float, cap: float, basis: Array, point: Point, size: int, block: Block
) -> tuple[float, Array, Array, Shortlist]:
    x = scores(block, point)
    shortfall = kink - margins(x, block.signs)
    draw = np.random.default_rng(block.start).random(len(block))
    listed = Shortlist.of(block, _remoteness(x, shortfall, kink) * draw, size)
    short = np.flatnonzero(shortfall > 0)
    if len(short) < len(block) // 16:
        block, shortfall = block.take(short), shortfall[short]
    weights = cap * block.share * (shortfall > 0)
    return weights @ shortfall, *_slope(block.project(basis), weights, len(point.thresholds)), listed


def _remoteness(x: Array, shortfall: Array, kink: float) -> Array:
    """A power of the relative change in M that would bring a comparison to the kink."""
    return np.square(np.square(shortfall / (kink + np.abs(x).sum(axis=0))))


def _slope(block: Block, weights: Array, n_thresholds: int) -> tuple[Array, Array]:
    slopes = -block.signs * weights
    return block.adjoint(slopes), -block.group_sums(slopes, n_thresholds)


def _reduce(task: Task, here: _Survey) -> tuple[Task, Block, Array, Array]:
    """The task on the shortlist, its rows, their weights at the point, and their chance of being listed."""
    listed, kink, cap = here.listed, task.loss.kink, task.loss.cap
    assert kink is not None
    cutoff = np.inf
    if len(listed.keys) == listed.size:  # priority sampling: the first key left out sets the rate
        cutoff, listed = listed.keys[-1], listed.take(np.arange(listed.size - 1))
    x = scores(listed.rows, here.point)
    shortfall = kink - margins(x, listed.rows.signs)
    remoteness = _remoteness(x, shortfall, kink)
    chance = np.divide(cutoff, remoteness, out=np.ones(len(shortfall)), where=remoteness > cutoff)
    rows, side = replace(listed.rows, share=listed.rows.share / chance), cap * (shortfall > 0)
    if cutoff == np.inf:
        return task, rows, side, chance
    G, h = _slope(rows.project(task.frame.basis), rows.share * side, len(task.h))
    G, h = task.frame.restrict(here.G - G), here.h - h
    at_point = np.vdot(G, here.turn @ here.turn.T) + h @ here.point.thresholds
    constant = task.constant + here.loss - (rows.share * side) @ shortfall - at_point
    return replace(task, P=task.P + G, h=task.h + h, constant=constant), rows, side, chance


def _side(kink: float, cap: float, point: Point, block: Block) -> Array:
    return cap * (kink - margins(scores(block, point), block.signs) > 0) * (block.share > 0)


def _listed_weights(
    others: Callable[[Block], Array] | None, positions: Array, values: Array, block: Block
) -> Array:
    """A block's weights: `values` for the listed comparisons, and `others`, or 0, for the rest."""
    weights = np.zeros(len(block)) if others is None else others(block)
    inside = (block.start <= positions) & (positions < block.start + len(block))
    weights[positions[inside] - block.start] = values[inside]
    return weights

"""Maximise the smallest far distance, on a working set of the nearest far pairs.

Up to scale, that is to spend as little of the budget as puts every far pair at 1 or more. Few
pairs decide this. Each round solves exactly on a list, then adds the pairs that fall short.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cvxmetric.evidence.block import Block
from cvxmetric.model.check import scores
from cvxmetric.model.problem import Point
from cvxmetric.solvers.candidate import Candidate
from cvxmetric.solvers.native import predictor
from cvxmetric.solvers.native.shortlist import Shortlist, overwrite
from cvxmetric.solvers.native.task import Task

_MOST_ROUNDS = 60
# A listed pair stays listed while it is within this factor of binding.
_STILL_NEAR = 1.5


def candidates(task: Task, start: Point | None) -> Iterator[Candidate]:
    """Yield the outcome of each round."""
    r, no_thresholds = task.frame.size, np.zeros(0)
    size = max(200, min(6 * task.n_unknowns, 16 * r))
    point = start or task.point(np.eye(r), no_thresholds)
    listed = task.blocks.map(partial(_nearest, point, size, np.inf)).sum()
    turn = np.eye(r) / np.sqrt(listed.rows.project(task.frame.basis).lengths().mean())
    error = 1.0 if len(listed) == size else 0.0
    guess = predictor.Start(turn, no_thresholds, 1.0)
    for _ in range(_MOST_ROUNDS):
        # While the list is far from right, there is no use in solving it exactly.
        rough = 0.3 * error**2 if error > 0.05 else 0.0
        solved = predictor.solve(task.loosened(rough), listed.rows, guess)
        point = task.point(solved.at.turn, no_thresholds)
        spent, q = task.penalty(solved.at.turn, no_thresholds)[0], scores(listed.rows, point)[0]
        nearest = task.blocks.map(partial(_nearest, point, size, _STILL_NEAR * q.min())).sum()
        least = nearest.keys.min()
        gap = solved.gap + spent * (q.min() - least)
        weigh = partial(overwrite, listed.positions, solved.weights / solved.weights.sum())
        candidate = Candidate(point, 0.0, gap, gap <= task.goal(spent) / 2, weigh)
        yield replace(candidate.within_budget(spent, -least, 1.0), gap=gap / spent**2)
        if not rough and least >= q.min() * (1 - 1e-12):
            return
        error = min(gap / spent, 1.0) if rough else 0.0
        guess = predictor.Start(solved.at.turn, no_thresholds, min(max(gap / spent, 0.01), 1.0))
        listed = listed.take(q <= _STILL_NEAR).extended(nearest)


def _nearest(point: Point, size: int, below: float, block: Block) -> Shortlist:
    return Shortlist.of(block, scores(block, point)[0], size, below)

"""Guess the penalty under which a metric would be optimal."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from cvxmetric.errors import InputError
from cvxmetric.model.penalties import CloseBudget, Ridge, Trace
from cvxmetric.model.problem import Point, Problem
from cvxmetric.validation.gradient import gradient_at

# A guess costs a solve, so it must cancel all but this share of the gradient.
_LEFT_OVER = 0.1


def guesses(problem: Problem, point: Point, recorded: object) -> Iterator[tuple[str, Problem]]:
    """A plain problem with the penalty that a model file records, then with an estimated one."""
    if problem.penalties or (problem.budget and problem.budget.shrinkage):
        return
    for weights in (recorded, _estimate(problem, point)):
        if not isinstance(weights, dict) or not weights:
            continue
        try:
            if problem.budget and weights.keys() == {"shrinkage"}:
                stated = replace(problem, budget=CloseBudget(**weights))
            elif not problem.budget and weights.keys() <= {"trace", "ridge"}:
                terms = [Trace(weights.get("trace", 0)), Ridge(weights.get("ridge", 0))]
                stated = replace(problem, penalties=terms)
            else:
                continue
        except InputError:  # a file's metadata can hold anything
            continue
        yield " and ".join(f"{name} {float(w):.3g}" for name, w in weights.items()), stated


def _estimate(problem: Problem, point: Point) -> dict[str, float]:
    """At a smooth optimum L G = 0, and the gradient G is linear in the penalties' weights."""
    L, frame = point.factor, problem._frame(np.eye(point.factor.shape[1]))
    unknowns = frame.size if frame.diagonal else frame.size * (frame.size + 1) // 2
    if problem.budget or unknowns <= 2:  # two weights would explain any two numbers
        return {}
    white = problem._white_frame(whole=False).basis
    parts = gradient_at(problem, point)[0], *(P(1).gradient(L.T @ L, frame) for P in (Trace, Ridge))
    loss, *penalties = ((L @ G @ white).ravel() for G in parts)
    if not (loss.any() and np.isfinite([loss, *penalties]).all()):
        return {}
    weights, left = nnls(np.column_stack(penalties), -loss)
    if left > _LEFT_OVER * np.linalg.norm(loss):
        return {}
    return {name: w for name, w in zip(("trace", "ridge"), weights, strict=True) if w}

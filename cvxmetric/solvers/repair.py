"""Turn weights that miss the dual conditions into weights that meet them, at some cost in bound."""

from functools import partial
from typing import Any

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.block import Block
from cvxmetric.model.check import definiteness, minorant
from cvxmetric.model.problem import Problem

# A weight below this marks a comparison that can be put at any margin.
_VANISHING = 1e-6


def trimmed(problem: Problem, weights: Any) -> Any:
    """Set vanishing weights to 0, as comparisons that are separable from the rest need."""
    return problem.evidence._join(problem.evidence._split(weights).map(_trim))


def _trim(a: Array) -> Array:
    return a * (a > _VANISHING)


def repaired(problem: Problem, weights: Any) -> Any:
    """Shrink the close pairs' weights until the sums hold, then all until the matrix is PSD."""
    below = minorant(problem, weights)
    if (below.h < 0).any():
        close, far = (
            problem._blocks()
            .map(partial(_masses, len(below.h)), problem.evidence._split(weights))
            .sum()
        )
        ratio = np.divide(far, close, out=np.ones_like(far), where=close > far)
        weights = _rescaled(problem, weights, ratio * (1 - 1e-13), 1.0)
        below = minorant(problem, weights)
    if problem.budget is not None or (problem._curved and not problem._curved.barrier):
        return weights
    P, frame, curved = problem._linear_part(below.frame), below.frame, problem._curved

    def holds(factor: float) -> bool:
        G = factor * below.G + P
        if curved is not None:
            return curved.lowest(G, frame) > -np.inf
        return definiteness(G, factor * below.G_size + np.diag(P)) >= 0

    factors = (1 - cut for cut in np.r_[0, np.geomspace(1e-10, 1, 41)])
    factor = next((f for f in factors if np.isfinite(below.G).all() and holds(f)), 0.0)
    return _rescaled(problem, weights, np.ones(max(len(below.h), 1)), factor)


def _masses(n_thresholds: int, block: Block, a: Array) -> tuple[Array, Array]:
    mass, close = block.share * a, block.signs[0] < 0
    return block.group_sums(mass * close, n_thresholds), block.group_sums(
        mass * ~close, n_thresholds
    )


def _rescaled(problem: Problem, weights: Any, close: Array, factor: float) -> Any:
    scale = partial(_rescale, close, factor)
    return problem.evidence._join(problem._blocks().map(scale, problem.evidence._split(weights)))


def _rescale(close: Array, factor: float, block: Block, a: Array) -> Array:
    return np.nan_to_num(a) * factor * np.where(block.signs[0] < 0, block.spread_out(close), 1.0)

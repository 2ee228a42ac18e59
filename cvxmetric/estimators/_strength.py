"""Choose the prior's strength on held-out rows, along a warm-started path."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.estimators._neighbors import NeighborSearch

# From a prior that all but decides the metric to one that hardly counts.
PATH = (10_000.0, 100.0, 10.0, 1.0, 0.1)
USUAL = 1.0

_FOLDS = 4
# No more folds are tried once this many rows have been held out.
_ENOUGH_ROWS = 750
# It takes two classes of this size to validate anything.
_SMALLEST_CLASS = 8
# Another strength must beat the usual one by this many standard errors.
_CAUTION = 0.5


def validated_strength(
    rows: NeighborSearch,
    path: Callable[[NeighborSearch], Iterable[Array]],
    rng: np.random.Generator,
) -> float:
    """The strength under which held-out rows are best classified by their 3 nearest.

    `path` yields L for each strength of `PATH`, as fitted to some rows. It may stop short for lack
    of time, and the choice then rests on the folds that were finished.
    """
    right = np.zeros((len(PATH), 0))
    for held in _folds(rows.codes, rng):
        anchors = np.sort(rng.permutation(np.flatnonzero(held))[:_ENOUGH_ROWS])
        found = [rows.votes(L, anchors) for L in path(rows.subset(~held))]
        if len(found) < len(PATH):
            break
        right = np.hstack([right, found])
        if right.shape[1] >= _ENOUGH_ROWS:
            break
    if not right.size:
        return USUAL
    gains = right - right[PATH.index(USUAL)]
    assured = gains.mean(axis=1) - _CAUTION * gains.std(axis=1) / np.sqrt(gains.shape[1])
    return PATH[assured.argmax()] if assured.max() > 0 else USUAL


def _folds(codes: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Masks of held-out rows, each with a like share of every class; none if rows are too few."""
    if np.count_nonzero(np.bincount(codes) >= _SMALLEST_CLASS) >= 2:
        place = np.lexsort((rng.random(len(codes)), codes)).argsort()
        yield from (place % _FOLDS == fold for fold in range(_FOLDS))

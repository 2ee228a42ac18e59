"""A metric on pairs of rows, a block at a time, since the pairs may far outnumber the rows."""

from collections.abc import Callable

import numpy as np

from cvxmetric._arrays import Array
from cvxmetric.evidence.blocks import row_cuts


def on_pairs(function: Callable[[Array, Array], Array], X: Array, ij: Array) -> Array:
    """``function(X[i], X[j])`` for the rows (i, j) of `ij`."""
    cuts = row_cuts(len(ij), X.shape[1])
    return np.concatenate([function(*X[ij[start:stop].T]) for start, stop in cuts])

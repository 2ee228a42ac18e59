"""Rows with class labels, swept block by block in memory or on a Dask cluster."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvxmetric._arrays import (
    Array,
    Names,
    as_classes,
    as_table,
    column_names,
    is_dask,
    require_finite,
    require_table_shape,
)
from cvxmetric.errors import InputError
from cvxmetric.evidence.block import Block
from cvxmetric.evidence.blocks import Blocks, row_cuts
from cvxmetric.evidence.threads import parallel

# The number of the first row, the rows, and their classes.
Run = tuple[int, Array, Array]


@dataclass(frozen=True)
class Moments:
    """Each class's size and mean, and each column's sum of squares about those means."""

    counts: Array
    means: Array
    squares: Array

    def __add__(self, other: "Moments") -> "Moments":
        counts, step = self.counts + other.counts, other.means - self.means
        share = other.counts / np.maximum(counts, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self.squares + other.squares + (self.counts * share) @ np.square(step)
        return Moments(counts, self.means + share[:, None] * step, squares)


class LabelledRows:
    """A checked table, a class for each row, and the moments that one sweep gives."""

    def __init__(self, X: Any, y: Any) -> None:
        self.names = column_names(X)
        self.table = _as_dask_table(X, "X") if is_dask(X) else as_table(X, "X")
        self.n_rows, self.n_features = self.table.shape
        if is_dask(X) and is_dask(y):
            self.classes, self.codes = _dask_classes(y, self.table)
        else:
            self.classes, self.codes = as_classes(y, self.n_rows)
        with parallel():
            self.moments = self._runs().map(partial(_moments, len(self.classes), self.names)).sum()

    def residuals(self) -> Blocks:
        """Each row less its class's mean, with the share 1/n: their scatter is S_W."""
        return self._runs().map(partial(_residuals, self.moments.means, 1 / self.n_rows))

    def column(self, j: int) -> str:
        """How messages name a column."""
        return f"column {self.names[j]!r}" if self.names else f"column {j}"

    def _runs(self) -> Blocks:
        if not is_dask(self.table):
            return _cut(0, self.table, self.codes)
        from cvxmetric.evidence.distributed import DaskBlocks, row_chunks

        return DaskBlocks.over(_cut, row_chunks(self.table), self.table, self.codes)


def _cut(first: int, table: Array, codes: Array) -> Blocks:
    return Blocks.of((first + a, table[a:b], codes[a:b]) for a, b in row_cuts(*table.shape))


def _moments(n_classes: int, names: Names, run: Run) -> Moments:
    from scipy.sparse import csc_array

    first, rows, codes = run
    # Measured from a row of its own class, a column that is constant in a class is exactly 0.
    counts, anchors = np.bincount(codes, minlength=n_classes), np.zeros((n_classes, rows.shape[1]))
    member = np.zeros(n_classes, int)
    member[codes] = np.arange(len(rows))
    anchors[counts > 0] = rows[member[counts > 0]]
    one_hot = csc_array(
        (np.ones(len(rows)), codes, np.arange(len(rows) + 1)), (n_classes, len(rows))
    )
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = _less(rows, anchors, codes)
        shift = one_hot @ offsets / np.maximum(counts, 1)[:, None]
        squares = np.einsum("nd,nd->d", offsets, offsets) - counts @ np.square(shift)
    if not np.isfinite(squares).all():
        require_finite(rows, "X", names, first)
    return Moments(counts, anchors + shift, squares)


def _residuals(means: Array, share: float, run: Run) -> Block:
    first, rows, codes = run
    z = _less(rows, means, codes).T[None]
    return Block(first, z, np.ones((1, len(rows))), np.full(len(rows), share))


def _less(rows: Array, centres: Array, codes: Array) -> Array:
    own = centres.take(codes, axis=0)
    return np.subtract(rows, own, out=own)


def _as_dask_table(X: Any, what: str) -> Any:
    _require_known_chunks(X, what)
    require_table_shape(X.shape, what)
    if X.dtype.kind not in "fiub":
        raise InputError(f"{what} holds {X.dtype} values. Convert them to real numbers.")
    return X


def _require_known_chunks(array: Any, what: str) -> None:
    if not hasattr(array, "chunks") or np.isnan(array.shape).any():
        raise InputError(
            f"{what} is not a Dask array with known chunks. Call {what}.compute_chunk_sizes(), "
            f"or {what}.to_dask_array(lengths=True) on a data frame or a series."
        )


def _dask_classes(y: Any, table: Any) -> tuple[Array, Any]:
    """The classes, and codes that stay on the cluster."""
    from cvxmetric.evidence.distributed import DaskBlocks, row_chunks

    _require_known_chunks(y, "y")
    if y.shape not in ((len(table),), (len(table), 1)):
        raise InputError(f"y has shape {y.shape}. Pass one label for each of {len(table)} rows.")
    labels = y.ravel()
    seen = np.concatenate(DaskBlocks.over(_distinct, row_chunks(table), labels).collect())
    classes, _ = as_classes(seen, len(seen))
    return classes, labels.map_blocks(partial(np.searchsorted, classes), meta=np.empty(0, np.intp))


def _distinct(first: int, labels: Array) -> Blocks:
    import pandas as pd

    if (missing := pd.isna(labels)).any():
        raise InputError(f"y has no label in row {first + missing.argmax()}. Drop or label it.")
    return Blocks.of([pd.unique(labels)])

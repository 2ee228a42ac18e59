"""Blocks that live on a Dask cluster. Imported only when a Dask array is passed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from cvxmetric.evidence.blocks import Blocks, total

_FAN_IN = 16


class DaskBlocks(Blocks):
    """Each item is a delayed `Blocks`: the blocks of one chunk, on the worker that holds it."""

    def __init__(self, items: Any, lengths: tuple[int, ...]) -> None:
        super().__init__(items)
        self.lengths = lengths

    @staticmethod
    def over(cut: Callable[..., Blocks], lengths: tuple[int, ...], *arrays: Any) -> "DaskBlocks":
        """Call ``cut(first_row, *chunks)`` on each run of rows; an array may be None."""
        starts = np.cumsum((0, *lengths[:-1])).tolist()
        columns = [_chunks(array, lengths) for array in arrays]
        return DaskBlocks(map(_task(cut), starts, *columns), lengths)

    def map(self, function: Callable[..., Any], *others: Blocks) -> Blocks:
        # One task holds the function, so its d x d arrays are sent once and not for each chunk.
        shared = dask.delayed(partial(_map, function), pure=False, traverse=False)
        parts = map(
            _task(_call), [shared] * len(self.items), self.items, *(o.items for o in others)
        )
        return DaskBlocks(parts, self.lengths)

    def keep(self) -> Blocks:
        return DaskBlocks(dask.persist(*map(_task(Blocks.keep), self.items)), self.lengths)

    def collect(self) -> list[Any]:
        parts = dask.compute(*map(_task(Blocks.collect), self.items))
        return [value for part in parts for value in part]

    def sum(self) -> Any:
        sums = list(map(_task(Blocks.sum), self.items))
        while len(sums) > 1:
            sums = [_task(total)(sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        return sums[0].compute()

    def join(self) -> Any:
        pieces = zip(map(_task(Blocks.join), self.items), self.lengths, strict=True)
        return da.concatenate([da.from_delayed(p, (n,), float) for p, n in pieces]).persist()


def row_chunks(table: Any) -> tuple[int, ...]:
    """The lengths of a Dask array's runs of rows, less the empty ones."""
    return tuple(length for length in table.chunks[0] if length)


def _chunks(array: Any, lengths: tuple[int, ...]) -> list[Any]:
    if array is None:
        return [None] * len(lengths)
    whole_rows = (lengths, *array.shape[1:])
    return list(da.asarray(array).rechunk(whole_rows).to_delayed().ravel())


def _task(function: Callable[..., Any]) -> Any:
    return dask.delayed(function, pure=False)


def _map(function: Callable[..., Any], part: Blocks, *others: Blocks) -> Blocks:
    return part.map(function, *others)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)

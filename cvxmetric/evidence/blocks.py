"""A value for each block of rows, computed when it is asked for.

Every sweep over the data is a `map` and then a `sum`. The same code therefore runs on an array,
on a memory map and, through `DaskBlocks`, on a cluster.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from cvxmetric.evidence import threads

# Blocks are added up in this many fixed runs, so the rounding is the same on any number of threads.
_LANES = 16


class Blocks:
    """A lazy sequence: each item is a function of no arguments."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = list(items)

    @staticmethod
    def of(values: Iterable[Any]) -> "Blocks":
        """Blocks that are already in hand."""
        return Blocks(partial(_same, value) for value in values)

    def __len__(self) -> int:
        return len(self.items)

    def map(self, function: Callable[..., Any], *others: "Blocks") -> "Blocks":
        """Apply `function` lazily to each block, with the matching block of each of `others`."""
        rows = zip(self.items, *(other.items for other in others), strict=True)
        return Blocks(partial(_apply, function, row) for row in rows)

    def keep(self) -> "Blocks":
        """Compute the blocks once and hold them, where they are."""
        return Blocks.of(self.collect())

    def collect(self) -> list[Any]:
        """Compute the blocks and return them. They should be small."""
        lanes = threads.run(lambda lane: [item() for item in lane], self._lanes())
        return [value for lane in lanes for value in lane]

    def sum(self) -> Any:
        """Add the blocks up; tuples are added entry by entry."""
        lanes = threads.run(lambda lane: total(item() for item in lane), self._lanes())
        return total(lanes)

    def join(self) -> Any:
        """Concatenate blocks that are vectors."""
        return np.concatenate(self.collect())

    def _lanes(self) -> list[list[Any]]:
        cuts = even_cuts(len(self.items), -(-len(self.items) // _LANES))
        return [self.items[start:stop] for start, stop in cuts]


def total(values: Iterable[Any]) -> Any:
    """Add values that are numbers, arrays, lists, or tuples of those."""
    return reduce(_add, values)


def even_cuts(length: int, most: int) -> list[tuple[int, int]]:
    """Cut range(length) into nearly equal runs of at most `most`."""
    count = max(1, -(-length // max(most, 1)))
    return list(pairwise(length * i // count for i in range(count + 1)))


def row_cuts(n_rows: int, n_features: int) -> list[tuple[int, int]]:
    """Cut a table into blocks that fit a core's cache, yet are tall enough for BLAS."""
    return even_cuts(n_rows, min(max(2**17 // n_features, 1024), 8192))


def _add(first: Any, second: Any) -> Any:
    if isinstance(first, tuple):
        return tuple(a + b for a, b in zip(first, second, strict=True))
    return first + second


def _same(value: Any) -> Any:
    return value


def _apply(function: Callable[..., Any], items: Sequence[Callable[[], Any]]) -> Any:
    return function(*(item() for item in items))

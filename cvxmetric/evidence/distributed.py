"""Blocks that live on a Dask cluster. Imported only when a Dask array is passed."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import dask
import dask.array as da
import numpy as np

from cvxmetric.evidence.blocks import Blocks, total

_FAN_IN = 16

Recipe = Callable[..., Blocks]


class DaskBlocks(Blocks):
    """Each item is one chunk's inputs, from which `recipe` makes that chunk's `Blocks`.

    Mapping only extends the recipe. So a sweep is one task for each chunk, which runs where the
    chunk lies and returns something small.
    """

    def __init__(self, recipe: Recipe, items: Any, lengths: tuple[int, ...]) -> None:
        super().__init__(items)
        self.recipe, self.lengths = recipe, lengths

    @staticmethod
    def over(cut: Recipe, lengths: tuple[int, ...], *arrays: Any) -> "DaskBlocks":
        """Call ``cut(first_row, *chunks)`` on each run of rows; an array may be None."""
        starts = np.cumsum((0, *lengths[:-1])).tolist()
        columns = [_chunks(array, lengths) for array in arrays]
        return DaskBlocks(cut, zip(starts, *columns, strict=True), lengths)

    def map(self, function: Callable[..., Any], *others: Any) -> Blocks:
        parts = (self, *others)
        recipe = partial(_mapped, function, [(part.recipe, len(part.items[0])) for part in parts])
        inputs = zip(*(part.items for part in parts), strict=True)
        return DaskBlocks(recipe, (sum(chunk, ()) for chunk in inputs), self.lengths)

    def keep(self) -> Blocks:
        return DaskBlocks(_same, zip(dask.persist(*self._tasks(Blocks.keep))), self.lengths)

    def collect(self) -> list[Any]:
        return [value for part in dask.compute(*self._tasks(Blocks.collect)) for value in part]

    def sum(self) -> Any:
        sums = self._tasks(Blocks.sum)
        while len(sums) > 1:
            sums = [_task(total)(sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        return sums[0].compute()

    def join(self) -> Any:
        pieces = zip(self._tasks(Blocks.join), self.lengths, strict=True)
        joined = da.concatenate([da.from_delayed(piece, (n,), float) for piece, n in pieces])
        return joined.persist(optimize_graph=False)

    def _tasks(self, finish: Callable[[Blocks], Any]) -> list[Any]:
        # One task holds the recipe, so its d x d arrays are sent once and not for each chunk.
        recipe = dask.delayed(_Box(self.recipe), pure=False, traverse=False)
        return [_task(_run)(recipe, finish, *inputs) for inputs in self.items]


class _Box:
    """Keeps Dask from looking inside a recipe, or calling it."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe


def row_chunks(table: Any) -> tuple[int, ...]:
    """The lengths of a Dask array's runs of rows, less the empty ones."""
    return tuple(length for length in table.chunks[0] if length)


def placed(vector: Any, table: Any) -> Any:
    """A vector in the client's memory, sent once to the workers instead of in every round."""
    if not isinstance(vector, np.ndarray):
        return vector
    return da.from_array(vector, chunks=(row_chunks(table),)).persist()


def _chunks(array: Any, lengths: tuple[int, ...]) -> list[Any]:
    if array is None:
        return [None] * len(lengths)
    whole_rows = (lengths, *array.shape[1:])
    return list(da.asarray(array).rechunk(whole_rows).to_delayed(optimize_graph=False).ravel())


def _task(function: Callable[..., Any]) -> Any:
    return dask.delayed(function, pure=False)


def _mapped(
    function: Callable[..., Any], recipes: list[tuple[Recipe, int]], *inputs: Any
) -> Blocks:
    remaining = iter(inputs)
    first, *others = (recipe(*islice(remaining, count)) for recipe, count in recipes)
    return first.map(function, *others)


def _same(blocks: Blocks) -> Blocks:
    return blocks


def _run(box: _Box, finish: Callable[[Blocks], Any], *inputs: Any) -> Any:
    return finish(box.recipe(*inputs))

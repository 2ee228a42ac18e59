"""Write a table as CSV."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cvxmetric._atomic import PathLike, atomic_write
from cvxmetric.errors import InputError
from cvxmetric.io._cells import guard

_BLOCK_ROWS = 10_000
# Semicolons and tabs too, since spreadsheets and our own reader may split on them.
_NEEDS_QUOTES = re.compile(r'[,;\t|"\r\n]')


def write_table(
    path: PathLike | None,
    header: Sequence[str],
    columns: Iterable[ArrayLike],
    *,
    ids: ArrayLike | None = None,
    usable: ArrayLike | None = None,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write UTF-8 CSV, to a file whole or not at all, or to standard output.

    Numbers keep every digit, and NaN and None become empty cells. Text that a spreadsheet would
    run as a formula gets a leading apostrophe, which the readers take off again.

    Parameters
    ----------
    path : path, or "-" or None for standard output
    header : sequence of str
        The names of the id columns and then of `columns`.
    columns : iterable of arrays of shape (m,)
        Numbers or text for the usable rows, such as ``embedding.T``.
    ids : array of shape (n,) or (n, k), optional
        The first cell, or the first k, of every row.
    usable : array of bool of shape (n,), optional
        Which rows `columns` has values for. The others keep their ids and get empty cells.
    inputs : iterable of paths
        Files that must not be overwritten.
    """
    values = [_as_array(column) for column in columns]
    names = [] if ids is None else list(np.atleast_2d(_as_array(ids).T))
    if not header or len(header) != len(names) + len(values):
        raise InputError(f"The header has {len(header)} names for {len(names + values)} columns.")
    mask = np.ones(len((names + values)[0]), bool) if usable is None else np.asarray(usable, bool)
    for group, length in ((names, len(mask)), (values, int(mask.sum()))):
        for column in group:
            if column.shape != (length,):
                raise InputError(f"A column has shape {column.shape}, and needs {length} values.")
    blocks = _blocks(header, names, values, mask)

    if path is not None and os.fspath(path) != "-":
        for source in inputs:
            if os.path.isfile(path) and os.path.isfile(source) and os.path.samefile(path, source):
                raise InputError(f"{os.fspath(path)} is an input. Give --out another file name.")
        with atomic_write(path) as stream:
            stream.writelines(block.encode() for block in blocks)
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.writelines(block.encode() for block in blocks)
        sys.stdout.buffer.flush()
    else:  # A notebook's standard output takes only text.
        sys.stdout.writelines(blocks)


def _as_array(column: ArrayLike) -> np.ndarray:
    return column if isinstance(column, np.ndarray) else np.array(column, dtype=object)


def _blocks(
    header: Sequence[str], names: list[np.ndarray], values: list[np.ndarray], usable: np.ndarray
) -> Iterator[str]:
    yield ",".join(map(_cell, header)) + "\n"
    done = 0
    for start in range(0, len(usable), _BLOCK_ROWS):
        mask = usable[start : start + _BLOCK_ROWS]
        cells = np.full((len(mask), len(header)), "", dtype=object)
        for j, column in enumerate(names):
            cells[:, j] = list(map(_cell, column[start : start + len(mask)].tolist()))
        stop = done + int(mask.sum())
        for j, column in enumerate(values, len(names)):
            cells[mask, j] = list(map(_cell, column[done:stop].tolist()))
        done = stop
        yield "".join((",".join(row) or '""') + "\n" for row in cells.tolist())


def _cell(value: object) -> str:
    if isinstance(value, float | int | np.number):
        return "" if value != value else str(value)
    text = "" if value is None else guard(str(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

"""Files of pairs, triplets and quadruplets, joined to a table of items by id."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Unpack

import numpy as np

from cvxmetric._atomic import PathLike
from cvxmetric.errors import InputError, warn
from cvxmetric.io._cells import is_missing, listing, quote, suggestion
from cvxmetric.io._items import Items
from cvxmetric.io._judgements import read_judgements
from cvxmetric.io._missing import check_policy, usable_rows
from cvxmetric.io._roles import find_ids, find_label, find_weight, free_columns, id_key, is_header
from cvxmetric.io._source import FormatOptions, Source
from cvxmetric.io._table import Table

_MISSING, _UNKNOWN = -1, -2


@dataclass(frozen=True, eq=False)
class Comparisons:
    """A file of n comparisons among k items each, of which m are usable.

    Attributes
    ----------
    indices : ndarray of int of shape (m, k)
        Rows of ``items.X``.
    similar : ndarray of bool of shape (m,), or None
        For labelled pairs, which are close.
    weights : ndarray of shape (m,), or None
        If the file has them.
    usable : ndarray of bool of shape (n,)
        Which rows are in `indices`.
    ids : ndarray of str of shape (n, k)
        Every row's ids as they are written.
    lines : ndarray of int of shape (n,)
        Every row's line in the file.
    """

    indices: np.ndarray
    similar: np.ndarray | None
    weights: np.ndarray | None
    usable: np.ndarray
    ids: np.ndarray
    lines: np.ndarray


def read_pairs(
    path: PathLike,
    items: Items,
    *,
    labelled: bool = True,
    label: str | None = None,
    similar: str | None = None,
    weight: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "drop",
    **options: Unpack[FormatOptions],
) -> Comparisons:
    """Read rows of two ids and a label that says whether the two items are close or far.

    Parameters
    ----------
    path : path, or "-" for standard input
    items : Items
        The table that the ids refer to.
    labelled : bool
        If false, only the ids are read: for pairs that are to be predicted.
    label : str, optional
        The column of labels, if it is not plain which that is.
    similar : str, optional
        The label that means close. Numbers need it, unless the column's name settles them.
    weight : str, optional
        The column of weights. By default, one that is called ``weight``.
    columns : sequence of str, optional
        The columns of ids, if it is not plain which they are.
    missing : {"drop", "impute", "refuse"}
        Whether a row with a missing cell is an error. Otherwise it is left out.
    **options
        See `FormatOptions`.
    """
    file = _File(Source(path, **options), items, 2, weight, columns)
    table, free = file.table, file.free
    if label is not None:
        label_column: int | None = table.find(label, "--label")
    elif len(free) > (0 if columns else 2):
        label_column = free[0] if len(free) == 1 else find_label(table, free, file.row_of)
    else:
        label_column = None
    file.free = [j for j in free if j != label_column]
    if not labelled:
        file.weight_column = None
        return file.join(missing, quiet=True)
    if label_column is None:
        raise InputError(
            f"{table.source.name} needs two columns of ids and one of labels, such as same or "
            f"different, and has {listing(table.names)}. Name the labels' column with --label, "
            "or check --delimiter."
        )
    close = read_judgements(table, label_column, None if similar is None else str(similar))
    pairs = file.join(missing, {label_column: np.isnan(close)})
    is_close = close[pairs.usable] == 1
    _warn_of_faults(table, pairs, np.sort(pairs.indices), is_close, "close and far")
    return replace(pairs, similar=is_close)


def read_triplets(
    path: PathLike,
    items: Items,
    *,
    weight: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "drop",
    **options: Unpack[FormatOptions],
) -> Comparisons:
    """Read rows of ids i, j, k: i is nearer to j than to k. Arguments are as for `read_pairs`."""
    file = _File(Source(path, **options), items, 3, weight, columns)
    triplets = file.join(missing)
    _check_rankings(file.table, triplets, triplets.indices[:, [0, 1, 0, 2]])
    return triplets


def read_quadruplets(
    path: PathLike,
    items: Items,
    *,
    weight: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "drop",
    **options: Unpack[FormatOptions],
) -> Comparisons:
    """Read rows of ids i, j, k, l: i, j are nearer than k, l. Arguments are as for `read_pairs`."""
    file = _File(Source(path, **options), items, 4, weight, columns)
    quadruplets = file.join(missing)
    _check_rankings(file.table, quadruplets, quadruplets.indices)
    return quadruplets


class _File:
    """A table of comparisons whose columns are being given their roles."""

    def __init__(
        self,
        source: Source,
        items: Items,
        size: int,
        weight: str | None,
        columns: Sequence[str] | None,
    ) -> None:
        self.items, self.size = items, size
        self.row_of = _rows_by_id(items)
        self.table = table = Table(
            source, rule=lambda cells, below: is_header(cells, below, self.row_of, size)
        )
        self.weight_column = find_weight(table, weight)
        self.id_columns = [table.find(name, "--columns") for name in columns or ()]
        if columns and not len(columns) == len(set(self.id_columns)) == size:
            raise InputError(f"--columns needs {size} different columns, not {listing(columns)}.")
        self.free = free_columns(table, {self.weight_column, *self.id_columns})

    def join(
        self, missing: str, gaps: dict[int, np.ndarray] | None = None, quiet: bool = False
    ) -> Comparisons:
        table, items = self.table, self.items
        columns = self.id_columns or find_ids(table, self.free, self.row_of, self.size)
        if not quiet and (unused := [table.names[j] for j in self.free if j not in columns]):
            warn(
                f"{table.source.name}: did not use {listing(unused)}. If a column holds weights, "
                "name it with --weight."
            )
        ids = np.column_stack([table.text(j) for j in columns])
        rows = self._rows(ids, columns)
        gaps = {j: rows[:, i] == _MISSING for i, j in enumerate(columns)} | (gaps or {})
        weights = None
        if self.weight_column is not None:
            weights = _weights(table, self.weight_column)
            gaps[self.weight_column] = np.isnan(weights)
        usable = usable_rows(table, check_policy(missing), required=gaps)

        orphans = usable & ~items.usable[rows].all(axis=1)
        usable &= ~orphans
        if orphans.any():
            message = (
                f"{orphans.sum():,} of {len(usable):,} rows name an item that was left out of "
                f"{items.file} for missing cells. The first is at {table.place(orphans.argmax())}."
            )
            if not usable.any():
                raise InputError(f"{message} Fill the cells in, or give --missing impute.")
            warn(f"{message} They are left out too.")
        indices = (np.cumsum(items.usable) - 1)[rows[usable]]
        weights = None if weights is None else weights[usable]
        return Comparisons(indices, None, weights, usable, ids, table.lines)

    def _rows(self, ids: np.ndarray, columns: list[int]) -> np.ndarray:
        """Each id's row in the table of items."""
        row_of = {
            text: self.row_of.get(id_key(text), _MISSING if is_missing(text) else _UNKNOWN)
            for text in set(ids.flat)
        }
        rows = np.array([row_of[text] for text in ids.flat]).reshape(ids.shape)
        if len(unknown := np.argwhere(rows == _UNKNOWN)):
            row, i = unknown[0]
            lines = self.table.lines[np.unique(unknown[:, 0])]
            more = f" Unknown ids are on {_some_lines(lines)}." if len(lines) > 1 else ""
            raise InputError(
                f"{self.table.place(row, columns[i])}: the id {quote(ids[row, i])} is not in "
                f"column {quote(self.items.recipe.id or '')} of {self.items.file}."
                f"{suggestion(ids[row, i], islice(self.row_of, 20_000))}{more} Correct it, or "
                f"check --id{' and --header' if row == 0 and not self.table.has_header else ''}."
            )
        return rows


def _rows_by_id(items: Items) -> dict[str, int]:
    if items.ids is None:
        raise InputError(f"{items.file} has no column of ids to join on. Name one with --id.")
    row_of: dict[str, int] = {}
    for row, text in enumerate(items.ids):
        if text and (first := row_of.setdefault(id_key(text), row)) != row:
            raise InputError(
                f"{items.file}, lines {items.lines[first]} and {items.lines[row]}: the id "
                f"{quote(text)} is repeated. Give each item its own id, or check --id."
            )
    return row_of


def _weights(table: Table, column: int) -> np.ndarray:
    weights = table.numbers(column)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise InputError(
            f"{table.place(row, column)}: the weight {weights[row]:g} is negative. Use 0 or more."
        )
    return weights


def _some_lines(lines: np.ndarray) -> str:
    more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:5]))}{more}"


def _check_rankings(table: Table, found: Comparisons, ijkl: np.ndarray) -> None:
    # One number for each unordered pair makes a ranking a pair of pairs, and its order a label.
    pairs = np.sort(ijkl.reshape(-1, 2, 2)) @ [ijkl.max() + 1, 1]
    also = (ijkl[:, 0] == ijkl[:, 1]) | (ijkl[:, 2] == ijkl[:, 3])
    _warn_of_faults(table, found, np.sort(pairs), pairs[:, 0] < pairs[:, 1], "both ways", also)


def _warn_of_faults(
    table: Table,
    found: Comparisons,
    subjects: np.ndarray,
    verdicts: np.ndarray,
    how: str,
    repeats: np.ndarray | bool = False,
) -> None:
    """Report a thing compared with itself, and opposite verdicts on the same two things."""
    name, lines = table.source.name, found.lines[found.usable]
    if (repeated := (subjects[:, 0] == subjects[:, 1]) | repeats).any():
        warn(f"{name}, {_some_lines(lines[repeated])}: an id is repeated within the row.")
    groups = np.unique(subjects, axis=0, return_inverse=True)[1].ravel()
    if len(torn := np.intersect1d(groups[verdicts], groups[~verdicts])):
        first = np.isin(groups, torn).argmax()
        other = np.argmax((groups == groups[first]) & (verdicts != verdicts[first]))
        warn(
            f"{name}, lines {lines[first]} and {lines[other]} contradict each other: "
            f"{listing(list(found.ids[found.usable][first]))} are judged {how}. Contradictions in "
            f"all: {len(torn):,}. Every row is kept; remove those that are mistakes."
        )

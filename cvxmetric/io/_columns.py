"""What a column is for: ids, classes or a feature."""

from collections.abc import Collection

import numpy as np

from cvxmetric.errors import warn
from cvxmetric.io._cells import fold, is_missing, listing, name_words, quote
from cvxmetric.io._table import Table

_ID_WORDS = {"id", "uuid", "guid", "rowid"}
# These also name measurements, so they count only when no value repeats.
_COUNTER_NAMES = {"index", "idx", "row", "rownames", "row names", "obs", "#", "level 0"}
_COUNTER_ENDINGS = {"no", "nr", "number", "code", "key"}
# Fewer consecutive numbers than this can well be measurements.
_SHORTEST_COUNTER = 10


def is_row_names(table: Table, column: int) -> bool:
    """Whether the header marks a column as R's row names or pandas' index."""
    name = table.header[column]
    unnamed = column == 0 and table.has_header and not name and any(table.samples[0])
    return unnamed or name.lower().startswith("unnamed: 0")


def has_id_name(name: str) -> bool:
    """Whether a name is like ``id``, ``customer_id`` or ``PassengerId``."""
    words = name_words(name)
    return bool(words) and not _ID_WORDS.isdisjoint((words[0], words[-1]))


def choose_columns(
    table: Table, candidates: list[int], one_hot: Collection[int], find_id: bool
) -> tuple[list[int], int | None]:
    """The candidates that are features, and the best column of ids. Says what is left out."""
    features, ids, texts, empty = [], [], [], []
    for j in candidates:
        if j in one_hot:
            features.append(j)
        elif _is_id(table, j):
            ids.append(j)
        elif table.is_numeric(j):
            features.append(j)
        elif not all(map(is_missing, table.distinct(j)[1])):
            texts.append(j)
        elif table.header[j]:
            empty.append(j)

    id_column = None
    if find_id:
        ranked = sorted(ids, key=lambda j: not has_id_name(table.header[j])) + texts[:1]
        id_column = next((j for j in ranked if _is_distinct(table, j)), None)
    if id_column in texts:
        texts.remove(id_column)
        ids.append(id_column)
    naming = "" if id_column is None else f"Rows are named by {quote(table.names[id_column])}. "
    for columns, kind, cure in [
        (ids, "an index or ids", f"{naming}Choose otherwise with --id or --features."),
        (texts, "text", "To use such a column, name it with --one-hot."),
        (empty, "empty", "Name such a column with --drop to leave it out quietly."),
    ]:
        if columns:
            names = listing([table.names[j] for j in columns])
            warn(f"{table.source.name}: left out as {kind}: {names}. {cure}")
    if features[:1] == [0] and 0 not in one_hot and _may_be_id(table, 0):
        warn(
            f"{table.source.name}: column {quote(table.names[0])} is used as a feature, but its "
            "whole numbers never repeat. If they are ids, name it with --id or --drop."
        )
    return features, id_column


def find_named_id(table: Table, candidates: list[int]) -> int | None:
    """The candidate whose header says that it names the rows, if one does."""
    named = [j for j in candidates if has_id_name(table.header[j])]
    named += [j for j in candidates if is_row_names(table, j)]
    return next((j for j in named if _is_distinct(table, j)), None)


def _is_distinct(table: Table, column: int) -> bool:
    values = table.distinct(column)[1]
    return len(values) == len(table.lines) and "" not in values


def _is_id(table: Table, column: int) -> bool:
    if is_row_names(table, column):
        return True
    words = name_words(table.header[column])
    if has_id_name(table.header[column]):
        return True
    if any("." in cell.removesuffix(".0") or "," in cell for cell in table.samples[column]):
        return False
    counter_name = " ".join(words) in _COUNTER_NAMES or not _COUNTER_ENDINGS.isdisjoint(words[-1:])
    if counter_name or table.is_padded(column):
        return _is_distinct(table, column)
    values = _distinct_whole_numbers(table, column)
    return len(values) >= _SHORTEST_COUNTER and np.ptp(values) == len(values) - 1


def _may_be_id(table: Table, column: int) -> bool:
    values = _distinct_whole_numbers(table, column)
    counts = len(values) > 3 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
    rises = len(values) >= _SHORTEST_COUNTER and bool((np.diff(values) > 0).all())
    return counts or rises or len(values) >= 50


def _distinct_whole_numbers(table: Table, column: int) -> np.ndarray:
    """The column if it is such, else nothing."""
    sample = table.samples[column]
    if len(set(sample)) == len(sample) and all(c.removesuffix(".0").isdigit() for c in sample):
        values = table.numbers(column, ", or name the column with --id or --drop")
        if (values == np.round(values)).all() and (np.diff(np.sort(values)) > 0).all():
            return values
    return np.empty(0)


def level_key(text: str) -> str:
    """What two spellings of one class or level have in common."""
    key = fold(text)
    whole, point, zeros = key.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not zeros.strip("0") else key


def read_levels(table: Table, column: int) -> tuple[np.ndarray, list[str]]:
    """Each row's position among a column's sorted levels (-1 if missing), and those levels."""
    codes, texts = table.distinct(column)
    spelling: dict[str, str] = {}
    merged = []
    for i in np.argsort(-np.bincount(codes), kind="stable"):
        text = texts[i]
        if not is_missing(text) and spelling.setdefault(level_key(text), text) != text:
            merged.append(i)
    if merged:
        text = texts[merged[0]]
        more = f", and {len(merged) - 1} more spellings likewise" if len(merged) > 1 else ""
        warn(
            f"{table.place(int(np.argmax(codes == merged[0])), column)}: {quote(text)} was read "
            f"as {quote(spelling[level_key(text)])}{more}. Rename them if they are different."
        )
    position = {key: i for i, key in enumerate(sorted(spelling))}
    positions = np.array([-1 if is_missing(t) else position[level_key(t)] for t in texts])
    return positions[codes], [spelling[key] for key in position]

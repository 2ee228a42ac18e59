"""Distances laid out as a square or a triangle, with or without names."""

import re
from itertools import islice

import numpy as np

from cvxmetric.errors import InputError
from cvxmetric.io._cells import bad_number, fold, is_word, quote, unguard
from cvxmetric.io._header import warn_of_title
from cvxmetric.io._limits import check_points
from cvxmetric.io._source import Row, Source
from cvxmetric.io._triangles import assemble

_DASHES = {"-", "--", "–", "—"}  # People type these on the diagonal and in the unused half.


def is_name(cell: str) -> bool:
    """Whether a cell can only be a name."""
    return is_word(cell) and cell not in _DASHES


def _title_length(head: list[Row]) -> int:
    """How many rows of text stand above the header, or above the numbers."""
    wordy = 0
    while wordy < len(head) - 1 and not _is_distance_row(head[wordy].cells):
        wordy += 1
    if not wordy:
        return 0

    def filled(row: Row) -> int:
        return sum(map(bool, row.cells))

    last, after = head[wordy - 1], head[wordy]
    # A lower triangle without its diagonal starts with a row that is only a name.
    if filled(last) == 1 and last.cells[0] and filled(after) == 2 and is_name(after.cells[0]):
        if after.line > last.line + 1 and " " in last.cells[0]:
            return wordy
        wordy -= 1
        if not wordy:
            return 0
        last = head[wordy - 1]
    return wordy - (filled(last) > 1)


def _is_distance_row(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    words = sum(map(is_name, filled))
    return words < len(filled) and words <= max(1, len(filled) // 3) and not cells[0].endswith(":")


def read_grid(source: Source) -> tuple[np.ndarray, list[str] | None, list[int]]:
    """The matrix as far as it is given, the names, and the line of each point."""
    check_points(max(len(row.cells) for row in source.head) - 2, source.name)
    start = _title_length(source.head)
    if start:
        warn_of_title(source, source.head[:start])
    top = source.head[start]
    lines, firsts = [], []
    rows: list[np.ndarray] = []
    for line, cells in islice(source.rows(), start, None):
        check_points(len(rows) - 1, source.name)
        cells = ["" if cell in _DASHES else cell for cell in cells]
        values = source.style.parse_all(cells)
        if rows and (bad := np.isinf(values[1:])).any():
            column = int(bad.argmax()) + 1
            raise bad_number(cells[column], f"{source.place(line)}, column {column + 1}")
        lines.append(line)
        firsts.append(unguard(cells[0]))
        rows.append(values)

    titled = 2 * sum(map(is_name, top.cells[1:])) > sum(map(bool, top.cells[1:]))
    worded = 2 * sum(map(is_name, firsts[1:])) > len(firsts[1:])
    # Names can be numbers, so where the text does not tell, each reading is tried in turn.
    headers = [source.header] if source.header is not None else [True] if titled else [False, True]
    for has_header in headers:
        for has_names in [True] if worded else [False, True]:
            skip = int(has_header)
            body = [row[int(has_names) :] for row in rows[skip:]]
            header = [unguard(cell) for cell in top.cells if cell] if has_header else None
            names = firsts[skip:] if has_names else None
            if not body or (names and not all(names)):
                continue
            points = _points(header, names)
            built = assemble(body, len(points) if points else None, source.name)
            if built is None:
                continue
            D, first = built
            guessed = (has_names and not worded) or (has_header and len(headers) > 1)
            agreed = header and names and set(names) <= set(header)
            if guessed and not agreed and not (np.diag(D) == 0).all():
                continue
            for line, row, cell in zip(lines[skip:], body, firsts[skip:], strict=True):
                if (bad := np.isinf(row)).any():
                    column = int(bad.argmax()) + has_names
                    text = top.cells[column] if column else cell
                    raise bad_number(text, f"{source.place(line)}, column {column + 1}")
            if header and names and len(names) == len(D):
                D = _in_row_order(source, D, header[-len(D) :], names)
            at = [lines[skip]] * first + lines[skip:] + lines[-1:]
            return D, points, at
    raise _no_shape(source, lines[int(titled) :], [r[int(worded) :] for r in rows[int(titled) :]])


def _loose(name: str) -> str:
    """A name as far as it survives R's habit of writing ``Hook.of.Holland``."""
    return re.sub(r"\W|_", "", fold(name)) or name


def _points(header: list[str] | None, names: list[str] | None) -> list[str] | None:
    """The names of all points. Without its diagonal, a triangle may name one in the header only."""
    if header is None or names is None:
        return names or header
    keys, row_keys = list(map(_loose, header)), list(map(_loose, names))
    for corner in (0, 1):
        across = keys[corner:]
        if len(across) == len(names) > 1:
            if across[1:] == row_keys[:-1] and across[0] not in row_keys:
                return [header[corner], *names]
            if across[:-1] == row_keys[1:] and across[-1] not in row_keys:
                return [*names, header[-1]]
    if keys[:-1] == row_keys:
        return [*names, header[-1]]
    return names


def _in_row_order(source: Source, D: np.ndarray, header: list[str], names: list[str]) -> np.ndarray:
    """Put the columns in the order of the rows, and refuse names that half agree."""
    keys, row_keys = list(map(_loose, header)), list(map(_loose, names))
    if keys == row_keys or len(keys) < len(row_keys) or set(keys).isdisjoint(row_keys):
        return D
    position = {key: j for j, key in enumerate(keys)}
    if len(position) == len(keys) and set(row_keys) == set(keys):
        return D[:, [position[key] for key in row_keys]]
    i = next(i for i, key in enumerate(keys) if key != row_keys[i])
    raise InputError(
        f"{source.name}: point {i + 1} is {quote(header[i])} in the header and {quote(names[i])} "
        "in its row. Give rows and columns the same names."
    )


def _no_shape(source: Source, lines: list[int], rows: list[np.ndarray]) -> InputError:
    counts = np.array([int((~np.isnan(row)).sum()) for row in rows] or [0])
    step = int(np.median(np.diff(counts))) if len(counts) > 1 else 0
    offsets = counts - step * np.arange(len(counts))
    usual = int(np.median(offsets))
    if len(odd := np.flatnonzero(offsets != usual)):
        i = odd[0]
        return InputError(
            f"{source.place(lines[i])}: {counts[i]} distances, where the other rows lead one to "
            f"expect {usual + step * i}. Fill in what is missing, or check --delimiter."
        )
    return InputError(
        f"{source.name} has {len(rows)} rows of up to {counts.max()} numbers, which with its names "
        "make no square or triangle of distances. Check --delimiter and --header; a table of "
        "features needs its distances computed first."
    )

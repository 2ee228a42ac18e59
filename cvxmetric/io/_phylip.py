"""PHYLIP distance files: a count, then for each point its name and distances, maybe wrapped."""

import re
from collections.abc import Callable
from itertools import takewhile

import numpy as np

from cvxmetric.errors import InputError
from cvxmetric.io._cells import bad_number, is_word
from cvxmetric.io._limits import check_points
from cvxmetric.io._source import Source
from cvxmetric.io._triangles import Grid, assemble

_NAME_WIDTH = 10


def is_phylip(source: Source) -> bool:
    """Whether the first line is a count of points, and not the tip of a lower triangle."""
    first, *rest = source.head
    if not source.text or not rest or not re.fullmatch("0*[1-9][0-9]{0,11}", " ".join(first.cells)):
        return False
    if is_word(rest[0].cells[0]):
        return True
    widths = [len(row.cells) for row in rest]
    if widths == list(range(2, len(rest) + 2)):
        return all(source.style.parse(row.cells[-1]) == 0 for row in rest)
    return widths[0] == 1 or widths[0] >= int(first.cells[0]) > 2


def read_phylip(source: Source) -> Grid:
    """Read relaxed names, names of several words, or names ten characters wide."""
    count = int(source.head[0].cells[0])
    check_points(count, source.name)
    lines, records = _records(source, count)
    if len(records) != count:
        raise InputError(
            f"{source.place(source.head[0].line)} announces {count} points, as a PHYLIP file does, "
            f"and {len(records)} follow. Correct the count, or get the whole file."
        )
    fault = None
    splits: list[Callable[[str], tuple[str, list[str]]]] = [_one_word, _all_words, _fixed_width]
    for split in splits:
        names, rows = [], []
        for line, record in zip(lines, records, strict=True):
            name, cells = split(record)
            names.append(name)
            rows.append(source.style.parse_all(cells))
            if (bad := np.isinf(rows[-1])).any():
                if split is _all_words:
                    fault = bad_number(cells[bad.argmax()], source.place(line))
                break
        else:
            built = assemble(rows, count, source.name)
            # A name such as "Pop 1" can pass for a name and a distance; the names then repeat
            # or the diagonal is not zero.
            if built and len(set(names)) == count and not (np.diag(built[0]) > 0).any():
                return Grid(built[0], names, lines)
    raise fault or InputError(
        f"{source.name}: the rows are no square or triangle of {count} named points with a zero "
        "diagonal. Look for a distance too many or too few, and for a repeated name."
    )


def _records(source: Source, count: int) -> tuple[list[int], list[str]]:
    assert source.text is not None
    numbered = enumerate(map(str.rstrip, source.text.lines()), 1)
    filled = [(line, text) for line, text in numbered if text and line > source.head[0].line]
    if source.delimiter != " ":
        filled = [(line, text.replace(source.delimiter, " ")) for line, text in filled]
    filled = [(line, text) for line, text in filled if text.strip()]
    worded = all(is_word(text.split()[0]) for _, text in filled[:1])
    lines: list[int] = []
    records: list[list[str]] = []
    for line, text in filled:
        starts = is_word(text.split()[0]) if worded else not text[0].isspace()
        if starts or not records or len(filled) == count:
            lines.append(line)
            records.append([])
        records[-1].append(text)
    return lines, [" ".join(parts) for parts in records]


def _one_word(record: str) -> tuple[str, list[str]]:
    name, *cells = record.split()
    return name, cells


def _all_words(record: str) -> tuple[str, list[str]]:
    first, *rest = record.split()
    words = list(takewhile(is_word, rest))
    return " ".join([first, *words]), rest[len(words) :]


def _fixed_width(record: str) -> tuple[str, list[str]]:
    return record[:_NAME_WIDTH].strip(), record[_NAME_WIDTH:].split()

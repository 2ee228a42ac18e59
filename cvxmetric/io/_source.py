"""A file as numbered rows of text cells, with its delimiter and decimal mark worked out."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np

from cvxmetric._atomic import PathLike
from cvxmetric.errors import InputError
from cvxmetric.io._bytes import ZIP_MAGIC, load, read_sheet, to_utf8
from cvxmetric.io._cells import NumberStyle, looks_numeric, quote
from cvxmetric.io._text import Text

# Of two delimiters that fit equally well, the earlier is less likely to be part of a cell.
_DELIMITERS = "\t;,| "
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_HEAD_ROWS = 200
_HEAD_CELLS = 50_000


class FormatOptions(TypedDict, total=False):
    """Keyword arguments of every reader. What is left out or None is worked out from the file.

    Attributes
    ----------
    delimiter : str
        One character, or ``"comma"``, ``"semicolon"``, ``"tab"`` or ``"space"``.
    decimal : {".", ","}
        The decimal mark. Once it is stated, the other mark may group thousands.
    encoding : str
        A text encoding, by Python's name for it.
    header : bool
        Whether the first row, after any title, holds column names.
    sheet : str or int
        A workbook's sheet, by its name or its number from 1.
    """

    delimiter: str | None
    decimal: str | None
    encoding: str | None
    header: bool | None
    sheet: str | int | None


class Row(NamedTuple):
    """Stripped cells, and the line of the file on which they start."""

    line: int
    cells: list[str]


class Source:
    """An opened file: an `array` for NPY, otherwise `rows`, of which `head` has the first."""

    def __init__(
        self,
        path: PathLike,
        *,
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        header: bool | None = None,
        sheet: str | int | None = None,
        ragged: bool = False,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be . or , and not {decimal!r}.")
        path = os.fspath(path)
        self.name = "standard input" if path == "-" else path
        self.header = header
        self.array: np.ndarray | None = None
        self.text = None if encoding else Text.in_place(path)
        self.delimiter = ","
        self._decimal = decimal
        self._sheet: list[list[str]] = []

        if self.text is None:
            content = load(path, self.name)
            if isinstance(content, np.ndarray):
                self.array = content
            elif content.startswith(ZIP_MAGIC):
                self._sheet = read_sheet(content, None if sheet is None else str(sheet), self.name)
            else:
                self.text, declared = Text.unwrapped(to_utf8(content, encoding, self.name))
                delimiter = declared if delimiter is None else delimiter
        if self.text:
            self.delimiter = (
                self._sniff_delimiter(self.text, ragged)
                if delimiter is None
                else _checked(delimiter)
            )
        self.head = _first(self.rows())
        if self.array is None and not self.head:
            raise InputError(f"{self.name} is empty. Save or export the data again.")

    def place(self, line: int) -> str:
        """Where a line is, for a message."""
        return f"{self.name}, {'line' if self.text else 'row'} {line}"

    def rows(self) -> Iterator[Row]:
        """The rows that are not empty."""
        return self._split(self.text, self.delimiter) if self.text else _filled_part(self._sheet)

    def _split(self, text: Text, delimiter: str) -> Iterator[Row]:
        record: list[str] = []

        def lines() -> Iterator[str]:
            for line in text.lines():
                record.append(_spaced(line) if delimiter == " " else line)
                yield record[-1]

        line = 1
        try:
            for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
                if len(record) > 1 or (cells and cells[-1].endswith("\n")):
                    # A stray quote swallows the rows below it, so such a row must be well formed.
                    next(
                        csv.reader(record, delimiter=delimiter, skipinitialspace=True, strict=True)
                    )
                cells = [cell.strip() for cell in cells]
                if any(cells):
                    yield Row(line, cells)
                line += len(record)
                record.clear()
        except csv.Error as error:
            raise InputError(
                f"{self.place(line)}: a quotation mark is not closed, or a cell is far too long. "
                "Correct the line, or give the delimiter with --delimiter."
            ) from error

    def _sniff_delimiter(self, text: Text, ragged: bool) -> str:
        def fit(delimiter: str) -> float:
            rows: list[Row] = []
            if delimiter.encode() in text.head:
                with suppress(InputError):
                    _first(self._split(text, delimiter), rows)
            if not rows:
                return 0.0
            widths = [len(row.cells) for row in rows]
            width = max(widths) if ragged else usual_width(rows)
            if width == 1:
                return 0.0
            even = 1.0 if ragged else widths.count(width) / len(rows)
            # The wrong delimiter leaves the right one inside the cells.
            cells = [cell for row in rows for cell in row.cells[:50]]
            whole = sum(not re.search("[\t;,|]", cell) or looks_numeric(cell) for cell in cells)
            return even * (whole + 1) / (len(cells) + 1) if whole < len(cells) else even

        fits = {delimiter: fit(delimiter) for delimiter in _DELIMITERS}
        return max(fits, key=fits.__getitem__) if any(fits.values()) else ","

    @cached_property
    def style(self) -> NumberStyle:
        """How numbers are spelled. A cell that disagrees is an error when it is read."""
        if self._decimal:
            return NumberStyle(self._decimal, grouped=True)
        sure: Counter[str] = Counter()
        doubtful: dict[str, tuple[int, str]] = {}
        grouped = False
        for line, cells in self.head:
            for cell in cells:
                if found := re.fullmatch(r"[+\-−]?\d{1,3}(?:([.,])\d{3})+(?!\1)([.,])\d+", cell):
                    sure[found[2]] += 1
                    grouped = True
                elif found := re.fullmatch(r"[+\-−]?[\d\s]*([.,])\d+([eE][+-]?\d+)?", cell):
                    if re.fullmatch(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}", cell):
                        doubtful.setdefault(found[1], (line, cell))
                    else:
                        sure[found[1]] += 1
        if sure:
            return NumberStyle("," if sure[","] > sure["."] else ".", grouped)
        # Semicolons are the delimiter of countries where 1.234 is a thousand and more.
        if self.delimiter == ";" and "." in doubtful:
            line, cell = doubtful["."]
            raise InputError(
                f"{self.place(line)}: the point in {quote(cell)} may mark decimals or thousands. "
                "Give --decimal . for the first or --decimal , for the second."
            )
        return NumberStyle("," if self.delimiter == ";" and doubtful else ".")


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells. Later rows win a tie, since titles come first."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _first(rows: Iterable[Row], head: list[Row] | None = None) -> list[Row]:
    """Enough rows to judge a file by. `head` keeps those that came before an error."""
    head = [] if head is None else head
    cells = 0
    for row in rows:
        head.append(row)
        cells += len(row.cells)
        if len(head) >= _HEAD_ROWS or (cells > _HEAD_CELLS and len(head) >= 10):
            break
    return head


def _filled_part(sheet: list[list[str]]) -> Iterator[Row]:
    """A sheet's rows at one width, without the empty columns on either side."""
    filled = {j for cells in sheet for j, cell in enumerate(cells) if cell}
    start, stop = min(filled, default=0), max(filled, default=0) + 1
    for line, cells in enumerate(sheet, 1):
        if any(cells):
            yield Row(line, (cells + [""] * (stop - len(cells)))[start:stop])


def _spaced(line: str) -> str:
    """The line with spaces for its tabs, but for those in quotes, which belong to a cell."""
    return re.sub(r'("[^"]*")|\t', lambda found: found[1] or " ", line).strip() + "\n"


def _checked(delimiter: str) -> str:
    delimiter = _DELIMITER_NAMES.get(delimiter.lower(), delimiter)
    if not re.fullmatch(r"[\t -~]", delimiter) or re.match(r'[\w".+-]', delimiter):
        raise InputError(
            f"--delimiter cannot be {quote(delimiter)}. Give comma, semicolon, tab, space, or "
            "one character that is no part of a number, such as |."
        )
    return delimiter

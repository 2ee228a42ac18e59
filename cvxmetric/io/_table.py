"""A rectangular file as named columns."""

import re
from collections.abc import Collection
from functools import cached_property

import numpy as np

from cvxmetric.errors import InputError
from cvxmetric.io._body import Body, fitted
from cvxmetric.io._cells import (
    bad_number,
    fold_name,
    is_word,
    listing,
    mostly_numeric,
    quote,
    suggestion,
    unguard,
)
from cvxmetric.io._header import HeaderRule, find_layout, ragged_row
from cvxmetric.io._source import Source


class Table:
    """Columns, addressed by position. Nothing below the head is parsed until it is asked for."""

    def __init__(
        self, source: Source, expected: Collection[str] = (), rule: HeaderRule | None = None
    ) -> None:
        self.source = source
        self.samples: list[tuple[str, ...]]
        if source.array is None:
            layout = find_layout(source, expected, rule)
            header, self._first_line = layout.header, layout.sample[0].line
            rows = [fitted(row.cells, layout.width) for row in layout.sample]
            for row, cells in zip(layout.sample, rows, strict=True):
                if len(cells) != layout.width:
                    raise ragged_row(source, row, layout.width)
            self.samples = list(zip(*rows, strict=True))
        else:
            header, self.samples = None, [("0",)] * source.array.shape[1]
        self.has_header = header is not None
        self.header = [unguard(" ".join(cell.split())) for cell in header or [""] * self.width]
        self.names = [name or f"column_{j + 1}" for j, name in enumerate(self.header)]
        self._text_columns = {j for j, cells in enumerate(self.samples) if any(map(is_word, cells))}
        self._texts: dict[int, np.ndarray] = {}

    @property
    def width(self) -> int:
        return len(self.samples)

    @property
    def lines(self) -> np.ndarray:
        """The line on which each row starts."""
        if self.source.array is not None:
            return np.arange(1, len(self.source.array) + 1)
        return self._body.lines

    def place(self, row: int, column: int | None = None) -> str:
        """Where a row or a cell is, for a message."""
        where = self.source.place(self.lines[row])
        return where if column is None else f"{where}, column {quote(self.names[column])}"

    def lookup(self, name: str) -> int | None:
        """The column of this name, in this spelling if there is one, else in another."""
        found = self._positions.get(name) or self._folded_positions.get(fold_name(name), [])
        if len(found) > 1:
            raise InputError(
                f"{self.source.name}: columns {found[0] + 1} and {found[1] + 1} are both called "
                f"{quote(name)}. Rename one, or give --no-header if that row is data."
            )
        return found[0] if found else None

    def find(self, name: str, flag: str) -> int:
        """The column that a user means by a name, or by a number from 1."""
        column = self.lookup(name)
        if column is None and re.fullmatch("[1-9][0-9]{0,8}", name) and int(name) <= self.width:
            return int(name) - 1
        if column is None:
            raise self.no_such_column(name, f"named by {flag}")
        return column

    def no_such_column(self, name: str, why: str) -> InputError:
        """The error for a column that is not there."""
        hint = ""
        if self.width == 1:
            hint = " If it should have more, give --delimiter."
        elif not self.has_header:
            hint = " It was read as having no header: add one, or give --header if it has one."
        return InputError(
            f"{self.source.name} has no column {quote(name)}, {why}.{suggestion(name, self.names)} "
            f"Its columns are {listing(self.names)}.{hint}"
        )

    def text(self, column: int) -> np.ndarray:
        """A column as it is written, without surrounding spaces."""
        if column not in self._texts:
            if self.source.array is not None:
                numbers = self.source.array[:, column].tolist()
                cells = np.array([str(x).removesuffix(".0") for x in numbers], dtype=object)
            elif "_body" not in vars(self) or column in self._text_columns:
                self._text_columns.add(column)
                cells = self._body.frame[column].to_numpy()
            else:
                cells = self._body.reread_as_text(column)
            self._texts[column] = _stripped(cells)
        return self._texts[column]

    def distinct(self, column: int) -> tuple[np.ndarray, list[str]]:
        """A column's distinct texts in order of appearance, and each row's position among them."""
        import pandas as pd

        parsed = self._parsed(column)
        if parsed is not None and parsed.dtype.kind in "iu" and not self.is_padded(column):
            codes, values = pd.factorize(parsed)
        elif column in self._text_columns:  # only the distinct cells need stripping
            codes, raw = pd.factorize(self._body.frame[column].to_numpy())
            merged, values = pd.factorize(_stripped(raw))
            codes = merged[codes]
        else:
            codes, values = pd.factorize(self.text(column))
        return codes, [str(value) for value in values]

    def is_padded(self, column: int) -> bool:
        """Whether a column has codes such as 007."""
        return any(re.fullmatch(r"0\d+", cell) for cell in self.samples[column])

    def is_numeric(self, column: int) -> bool:
        """Whether at least half of a column's values are numbers."""
        if (parsed := self._parsed(column)) is not None:
            return not (np.isnan(parsed[0]) and np.isnan(parsed).all())
        cells = self.text(column)
        return mostly_numeric(cells[:: 1 + len(cells) // 5000])

    def numbers(self, column: int, otherwise: str = "") -> np.ndarray:
        """A column as floats, with NaN for missing cells. `otherwise` adds a cure for bad cells."""
        if (parsed := self._parsed(column)) is not None:
            values = parsed.astype(float, copy=False)
        else:
            codes, cells = self.distinct(column)
            values = self.source.style.parse_all(cells)[codes]
        if (bad := np.isinf(values)).any():
            row = int(bad.argmax())
            raise bad_number(self.text(column)[row], self.place(row, column), otherwise)
        return values

    def _parsed(self, column: int) -> np.ndarray | None:
        """The column, if it is already held as numbers."""
        if self.source.array is not None:
            return np.asarray(self.source.array[:, column])
        series = self._body.frame[column]
        return series.to_numpy() if series.dtype.kind in "iuf" else None

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        return _index(self.names)

    @cached_property
    def _folded_positions(self) -> dict[str, list[int]]:
        return _index([fold_name(name) for name in self.names])

    @cached_property
    def _body(self) -> Body:
        return Body(self.source, self._first_line, self.width, self._text_columns)


def _stripped(cells: np.ndarray) -> np.ndarray:
    joined = "".join(cells.tolist())
    if "'" in joined or joined.split(maxsplit=1) != [joined]:
        return np.array([unguard(cell.strip()) for cell in cells], dtype=object)
    return cells


def _index(keys: list[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {key: [] for key in keys}
    for j, key in enumerate(keys):
        positions[key].append(j)
    return positions

"""Let pandas parse a table's rows, and make sure that it saw one full row on each line."""

import csv
import io
import re
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

from cvxmetric.io._cells import MISSING
from cvxmetric.io._header import ragged_row
from cvxmetric.io._source import Source
from cvxmetric.io._text import Text

_MISSING_SPELLINGS = sorted({"NaN", *MISSING, *map(str.upper, MISSING)})
# Before 3.1, pandas rounds correctly only at a third of the speed, which small files can afford.
_EXACT_BYTES = 20_000_000
_TINY_NUMBER = re.compile(rb"[.,]0{6}\d{8}")


class Body:
    """The rows of a table as a pandas `frame`, and the `lines` on which they start.

    pandas pads a short row and keeps no line numbers. So a file is given to it as it is only if
    the result adds up; any other is first checked and rewritten row by row.
    """

    def __init__(
        self, source: Source, first_line: int, width: int, text_columns: Collection[int]
    ) -> None:
        self._source, self._first_line, self._width = source, first_line, width
        if source.text and source.delimiter != " ":
            self._text, self._delimiter = source.text, source.delimiter
            self._skipped = first_line - 1
            try:
                self.frame = self._parse(text_columns)
            except ValueError:
                pass
            else:
                if self._adds_up():
                    self.lines = first_line + np.arange(len(self.frame))
                    return
        tidy, self.lines = self._rewrite()
        self._text, self._delimiter, self._skipped = Text(tidy), ",", 0
        self.frame = self._parse(text_columns)

    def reread_as_text(self, column: int) -> np.ndarray:
        """The cells of a column that `frame` holds as numbers."""
        return self._parse([column], usecols=[column])[column].to_numpy()

    def _parse(self, text_columns: Collection[int], usecols: list[int] | None = None) -> Any:
        import pandas as pd

        text, given = self._text, self._source.text
        options: dict[str, Any] = {}
        is_old = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
        if is_old and (
            given is None
            or given.size < _EXACT_BYTES
            or _TINY_NUMBER.search(given.head, 0, 100_000)
        ):
            options["float_precision"] = "round_trip"
        columns = range(self._width)
        # A column of mixed types is read again as text, so pandas' warning says nothing new.
        with warnings.catch_warnings(action="ignore"):
            return pd.read_csv(
                text.for_pandas(),
                sep=self._delimiter,
                skiprows=self._skipped,
                compression=None,
                decimal=self._source.style.decimal,
                header=None,
                names=columns,
                usecols=usecols,
                dtype=dict.fromkeys(text_columns, object),
                keep_default_na=False,
                na_values={j: _MISSING_SPELLINGS for j in columns if j not in text_columns},
                skipinitialspace=text.has_quotes or b" " in text.tail,
                skip_blank_lines=False,
                **options,
            )

    def _adds_up(self) -> bool:
        """Whether the file has as many lines and delimiters as `frame` needs, and no empty row."""
        text, delimiter, frame = self._text, self._delimiter, self.frame
        lines, delimiters = int(not text.tail.endswith(b"\n")), 0
        for raw in text.blocks(self._skipped):
            block = np.frombuffer(raw, np.uint8)
            lines += int(np.count_nonzero(block == ord("\n")))
            delimiters += int(np.count_nonzero(block == ord(delimiter)))
        if text.has_quotes:
            texts = frame.select_dtypes(exclude="number")
            delimiters -= sum("".join(map(str, texts[j].tolist())).count(delimiter) for j in texts)
        if lines != len(frame) or delimiters != lines * (self._width - 1):
            return False
        blank = np.ones(lines, dtype=bool)
        for j in sorted(frame, key=lambda j: frame[j].dtype.kind not in "iuf"):
            cells = frame[j].to_numpy()
            if cells.dtype.kind in "iuf":
                blank &= np.isnan(cells)
            else:
                blank[blank] = [cell != cell or not str(cell).strip() for cell in cells[blank]]
            if not blank.any():
                return True
        return False

    def _rewrite(self) -> tuple[bytes, np.ndarray]:
        tidy, lines = io.StringIO(), []
        writer = csv.writer(tidy, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in self._source.rows():
            if row.line >= self._first_line:
                if len(cells := fitted(row.cells, self._width)) != self._width:
                    raise ragged_row(self._source, row, self._width)
                writer.writerow(cells)
                lines.append(row.line)
        return tidy.getvalue().encode(), np.array(lines)


def fitted(cells: list[str], width: int) -> list[str]:
    """A row without the empty cells that it has beyond the table's width."""
    return cells if any(cells[width:]) else cells[:width]

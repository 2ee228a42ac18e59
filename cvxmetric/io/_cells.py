"""What the text of one cell means: missing, a number, a name, or a would-be formula."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cvxmetric.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NUMBER_IN_ANY_STYLE = re.compile(
    r"[+\-−]?((\d+|\d{1,3}([.,' ]\d{3})+)([.,]\d*)?|[.,]\d+)(e[+\-−]?\d+)?|[+-]?inf(inity)?", re.I
)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?")
_SWAP_MARKS = str.maketrans(".,", ",.")
_FORMULA_START = re.compile(r"['\s]*[=+\-@＝＋－＠]")


def is_missing(cell: str) -> bool:
    """Whether a stripped cell says that there is no value."""
    return cell.lower() in MISSING


def looks_numeric(cell: str) -> bool:
    """Whether a stripped cell is a number in some country's spelling."""
    return _NUMBER_IN_ANY_STYLE.fullmatch(unicodedata.normalize("NFKC", cell)) is not None


def is_word(cell: str) -> bool:
    """Whether a stripped cell is neither missing nor a number."""
    return not is_missing(cell) and not looks_numeric(cell)


def mostly_numeric(cells: Iterable[str]) -> bool:
    """Whether there are values, and at least half of them are numbers."""
    votes = [looks_numeric(cell) for cell in cells if not is_missing(cell)]
    return bool(votes) and 2 * sum(votes) >= len(votes)


@dataclass(frozen=True)
class NumberStyle:
    """How a file spells numbers. `grouped` lets the mark that is not `decimal` group thousands."""

    decimal: str = "."
    grouped: bool = False

    def parse(self, cell: str) -> float:
        """The value of a stripped cell: NaN if it is missing, infinity if it is unusable."""
        if is_missing(cell):
            return math.nan
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
        if self.decimal == ",":
            cell = cell.translate(_SWAP_MARKS)
        if _GROUPED.fullmatch(cell) and (self.grouped or "," not in cell or "." in cell):
            cell = re.sub("[,' ]", "", cell)
        return float(cell) if _NUMBER.fullmatch(cell) else math.inf

    def parse_all(self, cells: Sequence[str]) -> np.ndarray:
        """`parse` for many cells, quick when all are plain numbers."""
        if self.decimal == "." and not re.search(r"[^0-9.eE+\-]", "".join(cells)):
            try:
                return np.array([cell or "nan" for cell in cells], dtype=float)
            except ValueError:
                pass
        return np.array([self.parse(cell) for cell in cells], dtype=float)


def bad_number(cell: str, place: str, otherwise: str = "") -> InputError:
    """The error for a cell that should hold a number."""
    cure = f"Correct the cell or leave it empty{otherwise}."
    if looks_numeric(cell) and re.search(r"[.,'\s]", cell) and "e" not in cell.lower():
        cure = (
            "Say which mark is the decimal one with --decimal . or --decimal , (the other then "
            "groups thousands), or correct the cell."
        )
    return InputError(f"{place}: {quote(cell)} cannot be read as a finite number. {cure}")


def fold(text: str) -> str:
    """A label without its letter case, stray spaces and final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def fold_name(name: str) -> str:
    """A column name, folded so that ``Sepal.Length`` and ``sepal_length`` are one."""
    return " ".join(re.sub(r"[_.]|(?<=\w)-(?=\w)", " ", fold(name)).split())


def name_words(name: str) -> list[str]:
    """The words of ``customer_id`` or ``CustomerID``, in lower case."""
    return fold_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).rstrip("?").split()


def quote(text: str) -> str:
    """A user's text for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(texts: Sequence[str], most: int = 8) -> str:
    """The first few of some texts, for a message."""
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quote, texts[:most])) + rest


def suggestion(text: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing if none is near."""
    by_key = {fold_name(choice): choice for choice in choices}
    near = difflib.get_close_matches(fold_name(text), by_key, n=1)
    return f" Did you mean {quote(by_key[near[0]])}?" if near else ""


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text) else text


def unguard(cell: str) -> str:
    """Undo `guard`."""
    return cell[1:] if cell[:1] == "'" and guard(cell[1:]) == cell else cell

"""Read a column of pair labels as close or far."""

import numpy as np

from cvxmetric.errors import InputError
from cvxmetric.io._cells import fold_name, is_missing, listing, name_words, quote, suggestion
from cvxmetric.io._columns import level_key
from cvxmetric.io._table import Table

_CLOSE = {"close", "near", "similar", "same", "match"}
_FAR = {"far", "dissimilar", "different", "non match", "nonmatch", "no match", "mismatch"}
_FAR |= {"not similar", "not same"}
# An answer means close or far according to the question in the column's name.
_ANSWERS = {"yes": True, "y": True, "true": True, "t": True}
_ANSWERS |= {"no": False, "n": False, "false": False, "f": False}
_NUMBERS = {"1": True, "0": False, "-1": False}
_ASKS_CLOSE = _CLOSE | {"similarity", "matches", "matched", "matching", "duplicate", "equal"}
_ASKS_FAR = _FAR | {"dissimilarity", "diff", "differ", "differs", "distinct", "distant", "unequal"}


def _key(cell: str) -> str:
    return level_key(cell).removeprefix("+") if cell[-1:].isdigit() else fold_name(cell)


def label_kind(cell: str) -> str | None:
    """Whether a cell is a "verdict" such as far, an "answer" such as no, or a "number"."""
    key = _key(cell)
    if key in _CLOSE or key in _FAR:
        return "verdict"
    return "answer" if key in _ANSWERS else "number" if key in _NUMBERS else None


def meanings_of_yes(name: str) -> set[bool]:
    """What yes or 1 can mean under a column name: True for close, False for far."""
    words = name_words(name)
    negated = not {"not", "non", "no"}.isdisjoint(words)
    return {(word in _ASKS_CLOSE) != negated for word in words if word in _ASKS_CLOSE | _ASKS_FAR}


def read_judgements(table: Table, column: int, similar: str | None) -> np.ndarray:
    """For each row 1 if it is close, 0 if it is far, and NaN if its label is missing."""
    codes, texts = table.distinct(column)
    keys = {i: _key(text) for i, text in enumerate(texts) if not is_missing(text)}
    counts = np.bincount(codes)

    def error(i: int, fault: str) -> InputError:
        place = table.place(int(np.argmax(codes == i)), column)
        return InputError(f"{place}: the label {quote(texts[i])} {fault}")

    meaning = np.full(len(texts), np.nan)
    if similar is not None:
        others = [i for i in sorted(keys, key=lambda i: -counts[i]) if keys[i] != _key(similar)]
        if keys and len(others) == len(keys):
            raise InputError(
                f"{table.source.name}: no label in column {quote(table.names[column])} is "
                f"{quote(similar)}. Give --similar one of {listing([texts[i] for i in keys])}."
            )
        for i, key in keys.items():
            if key != _key(similar) and key != keys[others[0]]:
                raise error(
                    i,
                    f"is a third value, after {quote(similar)} and {quote(texts[others[0]])}. "
                    "Use one label for close pairs and one for far pairs.",
                )
            meaning[i] = key == _key(similar)
        return meaning[codes]

    yes = meanings_of_yes(table.header[column])
    for i, key in keys.items():
        kind = label_kind(texts[i])
        if kind == "verdict":
            meaning[i] = key in _CLOSE
        elif kind == "answer" and len(yes) < 2:
            meaning[i] = _ANSWERS[key] == (yes != {False})
        elif kind == "number" and len(yes) == 1:
            if key == "0" and "-1" in keys.values():
                raise error(i, "is a third value, beside 1 and -1. Empty the cell or correct it.")
            meaning[i] = _NUMBERS[key] == (yes == {True})
        elif kind is not None:
            raise error(
                i,
                "may mean close or far: conventions differ. Give the value that means close with "
                f"--similar, as in --similar {texts[i]}, or call the column 'similar' or 'far'.",
            )
        else:
            raise error(
                i,
                f"is not known.{suggestion(texts[i], sorted(_CLOSE | _FAR))} Use close/far, "
                "similar/dissimilar, same/different, match/non-match, yes/no or true/false, or "
                "give the value that means close with --similar.",
            )
    return meaning[codes]

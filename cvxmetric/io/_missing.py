"""Decide what becomes of rows with missing cells, and say so."""

from collections.abc import Mapping

import numpy as np

from cvxmetric.errors import InputError, warn
from cvxmetric.io._cells import quote
from cvxmetric.io._recipe import MISSING_POLICIES
from cvxmetric.io._table import Table

Gaps = Mapping[int, np.ndarray]


def check_policy(missing: str) -> str:
    """Refuse a value of ``--missing`` that does not exist."""
    if missing not in MISSING_POLICIES:
        raise InputError(f"--missing must be drop, impute or refuse, and not {missing!r}.")
    return missing


def usable_rows(
    table: Table, missing: str, *, fillable: Gaps | None = None, required: Gaps | None = None
) -> np.ndarray:
    """Which rows stay, given each column's missing rows. `required` columns are never imputed."""
    fillable, required = fillable or {}, required or {}
    fatal = required if missing == "impute" else {**fillable, **required}
    lost, where = _affected(table, fatal)
    count = f"{lost.sum():,} of {len(lost):,} rows"
    can_fill = missing != "impute" and any(gap.any() for gap in fillable.values())
    cure = "Fill the cells in" + (", or give --missing impute." if can_fill else ".")
    if lost.any() and missing == "refuse":
        raise InputError(
            f"{where}: a cell is missing, as in {count}. Fill the cells in, or give "
            "--missing drop or --missing impute."
        )
    if lost.all():
        worst = quote(table.names[max(fatal, key=lambda j: fatal[j].sum())])
        raise InputError(
            f"{table.source.name}: every row has a missing cell, most often in column "
            f"{worst}. {cure}"
        )
    if lost.any():
        warn(f"Left out {count} for missing cells. The first is at {where}. {cure}")
    if missing == "impute":
        filled, where = _affected(table, {j: gap & ~lost for j, gap in fillable.items()})
        if filled.any():
            warn(
                f"Filled missing cells with the column's mean in {filled.sum():,} of "
                f"{len(filled):,} rows. The first is at {where}."
            )
    return ~lost


def _affected(table: Table, gaps: Gaps) -> tuple[np.ndarray, str]:
    """The rows with a gap, and the place of the first gap."""
    rows = np.zeros(len(table.lines), dtype=bool)
    for gap in gaps.values():
        rows |= gap
    first = int(rows.argmax())
    return rows, table.place(first, next((j for j in gaps if gaps[j][first]), None))

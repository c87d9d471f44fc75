"""A column of results, in a pilot or on a run sheet."""

import numpy as np
import pandas as pd

from linbai.tables.cells import Table
from linbai.tables.numeric import numbers, readings

FAILED = ("failed", "fail")
# What people and programs write for a result that is not in. "ND" and "none" may mean zero.
_NO_RESULT = {
    *("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "missing", "pending", "tbd"),
    *(".", "*", "?", "-", "--", "---", "–", "—"),
}
_TRUE_FALSE = {"true": 1, "false": 0}
_YES_NO = _TRUE_FALSE | {"yes": 1, "no": 0, "y": 1, "n": 0, "t": 1, "f": 0}


def is_no_result(cell: object) -> bool:
    """Whether a cell says, in a word or a sign, that there is no result."""
    return isinstance(cell, str) and cell.casefold() in _NO_RESULT


def results(
    table: Table,
    cells: pd.Series,
    hint: str,
    *,
    yes_no: bool = True,
    shares: bool = False,
    counts: bool = False,
) -> pd.Series:
    """Finite floats, and NaN where there is no result. With ``shares``, 0.8% is 0.008."""
    cells = cells.astype(object)
    distinct = [cell for cell in cells.unique() if cell != ""]
    meaning: dict[object, object] = {cell: "" for cell in distinct if is_no_result(cell)}
    # A stray "no" or "n" among measurements is no zero.
    if all(value in (0, 1) for cell in distinct for value, _ in readings(cell)):
        words = _YES_NO if yes_no else _TRUE_FALSE
        meaning |= {
            cell: words[str(cell).lower()] for cell in distinct if str(cell).lower() in words
        }
    percent = [cell for cell in distinct if shares and is_percentage(cell)]
    meaning |= {cell: cell.removesuffix("%").strip() for cell in percent}
    read = pd.Series([meaning.get(cell, cell) for cell in cells], cells.index, object, cells.name)
    return numbers(table, read, hint, counts=counts) / np.where(cells.isin(percent), 100, 1)


def is_percentage(cell: object) -> bool:
    """Whether a cell is a number with a per cent sign."""
    return isinstance(cell, str) and cell.endswith("%") and bool(readings(cell))

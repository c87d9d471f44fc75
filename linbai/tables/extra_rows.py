"""Rows that are not runs: units, totals and notes. Taken for runs, they would become arms."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from designs import Floats
from linbai.tables.cells import Table
from linbai.tables.numeric import looks_numeric
from linbai.tables.results import is_no_result

_WORD = r"(?P<sum>(sub-?)?totals?|sum|summe|gesamt)|mean|average|avg|moyenne|mittelwert"
_SUMMARY = re.compile(rf"(^|\s)({_WORD})\b[^=]{{0,20}}$", re.I)
_UNIT = re.compile(r"^[(\[]|[/%°µ]|^(deg ?[CF]|[mk]?[glms]|min|h|ppm)$", re.I)
_FOOTER_ROWS = 6


def refuse_extra_rows(table: Table, settings: Sequence[str], outcomes: Sequence[str]) -> None:
    """Raise for the first row that looks like units, a summary or a note."""
    _refuse_units(table, outcomes)
    cells = table.cells.astype(object)
    in_settings = [table.find(name) for name in settings]
    blank = (cells.iloc[:, in_settings] == "").to_numpy()
    leading = (cells != "").to_numpy().argmax(axis=1)
    values = _rough_numbers(table, outcomes)
    is_alone = np.flatnonzero(blank.all(axis=1)).tolist() == [0]
    if is_alone and np.isnan(values[0]) and not np.isnan(values).all():
        cause = "this has no setting and no outcome, so it looks like a row of units. Delete it."
        raise table.error(cells.index[0], outcomes[0], cause)
    for position in range(cells.shape[1]):
        column = cells.iloc[:, position]
        words = {
            cell: found
            for cell in column.unique()
            if isinstance(cell, str) and (found := _SUMMARY.search(cell))
        }
        rows = np.flatnonzero(column.isin(list(words)))
        for previous, row in zip([-1, *rows], rows, strict=False):
            label, is_setting = column.iloc[row], position in in_settings
            lacks_settings = blank[row].all() or (
                blank[row].any() and (is_setting or leading[row] == position)
            )
            lone_footer = (
                is_setting and row >= len(cells) - _FOOTER_ROWS and _is_odd_one_out(column, label)
            )
            adds_up = _summarises(
                values[previous + 1 : row], values[row], total=bool(words[label]["sum"])
            )
            if lacks_settings or lone_footer or adds_up:
                raise table.error(
                    cells.index[row],
                    column.name,
                    f"{label!r} looks like a totals row, not a run. Delete the row or, if it is a "
                    "real level, rename it.",
                )

    others = np.abs(values[:-1][~np.isnan(values[:-1])])
    stands_out = len(others) > 3 and values[-1] > 3 * others.max()
    if stands_out and _summarises(values[:-1], values[-1], total=True):
        raise table.error(
            cells.index[-1],
            outcomes[0],
            "this is the sum of the rows above, so it looks like a totals row. Delete it.",
        )
    _refuse_trailing_note(table, cells, in_settings)


def _refuse_units(table: Table, outcomes: Sequence[str]) -> None:
    """A first row with no number in it, words above numbers, and no label that comes again."""
    rows = table.cells.iloc[:1000, [table.find(name) for name in table.used]].astype(object)
    worded = []
    for name, (_, column) in zip(table.used, rows.items(), strict=True):
        first, rest = column.iloc[0], column.iloc[1:]
        if first == "" or is_no_result(first):
            continue
        if looks_numeric(first) or (rest == first).any():
            return
        if len(rest) > 1 and rest.map(looks_numeric).mean() > 0.8:
            worded.append((name, first))
    # One word among the settings may be a level, such as "control".
    has_unit = any(name in outcomes or _UNIT.search(str(first)) for name, first in worded)
    if has_unit or len(worded) > 1:
        raise table.error(
            rows.index[0],
            worded[0][0],
            f"{worded[0][1]!r} looks like a row of units under the header. Delete the row or, if "
            "it is a run, correct it.",
        )


def _refuse_trailing_note(table: Table, cells: pd.DataFrame, in_settings: list[int | None]) -> None:
    """A lone phrase under a blank line, in a column of settings."""
    filled = np.flatnonzero(cells.iloc[-1] != "")
    is_lone_setting = len(filled) == 1 and filled[0] in in_settings
    if table.separator is None or len(cells) < 3 or not is_lone_setting:
        return
    column = cells.iloc[:, filled[0]].astype(str)
    words = column.str.split().str.len()
    if cells.index[-1] > cells.index[-2] + 1 and words.iloc[-1] > words.iloc[:-1].max():
        raise table.error(
            cells.index[-1],
            column.name,
            f"{column.iloc[-1]!r} looks like a note under the table. Delete it or, if it is a "
            "setting, remove the blank row above it.",
        )


def _is_odd_one_out(column: pd.Series, label: str) -> bool:
    """Whether the label is used once, though others repeat or it ends the table as a total."""
    counts, ends_it = column.value_counts(), column.iloc[-1] == label and "total" in label.lower()
    return counts[label] == 1 and (counts.max() > 1 or ends_it)


def _summarises(above: Floats, value: float, *, total: bool) -> bool:
    above = above[~np.isnan(above)]
    return len(above) > 1 and bool(
        np.isclose(value, above.sum() if total else above.mean(), rtol=1e-3, atol=0)
    )


def _rough_numbers(table: Table, outcomes: Sequence[str]) -> Floats:
    """The outcomes, read leniently: a summary should be named before any cell in it is faulted."""
    if not outcomes or table.find(outcomes[0]) is None:
        return np.full(len(table.cells), np.nan)
    text = table.column(outcomes[0]).astype(str).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)

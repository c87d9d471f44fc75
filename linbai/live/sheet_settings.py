"""Which setting each row of a run sheet shows."""

import datetime
import math
import re
from collections.abc import Hashable
from functools import cache
from typing import Any

import pandas as pd

from linbai.live.state import State
from linbai.tables.cells import Table, clean
from linbai.tables.labels import as_label, gist
from linbai.tables.numeric import numbers, readings

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A label that a spreadsheet takes for a date or a time, or what it then shows.
_DATE_LIKE = re.compile(
    rf"\d+([-/.:]\d+){{1,2}}([ t][\d:]+)?( ?[ap]m)?|(\d+[-/. ]?)?{_MONTH}\.?[-/ ]?\d*", re.I
)


def moved_runs(
    table: Table, runs: pd.Series, state: State, *, correct: bool
) -> dict[Hashable, int]:
    """From each row that shows another setting than its run's to that arm. A blank shows none.

    Without ``correct``, such a row is refused.
    """
    settings = state.header.sheet_settings
    levels = {name: set(values) for name, values in settings.items()}
    is_issued = (runs.between(1, len(state.run_arms)) & (runs % 1 == 0)).to_numpy()
    columns = {
        name: table.column(name)[is_issued].tolist()
        for name in settings
        if table.find(name) is not None
    }
    listed_arms = [math.nan] * is_issued.sum()
    if table.find("arm") is not None:
        listed_arms = numbers(table, table.column("arm"))[is_issued].tolist()
    shows = cache(lambda name, cell, wanted: cell == "" or _shows(cell, wanted, levels[name]))

    moved = {}
    for at, (row, run) in enumerate(runs[is_issued].astype(int).items()):
        arm = own = state.run_arms[run - 1]
        cells = {name: column[at] for name, column in columns.items()}
        changed = [
            name for name, cell in cells.items() if not shows(name, cell, settings[name][own])
        ]
        is_stale = math.isnan(listed := listed_arms[at]) or listed in (
            own,
            state.issued_arms.get(run),
        )
        if changed and correct:
            arms = [
                other
                for other in range(state.problem.n_arms)
                if all(
                    shows(name, cells[name], values[other])
                    if cells.get(name, "") != ""
                    else values[other] == values[own]
                    for name, values in settings.items()
                )
            ]
            if len(arms) != 1:
                raise table.error(
                    row,
                    changed[0],
                    f"with {as_label(cells[changed[0]])}, run {run} is at none of the experiment's "
                    "settings. Restore the cell, and mark the run as failed.",
                )
            arm = arms[0]
        elif correct and not is_stale and not any(cell != "" for cell in cells.values()):
            arm = int(listed) if listed in range(state.problem.n_arms) else own
        if not (is_stale or listed == arm):
            raise table.error(
                row,
                "arm",
                f"run {run} was issued for arm {own}, not {listed:g}. Were the columns sorted "
                "separately, or is this the book of a plan with another seed? If it was made at "
                "another setting, change that setting's own cells, and record the sheet as a "
                "correction (--correct).",
            )
        if changed and not correct:
            raise table.error(
                row,
                changed[0],
                f"run {run} was issued with {as_label(settings[changed[0]][own])}, not "
                f"{as_label(cells[changed[0]])}. If it was made at another listed setting, record "
                "the sheet as a correction (--correct). Otherwise restore the cell and mark the "
                "run as failed.",
            )
        if arm != own:
            moved[row] = arm
    return moved


def _shows(cell: Any, wanted: Any, levels: set[Any]) -> bool:
    """Whether a cell is ``wanted``, perhaps as a spreadsheet reformats it, and no other level."""
    if _text(cell) == _text(wanted):
        return True
    if any(_text(cell) == _text(level) for level in levels):
        return False
    if gist(_text(cell)) == gist(_text(wanted)):
        return True
    others = {value for level in levels - {wanted} for value, _ in readings(level)[:1]}
    for value, _ in readings(wanted)[:1]:  # 007 may show as 7, and 0.125 as 0.13
        for shown, digit in readings(cell):
            if math.isclose(shown, value, rel_tol=1e-12):
                return True
            if (
                abs(shown - value) <= 0.501 * digit
                and shown not in others
                and not isinstance(wanted, str)
            ):
                return True
    is_date = isinstance(cell, datetime.date | datetime.time | datetime.timedelta)
    return (
        isinstance(wanted, str)
        and bool(_DATE_LIKE.fullmatch(wanted))
        and (is_date or bool(_DATE_LIKE.fullmatch(_text(cell)) and _form(cell) != _form(wanted)))
    )


def _text(value: Any) -> str:
    return as_label(clean(value))


def _form(value: Any) -> str:
    """A label's pattern. One that was retyped keeps it, and one that became a date does not."""
    return re.sub(r"[a-z]+", "a", re.sub(r"\d+", "0", _text(value).lower()))

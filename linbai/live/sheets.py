"""Run sheets coming back."""

import datetime
import math
import re
from pathlib import Path
from typing import Any

import pandas as pd

from linbai.live.journal import State
from linbai.live.results import Entry
from linbai.tables.cells import Table, clean
from linbai.tables.labels import as_label, gist
from linbai.tables.numeric import numbers, readings
from linbai.tables.outcomes import FAILED, is_no_result, is_percentage, results
from linbai.tables.reader import Source, read_table
from linbai.tables.understood import listed, rows_line

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A label that a spreadsheet takes for a date or a time, or what it then shows.
_DATE_LIKE = re.compile(
    rf"\d+([-/.:]\d+){{1,2}}([ t][\d:]+)?( ?[ap]m)?|(\d+[-/. ]?)?{_MONTH}\.?[-/ ]?\d*", re.I
)


def read_sheet(
    source: Source, state: State, sheet: str | int | None, encoding: str | None
) -> tuple[list[Entry], str]:
    """The results on a sheet, and what was understood. Rows still without one are passed over."""
    outcome = state.header["outcome"]
    if isinstance(source, pd.DataFrame) and source.index.name == "run" and "run" not in source:
        source = source.reset_index()
    settings = list(state.header["settings"])
    table = read_table(source, ["run", outcome], settings, sheet=sheet, encoding=encoding)
    cells = table.column(outcome, one_per_row=True).astype(object)
    failed = cells.map(lambda cell: str(cell).casefold() in FAILED).astype(bool)
    values = _outcomes(table, cells.mask(failed, ""), state)
    runs = numbers(table, table.column("run"), " This column holds the run ids that linbai wrote.")
    _check_origin(table, runs, state)
    _check_settings(table, runs, state)

    entries = []
    for row, run, value, has_failed in zip(cells.index, runs, values, failed, strict=True):
        if has_failed or not math.isnan(value):
            if math.isnan(run):
                raise table.error(row, "run", "this result has no run id.")
            entries.append(Entry(f"{table.name}, row {row}", run, None if has_failed else value))
    if not entries:
        raise ValueError(f"{table.name} holds no results: fill in its column {outcome!r}.")
    waiting = {"with no result yet": len(cells) - len(entries)}
    marks = sorted(filter(is_no_result, cells.unique()))
    checked = [name for name in settings if table.find(name) is not None]
    return entries, (
        f"{rows_line(len(entries), table.skipped, waiting, marks)} Failed runs: {failed.sum():,}.\n"
        f"Numbers: {outcome}. Settings checked against the runs issued: {listed(checked)}."
    )


def _outcomes(table: Table, cells: pd.Series, state: State) -> pd.Series:
    trials, percentages = (
        state.header["trials_per_run"],
        cells[cells.map(is_percentage).astype(bool)],
    )
    if state.header.get("plain_shares") and not trials and len(percentages):
        raise table.error(
            percentages.index[0],
            cells.name,
            f"{percentages.iloc[0]!r} is a percentage, but the pilot's outcomes were plain numbers "
            "from 0 to 1. Write it on that scale, without the sign.",
        )
    return results(
        table,
        cells,
        " Give a number, write 'failed', or leave it blank until the result is in.",
        yes_no=trials == 1 or not (trials or state.problem.noise_df),  # else they are measurements
        shares=bool(trials),
    )


def is_blank_sheet(path: Path, state: State) -> bool:
    """Whether the file lists exactly the open runs of this experiment, with no result filled in."""
    try:
        table = read_table(path, ["run", "experiment", state.header["outcome"]])
        return bool(
            (table.column("experiment") == state.header["experiment"]).all()
            and (table.column(state.header["outcome"]) == "").all()
            and sorted(numbers(table, table.column("run"))) == state.open_runs
        )
    except ValueError:
        return False


def _check_settings(table: Table, runs: pd.Series, state: State) -> None:
    """Refuse a row that shows another setting than the one issued. A blank shows none."""
    is_issued = runs.isin(range(1, len(state.run_arms) + 1)).to_numpy()
    issued = runs[is_issued].astype(int)
    for name, values in state.header["settings"].items():
        if table.find(name) is None:
            continue
        levels, checked = set(values), set()
        for row, run, cell in zip(issued.index, issued, table.column(name)[is_issued], strict=True):
            wanted = values[state.run_arms[run - 1]]
            if cell != "" and (cell, wanted) not in checked and not _shows(cell, wanted, levels):
                raise table.error(
                    row,
                    name,
                    f"run {run} was issued with {as_label(wanted)}, not {as_label(cell)}. If it "
                    "was made with other settings, restore the cell and mark the run as failed.",
                )
            checked.add((cell, wanted))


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


def _check_origin(table: Table, runs: pd.Series, state: State) -> None:
    """Where the sheet still has the columns that tie it to an experiment, they must match."""
    if table.find("experiment") is not None:
        for row, name in table.column("experiment").items():
            if str(name).casefold() not in ("", state.header["experiment"]):
                raise table.error(
                    row,
                    "experiment",
                    f"this row is from another experiment, {name}. This one is "
                    f"{state.header['experiment']}.",
                )
    if table.find("arm") is not None:
        for row, run, arm in zip(
            runs.index, runs, numbers(table, table.column("arm")), strict=True
        ):
            if (
                1 <= run <= len(state.run_arms)
                and not math.isnan(arm)
                and arm != state.run_arms[int(run) - 1]
            ):
                raise table.error(
                    row,
                    "arm",
                    f"run {run:.0f} was issued for arm {state.run_arms[int(run) - 1]}, not "
                    f"{arm:g}. Were the columns sorted separately?",
                )

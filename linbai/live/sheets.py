"""Results coming back, on run sheets or one by one, and the checks that they must pass."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from linbai.live.journal import State
from linbai.tables.cells import numbers, yes_no_as_numbers
from linbai.tables.reader import Source, Table, read_table

FAILED = ("failed", "fail")


class Entry(NamedTuple):
    """One result to record. ``where`` names it in messages, and a value of None is a failed run."""

    where: str
    run: float
    value: float | None


def read_sheet(source: Source, state: State) -> list[Entry]:
    """The results on a sheet. Rows whose outcome is still blank are passed over."""
    outcome = state.header["outcome"]
    if isinstance(source, pd.DataFrame) and source.index.name == "run" and "run" not in source:
        source = source.reset_index()
    table = read_table(source, ["run", outcome], list(state.header["settings"]))
    cells = yes_no_as_numbers(table.column(outcome))
    failed = cells.map(lambda cell: str(cell).casefold() in FAILED).astype(bool)
    values = numbers(
        table,
        cells.mask(failed, ""),
        " Give a number, write 'failed', or leave it blank until the result is in.",
    )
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
    return entries


def new_results(entries: list[Entry], state: State, *, correct: bool) -> dict[int, float | None]:
    """The results that the journal lacks, after checking every entry."""

    def shown(value: float | None) -> str:
        return "failed" if value is None else repr(value)

    given: dict[int, float | None] = {}
    for where, number, value in entries:
        if not (number.is_integer() and 1 <= number <= len(state.run_arms)):
            issued = f"Runs 1 to {len(state.run_arms)} have" if state.run_arms else "No run has"
            raise ValueError(f"{where}: unknown run {number:.15g}. {issued} been issued.")
        run = int(number)
        if value is not None and abs(value) > 1e100:
            raise ValueError(f"{where}: {value} is too large to be the result of run {run}.")
        if value is not None and (trials := state.header["trials_per_run"]) and not 0 <= value <= 1:
            raise ValueError(
                f"{where}: {value:g} is not a share from 0 to 1. Give the successes divided by "
                f"the trials ({trials} per run)."
            )
        if given.setdefault(run, value) != value:
            raise ValueError(
                f"{where}: run {run} is given twice, as {shown(given[run])} and {shown(value)}."
            )
        if state.results.get(run, value) != value and not (correct and run in state.latest_runs):
            remedy = (
                "To replace it, record it as a correction (correct, or --correct)."
                if run in state.latest_runs
                else "It can no longer be corrected, because the next batch was issued on it."
            )
            raise ValueError(
                f"{where}: {shown(value)} conflicts with run {run}'s recorded result, "
                f"{shown(state.results[run])}. {remedy}"
            )
    return {run: value for run, value in given.items() if state.results.get(run, math.inf) != value}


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
    """Refuse a row that shows another setting than the one issued.

    Spreadsheets reformat cells (007 as 7, 1-2 as a date), so only another level of the same
    column, or a clearly different number, counts.
    """
    issued = runs[runs.isin(range(1, len(state.run_arms) + 1))].astype(int)
    for name, values in state.header["settings"].items():
        if table.find(name) is None:
            continue
        levels, cells = {str(value) for value in values}, table.column(name).astype(str)
        for row, run, cell in zip(
            issued.index, issued, cells[runs.isin(issued).to_numpy()], strict=True
        ):
            wanted = values[state.run_arms[run - 1]]
            if isinstance(wanted, str):
                differs = cell != wanted and cell in levels
            else:
                plain = re.fullmatch(r"-?\d+(?:\.(\d{1,2}))?", cell.replace(",", "."))
                differs = plain is not None and abs(float(plain[0]) - wanted) > 0.501 / 10 ** len(
                    plain[1] or ""
                )
            if differs:
                raise table.error(
                    row,
                    name,
                    f"run {run} was issued with {wanted}, not {cell}. If it was made with other "
                    "settings, mark it as failed.",
                )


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

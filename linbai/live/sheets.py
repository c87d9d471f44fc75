"""Results coming back, on run sheets or one by one, and the checks that they must pass."""

import math
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from linbai.live.journal import State
from linbai.tables.cells import numbers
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
    table = read_table(source, ["run", outcome])
    cells = table.column(outcome).astype(object)
    failed = cells.map(lambda cell: str(cell).casefold() in FAILED).astype(bool)
    values = numbers(
        table,
        cells.mask(failed, ""),
        " Give a number, write 'failed', or leave it blank until the result is in.",
    )
    runs = numbers(table, table.column("run"), " This column holds the run ids that linbai wrote.")
    _check_origin(table, runs, state)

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


def refuse_overwriting_work(path: Path, state: State) -> None:
    """Only a sheet of this experiment that nobody has filled in may be replaced."""
    if not path.exists():
        return
    try:
        table = read_table(path, ["run", "experiment", state.header["outcome"]])
        ours = (table.column("experiment") == state.header["experiment"]).all()
        untouched = table.cells.shape[1] == len(state.header["settings"]) + 4
        if ours and untouched and (table.column(state.header["outcome"]) == "").all():
            return
    except ValueError:
        pass
    raise ValueError(
        f"{path} already exists and is not a blank run sheet of this experiment. Choose another "
        "name."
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

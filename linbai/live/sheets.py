"""Run sheets coming back."""

import math
from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd

from linbai.live.header import Header, reserved_columns
from linbai.live.requiring.results import Entries, by_outcome
from linbai.live.results import Entry
from linbai.live.sheet_settings import moved_runs
from linbai.live.state import State
from linbai.studies.denominators import is_named_like_a_denominator
from linbai.studies.understood import rows_line
from linbai.support.checks import warn_of
from linbai.support.text import in_words, listed
from linbai.tables.cells import Table, is_unnamed, key, spellings
from linbai.tables.numeric import looks_numeric, numbers
from linbai.tables.reader import Source, read_table
from linbai.tables.results import FAILED, is_no_result, is_percentage, results

_OUR_COLUMNS = ("block", "plot", "look", "order", "cost", "cost of run")


def read_sheet(
    source: Source,
    state: State,
    sheet: str | int | None,
    encoding: str | None,
    *,
    correct: bool,
) -> tuple[Entries, str]:
    """The results on a sheet, and what was understood. Rows still without one are passed over.

    With ``correct``, a row may show another setting than the one issued. A run that has failed
    in any column has failed in all.
    """
    if not state.run_arms:
        raise ValueError(
            "No runs have been issued, so there is nothing to record. First get a run sheet, with "
            "`ask` or `write_sheet` ('linbai next')."
        )
    outcome, *others = names = state.header.result_columns
    if isinstance(source, pd.DataFrame) and source.index.name == "run" and "run" not in source:
        source = source.reset_index()
    settings = list(state.header.sheet_settings)
    sizes = [*filter(None, ["trials", state.header.own_trials])] * state.header.in_totals
    sources = [*sizes, *filter(None, [state.header.own_failures])]
    plots = {plot: run for run, plot in enumerate(state.run_groups.get("plot", ()), 1) if plot}
    may_be_a_book = bool(plots) or max(state.run_blocks, default=-1) >= 0  # a plan's own
    needed, ids = (names, ["run", "plot"]) if may_be_a_book else (["run", *names], [])
    table = read_table(source, needed, [*ids, *settings], sheet=sheet, encoding=encoding)
    read, failed = _results(table, state)
    has_plots = len(plots) == len(state.run_arms)
    values, runs = read[outcome], _run_ids(table, plots if has_plots else {})
    _check_origin(table, state)
    moved = moved_runs(table, runs, state, correct=correct)
    trials = _trials(table, sources, runs, values, state)
    _note_unused(table, sources, state)

    entries, is_filled = [], failed | values.notna()
    for row, run, value, has_failed in zip(values.index, runs, values, failed, strict=True):
        if has_failed or not math.isnan(value):
            if math.isnan(run):
                raise table.error(row, "run", "this result has no run id.")
            where, result = f"{table.name}, row {row}", None if has_failed else value
            entries.append(Entry(where, run, result, trials.get(row), moved.get(row)))
        elif row in moved:
            raise table.error(row, outcome, "this run's setting was changed, but it has no result.")
    if not entries:
        raise ValueError(f"{table.name} holds no results: fill in its column {outcome!r}.")
    if state.header.in_totals and (assumed := values.notna() & ~values.index.isin(trials)).any():
        table.doubts.append(
            f"{table.name} gives no trials for {assumed.sum():,} of its rows, from row "
            f"{assumed.idxmax()}, so they are taken as issued. If other numbers were made, put "
            f"them in a column {sizes[-1]!r}, and record it again as a correction (--correct)."
        )
    warn_of(table.doubts)
    waiting = {"with no result yet": len(values) - len(entries)}
    marks = sorted(filter(is_no_result, table.column(outcome).unique()))
    checked = [name for name in settings if table.find(name) is not None]
    return by_outcome(state, entries, {name: read[name][is_filled].tolist() for name in others}), (
        f"{rows_line(len(entries), table.skipped, waiting, marks)} Failed runs: {failed.sum():,}.\n"
        f"Numbers: {', '.join(names)}. Settings checked against the runs issued: {listed(checked)}."
        f"{f' Made at another setting: {len(moved):,}.' if moved else ''}"
        f"{''.join(f' {remark}' for remark in table.remarks)}"
    )


def _results(table: Table, state: State) -> tuple[dict[str, pd.Series], pd.Series]:
    """Each column that was to be filled in, with NaN for a blank; and which rows have failed."""
    owners = {own.header.outcome: own for own in state.outcomes}
    read, failed = {}, pd.Series(False, table.cells.index)
    for name in state.header.result_columns:
        cells = table.column(name, one_per_row=True).astype(object)
        failed |= cells.map(lambda cell: str(cell).casefold() in FAILED).to_numpy(bool)
        cells = cells.mask(failed, "")
        if name in owners:
            read[name] = _outcomes(table, cells, owners[name])
        else:
            read[name] = results(table, cells, " Another outcome is out of this number.")
    is_begun = np.any([own.notna() for own in read.values()], axis=0) & ~failed
    for name, own in read.items():
        if (lacking := is_begun & own.isna()).any():
            cause = f"this run has no {name}. Fill it in, or write 'failed'."
            raise table.error(lacking.idxmax(), name, cause)
    return {name: own.mask(failed.to_numpy()) for name, own in read.items()}, failed


def _trials(
    table: Table, names: list[str], runs: pd.Series, events: pd.Series, state: State
) -> dict[Hashable, float]:
    """By row. A sheet may have them twice, and the column that was changed is then believed."""
    hint, found = " This column holds each row's trials or exposure.", dict[Hashable, float]()
    for name, cells in table.cells.items():
        if not spellings(name) & set(map(key, names)):
            continue
        is_whole = state.problem.family != "poisson"
        values = numbers(table, cells.astype(object), hint, counts=is_whole)
        if key(state.header.own_failures or "") in spellings(name):
            values += events
        for row, value in values.dropna().items():
            is_issued = runs[row] in range(1, len(state.run_trials) + 1)
            issued = state.run_trials[int(runs[row]) - 1] if is_issued else value
            if found.get(row, issued) == issued:
                found[row] = value
            elif value not in (issued, found[row]):
                raise table.error(
                    row,
                    name,
                    f"this is {value:,.15g}, but another column has {found[row]:,.15g}. Both are "
                    "the number that were made, so make them agree.",
                )
    return found


def _note_unused(table: Table, sizes: list[str], state: State) -> None:
    """Numbers that someone added could be a second outcome, or what the first is out of."""
    header = state.header
    known = [
        *table.used,
        *sizes,
        *reserved_columns(in_totals=False),
        *state.run_groups,
        *_OUR_COLUMNS,
    ]
    taken = {key(name) + end for name in known for end in ("", " of runs")}
    used = set(map(table.find, table.used))
    names = [
        str(name) or f"column {at + 1}"
        for at, (name, cells) in enumerate(table.cells.items())
        if at not in used
        and not spellings(name) & taken
        and (at or not is_unnamed(name))  # or it numbers the rows
        and cells[cells != ""].astype(object).map(looks_numeric).mean() > 0.5
    ]
    for name in names if header.in_totals else ():
        if is_named_like_a_denominator(name):
            raise ValueError(
                f"{table.name} has a column {name!r}, which looks like the number of trials or the "
                f"exposure. If it is, put those numbers in the column "
                f"{header.own_trials or 'trials'!r}. Either way, delete it."
            )
    if names:
        table.doubts.append(
            f"{table.name} has numbers that are not recorded, in {listed(list(map(repr, names)))}. "
            f"Keep the sheet if you need them. To limit another outcome, start with require "
            "(--require)."
        )


def _run_ids(table: Table, plots: dict[int, int]) -> pd.Series:
    """From the column of run ids or, in a field book, from its plots."""
    name = "run" if table.find("run") is not None else "plot"
    if name == "plot" and not (plots and table.find("plot") is not None):
        raise ValueError(
            f"{table.name} has no column 'run'. A plan's own table can be recorded only by its "
            "numbered plots, so put these results on the run sheet ('linbai next')."
        )
    ids = numbers(
        table, table.column(name), f" This column holds the {name} ids that linbai wrote."
    )
    return ids.map(plots).astype(float) if name == "plot" else ids


def _outcomes(table: Table, cells: pd.Series, state: State) -> pd.Series:
    noise, percentages = state.problem.noise, cells[cells.map(is_percentage).astype(bool)]
    trials = noise.trials_per_run
    if state.problem.family:
        if len(percentages):
            cause = f"{percentages.iloc[0]!r} is a percentage. Give the number of events."
            raise table.error(percentages.index[0], cells.name, cause)
        return results(table, cells, " Give the number of events, or write 'failed'.", counts=True)
    if state.header.plain_shares and not trials and len(percentages):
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
        yes_no=trials == 1 if trials else noise.df is None,  # a pilot's were measurements
        shares=bool(trials),
    )


def instructions(header: Header, path: Path, rows: int) -> str:
    """How to fill in a sheet that was written there."""
    blank = list(map(repr, header.result_columns))
    words = [
        f"{path} lists {rows:,} {'rows' if header.in_totals else 'runs'}. Fill in the "
        f"column{'s' * (len(blank) > 1)} {in_words(blank)}, or write 'failed' there."
    ]
    words += [
        f"For {own.outcome!r}, give the row's {own.recording.measure}."
        for own in (header, *(limit.header for limit in header.limits))
        if own.recording.measure
    ]
    if header.in_totals:
        words.append(f"Change {header.own_trials or 'trials'!r} where you made another number.")
    return " ".join(dict.fromkeys(words))


def is_blank_sheet(path: Path, state: State) -> bool:
    """Whether the file lists exactly the open runs of this experiment, with no result filled in."""
    try:
        table = read_table(path, ["run", "experiment", *(names := state.header.result_columns)])
        return bool(
            (table.column("experiment") == state.header.experiment).all()
            and all((table.column(name) == "").all() for name in names)
            and sorted(numbers(table, table.column("run"))) == state.open_runs
        )
    except ValueError:
        return False


def _check_origin(table: Table, state: State) -> None:
    """Where the sheet still has the column that ties it to an experiment, that must match."""
    if table.find("experiment") is not None:
        for row, name in table.column("experiment").items():
            if str(name).casefold() not in ("", state.header.experiment):
                raise table.error(
                    row,
                    "experiment",
                    f"this row is from another experiment, {name}. This one is "
                    f"{state.header.experiment}.",
                )

"""Results for several outcomes. A run has them all, or has failed."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from linbai.live.results import Entry, Result, entries_of, new_results, results_record
from linbai.live.sheets import read_sheet
from linbai.live.state import State
from linbai.support.storage import Record
from linbai.support.text import in_words
from linbai.tables.cells import key
from linbai.tables.reader import Source

Entries = list[list[Entry]]  # for each of a state's `outcomes`


def told(state: State, run_ids: Any, values: Any, trials: Any) -> Entries:
    """From what a caller gave to ``tell``: with limits, a column for each outcome."""
    if not state.views:
        return [entries_of(run_ids, values, trials)]
    names = state.outcome_names
    given = dict(values.items()) if isinstance(values, pd.DataFrame | Mapping) else {}
    columns = {key(name): column for name, column in given.items()}
    main = key(names[0]).partition("/")[0]  # a share is named after its two columns
    if lacking := [
        name for name in names if not {key(name), main * (name == names[0])} & {*columns}
    ]:
        raise ValueError(
            f"This experiment has the outcomes {in_words(list(dict.fromkeys(names)))}, so give a "
            f"DataFrame with a column for each. There is none for {lacking[0]!r}."
        )
    return [
        entries_of(run_ids, columns.get(key(name), columns.get(main)), trials) for name in names
    ]


def made_at(arms: list[int], entries: Entries) -> Entries:
    """With the setting at which each run was really made."""
    if len(arms) != len(entries[0]):
        raise ValueError(f"There are {len(entries[0])} run ids but {len(arms)} arms.")
    return [
        [entry._replace(arm=arm) for entry, arm in zip(own, arms, strict=True)] for own in entries
    ]


def on_a_sheet(
    source: Source, state: State, sheet: str | int | None, encoding: str | None, *, correct: bool
) -> tuple[Entries, str]:
    """And what was understood. A run that has failed in any column has failed in all."""
    names = state.outcome_names
    read = [
        read_sheet(source, own, sheet, encoding, correct=correct, outcomes=names)
        for own in state.outcomes
    ]
    found = [{entry.run: entry for entry in entries} for entries, _ in read]
    failed = {run: own for each in found for run, own in each.items() if own.value is None}
    for name, each in zip(names, found, strict=True):
        for own in (own for other in found for own in other.values()):
            if own.run not in each and own.run not in failed:
                raise ValueError(
                    f"{own.where}: this run has no {name}. Fill it in, or write 'failed'."
                )
    kept = ([own for own in entries if own.run not in failed] for entries, _ in read)
    return [[*own, *failed.values()] for own in kept] if state.views else [read[0][0]], read[0][1]


def record_of(entries: Entries, state: State, *, correct: bool) -> Record | None:
    """The journal's line for whatever is new."""
    fresh = [
        new_results(own, view, correct=correct)
        for own, view in zip(entries, state.outcomes, strict=True)
    ]
    if not (runs := list(dict.fromkeys(run for own in fresh for run in own))):
        return None
    main, *others = (
        {run: own.get(run) or _saved(view, run) for run in runs}
        for own, view in zip(fresh, state.outcomes, strict=True)
    )
    values = [[result.value for result in own.values()] for own in others]
    return results_record(main, state) | ({"others": values} if others else {})


def _saved(state: State, run: int) -> Result:
    return Result(state.results.get(run), state.trials_of(run), state.run_arms[run - 1])

"""Results for several outcomes. A run has them all, or has failed."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from linbai.live.results import Entry, Result, entries_of, new_results, results_record
from linbai.live.state import State
from linbai.support.storage import Record
from linbai.support.text import in_words
from linbai.tables.cells import key

Entries = list[list[Entry]]  # for each of a state's `outcomes`


def told(state: State, run_ids: Any, values: Any, trials: Any) -> Entries:
    """From what a caller gave to ``tell``: with limits, each of the sheet's columns to fill in."""
    if not state.views:
        return [entries_of(run_ids, values, trials)]
    first, *others = names = state.header.result_columns
    given = dict(values.items()) if isinstance(values, pd.DataFrame | Mapping) else {}
    columns = {key(name): column for name, column in given.items()}
    if (short := key(first).partition("/")[0]) in columns:  # a share is named after two columns
        columns.setdefault(key(first), columns[short])
    if lacking := [name for name in names if key(name) not in columns]:
        raise ValueError(
            f"This experiment records {in_words(names)}, so give a DataFrame with a column for "
            f"each. There is none for {lacking[0]!r}."
        )
    if trials is None and state.header.own_trials:
        trials = columns.get(key(state.header.own_trials))
    main = entries_of(run_ids, columns[key(first)], trials)
    rest = {name: [own.value for own in entries_of(run_ids, columns[key(name)])] for name in others}
    return by_outcome(state, main, rest)


def by_outcome(state: State, main: list[Entry], others: Mapping[str, list[Any]]) -> Entries:
    """``others`` has the same runs' values in each of the other `Header.result_columns`."""
    columns = {state.header.outcome: [own.value for own in main], **others}
    found = [main]
    for header in (view.header for view in state.views):
        trials = [own.trials if header.in_totals else None for own in main]
        if header.recording.is_apart:
            trials = columns[header.denominator or ""]
        found.append(
            [
                own._replace(value=value, trials=size) if _was_made(own) else _failed(own)
                for own, value, size in zip(main, columns[header.outcome], trials, strict=True)
            ]
        )
    return found


def _was_made(entry: Entry) -> bool:
    return entry.value is not None and entry.trials != 0


def _failed(entry: Entry) -> Entry:
    return entry._replace(value=None, trials=None)


def made_at(arms: list[int], entries: Entries) -> Entries:
    """With the setting at which each run was really made."""
    if len(arms) != len(entries[0]):
        raise ValueError(f"There are {len(entries[0])} run ids but {len(arms)} arms.")
    return [
        [entry._replace(arm=arm) for entry, arm in zip(own, arms, strict=True)] for own in entries
    ]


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
    record = results_record(main, state)
    if others:
        record["others"] = [[result.value for result in own.values()] for own in others]
    trials = [
        [result.trials for result in own.values()] if view.header.recording.is_apart else None
        for own, view in zip(others, state.views, strict=True)
    ]
    return record | ({"other_trials": trials} if any(trials) else {})


def _saved(state: State, run: int) -> Result:
    return Result(state.results.get(run), state.trials_of(run), state.run_arms[run - 1])

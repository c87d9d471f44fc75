"""Results coming back, and the checks that they must pass to enter a journal."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linbai.live.journal import State
from linbai.tables.numeric import is_number


class Entry(NamedTuple):
    """One result to record. ``where`` names it in messages, and a value of None is a failed run."""

    where: str
    run: float
    value: float | None


def entries_of(run_ids: Any, rewards: Any) -> list[Entry]:
    """From what a caller gave to ``tell``."""
    run_ids = list(run_ids) if isinstance(run_ids, Iterable) else [run_ids]
    if isinstance(rewards, Mapping):
        rewards = [rewards.get(run) for run in run_ids]
    elif (
        isinstance(rewards, pd.Series)
        and rewards.index.is_unique
        and set(rewards.index) == set(run_ids)
    ):
        rewards = rewards.loc[run_ids]  # it is indexed by run id, perhaps in another order
    ids, values = (
        np.ravel(
            np.array(
                list(given)
                if isinstance(given, Iterable) and not isinstance(given, str)
                else given,
                dtype=object,
            )
        )
        for given in (run_ids, rewards)
    )
    if len(ids) != len(values):
        raise ValueError(
            f"There are {len(ids)} run ids but {len(values)} rewards; give one for each."
        )
    entries = []
    for position, (run, value) in enumerate(zip(ids, values, strict=True)):
        where = f"Entry {position}"
        if not is_number(run) or not abs(run) < 1e300:
            raise ValueError(
                f"{where}: {run!r} is not a run id. They are the index of what ask returns."
            )
        if not is_number(value) or value != value or abs(value) > 1e300:
            raise ValueError(
                f"{where}: the result of run {run} is {value}, not a finite number. Use fail for "
                "a failed run."
            )
        entries.append(Entry(where, float(run), float(value)))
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

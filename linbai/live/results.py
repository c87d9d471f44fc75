"""Results coming back, and the checks that they must pass to enter a journal."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from designs import MAX_RUNS
from linbai.live.state import State
from linbai.support.storage import Record
from linbai.tables.numeric import is_number


class Entry(NamedTuple):
    """One result to record. ``where`` names it in messages, and a value of None is a failed run."""

    where: str
    run: float
    value: float | None
    trials: float | None = None  # if they are not those issued
    arm: int | None = None  # if it was made at another setting than the one issued


def entries_of(
    run_ids: Any, rewards: Any, trials: Any = None, *, noun: str = "rewards"
) -> list[Entry]:
    """From what a caller gave to ``tell``."""
    run_ids = list(run_ids) if isinstance(run_ids, Iterable) else [run_ids]
    if trials is not None:
        each = [trials] * len(run_ids) if is_number(trials) else trials
        sizes = entries_of(run_ids, each, noun="trials")
        entries = entries_of(run_ids, rewards)
        return [
            entry._replace(trials=size.value) for entry, size in zip(entries, sizes, strict=True)
        ]
    if isinstance(rewards, Mapping):
        rewards = [rewards.get(run) for run in run_ids]
    elif (
        isinstance(rewards, pd.Series)
        and rewards.index.is_unique
        and set(rewards.index) == set(run_ids)
    ):
        rewards = rewards.loc[run_ids]  # it is indexed by run id, perhaps in another order
    ids, values = as_cells(run_ids), as_cells(rewards)
    if len(ids) != len(values):
        raise ValueError(
            f"There are {len(ids)} run ids but {len(values)} {noun}; give one for each."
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


def as_cells(given: Any) -> np.ndarray:
    """One value or any collection of them, as a flat array of the objects themselves."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    return np.ravel(np.array(list(given) if is_many else given, dtype=object))


class Result(NamedTuple):
    """All that a journal holds of a finished run."""

    value: float | None
    trials: float
    arm: int


def new_results(entries: list[Entry], state: State, *, correct: bool) -> dict[int, Result]:
    """The results that the journal lacks, after checking every entry."""

    def shown(result: Result) -> str:
        if result.value is None or not state.header.in_totals:
            return "failed" if result.value is None else repr(result.value)
        return f"{result.value:.15g} in {result.trials:.15g}"

    given: dict[int, Result] = {}
    fresh = {}
    for where, number, value, trials, arm in entries:
        if not (number.is_integer() and 1 <= number <= len(state.run_arms)):
            issued = f"Runs 1 to {len(state.run_arms)} have" if state.run_arms else "No run has"
            raise ValueError(f"{where}: unknown run {number:.15g}. {issued} been issued.")
        run = int(number)
        saved = Result(state.results.get(run), state.trials_of(run), state.run_arms[run - 1])
        result = Result(
            value, saved.trials if trials is None else trials, saved.arm if arm is None else arm
        )
        result = _checked(where, run, result, state, trials_given=trials is not None)
        if given.setdefault(run, result) != result:
            raise ValueError(
                f"{where}: run {run} is given twice, as {shown(given[run])} and {shown(result)}."
            )
        if run in state.results and all(map(_is_shown_as, saved, result)):
            continue
        if run in state.withdrawn and not (correct and result.arm != saved.arm):
            raise ValueError(
                f"{where}: run {run} was withdrawn when {state.problem.arm_labels[saved.arm]} was "
                "excluded, so it takes no result. Leave its outcome blank, or delete its row."
            )
        if run in state.results and not (correct and run in state.latest_runs):
            remedy = (
                "To replace it, record it as a correction (correct, or --correct)."
                if run in state.latest_runs
                else "It can no longer be corrected, because the next batch was issued on it."
            )
            raise ValueError(
                f"{where}: {shown(result)} conflicts with run {run}'s recorded result, "
                f"{shown(saved)}. {remedy}"
            )
        if result.arm != saved.arm and result.arm in state.excluded:
            raise ValueError(f"{where}: {state.problem.arm_labels[result.arm]} is excluded.")
        fresh[run] = result
    return fresh


def _is_shown_as(saved: float | None, given: float | None) -> bool:
    """A spreadsheet keeps 15 digits of a number, and may save as few as nine."""
    if saved is None or given is None or not saved % 1:
        return saved == given
    shortened = (float(f"{saved:.{digits}g}") for digits in range(9, 16))
    return given in shortened or math.isclose(saved, given, rel_tol=1e-14)


def results_record(fresh: dict[int, Result], state: State) -> Record:
    """The journal's line for them."""
    values, trials, arms = map(list, zip(*fresh.values(), strict=True))
    record = {"type": "results", "runs": list(fresh), "values": values}
    if state.header.in_totals:
        record["trials"] = trials
    if arms != [state.run_arms[run - 1] for run in fresh]:
        record |= {"type": "moved", "arms": arms}
    return record


def _checked(where: str, run: int, result: Result, state: State, *, trials_given: bool) -> Result:
    (value, trials, _), in_totals = result, state.header.in_totals
    if trials_given and not in_totals:
        raise ValueError(
            f"{where}: trials apply only to an experiment with a family, or with totals."
        )
    if value == trials == 0 and state.header.recording.is_apart:  # no orders, and so no refunds
        return result
    if value is None or (in_totals and value == trials == 0):  # nobody came
        return result._replace(value=None, trials=state.trials_of(run))
    if state.header.recording.measure and not 0 < trials <= MAX_RUNS:
        raise ValueError(f"{where}, run {run}: it cannot have had {trials:g} trials.")
    if abs(value) > 1e100:
        raise ValueError(f"{where}: {value} is too large to be the result of run {run}.")
    if objection := state.problem.noise.objection(value, trials):
        named = f", {state.header.outcome}" if state.views or state.header.is_a_limit else ""
        raise ValueError(f"{where}, run {run}{named}: {objection}")
    return result

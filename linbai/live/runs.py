"""A batch as the runs that people make."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from designs import Ints
from linbai.live.book import as_issued
from linbai.live.header import reserved_columns
from linbai.live.state import State
from linbai.planning.books import book_of_blocks
from linbai.support.storage import Record

_ORDER_STREAM = 2  # after the algorithm's two


def issue_record(state: State, batch: Record) -> Record:
    """Its runs in random order: the blocks, if it has any, and the runs within each.

    In totals, each row has many trials. A plan's runs come as its field book has them.
    """
    if lines := batch.get("book") or _from_the_book(state):
        return {"type": "issue"} | lines
    rng = np.random.default_rng([state.header.seed, len(state.issued), _ORDER_STREAM])
    in_rows = state.header.in_totals and not state.header.search  # which saves each call by itself
    if in_rows and state.header.cuts_rows:
        batch = _cut_into_rows(state, batch)
    entries = np.arange(len(batch["indices"]))
    entries = rng.permutation(entries if in_rows else np.repeat(entries, batch["counts"]))
    columns = {"arms": batch["indices"]} | ({"items": batch["items"]} if "items" in batch else {})
    if "blocks" in batch:
        places = rng.permutation(max(batch["blocks"]) + 1)[batch["blocks"]]
        entries = entries[np.argsort(places[entries], kind="stable")]
        columns["blocks"] = batch["blocks"]
    if in_rows:
        columns["trials"] = batch["counts"]
    return {"type": "issue"} | {
        name: np.array(values)[entries].tolist() for name, values in columns.items()
    }


def _cut_into_rows(state: State, batch: Record) -> dict[str, Ints]:
    """Rows no larger than the pilot's. `TrackConfidence` fills them, unless it has a batch size:
    a few trials of a skewed measurement would hide its noise.
    """
    recording, rule, counts = state.header.recording, state.rule, np.array(batch["counts"])
    rows = recording.rows_for(counts)
    is_free = (
        rule.built_in and rule.name == "TrackConfidence" and not rule.settings.get("batch_size")
    )
    if is_free and recording.row_size:
        counts = rows * recording.row_size
    places = np.arange(rows.sum()) - np.repeat(rows.cumsum() - rows, rows)
    cut = {name: np.repeat(own, rows) for name, own in batch.items()}
    return cut | {"counts": (np.repeat(counts, rows) + places) // np.repeat(rows, rows)}


def _from_the_book(state: State) -> Record | None:
    """The next look of a plan in blocks."""
    book, blocks = state.header.book, state.rule.built_in_setting("blocks")
    if not (book and blocks) or state.raised_budget:
        return None
    look, in_totals = len(state.issued), state.header.in_totals
    rows = book_of_blocks(blocks, book.seed, look, in_totals=in_totals, alias=book.alias)
    return as_issued(rows, state.excluded, numbers_blocks=True)


def runs_table(state: State, runs: Iterable[int]) -> pd.DataFrame:
    """By run id: any groups, the ``arm`` and its settings, and in totals the ``trials``."""
    index = pd.Index(list(runs), dtype=int, name="run")
    arms = [state.run_arms[run - 1] for run in index]
    frame = pd.DataFrame(state.header.sheet_settings).iloc[arms].set_index(index)
    frame.insert(0, "arm", np.array(arms, dtype=int))
    groups = {name: own for name, own in state.run_groups.items() if name != "plot"}
    groups |= {"block": [*state.block_numbers]} if state.n_blocks else {}
    groups |= {"plot": state.run_groups["plot"]} if "plot" in state.run_groups else {}
    if order := state.header.item_order:
        groups["item"] = [order[item] for item in state.run_items]
    taken = [*frame, *state.header.result_columns, *reserved_columns(state.header.in_totals)]
    for name, own in reversed(groups.items()):
        numbers = pd.Series([own[run - 1] for run in index], index, dtype="Int64")
        is_taken = name.casefold() in map(str.casefold, taken)
        frame.insert(
            0,
            f"{name} of runs" if is_taken else name,
            numbers if numbers.hasnans else numbers.astype(int),
        )
    if state.header.in_totals:
        trials = np.array([state.trials_of(run) for run in index], dtype=float)
        frame["trials"] = trials if (trials % 1).any() else trials.astype(np.int64)
    return frame


def with_own_trials(state: State, runs: pd.DataFrame) -> pd.DataFrame:
    """For a file: the trials again under the table's own name, so that its formula reads them."""
    name = state.header.own_trials
    return runs.assign(**{name: runs["trials"]}) if name and name not in runs else runs


def observations_table(state: State) -> pd.DataFrame:
    """See `Experiment.observations`."""

    def condition(run: int) -> str:
        if run in state.withdrawn or run not in state.results:
            return "withdrawn" if run in state.withdrawn else "waiting"
        return "failed" if state.results[run] is None else "done"

    runs = range(1, len(state.run_arms) + 1)
    frame = with_own_trials(state, runs_table(state, runs))
    frame.insert(0, "batch", np.searchsorted(state.batch_starts, runs))
    for own in state.outcomes:
        values = np.array([own.results.get(run) for run in runs], dtype=float)
        if own.header.recording.is_apart and own.header.denominator not in frame:
            trials = list(map(own.trials_of, runs))
            frame[own.header.denominator] = np.where(np.isnan(values), np.nan, trials)
        frame[own.header.outcome] = values
    frame["state"] = list(map(condition, runs))
    if state.header.costs is not None:
        paid = np.array([state.trials_of(run) * (run not in state.withdrawn) for run in runs])
        costs = paid * np.array(state.header.costs)[frame["arm"]]
        frame["cost of run" if "cost" in map(str.casefold, frame) else "cost"] = costs
    return frame

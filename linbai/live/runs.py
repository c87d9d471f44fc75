"""A batch as the runs that people make."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from linbai.live.state import State
from linbai.support.storage import Record

_ORDER_STREAM = 2  # after the algorithm's two


def issue_record(state: State, batch: Record) -> Record:
    """Its runs in random order: the blocks, if it has any, and the runs within each.

    With a family, each of its entries is one row.
    """
    rng = np.random.default_rng([state.header.seed, len(state.issued), _ORDER_STREAM])
    entries = np.arange(len(batch["indices"]))
    entries = rng.permutation(
        entries if state.header.in_totals else np.repeat(entries, batch["counts"])
    )
    columns = {"arms": batch["indices"]}
    if "blocks" in batch:
        places = rng.permutation(max(batch["blocks"]) + 1)[batch["blocks"]]
        entries = entries[np.argsort(places[entries], kind="stable")]
        columns["blocks"] = batch["blocks"]
    if state.header.in_totals:
        columns["trials"] = batch["counts"]
    return {"type": "issue"} | {
        name: np.array(values)[entries].tolist() for name, values in columns.items()
    }


def runs_table(state: State, runs: Iterable[int]) -> pd.DataFrame:
    """By run id: any ``block``, the ``arm`` and its settings, and with a family the ``trials``."""
    index = pd.Index(list(runs), dtype=int, name="run")
    arms = [state.run_arms[run - 1] for run in index]
    frame = pd.DataFrame(state.header.sheet_settings).iloc[arms].set_index(index)
    frame.insert(0, "arm", np.array(arms, dtype=int))
    if state.n_blocks:
        taken = {name.casefold() for name in [*frame, state.header.outcome]}
        numbers = np.array([state.block_numbers[run - 1] for run in index], dtype=int)
        frame.insert(0, "block of runs" if "block" in taken else "block", numbers)
    if state.header.in_totals:
        trials = np.array([state.trials_of(run) for run in index], dtype=float)
        frame["trials"] = trials if (trials % 1).any() else trials.astype(np.int64)
    return frame


def observations_table(state: State) -> pd.DataFrame:
    """See `Experiment.observations`."""

    def condition(run: int) -> str:
        if run in state.withdrawn or run not in state.results:
            return "withdrawn" if run in state.withdrawn else "waiting"
        return "failed" if state.results[run] is None else "done"

    runs = range(1, len(state.run_arms) + 1)
    frame = runs_table(state, runs)
    frame.insert(0, "batch", np.searchsorted(state.batch_starts, runs))
    frame[state.header.outcome] = np.array([state.results.get(run) for run in runs], dtype=float)
    frame["state"] = list(map(condition, runs))
    if state.header.costs is not None:
        trials = np.array([state.trials_of(run) * (run not in state.withdrawn) for run in runs])
        costs = trials * np.array(state.header.costs)[frame["arm"]]
        frame["cost of run" if "cost" in map(str.casefold, frame) else "cost"] = costs
    return frame

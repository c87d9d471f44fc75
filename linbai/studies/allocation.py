"""A user's own design, or the runs already made, from a table of settings."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from designs import MAX_ENTRIES, Floats, Ints
from linbai.formulas.settings import distinct_settings, read_settings, setting_labels
from linbai.studies.study import Study, averages_of, unpack
from linbai.support.checks import warn_of
from linbai.tables.cells import Table, key
from linbai.tables.extra_rows import refuse_extra_rows
from linbai.tables.labels import as_label, labels
from linbai.tables.numeric import numbers
from linbai.tables.reader import Source, read_table
from theory import Instance, Problem
from theory.labels import find_label

_AMOUNTS = ("runs", "share")
_LIKE_AMOUNTS = {"n", "count", "counts", "reps", "replicates", "shares", "weight", "weights"}


class Allocation(NamedTuple):
    """How much each arm gets, over (block, arm), and a sentence on how that was read."""

    amounts: Floats
    is_runs: bool  # or else shares
    reading: str


def read_allocation(
    subject: Problem | Instance | Study, source: Source, encoding: str | None = None
) -> Allocation:
    """A row is one run, unless there is a column "runs" or "share". There may be one for "block".

    The settings are in the formula's columns or, for a subject that is no study, in "setting".
    """
    problem, _, study = unpack(subject)
    model = averages_of(study).model if study else None
    columns, outcomes = (model.variables, model.outcomes) if model else (["setting"], [])
    taken = {key(name) for name in (*columns, *outcomes)}
    optional = [name for name in (*_AMOUNTS, "block") if name not in taken]
    table = read_table(source, columns, optional, encoding=encoding)
    present = [name for name in optional if table.find(name) is not None]
    measure = next((name for name in _AMOUNTS if name in present), None)
    refuse_extra_rows(table, columns, [measure] if measure else outcomes)

    arms = _arms_of_study(table, study) if study else _arms_by_label(table, problem)
    amounts = _amounts(table, measure) if measure else np.ones(len(arms))
    blocks = np.zeros(len(arms), dtype=np.int64)
    if "block" in present and measure == "share":
        table.doubts.append(
            f"{table.name}: column 'block' is ignored, since blocks need whole runs. To rate the "
            "design in its blocks, give a column 'runs' in place of 'share'."
        )
    elif "block" in present:
        blocks = pd.factorize(labels(table, "block", confirmed=True))[0]
    if (blocks.max() + 1) * problem.n_arms > MAX_ENTRIES:
        raise ValueError(f"{table.name} has {blocks.max() + 1:,} blocks, past the size limit.")
    counts = np.zeros((blocks.max() + 1, problem.n_arms))
    np.add.at(counts, (blocks, arms), amounts)
    if not counts.any():
        raise ValueError(f"{table.name} holds no runs: every {measure!r} is 0.")
    counts = counts[counts.any(axis=1)]

    suspects = [name for name in table.cells.columns if key(name) in _LIKE_AMOUNTS - taken]
    if suspects and not measure:
        table.doubts.append(
            f"{table.name}: each row counts as one run, and column {suspects[0]!r} is ignored. If "
            "it holds numbers of runs or shares, name it 'runs' or 'share'."
        )
    warn_of(table.doubts)
    total = "shares" if measure == "share" else f"{counts.sum():,.0f} runs"
    in_blocks = f" in {len(counts):,} blocks" if len(counts) > 1 else ""
    how = f"column {measure!r}" if measure else "one for each row"
    used = np.count_nonzero(counts.any(axis=0))
    reading = f"{table.name} has {total} on {used:,} settings{in_blocks} ({how})."
    return Allocation(counts, measure != "share", reading)


def _arms_of_study(table: Table, study: Study) -> Ints:
    given = read_settings(table, averages_of(study).model, like=study.settings)
    distinct, (own, ids) = distinct_settings([study.settings, given])
    arms = pd.Index(own).get_indexer(ids)
    if (arms < 0).any():
        at = int(np.argmax(arms < 0))
        raise ValueError(
            f"{table.name}, row {table.cells.index[at]}: {setting_labels(distinct)[ids[at]]} is "
            f"none of the {len(own):,} settings that can be run. Correct it, or list it among the "
            "candidates (--candidates)."
        )
    return arms


def _arms_by_label(table: Table, problem: Problem) -> Ints:
    known, arms = {label: arm for arm, label in enumerate(problem.arm_labels)}, []
    for row, label in table.column("setting").map(as_label).items():
        if label not in known:
            try:
                known[label] = find_label(problem.arm_labels, label, "setting")
            except ValueError as error:
                raise table.error(row, "setting", str(error)) from None
        arms.append(known[label])
    return np.array(arms)


def _amounts(table: Table, name: str) -> Floats:
    values = numbers(table, table.column(name, one_per_row=True).astype(object))
    wanted = "a whole number from 0 up" if name == "runs" else "a number from 0 up"
    is_bad = ~(values >= 0) | ((values % 1 > 0) & (name == "runs"))
    if is_bad.any():
        raise table.error(values.index[is_bad.argmax()], name, f"this must be {wanted}.")
    return values.to_numpy()

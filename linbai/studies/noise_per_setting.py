"""One noise sd for each setting: given, or estimated for groups of them."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from designs import Floats, Ints, as_vector
from linbai.formulas.settings import Settings, group_ids, setting_labels
from linbai.models import LinearModel, Runs, Scatter
from linbai.support.text import listed
from linbai.tables.cells import Table
from linbai.tables.numeric import numbers
from theory.noise import Estimated
from theory.noise.arguments import checked_sds


def given_sds(given: str | ArrayLike, settings: Settings) -> Floats:
    """The sd of each distinct setting, from a column's name or from one number per arm.

    One among the candidates replaces the pilot's.
    """
    labels = settings.labels
    arm_ids = settings.of_arms if isinstance(given, str) else settings.of_listed
    sds = np.full(len(labels), np.nan)
    if isinstance(given, str):
        for table, ids in settings.tables_with(given):
            sds = np.where(np.isnan(sds), _from_column(table, given, ids, len(labels)), sds)
    else:
        sds[arm_ids] = as_vector("noise_sd", given, len(arm_ids), "setting, in order of appearance")
    needed = np.r_[arm_ids, settings.of_model]
    if (lacking := np.isnan(sds[needed])).any():
        raise ValueError(f"noise_sd (--noise-sd) has no value for {labels[needed[lacking][0]]}.")
    checked_sds(sds[arm_ids], list(labels[arm_ids]))
    return sds


def _from_column(table: Table, name: str, ids: Ints, count: int) -> Floats:
    column = numbers(
        table, table.column(name).astype(object), " This column holds each setting's noise sd."
    )
    sds = np.full(count, np.nan)
    for row, setting, sd in zip(column.index, ids, column, strict=True):
        if sd <= 0:
            raise table.error(row, name, f"a noise sd must be above 0, not {sd:g}.")
        if not math.isnan(sd):
            if not (math.isnan(sds[setting]) or sds[setting] == sd):
                raise table.error(row, name, f"this setting's sd was {sds[setting]:g} before.")
            sds[setting] = sd
    return sds


def groups_without_outcomes(
    levels: pd.DataFrame, made: np.ndarray, doubts: list[str]
) -> list[dict[str, object]]:
    """Rules that forbid them, if that leaves a choice. ``levels`` has each row's noise group."""
    if levels.empty:
        return []
    groups = group_ids(levels)
    lacking = levels[~np.isin(groups, groups[made])].drop_duplicates()
    if lacking.empty or len(set(groups[made])) < 2:
        return []
    doubts.append(
        f"Left out of the choice, as unknown: {listed(list(setting_labels(lacking)), '; ')}. With "
        "noise_by, a group with no outcome has no noise sd."
    )
    return lacking.astype(object).to_dict("records")


def estimated_by_group(
    model: LinearModel, runs: Runs | None, levels: pd.DataFrame, doubts: list[str]
) -> Estimated:
    """``levels`` has the group of each of the model's arms.

    Each group is fitted by itself, so that the estimates are independent and each is exactly χ².
    """
    if runs is None:
        raise ValueError("noise_by (--noise-by) needs a pilot with outcomes to estimate from.")
    groups, names = group_ids(levels), setting_labels(levels)
    entries, found = model.regression(runs), []
    for group in range(groups.max() + 1):
        own, name = entries.part(groups[runs.indices] == group), names[groups == group][0]
        scatter = Scatter.between(model.problem, own)
        if not scatter.df:
            scatter = Scatter.between(model.problem, replace(own, effects=()))
            doubts.append(
                "Some groups of noise_by have too few runs to fit the blocks and covariates by "
                "themselves. Their noise sds include those effects, so a plan may be wasteful, and "
                "the confidence of anything that uses the pilot's means is only approximate."
            )
        if not scatter.df:
            raise ValueError(
                f"The pilot cannot estimate the noise at {name}: its {len(own.rows)} runs there "
                "leave no residual. Repeat some of them, or give noise_by (--noise-by) fewer "
                "groups."
            )
        if scatter.ratio <= 1e-12 * np.abs(runs.sums).max():
            raise ValueError(
                f"The runs at {name} show no scatter at all, so their noise sd would be 0. Give "
                "noise_by (--noise-by) fewer groups, or give noise_sd (--noise-sd)."
            )
        found.append((scatter.ratio, float(scatter.df)))
    sds, dfs = np.array(found)[groups].T
    checked_sds(sds, list(names))
    by = " and ".join(levels)
    return Estimated(sds, dfs, groups, by) if groups.any() else Estimated(*found[0], by=by)

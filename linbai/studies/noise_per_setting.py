"""One noise sd for each setting: given, or estimated for groups of them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from designs import Floats, Ints, as_vector, rank_of
from linbai.formulas.settings import setting_labels
from linbai.studies.omissions import group_ids
from linbai.studies.pilot import Pilot
from linbai.tables.cells import Table
from linbai.tables.numeric import numbers
from theory.noise import checked_noise


def given_sds(
    given: str | ArrayLike, table: Table, row_ids: Ints, arm_ids: Ints, labels: Sequence[str]
) -> Floats:
    """The sd of each distinct setting, from a column's name or from one number per arm."""
    sds = np.full(len(labels), np.nan)
    if isinstance(given, str):
        hint = " This column holds each setting's noise sd."
        column = numbers(table, table.column(given).astype(object), hint)
        for row, setting, sd in zip(column.index, row_ids, column, strict=True):
            if sd <= 0:
                raise table.error(row, given, f"a noise sd must be above 0, not {sd:g}.")
            if not math.isnan(sd):
                if not (math.isnan(sds[setting]) or sds[setting] == sd):
                    raise table.error(row, given, f"this setting's sd was {sds[setting]:g} before.")
                sds[setting] = sd
    else:
        sds[arm_ids] = as_vector("noise_sd", given, len(arm_ids), "setting, in order of appearance")
    needed = np.r_[arm_ids, row_ids]
    if (lacking := np.isnan(sds[needed])).any():
        raise ValueError(f"noise_sd (--noise-sd) has no value for {labels[needed[lacking][0]]}.")
    checked_noise(sds[arm_ids], None, [labels[at] for at in arm_ids])
    return sds


def estimated_sds(
    pilot: Pilot | None, levels: pd.DataFrame, run_ids: Ints, arm_ids: Ints, doubts: list[str]
) -> tuple[Floats, Floats]:
    """The sd and its degrees of freedom for each distinct setting, whose groups are ``levels``.

    Each group is fitted by itself, so that the estimates are independent and each is exactly χ².
    """
    if pilot is None:
        raise ValueError("noise_by (--noise-by) needs a pilot with outcomes to estimate from.")
    groups, names = group_ids(levels), setting_labels(levels)
    sds, dfs = np.full((2, len(levels)), np.nan)
    # Such a group's estimate would weigh in the fit, but its uncertainty in no guarantee.
    if (apart := ~np.isin(groups[run_ids], groups[arm_ids])).any():
        raise ValueError(
            f"The pilot has runs at {names[run_ids[apart][0]]}, a group of noise_by (--noise-by) "
            "that no candidate is in. Leave those runs out, or add a candidate from that group."
        )
    for group in np.unique(groups[arm_ids]):
        members, name = groups == group, names[groups == group][0]
        own = _runs(pilot, members[run_ids])
        if _df(own) < 1 and _df(plain := replace(own, blocks=own.blocks[:, :0])) >= 1:
            own = plain
            doubts.append(
                "Some groups of noise_by have too few runs to fit the blocks and covariates by "
                "themselves. Their noise sds include those effects, so a plan may be wasteful, and "
                "the confidence of anything that uses the pilot's means is only approximate."
            )
        if (df := _df(own)) < 1:
            raise ValueError(
                f"The pilot cannot estimate the noise at {name}: its {len(own.outcomes)} runs "
                "there leave no residual. Repeat some of them, or give noise_by (--noise-by) "
                "fewer groups."
            )
        if (sd := own.residual_sd()) <= 1e-12 * np.abs(pilot.outcomes).max():
            raise ValueError(
                f"The runs at {name} show no scatter at all, so their noise sd would be 0. Give "
                "noise_by (--noise-by) fewer groups, or give noise_sd (--noise-sd)."
            )
        while sd in sds:  # a problem takes equal estimates for one and the same
            sd = math.nextafter(sd, math.inf)
        sds[members], dfs[members] = sd, df
    return sds, dfs


def _runs(pilot: Pilot, kept: np.ndarray) -> Pilot:
    return Pilot(
        pilot.settings[kept],
        pilot.features[kept],
        pilot.outcomes[kept],
        pilot.weights[kept],
        pilot.blocks[kept],
    )


def _df(pilot: Pilot) -> int:
    runs = len(pilot.outcomes)
    return runs and runs - rank_of(np.hstack([pilot.features, pilot.blocks]))

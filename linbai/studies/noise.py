"""A study's noise: given, estimated, or the most that yes/no outcomes can have."""

import math
from typing import NamedTuple

import numpy as np

from designs import rank_of
from linbai.studies.pilot import Pilot
from theory.noise import PerArm
from theory.outcomes import Bernoulli

_IMPLAUSIBLE = 3  # times the largest binomial sd, which only a dispersion of 9 would reach


class Noise(NamedTuple):
    """One run's sd, with its degrees of freedom if it is an estimate. See `Problem`."""

    sd: PerArm | None
    df: PerArm | None = None
    trials_per_run: int | None = None
    dispersion: float | None = None


def noise_of(
    pilot: Pilot | None, known_sd: float | None, trials_per_run: int | None, doubts: list[str]
) -> Noise:
    """Yes/no outcomes get the variance at p = ½, the largest, since a guarantee is for every θ."""
    binomial_sd = Bernoulli.largest_sd / math.sqrt(trials_per_run or 1)
    if known_sd:
        if trials_per_run and known_sd > _IMPLAUSIBLE * binomial_sd:
            doubts.append(
                f"noise_sd is for one run, which is a share out of {trials_per_run:,} trials. Such "
                f"a share has an sd of at most {binomial_sd:.3g}, so {known_sd:g} asks for "
                f"{(known_sd / binomial_sd) ** 2:,.0f} times the runs. If it is the sd of one "
                "trial, leave noise_sd (--noise-sd) out."
            )
        return Noise(known_sd, None, trials_per_run)
    if pilot is None:
        return Noise(None)
    if set(pilot.outcomes) == {0, 1} and trials_per_run in (None, 1):
        return Noise(binomial_sd, None, 1)

    runs, parameters = len(pilot.outcomes), rank_of(np.hstack([pilot.features, pilot.blocks]))
    if trials_per_run and runs <= parameters:
        doubts.append(
            "These totals leave nothing to estimate the dispersion from, so it is taken as 1: the "
            "trials are assumed to be independent. To check that, give a row for each day or batch."
        )
        return Noise(binomial_sd, None, trials_per_run)
    if runs <= parameters:
        raise ValueError(
            f"The pilot is too small to fit: {runs} runs with an outcome leave nothing to estimate "
            f"the noise from, after {parameters} parameters. Add runs, use a smaller formula, or "
            "give noise_sd (--noise-sd)."
        )
    if trials_per_run:
        dispersion = pilot.dispersion(pilot.weights * trials_per_run)
        sd = Bernoulli.largest_sd * math.sqrt(max(dispersion, 1) / trials_per_run)
        return Noise(sd, runs - parameters, trials_per_run, dispersion)
    sd = pilot.residual_sd()
    if sd <= 1e-12 * np.abs(pilot.outcomes).max():
        raise ValueError(
            "The model fits the pilot exactly, so the noise is unknown. Give noise_sd (--noise-sd)."
        )
    return Noise(sd, runs - parameters)

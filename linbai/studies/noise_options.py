"""A table's noise: given, estimated, or following from its rates."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from designs import Floats, Ints, as_positive, as_vector, rank_of
from linbai.formulas.settings import Settings
from linbai.models import LinearModel, Runs, Scatter
from linbai.models.glm import RateFit
from linbai.studies.noise_per_setting import estimated_by_group, given_sds
from linbai.studies.nuisance import as_names
from linbai.support.text import listed
from theory import with_noise
from theory.noise import Estimated, Known, Noise, Proportions, Rates, Unknown
from theory.noise.arguments import checked_sds
from theory.outcomes import Bernoulli
from theory.outcomes.rates import checked_family

_IMPLAUSIBLE = 3  # times the largest binomial sd, which only a dispersion of 9 would reach
_MOST_NAMED = 4
_NO_DISPERSION = (
    "These totals leave nothing to estimate the dispersion from, so it is taken as 1: the {} are "
    "assumed to be independent. To check that, give a row for each day or batch."
)


@dataclass(frozen=True, eq=False)
class NoiseOptions:
    """`from_table`'s arguments that say what the noise is, of which at most one is given."""

    sd: float | str | Floats | None
    by: list[str]
    family: str | None
    kind: Noise | None
    sign: int
    are_measured: bool = False  # whether any trials are those behind totals of a measurement

    @classmethod
    def checked(cls, sd: Any, by: Any, family: Any, kind: Any, sign: int) -> Self:
        """From what the caller gave."""
        if pd.api.types.is_list_like(sd):
            sd = as_vector("noise_sd", sd, len(sd), "setting, in order of appearance")
        elif isinstance(sd, str) and re.fullmatch(r"\d*,\d+", sd.strip()):
            raise ValueError(
                f"noise_sd (--noise-sd) has a decimal comma. Write {sd.replace(',', '.')}, with a "
                "point."
            )
        elif not (sd is None or isinstance(sd, str)):
            sd = as_positive("noise_sd", sd)
        if not isinstance(kind, Noise | None):
            raise ValueError(
                f"noise must be a kind of noise, not {kind!r}. Give an sd as noise_sd."
            )
        by, family = as_names("noise_by", by), checked_family(family)
        given = {"noise_sd": sd is not None, "noise_by": by, "family": family, "noise": kind}
        if len(named := [name for name, value in given.items() if value]) > 1:
            raise ValueError(
                f"{named[0]} and {named[1]} each say what the noise is, so give only one of them."
            )
        return cls(sd, by, family, kind, sign)

    @property
    def is_given(self) -> bool:
        """Whether the table needs no outcomes to tell the noise."""
        return self.sd is not None or self.kind is not None

    def runs(self, arms: Ints, outcomes: Floats, trials: Floats | None) -> Runs:
        """An entry for each row. A share counts as its trials over those of an average row."""
        if trials is None:
            return Runs(arms, np.ones(len(arms), np.int64), self.sign * outcomes)
        if self.family:
            return Runs(arms, trials, self.sign * (outcomes * trials).round())  # type: ignore[arg-type]
        counts = trials if self.are_measured else trials / _run_size(trials)
        return Runs(arms, counts, self.sign * outcomes * counts)  # type: ignore[arg-type]

    def noise(
        self,
        model: LinearModel,
        runs: Runs | None,
        trials: Floats | None,
        settings: Settings,
        doubts: list[str],
    ) -> Noise:
        """For the arms of a ``model`` whose noise is unknown. ``trials`` are those of the runs."""
        if self.family:
            rates = Rates(self.family, sign=self.sign)
            return rates if runs is None else _with_dispersion(rates, model, runs, settings, doubts)
        trials = None if self.are_measured else trials
        is_one_sd = not (self.kind or self.by or isinstance(self.sd, str | np.ndarray))
        if trials is not None and not is_one_sd:
            raise ValueError(
                "The noise of a proportion follows from its rate. For that, give "
                "family='binomial' (--family binomial) in place of a noise for each setting."
            )
        if self.kind:
            if self.kind.sd is not None:
                checked_sds(self.kind.sd, list(settings.labels[settings.of_model]))
            return self.kind
        if self.by:
            levels = settings.distinct.iloc[settings.of_model][self.by]
            return estimated_by_group(model, runs, levels, doubts)
        if isinstance(self.sd, str | np.ndarray):
            return Known(given_sds(self.sd, settings)[settings.of_model])
        if runs is not None and trials is not None:
            return self._of_shares(model, runs, _run_size(trials), doubts)
        if self.sd:
            return Known(self.sd)
        if runs is None:
            return Unknown()
        if set(self.sign * runs.means) == {0, 1}:
            return Proportions(Bernoulli.largest_sd, 1)
        return _estimated(model, runs)

    def _of_shares(self, model: LinearModel, runs: Runs, size: int, doubts: list[str]) -> Noise:
        """They get the variance at p = ½, the largest, since a guarantee is for every θ."""
        largest = Bernoulli.largest_sd / math.sqrt(size)
        if isinstance(self.sd, float):
            if self.sd > _IMPLAUSIBLE * largest:
                doubts.append(
                    f"noise_sd is for one run, which is a share out of {size:,} trials. Such a "
                    f"share has an sd of at most {largest:.3g}, so {self.sd:g} asks for "
                    f"{(self.sd / largest) ** 2:,.0f} times the runs. If it is the sd of one "
                    "trial, leave noise_sd (--noise-sd) out."
                )
            return Proportions(self.sd, size)
        if size == 1 and set(self.sign * runs.means) == {0, 1}:
            return Proportions(largest, size)
        if not (df := Scatter.between(model.problem, model.regression(runs)).df):
            doubts.append(_NO_DISPERSION.format("trials"))
            return Proportions(largest, size)
        totals = replace(runs, counts=size * runs.counts, sums=size * runs.sums)
        glm = _glm(model, Rates("binomial", 1, self.sign), totals)
        dispersion = float(np.sum(glm.pearson_residuals**2)) / df
        return Proportions(largest * math.sqrt(max(dispersion, 1)), size, float(df), dispersion)


def _run_size(trials: Floats) -> int:
    return max(1, round(trials.mean()))


def _estimated(model: LinearModel, runs: Runs) -> Noise:
    scatter = Scatter.between(model.problem, model.regression(runs))
    if not scatter.df:
        raise ValueError(
            f"The pilot is too small to fit: {len(runs.sums)} runs with an outcome leave nothing "
            f"to estimate the noise from, after {len(runs.sums)} parameters. Add runs, use a "
            "smaller formula, or give noise_sd (--noise-sd)."
        )
    if scatter.ratio <= 1e-12 * np.abs(runs.sums).max():
        raise ValueError(
            "The model fits the pilot exactly, so the noise is unknown. Give noise_sd (--noise-sd)."
        )
    return Estimated(scatter.ratio, float(scatter.df))


def _glm(model: LinearModel, rates: Rates, runs: Runs) -> RateFit:
    """The plain maximum-likelihood fit, with no events added."""
    glm = replace(model, problem=with_noise(model.problem, rates)).regression(runs, 0).glm
    assert glm is not None
    return glm


def _with_dispersion(
    rates: Rates, model: LinearModel, runs: Runs, settings: Settings, doubts: list[str]
) -> Rates:
    """By Pearson's χ² on the rows that can vary. It is never taken to be below 1."""
    glm = _glm(model, rates, runs)
    if not (varies := ~glm.separated).all():
        made = settings.labels[settings.of_model[runs.indices]]
        kinds = {"no events": glm.events == 0, "only successes": glm.events > 0}
        extremes = " and ".join(
            f"{extreme} at {listed(list(dict.fromkeys(where)), '; ', most=_MOST_NAMED)}"
            for extreme, rows in kinds.items()
            if len(where := made[rows & ~varies])
        )
        doubts.append(
            f"The pilot has {extremes}, so the GLM is separated and a coefficient is infinite. "
            "Intervals and plans allow for that, and simulations take a rate that is half an event "
            "from the edge."
        )
    is_binomial = rates.name == "binomial"
    if is_binomial and (glm.runs == 1).all():  # one trial cannot vary by more
        return rates
    if (df := int(varies.sum()) - (rank_of(glm.rows[varies]) if varies.any() else 0)) < 1:
        doubts.append(_NO_DISPERSION.format("trials" if is_binomial else "events"))
        return replace(rates, seen_dispersion=1.0)
    seen = float(np.sum(glm.pearson_residuals[varies] ** 2)) / df
    return replace(rates, dispersion=max(seen, 1.0), df=float(df), seen_dispersion=seen)

"""From a table's outcomes to its noise and its fit, under the options that describe them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from designs import Floats, Ints, as_positive, as_vector
from linbai.formulas.settings import setting_labels
from linbai.inference.fit import covers
from linbai.studies.counts import Counts
from linbai.studies.noise import Noise, noise_of
from linbai.studies.noise_per_setting import estimated_sds, given_sds
from linbai.studies.nuisance import as_names
from linbai.studies.pilot import Pilot
from linbai.tables.cells import Table
from theory.outcomes.rates import checked_family

NO_FITTED_MEANS = "The pilot gives no fitted means"


class Rows(NamedTuple):
    """A table's distinct settings, and which of them are its rows, its runs and its arms."""

    table: Table
    distinct: pd.DataFrame
    of_rows: Ints
    of_runs: Ints
    of_arms: Ints
    of_listed: Ints  # the arms, before any were forbidden


class Fitted(NamedTuple):
    """The noise, the pilot weighed by it, and the counts behind that if there is a family."""

    noise: Noise
    pilot: Pilot | None
    counts: Counts | None = None

    @property
    def dispersion(self) -> float:
        """A family's, which is never taken to be below 1."""
        return max(self.noise.dispersion or 1.0, 1.0) if self.counts else 1.0

    def named_fit(self, names: list[str], outcome: str) -> Any:
        """statsmodels' results, if there is a pilot."""
        if self.counts:
            return self.counts.named_fit(names, outcome, self.dispersion)
        return self.pilot and self.pilot.named_fit(names, outcome)


@dataclass(frozen=True, eq=False)
class NoiseOptions:
    """`from_table`'s ``noise_sd``, ``noise_by`` and ``family``, of which at most one is given."""

    sd: float | str | Floats | None
    by: list[str]
    family: str | None

    @classmethod
    def checked(cls, sd: Any, by: Any, family: Any) -> Self:
        """From what the caller gave."""
        if pd.api.types.is_list_like(sd):
            sd = as_vector("noise_sd", sd, len(sd), "setting, in order of appearance")
        elif not (sd is None or isinstance(sd, str)):
            sd = as_positive("noise_sd", sd)
        options = cls(sd, as_names("noise_by", by), checked_family(family))
        given = {"noise_sd": sd is not None, "noise_by": options.by, "family": options.family}
        if len(named := [name for name, value in given.items() if value]) > 1:
            raise ValueError(
                f"{named[0]} and {named[1]} each say what the noise is, so give only one of them."
            )
        return options

    @property
    def needs_outcomes(self) -> bool:
        """Whether the outcome that a formula names must be in the table."""
        return self.sd is None

    def fitted(
        self, pilot: Pilot | None, trials: Floats | None, rows: Rows, doubts: list[str]
    ) -> Fitted:
        """``pilot`` has equal weights, and ``trials`` are those of its runs, if it has such."""
        if self.family:
            if pilot is None or trials is None:
                return Fitted(Noise(None, None, 1), None)
            counts = Counts(self.family, replace(pilot, weights=trials))
            return Fitted(counts.noise(doubts), counts.working(), counts)
        if self.by or isinstance(self.sd, str | np.ndarray):
            if trials is not None:
                raise ValueError(
                    "The noise of a proportion follows from its rate. For that, give "
                    "family='binomial' (--family binomial) in place of a noise for each setting."
                )
            return self._per_setting(pilot, rows, doubts)
        size = None
        if pilot and trials is not None:
            size = max(1, round(trials.mean()))
            pilot = replace(pilot, weights=trials / size)
        return Fitted(noise_of(pilot, self.sd, size, doubts), pilot)

    def _per_setting(self, pilot: Pilot | None, rows: Rows, doubts: list[str]) -> Fitted:
        if self.sd is None:
            levels = rows.distinct[self.by]
            sds, dfs = estimated_sds(pilot, levels, rows.of_runs, rows.of_arms, doubts)
            noise = Noise(sds[rows.of_arms], dfs[rows.of_arms])
        else:
            labels = list(setting_labels(rows.distinct))
            arms = rows.of_arms if isinstance(self.sd, str) else rows.of_listed
            sds = given_sds(self.sd, rows.table, rows.of_rows, arms, labels)
            noise = Noise(sds[rows.of_arms])
        weights = (sds[rows.of_arms].max() / sds[rows.of_runs]) ** 2
        return Fitted(noise, pilot and replace(pilot, weights=weights))


def fitted_theta(
    pilot: Pilot, rows: Floats, labels: np.ndarray, doubts: list[str], optional: bool
) -> Floats | None:
    """The fitted θ, if the pilot determines the mean of all these rows."""
    fit = pilot.fit()
    unknown = ~covers(fit, rows)
    if not unknown.any():
        return fit.theta
    cause = f"it cannot estimate the mean of {labels[unknown.argmax()]}"
    if not optional:
        raise ValueError(
            f"The pilot is too small to fit: {cause}. Add runs, use a smaller formula"
            f"{' or fewer blocks and covariates' if pilot.blocks.size else ''}, or give noise_sd "
            "(--noise-sd) to plan without a fit."
        )
    doubts.append(f"{NO_FITTED_MEANS}, because {cause}.")
    return None

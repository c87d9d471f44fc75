"""A pilot of events among trials or in some exposure, and its GLM."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from designs import Floats, rank_of
from linbai.formulas.settings import setting_labels
from linbai.inference.glm import HALF_EVENT, RateFit, fit_rates, glm_results
from linbai.studies.noise import Noise
from linbai.studies.pilot import Pilot
from linbai.support.text import listed
from theory.outcomes.rates import FAMILIES, Rates

_MOST_NAMED = 4


@dataclass(frozen=True, eq=False)
class Counts:
    """``table`` has each row's observed rate as its outcome, and its runs as its weight."""

    family: str
    table: Pilot

    @property
    def events(self) -> Floats:
        """On each row."""
        return (self.table.outcomes * self.table.weights).round()

    @cached_property
    def likeliest(self) -> RateFit:
        """The maximum-likelihood fit, whose rates may be exactly 0 or 1."""
        return self.fit(0.0)

    def fit(self, added: float) -> RateFit:
        """The GLM, with its blocks and covariates, after adding so many events per parameter."""
        columns = np.hstack([self.table.features, self.table.blocks])
        return fit_rates(self._model, columns, self.events, self.table.weights, added)

    def working(self, added: float | None = None) -> Pilot:
        """The pilot on the scale of the link, where its least squares is the GLM's fit.

        By default nothing is added, unless the fit would then be infinite.
        """
        if added is None and self.likeliest.separated.any():
            added = HALF_EVENT
        fit = self.fit(added) if added else self.likeliest
        return replace(self.table, outcomes=fit.responses, weights=fit.weights)

    def noise(self, doubts: list[str]) -> Noise:
        """The dispersion, by Pearson's χ² on the rows that can vary."""
        fit, varies = self.likeliest, ~self.likeliest.separated
        if not varies.all():
            extremes = " and ".join(
                f"{extreme} at {listed(list(dict.fromkeys(where)), '; ', most=_MOST_NAMED)}"
                for extreme, rows in [
                    ("no events", self.events == 0),
                    ("only successes", self.events > 0),
                ]
                if len(where := setting_labels(self.table.settings[rows & ~varies]))
            )
            doubts.append(
                f"The pilot has {extremes}, so the GLM is separated and a coefficient is "
                "infinite. Intervals and plans allow for that, and simulations take a rate that is "
                "half an event from the edge."
            )
        if self.family == "binomial" and (fit.runs == 1).all():  # one trial cannot vary by more
            return Noise(None, None, 1)
        df = int(varies.sum()) - (rank_of(fit.rows[varies]) if varies.any() else 0)
        if df < 1:
            doubts.append(
                "These totals leave nothing to estimate the dispersion from, so it is taken as 1: "
                f"the {'trials' if self.family == 'binomial' else 'events'} are assumed to be "
                "independent. To check that, give a row for each day or batch."
            )
            return Noise(None, None, 1, 1.0)
        return Noise(None, df, 1, float(np.sum(self.pearson_residuals()[varies] ** 2)) / df)

    def pearson_residuals(self) -> Floats:
        """Each row's, at a dispersion of 1."""
        fit = self.likeliest
        return (fit.events - fit.runs * fit.fitted) / np.sqrt(fit.weights)

    def named_fit(self, names: list[str], outcome: str, dispersion: float) -> Any:
        """statsmodels' results in the user's own columns, for reading."""
        events = pd.Series(self.events, name=outcome)
        columns = self.table.named_columns(names)
        return glm_results(self._model, columns, events, self.table.weights, scale=dispersion)

    @property
    def _model(self) -> Rates:
        return FAMILIES[self.family]()

"""Noise that follows from the rates of a generalised linear model."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from designs import MAX_RUNS, Floats
from theory.noise.base import RANGE_SHARE, Evidence, Linearised, Noise
from theory.noise.bounded import Bounded
from theory.noise.known import Known
from theory.outcomes.rates import FAMILIES, Family
from theory.text import number

_LEAST_SD_RATIO = 1e-5  # an arm whose rate is all but 0 counts as no more precise than this


@dataclass(frozen=True, eq=False)
class Rates(Noise):
    """Events among trials or in some exposure. ``df`` is that of an estimated ``dispersion``."""

    name: str
    dispersion: float = 1.0
    sign: int = 1
    df: float | None = None
    seen_dispersion: float | None = None

    sd = None
    trials_per_run = 1
    is_upper_bound: ClassVar[bool] = True
    follows_means: ClassVar[bool] = True

    def describe(self) -> str:
        return (
            f"independent {self.name} counts with a {self.family.link_name} link and dispersion "
            f"{number(self.dispersion, 3)}{self._allowance()}, by a normal approximation"
        )

    def linearise(self, evidence: Evidence, delta: float | None) -> Linearised:
        """The tangent at the fitted rates, on which least squares gives the GLM's own fit.

        With ``delta``, each arm has the variance of its noisiest plausible rate.
        """
        (runs, rewards), family = evidence.totals(), self.family
        if not runs.any():
            return Linearised(Known(1.0))
        tail = (delta or RANGE_SHARE) / len(runs)
        if evidence.is_saturated:
            # Least squares then ignores the variances, so those of a wide range always serve.
            events, runs = self.sign * rewards / self.dispersion, runs / self.dispersion
            return Linearised(Bounded(self.sds(family.noisiest(events, runs, tail))))
        fitted, variances = evidence.rates()
        rates = self.noisiest(fitted[0], variances, tail) if delta else fitted[0]
        return Linearised(Bounded(self.sds(rates)), fitted)

    def sds(self, rates: Floats) -> Floats:
        """Of one run at each of the arms' rates."""
        sds = np.sqrt(self.dispersion * self.family.variance(rates))
        return np.maximum(sds, _LEAST_SD_RATIO * sds.max())

    def noisiest(self, rates: Floats, link_variances: Floats, tail: float) -> Floats:
        """An exact bound for each rate, as if it came from the runs that its variance is worth."""
        spread = self.dispersion * np.maximum(link_variances, 1e-15)
        runs = 1 / (spread * self.family.variance(rates))
        return self.family.noisiest(runs * rates, runs, tail)

    def cautious(self, tail: float) -> Noise:
        """An estimated dispersion is raised as far as Student's t exceeds the normal there."""
        ratio = self.critical(tail) / -special.ndtri(tail)
        return replace(self, dispersion=self.dispersion * ratio**2, df=None)

    def opening_runs(self, eps: float) -> float:
        """A yes/no outcome says little, and with under 3/eps runs not even a rate of 0 is known."""
        usual = 100 if self.name == "binomial" else super().opening_runs(eps)
        return max(usual, 3 / eps) if eps else usual

    @property
    def family(self) -> Family:
        return FAMILIES[self.name](self.dispersion, self.sign)

    @property
    def outcome_model(self) -> Family:
        return self.family

    def objection(self, outcome: float, trials: float) -> str | None:
        is_binomial = self.name == "binomial"
        if outcome < 0 or outcome % 1:
            return f"{outcome:g} is not a count. Give the number of events, not a rate."
        if not 0 < trials <= MAX_RUNS or (is_binomial and trials % 1):
            return f"it cannot have had {trials:g} trials."
        if is_binomial and outcome > trials:
            return f"it has more successes ({outcome:,.0f}) than trials ({trials:,.0f})."
        return None

    def options(self) -> dict[str, Any]:
        given = {"noise_df": self.df, "dispersion": self.dispersion, "sign": self.sign}
        usual = {"noise_df": None, "dispersion": 1, "sign": 1}
        return {"family": self.name} | {k: v for k, v in given.items() if v != usual[k]}

    def summary(self) -> str:
        kind, seen = f"{self.name} with a {self.family.link_name} link", self.seen_dispersion
        if self.df is None or seen is None:
            return f"{kind}, dispersion taken as {number(self.dispersion, 3)}"
        raised = ", and taken as 1" if seen < 1 else ""
        return f"{kind}, dispersion {number(seen, 3)} ({self._origin()}{raised})"

    def condition(self) -> str:
        return f"the {self.name} counts are near enough to normal"

"""Rates fitted as a generalised linear model, by statsmodels."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from designs import Floats, Information, orthonormal_columns, squared_norms
from theory.outcomes.rates import Binomial, Family

HALF_EVENT = 0.5  # added for each parameter, it keeps every fitted rate off 0 and 1
_VANISHING = 1e-7  # a row's fitted variance below this may be on its way to 0


@dataclass(frozen=True, eq=False)
class RateFit:
    """The fitted rate of each row, and what least squares needs to give the same fit."""

    family: Family
    rows: Floats
    events: Floats
    runs: Floats
    fitted: Floats

    @property
    def weights(self) -> Floats:
        """Each row's precision on the scale of the link, at a dispersion of 1."""
        return self.runs * self.family.variance(self.fitted)

    @property
    def responses(self) -> Floats:
        """Each row's outcome, carried to that scale along the tangent."""
        return (
            self.family.link(self.fitted) + (self.events - self.runs * self.fitted) / self.weights
        )

    @property
    def separated(self) -> np.ndarray:
        """The rows whose rate is fitted as exactly 0 or 1, which takes an infinite θ."""
        rest = self.rows[self.weights > _VANISHING]
        return ~Information.of(rest, np.ones(len(rest))).covers(self.rows)

    @property
    def pearson_residuals(self) -> Floats:
        """Each row's, at a dispersion of 1."""
        return (self.events - self.runs * self.fitted) / np.sqrt(self.weights)


def fit_rates(
    family: Family, rows: Floats, events: Floats, runs: Floats, added: float | None = None
) -> RateFit:
    """Maximum likelihood, after adding so many events for each parameter, shared by leverage.

    With a free rate for each row, ½ gives Haldane's estimate and 1 gives Agresti and Caffo's. By
    default nothing is added, unless the fit would then be infinite.
    """
    if added is None:
        fit = fit_rates(family, rows, events, runs, 0.0)
        return fit_rates(family, rows, events, runs, HALF_EVENT) if fit.separated.any() else fit
    columns = orthonormal_columns(rows)
    if not columns.shape[1]:
        return RateFit(family, rows, events, runs, family.rates(np.zeros(len(rows))))
    if added:
        leverage = squared_norms(np.linalg.qr(columns * np.sqrt(runs)[:, None])[0])
        events, runs = family.smoothed(events, runs, added * leverage)
    fitted = glm_results(family, columns, events, runs).fittedvalues
    with np.errstate(divide="ignore"):
        return RateFit(family, rows, events, runs, family.rates(family.link(np.asarray(fitted))))


def glm_results(family: Family, columns: Any, events: Any, runs: Floats, **options: Any) -> Any:
    """statsmodels' own fit. Its response is the rate, with the runs as weights."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    kind = families.Binomial() if isinstance(family, Binomial) else families.Poisson()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # separation, and no residual, which callers handle
        if not np.any(events):  # its starting rates would be 0
            options["start_params"] = np.zeros(columns.shape[1])
        return GLM(events / runs, columns, kind, var_weights=runs).fit(tol=1e-10, **options)

"""Rates fitted as a generalised linear model."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import cho_solve

from designs import Floats, Information, orthonormal_columns, squared_norms
from theory.outcomes.rates import Binomial, Family

HALF_EVENT = 0.5  # added for each parameter, it keeps every fitted rate off 0 and 1
_VANISHING = 1e-7  # a row's fitted variance below this may be on its way to 0
_MOST_STEPS, _GAIN = 500, 1e-10  # Newton's, and the rise in log-likelihood at which they stop
_UNMET = 1e-7  # of the events: what the score equations may be out by
_LEAST_VARIANCE, _WILD_LINK = 1e-16, 30.0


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
        floor = 2 * self.runs * self.family.rates(np.array(-np.inf))
        rest = self.rows[self.weights > np.maximum(_VANISHING, floor)]
        return ~Information.of(rest, np.ones(len(rest))).covers(self.rows)

    @property
    def pearson_residuals(self) -> Floats:
        """Each row's, at a dispersion of 1."""
        return (self.events - self.runs * self.fitted) / np.sqrt(self.weights)

    @property
    def deviances(self) -> Floats:
        """Each row's."""
        expected = self.runs * self.fitted
        halves = special.kl_div(self.events, expected)
        if isinstance(self.family, Binomial):
            halves += special.kl_div(self.runs - self.events, self.runs - expected)
        return 2 * halves.clip(0)


def fit_rates(
    family: Family, rows: Floats, events: Floats, runs: Floats, added: float | None = None
) -> RateFit:
    """Maximum likelihood, after adding so many events for each parameter, shared by leverage.

    Where a row is expected to have next to none, that is Firth's leverage at the fitted weights,
    since an event there could bend the whole curve.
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
        weights, has_extremes = runs, not family.variance(events / runs).all()
        if has_extremes and len(rows) > columns.shape[1]:
            rates = family.inverse(columns @ most_likely(family, columns, events, runs))
            expected = runs * family.variance(rates)
            weights = expected if expected.min() < HALF_EVENT else runs
        leverage = squared_norms(np.linalg.qr(columns * np.sqrt(weights)[:, None])[0])
        events, runs = family.smoothed(events, runs, added * leverage)
    links = columns @ most_likely(family, columns, events, runs)
    return RateFit(family, rows, events, runs, family.rates(links))


def most_likely(family: Family, columns: Floats, events: Floats, runs: Floats) -> Floats:
    """θ for orthonormal columns, by Newton steps that each raise the likelihood.

    It is accepted only if it solves the score equations: along every column, the fitted events
    must sum to those seen. Plain reweighting can diverge and still meet its own stopping rule.
    """

    def surplus(links: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return events - runs * family.inverse(links).clip(max=1e100)

    start = np.divide(*family.smoothed(events, runs, np.array(HALF_EVENT)))
    root = np.sqrt(runs * family.variance(start))
    theta = np.linalg.lstsq(columns * root[:, None], family.link(start) * root)[0]
    theta /= max(1, (columns @ theta).max() / _WILD_LINK)
    for _ in range(_MOST_STEPS):
        links = columns @ theta
        root = np.sqrt(runs * family.variance(family.inverse(links)).clip(_LEAST_VARIANCE))
        upper, score = np.linalg.qr(columns * root[:, None], mode="r"), surplus(links) @ columns
        step = cho_solve((upper, False), score, check_finite=False)
        # A step is safe if it moves no link by more than 1, or if the likelihood is still rising.
        while np.abs(moves := columns @ step).max() > 1 and surplus(links + moves) @ moves < 0:
            step /= 2
        theta += step
        if score @ step < _GAIN:
            break
    unmet = np.abs(surplus(columns @ theta) @ columns).max() / np.abs(columns).max()
    if not unmet <= _UNMET * (1 + events.sum()):
        raise ValueError(
            f"The {type(family).__name__.lower()} fit does not converge: the events that it "
            f"expects are {unmet:.3g} from those seen. Use a smaller formula, or C(...) for a "
            "number whose rates follow no curve."
        )
    return theta


def glm_results(family: Family, columns: Any, events: Any, runs: Floats) -> Any:
    """statsmodels' results at that fit. Its response is the rate, with the runs as weights."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    from linbai.models.glm_links import Log, Logit

    kind = families.Binomial(Logit()) if isinstance(family, Binomial) else families.Poisson(Log())
    rows = np.asarray(columns, float)
    basis = orthonormal_columns(rows)
    links = basis @ most_likely(family, basis, np.asarray(events), runs)
    start = Information.of(rows, np.ones(len(rows))).coefficients(rows, links)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # separation, and no residual, which callers handle
        model = GLM(events / runs, columns, kind, var_weights=runs)
        return model.fit(start, maxiter=1, scale=family.dispersion)

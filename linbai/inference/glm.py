"""Rates fitted as a generalised linear model, by statsmodels."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from designs import Floats, Information, orthonormal_columns, squared_norms
from linbai.inference.rows import within_blocks
from linbai.protocol import Observation
from theory.outcomes.rates import Binomial, Rates
from theory.problem import Problem, rates_of

HALF_EVENT = 0.5  # added for each parameter, it keeps every fitted rate off 0 and 1
_VANISHING = 1e-7  # a row's fitted variance below this may be on its way to 0


@dataclass(frozen=True, eq=False)
class RateFit:
    """The fitted rate of each row, and what least squares needs to give the same fit."""

    model: Rates
    rows: Floats
    events: Floats
    runs: Floats
    fitted: Floats

    @property
    def weights(self) -> Floats:
        """Each row's precision on the scale of the link, at a dispersion of 1."""
        return self.runs * self.model.variance(self.fitted)

    @property
    def responses(self) -> Floats:
        """Each row's outcome, carried to that scale along the tangent."""
        return self.model.link(self.fitted) + (self.events - self.runs * self.fitted) / self.weights

    @property
    def separated(self) -> np.ndarray:
        """The rows whose rate is fitted as exactly 0 or 1, which takes an infinite θ."""
        rest = self.rows[self.weights > _VANISHING]
        return ~Information.of(rest, np.ones(len(rest))).covers(self.rows)

    def theta(self) -> Floats:
        """One θ that gives the fitted rates."""
        ones = np.ones(len(self.rows))
        return Information.of(self.rows, ones).coefficients(self.rows, self.model.link(self.fitted))


def fit_rates(
    model: Rates, rows: Floats, events: Floats, runs: Floats, added: float = 0.0
) -> RateFit:
    """Maximum likelihood, after adding so many events for each parameter, shared by leverage.

    With a free rate for each row, ½ gives Haldane's estimate and 1 gives Agresti and Caffo's.
    """
    columns = orthonormal_columns(rows)
    if not columns.shape[1]:
        return RateFit(model, rows, events, runs, model.rates(np.zeros(len(rows))))
    if added:
        leverage = squared_norms(np.linalg.qr(columns * np.sqrt(runs)[:, None])[0])
        events, runs = model.smoothed(events, runs, added * leverage)
    fitted = glm_results(model, columns, events, runs).fittedvalues
    with np.errstate(divide="ignore"):
        return RateFit(model, rows, events, runs, model.rates(model.link(np.asarray(fitted))))


def glm_results(model: Rates, columns: Any, events: Any, runs: Floats, **options: Any) -> Any:
    """statsmodels' own fit. Its response is the rate, with the runs as weights."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    family = families.Binomial() if _is_binomial(model) else families.Poisson()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # separation, and no residual, which callers handle
        if not np.any(events):  # its starting rates would be 0
            options["start_params"] = np.zeros(columns.shape[1])
        return GLM(events / runs, columns, family, var_weights=runs).fit(tol=1e-10, **options)


def link_scale_rows(problem: Problem, data: Observation) -> tuple[Floats, Floats, Floats]:
    """As `weighted_rows`, for the GLM of a problem with a family. Blocks act on the link."""
    model, seen = rates_of(problem), data.counts > 0
    assert model is not None
    rows = columns = problem.arms[data.indices[seen]]
    if data.blocks is not None:
        blocks = data.blocks[seen]
        columns = np.hstack([rows, blocks[:, None] == np.unique(blocks[blocks >= 0])])
    if not len(rows):
        return rows, np.zeros(0), np.zeros(0)
    counts = model.sign * data.sums[seen], data.counts[seen].astype(float)
    fit = fit_rates(model, columns, *counts)
    if fit.separated.any():
        fit = fit_rates(model, columns, *counts, HALF_EVENT)
    weights, both = fit.weights / model.dispersion, np.column_stack([rows, fit.responses])
    if data.blocks is not None:
        both = within_blocks(both, weights, blocks)
    return both[:, :-1], weights, both[:, -1] * weights


def _is_binomial(model: Rates) -> bool:
    return isinstance(model, Binomial)

"""The linear problem, with stated sds, that stands in for any other given the runs so far."""

import sys
from dataclasses import dataclass

import numpy as np

from designs import Floats, squared_norms
from linbai.models.fit import Fit, covers, fit_runs, standardise
from linbai.models.glm import HALF_EVENT
from linbai.models.runs import Runs
from linbai.models.scatter import scatter_of
from theory import Problem, is_saturated
from theory.problem import rate_rows
from theory.tangent import tangent


def linearised(problem: Problem, runs: Runs, delta: float | None = None) -> Problem:
    """Least squares on the result gives the problem's own fit. See `Noise.linearise`."""
    return tangent(problem, problem.noise.linearise(_Evidence(problem, runs), delta), offsets=True)


def fitted_rates(problem: Problem, fit: Fit, rows: Floats) -> tuple[Floats, Floats]:
    """From a GLM: each row's rate, and the variance of its link at a dispersion of 1.

    A row that the fit does not cover gets the average of the arms that it does, and inf.
    """
    family, known = problem.noise.family, covers(fit, rows)
    assert family is not None
    rates = family.rates(fit.estimate(rows).mean)
    if not known.all():
        rates[~known] = np.nanmean(family.rates(fit.estimate(problem.arms).mean))
    return rates, np.where(known, squared_norms(standardise(fit, rows)[0]), np.inf)


@dataclass(frozen=True)
class _Evidence:
    """`theory.noise.base.Evidence`, from some runs."""

    problem: Problem
    runs: Runs

    @property
    def is_saturated(self) -> bool:
        return is_saturated(self.problem)

    def totals(self) -> tuple[Floats, Floats]:
        return self.runs.totals(self.problem.n_arms)

    def rough_sd(self) -> float:
        if not len(means := self.runs.with_results().means):
            return 1.0
        # Before there is a residual, the differences themselves are the most that could be noise.
        sd = scatter_of(self.problem, self.runs).ratio * self.problem.noise_unit or means.std()
        rounding = 4 * sys.float_info.epsilon * np.abs(means).max()
        return float(max(sd, rounding)) or 1.0

    def rates(self) -> tuple[tuple[Floats, Floats], Floats]:
        problem = self.problem
        fit = fit_runs(problem, self.runs, added=HALF_EVENT)
        at_arms, variances = fitted_rates(problem, fit, problem.arms)
        return (at_arms, fitted_rates(problem, fit, rate_rows(problem))[0]), variances

"""The linear problem that stands in for one with a family, given the data so far."""

import numpy as np
from scipy import stats

from designs import Floats, Information, squared_norms
from linbai.inference.glm import HALF_EVENT, fit_rates
from linbai.inference.pool import Pool
from theory.outcomes.rates import Rates
from theory.problem import Problem, altered, is_saturated, rates_of, single_df
from theory.tangent import tangent, with_variances

RANGE_SHARE = 0.1  # of δ, for the range of the rates on which a variance rests


def local_problem(problem: Problem, pool: Pool, delta: float | None = None) -> Problem:
    """The tangent at the fitted rates, on which least squares gives the GLM's own fit.

    With ``delta``, each arm has the variance of its noisiest plausible rate, and that share of δ is
    the chance that any is too low. A problem without a family is returned as it is.
    """
    if (model := rates_of(problem)) is None:
        return problem
    seen, events, runs = pool.counts > 0, model.sign * pool.sums, pool.counts.astype(float)
    if not seen.any():
        return altered(problem, family=None, dispersion=1.0, sign=1, noise_sd=1.0, noise_df=None)
    tail = RANGE_SHARE * (delta or 1) / problem.n_arms
    if is_saturated(problem):
        # Least squares then ignores the variances, so those of a wide range serve every purpose.
        rates = model.noisiest(events / model.dispersion, runs / model.dispersion, tail)
        return altered(tangent(problem, rates, rates), noise_df=None)

    fit = fit_rates(model, problem.arms[seen], events[seen], runs[seen], HALF_EVENT)
    theta, information = fit.theta(), Information.of(fit.rows, fit.weights)
    at_arms, at_targets = (
        np.where(information.covers(rows), model.rates(rows @ theta), fit.fitted.mean())
        for rows in (problem.arms, problem.targets)
    )
    local = altered(tangent(problem, at_arms, at_targets, offsets=True), noise_df=None)
    if delta is None:
        return local
    rates = noisiest_rates(model, at_arms, link_variances(information, problem.arms), tail)
    return with_variances(local, model.dispersion * model.variance(rates))


def link_variances(information: Information, rows: Floats) -> Floats:
    """Of each row's fitted link, at a dispersion of 1; inf where the data have none."""
    return np.where(information.covers(rows), squared_norms(information.standardise(rows)), np.inf)


def noisiest_rates(model: Rates, rates: Floats, variances: Floats, tail: float) -> Floats:
    """An exact bound for each rate, as if it came from the runs that its variance is worth."""
    runs = 1 / (model.dispersion * np.maximum(variances, 1e-15) * model.variance(rates))
    return model.noisiest(runs * rates, runs, tail)


def with_cautious_dispersion(problem: Problem, tail: float) -> Problem:
    """An estimated dispersion, raised as far as Student's t exceeds the normal at this tail."""
    if not (problem.family and (df := single_df(problem))):
        return problem
    ratio = stats.t.isf(tail, df) / stats.norm.isf(tail)
    return altered(problem, dispersion=problem.dispersion * ratio**2, noise_df=None)

"""How much each setting's runs scatter: about its own mean, or about the formula."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designs import Floats, Information, Ints, squared_norms
from linbai.models.covariance import Effects, decorrelated
from linbai.models.regression import Regression
from linbai.models.runs import Runs
from linbai.models.scatter import Scatter
from theory import Problem, run_scales

_MOST_ENTRIES = 5_000_000  # entries × effects; with more, the first entries say enough
_ROUNDING = 1e-13  # of a response, which is all that an exact fit leaves


class Residuals(NamedTuple):
    """For each arm: a sum of squares over its stated variance, and its degrees of freedom."""

    squares: Floats
    dfs: Floats

    @property
    def total(self) -> Scatter:
        """Over all the arms."""
        return Scatter(float(self.squares.sum()), round(float(self.dfs.sum()), 9))


def about_own_means(problem: Problem, entries: Regression, runs: Runs) -> Residuals:
    """Pure error, which no lack of fit can enter. ``runs`` are those of the entries."""
    counts = [len(np.unique(own.loadings)) for own in entries.effects if own.loadings.ndim == 1]
    fewer = min(len(np.unique(runs.indices)), max(counts, default=1))
    if len(runs.indices) > (most := _MOST_ENTRIES // max(fewer, 1)):
        first = np.arange(len(runs.indices)) < most
        return about_own_means(problem, _part(entries, first), runs.part(first))
    arms, weights = runs.indices, entries.weights
    # The first grouping is taken out in closed form, so it should be the one with most groups.
    own = Effects(arms, np.inf)
    effects = [*entries.effects, own] if fewer < max(counts, default=0) else [own, *entries.effects]
    left, taken = decorrelated(entries.responses[:, None], weights, effects)
    shares = 1 - weights / np.bincount(arms, weights)[arms]
    return _by_arm(problem, entries, runs, left[:, 0], shares, len(arms) - taken)


def about_formula(problem: Problem, entries: Regression, runs: Runs) -> Residuals:
    """They hold any lack of fit too."""
    whole = replace(entries, summary=None).independent()
    root, information = np.sqrt(whole.weights), Information.of(whole.rows, whole.weights)
    points = information.standardise(whole.rows) * root[:, None]
    left = whole.responses - points @ ((whole.responses * root) @ points) / root
    df = len(left) - information.rank - whole.df_taken
    return _by_arm(problem, entries, runs, left, 1 - squared_norms(points), df)


def excess_kurtosis(entries: Regression, runs: Runs) -> Floats:
    """That of each entry's events under its family, which makes a square less sure than a χ²."""
    if entries.glm is None:
        return np.zeros(len(runs.indices))
    variances = entries.glm.family.variance(entries.glm.fitted)
    is_bounded = entries.glm.family.possible_means[1] < np.inf
    return np.maximum((1 - 6 * variances * is_bounded) / entries.weights, 0)


def _by_arm(
    problem: Problem, entries: Regression, runs: Runs, left: Floats, shares: Floats, df: int
) -> Residuals:
    left = np.where(np.abs(left) <= _ROUNDING * np.abs(entries.responses), 0, left)
    squares, shares = entries.weights * (left / entries.sd) ** 2, shares.clip(0)
    dfs = shares * (max(df, 0) / shares.sum() if shares.sum() > 1e-9 else 0)
    within, repeats = runs.within_entries()
    if entries.glm is None:
        within = within * (run_scales(problem, runs.indices) / entries.sd) ** 2
        worth = np.ones(len(left))
    elif entries.glm.family.possible_means[1] < np.inf:  # one trial cannot vary by more
        within, repeats = 0 * within, 0 * repeats
        worth = (runs.counts > 1) * 2 / (2 + excess_kurtosis(entries, runs))
    else:
        rates = entries.weights / runs.counts
        within, repeats = (own * 2 / (2 + 1 / rates) for own in (within / rates, repeats))
        within, worth = within / entries.sd**2, 2 / (2 + excess_kurtosis(entries, runs))
    parts = (worth * squares * (dfs > 0) + within, worth * dfs + repeats)
    return Residuals(*(np.bincount(runs.indices, own, problem.n_arms) * 1.0 for own in parts))


def _part(entries: Regression, kept: np.ndarray | Ints) -> Regression:
    glm = entries.glm and replace(entries.glm, fitted=entries.glm.fitted[kept])
    return replace(entries.part(kept), glm=glm)

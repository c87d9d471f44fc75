"""What residuals say of the noise."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designs import Floats
from linbai.models.fit import Fit, fit_regression, residuals
from linbai.models.regression import Regression
from linbai.models.runs import Runs
from linbai.models.terms import Term
from theory import Problem, run_scales


class Scatter(NamedTuple):
    """A residual sum of squares, in units of the problem's noise, and its degrees of freedom."""

    squares: float = 0.0
    df: float = 0.0

    @classmethod
    def total(cls, parts: Iterable["Scatter"]) -> "Scatter":
        """Of independent parts."""
        return cls(*map(sum, zip(cls(), *parts, strict=True)))

    @classmethod
    def between(cls, problem: Problem, entries: Regression, fit: Fit | None = None) -> "Scatter":
        """That of the entries' averages about their own ``fit``."""
        whole = entries.independent()
        fit = fit or fit_regression(problem, whole)
        df = len(whole.rows) - fit.rank - whole.df_taken
        return cls(
            float(whole.weights @ (residuals(fit, whole) / whole.sd) ** 2) if df else 0.0, df
        )

    @property
    def ratio(self) -> float:
        """The noise sd that it shows, over the problem's own; 0 if it shows none."""
        return math.sqrt(self.squares / self.df) if self.df else 0.0


def scatter_of(
    problem: Problem, runs: Runs, nuisance: Sequence[Term] = (), *, fit: Fit | None = None
) -> Scatter:
    """The scatter about the runs' own ``fit``, between entries and within them."""
    between = Scatter.between(problem, Regression.of(problem, runs, nuisance), fit)
    squares, repeats = runs.within_entries()
    sds = problem.noise_unit / run_scales(problem, runs.indices)
    return Scatter.total([between, Scatter(float(np.sum(squares / sds / sds)), repeats.sum())])


def scatter_by_estimate(problem: Problem, batch: Runs) -> Floats:
    """Over (squares or df, estimate of the noise): each group's scatter about its own fit."""
    found, groups = np.zeros((2, len(problem.noise.dfs))), problem.noise.groups
    own = np.zeros(len(batch.indices), np.int64) if groups is None else groups[batch.indices]
    if batch.n_batches and batch.counts.sum() > 1:  # a pilot's scatter is in the estimates already
        for group in np.unique(own):
            found[:, group] = scatter_of(problem, replace(batch.part(own == group), summary=None))
    return found

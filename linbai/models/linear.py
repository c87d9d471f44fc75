"""The papers' model: means that are linear in the features, after any link."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from designs import Floats, Information, Ints, rank_of
from linbai.models.base import Estimates, Model
from linbai.models.covariance import without_span
from linbai.models.fit import (
    Fit,
    about_offsets,
    comparable_means,
    covers,
    fit_regression,
    fit_runs,
    residuals,
    sandwich,
    standardise,
)
from linbai.models.linearising import fitted_rates, linearised
from linbai.models.regression import Regression, pooled
from linbai.models.runs import Runs
from linbai.models.scatter import scatter_of
from linbai.models.terms import Blocks, Level, Term
from theory import Problem, Question, with_noise
from theory.factors import only_at
from theory.noise import Estimated, Known
from theory.problem import with_features

_NO_RATE = 2e-13  # what the link leaves of a rate of 0
_REAL_REMAINDER = 1e-9  # of a summary's column; less is what rounding leaves of one that is gone


@dataclass(frozen=True, eq=False)
class LinearEstimates(Estimates):
    """A linear ``problem`` with stated sds, whose targets' means are rewards, and its ``fit``."""

    problem: Problem
    fit: Fit
    df: float = math.inf
    nuisance: tuple[Term, ...] = ()
    stretch: Floats | None = None  # what widens the fit's errors, as `sandwich` gives it

    def targets(self) -> tuple[Floats, Floats]:
        means, errors, known = self.fit.estimate(self.problem.targets)
        if self.stretch is not None:
            points = standardise(self.fit, self.problem.targets[known])[0] @ self.stretch
            errors[known] = np.linalg.norm(points, axis=1) * self.problem.noise_unit
        return means, errors

    def comparable(self, *, relative: bool) -> Floats:
        means = comparable_means(self.fit, self.problem.targets, relative=relative)
        return means * self.problem.noise_unit

    def leads(self, leader: int, rivals: Ints) -> tuple[Floats, Floats]:
        return self.fit.estimate(self.problem.targets[leader] - self.problem.targets[rivals])[:2]


@dataclass(frozen=True, eq=False)
class LinearModel(Model):
    """The features, the noise and the covariance of a problem, and a table's ``nuisance`` terms."""

    nuisance: tuple[Term, ...] = ()

    name: ClassVar[str] = "linear"

    def fit(self, runs: Runs, rng: np.random.Generator | None = None) -> LinearEstimates:
        """Fitted means are at the average block. A GLM is fitted on its tangent."""
        linear, noise = linearised(self.problem, runs), self.problem.noise
        regression = Regression.of(linear, pooled(linear, runs, self.nuisance), self.nuisance)
        df = noise.dfs.min(initial=math.inf) or scatter_of(linear, runs, self.nuisance).df
        fit = fit_regression(linear, regression.at_average_block())
        return LinearEstimates(linear, fit, float(df), self.nuisance)

    def fit_table(self, runs: Runs, added: float | None = None) -> LinearEstimates:
        """`fit` for a table, whose nuisance acts on any link. ``added`` is as for `fit_rates`.

        A GLM's rates become offsets, with errors by the delta method. By default, a setting that
        is separated has an estimate of exactly 0 or 1, though its standard error is not 0.
        """
        problem, family = self.problem, self.problem.noise.family
        if family is None:
            return self.fit(runs)
        fit = self.coefficients(runs, added)
        means = rates = fitted_rates(problem, fit, problem.targets)[0]
        if added is None and problem.target_arms is not None:
            means = fitted_rates(problem, self.coefficients(runs, 0.0), problem.targets)[0]
        rewards = family.sign * np.where(means < _NO_RATE, 0, means)
        rows = np.column_stack([problem.targets * family.variance(rates)[:, None], rewards])
        sd, df = family.dispersion**0.5, problem.noise.single_df
        linear = with_noise(problem, Estimated(sd, df) if df else Known(sd))
        arms = np.pad(problem.arms, [(0, 0), (0, 1)]) if problem.has_separate_targets else rows
        linear = with_features(linear, arms, rows, problem.rank, has_offset=True)
        return LinearEstimates(linear, about_offsets(fit), df or math.inf)

    def widened(
        self, found: LinearEstimates, runs: Runs, ratios: Floats, added: float | None = None
    ) -> LinearEstimates:
        """`fit_table`'s estimates, where each arm's variance is ``ratios`` times larger."""
        whole = self.regression(runs, added).independent()
        return replace(found, stretch=sandwich(found.fit, whole, ratios[runs.indices]))

    def least_df(self, runs: Runs, *, relative: bool) -> float:
        """The degrees of freedom that any random terms leave to the worst-known comparison."""
        return math.inf

    def feels_departures(self, runs: Runs) -> bool:
        """False only if it is known that no departure from the formula can bias its estimates."""
        return True

    def coefficients(self, runs: Runs, added: float | None = None) -> Fit:
        """The fit of θ itself, which with a family is on the scale of the link."""
        return fit_runs(self.problem, runs, self.nuisance, added=added)

    def regression(self, runs: Runs, added: float | None = None) -> Regression:
        """The rows of that fit, one for each entry."""
        return Regression.of(self.problem, runs, self.nuisance, added)

    def means_of(self, runs: Runs) -> Callable[[Floats], tuple[Floats, Floats]]:
        """What gives the mean reward at any rows of features, and its standard error."""
        if (family := self.problem.noise.family) is None:
            fit = self.fit(runs).fit
            return lambda rows: fit.estimate(rows)[:2]
        entries = self.regression(pooled(self.problem, runs, self.nuisance))
        on_link = fit_regression(self.problem, entries.at_average_block())

        def estimate(rows: Floats) -> tuple[Floats, Floats]:
            links, errors, _ = on_link.estimate(rows)
            rates = family.rates(links)
            return family.sign * rates, errors * family.variance(rates)

        return estimate

    def without_nuisance(self, runs: Runs) -> Floats:
        """Each entry's average reward, less the fitted effects of blocks and covariates."""
        entries = self.regression(runs)
        fit = fit_regression(self.problem, whole := entries.independent())
        return entries.responses - (residuals(fit, entries) - residuals(fit, whole))

    def with_even_blocks(self, runs: Runs) -> Self:
        """The same fit, but its means give each block the same weight, however many runs it has.

        It is this model itself without blocks, or where their equal average is beyond the model,
        as it is when one kind of block is nested unevenly in another.
        """
        if not (runs.has_groups and self._has_level(runs)):
            return self
        terms = (replace(t, evenly=True) if isinstance(t, Blocks) else t for t in self.nuisance)
        even = replace(self, nuisance=tuple(terms))
        plain = with_noise(self.problem, Known(1.0))  # no weights change what can be estimated
        known = [covers(fit_runs(plain, runs, own.nuisance), plain.targets) for own in (even, self)]
        return even if (known[0] >= known[1]).all() else self

    def beside_new_runs(self, runs: Runs) -> Self:
        """With a free level for these runs, as later ones will have other blocks and covariates."""
        if runs.has_nuisance and self._has_level(runs):
            return replace(self, nuisance=(*self.nuisance, Level()))
        return self

    def residuals(self, runs: Runs, rng: np.random.Generator) -> tuple[Floats, Floats]:
        entries = self.regression(runs, 0)
        if glm := entries.glm:
            return glm.family.sign * glm.fitted, glm.family.sign * glm.pearson_residuals
        whole = entries.independent()
        left = residuals(fit_regression(self.problem, whole), whole)[: len(runs.sums)]
        return runs.means - left, left

    def lost_with(self, arms: list[int]) -> NDArray[np.bool_]:
        return only_at(self.problem.targets, self.problem.arms, arms)

    def unplaceable(self, question: Question) -> NDArray[np.bool_]:
        measured = Information.of(self.problem.arms, np.ones(self.problem.n_arms))
        return ~measured.covers(question.estimands(self.problem.targets))

    def as_pilot(self, runs: Runs, n_arms: int) -> Runs:
        """A summary or, since a GLM's weights change with its fit, each arm's totals."""
        if not self.problem.noise.follows_means:
            rows = self.beside_new_runs(runs).regression(runs).information_rows()
            kept = Runs.pilot(len(rows), summary=within_reach(rows, self.problem.arms[:n_arms]))
            if not (self.problem.misfit.widens and self.problem.rank < self.problem.n_arms):
                return kept
            own = runs.part(runs.indices < n_arms)
            return replace(kept, behind_summary=own if own.has_nuisance else own.by_arm(n_arms))
        if runs.has_nuisance or runs.indices.max() >= n_arms:
            raise ValueError(
                "With a family, a pilot can be reused only if it has no blocks or covariates, and "
                "all its settings can still be run."
            )
        return Runs.pilot(math.ceil(runs.counts.sum()), range(n_arms), *runs.totals(n_arms))

    def _has_level(self, runs: Runs) -> bool:
        """Whether the model can shift every mean alike, as with an intercept."""
        rows = self.problem.arms[np.unique(runs.indices)]
        return rank_of(np.column_stack([rows, np.ones(len(rows))])) == rank_of(rows)


def within_reach(summary: Floats, arms: Floats) -> Floats:
    """What a summary says of all that these arms can measure, in no more rows than features.

    Its other effects are set aside, as blocks' are.
    """
    rows, span = summary[:, :-1], Information.of(arms, np.ones(len(arms)))
    if not span.covers(rows).all():
        blind = span.blind_directions()
        sizes = np.linalg.norm(np.abs(rows) @ np.abs(blind), axis=0)
        summary = without_span(summary, rows @ blind / (sizes + (sizes == 0)), _REAL_REMAINDER)[0]
    dim = arms.shape[1]
    return np.asarray(np.linalg.qr(summary, mode="r"))[:dim] if len(summary) > dim else summary

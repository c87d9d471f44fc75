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
from linbai.models.elsewhere import as_entries, with_elsewhere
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
from linbai.models.linearising import linearised
from linbai.models.rates import FittedRates
from linbai.models.regression import Regression, pooled, terms_of
from linbai.models.runs import Runs
from linbai.models.scatter import scatter_of
from linbai.models.terms import Blocks, Level, Term
from theory import Problem, Question, with_noise
from theory.factors import only_at
from theory.members import Members
from theory.noise import Estimated, Known
from theory.problem import are_arms, factors_of, per_target, rate_rows, with_features

_REAL_REMAINDER = 1e-9  # of a summary's column; less is what rounding leaves of one that is gone


@dataclass(frozen=True, eq=False)
class LinearEstimates(Estimates):
    """A linear ``problem`` with stated sds, whose targets' means are rewards, and its ``fit``."""

    problem: Problem
    fit: Fit
    df: float = math.inf
    nuisance: tuple[Term, ...] = ()
    stretch: Floats | None = None  # what widens the fit's errors, as `sandwich` gives it
    rewards: Floats | None = None  # a GLM's own estimates, in place of those of least squares

    def targets(self) -> tuple[Floats, Floats]:
        means, errors, known = self.fit.estimate(self.problem.targets)
        if self.stretch is not None:
            points = standardise(self.fit, self.problem.targets[known])[0] @ self.stretch
            errors[known] = np.linalg.norm(points, axis=1) * self.problem.noise_unit
        return self._own(means), errors

    def comparable(self, *, relative: bool) -> Floats:
        means = comparable_means(self.fit, self.problem.targets, relative=relative)
        return self._own(means * self.problem.noise_unit)

    def leads(self, leader: int, rivals: Ints) -> tuple[Floats, Floats]:
        rows = self.problem.targets[leader] - self.problem.targets[rivals]
        leads, errors, known = self.fit.estimate(rows)
        if self.rewards is not None:
            leads[known] = self.rewards[leader] - self.rewards[rivals[known]]
        return leads, errors

    def _own(self, means: Floats) -> Floats:
        return means if self.rewards is None else np.where(np.isnan(means), np.nan, self.rewards)


@dataclass(frozen=True, eq=False)
class LinearModel(Model):
    """The features, the noise and the covariance of a problem, and a table's ``nuisance`` terms."""

    nuisance: tuple[Term, ...] = ()

    name: ClassVar[str] = "linear"

    def fit(self, runs: Runs, rng: np.random.Generator | None = None) -> LinearEstimates:
        """Fitted means are at the average block. A GLM's errors are those of its tangent."""
        linear, noise = linearised(self.problem, runs), self.problem.noise
        regression = Regression.of(linear, pooled(linear, runs, self.nuisance), self.nuisance)
        df = noise.dfs.min(initial=math.inf) or scatter_of(linear, runs, self.nuisance).df
        fit = fit_regression(linear, regression.at_average_block())
        found = LinearEstimates(linear, fit, float(df), self.nuisance)
        if not (family := noise.family):
            return found
        # Least squares on a tangent can leave the range of a rate.
        if linear.has_offset or (runs.elsewhere and runs.blocks is None):
            return replace(found, rewards=self.rewards(runs))
        rates = np.clip(family.sign * found.targets()[0], *family.possible_means)
        return found if np.isnan(rates).any() else replace(found, rewards=family.sign * rates)

    def fit_table(self, runs: Runs, added: float | None = None) -> LinearEstimates:
        """`fit` for a table, whose nuisance acts on any link. ``added`` is as for `fit_rates`.

        A GLM's rates become offsets, with errors by the delta method. By default, a setting that
        is separated has an estimate of exactly 0 or 1, though its standard error is not 0.
        """
        problem, family = self.problem, self.problem.noise.family
        if family is None:
            return self.fit(runs)
        found = self.rates(runs, added)
        rates, slopes = (per_target(problem, own) for own in found.at(rate_rows(problem)))
        rows = np.column_stack(
            [slopes, self.rewards(runs) if added is None else family.sign * rates]
        )
        sd, df = family.dispersion**0.5, problem.noise.single_df
        linear = with_noise(problem, Estimated(sd, df) if df else Known(sd))
        arms = rows
        if problem.has_separate_targets:
            arms = np.pad(found.padded(problem.arms), [(0, 0), (0, 1)])
        linear = with_features(linear, arms, rows, problem.rank, has_offset=True)
        return LinearEstimates(linear, about_offsets(found.fit), df or math.inf)

    def widened(
        self, found: LinearEstimates, runs: Runs, ratios: Floats, added: float | None = None
    ) -> LinearEstimates:
        """`fit_table`'s estimates, where each arm's variance is ``ratios`` times larger."""
        whole = self.table_entries(runs, added).independent()
        return replace(found, stretch=sandwich(found.fit, whole, ratios[runs.indices]))

    def table_entries(self, runs: Runs, added: float | None) -> Regression:
        """A row for each entry, in the columns of `fit_table`'s fit."""
        entries = self.regression(runs, added)
        return self._rates_of(entries, runs).entries if entries.glm else entries

    def rates(self, runs: Runs, added: float | None = None) -> FittedRates:
        """The GLM's fit."""
        runs = pooled(self.problem, runs, self.nuisance)
        return self._rates_of(self.regression(runs, added), runs)

    def rewards(self, runs: Runs) -> Floats:
        """The targets' rates by maximum likelihood, with their sign.

        Beyond the arms a separated fit can give any rate, so there it has half an event added.
        """
        problem, runs = with_elsewhere(self.problem, runs)
        found = replace(self, problem=problem).rates(
            runs, 0.0 if are_arms(problem) or not runs.sums.any() else None
        )
        return problem.sign * per_target(problem, found.exactly_at(rate_rows(problem)))

    def least_df(self, runs: Runs, *, relative: bool) -> float:
        """The degrees of freedom that any random terms leave to the worst-known comparison."""
        return math.inf

    def feels_departures(self, runs: Runs) -> bool:
        """False only if it is known that no departure from the formula can bias its estimates."""
        return True

    def coefficients(self, runs: Runs, added: float | None = None) -> Fit:
        """The fit of θ itself. With a family, it is on the link of rates averaged over blocks."""
        entries = self.regression(pooled(self.problem, runs, self.nuisance), added)
        if (glm := entries.glm) and runs.has_groups:
            found = self._rates_of(entries, runs)
            moves = glm.family.link(found.at(entries.rows)[0]) - found.links(entries.rows)
            entries = replace(entries, responses=entries.responses + moves)
        return fit_regression(self.problem, entries)

    def regression(self, runs: Runs, added: float | None = None) -> Regression:
        """The rows of that fit, one for each entry."""
        return Regression.of(self.problem, runs, self.nuisance, added)

    def means_of(self, runs: Runs) -> Callable[[Members], tuple[Floats, Floats]]:
        """What gives the mean reward over any settings, and its standard error."""
        if (family := self.problem.noise.family) is None:
            fit = self.fit(runs).fit
            return lambda members: fit.estimate(members.mean(members.rows))[:2]
        found = self.rates(runs)
        found = replace(found, entries=found.entries.at_average_block())

        def estimate(members: Members) -> tuple[Floats, Floats]:
            rates, slopes = map(members.mean, found.at(members.rows))
            _, errors, known = found.fit.estimate(slopes)
            return np.where(known, family.sign * rates, np.nan), errors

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
        lost = only_at(self.problem.targets, self.problem.arms, arms)
        return lost | factors_of(self.problem).lost_with(arms) if self.problem._factors else lost

    def unplaceable(self, question: Question) -> NDArray[np.bool_]:
        measured = Information.of(self.problem.arms, np.ones(self.problem.n_arms))
        return ~measured.covers(question.estimands(self.problem.targets))

    def as_pilot(self, runs: Runs, n_arms: int) -> Runs:
        """A summary or, since a GLM's weights change with its fit, each arm's totals."""
        if (groups := self.problem.noise.groups) is not None:
            # The error in the sd of a group with no arm left would be in no guarantee.
            runs = runs.part(np.isin(groups[runs.indices], groups[:n_arms]))
        if not self.problem.noise.follows_means:
            rows = self.beside_new_runs(runs).regression(runs).information_rows()
            kept = Runs.pilot(len(rows), summary=within_reach(rows, self.problem.arms[:n_arms]))
            if not (self.problem.misfit.widens and self.problem.rank < self.problem.n_arms):
                return kept
            own = runs.part(runs.indices < n_arms)
            return replace(kept, behind_summary=own if own.has_nuisance else own.by_arm(n_arms))
        if runs.has_nuisance:
            raise ValueError(
                "With a family, a pilot can be reused only if it has no blocks or covariates."
            )
        totals = Runs(np.arange(self.problem.n_arms), *runs.totals(self.problem.n_arms))  # type: ignore[arg-type]
        return as_entries(self.problem, totals, math.ceil(runs.counts.sum()), n_arms)

    def _rates_of(self, entries: Regression, runs: Runs) -> FittedRates:
        return FittedRates.of(self.problem, entries, terms_of(self.problem, runs, self.nuisance))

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

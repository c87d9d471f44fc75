"""The model with no formula: a Gaussian process on the levels of the factors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from designs import Floats, Ints
from linbai.models.arm_means import ArmMeans
from linbai.models.base import Estimates, PriorModel
from linbai.models.elsewhere import as_entries, with_elsewhere
from linbai.models.runs import Runs
from linbai.models.surface import Surface
from theory.factors import AVERAGED, Factors, positions_in
from theory.problem import factors_of


@dataclass(frozen=True, eq=False)
class FactorEstimates(Estimates):
    """Posterior means and sds. ``failed`` marks the arms whose latest runs gave no result.

    The factors' arms may go on past those, to settings that only a reused pilot ran.
    """

    factors: Factors
    seen: ArmMeans
    failed: NDArray[np.bool_]
    rng: np.random.Generator
    df: float = math.inf
    limits: tuple[float, float] = (-math.inf, math.inf)  # of a reward, as a rate has

    @cached_property
    def surface(self) -> Surface | None:
        """The posterior, drawn on first use. There is none until two settings' results differ."""
        return Surface.fitted(self.factors, self.seen, self.rng) if self.seen.unit else None

    def draws(self) -> tuple[Floats, Floats]:
        """Over (draw of the hyperparameters, target): the mean and the sd."""
        return self._draws(self.surface, self.factors.targets)

    def targets(self) -> tuple[Floats, Floats]:
        return self._possible(*_mixed(*self.draws()))

    def marginals(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """For each factor: an arm at each level, and the level's mean and sd over the others."""
        surface, arms = self.surface and self.surface.over_all_levels(), self.factors.arms
        for factor, column in enumerate(arms[: len(self.failed)].T):
            levels, first = np.unique(column, return_index=True)
            rows = np.where(np.arange(arms.shape[1]) == factor, levels[:, None], AVERAGED)
            yield first, *self._possible(*_mixed(*self._draws(surface, rows)))

    def comparable(self, *, relative: bool) -> Floats:
        return self.targets()[0]

    def merits(self, *, relative: bool) -> Floats:
        """A target that could have been run and has no result is not picked on the model alone."""
        shown = self.factors.measured(self.seen.arms)
        merits = np.full(len(shown), np.nan)
        merits[shown] = self.means(self.factors.targets[shown])
        return merits

    def unplaced(self, *, relative: bool) -> NDArray[np.bool_]:
        """Those whose runs have all failed."""
        if (arms := self.factors.target_arms) is None:
            return np.zeros(len(self.factors.targets), dtype=bool)
        return self.failed[arms] & ~np.isin(arms, self.seen.arms)

    def leads(self, leader: int, rivals: Ints) -> tuple[Floats, Floats]:
        if self.surface is None:
            return np.where(rivals == leader, 0, np.nan), np.where(rivals == leader, 0, np.inf)
        rows = self.factors.targets[np.r_[leader, rivals]]
        (leads, variances), beyond = self.surface.leads(rows), self.beyond(rows)
        errors = np.sqrt(variances.mean(axis=0) + leads.var(axis=0))
        leads = self.seen.unit * leads.mean(axis=0) + beyond[0] - beyond
        return leads[1:], self.seen.unit * errors[1:]

    def means(self, rows: Ints) -> Floats:
        """At any rows of levels."""
        if self.surface is None:
            return np.full(len(rows), self.seen.centre)
        return self._draws(self.surface, rows)[0].mean(axis=0)

    def beyond(self, rows: Ints) -> Floats:
        """How much worse each setting was than the surface takes it to be. See `ArmMeans`."""
        if not (are_disasters := self.seen.beyond < 0).any():
            return np.zeros(len(rows))
        places = positions_in(rows, self.factors.arms[self.seen.arms[are_disasters]])
        return np.r_[self.seen.beyond[are_disasters], 0][places]

    def _possible(self, means: Floats, sds: Floats) -> tuple[Floats, Floats]:
        return np.clip(means, *self.limits), sds

    def _draws(self, surface: Surface | None, rows: Ints) -> tuple[Floats, Floats]:
        if surface is None:
            return np.full((1, len(rows)), np.nan), np.full((1, len(rows)), np.nan)
        means, variances = surface.moments(rows)
        means = self.seen.centre + self.seen.unit * means + self.beyond(rows)
        return means, self.seen.unit * np.sqrt(variances)


def _mixed(means: Floats, sds: Floats) -> tuple[Floats, Floats]:
    """The mean and the sd of an equal mixture of the draws."""
    return means.mean(axis=0), np.sqrt((sds**2).mean(axis=0) + means.var(axis=0))


@dataclass(frozen=True, eq=False)
class FactorModel(PriorModel):
    """It ignores the problem's features, except to find the factors where no table gave them."""

    name: ClassVar[str] = "factors"

    def fit(self, runs: Runs, rng: np.random.Generator) -> FactorEstimates:
        failed = runs.failure_streaks(self.problem.n_arms) > 0
        problem, runs = with_elsewhere(self.problem, runs)
        factors = self.factors if problem is self.problem else factors_of(problem)
        found = FactorEstimates(factors, ArmMeans.of(problem, runs), failed, rng)
        if (family := problem.noise.family) is None:
            return found
        low, high = sorted(family.sign * limit for limit in family.possible_means)
        return replace(found, limits=(low, high))

    def residuals(self, runs: Runs, rng: np.random.Generator) -> tuple[Floats, Floats]:
        arms, which = np.unique(runs.indices, return_inverse=True)
        fitted = self.fit(runs, rng).means(self.factors.arms[arms])[which]
        if runs.blocks is not None:
            batches = np.unique(runs.apart_by_batch(runs.blocks), return_inverse=True)[1]
            left = np.bincount(batches, runs.sums - runs.counts * fitted)
            fitted = fitted + (left / np.bincount(batches, runs.counts))[batches]
        if (family := self.problem.noise.family) is None:
            return fitted, runs.means - fitted
        rates = np.clip(family.sign * fitted, *family.possible_means)
        sds = np.sqrt(np.maximum(family.variance(rates), 0.5 / runs.counts.sum()) / runs.counts)
        return family.sign * rates, (runs.means - family.sign * rates) / sds

    def as_pilot(self, runs: Runs, n_arms: int) -> Runs:
        """The runs as they are."""
        if runs.has_nuisance:
            raise ValueError(
                "Hierarchical can reuse a pilot only if it has no blocks or covariates."
            )
        if self.problem.family or not self.problem.noise.trials_per_run:  # a share is one run
            return as_entries(self.problem, runs, math.ceil(runs.counts.sum()), n_arms)
        singles = Runs(runs.indices, np.ones_like(runs.indices), runs.means)
        return as_entries(self.problem, singles, len(runs.indices), n_arms)

"""The linear model, with random terms whose variances are estimated."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from designs import MAX_COLUMNS, Floats
from linbai.models.fit import covers, standardise
from linbai.models.glm import HALF_EVENT
from linbai.models.linear import LinearEstimates, LinearModel
from linbai.models.mixed.projection import GroupedRuns, Projection
from linbai.models.mixed.reml import Components, obstacles, reml
from linbai.models.mixed.strata import Strata
from linbai.models.regression import Regression
from linbai.models.runs import Runs
from linbai.models.terms import Groups
from linbai.models.terms.base import indicators
from theory import Problem, with_noise
from theory.noise import Estimated, Known, Noise, Proportions, Rates, Unknown
from theory.problem import factors_of

_MOST_OWN_ENTRIES = 10_000_000  # runs × settings
_SAMPLED = 200  # targets whose comparisons stand for the rest

KNOWN_KINDS = (Estimated, Known, Proportions, Rates, Unknown)


@dataclass(frozen=True, eq=False)
class MixedEstimates(LinearEstimates):
    """With what gives each comparison its own degrees of freedom."""

    strata: Strata = field(kw_only=True)

    def shares(self, *, relative: bool) -> Floats:
        """`Strata.shares` of the targets or of their differences, a row for each."""
        rows = self.problem.targets
        rows = rows[covers(self.fit, rows := rows - relative * rows[0])]
        points = standardise(self.fit, rows)[0]
        if not relative:
            return self.strata.shares(points)
        found = self.strata.shares_between(points[:: 1 + len(points) // _SAMPLED], points)
        return found.reshape(-1, found.shape[-1])


@dataclass(frozen=True, eq=False)
class MixedModel(LinearModel):
    """Its ``nuisance`` ends with a `Groups` for each term, and its noise is the residual's.

    With a family, the terms act on the link, along the tangent at the rates averaged over groups.
    """

    components: Components = field(kw_only=True)  # as fitted, before any floor on the residual
    _stated: Noise = field(kw_only=True)

    @classmethod
    def fitted(
        cls, model: LinearModel, runs: Runs, names: Sequence[str], start: Components | None = None
    ) -> Self:
        """With these of the runs' random terms, in place of any that the model has."""
        plain = without_groups(model)
        return cls.given(plain, reml(grouped_runs(plain, runs, names), start)[0], runs)

    @classmethod
    def given(cls, plain: LinearModel, found: Components, runs: Runs) -> Self:
        """A model that has no random terms, with these."""
        stated = plain.problem.noise
        used = found.with_residual(_least_residual(plain.problem, runs))
        terms = map(Groups, used.names, np.sqrt(used.ratios).tolist())
        problem = with_noise(plain.problem, _residual_noise(plain.problem, used))
        return cls(problem, (*plain.nuisance, *terms), components=found, _stated=stated)

    @property
    def used(self) -> Components:
        """The components with the residual variance that its noise has."""
        unit = self.problem.dispersion if self.problem.family else self.problem.noise_unit**2
        return self.components.with_residual(unit)

    def fit(self, runs: Runs, rng: np.random.Generator | None = None) -> LinearEstimates:
        return self.fit_table(runs) if self.problem.family else self._exact(runs)

    def fit_table(self, runs: Runs, added: float | None = None) -> MixedEstimates:
        if not self.problem.family:
            return self._exact(runs)
        return self._with_strata(super().fit_table(runs, added), runs, added)

    def least_df(self, runs: Runs, *, relative: bool) -> float:
        found = self.fit_table(runs)
        return float(found.strata.dfs(found.shares(relative=relative)).min(initial=np.inf))

    def lack_of_fit_p(self, runs: Runs) -> float:
        """The p-value of an effect for every setting, beside the formula; 1 if there is no test."""
        entries = grouped_runs(self, runs, self.components.names)
        settings = np.unique(runs.with_results().indices, return_inverse=True)[1]
        test = Projection(entries, self.components.ratios[:-1]).test(settings)
        return test.p_value if test else 1.0

    def feels_departures(self, runs: Runs) -> bool:
        """An average over a complete, balanced table is right whatever the formula."""
        factors = factors_of(self.problem)
        if self.problem.family or factors.target_arms is not None or factors.unrunnable().any():
            return True
        found, wanted = self.fit_table(runs), factors.averaging()
        weights = standardise(found.fit, self.problem.targets)[0] @ found.strata.by_arm
        return weights.shape != wanted.shape or not np.allclose(weights, wanted, rtol=0, atol=1e-9)

    def without_lack_of_fit(self, runs: Runs) -> Self:
        """With variances from a free mean for each setting, where the runs allow that."""
        plain, names = without_groups(self), self.components.names
        own = about_own_means(plain, runs, names)
        if plain.problem.rank == plain.problem.n_arms:
            own = grouped_runs(plain, runs, names)
        if own is None or not (own.df and own.scale) or obstacles(own):
            return self
        return self.given(plain, reml(own)[0], runs)

    def noise_of_a_run(self, counted: Sequence[bool]) -> Noise:
        """The residual's, with the terms that are ``counted``."""
        used, noise, weights = self.used, self.problem.noise, np.r_[counted, 1.0]
        if (total := float(weights @ used.ratios)) == 1 or noise.sd is None:
            return noise
        if isinstance(noise, Proportions) or noise.groups is not None:
            return replace(noise, sd=noise.sd * total**0.5)  # type: ignore[type-var]
        return Estimated(noise.sd * total**0.5, used.df_of(weights))

    def as_pilot(self, runs: Runs, n_arms: int) -> Runs:
        """Only the summary, since a wider model would take its entries as independent."""
        return replace(super().as_pilot(runs, n_arms), behind_summary=None)

    def _exact(self, runs: Runs) -> MixedEstimates:
        return self._with_strata(super().fit(runs), runs, None)

    def _with_strata(
        self, found: LinearEstimates, runs: Runs, added: float | None
    ) -> MixedEstimates:
        runs = runs.with_results()
        strata = Strata.of(self.used, found.fit, self.table_entries(runs, added), runs)
        return MixedEstimates(**vars(found), strata=strata)


def without_groups(model: LinearModel) -> LinearModel:
    """The model before its random terms were fitted."""
    if not isinstance(model, MixedModel):
        return model
    fixed = tuple(term for term in model.nuisance if not isinstance(term, Groups))
    return LinearModel(with_noise(model.problem, model._stated), fixed)


def grouped_runs(model: LinearModel, runs: Runs, names: Sequence[str]) -> GroupedRuns:
    """Those with a result, about the model's features and free effects."""
    runs = runs.with_results()
    return GroupedRuns.of(_entries(model, runs), runs, names)


def about_own_means(model: LinearModel, runs: Runs, names: Sequence[str]) -> GroupedRuns | None:
    """The same about each setting's own mean; None if that changes nothing or leaves too little."""
    runs, rank = runs.with_results(), model.problem.rank
    count, settings = len(runs.indices), len(np.unique(runs.indices))
    is_too_large = settings > MAX_COLUMNS or settings * count > _MOST_OWN_ENTRIES
    if settings <= rank or is_too_large or 2 * (count - settings) < count - rank:
        return None
    entries = replace(_entries(model, runs), rows=indicators(runs.indices))
    found = GroupedRuns.of(entries, runs, names)
    return found if found.df and found.scale else None


def _entries(model: LinearModel, runs: Runs) -> Regression:
    return without_groups(model).regression(runs, HALF_EVENT)


def _least_residual(problem: Problem, runs: Runs) -> float:
    """A noise that was given is a floor, and so is a family's own variance. But one trial's is
    shared between its groups and the residual.
    """
    if problem.family:
        return float(problem.family == "poisson" or runs.counts.max() > 1)
    return problem.noise_unit**2 if isinstance(problem.noise, Known | Proportions) else 0.0


def _residual_noise(problem: Problem, used: Components) -> Noise:
    noise, variance, df = problem.noise, float(used.variances[-1]), used.residual_df
    if isinstance(noise, Rates):
        return replace(noise, dispersion=variance, df=df, seen_dispersion=None)
    sd = (1.0 if noise.sd is None else noise.sd) * (variance**0.5 / problem.noise_unit)
    if isinstance(noise, Proportions) or noise.groups is not None:
        return replace(noise, sd=sd)  # type: ignore[type-var]
    is_as_given = isinstance(noise, Known) and variance <= problem.noise_unit**2
    return noise if is_as_given else Estimated(sd, df)

"""Some runs as a regression, and the views of it that the tests and the wider model need."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from designs import Floats, Ints, largest
from linbai.models.fit import fit_regression, standardise
from linbai.models.glm import HALF_EVENT
from linbai.models.linearising import linearised
from linbai.models.rates import BlockShifts, FittedRates
from linbai.models.regression import Regression, terms_of
from linbai.models.runs import Runs
from linbai.models.terms import Blocks, Covariate, Level, Term
from linbai.models.wider.cells import Cells
from linbai.models.wider.residuals import Residuals, about_formula, about_own_means
from theory import Problem, split_offset
from theory.factors import Factors
from theory.problem import factors_of


@dataclass(frozen=True, eq=False)
class Entries:
    """``nuisance`` has the terms that a table's runs alone have. Each part is found on demand."""

    problem: Problem
    given: Runs
    nuisance: Sequence[Term] = ()

    @cached_property
    def linear(self) -> Problem:
        """With sds that are stated, unless it has a family."""
        return self.problem if self.problem.family else linearised(self.problem, self.given)

    @cached_property
    def runs(self) -> Runs:
        """Those with a result, and without any pilot that is only a summary."""
        return replace(self.given.with_results(), summary=None)

    @cached_property
    def regression(self) -> Regression:
        """Theirs, on the formula."""
        return Regression.of(self.linear, self.runs, self.nuisance, HALF_EVENT)

    @cached_property
    def factors(self) -> Factors:
        """The levels of each arm and target."""
        return factors_of(self.problem)

    @property
    def features(self) -> Floats:
        """The arms, without any offset."""
        return split_offset(self.problem, self.problem.arms)[0]

    @cached_property
    def counts(self) -> Floats:
        """The runs at each arm, with a pilot's."""
        parts = filter(None, [self.runs, self.given.behind_summary])
        return np.sum([part.totals(self.problem.n_arms)[0] for part in parts], axis=0)

    @property
    def are_independent(self) -> bool:
        """Whether each arm's average is all that they say of its mean."""
        return not (self.regression.effects or (self._pilot and self._pilot[0].effects))

    @cached_property
    def links(self) -> Floats:
        """Each arm's mean under the formula, in the outcome's units or on its link."""
        fit = fit_regression(self.linear, self.regression)
        return standardise(fit, self.problem.arms)[1] * self.regression.sd

    @cached_property
    def blocks(self) -> BlockShifts:
        """Under a family's formula."""
        if not (self.regression.glm and self.nuisance):
            return BlockShifts()
        terms = terms_of(self.linear, self.runs, self.nuisance)
        return FittedRates.of(self.linear, self.regression, terms).shifts

    @cached_property
    def fitted(self) -> Floats:
        """The same, with a rate in place of its link."""
        return family.rates(self.links) if (family := self.problem.noise.family) else self.links

    @cached_property
    def about_own_means(self) -> Residuals:
        """Their pure error."""
        if not len(self.runs.indices):
            return Residuals(*np.zeros((2, self.problem.n_arms)))
        return about_own_means(self.linear, self.regression, self.runs)

    @cached_property
    def about_formula(self) -> Residuals:
        """Their residuals, which hold any lack of fit too."""
        if not len(self.runs.indices):
            return self.about_own_means
        return about_formula(self.linear, self.regression, self.runs)

    def cells(
        self,
        variances: Floats | None = None,
        arms: Ints | None = None,
        shifts: Floats | None = None,
    ) -> Cells:
        """Where each arm's ``variances`` are so many times those stated, and only at some ``arms``.

        A GLM's tangent is taken ``shifts`` away from the formula's fit, along each arm's link.
        """
        own, indices = self.regression, self.runs.indices
        if (glm := own.glm) and shifts is not None:
            glm = replace(
                glm, fitted=glm.family.rates(glm.family.link(glm.fitted) + shifts[indices])
            )
            own = replace(own, responses=glm.responses, weights=glm.weights)
        found = []
        for part, at in filter(None, [(own, indices), self._pilot]):
            if variances is not None:  # shared effects are sized against the common variance
                common = math.sqrt(variances.min())
                effects = tuple(one._replace(ratio=one.ratio * common) for one in part.effects)
                part = replace(part, weights=part.weights / variances[at], effects=effects)
            if arms is not None and not (kept := np.isin(at, arms)).all():
                part, at = part.part(kept), at[kept]
            found.append(Cells.of(part, at))
        return found[0] + found[1] if self._pilot else found[0]

    def most_run(self, count: int) -> Ints:
        """About so many of the settings, whose means are known best."""
        return self._first(self.counts * (1 + 1e-6 * self._draws), count)

    def sample(self, count: int) -> Ints:
        """About so many of the settings run. Choosing by their runs would choose by outcomes."""
        return self._first((self.counts > 0) * (1 + self._draws), count)

    @property
    def _draws(self) -> Floats:
        return np.random.default_rng(0).random(self.problem.n_arms)

    def _first(self, scores: Floats, count: int) -> Ints:
        found = largest(scores, max(count, self.problem.rank + count // 2))
        return found[scores[found] > 0]

    @cached_property
    def _pilot(self) -> tuple[Regression, Ints] | None:
        """The entries behind a reused pilot's summary, and their arms."""
        if (runs := self.given.behind_summary) is None or not len(runs.indices):
            return None
        terms: list[Term] = [*map(Blocks, runs.groups), *map(Covariate, runs.covariates)]
        return Regression.of(self.linear, runs, terms and [*terms, Level()]), runs.indices

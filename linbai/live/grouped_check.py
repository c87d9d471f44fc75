"""A plan that counts groups checks itself, and goes on by whole groups.

See docs/mathematics/random-terms.md.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from designs import Ints
from linbai.inference.risks import Risks
from linbai.inference.wins import as_student
from linbai.live.book import Grouped
from linbai.live.plan_check import PLAN_LEVEL, SETTLED_SHARE, PlanCheck
from linbai.live.remaining import RemainingInGroups
from linbai.models import Examination, WideEstimates
from linbai.models.mixed.model import MixedModel
from theory import Answer, Question

_SAFETY = 1.1  # on the variance wanted, beside its own error


@dataclass(frozen=True, eq=False)
class GroupedCheck(PlanCheck):
    """Its runs are weighed by their own variance components."""

    remaining: RemainingInGroups

    @cached_property
    def found(self) -> Examination:
        whole = self.remaining.examination()
        shortlist = self.remaining.screened()[2]
        return replace(whole, problem=whole.problem.among(shortlist.among)) if shortlist else whole

    @cached_property
    def surprises(self) -> list[str]:
        if not self.found.has_results or not np.isfinite(self._variance):
            return super().surprises
        planned = self._grouped.variance * max(self._looks / len(self._state.issued), 1)
        p_value = special.fdtrc(self._df, self._grouped.df, self._variance / planned)
        found = ["the comparisons are less precise than the pilot implied"]
        return [*super().surprises, *(found if p_value < PLAN_LEVEL else [])]

    @property
    def answer(self) -> Answer | None:
        return self._answer_at_the_estimates

    @property
    def is_met(self) -> bool:
        """Lost plots are common, and take nothing from an answer that leaves no doubt."""
        is_settled = self._risks is not None and self._risks.total <= SETTLED_SHARE * self._delta
        return is_settled or super().is_met

    @property
    def is_clear(self) -> bool:
        """Whether it may stop at this look."""
        return self._is_past_the_boundary(self._risks)

    def passes(self, question: Question, among: Ints, answer: Answer) -> bool:
        if not (whole := self.remaining.examination()).has_results:
            return False
        found = replace(whole, problem=whole.problem.among(among))
        estimates = self._with_its_df(found.wide if self.departs else found.narrow)
        return self._is_past_the_boundary(Risks.of(estimates, question, answer))

    def _is_past_the_boundary(self, risks: Risks | None) -> bool:
        boundary = self._state.rule.built_in_setting("boundary")
        if boundary is None or risks is None or not risks.estimates.df:
            return False
        return bool((risks.values >= as_student(boundary, risks.estimates.df) * risks.errors).all())

    @cached_property
    def further_sets(self) -> int | None:
        """The outermost groups that should meet the promise; None if it is met, or none would."""
        return None if self.is_met else self.sets_to_shrink(self.eps_reached / self._question.eps)

    def sets_to_shrink(self, excess: float) -> int | None:
        """The further ones that should divide its errors by ``excess``; None if none would."""
        if self._risks is None:
            return None
        field, done = self._grouped.field, self.remaining.sets_done
        if excess == math.inf:
            return None if self.remaining.is_failing else field.counts[0]
        used = self._model.used
        outer = {
            own.name for own in field.levels if field.levels[0].name in (own.name, *own.within)
        }
        shrinks = {own.name: bool({*outer, field.small} & {*own.columns}) for own in field.terms}
        parts = self._shares * used.variances
        kept = parts[:-1] @ [not shrinks[name] for name in used.names] / parts.sum()
        wanted = excess**-2 / (_SAFETY + 1 / math.sqrt(self._df))
        if wanted <= kept:
            return None
        return max(math.ceil(done * ((1 - kept) / (wanted - kept) - 1)), 1)

    @cached_property
    def runs_to_finish(self) -> int | None:
        return self.further_sets and self.further_sets * self.remaining.runs_per_set

    def _with_its_df(self, estimates: WideEstimates) -> WideEstimates:
        return replace(estimates, df=min(estimates.df, self._df))

    @property
    def _grouped(self) -> Grouped:
        return self.remaining.grouped

    @property
    def _looks(self) -> int:
        return self._state.rule.built_in_setting("looks", 1)

    @cached_property
    def _model(self) -> MixedModel:
        model, shortlist = self.remaining.model, self.remaining.screened()[2]
        assert isinstance(model, MixedModel)
        return replace(model, problem=model.problem.among(shortlist.among)) if shortlist else model

    @cached_property
    def _shares(self) -> np.ndarray:
        """Those of the least precise comparison."""
        found = self._model.fit_table(self.found.runs)
        return found.shares(relative=self._question.relative).max(axis=0, initial=0)

    @property
    def _variance(self) -> float:
        return float(self._shares @ self._model.used.variances) or math.inf

    @cached_property
    def _df(self) -> float:
        return min(self._model.least_df(self.found.runs, relative=self._question.relative), 1e9)

"""A plan with limits: its answer, and whether every outcome's runs bear out its promise.

The proof is in docs/mathematics/planned-limits.md.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from designs import Ints, apportion
from linbai.inference.wins import as_student
from linbai.live.grouped_check import GroupedCheck
from linbai.live.plan_check import PlanCheck, largest_error
from linbai.live.recommendation import ranking_of
from linbai.live.remaining import Remaining, RemainingInGroups, remaining_of
from linbai.live.requiring.margins import Claims, Outcome, claims_of, outcomes_of, seem_to_meet
from linbai.live.requiring.steering import as_risks
from linbai.live.win_check import WinCheck, check_of
from linbai.models import Examination
from linbai.protocol import Batch
from linbai.studies.limits import places
from linbai.support.text import number
from theory import Answer, Shortlist
from theory.questions.distances import positions
from theory.questions.dividing import Dividing

_SAFETY = 1.15  # on the runs that would meet the promise
_SURE = 4.5  # a normal quantile, from which a claim is in no doubt


def limits_check_of(remaining: Remaining) -> "LimitsCheck":
    """By its layout."""
    in_groups = isinstance(remaining, RemainingInGroups)
    return (GroupedLimitsCheck if in_groups else LimitsCheck)(remaining)


@dataclass(frozen=True, eq=False)
class LimitsCheck(PlanCheck):
    """Further runs follow the plan's own allocation, in blocks if it has them."""

    @cached_property
    def _parts(self) -> list[PlanCheck]:
        return [check_of(remaining_of(own)) for own in self._state.outcomes]

    @cached_property
    def _outcomes(self) -> list[Outcome]:
        return outcomes_of(self._state)

    @cached_property
    def _shortlist(self) -> Shortlist:
        return self.remaining.screened()[2] or Shortlist(tuple(range(len(self.remaining.targets))))

    @cached_property
    def _is_open(self) -> np.ndarray:
        """The targets that any screening has left to these runs."""
        return np.isin(np.arange(len(self.remaining.targets)), self._shortlist.among)

    @cached_property
    def _chosen(self) -> Answer:
        """Among those, by the remaining targets. A test for a win selects only its winners."""
        main, meets = self._outcomes[0], seem_to_meet(self._outcomes) & self._is_open
        if isinstance(test := self._parts[0], WinCheck):
            return tuple(at for at in test.winners if meets[at])
        merits = main.estimates.merits(relative=main.question.relative)
        ranking = ranking_of(self._state, merits)
        return main.question.answer(merits, ranking[meets[ranking]])

    @cached_property
    def found(self) -> Examination:
        return self._parts[0].found

    @cached_property
    def is_as_planned(self) -> bool:
        return all(own.is_as_planned for own in self._parts)

    @property
    def answer(self) -> Answer | None:
        return self.remaining.whole_answer((*self._shortlist.include, *self._chosen))

    @property
    def is_clear(self) -> bool:
        """Whether every outcome passes its own boundary at this look."""
        return all(map(self._is_clear, self._outcomes, self._parts))

    def _is_clear(self, outcome: Outcome, part: PlanCheck) -> bool:
        if isinstance(part, WinCheck):
            return part.is_clear
        among = np.flatnonzero(self._is_open)
        if not np.isfinite(outcome.means[among]).all():
            return False
        question, answer = outcome.question.narrowed(Shortlist(self._shortlist.among)), self._chosen
        if isinstance(question, Dividing):
            return part.passes(question, among, positions(outcome.passes[among]))
        among = among[seem_to_meet(self._outcomes)[among]]
        answer = tuple(np.searchsorted(among, answer).tolist())
        return len(among) <= places(question) or part.passes(question, among, answer)

    @cached_property
    def _reached(self) -> list[float]:
        """For each outcome, over its tolerance, among the claims that are still in doubt."""
        outcomes = outcomes_of(self._state, doubting=True)
        each = zip(outcomes, claims_of(outcomes, self._chosen), self._parts, strict=True)
        return [self._eps_of(*own) / own[-1]._question.eps for own in each]

    def _eps_of(self, outcome: Outcome, claims: Claims, part: PlanCheck) -> float:
        if isinstance(part, WinCheck) or part.is_as_planned:
            return part.eps_reached
        if not part.found.has_results:
            return math.inf
        is_open = np.r_[self._is_open, True]  # the last is for a level
        estimates = part._with_its_df(as_risks(outcome, claims).estimates)
        is_in_doubt = claims.scores < as_student(_SURE, estimates.df)
        claims = claims.part(is_in_doubt & is_open[claims.ahead] & is_open[claims.behind])
        if not len(claims.values):
            return part._question.eps
        if not (estimates.df and np.isfinite([claims.values, claims.errors]).all()):
            return math.inf
        risks = replace(as_risks(outcome, claims), estimates=estimates)
        return largest_error(risks, self._delta / len(self._parts))

    @cached_property
    def eps_reached(self) -> float:
        return self._reached[0] * self._question.eps

    @property
    def is_met(self) -> bool:
        return max(self._reached) <= 1

    @cached_property
    def departs(self) -> bool:
        return self._parts[0].departs

    @cached_property
    def surprises(self) -> list[str]:
        clauses = [*self._parts[0].surprises]
        for (limit, _), part, ratio in zip(
            self._state.header.limits, self._parts[1:], self._reached[1:], strict=True
        ):
            if ratio > 1:
                clauses.append(f"{limit} is settled only to within {number(ratio * limit.eps, 3)}")
            elif part.found.noise.faults or part.surprises or _departs_unforeseen(part):
                clauses.append(f"{limit.outcome} is not as the plan assumed")
        return clauses

    @cached_property
    def runs_to_finish(self) -> int | None:
        if self.is_met or self._question.is_a_test or (worst := max(self._reached)) == math.inf:
            return None
        size = self._layout.size or 1
        return math.ceil(self._state.spent() * (_SAFETY * worst**2 - 1) / size) * size

    def next_look(self) -> Batch | None:
        """The runs of one look. Any blocks come from the plan's book, when they are issued."""
        counts = self._look
        return self.remaining.in_whole(Batch.from_counts(counts)) if counts.any() else None

    def next_batch(self, left: int) -> Batch | None:
        pulls = min(self.runs_to_finish or 0, left)
        if not ((pulls := pulls - pulls % (self._layout.size or 1)) and self._look.any()):
            return None
        return self._laid_out(Batch.from_counts(apportion(1.0 * self._look, pulls)))

    @cached_property
    def _look(self) -> Ints:
        """The runs of one, for each of the remaining arms."""
        first, state = self._state.issued[0].batch, self._state
        assert first
        counts = np.bincount(first["indices"], first["counts"], state.problem.n_arms)
        counts[state.excluded] = 0
        return counts[self.remaining.arms].astype(np.int64)


def _departs_unforeseen(part: PlanCheck) -> bool:
    return part.departs and not part.found.problem.misfit.is_wide


@dataclass(frozen=True, eq=False)
class GroupedLimitsCheck(LimitsCheck):
    """It goes on by whole groups, as many as the most demanding outcome needs."""

    @cached_property
    def further_sets(self) -> int | None:
        """As for `GroupedCheck`."""
        if self.is_met or self._question.is_a_test:
            return None
        needs = [
            part.sets_to_shrink(excess) or 0
            for part, excess in zip(self._parts, self._reached, strict=True)
            if excess > 1 and isinstance(part, GroupedCheck)
        ]
        return max(needs) if all(needs) else None

    @cached_property
    def runs_to_finish(self) -> int | None:
        assert isinstance(self.remaining, RemainingInGroups)
        return self.further_sets and self.further_sets * self.remaining.runs_per_set

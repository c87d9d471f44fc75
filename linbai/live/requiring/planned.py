"""A plan with limits: its answer, and whether every outcome's runs bear out its promise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designs import Ints, apportion
from linbai.live.plan_check import PlanCheck, largest_error
from linbai.live.remaining import Remaining, remaining_of
from linbai.live.requiring.margins import (
    Outcome,
    claims_of,
    outcomes_of,
    seem_to_meet,
    seeming_answer,
)
from linbai.live.requiring.steering import as_risks
from linbai.live.win_check import WinCheck, winners
from linbai.protocol import Batch
from linbai.support.text import number
from theory import Answer

_SAFETY = 1.15  # on the runs that would meet the promise
_SURE = 4.5  # standard errors, from which a claim is in no doubt


def planned_answer(outcomes: Sequence[Outcome]) -> Answer:
    """A test for a win selects only its winners."""
    main = outcomes[0]
    if not main.question.is_a_test:
        return seeming_answer(outcomes)
    meets = seem_to_meet(outcomes)
    return tuple(at for at in winners(main.remaining, main.question) if meets[at])


def part_of(remaining: Remaining) -> Ints:
    """The runs of one look, for each of the remaining arms."""
    first, state = remaining.state.issued[0].batch, remaining.state
    assert first
    counts = np.bincount(first["indices"], first["counts"], state.problem.n_arms).astype(np.int64)
    counts[state.excluded] = 0
    return counts[remaining.arms]


@dataclass(frozen=True, eq=False)
class LimitsCheck(PlanCheck):
    """Further runs follow the plan's own allocation."""

    @cached_property
    def _parts(self) -> list[PlanCheck]:
        kind = WinCheck if self._question.is_a_test else PlanCheck
        return [kind(self.remaining), *(PlanCheck(remaining_of(own)) for own in self._state.views)]

    @cached_property
    def is_as_planned(self) -> bool:
        return all(own.is_as_planned for own in self._parts)

    @property
    def answer(self) -> Answer | None:
        return self.remaining.whole_answer(planned_answer(outcomes_of(self._state)))

    @cached_property
    def _reached(self) -> list[float]:
        """For each outcome, over its tolerance, among the claims that are still in doubt."""
        outcomes = outcomes_of(self._state, doubting=True)
        claims, found = claims_of(outcomes, planned_answer(outcomes_of(self._state))), []
        for outcome, own, part in zip(outcomes, claims, self._parts, strict=True):
            reached, own = part._question.eps, own.part(own.scores < _SURE)
            if isinstance(part, WinCheck):
                reached = part.eps_reached
            elif not part.is_as_planned and len(own.values):
                is_known = outcome.estimates.df and np.isfinite([own.values, own.errors]).all()
                delta = self._delta / len(outcomes)
                reached = largest_error(as_risks(outcome, own), delta) if is_known else math.inf
            found.append(reached / part._question.eps)
        return found

    @cached_property
    def eps_reached(self) -> float:
        return self._reached[0] * self._question.eps

    @property
    def is_met(self) -> bool:
        return max(self._reached) <= 1

    @cached_property
    def surprises(self) -> list[str]:
        clauses = [*self._parts[0].surprises]
        for (limit, _), part, ratio in zip(
            self._state.header.limits, self._parts[1:], self._reached[1:], strict=True
        ):
            if ratio > 1:
                clauses.append(f"{limit} is settled only to within {number(ratio * limit.eps, 3)}")
            elif part.found.noise.faults or part.departs or part.surprises:
                clauses.append(f"{limit.outcome} is not as the plan assumed")
        return clauses

    @cached_property
    def runs_to_finish(self) -> int | None:
        if self.is_met or self._question.is_a_test or (worst := max(self._reached)) == math.inf:
            return None
        return math.ceil(self._state.spent() * (_SAFETY * worst**2 - 1))

    def next_batch(self, left: int) -> Batch | None:
        shares = part_of(self.remaining)
        if not ((pulls := min(self.runs_to_finish or 0, left)) and shares.any()):
            return None
        return self.remaining.in_whole(Batch.from_counts(apportion(1.0 * shares, pulls)))

"""What a plan for `Improves` reached. Its tests used the real errors, so only power is at stake."""

import math
from dataclasses import dataclass
from functools import cached_property

from linbai.algorithms.ours.static import at_look
from linbai.inference.wins import Gains, as_student, gains, gains_in_groups
from linbai.live.grouped_check import GroupedCheck
from linbai.live.plan_check import PlanCheck
from linbai.live.remaining import Remaining, RemainingInGroups
from theory import Answer


def check_of(remaining: Remaining) -> PlanCheck:
    """That of one outcome, by its question and its layout."""
    is_a_test = remaining.state.header.posed_question.is_a_test
    if isinstance(remaining, RemainingInGroups):
        return (GroupedWinCheck if is_a_test else GroupedCheck)(remaining)
    return (WinCheck if is_a_test else PlanCheck)(remaining)


@dataclass(frozen=True, eq=False)
class WinCheck(PlanCheck):
    """Further runs would be a further look, so it offers none."""

    @cached_property
    def departs(self) -> bool:
        return self.remaining.examination().is_wide

    @property
    def winners(self) -> Answer:
        """At the latest look, by the remaining targets."""
        shortlist, found = self.remaining.screened()[2], self._verdict[0]
        return shortlist.answer(found) if shortlist else found

    @property
    def answer(self) -> Answer | None:
        return self.remaining.whole_answer(self.winners)

    @property
    def is_clear(self) -> bool:
        """Whether every target has won or is futile."""
        return self._verdict[1]

    @cached_property
    def eps_reached(self) -> float:
        """The lift for which the power holds, had every look been like those that were made."""
        if self.is_as_planned:
            return self._question.eps
        share = len(self._state.issued) / (looks := self._state.rule.settings["looks"])
        bars = sum(as_student(own, self._gains.df / share) for own in self._bars(looks))
        return bars * float(self._gains.errors.max()) * math.sqrt(share)

    @property
    def is_met(self) -> bool:
        return self.eps_reached <= self._question.eps

    @cached_property
    def runs_to_finish(self) -> int | None:
        return None

    @cached_property
    def _gains(self) -> Gains:
        return gains(self.remaining.screened()[0], self._question, self.remaining.runs())

    @property
    def _verdict(self) -> tuple[Answer, bool]:
        return self._gains.verdict(self._question.eps, *self._bars(len(self._state.issued)))

    def _bars(self, look: int) -> list[float]:
        return [at_look(self._state.rule.settings[name], look) for name in ("boundary", "futility")]


@dataclass(frozen=True, eq=False)
class GroupedWinCheck(WinCheck, GroupedCheck):
    """Its tests are Student's, by the variance components of its own runs."""

    remaining: RemainingInGroups

    @cached_property
    def further_sets(self) -> int | None:
        return None

    @cached_property
    def _gains(self) -> Gains:
        if not self.found.has_results:
            return gains(self.found.problem, self._question, self.found.runs)
        return gains_in_groups(self._model, self.found, self._question)

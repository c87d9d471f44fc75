"""What a plan for `Improves` reached. Its tests used the real errors, so only power is at stake."""

import math
from dataclasses import dataclass
from functools import cached_property

from linbai.algorithms.ours.static import at_look
from linbai.inference.wins import gains, verdict
from linbai.live.plan_check import PlanCheck
from linbai.live.remaining import Remaining
from theory import Answer, Question


def winners(remaining: Remaining, question: Question) -> Answer:
    """At the latest look, by the remaining targets."""
    state = remaining.state
    win = at_look(state.rule.settings["boundary"], len(state.issued))
    return verdict(remaining.problem, question, remaining.runs(), win, math.inf)[0]


@dataclass(frozen=True, eq=False)
class WinCheck(PlanCheck):
    """Further runs would be a further look, so it offers none."""

    @cached_property
    def departs(self) -> bool:
        return self.remaining.examination().is_wide

    @property
    def answer(self) -> Answer | None:
        return self.remaining.whole_answer(winners(self.remaining, self._question))

    @cached_property
    def eps_reached(self) -> float:
        """The lift for which the power holds, had every look been like those that were made."""
        if self.is_as_planned:
            return self._question.eps
        settings, made = self._state.rule.settings, len(self._state.issued)
        errors = gains(self.remaining.problem, self._question, self.remaining.runs()).errors
        bars = sum(at_look(settings[name], settings["looks"]) for name in ("boundary", "futility"))
        return bars * float(errors.max()) * math.sqrt(made / settings["looks"])

    @property
    def is_met(self) -> bool:
        return self.eps_reached <= self._question.eps

    @cached_property
    def runs_to_finish(self) -> int | None:
        return None

"""Whether a finished experiment has kept its promise, as judged by its own results."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from linbai.algorithms.ours.paired_race import open_margins
from linbai.inference.risks import Risks
from linbai.live.alerts import unplanned_runs
from linbai.live.checks import plan_check
from linbai.live.plan_check import PlanCheck
from linbai.live.recommendation import Recommendation
from linbai.live.remaining import remaining_of
from linbai.live.requiring.ending import ending_within_limits
from linbai.live.state import State
from linbai.models import Examination, TooWideError
from linbai.studies.command import as_argument
from linbai.studies.grounds import AS_SEEN, GAUSSIAN, holds, noise_seen
from linbai.studies.limits import places
from linbai.support.shell import command_line
from linbai.support.text import in_words, number, percent
from theory import Answer, Best
from theory.questions.dividing import Dividing


class Outcome(NamedTuple):
    """Why it stopped, and the fields of `Status` on its promise."""

    reason: str
    promise_met: bool | None = None
    eps_reached: float | None = None
    runs_to_finish: int | None = None
    command: str = ""


def outcome_of(state: State, chosen: Recommendation, path: Path) -> Outcome:
    """For an experiment that has stopped."""
    if state.rule.claim and state.views:  # even a lone setting may fail a limit
        return Outcome(*ending_within_limits(state))
    if not remaining_of(state).has_choice:
        return Outcome("Stopped: the exclusions leave nothing to choose between.")
    if check := plan_check(state):
        return _of_a_plan(state, check, path)
    if state.rule.claim and state.header.item_order:
        return _of_a_race(state, chosen.answer)
    if state.rule.claim and chosen.is_algorithms and chosen.answer is not None:
        return _of_a_stopping_rule(state, chosen.answer)
    if state.rule.built_in_setting("threshold", "proved") != "proved":
        return Outcome("Stopped: the evidence passed the method's threshold, which has no proof.")
    return Outcome(f"Stopped: {_cause(state)}.")


def _cause(state: State) -> str:
    setting = state.rule.built_in_setting
    if state.budget == state.spent():
        return "the budget is spent"
    if order := state.header.item_order:
        arms = remaining_of(state).arms
        if np.isin(state.run_arms, arms).sum() == len(arms) * len(order):
            return "every setting has been scored on every item"
    if state.header.spend:
        return "the budget is spent"
    if state.header.promise and state.raised_budget:
        return "the further runs are in"
    if len(state.issued) < setting("looks", 1):
        cause = (
            "each setting had won or was futile"
            if setting("futility")
            else "the boundary was passed"
        )
        return f"{cause} at look {len(state.issued)} of {setting('looks')}"
    if setting("batch_size"):
        return "too little of the budget is left for a whole batch"
    return "the method has made its last round"


def _of_a_plan(state: State, check: PlanCheck, path: Path) -> Outcome:
    opening, found, eps = f"Stopped: {_cause(state)}.", check.found, state.header.planned_eps or 0.0
    if check.is_as_planned:
        return Outcome(
            f"{opening} The plan's guarantee: {state.header.promise} {_tested(found)}", True, eps
        )
    faults = [*_faults(found, check.departs), *check.surprises]
    shown = [_shown(faults)] if faults else []
    shown += [f"{fault}."] if (fault := unplanned_runs(state)) else []
    level, reached = percent(state.header.confidence or 0.95), check.eps_reached
    if state.header.posed_question.is_a_test:
        lift = _missed(reached, eps) if reached > eps else f"{number(reached, 3)} or less"
        kept = f"The rate of false wins stands, and the power is for a lift of {lift}."
        met = f"The plan's promise is {'' if check.is_met else 'not '}met."
        return Outcome(" ".join([opening, met, *shown, kept]), check.is_met, reached)
    if check.is_met:
        claim = _planned_claim(state, check.answer or (), eps)
        grounds = holds(found.problem, state.header.formula, AS_SEEN, is_wide=check.departs)
        still = " all the same" if shown else ""
        met = f"The plan's promise is met{still}: {claim} with {level} confidence."
        return Outcome(
            " ".join([opening, *shown, met, f"This holds {grounds}."]), True, min(reached, eps)
        )
    words = [opening, "The plan's promise is not met.", *shown]
    if reached == np.inf:
        words.append(f"The runs reach no eps with {level} confidence.")
    elif reached > eps:
        words.append(f"With {level} confidence, the runs reach an eps of {_missed(reached, eps)}.")
    if (more := check.runs_to_finish) is None:
        words.append("Further runs would not meet it: some setting cannot be measured well enough.")
        return Outcome(" ".join(words), False, reached)
    words.append(
        f"Up to {more:,} more runs should meet it. None is issued until you raise the budget."
    )
    command = ["linbai", "next", as_argument(path), "--budget", str(state.spent() + more)]
    return Outcome(" ".join(words), False, reached, more, command_line(command))


def _missed(reached: float, planned: float) -> str:
    """With enough digits to show that the first is larger."""
    digits = next((own for own in range(3, 9) if float(f"{reached:.{own}g}") > planned), 9)
    return f"{number(reached, digits)}, not {number(planned)}"


def _planned_claim(state: State, answer: Answer, eps: float) -> str:
    """Within limits, a ranking may end with fewer settings than were asked for."""
    question = state.header.posed_question.with_eps(eps)
    claim = f"the answer is {question.describe(number(eps))}"
    if not state.views:
        return claim
    if not isinstance(question, Dividing) and len(answer) < places(question):
        claim = f"there is no {'other ' if answer else ''}setting to choose"
    limits = in_words([own.describe() for own, _ in state.header.limits])
    return f"counting only settings with {limits}, {claim},"


def _of_a_stopping_rule(state: State, answer: Answer) -> Outcome:
    remaining, header = remaining_of(state), state.header
    subject = "leader" if isinstance(header.posed_question, Best) else "selection"
    found, question = remaining.examination(), remaining.question(header.posed_question)
    departs = found.is_wide or found.refutes_formula
    if not (departs or found.noise.faults or header.refuted):
        reason = f"Stopped: the {subject} is shown to be {state.rule.claim}"
        return Outcome(reason, True, question.eps)

    confidence, faults, risk = header.confidence or 0.95, _faults(found, departs), 1.0
    if found.is_wide or not departs:
        with suppress(TooWideError):
            own = tuple(np.searchsorted(remaining.targets, answer).tolist())
            risk = Risks.of(found.estimates, question, own).total
    claim = header.posed_question.describe(number(question.eps))
    claim += f" with {percent(confidence)} confidence."
    claim += f" {_shown(faults)}" if faults else ""
    if risk > 1 - confidence:
        cause = "It did not allow for that. TrackConfidence does, on a table with misfit='auto'."
        if found.is_wide and found.entries.factors.unrunnable().any():
            cause = "Some targets cannot be run, so no runs can measure their departures from it."
        return Outcome(f"Stopped, but the {subject} is not shown to be {claim} {cause}", False)
    is_own_test = found.problem.misfit.is_free and state.rule.name == "TrackConfidence"
    noise = GAUSSIAN if is_own_test and not (faults or found.problem.family) else AS_SEEN
    grounds = holds(found.problem, header.formula, noise, is_wide=departs)
    reason = f"Stopped: the {subject} is shown to be {claim} This holds {grounds}."
    return Outcome(reason, True, question.eps)


def _of_a_race(state: State, answer: Answer | None) -> Outcome:
    """Its test is made again, since it also stops when the items run out."""
    remaining, header = remaining_of(state), state.header
    subject = "leader" if isinstance(header.posed_question, Best) else "selection"
    question, confidence = remaining.question(header.posed_question), header.confidence or 0.95
    if answer is not None:
        own, count = tuple(np.searchsorted(remaining.targets, answer).tolist()), len(remaining.arms)
        delta = state.rule.settings["delta"]
        if not open_margins(question, own, remaining.runs(), count, delta).ahead.size:
            reason = f"Stopped: the {subject} is shown to be {state.rule.claim}"
            return Outcome(reason, True, question.eps)
    claim = header.posed_question.describe(number(question.eps))
    return Outcome(
        f"Stopped: the {len(header.item_order or ()):,} items ran out before the {subject} was "
        f"shown to be {claim} with {percent(confidence)} confidence. That needs more items, or a "
        "larger eps.",
        False,
    )


def _faults(found: Examination, departs: bool) -> list[str]:
    """Clauses on what was wrong with the assumptions."""
    faults, misfit = [], found.problem.misfit
    if departs and not misfit.is_free:
        is_refuted = misfit.is_wide or found.refutes_formula
        faults.append("the formula does not fit" if is_refuted else "the formula is in doubt")
    return [*faults, noise_seen(found.noise.faults)] if found.noise.faults else faults


def _shown(faults: list[str]) -> str:
    return f"The data show that {' and that '.join(faults)}."


def _tested(found: Examination) -> str:
    """Which of its checks the runs passed, and which they could not make."""
    checks = {}
    if found.can_depart and not found.problem.misfit.is_free:
        checks["the formula"] = found.formula_p is not None
    checks["the noise"] = found.noise.residuals.total.df >= 1 or found.problem.family == "binomial"
    words = []
    if passed := [name for name, has_run in checks.items() if has_run]:
        words.append(f"Its own runs do not refute {' or '.join(passed)}.")
    if skipped := [name for name, has_run in checks.items() if not has_run]:
        words.append(f"Its runs could not test {' or '.join(skipped)}.")
    return " ".join(words)

"""Decide an experiment's next step. Nothing else in a live experiment runs its algorithm."""

import copy
import inspect
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from designs import numerics
from linbai.algorithms import BudgetTooSmallError, Static
from linbai.live.book import as_issued
from linbai.live.checks import plan_check
from linbai.live.decisions import DivergedError, JournalContext, encode
from linbai.live.grouped_check import GroupedCheck
from linbai.live.limited_steps import step_within_limits
from linbai.live.plan_check import PlanCheck
from linbai.live.recommendation import Recommendation, recommend
from linbai.live.remaining import RemainingInGroups, remaining_for, remaining_of
from linbai.live.requiring.planned import GroupedLimitsCheck, LimitsCheck
from linbai.live.rule import Rule
from linbai.live.state import State, Step
from linbai.protocol import Algorithm, Batch, Observation, conduct_of
from linbai.protocol.conduct import declaration, with_budget
from linbai.protocol.driver import Driver, OverBudgetError
from linbai.support import codec
from linbai.support.storage import Record
from linbai.support.version import VERSION
from theory.problem import factors_of

_LONG = 200  # batches, past which going through them all would be most of the cost of a step


class Stepper:
    """Gives an experiment's steps. It keeps the algorithm running from one to the next, so that a
    step costs no more late in a journal than early.
    """

    def __init__(self) -> None:
        self._run: _Run | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Stepper, ()  # a running generator cannot be copied, and need not be

    @numerics()
    def decide(self, state: State, algorithm: Algorithm) -> tuple[Record | None, Step]:
        """What the algorithm does once every issued run has a result, after the line of any
        handover that this needs. So an algorithm that raises leaves the journal as it was.
        """
        run, self._run, handover = self._run, None, None  # one that raises is of no more use
        if isinstance(remaining := remaining_of(state), RemainingInGroups):
            return None, _by_the_book(remaining)
        if state.header.promise and state.raised_budget:
            return None, _further_runs(state)
        if not state.rule.is_followed_by(algorithm):
            handover = _handover(state, algorithm, diverged=False)
        if state.views and state.header.promise:
            if state.issued or not remaining.has_choice:
                return handover, _next_look(LimitsCheck(remaining))
        elif state.views and (state.issued or remaining.pilot() or not remaining.has_choice):
            return handover, step_within_limits(state, algorithm)
        if handover or run is None or not run.can_follow(state):
            run = _Run(state, algorithm, takes_over=bool(handover))
        try:
            step = run.next_step()
        except DivergedError:
            handover = _handover(state, algorithm, diverged=True)
            step = (run := _Run(state, algorithm, takes_over=True)).next_step()
        self._run = run
        if step.batch is None and (check := plan_check(state)) and check.answer is not None:
            step = step._replace(answer=check.answer, by_fit=False)
        return handover, step


def _further_runs(state: State) -> Step:
    """A plan whose budget was raised goes on by its own check, until its promise is met."""
    check = plan_check(state)
    batch = check and check.next_batch((state.budget or 0) - state.spent())
    chosen = _recommended(state, check)
    return Step(encode(batch), [], chosen.answer, not chosen.is_algorithms)


def _next_look(check: LimitsCheck) -> Step:
    """A plan with limits repeats its runs until every outcome is clear, or the looks are over."""
    if not (state := check.remaining.state).issued:  # exclusions have left it nothing to run
        return Step(None, [], None, False)
    is_over = len(state.issued) >= state.rule.settings["looks"] or check.is_clear
    return Step(None if is_over else encode(check.next_look()), [], check.answer, False)


def _by_the_book(remaining: RemainingInGroups) -> Step:
    """A plan that counts groups issues whole ones: those of a look, or more to meet its promise."""
    state, field, check = remaining.state, remaining.grouped.field, plan_check(remaining.state)
    assert state.header.book
    assert isinstance(check, GroupedCheck | GroupedLimitsCheck | None)
    sets = 0
    if check and state.raised_budget:
        sets = min(
            check.further_sets or 0, (state.raised_budget - state.spent()) // remaining.runs_per_set
        )
    elif len(state.issued) < state.rule.built_in_setting("looks", 1) and remaining.has_choice:
        sets = 0 if check and check.is_clear else field.counts[0]
    chosen, batch = _recommended(state, check), None
    if sets:
        rows = replace(field, counts=[sets, *field.counts[1:]]).book(
            factors_of(state.problem).arms, state.header.book.seed, remaining.sets_done
        )
        book = as_issued(rows, state.excluded, numbers_blocks=False)
        batch = encode(Batch(book["arms"], book.get("trials", 1))) | {"book": book, "sets": sets}
    return Step(batch, [], chosen.answer, not chosen.is_algorithms)


def _recommended(state: State, check: PlanCheck | None) -> Recommendation:
    """With limits, only their check can answer, even where exclusions leave one setting."""
    if not state.views:
        return recommend(state, check.answer if check else None)
    check = check or LimitsCheck(remaining_of(state))
    return Recommendation(check.answer if state.issued else None, True, np.zeros(0, np.int64))


def _handover(state: State, algorithm: Algorithm, *, diverged: bool) -> Record:
    rule = Rule.of(algorithm, state.problem, state.sign)
    if diverged:
        if any(last.diverged and last.linbai == VERSION for last in state.handovers[-1:]):
            raise ValueError(
                f"{rule.name} again does not repeat the decisions in the journal, so beginning "
                "again might never end. It must take all its randomness from context.rng. If you "
                "changed its code, raise its attribute revision. Every result is saved."
            )
        rule = replace(rule, settings=state.rule.settings)  # which running may have changed
    return {
        "type": "handover",
        "algorithm": asdict(rule),
        "diverged": diverged,
        "begins_again": not conduct_of(algorithm).resumes_from_data,
        "linbai": VERSION,
    }


class _Run:
    """An algorithm on what remains of the problem, and how far through the journal it has come."""

    _driver: Driver
    _context: JournalContext

    def __init__(self, state: State, algorithm: Algorithm, *, takes_over: bool) -> None:
        remaining = remaining_for(state, algorithm)
        self._state, self._remaining = state, remaining
        # A fixed design picks by the fit, so it loses nothing if the fuller fit picks for it.
        self._picks = not isinstance(algorithm, Static) or len(remaining.arms) == len(
            remaining_of(state).arms
        )
        self._terms = state.exclusions, state.budget, len(state.handovers) + takes_over
        self._resumes = conduct_of(algorithm).resumes_from_data
        # The first batch that is its own. One that cannot resume sees nothing of the others.
        self._first = len(state.issued) if takes_over else state.restarted_after
        spent = 0 if self._resumes else state.spent(self._first)
        self._budget = state.budget and state.budget - spent
        if self._budget and self._budget != state.header.budget:
            algorithm = on_budget(algorithm, self._budget)
        if not remaining.is_whole:
            own = declaration(algorithm, "_restricted", remaining.arms, remaining.targets)
            algorithm = own or algorithm
        self._algorithm = algorithm
        self._steps: int | None = None  # the batches issued before its last step
        self._changes: list[int] = []  # to the last of them
        self._ranks_all = False  # whether the results so far place every target

    def can_follow(self, state: State) -> bool:
        """Whether the journal has only gone on from the last step given."""
        return (
            state is self._state
            and self._terms == (state.exclusions, state.budget, len(state.handovers))
            and self._steps == len(state.issued) - 1
            and state.changes[-2:-1] == self._changes
        )

    def next_step(self) -> Step:
        state, remaining = self._state, self._remaining
        batch, answer, decisions = None, None, list[Any]()
        if remaining.has_choice and self._budget != 0:
            try:
                batch = self._resumed() if self._resumes else self._replayed()
                answer = self._context.answer if self._picks else None
                decisions = [] if self._resumes else self._context.made
            except (BudgetTooSmallError, OverBudgetError):
                if self._resumes or not self._first:
                    raise
        self._steps, self._changes = len(state.issued), state.changes[-1:]
        answer, by_fit = remaining.whole_answer(answer), answer is None
        # Either the answer needs no check, or in a long experiment it is fitted when it is wanted.
        if not (self._ranks_all if answer is not None else batch and self._steps > _LONG):
            chosen = recommend(state, answer)
            answer, by_fit = chosen.answer, not chosen.is_algorithms
            self._ranks_all = chosen.is_algorithms and not chosen.unranked.size
        return Step(encode(remaining.in_whole(batch)), decisions, answer, by_fit)

    def _start(self) -> None:
        conduct = conduct_of(self._algorithm)
        conduct = replace(conduct, budget=self._budget or conduct.budget)
        self._context = JournalContext(self._state.header, conduct, self._remaining)
        if not self._resumes:
            self._context.paid = self._state.paid(self._first)
        self._driver = Driver(self._algorithm, conduct, self._remaining.problem, self._context)

    def _resumed(self) -> Batch | None:
        """From the results alone or, in a long experiment, straight on as in a simulation."""
        state, number, observation = self._state, len(self._state.issued), None
        if (
            self._steps
            and number > _LONG
            and state.issued_arms.keys().isdisjoint(state.latest_runs)
        ):
            observation = self._remaining.observation(state.observation(number - 1))
        else:
            self._start()
            self._context.history = [*self._remaining.pilot(), *self._remaining.batches()]
        self._context.spent, self._context.paid = state.spent(), state.paid()
        self._context.begin(number, None)
        return self._driver.advance(observation)

    def _replayed(self) -> Batch | None:
        """Straight on if it is running, and else through all its batches again."""
        number = len(self._state.issued)
        if self._steps is not None:
            observation: Observation | None = self._results_of(number - 1)
        else:
            try:
                observation = self._retrace(serves=True)
            except Exception:
                # Changed code may trip over the old decisions. Making its own tells a fault in it,
                # which raises again, from a new rule, which asks for other batches.
                observation = self._retrace(serves=False)
        self._context.begin(number, None)
        return self._driver.advance(observation)

    def _retrace(self, *, serves: bool) -> Observation | None:
        """Take it through the batches that it issued, and return the results of the last."""
        self._start()
        observation = None
        for number, step in enumerate(self._state.issued[self._first :], self._first):
            self._context.begin(number, step.decisions if serves else None)
            batch = self._remaining.in_whole(self._driver.advance(observation))
            if self._context.unserved or encode(batch) != step.batch:
                raise DivergedError
            observation = self._results_of(number)
        return observation

    def _results_of(self, number: int) -> Observation:
        batch, costs = self._state.issued[number].batch, self._state.header.costs
        assert batch
        self._context.spent += sum(batch["counts"])
        if costs is not None:
            self._context.paid += float(np.take(costs, batch["indices"]) @ batch["counts"])
        return self._remaining.observation(self._state.observation(number, as_issued=True))


def on_budget(algorithm: Algorithm, budget: int) -> Algorithm:
    """The algorithm built with this budget or, if its attributes do not rebuild it, a copy."""
    if "budget" in getattr(algorithm, "__dataclass_fields__", ()):
        return with_budget(algorithm, budget)
    kind: Any = type(algorithm)
    with suppress(AttributeError, TypeError):
        given = {name: getattr(algorithm, name) for name in inspect.signature(kind).parameters}
        if "budget" in given and codec.encode(kind(**given)) == codec.encode(algorithm):
            return kind(**given | {"budget": budget})
    twin = copy.copy(algorithm)
    with suppress(AttributeError):  # it is then held to the budget by the driver alone
        object.__setattr__(twin, "budget", budget)
    return twin

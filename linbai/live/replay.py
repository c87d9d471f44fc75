"""Work out an algorithm's next step from a journal, serving its earlier decisions back to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from designs import Design, Floats, Ints, adopt_design, numerics, xy_design
from linbai.algorithms import BudgetTooSmallError, LinGapE, Static
from linbai.inference.pool import Pool
from linbai.live.header import question_of
from linbai.live.recommendation import Recommendation, recommend
from linbai.live.remaining import Remaining, remaining_of
from linbai.live.state import State
from linbai.protocol import Algorithm, Batch, Conduct, Context, Observation, conduct_of
from linbai.protocol.conduct import with_budget
from linbai.protocol.driver import Driver
from linbai.support.storage import Record
from theory.questions.base import Answer, Question

T = TypeVar("T")

_LONG = 200  # batches, past which going through them all would be most of the cost of a step


class DivergedError(ValueError):
    """An algorithm no longer does what its journal says that it did."""

    def __init__(self) -> None:
        super().__init__(
            "The algorithm does not repeat the decisions in the journal. Its code has changed, or "
            "it uses randomness other than context.rng. The observations are intact and can be "
            "exported."
        )


class Stepper:
    """Gives an experiment's steps. It keeps the algorithm running from one to the next, so that a
    step costs no more late in a journal than early.
    """

    def __init__(self) -> None:
        self._run: _Run | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Stepper, ()  # a running generator cannot be copied, and need not be

    @numerics()
    def next_step(self, state: State, algorithm: Algorithm) -> Record:
        """The record of what the algorithm does once every issued run has a result."""
        run, self._run = self._run, None  # one that raises is of no more use
        if run is None or not run.can_follow(state):
            run = _Run(state, algorithm)
        record, self._run = run.next_step(), run
        return record


class _Run:
    """An algorithm on what remains of the problem, and how far through the journal it has come."""

    def __init__(self, state: State, algorithm: Algorithm) -> None:
        self._state, self._terms, self._remaining = state, _terms(state), remaining_of(state)
        if not self._remaining.is_whole and isinstance(algorithm, Static):
            algorithm = algorithm._restricted(self._remaining.arms, self._remaining.targets)
        self._algorithm = algorithm
        self._running: tuple[Driver, _JournalContext] | None = None
        self._totals: Pool | None = None  # of the batches after the first
        self._steps = 0  # the batches taken in
        self._changes: list[int] = []  # to the last of them
        self._ranks_all = False  # whether the results so far place every target

    def can_follow(self, state: State) -> bool:
        """Whether the journal has only gone on from the last step given."""
        return (
            state is self._state
            and _terms(state) == self._terms
            and self._steps < len(state.issued)
            and state.changes[max(self._steps - 1, 0) : self._steps] == self._changes
        )

    def next_step(self) -> Record:
        state, remaining = self._state, self._remaining
        batch, answer, decisions = None, None, list[Any]()
        if remaining.question(question_of(state)).ways_to_err(remaining.problem.n_targets):
            if conduct_of(self._algorithm).resumes_from_data:
                batch, answer = self._resumed()
            else:
                batch, answer, decisions = self._replayed()
        self._steps, self._changes = len(state.issued), state.changes[-1:]
        if (answer := remaining.whole_answer(answer)) is not None and self._ranks_all:
            chosen = Recommendation(answer, True, remaining.targets[:0])
        elif answer is None and batch is not None and self._steps > _LONG:
            chosen = Recommendation(None, False, remaining.targets[:0])  # fitted when it is wanted
        else:
            chosen = recommend(state, answer)
            self._ranks_all = state.is_linear and chosen.is_algorithms and not chosen.unranked.size
        return {
            "type": "step",
            "decisions": decisions,
            "batch": _encode(remaining.in_whole(batch)),
            **chosen.saved(),
        }

    def _start(self, algorithm: Algorithm) -> "tuple[Driver, _JournalContext]":
        context = _JournalContext(self._state, conduct := conduct_of(algorithm), self._remaining)
        return Driver(algorithm, conduct, self._remaining.problem, context), context

    def _resumed(self) -> tuple[Batch | None, Answer | None]:
        """From the results alone or, in a long experiment, straight on as in a simulation."""
        state, number, observation = self._state, len(self._state.issued), None
        is_long = number > _LONG
        is_next = self._steps == number - 1 and state.issued_arms.keys().isdisjoint(
            state.latest_runs
        )
        if is_long and isinstance(self._algorithm, LinGapE):
            self._running = self._start(self._algorithm)
            self._running[1].history = self._first_and_rest()
        elif is_long and is_next and self._running:
            observation = self._remaining.observation(state.observation(number - 1))
        else:
            self._running = self._start(self._algorithm)
            self._running[1].history = self._remaining.history(state)
        driver, context = self._running
        context.spent = state.spent()
        context.begin(number, None)
        return driver.advance(observation), context.answer

    def _first_and_rest(self) -> list[Observation]:
        """The history of a method that needs only the totals of all but its first batch."""
        state, seen = self._state, self._remaining.observation
        if self._totals is None:
            self._totals = Pool(self._remaining.problem.n_arms)
        for number in range(1 + len(self._totals.batches), len(state.issued)):
            self._totals.add(seen(state.observation(number)))
        return [seen(state.observation(0)), self._totals.observation()]

    def _replayed(self) -> tuple[Batch | None, Answer | None, list[Any]]:
        """An exclusion changes the problem, so the algorithm then begins again on what is left."""
        state, remaining, first = self._state, self._remaining, self._state.batches_before_exclusion
        is_new = self._running is None
        if self._running is None:
            algorithm = self._algorithm
            if first and state.budget:
                if state.budget <= state.spent(first):
                    return None, None, []
                algorithm = with_budget(algorithm, state.budget - state.spent(first))
            self._running = self._start(algorithm)
        (driver, context), observation = self._running, None
        for number in range(first if is_new else self._steps, len(state.issued)):
            step = state.issued[number]
            if is_new or number > self._steps:  # else it has just made this very step
                context.begin(number, step["decisions"])
                batch = remaining.in_whole(driver.advance(observation))
                if context.unserved or batch is None or _encode(batch) != step["batch"]:
                    raise DivergedError
            context.spent += sum(step["batch"]["counts"])
            observation = remaining.observation(state.observation(number, as_issued=True))
        context.begin(len(state.issued), None)
        try:
            return driver.advance(observation), context.answer, context.made
        except BudgetTooSmallError:
            if not first:
                raise
            return None, None, []


def _terms(state: State) -> tuple[Any, ...]:
    """What a running algorithm was started under."""
    return len(state.excluded), state.budget


class _JournalContext(Context):
    """Records outermost decisions, or serves recorded ones without computing them."""

    def __init__(self, state: State, conduct: Conduct, remaining: Remaining) -> None:
        self._seed, self._deciding, self._remaining = state.header["seed"], False, remaining
        super().__init__(
            remaining.problem,
            np.random.default_rng(0),
            limit=conduct.most_pulls,
            solver=state.header["solver"],
            _sign=state.sign,
        )
        self._rank = state.problem.rank
        self.begin(0, None)

    def pose(self, question: Question) -> Question:
        return self._remaining.question(question.posed(self._remaining.whole, self._sign))

    def begin(self, number: int, recorded: list[Any] | None) -> None:
        """Start a step. Each has its own random streams, so a skipped decision shifts nothing."""
        self.rng = np.random.default_rng([self._seed, number, 0])
        self._inner_rng = np.random.default_rng([self._seed, number, 1])
        self.unserved = None if recorded is None else recorded[::-1]
        self.made: list[Any] = []

    def decide(self, choose: Callable[[], T]) -> T:
        if self._deciding:
            return choose()
        if self.unserved is not None:
            if not self.unserved:
                raise DivergedError
            return _decode(self.unserved.pop())
        outer_rng, self.rng, self._deciding = self.rng, self._inner_rng, True
        try:
            self.made.append(_encode(choose()))
        finally:
            self.rng, self._deciding = outer_rng, False
        return _decode(self.made[-1])

    def _design(
        self, solve: Callable[..., Design], arms: Floats, rows: Floats | None, tol: float
    ) -> Design:
        fresh = super()._design
        if self._deciding:
            return fresh(solve, arms, rows, tol)

        def essentials() -> tuple[Floats, float, float, str]:
            design = fresh(solve, arms, rows, tol)
            return design.weights, design.value, design.lower_bound, design.solver

        weights, value, lower_bound, solver = self.decide(essentials)
        design = adopt_design(
            arms,
            arms if rows is None else rows,
            weights,
            pairs=solve is xy_design,
            lower_bound=lower_bound,
            solver=solver,
        )
        parts = {item.name: getattr(design, item.name) for item in fields(design)}
        parts["value"] = value
        return _RecordedDesign(**parts, _context=self)


@dataclass(frozen=True, eq=False, repr=False)
class _RecordedDesign(Design):
    """A design whose roundings are decisions too."""

    _context: Context = field(kw_only=True)

    def round(self, n: int) -> Ints:
        return self._context.decide(lambda: Design.round(self, n))


def _encode(value: Any) -> Any:
    if isinstance(value, Batch):
        blocks = {} if value.blocks is None else {"blocks": value.blocks.tolist()}
        return {"indices": value.indices.tolist(), "counts": value.counts.tolist(), **blocks}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {
            "array": _encode(value.tolist()),
            "type": {"b": "bool", "f": "float64"}.get(value.dtype.kind, "int64"),
        }
    if isinstance(value, np.generic):
        return _encode(value.item())
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    raise ValueError(
        f"context.decide cannot save a {type(value).__name__}. Return numbers, arrays, a Batch or "
        "a tuple of them."
    )


def _decode(value: Any) -> Any:
    match value:
        case {"indices": indices, "counts": counts}:
            return Batch(indices, counts, blocks=value.get("blocks"))
        case {"array": items, "type": kind}:
            return np.array(_decode(items), dtype=kind)
        case {"float": text}:
            return float(text)
        case list():
            return tuple(map(_decode, value))
    return value

"""Work out an algorithm's next step from a journal, serving its earlier decisions back to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from designs import Design, Floats, Ints, adopt_design, numerics, xy_design
from linbai.algorithms import BudgetTooSmallError, Static
from linbai.live.header import question_of
from linbai.live.recommendation import recommend
from linbai.live.remaining import Remaining, remaining_of
from linbai.live.state import State
from linbai.protocol import Algorithm, Batch, Conduct, Context, conduct_of
from linbai.protocol.conduct import with_budget
from linbai.protocol.driver import Driver
from linbai.support.storage import Record
from theory.questions.base import Answer, Question

T = TypeVar("T")


class DivergedError(ValueError):
    """An algorithm no longer does what its journal says that it did."""

    def __init__(self) -> None:
        super().__init__(
            "The algorithm does not repeat the decisions in the journal. Its code has changed, or "
            "it uses randomness other than context.rng. The observations are intact and can be "
            "exported."
        )


@numerics()
def next_step(state: State, algorithm: Algorithm) -> Record:
    """The record of what the algorithm does once every issued run has a result."""
    remaining, decisions = remaining_of(state), list[Any]()
    if not remaining.is_whole and isinstance(algorithm, Static):
        algorithm = algorithm._restricted(remaining.arms, remaining.targets)
    if not remaining.question(question_of(state)).ways_to_err(remaining.problem.n_targets):
        batch, answer = None, None
    elif (conduct := conduct_of(algorithm)).resumes_from_data:
        context = _JournalContext(state, conduct, remaining)
        driver = Driver(algorithm, conduct, remaining.problem, context)
        context.history, context.spent = remaining.history(state), state.spent()
        context.begin(len(state.issued), None)
        batch, answer = driver.advance(None), context.answer
    else:
        batch, answer, decisions = _replayed(state, algorithm, remaining)
    return {
        "type": "step",
        "decisions": decisions,
        "batch": _encode(remaining.in_whole(batch)),
        **recommend(state, remaining.whole_answer(answer)).saved(),
    }


def _replayed(
    state: State, algorithm: Algorithm, remaining: Remaining
) -> tuple[Batch | None, Answer | None, list[Any]]:
    """An exclusion changes the problem, so the algorithm then begins again on what is left."""
    first = state.batches_before_exclusion
    if first and state.budget:
        if state.budget <= state.spent(first):
            return None, None, []
        algorithm = with_budget(algorithm, state.budget - state.spent(first))
    conduct, observation = conduct_of(algorithm), None
    context = _JournalContext(state, conduct, remaining)
    driver = Driver(algorithm, conduct, remaining.problem, context)
    for number, following in list(enumerate(state.observations(as_issued=True)))[first:]:
        context.begin(number, (step := state.issued[number])["decisions"])
        batch = driver.advance(observation)
        if context.unserved or batch is None or _encode(remaining.in_whole(batch)) != step["batch"]:
            raise DivergedError
        context.spent, observation = context.spent + batch.total, remaining.observation(following)
    context.begin(len(state.issued), None)
    try:
        return driver.advance(observation), context.answer, context.made
    except BudgetTooSmallError:
        if not first:
            raise
        return None, None, []


class _JournalContext(Context):
    """Records outermost decisions, or serves recorded ones without computing them."""

    def __init__(self, state: State, conduct: Conduct, remaining: Remaining) -> None:
        self._seed, self._deciding, self._remaining = state.header["seed"], False, remaining
        super().__init__(
            remaining.problem,
            np.random.default_rng(0),
            limit=conduct.most_pulls,
            solver=state.header["solver"],
            _rules=state.header.get("rules", 1),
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

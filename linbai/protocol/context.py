"""The services that an algorithm gets from whoever runs it."""

import math
from collections.abc import Callable, Generator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from designs import (
    THRESHOLD_TOLERANCE,
    Design,
    Floats,
    Ints,
    as_count,
    g_design,
    minimax_design,
    rough_xy_bracket,
    xy_at_most,
    xy_design,
)
from linbai.protocol import ties
from linbai.protocol.memo import memoised, rounded
from linbai.protocol.messages import Batch, Observation
from theory import Answer, Problem, Question

T = TypeVar("T")
Steps = Generator[Batch, Observation, T]


class Context:
    """Designs, randomness, the budget left and a place to recommend, for one run.

    Attributes
    ----------
    rng : numpy.random.Generator
        The only source of randomness that an algorithm may use.
    spent : int
        The pulls made so far.
    costs : ndarray or None
        What one pull of each arm costs, in a live experiment whose study has costs.
    paid : float
        What the pulls made so far have cost.
    history : sequence of Observation
        What was observed before ``run`` was called. It is empty unless a live experiment is
        resuming an algorithm that declares ``resumes_from_data`` in its `Conduct`. A reused pilot
        comes first. It names no arm and is not counted in ``spent``, but `linbai.fit` uses it.
    answer : tuple of int or None
        The targets last recommended, best first, and ``recommendation`` the first of them.
    notes : dict
        What `note` was last told.
    """

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        limit: float = math.inf,
        solver: str = "auto",
        _sign: int | None = None,
    ) -> None:
        self._sign = _sign
        self.rng = rng
        self.spent = 0
        self.costs: Floats | None = None
        self.paid = 0.0
        self.history: Sequence[Observation] = ()
        self.answer: Answer | None = None
        self.notes: dict[str, Any] = {}
        self._problem, self._limit, self._solver = problem, limit, solver
        self._rank = problem.rank  # before a live experiment excluded any arm

    @property
    def budget_left(self) -> float:
        """The pulls left of the algorithm's budget or the horizon; inf without either."""
        return self._limit - self.spent

    @property
    def recommendation(self) -> int | None:
        """The index of the target last recommended."""
        return self.answer[0] if self.answer else None

    def pose(self, question: Question) -> Question:
        """The question as it applies to rewards: its labels found, and its level in their sign."""
        return question.posed(self._problem, self._sign)

    def recommend(self, arm: int | Answer) -> None:
        """Name the target now thought best, or give what ``question.answer`` returns.

        Subroutines return their answer instead.
        """
        self.answer = tuple(map(self._target, arm)) if type(arm) is tuple else (self._target(arm),)

    def note(self, **facts: Any) -> None:
        """Describe the next batch for the trace, such as its ``dimension`` and ``survivors``."""
        self.notes = facts

    def decide(self, choose: Callable[[], T]) -> T:
        """Return ``choose()``. A live experiment saves the result, and serves it back on resume.

        Wrap any choice that another solver or machine might make differently. The result may hold
        numbers, arrays, a `Batch`, None and tuples of those. Designs and `top` are saved anyway.
        """
        return choose()

    def top(self, scores: ArrayLike, count: int) -> Ints:
        """The positions of the ``count`` highest scores, in order. Ties are broken at random, and
        NaN comes last.
        """
        return self.decide(lambda: ties.ranking(scores, self.rng)[:count])

    def argmax(self, scores: ArrayLike) -> int:
        """The position of the highest score, with ties broken at random."""
        return int(self.top(scores, 1)[0])

    def minimax_design(
        self, arms: ArrayLike, directions: ArrayLike, *, tol: float = 1e-6
    ) -> Design:
        """`linbai.minimax_design`, by the run's solver and remembered across trials."""
        return self._design(minimax_design, _floats(arms), _floats(directions), tol)

    def xy_design(
        self, arms: ArrayLike, targets: ArrayLike | None = None, *, tol: float = 1e-6
    ) -> Design:
        """`linbai.xy_design`, likewise."""
        return self._design(
            xy_design, _floats(arms), _floats(arms if targets is None else targets), tol
        )

    def g_design(self, arms: ArrayLike, *, tol: float = 1e-6) -> Design:
        """`linbai.g_design`, likewise."""
        return self._design(g_design, _floats(arms), None, tol)

    def xy_at_most(self, arms: Floats, targets: Floats, limit: float) -> bool:
        """Whether the XY value is at most ``limit``·(1 + 1e-5); quicker than finding the value."""

        def compare() -> bool:
            lower, upper = memoised(rough_xy_bracket, arms, targets)
            if upper <= limit or lower > limit * (1 + THRESHOLD_TOLERANCE):
                return bool(upper <= limit)
            return bool(memoised(xy_at_most, arms, targets, limit=limit, solver=self._solver))

        return self.decide(compare)

    def round(self, design: Design, n: int) -> Batch:
        """``design.round(n)`` as a batch."""
        return self.decide(lambda: rounded(design, n))

    def _target(self, index: object) -> int:
        count = len(self._problem.targets)
        if type(index) is int and 0 <= index < count:
            return index
        return as_count("the recommended target", index, least=0, most=count - 1)

    def _design(
        self, solve: Callable[..., Design], arms: Floats, rows: Floats | None, tol: float
    ) -> Design:
        arrays = (arms,) if rows is None else (arms, rows)
        return memoised(solve, *arrays, tol=tol, solver=self._solver)


class Algorithm(Protocol):
    """Anything with this method. It may also declare ``conduct()`` and ``promise(problem)``."""

    def run(self, problem: Problem, context: Context) -> Steps[Any]:
        """Yield batches, receive observations, and call ``context.recommend``."""
        ...


def _floats(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=float)

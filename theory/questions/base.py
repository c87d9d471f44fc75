"""What a question must say. The proofs in docs/mathematics/margins.md rest on this contract."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from designs import Floats, Information, Ints, NotEstimableError, as_scale
from theory.instance import Instance
from theory.problem import Problem
from theory.questions.distances import Distances, Shortlist, Simultaneous

Answer = tuple[int, ...]  # the targets selected, best first

_ROUNDING = 1e-9  # so that a loss of 0.8 − 0.7 counts as 0.1
_BLOCK_ENTRIES = 1_000_000
SINGLE_PRECISION = 1 + 1e-6  # raises a quantile past what its rounding may have lost


class Margins(NamedTuple):
    """Linear claims about θ, ``rows @ θ + offsets >= 0``, that together make an answer right."""

    rows: Floats
    offsets: Floats  # in the reward's units: their value at eps = 0, plus eps


class Question(ABC):
    """What counts as a right answer, and which linear claims about θ prove one.

    A question is a frozen dataclass with a field ``eps``. It gives `select`, `margins`,
    `ways_to_err` and `describe`, which are all that plans and algorithms need. Finished data can
    be analysed for it once it gives `reference`, `distances` and `shortlist` too.

    Users give levels in the outcome's sign, and targets by label. Methods that take means or
    targets are for the question as `posed`.
    """

    eps: float
    # Whether only differences of means matter. Its margins are then differences of two targets,
    # and otherwise each is one target or its negative.
    relative: ClassVar[bool] = True
    # Whether its margins are all among its `estimands` and their negatives, though it is relative.
    has_anchor: ClassVar[bool] = False
    # Whether a target may be selected only on evidence, so that a best guess is no answer.
    is_a_test: ClassVar[bool] = False
    # The fields that are in the reward's units.
    reward_fields: ClassVar[tuple[str, ...]] = ("eps",)
    noun: ClassVar[str] = "a selection"

    def __post_init__(self) -> None:
        vars(self)["eps"] = as_scale("eps", self.eps, or_zero=True)

    @abstractmethod
    def select(self, means: Floats, ranking: Ints) -> Ints:
        """The part of ``ranking`` (targets, best first) that is exactly right at these means."""

    @abstractmethod
    def margins(self, targets: Floats, answer: Answer) -> Margins:
        """Claims that together make ``answer`` right. A zero row claims nothing.

        At eps = 0, a right answer has no false one.
        """

    @abstractmethod
    def ways_to_err(self, n_targets: int) -> int:
        """N such that, at any θ, every wrong answer has a margin among the same N false ones."""

    @abstractmethod
    def describe(self, eps: str) -> str:
        """A phrase to end "The answer is ...", given eps as it should be printed."""

    @property
    def compares_all_pairs(self) -> bool:
        """Whether a margin may be the difference of any two targets."""
        return self.relative and not self.has_anchor

    @property
    def needs_every_pair(self) -> bool:
        """Whether an analysis compares all pairs of targets, whatever the data."""
        return getattr(self, "m", 1) > 1

    @property
    def is_analysable(self) -> bool:
        """Whether it gives `distances`."""
        return type(self).distances is not Question.distances

    def posed(self, problem: Problem, sign: int | None = None) -> Self:
        """The question with its labels found in ``problem``, whose rewards are ``sign`` times the
        user's outcomes. Without a sign, it keeps the one that it was last posed with.
        """
        return self

    def asks_the_same(self, other: "Question") -> bool:
        """Whether two posed questions differ in nothing but eps."""
        return self.with_eps(other.eps) == other

    def admits(self, answer: Answer) -> bool:
        """Whether these targets are the right number to be an answer at all."""
        return True

    def answer(self, means: Floats, ranking: Ints | None = None) -> Answer:
        """The answer at these means. A target whose mean is NaN is never in it.

        ``ranking`` lists the targets best first, and so settles ties. Without it they go by index.
        """
        means = np.asarray(means, dtype=float)
        order = np.argsort(-means, kind="stable") if ranking is None else np.asarray(ranking)
        return tuple(self.select(means, order[~np.isnan(means[order])]).tolist())

    def loss(self, answer: int | Iterable[int], means: Floats) -> float:
        """The least eps at which ``answer`` is right, were these the true means."""
        column = np.asarray(means, dtype=float)[:, None]
        rows, offsets = self.with_eps(0).margins(column, as_answer(answer))
        return 0.0 - float((rows[:, 0] + offsets).min(initial=0))

    def accepts(self, loss: Any) -> Any:
        """Whether an answer with this loss, or each of these, is right."""
        return loss <= self.eps * (1 + _ROUNDING)

    def true_means(self, instance: Instance) -> Floats:
        """The means to score against. Where only differences matter, near ties are made exact."""
        return -instance.gaps if self.relative else instance.target_means

    def _with_exact_ties(self, instance: Instance) -> Floats:
        """The true means, with those that only rounding parts from the reference moved onto it."""
        means = instance.target_means
        reference = self.reference(means)
        return np.where(np.abs(means - reference) <= instance.rounding, reference, means)

    def estimands(self, targets: Floats) -> Floats:
        """The rows that an experiment must be able to estimate."""
        return targets - targets[0] if self.relative else targets

    def check(self, problem: Problem) -> None:
        """Refuse a problem on which no experiment could answer this question."""
        if self.relative:  # a Problem has checked its differences
            return
        measurable = Information.of(problem.arms, np.ones(problem.n_arms)).covers(problem.targets)
        if not measurable.all():
            raise NotEstimableError(
                f"{self!r} needs the mean of {problem.labels[measurable.argmin()]}, but these arms "
                "measure only the differences between targets. Add an arm that measures it."
            )

    def error_quantile(self, points: Floats, draws: Floats, allowed: int) -> float:
        """An eps that, at any θ, at most ``allowed`` of these draws could make the answer miss.

        Draw k moves the estimate of estimand i by ``points[i] @ draws[:, k]``. The planner takes
        the smaller of this and a union bound over `ways_to_err`, so a question may leave it at inf.
        """
        return math.inf

    def reference(self, means: Floats) -> float:
        """The mean from which distances are measured, such as the best."""
        raise self._not_analysable()

    def describe_reference(self) -> str:
        """The same in words."""
        raise self._not_analysable()

    def distances(self, targets: Floats, intervals: Simultaneous) -> Distances:
        """What the intervals say of each target's distance behind the reference."""
        raise self._not_analysable()

    def confirmed(self, distances: Distances) -> NDArray[np.bool_]:
        """The targets that those show to belong in the answer."""
        return distances.confirmed(self.eps)

    def shortlist(self, distances: Distances) -> Shortlist:
        """What those leave to decide. With nothing left ``among``, it includes a right answer."""
        raise self._not_analysable()

    def narrowed(self, shortlist: Shortlist) -> Self:
        """What is left to ask of the shortlist's ``among``, taken as the only targets."""
        return self

    def with_eps(self, eps: float) -> Self:
        """The same question at another tolerance."""
        return dataclasses.replace(self, eps=eps)  # type: ignore[type-var]

    def in_unit(self, factor: float) -> Self:
        """The same question when every reward is multiplied by a positive ``factor``."""
        scaled = {name: factor * getattr(self, name) for name in self.reward_fields}
        return dataclasses.replace(self, **scaled)  # type: ignore[type-var]

    def _not_analysable(self) -> ValueError:
        return ValueError(f"{self!r} cannot be analysed or screened: it gives no intervals.")


def as_answer(answer: int | Iterable[int]) -> Answer:
    """One target or several, as a tuple."""
    return tuple(answer) if isinstance(answer, Iterable) else (answer,)


def draw_blocks(points: Floats, draws: Floats) -> Iterator[Floats]:
    """``points @ draws`` in single precision, a few columns at a time."""
    single, step = points.astype(np.float32), max(1, _BLOCK_ENTRIES // len(points))
    for at in range(0, draws.shape[1], step):
        yield single @ draws[:, at : at + step]


def exceeded_by(allowed: int, values: Floats) -> float:
    """The least number that at most ``allowed`` of these single-precision values exceed."""
    return float(np.partition(values, -allowed - 1)[-allowed - 1]) * SINGLE_PRECISION

"""What a question must say. The proofs in docs/architecture.md rest on this contract."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from designs import Floats, Information, Ints, NotEstimableError, as_scale
from theory.instance import Instance
from theory.problem import Problem

Answer = tuple[int, ...]  # the targets selected, best first

_ROUNDING = 1e-9  # so that a loss of 0.8 − 0.7 counts as 0.1


class Margins(NamedTuple):
    """Linear claims about θ, ``rows @ θ + offsets >= 0``, that together make an answer right."""

    rows: Floats
    offsets: Floats  # in the reward's units: their value at eps = 0, plus eps


class Question(ABC):
    """What counts as a right answer, and which linear claims about θ prove one.

    A question is a frozen dataclass with a field ``eps``. It gives `select`, `margins`,
    `ways_to_err` and `describe`, and everything else follows from those.
    """

    eps: float
    # Whether only differences of means matter. Its margins are then differences of two targets,
    # and otherwise each is one target or its negative.
    relative: ClassVar[bool] = True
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
        """The claims that all hold exactly when ``answer`` is right. A zero row claims nothing."""

    @abstractmethod
    def ways_to_err(self, n_targets: int) -> int:
        """N such that, at any θ, every wrong answer has a margin among the same N false ones."""

    @abstractmethod
    def describe(self, eps: str) -> str:
        """A phrase to end "The answer is ...", given eps as it should be printed."""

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
        selected = tuple(answer) if isinstance(answer, Iterable) else (answer,)
        rows, offsets = _exact(self).margins(column, selected)
        return 0.0 - float((rows[:, 0] + offsets).min(initial=0))

    def accepts(self, loss: Any) -> Any:
        """Whether an answer with this loss, or each of these, is right."""
        return loss <= self.eps * (1 + _ROUNDING)

    def true_means(self, instance: Instance) -> Floats:
        """The means to score against. Where only differences matter, near ties are made exact."""
        return -instance.gaps if self.relative else instance.target_means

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

        Draw k moves the estimate of target i by ``points[i] @ draws[:, k]``. The planner takes the
        smaller of this and a union bound over `ways_to_err`, so a question may leave it at inf.
        """
        return math.inf

    def with_eps(self, eps: float) -> Self:
        """The same question at another tolerance."""
        return dataclasses.replace(self, eps=eps)  # type: ignore[type-var]

    def in_unit(self, factor: float) -> Self:
        """The same question when every reward is multiplied by a positive ``factor``."""
        scaled = {name: factor * getattr(self, name) for name in self.reward_fields}
        return dataclasses.replace(self, **scaled)  # type: ignore[type-var]


@lru_cache(maxsize=16)  # every trial scores several answers
def _exact(question: Question) -> Question:
    return question.with_eps(0)

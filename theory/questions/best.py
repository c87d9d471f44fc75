"""The single best target."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from designs import Floats, Ints, squared_norms
from theory.questions.base import (
    SINGLE_PRECISION,
    Answer,
    Margins,
    Question,
    as_answer,
)
from theory.questions.distances import Distances, Shortlist, Simultaneous, positions

_CACHED_ENTRIES = 300_000  # errors at a time, which stay in the processor's cache


@dataclass(frozen=True)
class Best(Question):
    """Which target is best? Any within ``eps`` of the best is a right answer.

    Parameters
    ----------
    eps : float
        The shortfall that counts as correct, in the outcome's units.

    Examples
    --------
    >>> question = Best(eps=0.25)
    >>> question.answer([1.0, 3.0, 2.5]), question.loss(2, [1.0, 3.0, 2.5])
    ((1,), 0.5)
    """

    eps: float = 0.0

    noun: ClassVar[str] = "a setting"

    def select(self, means: Floats, ranking: Ints) -> Ints:
        return ranking[:1]

    def margins(self, targets: Floats, answer: Answer) -> Margins:
        """Row i is the answer's lead over target i."""
        return Margins(targets[answer[0]] - targets, np.full(len(targets), self.eps))

    def ways_to_err(self, n_targets: int) -> int:
        """A wrong answer z claims a lead over the true best, and there are this many such z."""
        return n_targets - 1

    def describe(self, eps: str) -> str:
        return f"within {eps} of the best" if self.eps else "the best"

    def admits(self, answer: Answer) -> bool:
        return len(answer) == 1

    def loss(self, answer: int | Iterable[int], means: Floats) -> float:
        """How far the answer falls short of the best, were these the true means."""
        means = np.asarray(means, dtype=float)
        return float(means.max() - means[as_answer(answer)[0]])

    def error_quantile(self, points: Floats, draws: Floats, allowed: int) -> float:
        """The pick misses z* by at most max_z (z − z*)·ξ. This is its worst quantile over z*."""
        points = points - points.mean(axis=0)
        # Outlying targets come first: they set the bar, and most others are then only counted.
        single = points[np.argsort(-squared_norms(points))].astype(np.float32)
        quantile, step = np.float32(0), max(16, _CACHED_ENTRIES // draws.shape[1])
        highest = np.full(draws.shape[1], -np.inf, dtype=np.float32)
        width = _CACHED_ENTRIES // min(step, len(single))
        for first in range(0, draws.shape[1], width):
            own, part = highest[first : first + width], draws[:, first : first + width]
            for at in range(0, len(single), step):
                np.maximum(own, (single[at : at + step] @ part).max(axis=0), out=own)
        for at in range(0, len(single), step):
            shortfalls = single[at : at + step] @ draws
            np.subtract(highest, shortfalls, out=shortfalls)
            for row, beyond in zip(shortfalls, shortfalls > quantile, strict=True):
                if np.count_nonzero(beyond) > allowed:
                    own = np.partition(row[beyond], -allowed - 1)[-allowed - 1]
                    quantile = max(quantile, own)
        return float(quantile) * SINGLE_PRECISION

    def reference(self, means: Floats) -> float:
        return float(np.nanmax(means))

    def describe_reference(self) -> str:
        return "the best"

    def distances(self, targets: Floats, intervals: Simultaneous) -> Distances:
        """The best is some contender, so each distance is the lead of one of those."""
        low, high = np.full(len(targets), np.inf), np.zeros(len(targets))
        contenders = np.zeros(len(targets), dtype=bool)
        for block, least, most in intervals.leads_of_the_best():
            contenders[block] = unbeaten = (most >= 0).all(axis=1)
            low = np.minimum(low, least[unbeaten].min(axis=0, initial=np.inf))
            high = np.maximum(high, most[unbeaten].max(axis=0, initial=0))
        return Distances(np.maximum(low, 0), high, contenders)

    def shortlist(self, distances: Distances) -> Shortlist:
        if (confirmed := distances.confirmed(self.eps)).any():
            return Shortlist((), (int(np.where(confirmed, distances.high, np.inf).argmin()),))
        return Shortlist(positions(distances.contenders))


def asked(question: Question | None, eps: float | None = None) -> Question:
    """The question that two arguments name, of which ``eps`` is short for ``Best(eps)``, or
    else is for a question that has none.
    """
    if question is None:
        return Best(0.0 if eps is None else eps)
    if isinstance(question, list | tuple | set) and len(question) > 1:
        raise ValueError(f"Ask one question at a time, not {question!r}.")
    if not isinstance(question, Question):
        raise ValueError(
            f"question must be one of lb.questions, such as lb.questions.Best(0.1), not "
            f"{question!r}."
        )
    if eps is not None and not question.eps:
        return question.with_eps(eps) if eps else question
    if eps is not None and Best(eps).eps != question.eps:
        raise ValueError(
            f"eps={eps} contradicts question={question!r}. Give eps once, in the question."
        )
    return question

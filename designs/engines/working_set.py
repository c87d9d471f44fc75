"""Solve a large program through small ones, adding the arms and directions that each lacks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from designs.checks import Floats, Ints
from designs.engines.bracket import Bracket
from designs.linalg import largest

Proposal = tuple[str, Bracket]  # with the method that last ran

_MAX_ROUNDS = 100
_ROUNDS_THAT_DROP = 15  # afterwards the sets only grow, which rules out cycles


class WorkingSet(ABC):
    """Some arms and directions, with a kernel that solves the program on those alone."""

    attempts: ClassVar[int] = 1  # at a set that lacks nothing, or on which the kernel fails

    def __init__(self, tol: float) -> None:
        self.tol = tol

    @abstractmethod
    def accuracy(self) -> float:
        """What the next solve should reach. Early rounds only have to find the sets."""

    @abstractmethod
    def solve(self, accuracy: float, attempt: int) -> Proposal | None:
        """The kernel's answer, with its bounds on the whole program; None if it gave none."""

    @abstractmethod
    def extend(self, *, may_drop: bool) -> bool:
        """Take in what the last answer shows to be missing, and say whether anything was."""

    def brackets(self, best: Bracket | None = None) -> Iterator[Proposal]:
        """Ever narrower brackets on the optimum. The caller stops at one that is good enough."""
        attempt = 0
        for round_number in range(_MAX_ROUNDS):
            accuracy = self.accuracy()
            if (found := self.solve(accuracy, attempt)) is not None:
                best = found[1] if best is None else best.narrowed_by(found[1])
                yield found[0], best
                if (
                    self.extend(may_drop=round_number < _ROUNDS_THAT_DROP)
                    or accuracy > self.tol / 2
                ):
                    continue
            if (attempt := attempt + 1) == self.attempts:
                return


def spread(priority: Floats, count: int, temperature: float = 0.3) -> Ints:
    """Up to ``count`` indices of high, positive priority, the highest among them.

    The very top is often a cluster of near copies. Fixed pseudo-random noise spreads the choice.
    """
    positive = np.flatnonzero(priority > 0)
    if len(positive) <= count:
        return positive
    key = np.log(priority[positive])
    key[key.argmax()] = np.inf
    key += temperature * np.random.default_rng(0).gumbel(size=len(key))
    return positive[largest(key, count)]


def binding(variances: Floats, multipliers: Floats, margin: float) -> np.ndarray:
    """Which directions to keep: those within ``margin`` of the worst, or that the proof uses."""
    return (variances > (1 - margin) * variances.max()) | (multipliers > 0.1 / len(variances))

"""What is shared by questions that put each target on one side of a reference."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from designs import Floats, Ints
from theory.instance import Instance
from theory.questions.base import Answer, Margins, Question, draw_blocks, exceeded_by
from theory.questions.distances import Distances, Shortlist, Simultaneous, positions


class Dividing(Question):
    """Which targets have an estimand above a cut? Those within ``eps`` of it may go either way."""

    noun: ClassVar[str] = ""

    @property
    @abstractmethod
    def cut(self) -> float:
        """The value of an estimand that divides the two sides, as a reward."""

    @abstractmethod
    def describe_side(self, verb: str = "is") -> str:
        """Such as "is above 5", with its verb in the form of "is", "are" or "be"."""

    def select(self, means: Floats, ranking: Ints) -> Ints:
        reference = self.reference(means)
        return ranking[(means[ranking] > reference) & np.isfinite(reference)]

    def margins(self, targets: Floats, answer: Answer) -> Margins:
        """Row i is target i's distance from the reference, on the side where the answer puts it."""
        sides = np.full(len(targets), -1.0)
        sides[list(answer)] = 1
        return Margins(sides[:, None] * self.estimands(targets), self.eps - sides * self.cut)

    def describe(self, eps: str) -> str:
        either = f" (one within {eps} of that may go either way)" if self.eps else ""
        return f"every setting that {self.describe_side()}{either}"

    def true_means(self, instance: Instance) -> Floats:
        return self._with_exact_ties(instance)

    def error_quantile(self, points: Floats, draws: Floats, allowed: int) -> float:
        """The largest error either way, since θ decides which way each target could be wrong."""
        largest = [np.abs(block).max(axis=0) for block in draw_blocks(points, draws)]
        return exceeded_by(allowed, np.concatenate(largest))

    def distances(self, targets: Floats, intervals: Simultaneous) -> Distances:
        least, most = intervals.listed(self.estimands(targets))
        return Distances(self.cut - most, self.cut - least, most > self.cut)

    def shortlist(self, distances: Distances) -> Shortlist:
        """A target that is not confirmed, but is at most eps ahead, can be left out."""
        confirmed = distances.confirmed(self.eps)
        return Shortlist(positions(~confirmed & (distances.low < -self.eps)), positions(confirmed))

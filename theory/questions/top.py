"""The best few targets."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar, Self

import numpy as np

from designs import Floats, Ints, as_count
from theory.instance import Instance
from theory.problem import Problem
from theory.questions.base import Answer, Margins, Question, as_answer, draw_blocks, exceeded_by
from theory.questions.best import Best
from theory.questions.distances import Distances, Shortlist, Simultaneous, positions

_MOST_ENUMERATED = 3000  # possible answers × targets; past it, trying each would take seconds


@dataclass(frozen=True)
class Top(Question):
    """Which are the best ``m``? Any m are right if none is more than ``eps`` below the m-th best.

    Parameters
    ----------
    m : int
        From 1 to one less than the number of targets.
    eps : float
        The shortfall that counts as correct, in the outcome's units.

    Examples
    --------
    >>> question = Top(2)
    >>> question.answer([1.0, 3.0, 2.5]), question.loss([0, 1], [1.0, 3.0, 2.5])
    ((1, 2), 1.5)
    """

    m: int
    eps: float = 0.0

    noun: ClassVar[str] = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            vars(self)["m"] = as_count("m", self.m)
        except ValueError:
            raise ValueError(
                "Top's m (--top) is how many to keep: a whole number from 1 to one less than the "
                f"number of targets, not {self.m!r}."
            ) from None

    def check(self, problem: Problem) -> None:
        if self.m >= problem.n_targets:
            raise ValueError(
                f"Top's m (--top) must be from 1 to {problem.n_targets - 1:,}, since there are "
                f"{problem.n_targets:,} targets to choose among, not {self.m:,}."
            )

    def select(self, means: Floats, ranking: Ints) -> Ints:
        return ranking[: self.m]

    def margins(self, targets: Floats, answer: Answer) -> Margins:
        """The lead of each target selected over each one left out."""
        leads = targets[list(answer), None] - np.delete(targets, answer, axis=0)
        rows = leads.reshape(-1, targets.shape[1])
        return Margins(rows, np.full(len(rows), self.eps))

    def ways_to_err(self, n_targets: int) -> int:
        """A wrong answer claims that an outsider is within eps of a member that it leaves out."""
        return self.m * (n_targets - self.m)

    def describe(self, eps: str) -> str:
        if self.m == 1:
            return f"a setting {Best(self.eps).describe(eps)}"
        if not self.eps:
            return f"the best {self.m:,} settings"
        return f"{self.m:,} settings, none more than {eps} behind {self.describe_reference()}"

    def admits(self, answer: Answer) -> bool:
        return len(answer) == self.m

    def loss(self, answer: int | Iterable[int], means: Floats) -> float:
        """How far the answer's worst falls short of the m-th best, were these the true means."""
        means = np.asarray(means, dtype=float)
        return max(0.0, self.reference(means) - float(means[list(as_answer(answer))].min()))

    def true_means(self, instance: Instance) -> Floats:
        return self._with_exact_ties(instance)

    def error_quantile(self, points: Floats, draws: Floats, allowed: int) -> float:
        """The largest error among outsiders less the smallest among members, for the worst set.

        With too many sets to try, it is bounded by the range of all the errors, and by a union
        over the members or the outsiders, whichever are fewer.
        """
        count, fewer = len(points), min(self.m, len(points) - self.m)
        points = (points - points.mean(axis=0)) * (1 if fewer == self.m else -1)
        if fewer == 1:
            return Best().error_quantile(points, draws, allowed)
        ranges = np.concatenate([np.ptp(block, axis=0) for block in draw_blocks(points, draws)])
        if count > _MOST_ENUMERATED or math.comb(count, fewer) * count > _MOST_ENUMERATED:
            by_union = Best().error_quantile(points, draws, allowed // fewer)
            return min(exceeded_by(allowed, ranges), by_union)
        errors, quantile = points.astype(np.float32) @ draws, 0.0
        for members in combinations(range(count), fewer):
            rises = np.delete(errors, members, axis=0).max(axis=0) - errors[[*members]].min(axis=0)
            if np.count_nonzero(rises > quantile) > allowed:
                quantile = exceeded_by(allowed, rises)
                wide = ranges > quantile  # no other draw can count against any set
                errors, ranges = errors.compress(wide, axis=1), ranges[wide]
        return quantile

    def reference(self, means: Floats) -> float:
        return float(-np.partition(-means, self.m - 1)[self.m - 1])

    def describe_reference(self) -> str:
        endings = {} if self.m % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
        return "the best" if self.m == 1 else f"the {self.m}{endings.get(self.m % 10, 'th')} best"

    def distances(self, targets: Floats, intervals: Simultaneous) -> Distances:
        """A target's distance is the m-th largest of all the leads over it, its own 0 included."""
        if self.m == 1:
            return Best().distances(targets, intervals)
        low, high = np.zeros((2, len(targets)))
        for block, least, most in intervals.all_leads():
            low[block], high[block] = (
                0.0 - np.partition(bounds, self.m - 1, axis=1)[:, self.m - 1]
                for bounds in (most, least)
            )
        return Distances(low, high, low <= 0)

    def shortlist(self, distances: Distances) -> Shortlist:
        confirmed = np.flatnonzero(distances.confirmed(self.eps))
        if len(confirmed) >= self.m:
            surest = confirmed[np.argsort(distances.high[confirmed], kind="stable")]
            return Shortlist((), tuple(surest[: self.m].tolist()))
        members = distances.confirmed(0)
        if distances.contenders.sum() == self.m:
            return Shortlist((), positions(distances.contenders))
        return Shortlist(positions(distances.contenders & ~members), positions(members))

    def narrowed(self, shortlist: Shortlist) -> Self:
        return replace(self, m=self.m - len(shortlist.include))

"""How many groups and replicates: the cheapest that reach an eps, or the best within a budget."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from designs import MAX_RUNS
from linbai.planning.groups.precision import Counts, Precision
from theory.search import smallest_integer

Fixed = Mapping[int, int]  # by position among the counts

_LADDER = sorted({*range(1, 13), *np.geomspace(12, 1e9, 82).round().astype(int).tolist()})
_SHOWN = 5  # rows of a trade


@dataclass(frozen=True, eq=False)
class Search:
    """Give ``eps`` or ``budget``. The outermost count is a multiple of ``looks``.

    Attributes
    ----------
    precision : Precision
        The main outcome's. The ``limits`` must each reach their own eps, even on a budget.
    least : tuple of int
        For each count that is chosen.
    is_allowed : callable
        Whether some counts are within the size limit.
    """

    precision: Precision
    limits: Sequence[Precision]
    eps: float | None
    budget: float | None
    cost: Callable[[Counts], float]
    is_allowed: Callable[[Counts], bool]
    least: Counts
    looks: int

    def best(self, fixed: Fixed) -> Counts | None:
        """None if no counts will do. Of two that are as good, it takes more outer groups."""
        free = [at for at in range(len(self.least)) if at not in fixed]
        if not free:
            counts = self._with(fixed)
            return counts if self._suffices(counts) and self._is_within(counts, math.inf) else None
        found, merit = None, math.inf
        for start in self._starts(fixed, free[1:]):
            limit = merit * (1 - 1e-12) if self.eps else math.inf
            if not self._is_within(start, limit) or not (own := self._along(start, free[0], limit)):
                continue
            if self.eps:
                found, merit = own, self.cost(own)
            elif (
                merit == math.inf
                or self.precision.risk(own, merit * (1 - 1e-7)) < self.precision.allowed
            ):
                merit = self.precision.eps(own)
                found = own if merit < math.inf else None
        return found

    def fewest(self, fixed: Fixed, at: int) -> Counts | None:
        """The best with the least count at this position that can do at all."""
        step = self.looks if at == 0 else 1
        others = {place: count for place, count in fixed.items() if place != at}
        if (known := self.best(others)) is None:
            return None
        count = smallest_integer(
            lambda steps: self.best({**others, at: steps * step}) is not None,
            enough=known[at] // step,
        )
        return self.best({**others, at: count * step}) if count else known

    def trade(self, fixed: Fixed, chosen: Counts) -> list[Counts]:
        """The best for each of a few outermost counts, from few groups to many."""
        others = {at: count for at, count in fixed.items() if at}
        leanest = self.best({at: own for at, own in enumerate(self.least) if at} | others)
        if len(others) + 1 == len(self.least) or not (leanest := leanest or self.best(others)):
            return [chosen]
        fewest = (self.eps and self.fewest(others, 0)) or self.least
        tried = np.geomspace(min(fewest[0] + 1, leanest[0]), leanest[0], _SHOWN) / self.looks
        counts = {int(own) * self.looks for own in np.ceil(tried.round(6))} - {chosen[0]}
        rows = sorted([chosen, *filter(None, (self.best({**others, 0: own}) for own in counts))])
        # More groups are worth listing only where they need fewer replicates.
        return [
            own
            for at, own in enumerate(rows)
            if own is chosen or not (self.eps and at and own[1:] == rows[at - 1][1:])
        ]

    def _with(self, fixed: Fixed) -> Counts:
        return tuple(fixed.get(at, own) for at, own in enumerate(self.least))

    def _starts(self, fixed: Fixed, inner: list[int]) -> Iterator[Counts]:
        """Round numbers for the inner counts, the smallest first."""
        ladders = [
            [
                count
                for count in _LADDER
                if count >= self.least[at] and self.is_allowed(self._with({**fixed, at: count}))
            ][:: 1 + len(inner) // 3]
            for at in inner
        ]
        for counts in product(*ladders):
            yield self._with({**fixed, **dict(zip(inner, counts, strict=True))})

    def _suffices(self, counts: Counts) -> bool:
        return all(own.suffices(counts) for own in (self.precision, *self.limits))

    def _is_within(self, counts: Counts, limit: float) -> bool:
        limit = min(limit, (self.budget or math.inf) * (1 + 1e-12))
        return self.is_allowed(counts) and self.cost(counts) <= limit

    def _along(self, start: Counts, at: int, limit: float) -> Counts | None:
        """With one count raised: until it reaches the eps, or as far as the budget goes."""
        step = self.looks if at == 0 else 1

        def raised(steps: int) -> Counts:
            return (*start[:at], start[at] + steps * step, *start[at + 1 :])

        beyond = smallest_integer(
            lambda steps: not self._is_within(raised(steps), limit), most=4 * MAX_RUNS
        )
        assert beyond
        if not self._suffices(raised(beyond - 1)):
            return None
        if not self.eps:
            return raised(beyond - 1)
        steps = smallest_integer(
            lambda steps: self._suffices(raised(steps)), guess=0, least=0, enough=beyond - 1
        )
        return raised(steps or 0)

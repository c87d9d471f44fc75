"""Critical values for the largest of many studentised errors: Dunnett's, Gupta's and Tukey's.

The errors are p·η/(|p|·u) for some points p, where η is standard normal and u is the estimated
noise sd over the true one. The method is in docs/mathematics/intervals.md.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
from cachetools import cachedmethod
from scipy import special

from designs import Floats, Ints, squared_norms

MOST_DRAWS = 100_000
_DRAW_ENTRIES = 2e7  # draws × points, for one critical value
_ALL_ENTRIES = 5e8  # the same over all the values of an analysis: about a second
_LEAST_TAIL_DRAWS = 100  # draws × δ; with fewer, the simulation cannot judge its own error
_SAFETY = 4  # standard errors of the simulation, which are added to every tail probability
_BINS = 4096
_TINY = 1e-300
_SAME_POINT = 1e-12  # of the largest distance: what rounding leaves between two copies of one
_BLOCK_ENTRIES = 100_000  # which stay in the processor's cache


@dataclass(frozen=True, eq=False)
class UnionCriticalValues:
    """As `CriticalValues`, for errors with no known joint law: by Bonferroni's bound alone."""

    points: Floats
    critical: Callable[[float], float]  # for one error, at a tail probability

    def bound(self, errors: int, delta: float) -> float:
        """For any so many one-sided errors."""
        return self.critical(delta / max(errors, 1))

    def either_way(self, delta: float) -> float:
        """For the largest error of any point, of either sign."""
        return self.bound(2 * int(self.points.any(axis=1).sum()), delta)

    def against(self, anchors: Ints, delta: float) -> Floats:
        """For each anchor, the largest error of any point's lead over it."""
        return np.full(len(anchors), self.bound(len(self.points) - 1, delta))

    def all_pairs(self, delta: float) -> float:
        """For the largest error of any point's lead over any other."""
        return self.bound(len(self.points) * (len(self.points) - 1), delta)


class CriticalValues:
    """For one set of points. Each value is the lower of a closed bound and a simulated one."""

    def __init__(
        self, points: Floats, df: float | None, seed: int, most_draws: int = MOST_DRAWS
    ) -> None:
        # Fewer dimensions sharpen both Scheffé's bound and the simulation.
        lengths = np.sqrt(squared_norms(points))
        unit = points[lengths > 0] / lengths[lengths > 0, None]
        singular, axes = np.linalg.svd(np.linalg.qr(unit, mode="r"), full_matrices=False)[1:]
        self._points = points @ axes[singular > 1e-12].T
        self._df, self._seed, self._rank = df, seed, self._points.shape[1]
        self._draws = int(min(most_draws, _DRAW_ENTRIES / len(points)))
        self._known: dict[tuple[int | str, float], float] = {}  # by anchor or kind, and δ

    @property
    def nbytes(self) -> int:
        """What it holds, for the memo that lets many analyses of one design share it."""
        return self._points.nbytes

    def bound(self, errors: int, delta: float) -> float:
        """For any so many one-sided errors: the lower of Bonferroni's bound and Scheffé's."""
        rank, tail = max(self._rank, 1), delta / max(errors, 1)
        if self._df:
            beyond = special.betaincinv(self._df / 2, rank / 2, delta)  # df/(df + rank·F)
            scheffe = math.sqrt(self._df * (1 - beyond) / beyond) if beyond else math.inf
            return float(min(-special.stdtrit(self._df, tail), scheffe))
        return float(min(-special.ndtri(tail), math.sqrt(special.chdtri(rank, delta))))

    @cachedmethod(lambda self: self._known, key=lambda _, delta: ("either way", delta))
    def either_way(self, delta: float) -> float:
        """For the largest error of any point, of either sign."""
        lengths = np.sqrt(squared_norms(self._points))
        unit = self._points[lengths > 0] / lengths[lengths > 0, None]
        bound = self.bound(2 * len(unit), delta)
        if not self._can_simulate(self._draws, delta):
            return bound
        largest = [np.abs(unit @ block).max(axis=0) for block in self._directions(self._draws)]
        return self._quantile(np.concatenate(largest), delta, bound)

    def against(self, anchors: Ints, delta: float) -> Floats:
        """For each anchor, the largest error of any point's lead over it.

        As many as the time allows are simulated, from the first on. The rest get the closed bound.
        """
        bound = self.bound(len(self._points) - 1, delta)
        values = np.full(len(anchors), bound)
        if self._can_simulate(self._draws, delta):
            first = anchors[: int(_ALL_ENTRIES / self._draws / len(self._points))]
            # The new anchors are simulated together, since the draws cost more than one anchor.
            if new := [at for at in first.tolist() if (at, delta) not in self._known]:
                for at, largest in zip(new, self._largest_leads(new, self._draws), strict=True):
                    self._known[at, delta] = self._quantile(largest, delta, bound)
            values[: len(first)] = [self._known[at, delta] for at in first.tolist()]
        return values

    @cachedmethod(lambda self: self._known, key=lambda _, delta: ("all pairs", delta))
    def all_pairs(self, delta: float) -> float:
        """For the largest error of any point's lead over any other."""
        count = len(self._points)
        bound = self.bound(count * (count - 1), delta)
        draws = min(self._draws, int(_ALL_ENTRIES / count**2))
        if not self._can_simulate(draws, delta):
            return bound
        largest = self._largest_leads(list(range(count)), draws).max(axis=0)
        return self._quantile(largest, delta, bound)

    def _can_simulate(self, draws: int, delta: float) -> bool:
        """Two points need no simulation, since the closed bounds are then exact."""
        return (
            self._rank > 0
            and len(self._points) > 1 + (self._rank == 1)
            and draws * delta >= _LEAST_TAIL_DRAWS
        )

    def _directions(self, draws: int) -> Iterator[Floats]:
        """Columns that are uniform on the sphere, and the same at every call."""
        rng = np.random.default_rng([self._seed, 2])
        step = max(1, _BLOCK_ENTRIES // len(self._points))
        for at in range(0, draws, step):
            block = rng.standard_normal((self._rank, min(step, draws - at)))
            yield block / np.sqrt(squared_norms(block.T))

    def _largest_leads(self, anchors: list[int], draws: int) -> Floats:
        """Over (anchor, direction)."""
        lengths = scipy.spatial.distance.cdist(self._points[anchors], self._points)
        apart = lengths > _SAME_POINT * lengths.max(axis=1, keepdims=True)
        scales, largest = np.divide(1, lengths, out=np.zeros_like(lengths), where=apart), []
        for block in self._directions(draws):
            errors = self._points @ block
            leads, found = np.empty_like(errors), np.empty((len(anchors), errors.shape[1]))
            for anchor, scale, row in zip(anchors, scales, found, strict=True):
                np.subtract(errors, errors[anchor], out=leads)
                np.multiply(leads, scale[:, None], out=leads).max(axis=0, out=row)
            largest.append(found)
        return np.concatenate(largest, axis=1)

    def _quantile(self, largest: Floats, delta: float, bound: float) -> float:
        """Given the largest error along each direction, the length of η/u is integrated exactly."""
        counts = np.bincount(np.ceil(largest.clip(0, 1) * _BINS).astype(int))  # rounded up
        filled = np.flatnonzero(counts[1:]) + 1
        levels, shares, rank = filled / _BINS, counts[filled] / len(largest), self._rank

        @cache  # the search for a root begins with the two ends again
        def excess(value: float) -> float:
            squares = (value / levels) ** 2
            tails = (
                special.fdtrc(rank, self._df, squares / rank)
                if self._df
                else special.chdtrc(rank, squares)
            )
            mean = shares @ tails
            variance = max(shares @ tails**2 - mean**2, 0) / len(largest)
            # Its logarithm is nearly straight, so the root takes few steps.
            return math.log(max(mean + _SAFETY * math.sqrt(variance), _TINY) / delta)

        single = self.bound(1, delta)
        if excess(bound) >= 0:
            return bound
        return (
            single
            if excess(single) <= 0
            else scipy.optimize.brentq(excess, single, bound, rtol=1e-6)
        )

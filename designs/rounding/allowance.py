"""The whole runs that a region allows on a budget, and a first choice among them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy import sparse

from designs.checks import Floats
from designs.linalg import largest
from designs.region import Region

_TYPED = 1e-12  # 30 runs at a cap of 0.1 allow 3, whatever the rounding error
_NODES = 2_000  # of branch and bound; a count and not a clock, so that results repeat
_SPARE_ARMS = 300  # tried beside the support before all the others are


@dataclass(frozen=True, eq=False)
class Allowance:
    """0 ≤ runs ≤ ``most`` and ``matrix @ runs <= limits``. The first row is the cost.

    Without costs, that row holds with equality.
    """

    region: Region
    budget: float
    most: Floats
    matrix: Floats
    limits: Floats

    @classmethod
    def of(cls, region: Region, budget: float) -> Self:
        """Each row is scaled to a largest coefficient of 1, and widened by its rounding error."""
        exact = budget * np.minimum(region.weight_caps, 1 / region.costs) if budget else 0.0
        most = np.floor(exact + np.minimum(_TYPED * exact, 1e-3)) * (region.interior.shares > 0)
        matrix = np.vstack([region.costs, region.matrix])
        size = np.abs(matrix).max(axis=1).clip(1e-300)
        limits = budget * np.r_[1, region.limits] / size
        limits[1:] += np.minimum(_TYPED * np.maximum(np.abs(limits[1:]), most.max()), 1e-3)
        limits[0] *= 1 + 1e-15 * region.is_priced
        return cls(region, budget, most, matrix / size[:, None], limits)

    def allows(self, runs: Floats) -> bool:
        """Whether these runs, which are within ``most``, meet every row."""
        is_complete = self.region.is_priced or runs.sum() == self.budget
        return bool(is_complete and (self.matrix @ runs <= self.limits).all())

    def nearest(self, wanted: Floats, least: Floats) -> Floats | None:
        """Allowed runs near those wanted, and no fewer than ``least``; None if none were found."""
        runs = np.clip(np.floor(wanted * (1 + 1e-15)), least, self.most)
        if len(self.limits) == 1:
            runs = self._by_remainders(runs, wanted, least)
            return runs if self.allows(runs) else None
        is_open = self.most > 0
        spare = largest(np.random.default_rng(0).random(len(runs)) * is_open, _SPARE_ARMS)
        few = is_open & ((wanted > 1e-3) | (least > 0) | np.isin(np.arange(len(runs)), spare))
        for pool in [few, is_open][: 1 + (few != is_open).any()]:
            found = self._by_integer_program(runs, wanted, least, np.flatnonzero(pool))
            if found is not None and self.allows(found):
                return found
        return None

    def refusal(self) -> ValueError:
        """The error to raise when `nearest` finds no allowed runs."""
        n = f"n={self.budget:,.15g}"
        if not self.region.is_priced and self.most.sum() < self.budget:
            return ValueError(
                f"With {n}, each cap is rounded down to whole runs, and together they allow only "
                f"{self.most.sum():,.0f}. Raise the caps, or choose an n that makes n·caps whole."
            )
        return ValueError(
            f"No whole runs were found that meet the constraints with {n}, though weights do. An "
            "exact share, such as a half, needs an n that it divides. Choose another n, or loosen "
            "the constraints."
        )

    def _by_remainders(self, runs: Floats, wanted: Floats, least: Floats) -> Floats:
        costs, budget = self.matrix[0], self.limits[0]
        if costs @ runs > budget:  # the least runs must be paid for by the others
            extra = runs - least
            runs = least + np.floor(extra * max(budget - costs @ least, 0) / (costs @ extra or 1))
        while True:
            room = np.flatnonzero((runs < self.most) & (costs <= (left := budget - costs @ runs)))
            if not room.size:
                return runs
            order = room[np.argsort((runs - wanted)[room], kind="stable")]
            # A dear arm's remainder may buy very many runs of the cheap ones.
            each = np.minimum(max(1, left // costs[order].sum()), (self.most - runs)[order])
            affordable = max(1, np.count_nonzero(np.cumsum(each * costs[order]) <= left))
            runs[order[:affordable]] += each[:affordable]

    def _by_integer_program(
        self, runs: Floats, wanted: Floats, least: Floats, pool: np.ndarray
    ) -> Floats | None:
        """The unknowns are each arm's rounding up, the runs beyond that, and those taken away."""
        if not pool.size:
            return runs
        room, remainder = (self.most - runs)[pool], np.clip(wanted - runs, 0, 1)[pool]
        columns, left = sparse.csr_array(self.matrix[:, pool]), self.limits - self.matrix @ runs
        floors = np.full(len(left), -np.inf)
        floors[0] = -np.inf if self.region.is_priced else left[0]
        upper = np.r_[np.minimum(room, 1), np.maximum(room - 1, 0), (runs - least)[pool]]
        found = scipy.optimize.milp(
            np.r_[1 - 2 * remainder, np.ones(2 * len(pool))],
            integrality=np.ones(len(upper)),
            bounds=scipy.optimize.Bounds(0, upper),
            constraints=scipy.optimize.LinearConstraint(
                sparse.hstack([columns, columns, -columns]), floors, left
            ),
            options={"node_limit": _NODES, "mip_rel_gap": 0.5},
        )
        if found.x is None:
            return None
        up, beyond, down = np.round(found.x).reshape(3, -1)
        return runs + np.bincount(pool, up + beyond - down, len(runs))

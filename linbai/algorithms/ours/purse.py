"""A budget in money: what is left of it, and which runs that pays for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from designs import Floats, Ints
from linbai.protocol import Batch, Context
from linbai.protocol.driver import ROUNDING

_RESIZINGS = 3


@dataclass(frozen=True, eq=False)
class Purse:
    """``total`` is what may be spent in all, and ``runs`` how many more may be made."""

    costs: Floats
    total: float
    paid: float
    runs: float

    @classmethod
    def of(cls, context: Context, n_arms: int, budget: int, spend: float | None) -> Self:
        """As things stand. Without ``spend``, every run costs 1 of the ``budget``."""
        runs = budget - context.spent
        if spend is None or context.costs is None:
            return cls(np.ones(n_arms), budget, context.spent, runs)
        return cls(context.costs, spend, context.paid, runs)

    @property
    def left(self) -> float:
        """What may still be spent."""
        return self.total * (1 + ROUNDING) - self.paid if self.runs > 0 else 0.0

    @property
    def affordable(self) -> Ints:
        """The arms of which it could pay for one more run."""
        return np.flatnonzero(self.costs <= self.left)

    def cost_of(self, batch: Batch) -> float:
        """That of all its runs."""
        return float(self.costs[batch.indices] @ batch.counts)

    def sized(self, make: Callable[[int], Batch], parts: int, least: int) -> Batch:
        """What ``make`` gives for about so many runs as one of these parts of the rest pays for."""
        each = float(self.costs.mean())
        for _ in range(_RESIZINGS):  # since its runs' average cost depends on their number
            batch = make(max(int(min(self.left / each, self.runs) / parts), least))
            each = self.cost_of(batch) / batch.total
        return batch

    def within(self, batch: Batch) -> Batch | None:
        """The batch, thinned evenly until it can be paid for. None if none of it can."""
        share = min(self.left / self.cost_of(batch), self.runs / batch.total)
        if share >= 1:
            return batch
        costs, wanted = self.costs[batch.indices], batch.counts * max(share, 0)
        counts = np.floor(wanted).astype(np.int64)
        left, runs = self.left - costs @ counts, self.runs - counts.sum()
        for at in np.argsort(counts - wanted, kind="stable"):
            if runs > 0 and costs[at] <= left:
                counts[at], left, runs = counts[at] + 1, left - costs[at], runs - 1
        return Batch(batch.indices, counts, blocks=batch.blocks) if counts.any() else None

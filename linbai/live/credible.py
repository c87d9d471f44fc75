"""Simultaneous intervals from a posterior's means and sds. They are beliefs, and no guarantee."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from designs import Floats
from linbai.models import Estimates
from linbai.models.leads import in_blocks
from theory import Leads
from theory.questions.distances import Simultaneous


def numbered(count: int) -> Floats:
    """The targets to give a question, so that its rows reach `listed` as their numbers."""
    return np.arange(1.0, count + 1)[:, None]


class CredibleIntervals(Simultaneous):
    """The targets share δ equally, and each lead is bounded by its two targets' intervals."""

    def __init__(self, estimates: Estimates, delta: float) -> None:
        means, sds = estimates.targets()
        reach = -ndtri(delta / (2 * len(means))) * sds
        self._low, self._high = np.fmax(means - reach, -np.inf), np.fmin(means + reach, np.inf)

    def listed(self, rows: Floats) -> tuple[Floats, Floats]:
        """For each target by itself, or less one that they all share."""
        if (anchor := -int(rows[0, 0])) < 0:
            return self._low, self._high
        is_other = np.arange(len(rows)) != anchor
        bounds = self._low - self._high[anchor], self._high - self._low[anchor]
        return np.where(is_other, bounds[0], 0), np.where(is_other, bounds[1], 0)

    def all_leads(self) -> Iterator[Leads]:
        """Every target's lead over every other."""
        everyone = np.arange(len(self._low))
        for block in in_blocks(everyone, len(everyone)):
            is_other = block[:, None] != everyone
            least, most = self._low[block, None] - self._high, self._high[block, None] - self._low
            yield block, np.where(is_other, least, 0), np.where(is_other, most, 0)

    leads_of_the_best = all_leads

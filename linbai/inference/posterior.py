"""Simultaneous intervals from a model's posterior. They are beliefs, and no guarantee."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from designs import Floats
from linbai.models import Estimates, FactorEstimates
from linbai.models.leads import in_blocks
from theory import Best, Distances, Leads, Question
from theory.questions.distances import Simultaneous


def posterior_distances(estimates: Estimates, question: Question, delta: float) -> Distances:
    """The targets' intervals share δ equally, and hold under each draw of any hyperparameters."""
    moments = estimates.draws() if isinstance(estimates, FactorEstimates) else estimates.targets()
    means, sds = map(np.atleast_2d, moments)
    count = means.shape[1]
    reach = -ndtri(delta / (2 * count)) * sds
    low = np.fmax((means - reach).min(axis=0), -np.inf)  # in place of NaN
    box = _Box(low, np.fmin((means + reach).max(axis=0), np.inf))
    if isinstance(question, Best):
        return box.behind_the_best()
    return question.distances(np.arange(1.0, count + 1)[:, None], box)


@dataclass(frozen=True, eq=False)
class _Box(Simultaneous):
    """An interval for each target. A lead is bounded by those of its two targets."""

    low: Floats
    high: Floats

    def listed(self, rows: Floats) -> tuple[Floats, Floats]:
        """The rows are the targets' numbers from 1, less that of any one that they all share."""
        if (anchor := -int(rows[0, 0])) < 0:
            return self.low, self.high
        is_other = np.arange(len(rows)) != anchor
        bounds = self.low - self.high[anchor], self.high - self.low[anchor]
        return np.where(is_other, bounds[0], 0), np.where(is_other, bounds[1], 0)

    def all_leads(self) -> Iterator[Leads]:
        everyone = np.arange(len(self.low))
        for block in in_blocks(everyone, len(everyone)):
            is_other = block[:, None] != everyone
            least, most = self.low[block, None] - self.high, self.high[block, None] - self.low
            yield block, np.where(is_other, least, 0), np.where(is_other, most, 0)

    leads_of_the_best = all_leads

    def behind_the_best(self) -> Distances:
        """Without comparing every pair."""
        low, high = self.low, self.high
        second, first = np.sort(np.r_[-np.inf, high])[-2:]
        rivals = np.where(np.arange(len(low)) == high.argmax(), second, first)
        most = np.maximum(rivals - low, 0) if len(low) > 1 else np.zeros(1)
        return Distances(np.maximum(low.max() - high, 0), most, high >= low.max())

"""Intervals for a table that grows, which hold however often it is analysed.

Each is a confidence sequence for one comparison.
The proof is in docs/mathematics/confidence-sequences.md.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import special

from designs import Floats, Ints
from linbai.inference.wide_intervals import WideIntervals
from linbai.models import LinearEstimates
from linbai.models.leads import Contrasts, estimates, in_blocks
from theory import Leads, Problem
from theory.questions.distances import Simultaneous

_EFFECTS = 4.0 ** np.arange(2, -14, -1)  # squared, in one run's variance; they are mixed equally
_PRECISIONS = np.geomspace(1e-6, 1e16, 1000)  # in runs: where the critical values are tabulated
_HIGHEST = 1e9  # a critical value that counts as infinite


def sequence_reach(errors: Floats, problem: Problem, df: float, tail: float) -> Floats:
    """How far estimates with these standard errors, in noise units, may ever be out either way."""
    with np.errstate(divide="ignore", invalid="ignore"):
        precisions = (problem.noise.trials_per_run or 1) / errors**2
        table, at = _critical_values(float(df), tail), np.searchsorted(_PRECISIONS, precisions)
        return np.where(errors > 0, np.maximum(table[at], table[at + 1]) * errors, 0)


class OngoingIntervals(Simultaneous):
    """From one fit, whose noise has ``df`` degrees of freedom."""

    def __init__(self, found: LinearEstimates, df: float, delta: float) -> None:
        self._found, self._df, self._delta = found, df, delta

    def listed(self, rows: Floats) -> tuple[Floats, Floats]:
        means, errors = estimates(self._found.fit, rows, self._found.stretch)
        return self._bounds(means, errors, int(rows.any(axis=1).sum()))

    def all_leads(self) -> Iterator[Leads]:
        return self._leads(math.comb(self._found.problem.n_targets, 2), hopeful_only=False)

    def leads_of_the_best(self) -> Iterator[Leads]:
        return self._leads(self._found.problem.n_targets - 1, hopeful_only=True)

    def _leads(self, count: int, *, hopeful_only: bool) -> Iterator[Leads]:
        targets = self._found.problem.targets
        contrasts, wanted = (
            Contrasts(self._found.fit, targets, self._found.stretch),
            np.arange(len(targets)),
        )
        if hopeful_only:
            leader = np.array([contrasts.means.argmax()])
            wanted = wanted[self._bounds(*contrasts.leads(leader), count)[0][0] <= 0]
        for block in in_blocks(wanted, len(targets)):
            yield block, *self._bounds(*contrasts.leads(block), count)

    def _bounds(self, means: Floats, errors: Floats, count: int) -> tuple[Floats, Floats]:
        problem = self._found.problem
        reach = sequence_reach(errors, problem, self._df, self._delta / max(count, 1))
        return (means - reach) * problem.noise_unit, (means + reach) * problem.noise_unit


class OngoingWideIntervals(WideIntervals):
    """The same under a wider model than the formula."""

    def _reach(self, errors: Floats, first: Ints, second: Ints, count: int) -> Floats:
        found, tail = self.estimates, self._delta / max(count, 1)
        return found.unit * sequence_reach(errors / found.unit, found.problem, found.df, tail)


@lru_cache(maxsize=16)
def _critical_values(df: float, tail: float) -> Floats:
    """The t at which the mixture reaches 1/tail, for each precision, and inf beyond both ends."""
    gains = _PRECISIONS[:, None] * _EFFECTS

    def is_reached(squares: Floats) -> np.ndarray:
        if df == math.inf:
            logs = squares * gains / (1 + gains)
        else:
            logs = (df + 1) * (np.log1p(squares / df) - np.log1p(squares / df / (1 + gains)))
        mixture = special.logsumexp((logs - np.log1p(gains)) / 2, axis=1)
        return mixture[:, None] >= math.log(len(_EFFECTS) / tail)

    if not df:
        return np.full(len(gains) + 2, np.inf)
    low, high = np.zeros((len(gains), 1)), np.full((len(gains), 1), math.log(_HIGHEST))
    for _ in range(30):  # bisection in the logarithm
        reached = is_reached(np.exp(2 * (middle := (low + high) / 2)))
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    values = np.where(high < math.log(_HIGHEST), np.exp(high), np.inf)
    return np.r_[np.inf, values.ravel(), np.inf]

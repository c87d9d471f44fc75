"""Simultaneous intervals under a wider model than the formula.

See docs/mathematics/wider-model.md.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from designs import Floats, Ints
from linbai.inference.risks import NONE, Risks
from linbai.models import Examination, Runs, WideEstimates
from linbai.models.leads import in_blocks
from theory import Distances, Leads, Question, run_scales
from theory.noise.base import NOISE_SHARE
from theory.questions.distances import Simultaneous

_MOST_EXACT = 20_000_000  # leads; past it, the least hopeful targets get a bound on their errors
_MIXING_RUNS = 0.25  # the precision of the mixture behind each setting's confidence sequence
LOOKS = 10  # an allowance for looking again and again, as a divisor of δ


class WideIntervals(Simultaneous):
    """Estimates, plus or minus their standard errors times Bonferroni's critical value."""

    def __init__(self, estimates: WideEstimates, delta: float) -> None:
        self.estimates, self._delta = estimates, delta

    def distances(self, question: Question) -> Distances:
        """What they say of a question. Its rows reach `listed` as the targets' numbers."""
        numbers = np.arange(1.0, self.estimates.problem.n_targets + 1)
        return question.distances(np.column_stack([numbers, numbers**2]), self)

    def listed(self, rows: Floats) -> tuple[Floats, Floats]:
        """For each target by itself, or less one that they all share."""
        count, (means, variances) = len(rows), self.estimates.marginals
        everyone = np.arange(count)
        if (anchor := int(1 - rows[0, 0]) - 1) == NONE:
            errors = np.where(self.estimates.unknown, np.inf, np.sqrt(variances))
            reach = self._reach(errors, everyone, np.array(NONE), count)
            return means - reach, means + reach
        _, low, high = self._leads(np.array([anchor]), count - 1)
        return -high[0], -low[0]

    def all_leads(self) -> Iterator[Leads]:
        """Each pair counts once, on both sides."""
        count = self.estimates.problem.n_targets
        for block in in_blocks(np.arange(count), count):
            yield self._leads(block, math.comb(count, 2))

    def leads_of_the_best(self) -> Iterator[Leads]:
        """Only the true best's comparisons count."""
        means = self.estimates.marginals.means
        order, count = np.argsort(-means, kind="stable"), len(means)
        first = order[np.argmin(self.estimates.unknown[order])]
        hopeful = order[self._leads(np.array([first]), count - 1)[1][0, order] <= 0]
        exact = _MOST_EXACT // count
        for block in in_blocks(hopeful[:exact], count):
            yield self._leads(block, count - 1)
        for block in in_blocks(hopeful[exact:], count):
            yield self._leads(block, count - 1, is_exact=False)

    def _leads(self, block: Ints, count: int, *, is_exact: bool = True) -> Leads:
        estimates, (means, variances) = self.estimates, self.estimates.marginals
        everyone, unknown = np.arange(len(means)), estimates.unknown
        if is_exact:
            errors = estimates.lead_errors(block)
        else:
            errors = np.sqrt(variances[block, None]) + np.sqrt(variances)
        if not unknown.all():
            errors[unknown[block, None] | unknown] = np.inf
        reach = self._reach(errors, block[:, None], everyone, count)
        reach[block[:, None] == everyone] = 0
        leads = means[block, None] - means
        return block, leads - reach, leads + reach

    def _reach(self, errors: Floats, first: Ints, second: Ints, count: int) -> Floats:
        """How far each estimate may be out, for so many that must hold together."""
        tail, noise = self._delta / max(2 * count, 1), self.estimates.problem.noise
        if not (df := self.estimates.df):
            return np.full(errors.shape, np.inf)
        value = -special.stdtrit(min(df, 1e9), tail)
        if noise.groups is not None or not noise.is_normal:
            value = max(value, noise.critical(tail, 2))
        return value * errors


class OwnMeanSequences(WideIntervals):
    """For any means and at every look: a confidence sequence for each setting's own runs."""

    def __init__(self, found: Examination, delta: float) -> None:
        super().__init__(found.wide, delta)
        problem, estimates = found.problem, found.wide
        counts = Runs.of(found.runs, *filter(None, [found.runs.behind_summary]))
        runs = counts.totals(problem.n_arms)[0][estimates.target_arms]
        variances = estimates.marginals.variances
        if not problem.noise.follows_means:
            sds = problem.noise_unit / run_scales(problem)
            if not problem.noise.is_known:
                sds = sds * problem.noise.bound(*found.repeats.by_estimate(), NOISE_SHARE * delta)
                self._delta *= 1 - NOISE_SHARE
            with np.errstate(divide="ignore"):
                variances = np.maximum(variances, sds[estimates.target_arms] ** 2 / runs)
        with np.errstate(divide="ignore"):  # each has one more entry, for `NONE`
            self._variances = np.r_[variances * (1 + _MIXING_RUNS / runs), 0]
        self._costs = np.r_[np.log1p(runs / _MIXING_RUNS), 0]

    def unproved(self, risks: Risks, question: Question) -> Ints:
        """The positions of the margins that are not yet proved."""
        count = question.ways_to_err(self.estimates.problem.n_targets)
        reach = self._reach(risks.errors, risks.ahead, risks.behind, count)
        return np.flatnonzero(risks.values < reach)

    def _reach(self, errors: Floats, first: Ints, second: Ints, count: int) -> Floats:
        levels = (
            2 * math.log(max(count, 1) / self._delta) + self._costs[first] + self._costs[second]
        )
        return np.sqrt(levels * (self._variances[first] + self._variances[second]))


def at_every_look(found: Examination, delta: float) -> WideIntervals:
    """For an experiment whose runs have refuted its formula or its noise."""
    if found.can_depart and found.problem.misfit.is_free:
        return OwnMeanSequences(found, delta)
    return WideIntervals(found.estimates, delta / LOOKS)

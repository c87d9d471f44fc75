"""Which margins the scores on shared items have proved. See docs/mathematics/find-best.md."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from designs import Floats, Ints
from linbai.inference.risks import NONE
from linbai.models import Runs
from theory import Answer, Question

LEAST_ITEMS = 10  # for any margin

_LUMPY = 1 / 8  # a share of equal values, past which scores are not taken as normal
_STAKES = np.array([0.02, 0.04, 0.08, 0.15, 0.25, 0.4, 0.6, 0.9])  # of the wealth, on one item
_PRECISIONS = np.array([0.1, 1, 10, 100])  # of the priors on a mean over its sd
_AT_ONCE = 500_000  # scores


class PairedMargins(NamedTuple):
    """Margin k says that target ``ahead[k]`` less ``behind[k]``, plus an offset, is at least 0."""

    ahead: Ints
    behind: Ints
    offsets: Floats

    @classmethod
    def of(cls, question: Question, answer: Answer, count: int) -> Self:
        """From a margin's value at each target's number and at its square, both targets follow."""
        numbers = np.arange(1.0, count + 1)
        rows, offsets = question.margins(np.column_stack([numbers, numbers**2]), answer)
        gaps, squares = rows[claims := rows[:, 0] != 0].T
        ends = (((squares / gaps + side * gaps) / 2).round().astype(int) - 1 for side in (1, -1))
        return cls(next(ends), next(ends), offsets[claims])


class OpenMargins(NamedTuple):
    """Those not yet proved, each with the share of the evidence needed that it is ``lacking``."""

    ahead: Ints
    behind: Ints
    lacking: Floats

    @classmethod
    def of(cls, margins: PairedMargins, lacking: Floats) -> Self:
        """Those of the margins that lack any."""
        return cls(margins.ahead, margins.behind, lacking).part(lacking > 0)

    def part(self, kept: np.ndarray) -> Self:
        """Only these."""
        return type(self)(*(own[kept] for own in self))


def evidence_lacking(margins: PairedMargins, runs: Runs, n_arms: int, level: float) -> Floats:
    """From 1 down to 0, which proves a margin. A false one ever gets there with probability at
    most ``level``.
    """
    runs, found = runs.with_results(), np.ones(len(margins.ahead))
    if runs.items is None or not len(runs.items):
        return found
    table = np.full((n_arms + 1, runs.items.max() + 1), np.nan)
    table[runs.indices, runs.items], table[NONE] = runs.sums, 0
    are_lumpy = np.unique(runs.sums, return_counts=True)[1].max() > _LUMPY * len(runs.sums)
    is_a_lead = (margins.ahead != NONE) & (margins.behind != NONE)
    reaches = _span(runs.sums) - is_a_lead * np.minimum(margins.offsets, 0)  # the most below 0
    for part in np.array_split(np.arange(len(found)), 1 + len(found) * table.shape[1] // _AT_ONCE):
        leads = table[margins.ahead[part]] - table[margins.behind[part]]
        counts, ties = (~np.isnan(leads)).sum(axis=1), (leads == 0).sum(axis=1)
        values = np.nan_to_num(leads + margins.offsets[part, None])
        is_bet = are_lumpy | (ties > _LUMPY * counts)
        wealth = log_t_ratio(values, counts)
        wealth[is_bet] = log_wealth((values / reaches[part, None])[is_bet])
        found[part] = np.where(counts >= LEAST_ITEMS, 1 + wealth / math.log(level), 1).clip(0, 1)
    return found


def log_wealth(values: Floats) -> Floats:
    """For each row, that of equal bets that its values, which are at least −1, average above 0."""
    values = np.maximum(values, -1)
    each = np.array([np.log1p(stake * values).sum(axis=1) for stake in _STAKES])
    return logsumexp(each, axis=0) - math.log(len(_STAKES))


def log_t_ratio(values: Floats, counts: Ints) -> Floats:
    """For each row, the likelihood ratio of the sequential t test; −inf unless it sums above 0."""
    sums, squares = values.sum(axis=1), np.maximum((values**2).sum(axis=1), 1e-300)
    totals = counts + _PRECISIONS[:, None]
    each = np.log(_PRECISIONS[:, None] / totals) - counts * np.log1p(-(sums**2) / squares / totals)
    return np.where(sums > 0, logsumexp(each / 2, axis=0) - math.log(len(_PRECISIONS)), -np.inf)


def _span(rewards: Floats) -> float:
    """The range of a score: that seen, but at least 1 where they may be shares."""
    span, size = float(np.ptp(rewards)), float(np.abs(rewards).max())
    return max(span, 1.0) if size <= 1 else span or size

"""Stopping rules: which of an answer's margins the data so far have proved.

Each is valid however the batches were chosen, and for any question. The proof of `MixtureRule` is
in docs/mathematics/track-confidence.md, as is that of `LearntNoiseRule`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from designs import Floats, Ints, squared_norms
from linbai.inference.bets import Accounts, bet_sizes, has_reached
from linbai.models import Fit, Scatter, covers, standardise
from theory import Answer, Problem, Question, split_offset, standard_features

_SUREST_BET = 1e50  # noise sds, so that its square fits in floating point


@dataclass(frozen=True, eq=False)
class MixtureRule:
    """A mixture of likelihood ratios for each margin, which must once reach ways_to_err/δ.

    With probability 1 − ``delta``, no wrong answer ever has all its margins proved. The noise is
    sub-Gaussian, with a known constant.
    """

    problem: Problem
    question: Question
    delta: float

    def weigh(
        self, fits: Sequence[Fit], answer: Answer, among: Ints | slice = slice(None)
    ) -> tuple[Ints, Accounts]:
        """The positions of the margins not yet proved, and every margin's account.

        Each fit must be to its own batch alone. ``among`` confines it to some of the margins.
        """
        problem, question = self.problem, self.question
        rows, offsets = (part[among] for part in question.margins(problem.targets, answer))
        # The bets depend on the margin alone, and not on the data, as the proof needs.
        standard = standard_features(problem).rows(relative=question.relative)
        sizes = bet_sizes(question.margins(standard, answer).rows[among])
        eps, exponents = question.eps / problem.noise_unit, np.zeros_like(sizes)
        threshold = math.log(question.ways_to_err(problem.n_targets) / self.delta)
        left = np.flatnonzero(needs_evidence(problem, rows, offsets))
        for batch, fit in enumerate(fits):
            weight, lead = weighed(fit, rows, offsets / problem.noise_unit)
            exponents += self.winnings(batch, weight, lead, sizes, eps)
            left = left[~has_reached(exponents[left], threshold)]
        return left, Accounts(exponents, np.maximum(sizes, eps / self.noise_ratio), threshold)

    @property
    def noise_ratio(self) -> float:
        """The noise sd that the evidence is in units of, over the problem's own."""
        return 1.0

    def winnings(
        self, batch: int, weight: Floats, lead: Floats, sizes: Floats, eps: float
    ) -> Floats:
        """The log of the factor by which one batch's ``lead`` multiplies each bet's wealth.

        Where the true lead is at most 0, that factor's mean is at most 1.
        """
        bets = np.maximum(sizes, eps)
        return bets * weight[:, None] * (lead[:, None] - bets / 2)


@dataclass(frozen=True, eq=False)
class LearntNoiseRule(MixtureRule):
    """The same for Gaussian noise of any scale: each batch is measured by its own ``scatters``."""

    scatters: Sequence[Scatter]

    @property
    def noise_ratio(self) -> float:
        return Scatter.total(self.scatters).ratio or 1.0

    def winnings(
        self, batch: int, weight: Floats, lead: Floats, sizes: Floats, eps: float
    ) -> Floats:
        (squares, df), so_far = self.scatters[batch], Scatter.total(self.scatters[: batch + 1])
        ahead = np.sqrt(weight) * lead
        length = np.hypot(ahead, math.sqrt(squares))
        # One coordinate of a point on the sphere of radius √(df + 1), which has no scale.
        score = math.sqrt(df + 1) * np.divide(ahead, length, out=0 * ahead, where=length > 0)
        # The proof lets a bet depend on this batch through its length, and in no other way.
        sd = np.hypot(ahead, math.sqrt(so_far.squares)) / math.sqrt(so_far.df + 1)
        least = np.divide(eps, sd, out=0 * sd, where=sd > eps / _SUREST_BET)
        bets = np.maximum(sizes, least[:, None]) * np.sqrt(weight)[:, None]
        bets /= np.sqrt(1 + bets**2 / (df + 1))  # the score that such a lead would give
        return bets * (score[:, None] - bets / 2)


def needs_evidence(problem: Problem, rows: Floats, offsets: Floats) -> np.ndarray:
    """Which margins are not true whatever θ is."""
    unknown, known = split_offset(problem, rows)
    return unknown.any(axis=1) | (offsets + known < 0)


def weighed(fit: Fit, rows: Floats, offsets: Floats) -> tuple[Floats, Floats]:
    """Each margin's precision and estimate from one fit. The precision is 0 where it has none."""
    points, means = standardise(fit, rows)
    variance = squared_norms(points)
    usable = covers(fit, rows) & (variance > 0)
    return np.divide(1, variance, out=np.zeros(len(rows)), where=usable), means + offsets

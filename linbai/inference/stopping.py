"""Stopping rules: which of an answer's margins the data so far have proved.

Each is valid however the batches were chosen, and for any question. The proof of `MixtureRule` is
in docs/algorithms.md, and that of `LearntNoiseRule` in docs/noise.md.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

import numpy as np

from designs import Floats, Ints, squared_norms
from linbai.inference.bets import EVEN_PRIOR, HALVINGS, Accounts, log_mixture
from linbai.models.fit import Fit, covers, factors, standardise
from linbai.models.scatter import Scatter
from theory.features import standard_features
from theory.problem import Problem, split_offset
from theory.questions.base import Answer, Margins, Question

_SUREST_BET = 1e50  # noise sds, so that its square fits in floating point


@dataclass(frozen=True, eq=False)
class Evidence:
    """How far the data prove an answer. A margin is proved once its ``deficit`` is at most 0."""

    margins: Margins
    deficits: Floats

    @property
    def unresolved(self) -> Ints:
        """The positions of the margins not yet proved. The answer is shown once there is none."""
        return (~(self.deficits <= 0)).nonzero()[0]


@dataclass(frozen=True, eq=False)
class StoppingRule(ABC):
    """With probability 1 − ``delta``, no wrong answer ever has all its margins proved."""

    problem: Problem
    question: Question
    delta: float

    @abstractmethod
    def weigh(self, fits: Sequence[Fit], answer: Answer) -> Evidence:
        """The evidence for ``answer``, from a fit made after each batch."""


@dataclass(frozen=True, eq=False)
class MixtureEvidence(Evidence):
    """Evidence that can also say how much more is needed. All is in units of the noise."""

    precision: Floats  # gathered so far for each margin
    scale: Floats  # its standard error for one pull under equal replication
    accounts: Accounts


@dataclass(frozen=True, eq=False)
class MixtureRule(StoppingRule):
    """A mixture of likelihood ratios for each margin, which must once reach ways_to_err/δ.

    Each fit must be to its own batch alone. The noise is sub-Gaussian, with a known constant.
    """

    prior: Floats = field(default_factory=lambda: EVEN_PRIOR, kw_only=True)

    def weigh(
        self, fits: Sequence[Fit], answer: Answer, among: Ints | slice = slice(None)
    ) -> MixtureEvidence:
        """``among`` confines it to some of the margins."""
        problem, question = self.problem, self.question
        rows, offsets = (part[among] for part in question.margins(problem.targets, answer))
        # The bets depend on the margin alone, and not on the data, as the proof needs.
        standard = standard_features(problem).rows(relative=question.relative)
        scale = np.sqrt(squared_norms(question.margins(standard, answer).rows[among]))
        sizes, eps = scale[:, None] * 2.0**-HALVINGS, question.eps / problem.noise_unit

        strength = np.where(needs_evidence(problem, rows, offsets), -np.inf, np.inf)
        exponents, precision = np.zeros_like(sizes), np.zeros(len(rows))
        threshold = math.log(question.ways_to_err(problem.n_targets) / self.delta)
        for batch, fit in enumerate(fits):
            weight, lead = weighed(fit, rows, offsets / problem.noise_unit)
            precision += weight
            exponents += self.winnings(batch, weight, lead, sizes, eps)
            # A mixture is at most its best bet, so before the last batch few need working out.
            is_near = (exponents.max(axis=1) >= threshold) | (batch == len(fits) - 1)
            if (near := is_near & (strength < threshold)).any():
                strength[near] = log_mixture(exponents[near], self.prior)
        bets = np.maximum(sizes, eps / self.noise_ratio)
        accounts = Accounts(exponents, bets, self.prior, threshold)
        margins = Margins(rows, offsets)
        return MixtureEvidence(margins, threshold - strength, precision, scale, accounts)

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


@dataclass(frozen=True, eq=False)
class EllipsoidRule(StoppingRule):
    """LinGapE's self-normalised bound: each margin must hold on a whole confidence ellipsoid.

    Only the last fit counts. It must be to all the data, with this ``ridge``, and ‖θ‖ must be at
    most ``theta_bound`` noise units. A deficit is how far a margin could still be below 0.
    """

    ridge: float
    theta_bound: float

    @cached_property
    def _margins(self) -> Callable[[Answer], Margins]:
        """The rule is consulted after every pull, and the answer seldom changes."""
        return lru_cache(maxsize=2)(partial(self.question.margins, self.problem.targets))

    def weigh(self, fits: Sequence[Fit], answer: Answer) -> Evidence:
        problem, fit = self.problem, fits[-1]
        margins = self._margins(answer)
        log_volume = -np.log(np.abs(factors(fit)[0].diagonal())).sum()  # of a triangular root
        union = math.log(problem.n_targets**2 / self.delta) - problem.dim / 2 * math.log(self.ridge)
        radius = math.sqrt(2 * (union + log_volume)) + math.sqrt(self.ridge) * self.theta_bound
        points, means = standardise(fit, margins.rows)
        reach = radius * np.sqrt(squared_norms(points))
        return Evidence(margins, reach - means - margins.offsets / problem.noise_unit)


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

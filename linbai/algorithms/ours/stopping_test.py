"""TrackConfidence's stopping test: which margins are proved, and what the rest still lack."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designs import Floats, Ints, squared_norms
from linbai.algorithms.answering import pooled_merits
from linbai.inference.batch_fits import BatchFits
from linbai.inference.challenges import Challengers, Challenges
from linbai.inference.stopping import needs_evidence
from linbai.models import Runs
from linbai.models.priors import flat_prior
from theory import Answer, Best, Question, split_offset, standard_features

LEAST_GROWTH = 0.15  # of a margin's precision, or of the pulls, in one round

# The share of δ for ruling targets out by challenges, where the margins' own tests are of use too:
# to profit by eps, or by a pilot. Either way of stopping then pays log 2.
_CHALLENGES_SHARE = 0.5
# A round aims at this much of what seems to be lacking, since a lucky one may need no more.
_AIM = 0.6


class Lack(NamedTuple):
    """The positions of the margins not yet proved, and their rows scaled by the precision wanted.

    Precisions add across batches, so the value of a design for those is the pulls that are wanted.
    """

    positions: Ints
    directions: Floats


class StoppingTest:
    """An answer is shown once each of its margins is proved or, for the best, each rival is out."""

    def __init__(self, batches: BatchFits, question: Question, *, shifts: bool) -> None:
        self.batches, self._question, self._shifts = batches, question, shifts
        self._challenges = Challenges(batches.problem.n_targets)
        self._challengers: list[Challengers | None] = []
        self._merits: Floats | None = None

    def add(self, batch: Runs) -> None:
        """Take in a round, whose challengers are those that the rounds before it chose."""
        is_tested = isinstance(self._question, Best) and self.batches.fits
        order = np.argsort(-self.merits(), kind="stable").tolist() if is_tested else []
        self._challengers.append(Challengers(*order[:2]) if len(order) > 1 else None)
        self.batches.add(batch)
        self._merits = None

    def merits(self) -> Floats:
        """What to rank the targets by, from all the data."""
        if self._merits is None:
            self._merits = pooled_merits(self.batches.problem, self._question, self.batches.runs)
        return self._merits

    def lack(self, answer: Answer) -> Lack:
        """What is still needed to show this answer; nothing, if it is time to stop."""
        linear, fits, question = self.batches.problem, self.batches.fits, self._question
        rule, share = self.batches.rule(), self._share()
        rows, offsets = question.margins(linear.targets, answer)
        is_open = needs_evidence(linear, rows, offsets)
        left = np.flatnonzero(is_open)
        if share:
            challenging = replace(rule, delta=share * rule.delta)
            self._challenges.update(challenging, fits, self._challengers)
            left = self._challenges.left[is_open[self._challenges.left]]
        kept = np.arange(len(left))
        if share < 1:
            kept, margins = replace(rule, delta=(1 - share) * rule.delta).weigh(fits, answer, left)

        gaps, precision = self._estimates(answer, left)
        gaps += split_offset(linear, rows[left])[1] / linear.noise_unit
        # Hoping for a lead one standard error larger avoids overshooting on an unlucky estimate.
        hope, most = 1 / np.sqrt(precision), precision / _AIM
        lacking = most
        if share:
            rivals = self._challenges.accounts(challenging, answer[0], left)
            lacking = rivals.precision_lacking(np.maximum(gaps, 0) / rule.noise_ratio + hope, most)
        if share < 1:
            leads = np.maximum(gaps + offsets[left] / linear.noise_unit, 0) / rule.noise_ratio
            lacking = np.minimum(lacking, margins.precision_lacking(leads + hope, most))
        wanted = np.clip(_AIM * lacking, LEAST_GROWTH * precision, precision)[kept]
        if self._shifts:  # or the rounding error of a shift could tip a tied design
            mantissas, exponents = np.frexp(wanted)
            wanted = np.ldexp(mantissas.astype(np.float32).astype(float), exponents)
        return Lack(left[kept], rows[left[kept]] * np.sqrt(wanted[:, None]))

    def _share(self) -> float:
        """The share of δ that the challenge test may spend. It is settled before any new run."""
        if not isinstance(self._question, Best):
            return 0.0
        return _CHALLENGES_SHARE if self._question.eps or self.batches.runs.earlier else 1.0

    def _estimates(self, answer: Answer, among: Ints) -> tuple[Floats, Floats]:
        """The values, without any offset, and the precisions of some margins, by all the data."""
        linear, question = self.batches.problem, self._question
        standard = standard_features(linear).rows(relative=question.relative)
        rows = question.margins(standard, answer).rows[among]
        theta, covariance = flat_prior(linear, self.batches.runs)
        # A margin that the data cannot estimate counts as having had one pull.
        variances = np.minimum(np.einsum("ij,ij->i", rows @ covariance, rows), squared_norms(rows))
        return rows @ theta, 1 / np.maximum(variances, 1e-200)

"""The chance that each margin of an answer is false, under a wider model than the formula."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from designs import Floats, Ints
from linbai.models import WideEstimates
from linbai.models.leads import in_blocks
from theory import Answer, Question

NONE = -1  # in place of a target, for a margin about a fixed level

_MOST_PAIRED = 2_000_000  # rivals × targets; past it, their errors are taken as independent
_RISK_SHARE = 0.5  # of δ, for all the risks together
_EACH_SHARE = 0.1  # of δ, for any one of them, since it is weighed again after every batch


@dataclass(frozen=True, eq=False)
class Risks:
    """Margin k says that target ``ahead[k]`` less ``behind[k]``, plus a constant, is at least 0.

    ``values`` are their estimates, with eps, and ``errors`` their standard errors.
    """

    estimates: WideEstimates
    answer: Answer
    ahead: Ints
    behind: Ints
    values: Floats
    errors: Floats

    @classmethod
    def of(cls, estimates: WideEstimates, question: Question, answer: Answer) -> Self:
        """Margins that claim nothing are left out."""
        means, variances = estimates.marginals
        # From a margin's value at each target's number and at its square, both targets follow.
        numbers = np.arange(1.0, len(means) + 1)
        rows, offsets = question.margins(np.column_stack([numbers, numbers**2, means]), answer)
        gaps, squares, leads = rows[claims := rows[:, 0] != 0].T
        sums = squares / gaps
        ahead, behind = (((sums + side * gaps) / 2).round().astype(int) - 1 for side in (1, -1))
        errors = np.sqrt(variances[np.maximum(ahead, behind)])
        if question.relative:
            errors = _lead_errors(estimates, ahead, behind)
        return cls(estimates, answer, ahead, behind, leads + offsets[claims], errors)

    @classmethod
    def least(cls, estimates: WideEstimates, question: Question) -> Self:
        """Those of the safest answer. A well-known leader may beat one that looks better."""
        means, variances = estimates.marginals
        cautions = (0, 1, 2) if question.compares_all_pairs and question.eps else (0,)
        merits = (means - caution * np.sqrt(variances) for caution in cautions)
        answers = dict.fromkeys(question.answer(own) for own in merits)
        return min((cls.of(estimates, question, own) for own in answers), key=lambda r: r.total)

    @cached_property
    def chances(self) -> Floats:
        """That each is false."""
        if not (df := self.estimates.df):
            return np.full(len(self.values), 0.5)
        ends = -self.values / np.maximum(self.errors, 1e-300)
        return np.where(self.errors > 0, special.stdtr(min(df, 1e9), ends), self.values < 0)

    @property
    def total(self) -> float:
        """A union bound on the chance that the answer is wrong."""
        return float(self.chances.sum())

    def are_small(self, delta: float, rounds: float) -> bool:
        """Whether a search may stop, when its runs have grown by the factor ``rounds``."""
        each = _EACH_SHARE * delta / (1 + math.log(max(rounds, 1)) / 3)
        return self.total <= _RISK_SHARE * delta and self.chances.max(initial=0) <= each

    def part(self, kept: Ints) -> Self:
        """Only these margins."""
        ends, sizes = (self.ahead[kept], self.behind[kept]), (self.values[kept], self.errors[kept])
        return type(self)(self.estimates, self.answer, *ends, *sizes)

    def with_rivals_paired(self) -> Self:
        """With each target behind compared with the next. Only those errors mean anything."""
        rivals = np.unique(self.behind)
        if len(rivals) < 2:
            return self
        ahead, behind = np.r_[self.ahead, rivals], np.r_[self.behind, np.roll(rivals, 1)]
        variances = self.estimates.marginals.variances
        errors = np.sqrt(variances[rivals] + variances[np.roll(rivals, 1)])
        if len(rivals) * len(variances) < _MOST_PAIRED:
            errors = _lead_errors(self.estimates, rivals, np.roll(rivals, 1))
        values = np.r_[self.values, np.full(len(rivals), self.values.max())]
        return type(self)(
            self.estimates, self.answer, ahead, behind, values, np.r_[self.errors, errors]
        )

    def rows(self) -> tuple[Ints, Floats]:
        """The targets that the margins involve, and each margin as a row over those."""
        targets, at = np.unique(np.r_[self.ahead, self.behind], return_inverse=True)
        rows, each = np.zeros((len(self.ahead), len(targets))), np.arange(len(self.ahead))
        rows[each, at[each]], rows[each, at[len(each) :]] = 1, -1
        return targets[targets != NONE], rows[:, targets != NONE]


def _lead_errors(estimates: WideEstimates, ahead: Ints, behind: Ints) -> Floats:
    """Each is found from whichever of its targets more margins share, such as the leader."""
    count = estimates.problem.n_targets
    uses = np.bincount(np.r_[ahead, behind], minlength=count)
    anchors = np.where(uses[ahead] >= uses[behind], ahead, behind)
    others, errors = ahead + behind - anchors, np.zeros(len(ahead))
    for block in in_blocks(np.unique(anchors), count):
        own = np.isin(anchors, block)
        errors[own] = estimates.lead_errors(block)[
            np.searchsorted(block, anchors[own]), others[own]
        ]
    return errors

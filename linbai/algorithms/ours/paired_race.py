"""PairedRace: how `find_best` reaches a confidence on shared items."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from designs import Floats
from linbai.algorithms.base import FixedConfidence
from linbai.algorithms.ours.paired_test import (
    LEAST_ITEMS,
    OpenMargins,
    PairedMargins,
    evidence_lacking,
)
from linbai.models import Model, Runs
from linbai.models.score_model import ScoreModel
from linbai.protocol import Batch, Context, Promise, Steps
from theory import Answer, Problem, Question

MOST_SETTINGS = 2000  # every one is run, and a fit's time grows as their cube

_GROWTH, _LEAST_GROWTH = 0.25, 0.04  # of the items behind an open margin, in one round
_AIM = 0.5  # of the evidence that it lacks, since a lucky round may bring the rest


@dataclass(frozen=True, repr=False)
class PairedRace(FixedConfidence):
    """Score the settings on the same items, until paired tests prove every margin of the answer.

    The formula only helps to choose the leader, so the guarantee holds for any means. If the items
    run out first, it stops without one. With costs, dear settings get their last items in smaller
    steps. See docs/mathematics/find-best.md.

    Parameters
    ----------
    delta : float
    items : int
        How many shared items there are. Every setting takes them in the same order.
    question : one of `linbai.questions`, optional
    """

    _: KW_ONLY
    items: int
    question: Question | None = None

    revision: ClassVar[int] = 2
    resumes_from_data: ClassVar[bool] = True
    _model: ClassVar[type[Model]] = ScoreModel
    _needs_noise_sd: ClassVar[bool] = False
    _takes_any_noise: ClassVar[bool] = True

    def promise(self, problem: Problem) -> Promise:
        needs = (
            "the items are a random sample of those that matter",
            "scores are yes/no or their differences are normal",
        )
        return Promise(self._question().posed(problem), self.delta, assumptions=needs)

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        if (count := problem.n_arms) > MOST_SETTINGS:
            raise ValueError(
                f"A confidence on items needs runs at all {count:,} settings, which is past the "
                f"size limit of {MOST_SETTINGS:,}. Give a budget in its place."
            )
        model, runs = ScoreModel(problem), Runs.of(*context.history)
        question = context.pose(self._question())
        while True:
            merits = np.nan_to_num(model.fit(runs).merits(relative=True), nan=-np.inf)
            context.recommend(answer := question.answer(merits, context.top(merits, count)))
            left = open_margins(question, answer, runs, count, self.delta)
            if (batch := next_items(left, runs, count, self.items, context.costs)) is None:
                return
            runs = Runs.of(runs, (yield batch))


def next_items(
    left: OpenMargins, runs: Runs, n_arms: int, items: int, costs: Floats | None
) -> Batch | None:
    """More items for both ends of each open margin; None if there are none to give."""
    # The last entry is for a margin about a fixed level, which never lacks an item.
    tried = np.r_[np.bincount(runs.indices, minlength=n_arms), items]
    shared, wanted = np.minimum(tried[left.ahead], tried[left.behind]), tried.copy()
    more = np.maximum(np.ceil((1 + _growth(left, costs)) * shared), LEAST_ITEMS).astype(np.int64)
    np.maximum.at(wanted, np.r_[left.ahead, left.behind], np.tile(np.minimum(more, items), 2))
    if (wanted == tried).all():
        return None
    arms = np.repeat(np.arange(n_arms + 1), wanted - tried)
    return Batch._on_items(arms, np.concatenate(list(map(np.arange, tried, wanted))))


def _growth(left: OpenMargins, costs: Floats | None) -> Floats | float:
    """Items past those that prove a margin are wasted, so a dear one slows down as it gets near."""
    if costs is None:
        return _GROWTH
    ends = np.array([left.ahead, left.behind])
    shares = np.r_[costs, 0][ends] / np.bincount(ends.ravel() + 1)[ends + 1]  # a leader serves many
    least = (_GROWTH * costs.min() / shares.max(axis=0)).clip(_LEAST_GROWTH, _GROWTH)
    return (_AIM * left.lacking).clip(least, _GROWTH)


def open_margins(
    question: Question, answer: Answer, runs: Runs, n_arms: int, delta: float
) -> OpenMargins:
    """Those of the answer that the runs have not proved. With none, the answer is shown."""
    margins = PairedMargins.of(question, answer, n_arms)
    level = delta / max(question.ways_to_err(n_arms), 1)
    return OpenMargins.of(margins, evidence_lacking(margins, runs, n_arms, level))

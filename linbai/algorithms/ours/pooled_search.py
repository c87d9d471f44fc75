"""PooledSearch: how `find_best` spends a budget."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from designs import Floats, Ints
from linbai.algorithms.base import FixedBudget
from linbai.algorithms.ours.acquisition import balanced
from linbai.algorithms.ours.aiming import aimed
from linbai.algorithms.ours.purse import Purse
from linbai.models import REPEATED, Model, Runs
from linbai.models.score_model import ScoreEstimates, ScoreModel
from linbai.protocol import Batch, Context, Steps
from theory import Problem, Question
from theory.problem import factors_of

_OPENING = 0.1  # of the budget
_ROUNDS = 14  # after it
_MOST_OPENED, _MOST_RUN = 400, 800  # settings; a fit's time grows as their cube
_PER_ITEM = 12  # scores; fewer would leave its effect unknown, and more would use too few items


@dataclass(frozen=True, repr=False)
class PooledSearch(FixedBudget):
    """Spend a budget where it best tells the likely answers apart, for each unit of cost.

    Settings inform each other through a `ScoreModel`. It has no theorem.
    See docs/mathematics/find-best.md.

    Parameters
    ----------
    budget : int
        The most runs.
    spend : float, optional
        The most that they may cost.
    question : one of `linbai.questions`, optional
    items : int, optional
        How many shared items there are. A setting is run at most once on each.
    """

    _: KW_ONLY
    spend: float | None = None
    question: Question | None = None
    items: int | None = None

    resumes_from_data: ClassVar[bool] = True
    _model: ClassVar[type[Model]] = ScoreModel
    _takes_any_noise: ClassVar[bool] = True
    _takes_spend: ClassVar[bool] = True

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        model, runs = ScoreModel(problem), Runs.of(*context.history)
        question = context.pose(self._question())
        while True:
            found = model.fit(runs)
            merits = np.nan_to_num(found.merits(relative=True), nan=-np.inf, neginf=-np.inf)
            ranks = np.unique(merits, return_inverse=True)[1]  # or a disaster would tie the rest
            answer = question.answer(merits, context.top(ranks, len(ranks)))
            context.recommend(answer)
            purse = Purse.of(context, problem.n_arms, self.budget, self.spend)
            tried = np.bincount(runs.indices, minlength=problem.n_arms)
            room = self._room(tried, found, runs, purse)
            if not room.any():
                return
            amount = purse.total * ((1 - _OPENING) / _ROUNDS if runs.n_batches else _OPENING)
            amount = purse.left if purse.left < 1.5 * amount else amount
            if found.seen.unit and len(found.seen.arms) > 1:
                counts = aimed(found, question, answer, room, purse.costs, amount, context.rng)
            else:
                counts = self._spread(problem, tried, room, purse.costs, amount, context.rng)
            batch = purse.within(Batch.from_counts(counts))
            assert batch  # every arm with room can be paid for
            runs = Runs.of(runs, (yield self._with_items(batch, runs, context.rng)))

    def _room(self, tried: Ints, found: ScoreEstimates, runs: Runs, purse: Purse) -> Ints:
        """The most runs that each arm can still have."""
        room = np.minimum(purse.left // purse.costs, purse.runs).astype(np.int64)
        if self.items:
            room = np.minimum(room, self.items - tried)
        if np.count_nonzero(tried) >= _MOST_RUN:
            room[tried == 0] = 0
        is_failing = runs.failure_streaks(len(room)) >= REPEATED
        room[is_failing & found.unplaced(relative=True)] = 0
        return np.maximum(room, 0)

    def _spread(
        self,
        problem: Problem,
        tried: Ints,
        room: Ints,
        costs: Floats,
        amount: float,
        rng: np.random.Generator,
    ) -> Ints:
        """Runs that are balanced over the levels, with more at the cheaper settings."""
        allowed, least = rng.permutation(np.flatnonzero(room)), 2 if self.items else 1
        if (tried[allowed] == 0).any():
            allowed = allowed[tried[allowed] == 0]
        count = math.ceil(amount / costs[allowed].mean() / least)
        count = min(max(count, 2), len(allowed), _MOST_OPENED)
        arms = balanced(factors_of(problem).arms, allowed, np.flatnonzero(tried), count)
        shares, counts = costs[arms] ** -0.5, np.zeros_like(room)
        counts[arms] = np.maximum(np.round(shares * amount / (shares @ costs[arms])), least)
        return np.minimum(counts, room)

    def _with_items(self, batch: Batch, runs: Runs, rng: np.random.Generator) -> Batch:
        """Each arm draws from a common pool, which grows with the runs. One item for all would
        show which model suits that item, and not which is best.
        """
        if not self.items:
            return batch
        pool, chosen = math.ceil((len(runs.indices) + batch.total) / _PER_ITEM), []
        for arm, count in zip(batch.indices, batch.counts, strict=True):
            used = runs.indices[:0] if runs.items is None else runs.items[runs.indices == arm]
            fresh = np.setdiff1d(np.arange(min(max(pool, len(used) + count), self.items)), used)
            chosen.append(rng.choice(fresh, count, replace=False))
        return Batch._on_items(np.repeat(batch.indices, batch.counts), np.concatenate(chosen))

"""Hierarchical: a cold start, with more parameters than runs."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np

from designs import Floats, Ints, as_count, as_positive
from linbai.algorithms.base import BudgetTooSmallError, FixedBudget, checked
from linbai.algorithms.ours.acquisition import balanced, most_deciding, most_improving
from linbai.algorithms.ours.purse import Purse
from linbai.models import REPEATED, FactorEstimates, FactorModel, Layout, Model, Runs
from linbai.protocol import Batch, Context, Steps
from theory import Problem
from theory.factors import Factors
from theory.problem import open_arms

# The fit's time grows as the cube of the settings run, and its memory with the factors.
_MOST_SETTINGS, _MOST_FACTORS = 500, 100
_LEAST_BUDGET = 3
_BATCHES, _SMALL_BATCH = 10, 5  # by default; smaller batches gain little, and each takes a sitting
_OPENING_PARTS = 5  # the balanced runs are one part in this many of the budget
_FIRST_BOLDNESS = 2.0  # falling to 1: an early run also guides the later batches, and the last none
_MOST_ROWS = 20  # settings in a batch with a family, whose single trials say too little to be picks
_PICKS_PER_ARM = 4  # a larger batch than this is placed in groups of runs


@dataclass(frozen=True, repr=False)
class Hierarchical(FixedBudget):
    """Search many combinations of factors in few runs, with no pilot. It has no theorem.

    It ignores the formula's terms. Its model is a Gaussian process on the factors' levels, with
    every order of interaction, and it learns the noise and how much each factor and order matters.
    A fifth of the runs are balanced over the levels. The rest go where they are expected to improve
    most on the best setting so far, which may be at a repeat. It recommends the setting with the
    best posterior mean among those that it ran.

    Where the targets cannot be run, as with ``by``, runs go where they best tell the leading
    targets apart. See docs/cold-start.md.

    Parameters
    ----------
    budget : int
        At most 500, with any reused pilot, unless there are no more settings than that. With a
        family it counts trials, and a batch shares them among at most 20 settings.
    batch_size : int, optional
        Make every batch exactly this many runs. What is left of the budget after the last whole
        batch is not spent. By default there are up to about ten batches.
    batch_effects : bool
        Give each batch a free effect, so that a shift between batches changes nothing. Each batch
        then repeats the leader, to link it with the others.
    spend : float, optional
        The most that the runs may cost, in a live experiment on a study with costs. Each run's
        gain is then weighed against its cost, and ``budget`` only caps their number.

    Examples
    --------
    >>> from linbai import Instance, run
    >>> run(Instance(np.eye(4), [0, 9, 1, 2]), Hierarchical(12, batch_size=4), rng=0).recommended
    1
    """

    batch_size: int | None = checked(as_count, None)
    _: KW_ONLY
    batch_effects: bool = False
    spend: float | None = checked(as_positive, None)

    resumes_from_data: ClassVar[bool] = True
    reuses_pilot: ClassVar[bool] = True
    budget_can_rise: ClassVar[bool] = True
    _model: ClassVar[type[Model]] = FactorModel
    _takes_a_family: ClassVar[bool] = True
    _takes_spend: ClassVar[bool] = True
    _takes_closed_arms: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(batch_effects=Layout.in_batches(self.batch_size, self.batch_effects).shifts)
        self._require_budget(self.batch_size or 1, "that is one batch")
        if self.spend and self.batch_size:
            raise ValueError(
                "With spend, Hierarchical sizes its batches by their cost, so it cannot go with "
                "batch_size."
            )

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        self._require_budget(_LEAST_BUDGET, "two settings to compare, and a repeat for the noise")
        model, runs = FactorModel(problem), Runs.of(*context.history)
        left, most = self.budget - context.spent, _MOST_ROWS if problem.family else None
        batches = math.ceil(left / max(self._next_size(left), 1))
        self._check_size(model.factors, runs, min(left, (most or left) * batches))
        while True:
            found = model.fit(runs, context.rng)
            purse = Purse.of(context, problem.n_arms, self.budget, self.spend)
            paced = self._paced(purse, context.spent)
            left = paced.budget - context.spent
            allowed, failed = _worth_running(model.factors, problem.n_arms, runs, left)
            allowed = np.intersect1d(allowed, np.intersect1d(purse.affordable, open_arms(problem)))
            size = paced._next_size(left) if len(allowed) else 0
            if not (size or context.spent or runs.earlier):
                raise BudgetTooSmallError(f"spend={self.spend:g} does not pay for any run.")
            if runs.counts.any() or not size:
                context.recommend(context.argmax(found.merits(relative=True)))
            if not size:
                return
            # Costs count for less as the money goes, or the best setting might never be run.
            costs = purse.costs ** math.sqrt(max(purse.left, 0) / purse.total)
            batch = purse.within(
                paced._batch(found, runs, size, context, allowed, failed, costs, most)
            )
            assert batch  # each allowed arm can be paid for
            if self.batch_effects:
                batch = Batch(batch.indices, batch.counts, blocks=0)
            runs = Runs.of(runs, (yield batch))

    def _paced(self, purse: Purse, spent: int) -> "Hierarchical":
        """With ``spend``, its budget is the runs that the money seems set to pay for."""
        if not self.spend:
            return self
        each = purse.paid / spent if spent else purse.costs.mean()
        return replace(self, budget=min(spent + max(int(purse.left / each), 1), self.budget))

    def _batch(
        self,
        found: FactorEstimates,
        runs: Runs,
        size: int,
        context: Context,
        allowed: Ints,
        failed: Ints,
        costs: Floats,
        most: int | None,
    ) -> Batch:
        """``size`` runs at no more than ``most`` settings, if that is given."""
        factors, seen, surface = found.factors, found.seen, found.surface
        left, allowed = self.budget - context.spent, context.rng.permutation(allowed)
        n_levels = int((factors.arms.max(axis=0) + 1).sum())
        made, rows = seen.counts.sum(), len(runs.with_results().indices)
        picked = rows if most else made
        if surface is None or (made < self.budget // _OPENING_PARTS and picked < n_levels):
            context.note(stage="balanced")
            shares = _shares(size, min(len(allowed), most or size))
            tried = np.r_[seen.arms, failed]
            return Batch(balanced(factors.arms, allowed, tried, len(shares), costs), shares)

        context.note(stage="model")
        shares = _shares(size, min(_PICKS_PER_ARM * len(allowed), most or size))
        if factors.target_arms is None:
            return Batch(most_deciding(surface, allowed, failed, shares, costs), shares)
        # Only a repeat tells noise from interaction: one early, and one to confirm it at the end.
        is_last = not self._next_size(left - size)
        leader = factors.target_arms[[context.recommendation or 0]]
        is_wanted = seen.repeats < 1 + is_last or self.batch_effects
        repeat = leader[: int(is_wanted and leader[0] in allowed)]
        if len(repeat) == len(shares):
            return Batch(repeat, shares)
        boldness = 1 + (_FIRST_BOLDNESS - 1) * (left - size) / self.budget
        scored, rest = surface.on_scores(context.rng), shares[len(repeat) :]
        picks = most_improving(scored, allowed, np.r_[failed, repeat], rest, boldness, costs)
        return Batch(np.r_[repeat, picks], shares)

    def _next_size(self, left: int) -> int:
        if self.batch_size:
            return self.batch_size if left >= self.batch_size else 0
        small = min(_SMALL_BATCH, self.budget // _LEAST_BUDGET)
        return min(left, max(math.ceil(self.budget / _BATCHES), small, 2 * self.batch_effects))

    def _check_size(self, factors: Factors, runs: Runs, left: int) -> None:
        n_arms, n_factors = factors.arms.shape
        if n_factors > _MOST_FACTORS:
            raise ValueError(
                f"There are {n_factors:,} factors, past Hierarchical's size limit of "
                f"{_MOST_FACTORS}. Use fewer, or TrackBudget."
            )
        tried = np.unique(runs.with_results().indices)
        others = len(np.unique(runs.elsewhere.levels, axis=0)) if runs.elsewhere else 0
        if (settings := others + min(n_arms, len(tried) + left)) > _MOST_SETTINGS:
            raise ValueError(
                f"Hierarchical might run {settings:,} different settings, counting those already "
                f"run, which is past its size limit of {_MOST_SETTINGS}. Use a smaller budget, or "
                "TrackBudget."
            )


def _worth_running(factors: Factors, n_arms: int, runs: Runs, left: int) -> tuple[Ints, Ints]:
    """The arms worth running, and those given up, which count as tried so that the search moves on.

    One failure is enough to give up an arm with no result, if untried ones could fill the budget.
    """
    arms = np.arange(n_arms)
    useful = arms if factors.target_arms is None else np.unique(factors.target_arms)
    streaks = runs.failure_streaks(len(arms))[useful]
    is_unknown = ~np.isin(useful, runs.with_results().indices)
    has_spares = (is_unknown & (streaks == 0)).sum() >= left
    given_up = streaks >= np.where(is_unknown & has_spares, 1, REPEATED)
    given_up &= not given_up.all()
    return useful[~given_up], useful[given_up]


def _shares(runs: int, most: int) -> Ints:
    """The runs in at most so many groups, as equal as can be."""
    groups = min(runs, most)
    return (runs + np.arange(groups)[::-1]) // groups

"""TrackBudget: our method for a fixed budget."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import islice
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from designs import Floats, Ints, as_count, as_positive, largest
from linbai.algorithms.answering import (
    answer_at,
    fitted_answer,
    opening_design,
    pooled_merits,
    wider_answer,
    wider_estimates,
)
from linbai.algorithms.base import BudgetTooSmallError, FixedBudget, checked, checked_eps
from linbai.algorithms.frugal import relative_costs
from linbai.algorithms.ours.greedy import place_runs
from linbai.algorithms.ours.probing import is_probed, probes
from linbai.algorithms.ours.purse import Purse
from linbai.algorithms.ours.sharpening import sharpening
from linbai.inference.risks import Risks
from linbai.models import Layout, Runs, linearised
from linbai.models.priors import flat_prior, model_average
from linbai.protocol import Batch, Context, Steps
from theory import (
    Answer,
    Best,
    Problem,
    Question,
    check_margins,
    is_saturated,
    run_scales,
    split_offset,
    standard_features,
)
from theory.schedules import ceil_log

_FIRST_TOL = 0.05
_FULL_MODEL_SHARE = 0.5  # a small model alone would starve the arms that could refute it
_RIVALS = 100
_DRAWS = 2000
_FIRST_SHARE = 8  # the opening round is at least one part in this many
_MOST_DECISIONS = 1000  # with a batch size; more would cost time and gain nothing
_DECISION_GROWTH = 12  # batches so far, for each one that is decided at once
_PROBE_EVERY = 10  # runs, of which one tests the formula
_FREE_LEVEL = 100  # a batch effect's variance, over the largest that anything else could have
_SOFT_MAXIMUM = 8  # the power that stands in for the largest doubt among the margins


@dataclass(frozen=True, repr=False)
class TrackBudget(FixedBudget):
    """Spend a fixed budget in a few equal batches, pooling all the data. It has no theorem.

    The first batch follows the certified XY design. Each later one tracks the ρ* design of the
    estimates: with ẑ the leader, it lowers the largest of Var(ẑ − z)/(gap² + standard error²).
    Runs are placed one group at a time where they lower it most, counting the data in hand.

    On a study, a tenth of the runs test the formula. Once they refute it, the estimates and the
    runs follow the wider model of the study's ``misfit``.

    Parameters
    ----------
    budget : int
    batches : int
        At most this many, apart from validation. More lower the error, and take longer to simulate.
    select_model : bool
        Average over the nested models by their posterior probability, and recommend the target
        most often best. It helps when the later features matter little, and costs a
        little when they all matter.
    eps : float
        The shortfall that counts as correct: short for ``Best(eps)``. Rivals closer than that get
        less attention.
    validation : float
        The share of the budget, below 1, kept for a model-free ending: the leading targets are
        pulled themselves and halved by their own averages. Use it (0.5, say) if the model may be
        wrong. Every target must then be an arm.
    question : one of `linbai.questions`, optional
        Any other question. Its margins take the place of ẑ − z.
    batch_size : int, optional
        Make every batch exactly this many runs, in place of ``batches``. What is left of the budget
        after the last whole batch is not spent.
    batch_effects : bool
        Compare runs only within a batch, so that a shift between batches changes nothing.
    spend : float, optional
        The most that the runs may cost, in a live experiment on a study with costs. Each run then
        goes where it does most for its cost, and ``budget`` only caps their number.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = TrackBudget(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    batches: int = checked(as_count, 6, most=100_000)
    select_model: bool = False
    eps: float = 0.0
    validation: float = checked(as_positive, 0.0, or_zero=True)
    question: Question | None = None
    batch_size: int | None = None
    batch_effects: bool = False
    spend: float | None = checked(as_positive, None)

    revision: ClassVar[int] = 5
    resumes_from_data: ClassVar[bool] = True
    reuses_pilot: ClassVar[bool] = True
    budget_can_rise: ClassVar[bool] = True
    _takes_any_noise: ClassVar[bool] = True
    _takes_spend: ClassVar[bool] = True
    _takes_closed_arms: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        layout = self._layout
        self._set(batch_size=layout.size, batch_effects=layout.shifts)
        self._set(eps=checked_eps(self.question, self.eps))
        if self.validation >= 1:
            raise ValueError(
                f"validation is a share of the budget, below 1, not {self.validation}."
            )
        if self.validation and not isinstance(self._question(), Best):
            raise ValueError(
                f"TrackBudget's validation cannot answer {self.question!r}, only Best."
            )
        if self.validation and layout != Layout():
            raise ValueError(
                "TrackBudget's validation has batches of its own sizes, and compares averages "
                "across them, so it cannot go with batch_size or batch_effects."
            )
        if self.spend and (self.validation or layout.size):
            raise ValueError(
                "With spend, TrackBudget sizes its batches by their cost, so it cannot go with "
                "batch_size or validation."
            )
        self._require_budget(layout.size or 1, "that is one batch")

    @property
    def _layout(self) -> Layout:
        return Layout.in_batches(self.batch_size, self.batch_effects)

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        layout, runs = self._layout, Runs.of(*context.history)
        rank = max(problem.rank, 1) + self.batch_effects
        held_back = max(2, math.floor(self.budget * self.validation)) if self.validation else 0
        least = max(rank + 2, math.ceil(rank / (1 - self.validation))) if held_back else rank
        modelled = self.budget - held_back
        if runs.earlier:  # which has done the first batch's job
            rank, least = 1, held_back + 1
        if layout.size:
            least = layout.groups_for(max(least - self.batch_effects, 1)) * layout.size
        self._require_budget(least, f"the model has {max(problem.rank, 1)} parameters")
        check_margins(problem, self._question())
        layout.check(problem, context.pose(self._question()))
        if held_back:
            self._measured_targets(problem)
        if self.select_model and problem.family and not is_saturated(problem):
            raise ValueError("select_model is for linear means, so it cannot go with a family.")

        if self.spend:
            runs = yield from self._by_cost(problem, context, runs, rank)
        elif layout.size:
            runs = yield from self._in_whole_batches(problem, context, runs, least)
        else:
            runs = yield from self._in_own_batches(problem, context, runs, rank, modelled)
        if held_back:
            yield from self._validate(problem, context, runs, modelled)
        elif context.answer is None:
            context.recommend(self._answer(problem, context, runs, final=True))

    def _in_own_batches(
        self, problem: Problem, context: Context, runs: Runs, least: int, modelled: int
    ) -> Steps[Runs]:
        first = max(least, modelled / min(self.batches, _FIRST_SHARE))
        ends = np.linspace(first, modelled, self.batches)
        step = (modelled - first) / self.batches
        answer, layout = None, self._layout
        for end in [*ends[:-1].round().astype(int).tolist(), modelled]:
            pulls = end - context.spent
            # After the budget is raised, the next point of the new schedule may be a sliver away.
            is_sliver = end < modelled and pulls < min(0.05 * context.spent, step / 2)
            if pulls <= 0 or (context.history and is_sliver):
                continue
            if self.batch_effects and pulls == 1 and end < modelled:  # it would compare nothing
                continue
            if answer is None and context.history:  # resumed
                answer = self._answer(problem, context, runs, final=False)
            context.note(stage="model", dimension=problem.rank)
            (batch,) = layout.split(problem, self._batch(problem, context, runs, pulls, answer))
            runs = Runs.of(runs, (yield batch))
            context.recommend(answer := self._answer(problem, context, runs, final=end >= modelled))
        return runs

    def _by_cost(self, problem: Problem, context: Context, runs: Runs, least: int) -> Steps[Runs]:
        """Batches of about equal cost, until the money or the runs are used up."""
        while (purse := Purse.of(context, problem.n_arms, self.budget, self.spend)).left > 0:
            if is_opening := not (context.spent or runs.earlier):
                answer, parts = None, min(self.batches, _FIRST_SHARE)
            else:
                answer = context.answer or self._answer(problem, context, runs, final=False)
                parts = max(self.batches - runs.n_batches, 1)
            make = partial(self._batch, problem, context, runs, answer=answer)
            wanted = purse.sized(make, parts, least if is_opening else 1)
            if (
                is_opening
                and (cost := purse.cost_of(wanted)) > purse.left
                and wanted.total == least
            ):
                raise BudgetTooSmallError(
                    f"TrackBudget needs to spend at least {cost:g} here, not {self.spend:g}: the "
                    f"model has {max(problem.rank, 1)} parameters."
                )
            if (paid_for := purse.within(wanted)) is None:
                break
            context.note(stage="model", dimension=problem.rank)
            (batch,) = self._layout.split(problem, paid_for)
            runs = Runs.of(runs, (yield batch))
            context.recommend(self._answer(problem, context, runs, final=False))
        context.recommend(self._answer(problem, context, runs, final=True))
        return runs

    def _costs(self, problem: Problem, context: Context) -> Floats | None:
        """Those to weigh. A budget in runs is best spent without regard to them."""
        return relative_costs(problem, context.costs if self.spend else None)

    def _in_whole_batches(
        self, problem: Problem, context: Context, runs: Runs, least: int
    ) -> Steps[Runs]:
        layout, size = self._layout, self.batch_size or 1
        # Twice the parameters, where the budget allows, so that the first fit can guide the next.
        first = max(least, min(2 * least, self.budget // 2), self.budget // _FIRST_SHARE)
        opening = 0 if runs.earlier else max(least // size, first // size)
        while (left := (self.budget - context.spent) // size) > 0:
            context.note(stage="model", dimension=problem.rank)
            if (done := runs.n_batches) < opening:
                wanted = self._opening(problem, context, opening * size)
                batches = islice(layout.split(problem, wanted), done, done + left)
            else:
                answer = context.answer or self._answer(problem, context, runs, final=False)
                length = min(left, math.ceil(self.budget // size / _MOST_DECISIONS))
                if is_probed(problem):  # each decision tests the formula, or fits a wider model
                    length = min(left, max(length, done // _DECISION_GROWTH))
                wanted = self._batch(problem, context, runs, length * size, answer)
                batches = islice(layout.split(problem, wanted), length)
            seen = []
            for batch in batches:
                seen.append((yield batch))
            runs = Runs.of(runs, *seen)
            is_last = self.budget - context.spent < size
            context.recommend(self._answer(problem, context, runs, final=is_last))
        return runs

    def _opening(self, problem: Problem, context: Context, pulls: int) -> Batch:
        linear, question = linearised(problem, Runs.of()), context.pose(self._question())
        design = opening_design(
            context, linear, question, _FIRST_TOL, self._layout, self._costs(problem, context)
        )
        return context.round(design, pulls)

    def _batch(
        self, problem: Problem, context: Context, runs: Runs, pulls: int, answer: Answer | None
    ) -> Batch:
        """Runs that sharpen the least certain margins of the answer so far."""
        if not (context.spent or runs.earlier) and pulls >= problem.rank + self.batch_effects:
            return self._opening(problem, context, pulls)
        question = context.pose(self._question())
        if wide := wider_estimates(problem, runs):
            risks = Risks.of(wide, question, answer or wider_answer(context, wide, question))
            if len(risks.values):
                return sharpening(risks, pulls, self._layout, costs=self._costs(problem, context))
        spent = context.spent
        probing = ((spent + pulls) // _PROBE_EVERY - spent // _PROBE_EVERY) * is_probed(problem)
        if not probing:
            return self._by_the_formula(problem, context, runs, pulls, answer)
        counts = np.zeros(problem.n_arms, dtype=np.int64)
        if pulls > probing:
            aimed = self._by_the_formula(problem, context, runs, pulls - probing, answer)
            counts[aimed.indices] = aimed.counts
        made = runs.totals(problem.n_arms)[0] + counts
        return Batch.from_counts(counts + probes(problem, made, probing))

    def _by_the_formula(
        self, problem: Problem, context: Context, runs: Runs, pulls: int, answer: Answer | None
    ) -> Batch:
        problem, question = linearised(problem, runs), context.pose(self._question())
        features = standard_features(problem)
        # Any offsets ride in a last column, so that the margins combine them as they do the rest.
        known = np.broadcast_to(split_offset(problem, problem.targets)[1], problem.n_targets)
        targets = np.column_stack([features.rows(relative=question.relative), known])

        def doubts(mean: Floats, covariance: Floats, answer: Answer | None) -> Floats:
            answer = answer or question.answer(targets @ np.r_[mean * problem.noise_unit, 1])
            rows, offsets = question.margins(targets, answer)
            rows, offsets = rows[:, :-1], offsets + rows[:, -1]
            variances = np.einsum("ij,ij->i", rows @ covariance, rows)
            squared_gaps = (rows @ mean + offsets / problem.noise_unit) ** 2
            scaled = rows / np.sqrt(np.maximum(squared_gaps + variances, 1e-300))[:, None]
            return scaled[largest(variances / np.maximum(squared_gaps, 1e-200), _RIVALS)]

        mean, covariance = full = flat_prior(problem, runs)
        if self.select_model:
            mean, averaged = model_average(problem, runs).moments()
            covariance = _FULL_MODEL_SHARE * covariance + (1 - _FULL_MODEL_SHARE) * averaged
        directions = doubts(mean, covariance, answer)
        if self.select_model:  # the full model's own leader and rivals
            directions = np.vstack([directions, doubts(full[0], covariance, None)])
        arms = features.arms
        if self.batch_effects:  # the batch's own level is one more unknown
            arms = np.pad(arms, [(0, 0), (0, 1)], constant_values=1)
            directions = np.pad(directions, [(0, 0), (0, 1)])
            covariance = block_diag(covariance, _FREE_LEVEL * max(np.trace(covariance), 1))
        arms = arms * run_scales(problem)[:, None]
        return place_runs(
            arms,
            covariance,
            directions,
            pulls,
            context.rng,
            power=_SOFT_MAXIMUM,
            costs=self._costs(problem, context),
        )

    def _answer(self, problem: Problem, context: Context, runs: Runs, *, final: bool) -> Answer:
        if wide := wider_estimates(problem, runs):
            return wider_answer(context, wide, context.pose(self._question()))
        if not self.select_model:
            return fitted_answer(context, problem, context.pose(self._question()), runs)
        problem = linearised(problem, runs)
        merits = self._merits(problem, context, runs, final=final)
        return answer_at(context, problem, context.pose(self._question()), merits)

    def _merits(self, problem: Problem, context: Context, runs: Runs, *, final: bool) -> Floats:
        """Each target's estimate or, at the end of model selection, its chance of being right."""
        question, features = context.pose(self._question()), standard_features(problem)
        posterior = model_average(problem, runs)
        # The prior has a mean even for a target whose runs all failed, but the data have none.
        unknown = np.zeros(problem.n_targets, dtype=bool)
        if runs.may_have_gaps:
            unknown = np.isinf(pooled_merits(problem, question, runs))
        if not (final and isinstance(question, Best)):
            means = features.rows(relative=question.relative) @ posterior.moments()[0]
            return np.where(unknown, -np.inf, means)
        wins = np.zeros(problem.n_targets)
        for draws in np.split(posterior.draw(_DRAWS, context.rng), 10):
            means = np.where(unknown, -np.inf, draws @ features.targets.T)
            enough = means.max(axis=1, keepdims=True) - self.eps / problem.noise_unit - 1e-12
            wins += (means >= enough).sum(axis=0)
        return wins

    def _validate(
        self, problem: Problem, context: Context, runs: Runs, modelled: int
    ) -> Steps[None]:
        """Sequential halving on the leaders' own averages, pooled over everything."""
        target_arms = self._measured_targets(problem)

        def by_average(targets: Ints, count: int) -> Ints:
            counts, sums = (own[target_arms[targets]] for own in runs.totals(problem.n_arms))
            means = np.divide(sums, counts, out=np.full(len(sums), -np.inf), where=counts > 0)
            return targets[context.top(means, count)]

        last = Runs.of(*context.history[-1:])
        leaders = np.flatnonzero(np.isin(target_arms, last.indices))
        is_resumed = runs.n_batches == Runs.of(*context.history).n_batches and len(leaders) > 0
        if is_resumed and context.spent - last.made >= modelled:
            leaders = by_average(leaders, max(2, math.ceil(len(leaders) / 2)))
        else:
            # As many as leave each about two pulls in the first round.
            sizes = (2**k for k in range(1, 7) if 2 * k * 2**k <= self.budget - modelled)
            merits = self._merits(linearised(problem, runs), context, runs, final=False)
            leaders = context.top(merits, max(sizes, default=2))
        while (left := self.budget - context.spent) > 0:
            each = left // max(ceil_log(len(leaders)), 1) // len(leaders)
            context.note(stage="validation", survivors=leaders)
            total = each * len(leaders) if each and len(leaders) > 2 else left
            pulls = (total + np.arange(len(leaders))[::-1]) // len(leaders)
            runs = Runs.of(runs, (yield Batch(target_arms[leaders], pulls)))
            leaders = by_average(leaders, max(2, math.ceil(len(leaders) / 2)))
        context.recommend(int(by_average(leaders, 1)[0]))

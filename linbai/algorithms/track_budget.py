"""TrackBudget: our method for a fixed budget."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import numpy as np

from designs import Floats, Ints, as_count, as_positive, largest
from linbai.algorithms.answering import FAIR_RANKING, answer_at, opening_design, pooled_merits
from linbai.algorithms.base import FixedBudget, checked_eps
from linbai.inference.pool import Pool
from linbai.inference.priors import flat_prior, model_average
from linbai.protocol import Batch, Conduct, Context, Observation, Steps, ties
from theory.characteristic_time import check_margins
from theory.features import standard_features
from theory.problem import Problem
from theory.questions import Best
from theory.questions.base import Answer, Question
from theory.schedules import ceil_log

_FIRST_TOL = 0.05
_GROWTH = 1.5  # of the pulls so far, from one batch to the next
_FULL_MODEL_SHARE = 0.5  # a small model alone would starve the arms that could refute it
_SOFT_MAXIMUM = 3
_RIVALS = 100
_CANDIDATE_ARMS = 500
_DRAWS = 2000


@dataclass(frozen=True, repr=False)
class TrackBudget(FixedBudget):
    """Spend a fixed budget in a few growing batches, pooling all the data. It has no theorem.

    The first batch follows the certified XY design. Each later one tracks the ρ* design of the
    estimates: with ẑ the leader, it lowers the largest of Var(ẑ − z)/(gap² + standard error²).
    Runs are placed one group at a time where they lower it most, counting the data in hand.

    Parameters
    ----------
    budget : int
    batches : int
        At most this many, apart from validation.
    select_model : bool
        Average over the nested models by their posterior probability, and recommend the target
        most often best. It helps when the later features matter little. When they all matter, it
        raises the error.
    eps : float
        The shortfall that counts as correct: short for ``Best(eps)``. Rivals closer than that get
        less attention.
    validation : float
        The share of the budget, below 1, kept for a model-free ending: the leading targets are
        pulled themselves and halved by their own averages. Use it (0.5, say) if the model may be
        wrong. Every target must then be an arm.
    question : one of `linbai.questions`, optional
        Any other question. Its margins take the place of ẑ − z.
    """

    _: KW_ONLY
    batches: int = 6
    select_model: bool = False
    eps: float = 0.0
    validation: float = 0.0
    question: Question | None = None

    revision: ClassVar[int] = FAIR_RANKING
    saved_settings: ClassVar[tuple[str, ...]] = (
        "budget",
        "batches",
        "select_model",
        "eps",
        "validation",
    )
    resumes_from_data: ClassVar[bool] = True
    reuses_pilot: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            batches=as_count("batches", self.batches, most=1000),
            eps=checked_eps(self.question, self.eps),
            validation=as_positive("validation", self.validation, or_zero=True),
        )
        if self.validation >= 1:
            raise ValueError(
                f"validation is a share of the budget, below 1, not {self.validation}."
            )
        if self.validation and not isinstance(self._question(), Best):
            raise ValueError(
                f"TrackBudget's validation cannot answer {self.question!r}, only Best."
            )

    def _question(self) -> Question:
        return self.question or Best(self.eps)

    def conduct(self) -> Conduct:
        return replace(super().conduct(), budget_can_rise=True)

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        rank, history = max(problem.rank, 1), list(context.history)
        held_back = max(2, math.floor(self.budget * self.validation)) if self.validation else 0
        least = max(rank + 2, math.ceil(rank / (1 - self.validation))) if held_back else rank
        pool, modelled = Pool(problem.n_arms, history), self.budget - held_back
        if pool.earlier:  # which has done the first batch's job
            rank, least = 1, held_back + 1
        self._require_budget(least, f"the model has {max(problem.rank, 1)} parameters")
        check_margins(problem, self._question())
        if held_back:
            self._measured_targets(problem)

        first = max(rank, modelled / min(_GROWTH ** (self.batches - 1), 1e9))
        early_ends = np.geomspace(first, modelled, self.batches)[:-1].round().astype(int).tolist()
        answer = None
        for end in [*early_ends, modelled]:
            pulls = end - context.spent
            # After the budget is raised, the next point of the new schedule may be a sliver away.
            if pulls <= 0 or (context.history and end < modelled and pulls < 0.05 * context.spent):
                continue
            if answer is None and history:  # resumed
                answer = self._answer(problem, context, pool, final=False)
            context.note(stage="model", dimension=problem.rank)
            history.append((yield self._batch(problem, context, pool, pulls, answer)))
            pool.add(history[-1])
            context.recommend(answer := self._answer(problem, context, pool, final=end >= modelled))

        if held_back:
            yield from self._validate(problem, context, pool, history, modelled)
        elif context.answer is None:
            context.recommend(self._answer(problem, context, pool, final=True))

    def _batch(
        self, problem: Problem, context: Context, pool: Pool, pulls: int, answer: Answer | None
    ) -> Batch:
        """Runs that sharpen the least certain margins of the answer so far."""
        question, features = context.pose(self._question()), standard_features(problem)
        if not (context.spent or pool.earlier):
            return context.round(opening_design(context, problem, question, _FIRST_TOL), pulls)
        mean, covariance = flat_prior(features, pool, problem.noise_sd).moments()
        if self.select_model:
            mean, averaged = model_average(features, pool, problem.noise_sd).moments()
            covariance = _FULL_MODEL_SHARE * covariance + (1 - _FULL_MODEL_SHARE) * averaged
        targets = features.rows(relative=question.relative)
        if answer is None or self._rules(context) < FAIR_RANKING:
            answer = question.answer(targets @ mean * problem.noise_sd)
        rows, offsets = question.margins(targets, answer)
        variances = np.einsum("ij,ij->i", rows @ covariance, rows)
        squared_gaps = (rows @ mean + offsets / problem.noise_sd) ** 2
        directions = rows / np.sqrt(np.maximum(squared_gaps + variances, 1e-300))[:, None]
        rivals = largest(variances / np.maximum(squared_gaps, 1e-200), _RIVALS)
        return _place_runs(features.arms, covariance, directions[rivals], pulls, context.rng)

    def _answer(self, problem: Problem, context: Context, pool: Pool, *, final: bool) -> Answer:
        merits = self._merits(problem, context, pool, final=final)
        return answer_at(context, problem, context.pose(self._question()), merits)

    def _merits(self, problem: Problem, context: Context, pool: Pool, *, final: bool) -> Floats:
        """Each target's estimate or, at the end of model selection, its chance of being right."""
        question, features = context.pose(self._question()), standard_features(problem)
        if not self.select_model:
            return pooled_merits(problem, question, pool, self._rules(context))
        posterior = model_average(features, pool, problem.noise_sd)
        # The prior has a mean even for a target whose runs all failed, but the data have none.
        unknown = np.zeros(problem.n_targets, dtype=bool)
        if pool.may_have_gaps:
            unknown = np.isinf(pooled_merits(problem, question, pool, self._rules(context)))
        if not (final and isinstance(question, Best)):
            means = features.rows(relative=question.relative) @ posterior.moments()[0]
            return np.where(unknown, -np.inf, means)
        wins = np.zeros(problem.n_targets)
        for draws in np.split(posterior.draw(_DRAWS, context.rng), 10):
            means = np.where(unknown, -np.inf, draws @ features.targets.T)
            wins += (
                means >= means.max(axis=1, keepdims=True) - self.eps / problem.noise_sd - 1e-12
            ).sum(axis=0)
        return wins

    def _validate(
        self,
        problem: Problem,
        context: Context,
        pool: Pool,
        history: list[Observation],
        modelled: int,
    ) -> Steps[None]:
        """Sequential halving on the leaders' own averages, pooled over everything."""
        target_arms, last = self._measured_targets(problem), history[-1]

        def by_average(targets: Ints, count: int) -> Ints:
            everything = Observation(np.arange(problem.n_arms), pool.counts, pool.sums)
            return targets[context.top(everything.means[target_arms[targets]], count)]

        last_began_at = context.spent - last.counts.sum() - last.failed
        resumed_in_validation = last_began_at >= modelled
        if resumed_in_validation:
            leaders = np.flatnonzero(np.isin(target_arms, last.indices))
            leaders = by_average(leaders, max(2, math.ceil(len(leaders) / 2)))
        else:
            # As many as leave each about two pulls in the first round.
            size = 2 ** max(
                k for k in range(1, 7) if k == 1 or 2 * k * 2**k <= self.budget - modelled
            )
            leaders = context.top(self._merits(problem, context, pool, final=False), size)
        while (left := self.budget - context.spent) > 0:
            each = left // max(ceil_log(len(leaders)), 1) // len(leaders)
            context.note(stage="validation", survivors=leaders)
            total = each * len(leaders) if each and len(leaders) > 2 else left
            pulls = (total + np.arange(len(leaders))[::-1]) // len(leaders)
            pool.add((yield Batch(target_arms[leaders], pulls)))
            leaders = by_average(leaders, max(2, math.ceil(len(leaders) / 2)))
        context.recommend(int(by_average(leaders, 1)[0]))


def _place_runs(
    arms: Floats, covariance: Floats, directions: Floats, pulls: int, rng: np.random.Generator
) -> Batch:
    """Greedily lower Σ_j Var(y_j)³, updating the covariance after each group of runs."""
    solved = arms @ covariance
    cross, own = solved @ directions.T, np.einsum("ij,ij->i", solved, arms)
    variances = np.einsum("ij,ij->i", directions @ covariance, directions)
    groups = np.diff(
        np.linspace(0, pulls, min(pulls, max(24, 2 * arms.shape[1])) + 1).round()
    ).astype(np.int64)

    def gains(group: int) -> Floats:
        urgency = np.abs(variances / max(variances.max(), 1e-300)) ** (_SOFT_MAXIMUM - 1)
        return (cross * cross) @ urgency / (1 / group + np.abs(own))

    # A random order settles ties. Among many arms, the most useful are kept with a random sample.
    candidates = rng.permutation(len(arms))
    if len(arms) > _CANDIDATE_ARMS:
        candidates = np.r_[
            largest(gains(groups[0]), _CANDIDATE_ARMS // 2), candidates[: _CANDIDATE_ARMS // 2]
        ]
    arms, solved, cross, own = (
        arms[candidates],
        solved[candidates],
        cross[candidates],
        own[candidates],
    )
    chosen = []
    for group in groups:
        gain = gains(group)
        arm = ties.first_highest(gain, ties.TIE_AFTER_UPDATES)
        overlap = solved @ arms[arm]
        step = 1 / (1 / group + abs(own[arm]))
        variances -= step * cross[arm] ** 2
        own -= step * overlap**2
        cross -= (step * overlap)[:, None] * cross[arm]
        solved -= (step * overlap)[:, None] * solved[arm]
        chosen.append(candidates[arm])
    return Batch(chosen, groups)

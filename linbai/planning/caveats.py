"""What a plan assumes, and what its own data say against it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from designs import Floats, Ints
from linbai.inference.intervals import binomial_interval
from linbai.models import Runs, fit_runs, standardise
from linbai.planning.field import Field
from linbai.planning.problem import PlanningProblem
from linbai.protocol import Batch, ties
from linbai.studies.grounds import holds
from linbai.studies.grouping_text import assumed_effects, scope_line
from linbai.studies.study import Study, refuted_in, unpack, working_problem
from linbai.support.progress import tracked
from theory import Instance, Problem, Question, assumed_noise, run_scales

MANY_ROWS = 20_000  # past which each trial of a replay is slow
REPLAY_CAVEAT = (
    "Those rows' averages carry noise of their own, so this overstates the model's error, most of "
    "all with few rows per setting."
)


@dataclass(frozen=True)
class Replay:
    """How the plan's allocation does on the table's own rows, with their averages as the truth.

    ``success`` is the share of trials that end within eps, from ``low`` to ``high`` at 95%.
    """

    success: float
    low: float
    high: float
    trials: int
    mean_regret: float


def replay(
    study: Study, counts: Ints, question: Question, seed: int, progress: bool
) -> Replay | None:
    """None unless every arm has an outcome and every target is an arm."""
    if not study.pilot_counts.all() or study.problem.target_arms is None:
        return None
    truth, rows = study.replay()
    # With one row per arm there is nothing to resample, and every trial is the same.
    is_small = truth.arms.size < 5000 and study.pilot_counts.sum() <= MANY_ROWS
    trials = 1 if study.pilot_counts.max() == 1 else 1000 if is_small else 100
    batch, rng = Batch.from_counts(counts), np.random.default_rng([seed, 6])
    estimate = _estimator(study, batch, question)
    means, regrets = question.true_means(truth), np.zeros(trials)
    for trial in tracked(range(trials), "Replaying the plan", trials, progress and not is_small):
        estimates = estimate(rows.observe(batch, rng).sums)
        answer = question.answer(estimates, ties.ranking(estimates, rng))
        regrets[trial] = question.loss(answer, means)
    successes = int(question.accepts(regrets).sum())
    low, high = (successes, successes) if trials == 1 else binomial_interval(successes, trials)
    return Replay(successes / trials, float(low), float(high), trials, float(regrets.mean()))


def _estimator(study: Study, batch: Batch, question: Question) -> Callable[[Floats], Floats]:
    """What takes the totals of these runs to the estimates. Where the formula is given up, every
    setting has runs, and their averages stand in for the wider model.
    """
    problem = working_problem(study)
    if problem.misfit.is_wide:
        own = study.problem.target_arms
        return lambda sums: question.estimands((sums / batch.counts)[own, None])[:, 0]
    fit, weights = fit_runs(problem, Runs.planned(batch)), run_scales(problem, batch.indices) ** 2
    scores = standardise(fit, problem.arms[batch.indices])[0].T * weights
    points = standardise(fit, question.estimands(problem.targets))[0]
    return lambda sums: points @ (scores @ sums)


def assumptions(planning: PlanningProblem, study: Study | None, in_blocks: bool) -> str:
    """One sentence."""
    problem = planning.problem
    blocks = (
        ", and the new runs form one block or are balanced over blocks"
        if study and study.has_blocks
        else ""
    )
    if in_blocks:
        blocks = ", and each block shifts all its outcomes alike"
        blocks += " without taking any rate out of the range allowed for" if problem.family else ""
        if not planning.question.relative:
            blocks += ", for the average of the blocks that are run"
    if study and study.covariates:
        blocks += (
            f", and the new runs hold {' and '.join(study.covariates)} steady or are adjusted with "
            "the true slopes"
        )
    formula, is_wide = study.formula if study else None, problem.misfit.is_wide
    return f"This holds {holds(problem, formula, assumed_noise(problem), is_wide=is_wide)}{blocks}."


def assumptions_in_groups(problem: Problem, study: Study | None, field: Field) -> str:
    """The same for a plan that counts groups, and what its answer is about."""
    formula, is_wide = study.formula if study else None, problem.misfit.is_wide
    grounds = holds(problem, formula, assumed_effects(problem), is_wide=is_wide)
    covariates = ""
    if study and study.covariates:
        covariates = f", if the new runs hold {' and '.join(study.covariates)} steady"
    return f"This holds {grounds}{covariates}. {scope_line(field.terms, field.blocks)}"


def refuted(subject: Problem | Instance | Study) -> tuple[str, ...]:
    """What a plan assumes, of the "formula" and the "noise", though its own subject refutes it."""
    _, instance, study = unpack(subject)
    if study:
        return refuted_in(study)
    return ("formula",) if instance is not None and instance.intrinsic_dim is None else ()


def warnings_for(subject: Problem | Instance | Study, question: Question) -> list[str]:
    """Plain words for each reason to doubt the plan."""
    if study := unpack(subject)[2]:
        return [*study.warnings, *level_doubts(study, question)]
    not_linear = "These means are not linear in the features, so the guarantee does not cover them."
    return [not_linear] if refuted(subject) else []


def level_doubts(study: Study | None, question: Question) -> list[str]:
    """Blocks and covariates shift all the means alike, which matters only beside a fixed level."""
    if question.relative or not (study and (study.has_blocks or study.covariates)):
        return []
    return [
        "The pilot has blocks or covariates, which move every mean past a fixed level. So the "
        "answer is for the conditions of the new runs, and screening needs those to be like the "
        "pilot's average. A comparison with a control (--control) has no such limit."
    ]

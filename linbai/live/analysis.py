"""What a live experiment's results show so far, by intervals that hold at every look."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from designs import Floats, numerics
from linbai.analysis.result import Analysis, Source
from linbai.analysis.verdicts import Verdicts, verdicts, verdicts_from
from linbai.formulas.terms import Terms
from linbai.inference.anytime import AnytimeIntervals
from linbai.inference.fit import Fit, standardise
from linbai.inference.fixed_design import check_targets
from linbai.inference.rows import within_blocks
from linbai.live.alerts import noise_contradiction, noise_warning
from linbai.live.own_model import own_evidence
from linbai.live.recommendation import fit_so_far
from linbai.live.remaining import Remaining, remaining_of
from linbai.live.state import State
from linbai.protocol import Observation
from linbai.studies.command import as_argument
from linbai.studies.noise_text import noise_assumed
from linbai.studies.study import with_columns
from linbai.support.checks import checked_confidence
from linbai.support.text import number
from theory.problem import Problem, altered
from theory.questions import Best
from theory.questions.base import Question
from theory.questions.options import check_rate_units

_USUAL_CONFIDENCE = 0.95


@numerics()
def analysis_of(
    state: State, path: Path, question: Question, confidence: float | None = None
) -> Analysis:
    """See `Experiment.analyze`."""
    remaining, header, own = remaining_of(state), state.header, state.header.posed_question
    asked = question.posed(state.problem, state.sign)
    asked.check(state.problem)
    check_rate_units(state.problem, asked)
    problem, question = remaining.problem, remaining.question(asked)
    question.check(problem)
    if confidence is None:
        confidence = max(header.confidence or _USUAL_CONFIDENCE, 0.5)
    confidence = checked_confidence(confidence)
    if not state.is_linear:
        return _by_own_model(state, path, asked, confidence)

    check_targets(problem, question)
    history, alert = (
        remaining.history(state, for_analysis=True),
        noise_contradiction(state, remaining),
    )
    # Shares are far from Gaussian, so their scatter says nothing that a bound could use.
    by_residuals = not header.trials_per_run
    is_too_noisy = alert is not None and alert.scatter.ratio > 1
    doubted = by_residuals and (
        is_too_noisy or (state.rule.learns_noise and problem.noise_df is None)
    )
    intervals = AnytimeIntervals(
        problem, history, 1 - confidence, doubted=bool(doubted), by_residuals=by_residuals
    )
    linear, fit = fit_so_far(problem, history)
    distances = question.distances(linear.targets, intervals)
    found = _for_all_targets(
        state, remaining, partial(verdicts, linear, question, fit, distances, state.sign)
    )
    model = f"the model {header.formula}" if header.formula else "the linear model"
    effects = (
        partial(_effects, header.terms, problem, history, state.sign) if header.terms else None
    )
    is_own = type(own) is type(asked) and own.asks_the_same(asked)
    return Analysis(
        asked,
        confidence,
        "This holds however often you look, and whatever the true effects are, given "
        f"{model} and {_noise_text(problem, intervals.noise_bound)}.",
        *_next_step(state, path, settled=not found.shortlist.among, is_own=is_own),
        (*header.warnings, *([noise_warning(state, remaining, alert)] if alert else ())),
        _verdicts=found,
        _source=_source(state, _residuals(state, remaining, linear, fit), effects),
    )


def _by_own_model(state: State, path: Path, question: Question, confidence: float) -> Analysis:
    """For `Hierarchical`, whose posterior stands in for intervals that would need the formula."""
    if not isinstance(question, Best):
        raise ValueError(
            f"Hierarchical cannot answer {question!r}: it finds only the best. To ask that under a "
            "formula, export the runs (status --export, or Experiment.observations) and analyze "
            "that table."
        )
    remaining = remaining_of(state)
    estimates, distances, residuals = own_evidence(state, confidence)
    judge = partial(verdicts_from, remaining.problem, question, estimates, distances, state.sign)
    found = _for_all_targets(state, remaining, judge)
    return Analysis(
        question,
        confidence,
        "That probability is what Hierarchical's model believes, and no guarantee. The estimate "
        "for a setting that was not run is a prediction.",
        *_next_step(state, path, settled=not found.shortlist.among, is_own=True),
        tuple(state.header.warnings),
        _verdicts=found,
        _source=_source(state, residuals, None),
        _credible=True,
    )


def _for_all_targets(
    state: State, remaining: Remaining, judge: Callable[[pd.DataFrame], Verdicts]
) -> Verdicts:
    """``judge`` takes the factors of the targets that remain."""
    whole = _target_table(state)
    found = judge(whole.iloc[remaining.targets, :-1].reset_index(drop=True))
    if remaining.is_whole:
        return found
    names = found.table.columns[: whole.shape[1]]
    return found.with_excluded(remaining.targets, whole.set_axis(names, axis=1))


def _source(
    state: State, residuals: pd.DataFrame, effects: Callable[[], pd.DataFrame] | None
) -> Source:
    header = state.header
    pilot = f", after a pilot of {header.pilot['runs']:,} runs" if header.pilot else ""
    return Source(
        f"Experiment {header.experiment}: {len(residuals):,} results{pilot}.",
        f"{header.outcome} rate" if state.problem.family else header.outcome,
        header.goal,
        residuals.copy,
        effects,
        tuple(header.settings),
    )


def _effects(terms: Terms, problem: Problem, history: list[Observation], sign: int) -> pd.DataFrame:
    def estimate(rows: Floats) -> tuple[Floats, Floats]:
        linear, fit = fit_so_far(altered(problem, targets=rows), history)
        mean, error, _ = fit.estimate(linear.targets)
        return sign * mean, error

    return terms.effects(estimate)


def _target_table(state: State) -> pd.DataFrame:
    """Each target's factors, where it has such, and then its label."""
    columns = state.header.target_settings or state.header.settings
    factors = {} if list(columns) == ["setting"] else columns  # which only repeats the labels
    settings = pd.DataFrame(factors, index=range(state.problem.n_targets))
    return with_columns(settings, setting=state.problem.labels)


def _noise_text(problem: Problem, bound: float) -> str:
    if problem.family:
        return noise_assumed(problem, None, None)
    sd = "sd" if np.ndim(problem.noise_sd) == 0 else "largest sd"  # type: ignore[arg-type]
    size = f"unknown, which the data put at no more than {number(bound)}"
    if bound == np.inf:
        size = "unknown, as the data do not yet bound it"
    elif bound == problem.noise_unit and problem.noise_df is None:
        size = f"at most {number(bound)}"
    return f"independent Gaussian noise whose {sd} is {size}"


def _residuals(state: State, remaining: Remaining, linear: Problem, fit: Fit) -> pd.DataFrame:
    """For a family, each row's rate and Pearson's residual. Any block's own shift is taken out."""
    runs = np.array(
        [run for run, value in sorted(state.results.items()) if value is not None], dtype=int
    )
    runs = runs[np.isin(np.array(state.run_arms, dtype=int)[runs - 1], remaining.arms)]
    if not len(runs):
        return pd.DataFrame({"fitted": [], "residual": []})
    arms = np.searchsorted(remaining.arms, np.array(state.run_arms)[runs - 1])
    trials = np.array([state.trials_of(run) for run in runs.tolist()], dtype=float)
    outcomes = np.array([state.results[run] for run in runs.tolist()], dtype=float) / trials
    residuals = outcomes - state.sign * standardise(fit, linear.arms)[1][arms] * linear.noise_unit
    sds, blocks = linear.outcome_model.at(arms).sd(outcomes), np.array(state.run_blocks)[runs - 1]
    places = np.where(
        blocks < 0, -1, blocks + len(state.run_arms) * np.searchsorted(state.batch_starts, runs)
    )
    residuals = within_blocks(residuals[:, None], trials / sds**2, places)[:, 0]
    scale = np.sqrt(trials) / sds if state.problem.family else 1
    return pd.DataFrame({"fitted": outcomes - residuals, "residual": residuals * scale})


def _next_step(state: State, path: Path, *, settled: bool, is_own: bool) -> tuple[str, str | None]:
    if settled:
        return "No more runs are needed for this question.", None
    words = ["linbai", "next", as_argument(path)]
    other = "" if is_own else "The experiment chooses its runs for its own question, not this one. "
    if not state.is_done:
        return f"{other}For the runs to make next:", shlex.join(words)
    if is_own and state.budget and state.rule.built_in and state.rule.budget_can_rise:
        doubled = ["--budget", str(2 * state.budget)]
        return "To go on to twice the budget:", shlex.join([*words, *doubled])
    return "The experiment has ended. To settle the rest, start another on the contenders.", None

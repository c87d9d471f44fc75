"""What a live experiment's results show so far, by intervals that hold at every look."""

from collections.abc import Callable
from functools import partial, singledispatch
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from designs import numerics
from linbai.analysis.excess import Excess, Standing
from linbai.analysis.fitted import posterior_effects, residuals_of, saved_effects
from linbai.analysis.limits import among_those_that_meet, within_limits
from linbai.analysis.result import Analysis, Source
from linbai.analysis.verdicts import Verdicts, verdicts
from linbai.inference.anytime import AnytimeIntervals
from linbai.inference.fixed_design import check_targets, fixed_distances
from linbai.inference.posterior import posterior_distances
from linbai.inference.wide_intervals import LOOKS, at_every_look
from linbai.live.alerts import noise_alert
from linbai.live.checks import examination_of, plan_check
from linbai.live.failures import failure_rates, failures_text
from linbai.live.header import Header
from linbai.live.recommendation import fitting_stream
from linbai.live.remaining import Remaining, RemainingInGroups, remaining_of
from linbai.live.requiring.exact import exact_means
from linbai.live.state import State
from linbai.models import Estimates, Examination, FactorModel, Layout, LinearModel, Model, Runs
from linbai.models.mixed.model import MixedModel
from linbai.models.noise_check import doubted
from linbai.models.score_model import ScoreModel
from linbai.studies.command import as_argument
from linbai.studies.grounds import AS_SEEN, GAUSSIAN, holds
from linbai.studies.grouping_text import as_series, assumed_effects, components_line, scope_line
from linbai.studies.limits import each_confidence
from linbai.studies.study import with_columns
from linbai.support.checks import checked_confidence
from linbai.support.shell import command_line
from linbai.support.text import number, paragraph
from theory import Best, Distances, Problem, Question, assumed_noise, check_rate_units

_USUAL_CONFIDENCE = 0.95
_OVERDISPERSED = 1.25  # the variance of counts over that assumed


class _Evidence(NamedTuple):
    """What a model's intervals say of a question, and on what grounds."""

    estimates: Estimates
    distances: Distances
    assumptions: str
    warnings: tuple[str, ...] = ()
    effects: Callable[[], pd.DataFrame] | None = None
    refuted: tuple[str, ...] = ()  # and assumed all the same
    variances: pd.Series | None = None
    remarks: str = ""  # lines to follow the heading


@numerics()
def analysis_of(
    state: State, path: Path, question: Question, confidence: float | None = None
) -> Analysis:
    """See `Experiment.analyze`."""
    remaining, header, own = remaining_of(state), state.header, state.header.posed_question
    asked = question.posed(state.problem, state.sign)
    asked.check(state.problem)
    check_rate_units(state.problem, asked)
    model, question = remaining.model, remaining.question(asked)
    question.check(model.problem)
    if not question.relative and remaining.runs().blocks is not None:
        Layout(shifts=True, option="this experiment's batch effects or blocks").check(
            model.problem, asked
        )
    if confidence is None:
        confidence = max(header.confidence or _USUAL_CONFIDENCE, 0.5)
    confidence = checked_confidence(confidence)

    found, (evidence, *others) = _judged(state, asked, confidence)
    notes = [
        f"For {own.limit.outcome}, it{it.assumptions.removeprefix('This')}"
        for own, it in zip(header.limits, others, strict=True)
        if model.is_guaranteed
    ]
    runs = remaining.single_runs()
    results = sum(
        int((remaining.observation(state.each_run(at)).counts > 0).sum())
        for at in range(len(state.issued))
    )
    pilot = f", after a pilot of {header.pilot.runs:,} runs" if header.pilot else ""
    is_own = type(own) is type(asked) and own.asks_the_same(asked)
    return Analysis(
        asked,
        confidence,
        " ".join([evidence.assumptions, *notes, failures_text(failure_rates(state))]).strip(),
        *_next_step(state, path, settled=not found.shortlist.among, is_own=is_own),
        (*header.warnings, *(doubt for own in (evidence, *others) for doubt in own.warnings)),
        evidence.variances,
        _verdicts=found,
        _source=Source(
            f"Experiment {header.experiment}: {results:,} results{pilot}.{evidence.remarks}",
            _outcome_name(header),
            header.goal,
            partial(residuals_of, model, runs, state.sign, fitting_stream(state)),
            evidence.effects,
            tuple(header.settings),
        ),
        _credible=not model.is_guaranteed,
        _refuted=tuple(dict.fromkeys(name for own in (evidence, *others) for name in own.refuted)),
    )


def _outcome_name(header: Header) -> str:
    if header.recording.measure:
        return f"{header.outcome}/{header.denominator}"
    return f"{header.outcome} rate" if header.in_totals else header.outcome


def verdicts_within(state: State, question: Question, confidence: float) -> Verdicts:
    """Those of `analysis_of`, for a posed question."""
    return _judged(state, question, confidence)[0]


def _judged(state: State, asked: Question, confidence: float) -> tuple[Verdicts, list[_Evidence]]:
    """With the evidence on each outcome."""
    delta, evidence = 1 - each_confidence(confidence, asked, len(state.views)), []

    def judge(view: State, question: Question) -> Verdicts:
        remaining = remaining_of(view)
        if exact := exact_means(remaining):
            words = "This is taken to have no noise, since all its repeats agree."
            evidence.append(_Evidence(exact, posterior_distances(exact, question, delta), words))
        else:
            evidence.append(_evidence(remaining.model, remaining, question, delta))
        return _verdicts(remaining, question, evidence[-1])

    remaining, parts = remaining_of(state), []
    for view, (limit, _) in zip(state.views, state.header.limits, strict=True):
        own = remaining_of(view).question(limit.question(asked).posed(view.problem, view.sign))
        parts.append(Excess.of(limit, own, judge(view, own).table))
    question, standing = remaining.question(asked), Standing(parts)
    if parts:
        found = within_limits(
            judge(state, among_those_that_meet(question, standing)), question, standing
        )
    else:
        found = judge(state, question)
    return _with_excluded(remaining, found), [evidence[-1], *evidence[:-1]]


@singledispatch
def _evidence(model: Model, remaining: Remaining, question: Question, delta: float) -> _Evidence:
    raise NotImplementedError


@_evidence.register
def _at_every_look(
    model: LinearModel, remaining: Remaining, question: Question, delta: float
) -> _Evidence:
    """By the proved intervals, unless the results refute what those assume."""
    problem, state, header = model.problem, remaining.state, remaining.state.header
    check_targets(problem, question)
    found, alert = examination_of(remaining, for_analysis=True), noise_alert(remaining)
    if _needs_a_wider_model(found):
        estimates: Estimates = found.estimates
        distances = at_every_look(found, delta).distances(question)
        is_proved = problem.misfit.is_free and not (found.noise.faults or problem.family)
        noise = GAUSSIAN if is_proved else AS_SEEN
    else:
        if found.noise.faults or (state.rule.learns_noise and problem.noise.is_known):
            problem = doubted(problem)
        batches = [*remaining.pilot(for_analysis=True), *remaining.batches()]
        intervals, linear = AnytimeIntervals(problem, batches, delta), model.fit(found.runs)
        estimates, distances = linear, question.distances(linear.problem.targets, intervals)
        noise = _noise_text(problem, intervals.noise_bound)
    grounds = holds(problem, header.formula, noise, is_wide=found.is_wide)
    return _Evidence(
        estimates,
        distances,
        f"This holds however often you look, and {grounds}.",
        (alert,) if alert else (),
        _effects(remaining, model, found.runs),
        ("formula",) if found.refutes_formula and not found.is_wide else (),
    )


@_evidence.register
def _in_groups(
    _: MixedModel, remaining: RemainingInGroups, question: Question, delta: float
) -> _Evidence:
    """As a table is analysed. Except at a plan's one look, the intervals allow for several."""
    fit, state, header = remaining.fit(for_analysis=True), remaining.state, remaining.state.header
    assert fit is not None
    model, found = fit.model, examination_of(remaining, for_analysis=True)
    is_the_look = (
        state.is_done and state.rule.built_in_setting("looks", 1) == len(state.issued) == 1
    )
    is_the_look = is_the_look and fit is remaining.fit()
    shown = found if model.problem.misfit.widens else None
    distances = fixed_distances(
        model, fit.runs, question, delta if is_the_look else delta / LOOKS, 0, shown
    )
    grounds = holds(
        model.problem, header.formula, assumed_effects(model.problem), is_wide=found.is_wide
    )
    lines = [
        components_line(model.components, model.problem),
        scope_line(remaining.grouped.field.terms, remaining.grouped.field.blocks),
    ]
    if fit.is_borrowed:
        lines.insert(1, "These runs cannot give them all, so each is at least the pilot's.")
    return _Evidence(
        found.wide if found.is_wide else model.fit_table(fit.runs),
        distances,
        f"This {'holds' if is_the_look else 'allows for several looks, and holds'} {grounds}.",
        (),
        _effects(remaining, model, fit.runs),
        ("formula",) if found.refutes_formula and not found.is_wide else (),
        as_series(model.components),
        "".join(f"\n{paragraph(line)}" for line in lines),
    )


def _effects(
    remaining: Remaining, model: LinearModel, runs: Runs
) -> Callable[[], pd.DataFrame] | None:
    header = remaining.state.header
    if (terms := header.terms) is None:
        return None

    def effects() -> pd.DataFrame:
        settings = pd.DataFrame(header.settings).iloc[remaining.arms]
        return saved_effects(terms, settings, model, runs, header.sign)

    return effects


def _needs_a_wider_model(found: Examination) -> bool:
    """The proved intervals can bound a Gaussian noise that is only larger than was stated."""
    if not found.has_results:
        return False
    if found.problem.family == "poisson" and found.common_variance()[0] > _OVERDISPERSED:
        return True
    bounded = set() if found.problem.noise.is_upper_bound else {"larger"}
    return found.is_wide or bool(set(found.noise.faults) - bounded)


@_evidence.register
def _by_posterior(
    model: FactorModel, remaining: Remaining, question: Question, delta: float
) -> _Evidence:
    is_limited = remaining.state.views or remaining.state.header.is_a_limit
    if not (isinstance(question, Best) or is_limited):
        raise ValueError(
            f"Hierarchical cannot answer {question!r}: it finds only the best. To ask that under a "
            "formula, export the runs (status --export, or Experiment.observations) and analyze "
            "that table."
        )
    header, effects = remaining.state.header, None
    estimates = model.fit(remaining.runs(), fitting_stream(remaining.state))
    if header.terms:
        settings = pd.DataFrame(header.settings)[header.terms.factors].iloc[remaining.arms]
        effects = partial(posterior_effects, estimates, settings, header.sign)
    return _Evidence(
        estimates,
        posterior_distances(estimates, question, delta),
        "That probability is what Hierarchical's model believes, and no guarantee. The estimate "
        "for a setting that was not run is a prediction.",
        effects=effects,
    )


@_evidence.register
def _by_scores(
    model: ScoreModel, remaining: Remaining, question: Question, delta: float
) -> _Evidence:
    estimates = model.fit(remaining.runs())
    return _Evidence(
        estimates,
        posterior_distances(estimates, question, delta),
        "That probability is what the search's model believes, and no guarantee. The estimate for "
        "a setting that was not run is a prediction.",
    )


def _verdicts(remaining: Remaining, question: Question, evidence: _Evidence) -> Verdicts:
    left = _settings(state := remaining.state).iloc[remaining.targets].reset_index(drop=True)
    return verdicts(
        remaining.problem, question, evidence.estimates, evidence.distances, state.sign, left
    )


def _settings(state: State) -> pd.DataFrame:
    columns = state.header.target_settings or state.header.settings
    factors = {} if list(columns) == ["setting"] else columns  # which only repeats the labels
    return pd.DataFrame(factors, index=range(state.problem.n_targets))


def _with_excluded(remaining: Remaining, found: Verdicts) -> Verdicts:
    """A row for every target."""
    if remaining.is_whole:
        return found
    whole = with_columns(_settings(remaining.state), setting=remaining.state.problem.labels)
    names = found.table.columns[: whole.shape[1]]
    return found.with_excluded(remaining.targets, whole.set_axis(names, axis=1))


def _noise_text(problem: Problem, bound: float) -> str:
    if problem.noise.is_known or problem.noise.follows_means:
        return assumed_noise(problem)
    sd = "largest sd" if isinstance(problem.noise.sd, np.ndarray) else "sd"
    size = f"which the data put at no more than {number(bound)}"
    if bound == np.inf:
        size = "as the data do not yet bound it"
    kind = "independent Gaussian noise" if problem.noise.is_normal else problem.noise.describe()
    noise = f"{kind} whose {sd} is unknown, {size}"
    return ", and ".join([noise, *(term.describe() for term in problem.covariance)])


def _next_step(state: State, path: Path, *, settled: bool, is_own: bool) -> tuple[str, str | None]:
    if settled:
        return "No more runs are needed for this question.", None
    words = ["linbai", "next", as_argument(path)]
    other = "" if is_own else "The experiment chooses its runs for its own question, not this one. "
    if not state.is_done:
        return f"{other}For the runs to make next:", command_line(words)
    if is_own and (check := plan_check(state)) and (more := check.runs_to_finish):
        return "To meet the plan's promise:", command_line(
            [*words, "--budget", str(state.spent() + more)]
        )
    if is_own and state.budget and state.rule.built_in and state.rule.budget_can_rise:
        doubled = ["--budget", str(2 * state.budget)]
        return "To go on to twice the budget:", command_line([*words, *doubled])
    return "The experiment has ended. To settle the rest, start another on the contenders.", None

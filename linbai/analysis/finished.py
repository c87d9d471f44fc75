"""Analyse a table whose runs were all chosen before any outcome was seen."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from designs import numerics
from linbai.analysis.excess import Excess, Standing
from linbai.analysis.fitted import residuals_of, table_effects
from linbai.analysis.limits import among_those_that_meet, within_limits
from linbai.analysis.result import Analysis, Source
from linbai.analysis.verdicts import Verdicts, verdicts
from linbai.inference.fixed_design import ONCE, ONGOING, Looking
from linbai.models import Estimates
from linbai.studies.command import as_option
from linbai.studies.grounds import holds
from linbai.studies.grouping_text import as_series, assumed_effects
from linbai.studies.intervals import after_an_analysis, evidence_of, table_distances
from linbai.studies.lifts import in_outcome_units
from linbai.studies.limits import each_confidence
from linbai.studies.study import (
    Limited,
    Study,
    assessment_of,
    averages_of,
    components_of,
    limits_of,
    model_of_table,
    posed,
    reading_of,
    refuted_in,
    reported_model,
    runs_of,
    summary,
    taken_as_exact,
)
from linbai.support.checks import checked_confidence, warn_of
from linbai.support.seeds import Rng, as_seed
from linbai.support.shell import command_line
from linbai.support.text import number, percent
from theory import Question, asked, assumed_noise
from theory.questions.options import as_options, tolerance_option

_ONE_LOOK = "It is for one look: if the table will grow, give ongoing=True (--ongoing)."
_EVERY_LOOK = "It holds however often you analyse the table in this way as it grows."


@numerics()
def analyze(
    study: Study,
    *,
    question: Question | None = None,
    eps: float | None = None,
    confidence: float = 0.95,
    ongoing: bool = False,
    rng: Rng = None,
) -> Analysis:
    """What do the runs in a table show? Which targets may belong in the answer, and which do?

    The runs must have been chosen before any outcome was seen. For an experiment that adapted to
    its results, use `Experiment.analyze`.

    Parameters
    ----------
    study : Study
        From `from_table`, with outcomes.
    question : one of `linbai.questions`, optional
        By default, which target is best. Its eps widens only what is confirmed.
    eps : float, optional
        Short for ``question=Best(eps)``.
    confidence : float
    ongoing : bool
        For a table that grows. The confidence then covers all its analyses together, however many
        you make and whenever you stop. Otherwise it is for one look.
    rng : int or Generator, optional
        For the critical values, whose small simulation error is kept on the safe side. By default
        the seed is fixed, so that one table has one analysis.

    Returns
    -------
    Analysis

    Notes
    -----
    The best is found by Gupta's subset and Hsu's comparisons with the best, the top few by Tukey's
    intervals for all pairs, and a level or a control by Dunnett's two-sided intervals. Each has
    the critical value of the table's own design.

    Examples
    --------
    >>> from linbai import from_table
    >>> trial = pd.DataFrame({"feed": list("AABBCC"), "gain": [5.1, 4.9, 7.0, 7.2, 6.9, 6.7]})
    >>> analyze(from_table(trial, "gain ~ feed", goal="max")).answer
    'With 95% confidence, 2 of the 3 settings may be the best, led by feed=B.'
    """
    if not isinstance(study, Study):
        raise ValueError(
            f"analyze needs a Study, which holds outcomes, and this {type(study).__name__} has "
            "none. Give a table with a formula (lb.from_table), or a live experiment's journal "
            "(Experiment.analyze)."
        )
    if not study.has_outcomes:
        remedy = "Name their column in the formula: 'y ~ a + b'."
        if named := averages_of(study).model.outcomes:
            remedy = f"Fill in the column {named[0]!r}."
        raise ValueError(f"The table has no outcomes to analyse. {remedy}")
    question = posed(asked(in_outcome_units(question, study), eps), study)
    confidence, seed = checked_confidence(confidence), as_seed(0 if rng is None else rng)
    limits = limits_of(study)
    delta = 1 - each_confidence(confidence, question, len(limits))
    judged = partial(_verdicts, delta=delta, seed=seed, looking=ONGOING if ongoing else ONCE)
    if limits:
        standing = Standing([_excess(own, question, judged) for own in limits])
        main = judged(study, among_those_that_meet(question, standing))
        found = within_limits(main, question, standing)
    else:
        found = judged(study, question)

    next_step, command = "No more runs are needed for this question.", None
    if found.shortlist.among and ongoing:
        next_step = "To settle the rest, add rows to the table and analyse it again in this way."
    elif found.shortlist.among:
        next_step, command = _how_to_settle(study, question, confidence)
    warn_of(study.warnings)
    generator = np.random.default_rng(seed)
    return Analysis(
        question,
        confidence,
        f"{_assumptions(study)} {_EVERY_LOOK if ongoing else _ONE_LOOK}",
        next_step,
        command,
        study.warnings,
        as_series(components) if (components := components_of(study)) else None,
        _verdicts=found,
        _source=Source(
            summary(study, with_preface=False),
            study.outcome or "outcome",
            study.goal,
            partial(residuals_of, reported_model(study), runs_of(study), study.sign, generator),
            partial(fitted_effects, study),
            tuple(study.settings),
            reading_of(study).preface,
        ),
        _refuted=refuted_in(study),
    )


def _verdicts(
    study: Study, question: Question, *, delta: float, seed: int, looking: Looking
) -> Verdicts:
    assessment_of(study).require_noise()
    distances = table_distances(study, question, delta, seed, looking)
    return verdicts(
        study.problem, question, _estimates(study), distances, study.sign, study.target_settings
    )


def _excess(
    limited: Limited, main: Question, judged: Callable[[Study, Question], Verdicts]
) -> Excess:
    question = posed(limited.limit.question(main), limited.study)
    return Excess.of(limited.limit, question, judged(limited.study, question).table)


def _estimates(study: Study) -> Estimates:
    """Standard errors are the pooled ones of the terms named, unless the runs refute those."""
    model, runs, shown = reported_model(study, evenly=True), runs_of(study), evidence_of(study)
    if shown.is_wide and model.feels_departures(runs):
        return shown.wide
    found = model.fit_table(runs)
    if shown.noise.faults and assessment_of(study).problem.misfit.widens:
        return model.widened(found, runs, shown.noise.ratios)
    return found


def _assumptions(study: Study) -> str:
    adjusted = list(study.covariates)
    if study.has_blocks:
        is_even = model_of_table(study, evenly=True) is not model_of_table(study)
        adjusted.insert(0, "the table's blocks" + ("" if is_even else " (weighted by their runs)"))
    at = f" Means are at the average of {' and '.join(adjusted)}." if adjusted else ""
    if study.has_blocks and not components_of(study):
        at = f"{at[:-1]}, so the answer is about these blocks."
    others = (f"For {limit.outcome}, it holds {_grounds(own)}." for limit, own in limits_of(study))
    parts = [
        f"This holds {_grounds(study)}.{at}",
        *dict.fromkeys(others),
        reading_of(study).failures,
    ]
    return " ".join(filter(None, parts))


def _grounds(study: Study) -> str:
    assessment, assumed = (
        assessment_of(study),
        assumed_effects if components_of(study) else assumed_noise,
    )
    given = f"{assumed(assessment.problem)}, in runs that were chosen in advance"
    return holds(assessment.problem, study.formula, given, is_wide=assessment.is_wide)


def _usual_eps(study: Study) -> tuple[float, str]:
    """A tolerance to suggest, and where it comes from."""
    size, origin = assessment_of(study).problem.noise_unit / 2, "half the noise sd"
    if components_of(study):
        origin = "half the sd of one run in a new group"
    if study.trials_per_run:
        runs = runs_of(study)
        rate = (study.sign * runs.sums.sum() + 0.5) / (runs.counts.sum() + 1)
        size, origin = min(rate, 1 - rate) / 10, "a tenth of the rate of the rarer outcome"
        if study.problem.family == "poisson":
            size, origin = rate / 10, "a tenth of the overall rate"
    return float(f"{size:.1g}"), origin


def _how_to_settle(study: Study, question: Question, confidence: float) -> tuple[str, str]:
    """A screened plan, whose guarantee survives an eps that is chosen after a look. A test for a
    win begins afresh.
    """
    words, screen = "To find the runs that would settle the rest:", not question.is_a_test
    asked_for = "the shortfall that you can accept"
    if question.is_a_test:
        asked_for = "the least gain worth finding"
    if not question.eps:  # no budget is enough for that
        size, origin = _usual_eps(study)
        question = question.with_eps(size)
        words = (
            f"To find the runs that would settle the rest, put {asked_for} in place of "
            f"{number(question.eps)}, which is about {origin}:"
        )
    both = after_an_analysis(confidence) if screen else round(2 * confidence - 1, 12)
    words = (
        f"If you go on to a {'screened ' if screen else ''}plan only because this is unsettled, "
        f"the two steps together have {percent(both)} confidence. {words}"
    )
    lacking = {
        limit.outcome: _usual_eps(own)[0] for limit, own in limits_of(study) if not limit.eps
    }
    if lacking:
        words = f"Each limit needs a tolerance, require_eps, such as {lacking}. {words}"
    if not (source := reading_of(study).command):
        level = "" if confidence == 0.95 else f", confidence={confidence}"
        level += ", screen=True" if screen else ""
        return words, f"lb.plan(study, question=lb.questions.{question!r}{level})"
    options = as_options(question, study.problem.labels) | tolerance_option(question)
    options |= {"confidence": str(confidence)} if confidence != 0.95 else {}
    flags = [word for name, value in options.items() for word in as_option(name, value)]
    flags += [
        word for own in lacking.items() for word in as_option("require_eps", "{}={}".format(*own))
    ]
    return words, command_line(["linbai", "plan", *source, *flags, *["--screen"] * screen])


def fitted_effects(study: Study) -> pd.DataFrame:
    """`Analysis.effects`, without the cost of the intervals."""
    model = reported_model(taken_as_exact(study), evenly=True)
    return table_effects(averages_of(study), model, runs_of(study), study.sign)

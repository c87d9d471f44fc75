"""Analyse a table whose runs were all chosen before any outcome was seen."""

import shlex
from functools import partial

import pandas as pd

from designs import Floats, numerics
from linbai.analysis.result import Analysis, Source
from linbai.analysis.verdicts import verdicts
from linbai.inference.fit import Fit
from linbai.inference.fixed_design import check_targets
from linbai.studies.command import as_option
from linbai.studies.evidence import estimates_of, intervals_of, link_fit, weighs_blocks_equally
from linbai.studies.study import (
    Study,
    averages_of,
    counts_of,
    model_and_noise,
    pilot_of,
    posed,
    reading_of,
    what_was_read,
)
from linbai.support.checks import checked_confidence, warn_of
from linbai.support.seeds import Rng, as_seed
from linbai.support.text import number
from theory.problem import rates_of
from theory.questions.base import Question
from theory.questions.best import asked
from theory.questions.options import as_options


@numerics()
def analyze(
    study: Study,
    *,
    question: Question | None = None,
    eps: float | None = None,
    confidence: float = 0.95,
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
    if study.fit is None:
        raise ValueError(
            "The table has no outcomes to analyse. Name their column in the formula: 'y ~ a + b'."
        )
    problem, question = study.problem, posed(asked(question, eps), study)
    confidence, seed = checked_confidence(confidence), as_seed(0 if rng is None else rng)
    check_targets(problem, question)
    linear, fit = estimates_of(study)
    distances = question.distances(*intervals_of(study, question, 1 - confidence, seed))
    found = verdicts(linear, question, fit, distances, study.sign, study.target_settings)

    next_step, command = "No more runs are needed for this question.", None
    if found.shortlist.among:
        next_step, command = _how_to_settle(study, question, confidence)
    warn_of(study.warnings)
    return Analysis(
        question,
        confidence,
        _assumptions(study),
        next_step,
        command,
        study.warnings,
        _verdicts=found,
        _source=Source(
            what_was_read(study),
            study.outcome or "outcome",
            study.goal,
            partial(_residuals, study),
            partial(_effects, study, fit),
            tuple(study.settings),
        ),
    )


def _assumptions(study: Study) -> str:
    blocks = "the table's blocks" + " (weighted by their runs)" * (not weighs_blocks_equally(study))
    adjusted = [blocks] * study.has_blocks + list(study.covariates)
    at = f" Means are at the average of {' and '.join(adjusted)}." if adjusted else ""
    return (
        "This holds whatever the true effects are, given runs that were chosen in advance, "
        f"{model_and_noise(study.problem, study)}.{at}"
    )


def _how_to_settle(study: Study, question: Question, confidence: float) -> tuple[str, str]:
    """Always a screened plan, whose guarantee survives an eps that is chosen after a look."""
    words = "To find the runs that would settle the rest:"
    if not question.eps:  # no budget is enough for that
        size, origin = study.problem.noise_unit / 2, "half the noise sd"
        if study.trials_per_run:
            rows = counts.table if (counts := counts_of(study)) else pilot_of(study)
            rate = (rows.outcomes @ rows.weights + 0.5) / (rows.weights.sum() + 1)
            size = (rate if study.problem.family == "poisson" else min(rate, 1 - rate)) / 10
            origin = "a tenth of the rate of the rarer outcome"
        question = question.with_eps(float(f"{size:.1g}"))
        words = (
            "To find the runs that would settle the rest, put the shortfall that you can accept in "
            f"place of {number(question.eps)}, which is about {origin}:"
        )
    if not (source := reading_of(study).command):
        level = f", confidence={confidence}" * (confidence != 0.95)
        return words, f"lb.plan(study, question=lb.questions.{question!r}{level}, screen=True)"
    options = as_options(question, study.problem.labels) | {"eps": str(question.eps)}
    options |= {"confidence": str(confidence)} if confidence != 0.95 else {}
    flags = [word for name, value in options.items() for word in as_option(name, value)]
    return words, shlex.join(["linbai", "plan", *source, *flags, "--screen"])


def _effects(study: Study, fit: Fit) -> pd.DataFrame:
    model = rates_of(study.problem)
    fit = link_fit(study, pilot_of(study)) if model else fit

    def estimate(rows: Floats) -> tuple[Floats, Floats]:
        mean, error, _ = fit.estimate(rows)
        if model:
            rates = model.rates(mean)
            mean, error = model.sign * rates, error * model.variance(rates) * model.dispersion**0.5
        return study.sign * mean, error

    return averages_of(study).terms().effects(estimate)


def fitted_effects(study: Study) -> pd.DataFrame:
    """`Analysis.effects`, without the cost of the intervals."""
    return _effects(study, estimates_of(study)[1])


def _residuals(study: Study) -> pd.DataFrame:
    if counts := counts_of(study):
        return pd.DataFrame(
            {"fitted": counts.likeliest.fitted, "residual": counts.pearson_residuals()}
        )
    pilot = pilot_of(study)
    residuals = pilot.without_blocks() - pilot.features @ pilot.fit().theta
    return pd.DataFrame({"fitted": pilot.outcomes - residuals, "residual": residuals})

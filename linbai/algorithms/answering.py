"""The steps between a question and the data, for the methods that fit the model."""

from contextlib import suppress
from functools import lru_cache, partial

import numpy as np

from designs import Design, Floats
from linbai.algorithms.frugal import cheapest
from linbai.models import (
    Examination,
    Fit,
    Layout,
    LinearModel,
    Runs,
    TooWideError,
    WideEstimates,
    fit_runs,
    linearised,
)
from linbai.models.fit import comparable_means, tied_means
from linbai.protocol import Context
from theory import Answer, Problem, Question, is_saturated


def opening_design(
    context: Context,
    problem: Problem,
    question: Question,
    tol: float,
    layout: Layout,
    costs: Floats | None = None,
) -> Design:
    """The design for the least precise margin that any answer could have."""
    if question.compares_all_pairs:
        space = layout.design_space(problem, problem.targets)
        return cheapest(partial(context.xy_design, tol=tol), *space, costs, pairs=True)
    space = layout.design_space(problem, question.estimands(problem.targets))
    return cheapest(partial(context.minimax_design, tol=tol), *space, costs)


def merits(fit: Fit, targets: Floats, *, has_gaps: bool = False, relative: bool = True) -> Floats:
    """What to rank targets by: their estimates, and −inf where gaps in the data leave none.

    With ``relative`` they are up to a shared constant. They are in units of the noise.
    """
    if not has_gaps:  # a design that was run in full estimates all that it was made for
        return tied_means(fit, targets - targets[0] if relative else targets)
    means = comparable_means(fit, targets, relative=relative)
    return np.where(np.isnan(means), -np.inf, means)


def answer_at(context: Context, problem: Problem, question: Question, means: Floats) -> Answer:
    """The answer at these means, in units of the noise, with ties broken at random."""
    return question.answer(means * problem.noise_unit, context.top(means, len(means)))


def wider_estimates(problem: Problem, runs: Runs) -> WideEstimates | None:
    """Where the problem's formula is given up. Past the wider model's size limit there are none,
    so this is only for a pick that comes with no confidence.
    """
    if problem.misfit.widens and (found := _examined(problem, runs)).has_results and found.is_wide:
        with suppress(TooWideError):
            return found.wide
    return None


@lru_cache(maxsize=1)  # a method asks once for its answer, and again for its next batch
def _examined(problem: Problem, runs: Runs) -> Examination:
    return Examination(problem, runs)


def wider_answer(context: Context, estimates: WideEstimates, question: Question) -> Answer:
    """The answer at their means, with ties broken at random."""
    means = np.nan_to_num(
        estimates.comparable(relative=question.relative), nan=-np.inf, neginf=-np.inf
    )
    return question.answer(means, context.top(means, len(means)))


def fitted_answer(
    context: Context, problem: Problem, question: Question, runs: Runs, *, recurring: bool = False
) -> Answer:
    """The answer at the formula's fit to all the data."""
    if problem.family and runs.counts.any() and (runs.elsewhere or not is_saturated(problem)):
        means = LinearModel(problem).fit(runs).comparable(relative=question.relative)
        return answer_at(context, problem, question, np.where(np.isnan(means), -np.inf, means))
    linear = linearised(problem, runs)
    means = pooled_merits(linear, question, runs, recurring=recurring and linear is problem)
    return answer_at(context, linear, question, means)


def pooled_merits(
    problem: Problem, question: Question, runs: Runs, *, recurring: bool = False
) -> Floats:
    """`merits` on all the data, for the tracking methods."""
    fit = fit_runs(problem, runs, recurring=recurring)
    return merits(fit, problem.targets, has_gaps=runs.may_have_gaps, relative=question.relative)

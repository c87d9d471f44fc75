"""The steps between a question and the data, for the methods that fit the model."""

import numpy as np

from designs import Design, Floats
from linbai.algorithms.batching import design_space
from linbai.inference.fit import Fit, comparable_means, fit_batch, standardise, tied_means
from linbai.inference.pool import Pool
from linbai.inference.priors import flat_prior
from linbai.protocol import Context
from theory.features import standard_features
from theory.problem import Problem
from theory.questions.base import Answer, Question

# Each method that ranks targets by a fit has this revision or a later one. Before it, rounding
# error settled ties, and a target that failed runs left unknown was ranked as if its mean were 0.
FAIR_RANKING = 2


def opening_design(
    context: Context, problem: Problem, question: Question, tol: float, *, shifts: bool = False
) -> Design:
    """The design for the least precise margin that any answer could have."""
    if question.compares_all_pairs:
        return context.xy_design(*design_space(problem, problem.targets, shifts=shifts), tol=tol)
    space = design_space(problem, question.estimands(problem.targets), shifts=shifts)
    return context.minimax_design(*space, tol=tol)


def merits(
    fit: Fit, targets: Floats, revision: int, *, failed: int = 0, relative: bool = True
) -> Floats:
    """What to rank targets by: their estimates, and −inf where ``failed`` runs left none.

    With ``relative`` they are up to a shared constant. They are in units of the noise.
    """
    rows = targets - targets[0] if relative else targets
    if revision < FAIR_RANKING:
        return standardise(fit, rows)[1]
    if not failed:  # a design that was run in full estimates all that it was made for
        return tied_means(fit, rows)
    means = comparable_means(fit, targets, relative=relative)
    return np.where(np.isnan(means), -np.inf, means)


def answer_at(context: Context, problem: Problem, question: Question, means: Floats) -> Answer:
    """The answer at these means, in units of the noise, with ties broken at random."""
    return question.answer(means * problem.noise_unit, context.top(means, len(means)))


def pooled_merits(problem: Problem, question: Question, pool: Pool, revision: int) -> Floats:
    """`merits` on all the data, for the tracking methods."""
    if revision < FAIR_RANKING:  # they ranked under the prior, which favours the arm pulled most
        return prior_means(problem, question, pool)
    fit = fit_batch(problem, pool.observation())
    return merits(
        fit, problem.targets, revision, failed=pool.may_have_gaps, relative=question.relative
    )


def prior_means(problem: Problem, question: Question, pool: Pool) -> Floats:
    """The targets' means under a flat prior: finite even where runs failed, so fit to plan by."""
    features = standard_features(problem)
    theta = flat_prior(problem, pool).moments()[0]
    return features.rows(relative=question.relative) @ theta

"""The scale of the samples that any reliable method needs to answer a question."""

import math

import numpy as np

from designs import Design, Floats, check_size, minimax_design
from theory.complexities import SMALLEST_GAP, TieError
from theory.instance import Instance, linear_problem
from theory.problem import Problem
from theory.questions import Top
from theory.questions.base import Question


def characteristic_design(
    instance: Instance, question: Question, solver: str, tol: float
) -> Design:
    """See `linbai.characteristic_time`."""
    directions = math.sqrt(2) * alternatives(instance, question)
    return minimax_design(
        linear_problem(instance).weighted_arms, directions, solver=solver, tol=tol
    )


def error_divergence(delta: float) -> float:
    """kl(δ, 1 − δ), which T* multiplies in the lower bound."""
    return (1 - 2 * delta) * math.log((1 - delta) / delta)


def alternatives(instance: Instance, question: Question) -> Floats:
    """Rows y such that a shift s of θ, in units of the noise, changes the answer exactly when it
    has some y·s below −1.
    """
    problem = linear_problem(instance)
    if question.eps:
        raise ValueError(
            f"The characteristic time needs eps = 0, not {question.eps:g}: where several answers "
            "are right, its lower bound is false."
        )
    question = question.posed(problem)
    question.check(problem)
    check_margins(problem, question)
    means = question.true_means(instance)
    answer = question.answer(means)
    rows, offsets = question.margins(means[:, None], answer)
    values = (rows[:, 0] + offsets) / instance.noise_unit
    # On a column of distinct numbers, only a target's margin over itself has a zero row.
    numbers = np.arange(1.0, problem.n_targets + 1)[:, None]
    real = question.margins(numbers, answer).rows[:, 0] != 0
    if values[real].min() < SMALLEST_GAP:
        raise TieError(
            f"{question!r} has more than one right answer here, because of a tie, so no number of "
            "samples settles it."
        )
    if (
        isinstance(question, Top)
        and len(np.unique(problem.targets[list(answer)], axis=0)) < question.m
    ):
        raise TieError(
            f"Two of the top {question.m} have the same features, so they would tie wherever the "
            "answer changes, and the lower bound is false. Leave the copy out."
        )
    return question.margins(problem.targets, answer).rows[real] / values[real, None]


def check_margins(problem: Problem, question: Question) -> None:
    """Refuse, before any work, a question whose margins are too many to list."""
    check_size(
        f"The list of comparisons for {question!r}",
        question.ways_to_err(problem.n_targets),
        problem.dim,
    )

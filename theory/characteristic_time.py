"""The scale of the samples that any reliable method needs to answer a question."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from designs import Design, Floats, Ints, check_size
from designs.directions import Contrasts
from designs.statement import Statement
from designs.unrounded import fraction, is_rounded, rounded
from designs.watching import watchable
from theory.complexities import SMALLEST_GAP, Complexity, TieError, solve
from theory.gaps import against, contrasts
from theory.instance import Instance, linear_problem, linear_terms
from theory.problem import Problem
from theory.questions import BeatsControl, Best, Threshold, Top
from theory.questions.base import Answer, Question
from theory.statements import stated

MAX_ANSWERS = 1_000  # within eps of the best; each has a program of its own
_ROUGH_TOL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class CharacteristicTime(Design):
    """The design of T*.

    Attributes
    ----------
    answer : tuple of int
        The right answer that is the quickest to confirm. The certificate is for this one.
    is_limit : bool
        True for eps > 0, where T* bounds the mean samples over log(1/δ) only as δ falls to 0.
    """

    answer: Answer = field(kw_only=True)
    is_limit: bool = field(kw_only=True)

    def __repr__(self) -> str:
        return super().__repr__() + (" (a limit as δ → 0)" if self.is_limit else "")


@watchable
def characteristic_design(
    instance: Instance, question: Question, solver: str, tol: float
) -> CharacteristicTime:
    """See `linbai.characteristic_time`."""
    question = _checked(instance, question)
    statement, answers = _statement(instance, question), _right_answers(instance, question)
    designs: dict[Answer, Design] = {}
    for answer in answers:
        program = Complexity(
            statement, linear_problem(instance), margins(instance, question, answer)
        )
        least = min((design.value for design in designs.values()), default=None)
        if least is None or solve(program, "newton", max(tol, _ROUGH_TOL)).lower_bound < least:
            designs[answer] = solve(program, solver, tol)
    answer = min(designs, key=lambda answer: designs[answer].value)
    best = replace(designs[answer], lower_bound=min(own.lower_bound for own in designs.values()))
    return CharacteristicTime(**vars(best), answer=answer, is_limit=question.eps > 0)


def error_divergence(delta: float) -> float:
    """kl(δ, 1 − δ), which T* multiplies in the lower bound."""
    return (1 - 2 * delta) * math.log((1 - delta) / delta)


def has_one_answer(instance: Instance, question: Question) -> bool:
    """Whether the arms can settle the question, which has no tie."""
    try:
        question = _checked(instance, question)
        margins(instance, question, _right_answers(instance, question)[0])
    except ValueError:
        return False
    return True


def margins(instance: Instance, question: Question, answer: Answer) -> Contrasts:
    """Rows y such that a shift s of θ, in units of the noise, makes the answer wrong exactly when
    it has some y·s below −√2.
    """
    problem, eps = linear_problem(instance), question.eps
    members, signs, offsets, is_tied = _comparisons(instance, question.with_eps(0), answer)
    shifts = [offsets, *([eps] if isinstance(question, Best) else [])]
    values = signs * contrasts(*linear_terms(instance), members, *shifts)
    values = (
        values if isinstance(question, Best) else np.maximum(values, 0) + eps
    ) / instance.noise_unit
    if values.min() < SMALLEST_GAP or (is_tied and not eps):
        raise TieError(
            f"{question!r} has more than one right answer here, because of a tie, so no number of "
            "samples settles it."
        )
    if (
        isinstance(question, Top)
        and len(np.unique(problem.targets[[*answer]], axis=0)) < question.m
    ):
        raise TieError(
            f"Two of the top {question.m} have the same features, so they would tie wherever the "
            "answer changes, and the lower bound is false. Leave the copy out."
        )
    return Contrasts.of(problem.targets, members, signs * math.sqrt(2) / values)


def check_margins(problem: Problem, question: Question) -> None:
    """Refuse, before any work, a question whose margins are too many to list."""
    check_size(
        f"The list of comparisons for {question!r}",
        question.ways_to_err(problem.n_targets),
        problem.dim,
    )


def _checked(instance: Instance, question: Question) -> Question:
    problem = linear_problem(instance)
    question = question.posed(problem)
    question.check(problem)
    check_margins(problem, question)
    if question.is_a_test:
        raise ValueError(
            f"There is no characteristic time for {question!r}. Ask it of BeatsControl (--control)."
        )
    if question.eps and isinstance(question, Top) and question.m == 1:
        return Best(question.eps)
    if question.eps and not isinstance(question, Best | Threshold | BeatsControl):
        raise ValueError(
            f"The characteristic time of {question!r} needs eps = 0. With eps > 0 it is defined "
            "for the best, a threshold and a control."
        )
    return question


def _right_answers(instance: Instance, question: Question) -> list[Answer]:
    """Those that may be the quickest to confirm. Beside a dividing line, that is the exact one."""
    if not (question.eps and isinstance(question, Best)):
        return [question.answer(question.true_means(instance))]
    order = np.argsort(instance.gaps, kind="stable")
    members = against(instance.best, order)[:, ::-1]
    room = contrasts(*linear_terms(instance), members, question.eps)
    good = order[(room > SMALLEST_GAP * instance.noise_unit) | (order == instance.best)]
    if len(good) > MAX_ANSWERS:
        raise ValueError(
            f"{len(good):,} targets are within eps={question.eps:g} of the best, past the size "
            f"limit of {MAX_ANSWERS:,} for the characteristic time. Give a smaller eps."
        )
    return [(target,) for target in good.tolist()]


def _comparisons(
    instance: Instance, question: Question, answer: Answer
) -> tuple[Ints, Floats, Floats, bool]:
    """Each margin as sign·(its members' contrast + offset), and whether one is a tie."""
    # From the margins of the numbers i and i², each of which is ±a or a − b, read a and b.
    numbers = np.arange(1.0, instance.problem.n_targets + 1)
    rows, offsets = question.margins(
        np.c_[numbers, numbers**2, question.true_means(instance)], answer
    )
    real = rows[:, 0] != 0
    (lead, squares, means), offsets = rows[real].T, offsets[real]
    is_tied = (means + offsets).min() < SMALLEST_GAP * instance.noise_unit
    if question.relative:
        members, signs = np.c_[squares / lead + lead, squares / lead - lead] / 2, np.ones(len(lead))
    else:
        members, signs = np.abs(lead)[:, None], np.sign(lead)
    members = members.astype(np.int64) - 1
    if isinstance(question, BeatsControl):  # the control comes second, on either side
        signs = np.where(members[:, 0] == question.position, -1.0, 1.0)
        members = np.where(signs[:, None] < 0, members[:, ::-1], members)
    if isinstance(question, Threshold) and is_rounded(question.cut):
        return members, signs, rounded(np.full(len(lead), -fraction(question.cut))), is_tied
    return members, signs, signs * offsets, is_tied


def _statement(instance: Instance, question: Question) -> Statement:
    statement = stated("characteristic_time", instance, instance.dim, eps=question.eps)
    if isinstance(question, Best | Top):
        asked: dict[str, float] = {"top": getattr(question, "m", 1)}
    elif isinstance(question, Threshold):
        asked = {"level": question.cut}
    elif isinstance(question, BeatsControl):
        asked = {"control": question.position}
    else:
        return replace(statement, obstacle=f"The proof checker does not know {question!r}.")
    return replace(statement, instance={**statement.instance, **asked})

"""How an algorithm is to be run. Nothing outside this file reads an algorithm's attributes."""

import dataclasses
import inspect
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from theory import Best, Problem, Question, asked

# Settings that the protocol takes to be in the reward's units, beside any question.
_IN_REWARD_UNITS = ("eps", "prior_sd", "theta_bound")


@dataclass(frozen=True, kw_only=True)
class Conduct:
    """What ``algorithm.conduct()`` returns: what it sets out to answer, and how it must be run.

    An algorithm without that method is read through its attributes ``eps``, ``budget``,
    ``never_stops`` and ``resumes_from_data``, where it has them.

    Parameters
    ----------
    question : one of `linbai.questions`
        What it answers, and so what a simulation scores it by unless told otherwise.
    budget : int, optional
        The most pulls that it may make. This is enforced.
    spend : float, optional
        The most that its pulls may cost together, by ``context.costs``. This is enforced too.
    never_stops : bool
        It needs a horizon.
    resumes_from_data : bool
        It rebuilds its state from ``context.history``, so a live experiment need not replay it.
    budget_can_rise : bool
        It can go on to a larger ``budget`` in the middle of a live experiment.
    reuses_pilot : bool
        It resumes from data, and a live experiment may put a pilot first in ``context.history``.
    overruns_horizon : bool
        In a simulation, a batch that starts before the horizon is run in full.
    """

    question: Question = dataclasses.field(default_factory=Best)
    budget: int | None = None
    spend: float | None = None
    never_stops: bool = False
    resumes_from_data: bool = False
    budget_can_rise: bool = False
    reuses_pilot: bool = False
    overruns_horizon: bool = False

    def __post_init__(self) -> None:
        vars(self)["question"] = asked(self.question)

    @property
    def most_pulls(self) -> float:
        """The budget, or inf without one."""
        return self.budget or math.inf


def conduct_of(algorithm: Any) -> Conduct:
    """What the algorithm declares or, failing that, what its attributes say."""
    if isinstance(declared := declaration(algorithm, "conduct"), Conduct):
        return declared
    return Conduct(
        question=question_from_eps(algorithm),
        budget=getattr(algorithm, "budget", None),
        never_stops=bool(getattr(algorithm, "never_stops", False)),
        resumes_from_data=bool(getattr(algorithm, "resumes_from_data", False)),
    )


def declaration(algorithm: Any, method: str, *arguments: Any) -> Any:
    """What a method of the algorithm's class returns; None if it has none that takes these.

    A wrapper that forwards attributes does not speak for what it wraps.
    """
    declare = getattr(type(algorithm), method, None)
    if not inspect.isfunction(declare):
        return None
    try:
        inspect.signature(declare).bind(algorithm, *arguments)
    except TypeError:
        return None
    return declare(algorithm, *arguments)


def question_from_eps(algorithm: Any) -> Best:
    """The question of an algorithm that declares none: an attribute ``eps`` is its tolerance."""
    eps = getattr(algorithm, "eps", 0)
    return Best(float(eps) if isinstance(eps, Real) and 0 <= float(eps) < math.inf else 0.0)


def answering(algorithm: Any, question: Question) -> Any:
    """The algorithm set to this question, if it takes one and was given none; else as it is."""
    is_free = "question" in _field_names(algorithm) and algorithm.question is None
    if not is_free or isinstance(question, Best) or conduct_of(algorithm).question != Best():
        return algorithm
    return dataclasses.replace(algorithm, question=question)


def require_answer(algorithm: Any, question: Question, problem: Problem) -> None:
    """Refuse an algorithm that answers another question. Its eps may differ."""
    own = conduct_of(algorithm).question
    if type(own) is not type(question) or not own.posed(problem).asks_the_same(
        question.posed(problem)
    ):
        raise cannot_answer(type(algorithm), question, f"it answers {own!r}")


def cannot_answer(kind: type, question: Question, reason: str) -> ValueError:
    """The refusal of a question."""
    return ValueError(
        f"{kind.__name__} cannot answer {question!r}: {reason}. Static, TrackBudget and "
        "TrackConfidence are among those that can be given any question."
    )


def at_budget(algorithm: Any, budget: int, horizon: int | None) -> tuple[Any, int | None]:
    """The algorithm and horizon that stand for a budget: its own budget, or else the horizon.

    ``algorithm`` may be a class or function that takes the budget.
    """
    if isinstance(algorithm, type) or not hasattr(algorithm, "run"):
        algorithm = algorithm(budget) if callable(algorithm) else algorithm
    elif _has_budget(algorithm):
        algorithm = with_budget(algorithm, budget)
    return algorithm, horizon if _has_budget(algorithm) else min(budget, horizon or budget)


def at_delta(algorithm: Any, delta: float) -> Any:
    """The algorithm with this δ. It may be a class or function that takes δ."""
    is_maker = isinstance(algorithm, type) or not hasattr(algorithm, "run")
    if "delta" in _field_names(algorithm):
        return algorithm(delta=delta) if is_maker else dataclasses.replace(algorithm, delta=delta)
    if is_maker and callable(algorithm) and not dataclasses.is_dataclass(algorithm):
        return algorithm(delta)
    name = getattr(algorithm, "__name__", type(algorithm).__name__)
    raise ValueError(
        f"{name} has no setting delta, so it cannot be in a sweep over deltas. Leave it out, or "
        "give a function that takes δ and returns the algorithm."
    )


def with_budget(algorithm: Any, budget: int) -> Any:
    """A copy with this budget."""
    if "budget" not in _field_names(algorithm):
        raise ValueError(
            f"The budget of this {type(algorithm).__name__} cannot be varied. Make it a dataclass "
            "with a field budget, or give a function that takes the budget and returns the "
            "algorithm."
        )
    return dataclasses.replace(algorithm, budget=budget)


def in_unit(algorithm: Any, factor: float) -> Any:
    """The algorithm that should behave the same when every reward is multiplied by ``factor``."""
    scaled = {}
    for name in _field_names(algorithm):
        value = getattr(algorithm, name)
        if isinstance(value, Question):
            scaled[name] = value.in_unit(factor)
        elif name in _IN_REWARD_UNITS and value:
            scaled[name] = value * factor
    return dataclasses.replace(algorithm, **scaled) if scaled else algorithm


def _has_budget(algorithm: Any) -> bool:
    return hasattr(algorithm, "budget") or conduct_of(algorithm).budget is not None


def _field_names(algorithm: Any) -> list[str]:
    is_dataclass = dataclasses.is_dataclass(algorithm)
    return [field.name for field in dataclasses.fields(algorithm)] if is_dataclass else []

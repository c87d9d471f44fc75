"""A question from the options that name one, and those options from a question."""

from contextlib import suppress
from typing import Any

from theory.problem import Problem
from theory.questions import BeatsControl, Improves, Threshold, Top
from theory.questions.base import Question

# Each flag, its question, and the field that it fills.
_FLAGS = {
    "top": (Top, "m"),
    "threshold": (Threshold, "level"),
    "control": (BeatsControl, "control"),
}


def from_options(eps: float | None, lift: str | None = None, **given: Any) -> Question | None:
    """The question of ``top``, ``threshold`` or ``control``; None if none is given."""
    named = {flag: value for flag, value in given.items() if value is not None}
    if len(named) > 1:
        listed = " and ".join(f"--{flag}" for flag in named)
        raise ValueError(f"Ask one question at a time: {listed} cannot be given together.")
    if lift is not None:
        if eps is not None or "control" not in named:
            raise ValueError("--lift needs --control, and takes the place of --eps.")
        with suppress(ValueError):
            return Improves(named["control"], float(lift))
        return Improves(named["control"], lift)
    return next((_FLAGS[flag][0](value, eps or 0.0) for flag, value in named.items()), None)


def as_options(question: Question, labels: tuple[str, ...]) -> dict[str, str]:
    """The flag and value that ask this question, apart from its eps; none for the best."""
    for flag, (kind, name) in _FLAGS.items():
        if isinstance(question, kind):
            value = getattr(question, name)
            is_index = kind is BeatsControl and isinstance(value, int)
            return {flag: labels[value] if is_index else str(value)}
    return {}


def tolerance_option(question: Question) -> dict[str, str]:
    """The flag and value that give its eps."""
    return {"lift" if isinstance(question, Improves) else "eps": str(question.eps)}


def check_rate_units(problem: Problem, question: Question) -> None:
    """Refuse an eps or a level that was surely meant as a percentage."""
    if problem.family == "binomial":
        for name in question.reward_fields:
            if not 0 <= (value := getattr(question, name)) < 1:
                raise ValueError(
                    f"With family='binomial', {name} is a rate from 0 to 1, so it cannot be "
                    f"{value:g}. Write 3% as 0.03."
                )

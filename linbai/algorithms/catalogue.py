"""The built-in algorithms by name: whatever `linbai.algorithms` exports."""

import inspect
from typing import Any

from linbai import algorithms
from linbai.protocol.conduct import cannot_answer
from linbai.support.checks import checked_confidence
from theory import Question

_USUAL_CONFIDENCE = 0.95


def built_in_named(name: str) -> Any:
    """The class with exactly this name, or None. No other is loaded."""
    member = getattr(algorithms, name) if name in algorithms.__all__ else None
    return member if hasattr(member, "run") else None


def named(name: str) -> Any:
    """The class with this name, whatever its letter case, hyphens and underscores."""
    spelt = {own.lower(): own for own in algorithms.__all__}
    kind = built_in_named(spelt.get(name.lower().replace("-", "").replace("_", ""), ""))
    if kind is None:
        known = ", ".join(filter(built_in_named, algorithms.__all__))
        raise ValueError(f"There is no algorithm {name!r}. They are: {known}.")
    return kind


def build(
    kind: Any,
    positional: list[Any],
    settings: dict[str, Any],
    *,
    budget: int | None = None,
    confidence: float | None = None,
    eps: float | None = None,
    question: Question | None = None,
    all_needed: bool = False,
    **flags: Any,
) -> Any:
    """An algorithm from its own arguments, and from the shared ones for any setting left out.

    With ``all_needed``, a shared argument that it cannot use is refused. ``flags`` are settings
    by their own names, such as ``batch_size``.
    """
    names = list(inspect.signature(kind).parameters)
    level = checked_confidence(_USUAL_CONFIDENCE if confidence is None else confidence)
    if question is not None:
        if "question" not in names:
            raise cannot_answer(kind, question, "it finds only the best")
        eps, settings = None, {"question": question} | settings  # which holds the eps
    for name in flags:
        if name not in names:
            raise ValueError(
                f"{kind.__name__} has no use for --{name.replace('_', '-')}. Leave it out."
            )
    settings = flags | settings
    shared = {"budget": budget, "delta": round(1 - level, 15), "eps": eps}
    filled = {
        name: shared[name] for name in names[len(positional) :] if shared.get(name) is not None
    }
    if names[0] == "budget" and not positional and "budget" not in filled | settings:
        raise ValueError(f"{kind.__name__} needs a budget: give --budget.")
    try:
        algorithm = kind(*positional, **filled | settings)
    except TypeError as error:
        raise ValueError(
            f"{str(error).replace('.__init__()', '')}. Its settings are {', '.join(names)}."
        ) from None
    if all_needed:
        given = {"budget": budget, "confidence": confidence, "eps": eps}
        for (option, value), name in zip(given.items(), shared, strict=True):
            if value is not None and name not in names:
                raise ValueError(f"{kind.__name__} has no use for --{option}. Leave it out.")
        if budget is not None and algorithm.conduct().budget != budget:
            raise ValueError(f"--budget {budget} contradicts {algorithm!r}. Give the budget once.")
    return algorithm

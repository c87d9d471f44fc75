"""A study with limits: the same table and formula, read once for each outcome."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from designs import as_scale
from linbai.formulas.parser import split_sides
from linbai.studies.choices import adding
from linbai.studies.command import as_option
from linbai.studies.limits import Limit, parsed_limits
from linbai.studies.study import Limited, Study, averages_of, read_by, reading_of, runs_of
from linbai.support.checks import StudyWarning, warn_of
from linbai.support.text import listed
from linbai.tables.cells import key, quoted

_BY_OUTCOME = ("family", "out_of", "noise_sd")
_LARGEST_PLAIN_SHARE = 0.05  # beside a limit in per cent, a larger one was likely meant in points


def study_with_limits(read: Callable[..., Study], given: dict[str, Any]) -> Study:
    """``given`` has `from_table`'s arguments, and ``read`` takes them without any limit."""
    limits = _with_tolerances(parsed_limits(given.pop("require") or ()), given.pop("require_eps"))
    own = {name: _by_outcome(given[name]) for name in _BY_OUTCOME}
    left, right = split_sides(given["formula"])
    names = [left.strip().strip("`"), *(limit.outcome for limit in limits)]
    for name, values in own.items():
        _refuse_strangers(name, values or {}, names)

    others = names[1:]
    if "." in right.split():  # which must not take one outcome's denominator as another's setting
        others += [name for name in (own["out_of"] or {}).values() if isinstance(name, str)]

    def options(outcome: str) -> dict[str, Any]:
        return given | {name: at.get(key(outcome)) for name, at in own.items() if at is not None}

    with warnings.catch_warnings(action="ignore", category=StudyWarning):  # given below, together
        _refuse_settings(limits, right)
        main = read(**options(names[0]) | {"_others": others})
        parts = []
        for limit in limits:
            is_named = main.has_outcomes
            changed = {
                "formula": f"{quoted(limit.outcome) if is_named else ''} ~{right}",
                "goal": "max" if limit.sign > 0 else "min",
                "noise": None,
                "_others": [*averages_of(main).model.outcomes, *others],
            }
            changed |= {} if own["noise_sd"] else {"noise_sd": None}
            with adding(_hint(limit, given)):
                parts.append(_checked(limit, read(**options(limit.outcome) | changed), main))
                if given["out_of"] and own["out_of"] is None:
                    _require_a_rate(*parts[-1])
    study = replace(read_by(main, *_command(main, parts, own)), _limits=tuple(parts))
    warn_of(study.warnings)
    return study


def _by_outcome(given: Any) -> dict[str, Any] | None:
    """From a mapping, or from text such as "orders=binomial, refunds=poisson"; else None."""
    if isinstance(given, str) and "=" in given:
        pairs = (part.rpartition("=")[::2] for part in given.split(","))
        given = {name.strip().strip("`"): _typed(value.strip()) for name, value in pairs}
    return {key(name): own for name, own in given.items()} if isinstance(given, Mapping) else None


def _typed(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return None if text.casefold() in ("", "none") else text


def _refuse_strangers(option: str, values: Mapping[str, Any], outcomes: list[str]) -> None:
    for name in values.keys() - set(map(key, outcomes)):
        raise ValueError(
            f"{option} (--{option.replace('_', '-')}) names {name!r}, which is none of these "
            f"outcomes: {listed(list(filter(None, outcomes)))}."
        )


def _refuse_settings(limits: list[Limit], right: str) -> None:
    for limit in limits:
        if (
            re.search(rf"(?<![\w.]){re.escape(limit.outcome)}(?![\w.(])", right)
            and "." not in right.split()
        ):
            raise ValueError(
                f"{limit.outcome!r} is in the formula, so it is a setting, and require (--require) "
                "is for outcomes. To rule settings out, give forbid (--forbid)."
            )


def _require_a_rate(limit: Limit, study: Study) -> None:
    """Of an outcome that was divided by the main one's trials, though nobody said so."""
    if not (study.problem.family or (study.trials_per_run and abs(limit.level) <= 1)):
        raise ValueError(
            f"It is unclear whether {limit.outcome} is a total over "
            f"{reading_of(study).denominator}, or an average already. Name in out_of just the "
            "outcomes that are totals."
        )


def _with_tolerances(limits: list[Limit], given: Any) -> list[Limit]:
    names = list(dict.fromkeys(limit.outcome for limit in limits))
    if not limits:
        raise ValueError("require_eps (--require-eps) is for limits, so give require (--require).")
    if given is None:
        return limits
    if (tolerances := _by_outcome(given)) is None:
        if len(names) > 1:
            raise ValueError(
                "With limits on several outcomes, require_eps (--require-eps) must name each, as "
                f"in {names[0]}=0.1."
            )
        tolerances = {key(names[0]): _typed(given) if isinstance(given, str) else given}
    _refuse_strangers("require_eps", tolerances, names)
    return [_with_tolerance(limit, tolerances.get(key(limit.outcome), 0)) for limit in limits]


def _with_tolerance(limit: Limit, given: Any) -> Limit:
    """Text such as "0.1%" is so many percentage points, as a level is."""
    if isinstance(given, str) and isinstance(points := _typed(given.strip().rstrip("%")), float):
        if given.strip().endswith("%"):
            eps = as_scale("require_eps", points, or_zero=True) / 100
            return limit._replace(eps=eps, is_percentage=True)
        given = points
    eps = as_scale("require_eps", given, or_zero=True)
    if limit.is_percentage and eps and eps >= min(_LARGEST_PLAIN_SHARE, abs(limit.level) / 2):
        raise ValueError(
            f"The limit on {limit.outcome} is in per cent, and a tolerance of {eps:g} could mean "
            f"{eps:g}% or {100 * eps:g}%. Give require_eps (--require-eps) with its % sign."
        )
    return limit._replace(eps=eps)


def _hint(limit: Limit, given: dict[str, Any]) -> str:
    """For a refusal while a limit's outcome is read."""
    shared = [name for name in ("family", "out_of") if given[name] and not _by_outcome(given[name])]
    words = f"This is for the limit {limit}."
    if given["noise_sd"] is not None and not _by_outcome(given["noise_sd"]):
        words += f" One noise_sd is for the main outcome, so name its own: {limit.outcome}=SD."
    if shared:
        flags = " ".join(f"--{name.replace('_', '-')} 'OUTCOME={given[name]}'" for name in shared)
        words += (
            f" It shares {' and '.join(shared)} with the main outcome. To part them, name each "
            f"outcome's own, as in {flags}."
        )
    return words


def _checked(limit: Limit, own: Study, main: Study) -> Limited:
    if main.has_outcomes and not own.has_outcomes:
        raise ValueError(f"The table has no outcomes in a column {limit.outcome!r}.")
    if (own.problem.labels, own.problem.arm_labels) != (
        main.problem.labels,
        main.problem.arm_labels,
    ):
        raise ValueError("Its blanks leave other settings to choose among than the main outcome's.")
    if key(limit.outcome) in map(key, averages_of(main).model.outcomes):
        raise ValueError(
            "That is the main outcome. For a level on it, ask Threshold (--threshold)."
        )
    if limit.is_percentage and not own.trials_per_run:
        means = own.sign * runs_of(own).means if own.has_outcomes else np.array([np.inf])
        if reading_of(own).plain_shares or np.abs(means).max() > 1:
            raise ValueError(
                f"The column {limit.outcome!r} is not written in per cent, so write its limit and "
                "its tolerance as that column would have them, with no % sign."
            )
    return Limited(limit, own)


def _command(main: Study, parts: list[Limited], own: dict[str, Any]) -> list[str]:
    """The main outcome's words, with the limits, and each outcome's own options."""
    words = list(reading_of(main).command)
    if not words:
        return []
    for name, values in own.items():
        if values is not None:
            if (flag := as_option(name, "")[0]) in words:
                del words[words.index(flag) : words.index(flag) + 2]
            words += as_option(name, ",".join(f"{at}={value}" for at, value in values.items()))
    for limit, _ in parts:
        words += as_option("require", limit._replace(outcome=quoted(limit.outcome)))
    for outcome, eps in {limit.outcome: limit.eps for limit, _ in parts if limit.eps}.items():
        words += as_option("require_eps", f"{outcome}={eps}")
    return words

"""What one example shows about a statement."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from designs import Interval

TOLERANCE = 1e-5  # ten times the solver's, so that two brackets on one number agree within it


class Verdict(StrEnum):
    """Each equals its plain string. They are listed from the one that overrules all others."""

    VIOLATED = "violated"
    ERROR = "error"
    HOLDS = "holds"
    INCONCLUSIVE = "inconclusive"
    VACUOUS = "vacuous"
    NOT_APPLICABLE = "not applicable"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Evidence:
    """A verdict, the ratio of the smaller side to the larger where there is one, and why."""

    verdict: Verdict
    ratio: float | None = None
    detail: str = ""


@dataclass(frozen=True)
class Inequality:
    """``smaller`` ≤ ``larger``, or < if ``strict``. Each is a number, a Design or an Interval."""

    smaller: Any
    larger: Any
    name: str = ""
    strict: bool = False

    def judge(self) -> Evidence:
        """Only brackets that are apart by more than the tolerance make a violation."""
        smaller, larger = Interval.of(self.smaller), Interval.of(self.larger)
        if any(map(math.isnan, (smaller.low, smaller.high, larger.low, larger.high))):
            raise ValueError(f"A side of the inequality is NaN: {smaller} against {larger}.")
        detail = f"{self.name}{': ' if self.name else ''}{smaller} against {larger}"
        if larger.low == math.inf or smaller.high == -math.inf:
            return Evidence(Verdict.VACUOUS, None, detail)
        slack = TOLERANCE * abs(larger.high) if math.isfinite(larger.high) else 0.0
        if smaller.low > larger.high + slack:
            verdict = Verdict.VIOLATED
        elif smaller.high < larger.low or (not self.strict and smaller.high <= larger.low + slack):
            verdict = Verdict.HOLDS
        else:
            verdict = Verdict.INCONCLUSIVE
        ratio = smaller.centre / larger.centre if larger.centre > 0 else None
        return Evidence(verdict, ratio, detail)


def equal(left: Any, right: Any, name: str = "") -> list[Inequality]:
    """An equation as its two inequalities."""
    return [Inequality(left, right, name), Inequality(right, left, name)]


def all_of(parts: Iterable[Inequality]) -> Evidence:
    """A statement with several parts holds only if none fails or is in doubt."""
    found = [part.judge() for part in parts]
    if not found:
        return Evidence(Verdict.VACUOUS, None, "it says nothing about this instance")
    order = [Verdict.VIOLATED, Verdict.INCONCLUSIVE, Verdict.HOLDS, Verdict.VACUOUS]
    worst = min(found, key=lambda part: (order.index(part.verdict), -(part.ratio or 0)))
    ratios = [part.ratio for part in found if part.ratio is not None]
    return replace(worst, ratio=max(ratios, default=None))

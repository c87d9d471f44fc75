"""What one example shows about a statement."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from designs import Interval, Proof

TOLERANCE = 1e-5  # ten times the solver's, so that two brackets on one number agree within it


class Verdict(StrEnum):
    """Each equals its plain string. They are listed from the one that overrules all others."""

    VIOLATED = "violated"
    ERROR = "error"
    HOLDS = "holds"
    EQUAL = "equal to within the bracket"  # only an exact check tells this from holding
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
    proofs: tuple[Proof, ...] = ()


@dataclass(frozen=True)
class Inequality:
    """``smaller`` ≤ ``larger``, or < if ``strict``. Each is a number, a Design or an Interval."""

    smaller: Any
    larger: Any
    name: str = ""
    strict: bool = False

    def judge(self, *, exact: bool = False) -> Evidence:
        """A violation needs brackets that are apart: if not exact, by more than the tolerance."""
        smaller, larger = Interval.of(self.smaller), Interval.of(self.larger)
        if any(map(math.isnan, (smaller.low, smaller.high, larger.low, larger.high))):
            raise ValueError(f"A side of the inequality is NaN: {smaller} against {larger}.")
        detail = f"{self.name}{': ' if self.name else ''}{_against(smaller, larger)}"
        if larger.low == math.inf or smaller.high == -math.inf:
            return Evidence(Verdict.VACUOUS, None, detail)
        slack = TOLERANCE * abs(larger.high) if math.isfinite(larger.high) else 0.0
        (low, high), (least, most) = smaller.ends, larger.ends
        if (low > most or (self.strict and low == most)) if exact else low > most + slack:
            verdict = Verdict.VIOLATED
        elif high < least or (high == least and not self.strict):
            verdict = Verdict.HOLDS
        elif high <= least + slack and not self.strict:
            verdict = Verdict.EQUAL if exact else Verdict.HOLDS
        else:
            verdict = Verdict.INCONCLUSIVE
        ratio = smaller.centre / larger.centre if larger.centre > 0 else None
        return Evidence(verdict, ratio, detail)


def _against(smaller: Interval, larger: Interval) -> str:
    """With more digits where the usual ones would not tell the two apart."""
    if str(smaller) != str(larger) or smaller == larger:
        return f"{smaller} against {larger}"
    return " against ".join(f"[{side.low:.15g}, {side.high:.15g}]" for side in (smaller, larger))


def equal(left: Any, right: Any, name: str = "") -> list[Inequality]:
    """An equation as its two inequalities."""
    return [Inequality(left, right, name), Inequality(right, left, name)]


def all_of(parts: Iterable[Inequality], *, exact: bool = False) -> Evidence:
    """A statement with several parts holds only if none fails or is in doubt."""
    found = [part.judge(exact=exact) for part in parts]
    if not found:
        return Evidence(Verdict.VACUOUS, None, "it says nothing about this instance")
    order = [Verdict.VIOLATED, Verdict.INCONCLUSIVE, Verdict.EQUAL, Verdict.HOLDS, Verdict.VACUOUS]
    worst = min(found, key=lambda part: (order.index(part.verdict), -(part.ratio or 0)))
    ratios = [part.ratio for part in found if part.ratio is not None]
    return replace(worst, ratio=max(ratios, default=None))

"""Limits on other outcomes, as people write them. The text is parsed, and never evaluated."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from linbai.support.text import number
from theory import Question
from theory.questions import BeatsControl, Best, Threshold, Top

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LEVEL = re.compile(rf"(?P<level>[-+]?{_NUMBER})\s*(?P<percent>%)?")
_CONTROL = re.compile(rf"control\s*(?:(?P<side>[-+])\s*(?P<offset>{_NUMBER}))?", re.IGNORECASE)
_ORDER = re.compile(r"(<=|>=|≤|≥|<|>)(?![^`]*`(?:[^`]*`[^`]*`)*[^`]*$)")  # outside backticks
_BETWEEN = re.compile(r"[;&]+|,(?!\d)|\sand\s")


class Limit(NamedTuple):
    """An ``outcome``'s mean must be at most ``level``, or with a ``sign`` of 1 at least that.

    If it ``is_relative``, the level is added to the control's mean. A mean within ``eps`` of the
    level may go either way.
    """

    outcome: str
    sign: int
    level: float
    is_relative: bool = False
    eps: float = 0.0
    is_percentage: bool = False  # as it was written

    def __str__(self) -> str:
        level = f"{self.level:.10g}"
        if self.is_relative:
            level = f"control {'-' if self.level < 0 else '+'} {abs(self.level):.10g}"
        return f"{self.outcome} {'>=' if self.sign > 0 else '<='} {level.removesuffix(' + 0')}"

    def describe(self) -> str:
        """With its tolerance."""
        return f"{self}{f' (to within {number(self.eps)})' if self.eps else ''}"

    def question(self, main: Question) -> Question:
        """That whose distances, less the `allowance`, are how far each target is past the limit."""
        if not self.is_relative:
            return Threshold(self.level, self.eps)
        if not isinstance(main, BeatsControl):
            raise ValueError(
                f"The limit {self} needs a control. Name it in the question: Improves(control, "
                "lift) or BeatsControl(control) (--control)."
            )
        return BeatsControl(main.control, self.eps)

    @property
    def allowance(self) -> float:
        """How far behind that question's reference a target may be."""
        return -self.sign * self.level if self.is_relative else 0.0


def parsed_limits(require: object) -> list[Limit]:
    """From one text or several. A text may hold several limits, or a range such as 6 < ph < 8."""
    texts = [require] if isinstance(require, str) or not isinstance(require, Iterable) else require
    limits: list[Limit] = []
    for text in texts:
        parts = _BETWEEN.split(text) if isinstance(text, str) else []
        found = [own for part in parts for own in _limits(part)] if parts else [None]
        if None in found and isinstance(text, str):  # a column's name may hold a comma or "and"
            found = list(_limits(text))
        if None in found:
            raise ValueError(
                f"require (--require) cannot read {text!r:.200}. Write a column, <= or >=, and a "
                "number or the control, as in 'impurity <= 2'. For 0.2 percentage points above the "
                "control's rate, write 'refunds <= control + 0.002'."
            )
        limits += filter(None, found)
    return list(dict.fromkeys(limits))


def _limits(text: str) -> Iterator[Limit | None]:
    """None for what cannot be read."""
    words = [word.strip() for word in _ORDER.split(text)] if len(text) < 1000 else []
    if len(words) not in (3, 5):
        yield None
        return
    for left, order, right in zip(words[::2], words[1::2], words[2::2], strict=False):
        sign = 1 if order[0] in ">≥" else -1
        yield _limit(left, sign, right) or _limit(right, -sign, left)


def _limit(name: str, sign: int, level: str) -> Limit | None:
    if not name.strip("`") or _LEVEL.fullmatch(name) or _CONTROL.fullmatch(name):
        return None
    if found := _CONTROL.fullmatch(level):
        limit = Limit(
            name.strip("`"), sign, float(f"{found['side'] or ''}{found['offset'] or 0}"), True
        )
    elif found := _LEVEL.fullmatch(level):
        value = float(found["level"]) / (100 if found["percent"] else 1)
        limit = Limit(name.strip("`"), sign, value, is_percentage=bool(found["percent"]))
    else:
        return None
    return limit if math.isfinite(limit.level) else None


def places(question: Question) -> int:
    """How many targets an answer has, for the best or the top few, if so many meet the limits."""
    return question.m if isinstance(question, Top) else 1


def each_confidence(confidence: float, question: Question, limits: int) -> float:
    """That of each outcome, which share the risk equally. Some questions take no limits."""
    if limits and not isinstance(question, Best | Top | Threshold | BeatsControl):
        raise ValueError(
            "require (--require) goes with the best, the top few, a level or a control, and not "
            f"{question!r}."
        )
    return 1 - (1 - confidence) / (limits + 1) if limits else confidence

"""An analysis in words."""

import math

import pandas as pd

from linbai.support.text import number, percent
from theory import BeatsControl, Best, Question
from theory.questions.dividing import Dividing

_MOST_NAMED = 3


def answer(
    question: Question, rows: pd.DataFrame, confidence: float, *, settled: bool, credible: bool
) -> str:
    """One sentence, from the table with the best first."""
    rows = rows[rows["verdict"] != "excluded"]
    if isinstance(question, Dividing):
        found = _on_which_side(question, rows)
    else:
        found = _among_the_best(question, rows, settled)
    kind = "posterior probability" if credible else "confidence"
    return f"With {percent(confidence)} {kind}, {found}."


def legend(question: Question, confidence: float) -> str:
    """What the table shows."""
    reference, eps = question.describe_reference(), number(question.eps)
    shown = f"to be at most {eps} behind {reference}" if question.eps else "to belong in it"
    is_best = not isinstance(question, Dividing) and getattr(question, "m", 1) == 1
    narrowly = (
        " One that is ruled out is beaten, though perhaps by next to nothing." if is_best else ""
    )
    return (
        f"Each difference is from {reference}. A contender may belong in the answer, and one that "
        f"is confirmed is shown {shown}.{narrowly} The intervals and verdicts are all right "
        f"together with probability at least {percent(confidence)}."
    )


def interval(low: float, high: float) -> str:
    """Its two ends."""
    if math.isinf(low) or math.isinf(high):
        ends = [f"{word} {number(end, 3)}" for word, end in [("at least", low), ("at most", high)]]
        return ends[math.isinf(low)] if 0 < min(abs(low), abs(high)) < math.inf else "unknown"
    return f"{number(low, 3)} to {number(high, 3)}" if low < high else number(low, 3)


def _among_the_best(question: Question, rows: pd.DataFrame, settled: bool) -> str:
    contenders, confirmed = rows[rows["contender"]], rows[rows["confirmed"]]
    size, eps = getattr(question, "m", 1), number(question.eps)
    place = "the best" if isinstance(question, Best) or size == 1 else f"among the best {size:,}"
    if settled and len(contenders) == size:
        among = f"of the {len(rows):,} settings"
        if size == 1:
            return f"{_named(contenders)} is the best {among}"
        return f"the best {size:,} {among} are known{_after_colon(contenders)}"
    may = f"{len(contenders):,} of the {len(rows):,} settings may be {place}"
    if not len(confirmed):
        leads = math.isfinite(rows["difference"].iloc[0]) and rows["contender"].iloc[0]
        return f"{may}, led by {rows['setting'].iloc[0]}" if leads else may
    shown = f"at most {eps} behind {question.describe_reference()}" if question.eps else "so"
    return f"{may}, and {_count(confirmed)} shown to be {shown}{_after_colon(confirmed)}"


def _on_which_side(question: Dividing, rows: pd.DataFrame) -> str:
    total = len(rows) - isinstance(question, BeatsControl)
    sure, possible = int(rows["confirmed"].sum()), int(rows["contender"].sum())
    side = question.describe_side("is" if sure == 1 else "are")
    if not possible:
        return f"none of the {total:,} settings {question.describe_side()}"
    slack = f" or {'falls' if sure == 1 else 'fall'} short by at most {number(question.eps)}"
    if not sure:
        side = question.describe_side("be")
        return f"{possible:,} of the {total:,} settings may {side}, but none is confirmed"
    rest = f", {possible - sure:,} more may" if possible > sure else ""
    out = f", and {total - possible:,} {'is' if total - possible == 1 else 'are'} ruled out"
    found = f"{sure:,} of the {total:,} settings {side}{slack if question.eps else ''}"
    names = f" ({_named(rows[rows['confirmed']])})" if sure <= _MOST_NAMED else ""
    return f"{found}{names}{rest}{out if total > possible else ''}"


def _count(rows: pd.DataFrame) -> str:
    return f"{len(rows):,} {'is' if len(rows) == 1 else 'are'}"


def _named(rows: pd.DataFrame) -> str:
    return "; ".join(rows["setting"])


def _after_colon(rows: pd.DataFrame) -> str:
    return f": {_named(rows)}" if len(rows) <= _MOST_NAMED else ""

"""An analysis in words."""

import math
from collections.abc import Sequence

import pandas as pd

from linbai.studies.lifts import is_transformed
from linbai.studies.limits import Limit, places
from linbai.support.text import in_words, number, percent
from theory import BeatsControl, Best, Question
from theory.questions import Improves
from theory.questions.dividing import Dividing

TOO_CLOSE, FAILS = "too close to call", "fails a limit"

_MOST_NAMED = 3
_CLEAR = 4  # standard errors


def answer(
    question: Question,
    rows: pd.DataFrame,
    confidence: float,
    *,
    settled: bool,
    credible: bool,
    limits: Sequence[Limit],
    outcome: str,
) -> str:
    """One sentence, from the table with the best first."""
    rows = rows[rows["verdict"] != "excluded"]
    if isinstance(question, Improves):
        found = _shipped(question, rows, outcome, has_limits=bool(limits))
    elif isinstance(question, Dividing):
        found = _on_which_side(question, rows)
    else:
        found = _among_the_best(question, rows, settled)
    if limits:
        found = _within(limits, question, rows, found, settled)
    kind = "posterior probability" if credible else "confidence"
    return f"With {percent(confidence)} {kind}, {found}."


def reference(question: Question, has_limits: bool) -> str:
    """What the differences are from."""
    within = " that meets the limits" * (has_limits and not isinstance(question, Dividing))
    return f"Each difference is from {question.describe_reference()}{within}."


def legend(question: Question, confidence: float, has_limits: bool, is_credible: bool) -> str:
    """What the table shows."""
    opening = f"{reference(question, has_limits)} A contender may belong in the answer"
    if is_credible:
        return (
            f"{opening}. The intervals and verdicts are what the model believes, with "
            f"{percent(confidence)} posterior probability, and are no guarantee."
        )
    eps = number(question.eps)
    shown = (
        f"to be at most {eps} behind {question.describe_reference()}"
        if question.eps
        else "to belong in it"
    )
    if question.is_a_test:
        shown = f"to beat the control. One that is ruled out gains less than {eps}"
    elif question.eps and isinstance(question, Dividing):
        shown += f". One that is {TOO_CLOSE} is estimated to be within {eps} of it"
    is_best = not isinstance(question, Dividing) and getattr(question, "m", 1) == 1
    narrowly = (
        " One that is ruled out is beaten, though perhaps by next to nothing." if is_best else ""
    )
    return (
        f"{opening}, and one that is confirmed is shown {shown}.{narrowly} The intervals and "
        f"verdicts are all right together with probability at least {percent(confidence)}."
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
    if settled and len(contenders) == size == len(confirmed):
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
    total, is_close = len(rows) - isinstance(question, BeatsControl), rows["verdict"] == TOO_CLOSE
    close, rows = rows[is_close], rows[~is_close]
    sure, possible = int(rows["confirmed"].sum()), int(rows["contender"].sum())
    side, level = question.describe_side("is" if sure == 1 else "are"), ""
    if len(close):
        level = f"; {_count(close)} {TOO_CLOSE}{_in_brackets(close)}"
    if not possible:
        verb = f"is shown to {question.describe_side('be')}" if level else question.describe_side()
        return f"none of the {total:,} settings {verb}{level}"
    slack = f" or {'falls' if sure == 1 else 'fall'} short by at most {number(question.eps)}"
    if not sure:
        side = question.describe_side("be")
        return f"{possible:,} of the {total:,} settings may {side}, but none is confirmed{level}"
    rest, left = (
        f", {possible - sure:,} more may" if possible > sure else "",
        total - possible - len(close),
    )
    out = f", and {left:,} {'is' if left == 1 else 'are'} ruled out" if left else ""
    found = f"{sure:,} of the {total:,} settings {side}{slack if question.eps else ''}"
    return f"{found}{_in_brackets(rows[rows['confirmed']])}{rest}{out}{level}"


def _within(
    limits: Sequence[Limit], question: Question, rows: pd.DataFrame, found: str, settled: bool
) -> str:
    named, rivals = (
        in_words([limit.describe() for limit in limits]),
        rows[rows["verdict"] != "control"],
    )
    confirmed = rows[rows["confirmed"]]
    is_short = settled and not isinstance(question, Dividing) and len(confirmed) < places(question)
    if (rivals["verdict"] == FAILS).all():
        but = " but the control" if len(rivals) < len(rows) else ""
        return f"no setting{but} meets the limits: {in_words(list(map(str, limits)))}"
    if is_short and len(confirmed):
        spare = (
            "" if (rows["confirmed"] | (rows["verdict"] == FAILS)).all() else " with room to spare"
        )
        return (
            f"only {_count(confirmed)} shown to have {named}{_in_brackets(confirmed)}, and no "
            f"other setting has that{spare}"
        )
    if is_short:
        return f"no setting meets the limits with their tolerance to spare: {named}"
    return f"counting only settings with {named}, {found}"


def _shipped(question: Improves, rows: pd.DataFrame, outcome: str, *, has_limits: bool) -> str:
    """The winners, each with its gain as a percentage too, and whether any other could yet win."""
    won, control = rows[rows["confirmed"]], rows[rows["verdict"] == "control"].iloc[0]
    base = control["estimate"]
    left = int(rows["contender"].sum()) - len(won)
    # A percentage means nothing of a logarithm, or of a mean that may be near 0.
    if is_transformed(outcome) or not base > _CLEAR * control["standard_error"]:
        base = 0
    by = f" by {number(question.eps)}" if question.eps else ""
    by += f" ({number(100 * question.eps / base, 3)}%)" if question.eps and base > 0 else ""
    rest = f"{left:,} {'more ' if len(won) else ''}may yet beat it{by}"
    if not left:
        rest = f"{'no other' if len(won) else 'none'} beats it{by}"
    if not len(won):
        also = " and to meet the limits" if has_limits else ""  # either may be what is in doubt
        both = "both " if has_limits else ""
        return f"no setting is shown {both}to {question.describe_side('be')}{also}, and {rest}"
    gains = [
        f"{label}, by an estimated {number(abs(gain), 3)}"
        + (f" or {number(100 * abs(gain) / base, 3)}%" if base > 0 else "")
        for label, gain in zip(won["setting"], won["difference"], strict=True)
    ]
    names = f" ({'; '.join(gains)})" if len(won) <= _MOST_NAMED else ""
    side = question.describe_side("is" if len(won) == 1 else "are")
    words = f"{len(won):,} of the {len(rows) - 1:,} settings {side}{names}"
    return words if len(won) == len(rows) - 1 else f"{words}, and {rest}"


def _in_brackets(rows: pd.DataFrame) -> str:
    return f" ({_named(rows)})" if len(rows) <= _MOST_NAMED else ""


def _count(rows: pd.DataFrame) -> str:
    return f"{len(rows):,} {'is' if len(rows) == 1 else 'are'}"


def _named(rows: pd.DataFrame) -> str:
    return "; ".join(rows["setting"])


def _after_colon(rows: pd.DataFrame) -> str:
    return f": {_named(rows)}" if len(rows) <= _MOST_NAMED else ""

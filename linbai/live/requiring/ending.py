"""Why a search for a confidence within limits has stopped."""

import numpy as np

from linbai.live.remaining import remaining_of
from linbai.live.requiring.margins import outcomes_of
from linbai.live.requiring.racing import open_claims
from linbai.live.state import State
from linbai.studies.limits import places
from linbai.support.text import in_words, number, percent
from theory.questions.dividing import Dividing


def ending_within_limits(state: State) -> tuple[str, bool, float | None]:
    """The reason, whether the promise is met, and the eps that it covers."""
    header, question = state.header, state.header.posed_question
    answer = (state.upcoming and state.upcoming.answer) or ()
    opening = (
        f"counting only settings with {in_words([own.describe() for own, _ in header.limits])}"
    )
    claim, level = question.describe(number(question.eps)), percent(header.confidence or 0.95)
    own = tuple(np.searchsorted(remaining_of(state).targets, answer).tolist())
    if header.item_order and open_claims(outcomes_of(state), own).ahead.size:
        reason = (
            f"Stopped: {opening}, the {len(header.item_order):,} items ran out before the answer "
            f"was shown to be {claim} with {level} confidence. That needs more items, or a larger "
            "eps or require_eps."
        )
        return reason, False, None
    claim = f"the answer is shown to be {claim}"
    if not isinstance(question, Dividing) and len(answer) < places(question):
        claim = f"it is shown that there is no {'other ' if answer else ''}setting to choose"
    return f"Stopped: {opening}, {claim}, with {level} confidence.", True, question.eps

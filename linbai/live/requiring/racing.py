"""A confidence on shared items, within limits. The proof is in docs/mathematics/find-best.md."""

from collections.abc import Sequence

import numpy as np

from designs import Ints
from linbai.algorithms.ours.paired_race import next_items
from linbai.algorithms.ours.paired_test import OpenMargins, PairedMargins, evidence_lacking
from linbai.inference.risks import NONE
from linbai.live.requiring.exact import ExactMeans
from linbai.live.requiring.margins import Outcome, outcomes_of, seeming_answer
from linbai.live.state import State
from linbai.protocol import Batch
from linbai.studies.limits import places
from theory import Answer, BeatsControl
from theory.questions.dividing import Dividing


def raced(state: State) -> tuple[Batch | None, Answer]:
    """The next items, and the answer so far."""
    answer = seeming_answer(outcomes := outcomes_of(state))
    remaining, items = outcomes[0].remaining, len(state.header.item_order or ())
    left = open_claims(outcomes, answer)
    return next_items(left, remaining.runs(), len(remaining.arms), items, remaining.costs), answer


def open_claims(outcomes: Sequence[Outcome], answer: Answer) -> OpenMargins:
    """The unproved margins of the targets that are not yet settled. With none, the answer is shown.

    A target in the answer is settled by all the outcomes together, and any other by one alone.
    """
    main = outcomes[0]
    count, delta = len(main.means), main.remaining.state.rule.settings["delta"] / len(outcomes)
    is_in = np.isin(np.arange(count), answer)
    if not isinstance(main.question, Dividing) and len(answer) < places(main.question):
        outcomes = outcomes[1:]  # with a place to spare, only a limit can keep a target out
    left = [_unproved(own, answer, is_in, delta) for own in outcomes]
    subjects = [_subjects(own, margins) for own, margins in zip(outcomes, left, strict=True)]
    is_open = np.array([np.isin(np.arange(count), own) for own in subjects])
    unsettled = np.where(is_in, is_open.any(axis=0), is_open.all(axis=0))
    kept = (margins.part(unsettled[own]) for margins, own in zip(left, subjects, strict=True))
    return OpenMargins(*map(np.concatenate, zip(*kept, strict=True)))


def _unproved(outcome: Outcome, answer: Answer, is_in: np.ndarray, delta: float) -> OpenMargins:
    question, count = outcome.question, len(is_in)
    margins = PairedMargins.of(question, answer, count)
    if isinstance(outcome.estimates, ExactMeans):  # a target right on its limit meets it
        means = np.r_[outcome.means, 0]
        values = means[margins.ahead] - means[margins.behind] + margins.offsets
        is_true = np.where(is_in[_subjects(outcome, margins)], values >= 0, values > 0)
        return OpenMargins.of(margins, 1.0 - is_true)
    level = delta / max(question.ways_to_err(count), 1)
    return OpenMargins.of(
        margins, evidence_lacking(margins, outcome.remaining.runs(), count, level)
    )


def _subjects(outcome: Outcome, margins: PairedMargins | OpenMargins) -> Ints:
    """The target that each margin puts in the answer or leaves out of it."""
    question = outcome.question
    anchor = question.position if isinstance(question, BeatsControl) else NONE
    return np.where(margins.behind == anchor, margins.ahead, margins.behind)

"""What a status says of the answer so far."""

from collections.abc import Iterator

import pandas as pd

from linbai.analysis.result import Analysis, source_of, verdicts_of
from linbai.analysis.wording import reference
from linbai.live.checks import examination_of
from linbai.live.promises import Outcome
from linbai.live.recommendation import Recommendation
from linbai.live.remaining import remaining_of
from linbai.live.state import State
from linbai.models import Examination
from linbai.studies.grounds import holds
from linbai.support import text
from linbai.support.text import listed
from theory import Answer, Best

SHOWN = 6
_MOST_NAMED = 20
_LABEL_WIDTH = 60  # which leaves the numbers room on the line
MOST_ANALYSED = 5000  # targets


def findings(
    state: State,
    chosen: Recommendation,
    analysis: Analysis | None,
    standings: pd.DataFrame,
    outcome: Outcome,
) -> Iterator[str]:
    """Its paragraphs."""
    if chosen.answer is None and not (state.header.posed_question.is_a_test and state.results):
        return
    labels = [state.problem.labels[at] for at in chosen.answer or ()]
    if isinstance(state.header.posed_question, Best):
        pick = labels[0] if labels else "none, as no setting seems to meet the limits"
        yield f"{'Recommended' if state.is_done else 'Leader so far'}: {pick}"
    else:
        yield from _selection(state, chosen.answer or (), analysis)
    if limits := [own.limit.describe() for own in state.header.limits]:
        yield text.paragraph(f"That counts only settings with {text.in_words(limits)}.")
    if not remaining_of(state).has_choice or (state.views and not labels and analysis is None):
        return
    if not state.header.model.is_guaranteed:
        yield from _beliefs(state, standings)
        return
    if analysis is None:
        if state.problem.n_targets <= MOST_ANALYSED and state.header.posed_question.is_analysable:
            return  # a warning says why
        yield text.paragraph(
            f"With over {MOST_ANALYSED:,} settings, contenders are not shown here. For them, see "
            "Experiment.analyze ('linbai analyze JOURNAL')."
            if state.header.posed_question.is_analysable
            else "This question gives no intervals, so no contenders are shown."
        )
        return
    # A finished test has given its verdict, on less evidence than these intervals ask for.
    if not (analysis.question.is_a_test and state.is_done and not analysis.settled):
        yield text.paragraph(analysis.answer)
    yield verdicts_of(analysis).as_text(SHOWN, analysis.confidence)
    note = reference(analysis.question, bool(state.views))
    found = examination_of(remaining_of(state), for_analysis=True)
    if analysis.variance_components is not None:
        note = " ".join([note, *source_of(analysis).heading.splitlines()[1:]])
    elif found.is_wide and not state.is_done:
        grounds = holds(found.problem, state.header.formula, "the noise seen", is_wide=True)
        note += f" The intervals hold however often you look, and {grounds}."
    elif found.is_wide or not found.refutes_formula:
        note += " The intervals hold however often you look."
    if outcome.promise_met and not analysis.settled:
        so = "So they ask" if analysis.variance_components is None else "The intervals ask"
        note += f" {so} for more evidence than the guarantee above, which stands."
    yield text.paragraph(note)
    if state.is_done and state.rule.claim and _leans_on_the_formula(found):
        yield text.paragraph(
            "This leans on the formula, whose tests can miss a lone setting that is better than it "
            "predicts. If one could matter, search with misfit='any' (--misfit any)."
        )


def _leans_on_the_formula(found: Examination) -> bool:
    misfit = found.problem.misfit
    return found.can_depart and misfit.widens and not misfit.is_free


def _selection(state: State, answer: Answer, analysis: Analysis | None) -> Iterator[str]:
    """What is within eps of a level or a control is set apart, on whichever side it fell."""
    close = verdicts_of(analysis).close if analysis else ()
    parts = {
        "Selected" if state.is_done else "Selected so far": [at for at in answer if at not in close]
    }
    for opening, own in (parts | ({"Too close to call": list(close)} if close else {})).items():
        labels = [state.problem.labels[at] for at in own]
        yield text.paragraph(f"{opening}: {listed(labels, '; ', most=_MOST_NAMED)}")


def _beliefs(state: State, standings: pd.DataFrame) -> Iterator[str]:
    note = "No two settings' results differ, so the choice among those that were run is by lot."
    if len(standings) > 1 or state.views:  # where only the leader may meet the limits
        yield text.table(standings.drop(columns="target"), wrap=_LABEL_WIDTH)
        note = (
            "These are its model's estimates. From low to high is a 95% credible interval for how "
            "far each is behind the leader."
        )
    caveat = f"{state.rule.name} has no guarantee, and a setting that was not run may be better."
    if state.header.search:
        caveat = "A search on a budget has no guarantee."
    yield text.paragraph(
        f"{note} No guarantee rests on them." if state.rule.claim else f"{caveat} {note}"
    )

"""An experiment's recommendation as it stands."""

from linbai.live.recommendation import Recommendation, has_news, recommend
from linbai.live.remaining import remaining_of
from linbai.live.requiring.margins import outcomes_of, seeming_answer
from linbai.live.state import State


def current_recommendation(state: State) -> Recommendation:
    """That of the latest step, brought up to date with any results told since.

    A finished experiment keeps its answer, even one that was the fit's.
    """
    step = state.upcoming or (state.issued[-1] if state.issued else None)
    if state.views and state.is_done and step:
        return recommend(state, step.answer)._replace(answer=step.answer, is_algorithms=True)
    if state.header.posed_question.is_a_test and not state.is_done:  # nothing has won yet
        return recommend(state, None)
    if state.views and (remaining := remaining_of(state)).runs().has_outcomes:
        seeming = remaining.whole_answer(seeming_answer(outcomes_of(state)))
        return recommend(state, None)._replace(answer=seeming)
    is_stale = state.header.model.picks_by_merit and has_news(state)
    if step is None or is_stale or (step.by_fit and not state.is_done):
        return recommend(state, None)
    chosen = recommend(state, step.answer)
    return chosen._replace(is_algorithms=chosen.is_algorithms and not step.by_fit)

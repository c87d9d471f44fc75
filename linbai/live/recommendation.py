"""An experiment's one recommendation, which is never a target that its results cannot estimate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designs import Ints
from linbai.live.remaining import remaining_of
from linbai.live.state import State
from linbai.protocol import ties
from theory import Answer, BeatsControl

_TIE_STREAM = 3  # after the algorithm's two and the order of runs


class Recommendation(NamedTuple):
    """The answer so far, if there is one, and what it rests on."""

    answer: Answer | None
    is_algorithms: bool  # if not, it is the answer at the model's estimates
    unranked: Ints  # the targets that the results cannot place


def recommend(state: State, proposed: Answer | None) -> Recommendation:
    """The algorithm's answer if the results can estimate all of it, and else the fit's own."""
    remaining = remaining_of(state)
    model, runs, targets = remaining.model, remaining.runs(), remaining.targets
    question = remaining.question(state.header.posed_question)
    if not remaining.has_choice:
        only = question.answer(np.zeros(len(targets)))
        return Recommendation(remaining.whole_answer(only), False, targets[:0])
    problem, question, shortlist = remaining.screened()
    if shortlist:
        model, targets = replace(model, problem=problem), targets[list(shortlist.among)]

    estimates = model.fit(runs, fitting_stream(state))
    unplaced = estimates.unplaced(relative=question.relative)
    none = Recommendation(None, False, targets[unplaced])
    lacks_control = isinstance(question, BeatsControl) and unplaced[question.position]
    if unplaced.all() or lacks_control or not (runs.counts.any() or runs.summary is not None):
        return none
    placed = np.setdiff1d(remaining.targets, none.unranked)
    if proposed is not None and np.isin(proposed, placed).all():
        return none._replace(answer=proposed, is_algorithms=True)
    if problem.misfit.widens and not shortlist:
        estimates = remaining.estimates(remaining.examination(), fitting_stream(state))
    means = estimates.merits(relative=question.relative)
    rng = np.random.default_rng([state.header.seed, len(state.results), _TIE_STREAM])
    if not question.admits(answer := question.answer(means, ties.ranking(means, rng))):
        return none
    answer = shortlist.answer(answer) if shortlist else answer
    return none._replace(answer=remaining.whole_answer(answer))


def current_recommendation(state: State) -> Recommendation:
    """That of the latest step, brought up to date with any results told since.

    A finished experiment keeps its answer, even one that was the fit's.
    """
    step = state.upcoming or (state.issued[-1] if state.issued else None)
    is_stale = state.header.model.picks_by_merit and _has_news(state)
    if step is None or is_stale or (step.by_fit and not state.is_done):
        return recommend(state, None)
    chosen = recommend(state, step.answer)
    return chosen._replace(is_algorithms=chosen.is_algorithms and not step.by_fit)


def fitting_stream(state: State) -> np.random.Generator:
    """That of the step decided from these results, so that the estimates are those it saw."""
    is_latest = state.upcoming is not None or not state.issued or _has_news(state)
    return np.random.default_rng([state.header.seed, len(state.issued) - (not is_latest), 0])


def _has_news(state: State) -> bool:
    """Whether any result or exclusion has come since the latest step."""
    told = any(state.results.get(run) is not None for run in state.latest_runs)
    has_excluded = bool(state.excluded) and state.restarted_after == len(state.issued)
    return state.upcoming is None and (told or has_excluded)

"""An experiment's one recommendation, which is never a target that its results cannot estimate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designs import Floats, Ints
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
    if unplaced.all() or lacks_control or not runs.has_outcomes:
        return none
    placed = np.setdiff1d(remaining.targets, none.unranked)
    if proposed is not None and np.isin(proposed, placed).all():
        return none._replace(answer=proposed, is_algorithms=True)
    if question.is_a_test or state.views:  # which the fit's best guess does not answer
        return none
    if problem.misfit.widens and not shortlist:
        estimates = remaining.estimates(remaining.examination(), fitting_stream(state))
    means = estimates.merits(relative=question.relative)
    if not question.admits(answer := question.answer(means, ranking_of(state, means))):
        return none
    answer = shortlist.answer(answer) if shortlist else answer
    return none._replace(answer=remaining.whole_answer(answer))


def ranking_of(state: State, merits: Floats) -> Ints:
    """Best first, with ties broken at random, and alike for as long as the results are."""
    rng = np.random.default_rng([state.header.seed, len(state.results), _TIE_STREAM])
    return ties.ranking(merits, rng)


def fitting_stream(state: State) -> np.random.Generator:
    """That of the step decided from these results, so that the estimates are those it saw."""
    is_latest = state.upcoming is not None or not state.issued or has_news(state)
    return np.random.default_rng([state.header.seed, len(state.issued) - (not is_latest), 0])


def has_news(state: State) -> bool:
    """Whether any result or exclusion has come since the latest step."""
    told = any(state.results.get(run) is not None for run in state.latest_runs)
    has_excluded = bool(state.excluded) and state.restarted_after == len(state.issued)
    return state.upcoming is None and (told or has_excluded)

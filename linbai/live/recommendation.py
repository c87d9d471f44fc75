"""An experiment's one recommendation, which is never a target that its results cannot estimate."""

from typing import NamedTuple

import numpy as np

from linbai.algorithms.static import narrowed
from linbai.inference.fit import Fit, comparable_means, fit_batch
from linbai.inference.pool import Pool
from linbai.live.header import question_of, shortlist_of
from linbai.live.journal import State
from linbai.protocol import ties
from linbai.support.storage import Record
from theory.questions.base import Answer

_TIE_STREAM = 3  # after the algorithm's two and the order of runs


class Recommendation(NamedTuple):
    """The answer so far, if there is one, and what it rests on."""

    answer: Answer | None
    is_algorithms: bool  # if not, it is the answer at the least-squares estimates
    fit: Fit
    unranked: np.ndarray  # the targets that the results cannot place

    def saved(self) -> Record:
        """Its keys in a step's record."""
        answer = self.answer
        return {
            "recommendation": answer[0] if answer else None,
            **({"answer": list(answer)} if answer is not None and len(answer) != 1 else {}),
            **({} if self.is_algorithms else {"by_fit": True}),
        }


def recommend(state: State, proposed: Answer | None) -> Recommendation:
    """The algorithm's answer if the results can estimate all of it, and else the fit's own."""
    problem, question, shortlist = state.problem, question_of(state), shortlist_of(state)
    fit = fit_batch(problem, Pool(problem.n_arms, state.history()).observation())
    if shortlist:
        problem, question = narrowed(problem, question, shortlist)
    means = comparable_means(fit, problem.targets, relative=question.relative)
    unranked = np.flatnonzero(np.isnan(means))
    if shortlist:
        unranked = np.array(shortlist.among)[unranked]
    if not fit.rank or len(unranked) == len(means):
        return Recommendation(None, False, fit, unranked)
    if proposed is not None and not np.isin(proposed, unranked).any():
        return Recommendation(proposed, True, fit, unranked)
    rng = np.random.default_rng([state.header["seed"], len(state.results), _TIE_STREAM])
    answer = question.answer(means * problem.noise_sd, ties.ranking(means, rng))
    if not question.admits(answer):
        return Recommendation(None, False, fit, unranked)
    return Recommendation(shortlist.answer(answer) if shortlist else answer, False, fit, unranked)


def current_recommendation(state: State) -> Recommendation:
    """That of the latest step, brought up to date with any results told since."""
    step = state.upcoming or (state.issued[-1] if state.issued else {})
    if step.get("by_fit") or ("answer" not in step and step.get("recommendation") is None):
        return recommend(state, None)
    return recommend(state, tuple(step.get("answer", [step["recommendation"]])))

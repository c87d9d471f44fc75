"""An experiment's one recommendation, which is never a target that its results cannot estimate."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from designs import Information
from linbai.algorithms.ours.static import narrowed
from linbai.inference.fit import Fit, comparable_means, solve
from linbai.inference.noise import with_estimated_noise
from linbai.inference.pool import Pool
from linbai.inference.rates import local_problem
from linbai.inference.rows import weighted_rows
from linbai.live.own_model import has_news, never_measured, own_pick
from linbai.live.remaining import remaining_of
from linbai.live.state import State
from linbai.protocol import Observation, ties
from linbai.protocol.messages import part_of
from theory.problem import Problem
from theory.questions import BeatsControl
from theory.questions.base import Answer
from theory.questions.distances import Shortlist

_TIE_STREAM = 3  # after the algorithm's two and the order of runs


class Recommendation(NamedTuple):
    """The answer so far, if there is one, and what it rests on."""

    answer: Answer | None
    is_algorithms: bool  # if not, it is the answer at the least-squares estimates
    unranked: np.ndarray  # the targets that the results cannot place
    linear: Problem | None = None  # what remains, as `fit_so_far` gives it
    fit: Fit | None = None  # neither is there for a method that ignores the linear model


def fit_so_far(problem: Problem, history: list[Observation]) -> tuple[Problem, Fit]:
    """The linear problem that stands for this one, with a noise sd, and the fit to all the data."""
    pool = Pool(problem.n_arms, history)
    linear, data = (
        with_estimated_noise(local_problem(problem, pool), pool.batches),
        pool.observation(),
    )
    rows, weights, totals = weighted_rows(linear, data)
    if data.blocks is not None and (seen := (data.blocks >= 0) & (data.counts > 0)).any():
        # Means are at the average block. This row changes no comparison, as no other measures it.
        runs, worth, sums = weighted_rows(
            linear, replace(part_of(data, seen), blocks=None, _earlier=None)
        )
        level = worth @ runs / worth.sum()
        if not Information.of(rows, weights).covers(level[None]).any():
            rows, weights, totals = (
                np.vstack([rows, level]),
                np.r_[weights, worth.sum()],
                np.r_[totals, sums.sum()],
            )
    return linear, solve(Information.of(rows, weights), rows, totals, linear.noise_unit)


def recommend(state: State, proposed: Answer | None) -> Recommendation:
    """The algorithm's answer if the results can estimate all of it, and else the fit's own."""
    if not state.is_linear:
        return Recommendation(own_pick(state, proposed), True, never_measured(state))
    remaining, among = remaining_of(state), state.rule.built_in_setting("among")
    linear, fit = fit_so_far(remaining.problem, remaining.history(state))
    problem, question, targets = (
        linear,
        remaining.question(state.header.posed_question),
        remaining.targets,
    )
    found = partial(Recommendation, linear=linear, fit=fit)
    if not question.ways_to_err(problem.n_targets):  # exclusions have left no choice
        only = question.answer(np.zeros(problem.n_targets))
        return found(remaining.whole_answer(only), False, unranked=targets[:0])
    include = tuple(state.rule.built_in_setting("include", ()))  # both are a screened plan's
    if shortlist := Shortlist(tuple(among), include).within(targets) if among else None:
        problem, question = narrowed(problem, question, shortlist)
        targets = targets[list(shortlist.among)]
    means = comparable_means(fit, problem.targets, relative=question.relative)
    found = partial(found, unranked=(unranked := targets[np.isnan(means)]))
    lacks_control = isinstance(question, BeatsControl) and np.isnan(means[question.position])
    if fit.rank <= linear._pinned or len(unranked) == len(means) or lacks_control:
        return found(None, False)
    if proposed is not None and np.isin(proposed, np.setdiff1d(remaining.targets, unranked)).all():
        return found(proposed, True)
    rng = np.random.default_rng([state.header.seed, len(state.results), _TIE_STREAM])
    answer = question.answer(means * problem.noise_unit, ties.ranking(means, rng))
    if not question.admits(answer):
        return found(None, False)
    return found(remaining.whole_answer(shortlist.answer(answer) if shortlist else answer), False)


def current_recommendation(state: State) -> Recommendation:
    """That of the latest step, brought up to date with any results told since.

    A finished experiment keeps its answer, even one that was the fit's.
    """
    step = state.upcoming or (state.issued[-1] if state.issued else None)
    is_stale = not (state.is_linear or state.upcoming) and has_news(state)
    if step is None or is_stale or (step.by_fit and not state.is_done):
        return recommend(state, None)
    chosen = recommend(state, step.answer)
    return chosen._replace(is_algorithms=chosen.is_algorithms and not step.by_fit)

"""What a live experiment's results show so far, by intervals that hold at every look."""

import shlex
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from designs import Floats, numerics, rank_of
from linbai.analysis.result import Analysis, Source
from linbai.analysis.verdicts import verdicts
from linbai.inference.anytime import AnytimeIntervals
from linbai.inference.fit import fit_rows
from linbai.inference.fixed_design import check_targets
from linbai.live.header import algorithm_of
from linbai.live.journal import State
from linbai.protocol import conduct_of
from linbai.support.checks import checked_confidence
from linbai.support.text import number
from linbai.tables.command import as_argument
from theory.questions.base import Question

_USUAL_CONFIDENCE = 0.95


@numerics()
def analysis_of(
    state: State, path: Path, question: Question, confidence: float | None = None
) -> Analysis:
    """See `Experiment.analyze`."""
    problem, header = state.problem, state.header
    question = question.posed(problem, state.sign)
    question.check(problem)
    check_targets(problem, question)
    if confidence is None:
        confidence = max(header.get("confidence") or _USUAL_CONFIDENCE, 0.5)
    confidence = checked_confidence(confidence)

    # Shares are far from Gaussian, so their scatter says nothing that the bound could use.
    learns_noise = problem.noise_df and not header["trials_per_run"]
    residuals = _scatter_within_batches(state) if learns_noise else (0.0, 0.0)
    intervals = AnytimeIntervals(
        problem, state.history(for_analysis=True), 1 - confidence, residuals
    )
    settings = None if problem.has_separate_targets else pd.DataFrame(header["settings"])
    if settings is not None and list(settings) == ["setting"]:  # which only repeats the labels
        settings = None
    found = verdicts(problem, question, intervals.fit, intervals, state.sign, settings)

    runs, outcomes = _results(state, 0, len(state.run_arms))
    fitted = np.zeros(0)
    if len(runs):
        fitted = state.sign * intervals.fit.estimate(problem.arms).mean[runs]
    pilot = f", after a pilot of {header['pilot']['runs']:,} runs" if "pilot" in header else ""
    noise = f"at most {number(problem.noise_sd)}"
    if problem.noise_df:
        noise = f"unknown, which the data put at no more than {number(intervals.noise_bound)}"
    model = f"the model {header['formula']}" if header["formula"] else "the linear model"
    return Analysis(
        question,
        confidence,
        "This holds however often you look, and whatever the true effects are, given "
        f"{model} and independent Gaussian noise whose sd is {noise}.",
        *_next_step(state, path, settled=not found.shortlist.among),
        tuple(header.get("warnings", ())),
        _verdicts=found,
        _source=Source(
            f"Experiment {header['experiment']}: {len(runs):,} results{pilot}.",
            header["outcome"],
            header["goal"],
            partial(pd.DataFrame, {"fitted": fitted, "residual": outcomes - fitted}),
        ),
    )


def _results(state: State, start: int, stop: int) -> tuple[np.ndarray, Floats]:
    """The arm and the outcome of each of these runs that has one."""
    outcomes = np.array([state.results.get(run + 1) for run in range(start, stop)], dtype=float)
    seen = ~np.isnan(outcomes)
    return np.array(state.run_arms[start:stop], dtype=np.int64)[seen], outcomes[seen]


def _scatter_within_batches(state: State) -> tuple[float, float]:
    """The sum of squares about each batch's own fit, in units of the noise, and its freedom."""
    problem, squares, df = state.problem, 0.0, 0
    for start, stop in pairwise([*state.batch_starts, len(state.run_arms)]):
        runs, outcomes = _results(state, start, stop)
        if len(runs) < 2:
            continue
        arms, position, counts = np.unique(runs, return_inverse=True, return_counts=True)
        root = np.sqrt(counts)
        rows = problem.arms[arms] * root[:, None]
        fitted = fit_rows(rows, np.bincount(position, outcomes) / root).estimate(rows).mean / root
        squares += float(np.sum(((outcomes - fitted[position]) / problem.noise_sd) ** 2))
        df += len(runs) - rank_of(rows)
    return squares, df


def _next_step(state: State, path: Path, *, settled: bool) -> tuple[str, str | None]:
    if settled:
        return "No more runs are needed for this question.", None
    words = ["linbai", "next", as_argument(path)]
    if not state.is_done:
        return "For the runs to make next:", shlex.join(words)
    algorithm = algorithm_of(state, None)
    if state.budget and algorithm and conduct_of(algorithm).budget_can_rise:
        doubled = ["--budget", str(2 * state.budget)]
        return "To go on to twice the budget:", shlex.join([*words, *doubled])
    return "The experiment has ended. To settle the rest, start another on the contenders.", None

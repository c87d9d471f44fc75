"""Truths on which an analysis is likeliest to be wrong, and a count of how often it is."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import linbai as lb
from linbai.analysis.verdicts import verdicts
from linbai.inference.fixed_design import fixed_distances
from linbai.questions import BeatsControl, Best, Threshold, Top
from linbai.studies.study import model_of_table, runs_of

QUESTIONS = {
    "best": Best(),
    "top 2": Top(2),
    "threshold": Threshold(10),
    "control": BeatsControl(1),
}


def one_way(*counts):
    return pd.DataFrame({"a": np.repeat(list("ABCDEFGH")[: len(counts)], counts)})


def layout(name):
    """The runs, the formula and options, and each run's mean. Every target's own mean is 10."""
    if name == "five tied":
        return one_way(4, 4, 4, 4, 4), "y ~ a", {"goal": "max"}, 10.0
    if name == "minimising a factorial":
        runs = pd.MultiIndex.from_product([list("AB"), [1, 2, 4], [0, 1]]).to_frame(index=False)
        return runs.set_axis(["a", "x", "copy"], axis=1), "y ~ a + x", {"goal": "min"}, 10.0
    if name == "incomplete blocks":
        runs = pd.DataFrame({"a": list("ABCABDACDBCDAB"), "day": list("11122233344444")})
        shifts = runs.day.map({"1": -30, "2": 0, "3": 10, "4": 20}).to_numpy()
        return runs, "y ~ a", {"goal": "max", "block": "day"}, 10.0 + shifts
    assert name == "two degrees of freedom"
    return one_way(1, 1, 2, 2), "y ~ a", {"goal": "max"}, 10.0


LAYOUTS = ["five tied", "minimising a factorial", "incomplete blocks", "two degrees of freedom"]


def is_right(table, question, means, sign=1):
    """Every claim of an analysis, from the definitions. Ties go to the earlier target."""
    rewards = sign * np.asarray(means, dtype=float)
    order = np.argsort(-rewards, kind="stable")
    if isinstance(question, Best | Top):
        answer = order[: getattr(question, "m", 1)]
        reference = rewards[answer[-1]]
    else:
        is_level = isinstance(question, Threshold)
        reference = sign * question.level if is_level else rewards[question.control]
        answer = np.flatnonzero(rewards > reference)
    differences = sign * (rewards - reference)
    return bool(
        table.contender.to_numpy()[answer].all()
        and (rewards[table.confirmed.to_numpy()] >= reference - question.eps).all()
        and ((table.low.to_numpy() <= differences) & (differences <= table.high.to_numpy())).all()
    )


def misses(name, question, trials, delta=0.05, seed=0):
    """How many of so many tables get a wrong analysis. The file is read once, to save time."""
    runs, formula, options, means = layout(name)
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lb.StudyWarning)
        study = lb.from_table(
            runs.assign(y=rng.normal(size=len(runs))), formula, misfit="none", **options
        )
    problem, model, made = study.problem, model_of_table(study, evenly=True), runs_of(study)
    entries = model.regression(made)
    columns, wrong = np.hstack([entries.rows, entries.nuisance]), 0
    # Nearly a tie, so that the answer is unique and no side of any interval is safe.
    truth = 10 + study.sign * 1e-9 * -np.arange(problem.n_targets)
    for _ in range(trials):
        y = means + rng.normal(size=len(runs))
        sd = np.sqrt(np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2) / problem.noise_df)
        known = lb.Problem(problem.arms, noise_sd=sd, noise_df=problem.noise_df)
        drawn = replace(model, problem=known), replace(made, sums=study.sign * y)
        posed = question.posed(known, study.sign)
        distances = fixed_distances(*drawn, posed, delta, 0)
        found = verdicts(known, posed, drawn[0].fit_table(drawn[1]), distances, study.sign)
        wrong += not is_right(found.table, question, truth, study.sign)
    return wrong

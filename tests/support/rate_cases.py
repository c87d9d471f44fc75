"""How often plans, analyses and experiments on rates are wrong, at a least favourable truth."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

import linbai as lb

# A formula, its settings, and which of them are better: by half their rate, which is just over eps.
LAYOUTS = {
    "two settings": ("a", {"a": list("AB")}, [1, 0]),
    "five settings": ("a", {"a": list("ABCDE")}, [1, 0, 0, 0, 0]),
    "3 × 2, additive": ("a + b", {"a": list("AABBCC"), "b": list("xyxyxy")}, [1, 1, 0, 0, 0, 0]),
}
RATE = 0.01


def true_rates(layout):
    return RATE * (1 + 0.5001 * np.array(LAYOUTS[layout][2]))


def drawn(family, rates, runs, rng):
    events = rng.binomial(runs, rates) if family == "binomial" else rng.poisson(runs * rates)
    return tuple(events.tolist())


@cache
def study_of(layout, family, events, runs):
    formula, settings, _ = LAYOUTS[layout]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lb.StudyWarning)
        table = pd.DataFrame(settings).assign(y=events, n=runs)
        return lb.from_table(
            table, f"y ~ {formula}", goal="max", family=family, out_of="n", misfit="none"
        )


def truth_of(layout, family):
    rates = true_rates(layout)
    problem = lb.Problem(
        study_of(layout, family, (1,) * len(rates), 10).problem.arms, family=family
    )
    links = special.logit(rates) if family == "binomial" else np.log(rates)
    return lb.Instance.from_problem(problem, np.linalg.lstsq(problem.arms, links)[0])


def analysis_misses(layout, family, runs, confidence, tables, seed):
    """The share of tables with a wrong interval for some difference from the first setting."""
    rates, rng = true_rates(layout), np.random.default_rng(seed)

    @cache
    def is_wrong(events):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lb.StudyWarning)
            study, question = study_of(layout, family, events, runs), lb.questions.BeatsControl(0)
            found = lb.analyze(study, question=question, confidence=confidence).table
        return not (rates - rates[0] == (rates - rates[0]).clip(found.low, found.high)).all()

    return np.mean([is_wrong(drawn(family, rates, runs, rng)) for _ in range(tables)])


def plan_errors(layout, family, runs, confidence, pilots, trials, seed):
    """For each pilot, the share of trials in which its plan ends more than eps from the best."""
    truth, rng, question = (
        truth_of(layout, family),
        np.random.default_rng(seed),
        lb.questions.Best(RATE / 2),
    )

    @cache
    def planned(events):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lb.StudyWarning)
            study = study_of(layout, family, events, runs)
            return lb.plan(study, question=question, confidence=confidence, rng=0, estimates=False)

    def error(plan):
        results = lb.simulate(
            truth, {"plan": plan.algorithm}, trials=trials, rng=rng, question=question
        )
        return 1 - float(results.correct.mean())

    return np.array([error(planned(drawn(family, truth.means, runs, rng))) for _ in range(pilots)])

"""A guaranteed plan that stops early."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import linbai as lb
from linbai.planning.crossings import Spending, critical_values
from linbai.questions import BeatsControl, Best, Threshold, Top
from theory.noise import Known

QUIET = {"rng": 0, "estimates": False}
JUST_OVER = 1.0001


def joint_law(looks):
    steps = np.arange(1, looks + 1)
    ratios = np.minimum.outer(steps, steps) / np.maximum.outer(steps, steps)
    return stats.multivariate_normal(cov=np.sqrt(ratios), seed=0)


def test_two_arms_match_the_multivariate_normal():
    """SciPy integrates the five looks' joint law, where the planner uses a recursion."""
    plan = lb.plan(lb.Problem(np.eye(2)), budget=2000, looks=5, **QUIET)
    ties = plan.eps / np.sqrt(4 / plan.boundaries.runs.to_numpy())  # the error at which they tie
    tops = np.r_[plan.boundaries.standard_errors[:4], ties[4]]
    bottoms = 2 * ties - tops
    wrong = stats.norm.sf(tops[0]) + sum(
        joint_law(at + 1).cdf([*tops[:at], 20], lower_limit=[*bottoms[:at], tops[at]])
        for at in range(1, 5)
    )
    assert 0.9 * wrong + 0.1 * (1 - joint_law(5).cdf(tops)) == pytest.approx(0.05, abs=2e-4)
    assert plan.boundaries.runs.tolist() == [400, 800, 1200, 1600, 2000]
    assert plan.boundaries.lead[0] == pytest.approx(tops[0] * np.sqrt(4 / 400) - plan.eps)


def test_a_flat_boundary_is_pococks():
    *early, last = critical_values(Known(1.0), 5, 0.05, 1, Spending(0.5))
    assert early == pytest.approx([2.361] * 4, abs=2e-3)  # Pocock (1977): four looks, two-sided 5%
    assert 1 - joint_law(5).cdf([*early, last]) == pytest.approx(0.05, abs=2e-4)


def errors_of(plan, means, ratios, rng):
    """Independent arms, vectorised. The true sd of each trial is the plan's over its ratio."""
    question, part, rule = plan.question, plan.allocation / plan.looks, plan.boundaries
    sums, wrong, running = 0, 0, np.ones(len(ratios), dtype=bool)
    for look, boundary in zip(rule.look, rule.standard_errors, strict=True):
        sums += (
            part * means + part**0.5 * rng.normal(size=(len(ratios), len(means))) / ratios[:, None]
        )
        for trial in np.flatnonzero(running):
            answer = question.answer(estimate := sums[trial] / (look * part))
            rows, offsets = question.margins(np.eye(len(means)), answer)
            if (
                rows @ estimate + offsets >= boundary * np.sqrt(rows**2 @ (1 / (look * part)))
            ).all():
                wrong, running[trial] = wrong + (question.loss(answer, means) > question.eps), False
    return wrong / len(ratios)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "means", "df"),
    [
        (Best(0.3), [1, 0, 0, 0], None),
        (Best(0.3), [1, 0, 0, 0], 3),
        (Top(2, 0.3), [1, 1, 0, 0], None),
        (Threshold(0, 0.3), [1, -1, 1, -1], 3),
        (BeatsControl(0, 0.3), [0, 1, -1], None),
    ],
    ids=repr,
)
def test_the_confidence_holds_on_a_least_favourable_truth(question, means, df):
    rng, problem = np.random.default_rng(0), lb.Problem(np.eye(len(means)), noise_df=df)
    plan = lb.plan(problem, question=question, looks=4, confidence=0.8, **QUIET)
    ratios = np.sqrt(rng.chisquare(df, 3000) / df) if df else np.ones(3000)
    # The runs are in proportion to the estimate's square, so the truth scales with the true sd.
    rate = errors_of(plan, JUST_OVER * 0.3 * np.array(means), ratios, rng)
    assert 0.1 < rate < 0.2 + 2.5 * np.sqrt(0.16 / 3000)


@pytest.mark.slow
def test_the_algorithm_keeps_the_confidence_and_stopping_at_a_nominal_level_does_not():
    truth = lb.instances.standard_basis([JUST_OVER * 0.3, 0])
    plan = lb.plan(truth, eps=0.3, looks=8, confidence=0.8, **QUIET)
    naive = lb.algorithms.Static(
        plan.guaranteed_budget, question=plan.question, looks=8, boundary=stats.norm.isf(0.2)
    )
    results = lb.simulate(truth, {"plan": plan.algorithm, "naive": naive}, trials=600, rng=0)
    ours, theirs = 1 - results.correct.mean("trial").values
    assert 0.12 < ours < 0.24 < theirs
    assert set(results.samples.values[0]) <= set(plan.boundaries.runs)
    assert results.samples[0].mean() == pytest.approx(plan.expected_runs, rel=0.08)


@pytest.mark.slow
def test_rice(rice):
    known = rice.problem.with_noise_sd(rice.problem.noise_sd)
    plan = lb.plan(lb.Instance.from_problem(known, rice.instance.theta), eps=0.5, looks=6, **QUIET)
    assert 263 < plan.guaranteed_budget <= 320
    assert plan.expected_runs <= 160


@pytest.mark.slow
def test_the_command_line_runs_it_and_says_where_it_stopped(cli, pilot):
    pilot.to_csv("pilot.csv", index=False)
    table = [
        "pilot.csv",
        "--formula",
        "y ~ variety + dose",
        "--maximize",
        "--eps",
        0.2,
        "--looks",
        3,
    ]
    shown = json.loads(cli("plan", *table, "--no-estimates", "--json").out)
    assert cli("start", "trial.jsonl", *table, "--plan").status == 0
    experiment = lb.Experiment.open("trial.jsonl")
    runs = experiment.ask()
    assert len(runs) == pd.DataFrame(shown["boundaries"]).runs[0] == shown["guaranteed_budget"] / 3
    experiment.tell(runs.index, 9 * (runs.variety == "Bea") + 9 * runs.dose)
    assert "the boundary was passed at look 1 of 3" in experiment.status().reason
    assert experiment.status().leader == "variety=Bea, dose=2.5"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 1, "looks": 50}, "more looks .50. than runs"),
        ({"budget": 5, "looks": 6}, "more looks .6. than runs"),
        ({"budget": 8, "looks": 4}, "too small to compare all the targets with 4 looks"),
        ({"eps": 1, "looks": 0}, "looks must be a whole number"),
        ({"eps": 0.01, "looks": 101}, "size limit of 100"),
        ({"eps": 1, "looks": 2, "made": [1, 1, 1]}, "cannot go with made"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        lb.plan(lb.Problem(np.eye(3)), **options, **QUIET)

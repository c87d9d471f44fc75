import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import linbai as lb

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")


def worst_failure_rate(problem, counts, eps, draws=200_000):
    """By plain simulation: the largest chance, over z*, that some rival gains eps on it."""
    rng = np.random.default_rng(99)
    covariance = problem.noise_sd**2 * np.linalg.pinv((problem.arms.T * counts) @ problem.arms)
    errors = rng.multivariate_normal(np.zeros(problem.dim), covariance, draws) @ problem.targets.T
    if problem.noise_df:
        errors /= np.sqrt(rng.chisquare(problem.noise_df, (draws, 1)) / problem.noise_df)
    return (errors.max(axis=1, keepdims=True) - errors > eps).mean(axis=0).max()


@pytest.mark.slow
@pytest.mark.parametrize("df", [None, 10])
def test_two_arms_match_the_closed_form(df):
    quantile = stats.t.ppf(0.99, df) if df else stats.norm.ppf(0.99)
    problem = lb.Problem(np.eye(2), noise_sd=3, noise_df=df)
    exact = 4 * (3 * quantile / 0.9) ** 2
    assert exact <= lb.plan(problem, eps=0.9, confidence=0.99).guaranteed_budget <= exact + 1.5
    assert lb.plan(problem, budget=100, confidence=0.99).eps == pytest.approx(quantile * 3 * 0.2)


@pytest.mark.slow
def test_independent_arms_match_bechhofers_integral():
    def success(shift):
        return integrate.quad(lambda x: stats.norm.pdf(x) * stats.norm.cdf(x + shift) ** 5, -9, 9)[
            0
        ]

    exact = 6 * (optimize.brentq(lambda shift: success(shift) - 0.95, 0, 9) / 0.1) ** 2
    plan = lb.plan(lb.Problem(np.eye(6)), eps=0.1, rng=0)
    assert exact <= plan.guaranteed_budget <= 1.02 * exact
    assert "just as good" in plan.uniform_verdict


@pytest.mark.slow
@pytest.mark.parametrize("df", [None, 8])
def test_the_guarantee_holds_and_is_tight_on_unbalanced_transductive_arms(df):
    rng = np.random.default_rng(0)
    arms = np.vstack([np.eye(4), np.eye(4)[0] + 0.05 * rng.normal(size=(30, 4))])
    problem = lb.Problem(arms, targets=rng.normal(size=(9, 4)), noise_sd=2, noise_df=df)
    plan = lb.plan(problem, eps=1, rng=1)
    assert plan.allocation.sum() == plan.guaranteed_budget
    assert 0.045 < worst_failure_rate(problem, plan.allocation, 1) <= 0.05
    assert plan.uniform_saving > 0.5
    assert (
        worst_failure_rate(
            problem,
            lb.xy_design(arms, problem.targets).round(int(0.98 * plan.guaranteed_budget)),
            1,
        )
        > 0.05
    )


def test_a_tiny_error_probability_is_still_guaranteed():
    budget = lb.plan(lb.Problem(np.eye(3)), eps=1, confidence=1 - 1e-9, rng=0).guaranteed_budget
    assert 6 * stats.norm.isf(1e-9) ** 2 < budget <= 6 * stats.norm.isf(0.5e-9) ** 2 + 3


@pytest.mark.slow
def test_eps_and_budget_are_inverse_and_repeat_under_a_seed(study):
    first = lb.plan(study, eps=0.2, rng=4)
    back = lb.plan(study, budget=first.guaranteed_budget, rng=4)
    assert 0.197 < back.eps <= 0.2
    assert str(pickle.loads(pickle.dumps(first))) == str(lb.plan(study, eps=0.2, rng=4))


def test_runs_already_made():
    problem = lb.Problem(np.eye(2))
    plan = lb.plan(problem, eps=0.5, made=[100, 0], rng=0)
    assert plan.allocation.tolist() == [
        0,
        math.ceil(1 / ((0.5 / stats.norm.ppf(0.95)) ** 2 - 1 / 100)),
    ]
    assert lb.plan(problem, eps=0.5, made=[30, 30]).guaranteed_budget == 0


@pytest.mark.slow
def test_reusing_a_pilot(study):
    plan = lb.plan(study, eps=0.3, made=True, rng=0)
    assert plan.runs_made == 18
    assert (
        0.04 < worst_failure_rate(study.problem, plan.allocation + study.pilot_counts, 0.3) <= 0.05
    )


def test_the_power_analysis_matches_the_textbook_formula():
    rows = lb.plan(lb.Problem(np.eye(5), noise_sd=2), eps=0.5, rng=0).comparisons.set_index(
        "method"
    )
    per_arm = 2 * (2 * (stats.norm.isf(0.05 / 4 / 2) + stats.norm.ppf(0.95)) / 0.5) ** 2
    assert rows.runs["Per-arm power analysis"] == 5 * math.ceil(per_arm)
    assert "Theorem 1" not in rows.index


@pytest.mark.slow
def test_a_tie_or_wrong_model_still_plans():
    tied = lb.plan(lb.instances.standard_basis([1, 1, 0]), eps=0.5, rng=0).comparisons.set_index(
        "method"
    )
    assert tied.runs["Theorem 1"] == np.inf
    with pytest.warns(lb.StudyWarning, match="not linear"):
        assert (
            "Does not apply"
            in lb.plan(lb.instances.misspecified(5, 2), eps=0.5, rng=0, estimates=False).details()
        )


@pytest.mark.slow
def test_rice(rice):
    plan = lb.plan(rice, eps=0.5, rng=0)
    assert 0.045 < worst_failure_rate(rice.problem, plan.allocation, 0.5) <= 0.05
    runs = plan.comparisons.set_index("method").runs
    assert (runs["Per-arm power analysis"], runs["Theorem 1"]) == (4320, 94)
    assert "interaction gen:nitro" in plan.warnings[0]


@pytest.mark.slow
def test_buchwald_hartwig(data):
    rows = pd.read_csv(data / "buchwald_hartwig_data_table.csv").dropna(subset="aryl_halide")
    study = lb.from_table(
        rows, "yield ~ base + ligand + aryl_halide + additive", goal="max", misfit="none"
    )
    assert (study.problem.n_arms, study.problem.dim, round(study.problem.noise_sd, 2)) == (
        4312,
        43,
        14.95,
    )
    plan = lb.plan(study, eps=5, rng=0)
    # The table is all but balanced, so every z* fails about equally often; average over a sample.
    rng = np.random.default_rng(1)
    covariance = study.problem.noise_sd**2 * np.linalg.inv(
        (study.problem.arms.T * plan.allocation) @ study.problem.arms
    )
    errors = rng.multivariate_normal(np.zeros(43), covariance, 10_000) @ study.problem.arms.T
    assert 0.035 < (errors.max(axis=1, keepdims=True) - errors[:, ::20] > 5).mean() <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of eps"),
        ({"eps": 1, "budget": 9}, "exactly one of eps"),
        ({"eps": 0}, "no budget finds the exact best"),
        ({"eps": 1e-200}, "Choose a larger one"),
        ({"eps": 1, "confidence": 0.05}, "Did you mean confidence=0.95"),
        ({"eps": 1, "confidence": 95}, "between 0 and 1"),
        ({"budget": 2}, "budget=3 or more works"),
        ({"eps": 1, "made": [1, 1]}, "one number per arm"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        lb.plan(lb.Problem(np.eye(3)), **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("noise_sd", [1e-90, 1e90, 1e140])
def test_gaps_far_from_the_noise_change_no_guarantee(noise_sd):
    instance = lb.Instance(np.eye(2), [1, 0], noise_sd=noise_sd)
    assert lb.plan(instance, eps=noise_sd / 2).guaranteed_budget == 44

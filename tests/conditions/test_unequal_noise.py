"""One sd per arm, given or estimated by group."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from worlds import error_rate

import linbai as lb
from linbai.algorithms import Static, TrackBudget, TrackConfidence
from linbai.planning.problem import PlanningProblem
from linbai.planning.screening import second_stage
from linbai.questions import BeatsControl, Threshold
from theory.noise.estimation import critical_value
from theory.questions.distances import Shortlist

QUIET = {"rng": 0, "estimates": False}
PAIR = lb.Instance(np.eye(2), [1, 0.5], noise_sd=[1, 3])


@pytest.fixture
def uneven():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": list("ABC") * 12, "x": np.repeat([0.0, 1, 2], 12)})
    sds = table.a.map({"A": 0.2, "B": 1.0, "C": 3.0})
    return table.assign(sd=sds, y=table.x + (table.a == "B") + rng.normal(0, sds))


def test_two_arms_get_neymans_allocation(tmp_path):
    rho = lb.rho_star(PAIR)
    assert rho.value == pytest.approx((4 / 0.5) ** 2, rel=1e-5)
    assert rho.weights == pytest.approx([0.25, 0.75], abs=1e-3)
    assert lb.characteristic_time(PAIR, Threshold(0.75)).value == pytest.approx(320, rel=1e-5)
    plan = lb.plan(PAIR, eps=0.1, **QUIET)
    assert 1 <= plan.guaranteed_budget / (4 * stats.norm.isf(0.05) / 0.1) ** 2 <= 1.003
    assert plan.allocation[1] / plan.allocation[0] == pytest.approx(3, rel=0.03)
    for method in (Static(400), TrackBudget(400)):
        experiment = lb.Experiment.create(tmp_path / type(method).__name__, PAIR, method, rng=0)
        while not experiment.done:
            runs = experiment.ask()
            experiment.tell(runs.index, PAIR.means[runs.arm])
        assert experiment.observations().arm.mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.slow
def test_a_plan_keeps_its_confidence_where_one_sd_for_all_does_not():
    truth = lb.Instance(np.eye(5), [0.5001, 0, 0, 0, 0], noise_sd=[3, 1, 1, 1, 1])
    pooled = truth.problem.with_noise_sd(np.sqrt(13 / 5))
    plans = [lb.plan(one, eps=0.5, confidence=0.9, **QUIET) for one in (truth, pooled)]
    racers = {str(at): plan.algorithm for at, plan in enumerate(plans)}
    results = lb.simulate(truth, racers, trials=2000, rng=0, question=plans[0].question)
    ours, theirs = 1 - results.correct.mean("trial").values
    assert 0.07 < ours < 0.117 < theirs


def test_given_sds_weigh_the_fit_as_statsmodels_does(uneven):
    reference = smf.wls("y ~ a + x", uneven, weights=uneven.sd**-2).fit(cov_type="fixed scale")
    for given in ("sd", [0.2, 1, 3] * 3):
        study = lb.from_table(uneven, "y ~ a + x", goal="max", noise_sd=given)
        expected, found = reference.get_prediction(study.settings), lb.analyze(study).table
        assert found.estimate.tolist() == pytest.approx(expected.predicted_mean)
        assert found.standard_error.tolist() == pytest.approx(expected.se_mean)


def test_each_group_is_estimated_by_its_own_fit(uneven):
    problem = lb.from_table(uneven, "y ~ a + x", goal="max", noise_by="a").problem
    own = [smf.ols("y ~ x", rows).fit() for _, rows in uneven.groupby("a")]
    assert problem.noise_sd[:3] == pytest.approx([fit.scale**0.5 for fit in own])
    assert problem.noise_df.tolist() == [10] * 9


def test_the_critical_value_is_students_for_one_group_and_is_right_for_several():
    assert critical_value(np.array([4.0]), 1, 0.01) == pytest.approx(stats.t.isf(0.01, 4), rel=2e-3)
    rng, dfs = np.random.default_rng(0), np.array([3.0, 8, 20])
    least = np.sqrt(rng.chisquare(dfs, (200_000, 3)) / dfs).min(axis=1)
    assert stats.norm.sf(critical_value(dfs, 3, 0.05) * least).mean() == pytest.approx(
        0.05, rel=0.015
    )


@pytest.mark.slow
def test_a_plan_allows_for_the_error_in_estimated_sds():
    """Averaged exactly over the new runs, and over pilots of three runs an arm."""
    rng, sds, errors = np.random.default_rng(0), np.array([1.0, 3]), []
    reference = lb.plan(
        lb.Problem(np.eye(2), noise_sd=sds, noise_df=[2, 2]), eps=0.01, confidence=0.9, **QUIET
    )
    known = lb.plan(PAIR, eps=0.01, confidence=0.9, **QUIET)
    estimates = sds * np.sqrt(rng.chisquare(2, (100_000, 2)) / 2)
    for plan in (reference, known):
        runs = plan.guaranteed_budget / 16 * estimates * estimates.sum(axis=1, keepdims=True)
        errors.append(stats.norm.sf(0.01 / np.sqrt((sds**2 / runs).sum(axis=1))).mean())
    assert errors[0] <= 0.1 < errors[1]
    ample = lb.Problem(np.eye(2), noise_sd=sds, noise_df=[200, 200])
    assert (
        lb.plan(ample, eps=0.01, confidence=0.9, **QUIET).guaranteed_budget
        < 1.08 * known.guaranteed_budget
    )


def test_an_analysis_of_separate_groups_has_t_on_the_fewest_degrees_of_freedom():
    table = pd.DataFrame({"a": list("AAABBBBB"), "y": [1, 5, 9, 2, 2.1, 2.3, 1.8, 2.4]})
    study = lb.from_table(table, "y ~ a", goal="max", noise_by="a")
    row = lb.analyze(study, question=BeatsControl("A")).table.iloc[1]
    error = np.sqrt((table.groupby("a").y.var() / [3, 5]).sum())
    assert row.high - row.difference == pytest.approx(stats.t.isf(0.025, 2) * error, rel=2e-3)


@pytest.mark.slow
def test_trackconfidence_survives_a_group_whose_sd_was_far_underestimated(no_second_opinion):
    problem = lb.Problem(np.eye(2), noise_sd=[0.3, 0.31], noise_df=[1, 1])
    learnt, trusted = (
        error_rate(
            problem,
            TrackConfidence(0.2, eps=1, learn_noise=on),
            [1.0001, 0],
            60,
            0,
            sds=np.array([6, 0.3]),
        )
        for on in (None, False)
    )
    assert learnt <= 0.2 < trusted


def test_the_papers_upper_bounds_do_not_claim_to_apply():
    assert lb.bounds.static_error_lower(PAIR, 64) == pytest.approx(stats.norm.sf(1), rel=1e-4)
    with pytest.raises(lb.bounds.NotApplicableError, match="one sd"):
        lb.bounds.adaptive_gems_samples(PAIR, 0.05)


def test_a_checkpoint_knows_the_sds(tmp_path):
    options = {"trials": 3, "rng": 0, "checkpoint": tmp_path / "saved.jsonl"}
    lb.simulate(PAIR, {"": Static(10)}, **options)
    with pytest.raises(ValueError, match="checkpoint"):
        lb.simulate(lb.Instance(np.eye(2), [1, 0.5], noise_sd=[2, 3]), {"": Static(10)}, **options)


@pytest.mark.parametrize("sd", [0, -1.0, [1, 0], [1, -2], [1, np.nan], [1, 2, 3], [1e-9, 1]])
def test_a_bad_sd_is_named(sd):
    with pytest.raises(ValueError, match="noise_sd"):
        lb.Problem(np.eye(2), noise_sd=sd)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(sd=t.sd - 1), {"noise_sd": "sd"}, "must be above 0"),
        (lambda t: t.assign(sd=t.sd + t.index), {"noise_sd": "sd"}, "this setting's sd was"),
        (lambda t: t, {"noise_by": "sd"}, "must name factors of the formula"),
        (lambda t: t, {"noise_by": "a", "noise_sd": 1}, "give only one"),
        (lambda t: t.iloc[9:15], {"noise_by": "a"}, "cannot estimate the noise at a=A"),
        (lambda t: t.assign(y=t.y * (t.a != "C")), {"noise_by": "a"}, "a=C show no scatter"),
    ],
)
def test_a_bad_table_is_named(uneven, change, options, message):
    with pytest.raises(ValueError, match=message):
        lb.from_table(change(uneven), "y ~ a + x", goal="max", **options)


def test_a_group_with_no_candidate_informs_the_fit_but_no_new_experiment():
    table = pd.DataFrame({"m": list("AAAABBBB"), "x": [0, 0, 1, 1] * 2, "y": np.sin(np.arange(8))})
    whole = lb.from_table(table, "y ~ m + x", goal="max", noise_by="m")
    part = lb.from_table(table, "y ~ m + x", goal="max", noise_by="m", forbid="m=B")
    expected = lb.analyze(whole).table.estimate[:2].to_numpy()
    assert lb.analyze(part).table.estimate.to_numpy() == pytest.approx(expected)
    assert lb.plan(part, eps=0.5, made=True, rng=0).runs_made == 4


def test_a_screened_plan_is_for_the_weights_that_its_fit_will_use():
    problem = lb.Problem([[1, 0], [1, 1], [1, 2]], noise_sd=[1, 0.2, 1.5], noise_df=[19, 2, 19])
    whole = PlanningProblem(problem, lb.questions.Best(0.3), 0.1)
    raised = second_stage(whole, Shortlist((0, 2))).problem.noise_sd / problem.noise_sd
    # χ² on 2 degrees of freedom is exponential, and the bound has a third of a quarter of δ.
    assert raised == pytest.approx([(-np.log1p(-0.1 / 12)) ** -0.5] * 3)

"""Guaranteed budgets for the other questions, and after screening by the pilot."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from screening_cases import screened_misses

import linbai as lb
from linbai.planning.screening import noise_allowance
from linbai.questions import BeatsControl, Threshold, Top

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")


def bechhofer(count, m):
    """The gap, in standard errors of one mean, at which the top m are found 95% of the time."""

    def found(gap):
        def density(x):  # of the lowest member's error, with every outsider below it
            lowest = m * stats.norm.pdf(x) * stats.norm.sf(x) ** (m - 1)
            return lowest * stats.norm.cdf(x + gap) ** (count - m)

        return integrate.quad(density, -9, 9)[0] - 0.95

    return optimize.brentq(found, 1, 8)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "m"), [(5, 2), (10, 1), (5, 4), (8, 4), (16, 3)])
def test_the_top_few_of_independent_arms(count, m):
    plan = lb.plan(lb.Problem(np.eye(count)), question=Top(m, 0.1), rng=0)
    assert 1 <= plan.guaranteed_budget / count / (bechhofer(count, m) / 0.1) ** 2 <= 1.1
    assert round(bechhofer(5, 2), 2) == 3.28


@pytest.mark.slow
def test_a_threshold_and_a_control_on_independent_arms():
    problem = lb.Problem(np.eye(5))
    budget = lb.plan(problem, question=Threshold(3, 0.1), rng=0).guaranteed_budget
    assert 1 <= budget / 5 / (stats.norm.ppf(0.95**0.2) / 0.1) ** 2 <= 1.1
    plan = lb.plan(problem, question=BeatsControl(2, 0.1), rng=0)
    assert plan.allocation[2] == pytest.approx(2 * plan.allocation[0], rel=0.1)
    assert 1 <= plan.guaranteed_budget / (9 * (2.16 / 0.1) ** 2) <= 1.1  # Dunnett's, one-sided


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "means"),
    [
        (Top(2, 0.2), [0.2001, 0, 0.2001, 0, 0]),
        (Threshold(7, 0.2), [7.2001, 6.7999, 7.2001, 6.7999, 6.7999]),
        (BeatsControl(0, 0.2), [0, 0.2001, 0.2001, -0.2001, -0.2001]),
    ],
    ids=repr,
)
def test_the_guarantee_is_valid_and_tight_on_the_least_favourable_truth(question, means):
    truth = lb.instances.standard_basis(means)
    plan = lb.plan(truth, question=question, confidence=0.8, rng=0)
    results = lb.simulate(truth, {"plan": plan.algorithm}, trials=1500, rng=0, question=question)
    interval = stats.binomtest(int((~results.correct).sum()), 1500).proportion_ci(0.999)
    assert interval.low <= 0.2
    assert interval.high >= 0.18
    solved = lb.plan(
        truth, question=question.with_eps(0), budget=plan.guaranteed_budget, confidence=0.8, rng=0
    )
    assert solved.question.eps == pytest.approx(0.2, rel=0.01)


def test_a_threshold_needs_the_means_themselves(pilot):
    with pytest.raises(lb.NotEstimableError, match="only the differences"):
        lb.plan(lb.Problem([[1, -1]], targets=np.eye(2)), question=Threshold(0, 1))
    blocked = lb.from_table(pilot, "y ~ variety", goal="min", block="rep")
    plan = lb.plan(blocked, question=Threshold(12, 0.5), rng=0, estimates=False)
    assert "every setting that is below 12" in plan.answer
    assert "move every mean" in plan.warnings[-1]


@pytest.mark.slow
def test_screening_rice(rice):
    plan = lb.plan(rice, eps=0.5, screen=True, rng=0)
    assert plan.contenders.tolist() == lb.analyze(rice, confidence=0.975).contenders.tolist()
    assert 62 <= plan.guaranteed_budget <= 65  # 62 leaves out the shared estimate of the noise
    results = lb.simulate(rice, {"plan": plan.algorithm}, trials=20, rng=0, question=plan.question)
    assert np.isin(results.recommended, plan.contenders).all()


@pytest.mark.slow
def test_a_plain_plan_mentions_screening_with_no_figure_from_the_means(pilot, study):
    shifted = lb.from_table(pilot.assign(y=pilot.y + 9 * pilot.dose), study.formula, goal="max")
    first, second = (lb.plan(one, eps=0.5, rng=0, estimates=False) for one in (study, shifted))
    assert first.screening_verdict == second.screening_verdict
    assert "--screen" in str(first)
    assert "--screen" not in str(lb.plan(study.problem, eps=0.5, rng=0))


def test_with_a_known_noise_the_second_stage_is_a_plan_at_half_delta():
    table = pd.DataFrame({"a": list("ABCD"), "y": [0, 30, 0.1, 30.1]})
    study = lb.from_table(table, "y ~ a", goal="max", noise_sd=1)
    each = np.ceil(2 * (stats.norm.isf(0.025) / 0.5) ** 2)
    assert lb.plan(study, eps=0.5, screen=True, rng=0).allocation.tolist() == [0, each, 0, each]
    solved = lb.plan(study, budget=2 * each, screen=True, rng=0)
    assert solved.eps == pytest.approx(stats.norm.isf(0.025) * (2 / each) ** 0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "run", "answer"),
    [
        (Top(2, 1), [1, 2], {2, 3}),
        (Threshold(30, 1), [1, 2], {2, 3}),
        (Threshold(60, 1), [3], set()),
        (BeatsControl("B", 1), [1, 2], {2, 3}),
    ],
    ids=repr,
)
def test_screening_settles_some_targets_and_runs_the_rest(question, run, answer):
    table = pd.DataFrame({"a": list("ABCD"), "y": [0, 30, 30.1, 60]})
    study = lb.from_table(table, "y ~ a", goal="max", noise_sd=1)
    plan = lb.plan(study, question=question, screen=True, rng=0)
    assert np.flatnonzero(plan.allocation).tolist() == run
    truth = lb.Instance.from_means(study.problem.arms, [0, 25, 35, 55], labels=study.problem.labels)
    assert set(lb.run(truth, plan.algorithm, rng=0).selected) == answer


@pytest.mark.slow
def test_one_contender_needs_no_runs(tmp_path, pilot):
    study = lb.from_table(pilot, "y ~ variety + dose", goal="max", by="variety", misfit="none")
    for goal in ({"eps": 0.1}, {"budget": 50}):
        plan = lb.plan(study, screen=True, **goal)
        assert (plan.guaranteed_budget, plan.contenders.tolist()) == (0, [1])
        assert "The answer is: variety=Bea" in str(plan)
    plan.report(tmp_path / "plan.html")
    with pytest.raises(ValueError, match="needs no new runs"):
        _ = plan.algorithm


def test_what_cannot_be_screened(study):
    with pytest.raises(ValueError, match="cannot go with made"):
        lb.plan(study, eps=1, screen=True, made=True)
    with pytest.raises(ValueError, match="needs a pilot"):
        lb.plan(study.instance, eps=1, screen=True)


@pytest.mark.slow
@pytest.mark.parametrize(("df", "rank"), [(2, 3), (10, 8), (126, 8), (4000, 40)])
def test_the_noise_allowance_covers_an_adversary_who_picks_the_set_by_the_estimate(df, rank):
    """For each σ̂ the adversary takes whichever set errs most: a half-space, a cube or a ball."""
    anchor, alpha = noise_allowance(df, rank, 0.025)
    scales = np.sqrt(stats.chi2.ppf((np.arange(200_000) + 0.5) / 200_000, df) / df) / anchor
    half_space = stats.norm.sf(scales * stats.norm.isf(alpha))
    side = stats.norm.isf((1 - (1 - alpha) ** (1 / rank)) / 2)
    cube = 1 - (1 - 2 * stats.norm.sf(scales * side)) ** rank
    ball = stats.chi.sf(scales * stats.chi.isf(alpha, rank), rank)
    assert 0.0245 <= np.max([half_space, cube, ball], axis=0).mean() <= 0.025


@pytest.mark.slow
def test_both_stages_together_on_two_degrees_of_freedom():
    chances = screened_misses([0.2001, 0], 2, 0.2, 0.6, 20)
    assert 0.1 < chances.mean() <= 0.4 + 2 * stats.sem(chances)

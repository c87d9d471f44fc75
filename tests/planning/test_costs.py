import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import linbai as lb
from linbai.planning import draws, guarantee
from linbai.planning.errors import Errors
from theory.questions import Best

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

Z = stats.norm.ppf(0.95)
PAIRS = np.array(list(itertools.product(range(1, 400), repeat=2)))


def test_two_arms_cost_nine_where_equal_shares_cost_ten():
    plan = lb.plan(lb.Problem(np.eye(2)), eps=0.02, costs=[1, 4], rng=0)
    assert 9 <= plan.cost / (Z / 0.02) ** 2 <= 9 * 1.005
    assert plan.cost == plan.allocation @ [1, 4]
    assert plan.uniform_saving == pytest.approx(0.1, abs=0.006)
    assert "costs 10% less" in plan.uniform_verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("costs", "sds", "made", "eps"),
    [
        ([1, 4], [1, 1], [0, 0], 0.5),
        ([0.3, 0.7], [1, 2], [0, 0], 0.9),
        ([250, 1], [1, 1], [0, 0], 1.0),
        ([1, 4], [1, 1], [0, 12], 0.5),
    ],
)
def test_two_arms_are_as_cheap_as_any_whole_numbers(costs, sds, made, eps):
    options = np.vstack([PAIRS, PAIRS[:399] * [0, 1], PAIRS[::399] * [1, 0]])
    with np.errstate(divide="ignore"):
        suffice = Z**2 * (np.square(sds) / (options + made)).sum(axis=1) <= eps**2
    plan = lb.plan(lb.Problem(np.eye(2), noise_sd=sds), eps=eps, costs=costs, made=made, rng=0)
    assert Z**2 * np.sum(np.square(sds) / (plan.allocation + made)) <= eps**2
    assert plan.cost <= 1.02 * (options[suffice] @ costs).min()


@pytest.mark.slow
def test_a_budget_is_what_can_be_spent():
    plan = lb.plan(lb.Problem(np.eye(2)), budget=22.5, costs=[0.25, 1], rng=0)
    assert (plan.allocation.tolist(), plan.cost) == ([30, 15], 22.5)
    assert plan.eps == pytest.approx(Z * math.sqrt(1 / 30 + 1 / 15))
    assert lb.plan(lb.Problem(np.eye(3)), budget=0.3, costs=0.1).allocation.tolist() == [1, 1, 1]
    assert lb.plan(lb.Problem(np.eye(3)), budget=103, costs=[1, 2, 100], rng=0).cost == 103
    with pytest.raises(ValueError, match=r"budget=103 or more works. With costs"):
        lb.plan(lb.Problem(np.eye(3)), budget=102, costs=[1, 2, 100], rng=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "options", "means"),
    [
        (Best(0.3), {}, [0, 0, 0, 0.301]),
        (Best(0.3), {"looks": 3, "block_size": 4}, [0, 0, 0, 0.301]),
        (lb.questions.Top(2, 0.3), {}, [0, 0, 0.301, 0.301]),
        (lb.questions.Threshold(0, 0.3), {}, [0.301, -0.301, 0.301, -0.301]),
        (lb.questions.BeatsControl(0, 0.3), {}, [0, 0.301, -0.301, 0.301]),
    ],
    ids=["best", "looks and blocks", "top", "threshold", "control"],
)
def test_the_cheaper_plan_keeps_its_confidence(question, options, means):
    costs, truth = np.array([1, 2, 5, 30]), lb.instances.standard_basis(means)
    plan = lb.plan(truth.problem, question=question, costs=costs, rng=0, **options)
    assert plan.uniform_saving > 0.1
    assert plan.allocation[0] > 2 * plan.allocation[3]
    trials = 300 if options else 1500
    results = lb.simulate(truth, {"plan": plan.algorithm}, trials=trials, question=question, rng=1)
    assert stats.binom.sf(int((~results.correct).sum()) - 1, trials, 0.05) > 0.001


def test_a_budget_is_kept_with_looks_and_blocks():
    plan = lb.plan(lb.Problem(np.eye(2)), budget=200, costs=[1, 4], looks=2, block_size=3, rng=0)
    assert 200 - 2 * 3 * 4 <= plan.cost <= 200
    assert plan.guaranteed_budget % 6 == 0
    assert np.bincount(plan.blocks.ravel()).tolist() == plan.allocation.tolist()


def test_a_family_spends_on_the_cheap_setting():
    problem = lb.Problem(np.eye(2), family="binomial")
    plan = lb.plan(problem, eps=0.02, costs=[1, 4], rng=0)
    assert plan.cost == pytest.approx(9 * (0.5 * Z / 0.02) ** 2, rel=0.005)


def test_screening_spends_nothing_on_a_dear_loser():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": list("xyz") * 20, "price": [1, 4, 50] * 20})
    table["y"] = np.tile([0, 0, -9], 20) + rng.normal(size=60)
    study = lb.from_table(table, "y ~ a", goal="max", cost="price", noise_sd=1)
    plan = lb.plan(study, eps=0.1, screen=True, rng=0)
    assert plan.allocation[2] == 0
    assert plan.cost == pytest.approx(9 * (stats.norm.ppf(0.975) / 0.1) ** 2, rel=0.005)


@pytest.mark.slow
def test_the_command_reports_the_cost(cli, tmp_path):
    (path := tmp_path / "two.csv").write_text("a,price\nx,1\ny,4\nz,2\n")
    words = ["plan", path, "--formula", "~ a", "--maximize", "--noise-sd", "1", "--budget", "90"]
    words += ["--forbid", "a=z"]
    page = tmp_path / "plan.html"
    assert "They cost 90." in " ".join(cli(*words, "--cost", "price", "--report", page).out.split())
    assert "They cost 90." in page.read_text(encoding="utf-8")
    found = json.loads(cli(*words, "--costs", "1,4", "--json").out)
    assert (found["cost"], found["allocation"], found["costs"]) == (90, [30, 15], [1, 4])


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ([1, 0], "must be positive, but arm 1 costs 0"),
        ([1, None], "no value for arm 1"),
        ([1, 2, 3], "one number per setting"),
        ([1, 1e7], "size limit of 1,000,000"),
    ],
)
def test_bad_costs_name_their_cause(costs, message):
    with pytest.raises(ValueError, match=message):
        lb.plan(lb.Problem(np.eye(2)), eps=1, costs=costs)


def test_the_checking_draws_see_one_set_of_weights_and_spend_no_more_than_the_risk(monkeypatch):
    checks, evaluate = [], guarantee.BudgetSearch._at

    def watched(self, weights, allowance, risk=None):
        checks.append((weights.tobytes(), allowance, risk))
        return evaluate(self, weights, allowance, risk)

    monkeypatch.setattr(guarantee.BudgetSearch, "_at", watched)
    lb.plan(lb.Problem(np.eye(3)), eps=0.3, costs=[1, 2, 9], rng=0)
    checked = [one for one in checks if one[2] is not None]
    assert checks[-len(checked) :] == checked  # every choice came first
    assert len({weights for weights, _, _ in checks}) > 1 == len({one[0] for one in checked})
    total = sum(draws.risk_at(rung, 40.3, 2.5) for rung in range(5000))
    assert 0.95 * draws.MONTE_CARLO_RISK < total <= draws.MONTE_CARLO_RISK


@pytest.mark.parametrize("dim", [2, 30])
def test_the_widest_of_many_pairs_is_bounded_from_above_and_closely(dim):
    from scipy.spatial.distance import pdist

    points = np.random.default_rng(dim).normal(size=(2500, dim))
    points = points / np.linalg.norm(points, axis=1, keepdims=True) + 50
    exact, errors = pdist(points).max(), Errors.of(points, pairs=True)
    assert errors.scale <= exact * (1 + 1e-12) <= errors.widest <= exact * (1 + 1e-4)


@pytest.mark.parametrize("goal", [{"budget": 0.5}, {"eps": 5}])
def test_a_plan_of_no_new_runs_is_checked_too(goal, monkeypatch):
    risks, at = [], draws.Draws.at
    monkeypatch.setattr(draws.Draws, "at", lambda own, risk: risks.append(risk) or at(own, risk))
    options = {"costs": [1, 1, 2], "made": [10, 10, 10], "block_size": 2, "rng": 0}
    assert lb.plan(lb.Problem(np.eye(3)), **goal, **options).guaranteed_budget == 0
    assert any(risks)

"""Each criterion's optimum, against closed forms, published values and the textbook programs."""

import json
import pickle
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from regions import CRITERIA, breach, factorial, random_task, recheck_bound
from scipy.special import expit

import linbai as lb

ENGINES = pytest.mark.parametrize("solver", ["cvxpy", "newton"])
EACH = pytest.mark.parametrize("criterion", CRITERIA)
CASES = sorted((Path(__file__).parent / "cases").glob("*.json"))
QUADRATIC = np.vander(np.linspace(-1, 1, 21), 3)


def value_of(criterion, arms, runs):
    """By the definition, for arms of full rank."""
    covariance = np.linalg.inv((arms.T * runs) @ arms)
    joint = arms @ covariance @ arms.T
    variances = joint.diagonal()
    return {
        "D": np.linalg.det(covariance) ** (1 / len(covariance)),
        "A": np.trace(covariance),
        "I": variances.mean(),
        "E": np.linalg.eigvalsh(covariance)[-1],
        "G": variances.max(),
        "XY": (variances[:, None] + variances - 2 * joint).max(),
    }[criterion]


def textbook(criterion, arms, costs, caps, constraints, made):
    weights, (first, second) = cp.Variable(len(arms), nonneg=True), np.triu_indices(len(arms), 1)
    information = arms.T @ cp.diag(weights + made) @ arms
    rows = arms[first] - arms[second] if criterion == "XY" else arms
    objective = {
        "D": lambda: -cp.log_det(information),
        "A": lambda: cp.matrix_frac(np.eye(arms.shape[1]), information),
        "I": lambda: cp.matrix_frac(arms.T, information),
        "E": lambda: -cp.lambda_min(information),
    }.get(criterion, lambda: cp.max(cp.hstack([cp.matrix_frac(y, information) for y in rows])))()
    limits = [costs @ weights == 1, weights <= caps, constraints[0] @ weights <= constraints[1]]
    cp.Problem(cp.Minimize(objective), limits).solve(solver="CLARABEL")
    return value_of(criterion, arms, weights.value + made)


@ENGINES
@pytest.mark.parametrize(
    ("criterion", "value", "end"), [("A", 8, 0.25), ("E", 5, 0.2), ("D", 6.75 ** (1 / 3), 1 / 3)]
)
def test_the_quadratic_on_an_interval(criterion, value, end, solver):
    design = lb.optimal_design(QUADRATIC, criterion, solver=solver)
    assert design.solver.startswith(solver)
    assert design.lower_bound <= value <= design.value <= design.lower_bound * (1 + 1e-6)
    assert design.weights[[0, 10, 20]] == pytest.approx([end, 1 - 2 * end, end], abs=2e-3)


@ENGINES
def test_published_optima(solver):
    """From AlgDesign's vignette, and the logistic's support at logits ±1.5434."""
    arms = factorial(range(-2, 3), 3, squares=True)
    assert 1 / lb.optimal_design(arms, "D", solver=solver).value == pytest.approx(3.795826, 2e-6)
    assert lb.optimal_design(arms, "I", solver=solver).value == pytest.approx(7.566665, 2e-6)
    logits = np.linspace(-3, 3, 601)
    rows = np.c_[np.ones(601), logits] * np.sqrt(expit(logits) * expit(-logits))[:, None]
    weights = lb.optimal_design(rows, "D", solver=solver).weights
    assert weights @ np.abs(logits) == pytest.approx(1.5434, abs=0.01)
    assert lb.optimal_design(np.eye(2), "XY", costs=[1, 4], solver=solver).value == pytest.approx(9)


@EACH
def test_every_limit_at_once_matches_the_textbook_program(criterion):
    rng = np.random.default_rng(CRITERIA.index(criterion))
    arms = rng.normal(size=(7, 3)) * [1, 2, 0.5]
    options = {
        "costs": rng.uniform(0.5, 2, 7),
        "caps": np.full(7, 0.22),
        "constraints": (np.array([[1.0, 1, 1, 0, 0, 0, 0]]), np.array([0.25])),
        "made": np.array([0.3, 0, 0, 0, 0.1, 0, 0]),
    }
    expected = textbook(criterion, arms, **options)
    for solver in ("cvxpy", "newton"):
        design = lb.optimal_design(arms, criterion, solver=solver, **options)
        assert design.value == pytest.approx(expected, rel=1e-4)
        assert design.value == pytest.approx(
            value_of(criterion, arms, design.weights + options["made"]), rel=1e-9
        )
    assert lb.optimal_design(arms, criterion, costs=options["costs"]).value != pytest.approx(
        expected
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::linbai.RankWarning")
@pytest.mark.parametrize("seed", range(72))
def test_the_engines_agree_and_their_certificates_recheck(seed):
    arms, criterion, options = random_task(seed)
    found = [lb.optimal_design(arms, criterion, solver=s, **options) for s in ("cvxpy", "newton")]
    assert max(one.lower_bound for one in found) <= min(one.value for one in found) * (1 + 1e-9)
    for design in found:
        assert design.gap <= 1e-6
        assert breach(design.weights, **options) <= 1e-9
        proved = recheck_bound(arms, criterion, design.certificate, **options)
        assert proved == pytest.approx(design.lower_bound, rel=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::linbai.RankWarning")
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_hard_cases(path):
    case = json.loads(path.read_text())
    arms = np.array(case["arms"])
    for criterion in CRITERIA:
        assert lb.optimal_design(arms, criterion).gap <= 1e-6
    # A constraint that cannot bind sends it through the engines for regions.
    idle = np.ones((1, len(arms))), [2]
    design = lb.optimal_design(arms, "G", targets=case["directions"], constraints=idle)
    assert design.lower_bound <= case["upper"]
    assert case["lower"] <= design.value <= design.lower_bound * (1 + 1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_a_and_e_are_in_the_users_basis(scale):
    """For independent arms of lengths 1 and s, A = (1 + 1/s)², E = 1 + 1/s² and D = 2/s."""
    arms = np.diag([1, scale])
    expected = {"A": (1 + 1 / scale) ** 2, "E": 1 + scale**-2, "D": 2 / scale}
    for criterion, value in expected.items():
        assert lb.optimal_design(arms, criterion).value == pytest.approx(value, rel=2e-6)


@pytest.mark.parametrize("criterion", "DAE")
def test_dependent_columns_leave_the_span(criterion):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 3)))[0].T
    with pytest.warns(lb.RankWarning, match="rank 3 in 5 columns.*span"):
        design = lb.optimal_design(QUADRATIC @ turn, criterion)
    assert design.value == pytest.approx(lb.optimal_design(QUADRATIC, criterion).value, rel=2e-6)


def test_runs_made_are_topped_up():
    design = lb.optimal_design(np.eye(3), "A", made=[10, 4, 0])
    assert design.round(16).tolist() == [0, 6, 10]
    assert design.for_budget(16).value / 16 == pytest.approx(0.3)
    elsewhere = lb.optimal_design(np.eye(3), "A", made=np.repeat(np.eye(3), [10, 4, 0], axis=0))
    assert pickle.loads(pickle.dumps(elsewhere)).round(16).tolist() == [0, 6, 10]


@EACH
def test_efficiency_is_a_ratio_of_values(criterion):
    runs = 1.0 + np.arange(21) % 3
    best = lb.optimal_design(QUADRATIC, criterion)
    expected = best.value / value_of(criterion, QUADRATIC, runs / runs.sum())
    assert lb.efficiency(QUADRATIC, runs, criterion) == pytest.approx(expected, rel=2e-6)
    assert 1 - 2e-6 <= lb.efficiency(QUADRATIC, best.weights, criterion) <= 1
    assert lb.efficiency(QUADRATIC, np.eye(21)[0], criterion) == 0


def test_efficiency_is_at_equal_cost_and_warns_of_a_broken_limit():
    with warnings.catch_warnings(action="error"):
        assert lb.efficiency(np.eye(2), [1, 1], "XY", costs=[1, 4]) == pytest.approx(0.9)
    with pytest.warns(UserWarning, match="breaks the caps"):
        assert lb.efficiency(np.eye(2), [1, 1], "XY", caps=[0.2, 1]) == pytest.approx(6.25 / 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "Q"}, "criterion must be one of"),
        ({"costs": [1, 0, 1]}, r"costs\[1\] is 0, but every cost must be positive"),
        ({"costs": [1, -2, 1]}, "must be positive"),
        ({"caps": 0.2}, "caps are infeasible"),
        ({"caps": [1, 1, 0]}, "caps leave the model inestimable.*arm 2"),
        ({"constraints": ([[0, 0, 1]], [0])}, "constraints leave the model inestimable"),
        (
            {"constraints": ([[1, 0, 0], [0, 1, 0], [-1, 0, 0]], [0.2, 0.9, -0.5])},
            "infeasible.*row 0 of constraints and row 2 of constraints together",
        ),
        ({"caps": [0.1, 1, 1], "constraints": ([-1, 0, 0], -0.5)}, "infeasible.*within the caps"),
        ({"constraints": ([[1, 0]], [1])}, "a column for each of the 3 arms"),
        ({"made": [1, -1, 0]}, "none may be negative"),
        ({"targets": np.eye(3)}, "takes no targets"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        lb.optimal_design(np.eye(3), **{"criterion": "D"} | options)

import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from programs import ARMS, DIRECTIONS, hard_program, recheck

import linbai as lb
from designs import xy_at_most
from designs.engines import catalogue, newton
from designs.engines.bracket import Iterate
from designs.engines.minimax_sets import NewtonSet

ENGINES = pytest.mark.parametrize("solver", ["cvxpy", "newton"])
CASES = sorted((Path(__file__).parent / "cases").glob("*.json"))


@ENGINES
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_hard_cases_bracket_their_rigorous_optimum(path, solver):
    case = json.loads(path.read_text())
    arms, directions = np.array(case["arms"]), np.array(case["directions"])
    design = lb.minimax_design(arms, directions, solver=solver)
    assert design.solver.startswith(solver)
    assert design.lower_bound <= case["upper"]
    assert case["lower"] <= design.value <= design.lower_bound * (1 + 1e-6)
    assert recheck(arms, design.certificate) == pytest.approx(design.lower_bound, rel=1e-8)
    assert lb.evaluate_design(arms, directions, design.weights) == pytest.approx(
        design.value, rel=1e-9
    )
    assert all((directions == row).all(axis=1).any() for row in design.certificate.directions)


@pytest.mark.slow
@pytest.mark.parametrize("directions_kind", DIRECTIONS)
@pytest.mark.parametrize("arms_kind", ARMS)
def test_the_engines_agree(arms_kind, directions_kind):
    for seed in range(4):
        arms, directions = hard_program(arms_kind, directions_kind, seed)
        found = [lb.minimax_design(arms, directions, solver=name) for name in ("cvxpy", "newton")]
        assert max(one.lower_bound for one in found) <= min(one.value for one in found)
        for design in found:
            assert design.gap <= 1e-6
            assert recheck(arms, design.certificate) == pytest.approx(design.lower_bound, rel=1e-6)


@ENGINES
def test_closed_forms(solver):
    assert lb.xy_design(np.eye(7), solver=solver).value == pytest.approx(14, rel=1e-6)
    # The G-optimal design for a cubic puts a quarter on each of ±1 and ±1/√5.
    doses = np.r_[-1, -(5**-0.5), 5**-0.5, 1, np.linspace(-0.9, 0.9, 7)]
    cubic = lb.g_design(np.vander(doses, 4), solver=solver)
    assert cubic.value == pytest.approx(4, rel=1e-6)
    assert cubic.weights[:4] == pytest.approx(0.25, abs=1e-3)


@ENGINES
@pytest.mark.parametrize("kind", ARMS)
def test_the_g_value_is_the_rank(kind, solver):
    arms = hard_program(kind, "arms", 1)[0]
    design = lb.g_design(arms, solver=solver)
    rank = np.linalg.matrix_rank(arms / np.abs(arms).max(axis=0).clip(1e-300), tol=1e-11)
    assert design.rank == rank
    assert design.lower_bound <= rank <= design.value
    assert recheck(arms, design.certificate) == pytest.approx(rank, rel=2e-6)


@ENGINES
@pytest.mark.parametrize("n_targets", [12, 320])
def test_xy_equals_the_listed_pairs(solver, n_targets):
    rng = np.random.default_rng(0)
    arms, targets = rng.normal(size=(200, 4)), rng.normal(size=(n_targets, 4))
    first, second = np.triu_indices(n_targets, 1)
    design = lb.xy_design(arms, targets, solver=solver)
    pairs = targets[first] - targets[second]
    worst = np.sum(pairs @ np.linalg.inv((arms.T * design.weights) @ arms) * pairs, axis=1).max()
    assert worst == pytest.approx(design.value, rel=1e-9)
    assert recheck(arms, design.certificate) >= worst * (1 - 1e-6)


def test_xy_keeps_a_close_pair_far_from_the_origin():
    angle = 1e-5
    targets = [[1, 0], [np.cos(angle), np.sin(angle)]]
    expected = (1 - np.cos(angle) + np.sin(angle)) ** 2  # Elfving: the squared 1-norm
    assert lb.xy_design(np.eye(2), targets).value == pytest.approx(expected, rel=1e-6)


def test_many_pairs_need_little_memory():
    targets = np.random.default_rng(0).normal(size=(3000, 6))
    tracemalloc.start()
    design = lb.xy_design(targets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert design.gap <= 1e-6
    assert peak < 30e6  # the pairs alone would take 216 MB


def test_a_large_factorial_matches_its_closed_form():
    levels = (4, 14, 20)
    codes = np.array(list(product(*map(range, levels))))
    arms = np.hstack([np.eye(size)[codes[:, at]] for at, size in enumerate(levels)])
    # By symmetry equal replication is optimal, and a contrast of n levels has variance 2n.
    design = lb.minimax_design(arms, arms[0] - arms[codes.all(axis=1)])
    assert design.solver.startswith("newton")
    assert design.value <= 2 * sum(levels)
    assert recheck(arms, design.certificate) >= design.value * (1 - 1e-6)
    assert lb.g_design(arms).value == pytest.approx(sum(levels) - 2, rel=1e-6)


def test_auto_goes_by_shape():
    assert lb.rho_star(lb.instances.model_selection(9, 0.1)).solver.startswith("cvxpy")
    assert lb.rho_star(lb.instances.sphere(100, 50, rng=0)).solver.startswith("newton")


def test_no_direction_gives_zero():
    design = lb.minimax_design(np.eye(2), np.zeros((3, 2)))
    assert (design.value, design.lower_bound) == (0, 0)
    assert design.round(5).sum() == 5


def test_a_poor_answer_is_never_returned(monkeypatch):
    def uniform(arms, directions, *_):
        n, m = len(arms), len(directions)
        yield "", Iterate(np.full(n, 1 / n), np.full(m, 1 / m), directions)

    monkeypatch.setattr(newton, "attempts", uniform)
    with pytest.raises(lb.CertificationError, match="not to tol=1e-06"):
        lb.rho_star(lb.instances.sphere(30, 6, rng=0), solver="newton")


def test_evaluation_sees_a_missing_direction():
    arms = [[1, 0], [0, 1], [1, 1e-7]]
    assert lb.evaluate_design(arms, [[1, 1e-6]], [1, 0, 0]) == np.inf
    assert lb.evaluate_design(arms, [[2, 0]], [8, 0, 0]) == pytest.approx(0.5)
    assert lb.evaluate_design(arms, [[2, 0]], [0, 0, 0]) == np.inf


def test_thresholds_decide_an_exact_tie_one_way():
    assert xy_at_most(np.eye(2), np.eye(2), 4.0)
    assert not xy_at_most(np.eye(2), np.eye(2), 3.999)


def test_a_doubtful_rank_warns():
    with pytest.warns(lb.RankWarning, match="rank"):
        lb.g_design([[1, 1], [1, 1 + 1e-12], [2, 2]])


def test_designs_pickle_stay_fixed_and_repeat_across_threads():
    arms = np.random.default_rng(0).normal(size=(20, 4))
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lb.xy_design, [arms] * 3)
    for other in others:
        assert np.array_equal(pickle.loads(pickle.dumps(other)).round(30), first.round(30))
    with pytest.raises(ValueError, match="read-only"):
        first.weights[0] = 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lb.g_design([[1, np.nan]]), r"arms\[0, 1\] is nan"),
        (lambda: lb.g_design([1, 2]), "must be a matrix"),
        (lambda: lb.g_design([[1], [1, 2]]), "rows of equal length"),
        (lambda: lb.g_design(np.zeros((2, 1001))), "size limit"),
        (lambda: lb.g_design(np.eye(2), solver="scs"), "solver must be one of"),
        (lambda: lb.g_design(np.eye(2), tol=0), "tol must be"),
        (lambda: lb.minimax_design(np.eye(2), [[1, 0, 0]]), "3 columns but arms has 2"),
        (lambda: lb.minimax_design([[1, 1]], [[2, 2], [1, 0]]), r"directions\[1\].*outside"),
        (lambda: lb.minimax_design([[1, 0]], [[1, 1e-12]]), "outside the span"),
        (lambda: lb.xy_design([[1, 0]]), "two targets"),
        (lambda: lb.evaluate_design(np.eye(2), np.eye(2), [1, -1]), "negative"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_auto_hands_over_when_every_cvxpy_solver_fails(monkeypatch):
    from designs.engines import conic

    monkeypatch.setattr(conic, "attempts", lambda *_: iter(()))
    design = lb.xy_design(np.eye(5) + 0.1 * np.tri(5))
    assert design.solver.startswith("newton")
    assert design.gap <= 1e-6
    with pytest.raises(lb.CertificationError, match="solver='newton'"):
        lb.xy_design(np.eye(5) + 0.1 * np.tri(5), solver="cvxpy")


def test_an_engine_that_declines_is_not_run_and_a_poor_proposal_is_passed_over(monkeypatch):
    ran = []

    def poor(request):
        ran.append(request.task.name)
        bracket = next(NewtonSet(request.task.criterion.program, 1e-6).from_warm_up())[1]
        yield "poor", replace(bracket, lower=bracket.lower / 2)

    mine = catalogue.Engine("newton", lambda task: task.name == "XY", poor)
    monkeypatch.setattr(catalogue, "ENGINES", (mine, *catalogue.ENGINES))
    for criterion, value in (("A", 16), ("XY", 8)):
        design = lb.optimal_design(np.eye(4), criterion, solver="newton")
        assert design.value == pytest.approx(value)
        assert "poor" not in design.solver
    assert ran == ["XY"]

"""A small seeded slice of each experiment."""

import cvxpy
import numpy as np
import pytest
from scipy.stats import binomtest

import linbai as lb
from linbai.protocol import memo


@pytest.mark.slow
def test_table_1(tmp_path):
    result = lb.reproduce("table1", trials=30)
    wins = result.results.correct.sum("trial")
    assert (wins.sel(algorithm="Algorithm 2") >= 0.98 * 30).all()
    # RAGE's rates over 2,000 trials of an independent implementation.
    for count, rate in zip(
        wins.sel(algorithm="RAGE").values, [1.0, 0.965, 0.56, 0.51], strict=True
    ):
        assert binomtest(int(count), 30, rate).pvalue > 1e-3
    assert result.table.paper.tolist()[-2:] == ["62%", "100%"]
    assert result.save(tmp_path)[0].read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_rage_grows_with_the_dimension_in_figure_2():
    settled = lb.reproduce("appendix-f", trials=3).results.settled_at.mean("trial")
    growth = settled.sel(instance="D = 100") / settled.sel(instance="D = 25")
    assert growth.sel(algorithm="RAGE") > 2


def test_doubling_overshoots():
    table = lb.reproduce("doubling", trials=3).table.set_index("d")
    assert table["rho*"][10] / table["rho*"][9] == pytest.approx(40008.0004 / 14.656854, rel=1e-5)


@pytest.mark.slow
def test_validation_beats_a_wrong_model():
    correct = lb.reproduce("misspecified", trials=1).results.correct.sel(budget=1e7, trial=0)
    assert correct.sel(instance="degree 5").all()
    assert not correct.sel(instance="degree 1", algorithm="Static XY")


@pytest.mark.slow
def test_the_lectures_methods_spend_their_budgets():
    results = lb.reproduce("lecture", trials=1).results
    # The driver enforces the budget itself.
    assert (results.samples >= 0.85 * results.budget).all()
    assert results.sizes["algorithm"] == 5
    assert {"cvxpy", "none", "uncertified"} <= {
        name for row in results.engine.values.ravel() for name in row.split(", ")
    }


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["cvxpy", "newton"])
def test_the_engine_that_is_asked_for_runs_and_is_named(solver, monkeypatch):
    solves, solve = [], cvxpy.Problem.solve
    monkeypatch.setattr(cvxpy.Problem, "solve", lambda *a, **k: solves.append(1) or solve(*a, **k))
    memo.clear()
    table = lb.reproduce("section7", trials=1, solver=solver).table
    assert all(solver in row for row in table.engine)
    assert bool(solves) == (solver == "cvxpy") == any("cvxpy" in row for row in table.engine)


def test_an_unknown_solver_is_refused():
    with pytest.raises(ValueError, match="solver must be one of"):
        lb.reproduce("lecture", solver="abacus")


def test_a_closed_form_names_no_engine():
    assert lb.g_design(np.eye(3), solver="cvxpy").solver == "closed form"
    assert lb.optimal_design(np.eye(2), "D", caps=0.5, solver="cvxpy").solver == "closed form"


def test_rage_can_finish_its_round_past_the_horizon():
    racers = {str(on): lb.algorithms.RAGE(0.05, finish_round=on) for on in (False, True)}
    results = lb.simulate(lb.instances.soare(3, 0.01), racers, trials=5, horizon=5000, rng=0)
    assert (results.samples.sel(algorithm="False") <= 5000).all()
    assert (results.samples.sel(algorithm="True") > 5000).all()

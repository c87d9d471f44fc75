"""A small seeded slice of each experiment."""

import pytest
from scipy.stats import binomtest

import linbai as lb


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


def test_rage_grows_with_the_dimension_in_figure_2():
    settled = lb.reproduce("appendix-f", trials=3).results.settled_at.mean("trial")
    growth = settled.sel(instance="D = 100") / settled.sel(instance="D = 25")
    assert growth.sel(algorithm="RAGE") > 2


def test_doubling_overshoots():
    table = lb.reproduce("doubling", trials=3).table.set_index("d")
    assert table["rho*"][10] / table["rho*"][9] == pytest.approx(40008.0004 / 14.656854, rel=1e-5)


def test_validation_beats_a_wrong_model():
    correct = lb.reproduce("misspecified", trials=1).results.correct.sel(budget=1e7, trial=0)
    assert correct.sel(instance="degree 5").all()
    assert not correct.sel(instance="degree 1", algorithm="Static XY")


def test_the_lectures_methods_spend_their_budgets():
    results = lb.reproduce("lecture", trials=1).results
    # The driver enforces the budget itself. Peace stops early once it has one survivor.
    assert (results.samples >= 0.85 * results.budget).drop_sel(algorithm="Peace").all()
    assert results.sizes["algorithm"] == 5

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sound_tables import LAYOUTS, grid, sound_table
from statsmodels.formula.api import ols

import linbai as lb

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")


def noise(table, seed=0):
    return np.random.default_rng(seed).normal(size=len(table))


@pytest.mark.slow
def test_the_warnings_together_keep_their_rate_where_the_model_holds():
    rng, warned = np.random.default_rng(0), []
    for layout in list(LAYOUTS) * 20:
        table, formula, options = sound_table(layout, rng)
        warned.append(bool(lb.from_table(table, formula, goal="max", **options).warnings))
    assert stats.binomtest(sum(warned), len(warned), 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.slow
def test_a_plan_adds_no_warning_where_the_model_holds():
    """The table's own averages are a noisy truth, on which a sound plan often falls short."""
    table = grid(a=4, b=4, r=2)
    study = lb.from_table(table.assign(y=noise(table, 1)), "y ~ C(a) + C(b)", goal="max")
    plan = lb.plan(study, eps=0.2, rng=0)
    assert plan.replay.high < 0.95
    assert (plan.warnings, "noise of their own" in plan.replay_verdict) == (study.warnings, True)


def test_cell_means_give_the_tests_of_the_rows_themselves():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: rng.integers(size, size=200) for name, size in {"a": 3, "x": 5, "day": 2}.items()}
    )
    table = table.assign(z=noise(table, 1), y=noise(table, 2) + table.a * table.x / 3)
    study = lb.from_table(table, "y ~ C(a) + x", goal="max", block="day", covariates="z")
    tests, base = study.lack_of_fit.set_index("omitted"), "y ~ C(a) + x + C(day) + z"
    for name, term in {
        "a:x": "C(a):x",
        "curvature in x": "I(x**2)",
        "C(x)": "C(x)",
        "any departure (against replicates)": "C(a):C(x)",
    }.items():
        expected = ols(f"{base} + {term}", table).fit().compare_f_test(ols(base, table).fit())
        assert tuple(tests.loc[name, ["F", "p_value", "df"]]) == pytest.approx(expected, rel=1e-6)
    assert (len(tests), study.untested) == (4, {})


def test_a_large_table_is_tested():
    table = grid(a=30, b=30, r=10)
    table["y"] = noise(table) + 0.3 * (table.a + table.b) % 2
    tests = lb.from_table(table, "y ~ C(a) + C(b)", goal="max").lack_of_fit.set_index("omitted")
    cells = table.groupby(["a", "b"]).y.mean().unstack().to_numpy()
    interaction = cells - cells.mean(axis=0) - cells.mean(axis=1, keepdims=True) + cells.mean()
    expected = 10 * (interaction**2).sum() / 29**2 / table.groupby(["a", "b"]).y.var().mean()
    assert tests.F.tolist() == pytest.approx([expected] * 2)


def test_what_is_not_tested_is_named(monkeypatch, fault):
    half = grid(a=2, b=2, r=3).eval("c = (a + b) % 2")
    study = lb.from_table(half.assign(y=noise(half)), "y ~ a + b + c", goal="max")
    assert "cannot tell them from the model: a:b, a:c, b:c" in " ".join(str(study).split())
    monkeypatch.setattr("linbai.studies.omissions._WORK", 6.5e8)
    study = fault("last_pair.csv", "y ~ .")
    assert "too large or too many" in study.untested["x10:x11"]
    assert len(study.untested) + len(study.lack_of_fit) == 66 + 1
    assert "x10:x11" in str(study)


def test_a_split_plot_that_is_taken_on_trust_is_warned_of():
    table = grid(day=4, water=3, gen=6)
    whole_plots = 2 * noise(grid(day=4, water=3), 1).repeat(6)
    table["y"] = whole_plots + noise(table)
    study = lb.from_table(table, "y ~ C(water)*C(gen)", goal="max", block="day", misfit="none")
    assert "interact with a factor: day:water" in study.warnings[0]


def test_unequal_noise_between_two_arms_is_the_f_test():
    table = grid(a=2, r=12)
    table["y"] = noise(table) * (1 + 3 * table.a)
    low, high = table.groupby("a").y.var()
    (warning,) = lb.from_table(table, "y ~ C(a)", goal="max").warnings
    assert f"a=1 scatter {np.sqrt(high / low):.2g} times" in warning
    assert f"p = {2 * stats.f.sf(high / low, 11, 11):.1g})" in warning
    assert not lb.from_table(table, "y ~ C(a)", goal="max", noise_sd=9).warnings


def test_unequal_noise_is_seen_without_replicates():
    table = grid(a=4, b=5, c=6)
    table["y"] = noise(table) * np.where(table.b == 2, 3, 1)
    study = lb.from_table(table, "y ~ C(a) + C(b) + C(c)", goal="max")
    assert any("the runs at b=2" in warning for warning in study.warnings)


def test_numbered_levels_of_any_name_are_found_by_their_outcomes():
    table = grid(thing=5, b=4)
    table["y"] = noise(table) + 6 * (table.thing % 2)
    assert "write C(thing)" in lb.from_table(table, "y ~ thing + C(b)", goal="max").warnings[0]

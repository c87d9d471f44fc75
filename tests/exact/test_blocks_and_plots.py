import numpy as np
import pandas as pd
import pytest
from scipy import stats

import linbai as lb
from linbai.exact.criterion import Criterion
from linbai.exact.exchange import Designs
from linbai.exact.layout import Layout

TWO = [-1, 1]


def information(design):
    """For one run, straight from the covariance or from the blocks' projection."""
    rows, marks = design.model_matrix.to_numpy(), pd.get_dummies(design.table.block).to_numpy(float)
    count = len(rows)
    if design.hard_to_change:
        return rows.T @ np.linalg.solve(np.eye(count) + marks @ marks.T, rows) / count
    return rows.T @ (np.eye(count) - marks @ np.linalg.pinv(marks) + 1 / count) @ rows / count


@pytest.mark.parametrize("is_split", [False, True])
@pytest.mark.parametrize("has_targets", [False, True])
def test_the_updates_agree_with_a_fresh_computation(is_split, has_targets):
    rng, layout = np.random.default_rng(0), Layout.of(11, 3, np.array([is_split]))
    criterion = Criterion(rng.normal(size=(4, 4)) if has_targets else None)
    rows, new = rng.normal(size=(1, 11, 4)), rng.normal(size=(1, 4))
    places = np.zeros((1, 11, 1), int)
    designs = Designs(places, rows.copy(), criterion, layout)
    for partner in (2, 9):
        if partner == 2:
            gain = designs.gains(slice(2, 3), (new - rows[:, 2])[:, None, None]).item()
            rows[:, 2] = new
        else:
            gain, rows[:, [2, 9]] = designs.swap_gains()[0, 2, 9], rows[:, [9, 2]]
        losses = Designs(places, rows.copy(), criterion, layout).losses
        assert gain == pytest.approx(designs.gains_to(losses).item())
        designs.move(np.array([2]), places[:, 2], rows[:, 2], np.array([partner]))
        assert designs.losses == pytest.approx(losses)


def test_incomplete_blocks_are_balanced():
    table = lb.exact_design({"gen": list("abcdefg")}, "~ gen", 21, block_size=3, rng=0).table
    meetings = pd.crosstab(table.gen, table.block).to_numpy()
    assert np.array_equal(meetings @ meetings.T, 2 * np.eye(7) + 1)


def test_blocks_are_confounded_with_what_the_formula_leaves_out():
    design = lb.exact_design(dict.fromkeys("abcde", TWO), "~ .^2", 32, block_size=8, rng=0)
    assert information(design) == pytest.approx(np.eye(16))


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("hard", [None, "a"])
def test_a_size_that_does_not_divide_the_runs(hard):
    factors = {"a": lb.Between(0, 1), "b": list("xyz")}
    design = lb.exact_design(
        factors, "~ a + I(a^2) + b", 18, block_size=4, hard_to_change=hard, rng=0
    )
    assert sorted(design.table.block.value_counts()) == [3, 3, 4, 4, 4]
    assert design.table.block.is_monotonic_increasing
    assert design.value == pytest.approx(np.linalg.det(information(design)) ** -0.2)
    assert design.lower_bound < design.value


@pytest.mark.parametrize("criterion", "DAI")
@pytest.mark.parametrize(("runs", "size"), [(32, 4), (16, 2), (48, 6)])
def test_a_two_level_split_plot_meets_the_closed_form(criterion, runs, size):
    """A run gives 1/(1 + size) on each of the four whole-plot terms, and 1 on the other two."""
    options = {"criterion": criterion, "block_size": size, "hard_to_change": ["w", "v"], "rng": 0}
    design = lb.exact_design(dict.fromkeys("wvs", TWO), "~ w * v + s + w:s", runs, **options)
    value = (1 + size) ** (4 / 6) if criterion == "D" else 4 * (1 + size) + 2
    assert (design.value, design.lower_bound) == pytest.approx((value, value))
    is_between = ["s" not in name for name in design.model_matrix]
    assert information(design) == pytest.approx(np.diag(np.where(is_between, 1 / (1 + size), 1)))
    assert (design.table.groupby("block")[["w", "v"]].nunique() == 1).all(axis=None)


@pytest.mark.usefixtures("brief")
def test_whole_plots_keep_to_the_rules():
    factors = {"oven": list("ABC"), "minutes": lb.Between(5, 9)}
    rules = ["oven=A, minutes>6", "oven=C, minutes<8"]
    table = lb.exact_design(
        factors, "~ oven * minutes", 18, hard_to_change="oven", forbid=rules, rng=0
    ).table
    assert table.groupby("block").oven.agg(["nunique", "size"]).to_numpy().tolist() == [[1, 3]] * 6
    assert table.groupby("oven").minutes.agg(["min", "max"]).to_numpy().tolist() == [
        [5, 6],
        [5, 9],
        [8, 9],
    ]


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("criterion", "DAI")
def test_plots_cost_no_intercept_that_the_formula_lacks(criterion):
    """The rule leaves a first sample with three values of x, at which three powers fit anything."""
    factors, formula = {"x": lb.Between(-1, 10), "w": TWO}, "~ 0 + x + I(x^2) + I(x^3) + w"
    options = {"block_size": 6, "hard_to_change": "w", "forbid": "x>0.9", "rng": 0}
    design = lb.exact_design(factors, formula, 24, criterion=criterion, **options)
    assert 0 < design.lower_bound < design.value


def test_the_order_is_random_and_repeats_from_the_seed():
    def table(seed):
        return lb.exact_design(
            dict.fromkeys("ws", TWO), "~ w * s", 16, hard_to_change="w", rng=seed
        ).table

    assert table(1).equals(table(1))
    assert {tuple(table(seed).iloc[0]) for seed in range(16)} == {
        (1, w, s) for w in TWO for s in TWO
    }


@pytest.fixture(scope="module")
def results():
    design = lb.exact_design(
        dict.fromkeys("wst", TWO), "~ .", 24, block_size=4, hard_to_change="w", rng=0
    )
    rng = np.random.default_rng(0)
    return design.table.assign(y=rng.normal(size=24) + rng.normal(size=7)[design.table.block])


@pytest.mark.parametrize(("formula", "misfit"), [("y ~ w + s + t", "auto"), ("y ~ .", "none")])
def test_the_analysis_has_the_two_strata(results, formula, misfit):
    """In a balanced split plot, REML gives the analysis of variance's estimates."""
    means = results.groupby("block").y.transform("mean")
    between = 1 / 4 * ((means - means.groupby(results.w).transform("mean")) ** 2).sum()
    within = np.linalg.lstsq(results[["s", "t"]], results.y - means)[1].item() / 16
    components = lb.from_table(results, formula, goal="max", misfit=misfit).variance_components
    assert components.to_dict() == pytest.approx(
        {"block": (between - within) / 4, "Residual": within}, rel=1e-4
    )


def test_plots_are_random_even_if_the_data_do_not_show_them(results):
    level = results.assign(y=results.y - 0.99 * results.groupby("block").y.transform("mean"))
    assert "block" in lb.from_table(level, "y ~ w + s + t", goal="max").variance_components


def test_plots_that_are_given_as_fixed_blocks_get_the_remedy(results):
    with pytest.raises(ValueError, match="whole plots, give them as random"):
        lb.from_table(results, "y ~ w + s + t", goal="max", block="block")


def test_no_plot_to_spare_is_warned_of_before_and_after():
    with pytest.warns(lb.StudyWarning, match="None is left to estimate the plots' variance"):
        design = lb.exact_design(
            dict.fromkeys("ws", TWO), "~ .", 8, block_size=4, hard_to_change="w"
        )
    with pytest.warns(lb.StudyWarning, match="may pass for an effect"):
        lb.from_table(design.table.assign(y=np.arange(8) ** 0.5), "y ~ w + s", goal="max")


def test_a_hard_factor_is_judged_by_the_plots_means(results):
    """Its interval is Student's from the six means, and not from the 24 runs."""
    means = results.groupby("block")[["w", "y"]].mean()
    low, high = (own.y for _, own in means.groupby("w"))
    margin = stats.t.ppf(0.95, 4) * np.sqrt((low.var() + high.var()) / 3)
    for share, misfit in [(0.98, "auto"), (0.98, "none"), (1.02, "none")]:
        shifted = results.y + (results.w > 0) * (share * margin - high.mean() + low.mean())
        study = lb.from_table(
            results.assign(y=shifted), "y ~ w + s + t", goal="max", by="w", misfit=misfit
        )
        assert lb.analyze(study).settled == (share > 1)

"""A table that grows, and rows of totals of a measurement."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from growing import daily_totals, ever_wrong
from scipy import special

import linbai as lb
from linbai.inference.ongoing import sequence_reach

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")


@pytest.mark.slow
@pytest.mark.parametrize("is_known", [True, False])
def test_the_sequence_holds_at_every_one_of_many_looks(is_known):
    runs, problem = np.random.default_rng(0).normal(size=(4000, 1500)), lb.Problem(np.eye(2))
    counts = np.unique(np.geomspace(2, 1500, 40).astype(int))
    means = runs.cumsum(axis=1)[:, counts - 1] / counts
    sds = np.sqrt(((runs**2).cumsum(axis=1)[:, counts - 1] - counts * means**2) / (counts - 1))
    reach = [
        sequence_reach(np.array([n**-0.5]), problem, np.inf if is_known else n - 1, 0.2)[0]
        for n in counts
    ]
    scores = np.abs(means) / (1 if is_known else sds)
    assert 0.02 < (scores > reach).any(axis=1).mean() < 0.2
    assert (scores * np.sqrt(counts) > special.ndtri(0.9)).any(axis=1).mean() > 0.7


def test_the_interval_ends_where_the_mixture_reaches_its_level():
    table = pd.DataFrame({"page": list("AB") * 50, "y": 0.0})
    study = lb.from_table(table, "y ~ page", goal="max", noise_sd=1)
    found = lb.analyze(study, question=lb.questions.BeatsControl("A"), ongoing=True)
    gains, score = 25 * 4.0 ** np.arange(2, -14, -1), found.table.high[1] * 5
    mixture = np.mean(np.exp(score**2 * gains / (1 + gains) / 2) / np.sqrt(1 + gains))
    assert 20 <= mixture < 20.5
    assert "however often" in found.assumptions
    assert "one look" in (plain := lb.analyze(study).assumptions)
    assert "--ongoing" in plain


@pytest.mark.slow
@pytest.mark.parametrize("world", ["Orders", "Revenue"])
def test_an_a_a_test_is_seldom_wrong_on_any_day(world):
    found = [ever_wrong(world, seed, (2, 4, 8, 16), confidence=0.8) for seed in range(25)]
    plain, ongoing = np.sum(found, axis=0)
    assert ongoing <= 5 < plain


@pytest.mark.parametrize("block", [None, "day"])
def test_totals_of_a_measurement_are_fitted_by_weighted_least_squares(block):
    table = daily_totals(np.random.default_rng(0), 8, "ABC")
    options = {"goal": "max", "out_of": "visitors", "block": block, "misfit": "none"}
    study = lb.from_table(table, "revenue ~ page", **options)
    formula = "I(revenue / visitors) ~ page" + (" + C(day)" if block else "")
    fit = smf.wls(formula, table, weights=table.visitors).fit()
    found = lb.analyze(study, question=lb.questions.BeatsControl("A"))
    assert found.table.difference[1:].tolist() == pytest.approx(fit.params.iloc[1:3].tolist())
    assert study.problem.noise_sd == pytest.approx(fit.scale**0.5)
    assert study.problem.noise_df == fit.df_resid
    assert str(found).startswith("revenue is read as each row's total over its visitors")


@pytest.mark.parametrize(
    ("name", "days", "unit", "message"),
    [
        ("cents", 8, 100, "looks like an average"),
        ("cents per visitor", 2, 100, "looks like an average"),
        ("spend", 2, 1, "not a count of successes"),
    ],
)
def test_averages_are_not_divided_again(name, days, unit, message):
    table = daily_totals(np.random.default_rng(0), days)
    table[name] = unit * table.revenue / table.visitors
    with pytest.raises(ValueError, match=message):
        lb.from_table(table, f"`{name}` ~ page", goal="max", out_of="visitors")

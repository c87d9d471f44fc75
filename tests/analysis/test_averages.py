"""An average is of the thing shown, and only over settings that can exist."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

import linbai as lb
from linbai import algorithms as alg
from linbai.models import Examination, Runs
from linbai.models.factor_kernel import FactorKernel
from linbai.questions import BeatsControl, Threshold
from theory.problem import factors_of

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

RATES = {"family": "binomial", "out_of": "visits"}


def estimates(study, **options):
    return lb.analyze(study, **options).table.set_index("setting").estimate.to_dict()


def grid(**levels):
    return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))


def finish(experiment, outcome):
    while not experiment.done:
        runs = experiment.ask()
        experiment.tell(runs.index, outcome(runs))
    return experiment.analyze().table.set_index("setting")


@pytest.fixture
def pages(fault):
    return fault("by_rate.csv", "sales ~ page*device", by="page", **RATES)


def test_by_averages_rates_and_not_logits(pages):
    result = lb.analyze(pages)
    assert estimates(pages) == pytest.approx({"page=new": 0.1525, "page=old": 0.11})
    assert pages.instance.target_means == pytest.approx([0.11, 0.1525])
    assert result.table.setting[result.confirmed].tolist() == ["page=new"]
    error = np.sqrt((0.02 * 0.98 + 0.2 * 0.8) / 20_000) / 2
    assert result.table.standard_error[0] == pytest.approx(error)
    effects = result.effects.set_index("level")["mean"]
    assert effects[["new", "phone"]].tolist() == pytest.approx([0.1525, 0.0125])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["plan", alg.TrackBudget(9000), alg.TrackConfidence(0.05)])
def test_a_live_run_averages_rates_too(pages, tmp_path, method):
    rates = np.array([0.02, 0.2, 0.005, 0.3])
    method = lb.plan(pages, eps=0.01, rng=0) if method == "plan" else method
    lb.Experiment.create(tmp_path / "a.jsonl", pages, method, rng=0)
    experiment = lb.Experiment.open(tmp_path / "a.jsonl")
    table = finish(experiment, lambda runs: (rates[runs.arm] * runs.trials).round())
    assert table.estimate.tolist() == pytest.approx([0.11, 0.1525], abs=0.004)
    assert experiment.recommendation == 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_rates_over_levels_and_blocks_agree_with_statsmodels_and_the_delta_method(family, seed):
    rng = np.random.default_rng(seed)
    whole = grid(a=list("ABC"), x=[0.0, 1.0, 2.0], day=list("pqr"))
    links = whole.a.map({"A": 0, "B": 0.5, "C": -1}) + whole.x - 3 + 1.5 * (whole.day == "q")
    table = whole.assign(visits=rng.integers(200, 900, len(whole)))
    table["k"] = rng.binomial(table.visits, expit(links))
    table = table.drop(rng.choice(len(table), 4, replace=False))
    options = {"family": family, "out_of": "visits", "block": "day", "misfit": "none"}
    study = lb.from_table(table, "k ~ a + x", goal="min", by="a", **options)
    found = lb.analyze(study).table.set_index("a")

    kind = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    model = smf.glm("I(k / visits) ~ a + x + day", table, family=kind, var_weights=table.visits)
    fit = model.fit(scale=study.problem.dispersion, tol=1e-12)
    for level, rows in whole.groupby("a"):
        theirs = fit.get_prediction(rows)
        rates = theirs.predicted_mean
        dummies = [rows.a == "B", rows.a == "C", rows.day == "q", rows.day == "r", rows.x]
        slope = kind.variance(rates) @ np.column_stack([np.ones(9), *dummies]) / 9
        assert found.estimate[level] == pytest.approx(rates.mean())
        error = np.sqrt(slope @ fit.cov_params() @ slope)
        assert found.standard_error[level] == pytest.approx(error, rel=1e-5)


def test_a_threshold_is_beside_the_average_of_the_blocks_rates(fault):
    study = fault("block_rate.csv", "bugs ~ spray", block="week", family="poisson", goal="min")
    result = lb.analyze(study, question=Threshold(40))
    assert result.table.estimate.tolist() == pytest.approx([50, 100])
    assert -study.instance.means == pytest.approx([50, 100])
    assert not len(result.contenders)


def test_a_refuted_formula_still_averages_rates(fault):
    study = fault("by_rate.csv", "sales ~ page + device", by="page", **RATES)
    days = pd.read_csv(fault.folder / "by_rate.csv").loc[np.repeat(range(4), 4)]
    days["sales"] += np.tile([-9, 9, -4, 4], 4)
    for misfit in ("auto", "any"):
        study = lb.from_table(days, study.formula, goal="max", by="page", misfit=misfit, **RATES)
        assert estimates(study) == pytest.approx({"page=new": 0.1525, "page=old": 0.11}, rel=5e-3)


@pytest.mark.slow
def test_the_stated_level_holds_where_logits_rank_the_other_way():
    """The pages tie on their average rate, so any confirmation is wrong."""
    table = grid(page=["old", "new"], device=["phone", "desk"]).assign(visits=2000)
    rates, rng, wrong = [0.1, 0.2, 0.01, 0.29], np.random.default_rng(0), 0
    for _ in range(150):
        drawn = table.assign(sales=rng.binomial(table.visits, rates))
        study = lb.from_table(drawn, "sales ~ page*device", goal="max", by="page", **RATES)
        wrong += len(lb.analyze(study, question=BeatsControl("new")).confirmed)
    assert wrong <= 10  # one side of 5% expects 3.75, and this has a chance of 0.2%


@pytest.mark.parametrize(
    ("name", "formula", "by", "expected"),
    [
        ("zero_dose.csv", "y ~ product + dose", "product", [10, 14.025, 13.025]),
        ("zero_dose.csv", "y ~ product * dose", "product", [10, 14.025, 13.025]),
        ("zero_dose.csv", "y ~ product + C(dose)", "product", [10, 14.025, 13.025]),
        ("nested_by.csv", "y ~ maker/hybrid", "maker", [35.5, 26 + 1 / 6]),
        ("nested_by.csv", "y ~ maker + hybrid", "maker", [35.5, 26 + 1 / 6]),
    ],
)
@pytest.mark.parametrize("misfit", ["auto", "any"])
def test_a_level_keeps_its_own_doses_and_hybrids(fault, name, formula, by, expected, misfit):
    result = lb.analyze(fault(name, formula, by=by, misfit=misfit))
    assert result.table.estimate.tolist() == pytest.approx(expected)
    effects = result.effects.query("factor == @by").set_index("level")["mean"]
    assert effects[result.table[by]].tolist() == pytest.approx(expected)


def test_a_measured_number_is_still_adjusted_for():
    table = pd.DataFrame({"g": list("AAABBB"), "x": [1.0, 2, 3, 7, 8, 9]})
    table["y"] = 2 * table.x + [0.1, -0.2, 0.1] * 2
    found = estimates(lb.from_table(table, "y ~ g + x", goal="max", by="g"))
    assert found == pytest.approx({"g=A": 10, "g=B": 10})


def test_a_control_that_shares_its_zero_needs_a_word_from_the_user(fault):
    table = pd.read_csv(fault.folder / "zero_dose.csv")
    table.loc[len(table)] = ["P", 0, 8.0]
    options = {"formula": "y ~ product + dose", "goal": "max", "by": "product"}
    with pytest.raises(
        ValueError, match=r"--forbid 'product=none, dose>0'.*--candidates factorial"
    ):
        lb.from_table(table, **options)
    ruled = lb.from_table(table, forbid="product=none, dose>0", **options)
    assert estimates(ruled)["product=none"] == pytest.approx(10)
    assert not any("rules out nothing" in warning for warning in ruled.warnings)
    crossed = lb.from_table(table, candidates="factorial", **options)
    assert estimates(crossed)["product=none"] == pytest.approx(14, abs=0.1)


def test_the_kernel_of_listed_averages_is_the_average_of_the_kernel(fault):
    factors = factors_of(fault("nested_by.csv", "y ~ maker/hybrid", by="maker").problem)
    kernel, means = FactorKernel(factors), factors.averaging()
    weights = np.random.default_rng(0).random((3, len(kernel.owners)))
    each = kernel.correlation(weights, factors.arms, factors.arms)
    assert kernel.correlation(weights, factors.targets, factors.arms) == pytest.approx(means @ each)
    both = kernel.correlation(weights, factors.targets, factors.targets)
    assert both == pytest.approx(means @ each @ means.T)
    assert kernel.overlap(factors.targets, factors.targets) == pytest.approx(means @ means.T)


def test_the_wider_models_average_has_the_errors_of_its_members():
    table = grid(a=list("ABC"), b=list("uvw"), rep=range(3))
    table["y"] = np.random.default_rng(0).normal(size=27) + 5 * (
        (table.a == "A") & (table.b == "u")
    )
    options = {"formula": "y ~ a + b", "goal": "max", "forbid": "a=C, b=w"}
    table = table.query("a != 'C' or b != 'w'")
    each, by = (lb.from_table(table, by=by, **options) for by in (None, "a"))
    runs = Runs(np.repeat(range(8), 3), np.ones(24, int), table.y.to_numpy())
    settings, averages = (Examination(own.problem, runs).wide for own in (each, by))
    means = factors_of(by.problem).averaging()
    assert averages.marginals.means == pytest.approx(means @ settings.marginals.means)
    expected = means @ settings.covariance(np.arange(8)) @ means.T
    assert averages.covariance(np.arange(3)) == pytest.approx(expected)
    assert averages.marginals.variances == pytest.approx(expected.diagonal())


def test_hierarchical_averages_a_makers_own_hybrids(fault, tmp_path):
    study = fault("nested_by.csv", "y ~ maker/hybrid", by="maker")
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, alg.Hierarchical(30), rng=0)
    table = finish(experiment, lambda runs: study.instance.means[runs.arm])
    assert table.estimate.tolist() == pytest.approx([35.5, 26.17], abs=0.3)


@pytest.mark.parametrize("block", ["site:rep", "site/rep", "field"])
@pytest.mark.parametrize("rows", [8, 6])
def test_blocks_may_lie_within_a_factor_that_is_averaged_over(fault, block, rows):
    table = pd.read_csv(fault.folder / "sites.csv").sort_values(["site", "rep"])[:rows]
    table["field"] = table.site.astype(str) + table.rep.astype(str)
    if rows < 8:  # one site has three blocks, and the other has one
        table = pd.concat([table, table[:2].assign(rep=9, field="new", y=[5.0, 5.4])])
    study = lb.from_table(table, "y ~ gen*site", goal="max", block=block, by="gen", misfit="none")
    cells = table.groupby(["gen", "site"]).y.mean().groupby("gen").mean()
    assert list(estimates(study).values()) == pytest.approx(cells.tolist())
    assert study.problem.noise_df == 2
    if rows == 8:
        assert (*cells, study.problem.noise_sd) == pytest.approx((7.05, 7.725, 0.1275), abs=5e-5)


def test_blocks_within_a_factor_cannot_tell_its_own_levels_apart(fault):
    with pytest.raises(ValueError, match=r"lie within site.*--by.*--random site:rep"):
        fault("sites.csv", "y ~ gen*site", block="site:rep")


@pytest.mark.parametrize("method", [alg.Static, alg.TrackBudget])
@pytest.mark.parametrize("events", [0, 1])
def test_rates_stay_in_their_range_and_rounding_selects_nothing(fault, tmp_path, method, events):
    study = fault("grid.csv", "~ page + button", family="binomial", goal="min")
    algorithm = method(200, question=BeatsControl("old, red"))
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, algorithm, rng=0)
    table = finish(experiment, lambda runs: events * (runs.arm == 3))
    assert table.estimate.between(0, 1).all()
    assert table[["low", "high"]].abs().max().max() <= 1
    assert experiment.recommendation is None
    assert events or not table.estimate.any()


def test_excluding_a_whole_level_leaves_the_rest(pilot, tmp_path):
    study = lb.from_table(pilot, "y ~ variety + dose", goal="max", by="variety")
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, alg.TrackBudget(60), rng=0)
    experiment.exclude(np.flatnonzero(study.settings.variety == "Bea"))
    table = finish(experiment, lambda runs: study.instance.means[runs.arm])
    assert table.verdict["variety=Bea"] == "excluded"
    assert study.problem.labels[experiment.recommendation] == "variety=Cy"


def treated(control, doses):
    rows = [grid(product=["water"], dose=[control]), grid(product=["P", "Q"], dose=doses)]
    table = pd.concat(rows).merge(grid(soil=["dry", "wet"], rep=[0, 1]), how="cross")
    gain = np.where((table["product"] == "water") == (table.soil == "dry"), 6, 0)
    return table.assign(y=gain + np.sin(np.arange(len(table))) + pd.factorize(table.dose)[0])


@pytest.mark.parametrize(("control", "doses"), [(0, [10, 20, 30]), ("none", ["low", "high"])])
def test_a_control_keeps_its_own_dose_when_a_third_factor_is_chosen(control, doses):
    table, formula = treated(control, doses), "y ~ product*soil + dose"
    expected = smf.ols(formula, table).fit().fittedvalues.groupby(table.soil).mean()
    found = estimates(lb.from_table(table, formula, goal="max", by="soil", misfit="none"))
    assert [found["soil=dry"], found["soil=wet"]] == pytest.approx(expected.tolist())


def test_a_doubtful_control_is_refused_only_where_it_bears_on_the_choice():
    table = treated(0, [0, 10, 20])
    with pytest.raises(ValueError, match="product=water occurs only with dose=0"):
        lb.from_table(table, "y ~ product*soil + dose", goal="max", by="soil")
    assert len(estimates(lb.from_table(table, "y ~ product + soil + dose", goal="max", by="soil")))


@pytest.mark.parametrize("options", [{}, {"misfit": "any"}, RATES])
def test_an_average_leaves_out_what_is_excluded(tmp_path, options):
    table = grid(page=["new", "old"], device=["desk", "phone", "watch"], day=[0, 1, 2])
    table["sales"] = np.repeat([100, 120, 900, 200, 220, 240], 3) + np.tile([-4, 0, 4], 6)
    table = table.assign(visits=1000) if options is RATES else table
    study = lb.from_table(table, "sales ~ page*device", goal="max", by="page", **options)
    path, unit = tmp_path / "ab.jsonl", 1000 if options is RATES else 1
    experiment = lb.Experiment.create(path, study, alg.TrackBudget(6000), reuse_pilot=True, rng=0)
    assert experiment.status().leader == "page=new"
    experiment.exclude("page=new, device=watch")
    again = lb.Experiment.open(path)
    assert (unit * again.analyze().table.estimate).tolist() == pytest.approx([110, 220], abs=1)
    assert again.status().leader == "page=old"
    assert 2 not in again.ask().arm.tolist()


def test_a_finished_plan_is_judged_again_on_the_averages_that_are_left(tmp_path):
    levels = {"page": ["new", "old"], "device": ["desk", "phone", "watch"]}
    study = lb.from_table(levels, "~ page*device", goal="max", by="page", noise_sd=1)
    experiment = lb.Experiment.create(tmp_path / "ab.jsonl", study, lb.plan(study, eps=1), rng=0)
    runs = experiment.ask()
    experiment.tell(runs.index, np.array([0, 0, 90, 9, 9, 9])[runs.arm] + np.sin(runs.index))
    assert experiment.status().leader == "page=new"
    experiment.exclude([2])
    assert experiment.status().leader == "page=old"


def test_an_average_that_must_keep_an_excluded_setting_says_so(tmp_path):
    table = grid(page=["new", "old"], device=["desk", "phone", "watch"]).iloc[1:]
    study = lb.from_table(table, "~ page + device", goal="max", by="page", noise_sd=1)
    experiment = lb.Experiment.create(tmp_path / "ab.jsonl", study, alg.TrackBudget(60), rng=0)
    experiment.exclude("page=old, device=watch")
    assert "The averages still include" in experiment.status().reason


@pytest.mark.parametrize("formula", ["cbind(k, n - k) ~ a + b", "I(k > 1) ~ a + b"])
def test_shares_without_a_family_stay_within_their_range(formula):
    table = grid(a=["a1", "a2"], b=["b1", "b2"]).assign(k=[0, 2, 2, 30], n=100)
    study = lb.from_table(table, formula, goal="min" if "cbind" in formula else "max")
    result = lb.analyze(study)
    assert result.table.estimate.between(0, 1).all()
    assert result.effects["mean"].between(0, 1).all()
    assert result.table[["low", "high"]].abs().max(axis=None) <= 1
    assert "(-0.0" not in str(study)

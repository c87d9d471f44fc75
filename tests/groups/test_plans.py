"""Plans that count groups, their field books, and the experiments that run them."""

import re
import shlex
from itertools import combinations, islice

import grouped_worlds
import numpy as np
import pandas as pd
import pytest
from grouped_worlds import harvest, quietly, study_of
from real_worlds import grid
from scipy import stats

import linbai as lb
from linbai.questions import Threshold, Top

VARIANCES = {"site": 4, "site:rep": 0.3, "site:gen": 0.5}
FORMULA = "y ~ gen + (1|site/rep) + (1|site:gen)"


@pytest.fixture(scope="module")
def pilot():
    return harvest(grid(site=6, rep=3, gen=6), VARIANCES, np.random.default_rng(0))


@pytest.fixture(scope="module")
def study(pilot):
    return study_of(pilot, FORMULA)


def plan(study, **options):
    return quietly(lb.plan, study, **{"rng": 0, "estimates": False} | options)


def start(tmp_path, study, planned, **options):
    return quietly(lb.Experiment.create, tmp_path / "trial.jsonl", study, planned, **options)


def test_the_pilots_own_layout_has_students_t():
    table = harvest(
        grid(site=6, rep=3, gen=2), {"site": 4, "site:gen": 9}, np.random.default_rng(0)
    )
    study = study_of(table, "y ~ gen", block="site", random="site:gen", misfit="none")
    gaps = np.diff(table.y.to_numpy().reshape(6, 3, 2).mean(axis=1))[:, 0]
    found = plan(study, budget=60, groups={"site": 10})
    assert (found.groups, found.replicates) == ({"site": 10}, 3)
    assert found.eps == pytest.approx(stats.t.ppf(0.95, 5) * gaps.std(ddof=1) / 10**0.5, rel=3e-3)


def test_a_large_pilot_gives_the_closed_form():
    table = harvest(
        grid(site=400, rep=2, gen=5), {"site": 4, "site:gen": 1}, np.random.default_rng(0)
    )
    study = study_of(table, "y ~ gen + (1|site) + (1|site:gen)", misfit="none")
    _, between, residual = study.variance_components
    found = plan(study, budget=160, groups={"site": 8})
    # Bechhofer's constant for the best of five at 95% is 3.0552.
    assert found.eps == pytest.approx(3.0552 * np.sqrt(between / 8 + residual / 32), rel=0.02)


def test_it_finds_the_fewest_replicates(study):
    found = plan(study, eps=1.1, groups={"site": 10})
    assert found.groups == {"site": 10, "rep": found.replicates}
    assert found.allocation.tolist() == [10 * found.replicates] * 6
    assert plan(study, budget=found.guaranteed_budget, groups={"site": 10}).eps <= 1.1
    assert plan(study, budget=found.guaranteed_budget - 1, groups={"site": 10}).eps > 1.1
    assert found.kind == "calibrated"


def test_too_few_sites_are_refused_with_the_least_that_would_do(study):
    with pytest.raises(ValueError, match="No number of replicates") as refusal:
        plan(study, eps=0.6, groups={"site": 4})
    least = int(re.search(r"at least (\d+) levels of site", str(refusal.value))[1])
    assert plan(study, eps=0.6, groups={"site": least}).groups["site"] == least
    with pytest.raises(ValueError, match=f"at least {least} levels"):
        plan(study, eps=0.6, groups={"site": least - 1})


def test_costs_choose_the_cheapest_trade(study):
    found = plan(study, eps=1, group_costs={"site": 60})
    sites = found.groups["site"]
    assert found.cost == 60 * sites + found.guaranteed_budget == found.trade_off.cost.min()
    others = [plan(study, eps=1, groups={"site": n}) for n in range(sites - 1, sites + 6)]
    assert found.cost == min(60 * own.groups["site"] + own.guaranteed_budget for own in others)
    assert plan(study, eps=1).groups["site"] > sites
    assert found.trade_off.replicates.is_monotonic_decreasing
    assert "More groups need fewer replicates" in " ".join(str(found).split())


def test_replicates_do_not_count_where_the_pilot_had_none(pilot):
    study = study_of(pilot.query("rep == 'rep0'"), "y ~ gen + (1|site)")
    with pytest.raises(ValueError, match="at least"):
        plan(study, eps=0.7, groups={"site": 8})


def test_a_block_that_is_counted_may_interact_whatever_its_test_said(pilot):
    study = study_of(pilot, "y ~ gen", block="site/rep", misfit="none")
    with pytest.raises(ValueError, match="No number of replicates"):
        plan(study, eps=0.5, groups={"SITE": 4})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"farm": 3}}, "grouping columns are: site, rep"),
        ({"groups": 8}, "a number for each grouping column"),
        ({"groups": {"site": 0}}, "groups.'site'."),
        ({"groups": {"site": 2.5}}, "groups.'site'."),
        ({"group_costs": {"site": -1}}, "group_costs.'site'."),
        ({"groups": {"site": 21}, "looks": 2}, "multiple of 2"),
        ({"eps": None, "budget": 30, "groups": {"site": 8}}, "they cost is 48"),
        ({"eps": 1e-3}, "size limit"),
        ({"made": [1] * 6}, "which groups"),
    ],
)
def test_bad_requests_are_refused(study, options, message):
    with pytest.raises(ValueError, match=message):
        plan(study, **{"eps": 1} | options)


def test_groups_need_a_grouped_pilot():
    with pytest.raises(ValueError, match="grouping columns are: none"):
        lb.plan(lb.Problem(np.eye(2)), eps=1, groups={"site": 3})


def test_a_field_book_resolves_and_is_random_at_each_level(study):
    found, other = (
        plan(study, budget=120, groups={"site": 4}, block_size=2, rng=rng) for rng in (0, 1)
    )
    book = found.block_table()
    assert list(book) == ["site", "rep", "replicate", "block", "order", "plot", "arm", "gen"]
    assert (book.groupby(["site", "replicate"]).gen.nunique() == 6).all()
    assert book.groupby("block")[["site", "replicate"]].nunique().eq(1).all(axis=None)
    assert book["plot"].tolist() == list(range(1, 121))
    assert found.blocks.tolist() == book.arm.to_numpy().reshape(-1, 2).tolist()
    met = pd.Series([pair for own in found.blocks for pair in combinations(sorted(own), 2)])
    assert met.nunique() == 15
    assert book.query("order == 1").groupby(["site", "replicate"]).gen.first().nunique() > 3
    assert not book.equals(other.block_table())


def test_a_plan_in_small_blocks_has_the_error_of_its_own_book():
    rng, variances = np.random.default_rng(0), {"site": 1, "site:rep:block": 2, "site:gen": 0.5}
    table = grid(site=150, rep=2, block=3, plot=2).drop(columns="plot")
    table["gen"] = [f"g{at}" for _ in range(300) for at in rng.permutation(6)]
    study = study_of(
        harvest(table, variances, rng), "y ~ gen", random=list(variances), misfit="none"
    )
    found = plan(study, budget=48, groups={"site": 4})
    book, sizes = found.block_table(), study.variance_components
    covariance = sizes["Residual"] * np.eye(48)
    for term in variances:
        groups = book.groupby(term.split(":"), observed=True).ngroup().to_numpy()
        covariance += sizes[term] * (groups[:, None] == groups)
    rows = np.eye(6)[book.arm]
    errors = rng.multivariate_normal(
        np.zeros(6), np.linalg.inv(rows.T @ np.linalg.solve(covariance, rows)), 40_000
    )
    exact = np.quantile(errors.max(axis=1, keepdims=True) - errors, 0.95, axis=0).max()
    assert exact <= found.eps <= 1.12 * exact


@pytest.mark.parametrize("name", ["block", "replicate", "plot", "order", "arm", "trials", "state"])
def test_a_grouping_may_have_any_name(pilot, tmp_path, name):
    study = study_of(
        pilot.rename(columns={"rep": name}), f"y ~ gen + (1|site/{name}) + (1|site:gen)"
    )
    found = plan(study, budget=72, groups={"site": 4})
    assert found.blocks.shape == (12, 6)
    runs = (experiment := start(tmp_path, study, found)).ask()
    shifts = np.random.default_rng(0).normal(0, 30, 12).repeat(6)
    experiment.tell(runs.index, shifts + np.random.default_rng(1).normal(size=72))
    assert experiment.analyze().variance_components["Residual"] < 2


def test_whole_plots_stay_together():
    table = harvest(grid(rep=4, water=3, gen=4), {"rep:water": 1}, np.random.default_rng(0))
    book = plan(study_of(table, "y ~ water * gen + Error(rep/water)"), eps=2).block_table()
    assert (book.water.to_numpy().reshape(-1, 4) == book.water.to_numpy()[::4, None]).all()
    assert book.groupby("rep").water.first().nunique() > 1


def test_units_each_get_one_setting():
    table = grid(diet=3, animal=5, reading=3).drop(columns="reading")
    table = harvest(
        table.assign(animal=table.diet + table.animal), {"animal": 1}, np.random.default_rng(0)
    )
    found = plan(study_of(table, "y ~ diet + (1|animal)"), eps=1, group_costs={"animal": 20})
    units = found.block_table().groupby("animal").diet.agg(["nunique", "size"])
    assert (len(units), *units.max()) == (found.groups["animal"], 1, found.replicates)
    assert found.replicates > 1


@pytest.fixture(scope="module")
def days():
    return harvest(grid(day=4, twice=2, oven=4), {"day": 4}, np.random.default_rng(0))


def test_a_blocked_pilots_plan_comes_in_its_blocks(days, tmp_path):
    study = study_of(days, "y ~ oven", block="day", misfit="none")
    found = plan(study, eps=0.6)
    sheet = start(tmp_path, study, found).sheet()
    assert found.blocks.shape[1] == 8
    assert sheet.arm.tolist() == found.blocks.ravel().tolist()
    assert sheet.day.tolist() == sheet.block.tolist() == (np.arange(len(sheet)) // 8 + 1).tolist()
    assert plan(study, budget=42).blocks.shape == (6, 7)
    assert plan(study, eps=0.6, block_size="none").blocks is plan(study, eps=3).blocks is None


def test_default_blocks_never_refuse_a_plan(days):
    study = study_of(days, "y ~ oven", block="day", misfit="none")
    assert (
        "kept in one block, since free block" in plan(study, question=Threshold(0, 1)).assumptions
    )
    table = grid(day=3, a=2, b=3).assign(n=500, y=np.random.default_rng(0).binomial(500, 0.3, 18))
    rates = study_of(table, "y ~ a + b", block="day", out_of="n", family="binomial", misfit="none")
    assert "kept in one block, since with a family" in plan(rates, eps=0.05).assumptions
    assert "do not suit this plan" in plan(study, eps=0.003).assumptions


def test_plain_blocks_resolve_where_they_can():
    found = lb.plan(lb.Problem(np.eye(9)), budget=36, block_size=3, rng=0)
    book = found.block_table()
    assert (book.groupby("replicate").arm.nunique() == 9).all()
    assert len({pair for own in found.blocks for pair in combinations(sorted(own), 2)}) == 36


@pytest.mark.parametrize("name", ["book.csv", "book.xlsx"])
def test_a_live_experiment_issues_the_book_and_fits_the_same_terms(study, tmp_path, name):
    found, rng = plan(study, eps=1.2, groups={"site": 9}), np.random.default_rng(1)
    start(tmp_path, study, found).write_sheet(path := tmp_path / name)
    sheet = (pd.read_csv if name.endswith("csv") else pd.read_excel)(path)
    shared = ["site", "rep", "replicate", "block", "plot", "arm", "gen"]
    assert sheet[shared].to_numpy().tolist() == found.block_table()[shared].to_numpy().tolist()
    grown = harvest(sheet, VARIANCES, rng, 3.0 * (sheet.arm == 2))
    experiment = lb.Experiment.open(tmp_path / "trial.jsonl")
    experiment.record(grown.iloc[:20])
    assert not experiment.status().confirmed
    experiment.record(grown)
    status, live = experiment.status(), experiment.analyze()
    assert (status.done, status.promise_met, status.recommendation) == (True, True, 2)
    table = lb.analyze(study_of(experiment.observations(), FORMULA))
    assert live.variance_components.to_dict() == pytest.approx(table.variance_components.to_dict())
    ours, theirs = (
        own.table.sort_values("gen")[["estimate", "low", "high"]] for own in (live, table)
    )
    assert ours.to_numpy() == pytest.approx(theirs.to_numpy(), rel=0.02, abs=1e-9)


def test_a_more_variable_year_asks_for_more_sites(study, tmp_path):
    rng, experiment = (
        np.random.default_rng(0),
        start(tmp_path, study, plan(study, eps=1.2, groups={"site": 9})),
    )
    while True:
        runs = experiment.ask()
        grown = harvest(runs, {"site:gen": 6}, rng)
        # Ties, so that no lead settles it.
        experiment.tell(runs.index, grown.y - grown.groupby("arm").y.transform("mean"))
        if (status := experiment.status()).promise_met:
            break
        assert status.eps_reached > 1.2
        assert "less precise than the pilot implied" in status.reason
        assert experiment.ask().empty
        experiment.raise_budget(len(experiment.observations()) + status.runs_to_finish)
    made = experiment.observations()
    assert 1 < status.batches < 4
    assert made.groupby("site").batch.nunique().eq(1).all()
    assert made.site.nunique() > 30
    assert made["plot"].is_unique


def test_one_new_year_keeps_the_pilots_variance_for_years(tmp_path):
    rng, variances = np.random.default_rng(0), {"year:gen": 1, "site:gen": 0.2}
    table = harvest(grid(year=8, site=4, gen=4), variances, rng)
    study = study_of(table, "y ~ gen", random=list(variances))
    experiment = start(tmp_path, study, plan(study, budget=200, groups={"year": 1}))
    runs = experiment.ask()
    experiment.tell(runs.index, harvest(runs, variances, rng).y)
    analysis = experiment.analyze()
    assert analysis.variance_components["year:gen"] == study.variance_components["year:gen"]
    assert analysis.table.standard_error.min() > study.variance_components["year:gen"] ** 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"looks": 2},
        {"screen": True},
        {"made": True},
        {"question": Top(2, 1)},
        {"question": Threshold(0, 1)},
    ],
    ids=str,
)
def test_a_plans_options_go_with_groups(study, tmp_path, options):
    found, rng = plan(study, eps=1, **options), np.random.default_rng(0)
    experiment = start(tmp_path, study, found, reuse_pilot="made" in options)
    while len(runs := experiment.ask()):
        experiment.fail(runs.index[:1])
        means = np.where(runs.arm < 2, 20 + 9.0 * runs.arm, -20) * ("made" not in options)
        grown = harvest(runs, VARIANCES, rng, means)
        experiment.tell(runs.index[1:], grown.y[1:])
    status = experiment.status()
    assert (status.done, status.batches) == (True, 1)
    if "made" in options:
        assert found.groups["site"] < plan(study, eps=1).groups["site"]
        assert len(experiment.analyze().residuals) == found.guaranteed_budget - 1 + 108
    else:
        assert status.promise_met
        assert status.selected == ((1, 0) if "question" in options else (1,))


def test_an_exclusion_leaves_the_rest_of_the_book(study, tmp_path):
    found = plan(study, eps=1)
    experiment = start(tmp_path, study, found)
    experiment.exclude([0])
    runs = experiment.ask()
    assert runs["plot"].tolist() == found.block_table().query("arm > 0")["plot"].tolist()
    experiment.tell(
        runs.index, harvest(runs, VARIANCES, np.random.default_rng(0), 9.0 * runs.arm).y
    )
    assert experiment.status().recommendation == 5


def test_other_methods_say_that_they_do_not_count_groups(study, tmp_path):
    with pytest.warns(lb.StudyWarning, match="does not count groups"):
        experiment = lb.Experiment.create(
            tmp_path / "a.jsonl", study, lb.algorithms.TrackBudget(30)
        )
    variance = study.variance_components[["site:gen", "Residual"]].sum()
    assert experiment.problem.noise_sd == pytest.approx(variance**0.5)


def test_the_command_that_a_plan_prints_issues_its_book(cli, pilot):
    pilot.to_csv("pilot.csv", index=False)
    source = ["pilot.csv", "--formula", "y ~ gen", "--maximize", "--random", "site/rep"]
    options = ["--random", "site:gen", "--eps", 1, "--group-costs", "site=20", "--block-size", 3]
    result = cli(
        "plan", *source, *options, "--groups", "rep=2", "-o", "book.csv", "--report", "a.html"
    )
    assert result.status == 0, result.err
    assert cli(*shlex.split(result.out.splitlines()[-1])[1:]).status == 0
    assert cli("next", "trial.jsonl", "-o", "sheet.csv").status == 0
    book, sheet = (
        pd.read_csv(name)[["site", "block", "gen"]] for name in ("book.csv", "sheet.csv")
    )
    assert book.equals(sheet)
    assert "as in site=8" in cli("plan", *source, "--eps", 1, "--groups", "8").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "variance", "trials"),
    [
        (grouped_worlds.few_sites, 1.4, 100),
        (grouped_worlds.split_plot, 0.6, 60),
        (grouped_worlds.readings, 2.3, 100),
        (grouped_worlds.plans_for_three_entries, 0.5, 800),
    ],
)
def test_the_stated_level_holds(world, variance, trials):
    """Taking the runs as independent is wrong in over 20% of each analysis's trials."""
    wrong = sum(islice(world(np.random.default_rng(0), variance), trials))
    assert wrong <= stats.binom.ppf(0.995, trials, 0.05)


def test_more_trials_do_not_shrink_what_totals_cannot_tell_from_the_sites():
    rng, table = np.random.default_rng(0), grid(site=6, gen=4)
    table = table.assign(n=200, y=rng.binomial(200, rng.uniform(0.35, 0.65, 24)))
    study = study_of(table, "y ~ gen + (1|site)", family="binomial", out_of="n")
    with pytest.raises(ValueError, match="No number of replicates"):
        plan(study, eps=0.04, groups={"site": 6})


def test_blocks_that_a_plan_adds_are_a_term_of_its_analysis(study, tmp_path):
    experiment = start(tmp_path, study, plan(study, budget=120, groups={"site": 10}, block_size=3))
    runs = experiment.ask()
    experiment.tell(
        runs.index, harvest(runs, VARIANCES | {"block": 1}, np.random.default_rng(0)).y / 5
    )
    table = study_of(experiment.observations(), f"{FORMULA} + (1|block)")
    expected = table.variance_components.to_dict()
    assert experiment.analyze().variance_components.to_dict() == pytest.approx(expected)


def test_small_blocks_may_not_cut_whole_plots():
    table = harvest(grid(rep=4, water=3, gen=4), {"rep:water": 4}, np.random.default_rng(0))
    with pytest.raises(ValueError, match="would cut across"):
        plan(study_of(table, "y ~ water * gen + Error(rep/water)"), eps=2, block_size=4)
    found = study_of(table, "y ~ water * gen", block="rep")
    assert "(--random rep:water)" in plan(found, eps=2).groups_verdict


def test_crossed_groups_are_both_named():
    variances = {"year:gen": 1, "site:gen": 1}
    table = harvest(grid(year=5, site=6, gen=4), variances, np.random.default_rng(0))
    found = plan(study_of(table, "y ~ gen", random=list(variances)), budget=96, groups={"year": 3})
    assert "at 8 levels of site and 3 levels of year" in found.answer
    assert (found.replicates, list(found.trade_off)[:3]) == (1, ["site", "year", "replicates"])


def test_a_plans_own_book_can_be_recorded(study, tmp_path):
    found = plan(study, eps=1.2, groups={"site": 9})
    (experiment := start(tmp_path, study, found)).ask()
    grown = harvest(found.block_table(), VARIANCES, np.random.default_rng(0))
    other = harvest(
        plan(study, eps=1.2, groups={"site": 9}, rng=1).block_table(), {}, np.random.default_rng(0)
    )
    with pytest.raises(ValueError, match="was issued for"):
        experiment.record(other)
    experiment.record(grown.sort_values("gen"))
    assert experiment.observations().y.tolist() == grown.y.tolist()


def test_a_slope_goes_through_a_plan_and_its_experiment(tmp_path):
    rng, table = np.random.default_rng(0), grid(site=6, dose=4).assign(dose=np.tile(range(4), 6))

    def grown(rows):
        return harvest(rows, {}, rng, grouped_worlds.effects(rows, "site", 25, rng) * rows.dose)

    study = study_of(grown(table), "y ~ dose", block="site")
    found = plan(study, budget=80)
    size = study.variance_components["site:dose (slope)"] ** 0.5 / table.dose.std(ddof=0)
    assert found.eps == pytest.approx(stats.t.ppf(0.95, 5) * 3 * size / 20**0.5, rel=0.1)
    runs = (experiment := start(tmp_path, study, found)).ask()
    experiment.tell(runs.index, grown(runs).y)
    assert (
        lb.Experiment.open(experiment.path).analyze().variance_components["site:dose (slope)"] > 5
    )

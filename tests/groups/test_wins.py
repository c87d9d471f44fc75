"""Tests for a win whose runs come in groups."""

import shlex

import numpy as np
import pytest
from grouped_worlds import harvest, study_of
from real_worlds import grid
from scipy import optimize, special, stats

import linbai as lb
from linbai.questions import Improves

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

SITES, FORMULA = {"site": 4, "site:gen": 2}, "y ~ gen + (1|site) + (1|site:gen)"


def pilot(sites=6, entries=3, rng=0, means=0.0, **options):
    table = harvest(
        grid(site=sites, twice=2, gen=entries), SITES, np.random.default_rng(rng), means
    )
    return study_of(table.drop(columns="twice"), FORMULA, **{"misfit": "none"} | options)


@pytest.mark.parametrize("sites", [4, 12])
def test_a_large_pilot_gives_the_power_of_a_paired_t_test(sites):
    study = pilot(sites=500, entries=2)
    plan = lb.plan(study, question=Improves(0), budget=6 * sites, groups={"site": sites})
    _, between, residual = study.variance_components
    bar = stats.t.isf(0.05, sites - 1)
    needed = optimize.brentq(lambda lift: stats.nct.sf(bar, sites - 1, lift) - 0.8, 0, 9)
    error = (2 * (between + residual / 3) / sites) ** 0.5
    assert plan.question.lift == pytest.approx(needed * error, rel=0.005)


@pytest.mark.parametrize(("past", "selected"), [(1.01, (1,)), (0.99, ())])
def test_a_win_is_students_by_the_new_sites(tmp_path, past, selected):
    study = pilot(entries=2)
    plan = lb.plan(study, question=Improves(0), budget=20, groups={"site": 5})
    runs = (experiment := lb.Experiment.create(tmp_path / "a.jsonl", study, plan)).ask()
    grown = harvest(runs, {"site": 900, "site:gen": 100}, np.random.default_rng(0))
    gains = grown.groupby(["site", "arm"]).y.mean().unstack().diff(axis=1)[1]
    lift = past * stats.t.isf(0.05, 4) * gains.sem() - gains.mean()
    experiment.tell(runs.index, grown.y + lift * runs.arm)
    status = experiment.status()
    assert (status.selected, status.promise_met, status.runs_to_finish) == (selected, False, None)
    assert "The rate of false wins stands" in status.reason


def winners(plan, means, rng, count=2000):
    """Over (trial, variant), by an analysis of variance of each site's averages at each look."""
    sites, table = plan.groups["site"], plan.boundaries
    cells = means + rng.normal(0, (2 + 1 / plan.replicates) ** 0.5, (count, sites, len(means)))
    found, is_open = np.zeros((count, len(means) - 1), bool), np.ones(count, bool)
    for look, *bars in table[["look", "standard_errors", "futility"]].to_numpy():
        seen = cells[:, : int(look) * sites // plan.looks]
        left = seen - seen.mean(axis=1, keepdims=True)
        df = (seen.shape[1] - 1) * (len(means) - 1)
        squares = np.sum((left - left.mean(axis=2, keepdims=True)) ** 2, axis=(1, 2))
        errors = np.sqrt(2 * squares / df / seen.shape[1])[:, None]
        leads = (seen[..., 1:] - seen[..., :1]).mean(axis=1)
        win, futile = stats.t.isf(special.ndtr(-np.array(bars)), df)
        found[is_open] = (won := leads >= win * errors)[is_open]
        is_open &= ~(won | (plan.eps - leads >= futile * errors)).all(axis=1)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("looks", [1, 3])
def test_false_wins_and_power_hold_over_pilots_and_new_sites(looks):
    rng, false, power = np.random.default_rng(0), [], []
    for _ in range(16):
        plan = lb.plan(pilot(12, rng=rng), question=Improves(0, 1.5), looks=looks, rng=0)
        false.append(winners(plan, np.zeros(3), rng).any(axis=1).mean())
        power.append(winners(plan, np.array([0, 1.5, -99]), rng)[:, 0].mean())
    assert 0.03 < np.mean(false) < 0.05 + 3 * stats.sem(false)
    assert 0.8 - 3 * stats.sem(power) < np.mean(power) < 0.9


@pytest.mark.parametrize(
    ("options", "means", "selected"),
    [
        ({"looks": 3}, [0, 9, -9], (1,)),
        ({"looks": 3}, [0, -9, -9], ()),
        ({"made": True}, [0, 9, -9], (1,)),
        ({"screen": True}, [0, 0, 9], (2,)),
    ],
    ids=str,
)
def test_its_options_run_live(tmp_path, options, means, selected):
    study = pilot(means=np.tile([0, -20 * ("screen" in options), 0], 12))
    plan, rng = lb.plan(study, question=Improves(0, 1), **options), np.random.default_rng(0)
    path, reuses = tmp_path / "a.jsonl", "made" in options
    experiment = lb.Experiment.create(path, study, plan, reuse_pilot=reuses)
    while len(runs := experiment.ask()):
        experiment.tell(runs.index, harvest(runs, SITES, rng, np.array(means)[runs.arm]).y)
    status = experiment.status()
    assert (status.selected, status.batches) == (selected, 1)
    assert plan.allocation.astype(bool).tolist() == [True, "screen" not in options, True]


def test_terms_that_were_found_are_counted(cli):
    table = harvest(grid(day=8, twice=2, gen=3), {"day:gen": 9}, np.random.default_rng(0))
    table.drop(columns="twice").to_csv("pilot.csv", index=False)
    source = ["pilot.csv", "--formula", "y ~ gen", "--maximize", "--block", "day"]
    result = cli("plan", *source, "--control", "gen0", "--lift", 3)
    assert "levels of day are enough to select" in " ".join(result.out.split())
    assert cli(*shlex.split(result.out.splitlines()[-1])[1:]).status == 0
    assert lb.Experiment.open("trial.jsonl").ask().day.nunique() > 4


def test_blocks_may_interact_with_a_win_though_the_pilot_does_not_show_it():
    table = grid(day=6, twice=2, gen=2).drop(columns="twice")
    table["y"] = np.tile([0, 1, 2, 3], 6) + np.arange(6).repeat(4)
    for misfit, counts in [("auto", True), ("none", False)]:
        study = study_of(table, "y ~ gen", block="day", misfit=misfit)
        assert list(study.variance_components.index) == ["Residual"]
        plan = lb.plan(study, question=Improves(0, 1))
        assert (bool(plan.groups), {*plan.block_table().groupby("day").size()}) == (counts, {4})


def test_too_few_sites_are_refused_with_the_least_that_would_do():
    with pytest.raises(ValueError, match=r"reaches lift=1 with site=3.* at least \d+ levels"):
        lb.plan(pilot(), question=Improves(0, 1), groups={"site": 3})

"""Sheets as they come back, old runs at settings that are gone, and runs that diverge."""

import numpy as np
import pandas as pd
import pytest

import linbai as lb
from linbai import algorithms as alg

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")


@pytest.fixture
def shop(fault, tmp_path):
    study = fault("visits.csv", "orders ~ page", family="binomial", out_of="visitors")
    plan = lb.plan(study, eps=0.003, looks=10, rng=0, estimates=False)
    return lb.Experiment.create(tmp_path / "ab.jsonl", study, plan, rng=0)


@pytest.mark.parametrize(
    "returned",
    [
        lambda sheet: sheet.assign(visitors=10_000),
        lambda sheet: sheet.assign(trials=10_000),
        lambda sheet: sheet.assign(trials=10_000, visitors=10_000),
        lambda sheet: sheet.drop(columns=["trials", "visitors"]).assign(Visitors=10_000),
        lambda sheet: sheet.assign(trials=10_000).rename(columns={"trials": "visitors"}),
    ],
)
def test_the_tables_own_denominator_is_read(shop, returned):
    shop.record(returned(shop.sheet().assign(orders=300)))
    assert shop.analyze().table.estimate.tolist() == pytest.approx([0.03, 0.03])
    export = shop.observations()
    again = lb.from_table(export, "orders ~ page", goal="max", family="binomial", out_of="visitors")
    assert again.instance.means == pytest.approx([0.03, 0.03])


def test_other_numbers_on_a_sheet_are_named(shop):
    sheet = shop.sheet().assign(orders=300)
    with pytest.raises(ValueError, match="make them agree"):
        shop.record(sheet.assign(trials=9000, visitors=10_000))
    with pytest.raises(ValueError, match="'sessions', which looks like the number of trials"):
        shop.record(sheet.assign(sessions=10_000))
    assert shop.observations().orders.isna().all()
    with pytest.warns(lb.StudyWarning, match=r"not recorded, in 'refunds'\. "):
        shop.record(sheet.assign(refunds=4, notes="fine"))


@pytest.mark.parametrize("shown", [9.33333333333333, 9.333333333])
def test_a_result_saved_again_with_fewer_digits_is_the_same(study, tmp_path, shown):
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, alg.Static(12), rng=0)
    experiment.ask()
    experiment.tell([1], [28 / 3])
    assert experiment.tell([1, 2], [shown, 5]) == 1
    assert experiment.observations().y[1] == 28 / 3
    with pytest.raises(ValueError, match="conflicts"):
        experiment.tell([1], [9.334])


def test_a_withdrawn_run_says_why_it_takes_no_result(study, tmp_path):
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, alg.Static(24), rng=0)
    sheet = experiment.sheet().assign(y=1.0)
    experiment.exclude(arm := int(sheet.arm[0]))
    with pytest.raises(ValueError, match=r"run 1 was withdrawn when .* was excluded.*blank"):
        experiment.record(sheet)
    assert experiment.record(sheet.assign(y=sheet.y.mask(sheet.arm == arm))) > 0


def test_a_batch_past_the_limit_names_what_made_it_so(study, tmp_path):
    method = alg.TrackConfidence(0.05, batch_size=2_000_000)
    with pytest.raises(ValueError, match="Choose a smaller batch_size"):
        lb.Experiment.create(tmp_path / "a.jsonl", study, method)


@pytest.mark.parametrize("goal", ["max", "min"])
def test_a_forbidden_settings_old_trials_inform_the_rates(fault, tmp_path, goal):
    table = pd.read_csv(fault.folder / "grid.csv")[["page", "button"]].assign(n=4000)
    table["k"] = [300, 340, 410, 450, 380, 470]
    options = {"goal": goal, "family": "binomial", "out_of": "n", "misfit": "none"}
    last = {"page": table.page[5], "button": table.button[5]}
    study = lb.from_table(table, "k ~ page + button", forbid=last, **options)
    lb.Experiment.create(path := tmp_path / "a.jsonl", study, alg.Static(500), reuse_pilot=True)
    runs = (experiment := lb.Experiment.open(path)).ask()
    experiment.tell(runs.index, runs.trials // 10)
    both = pd.concat([table, runs.assign(n=runs.trials, k=runs.trials // 10)[list(table)]])
    expected = lb.from_table(both, "k ~ page + button", **options).fit.fittedvalues[:5]
    assert experiment.analyze().table.estimate.tolist() == pytest.approx(expected.tolist())


def test_hierarchical_learns_from_old_runs_outside_its_candidates(tmp_path):
    old = pd.DataFrame({"a": list("ABCD") * 3, "b": np.repeat(list("uvw"), 4)})
    old["y"] = 5.0 * (old.a == "C") + np.sin(np.arange(12)) / 10
    new = pd.DataFrame({"a": list("ABCD"), "b": "z"})
    study = lb.from_table(old, "y ~ a + b", goal="max", candidates=new)
    path = tmp_path / "a.jsonl"
    lb.Experiment.create(path, study, alg.Hierarchical(4, batch_size=1), reuse_pilot=True, rng=0)
    experiment = lb.Experiment.open(path)
    assert experiment.analyze().table.estimate.idxmax() == 2
    while not experiment.done:
        runs = experiment.ask()
        experiment.tell(runs.index, 5.0 * (runs.a == "C"))
    assert experiment.recommendation == 2
    assert set(experiment.analyze().effects.level) == set("ABCDz")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_runs_that_diverge_do_not_hide_the_best_run(tmp_path, seed):
    levels = {"lr": 10.0 ** np.arange(-7, 1), "layers": [1, 2, 3, 4, 5], "width": [1, 2, 3]}

    def loss(runs):
        bowl = (np.log10(runs.lr) + 5) ** 2 + 0.3 * (runs.layers - 3) ** 2 + 0.4 * runs.width
        return np.where(runs.lr >= 0.1, 1e10 * runs.layers, bowl)

    study, method = lb.from_table(levels, "~ .", goal="min"), alg.Hierarchical(30, batch_size=5)
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, method, rng=seed)
    while not experiment.done:
        runs = experiment.ask()
        experiment.tell(runs.index, loss(runs))
    seen, table = experiment.observations(), experiment.analyze().table
    assert loss(seen[seen.arm == experiment.recommendation])[0] == seen.outcome.min()
    assert table.estimate[seen.arm].to_numpy() == pytest.approx(seen.outcome, rel=1e-3, abs=0.2)


def test_a_sheet_may_give_the_failures_as_its_table_did(tmp_path):
    pilot = pd.DataFrame({"page": ["new", "old"], "yes": [30, 35], "no": [970, 965]})
    study = lb.from_table(pilot, "cbind(yes, no) ~ page", goal="max", family="binomial")
    experiment = lb.Experiment.create(tmp_path / "ab.jsonl", study, alg.TrackBudget(6000), rng=0)
    experiment.record(experiment.sheet().sort_values("page").assign(yes=[10, 20], no=[90, 980]))
    assert experiment.analyze().table.estimate.tolist() == pytest.approx([0.1, 0.02])

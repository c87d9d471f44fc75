"""Sheets whose rows are many trials, with each outcome counted, totalled or averaged in its way."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import linbai as lb
from linbai import algorithms as alg

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

# B sells most, but is slow and has most refunds. So C is the answer within either limit.
ORDERS, MS, REFUNDS = np.array([[0.03, 0.07, 0.055], [200, 320, 220], [0.1, 0.4, 0.1]])
SLOW = {"family": {"orders": "binomial"}, "out_of": {"orders": "visitors"}, "require": "ms <= 250"}
RETURNED = {
    "family": "binomial",
    "out_of": {"orders": "visitors", "refunds": "orders"},
    "require": "refunds <= 0.2",
}
COSTLY = SLOW | {"out_of": dict.fromkeys(["orders", "revenue"], "visitors")}
COSTLY |= {"require": "revenue <= 2.5"}


def served(arms, visitors, rng, rates=ORDERS):
    orders = rng.binomial(visitors, rates[arms])
    return {
        "orders": orders,
        "ms": MS[arms] + rng.normal(0, 10, len(arms)),
        "revenue": rng.gamma(2 * orders, 20).round(2),
        "refunds": rng.binomial(orders, REFUNDS[arms]),
    }


def days():
    arms, visitors = np.tile(range(3), 5), np.repeat([1800, 1900, 2000, 2100, 2200], 3)
    outcomes = served(arms, visitors, np.random.default_rng(0))
    return pd.DataFrame({"page": list("ABC") * 5, "visitors": visitors, **outcomes})


@pytest.fixture
def start(tmp_path):
    def started(method, outcome="orders", table=None, reuse_pilot=False, **options):
        table = days() if table is None else table
        study = lb.from_table(table, f"{outcome} ~ page", goal="max", **options)
        path = tmp_path / "a.jsonl"
        return lb.Experiment.create(path, study, method, rng=0, reuse_pilot=reuse_pilot)

    return started


def filled(sheet, rng, rates=ORDERS):
    results = served(sheet.arm.to_numpy(), sheet.get("trials", 2000), rng, rates)
    return sheet.assign(**{name: results[name] for name in sheet.columns[sheet.isna().all()]})


def finished(experiment, rates=ORDERS):
    rng = np.random.default_rng(1)
    for _ in range(30):
        if len(sheet := experiment.sheet()):
            experiment.record(filled(sheet, rng, rates))
    experiment = lb.Experiment.open(experiment.path)
    assert experiment.done
    return experiment


@pytest.mark.parametrize(
    ("options", "outcome", "over"),
    [(SLOW, "ms", None), (RETURNED, "refunds", "orders"), (COSTLY, "revenue", "visitors")],
)
def test_each_limit_is_estimated_in_its_tables_units(start, options, outcome, over):
    experiment = finished(start(alg.TrackConfidence(0.05, eps=0.01), **options))
    status, runs = experiment.status(), experiment.observations()
    assert (status.setting, status.promise_met) == ({"page": "C"}, True)
    pages, table = runs.groupby("page"), experiment.analyze().table
    expected = pages[outcome].sum() / (pages[over].sum() if over else pages.size())
    assert table[f"{outcome} estimate"].tolist() == pytest.approx(expected.tolist())
    assert table.estimate.tolist() == pytest.approx(list(pages.orders.sum() / pages.trials.sum()))
    again = lb.from_table(runs, "orders ~ page", goal="max", **options)
    assert again.required.keys() == {options["require"]}


def test_a_measurements_rows_are_no_larger_than_the_pilots(start):
    sheet = start(alg.TrackBudget(30_003, batches=1), **SLOW).sheet()
    assert list(sheet)[-4:] == ["trials", "visitors", "orders", "ms"]
    assert sheet.groupby("page").trials.agg(["size", "sum"]).values.tolist() == [[6, 10_001]] * 3


def test_a_row_counts_as_its_share_of_the_pilots_and_no_more(start):
    experiment = start(alg.TrackBudget(18_000, batches=1), **SLOW)
    runs = experiment.ask()
    place = runs.groupby("page").cumcount()
    results = {"orders": 20, "ms": place.map({0: 100, 1: 200, 2: 400})}
    experiment.tell(
        runs.index, runs.assign(visitors=place.map({0: 500, 1: 2000, 2: 9000}), **results)
    )
    expected = np.average([100, 200, 400], weights=[0.25, 1, 1])
    assert experiment.analyze().table["ms estimate"].tolist() == pytest.approx([expected] * 3)


def test_a_measured_limit_needs_no_pilot(start):
    options = {"family": {"orders": "binomial"}, "require": "ms <= 250"}
    blank = pd.DataFrame({"page": list("ABC"), "orders": np.nan, "ms": np.nan})
    experiment = start(alg.TrackConfidence(0.05, eps=0.02), table=blank, **options)
    rng = np.random.default_rng(0)
    while len(runs := experiment.ask()):
        ms = rng.normal(MS[runs.arm], 300 / np.sqrt(runs.trials))
        experiment.tell(
            runs.index, {"orders": rng.binomial(runs.trials, ORDERS[runs.arm]), "ms": ms}
        )
    assert experiment.status().setting == {"page": "C"}


def test_a_page_with_no_orders_is_ruled_out_without_a_rate_of_refunds(start):
    method = alg.TrackConfidence(0.05, eps=0.01)
    experiment = finished(start(method, **RETURNED), ORDERS * [0, 1, 1])
    status = experiment.status()
    assert (status.setting, status.failed) == ({"page": "C"}, 0)


def test_a_denominator_that_is_no_outcome_gets_a_column(start):
    options = {"family": {"refunds": "binomial"}, "out_of": {"refunds": "orders"}}
    experiment = start(alg.TrackBudget(6, batches=1), "ms", require="refunds <= 0.2", **options)
    sheet = filled(experiment.sheet(), np.random.default_rng(0))
    assert list(sheet)[-3:] == ["ms", "orders", "refunds"]
    for bad, message in [
        (sheet.assign(orders=sheet.orders.mask(sheet.run == 2)), "this run has no orders"),
        (sheet.assign(orders=1), "refunds: it has more successes"),
        (sheet.drop(columns="orders"), "no column 'orders'"),
    ]:
        with pytest.raises(ValueError, match=message):
            experiment.record(bad)
    with pytest.raises(ValueError, match="none for 'orders'"):
        experiment.tell(sheet.run, sheet[["ms", "refunds"]])
    experiment.record(
        sheet.assign(orders=sheet.orders.astype(object).mask(sheet.run == 2, "failed"))
    )
    experiment.correct([1], {"ms": sheet.ms[:1], "orders": [999], "refunds": sheet.refunds[:1]})
    runs = lb.Experiment.open(experiment.path).observations()
    assert runs.orders.tolist() == pytest.approx([999, np.nan, *sheet.orders[2:]], nan_ok=True)
    assert runs.ms.isna().tolist() == (runs.index == 2).tolist()


def test_a_row_to_which_nobody_came_has_no_result(start):
    experiment = start(alg.TrackBudget(60_000), **SLOW)
    experiment.tell(experiment.ask().index[:1], {"orders": [0], "ms": [0]}, trials=0)
    assert experiment.observations().loc[1, ["orders", "ms"]].isna().all()


def test_events_must_say_what_they_are_out_of(start):
    options = RETURNED | {"family": {"orders": "binomial", "refunds": "poisson"}}
    with pytest.raises(ValueError, match="unclear what refunds is counted over"):
        start(alg.TrackBudget(6000), **options | {"out_of": {"orders": "visitors"}})


@pytest.mark.parametrize(
    ("method", "reuse_pilot"),
    [(alg.TrackConfidence(0.05, eps=0.3), False), (alg.Hierarchical(20_000, 10_000), True)],
    ids=repr,
)
def test_totals_of_a_measurement_are_recorded_as_totals(start, method, reuse_pilot):
    experiment = finished(start(method, "revenue", out_of="visitors", reuse_pilot=reuse_pilot))
    runs, table = experiment.observations(), experiment.analyze().table
    assert len(runs) < 100 < 1000 <= runs.visitors.mean()
    assert experiment.status().setting == {"page": "B"}
    if not reuse_pilot:
        totals = runs.groupby("page")[["revenue", "visitors"]].sum()
        assert table.estimate.tolist() == pytest.approx(list(totals.revenue / totals.visitors))
    assert (abs(table.estimate - 40 * ORDERS) < 4 * table.standard_error).all()
    assert table.standard_error.max() < 0.2


def test_a_plan_checks_a_limit_that_its_runs_do_not_count(tmp_path):
    """With a hundredth of the orders that the pilot had, the refunds cannot be settled."""
    study = lb.from_table(days(), "orders ~ page", goal="max", require_eps=0.02, **RETURNED)
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, lb.plan(study, eps=0.01, rng=0))
    runs = experiment.ask()
    experiment.tell(runs.index, runs.assign(orders=10, refunds=2))
    assert experiment.status().promise_met is False


def test_the_commands_carry_every_column(cli):
    days().to_csv("days.csv", index=False)
    limits = ["--require", "ms <= 250", "--require", "refunds <= 0.2", "--budget", "30000"]
    counted = ["--family", "orders=binomial,refunds=binomial"]
    counted += ["--out-of", "orders=visitors,refunds=orders"]
    cli(
        "start",
        "a.jsonl",
        "days.csv",
        "--formula",
        "orders ~ page",
        "--maximize",
        *limits,
        *counted,
    )
    told = " ".join(cli("next", "a.jsonl", "-o", "sheet.xlsx").err.split())
    assert "'orders', 'ms' and 'refunds'" in told
    assert "For 'ms', give the row's average. Change 'visitors'" in told
    sheet = filled(pd.read_excel("sheet.xlsx"), np.random.default_rng(0))
    sheet.to_csv("filled.csv", index=False)
    assert "Warning" not in cli("record", "a.jsonl", "filled.csv").err
    assert cli("status", "a.jsonl", "--export", "runs.csv").status == 0
    names = ["visitors", "orders", "ms", "refunds"]
    assert pd.read_csv("runs.csv")[names].values == pytest.approx(sheet[names].values)
    assert cli("analyze", "a.jsonl", "--report", "page.html").status == 0
    assert "<h2>Limits</h2>" in Path("page.html").read_text("utf-8")


def test_saved_journals_keep_their_rows(tmp_path):
    refunds, revenue = (
        lb.Experiment.open(shutil.copy(Path(__file__).parent / "conditions" / name, tmp_path))
        for name in ("refunds.jsonl", "revenue.jsonl")
    )
    assert refunds.analyze().table["refunds estimate"].tolist() == pytest.approx([0.002, 0.02])
    runs = refunds.ask()
    refunds.tell(runs.index, {"orders": runs.trials // 30, "refunds": runs.arm * runs.trials // 50})
    assert refunds.status().setting == {"page": "A"}
    runs = revenue.ask()
    revenue.tell(runs.index, 3.0 * runs.arm)
    assert revenue.analyze().table.estimate.tolist() == pytest.approx([0, 3])

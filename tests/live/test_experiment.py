import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from lineup import BUILT_IN, LIVE_INSTANCE, RELEASED, TwoDesigns, finish, outcomes

import linbai as lb
from linbai import algorithms as alg

FIXTURES = Path(__file__).parent / "format-1"


@pytest.fixture
def start(tmp_path):
    def create(algorithm=BUILT_IN["TrackBudget"], subject=LIVE_INSTANCE.problem, name="trial"):
        return lb.Experiment.create(tmp_path / f"{name}.jsonl", subject, algorithm, rng=0)

    return create


@pytest.mark.slow
@pytest.mark.parametrize("name", RELEASED)
def test_a_journal_of_format_1_resumes(tmp_path, name):
    """These files are never regenerated. Each stops part of the way through a batch."""
    experiment = lb.Experiment.open(shutil.copy(FIXTURES / f"{name}.jsonl", tmp_path))
    before = experiment.observations()
    told = before[before.state == "done"]
    assert told.outcome.to_numpy() == pytest.approx(np.asarray(outcomes(told)))
    assert experiment.ask().index.equals(before.index[before.state == "waiting"])
    endless = getattr(BUILT_IN[name], "never_stops", False) or name == "LinGapE"
    finish(experiment, 2 if endless else 100)
    assert experiment.done != endless
    assert experiment.observations().arm[before.index].equals(before.arm)


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_every_algorithm_survives_failed_runs(start, name):
    experiment, failed, told = start(BUILT_IN[name]), 0, 0
    for number in range(4):
        runs = experiment.ask()
        lost = runs.index if number == 1 else runs.index[runs.arm == 1]
        experiment.fail(lost)
        experiment.tell(runs.drop(lost).index, outcomes(runs.drop(lost)))
        failed, told = failed + len(lost), told + len(runs) - len(lost)
    status = experiment.status()
    assert failed > 0
    assert (status.failed, status.results, status.waiting) == (failed, told, 0)
    assert status.recommendation is not None


@pytest.mark.parametrize("name", ["TrackBudget", "TrackConfidence", "GSE"])
def test_parts_order_and_reopening_change_nothing(start, name):
    whole, path = finish(start(BUILT_IN[name])), start(BUILT_IN[name], name="parts").path
    while len(runs := lb.Experiment.open(path).ask()):
        assert runs.equals(lb.Experiment.open(path).ask())
        for part in (runs.iloc[::-2], runs):
            lb.Experiment.open(path).tell(part.index, outcomes(part))
    assert lb.Experiment.open(path).observations().equals(whole.observations())
    assert lb.Experiment.open(path).recommendation == whole.recommendation


def test_a_users_algorithm_gets_its_designs_back_without_solving(start, monkeypatch):
    experiment = start(TwoDesigns(30))
    runs = experiment.ask()
    experiment.tell(runs.index, outcomes(runs))
    monkeypatch.setattr(lb.Context, "_design", None)
    monkeypatch.setattr(lb.Design, "round", None)
    assert len(lb.Experiment.open(experiment.path).observations()) == 15
    with pytest.raises(ValueError, match="Pass the same algorithm"):
        lb.Experiment.open(experiment.path, algorithm=TwoDesigns(32))
    unaided = lb.Experiment.open(experiment.path)
    unaided.tell((runs := unaided.ask()).index, outcomes(runs))
    with pytest.raises(ValueError, match="your own algorithm, TwoDesigns"):
        unaided.ask()
    assert lb.Experiment.open(experiment.path, algorithm=TwoDesigns(30)).done


def test_corrections_last_until_the_next_batch_is_issued(start):
    right, mistyped = start(), start(name="mistyped")
    runs, _ = right.ask(), mistyped.ask()
    right.tell(runs.index, outcomes(runs))
    mistyped.tell(runs.index, outcomes(runs) + 100 * (runs.index == 2))
    mistyped.status()
    assert mistyped.correct(runs.index, outcomes(runs)) == 1
    assert mistyped.ask().equals(right.ask())
    with pytest.raises(ValueError, match="no longer be corrected"):
        mistyped.correct([2], [0.0])


@pytest.mark.parametrize("name", ["TrackBudget", "TrackBudget-validation"])
def test_the_budget_can_be_raised_during_and_after(start, name):
    experiment = finish(start(BUILT_IN[name]), 2)
    for total in (100, 101, 170):
        experiment.raise_budget(total)
        assert not experiment.done
        assert len(finish(lb.Experiment.open(experiment.path)).observations()) == total
    with pytest.raises(ValueError, match="from 170"):
        experiment.raise_budget(150)


@pytest.mark.slow
def test_a_plan_runs_as_it_stands_in_the_users_sign(start, pilot):
    study = lb.from_table(pilot, "y ~ variety + dose", goal="min")
    plan = lb.plan(study, eps=0.5, rng=0)
    experiment = start(plan, study)
    runs = experiment.ask()
    assert np.bincount(runs.arm, minlength=9).tolist() == plan.allocation.tolist()
    assert not runs.arm.is_monotonic_increasing
    experiment.tell(runs.index, 7 + runs.dose + (runs.variety != "Cy"))
    status = experiment.status()
    assert (status.leader, status.standings.estimate[0]) == (
        "variety=Cy, dose=0.5",
        pytest.approx(7.5),
    )
    assert plan.answer in status.reason


def test_status_intervals_match_the_closed_form(start):
    experiment = start(alg.Static(8), lb.Problem(np.eye(2), noise_sd=2))
    runs = experiment.ask()
    experiment.tell(runs.index, 5.0 * runs.arm)
    runner_up = experiment.status().standings.iloc[1]
    assert (runner_up.low, runner_up.high) == pytest.approx(
        5 + np.array([-1, 1]) * 1.959964 * 2 * np.sqrt(1 / 2)
    )


@pytest.mark.parametrize(
    ("ids", "values", "message"),
    [
        ([2, 999], [1, 1], "Entry 1: unknown run 999"),
        ([2, 2.5], [1, 1], "unknown run 2.5"),
        ([2, 3], [1, np.nan], "run 3 is nan"),
        ([2, 3], [1, "x"], "run 3 is x"),
        ([2, 1], [1, 9], "9.0 conflicts with run 1's recorded result, 5.0"),
        ([2, 2], [1, 9], "run 2 is given twice"),
        ([2, 3], [1], "2 run ids but 1 rewards"),
    ],
)
def test_bad_results_leave_the_file_unchanged(start, ids, values, message):
    experiment = start()
    experiment.ask()
    experiment.tell(1, 5)
    before = experiment.path.read_bytes()
    with pytest.raises(ValueError, match=message):
        experiment.tell(ids, values)
    assert experiment.tell([1], [5]) == 0
    assert experiment.path.read_bytes() == before


def test_create_never_overwrites_and_a_refusal_leaves_no_file(start, tmp_path):
    with pytest.raises(alg.BudgetTooSmallError):
        start(alg.ODLinBAI(2))
    assert not list(tmp_path.iterdir())
    before = start().path.read_bytes()
    with pytest.raises(ValueError, match="never overwritten"):
        start()
    assert (tmp_path / "trial.jsonl").read_bytes() == before


def test_sheets_keep_labels_as_text_and_read_back(start, tmp_path):
    labels = ["=1+1", "+a", "-b", "@c"]
    study = lb.from_table(
        pd.DataFrame({"=run": labels, "arm": 1.0}), "~ `=run` + arm", goal="max", noise_sd=1
    )
    experiment = start(alg.Static(8), study)
    for suffix in ("csv", "xlsx"):
        experiment.write_sheet(tmp_path / f"sheet.{suffix}")
    sheet = pd.read_csv(tmp_path / "sheet.csv")
    assert set(sheet["'=run"]) == {f"'{label}" for label in labels}
    book = openpyxl.load_workbook(tmp_path / "sheet.xlsx")
    assert {(cell.value, cell.data_type) for cell in book.active["D"][1:]} == {
        (label, "s") for label in labels
    }

    book.active["F2"], book.active["F3"] = 1.5, "Failed"
    book.save(tmp_path / "sheet.xlsx")
    sheet.assign(outcome=[1.5, None, *[2.25] * 6]).to_csv(
        tmp_path / "sheet.csv", sep=";", decimal=",", index=False
    )
    with pytest.raises(ValueError, match="not a blank run sheet"):
        experiment.write_sheet(tmp_path / "sheet.csv")
    assert [
        experiment.record(tmp_path / f"sheet.{suffix}") for suffix in ("xlsx", "csv", "csv")
    ] == [2, 6, 0]
    assert experiment.observations().outcome.fillna(0).tolist() == [1.5, 0, *[2.25] * 6]


def test_a_foreign_or_scrambled_sheet_is_refused(start):
    ours, theirs = start(), start(name="other")
    sheet = ours.sheet().assign(outcome=1.0)
    with pytest.raises(ValueError, match=r"row 0, column 'experiment'.*another experiment"):
        ours.record(theirs.sheet().assign(outcome=1.0))
    with pytest.raises(ValueError, match="sorted separately"):
        ours.record(sheet.assign(arm=np.sort(sheet.arm)))
    with pytest.raises(ValueError, match="was issued with arm"):
        ours.record(sheet.assign(setting=sorted(sheet.setting)))


def test_results_indexed_by_run_are_aligned(start):
    experiment = start(alg.Static(6))
    runs = experiment.ask().index
    experiment.tell(runs[:3], pd.Series([30.0, 10.0, 20.0], index=[3, 1, 2]))
    experiment.tell(runs[3:], {6: 60, 5: 50, 4: 40})
    assert experiment.observations().outcome.tolist() == [10, 20, 30, 40, 50, 60]


@dataclass(frozen=True)
class Stubborn:
    def run(self, problem, context):
        yield lb.Batch([0, 1, 2], 2)
        context.recommend(0)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BUILT_IN, "Stubborn"])
def test_a_setting_whose_runs_all_failed_is_never_recommended(start, name):
    """Its least-norm estimate, 0, would beat the others."""
    experiment = start(BUILT_IN.get(name, Stubborn()), lb.Problem(np.eye(3), dims=[3]))
    for _ in range(8):
        if len(runs := experiment.ask()) in range(1, 5000):
            experiment.fail(runs.index[runs.arm == 0])
            experiment.tell(runs.index[runs.arm > 0], -10.0 * runs.arm[runs.arm > 0])
        steps = [json.loads(line) for line in experiment.path.read_text().splitlines()]
        named = [step["recommendation"] for step in steps if step.get("type") == "step"]
        assert named[-1] == experiment.recommendation
    assert 0 not in named
    assert named[-1] in (1, 2)
    assert "such as arm 0" in experiment.status().reason


def test_nothing_is_recommended_when_every_run_failed(start):
    experiment = start(alg.Static(6), lb.Problem([[0, 0], [1, 0], [0, 1]]))
    experiment.fail(experiment.ask().index)
    assert (experiment.done, experiment.recommendation) == (True, None)
    assert json.loads(experiment.path.read_text().splitlines()[-1])["recommendation"] is None


def test_proportions_are_recorded_as_shares(start, pilot):
    study = lb.from_table(
        pilot.assign(y=pilot.y.round(), n=40), "y ~ variety", goal="max", out_of="n"
    )
    experiment = start(alg.Static(6), study)
    assert "40 trials" in experiment.status().reason
    with pytest.raises(ValueError, match="21 is not a share"):
        experiment.tell(experiment.ask().index[0], 21)


def test_a_plan_for_other_noise_is_refused(start):
    with pytest.raises(ValueError, match="other noise_sd"):
        start(lb.plan(lb.Problem(np.eye(2)), eps=1), lb.Problem(np.eye(2), noise_sd=9))


def test_a_sheet_is_never_rewritten(start, tmp_path):
    experiment, path = start(), tmp_path / "sheet.csv"
    experiment.write_sheet(path)
    path.write_text(annotated := f"Bench 3\n{path.read_text()}")
    experiment.write_sheet(path)
    assert path.read_text() == annotated


def test_asking_for_runs_does_not_move_a_tied_leader(tmp_path):
    for seed in range(6):
        path, problem = tmp_path / f"{seed}.jsonl", lb.Problem(np.eye(5))
        experiment = lb.Experiment.create(path, problem, alg.TrackBudget(100), rng=seed)
        experiment.tell((runs := experiment.ask()).index, np.ones(len(runs)))
        recorded = json.loads(path.read_text().splitlines()[-1])["recommendation"]
        experiment.ask()
        assert experiment.recommendation == recorded

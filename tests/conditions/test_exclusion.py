"""Settings that cannot be run, and runs that were made elsewhere."""

import numpy as np
import pandas as pd
import pytest

import linbai as lb
from linbai.algorithms import RAGE, LinGapE, ODLinBAI, Static, TrackBudget, TrackConfidence
from linbai.questions import BeatsControl, Threshold, Top

MEANS = np.array([0.0, 3, 2, 1])
FOUR = lb.Problem(np.eye(4), noise_sd=0.3)


def carry_on(experiment, means=MEANS, broken=(), batches=200):
    rng, sizes = np.random.default_rng(0), []
    while not experiment.done and len(sizes) < batches:
        sizes.append(len(runs := experiment.ask()))
        experiment.fail(runs.index[runs.arm.isin(broken)])
        runs = runs[~runs.arm.isin(broken)]
        experiment.tell(runs.index, rng.normal(means[runs.arm], 0.3))
    return sizes


def test_repeated_failures_are_named_and_stop_the_growth(tmp_path):
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", FOUR, TrackConfidence(0.05), rng=0)
    assert max(carry_on(experiment, broken=[1], batches=8)) == 16
    status = experiment.status()
    assert status.failing == (1,)
    assert status.warnings[0].endswith("a.jsonl --arm 1")
    assert "keep failing at arm 1" in str(status)
    experiment.exclude(1)
    carry_on(experiment)
    status = experiment.status()
    assert (status.recommendation, status.failing, status.excluded) == (2, (), (1,))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*begins again")
@pytest.mark.parametrize(
    "method",
    [
        TrackConfidence(0.05),
        TrackBudget(60),
        TrackBudget(60, batch_size=6),
        Static(40),
        LinGapE(0.05),
        RAGE(0.05),
        ODLinBAI(80),
    ],
    ids=repr,
)
def test_an_excluded_setting_is_neither_run_nor_recommended(tmp_path, method):
    """It is the best, and a line lets the model say so without running it."""
    line = lb.Problem([[1, 0], [1, 3], [1, 2], [1, 1]], noise_sd=0.3)
    experiment = lb.Experiment.create(tmp_path / "trial.jsonl", line, method, rng=0)
    issued = experiment.ask()
    assert experiment.exclude([1]) == (issued.arm == 1).sum() > 0
    experiment = lb.Experiment.open(tmp_path / "trial.jsonl")
    carry_on(experiment, broken=[1])
    seen, status = experiment.observations(), experiment.status()
    assert set(seen.state[seen.arm == 1]) == {"withdrawn"}
    assert status.recommendation == (0 if isinstance(method, Static) else 2)  # which has one point
    assert status.failed == 0
    assert experiment.analyze().table.verdict[1] == "excluded"
    if method == TrackBudget(60):
        assert status.results == 60


@pytest.mark.parametrize(
    ("question", "answer"),
    [(Top(2), (2, 3)), (Threshold(1.5), (2,)), (BeatsControl(3), (2,))],
    ids=repr,
)
def test_every_question_is_answered_among_the_rest(tmp_path, question, answer):
    experiment = lb.Experiment.create(
        tmp_path / "a.jsonl", FOUR, TrackConfidence(0.05, question=question), rng=0
    )
    experiment.exclude("arm 1")
    carry_on(experiment)
    assert experiment.status().selected == answer
    assert set(answer) <= set(experiment.analyze().contenders) <= {0, 2, 3}


def test_after_the_end_only_excluding_the_answer_changes_it(tmp_path):
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", FOUR, TrackConfidence(0.05), rng=0)
    carry_on(experiment)
    experiment.exclude(0)
    assert (experiment.done, experiment.recommendation) == (True, 1)
    experiment.exclude([1, 2])
    assert (experiment.done, experiment.recommendation) == (True, 3)
    assert "nothing to choose" in str(experiment.status())


def test_a_reused_pilot_keeps_what_it_says_of_the_rest(tmp_path, pilot):
    study = lb.from_table(pilot, "y ~ variety", goal="max")
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, TrackBudget(9), reuse_pilot=True)
    experiment.exclude("Bea")
    expected = pilot.groupby("variety", sort=False).y.mean().mask(lambda y: y.index == "Bea")
    assert experiment.analyze().table.estimate.tolist() == pytest.approx(
        expected.tolist(), nan_ok=True
    )
    assert "Bea" not in set(experiment.ask().variety)


@pytest.mark.parametrize(
    ("question", "arms", "message"),
    [
        (None, [0, 1, 2, 3], "every setting"),
        (None, [4], "is no setting"),
        (None, ["rye"], "none of the 4 settings"),
        (Top(3), [0, 1], "too few"),
        (BeatsControl(2), [2], "the control"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, question, arms, message):
    experiment = lb.Experiment.create(
        path := tmp_path / "a.jsonl", FOUR, TrackBudget(20, question=question)
    )
    experiment.ask()
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        experiment.exclude(arms)
    assert path.read_bytes() == before


def test_with_every_control_run_failed_there_is_no_answer(tmp_path):
    experiment = lb.Experiment.create(
        tmp_path / "a.jsonl", FOUR, Static(20, question=BeatsControl(0))
    )
    carry_on(experiment, broken=[0])
    assert "the question has no answer" in experiment.status().reason
    assert "Selected" not in str(experiment.status())


@pytest.fixture
def sheet(cli, pilot):
    pilot.to_csv("pilot.csv", index=False)
    cli(
        "start",
        "a.jsonl",
        "pilot.csv",
        "--formula",
        "y ~ variety + dose",
        "--maximize",
        "--budget",
        90,
        "--seed",
        0,
    )
    cli("next", "a.jsonl", "-o", "sheet.csv")
    return pd.read_csv("sheet.csv").assign(y=1.0)


def test_the_command_takes_labels_and_arms(cli, sheet):
    first = sheet.iloc[0]
    assert cli("exclude", "a.jsonl", f"{first.variety}, {first.dose}", "--arm", 4, "1").status == 0
    assert set(lb.Experiment.open("a.jsonl").status().excluded) == {first.arm, 4, 1}
    assert "fits 3 settings" in cli("exclude", "a.jsonl", "Bea").err
    sheet.to_csv("sheet.csv", index=False)
    assert "withdrawn" in cli("record", "a.jsonl", "sheet.csv").err
    sheet.assign(y=np.where(sheet.arm.isin([first.arm, 4, 1]), "failed", "1")).to_csv(
        "sheet.csv", index=False
    )
    assert cli("record", "a.jsonl", "sheet.csv").status == 0


def test_a_correction_says_where_a_run_was_made(cli, sheet):
    sheet.loc[0, ["variety", "dose"]] = "Bea", 7.0
    sheet.to_csv("sheet.csv", index=False)
    assert (
        "none of the experiment's settings"
        in cli("record", "a.jsonl", "sheet.csv", "--correct").err
    )
    sheet.loc[0, "dose"] = 1.5
    sheet.to_csv("sheet.csv", index=False)
    assert "--correct" in cli("record", "a.jsonl", "sheet.csv").err
    assert "Made at another setting: 1" in cli("record", "a.jsonl", "sheet.csv", "--correct").err
    assert "recorded before" in cli("record", "a.jsonl", "sheet.csv").err
    first = lb.Experiment.open("a.jsonl").observations().iloc[0]
    assert (first.arm, first.variety, first.dose) == (4, "Bea", 1.5)


def test_a_moved_run_counts_where_it_was_made(tmp_path):
    for name, method in [("static", Static(8)), ("replayed", ODLinBAI(16))]:
        experiment = lb.Experiment.create(tmp_path / name, FOUR, method, rng=0)
        runs = experiment.ask()
        moved = runs.index[runs.arm == 0][:1]
        experiment.tell(runs.index, MEANS[runs.arm])
        experiment.correct(moved, [3.0 + 1 + (runs.arm == 1).sum()], arms=[1])
        assert experiment.analyze().table.estimate.tolist() == pytest.approx([0, 4, 2, 1])
        carry_on(experiment)
        assert experiment.recommendation == 1


def test_it_warns_that_a_reused_pilot_still_counts(tmp_path):
    table = pd.DataFrame({"a": list("ppqq") * 2, "b": list("uv") * 4, "y": np.sin(np.arange(8))})
    study = lb.from_table(table, "y ~ a + b", goal="max")
    method = lb.algorithms.TrackBudget(20)
    experiment = lb.Experiment.create(tmp_path / "e.jsonl", study, method, reuse_pilot=True)
    with pytest.warns(lb.StudyWarning, match="reused pilot made at that setting still count"):
        experiment.exclude(3, faulty=True)


@pytest.mark.filterwarnings("ignore:Lack of fit")
def test_losing_a_noise_group_sets_a_reused_pilot_aside(tmp_path):
    """Machine B has far too small an sd, on one degree of freedom: its lucky run looks exact."""
    noise = np.random.default_rng(0).normal(size=20).repeat(2)
    pilot = pd.DataFrame(
        {"recipe": list("ab" * 20 + "aab"), "machine": list("A" * 40 + "BBB")}
    ).assign(y=[*noise, 0, 0.001, 1])
    study = lb.from_table(pilot, "y ~ recipe + machine", goal="max", noise_by="machine")
    experiment = lb.Experiment.create(
        tmp_path / "trial.jsonl", study, TrackConfidence(0.0001), reuse_pilot=True
    )
    with pytest.warns(lb.StudyWarning, match="set aside"):
        experiment.exclude(study.settings.index[study.settings.machine == "B"])
    assert (experiment.done, experiment.status().confirmed) == (False, ())
    assert set(experiment.ask().recipe) == {"a", "b"}

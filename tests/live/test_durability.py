import json
import multiprocessing
import time

import numpy as np
import pytest
from lineup import LIVE_INSTANCE, finish, outcomes
from writers import record_run_by_run

import linbai as lb

pytestmark = pytest.mark.filterwarnings("ignore:The last line")

PROCESSES = multiprocessing.get_context(
    "spawn" if "forkserver" not in multiprocessing.get_all_start_methods() else "forkserver"
)
multiprocessing.set_forkserver_preload(["linbai.live.experiment"])


def create(path, budget=20):
    return lb.Experiment.create(
        path, LIVE_INSTANCE.problem, lb.algorithms.TrackBudget(budget), rng=0
    )


@pytest.mark.slow
def test_processes_killed_at_random_lose_no_acknowledged_result(tmp_path):
    experiment, rng = create(tmp_path / "trial.jsonl", 600), np.random.default_rng(0)
    for _ in range(8):
        receiver, sender = PROCESSES.Pipe(duplex=False)
        writer = PROCESSES.Process(target=record_run_by_run, args=(experiment.path, sender, 1, 70))
        writer.start()
        sender.close()
        acknowledged = [receiver.recv() for _ in range(rng.integers(1, 40))]
        time.sleep(rng.uniform(0, 0.005))
        writer.kill()
        writer.join()
        with pytest.raises(EOFError):  # noqa: PT012
            while True:
                acknowledged.append(receiver.recv())
        assert (
            lb.Experiment.open(experiment.path).observations().state[acknowledged] == "done"
        ).all()
    undisturbed = finish(create(tmp_path / "calm.jsonl", 600))
    assert finish(experiment).observations().equals(undisturbed.observations())


def test_two_writers_at_once(tmp_path):
    experiment = create(tmp_path / "trial.jsonl", 150)
    writers = [
        PROCESSES.Process(target=record_run_by_run, args=(experiment.path, None, step))
        for step in (1, -1)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join(120)
    assert [writer.exitcode for writer in writers] == [0, 0]
    records = map(json.loads, experiment.path.read_text().splitlines())
    assert sorted(run for record in records for run in record.get("runs", [])) == list(
        range(1, 151)
    )
    assert experiment.observations().equals(
        finish(create(tmp_path / "calm.jsonl", 150)).observations()
    )


@pytest.mark.slow
def test_a_cut_anywhere_after_the_header_loses_only_what_follows(tmp_path):
    whole = finish(create(tmp_path / "whole.jsonl"))
    content = whole.path.read_bytes()
    ends = [at for at, byte in enumerate(content) if byte == ord("\n")]
    for cut in [end + offset for end in ends[1:9] for offset in (-7, 0, 1)]:
        (tmp_path / "cut.jsonl").write_bytes(content[:cut])
        assert (
            finish(lb.Experiment.open(tmp_path / "cut.jsonl"))
            .observations()
            .equals(whole.observations())
        )


def test_a_torn_line_is_announced(tmp_path):
    experiment = create(tmp_path / "trial.jsonl")
    experiment.tell(experiment.ask().index[0], 1.0)
    experiment.path.write_bytes(experiment.path.read_bytes()[:-9])
    with pytest.warns(UserWarning, match="unfinished write"):
        assert lb.Experiment.open(experiment.path).status().results == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda lines: [*lines[:3], lines[3].replace('"values": [', '"values": [1'), *lines[4:]],
            "line 4",
        ),
        (lambda lines: lines[:3] + lines[4:], "line 4: its checksum"),
        (lambda lines: lines[:3] + lines[2:], "line 4: its checksum"),
        (lambda lines: [*lines[:2], "garbage", *lines[3:]], "line 3"),
        (lambda lines: [*lines, "garbage"], "not a complete record"),
        (
            lambda lines: [lines[0].replace('"version": 2', '"version": 3'), *lines[1:]],
            "Upgrade linbai",
        ),
        (lambda lines: ["run,y"], "not a linbai journal"),
    ],
)
def test_other_damage_is_reported_and_left_alone(tmp_path, damage, message):
    experiment = finish(create(tmp_path / "trial.jsonl"))
    content = "\n".join(damage(experiment.path.read_text().splitlines())) + "\n"
    experiment.path.write_text(content)
    for call in (lambda: lb.Experiment.open(experiment.path), experiment.ask):
        with pytest.raises(lb.DamagedFileError, match=message):
            call()
    assert experiment.path.read_text() == content


def test_opening_evaluates_no_formula(tmp_path, study, monkeypatch):
    path = lb.Experiment.create(tmp_path / "trial.jsonl", study, lb.algorithms.Static(9)).path
    monkeypatch.setattr("linbai.formulas.formula.Formula.__init__", None)
    experiment = lb.Experiment.open(path)
    experiment.tell((runs := experiment.ask()).index, outcomes(runs, study.instance))
    assert experiment.done

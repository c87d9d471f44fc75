"""Saved journals with plates, moved runs, exclusions and counts open whole, and go on."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import linbai as lb


@pytest.fixture
def saved(tmp_path):
    def opened(name):
        return lb.Experiment.open(
            shutil.copy(Path(__file__).parent / "conditions" / name, tmp_path)
        )

    return opened


def test_plates_with_a_moved_run_and_an_exclusion(saved):
    experiment, rng = saved("plates.jsonl"), np.random.default_rng(0)
    seen = experiment.observations()
    assert seen.state.value_counts().to_dict() == {"waiting": 12, "done": 9, "withdrawn": 3}
    assert seen.flour[seen.outcome == 1.25].tolist() == ["oat"]
    while len(runs := experiment.ask()):
        assert (len(runs), 3 in runs.arm.values) == (12, False)
        experiment.tell(runs.index, runs.arm + rng.normal(0, 50) + rng.normal(size=12))
    assert experiment.status().leader == "flour=wheat"


def test_visitors_between_two_looks(saved):
    experiment = saved("visitors.jsonl")
    assert experiment.analyze().table.estimate.tolist() == pytest.approx([270 / 9000, 262 / 8800])
    runs = experiment.ask()
    experiment.tell(runs.index, runs.page.map({"old": 250, "new": 400}).astype(float))
    status = experiment.status()
    assert (status.leader, status.done, status.batches) == ("page=new", True, 2)

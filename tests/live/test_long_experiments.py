"""The work of a step does not grow with the journal."""

import json
import pickle
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import linbai as lb
from linbai.live import stepper
from linbai.support.storage import DamagedFileError

PROBLEM = lb.Problem(np.eye(3))


@dataclass(frozen=True)
class RoundRobin:
    """It is replayed, and its random choices show any slip in doing so."""

    def run(self, problem, context):
        while True:
            seen = yield lb.Batch([context.argmax(context.rng.random(3))], 1)
            context.recommend(int(seen.indices[0]))


ALGORITHMS = {
    "replayed": RoundRobin(),
    "LinGapE": lb.algorithms.LinGapE(1e-9, growth=0),
    "BayesGap": lb.algorithms.BayesGap(1000),
    "TrackBudget": lb.algorithms.TrackBudget(1000, batch_size=1),
}


@pytest.fixture(autouse=True)
def _soon_long(monkeypatch):
    monkeypatch.setattr(stepper, "_LONG", 5)


def step(experiment, times=1):
    for _ in range(times):
        runs = experiment.ask()
        experiment.tell(runs.index, np.sin(runs.index.to_numpy()))


def calls(action):
    """How many functions it calls, which is the same on every machine."""
    count = 0

    def counted(*_):
        nonlocal count
        count += 1

    sys.setprofile(counted)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_late_step_costs_what_an_early_one_does_and_opening_is_linear(tmp_path, name):
    own = ALGORITHMS[name]
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", PROBLEM, own, rng=0)
    steps, commands = [], []
    for _ in range(3):
        step(experiment, 20)
        steps.append(calls(lambda: step(experiment, 10)))
        commands.append(calls(lambda: step(lb.Experiment.open(experiment.path, algorithm=own))))
    assert steps[2] < 1.05 * steps[0]
    assert commands[2] - commands[1] < 1.1 * (commands[1] - commands[0])


def test_telling_one_result_costs_the_same_in_a_large_batch(tmp_path):
    def work(budget):
        path, static = tmp_path / f"{budget}.jsonl", lb.algorithms.Static(budget)
        (experiment := lb.Experiment.create(path, PROBLEM, static)).ask()
        for run in range(1, budget // 2):
            experiment.tell(run, 0.5)
        return calls(lambda: experiment.tell(budget, 0.5))

    assert work(200) <= work(20)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["replayed", "LinGapE"])
def test_two_handles_and_corrections_decide_as_fresh_ones_do(tmp_path, name):
    own = ALGORITHMS[name]

    def journal(path, handle):
        lb.Experiment.create(path, PROBLEM, own, rng=0)
        for number in range(24):
            runs = (experiment := handle(number)).ask().index
            experiment.tell(runs, np.sin(runs.to_numpy()))
            if number % 5 == 4:
                handle(number + 2).correct(runs, np.full(len(runs), 3.0))
            if number == 15:
                handle(number).exclude(1)
        records = map(json.loads, path.read_text().splitlines()[1:])
        return [{**record, "time": 0, "check": 0} for record in records]

    first, second = tmp_path / "kept.jsonl", tmp_path / "fresh.jsonl"
    kept = [lb.Experiment(first, own), lb.Experiment(first, own)]
    with pytest.warns(match="begins again") if name == "replayed" else np.errstate():
        assert journal(first, lambda at: kept[at // 3 % 2]) == journal(
            second, lambda _: lb.Experiment.open(second, algorithm=own)
        )
    assert pickle.loads(pickle.dumps(kept[0])).ask().equals(kept[1].ask())


def test_a_handle_that_is_open_sees_damage_and_an_earlier_copy(tmp_path):
    experiment = lb.Experiment.create(path := tmp_path / "a.jsonl", PROBLEM, RoundRobin(), rng=0)
    step(experiment, 2)
    earlier = path.read_bytes()
    step(experiment, 2)
    path.write_bytes(earlier)
    assert len(experiment.observations()) == 2
    path.write_bytes(earlier + earlier.splitlines(keepends=True)[-1])
    with pytest.raises(DamagedFileError, match="line 9"):
        experiment.ask()

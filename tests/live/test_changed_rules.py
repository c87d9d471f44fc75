"""A journal survives any change to its algorithm."""

import json
import shutil
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from lineup import LIVE_INSTANCE, finish, outcomes

import linbai as lb
from linbai import algorithms as alg

pytestmark = pytest.mark.filterwarnings("ignore:Handover")


class Sweeps:
    """A user's plain class. Each batch is one run of every arm, and one more of ``favourite``."""

    favourite = 0

    def __init__(self, budget):
        self.budget = budget

    def run(self, problem, context):
        totals = np.zeros(problem.n_arms)
        for _ in range(self.budget // 5):
            seen = yield lb.Batch([0, 1, 2, 3, self.favourite], 1)
            totals += seen.means
            context.recommend(context.argmax(totals))


def broken(self, problem, context):
    yield lb.Batch([0, 1, 2, 3, 0], 1)
    raise RuntimeError("a slip")


def lines(experiment, kind):
    records = map(json.loads, experiment.path.read_text().splitlines())
    return [record for record in records if record.get("type") == kind]


def arms_by_batch(experiment):
    return [sorted(arms) for _, arms in experiment.observations().groupby("batch").arm]


@pytest.fixture
def begun(tmp_path):
    def with_second_batch_open(algorithm, subject=LIVE_INSTANCE.problem):
        experiment = lb.Experiment.create(tmp_path / "trial.jsonl", subject, algorithm, rng=0)
        finish(experiment, 1).ask()
        return experiment.path

    return with_second_batch_open


@pytest.mark.parametrize(
    ("revision", "cause"), [(1, "no longer gave the batches"), (2, "from revision 1 to 2")]
)
def test_changed_code_finishes_the_open_batch_and_begins_again(begun, monkeypatch, revision, cause):
    path = begun(Sweeps(25))
    before = path.read_bytes()
    monkeypatch.setattr(Sweeps, "favourite", 3)
    monkeypatch.setattr(Sweeps, "revision", revision, raising=False)
    with pytest.warns(lb.StudyWarning, match=f"Handover after batch 2: Sweeps .*{cause}"):
        finish(lb.Experiment.open(path, algorithm=Sweeps(25)), 1)
    while not (experiment := lb.Experiment.open(path, algorithm=Sweeps(25))).done:
        finish(experiment, 1)

    assert arms_by_batch(experiment) == [[0, 0, 1, 2, 3]] * 2 + [[0, 1, 2, 3, 3]] * 3
    assert len(lines(experiment, "handover")) == 1
    assert path.read_bytes().startswith(before)
    status = lb.Experiment.open(path).status()
    assert (status.done, status.budget_left) == (True, 0)
    assert cause in status.reason
    assert "begins again" in status.reason


def test_an_algorithm_that_raises_loses_nothing_and_goes_on_once_mended(begun, monkeypatch):
    path = begun(Sweeps(20))
    with monkeypatch.context() as patch:
        patch.setattr(Sweeps, "run", broken)
        experiment = lb.Experiment.open(path, algorithm=Sweeps(20))
        with pytest.warns(lb.StudyWarning, match="Everything is saved.*RuntimeError: a slip"):
            assert experiment.record(experiment.sheet().assign(outcome=1.0)) == 5
        with pytest.raises(RuntimeError, match="a slip"):
            experiment.ask()
        assert "not yet decided" in experiment.status().reason
        assert len(experiment.analyze().residuals) == len(experiment.observations()) == 10
    assert len(finish(experiment).observations()) == 20
    assert not lines(experiment, "handover")


def test_reading_runs_no_algorithm_and_writes_nothing(begun, monkeypatch, cli):
    path = begun(alg.GSE(60))
    calls = []
    monkeypatch.setattr(alg.GSE, "run", lambda *_: calls.append(1))
    experiment = lb.Experiment.open(path)
    experiment.sheet().assign(outcome=1.0).to_csv("sheet.csv", index=False)
    assert cli("record", path, "sheet.csv").status == 0
    assert calls

    calls.clear()
    before = path.read_bytes()
    assert cli("status", path, "--export", "runs.csv").status == 0
    assert cli("analyze", path, "--report", "report.html").status == 0
    assert experiment.recommendation is not None
    assert (calls, path.read_bytes()) == ([], before)
    assert cli("next", path).status != 0


def test_results_are_saved_and_read_without_a_users_class(begun, recwarn):
    experiment = lb.Experiment.open(path := begun(Sweeps(10)))
    experiment.tell((runs := experiment.ask()).index, outcomes(runs))
    status = experiment.status()
    assert (status.results, status.done, recwarn.list) == (10, False, [])
    assert "algorithm=..." in str(status)
    assert lb.Experiment.open(path, algorithm=Sweeps(10)).status().done


def test_code_that_trips_over_its_old_decisions_is_handed_over(begun, monkeypatch):
    def with_another_decision(self, problem, context):
        while context.budget_left:
            yield lb.Batch([0, 1, 2, 3, 0], 1)
            first, second = context.top([0, 1, 2, 3], 2)
            context.recommend(0)
            yield lb.Batch([first, second], [3, 2])

    path = begun(Sweeps(30))
    monkeypatch.setattr(Sweeps, "run", with_another_decision)
    experiment = finish(lb.Experiment.open(path, algorithm=Sweeps(30)))
    assert arms_by_batch(experiment)[2:] == [[0, 0, 1, 2, 3], [2, 2, 3, 3, 3]] * 2


def test_code_that_changes_but_asks_for_the_same_batches_goes_straight_on(begun, monkeypatch):
    def with_more_decisions(self, problem, context, run=Sweeps.run):
        context.decide(lambda: 7)
        yield from run(self, problem, context)

    path = begun(Sweeps(20))
    monkeypatch.setattr(Sweeps, "run", with_more_decisions)
    experiment = finish(lb.Experiment.open(path, algorithm=Sweeps(20)))
    assert (experiment.done, lines(experiment, "handover")) == (True, [])


def test_an_algorithm_that_never_repeats_itself_is_restarted_only_once(begun, monkeypatch):
    path = begun(Sweeps(50))
    monkeypatch.setattr(Sweeps, "favourite", 1)
    finish(lb.Experiment.open(path, algorithm=Sweeps(50)), 2).ask()
    monkeypatch.setattr(Sweeps, "favourite", 2)
    with pytest.warns(match="Everything is saved"), pytest.raises(ValueError, match="randomness"):
        finish(experiment := lb.Experiment.open(path, algorithm=Sweeps(50)))
    assert (len(lines(experiment, "handover")), experiment.status().results) == (1, 20)
    monkeypatch.setattr(Sweeps, "revision", 2, raising=False)
    assert finish(experiment).status().results == 50


def test_a_new_revision_may_drop_a_setting_but_not_change_one(tmp_path):
    def method(revision, **settings):
        own = type("Mine", (), {"run": Sweeps.run, "favourite": 0, "revision": revision})()
        vars(own).update(settings)
        return own

    path = tmp_path / "trial.jsonl"
    finish(lb.Experiment.create(path, LIVE_INSTANCE, method(1, budget=15, old=3)), 1)
    for other in (method(1, budget=15), method(2, budget=20)):
        with pytest.raises(ValueError, match="Pass the same algorithm"):
            lb.Experiment.open(path, algorithm=other)
    assert finish(lb.Experiment.open(path, algorithm=method(2, budget=15))).status().results == 15


@pytest.mark.parametrize("method", [alg.TrackBudget(60), alg.TrackConfidence(0.05, eps=0.5)])
def test_a_method_that_pools_its_data_goes_on_from_the_results(
    begun, monkeypatch, tmp_path, method
):
    path = begun(method)
    unchanged = finish(lb.Experiment.open(shutil.copy(path, tmp_path / "copy.jsonl")))
    monkeypatch.setattr(type(method), "revision", 99)
    experiment = finish(lb.Experiment.open(path))
    assert experiment.observations().equals(unchanged.observations())
    assert [line["algorithm"]["revision"] for line in lines(experiment, "handover")] == [99]
    reason = experiment.status().reason
    assert "goes on from the results" in reason
    assert ("may have spent 2δ" in reason) == isinstance(method, alg.TrackConfidence)


def test_a_plan_loses_nothing(tmp_path, monkeypatch):
    plan = lb.plan(LIVE_INSTANCE.problem, eps=1, rng=0)
    (experiment := lb.Experiment.create(tmp_path / "a.jsonl", LIVE_INSTANCE, plan)).ask()
    monkeypatch.setattr(alg.Static, "revision", 99)
    status = finish(experiment).status()
    assert status.results == plan.allocation.sum()
    assert plan.answer in status.reason
    assert "takes nothing from its guarantee" in status.reason


def test_a_batch_that_is_not_yet_issued_is_the_new_rules(tmp_path, monkeypatch):
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", LIVE_INSTANCE, Sweeps(5))
    monkeypatch.setattr(Sweeps, "favourite", 3)
    monkeypatch.setattr(Sweeps, "revision", 2, raising=False)
    assert arms_by_batch(finish(experiment)) == [[0, 1, 2, 3, 3]]


def test_a_wrapped_algorithms_revision_counts(begun, monkeypatch):
    @dataclass(frozen=True)
    class Wrapper:
        inner: object

        def run(self, problem, context):
            yield from self.inner.run(problem, context)

    path = begun(own := Wrapper(alg.GSE(60)))
    monkeypatch.setattr(alg.GSE, "revision", 99)
    assert "holds an algorithm" in finish(lb.Experiment.open(path, algorithm=own)).status().reason


def test_a_finished_journal_keeps_its_recommendation(begun, monkeypatch):
    def contrary(self, problem, context):
        yield lb.Batch([0, 1, 2, 3], 1)
        yield lb.Batch([0, 1, 2, 3], 1)
        context.recommend(1)

    with monkeypatch.context() as patch:
        patch.setattr(Sweeps, "run", contrary)
        path = finish(lb.Experiment.open(begun(Sweeps(8)), algorithm=Sweeps(8))).path
    before = path.read_bytes()
    monkeypatch.setattr(Sweeps, "revision", 2, raising=False)
    experiment = lb.Experiment.open(path, algorithm=Sweeps(8))
    assert (experiment.done, experiment.recommendation, len(experiment.ask())) == (True, 1, 0)
    assert path.read_bytes() == before


class Quarters:
    """Four batches, each of two arms at ``each``."""

    def run(self, problem, context):
        for _ in range(4):
            yield lb.Batch([0, 1], self.each)
        context.recommend(0)


class Derived(Quarters):
    def __init__(self, budget):
        self.budget, self.each = budget, budget // 8


class Halved(Quarters):
    """Its attributes are not its arguments, so it cannot be built again from them."""

    def __init__(self, budget):
        self.budget, self.each = budget // 2, budget // 16


class Fixed(Quarters):
    budget, each = property(lambda self: 80), 10


class Record(NamedTuple):
    budget: int
    each = property(lambda self: self.budget // 8)
    run = Quarters.run


@pytest.mark.parametrize(
    ("algorithm", "sizes"),
    [
        (Derived(80), [10] * 4),
        (Record(80), [10] * 4),
        (Halved(160), [20] * 2),
        (Fixed(), [20] * 2),
    ],
    ids=["derived", "tuple", "halved", "fixed"],
)
def test_any_class_begins_again_within_the_budget_left(begun, monkeypatch, algorithm, sizes):
    path = begun(algorithm)
    monkeypatch.setattr(type(algorithm), "revision", 2, raising=False)
    experiment = finish(lb.Experiment.open(path, algorithm=algorithm))
    assert list(map(len, arms_by_batch(experiment))) == [20, 20, *sizes]
    assert experiment.status().budget_left == 0


class Designed:
    runs, kept, scale = 9, 2, 1

    def run(self, problem, context):
        design = context.xy_design(problem.arms, self.scale * problem.targets)
        for _ in range(3):
            context.recommend(int(context.top([3, 2, 1], self.kept)[0]))
            yield self.batch(context, design)

    def batch(self, context, design):
        return context.round(design, self.runs)


class RoundsByItself(Designed):
    def batch(self, context, design):
        return lb.Batch.from_counts(design.round(self.runs))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Designed, "runs", 30),
        (RoundsByItself, "runs", 30),
        (Designed, "scale", [[9], [9], [0], [0]]),
    ],
)
def test_a_saved_decision_is_not_served_to_code_that_asks_for_another(
    begun, monkeypatch, kind, name, value
):
    path = begun(kind())
    monkeypatch.setattr(kind, name, value)
    experiment = finish(lb.Experiment.open(path, algorithm=kind()))
    assert [line["diverged"] for line in lines(experiment, "handover")] == [True]
    assert list(map(len, arms_by_batch(experiment))) == [9, 9] + [kind.runs] * 3


def test_a_saved_ranking_is_not_served_for_another_number(begun, monkeypatch):
    monkeypatch.setattr(
        Designed, "batch", lambda self, context, _: lb.Batch(context.top([3, 2, 1], self.kept), 1)
    )
    path = begun(Designed())
    monkeypatch.setattr(Designed, "kept", 3)
    experiment = finish(lb.Experiment.open(path, algorithm=Designed()))
    assert arms_by_batch(experiment) == [[0, 1]] * 2 + [[0, 1, 2]] * 3


def test_a_new_revision_may_change_an_attribute_that_is_no_argument(begun, monkeypatch):
    path, changed = begun(Derived(80)), Derived(80)
    changed.each = 3
    with pytest.raises(ValueError, match="each was 10"):
        lb.Experiment.open(path, algorithm=changed)
    monkeypatch.setattr(Derived, "revision", 2, raising=False)
    assert len(lines(finish(lb.Experiment.open(path, algorithm=changed)), "handover")) == 1

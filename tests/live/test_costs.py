"""The adaptive methods, where runs differ in cost."""

import numpy as np
import pytest

import linbai as lb
from linbai.algorithms import BudgetTooSmallError, Hierarchical, TrackBudget, TrackConfidence

PAIR = lb.from_table({"a": ["x", "y"]}, "~ a", goal="max", noise_sd=1, cost=[1, 16])


def finished(path, study, method, means, sd=1):
    experiment, rng = lb.Experiment.create(path, study, method, rng=0), np.random.default_rng(0)
    while len(runs := lb.Experiment.open(path).ask()):
        experiment.tell(runs.index, rng.normal(np.asarray(means)[runs.arm], sd))
    return experiment


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "method", [TrackBudget(10**5, spend=3000), TrackConfidence(0.05)], ids=repr
)
def test_a_difference_is_measured_at_the_least_cost(tmp_path, method):
    """1/n + 1/m is least for a given n + 16m when n is 4m."""
    runs = finished(tmp_path / "a.jsonl", PAIR, method, [0, 0.3]).observations()
    assert (runs.arm == 0).sum() / (runs.arm == 1).sum() == pytest.approx(4, rel=0.15)
    if isinstance(method, TrackBudget):
        assert 3000 - 16 < runs.cost.sum() <= 3000


def test_a_budget_in_runs_still_ignores_costs(tmp_path):
    with pytest.warns(lb.StudyWarning, match="--spend"):
        runs = finished(tmp_path / "a.jsonl", PAIR, TrackBudget(100), [0, 0.3]).observations()
    assert np.bincount(runs.arm) == pytest.approx([50, 50], abs=1)


def test_the_number_of_runs_is_capped_too(tmp_path):
    status = finished(tmp_path / "a.jsonl", PAIR, TrackBudget(30, spend=3000), [0, 1]).status()
    assert (status.results, status.budget_left) == (30, 0)


@pytest.mark.parametrize("cheap", ["A", "B"])
def test_hierarchical_learns_where_it_is_cheap(tmp_path, cheap):
    """The machine makes no difference. A search blind to costs cannot favour both in turn."""
    levels = {"machine": ["A", "B"], "x": range(12), "y": range(4)}
    study = lb.from_table(
        levels, "~ .", goal="max", cost=lambda s: np.where(s.machine == cheap, 1, 10)
    )
    means = -((study.settings.x - 7) ** 2) / 9 - (study.settings.y - 1) ** 2
    experiment = finished(tmp_path / "a.jsonl", study, Hierarchical(80, spend=80), means, 0.05)
    runs = experiment.observations()
    assert 79 < runs.cost.sum() <= 80
    assert runs.machine.mode().tolist() == [cheap]
    assert means[experiment.recommendation] == 0


@pytest.mark.parametrize("kind", [TrackBudget, Hierarchical])
def test_refusals(tmp_path, kind):
    with pytest.raises(BudgetTooSmallError, match="spend"):
        lb.Experiment.create(tmp_path / "a.jsonl", PAIR, kind(9, spend=0.5))
    with pytest.raises(ValueError, match="study with costs"):
        lb.Experiment.create(tmp_path / "a.jsonl", PAIR.problem, kind(9, spend=50))
    with pytest.raises(ValueError, match="batch_size"):
        kind(9, batch_size=3, spend=50)


def test_the_command_takes_a_sum_of_money(cli, tmp_path):
    (tmp_path / "s.csv").write_text("a,usd\nx,0.5\ny,2\n")
    words = "--formula", "~ a", "--maximize", "--cost", "usd", "--spend", "40.5"
    assert "Cost of runs: 0 of 40.5." in cli("start", "a.jsonl", tmp_path / "s.csv", *words).out

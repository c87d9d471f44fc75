"""Exclusions by rule, and what becomes of the results already made there."""

import json

import numpy as np
import pytest

import linbai as lb
from linbai.algorithms import GSE, Hierarchical, Static, TrackBudget, TrackConfidence
from linbai.live.journal import _sealed

LEVELS = {"base": ["KOH", "CsF"], "temp": [80, 100, 120, 140]}
HOT = (2, 3, 6, 7)


def step(experiment, rng):
    runs = experiment.ask()
    means = 0.3 * (runs.base == "KOH") + runs.temp / 40
    if "trials" in runs:
        experiment.tell(runs.index, rng.binomial(runs.trials, means / 5))
    elif len(runs):
        experiment.tell(runs.index, rng.normal(means, 0.5))
    return runs


def begun(path, method=None, **more):
    study = lb.from_table(LEVELS, "~ .", goal="max", **more or {"noise_sd": 0.5})
    if callable(method):
        method = method(study)
    experiment = lb.Experiment.create(path, study, method or Static(48, design="uniform"), rng=0)
    step(experiment, np.random.default_rng(0))
    return experiment


def by_least_squares(runs, settings):
    def rows(table):
        return np.column_stack([np.ones(len(table)), table.base == "KOH", table.temp])

    return rows(settings) @ np.linalg.lstsq(rows(runs), runs.outcome)[0]


@pytest.mark.parametrize(
    "rule",
    [
        "temp > 110",
        "temp=120|140",
        {"temp": [120, 140]},
        lambda s: s.temp > 110,
        ["temp>=140", 2, 6],
    ],
)
def test_rules_name_the_settings(tmp_path, rule):
    (experiment := begun(tmp_path / "a.jsonl")).exclude(rule)
    assert experiment.status().excluded == HOT


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("temp > 200", "No setting matches"),
        ("tmep > 1", "exclude names 'tmep'"),
        ("temp>0", "every"),
    ],
)
def test_a_bad_rule_changes_nothing(tmp_path, rule, message):
    before = (experiment := begun(tmp_path / "a.jsonl")).path.read_bytes()
    with pytest.raises(ValueError, match=message):
        experiment.exclude(rule)
    assert experiment.path.read_bytes() == before


def test_results_count_until_they_are_called_faulty(tmp_path):
    experiment = begun(tmp_path / "a.jsonl")
    runs, cool = experiment.observations(), experiment.settings.query("temp < 110")
    for faulty, used in [(False, runs), (True, runs[runs.temp < 110])]:
        experiment.exclude("temp > 110", faulty=faulty)
        found = lb.Experiment.open(experiment.path).analyze().table.estimate[cool.index]
        assert found.tolist() == pytest.approx(by_least_squares(used, cool))
        assert ("still inform the fit: 24." in experiment.status().reason) != faulty


def test_a_line_saved_without_the_key_sets_results_aside(tmp_path):
    experiment = begun(path := tmp_path / "a.jsonl")
    last = json.loads(path.read_text().splitlines()[-1])["check"]
    line = _sealed({"type": "exclude", "arms": HOT, "runs": [], "stands": False}, last)
    path.write_text(f"{path.read_text()}{json.dumps(line)}\n")
    runs, cool = experiment.observations(), experiment.settings.query("temp < 110")
    expected = by_least_squares(runs[runs.temp < 110], cool)
    assert experiment.analyze().table.estimate[cool.index].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "more"),
    [
        (TrackBudget(200), {}),
        (TrackBudget(200, batch_size=20, batch_effects=True), {}),
        (TrackBudget(200, validation=0.4), {}),
        (TrackBudget(3000), {"family": "binomial"}),
        (TrackBudget(999, spend=300), {"cost": np.arange(1, 9)}),
        (TrackConfidence(0.05), {}),
        (TrackConfidence(0.05, batch_size=12), {"misfit": "any"}),
        (TrackConfidence(0.05), {"family": "binomial"}),
        (TrackConfidence(0.05), {"by": "base"}),
        (Hierarchical(60, 20), {}),
        (Hierarchical(60, 20), {"by": "base"}),
        (GSE(600), {}),
        (lambda study: lb.plan(study, eps=0.15, looks=2, rng=0, estimates=False), {}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*begins again")
def test_a_method_goes_on_without_asking_for_them(tmp_path, method, more):
    experiment, rng = begun(tmp_path / "a.jsonl", method, **more), np.random.default_rng(1)
    experiment.exclude("temp > 110")
    while len(runs := step(experiment, rng)):
        assert runs.temp.max() < 110
    status = experiment.status()
    assert status.setting.items() <= {"base": "KOH", "temp": 100}.items()
    assert status.recommendation in experiment.analyze().contenders


def test_the_results_spare_a_search_new_runs(tmp_path):
    """The base's effect is shown by then, and mostly at the high temperatures."""
    further = {}
    for faulty in (False, True):
        study = lb.from_table(LEVELS, "~ .", goal="max", noise_sd=0.5, misfit="none")
        experiment = lb.Experiment.create(
            tmp_path / f"{faulty}", study, TrackConfidence(0.01), rng=0
        )
        while len(runs := experiment.ask()):
            experiment.tell(runs.index, 0.3 * (runs.base == "KOH") + runs.temp / 20)
        experiment.exclude("temp > 110", faulty=faulty)
        further[faulty] = len(experiment.ask())
    assert further[False] == 0 < further[True]


def test_the_command_takes_a_rule_and_faulty(cli):
    begun("a.jsonl")
    assert "inform" in cli("exclude", "a.jsonl", "temp > 110").out
    assert "inform" not in cli("exclude", "a.jsonl", "temp > 110", "--faulty").out

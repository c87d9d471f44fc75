"""A journal keeps its settings and its formula's terms as data, and old headers are upgraded."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from lineup import finish

import linbai as lb
from linbai import algorithms as alg
from linbai.live.header import Header
from linbai.live.upgrade import upgrade

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

RELEASED = Path(__file__).parents[1] / "released"
LEVELS = {"flour": ["wheat", "rye", "oat"], "batch": [10, 20, 40]}
GRID = pd.MultiIndex.from_product(LEVELS.values(), names=list(LEVELS)).to_frame(index=False)


def bake(runs):
    return 3.0 * (runs.flour == "rye") + np.log(runs["batch (setting)"]) + np.sin(runs.index)


def baked(path, formula="~ flour + np.log(batch)", goal="max", **options):
    study = lb.from_table(LEVELS, formula, goal=goal, noise_sd=0.7, **options)
    experiment = lb.Experiment.create(path, study, alg.TrackBudget(40), rng=0)
    while len(runs := experiment.ask()):
        experiment.tell(runs.index, bake(runs))
    return experiment


@pytest.mark.slow
@pytest.mark.parametrize("goal", ["max", "min"])
def test_effects_are_the_marginal_means_and_need_no_formula(tmp_path, monkeypatch, goal):
    path = baked(tmp_path / "a.jsonl", "~ flour * np.log(batch)", goal).path
    monkeypatch.setattr("linbai.formulas.formula.Formula.__init__", None)
    experiment = lb.Experiment.open(path)
    runs = experiment.observations().drop(columns="batch")
    fit = smf.ols(
        "outcome ~ flour * np.log(batch)", runs.rename(columns={"batch (setting)": "batch"})
    ).fit()
    analysis = experiment.analyze()
    for factor in LEVELS:
        expected = fit.predict(GRID).groupby(GRID[factor]).mean()
        found = analysis.effects.query("factor == @factor").set_index("level")["mean"]
        assert found.to_dict() == pytest.approx(expected.to_dict())
        assert lb.plots.effects(analysis, factor).get_title() == factor
    analysis.report(tmp_path / "report.html")
    assert "no effects" not in (tmp_path / "report.html").read_text("utf-8")


def test_effects_with_a_family_are_averages_of_rates(tmp_path):
    study = lb.from_table(LEVELS, "~ flour + batch", goal="min", family="binomial")
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, alg.Static(90_000), rng=0)
    runs = experiment.ask()

    def link(flour, batch):
        return -2 + 1.0 * (flour == "rye") + 0.03 * batch

    rates = 1 / (1 + np.exp(-link(runs.flour, runs["batch (setting)"])))
    experiment.tell(runs.index, (rates * runs.trials).round())
    effects = experiment.analyze().effects.set_index("level")["mean"]
    batches = study.settings.batch.unique()
    assert effects["rye"] == pytest.approx(
        np.mean(1 / (1 + np.exp(-link("rye", batches)))), rel=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("goal", ["max", "min"])
def test_hierarchical_keeps_the_features_and_averages_its_own_predictions(tmp_path, goal):
    study = lb.from_table(LEVELS, "~ batch + flour", goal=goal)
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", study, alg.Hierarchical(12), rng=0)
    experiment.analyze().report(tmp_path / "before.html")
    while len(runs := experiment.ask()):
        experiment.tell(runs.index, bake(runs))
    experiment = lb.Experiment.open(experiment.path)
    np.testing.assert_array_equal(experiment.problem.arms, study.problem.arms)
    analysis = experiment.analyze()
    for factor in LEVELS:
        found = analysis.effects.query("factor == @factor").set_index("level")["mean"]
        expected = analysis.table.groupby(factor).estimate.mean()
        assert found.to_dict() == pytest.approx(expected.to_dict())
    analysis.report(tmp_path / "report.html")
    assert "no effects" not in (tmp_path / "report.html").read_text("utf-8")


def test_settings_and_the_pick_keep_the_users_names(tmp_path):
    experiment = baked(tmp_path / "a.jsonl")
    assert experiment.status().setting == {"flour": "rye", "batch": 40}
    assert experiment.status().to_dict()["setting"] == {"flour": "rye", "batch": 40}
    assert sorted(map(tuple, experiment.settings.values)) == sorted(map(tuple, GRID.values))
    assert (
        experiment.settings.loc[experiment.recommendation].to_dict() == experiment.status().setting
    )


def test_a_choice_by_one_factor_names_that_factor(tmp_path):
    experiment = baked(tmp_path / "a.jsonl", by="flour")
    assert experiment.status().setting == {"flour": "rye"}
    assert set(experiment.analyze().table.flour) == set(LEVELS["flour"])
    assert len(experiment.settings) == 9


def test_a_problem_has_its_labels_for_settings(tmp_path):
    problem = lb.Problem(np.eye(2), labels=["a", "b"])
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", problem, alg.Static(2))
    assert experiment.status().setting is None
    experiment.tell((runs := experiment.ask()).index, runs.arm)
    assert experiment.settings.setting.tolist() == ["a", "b"]
    assert (experiment.status().setting, experiment.analyze().effects) == ({"setting": "b"}, None)


def header_of(path):
    return json.loads(path.read_text().partition("\n")[0])


def test_every_old_header_is_upgraded_to_one_that_is_saved_as_it_stands():
    journals = list(RELEASED.glob("*/journals/*.jsonl"))
    assert len(journals) > 100
    for path in journals:
        new = upgrade(old := header_of(path))
        assert (old, upgrade(new)) == (header_of(path), new)
        saved = Header.restored(new).saved()
        assert Header.restored(saved).saved() == saved
        assert set(saved) == {item.name for item in fields(Header)} <= set(new)


def test_the_first_releases_header_gets_its_defaults():
    old = header_of(RELEASED / "022a841" / "journals" / "TrackConfidence.jsonl")
    old["problem"] |= {"noise_sd": 2.0, "noise_df": 5}
    old["settings"] = {"arm (setting)": [1, 2, 3, 4], "x (setting)": [1, 1, 2, 2]}
    header = Header.restored(upgrade(old))
    assert (header.posed_question, header.budget) == (lb.questions.Best(), None)
    assert (header.warnings, header.terms, header.algorithm.learns_noise) == ([], None, False)
    assert header.algorithm.claim.endswith("if the model holds and the noise sd is at most 2.")
    assert list(header.settings) == ["arm", "x (setting)"]
    assert header.sheet_settings == old["settings"]
    tracker = Header.restored(upgrade(header_of(RELEASED / "022a841/journals/TrackBudget.jsonl")))
    assert (tracker.budget, tracker.algorithm.budget_can_rise) == (60, True)


def test_an_old_sequential_test_is_handed_over_with_its_risk_stated(tmp_path):
    path = shutil.copy(RELEASED / "022a841" / "journals" / "TrackConfidence.jsonl", tmp_path)
    reason = finish(lb.Experiment.open(path)).status().reason
    assert "changed from revision 1 to" in reason
    assert "may have spent 2δ" in reason

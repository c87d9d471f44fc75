"""A live experiment judges its promise by its own results."""

import json

import numpy as np
import pandas as pd
import pytest
from real_worlds import binomial, gaussian, grid, live, pilot_of, plan_of, study_of
from scipy import stats

import linbai as lb
from linbai.algorithms import RAGE, Static, TrackBudget, TrackConfidence

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

TWO = study_of(grid(a=2), "~ a", "auto", noise_sd=1)
CROSSED = np.array([1.0, -3, -3, -3, 0, 0, -3, 0, 0, -3, 0, 0])


def words(result):
    return " ".join(str(result).split())


def run_out(experiment, draw, rng):
    while len(runs := experiment.ask()):
        experiment.tell(runs.index, draw(runs.arm.to_numpy(), rng))
    return experiment.status()


@pytest.fixture
def begin(tmp_path):
    return lambda study, method: lb.Experiment.create(tmp_path / "e.jsonl", study, method, rng=0)


def test_a_sound_plan_meets_its_promise_and_takes_no_more(begin):
    experiment = begin(TWO, plan_of(TWO, 0, eps=0.3))
    assert (experiment.status().promise_met, experiment.status().runs_to_finish) == (None, None)
    with pytest.raises(ValueError, match="still running"):
        experiment.raise_budget(1000)
    status = run_out(experiment, gaussian([0, 0]), np.random.default_rng(0))
    assert (status.promise_met, status.runs_to_finish, status.eps_reached) == (True, None, 0.3)
    assert "Its own runs do not refute the noise." in status.reason
    with pytest.raises(ValueError, match="has met it"):
        experiment.raise_budget(1000)


def test_a_method_with_no_promise_meets_none(begin):
    status = run_out(begin(TWO, TrackBudget(20)), gaussian([0, 1]), np.random.default_rng(0))
    assert (status.done, status.promise_met) == (True, None)


def test_too_much_noise_gives_the_eps_reached_and_the_runs_to_finish(begin, tmp_path):
    plan, rng, draw = plan_of(TWO, 0, eps=0.2), np.random.default_rng(0), gaussian([0, 0], 3)
    status = run_out(experiment := begin(TWO, plan), draw, rng)
    seen = experiment.observations().groupby("arm").outcome
    error = np.sqrt((seen.var() / seen.size()).sum())
    assert (status.done, status.promise_met, status.results) == (
        True,
        False,
        plan.guaranteed_budget,
    )
    assert status.eps_reached == pytest.approx(stats.norm.isf(0.045) * error, rel=0.06)
    assert 8 * plan.guaranteed_budget < status.runs_to_finish < 14 * plan.guaranteed_budget
    assert "promise is not met" in words(status)
    assert "stands" not in words(status)
    assert experiment.ask().empty  # nothing is spent unasked

    experiment.raise_budget(total := status.results + status.runs_to_finish)
    status = run_out(lb.Experiment.open(tmp_path / "e.jsonl"), draw, rng)
    assert (status.promise_met, status.runs_to_finish) == (True, None)
    assert plan.guaranteed_budget < status.results <= total
    assert "too high" not in words(status)


def test_too_small_a_rise_is_spent_and_no_more(begin):
    experiment, rng = begin(TWO, plan := plan_of(TWO, 0, eps=0.2)), np.random.default_rng(0)
    run_out(experiment, draw := gaussian([0, 0], 3), rng)
    experiment.raise_budget(plan.guaranteed_budget + 50)
    status = run_out(experiment, draw, rng)
    assert (status.results - plan.guaranteed_budget, status.promise_met) == (50, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("misfit", "options"), [("auto", {}), ("none", {}), ("auto", {"block_size": 4, "looks": 2})]
)
def test_a_plan_recovers_from_a_wrong_formula(misfit, options):
    study = study_of(grid(a=4, b=3), "~ a + b", misfit, noise_sd=1)
    plan = plan_of(study, 0, eps=0.4, **options)
    status, _ = live(study, plan, gaussian(CROSSED), np.random.default_rng(0))
    assert (status.recommendation, status.promise_met) == (0, True)
    assert "the formula does not fit" in status.reason
    assert "does not hold" not in words(status)
    assert 0 in status.contenders


def test_a_rate_above_the_pilots_breaks_the_promise():
    table = pd.DataFrame({"a": ["x", "y"], "y": [150, 150], "n": 5000})
    study = study_of(table, "y ~ a", "auto", family="binomial", out_of="n")
    plan, draw = plan_of(study, 0, eps=0.004), binomial([0.08, 0.08])
    assert live(study, plan, draw, np.random.default_rng(0), top_up=False)[0].promise_met is False
    status, trials = live(study, plan, draw, np.random.default_rng(0))
    assert status.promise_met
    assert trials >= 4 * 0.08 * 0.92 * (stats.norm.isf(0.05) / 0.004) ** 2


def test_the_command_line_goes_on_by_the_command_that_it_prints(cli):
    grid(a=2).to_csv("s.csv", index=False)
    table = ("s.csv", "--formula", "~ a", "--maximize", "--noise-sd", 1)
    cli("start", "e.jsonl", *table, "--plan", "--eps", 0.5, "--seed", 0)
    run_out(lb.Experiment.open("e.jsonl"), gaussian([0, 0], 3), np.random.default_rng(0))
    status = json.loads(cli("status", "e.jsonl", "--json").out)
    command = cli("status", "e.jsonl").out.split("To go on: linbai ")[1].split()
    assert command == ["next", "e.jsonl", "--budget", str(44 + status["runs_to_finish"])]
    assert len(cli(*command).out.splitlines()) == 1 + status["runs_to_finish"]


def test_a_method_that_trusts_a_wrong_noise_loses_its_claim(begin):
    for seed in range(20):  # until it stops by luck, as it must with two equal settings
        rng = np.random.default_rng(seed)
        status, _ = live(lb.Problem(np.eye(2), noise_sd=0.1), RAGE(0.05), gaussian([0, 0], 3), rng)
        if not status.promise_met:
            break
    assert status.reason.startswith("Stopped, but the leader is not shown to be the best")
    assert "stands" not in words(status)


def test_an_open_batch_counts_only_up_to_its_first_gap(begin):
    experiment = begin(TWO, Static(40))
    runs = experiment.ask()
    y = pd.Series(np.random.default_rng(0).normal(size=40), runs.index)
    told = y.drop(21)
    experiment.tell(told.index, told)
    first = y.loc[:20].groupby(runs.arm).mean()
    assert experiment.analyze().table.estimate.tolist() == pytest.approx(first.tolist())
    assert experiment.status().results == 39
    assert "19 of those that are in do not count yet" in experiment.status().reason
    experiment.fail([21])
    assert experiment.analyze().table.estimate.tolist() == pytest.approx(
        told.groupby(runs.arm).mean().tolist()
    )


def test_failed_runs_are_shown_beside_every_statement(begin):
    experiment = begin(TWO, Static(40))
    runs = experiment.ask()
    assert experiment.status().failure_rates is None
    experiment.fail(lost := runs.index[runs.arm == 1][:5])
    experiment.tell(
        kept := runs.index.difference(lost), np.random.default_rng(0).normal(size=len(kept))
    )
    assert experiment.status().failure_rates.rate.tolist() == [0, 0.25]
    for result in (experiment.status(), experiment.analyze()):
        assert "about the runs that succeed" in words(result)
        assert "a=a1 25% (5 of 20); a=a0 0% (0 of 20)" in words(result)


@pytest.mark.slow
def test_a_search_gives_up_on_a_target_that_no_run_can_measure():
    study = study_of(grid(a=4, b=3).iloc[:-1], "~ a + b", "auto", targets=grid(a=4, b=3))
    method = TrackConfidence(0.05, eps=0.2)
    status, runs = live(study, method, gaussian(CROSSED), np.random.default_rng(0))
    assert (status.promise_met, runs < 1000) == (False, True)
    assert "Some targets cannot be run" in status.reason


def test_further_runs_are_not_asked_of_a_setting_that_always_fails():
    study, question = study_of(grid(a=3), "~ a", "auto", noise_sd=1), lb.questions.Threshold(0, 0.7)
    plan, draw = plan_of(study, 0, question=question), gaussian([2, -2, np.nan])
    status, runs = live(study, plan, draw, np.random.default_rng(0))
    assert (status.promise_met, status.runs_to_finish, runs) == (
        False,
        None,
        plan.guaranteed_budget,
    )


def test_a_pilot_that_refutes_a_formula_taken_as_exact_is_not_forgotten():
    rng, draw = np.random.default_rng(0), gaussian([0, 5, 2], 0.3)
    study = study_of(pilot_of(pd.DataFrame({"x": range(3)}), draw, 4, rng), "y ~ x", "none")
    status, _ = live(study, TrackConfidence(0.05), draw, rng)  # which runs only the two ends
    assert (status.recommendation, status.promise_met) == (2, False)
    assert "The data refute the formula, so this does not hold" in words(status)

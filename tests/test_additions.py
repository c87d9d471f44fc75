"""A new noise, covariance term, question, outcome model or algorithm is one file and its export."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from additions import Above, Counts, Even, Leaders, Proportional, Ranged, SetUp
from lineup import outcomes
from scipy import stats

import linbai as lb
from linbai import algorithms as alg
from linbai.models import terms
from theory import noise, outcomes as outcome_models, questions

INSTANCE = lb.Instance(np.eye(5), [10, 14, 12, 18, 16], noise_sd=2)
CASES = pytest.mark.parametrize(
    ("question", "answer"),
    [(Leaders(2, 0.5), {3, 4}), (Above(13, 0.5), {1, 3, 4}), (Above(30, 0.5), set())],
    ids=repr,
)


@pytest.fixture(autouse=True)
def _exports(monkeypatch):
    for package, kinds in [
        (questions, [Leaders, Above]),
        (outcome_models, [Counts]),
        (alg, [Even]),
        (noise, [Ranged]),
        (terms, [SetUp]),
    ]:
        monkeypatch.setattr(package, "__all__", package.__all__ + [kind.__name__ for kind in kinds])
        for kind in kinds:
            monkeypatch.setattr(package, kind.__name__, kind, raising=False)


def methods(question):
    return {
        "static": alg.Static(400, question=question),
        "budget": alg.TrackBudget(400, question=question),
        "selecting": alg.TrackBudget(400, question=question, select_model=True),
        "confidence": alg.TrackConfidence(0.01, question=question),
    }


@CASES
def test_a_question_is_raced_and_checkpointed(tmp_path, question, answer):
    def race():
        path = tmp_path / "sweep.jsonl"
        return lb.simulate(
            INSTANCE,
            methods(question),
            trials=3,
            rng=0,
            question=question,
            checkpoint=path,
            solver="newton",
        )

    results = race()
    assert (results.selected == np.isin(range(5), list(answer))).all()
    assert (results.correct & results.stopped).all()
    xr.testing.assert_identical(results, race())


@pytest.mark.slow
@CASES
@pytest.mark.parametrize("method", ["static", "budget", "confidence"])
def test_a_question_runs_live(tmp_path, question, answer, method):
    path = tmp_path / "trial.jsonl"
    lb.Experiment.create(path, INSTANCE, methods(question)[method], rng=0, solver="newton")
    while len(runs := lb.Experiment.open(path).ask()):
        lb.Experiment.open(path).tell(runs.index, outcomes(runs, INSTANCE))
    status = lb.Experiment.open(path).status()
    assert set(status.selected) == answer
    assert repr(question) in status.algorithm
    assert (question.describe("0.5") in status.reason) == (method == "confidence")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "means", "per_arm"),
    [
        # Union bounds, over six differences and over five means.
        (Leaders(2, 0.5), [0.501, 0.501, 0, 0, 0], 2 * stats.norm.isf(0.3 / 6) ** 2 / 0.25),
        (Above(7, 0.5), [7.501, 7.501, 6.499, 6.499, 6.499], stats.norm.isf(0.3 / 5) ** 2 / 0.25),
    ],
)
def test_a_question_gets_both_guarantees_on_a_least_favourable_truth(question, means, per_arm):
    truth = lb.instances.standard_basis(means)
    plan = lb.plan(truth, question=question, confidence=0.7, rng=0)
    assert 5 * per_arm <= plan.guaranteed_budget <= 5 * np.ceil(per_arm)
    assert question.describe("0.5") in plan.answer

    def failures(algorithm, trials):
        results = lb.simulate(truth, {"it": algorithm}, trials=trials, rng=0, solver="newton")
        return stats.binomtest(int((~results.correct).sum()), trials, 0.3, alternative="greater")

    assert failures(plan.algorithm, 600).pvalue > 0.01
    assert failures(alg.Static(plan.guaranteed_budget // 2, question=question), 600).pvalue < 0.01
    assert failures(alg.TrackConfidence(0.3, question=question), 40).statistic < 0.3


def test_what_cannot_answer_a_question_is_refused_by_name():
    with pytest.raises(ValueError, match=r"RAGE cannot answer Leaders\(count=2"):
        lb.simulate(INSTANCE, {"it": alg.RAGE(0.1)}, trials=1, question=Leaders(2))
    with pytest.raises(ValueError, match="validation cannot answer Leaders"):
        alg.TrackBudget(50, validation=0.5, question=Leaders(2))
    differences = lb.Problem([[1, -1]], targets=np.eye(2))
    with pytest.raises(lb.NotEstimableError, match="only the differences"):
        lb.plan(differences, question=Above(0, 1))


def test_an_outcome_model_is_a_choice_of_rewards():
    truth, racer = lb.instances.standard_basis([3, 1]), {"it": alg.Static(2)}
    results = lb.simulate(truth, racer, trials=1000, rng=0, rewards="counts")
    error = stats.skellam.cdf(-1, 3, 1) + stats.skellam.pmf(0, 3, 1) / 2
    assert stats.binomtest(int((~results.correct).sum()), 1000, error).pvalue > 1e-3
    with pytest.raises(ValueError, match="Counts rewards need means from 0 to inf"):
        lb.simulate(lb.instances.standard_basis([3, -1]), racer, trials=1, rewards="counts")


def test_an_algorithm_reaches_the_command_line_and_the_journal(cli, tmp_path):
    lb.check_algorithm(Even(40))
    start = ("start", "trial.jsonl", "--example", "late-feature", "--budget", 20)
    assert "Even(budget=20, spare=5)" in cli(*start, "--algorithm", "even(spare=5)").out
    experiment = lb.Experiment.open(tmp_path / "trial.jsonl")
    experiment.tell((runs := experiment.ask()).index, runs.arm)
    status = json.loads(cli("status", "trial.jsonl", "--json").out)
    assert (status["done"], status["results"], status["recommendation"]) == (True, 15, 4)


SCORES = pd.DataFrame({"recipe": list("AAAABBBBBBBBB"), "score": [1, 2, 3, 2] + [8, 9, 7] * 3})


def scores(**additions):
    return lb.from_table(SCORES, "score ~ recipe", goal="max", **additions)


def run_live(path, study, algorithm):
    """Reopened at every step, so that the journal alone carries what was added."""
    lb.Experiment.create(path, study, algorithm, rng=0)
    while len(runs := lb.Experiment.open(path).ask()):
        lb.Experiment.open(path).tell(runs.index, 2 + 6 * runs.arm + np.sin(runs.index))
    return lb.Experiment.open(path)


def test_a_noise_goes_through_an_analysis():
    analysis = lb.analyze(scores(noise=Ranged(10)), question=questions.Threshold(5))
    # Hoeffding: a mean of n outcomes errs by t, either way, with chance at most 2·exp(−2nt²/10²).
    reach = 10 * np.sqrt(np.log(2 * 2 / 0.05) / (2 * np.array([4, 9])))
    np.testing.assert_allclose(analysis.table.high, np.array([2, 8]) - 5 + reach)
    assert "independent outcomes from 0 to 10" in analysis.assumptions


def test_a_noise_goes_through_a_plan():
    plan = lb.plan(scores(noise=Ranged(10)), eps=1, estimates=False)
    each = 10**2 * np.log(1 / 0.05)  # from exp(−n·eps²/10²), for a difference of two means
    assert 2 * each <= plan.guaranteed_budget <= 2 * np.ceil(each)
    assert "independent outcomes from 0 to 10" in plan.assumptions


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [alg.Static(200), alg.TrackBudget(200), alg.TrackConfidence(0.05)]
)
def test_a_noise_goes_through_a_live_run(tmp_path, method):
    experiment = run_live(tmp_path / "trial.jsonl", scores(noise=Ranged(10)), method)
    analysis, counts = experiment.analyze(), experiment.observations().arm.value_counts()
    assert experiment.problem.noise == Ranged(10)
    assert (experiment.status().setting, experiment.status().warnings) == ({"recipe": "B"}, ())
    np.testing.assert_allclose(analysis.table.standard_error, 5 / np.sqrt(counts.sort_index()))
    assert "independent outcomes from 0 to 10" in analysis.assumptions
    assert "Gaussian" not in str(experiment.status())
    with pytest.raises(ValueError, match="run 1: 11 is out of range"):
        experiment.correct([1], [11])


def test_a_term_goes_through_an_analysis():
    analysis = lb.analyze(scores(noise_sd=2, covariance=[SetUp(0.5)]))
    errors = 2 * np.sqrt(0.5**2 + 1 / np.array([4, 9]))
    np.testing.assert_allclose(analysis.table.estimate, [2, 8])
    np.testing.assert_allclose(analysis.table.standard_error, errors)
    assert "a set-up error of 0.5 times that sd" in analysis.assumptions


@pytest.mark.slow
def test_a_term_goes_through_a_plan_whose_guarantee_needs_it():
    def planned(*covariance):
        problem = lb.Problem(np.eye(2), covariance=covariance)
        return lb.plan(problem, eps=0.4, confidence=0.9, rng=0)

    plan, truth = planned(SetUp(0.2)), lb.Instance(np.eye(2), [0, 0.401], covariance=[SetUp(0.2)])
    each = 1 / ((0.4 / stats.norm.isf(0.1)) ** 2 / 2 - 0.2**2)
    assert 2 * each <= plan.guaranteed_budget <= 2 * np.ceil(each)
    assert "a set-up error of 0.2 times that sd" in plan.assumptions

    def fails_too_often(plan):
        results = lb.simulate(truth, {"it": plan.algorithm}, trials=1500, rng=0)
        failures = int((~results.correct).sum())
        return stats.binomtest(failures, 1500, 0.1, alternative="greater").pvalue < 0.01

    assert fails_too_often(planned())
    assert not fails_too_often(plan)
    with pytest.raises(ValueError, match="set-up error"):  # which no number of runs averages out
        planned(SetUp(0.3))


@pytest.mark.parametrize("method", [alg.Static(60), alg.TrackBudget(60), alg.TrackConfidence(0.05)])
def test_a_term_goes_through_a_live_run(tmp_path, method):
    study = scores(noise_sd=2, covariance=[SetUp(0.5)])
    experiment = run_live(tmp_path / "trial.jsonl", study, method)
    cells = experiment.observations().groupby(["arm", "batch"]).score.agg(["mean", "size"])
    precisions = 1 / (2**2 * (0.5**2 + 1 / cells["size"]))
    total = precisions.groupby("arm").sum()
    analysis = experiment.analyze()
    assert experiment.problem.covariance == (SetUp(0.5),)
    assert experiment.status().setting == {"recipe": "B"}
    np.testing.assert_allclose(analysis.table.standard_error, total**-0.5)
    means = (precisions * cells["mean"]).groupby("arm").sum() / total
    np.testing.assert_allclose(analysis.table.estimate, means)
    assert "a set-up error of 0.5 times that sd" in analysis.assumptions


def test_a_journal_names_a_kind_that_this_release_lacks(tmp_path, monkeypatch):
    path = run_live(tmp_path / "trial.jsonl", scores(noise=Ranged(10)), alg.Static(4)).path
    monkeypatch.undo()
    with pytest.raises(ValueError, match="exports no Ranged"):
        lb.Experiment.open(path)


def test_a_plan_is_not_run_under_another_kind_of_noise(tmp_path):
    ranged = lb.Problem(np.eye(2), noise=Ranged(10))
    plan = lb.plan(lb.Problem(np.eye(2), noise_sd=ranged.noise_sd), eps=1, rng=0)
    with pytest.raises(ValueError, match="made for other noise"):
        lb.Experiment.create(tmp_path / "trial.jsonl", ranged, plan)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"covariance": ["site"]}, "covariance must be a list of its terms"),
        ({"covariance": [terms.Blocks("site")]}, "No column 'site'"),
        ({"noise": noise.Known(-2)}, "noise_sd must be a positive"),
    ],
)
def test_a_bad_noise_or_term_is_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        lb.plan(lb.Problem(np.eye(2), **options), eps=1, rng=0)


def test_a_noise_that_follows_the_means_is_planned_at_its_plausible_worst():
    plan = lb.plan(scores(noise=Proportional(0.2)), eps=0.2, estimates=False)
    # A tenth of δ bounds the two means, and the rest is for one difference, at Neyman's allocation.
    sds = 0.2 * np.array([2, 8]) / (1 - stats.norm.isf(0.005 / 2) * 0.2 / np.sqrt([4, 9]))
    least = (stats.norm.isf(0.045) * sds.sum() / 0.2) ** 2
    assert least <= plan.guaranteed_budget <= least + 2


def test_a_table_checks_a_noise_and_takes_terms_as_a_problem_does():
    with pytest.raises(ValueError, match="noise_sd must be a positive"):
        scores(noise=Ranged(-2))
    for given in (SetUp(0.5), iter([SetUp(0.5)])):
        assert scores(covariance=given).problem.covariance == (SetUp(0.5),)

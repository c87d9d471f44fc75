"""The GLR methods and P1-RAGE. tests/benchmarks/rivals.py makes the same checks at length."""

import math
from itertools import count

import numpy as np
import pytest
import rival_cases as cases
from lineup import LIVE_INSTANCE, finish, outcomes
from rival_cases import GLR_METHODS, mean_and_error, trials
from scipy.stats import binomtest

import linbai as lb
from linbai import algorithms as alg
from linbai.algorithms.rivals.fws import _forced_before, _maximin
from linbai.algorithms.rivals.glr import lowest_first
from linbai.inference.glr import proved_levels

EACH = pytest.mark.parametrize("kind", GLR_METHODS)
ALL_FIVE = pytest.mark.parametrize(
    "algorithm",
    [*(kind(0.05, threshold="proved", growth=0.2) for kind in GLR_METHODS), alg.P1RAGE(200)],
    ids=lambda algorithm: type(algorithm).__name__,
)
THRESHOLDS = {
    "usual": lambda t: math.log((1 + math.log(t)) / 0.05),
    "log-t": lambda t: math.log((1 + t) / 0.05),
    "proved": lambda t: min(
        (1 + 4**j / t) * (math.log(12 / 0.05) + math.log(1 + t / 4**j)) for j in range(12)
    ),
}


@EACH
@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_two_arms_without_noise_stop_where_the_threshold_says(kind, threshold):
    """Equal pulls of two arms a gap Δ apart have a GLR of tΔ²/8."""
    instance = lb.instances.standard_basis([101, 100])
    expected = next(t for t in count(2) if t / 8 > THRESHOLDS[threshold](t))
    algorithm = kind(0.05, threshold=threshold, growth=0)
    run = lb.run(instance, algorithm, rewards=cases.without_noise(instance), rng=0, solver="newton")
    assert run.correct
    assert expected <= run.samples <= expected + 1


def test_the_proved_threshold_is_where_a_claim_leaves_an_ellipsoid():
    rng = np.random.default_rng(0)
    arms, rows = rng.normal(size=(6, 3)), rng.normal(size=(4, 3))
    gram = arms.T * [1, 3, 20, 100, 700, 5000] @ arms
    inverse, reaches = np.linalg.inv(gram), []
    for mixing in 4.0 ** np.arange(12):
        radius = 2 * math.log(12 / 0.1) + np.linalg.slogdet(np.eye(3) + gram / mixing)[1]
        shape = inverse @ (gram + mixing * np.eye(3)) @ inverse
        reaches.append(radius * np.diag(rows @ shape @ rows.T))
    expected = np.min(reaches, axis=0) / (2 * np.diag(rows @ inverse @ rows.T))
    assert proved_levels(np.linalg.cholesky(inverse), rows, 0.1) == pytest.approx(expected)


@pytest.mark.slow
def test_the_proved_threshold_keeps_delta_on_a_tie():
    algorithm = alg.GreedyGLR(0.5, threshold="proved", growth=0.15)
    assert trials(cases.tied(1), algorithm, 100, horizon=3000).stopped.values.mean() <= 0.5


def test_the_proved_threshold_keeps_delta_among_near_ties():
    algorithm = alg.GreedyGLR(0.5, eps=1, threshold="proved", growth=0.1)
    assert trials(cases.near_ties(8, 1), algorithm, 50).correct.values.mean() >= 0.5


@pytest.mark.slow
def test_greedy_glr_matches_its_prototype():
    expected, interval = cases.GREEDY_PULLS[10, 0.05, "usual"]
    mean, error = mean_and_error(trials(lb.instances.soare(10, 0.1), alg.GreedyGLR(0.05), 40))
    assert abs(mean - expected) < 3 * math.hypot(error, interval / 1.96)


@pytest.mark.slow
def test_greedy_glr_matches_redas_top_two():
    time = lb.characteristic_time(cases.REDA, cases.TOP_TWO)
    assert time.value == pytest.approx(118.446, abs=1e-3)
    mean, error = mean_and_error(trials(cases.REDA, cases.at_redas_threshold(), 20))
    assert abs(mean - cases.REDA_PULLS) < 3 * math.hypot(error, cases.REDA_ERROR)


@pytest.mark.slow
def test_p1_rage_matches_its_authors_error():
    wrong = (~trials(lb.instances.soare(10, 0.1), alg.P1RAGE(1010), 600).correct.values).sum()
    assert binomtest(int(wrong), 600, cases.P1_RAGE_ERRORS[1010]).pvalue > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("kind", cases.TRACKERS)
def test_the_allocation_and_the_pulls_approach_the_optimum(kind):
    """Equal replication takes over twice T* here. One run's length has an sd of 8% at this δ."""
    instance = lb.instances.soare(3, 0.3)
    time = lb.characteristic_time(instance).value
    assert cases.time_of(instance, np.ones(4)) > 2 * time
    run = lb.run(instance, kind(1e-150), rng=0, solver="newton")
    assert cases.time_of(instance, run.counts) < 1.1 * time
    assert run.samples == pytest.approx(time * math.log(1e150), rel=0.25)


@pytest.mark.slow
@EACH
def test_growth_barely_changes_a_run_without_noise(kind):
    instance = lb.instances.soare(4, 0.12)
    options = {"rewards": cases.without_noise(instance), "rng": 0, "solver": "newton"}
    published = lb.run(instance, kind(0.05, growth=0), **options).samples
    assert lb.run(instance, kind(0.05), **options).samples == pytest.approx(published, rel=0.03)


@pytest.mark.parametrize("pulls", [1, 2, 7, 500])
def test_pulls_placed_at_once_are_those_placed_in_turn(pulls):
    rng = np.random.default_rng(pulls)
    levels, expected = 5 * rng.normal(size=9), np.zeros(9, dtype=int)
    for _ in range(pulls):
        expected[(levels + expected).argmin()] += 1
    batch = lowest_first(levels, np.ones(9), pulls, rng.permutation(9))
    assert np.bincount(batch.indices, batch.counts, 9).tolist() == expected.tolist()


def test_the_steps_of_fws():
    forced = np.cumsum([math.sqrt(t // 3).is_integer() for t in range(90)])
    assert [_forced_before(t + 1, 3) for t in range(90)] == forced.tolist()
    payoffs = 1e-9 * np.array([[3.0, -1, -2], [-1, 1, -2]])
    assert _maximin(payoffs, np.array([2, 0, 1])) == pytest.approx([1 / 3, 2 / 3, 0])


@EACH
@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (lb.questions.Top(3), {0, 2, 3}),
        (lb.questions.Threshold(12.5), {0, 3}),
        (lb.questions.BeatsControl(2), {0, 3}),
    ],
    ids=repr,
)
def test_each_question_with_dependent_features_and_copies(kind, question, answer):
    arms = np.array([[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 1]])
    targets = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) @ arms
    instance = lb.Instance(arms, [8, 6, 3, 0], targets=targets, noise_sd=[1, 2, 0.5])
    algorithm = kind(0.01, question=question, threshold="proved", growth=0.1, opening="basis")
    run = lb.run(instance, algorithm, rng=0, solver="newton")
    assert (run.stopped, set(run.selected)) == (True, answer)


def test_unequal_noise_is_weighed():
    """The best allocation is in the ratio of the sds, and then T* = 2(σ₁ + σ₂)²/Δ²."""
    instance = lb.Instance(np.eye(2), [2, 0], noise_sd=[1, 4])
    run = lb.run(instance, alg.GreedyGLR(0.05), rewards=cases.without_noise(instance), rng=0)
    expected = next(t for t in count(2) if t / 12.5 > THRESHOLDS["usual"](t))
    assert run.counts == pytest.approx([expected / 5, 4 * expected / 5], abs=1)


@ALL_FIVE
def test_copies_end_the_run_and_a_tie_ends_at_the_limit(algorithm):
    for arms in ([[1, 0], [1, 0], [0, 1]], [[1, 2], [1, 2]], [[0, 0], [0, 0]]):
        run = lb.run(lb.Instance(arms, [9, 0]), algorithm, rng=0, solver="newton")
        assert run.stopped
        assert run.correct
    tie = lb.Instance([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0]], [5, 0, -3])
    run = lb.run(tie, algorithm, rng=0, solver="newton")
    assert run.correct
    assert run.samples > 1e14 or isinstance(algorithm, alg.P1RAGE)


@pytest.mark.slow
@ALL_FIVE
def test_reopening_changes_nothing_and_failed_runs_are_survived(tmp_path, algorithm):
    def carried_out(name, reopen):
        path = tmp_path / name
        experiment = lb.Experiment.create(path, lb.Problem(np.eye(3)), algorithm, rng=0)
        while len(runs := experiment.ask()):
            lost = runs.index[runs.index % 5 == 2]
            if len(lost):
                experiment.fail(lost)
            if len(kept := runs.drop(lost)):
                experiment.tell(kept.index, outcomes(kept, lb.Instance(np.eye(3), [-9, -5, -9])))
            experiment = lb.Experiment.open(path) if reopen else experiment
        return experiment

    whole, parts = carried_out("whole.jsonl", False), carried_out("parts.jsonl", True)
    assert parts.observations().equals(whole.observations())
    assert (parts.done, parts.recommendation) == (True, 1)


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_only_the_proved_threshold_is_stated_as_a_guarantee(tmp_path, threshold, recwarn):
    algorithm, proved = alg.FWS(0.05, eps=3, threshold=threshold), threshold == "proved"
    promise = algorithm.promise(LIVE_INSTANCE.problem)
    experiment = lb.Experiment.create(tmp_path / "a.jsonl", LIVE_INSTANCE.problem, algorithm, rng=0)
    status = finish(experiment).status()
    assert status.done
    assert promise.proved == proved
    assert ("nominal 95% confidence, which has no proof" in str(promise)) != proved
    assert any("has no proof" in str(warning.message) for warning in recwarn) != proved
    assert any("has no proof" in warning for warning in status.warnings) != proved
    assert ("is shown to be" in status.reason) == proved
    assert proved or "guarantee above" not in str(status)


@ALL_FIVE
def test_refusals(tmp_path, algorithm):
    for options, message in [({"family": "poisson"}, "cannot fit"), ({"noise_sd": None}, "noise")]:
        with pytest.raises(ValueError, match=message):
            lb.Experiment.create(tmp_path / "a.jsonl", lb.Problem(np.eye(2), **options), algorithm)


@pytest.mark.parametrize(
    "setting", [{"threshold": "log"}, {"opening": 1}, {"growth": -1}, {"optimism": "no"}], ids=str
)
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        alg.LinGame(0.05, **setting)

"""TrackConfidence where the noise is unknown or wrong."""

import numpy as np
import pandas as pd
import pytest
from worlds import error_rate, run_in_world

import linbai as lb
from linbai.algorithms import RAGE, TrackBudget, TrackConfidence
from linbai.inference.batch_fits import batch_fits
from linbai.questions import BeatsControl, Best, Threshold, Top

UNKNOWN = lb.Problem(np.eye(3), noise_sd=None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "means"),
    [
        (Best(1), [1, 0, 0]),
        (Top(2, 1), [1, 1, 0]),
        (Threshold(0, 1), [1, -1, 1]),
        (BeatsControl(0, 1), [0, 1, -1]),
    ],
    ids=repr,
)
def test_delta_holds_when_the_sd_is_far_too_small(question, means, no_second_opinion):
    problem, means = lb.Problem(np.eye(3), noise_sd=0.3), 1.0001 * np.array(means)
    learnt, trusted = (
        error_rate(
            problem, TrackConfidence(0.2, question=question, learn_noise=on), means, 50, 0, sds=3
        )
        for on in (True, False)
    )
    assert learnt <= 0.2 < trusted


@pytest.mark.slow
def test_a_false_margin_is_seldom_proved_by_batches_with_one_degree_of_freedom():
    """Where a plugged-in sd is least reliable. The margin is false by a hair."""
    rng, proved, counts = np.random.default_rng(0), [], np.array([2, 1])
    problem, question = lb.Problem(np.eye(2), noise_sd=None), Best(1)
    for _ in range(150):
        batches = batch_fits(problem, question, 0.3, learns=True)
        for _ in range(15):
            sums = rng.normal(counts * [0, 1.0001], counts**0.5)
            squares = sums**2 / counts + [rng.chisquare(1), 0]
            batches.add(lb.Observation(np.arange(2), counts, sums, squares))
        proved.append(not batches.rule().weigh(batches.fits, (0,))[0].size)
    assert 0.03 < np.mean(proved) <= 0.3


@pytest.mark.slow
def test_it_costs_little_beside_a_known_sd():
    racers = {str(on): TrackConfidence(0.05, learn_noise=on) for on in (False, True)}
    results = lb.simulate(lb.instances.soare(10, 0.1), racers, trials=40, rng=0, solver="newton")
    known, learnt = results.samples.mean("trial").values
    assert learnt <= 1.3 * known


@pytest.mark.parametrize("method", [TrackConfidence(0.05), TrackBudget(60)], ids=repr)
def test_no_unit_is_special_where_the_noise_is_unknown(method):
    found = [
        run_in_world(
            UNKNOWN, method, unit * np.array([1, 0.5, 0]), np.random.default_rng(0), sds=unit
        )
        for unit in (1, 2.0**-40, 2.0**40)
    ]
    assert found[0] == found[1] == found[2]


def test_it_is_the_default_for_a_pilots_sd(study):
    method = TrackConfidence(0.05)
    assert method.promise(study.problem).noise_sd is None
    trusting = TrackConfidence(0.05, learn_noise=False)
    assert trusting.promise(study.problem).noise_sd == study.problem.noise_sd
    assert method.promise(study.problem.with_noise_sd(2)).noise_sd == 2
    racers = {
        str(choice): TrackConfidence(0.05, learn_noise=choice) for choice in (None, False, True)
    }
    pulls = lb.simulate(study, racers, trials=5, rng=0, solver="newton").samples.values.tolist()
    assert pulls[0] == pulls[2] != pulls[1]


@pytest.mark.parametrize("option", [("--confidence", 0.9), ("--budget", 40)])
def test_an_experiment_starts_from_a_list_of_settings(cli, option):
    pd.DataFrame({"feed": ["oats", "peas", "hay"]}).to_csv("list.csv", index=False)
    started = cli(
        "start",
        "trial.jsonl",
        "list.csv",
        "--formula",
        "~ feed",
        "--minimize",
        *option,
        "--seed",
        0,
    )
    assert "noise unknown" in started.out
    experiment, rng = lb.Experiment.open("trial.jsonl"), np.random.default_rng(0)
    while not experiment.done:
        runs = experiment.ask()
        experiment.tell(runs.index, rng.normal(1e9 - 3e-3 * (runs.feed == "peas"), 1e-3))
    status = experiment.status()
    assert (status.leader, status.warnings) == ("feed=peas", ())
    seen = experiment.observations().groupby("arm").outcome
    pooled = np.sqrt((seen.var(ddof=0) @ seen.size()) / (seen.size().sum() - 3))
    errors = experiment.analyze().table.standard_error
    assert errors.tolist() == pytest.approx((pooled / seen.size() ** 0.5).tolist(), rel=1e-3)


def test_what_needs_the_noise_says_so(tmp_path):
    for attempt in (
        lambda: lb.plan(UNKNOWN, eps=1),
        lambda: lb.Instance.from_problem(UNKNOWN, [1, 0, 0]),
        lambda: lb.Experiment.create(tmp_path / "a", UNKNOWN, RAGE(0.1)),
        lambda: lb.Experiment.create(
            tmp_path / "a", UNKNOWN, TrackConfidence(0.1, learn_noise=False)
        ),
    ):
        with pytest.raises(ValueError, match="noise_sd"):
            attempt()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("sds", "learns", "words"),
    [
        ([1, 1, 1, 1, 1, 1], False, None),
        ([3] * 6, False, "allows for that"),
        ([3] * 6, True, "does not harm its confidence"),
        ([0.2] * 6, False, "more runs than are needed"),
        ([0.5] * 5 + [2], False, "seen at arm 5"),
    ],
)
def test_status_warns_when_the_noise_seen_contradicts_that_assumed(tmp_path, sds, learns, words):
    method, rng = (
        TrackConfidence(0.05, batch_size=120, learn_noise=learns),
        np.random.default_rng(0),
    )
    experiment = lb.Experiment.create(
        tmp_path / "trial.jsonl", lb.Problem(np.eye(6)), method, rng=0
    )
    runs = experiment.ask()
    experiment.tell(runs.index, rng.normal(0, np.array(sds)[runs.arm]))
    status = experiment.status()
    assert [words in warning for warning in status.warnings] == [True] * bool(words)
    assert ("contradicts" in str(status)) == bool(words)


def test_outcomes_that_are_all_alike_prove_nothing(tmp_path):
    method = TrackConfidence(0.05, eps=0.01)
    experiment = lb.Experiment.create(tmp_path / "e.jsonl", UNKNOWN, method, rng=0)
    for _ in range(4):
        runs = experiment.ask()
        experiment.tell(runs.index, np.zeros(len(runs)))
    assert not experiment.done

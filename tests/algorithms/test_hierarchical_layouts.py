"""Hierarchical with shifts between batches, and with yes/no outcomes and counts."""

import numpy as np
import pytest

import linbai as lb
from linbai.algorithms import Hierarchical

LEVELS = {"ligand": list("ABCD"), "temp": [40, 60, 80]}
MEANS = np.array([0, 1, 2, 1, 3, 1, 2, 2, 0, 5, 1, 0.0])


def finished(path, method, outcomes, **more):
    study = lb.from_table(LEVELS, "~ .", **{"goal": "max"} | more)
    experiment, rng = lb.Experiment.create(path, study, method, rng=0), np.random.default_rng(0)
    while len(runs := experiment.ask()):
        experiment.tell(runs.index, outcomes(runs, rng))
    return experiment


def test_shifts_between_batches_change_no_decision(tmp_path):
    def shifted(size):
        def outcomes(runs, rng):
            return rng.normal(MEANS[runs.arm], 0.1) + size * runs.index.min() ** 2

        method = Hierarchical(24, 6, batch_effects=True)
        return finished(tmp_path / f"{size}.jsonl", method, outcomes)

    steady, drifting = shifted(0), shifted(-3)
    assert drifting.observations().arm.equals(steady.observations().arm)
    assert drifting.recommendation == MEANS.argmax()
    average_shift = -3 * np.mean(np.square([1, 7, 13, 19]))
    assert drifting.status().standings.estimate[0] == pytest.approx(5 + average_shift, abs=0.3)
    assert drifting.analyze().residuals.residual.abs().max() < 0.5


@pytest.mark.parametrize(
    ("family", "goal", "best"), [("binomial", "max", 9), ("poisson", "min", 9)]
)
def test_a_family_gives_each_rate_its_own_noise(tmp_path, family, goal, best):
    rates = 0.05 + MEANS / 20 if goal == "max" else 6 - MEANS

    def events(runs, rng):
        trials, own = runs.trials.to_numpy(), rates[runs.arm]
        return rng.binomial(trials, own) if family == "binomial" else rng.poisson(trials * own)

    experiment = finished(
        tmp_path / "a.jsonl", Hierarchical(3000, 1000), events, family=family, goal=goal
    )
    runs, row = experiment.observations(), experiment.analyze().table.iloc[best]
    assert (experiment.recommendation, runs.trials.sum()) == (best, 3000)
    variance = rates[best] * (1 - rates[best] * (family == "binomial"))
    error = np.sqrt(variance / runs.trials[runs.arm == best].sum())
    assert row.standard_error == pytest.approx(error, rel=0.25)
    assert abs(row.estimate - rates[best]) < 4 * error


def test_its_report_has_the_effects_and_claims_no_guarantee(tmp_path):
    experiment = finished(tmp_path / "a.jsonl", Hierarchical(12, 6), lambda r, _: MEANS[r.arm])
    experiment.analyze().report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Each mean is averaged equally" in page
    assert "probability at least" not in page

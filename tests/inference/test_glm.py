"""A GLM's fit is checked by its own equations."""

import numpy as np
import pandas as pd
import pytest

import linbai as lb
from linbai.models import glm
from theory.outcomes.rates import Binomial, Poisson

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

CURVE = {"formula": "events ~ dose + I(dose**2)", "family": "poisson", "out_of": "hours"}


def test_a_tail_with_no_events(fault):
    """R's glm gives these rates."""
    study = fault("tail.csv", **CURVE)
    expected = [0.01537, 0.02311, 0.01152, 0, 0, 0, 0]
    assert lb.analyze(study).table.estimate.tolist() == pytest.approx(expected, abs=5e-6)
    assert study.fit.fittedvalues.tolist() == pytest.approx(expected, abs=5e-6)
    assert study.problem.dispersion == 1


def test_the_events_that_an_interval_adds_do_not_bend_the_curve(fault):
    table = pd.read_csv(fault.folder / "tail.csv")
    table[["events", "hours"]] *= 30
    rows = lb.analyze(lb.from_table(table, goal="max", **CURVE)).table
    assert rows.confirmed.tolist() == [False, True, *[False] * 5]
    assert ((rows.low <= rows.difference) & (rows.difference <= rows.high)).all()


@pytest.mark.parametrize("family", [Poisson(), Binomial()])
def test_the_score_equations_hold_on_wild_data(family):
    rng = np.random.default_rng(0)
    for _ in range(200):
        doses = np.exp(rng.uniform(-2, 4, rng.integers(4, 12)))
        rows = np.vander(doses / doses.max(), rng.integers(2, 5))
        runs = np.round(10 ** rng.uniform(0, rng.uniform(1, 7), len(doses)))
        rates = 10 ** rng.uniform(-6, 0, len(doses)) * (rng.random(len(doses)) < 0.6)
        events = rng.binomial(runs.astype(int), rates).astype(float)
        fitted = glm.fit_rates(family, rows, events, runs, 0.0).fitted
        assert (runs * fitted) @ rows == pytest.approx(events @ rows, rel=1e-6, abs=1e-5)


def test_a_fit_that_stops_short_is_refused(fault, monkeypatch):
    monkeypatch.setattr(glm, "_MOST_STEPS", 1)
    with pytest.raises(ValueError, match="poisson fit does not converge"):
        fault("tail.csv", **CURVE)


def test_a_rate_of_zero_is_seen_among_many_trials():
    table = pd.DataFrame({"g": list("AB"), "k": [0, 50], "n": 10**8})
    study = lb.from_table(table, "k ~ g", goal="max", family="binomial", out_of="n")
    assert "no events at g=A" in study.warnings[0]
    assert lb.analyze(study).table.estimate.tolist() == [0, pytest.approx(5e-7)]

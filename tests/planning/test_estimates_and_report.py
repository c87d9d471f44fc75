import base64
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import linbai as lb
from linbai.planning.estimates import PilotPosterior

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")


@pytest.mark.slow
def test_estimates_match_the_closed_form_for_two_arms():
    instance = lb.instances.standard_basis([0.2, 0])
    extra = {"halving": lb.algorithms.SequentialHalving(9)}
    found = lb.plan(instance, eps=0.1, confidence=0.8, rng=0, algorithms=extra).estimates
    assert found.algorithm.values.tolist() == [
        "uniform",
        "optimal static",
        "ODLinBAI",
        "TrackBudget",
        "halving",
    ]
    # Every sensible method splits two arms equally. The margin is twice the interval's half-width.
    exact = 4 * (norm.ppf(0.8) / 0.2) ** 2
    assert (
        np.abs(np.log(found.budget / exact)) <= np.log(found.budget_high / found.budget_low)
    ).all()
    assert (found.budget_high / found.budget_low < 3).all()
    assert "not guarantees" in found.attrs["note"]


@pytest.mark.slow
def test_a_method_that_never_gets_there_is_infinite():
    class Stubborn:
        def run(self, problem, context):
            yield lb.Batch([0], 1)
            context.recommend(1)

    found = lb.plan(
        lb.instances.standard_basis([9, 0]),
        eps=1,
        confidence=0.6,
        rng=0,
        algorithms={"no": Stubborn()},
    ).estimates
    assert found.budget.sel(algorithm=["uniform", "no"]).values.tolist() == [2, np.inf]


def test_there_are_no_estimates_without_theta():
    assert lb.plan(lb.Problem(np.eye(2)), eps=1).estimates is None


@pytest.mark.slow
def test_the_posterior_has_the_pilots_uncertainty(study):
    rng, draw = np.random.default_rng(0), PilotPosterior.of(study)
    thetas = np.array([draw(rng).theta for _ in range(6000)])
    assert thetas.std(axis=0) == pytest.approx(
        study.fit.bse.to_numpy() * np.sqrt(14 / 12), rel=0.05
    )


def test_the_replay_exposes_a_wrong_model():
    peaked = pd.DataFrame({"x": [0, 1, 2] * 3, "y": [0, 5, 1, 0.1, 5.1, 1.1, -0.1, 4.9, 0.9]})
    plan = lb.plan(lb.from_table(peaked, "y ~ x", goal="max", misfit="none"), eps=1, rng=0)
    assert (plan.replay.success, plan.replay.mean_regret) == (0, pytest.approx(4))
    assert "Lack of fit" in plan.warnings[0]
    assert str(plan).startswith("Not guaranteed: The data refute the formula, so this does not")


@pytest.mark.slow
def test_the_report_is_self_contained_and_keeps_labels_as_text(tmp_path, pilot):
    hostile = r"<script>alert(1)</script> $\bad$"
    study = lb.from_table(pilot.replace("Bea", hostile), "y ~ variety + dose", goal="max")
    plan = lb.plan(study, eps=0.5, confidence=0.7, rng=12)
    plan.report(tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert f"{plan.guaranteed_budget} runs are enough" in page
    assert f"linbai {lb.__version__}, seed 12" in page
    assert not re.findall(r'(?:src|href)="(?!data:|#)', page)
    images = [base64.b64decode(image).decode() for image in re.findall(r'base64,([^"]+)', page)]
    assert len(images) == 5
    assert r"&lt;script&gt;alert(1)&lt;/script&gt; $\bad$" in images[0]
    assert not any("<script" in image for image in images)

"""The wider model's parts, each against an independent computation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from real_worlds import gaussian, grid, pilot_of, study_of
from scipy import stats

import linbai as lb
from linbai.algorithms.ours.probing import filled, probes
from linbai.inference.risks import Risks
from linbai.models import Examination, Runs, TooWideError
from linbai.models.wider import kriging
from linbai.models.wider.lack_of_fit import combined
from linbai.models.wider.spreads import heavy_tails
from linbai.questions import BeatsControl, Best, Threshold, Top
from linbai.studies.study import assessment_of, working_problem

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

SETTINGS = grid(a=5, b=4, c=3)


def interacting(seed=0, repeats=2, size=1.5):
    """A table with a strong a:b interaction, and its true means."""
    rng = np.random.default_rng(seed)
    means = (rng.normal(0, size, (5, 4, 1)) + rng.normal(size=3)).ravel()
    return pilot_of(SETTINGS, gaussian(means), repeats, rng).reset_index(drop=True), means


@pytest.mark.parametrize("blocked", [False, True])
def test_kriging_is_the_textbook_predictor(blocked):
    table = interacting()[0].iloc[::-1].iloc[10:].copy()  # five settings are never run
    table["day"] = np.arange(len(table)) % 3
    table["y"] += 4 * table.day * blocked
    options = {"block": "day"} if blocked else {}
    study = study_of(table, "y ~ a + b + c", "auto", candidates=SETTINGS, noise_sd=1, **options)
    found = assessment_of(study).found
    assert not found.noise.faults
    wide, (shared, own, weights) = found.wide, found.wide.sizes

    def kernel(rows, columns):
        apart = rows.to_numpy()[:, None] != columns.to_numpy()
        return shared * np.exp(apart @ -np.array(weights)) + own * ~apart.any(axis=2)

    made = table[list(SETTINGS)]
    features = pd.get_dummies(pd.concat([SETTINGS, made]), drop_first=True).assign(one=1.0)
    at_targets, at_runs = np.split(features.to_numpy(float), [len(SETTINGS)])
    if blocked:
        days = pd.get_dummies(table.day).to_numpy(float)[:, 1:]
        at_runs, at_targets = (
            np.c_[at_runs, days - days.mean(0)],
            np.pad(at_targets, [(0, 0), (0, 2)]),
        )
    noise, components = np.eye(len(made)), lb.analyze(study).variance_components
    for term in [] if components is None else components.index[:-1]:
        groups = table.groupby(term.split(":")).ngroup().to_numpy()
        noise += components[term] * (groups[:, None] == groups)
    inverse = np.linalg.inv(kernel(made, made) + noise)
    theta_covariance, links = np.linalg.inv(at_runs.T @ inverse @ at_runs), kernel(SETTINGS, made)
    theta, y = theta_covariance @ at_runs.T @ inverse @ table.y.to_numpy(), table.y.to_numpy()
    left = at_targets - links @ inverse @ at_runs
    covariance = (
        kernel(SETTINGS, SETTINGS) - links @ inverse @ links.T + left @ theta_covariance @ left.T
    )
    assert wide.marginals.means == pytest.approx(
        at_targets @ theta + links @ inverse @ (y - at_runs @ theta), abs=1e-7
    )
    assert wide.covariance(np.arange(60)) == pytest.approx(covariance, abs=1e-7)


def test_the_size_of_the_departures_is_near_the_anova_estimate():
    rng, settings = np.random.default_rng(1), grid(a=15, b=12)
    table = pilot_of(settings, gaussian(rng.normal(0, 2, 180)), 3, rng)
    squares = smf.ols("y ~ a * b", table).fit().mse_resid, smf.ols("y ~ a + b", table).fit().ssr
    between = (squares[1] - squares[0] * 360) / (14 * 11)
    found = assessment_of(study_of(table, "y ~ a + b", "auto")).found
    assert found.departure_sd == pytest.approx(np.sqrt((between - squares[0]) / 3), rel=0.05)


def test_with_one_residual_the_test_of_the_formula_is_the_f_test():
    rng = np.random.default_rng(2)
    table = pilot_of(grid(a=2, b=2), gaussian([0, 0, 0, 1.5]), 4, rng)
    expected = smf.ols("y ~ a * b", table).fit().pvalues.iloc[-1]
    assert assessment_of(study_of(table, "y ~ a + b", "auto")).found.formula_p == pytest.approx(
        expected
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", [None, "binomial", "poisson"])
def test_a_true_formula_is_refuted_no_more_often_than_the_level(family):
    rng, arms = np.random.default_rng(3), np.arange(60)
    options = {"family": family} if family else {}
    problem = working_problem(study_of(SETTINGS, "~ a + b + c", "auto", **options))
    counts, found = np.full(60, 40 if family else 1), []
    for _ in range(200):
        sums = {
            None: rng.normal(size=60),
            "binomial": rng.binomial(40, 0.05, 60),
            "poisson": rng.poisson(1.0, 60),
        }[family]
        found.append(Examination(problem, Runs(arms, counts, sums * 1.0)).formula_p)
    assert (np.array(found) < 0.1).sum() <= stats.binom.isf(0.01, 200, 0.1)
    assert (np.array(found) < 0.5).sum() >= 40  # and the test is not one that never fires


def test_simes():
    assert combined([0.04, 0.03, 0.9]) == pytest.approx(0.06)
    assert combined([]) is None


def test_heavy_tails_raise_a_variance_by_its_standard_error():
    values = np.r_[np.zeros(990), np.full(10, 50.0)]
    p_value, (raised,) = heavy_tails(Runs(np.zeros(1000, int), np.ones(1000, int), values), 1)
    assert p_value < 1e-10
    assert raised == pytest.approx(1 + 1.5 * np.sqrt(stats.kurtosis(values) / 1000), rel=1e-3)
    normal = np.random.default_rng(0).normal(size=1000)
    assert heavy_tails(Runs(np.zeros(1000, int), np.ones(1000, int), normal), 1)[0] == 1


@pytest.mark.parametrize("question", [Best(0.2), Top(3, 0.1), Threshold(1, 0.1), BeatsControl(4)])
def test_risks_are_those_of_the_questions_own_margins(question):
    wide = assessment_of(study_of(interacting()[0], "y ~ a + b + c", "auto")).found.wide
    means, covariance = wide.marginals.means, wide.covariance(np.arange(60))
    rows, offsets = question.margins(np.eye(60), answer := question.answer(means))
    rows, offsets = rows[rows.any(axis=1)], offsets[rows.any(axis=1)]
    errors = np.sqrt(np.einsum("ij,jk,ik->i", rows, covariance, rows))
    expected = stats.t.sf((rows @ means + offsets) / errors, wide.df)
    assert Risks.of(wide, question, answer).chances == pytest.approx(expected, rel=1e-5)


def test_probes_go_to_the_settings_that_have_had_fewest():
    assert filled(np.array([5.0, 0, 2, 9]), 4).tolist() == [0, 3, 1, 0]
    problem = working_problem(study_of(pd.DataFrame({"x": range(4)}), "~ x", "auto"))
    assert probes(problem, np.array([5.0, 0, 2, 9]), 4).tolist() == [0, 3, 1, 0]


def test_past_the_size_limit_no_confidence_is_stated(monkeypatch, tmp_path):
    monkeypatch.setattr(kriging, "MAX_SETTINGS_RUN", 20)
    table, means = interacting()
    study = study_of(table, "y ~ a + b + c", "auto")
    for attempt in (lambda: lb.analyze(study), lambda: lb.plan(study, eps=1, screen=True)):
        with pytest.raises(TooWideError, match="size limit for a wider model"):
            attempt()
    fresh = study_of(SETTINGS, "~ a + b + c", "auto", noise_sd=1)
    experiment = lb.Experiment.create(
        tmp_path / "e.jsonl", fresh, lb.algorithms.Static(240, design="uniform")
    )
    runs = experiment.ask()
    experiment.tell(runs.index, gaussian(means)(runs.arm.to_numpy(), np.random.default_rng(0)))
    status = experiment.status()
    assert (status.contenders, status.leader is None) == (None, False)
    assert "no confidence can be stated" in " ".join(status.warnings)

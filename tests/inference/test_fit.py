import pickle

import numpy as np
import pytest
import statsmodels.api as sm

import linbai as lb
from linbai.models.fit import comparable_means
from linbai.models.priors import ridge_fits
from linbai.models.running import RunningRidge


def observed(arms, outcomes):
    pulled = np.unique(arms)
    return lb.Observation(pulled, np.bincount(arms)[pulled], np.bincount(arms, outcomes)[pulled])


@pytest.mark.parametrize("seed", range(5))
def test_the_fit_matches_statsmodels_whatever_the_units(seed):
    rng = np.random.default_rng(seed)
    arms, rows = rng.normal(size=(8, 4)), rng.normal(size=(3, 4))
    runs, outcomes = rng.integers(8, size=40), 50 + 3 * rng.normal(size=40)
    reference = (
        sm.OLS(outcomes, arms[runs])
        .fit()
        .t_test(rows, cov_p=9 * np.linalg.inv(arms[runs].T @ arms[runs]))
    )
    units = 10.0 ** rng.integers(-8, 8, size=4)
    batches = [observed(runs[:15], outcomes[:15]), observed(runs[15:], outcomes[15:])]
    fit = pickle.loads(pickle.dumps(lb.fit(lb.Problem(arms * units, noise_sd=3), batches)))
    mean, error, estimable = fit.estimate(rows * units)
    assert (mean, error) == (pytest.approx(reference.effect), pytest.approx(reference.sd))
    assert estimable.all()
    assert rows * units @ fit.theta == pytest.approx(reference.effect)


def test_the_fit_knows_what_it_cannot_estimate():
    problem = lb.Problem([[1, 1, 0], [1, 0, 1], [1, 0, 0]], noise_sd=2)
    fit = lb.fit(problem, lb.Observation([0, 1, 2], [4, 1, 0], [12.0, 1.0, 0.0], failed=3))
    mean, error, estimable = fit.estimate([[0, 1, -1], [1, 0, 0], [0, 0, 0]])
    assert (fit.rank, estimable.tolist()) == (2, [True, False, True])
    assert mean == pytest.approx([2, np.nan, 0], nan_ok=True)
    assert error == pytest.approx([2 * np.sqrt(1 / 4 + 1), np.inf, 0])
    nothing = lb.fit(problem, [])
    assert (nothing.rank, nothing.estimate(problem.arms).estimable.any()) == (0, False)
    assert nothing.theta.tolist() == [0, 0, 0]


def test_where_no_mean_is_known_the_largest_comparable_group_is_ranked():
    # The arms measure differences only, and the one that links the first target was never run.
    arms = np.eye(4)[:3] - np.eye(4)[1:]
    fit = lb.fit(lb.Problem(arms, targets=np.eye(4)), lb.Observation([1, 2], [1, 1], [2.0, -5.0]))
    assert comparable_means(fit, np.eye(4), relative=True) == pytest.approx(
        [np.nan, 0, -2, 3], nan_ok=True
    )


def test_both_ridges_match_the_closed_form():
    rng = np.random.default_rng(0)
    arms, counts, sums = rng.normal(size=(6, 3)), rng.integers(1, 9, 6), rng.normal(size=6)
    covariance = np.linalg.inv((arms.T * counts) @ arms + np.eye(3))
    expected = arms @ covariance @ (sums @ arms), np.diag(arms @ covariance @ arms.T)
    running = RunningRidge(arms)
    for pull in zip(arms, counts, sums, strict=True):
        running.add(*pull)
    mean, error, _ = ridge_fits(arms, counts, sums, 1.0, np.ones((1, 3)))[0].estimate(arms)
    assert np.array([running.means, running.variances]) == pytest.approx(np.array(expected))
    assert np.array([mean, error**2]) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda problem: lb.fit(problem.arms, []), "must be a Problem"),
        (lambda problem: lb.fit(problem, [1.5]), "must be an Observation"),
        (lambda problem: lb.fit(problem, lb.Observation([2], [1], [1])), "names arm 2"),
        (lambda problem: lb.fit(problem, lb.Observation([-1], [1], [1])), "names arm -1"),
        (lambda problem: lb.fit(problem, lb.Observation([0], [-1], [1])), "whole numbers"),
        (lambda problem: lb.fit(problem, lb.Observation([0], [1], [np.nan])), "must be finite"),
        (lambda problem: lb.fit(problem, lb.Observation([0], [1, 1], [1])), "one number per arm"),
        (lambda problem: lb.fit(problem, []).estimate([1, 0, 0]), "3 columns"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(lb.Problem(np.eye(2)))

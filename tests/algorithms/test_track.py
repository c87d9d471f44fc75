import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest, multivariate_normal

import linbai as lb
from linbai import algorithms as alg
from linbai.models import priors
from linbai.models.runs import Runs
from theory.features import standard_features
from theory.noise import Bounded


def race(instance, algorithm, trials, **options):
    return lb.simulate(
        instance, {"it": algorithm}, trials=trials, rng=0, solver="newton", **options
    )


def error(*arguments, **options):
    return 1 - float(race(*arguments, **options).correct.mean())


@pytest.mark.slow
def test_track_budget_on_soare():
    assert error(lb.instances.soare(10, 0.1), alg.TrackBudget(1010), 500) <= 0.01


@pytest.mark.slow
def test_model_selection_resolves_section_7():
    assert (
        error(lb.instances.model_selection(9, 1e-4), alg.TrackBudget(1000, select_model=True), 200)
        <= 0.12
    )


@pytest.mark.slow
def test_model_selection_halves_the_error_on_a_flat_theta():
    def fresh(rng):
        return lb.instances.sphere(100, 50, flat=True, rng=int(rng.integers(20)))

    selected, plain = (
        error(fresh, alg.TrackBudget(2000, select_model=choice), 100) for choice in (True, False)
    )
    assert selected < plain / 2


@pytest.mark.parametrize("batches", [1, 3, 6])
def test_the_whole_budget_goes_in_that_many_batches(batches):
    result = lb.run(lb.instances.soare(4, 0.2), alg.TrackBudget(501, batches=batches), rng=0)
    assert (result.samples, len(result.trace)) == (501, batches)


@pytest.mark.slow
def test_validation_rescues_a_wrong_model():
    doses = np.linspace(-1, 1, 7)
    peaked = lb.Instance.from_means(np.c_[np.ones(7), doses], [0, 1, 2, 3, 4, 6, 4.5])
    assert error(peaked, alg.TrackBudget(200), 50) > 0.9
    assert error(peaked, alg.TrackBudget(200, validation=0.5), 50) < 0.1


def test_model_averaging_matches_the_marginal_likelihood():
    rng = np.random.default_rng(0)
    features = standard_features(problem := lb.Problem(rng.normal(size=(6, 3))))
    rewards = features.arms @ [1, 0.5, 0] + rng.normal(size=6)
    found = priors.model_average(
        problem,
        Runs(np.arange(6), np.ones(6, int), rewards),
    )
    evidence = [
        [
            multivariate_normal.logpdf(
                rewards, cov=np.eye(6) + sd**2 * features.arms[:, :d] @ features.arms[:, :d].T
            )
            for d in (1, 2, 3)
        ]
        for sd in priors._PRIOR_SDS
    ]
    assert found.chances == pytest.approx(
        softmax(evidence + np.log(np.array([4, 9, 36]) / 49 * 0.8 + 0.2 / 3)), abs=1e-8
    )
    draws, (mean, covariance) = found.draw(200_000, rng), found.moments()
    assert draws.mean(axis=0) == pytest.approx(mean, abs=0.01)
    assert np.cov(draws.T) == pytest.approx(covariance, abs=0.01)


@pytest.mark.slow
def test_track_confidence_on_soare():
    results = race(lb.instances.soare(5, 0.01), alg.TrackConfidence(0.05), 60)
    assert results.stopped.all()
    assert results.correct.mean() >= 0.95
    assert results.samples.mean() <= 200_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("instance", "eps"),
    [
        (lb.instances.standard_basis([0.501, 0]), 0.5),
        (lb.instances.standard_basis([0.501] + [0] * 9), 0.5),
        (lb.Instance(np.eye(3), [0.501] * 3, targets=np.vstack([np.ones(3), 1 - np.eye(3)])), 0.5),
        (lb.instances.standard_basis([0.01, 0]), 0.0),
    ],
    ids=["one beyond eps", "many beyond eps", "transductive", "exact"],
)
def test_track_confidence_keeps_its_error_rate(instance, eps):
    failures = int((~race(instance, alg.TrackConfidence(0.3, eps=eps), 150).correct).sum())
    assert binomtest(failures, 150, 0.3, alternative="less").pvalue < 0.01


def test_sds_that_are_only_bounds_cannot_be_learnt():
    bounded = lb.Instance(np.eye(2), [1, 0], noise=Bounded(np.array([1.0, 2.0])))
    assert lb.run(bounded, alg.TrackConfidence(0.05), rng=0).stopped
    with pytest.raises(ValueError, match="learn_noise cannot go with"):
        lb.run(bounded, alg.TrackConfidence(0.05, learn_noise=True))

"""Tied targets are picked equally often, wherever they stand in the list."""

import dataclasses

import numpy as np
import pytest
from lineup import BUILT_IN
from scipy.stats import chisquare

import linbai as lb
from linbai import algorithms as alg

# Model selection prefers the early features by design, so those methods are held to the full model.
FAIR = {
    name: dataclasses.replace(algorithm, budget=103)
    if name[:4] in ("Stat", "Trac") and hasattr(algorithm, "budget")
    else algorithm
    for name, algorithm in BUILT_IN.items()
    if name != "TrackBudget-select"  # its prior shrinks the arms unequally, so they do not tie
}


def picks(instance, algorithm, trials=100, **options):
    horizon = 60 if isinstance(algorithm, alg.LinGapE) else 6000
    results = lb.simulate(
        instance,
        {"it": algorithm},
        trials=trials,
        rng=0,
        horizon=horizon,
        solver="newton",
        **options,
    )
    return np.bincount(results.recommended.values[0], minlength=instance.problem.n_targets)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAIR)
def test_arms_that_always_succeed(name):
    counts = picks(lb.Instance(np.eye(5), [1] * 5, dims=[5]), FAIR[name], rewards="bernoulli")
    assert chisquare(counts).pvalue > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm",
    [alg.TrackBudget(103), alg.Static(103), alg.ODLinBAI(103), alg.GSE(103), alg.RAGE(0.05)],
    ids=lambda algorithm: type(algorithm).__name__,
)
@pytest.mark.parametrize("level", [0.0, 0.1, -3e7])
def test_a_tie_in_dependent_features_at_any_level(algorithm, level):
    doses = np.repeat([1990.0, 2000.0, 2015.0], 2)
    arms = np.c_[np.ones(6), doses, doses**2, np.tile([0, 1e-6], 3)]
    flat = lb.Instance(arms, [level, 0, 0, 0])
    counts = picks(flat, algorithm, 60, rewards=lb.Resampler([[level]] * 6))
    assert chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize(
    "algorithm", [alg.TrackBudget(103), alg.Static(103), alg.GSE(103)], ids=repr
)
@pytest.mark.parametrize(("level", "lead"), [(1.0, 1e-10), (0.0, 1e-200), (1e9, 1e-2)])
def test_a_tiny_lead_is_not_a_tie(algorithm, level, lead):
    means = level + lead * np.eye(5)[3]
    counts = picks(
        lb.Instance(np.eye(5), means), algorithm, 10, rewards=lb.Resampler(means[:, None])
    )
    assert counts[3] == 10


def test_a_users_algorithm_gets_fair_ties_from_the_fit():
    @dataclasses.dataclass(frozen=True)
    class Differences:
        def run(self, problem, context):
            seen = yield lb.Batch(np.arange(5), [3, 7, 5, 11, 6])
            leads = lb.fit(problem, seen).estimate(problem.targets - problem.targets[0])
            context.recommend(context.argmax(leads.mean))

    counts = picks(lb.Instance(np.eye(5), [1] * 5), Differences(), rewards="bernoulli")
    assert chisquare(counts).pvalue > 1e-4

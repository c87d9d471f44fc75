"""The shortcuts for factorials: each is taken, and its result rechecks in plain NumPy."""

from itertools import combinations

import numpy as np
import pytest
from programs import recheck
from regions import factorial

import linbai as lb
from designs.engines import tied_pairs
from designs.engines.moments import sparse_moments


def coded(levels, pairs=(), missing=0, seed=0):
    """Treatment contrasts, with the interactions of these pairs of factors."""
    cells = np.indices(levels).reshape(len(levels), -1).T
    cells = cells[np.sort(np.random.default_rng(seed).permutation(len(cells))[missing:])]
    terms = [np.eye(size)[cells[:, at], 1:] for at, size in enumerate(levels)]
    terms += [(terms[a][:, :, None] * terms[b][:, None]).reshape(len(cells), -1) for a, b in pairs]
    return np.hstack([np.ones((len(cells), 1)), *terms])


def covariances(arms, rows, weights):
    return rows @ np.linalg.pinv((arms.T * weights) @ arms, hermitian=True) @ rows.T


def assert_proved(arms, design, worst):
    assert design.weights.sum() == pytest.approx(1)
    assert worst <= design.value * (1 + 1e-9)
    assert recheck(arms, design.certificate) >= design.value * (1 - 1.01e-6)


@pytest.mark.parametrize(
    "arms",
    [
        factorial([-1, 1], 9),
        coded((4, 8, 10)),
        coded((4, 8, 10), missing=6),
        coded((3, 4, 5, 6), combinations(range(3), 2)),
        coded((3, 4, 5, 6), [(0, 1)]) * 10.0 ** (np.arange(21) % 7),
    ],
)
def test_xy_is_certified_before_any_search(arms):
    design = lb.xy_design(arms, solver="newton")
    scaled = arms / np.abs(arms).max(axis=0)
    joint = covariances(scaled, scaled, design.weights)
    assert design.solver == "newton (tied pairs)"
    assert_proved(arms, design, (joint.diagonal()[:, None] + joint.diagonal() - 2 * joint).max())


def test_the_value_for_two_levels_matches_its_closed_form():
    """Flipping k of n factors changes k + k(n − k) columns, each by 2."""
    expected = 4 * max(k + k * (9 - k) for k in range(10))
    assert lb.xy_design(factorial([-1, 1], 9)).value == pytest.approx(expected, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_shortcut_that_does_not_apply_costs_only_time(seed):
    """Targets that break the symmetry, and a table with half of its cells gone."""
    arms = coded((4, 8, 16), missing=250 * (seed % 2), seed=seed)
    targets = arms[np.random.default_rng(seed).permutation(len(arms))[:30]] if seed < 2 else arms
    design = lb.xy_design(arms, targets, solver="newton")
    joint = covariances(arms, targets, design.weights)
    assert_proved(arms, design, (joint.diagonal()[:, None] + joint.diagonal() - 2 * joint).max())


def test_a_false_certificate_is_never_returned(monkeypatch):
    monkeypatch.setattr(tied_pairs, "_equalise", lambda _, pairs, *__: np.eye(len(pairs.rows))[0])
    design = lb.xy_design(coded((5, 6, 9)), solver="newton")
    assert "tied pairs" not in design.solver
    assert design.value == pytest.approx(2 * (5 + 6 + 9), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_complexities_without_the_newton_matrix(seed):
    arms = coded((3, 4, 6, 10), [(0, 1), (1, 2)], missing=10 * (seed % 3))
    instance = lb.Instance(arms, np.random.default_rng(seed).normal(size=arms.shape[1]))
    leads = np.delete(arms[instance.best] - arms, instance.best, axis=0)
    for solve, gaps in [(lb.rho_star, np.delete(instance.gaps, instance.best)), (lb.iota_star, 1)]:
        design = solve(instance)
        assert design.solver == "newton (matrix-free)"
        assert_proved(
            arms, design, (covariances(arms, leads, design.weights).diagonal() / gaps**2).max()
        )


def test_a_profile_agrees_with_its_models_solved_apart():
    arms = coded((3, 4, 6, 8), [(0, 1)])
    theta = np.random.default_rng(0).normal(size=arms.shape[1])
    instance = lb.Instance(arms, theta, dims=[3, 6, 11, 18, 24])
    profile = lb.complexity(instance, solver="newton")
    for d in instance.dims:
        for name in ("rho_star", "iota_star"):
            alone = getattr(lb, name)(instance, d, solver="newton").value
            assert float(profile[name].sel(d=d)) == pytest.approx(alone, rel=2e-6)


def test_the_sparse_maps_equal_the_dense_ones():
    rng = np.random.default_rng(0)
    arms = coded((20, 30))
    rows = (arms[77] - arms) * rng.uniform(0.1, 10, (len(arms), 1))
    maps, weights = sparse_moments(rows), rng.normal(size=len(rows))
    matrix = rng.normal(size=(rows.shape[1],) * 2)
    assert maps.total(weights) == pytest.approx((rows.T * weights) @ rows, abs=1e-8)
    assert maps.forms(matrix) == pytest.approx(np.sum(rows @ matrix * rows, axis=1), abs=1e-8)


def test_g_on_a_sphere_by_levelling():
    arms = np.random.default_rng(0).normal(size=(3000, 8))
    arms /= np.linalg.norm(arms, axis=1, keepdims=True)
    design = lb.g_design(arms)
    assert design.solver == "newton (level variances)"
    assert_proved(arms, design, 8)
    assert np.sum(arms @ np.linalg.inv((arms.T * design.weights) @ arms) * arms, 1).max() <= 8.00001

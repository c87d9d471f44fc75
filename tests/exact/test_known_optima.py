"""Designs whose optimum has a closed form, or can be found by trying every one."""

from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest

import linbai as lb

TWO, UNIT = [-1, 1], lb.Between(-1, 1)
QUADRATIC = "~ a * b + I(a^2) + I(b^2)"


def named(*levels):
    return {f"x{at}": own for at, own in enumerate(levels)}


def labels(*counts):
    return named(*([f"level {at}" for at in range(count)] for count in counts))


@pytest.mark.parametrize(("count", "runs"), [(19, 20), (23, 24), (50, 64), (27, 28)])
def test_screening_designs_are_orthogonal(count, runs):
    design = lb.exact_design(named(*[TWO] * count), "~ .", runs, rng=0)
    rows = np.c_[np.ones(runs), design.table]
    assert np.array_equal(rows.T @ rows, runs * np.eye(count + 1))
    assert (design.value, design.efficiency) == pytest.approx((1, 1))
    assert design.is_certified


@pytest.mark.parametrize(
    ("counts", "runs"),
    [([2] + [3] * 7, 18), ([5] * 4, 25), ([6] * 3, 36), ([8] * 9, 64), ([4, 4] + [2] * 9, 16)],
    ids=["L18", "Graeco-Latin", "Latin", "Rao-Hamming", "split columns"],
)
def test_every_two_factors_are_balanced(counts, runs):
    design = lb.exact_design(labels(*counts), "~ .", runs, rng=0)
    marks = pd.get_dummies(design.table).to_numpy(int)
    owners, shares = np.repeat(range(len(counts)), counts), 1 / np.repeat(counts, counts)
    are_apart = owners[:, None] != owners
    assert (marks.T @ marks)[are_apart] == pytest.approx(runs * np.outer(shares, shares)[are_apart])
    assert design.efficiency == pytest.approx(1)


def test_a_fraction_of_resolution_five():
    rows = lb.exact_design(named(*[TWO] * 11), "~ .^2", 128, rng=0).model_matrix.to_numpy()
    assert np.array_equal(rows.T @ rows, 128 * np.eye(67))


def test_the_search_alone_meets_barbas_bound():
    """det XᵀX ≤ (n − 1)ⁿ⁻¹(2n − 1) for a square X of signs, and no array gives that for n = 13."""
    rows = lb.exact_design(named(*[TWO] * 12), "~ .", 13, rng=0).model_matrix.to_numpy()
    assert np.linalg.det(rows.T @ rows) == pytest.approx(12**12 * 25)


@pytest.mark.parametrize("criterion", "DAI")
def test_it_matches_a_search_of_every_design(criterion):
    cells = [(a, b) for a, b in product([0, 1, 3], [2, 3, 4]) if (a, b) != (3, 4)]
    arms = np.array([[1, a, b, a * b, a * a] for a, b in cells], float)
    picks = arms[list(combinations_with_replacement(range(8), 7))]
    moments = picks.mT @ picks / 7
    inverses = np.linalg.inv(moments[np.linalg.matrix_rank(moments) == 5])
    weights = {"A": np.eye(5), "I": arms.T @ arms / 8}.get(criterion)
    values = np.linalg.det(inverses) ** 0.2 if weights is None else (inverses * weights).sum((1, 2))
    factors, options = {"a": [0, 1, 3], "b": [2, 3, 4]}, {"forbid": "a=3, b=4", "rng": 0}
    design = lb.exact_design(factors, "~ a * b + I(a^2)", 7, criterion=criterion, **options)
    assert design.value == pytest.approx(values.min())
    assert design.lower_bound == pytest.approx(lb.optimal_design(arms, criterion).value, rel=1e-5)


@pytest.mark.parametrize(("low", "width"), [(-1, 2), (1e6, 1), (1e-9, 4e-9), (1990, 30)])
def test_a_cubic_is_run_at_the_roots_of_a_legendre_derivative(low, width):
    factors = {"x": lb.Between(low, low + width)}
    design = lb.exact_design(factors, "~ x + I(x^2) + I(x^3)", 4, rng=0)
    coded = 2 * (np.sort(design.table.x) - low) / width - 1
    assert coded == pytest.approx([-1, -(0.2**0.5), 0.2**0.5, 1], abs=1e-3)
    volume = np.linalg.det(np.vander(coded)) ** 2 * (width / 2) ** 12 / 4**4
    assert design.value == pytest.approx(volume**-0.25, rel=1e-6)
    assert 0.9999 < design.lower_bound / design.value <= 1


def test_a_log_is_resolved_at_the_low_end_of_its_range():
    design = lb.exact_design({"x": lb.Between(1e-6, 1e3)}, "~ log(x) + I(log(x)^2)", 3, rng=0)
    assert sorted(design.table.x) == pytest.approx([1e-6, 1e-3**0.5, 1e3], rel=0.02)
    assert design.is_certified
    assert design.efficiency > 0.9999


def test_six_runs_for_a_quadratic_leave_the_three_levels():
    """The best has the runs below, for some α and β, and beats any on {−1, 0, 1}²."""
    alpha, beta = np.meshgrid(np.linspace(0, 0.3, 121), np.linspace(0.2, 0.6, 161))
    one = np.ones_like(alpha)
    a, b = (
        np.stack([-one, one, -one, -alpha, one, beta], -1),
        np.stack([-one, -one, one, -alpha, beta, one], -1),
    )
    most = (np.linalg.det(np.stack([a**0, a, b, a * b, a * a, b * b], -1)) ** 2).max()
    design = lb.exact_design({"a": UNIT, "b": UNIT}, QUADRATIC, 6, rng=0)
    assert most > 267
    assert design.value == pytest.approx(6 / most ** (1 / 6), rel=1e-5)


@pytest.mark.parametrize(("criterion", "value"), [("A", 8), ("I", 32 / 15)])
def test_half_the_runs_go_to_the_middle(criterion, value):
    design = lb.exact_design({"x": UNIT}, "~ x + I(x^2)", 8, criterion=criterion, rng=0)
    assert sorted(design.table.x) == [-1, -1, 0, 0, 0, 0, 1, 1]
    assert (design.value, design.lower_bound) == pytest.approx((value, value))


def test_a_mixture_gets_the_simplex_lattice():
    design = lb.exact_design(
        dict.fromkeys("abc", lb.Between(0, 1)),
        "~ 0 + (a + b + c)^2",
        6,
        forbid=lambda s: abs(s.a + s.b + s.c - 1) > 1e-9,
        rng=0,
    )
    lattice = [own for own in product([0, 0.5, 1], repeat=3) if sum(own) == 1]
    assert sorted(design.table.itertuples(index=False, name=None)) == lattice


def test_a_design_slides_along_the_edge_of_a_disc():
    """On the unit circle the moments are at best diag(1, ½, ½)."""
    factors = {"a": UNIT, "b": UNIT}
    design = lb.exact_design(factors, "~ a + b", 6, forbid=lambda s: s.a**2 + s.b**2 > 1, rng=0)
    assert design.value == pytest.approx(4 ** (1 / 3), rel=1e-3)


def test_a_region_that_no_single_change_stays_in():
    def is_odd(setting):  # written for one setting at a time
        return any(sum(value > 0 for _, value in setting.items()) == odd for odd in (1, 3, 5))

    even = [[1, *own] for own in product(TWO, repeat=5) if own.count(1) % 2 == 0]
    picks = np.array(even)[list(combinations(range(16), 7))]
    design = lb.exact_design(named(*[TWO] * 5), "~ .", 7, forbid=is_odd, rng=0)
    assert not design.table.apply(is_odd, axis=1).any()
    assert design.value == pytest.approx(np.linalg.det(picks.mT @ picks / 7).max() ** (-1 / 6))


def test_two_slivers_of_a_range_are_both_used():
    rules = ["x<0.1", "x>0.10001, x<0.7", "x>0.70001"]
    design = lb.exact_design({"x": lb.Between(0, 1)}, "~ x", 2, forbid=rules, rng=0)
    assert sorted(design.table.x) == [0.1, 0.70001]
    assert design.is_certified
    assert design.efficiency == pytest.approx(1)

import math
import operator
from fractions import Fraction as F

import cvxpy as cp
import numpy as np
import pytest

import linbai as lb
from linbai import Interval

BINARY = [operator.add, operator.sub, operator.mul, operator.truediv]


@pytest.mark.parametrize(
    ("ours", "exact"),
    [
        *zip(BINARY, BINARY, strict=True),
        (lb.minimum, min),
        (np.maximum, max),
        *[(lambda a, b, n=n: (a - b) ** n,) * 2 for n in (2, 3, -1, -2, 0, 65, 130)],
        (lambda a, b: abs(-a) * 0.1 - 1 / b, lambda a, b: abs(a) * F(0.1) - 1 / b),
    ],
)
def test_rational_operations_hold_every_value_of_their_operands(ours, exact):
    rng = np.random.default_rng(0)
    for _ in range(60):
        first, second = (sorted(rng.normal(size=2).tolist()) for _ in range(2))
        result = ours(Interval(*first), Interval(*second))
        for a in (*first, rng.uniform(*first)):
            for b in (*second, rng.uniform(*second)):
                assert result.low <= exact(F(a), F(b)) <= result.high


def test_other_functions_are_rounded_outward():
    for x in np.random.default_rng(0).uniform(0.1, 9, 50):
        point = Interval(x, x)
        for root in (
            np.sqrt(point),
            point**0.5,
            2 ** (np.log2(point) / 2),
            np.exp(point.log() / 2),
        ):
            assert F(root.low) ** 2 < F(x) < F(root.high) ** 2 < x * (1 + 1e-13)


def test_sums_and_products_lose_nothing():
    third = Interval.of(F(1, 3))
    assert third.low < F(1, 3) < third.high
    assert (3 * third - 1).ends == (0, 0)


def test_designs_compute_as_their_brackets():
    design, fit = lb.xy_design(np.eye(3)), lb.misspecification(lb.instances.misspecified(), 2)
    for result, truth in [
        (10 - design, 4),
        (np.float64(12) / design, 2),
        (design**2 - design, 30),
        (sum([design, design]), 12),
        (lb.maximum(own for own in (design, 2, fit)), 6),
        (lb.minimum(design, design.prove(), 7), 6),
        (fit - fit, 0),
    ]:
        assert result.low <= truth <= result.high < result.low + 1e-4
    assert max(design, 2) is design
    assert (design < 7, design >= 7) == (True, False)
    with pytest.raises(ValueError, match=r"overlap.*lb\.minimum"):
        min(design, lb.xy_design(np.eye(3)))


def test_division_near_zero_and_infinite_ends():
    assert 1 / Interval(0, 2) == Interval(0.5, math.inf)
    assert 1 / Interval(-1, 2) == Interval(-math.inf, math.inf)
    assert Interval(1, math.inf) * 0 == Interval(0, 0)
    assert Interval(1e300, 1e300) ** 2 == Interval(np.finfo(float).max, math.inf)
    assert np.exp(Interval(800, 800)) == Interval(np.finfo(float).max, math.inf)
    assert np.exp(Interval(-800, -800)).low == 0 < np.exp(Interval(-800, -800)).high
    assert (Interval(F(1, 4), 1) + np.longdouble(1)).ends == (F(5, 4), 2)
    with pytest.raises(ValueError, match="cannot be above"):
        Interval(3, 1)
    with pytest.raises(ZeroDivisionError):
        1 / Interval(0, 0)
    with pytest.raises(ValueError, match="negative"):
        Interval(-2, -1) ** 0.5


ARMS = np.random.default_rng(0).normal(size=(9, 3)) * [10, 1, 0.1]
LIMITS = {"costs": 1 + np.arange(9) / 9, "caps": 0.2, "made": ARMS[:1]}


@pytest.mark.parametrize("criterion", ["D", "A", "E", "I", "G", "XY"])
def test_the_whole_program_takes_a_constraint_of_the_users_own(criterion):
    design = lb.optimal_design(ARMS, criterion, **LIMITS).for_budget(5)
    program, row = design.to_cvxpy(), design.weights > np.median(design.weights)
    assert program.solve(solver="CLARABEL") == pytest.approx(design.value, rel=1e-5)
    mine = cp.Problem(
        program.objective, [*program.constraints, row @ program.var_dict["weights"] <= 0.2]
    )
    limited = lb.optimal_design(ARMS, criterion, constraints=(row, 0.2), **LIMITS).for_budget(5)
    assert mine.solve(solver="CLARABEL") == pytest.approx(limited.value, rel=1e-5)
    assert limited.value > 1.001 * design.value


def test_the_whole_program_of_a_complexity_has_the_users_arms_and_units():
    truth = lb.Instance(np.eye(2), [0.5, 0], noise_sd=[1, 3])
    program = lb.rho_star(truth).to_cvxpy()
    assert program.solve() == pytest.approx((1 + 3) ** 2 / 0.25, rel=1e-4)
    assert program.var_dict["weights"].value == pytest.approx([0.25, 0.75], abs=1e-3)
    assert lb.minimax_design(np.eye(2), [[0, 0]]).to_cvxpy().solve() == 0


def test_the_remedy_for_an_extreme_value_works():
    design = lb.rho_star(lb.instances.model_selection(9, 1e-5))
    with pytest.warns(UserWarning, match=r"problem.objective.expr / design.value"):
        problem = design.to_cvxpy()
    scaled = cp.Problem(cp.Minimize(problem.objective.expr / design.value), problem.constraints)
    assert scaled.solve() == pytest.approx(1, rel=1e-4)

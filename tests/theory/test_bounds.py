"""Expected values are worked by hand on two independent arms with a gap of 1, where ρ* = 4."""

import math
from functools import partial

import pytest
from scipy.stats import norm

import linbai as lb
from linbai import bounds

TWO = lb.instances.standard_basis([0, 1])
near = partial(pytest.approx, rel=1e-4)


def test_lower_bounds():
    assert bounds.adaptive_samples_lower(TWO, 0.05) == near(8.481)
    assert bounds.adaptive_samples_lower(TWO, 0.05, sharp=True) == near(16.962)
    assert bounds.static_samples_lower(TWO, 0.01) == near(2 * math.log(100))
    assert bounds.static_error_lower(TWO, 16) == near(norm.cdf(-2))
    assert bounds.minimax_error_lower(10, h1_lin=2700, dim=4) == near(math.exp(-5) / 6)


def test_lemmas_2_and_9():
    assert bounds.gems_b_error(TWO, 25_600, rounds=2) == near(8 * math.exp(-5))
    assert bounds.gems_b_error(TWO, 25_600, rounds=2, selection_budget=320) == near(
        8 * math.exp(-10)
    )
    assert bounds.gems_b_error(TWO, 102_400, rounds=2, eps=0.5) == near(8 * math.exp(-5))
    assert bounds.gems_b_error(TWO, 10, rounds=2) == 1


def test_large_gaps_raise_the_selection_budget():
    assert bounds.least_selection_budget(TWO) == near(256)
    assert bounds.least_selection_budget(lb.instances.standard_basis([0, 100])) == near(16)


def test_theorems_3_and_5_add_up_their_rounds():
    instance = lb.instances.standard_basis([0, 1.5])  # 64ρ* = 113.8, and one round suffices

    def total(base, loops, factor, share):
        return sum(
            base**i
            * (
                factor * base ** (loop - i) * math.log(4 * base ** (2 * i) * share * loop**3 / 0.1)
                + 1
            )
            for loop in range(1, loops + 1)
            for i in range(1, loop + 1)
        )

    validation = sum(loop * math.ceil(8 * math.log(80 * loop**3)) for loop in range(1, 9))
    assert bounds.adaptive_gems_samples(instance, 0.1) == near(total(4, 5, 4, 2))
    assert bounds.robust_gems_samples(instance, 0.1, eps=1) == near(total(2, 8, 16, 4) + validation)


def test_theorem_4_by_hand():
    # T = 1e7 gives p = 19, i* = 7 and q = 8 on this instance, and n = 2.
    instance, half = lb.instances.standard_basis([0, 1.5]), 10**7
    selection = 2 * 4 * math.exp(-half / (19 * 8) / (640 * 2 * 4 / 1.5**2))
    assert bounds.select_validate_error(instance, 2 * half) == pytest.approx(
        selection, rel=1e-4, abs=0
    )
    assert bounds.select_validate_error(instance, 1000) == 1


def test_od_linbai_and_the_rival_exponents():
    instance = lb.instances.standard_basis([1, 0.5, 0.5, 0])  # H2 = 12, two phases, 6 set aside
    assert bounds.od_linbai_error(instance, 7686) == near(10 * math.exp(-10))
    assert bounds.error_exponents(instance) == near(
        {"ODLinBAI": 24, "Peace": 48, "LinearExploration": 24, "GSE": 32}
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.adaptive_samples_lower(TWO, 0.2), "delta <= 0.15"),
        (lambda: bounds.static_samples_lower(TWO, 0.05), "delta <= 0.015"),
        (
            lambda: bounds.gems_b_error(TWO, 99, rounds=1, selection_budget=9),
            "selection_budget >= 256",
        ),
        (lambda: bounds.adaptive_gems_samples(lb.instances.misspecified(), 0.1), "linear means"),
    ],
)
def test_unmet_hypotheses_are_refused(call, message):
    with pytest.raises(bounds.NotApplicableError, match=message):
        call()


def test_the_lower_bounds_take_a_larger_model():
    instance = lb.instances.model_selection(9, 0.01)
    ratio = 40008.0004 / 14.656854  # ρ* with 10 features over that with 9
    for bound in (lb.bounds.adaptive_samples_lower, lb.bounds.static_samples_lower):
        assert bound(instance, 0.01, d=9) == pytest.approx(bound(instance, 0.01))
        assert bound(instance, 0.01, d=10) / bound(instance, 0.01) == pytest.approx(ratio, rel=1e-5)
        with pytest.raises(lb.bounds.NotApplicableError, match="Give d >= 9"):
            bound(instance, 0.01, d=8)

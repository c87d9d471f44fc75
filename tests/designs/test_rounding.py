from itertools import combinations_with_replacement

import numpy as np
import pytest
from programs import ARMS, DIRECTIONS, hard_program

import linbai as lb


@pytest.mark.parametrize("directions_kind", DIRECTIONS)
@pytest.mark.parametrize("arms_kind", ARMS)
def test_rounding_is_exact_estimable_and_keeps_eq3(arms_kind, directions_kind):
    arms, directions = hard_program(arms_kind, directions_kind, 5)
    design = lb.minimax_design(arms, directions, solver="newton")
    enough = design.rank**2 + design.rank + 2
    for n in (design.rank, design.rank + 1, enough, 10 * enough, 10**9):
        counts = design.round(n)
        achieved = lb.evaluate_design(arms, directions, counts)
        assert (counts.sum(), counts.min() >= 0, counts.dtype.kind) == (n, True, "i")
        assert achieved < np.inf if n < enough else achieved <= (1 + enough / n) * design.value / n


@pytest.mark.parametrize("n", [3, 4, 6])
def test_small_allocations_are_near_the_best_by_enumeration(n):
    for seed in range(4):
        arms = np.random.default_rng(seed).normal(size=(7, 3))
        best = min(
            np.sum(arms @ np.linalg.inv(arms[list(runs)].T @ arms[list(runs)]) * arms, axis=1).max()
            for runs in combinations_with_replacement(range(7), n)
            if len(set(runs)) >= 3
        )
        assert lb.evaluate_design(arms, arms, lb.g_design(arms).round(n)) <= 1.15 * best


def test_too_few_runs_names_a_number_that_works():
    with pytest.raises(lb.NotEstimableError, match="n=4 or more works"):
        lb.g_design(np.eye(4)).round(3)


def test_a_singular_optimum_needs_fewer_runs_than_the_rank():
    assert lb.minimax_design(np.eye(5), np.eye(5)[:2]).round(2).tolist() == [1, 1, 0, 0, 0]


def test_support_reduction_keeps_the_information():
    angles = np.linspace(0, np.pi, 40, endpoint=False)
    arms = np.c_[np.cos(angles), np.sin(angles)]
    weights = lb.g_design(arms).sparse_weights()
    assert np.count_nonzero(weights) <= 4
    assert (arms.T * weights) @ arms == pytest.approx(np.eye(2) / 2, abs=1e-5)

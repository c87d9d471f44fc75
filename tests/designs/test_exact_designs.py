"""Whole runs and blocks for any criterion, against published designs and enumeration."""

from itertools import product

import numpy as np
import pytest
from regions import CRITERIA, breach, factorial, random_task

import linbai as lb


def d_value(rows):
    """det(M)^(1/p) per run, as AlgDesign reports it."""
    return np.linalg.det(rows.T @ rows / len(rows)) ** (1 / rows.shape[1])


@pytest.mark.slow
def test_fifteen_runs_match_the_published_design():
    """AlgDesign's vignette gives 3.675919 for the quadratic on five levels of three factors."""
    arms = factorial(range(-2, 3), 3, squares=True)
    runs = lb.optimal_design(arms, "D").round(15)
    assert runs.sum() == 15
    assert d_value(np.repeat(arms, runs, axis=0)) >= 0.995 * 3.675919


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["A", "I"])
@pytest.mark.parametrize("order", range(4))
def test_fourteen_runs_match_the_central_composite_in_any_order(criterion, order):
    arms = np.random.default_rng(order).permutation(factorial([-1, 0, 1], 3, squares=True))
    is_composite = np.isin(np.count_nonzero(arms, axis=1), [3, 10])  # faces and corners
    assert is_composite.sum() == 14
    targets = arms if criterion == "I" else np.eye(10)

    def value(runs):
        return np.trace(targets @ np.linalg.solve((arms.T * runs) @ arms, targets.T))

    assert value(lb.optimal_design(arms, criterion).round(14)) <= value(is_composite) * (1 + 1e-9)


@pytest.mark.slow
def test_four_blocks_of_eight_match_the_published_design():
    """It gives 0.8049815 for 2⁷ with two-way terms, with the columns centred within blocks."""
    arms = factorial([-1, 1], 7)
    blocks = lb.optimal_design(arms, "D").blocks(32, 8)
    assert blocks.sum(axis=1).tolist() == [8] * 4
    rows = [np.repeat(arms[:, 1:], block, axis=0) for block in blocks]
    assert d_value(np.vstack([own - own.mean(axis=0) for own in rows])) >= 0.995 * 0.8049815


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["D", "A", "XY"])
def test_seven_settings_in_threes_make_a_balanced_incomplete_block_design(criterion):
    blocks = lb.optimal_design(np.eye(7), criterion).blocks(21, 3)
    assert np.array_equal(blocks.T @ blocks, 2 * np.eye(7) + 1)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_small_budget_reaches_the_best_of_all_allowed_runs(criterion):
    arms, budget = np.vander([-1, -0.4, 0.1, 0.5, 1], 3), 14
    options = {
        "costs": np.array([1, 2, 1, 1, 3]),
        "caps": np.array([2, 9, 3, 9, 9]) / budget,
        "constraints": (np.array([[0, 0, 1, 1, -1]]), np.array([1 / budget])),
    }
    design = lb.optimal_design(arms, criterion, **options)
    allowed = [
        runs
        for runs in map(np.array, product(range(3), range(7), range(4), range(7), range(5)))
        if np.count_nonzero(runs) > 2 and breach(runs, budget, **options) <= 1e-12
    ]
    runs = design.round(budget)
    assert breach(runs, budget, **options) <= 1e-12
    value = design._task.value
    assert value(runs) == pytest.approx(min(map(value, allowed)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::linbai.RankWarning")
@pytest.mark.parametrize("seed", range(100, 124))
def test_whole_runs_keep_every_limit(seed):
    arms, criterion, options = random_task(seed)
    if "constraints" in options:  # an exact share may allow no whole runs
        matrix, limits = options["constraints"]
        options["constraints"] = matrix, limits + 0.02 / np.mean(options.get("costs", 1))
    options["caps"] = 1.1 * options.get("caps", np.inf)
    budget = 1000 * len(arms) * (np.mean(options["costs"]) if "costs" in options else 1)
    design = lb.optimal_design(arms, criterion, solver="newton", **options)
    runs = design.round(budget)
    assert runs.dtype.kind == "i"
    assert breach(runs, budget, **options) <= 1e-12
    assert "costs" in options or runs.sum() == budget
    assert lb.efficiency(arms, runs, criterion, solver="newton", **options) > 0.95


def test_every_design_has_blocks():
    assert lb.xy_design(np.eye(4)).blocks(8, 4).tolist() == [[1] * 4] * 2


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({}, lambda design: design.round(2), "n=3 or more works"),
        ({"costs": [1, 1, 5]}, lambda design: design.round(6), "n=7 or more works"),
        ({"caps": 0.35}, lambda design: design.round(5), "together they allow only 3"),
        (
            {"constraints": ([[1, 0, 0], [-1, 0, 0]], [0.5, -0.5])},
            lambda design: design.round(7),
            "No whole runs",
        ),
        ({}, lambda design: design.blocks(7, 3), "next n that it divides is 9"),
        ({}, lambda design: design.blocks(6, 1), "larger blocks"),
    ],
)
def test_refusals_name_their_cause(options, call, message):
    with pytest.raises(ValueError, match=message):
        call(lb.optimal_design(np.eye(3), "D", **options))

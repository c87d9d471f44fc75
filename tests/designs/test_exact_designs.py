"""Whole runs and blocks for any criterion, against published designs and enumeration."""

from itertools import combinations, product

import numpy as np
import pytest
from regions import CRITERIA, breach, factorial, random_task

import linbai as lb
from designs.rounding.allowance import Allowance
from designs.rounding.exchange import ExchangeSearch
from designs.rounding.tabu import Effort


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


def test_a_budget_that_buys_no_run_is_refused_or_left_unspent():
    options = {"costs": 2, "targets": [[1, 1]]}
    assert not lb.optimal_design(np.eye(2), "I", made=[1, 1], **options).round(1).any()
    with pytest.raises(lb.NotEstimableError, match="n=4 or more works"):
        lb.optimal_design(np.eye(2), "I", **options).round(1)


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
        ({"costs": 2, "made": [1, 1, 0]}, lambda design: design.round(1), "n=2 or more works"),
        ({}, lambda design: design.blocks(7, 3), "next n that it divides is 9"),
        ({}, lambda design: design.blocks(6, 1), "larger blocks"),
    ],
)
def test_refusals_name_their_cause(options, call, message):
    with pytest.raises(ValueError, match=message):
        call(lb.optimal_design(np.eye(3), "D", **options))


@pytest.mark.parametrize("order", range(5))
@pytest.mark.parametrize(
    ("arms", "n", "best_known"),
    [
        (factorial([-1, 1], 7), 32, 0.8867999),
        (factorial([-1, 0, 1], 5, squares=True), 21, 0.4589591),
    ],
    ids=["two-way terms in seven factors", "a quadratic in five"],
)
def test_whole_runs_reach_the_best_of_algdesigns_many_starts(arms, n, best_known, order):
    """The values are the best that AlgDesign 1.2.1.2's `optFederov` gave in 25 starts."""
    arms = np.random.default_rng(order).permutation(arms)
    design = lb.optimal_design(arms, "D")
    runs = design.round(n)
    assert d_value(np.repeat(arms, runs, axis=0)) >= best_known - 1e-7
    assert np.array_equal(runs, design.round(n))


def test_the_search_finds_a_graeco_latin_square():
    levels = np.array(list(product(range(5), repeat=4)))
    arms = np.c_[np.ones(625), *(np.eye(5)[column][:, 1:] for column in levels.T)]
    chosen = np.repeat(levels, lb.optimal_design(arms, "D").round(25), axis=0)
    for pair in combinations(range(4), 2):
        assert len(np.unique(chosen[:, pair], axis=0)) == 25


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_frame_that_follows_moves_agrees_with_one_computed_afresh(criterion):
    rng = np.random.default_rng(0)
    task = lb.optimal_design(rng.normal(size=(12, 4)), criterion, solver="newton")._task
    runs = np.r_[np.ones(8), np.zeros(5)]
    search = ExchangeSearch(
        task, Allowance.of(task.region, 8), np.full(12, 8 / 12), runs[:-1], Effort(1e9), 100
    )
    frame, power = search._frame(runs), search._powers[0]
    for search._step in range(1, 7):
        runs, is_followed = search._moved(runs, frame, search._best_move(runs, frame, power))
        assert is_followed
        in_users_units = frame.value * task.criterion.program.length**2
        assert in_users_units == pytest.approx(task.value(runs[:-1]), rel=1e-5)


@pytest.mark.parametrize(("count", "size", "meetings"), [(13, 4, 1), (16, 4, 1), (6, 3, 2)])
def test_plans_and_designs_find_the_same_balanced_incomplete_blocks(count, size, meetings):
    """The last cannot be resolved into replicates, though its size divides its count."""
    replicates = meetings * (count - 1) // (size - 1)
    balanced = (replicates - meetings) * np.eye(count) + meetings
    plan = lb.plan(lb.Problem(np.eye(count)), budget=count * replicates, block_size=size, rng=0)
    planned = np.eye(count)[plan.blocks].sum(axis=1)
    designed = lb.optimal_design(np.eye(count), "D").blocks(count * replicates, size)
    for blocks in (planned, designed):
        assert np.array_equal(blocks.T @ blocks, balanced)

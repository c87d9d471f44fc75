"""Runs in blocks, batches of one size, and shifts between them."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from worlds import error_rate, run_in_world

import linbai as lb
from linbai.algorithms import TrackBudget, TrackConfidence
from linbai.questions import BeatsControl, Best, Threshold, Top

QUIET = {"rng": 0, "estimates": False}
SEVEN = lb.Problem(np.eye(7))


def test_seven_blocks_of_three_are_the_fano_plane():
    blocks = lb.plan(SEVEN, budget=21, block_size=3, **QUIET).blocks
    pairs = sorted(pair for block in blocks for pair in combinations(sorted(block), 2))
    assert pairs == list(combinations(range(7), 2))


@pytest.mark.slow
@pytest.mark.parametrize("eps", [0.8, 0.25])
def test_blocks_of_three_cost_no_more_than_the_balanced_design(eps):
    plain, blocked = (lb.plan(SEVEN, eps=eps, block_size=size, **QUIET) for size in (None, 3))
    whole_designs = np.ceil(9 / 7 * plain.guaranteed_budget / 21)
    assert plain.guaranteed_budget < blocked.guaranteed_budget <= 21 * whole_designs
    assert np.bincount(blocked.blocks.ravel()).tolist() == blocked.allocation.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "means", "options"),
    [
        (Best(0.5), [1, 0, 0, 0], {}),
        (Top(2, 0.5), [1, 1, 0, 0], {}),
        (BeatsControl(0, 0.5), [0, 1, -1, 1], {"looks": 2}),
    ],
    ids=repr,
)
def test_the_guarantee_holds_under_large_block_effects(question, means, options):
    problem, sds = lb.Problem(np.eye(4), noise_sd=[1, 1, 1, 2]), np.array([1, 1, 1, 2])
    plan = lb.plan(problem, question=question, block_size=2, confidence=0.8, **options, **QUIET)
    means = 0.5001 * np.array(means)
    rate = error_rate(problem, plan.algorithm, means, 500, 0, question, sds=sds, shifts=100)
    assert 0.1 < rate < 0.2 + 2.5 * np.sqrt(0.16 / 500)


@pytest.mark.slow
def test_a_live_plan_is_fitted_within_its_blocks(cli, pilot):
    pilot.to_csv("pilot.csv", index=False)
    table = [
        "pilot.csv",
        "--formula",
        "y ~ variety + dose",
        "--maximize",
        "--eps",
        0.5,
        "--block-size",
        4,
        "--misfit=none",  # or a chance alarm would widen the model beyond least squares
    ]
    cli("plan", *table, "--no-estimates", "-o", "layout.csv")
    layout = pd.read_csv("layout.csv")
    cli("start", "trial.jsonl", *table, "--plan")
    experiment, rng = lb.Experiment.open("trial.jsonl"), np.random.default_rng(0)
    runs = experiment.ask()
    assert (
        runs.block.tolist()
        == layout.block.tolist()
        == sorted(list(range(1, len(runs) // 4 + 1)) * 4)
    )
    contents = [sorted(map(sorted, one.groupby("block").arm.agg(list))) for one in (runs, layout)]
    assert contents[0] == contents[1]
    assert not runs.groupby("block").arm.is_monotonic_increasing.all()

    runs["y"] = 100 * runs.block**2 + runs.dose + rng.normal(0, 0.5, len(runs))
    experiment.tell(runs.index, runs.y)
    fit = smf.ols("y ~ C(block) + variety + dose", runs).fit()
    found = experiment.analyze().table
    expected = [
        fit.predict(runs.assign(variety=v, dose=d)).mean()
        for v, d in zip(found.variety, found.dose, strict=True)
    ]
    assert found.estimate.tolist() == pytest.approx(expected)
    assert experiment.analyze().residuals.residual.tolist() == pytest.approx(
        fit.resid.tolist(), abs=1e-8
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [None, 2, 7, 48])
@pytest.mark.parametrize("kind", [TrackBudget, TrackConfidence])
def test_batches_are_whole_plates_and_no_shift_changes_a_decision(kind, size):
    truth = lb.instances.soare(4, 0.6)  # which has no intercept
    method = kind(200 if kind is TrackBudget else 0.1, batch_size=size, batch_effects=True)
    still, shifted = (
        run_in_world(truth.problem, method, truth.means, np.random.default_rng(0), shifts=shifts)
        for shifts in (0, 1000)
    )
    assert still == shifted
    assert size is None or set(still[1]) == {size}
    assert kind is TrackConfidence or sum(still[1]) == 200 - 200 % (size or 1)


@pytest.mark.slow
@pytest.mark.parametrize("learns", [False, True])
def test_trackconfidence_keeps_delta_on_plates_smaller_than_the_model(learns):
    method = TrackConfidence(0.3, eps=1, batch_size=3, batch_effects=True, learn_noise=learns)
    assert error_rate(lb.Problem(np.eye(5)), method, [1.0001, 0, 0, 0, 0], 40, 0, shifts=10) <= 0.3


@pytest.mark.slow
def test_plates_cost_little_beside_free_batches():
    racers = {
        "free": TrackConfidence(0.05),
        "plates": TrackConfidence(0.05, batch_size=12, batch_effects=True),
    }
    results = lb.simulate(
        lb.instances.standard_basis([0.4, 0, 0]), racers, trials=30, rng=0, solver="newton"
    )
    free, plates = results.samples.mean("trial").values
    assert plates < 1.25 * free


def test_a_round_of_plates_does_not_depend_on_its_own_results(tmp_path):
    """The proof needs that, though each plate is decided by a fresh process."""
    issued = []
    for seed in range(2):
        method = TrackConfidence(0.05, batch_size=4, batch_effects=True)
        path, plates = tmp_path / f"{seed}.jsonl", []
        lb.Experiment.create(path, SEVEN, method, rng=0)
        for plate in range(13):  # ten make the first round, and five the second
            runs = (experiment := lb.Experiment.open(path)).ask()
            assert runs.block.tolist() == [plate + 1] * 4
            noise = np.random.default_rng([seed * (plate >= 10), plate]).normal(size=4)
            experiment.tell(runs.index, noise)
            plates.append(sorted(runs.arm))
        issued.append(plates)
    assert issued[0] == issued[1]


def test_users_own_blocks_are_set_aside_by_the_fit():
    batch = lb.Batch([0, 1, 1, 2], 1, blocks=[5, 5, 9, 9])
    seen = lb.Observation(
        batch.indices, batch.counts, np.array([1.0, 3, 103, 107]), blocks=batch.blocks
    )
    mean, error, known = lb.fit(lb.Problem(np.eye(3)), seen).estimate([[-1, 0, 1], [1, 0, 0]])
    assert (mean[0], error[0], *known) == pytest.approx((6, 2, True, False))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda _: lb.plan(SEVEN, eps=1, block_size=1), "too small to compare anything"),
        (lambda _: lb.plan(SEVEN, eps=1, block_size=0), "block_size must be"),
        (lambda _: lb.plan(SEVEN, budget=8, block_size=2), "too small to compare all the targets"),
        (lambda _: lb.plan(SEVEN, eps=1e-3, block_size=2), "size limit for blocks"),
        (lambda _: lb.plan(SEVEN, question=Threshold(0, 1), block_size=3), "only differences"),
        (lambda _: TrackBudget(9, batch_size=1, batch_effects=True), "too small to compare"),
        (lambda _: TrackBudget(9, batch_size=10), "at least 10"),
        (lambda _: TrackBudget(90, batch_size=10, validation=0.5), "cannot go with batch_size"),
        (
            lambda path: lb.Experiment.create(
                path, SEVEN, TrackConfidence(0.1, question=Threshold(0), batch_effects=True)
            ),
            "only differences",
        ),
        (
            lambda path: lb.Experiment.create(
                path,
                lb.Problem(np.eye(2), targets=[[1, 0], [2, 0]]),
                TrackBudget(9, batch_effects=True),
            ),
            "cannot place target 1",
        ),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt(tmp_path / "trial.jsonl")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_looks_go_with_blocks_in_a_model_that_has_no_level():
    plain, levelled = (
        lb.plan(lb.Problem(arms), eps=0.5, looks=3, block_size=3, rng=0, estimates=False)
        for arms in ([[1, 0], [0, 1], [1, 1]], np.eye(3))
    )
    assert plain.guaranteed_budget == levelled.guaranteed_budget  # blocks make them one model


@pytest.mark.slow
def test_shifts_change_nothing_where_outcomes_have_no_scatter(tmp_path):
    method, lengths = lb.algorithms.TrackConfidence(0.05, batch_size=4, batch_effects=True), []
    for shift in (0, 10):
        experiment = lb.Experiment.create(
            tmp_path / f"{shift}.jsonl",
            lb.Problem(np.eye(3), noise_sd=None),
            method,
            solver="newton",
        )
        for plate in range(40):
            if len(runs := experiment.ask()):
                experiment.tell(runs.index, (runs.arm == 0) + shift * (plate % 2.0))
        lengths.append(len(experiment.observations()))
    assert lengths[0] == lengths[1] < 160


def test_a_plans_table_that_cannot_be_recorded_is_refused_with_the_remedy(tmp_path):
    problem = lb.Problem(np.eye(7))
    plan = lb.plan(problem, budget=21, block_size=3, rng=0)
    experiment = lb.Experiment.create(tmp_path / "trial.jsonl", problem, plan)
    book = plan.block_table().assign(outcome=1.0)
    with pytest.raises(ValueError, match="No runs have been issued"):
        experiment.record(book)
    experiment.ask()
    with pytest.raises(ValueError, match="put these results on the run sheet"):
        experiment.record(book)

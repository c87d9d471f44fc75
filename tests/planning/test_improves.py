"""Ship or not: false wins, power, and stopping early."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import linbai as lb
from linbai import algorithms as alg
from linbai.questions import BeatsControl, Improves, Threshold

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

TWO, PATHS = lb.Problem(np.eye(2)), 400_000


def paths(plan, means, seed=0):
    """Over (path, look, arm): the running averages, drawn with none of the library's code."""
    each, looks = plan.allocation / plan.looks, np.arange(1, plan.looks + 1)[:, None]
    noise = np.random.default_rng(seed).normal(size=(PATHS, plan.looks, len(means))) / np.sqrt(each)
    return means + noise.cumsum(axis=1) / looks, 1 / (each * looks)


def winners(plan, means):
    averages, variances = paths(plan, np.array(means))
    leads, table = averages[..., 1:] - averages[..., :1], plan.boundaries
    errors = np.sqrt(variances[:, 1:] + variances[:, :1])
    won = leads >= table.standard_errors.to_numpy()[:, None] * errors
    stops = (won | (plan.eps - leads >= table.futility.to_numpy()[:, None] * errors)).all(axis=2)
    stops[:, -1] = True
    return won[np.arange(PATHS), stops.argmax(axis=1)], stops.argmax(axis=1)


@pytest.mark.parametrize(("confidence", "power"), [(0.95, 0.8), (0.99, 0.9), (0.9, 0.4)])
def test_two_arms_and_one_look_have_the_closed_form(confidence, power):
    plan = lb.plan(TWO, question=Improves(0, 0.1), confidence=confidence, power=power)
    exact = 4 * (stats.norm.ppf(confidence) + stats.norm.ppf(power)) ** 2 / 0.1**2
    assert exact <= plan.guaranteed_budget <= exact + 2
    again = lb.plan(
        TWO, question=Improves(0), budget=plan.guaranteed_budget, power=power, confidence=confidence
    )
    assert again.question.lift == pytest.approx(0.1, rel=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("arms", "looks"), [(2, 5), (4, 1), (4, 4)])
def test_false_wins_and_power_are_as_stated_and_no_better(arms, looks):
    plan = lb.plan(lb.Problem(np.eye(arms)), question=Improves(0, 0.2), looks=looks, rng=0)
    won, ends = winners(plan, np.zeros(arms))
    assert 0.035 < won.any(axis=1).mean() < 0.05 + 3 * (0.05 / PATHS) ** 0.5
    assert looks == 1 or ends.mean() + 1 < 0.8 * looks
    # With the others far behind, it stops as soon as this one is futile.
    power = winners(plan, [0, 0.2, *[-9] * (arms - 2)])[0][:, 0].mean()
    assert 0.8 - 3 * (0.16 / PATHS) ** 0.5 < power < 0.84


@pytest.mark.slow
def test_the_algorithm_follows_that_rule():
    plan = lb.plan(lb.Problem(np.eye(3)), question=Improves(0, 0.5), looks=3, rng=0)
    for means, expected in [([0, 0, 0], 0.95), ([0, 0.5, -9], 0.8)]:
        truth = lb.instances.standard_basis(means)
        right = float(lb.simulate(truth, {"it": plan.algorithm}, trials=1500, rng=0).correct.mean())
        assert abs(right - expected) < 0.01 + 3 * (expected * (1 - expected) / 1500) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("gap", "theirs"), [(0, 857), (0.1, 657), (0.2, 427), (0.4, 271)])
def test_looks_between_two_average_no_more_than_gsdesign(gap, theirs):
    """gsDesign's symmetric test with five looks, at a cap of 1,275."""
    plan = lb.plan(TWO, eps=0.1, looks=5, rng=0)
    averages, variances = paths(plan, np.array([gap, 0]))
    leads, bars = averages[..., 0] - averages[..., 1], plan.boundaries.standard_errors.to_numpy()
    ends = (np.abs(leads) + 0.1 >= bars * np.sqrt(variances.sum(axis=1))).argmax(axis=1)
    assert plan.guaranteed_budget <= 1275
    assert (ends + 1).mean() * plan.guaranteed_budget / 5 < 1.02 * theirs
    assert not gap or (leads[np.arange(PATHS), ends] < 0).mean() < 0.05 + 3 * (0.05 / PATHS) ** 0.5


def pages(*gains):
    table = pd.DataFrame({"page": list("ABCD"[: len(gains)]) * 2, "y": 10 + np.tile(gains, 2)})
    return lb.from_table(table, "y ~ page", goal="max", noise_sd=1)


@pytest.mark.parametrize(
    ("gain", "verdict"), [(1.7, "confirmed"), (1.6, "contender"), (-1.3, "ruled out")]
)
def test_an_analysis_is_a_one_sided_test(gain, verdict):
    result = lb.analyze(pages(0, gain), question=Improves("A", "5%"))  # its standard error is 1
    assert result.question.lift == 0.5
    assert result.table.verdict.tolist() == ["control", verdict]
    assert ("or 17%" in result.answer) == (verdict == "confirmed")


def test_those_intervals_cover_every_gain():
    noise, analyses = stats.norm.ppf(np.arange(0.5, 200) / 200), {}
    for truth in (-2, 0, 0.5, 4):
        rows = (
            lb.analyze(pages(0, truth + own), question=Improves("A", 1)).table.iloc[1]
            for own in noise[[9, 10, 189, 190]]
        )
        analyses[truth] = [row.low < truth <= row.high for row in rows]
    # Each truth is missed on one side only, in the outer 5% there.
    assert analyses[-2] == analyses[0] == [True, True, True, False]
    assert analyses[0.5] == analyses[4] == [False, True, True, True]


def test_a_lift_is_given_as_a_percentage_too():
    plan = lb.plan(pages(0, 1), question=Improves("A", "5%"))
    assert plan.question == Improves("A", 0.5)
    assert "by 0.5 (5% of its 10), with a power of at least 80%" in plan.answer


@pytest.mark.parametrize("question", [BeatsControl("A", 4), Threshold(10, 4)])
def test_what_lies_within_eps_is_too_close_to_call(question):
    result = lb.analyze(pages(0, 0.2, 9), question=question)
    assert 1 in result.confirmed
    assert result.table.verdict[1] == "confirmed"
    assert "too close to call" in result.answer
    assert [line.split()[-1] for line in str(result).splitlines() if line.startswith("page=B")] == [
        "call"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"question": Improves(0, 1), "power": 0.04}, "not above the rate of false wins"),
        ({"eps": 1, "power": 0.8}, "is for question=Improves"),
        ({"question": Improves(0, 1), "budget": 50}, "exactly one of a lift"),
        ({"question": Improves(0, "5%")}, "needs the control's mean"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        lb.plan(TWO, **options)


def test_a_best_guess_is_no_test():
    with pytest.raises(ValueError, match="selects only what is shown to win"):
        lb.run(lb.instances.standard_basis([0, 1]), alg.TrackBudget(50, question=Improves(0, 1)))


def test_a_screen_drops_only_what_falls_short_of_the_lift_and_keeps_the_bars():
    """It has a fifth of the 20% of misses, shared among three variants. Each error is 1."""
    short = 0.5 - stats.norm.isf(0.99 * 0.04 / 3)
    plan = lb.plan(pages(0, short + 0.01, short - 0.01, 9), question=Improves(0, 0.5), screen=True)
    assert plan.contenders.tolist() == [1, 3]  # a pilot makes no winner
    assert plan.boundaries.standard_errors[0] == pytest.approx(stats.norm.isf(0.05 / 3))
    assert plan.confidence_after_analysis == 0.9

    # A variant with the lift is kept unless its pilot is that short, whatever becomes of the rest.
    runs, rng = plan.allocation[[0, 1, 3]], np.random.default_rng(0)
    leads = np.diff(rng.normal(size=(PATHS, 3))[:, [1, 0, 2]] / np.sqrt(runs[[1, 0, 2]])) * [-1, 1]
    bars = plan.boundaries.standard_errors[0] * np.sqrt(1 / runs[0] + 1 / runs[1:])
    assert (leads >= bars).any(axis=1).mean() < 0.05 * 2 / 3
    is_kept = 0.5 + rng.normal(size=PATHS) > short
    assert 0.8 < np.mean(is_kept & (0.5 + leads[:, 0] >= bars[0])) < 0.85
    assert not lb.plan(pages(0, -9), question=Improves(0, 1), screen=True).guaranteed_budget

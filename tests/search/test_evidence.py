"""The fit and the tests behind `find_best`, against dense algebra, integrals and simulation."""

import itertools

import numpy as np
import pytest
from scipy import integrate, stats

import linbai as lb
from linbai.algorithms.ours import paired_test
from linbai.algorithms.ours.paired_race import open_margins
from linbai.models import Runs
from linbai.models.setting_scores import SettingScores
from linbai.questions import Best, Improves, Threshold, Top


def as_runs(table):
    arms, items = np.nonzero(~np.isnan(table))
    return Runs(arms, np.ones_like(arms), table[arms, items], items=items)


def test_items_are_set_aside_as_by_generalised_least_squares():
    rng = np.random.default_rng(0)
    table = np.arange(6)[:, None] + rng.normal(0, 3, 300) + rng.normal(size=(6, 300))
    runs = as_runs(np.where(rng.random(table.shape) < 0.4, table, np.nan))
    found = SettingScores.of(runs)
    assert found.item_ratio == pytest.approx(9, rel=0.35)  # about three standard errors
    rows = np.eye(6)[runs.indices]
    covariance = np.eye(len(rows)) + found.item_ratio * (runs.items[:, None] == runs.items)
    weighed = np.linalg.solve(covariance, rows).T
    errors = np.linalg.inv(weighed @ rows)
    assert found.centre + found.unit * found.means == pytest.approx(errors @ weighed @ runs.sums)
    assert found.errors == pytest.approx(errors)


def test_the_t_ratio_is_a_mixture_of_noncentral_t_densities():
    values = np.array([0.3, 1.2, -0.4, 0.9, 0.8, 0.1])
    t, n = stats.ttest_1samp(values, 0).statistic, len(values)

    def mixed(precision):
        def density(effect):
            return stats.nct.pdf(t, n - 1, effect * n**0.5) * stats.norm.pdf(effect, 0, sd)

        sd = precision**-0.5
        return integrate.quad(density, -min(8 * sd, 3), min(8 * sd, 5))[0] / stats.t.pdf(t, n - 1)

    expected = np.mean([mixed(precision) for precision in paired_test._PRECISIONS])
    found = paired_test.log_t_ratio(values[None], np.array([n]))
    assert np.exp(found) == pytest.approx([expected], rel=1e-4)


def test_bets_on_a_fair_coin_keep_their_mean_of_one():
    flips = np.array(list(itertools.product([-1.0, 1.0], repeat=10)))
    assert np.exp(paired_test.log_wealth(flips)).mean() == pytest.approx(1)


def normal_scores(rng):
    """Setting 0 is best by a hair over eps, and is the noisiest."""
    sds = np.r_[3, np.ones(7)][:, None]
    return np.eye(8, 1) * 0.21 + rng.normal(0, 50, 200) + sds * rng.normal(size=(8, 200))


def rare_wins(rng):
    """It agrees with the rest on most items, so early differences are often all 0."""
    table = np.tile(rng.random(200) < 0.5, (8, 1)) * 1.0
    table[0, rng.random(200) < 0.11] = 1
    return table


@pytest.mark.parametrize(("world", "eps"), [(normal_scores, 0.2), (rare_wins, 0.05)])
def test_a_wrong_answer_is_seldom_shown_at_any_look(world, eps):
    """Any rival's margin over setting 0 is false. A t test at each look proves one too often."""
    rng, delta, rivals = np.random.default_rng(0), 0.1, np.arange(1, 8)
    false = paired_test.PairedMargins(rivals, 0 * rivals, np.full(7, eps))
    errors = naive = 0
    for _ in range(trials := 150):
        table, looks = world(rng), (10, 14, 20, 30, 50, 80, 130, 200)
        errors += any(
            0 in paired_test.evidence_lacking(false, as_runs(table[:, :n]), 8, delta / 7)
            for n in looks
        )
        leads = [table[1:, :n] - table[0, :n] + eps for n in looks]
        naive += any(
            (own.mean(1) > stats.norm.isf(delta / 7) * own.std(1) / own.shape[1] ** 0.5).any()
            for own in leads
        )
    assert errors <= delta * trials < naive


def test_delta_is_shared_among_the_ways_to_err():
    """With a stake s, n straight wins multiply the wealth by (1 + s)ⁿ."""
    for n in range(10, 20):
        wealth = np.mean((1 + paired_test._STAKES) ** n)
        runs = as_runs(np.eye(30, 1) * np.ones(n))
        is_shown = not open_margins(Best(), (0,), runs, 30, 0.01).ahead.size
        assert is_shown == (wealth >= 29 / 0.01)
    assert is_shown


def test_a_bet_can_lose_all_that_a_lead_with_a_handicap_can():
    """The lead averages 0.4, so it is not 0.5. Losses of 1.5 that were cut to 1 would show it."""
    wins = np.resize([1.0] * 7 + [0] * 3, 5000)
    runs = as_runs(np.array([wins, 1 - wins]))
    margins = paired_test.PairedMargins(np.zeros(2, int), np.ones(2, int), np.array([-0.5, -0.3]))
    assert paired_test.evidence_lacking(margins, runs, 2, 0.05).tolist() == [1, 0]


def test_delta_is_shared_among_the_outcomes_too():
    """Setting 1 wins on every item. It is always safe, which is a gain of 0.5 on each."""

    def evaluate(setting, item):
        return {"y": setting["a"], "safe": 1}

    def is_shown(n):
        options = {"confidence": 0.99, "items": range(n), "require": "safe >= 0.5"}
        return lb.find_best(evaluate, {"a": [0, 1]}, goal="max", rng=0, **options).promise_met

    wealth = np.mean((1 + paired_test._STAKES[:, None] / 2) ** np.arange(40), axis=0)
    least = int(np.argmax(wealth >= 2 * 2 / 0.01))  # two outcomes, and two settings
    assert [is_shown(least - 1), is_shown(least)] == [False, True]


@pytest.mark.parametrize(
    ("question", "require", "expected"),
    [
        (Best(), "ms <= -5", ()),
        (Top(2), "ms <= 2.5", (2, 1)),
        (Top(3), "0.5 <= ms <= 2.5", (2, 1)),
        (Threshold(1.5), "ms <= 2.5", (2,)),
        (Improves(0, 0.5), "ms <= control + 2.5", (2, 1)),
    ],
    ids=str,
)
def test_any_question_on_items_keeps_to_its_limits(question, require, expected):
    rng = np.random.default_rng(0)

    def evaluate(setting, item):
        return dict(
            zip(["y", "ms"], rng.normal(setting["a"] + np.sin(item) / 9, 0.3, 2), strict=True)
        )

    options = {"confidence": 0.95, "items": range(300), "question": question, "require": require}
    status = lb.find_best(evaluate, {"a": range(4)}, goal="max", rng=0, **options)
    assert (status.selected, status.promise_met) == (expected, True)


@pytest.mark.slow
@pytest.mark.parametrize("items", [None, range(400)])
def test_a_confidence_holds_where_the_formula_is_wrong(items):
    """One setting at random is raised to the top. A rule that leans on the formula misses it."""
    rng, wrong = np.random.default_rng(0), 0
    levels, effects = (
        {"x": list("abcde"), "y": list("abcd"), "z": list("abc")},
        rng.normal(0, 9, 400),
    )
    arms = {own: at for at, own in enumerate(itertools.product(*levels.values()))}
    means = np.zeros(len(arms))

    def evaluate(setting, item=None):
        shared = 0 if item is None else effects[item]
        return means[arms[tuple(setting.values())]] + shared + rng.normal()

    for seed in range(trials := 8):
        means[:] = sum(rng.normal(size=shape) for shape in [(5, 1, 1), (4, 1), 3]).ravel()
        means[best := rng.integers(len(arms))] = means.max() + 0.7
        status = lb.find_best(evaluate, levels, goal="max", eps=0.5, items=items, rng=seed)
        assert status.promise_met
        wrong += status.recommendation != best
    assert wrong <= stats.binom.isf(0.01, trials, 0.05)

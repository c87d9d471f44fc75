"""Live experiments and searches with limits on other outcomes, and tests for a win."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import linbai as lb
from linbai import algorithms as alg
from linbai.models import Runs
from linbai.questions import BeatsControl, Improves, Top

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

# D is best but fails the limit, C is the answer, and A is plainly worse.
YIELD, IMPURITY = np.array([0, 4, 5, 9.0]), np.array([0, 0, 1, 2.6])
KNOWN = {"y": 1, "imp": 1}


def study(**options):
    table = pd.DataFrame({"s": list("ABCD"), "y": np.nan, "imp": np.nan})
    options = {"require": "imp <= 2", "require_eps": 0.2, "noise_sd": KNOWN} | options
    return lb.from_table(table, "y ~ s", goal="max", **options)


def finished(experiment, y=YIELD, imp=IMPURITY, seed=0, sd=1, correlation=0.8):
    rng = np.random.default_rng(seed)
    while len(runs := experiment.ask()):
        noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], len(runs))
        frame = pd.DataFrame(
            {"y": y[runs.arm] + noise[:, 0], "imp": imp[runs.arm] + sd * noise[:, 1]}
        )
        experiment.tell(runs.index, frame)
    return lb.Experiment.open(experiment.path).status()


@pytest.fixture
def start(tmp_path):
    paths = (tmp_path / f"{at}.jsonl" for at in range(1000))
    return lambda own, method, **options: lb.Experiment.create(
        next(paths), own, method, rng=0, **options
    )


@pytest.mark.parametrize(
    "method",
    [
        alg.TrackConfidence(0.05, eps=0.2),
        alg.TrackBudget(300),
        alg.Hierarchical(100, batch_size=10),
    ],
    ids=repr,
)
def test_runs_go_where_the_limit_or_the_lead_is_in_doubt(start, method):
    status = finished(experiment := start(study(), method))
    assert status.setting == {"s": "C"}
    runs = experiment.observations()
    assert runs[["y", "imp"]].notna().all(axis=None)
    assert (runs.s == "A").sum() < min((runs.s == "D").sum(), (runs.s == "B").sum())
    assert status.budget_left in (0, None)
    assert "imp estimate" in experiment.analyze().table


def test_no_setting_may_meet_the_limit(start):
    status = finished(start(study(), alg.TrackConfidence(0.05, eps=0.2)), imp=IMPURITY + 3)
    assert (status.setting, status.selected, status.promise_met) == (None, (), True)
    assert "no setting" in status.reason


def at_one_look(problem, batches, delta):
    """A broken rule: each setting's own interval, as if there were no others and no other looks."""
    counts, sums = Runs.of(*batches).totals(problem.n_arms)
    means, reach = sums / counts, stats.norm.isf(delta) / np.sqrt(counts)
    leads, reaches = (
        means[:, None] - means,
        np.hypot(reach[:, None], reach) * (1 - np.eye(len(means))),
    )
    return SimpleNamespace(
        noise_bound=1,
        listed=lambda rows: (means - reach, means + reach),
        all_leads=lambda: [(np.arange(len(means)), leads - reaches, leads + reaches)],
    )


@pytest.mark.slow
def test_a_search_seldom_picks_a_setting_that_is_just_past_its_limit(start, monkeypatch):
    """All eight are, so any pick is wrong. Each look gives each a chance to seem inside."""
    table = pd.DataFrame({"s": list("ABCDEFGH"), "y": np.nan, "imp": np.nan})
    options = {"require": "imp <= 2", "require_eps": 0.5, "noise_sd": KNOWN}
    own, delta, trials = lb.from_table(table, "y ~ s", goal="max", **options), 0.2, 15

    def errors():
        method, truth = alg.TrackConfidence(delta, eps=9), (np.zeros(8), np.full(8, 2.501))
        return sum(bool(finished(start(own, method), *truth, at).selected) for at in range(trials))

    sound = errors()
    monkeypatch.setattr("linbai.live.analysis.AnytimeIntervals", at_one_look)
    assert sound <= delta * trials < errors()


@pytest.mark.parametrize(
    ("method", "imp", "expected"),
    [
        (alg.TrackConfidence(0.05, question=Top(2, 0.2)), IMPURITY, (2, 1)),
        (alg.TrackConfidence(0.05, question=Top(3, 0.2)), np.array([3, 3, 1, 1.0]), (3, 2)),
        (alg.TrackBudget(300, question=Top(2)), IMPURITY, (2, 1)),
        (1, IMPURITY, (2, 1)),
        (3, np.array([3, 3, 1, 3.0]), (2,)),
    ],
    ids=repr,
)
def test_the_top_few_are_among_those_that_meet_the_limits(start, method, imp, expected):
    if isinstance(method, int):
        method = lb.plan(study(), question=Top(2, 0.5), looks=method, rng=0)
    status = finished(start(study(), method), imp=imp)
    assert status.selected == expected
    assert status.promise_met is not False


@pytest.mark.parametrize(
    "kind", [partial(alg.TrackConfidence, 0.05), partial(alg.TrackBudget, 160)], ids=["δ", "budget"]
)
@pytest.mark.parametrize("size", [None, 8])
def test_a_shift_in_each_batch_changes_nothing_against_a_control(start, kind, size):
    own = study(require="imp <= control + 1.5", require_eps=0.4)
    method = kind(question=BeatsControl("A", 0.5), batch_effects=True, batch_size=size)
    experiment, rng = start(own, method), np.random.default_rng(0)
    while len(runs := experiment.ask()):
        assert runs.block.nunique() == 1
        shifts, noise = rng.normal(0, 1000, 2), rng.normal(size=(2, len(runs)))
        y, imp = np.array([YIELD, IMPURITY])[:, runs.arm] + shifts[:, None] + noise
        experiment.tell(runs.index, {"y": y, "imp": imp})
    assert experiment.status().selected == (2, 1)
    fit = smf.ols("imp ~ s + C(batch)", experiment.observations()).fit()
    found = experiment.analyze().table["imp estimate"]
    assert list(found[1:] - found[0]) == pytest.approx(list(fit.params.filter(like="s[")))


def test_small_batches_still_show_an_unknown_noise(start):
    own, truth = study(noise_sd=None, require_eps=2), (30 * YIELD, np.array([-30, -30, -30, 30]))
    experiment = start(own, alg.TrackConfidence(0.05, eps=1, batch_size=2))
    rng = np.random.default_rng(0)
    for _ in range(40):
        if len(runs := experiment.ask()):
            y, imp = rng.normal(np.array(truth)[:, runs.arm])
            experiment.tell(runs.index, {"y": y, "imp": imp})
    assert (experiment.done, experiment.recommendation) == (True, 2)
    with pytest.raises(ValueError, match="one run shows none"):
        start(own, alg.TrackConfidence(0.05, batch_size=1))


def test_a_shift_in_each_batch_hides_a_limit_against_a_number(start):
    with pytest.raises(ValueError, match="each batch may shift imp by any amount"):
        start(study(), alg.TrackBudget(100, batch_effects=True))


@pytest.mark.slow
@pytest.mark.parametrize("looks", [1, 3])
def test_a_plan_is_right_as_often_as_it_says(start, looks):
    """D is just too far past the limit, and A and B just too far behind C, which is just safe."""
    plan = lb.plan(own := study(require_eps=0.5), eps=0.5, confidence=0.7, looks=looks, rng=0)
    y, imp = np.array([0, 0, 0.501, 9]), np.array([-9, -9, 1.499, 2.501])
    picks = [
        finished(start(own, plan), y, imp, seed, correlation=-0.9).recommendation
        for seed in range(60)
    ]
    assert 0 < 60 - picks.count(2) < 0.3 * 60


def test_a_plan_stops_early_only_when_its_limit_is_clear(start):
    plan = lb.plan(own := study(), eps=1, looks=5, rng=0)
    assert finished(start(own, plan), imp=np.array([0, 0, 0, 9.0])).batches == 1
    assert finished(start(own, plan), imp=np.array([0, 0, 2, 2.0])).batches > 2


def test_a_plan_checks_each_outcomes_noise(start):
    plan = lb.plan(own := study(), eps=1, rng=0)
    status = finished(experiment := start(own, plan), sd=3)
    assert status.promise_met is False
    assert "imp <= 2 is settled only to within" in status.reason
    experiment.raise_budget(plan.guaranteed_budget + status.runs_to_finish)
    assert finished(experiment, sd=3, seed=1).promise_met


def test_a_sheet_carries_every_outcome(start):
    experiment = start(study(), alg.TrackBudget(120))
    sheet = experiment.sheet()
    assert list(sheet)[-2:] == experiment.outcomes == ["y", "imp"]
    filled = sheet.assign(y=sheet.run / 2, imp=(sheet.run / 4).astype(object))
    with pytest.raises(ValueError, match="this run has no imp"):
        experiment.record(filled.assign(imp=filled.imp.mask(filled.run == 2)))
    with pytest.raises(ValueError, match="a column for each"):
        experiment.tell(sheet.run, filled.y)
    assert experiment.record(filled.assign(imp=filled.imp.mask(filled.run == 2, "failed"))) == len(
        sheet
    )
    experiment.correct([1], {"y": [0.5], "imp": [7]})
    runs = lb.Experiment.open(experiment.path).observations()
    assert runs.imp[:3].tolist() == pytest.approx([7, np.nan, 0.75], nan_ok=True)
    assert runs.state[:3].tolist() == ["done", "failed", "done"]


def test_an_excluded_setting_is_no_answer(start):
    experiment = start(study(), alg.TrackBudget(200))
    runs = experiment.ask()
    experiment.tell(
        runs.index,
        {"y": YIELD[runs.arm] + np.sin(runs.index), "imp": IMPURITY[runs.arm] + np.cos(runs.index)},
    )
    experiment.exclude("s=C")
    assert finished(experiment).setting == {"s": "B"}
    assert (experiment.observations().query("batch > 1").s != "C").all()
    assert experiment.analyze().table.verdict[2] == "excluded"


@pytest.mark.parametrize(
    "kind", [partial(alg.TrackConfidence, 0.05), partial(alg.TrackBudget, 99)], ids=["δ", "budget"]
)
def test_the_last_settings_left_must_still_meet_the_limit(start, kind):
    experiment = start(study(), kind(question=Top(2, 0.2)))
    experiment.exclude(["s=A", "s=B"])
    status = finished(experiment)
    assert status.selected == (2,)
    assert status.promise_met or status.budget_left == 0


def test_what_would_ignore_a_limit_is_refused(start):
    with pytest.raises(ValueError, match="would ignore require"):
        start(study(), alg.RAGE(0.05))
    with pytest.raises(ValueError, match="made for other limits"):
        start(study(require="imp <= 3"), lb.plan(study(), eps=1))


def shop(**options):
    pilot = pd.DataFrame({"page": list("ABC"), "orders": 300, "refunds": 40, "visitors": 10_000})
    return lb.from_table(
        pilot, "orders ~ page", goal="max", family="binomial", out_of="visitors", **options
    )


def served(experiment, orders, refunds=None, seed=0):
    rng = np.random.default_rng(seed)
    while len(rows := experiment.ask()):
        rates = {"orders": orders} | ({"refunds": refunds} if refunds else {})
        counts = {
            name: rng.binomial(rows.trials, np.array(own)[rows.arm]) for name, own in rates.items()
        }
        experiment.tell(rows.index, counts if refunds else counts["orders"])
    return experiment.status()


@pytest.mark.parametrize("is_planned", [True, False])
def test_a_winner_with_more_refunds_is_not_shipped(start, is_planned):
    own, question = (
        shop(require="refunds <= control + 0.002", require_eps=0.001),
        Improves("A", 0.005),
    )
    method = (
        lb.plan(own, question=question, looks=3, rng=0)
        if is_planned
        else alg.TrackConfidence(0.05, question=question)
    )
    status = served(start(own, method), [0.03, 0.045, 0.04], [0.004, 0.01, 0.0045])
    assert status.selected == (2,)


@pytest.mark.slow
def test_equal_pages_are_seldom_selected(start):
    plan = lb.plan(own := shop(), question=Improves("A", "10%"), looks=4, rng=0)
    ends = [served(start(own, plan), [0.03] * 3, seed=seed) for seed in range(30)]
    assert sum(bool(own.selected) for own in ends) <= 4
    assert "Selected: none" in str(next(own for own in ends if not own.selected))


def test_more_noise_costs_power_and_not_false_wins(start):
    plan = lb.plan(own := shop(), question=Improves("A", "10%"), rng=0)
    status = served(start(own, plan), [0.3] * 3)
    assert (status.promise_met, status.runs_to_finish) == (False, None)
    assert status.eps_reached > 2 * 0.003
    assert "The rate of false wins stands" in status.reason


def test_equal_pages_are_too_close_to_call(start):
    plan = lb.plan(own := shop(), question=BeatsControl("A", 0.003), rng=0)
    status = served(start(own, plan), [0.03, 0.031, 0.031])
    assert status.selected
    assert "Selected: none" in str(status)
    assert "Too close to call: page=B; page=C" in str(status)


@pytest.mark.parametrize(
    "options",
    [
        stop | items
        for stop in ({"budget": 200}, {"confidence": 0.9, "eps": 0.3})
        for items in ({}, {"items": range(80)})
    ],
    ids=str,
)
def test_find_best_keeps_to_a_limit(options):
    rng, calls = np.random.default_rng(0), []

    def evaluate(setting, *item):
        calls.append((at := "ABCD".index(setting["s"]), *item))
        shift = np.sin(sum(item))
        return {"y": YIELD[at] + shift + rng.normal() / 2, "imp": IMPURITY[at] + rng.normal() / 2}

    status = lb.find_best(
        evaluate, {"s": list("ABCD")}, goal="max", require="imp <= 2", rng=0, **options
    )
    assert status.setting == {"s": "C"}
    assert status.promise_met is (None if "budget" in options else True)
    assert len(calls) <= options.get("budget", np.inf)
    assert "items" not in options or len(set(calls)) == len(calls)


def test_a_win_is_judged_by_the_noise_seen_whatever_the_misfit(start):
    own = lb.from_table({"s": ["A", "B"]}, "~ s", goal="max", noise_sd=1, misfit="none")
    experiment = start(own, lb.plan(own, question=Improves("A", 1)))
    runs = experiment.ask()
    noise = pd.Series(4 * np.sin(runs.index), runs.index)
    experiment.tell(runs.index, 0.7 * runs.arm + noise - noise.groupby(runs.arm).transform("mean"))
    assert (experiment.status().selected, experiment.status().promise_met) == ((), False)


@pytest.mark.parametrize("items", [None, range(500)])
def test_a_limited_outcome_may_have_no_noise(items):
    rng = np.random.default_rng(0)

    def evaluate(setting, *item):
        return {"score": setting["layers"] + rng.normal(), "size": 100.0 * setting["layers"]}

    options = {
        "confidence": 0.95,
        "eps": 0.3,
        "budget": 3000,
        "require": "size <= 300",
        "items": items,
    }
    status = lb.find_best(evaluate, {"layers": [1, 2, 3, 4, 5]}, goal="max", rng=0, **options)
    assert (status.setting, status.promise_met) == ({"layers": 3}, True)
    assert status.results < 1000

"""`find_best` as its user meets it: arguments, items, costs, journals and failures."""

import itertools
import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import linbai as lb
from linbai.algorithms.ours import paired_test
from linbai.questions import BeatsControl, Threshold, Top

LEVELS = {"model": ["large", "small"], "shots": [0, 2, 8]}
# The best is where both main effects are worst.
MEANS = {("large", 0): 0, ("large", 2): 6, ("large", 8): 7}
MEANS |= {("small", 0): 8, ("small", 2): 2, ("small", 8): 1}
BEST = {"model": "small", "shots": 0}


class Scorer:
    """Its noise depends only on the setting and the item, or on how often that setting was run."""

    def __init__(self, fault=lambda count, setting: None):
        self.calls, self.finished, self.fault, self.lock = [], [], fault, threading.Lock()

    def __call__(self, setting, item=None):
        key = setting["model"], setting["shots"]
        with self.lock:
            draw = self.calls.count((key, None)) if item is None else item
            self.calls.append((key, item))
            count = len(self.calls)
        self.fault(count, setting)
        self.finished.append((key, item))
        noise = np.random.default_rng([list(MEANS).index(key), draw]).normal(0, 0.3)
        return MEANS[key] + noise + (0 if item is None else 1000 * np.sin(item))


def search(evaluate, **given):
    return lb.find_best(evaluate, LEVELS, **{"goal": "max", "rng": 0} | given)


@pytest.mark.parametrize("items", [None, range(100)])
@pytest.mark.parametrize("stop", [{"budget": 60}, {"confidence": 0.95, "eps": 0.2}], ids=str)
def test_it_finds_the_best_that_the_formula_hides(stop, items):
    status = search(scorer := Scorer(), items=items, **stop)
    assert (status.setting, status.done, status.results) == (BEST, True, len(scorer.calls))
    assert status.promise_met is (None if "budget" in stop else True)
    assert status.results == stop.get("budget", status.results)
    assert "linbai" not in str(status)  # no command names a journal that is gone


@pytest.mark.parametrize("stop", [{"budget": 90}, {"eps": 0.2}], ids=str)
@pytest.mark.parametrize(
    ("question", "goal", "expected"),
    [
        (None, "min", {0}),
        (Top(2), "max", {2, 3}),
        (Threshold(4), "max", {1, 2, 3}),
        (Threshold(1.5), "min", {0, 5}),
        (BeatsControl("large, 2"), "max", {2, 3}),
    ],
    ids=repr,
)
def test_other_questions_on_items(question, goal, expected, stop, tmp_path):
    def evaluate(setting, item):
        return scorer(setting, item) - 999.9 * np.sin(item)

    scorer, path = Scorer(), tmp_path / "a.jsonl"
    status = search(evaluate, goal=goal, question=question, items=range(99), journal=path, **stop)
    assert set(status.selected) == expected
    assert expected <= set(lb.Experiment.open(path).analyze().contenders)


def test_no_pair_is_paid_for_twice_and_the_items_can_run_out(tmp_path):
    status = search(scorer := Scorer(), items=range(7), budget=1000, journal=tmp_path / "a.jsonl")
    assert sorted(scorer.calls) == list(itertools.product(MEANS, range(7)))
    assert "every setting has been scored on every item" in status.reason
    runs = lb.Experiment.open(tmp_path / "a.jsonl").observations()
    assert (
        list(zip(zip(runs.model, runs.shots, strict=True), runs.item, strict=True)) == scorer.calls
    )


def test_a_confidence_that_is_not_reached_is_not_claimed(tmp_path):
    few = search(Scorer(), items=range(7), eps=0.2)
    assert (few.promise_met, few.results, few.setting) == (False, 42, BEST)
    given = {"items": range(99), "confidence": 0.95, "eps": 0.2, "journal": tmp_path / "a.jsonl"}
    capped = search(scorer := Scorer(), budget=25, **given)
    assert (capped.promise_met, len(scorer.calls)) == (False, 25)
    assert search(scorer, budget=999, **given).promise_met
    assert max(Counter(scorer.calls).values()) == 1


def test_evaluate_gets_the_users_own_values():
    long = "Think step by step.\n" * 5
    levels = {"prompt": [long + "A", long + "a", ""], "depth": [None, 3], "link": [abs, np.exp]}
    seen = []

    def evaluate(setting):
        seen.append(setting)
        score = (setting["prompt"] == long + "a") + (setting["depth"] is None)
        return {"ms": -score, "the score": score + setting["link"](0)}

    status = lb.find_best(evaluate, levels, "`the score` ~ .", goal="max", budget=40, rng=0)
    assert status.setting == {"prompt": long + "a", "depth": None, "link": np.exp}
    assert {type(setting["depth"]) for setting in seen} == {int, type(None)}


@pytest.mark.parametrize("items", [None, range(500)])
def test_with_costs_the_budget_is_money(items):
    table = pd.DataFrame(list(MEANS), columns=list(LEVELS)).assign(usd=[0.7] * 3 + [0.1] * 3)
    status = lb.find_best(
        scorer := Scorer(), table, goal="max", cost="usd", budget=20.5, items=items, rng=0
    )
    paid = sum(0.7 if model == "large" else 0.1 for (model, _), _ in scorer.calls)
    assert 20.4 < paid <= 20.5 + 1e-9
    assert (status.setting, status.cost, status.budget_left) == (BEST, pytest.approx(paid), 0)


def test_two_tied_settings_get_runs_by_the_root_of_their_cost():
    """The variance of their difference is then least for the money: 1 to 4 here."""
    rng, calls = np.random.default_rng(0), Counter()

    def evaluate(setting):
        calls[setting["a"]] += 1
        return rng.normal()

    lb.find_best(evaluate, {"a": ["x", "y"]}, goal="max", cost=[1, 16], budget=4000, rng=0)
    assert calls["x"] / calls["y"] == pytest.approx(4, rel=0.25)


def test_a_confidence_on_items_buys_few_dear_items_that_it_does_not_need():
    """A setting that loses by 0.1 on every item is out once its bets have gained enough."""
    wealth = np.mean((1 + 0.1 * paired_test._STAKES[:, None]) ** np.arange(200), axis=0)
    needed, calls = np.argmax(wealth >= 2 / 0.05), Counter()

    def evaluate(setting, item):
        calls[setting["a"]] += 1
        return 0.1 * (setting["a"] == "best")

    levels = pd.DataFrame({"a": ["best", "cheap", "dear"]})
    lb.find_best(evaluate, levels, goal="max", confidence=0.95, items=range(200), cost=[1, 1, 50])
    assert needed <= calls["dear"] <= np.ceil(1.04 * needed) < calls["cheap"]


def test_a_cold_start_needs_fewer_calls_than_settings():
    def evaluate(setting):
        return (setting["x"] - 6) ** 2 + (setting["y"] - 2) ** 2

    status = lb.find_best(evaluate, {"x": range(10), "y": range(10)}, goal="min", budget=25, rng=0)
    assert (evaluate(status.setting), status.results) == (0, 25)


def test_calls_overlap_and_the_answer_does_not_depend_on_it():
    meeting = threading.Barrier(3, timeout=20)
    together = Scorer(lambda count, _: count <= 3 and meeting.wait())
    alone, both = Scorer(), {"items": range(50), "budget": 60}
    assert search(together, n_jobs=3, **both).standings.equals(search(alone, **both).standings)
    assert sorted(together.finished) == sorted(alone.finished)


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("stop", [{"budget": 90}, {"eps": 0.2}], ids=str)
def test_an_interrupted_search_loses_no_finished_call(tmp_path, n_jobs, stop):
    def interrupt(count, _):
        if count == 23:
            raise KeyboardInterrupt

    given = {"items": range(50), "n_jobs": n_jobs, **stop}
    with pytest.raises(KeyboardInterrupt):
        search(first := Scorer(interrupt), journal=(path := tmp_path / "a.jsonl"), **given)
    assert lb.Experiment.open(path).status().results == len(first.finished) >= 22
    status = search(second := Scorer(), journal=path, rng=5, **given)
    assert status.standings.equals(search(whole := Scorer(), **given).standings)
    assert sorted(first.finished + second.finished) == sorted(whole.finished)
    assert search(third := Scorer(), journal=path, **given).setting == BEST
    assert third.calls == []


def test_with_a_family_each_call_is_saved_by_itself(tmp_path):
    rng, calls = np.random.default_rng(0), itertools.count(1)

    def evaluate(setting):
        if next(calls) == 8:
            raise KeyboardInterrupt
        return rng.random() < (0.9 if setting == BEST else 0.2)

    given = {"family": "binomial", "eps": 0.2, "journal": tmp_path / "a.jsonl"}
    with pytest.raises(KeyboardInterrupt):
        search(evaluate, **given)
    assert lb.Experiment.open(given["journal"]).status().results == 7
    status = search(evaluate, **given)
    assert (status.setting, status.results) == (BEST, next(calls) - 2)


def failing(when):
    def fault(count, setting):
        if when(count, setting):
            raise TimeoutError("no reply")

    return Scorer(fault)


def test_an_exception_is_a_failed_run():
    status = search(scorer := failing(lambda count, _: count % 5 == 0), items=range(50), budget=80)
    assert (status.setting, status.failed, status.results) == (BEST, 16, 64)
    assert len(set(scorer.calls)) == 80
    assert "TimeoutError: no reply" in " ".join(str(status).split())


@pytest.mark.parametrize(("budget", "works_for", "calls"), [(99, 0, 10), (99, 20, 30), (4, 0, 4)])
def test_repeated_failures_stop_it_with_the_cause(tmp_path, budget, works_for, calls):
    scorer, path = failing(lambda count, _: count > works_for), tmp_path / "a.jsonl"
    with pytest.raises(RuntimeError, match="TimeoutError: no reply") as raised:
        search(scorer, budget=budget, journal=path)
    assert (type(raised.value.__cause__), len(scorer.calls)) == (TimeoutError, calls)
    if budget > calls:
        assert search(Scorer(), budget=budget, journal=path).setting == BEST


@pytest.mark.parametrize("items", [None, range(99)])
@pytest.mark.parametrize("stop", [{"budget": 300}, {"eps": 0.2}], ids=str)
@pytest.mark.filterwarnings("ignore:evaluate failed 5 times")
def test_a_setting_that_never_works_is_given_up(stop, items):
    status = search(failing(lambda _, setting: setting == BEST), items=items, **stop)
    assert status.setting == {"model": "large", "shots": 8}
    assert status.failed <= 10


@pytest.mark.parametrize("returned", [np.nan, np.inf, None, "0.5", [1, 2], {"score": np.nan}])
def test_a_result_that_is_no_number_stops_it_and_the_rest_are_saved(tmp_path, returned):
    calls, path = itertools.count(), tmp_path / "a.jsonl"
    with pytest.raises(ValueError, match=r"returned .* for model=\w+, shots=\d, and it must"):
        search(lambda _: returned if next(calls) == 4 else 1, budget=60, journal=path)
    assert lb.Experiment.open(path).status().results == 4


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"goal": "min"}, "goal"),
        ({"items": range(1, 10)}, "items"),
        ({"budget": 13}, "budget"),
        ({"settings": LEVELS | {"shots": [0, 2]}}, "settings"),
        ({"cost": [1] * 6, "formula": "~ model * shots"}, "formula, budget and cost"),
    ],
)
def test_a_journal_from_another_search_is_refused(tmp_path, change, named):
    given = {"settings": LEVELS, "goal": "max", "budget": 12, "items": range(9)}
    lb.find_best(Scorer(), journal=(path := tmp_path / "a.jsonl"), **given)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"another search, which differs in its {named}\\."):
        lb.find_best(Scorer(), journal=path, **given | change)
    assert path.read_bytes() == before


def test_an_experiments_journal_is_refused(tmp_path):
    study = lb.from_table(LEVELS, "~ .", goal="max")
    lb.Experiment.create(path := tmp_path / "a.jsonl", study, lb.algorithms.TrackBudget(20))
    with pytest.raises(ValueError, match="find_best did not start"):
        search(Scorer(), budget=20, journal=path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"budget": None}, "Say when to stop"),
        ({"items": range(5)}, r"called as evaluate\(setting, item\)"),
        ({"items": 5}, "items must list"),
        ({"formula": "~ model"}, "leaves out shots"),
        ({"formula": "c ~ ."}, r"outcomes \['a', 'b'\]"),
        ({"formula": "b ~ .", "family": "binomial"}, "must be 0 or 1"),
        ({"cost": [30] * 6}, "too little to compare"),
        ({"n_jobs": 0}, "n_jobs must"),
    ],
)
def test_bad_arguments_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        search(lambda setting: {"a": 1, "b": 0.5}, **{"budget": 20} | given)


def test_progress_is_shown_only_when_asked_for(capsys):
    search(Scorer(), budget=20)
    assert capsys.readouterr().err == ""
    search(Scorer(), budget=20, progress=True)
    assert capsys.readouterr().err.endswith("20 of 20 calls\n")


def test_scores_that_never_differ_do_not_run_for_ever():
    with pytest.raises(ValueError, match="returned 0 in all"):
        search(lambda setting: 0, eps=0.1)


def test_a_diverged_run_does_not_hide_small_differences():
    def loss(setting):
        key = setting["model"], setting["shots"]
        return 1e12 if key == ("large", 0) else -MEANS[key] / 1000

    assert search(loss, goal="min", budget=60).setting == BEST

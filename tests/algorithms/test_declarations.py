"""What algorithms declare, how their settings are saved, and whose fault a failure is."""

import dataclasses
import json

import numpy as np
import pytest
from lineup import BUILT_IN, LIVE_INSTANCE, finish

import linbai as lb
from linbai import algorithms as alg
from linbai.questions import Best
from linbai.support import codec

PROBLEM = lb.Problem(np.eye(2), noise_sd=3)
PROMISED_EPS = {
    "GEMSc": 1.5,
    "GEMSm": 3,
    "AdaptiveGEMS": 0,
    "AdaptiveGEMS-misspecified": 0,
    "RobustGEMS": 2,
    "RAGE": 0,
    "LinGapE": 0,
    "TrackConfidence": 0.5,
    **dict.fromkeys(["GreedyGLR", "LinGame", "LazyTrackAndStop", "FWS"], 0),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_only_the_methods_with_a_theorem_for_every_theta_promise(name):
    promise = BUILT_IN[name].promise(PROBLEM)
    found = promise and (promise.question, promise.delta, promise.noise_sd, promise.eventually)
    endless = name.startswith(("Adaptive", "Robust"))
    assert found == ((Best(PROMISED_EPS[name]), 0.05, 3, endless) if name in PROMISED_EPS else None)


def test_a_promise_names_its_assumptions():
    assert str(alg.LinGapE(0.1, eps=2).promise(PROBLEM)) == (
        "The answer is within 2 of the best with 90% confidence, if the model holds, the norm of θ "
        "is at most 30 and the noise sd is at most 3."
    )


@dataclasses.dataclass(frozen=True)
class Declared:
    """Its attributes have the protocol's names, and other meanings."""

    pulls: int = 10
    eps: float = 0.9  # a rate of exploration

    def conduct(self):
        return lb.Conduct(question=Best(0.1), budget=10)

    def promise(self, problem):
        return lb.Promise(Best(0.1), 0.2, noise_sd=problem.noise_sd, assumptions="the moon is full")

    def run(self, problem, context):
        yield lb.Batch([0, 1], self.pulls // 2)
        context.recommend(1)


def test_a_declaration_is_believed_over_attribute_names(tmp_path):
    instance = lb.instances.standard_basis([0.5, 0])
    assert not lb.run(instance, Declared()).correct
    with pytest.raises(ValueError, match="past its budget of 10"):
        lb.run(instance, Declared(12))
    experiment = lb.Experiment.create(tmp_path / "trial.jsonl", instance, Declared())
    assert experiment.status().budget_left == 10
    assert lb.Experiment.open(finish(experiment).path).status().reason == (
        "Stopped: the leader is shown to be within 0.1 of the best with 80% confidence, if the "
        "moon is full and the noise sd is at most 1."
    )


def test_a_subclass_written_for_attributes_is_read_through_them():
    @dataclasses.dataclass(frozen=True)
    class Tolerant(alg.Static):
        eps: float = 9.0
        never_stops = True

    assert (Tolerant(4).conduct().question, Tolerant(4).conduct().never_stops) == (Best(9), True)


@pytest.mark.parametrize(
    ("algorithm", "warns"),
    [
        (alg.TrackConfidence(0.05), False),
        (alg.TrackConfidence(0.05, learn_noise=False), True),
        (alg.RAGE(0.05), True),
        (Declared(), True),
        (alg.TrackBudget(20), False),
    ],
    ids=repr,
)
def test_a_promise_on_an_estimated_noise_warns_in_python(
    tmp_path, study, recwarn, algorithm, warns
):
    lb.Experiment.create(tmp_path / "known.jsonl", study.problem.with_noise_sd(1), algorithm)
    assert not recwarn.list
    lb.Experiment.create(tmp_path / "estimated.jsonl", study, algorithm)
    assert ["pilot's estimate" in str(caught.message) for caught in recwarn] == [True] * warns


def users_class(*later_fields, **attributes):
    def run(self, problem, context):
        yield lb.Batch([0, 1], self.budget // 2)
        context.recommend(int(getattr(self, "revision", 1) > 1))

    return dataclasses.make_dataclass(
        "Mine", [("budget", int), *later_fields], namespace={"run": run, **attributes}, frozen=True
    )


def reopen_checkpoint(folder, first, second):
    for algorithm in (first, second):
        path = folder / "sweep.jsonl"
        results = lb.simulate(LIVE_INSTANCE, {"it": algorithm}, trials=2, rng=0, checkpoint=path)
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    return int(results.recommended[0, 1])


def reopen_journal(folder, first, second):
    path = lb.Experiment.create(folder / "trial.jsonl", LIVE_INSTANCE, first, rng=0).path
    return finish(lb.Experiment.open(path, algorithm=second)).recommendation


BOTH_FILES = pytest.mark.parametrize("reopen", [reopen_checkpoint, reopen_journal])
WITH_PLATE = users_class(("plate", int, dataclasses.field(default=96)))


@BOTH_FILES
def test_a_new_setting_at_its_default_strands_nothing(tmp_path, reopen):
    assert reopen(tmp_path, users_class()(4), WITH_PLATE(4)) == 0


@BOTH_FILES
@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (users_class()(4), WITH_PLATE(4, 384), "plate had its default"),
        (WITH_PLATE(4), users_class()(4), "no longer has the setting plate"),
        (alg.Static(9), alg.Static(9, question=Best(1)), "question was None"),
        (alg.Static(9, question=Best(1)), alg.Static(9), "question was"),
    ],
)
def test_any_other_change_is_refused_by_name(tmp_path, reopen, first, second, cause):
    with pytest.raises(ValueError, match=cause):
        reopen(tmp_path, first, second)


REVISION_AS_FIELD = users_class(("revision", int, dataclasses.field(default=1)))
HOLDER = users_class(("held", object))


@pytest.mark.parametrize("hold", [lambda it: it, lambda it: HOLDER(9, {"a": [1, HOLDER(9, it)]})])
@pytest.mark.parametrize("revised", [users_class(revision=2), lambda n: REVISION_AS_FIELD(n, 2)])
def test_a_revision_changes_the_rule_but_not_the_settings(hold, revised):
    saved = json.loads(json.dumps(codec.encode(hold(users_class()(4)))))
    codec.check_same(saved, hold(revised(4)))
    assert codec.same_rule(saved, hold(users_class()(4)))
    assert not codec.same_rule(saved, hold(revised(4)))
    with pytest.raises(codec.MismatchError, match="budget was 4"):
        codec.check_same(saved, hold(revised(6)))


def test_settings_are_spelt_as_saved_files_spell_them():
    held = {True: np.array([np.inf, np.nan]), 2: (len, Best(1))}
    spelt = {
        "true": ["Infinity", "NaN"],
        "2": ["len", {"question": "Best", "settings": {"eps": 1}}],
    }
    assert codec.encode(HOLDER(4, held))["settings"]["held"] == spelt
    saved = {"name": "Mine", "revision": 1, "settings": {"budget": 4, "held": spelt, "revision": 1}}
    codec.check_same(saved, HOLDER(4, held))
    with pytest.raises(codec.MismatchError, match="held was"):
        codec.check_same(saved, HOLDER(4, held | {True: [np.inf, None]}))


def test_a_setting_is_saved_even_at_its_default_which_a_release_may_change():
    racers = {"plain": alg.Static(9), "asked": alg.Static(9, question=Best(0))}
    saved = json.loads(lb.simulate(LIVE_INSTANCE, racers, trials=1).settings)["algorithms"]
    assert saved["plain"]["settings"].keys() == {own.name for own in dataclasses.fields(alg.Static)}
    assert saved["asked"]["settings"]["question"] == {"question": "Best", "settings": {"eps": 0}}


@pytest.fixture
def broken_algebra(monkeypatch):
    def fail(*_, **__):
        raise np.linalg.LinAlgError("SVD did not converge")

    def start():
        for routine in ("svd", "qr", "lstsq", "norm"):
            monkeypatch.setattr(np.linalg, routine, fail)

    return start


@pytest.mark.slow
def test_a_numerical_failure_is_ours_at_every_door(tmp_path, pilot, study, broken_algebra, cli):
    dependent = lb.Instance([[1, 0, 1], [0, 1, 1], [1, 1, 2]], [1, 0.5, 0])
    journal = lb.Experiment.create(tmp_path / "trial.jsonl", dependent, alg.Static(9)).path
    plan = lb.plan(dependent, eps=1, rng=0)
    seen = lb.Observation([0], [1], [1.0])
    broken_algebra()
    for call in [
        lambda: lb.Problem(dependent.arms),
        lambda: lb.g_design(dependent.arms),
        lambda: lb.misspecification(study.instance, 1),
        lambda: lb.from_table(pilot, "y ~ dose", goal="max"),
        lambda: study.replay(),
        lambda: lb.plan(dependent, eps=1),
        lambda: plan.estimates,
        lambda: lb.fit(dependent.problem, seen),
        lambda: lb.simulate(dependent, {"it": alg.TrackBudget(21)}, trials=1),
        lambda: lb.Experiment.open(journal),
    ]:
        with pytest.raises(lb.NumericalError, match="our fault") as failure:
            call()
        assert not isinstance(failure.value, ValueError)
    result = cli("plan", "--example", "stackloss")
    assert (result.status, result.err.count("Error: "), "our fault" in result.err) == (3, 1, True)


def test_a_numerical_failure_in_a_users_code_stays_theirs():
    class Singular:
        def run(self, problem, context):
            yield lb.Batch([0], 1)
            np.linalg.inv(np.zeros((2, 2)))

    with pytest.raises(np.linalg.LinAlgError, match=r"your own code: Singular\.run"):
        lb.run(LIVE_INSTANCE, Singular())
    with pytest.raises(np.linalg.LinAlgError, match="your own code"):
        lb.run(LIVE_INSTANCE, alg.Static(9), rewards=lambda *_: np.linalg.inv(np.zeros((2, 2))))


def test_a_subclass_with_its_own_run_inherits_no_promise(tmp_path):
    class Hasty(alg.RAGE):
        def run(self, problem, context):
            yield lb.Batch(np.arange(4), 1)
            context.recommend(0)

        def conduct(self, unrelated):
            raise AssertionError

    experiment = lb.Experiment.create(tmp_path / "trial.jsonl", LIVE_INSTANCE, Hasty(0.01))
    assert finish(experiment).status().reason == "Stopped: the method has made its last round."


def test_gems_claims_nothing_on_stopping_since_it_may_have_given_up(tmp_path):
    gems = alg.GEMSc(0.05, rounds=20, selection_budget=30)
    experiment = lb.Experiment.create(tmp_path / "trial.jsonl", LIVE_INSTANCE, gems)
    assert finish(experiment).status().reason == "Stopped: the method has made its last round."


def test_a_wrapper_that_forwards_attributes_is_still_itself():
    @dataclasses.dataclass(frozen=True)
    class Forwarding:
        budget: int
        inner = alg.Static(9)

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def run(self, problem, context):
            yield from alg.Static(self.budget).run(problem, context)

    results = lb.sweep(LIVE_INSTANCE, {"it": Forwarding(20)}, budgets=[30, 300], trials=1)
    assert results.samples.values.ravel().tolist() == [30, 300]


def test_a_subclass_keeps_its_own_budget_and_settings():
    @dataclasses.dataclass(frozen=True)
    class Capped(alg.TrackConfidence):
        budget: int = 5

    with pytest.raises(ValueError, match="past its budget of 5"):
        lb.run(LIVE_INSTANCE, Capped(0.05))
    assert codec.encode(Capped(0.05))["settings"].items() >= {"delta": 0.05, "budget": 5}.items()


def test_a_plain_class_may_keep_a_cache(tmp_path):
    class Caching:
        def __init__(self):
            self.cache = {}

        def run(self, problem, context):
            self.cache[3] = "seen"
            yield lb.Batch(np.arange(4), 1)
            context.recommend(3)

    experiment = lb.Experiment.create(tmp_path / "trial.jsonl", LIVE_INSTANCE, Caching())
    assert finish(experiment).recommendation == 3

"""The live experiments that each release leaves part done, and what it reads from them."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from lineup import BUILT_IN, outcomes
from released_subjects import GENERIC, OWN, PILOT, Builder, rates, study

import linbai as lb
from linbai import algorithms as alg
from linbai.questions import BeatsControl, Threshold, Top

QUIET = lb.Instance(GENERIC.arms, GENERIC.theta, noise_sd=0.1)  # so that few runs settle it
INDEPENDENT = lb.Problem(np.eye(5))
LEVELS = {"variety": ["A", "B"], "dose": [0, 5, 10]}
COUNTED = ("batches", "results", "failed", "waiting", "budget_left", "excluded", "done")
ESTIMATED = ("estimate", "standard_error", "low", "high")


# Results depend on the run alone, so that any process can go on with any journal.


def tell_arms(experiment, runs):
    experiment.tell(runs.index, outcomes(runs, QUIET).round(3))


def tell_close(experiment, runs):
    experiment.tell(runs.index, (0.3 * outcomes(runs, QUIET)).round(3))


def tell_noise(experiment, runs):
    experiment.tell(runs.index, (5 + 0.6 * _wobble(runs)).round(2))


def tell_ones(experiment, runs):
    experiment.tell(runs.index, np.ones(len(runs)))


def tell_without_arm_0(experiment, runs):
    experiment.fail(runs.index[runs.arm == 0])
    made = runs[runs.arm > 0]
    experiment.tell(made.index, -10.0 * made.arm)


def tell_yields(experiment, runs):
    shift = runs.get("block", 0) % 3
    experiment.tell(runs.index, (_mean(runs) + shift + 0.6 * _wobble(runs)).round(2))


def tell_events(experiment, runs):
    expected = runs.trials * _mean(runs) / 20
    events = (expected + np.sqrt(expected) * _wobble(runs)).round()
    experiment.tell(runs.index, events.clip(0, runs.trials))


def tell_shares(experiment, runs):
    experiment.tell(runs.index, (10 * _mean(runs) + 8 * _wobble(runs)).round() / 200)


def _mean(runs):
    return 4 + 0.8 * (runs.variety == "B") + 0.2 * runs.dose


def _wobble(runs):
    return np.sin(runs.index.to_numpy() ** 2 * 12.9898)


def go_on(experiment, tell, batches):
    """Tell so many batches, or as many as are left."""
    for _ in range(batches):
        if experiment.done:
            break
        tell(experiment, experiment.ask())


# Ways to leave an experiment.


def half_way(experiment, tell, batches=2):
    """Tell up to so many whole batches, but never the last one, and then half of the next."""
    for _ in range(batches):
        runs = experiment.ask()
        if _is_last(experiment, tell):
            break
        tell(experiment, runs)
    runs = experiment.ask()
    tell(experiment, runs.iloc[: len(runs) // 2])


def _is_last(experiment, tell):
    path = shutil.copy(experiment.path, experiment.path.with_suffix(".copy"))
    copy = lb.Experiment.open(path, algorithm=own_algorithm(experiment.path.stem))
    go_on(copy, tell, 1)
    return copy.done


def finished(experiment, tell):
    go_on(experiment, tell, 100)


def between_batches(experiment, tell):
    go_on(experiment, tell, 1)


def with_an_exclusion(experiment, tell):
    go_on(experiment, tell, 1)
    experiment.exclude(int(experiment.ask().arm.min()))
    go_on(experiment, tell, 1)
    half_way(experiment, tell, 0)


def with_failures(experiment, tell):
    experiment.fail(experiment.ask().index[:2])
    half_way(experiment, tell)
    experiment.fail(experiment.ask().index[:1])


def with_corrections(experiment, tell):
    """One run was made at another setting, and another was mistyped."""
    runs = experiment.ask()
    tell(experiment, runs)
    experiment.correct(runs.index[:1], [5.25], arms=[(int(runs.arm.iloc[0]) + 1) % 6])
    experiment.correct(runs.index[1:2], [4.75])
    half_way(experiment, tell)


def with_other_trials(experiment, tell):
    run = experiment.ask().iloc[:1]
    experiment.tell(run.index, [3], trials=run.trials + 7)
    half_way(experiment, tell)


def with_a_raised_budget(experiment, tell):
    finished(experiment, tell)
    experiment.raise_budget(2 * len(experiment.observations()))
    half_way(experiment, tell, 0)


@dataclass(frozen=True)
class Case:
    """How a journal is begun, told its results, and left."""

    subject: Callable  # gives the Problem or Study
    method: object  # an algorithm, or the arguments of a plan
    tell: Callable = tell_yields
    leave: Callable = half_way
    reuse_pilot: bool = False

    def begin(self, path):
        subject, method = self.subject(), self.method
        if isinstance(method, dict):
            method = lb.plan(subject, **method, rng=0, estimates=False)
        return lb.Experiment.create(path, subject, method, rng=0, reuse_pilot=self.reuse_pilot)


def _quiet():
    return QUIET.problem


def _independent():
    return INDEPENDENT


_grouped = partial(study, noise_by="variety")
_blocked = partial(study, table=PILOT.assign(day=[1] * 6 + [2] * 6), block="day")
_no_pilot = partial(study, "~ variety + dose", LEVELS)
_binomial = partial(rates, "binomial", "y ~ variety * C(dose)")
_poisson = partial(rates, "poisson")
_track, _track_rates = alg.TrackBudget(48, batches=4), alg.TrackBudget(2000, batches=4)
_search = alg.Hierarchical(20, batch_size=4)

CASES = {
    **{name: Case(_quiet, algorithm, tell_arms) for name, algorithm in (BUILT_IN | OWN).items()},
    # In the line-up, these end with their first batch, or take too many runs or batches.
    "GEMSc-close": Case(_quiet, BUILT_IN["GEMSc"], tell_close),
    "GEMSm-rounds": Case(_quiet, alg.GEMSm(0.05, rounds=2, selection_budget=64), tell_arms),
    "RAGE-close": Case(_quiet, BUILT_IN["RAGE"], tell_close),
    "TrackConfidence": Case(lambda: GENERIC.problem, BUILT_IN["TrackConfidence"], tell_arms),
    "AdaptiveGEMS-misspecified": Case(
        _quiet, BUILT_IN["AdaptiveGEMS-misspecified"], tell_arms, partial(half_way, batches=1)
    ),
    "LinGapE": Case(_quiet, alg.LinGapE(0.05, growth=0.2), tell_arms),
    "Hierarchical-study": Case(_no_pilot, _search),
    "Hierarchical-by": Case(partial(study, by="variety"), _search),
    "Hierarchical-pilot": Case(study, _search, reuse_pilot=True),
    "plan": Case(study, {"eps": 0.4}),
    "plan-looks": Case(study, {"eps": 0.2, "looks": 4}, tell_noise),
    "plan-blocks": Case(study, {"eps": 0.4, "block_size": 4}),
    "plan-screened": Case(partial(study, noise_sd=0.9), {"eps": 0.4, "screen": True}),
    "plan-family": Case(partial(rates, "binomial"), {"eps": 0.05}, tell_events),
    "plan-groups": Case(_grouped, {"eps": 0.5}),
    "plan-pilot": Case(study, {"eps": 0.3, "made": True}, reuse_pilot=True),
    "plan-costs": Case(partial(study, cost=[1, 2, 3, 2, 3, 4.5]), {"eps": 0.4}),
    "plates": Case(study, alg.TrackBudget(48, batch_size=12, batch_effects=True)),
    "plates-confidence": Case(study, alg.TrackConfidence(0.05, batch_size=8, batch_effects=True)),
    "binomial": Case(_binomial, _track_rates, tell_events, with_other_trials),
    "binomial-confidence": Case(_binomial, alg.TrackConfidence(0.05, eps=0.02), tell_events),
    "poisson": Case(_poisson, _track_rates, tell_events),
    "poisson-min": Case(partial(_poisson, goal="min"), _track_rates, tell_events),
    "proportions": Case(partial(rates, None), _track, tell_shares),
    "noise-groups": Case(_grouped, _track),
    "noise-unknown": Case(_no_pilot, alg.TrackConfidence(0.05, eps=0.1)),
    "noise-per-setting": Case(partial(study, noise_sd=[0.4, 0.5, 0.6, 0.5, 0.7, 0.9]), _track),
    "pilot": Case(study, _track, reuse_pilot=True),
    "pilot-blocks": Case(_blocked, _track, reuse_pilot=True),
    "pilot-family": Case(_poisson, _track_rates, tell_events, reuse_pilot=True),
    "pilot-groups": Case(_grouped, _track, reuse_pilot=True),
    "excluded-TrackBudget": Case(study, _track, leave=with_an_exclusion),
    "excluded-SequentialHalving": Case(study, alg.SequentialHalving(90), leave=with_an_exclusion),
    "failed-TrackBudget": Case(study, _track, leave=with_failures),
    "failed-GSE": Case(_independent, alg.GSE(60), tell_without_arm_0),
    "failed-Static": Case(_independent, alg.Static(20), tell_without_arm_0),
    "failed-Static-finished": Case(_independent, alg.Static(20), tell_without_arm_0, finished),
    "tied-TrackBudget": Case(_independent, alg.TrackBudget(101, batches=1), tell_ones),
    "tied-Builder": Case(_independent, Builder(), tell_ones),
    "moved": Case(study, _track, leave=with_corrections),
    "raised-budget": Case(study, alg.TrackBudget(24, batches=2), leave=with_a_raised_budget),
    "costs-forbidden": Case(
        partial(study, cost=lambda settings: 1 + settings.dose, forbid="variety=B, dose>5"), _track
    ),
    "min": Case(partial(study, goal="min"), _track),
    "by": Case(partial(study, by="variety"), _track),
    "Top": Case(study, alg.TrackBudget(48, question=Top(2))),
    "Threshold": Case(study, alg.TrackConfidence(0.05, question=Threshold(5.4, eps=0.2))),
    "Threshold-min": Case(partial(study, goal="min"), alg.TrackBudget(48, question=Threshold(5.4))),
    "BeatsControl": Case(study, alg.TrackBudget(48, question=BeatsControl("variety=A, dose=5"))),
    "between-TrackBudget": Case(study, _track, leave=between_batches),
    "between-GSE": Case(study, alg.GSE(60), leave=between_batches),
    "finished": Case(study, _track, leave=finished),
}


def own_algorithm(name):
    """What the user must pass to go on with this journal, if anything."""
    method = CASES[name].method
    return None if isinstance(method, dict) or type(method).__name__ in alg.__all__ else method


def reading(experiment):
    """What a journal says, as JSON values. A posterior is left out, as its model may improve."""
    status = experiment.status()
    read = {
        "observations": experiment.observations().reset_index().to_dict("list"),
        "status": {name: getattr(status, name) for name in COUNTED},
    }
    if status.done:
        read["status"] |= {"recommendation": status.recommendation, "selected": status.selected}
    if not experiment.path.stem.startswith("Hierarchical"):
        read["analysis"] = experiment.analyze().table.filter(ESTIMATED).sort_index().to_dict("list")
    return json.loads(json.dumps(read))


def save_reading(journal, scratch):
    """Write what this release reads from a journal beside it."""
    read = reading(lb.Experiment.open(shutil.copy(journal, scratch)))
    lines = (f"{json.dumps(part)}: {json.dumps(value)}" for part, value in read.items())
    journal.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record(folder, scratch):
    for name, case in CASES.items():
        experiment = case.begin(scratch / f"{name}.jsonl")
        case.leave(experiment, case.tell)
        shutil.copy(experiment.path, folder)
        save_reading(folder / experiment.path.name, scratch)

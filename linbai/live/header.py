"""A journal's first record: the problem, the algorithm and how runs are shown to people."""

import math
import secrets
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linbai.algorithms.catalogue import built_in
from linbai.algorithms.ours.hierarchical import Hierarchical
from linbai.formulas.levels import level_list_doubts
from linbai.formulas.settings import setting_labels
from linbai.live.state import State
from linbai.planning.caveats import level_doubts
from linbai.planning.result import Plan
from linbai.protocol import Algorithm, Promise, conduct_of, promise_of
from linbai.protocol.conduct import with_budget
from linbai.studies.evidence import earlier_arms, earlier_counts, earlier_runs
from linbai.studies.fitting import NO_FITTED_MEANS
from linbai.studies.study import Study, arm_table, counts_of, pilot_of, posed, reading_of, unpack
from linbai.support import codec
from linbai.support.storage import Record
from linbai.support.text import jsonable
from linbai.support.version import VERSION
from theory.problem import Problem, factors_of, noise_groups
from theory.questions import Best
from theory.questions.base import Question
from theory.questions.distances import Shortlist
from theory.questions.options import check_rate_units

RESERVED = ("run", "experiment", "batch", "arm", "state")  # columns of sheets and exports
_EVENTS = {"binomial": "successes", "poisson": "events"}


def new_header(
    subject: Any,
    algorithm: Algorithm,
    seed: int,
    solver: str,
    plan: Plan | None,
    doubts: list[str],
    *,
    reuse_pilot: bool,
) -> Record:
    """Everything that a later release needs, as numbers and text."""
    problem, _, study = unpack(subject, argument="The second argument")
    outcome = (study and study.outcome) or "outcome"
    if problem.family:
        outcome = (study and reading_of(study).numerator) or _EVENTS[problem.family]
    reserved = (*RESERVED, "trials") if problem.family else RESERVED
    outcome += " (outcome)" * (outcome.casefold() in reserved)
    settings = arm_table(subject)
    taken = {*reserved, outcome.casefold()}
    conduct, promise = conduct_of(algorithm), _promise(algorithm, subject)
    confidence = 1 - promise.delta if promise else plan.confidence if plan else None
    is_screened = plan is not None and plan.contenders is not None and not problem.family
    is_linear, extra = not isinstance(algorithm, Hierarchical), dict[str, Any]()
    if study and (reuse_pilot or is_screened):
        extra["pilot"] = _pilot(study, reuse_pilot, is_linear)
    if plan and plan._rate_sds is not None:
        extra["planned_sds"] = plan._rate_sds
    saved = {"arms": problem.arms, **problem.options()}
    if not is_linear:
        extra["factors"] = factors_of(problem).saved()
        saved = _without_features(saved) if study else saved
    if (costs := plan.costs if plan else study and study.costs) is not None:
        extra["costs"] = costs
    if study and reading_of(study).forbidden:
        extra["forbidden"] = reading_of(study).forbidden
    return jsonable(
        {
            "linbai": VERSION,
            # Letters first, so that no spreadsheet reads it as a number or a date.
            "experiment": f"exp-{secrets.token_hex(4)}",
            "seed": seed,
            "solver": solver,
            "goal": study.goal if study else "max" if problem.sign > 0 else "min",
            "outcome": outcome,
            "formula": study and study.formula,
            "trials_per_run": study and study.trials_per_run,
            "plain_shares": bool(study and reading_of(study).plain_shares),
            "warnings": doubts,
            "promise": plan and f"{plan.answer} {plan.assumptions}",
            "claim": _claim(promise),
            "confidence": confidence,
            "learns_noise": bool(promise and promise.noise_sd is None and _has_one_scale(problem)),
            "question": codec.plain(conduct.question),
            "budget": conduct.budget,
            "algorithm": codec.encode(algorithm)
            | {"built_in": type(algorithm) in built_in().values()},
            "settings": {
                column + " (setting)" * (column.casefold() in taken): [
                    value if isinstance(value, int | float | str | np.number) else str(value)
                    for value in values
                ]
                for column, values in settings.items()
            },
            "problem": saved,
            **extra,
        }
    )


def doubts_about(subject: Any, algorithm: Algorithm) -> list[str]:
    """The study's warnings, and those for running it live by this algorithm."""
    problem, _, study = unpack(subject, argument="The second argument")
    if isinstance(algorithm, Hierarchical):  # which has no use for the formula's fit or its tests
        if study is None:
            return []
        read = [*reading_of(study).doubts, *level_list_doubts(study.settings, algorithm.budget)]
        return [doubt for doubt in read if not doubt.startswith(NO_FITTED_MEANS)]
    promise = promise_of(algorithm, problem)
    doubts = [*(study.warnings if study else ()), *(promise.doubts(problem) if promise else ())]
    doubts += level_doubts(study, question := conduct_of(algorithm).question)
    check_rate_units(problem, question)
    if study and study.covariates and problem.noise_df is not None:
        doubts.append(
            f"The noise sd leaves out the effect of {' and '.join(study.covariates)}, but a live "
            "experiment does not adjust for covariates. Hold them steady, record outcomes that "
            "are already adjusted, or start without covariates."
        )
    return doubts


def cost_doubts(study: Study | None, plan: Plan | None) -> list[str]:
    """Only a plan weighs costs."""
    if plan or study is None or study.costs is None or not np.ptp(study.costs):
        return []
    return [
        "This method counts runs and not their costs, so a budget is in runs, and it may favour "
        "dear settings. For the cheapest guarantee, run a plan (--plan)."
    ]


def settings_of(state: State, arms: list[int]) -> pd.DataFrame:
    """The readable settings of these arms."""
    return pd.DataFrame(state.header["settings"]).iloc[arms].reset_index(drop=True)


def algorithm_of(state: State, own: Algorithm | None) -> Algorithm | None:
    """The journal's algorithm, at its revision and current budget.

    It is None for a user's own that was not given.
    """
    saved, algorithm = state.header["algorithm"], own
    try:
        if own is not None:
            codec.check_same(saved, own)
    except codec.MismatchError as cause:
        raise ValueError(
            f"This experiment was started with {saved['name']} and the settings "
            f"{saved['settings']}, not with {own!r}: {cause}. Pass the same algorithm."
        ) from None
    if saved["built_in"]:
        try:
            algorithm = codec.decode(saved, built_in()[saved["name"]])
        except (KeyError, codec.MismatchError):
            raise ValueError(
                f"This experiment uses a newer {saved['name']} than this release has. Upgrade "
                "linbai."
            ) from None
    if algorithm is not None and state.budget and state.budget_raised:
        return with_budget(algorithm, state.budget)
    return algorithm


def question_of(state: State) -> Question:
    """What the experiment is to answer. Headers that name no question are all about the best."""
    if "question" not in state.header:
        return Best()
    return codec.decode_setting(state.header["question"]).posed(state.problem, state.sign)


def shortlist_of(state: State) -> Shortlist | None:
    """The targets to which a screened plan's choice is confined."""
    saved = state.header["algorithm"]
    if not (saved["built_in"] and saved["settings"].get("among")):
        return None
    return Shortlist(tuple(saved["settings"]["among"]), tuple(saved["settings"].get("include", ())))


def claim_of(state: State) -> str | None:
    """What the algorithm promises. Where the header does not say, a built-in one is asked."""
    if "claim" in state.header:
        return state.header["claim"]
    return _claim(promise_of(algorithm_of(state, None), state.problem))


def _promise(algorithm: Algorithm, subject: Any) -> Promise | None:
    """In the user's labels and sign."""
    promise = promise_of(algorithm, unpack(subject)[0])
    return promise and replace(promise, question=posed(promise.question, subject))


def _has_one_scale(problem: Problem) -> bool:
    return not problem.family and noise_groups(problem) is None


def _claim(promise: Promise | None) -> str | None:
    return promise.claim if promise and promise.shown else None


def _without_features(problem: Record) -> Record:
    """A row's number stands in for a formula's features, which would be most of a large journal."""
    slim = {key: value for key, value in problem.items() if key != "dims"}
    for key, sign in (("arms", 1), ("targets", -1)):
        if key in slim:
            slim[key] = sign * np.arange(1, len(slim[key]) + 1)[:, None]
    return slim


def _pilot(study: Study, reused: bool, is_linear: bool) -> Record:
    if counts_of(study):
        trials, events = earlier_counts(study)
        return {
            "reused": reused,
            "runs": math.ceil(trials.sum()),
            "trials": trials,
            "outcomes": events,
        }
    pilot = pilot_of(study)
    if is_linear:
        rows, rewards, runs = earlier_runs(study)
        evidence = {"runs": runs, "rows": rows, "outcomes": study.sign * rewards}
    else:
        arms = earlier_arms(study)
        evidence = {
            "runs": len(arms),
            "arms": arms,
            "trials": [1] * len(arms),
            "outcomes": pilot.outcomes,
        }
    best = int(np.argmax(study.sign * pilot.outcomes))
    return {
        "reused": reused,
        **evidence,
        "best_outcome": pilot.outcomes[best],
        "best_setting": setting_labels(pilot.settings.iloc[[best]])[0],
    }

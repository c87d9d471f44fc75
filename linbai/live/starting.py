"""How an experiment begins: what its header holds, and what stands in its way."""

import math
import secrets

import numpy as np
import pandas as pd

from linbai.algorithms import Hierarchical, Static
from linbai.formulas.levels import level_list_doubts
from linbai.formulas.settings import plain_values, setting_labels
from linbai.live.header import Columns, Header, reserved_columns
from linbai.live.rule import Rule
from linbai.planning.caveats import level_doubts
from linbai.planning.result import Plan
from linbai.protocol import Algorithm, conduct_of, promise_of
from linbai.studies.evidence import earlier_arms, earlier_counts, earlier_runs
from linbai.studies.fitting import NO_FITTED_MEANS
from linbai.studies.study import (
    Reading,
    Study,
    averages_of,
    counts_of,
    pilot_of,
    posed,
    reading_of,
    unpack,
)
from linbai.support import codec
from linbai.support.storage import Record
from linbai.support.version import VERSION
from theory.problem import Problem, factors_of
from theory.questions.options import check_rate_units

_EVENTS = {"binomial": "successes", "poisson": "events"}


def new_header(
    subject: Problem | Study,
    algorithm: Algorithm,
    plan: Plan | None,
    *,
    seed: int,
    solver: str,
    reuse_pilot: bool,
) -> Header:
    """Everything that a later release needs."""
    problem, _, study = unpack(subject)
    reading, sign = (reading_of(study), study.sign) if study else (Reading(), problem.sign)
    outcome = (study.outcome if study else None) or "outcome"
    if problem.family:
        outcome = reading.numerator or _EVENTS[problem.family]
    if outcome.casefold() in reserved_columns(problem.family):
        outcome += " (outcome)"
    if reuse_pilot:
        _check_reuse(study, algorithm)
    doubts = _doubts(problem, study, algorithm) + _cost_doubts(study, plan)
    conduct, promise = conduct_of(algorithm), promise_of(algorithm, problem)
    if promise:
        posed(promise.question, subject)
    is_screened = plan is not None and plan.contenders is not None and not problem.family
    is_linear = not isinstance(algorithm, Hierarchical)
    costs = plan.costs if plan else study.costs if study else None
    targets = _columns(study.target_settings if study else None, problem.labels)
    return Header(
        linbai=VERSION,
        # Letters first, so that no spreadsheet reads it as a number or a date.
        experiment=f"exp-{secrets.token_hex(4)}",
        seed=seed,
        solver=solver,
        problem=problem if is_linear or not study else _without_features(problem),
        factors=None if is_linear else factors_of(problem).saved(),
        settings=_columns(study.settings if study else None, problem.arm_labels),
        target_settings=targets if problem.has_separate_targets else None,
        formula=study.formula if study else None,
        terms=averages_of(study).terms() if study and is_linear else None,
        goal="max" if sign > 0 else "min",
        outcome=outcome,
        trials_per_run=study.trials_per_run if study else None,
        plain_shares=reading.plain_shares,
        algorithm=Rule.of(algorithm, problem, sign),
        question=codec.plain(conduct.question),
        budget=conduct.budget,
        confidence=1 - promise.delta if promise else plan.confidence if plan else None,
        promise=f"{plan.answer} {plan.assumptions}" if plan else None,
        warnings=doubts,
        pilot=_pilot(study, reuse_pilot, is_linear)
        if study and (reuse_pilot or is_screened)
        else None,
        planned_sds=None if plan is None or plan._rate_sds is None else list(plan._rate_sds),
        costs=None if costs is None else list(costs),
        forbidden=list(reading.forbidden),
    )


def live_algorithm(plan: Plan, problem: Problem, *, reuse_pilot: bool) -> Static:
    """What runs the plan on this problem, once its guarantee is found to apply there."""
    planned = unpack(plan.subject)[0]
    for name in ("arms", "targets", "noise_sd", "noise_df", "family", "dispersion", "sign"):
        if not np.array_equal(getattr(planned, name), getattr(problem, name)):
            raise ValueError(
                f"This plan was made for other {name}, so its guarantee does not apply."
            )
    if reuse_pilot and not plan._reuses_pilot:
        raise ValueError(
            "This plan's guarantee is for its own runs alone. To reuse the pilot, plan with "
            "made=True, and without screen."
        )
    return plan._static() if reuse_pilot else plan.algorithm


def _check_reuse(study: Study | None, algorithm: Algorithm) -> None:
    if study is None or study.fit is None:
        raise ValueError("reuse_pilot (--reuse-pilot) needs a pilot: a table with outcomes.")
    if isinstance(algorithm, Static) and algorithm.among:
        raise ValueError(
            "A choice among screened targets must rest on new runs alone, so it cannot reuse the "
            "pilot."
        )
    conduct = conduct_of(algorithm)
    if not (conduct.reuses_pilot and conduct.resumes_from_data):
        raise ValueError(
            f"{type(algorithm).__name__} cannot reuse a pilot. Static, TrackBudget and "
            "TrackConfidence can."
        )


def _columns(settings: pd.DataFrame | None, labels: tuple[str, ...]) -> Columns:
    if settings is None:
        return {"setting": list(labels)}
    return {str(name): plain_values(column) for name, column in settings.items()}


def _doubts(problem: Problem, study: Study | None, algorithm: Algorithm) -> list[str]:
    """The study's warnings, and those for running it live by this algorithm."""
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


def _cost_doubts(study: Study | None, plan: Plan | None) -> list[str]:
    """Only a plan weighs costs."""
    if plan or study is None or study.costs is None or not np.ptp(study.costs):
        return []
    return [
        "This method counts runs and not their costs, so a budget is in runs, and it may favour "
        "dear settings. For the cheapest guarantee, run a plan (--plan)."
    ]


def _without_features(problem: Problem) -> Problem:
    """A row's number stands in for a formula's features, which would be most of a large journal."""
    options = {key: value for key, value in problem.options().items() if key != "dims"}
    if "targets" in options:
        options["targets"] = -np.arange(1, problem.n_targets + 1)[:, None]
    return Problem(np.arange(1, problem.n_arms + 1)[:, None], **options)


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

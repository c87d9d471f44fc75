"""How an experiment begins: what its header holds, and what stands in its way."""

from __future__ import annotations

import secrets
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from linbai.algorithms import Static, TrackConfidence
from linbai.algorithms.base import model_of
from linbai.algorithms.ours.paired_race import PairedRace
from linbai.formulas.levels import level_list_doubts
from linbai.formulas.settings import plain_values
from linbai.live.book import Book
from linbai.live.entries import saved_entries
from linbai.live.header import Columns, Header, Pilot, Search, reserved_columns
from linbai.live.recording import Recording
from linbai.live.rule import Rule
from linbai.models import Model
from linbai.planning.caveats import level_doubts, refuted
from linbai.protocol import Algorithm, conduct_of, promise_of
from linbai.studies.study import (
    NO_FITTED_MEANS,
    Reading,
    Study,
    averages_of,
    grouping_of,
    model_of_table,
    pilot_of,
    posed,
    reading_of,
    require_choice,
    runs_of,
    unpack,
    working_problem,
)
from linbai.support import codec
from linbai.support.text import in_words, jsonable
from linbai.support.version import VERSION
from theory import Problem, check_rate_units

if TYPE_CHECKING:
    from linbai.planning.result import Plan

_EVENTS = {"binomial": "successes", "poisson": "events"}


def new_header(
    subject: Problem | Study,
    algorithm: Algorithm,
    plan: Plan | None,
    *,
    seed: int,
    solver: str,
    reuse_pilot: bool,
    search: Search | None = None,
) -> Header:
    """Everything that a later release needs."""
    model, (given, _, study) = model_of(algorithm), unpack(subject)
    problem = working_problem(subject) if model.has_formula else require_choice(given)
    has_own_means = problem.arms is not given.arms
    reading, sign = (reading_of(study), study.sign) if study else (Reading(), problem.sign)
    outcome = (study.outcome if study else None) or "outcome"
    # A field book has a row for each single run of a measurement.
    is_by_the_book = plan is not None and plan._book is not None and not problem.family
    recording = Recording.of(study) if study and not is_by_the_book else Recording()
    if in_totals := bool(problem.family or recording.measure):
        outcome = reading.numerator or _EVENTS[problem.family or ""]
    if outcome.casefold() in reserved_columns(in_totals):
        outcome += " (outcome)"
    if reuse_pilot:
        _check_reuse(study, algorithm)
    doubts = _doubts(problem, study, algorithm, search) + _cost_doubts(study, plan, algorithm)
    doubts += [] if plan else _group_doubts(study)
    conduct, promise = conduct_of(algorithm), promise_of(algorithm, problem)
    if promise:
        posed(promise.question, subject)
    is_screened = plan is not None and plan.contenders is not None and not problem.family
    keeps_pilot = reuse_pilot or is_screened
    planned = plan._solution.solved.problem.noise_sd if plan and problem.family else None
    costs = plan.costs if plan else study.costs if study else None
    targets = _columns(study.target_settings if study else None, problem.labels)
    return Header(
        linbai=VERSION,
        # Letters first, so that no spreadsheet reads it as a number or a date.
        experiment=f"exp-{secrets.token_hex(4)}",
        seed=seed,
        solver=solver,
        problem=problem,
        model=model,
        settings=_columns(study.settings if study else None, problem.arm_labels),
        target_settings=targets if problem.has_separate_targets else None,
        formula=study.formula if study else None,
        terms=averages_of(study).terms() if study and not has_own_means else None,
        goal="max" if sign > 0 else "min",
        outcome=outcome,
        denominator=reading.denominator if in_totals else None,
        plain_shares=reading.plain_shares,
        algorithm=Rule.of(algorithm, problem, sign),
        question=codec.plain(conduct.question),
        budget=conduct.budget,
        confidence=1 - promise.delta if promise else plan.confidence if plan else None,
        promise=f"{plan.answer} {plan.assumptions}" if plan else None,
        planned_eps=plan.eps if plan else None,
        refuted=list(refuted(study)) if study and model.has_formula else [],
        warnings=doubts,
        pilot=_pilot(study, model, plan, reused=reuse_pilot) if study and keeps_pilot else None,
        planned_sds=None if planned is None else np.broadcast_to(planned, problem.n_arms).tolist(),
        costs=None if costs is None else list(costs),
        forbidden=list(reading.forbidden),
        book=Book.of(plan, keeps_pilot=keeps_pilot) if plan else None,
        spend=conduct.spend,
        search=search,
        recording=recording,
    )


def live_algorithm(plan: Plan, problem: Problem, *, reuse_pilot: bool) -> Static:
    """What runs the plan on this problem, once its guarantee is found to apply there."""
    planned = _assumed(working_problem(plan.subject))
    for name, value in _assumed(problem).items():
        if not np.array_equal(planned[name], value):
            raise ValueError(
                f"This plan was made for other {name}, so its guarantee does not apply."
            )
    if reuse_pilot and not plan._solution.reuses_pilot:
        raise ValueError(
            "This plan's guarantee is for its own runs alone. To reuse the pilot, plan with "
            "made=True, and without screen."
        )
    return plan._static() if reuse_pilot or (plan._parts and not plan.runs_made) else plan.algorithm


def _assumed(problem: Problem) -> dict[str, Any]:
    """All that a plan's guarantee rests on. Some kinds of noise are more than their arguments."""
    noise = ("noise_sd", "noise_df", "family", "dispersion", "sign", "covariance")
    kind = codec.encode_kind(problem.noise) if "noise" in problem.noise.options() else None
    misfit = codec.encode_kind(problem.misfit) if problem.misfit.is_wide else None
    kinds = {"noise": kind, "departures from the formula": misfit}
    return {name: getattr(problem, name) for name in ("arms", "targets", *noise)} | kinds


def _check_reuse(study: Study | None, algorithm: Algorithm) -> None:
    if study is None or not study.has_outcomes:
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


def _doubts(
    problem: Problem, study: Study | None, algorithm: Algorithm, search: Search | None
) -> list[str]:
    """The study's warnings, and those for running it live by this algorithm."""
    if not model_of(algorithm).has_formula:
        if study is None:
            return []
        budget = None if search else conduct_of(algorithm).budget  # whose rows are its settings
        read = [*reading_of(study).doubts, *level_list_doubts(study.settings, budget or 0)]
        return [doubt for doubt in read if not doubt.startswith(NO_FITTED_MEANS)]
    promise = promise_of(algorithm, problem)
    doubts = [*(study.warnings if study else ()), *(promise.doubts(problem) if promise else ())]
    doubts += level_doubts(study, question := conduct_of(algorithm).question)
    check_rate_units(problem, question)
    if study and study.covariates and problem.noise_df is not None:
        doubts.append(
            f"The noise sd leaves out the effect of {' and '.join(study.covariates)}, but a live "
            "experiment does not adjust for covariates. Hold them steady, or record outcomes that "
            "are already adjusted. Otherwise they count as noise, and it will need more runs."
        )
    return doubts


def _cost_doubts(study: Study | None, plan: Plan | None, algorithm: Algorithm) -> list[str]:
    """For a method that will not weigh them."""
    if plan or study is None or study.costs is None or not np.ptp(study.costs):
        return []
    if conduct_of(algorithm).spend or isinstance(algorithm, TrackConfidence | PairedRace):
        return []
    return [
        "This method counts runs and not their costs, so a budget is in runs, and it may favour "
        "dear settings. For a budget in money, give TrackBudget or Hierarchical a spend (--spend). "
        "For the cheapest guarantee, run a plan (--plan)."
    ]


def _group_doubts(study: Study | None) -> list[str]:
    """Only a plan counts groups."""
    grouping = grouping_of(study)
    columns = [name for own in grouping.given for name in own.columns] if grouping else []
    if not columns:
        return []
    named = in_words(list(dict.fromkeys(columns)))
    return [
        f"This method does not count groups. Its answer is about new levels of {named} only if "
        "each run has levels of its own. If the runs all share one, it is about that one. To make "
        "the runs in groups, run a plan (--plan)."
    ]


def _pilot(study: Study, model: type[Model], plan: Plan | None, *, reused: bool) -> Pilot:
    """What the model keeps of a study's runs, and the best of them."""
    runs, sign = runs_of(study), study.sign
    if plan and plan.groups and study.problem.family:
        return Pilot(reused, plan.runs_made, [], arms=[], trials=[])  # the book has its entries
    kept = pilot_of(study, model)
    if kept.summary is None:
        pilot = Pilot(reused, kept.earlier, (sign * kept.sums).tolist())
        pilot = pilot._replace(arms=kept.indices.tolist(), trials=kept.counts.tolist())
    else:
        rows, rewards = kept.summary[:, :-1], kept.summary[:, -1]
        pilot = Pilot(reused, kept.earlier, (sign * rewards).tolist(), rows.tolist())
    if rest := kept.elsewhere:
        pilot = pilot._replace(elsewhere=jsonable(rest._replace(sums=sign * rest.sums)._asdict()))
    if kept.behind_summary is not None:
        pilot = pilot._replace(entries=saved_entries(kept.behind_summary, sign))
    best = int(runs.means.argmax())
    label = model_of_table(study).problem.arm_labels[runs.indices[best]]
    return pilot._replace(best_outcome=sign * runs.means[best], best_setting=label)

"""What a journal's header keeps of each limit: a header of its own, for its outcome."""

from dataclasses import replace
from typing import Any

from linbai.algorithms import Hierarchical, Static, TrackBudget, TrackConfidence
from linbai.algorithms.base import model_of
from linbai.algorithms.ours.pooled_search import PooledSearch
from linbai.live.header import Header, Required
from linbai.live.starting import new_header
from linbai.planning.result import Plan
from linbai.protocol import Algorithm, conduct_of
from linbai.studies.limits import Limit, each_confidence
from linbai.studies.study import Study, limits_of, posed, reading_of, without_limits
from linbai.support import codec
from theory import Problem

_STEERED = (TrackConfidence, TrackBudget, Hierarchical, PooledSearch)


def header_of(
    subject: Problem | Study, algorithm: Algorithm, plan: Plan | None, **options: Any
) -> Header:
    """`new_header`, with those of any limits."""
    if plan and _limits(plan.subject) != _limits(subject):
        raise ValueError("This plan was made for other limits, so its guarantee does not apply.")
    if isinstance(subject, Study) and limits_of(subject):
        return _within_limits(subject, algorithm, plan, **options)
    return new_header(subject, algorithm, plan, **options)


def _limits(subject: object) -> list[Limit]:
    return [limit for limit, _ in limits_of(subject)]


def _within_limits(study: Study, algorithm: Algorithm, plan: Plan | None, **options: Any) -> Header:
    _check(study, algorithm, plan, is_search=options["search"] is not None)
    main, limits = new_header(without_limits(study), algorithm, plan, **options), []
    question = conduct_of(algorithm).question
    each = each_confidence(main.confidence or 0.95, question, len(limits_of(study)))
    for at, (limit, own) in enumerate(limits_of(study), start=1):
        asked, part = limit.question(question), plan._parts[at] if plan else None
        posed(asked, own)
        # Only its model and what it assumes of the noise matter, and not its own question.
        method = part._static() if part else algorithm
        if hasattr(method, "question") and not part:
            method = replace(
                method, question=asked, **{"eps": 0.0} if hasattr(method, "eps") else {}
            )  # type: ignore[type-var]
        header = new_header(own, method, part, **options)
        header = replace(
            header, experiment=main.experiment, outcome=limit.outcome, warnings=[], is_a_limit=True
        )
        limits.append(
            Required(limit, replace(header, question=codec.plain(asked), confidence=each))
        )
    doubts = [doubt for doubt in study.warnings if doubt.startswith("For ")]
    warnings = [*main.warnings, *doubts * model_of(algorithm).has_formula]
    return replace(main, limits=limits, warnings=warnings)


def _check(study: Study, algorithm: Algorithm, plan: Plan | None, *, is_search: bool) -> None:
    if not plan and type(algorithm) not in _STEERED:
        kind = (
            "Without a plan, Static" if isinstance(algorithm, Static) else type(algorithm).__name__
        )
        raise ValueError(
            f"{kind} sees one outcome, so it would ignore require (--require). TrackConfidence, "
            "TrackBudget, Hierarchical and plans take limits."
        )
    if getattr(algorithm, "batch_effects", False):
        raise ValueError(
            "batch_effects (--batch-effects) leaves no mean to set beside a limit. Leave it out."
        )
    for limit, own in limits_of(study) if not is_search else ():
        rows = [(it.problem.family and reading_of(it).denominator) or None for it in (study, own)]
        if rows[0] != rows[1] or (study.problem.family and not own.problem.family):
            raise ValueError(
                f"A row of a run sheet has one number of trials, so {limit.outcome} must be "
                "counted like the main outcome: both with a family and the same out_of, or both "
                "as single runs. Otherwise, analyse the growing table (--ongoing)."
            )

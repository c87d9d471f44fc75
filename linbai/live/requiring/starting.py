"""What a journal's header keeps of each limit: a header of its own, for its outcome."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from linbai.algorithms import Hierarchical, Static, TrackBudget, TrackConfidence
from linbai.algorithms.base import model_of
from linbai.algorithms.ours.paired_race import PairedRace
from linbai.algorithms.ours.pooled_search import PooledSearch
from linbai.live.header import Header, Required, reserved_columns
from linbai.live.recording import Recording
from linbai.live.starting import new_header
from linbai.models import Layout
from linbai.protocol import Algorithm, conduct_of
from linbai.studies.limits import Limit, each_confidence
from linbai.studies.study import (
    Study,
    limits_of,
    posed,
    reading_of,
    without_limits,
    working_problem,
)
from linbai.support import codec
from linbai.tables.cells import key
from theory import Problem

if TYPE_CHECKING:
    from linbai.planning.result import Plan

_STEERED = (TrackConfidence, TrackBudget, Hierarchical, PooledSearch, PairedRace)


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
    _check(study, algorithm, plan)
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
        if not main.search:  # whose calls are single runs
            header = _on_the_main_rows(header, own, main, study)
        limits.append(
            Required(limit, replace(header, question=codec.plain(asked), confidence=each))
        )
    doubts = [doubt for doubt in study.warnings if doubt.startswith("For ")]
    warnings = [*main.warnings, *doubts * model_of(algorithm).has_formula]
    return replace(main, limits=limits, warnings=warnings)


def _check(study: Study, algorithm: Algorithm, plan: Plan | None) -> None:
    if not plan and type(algorithm) not in _STEERED:
        kind = (
            "Without a plan, Static" if isinstance(algorithm, Static) else type(algorithm).__name__
        )
        raise ValueError(
            f"{kind} sees one outcome, so it would ignore require (--require). TrackConfidence, "
            "TrackBudget, Hierarchical and plans take limits."
        )
    is_stated = all(own.problem.noise.is_stated for own in [study, *study.required.values()])
    if isinstance(algorithm, TrackConfidence) and algorithm.batch_size == 1 and not is_stated:
        raise ValueError(
            "With limits, the noise is learnt within each batch, and one run shows none. Give a "
            "larger batch_size (--batch-size), or each outcome's noise_sd (--noise-sd)."
        )
    layout = Layout.in_batches(None, getattr(algorithm, "batch_effects", False))
    for limit, own in limits_of(study) if layout.shifts else ():
        if not limit.is_relative:
            raise ValueError(
                f"With batch_effects (--batch-effects), each batch may shift {limit.outcome} by "
                f"any amount, so no runs can show that {limit}. Leave batch_effects out, or put "
                "the limit against a control, as in 'refunds <= control + 0.002'."
            )
        layout.check(
            working_problem(own), posed(limit.question(conduct_of(algorithm).question), own)
        )


def _on_the_main_rows(header: Header, own: Study, main: Header, study: Study) -> Header:
    """A limit's header, with how its outcome is recorded on the main outcome's sheet."""
    recording, out_of, shared = (
        Recording.of(own),
        *(reading_of(it).denominator for it in (own, study)),
    )
    if not (own.problem.family or recording.measure):
        averaged = Recording("average", main.recording.row_size)
        return replace(header, recording=averaged) if main.in_totals else header
    if not out_of and main.denominator:
        raise ValueError(
            f"A row of the run sheet is many {main.denominator}, so it is unclear what "
            f"{header.outcome} is counted over. Name that column in out_of (--out-of)."
        )
    is_a_share = study.trials_per_run and not main.in_totals  # whose one run is many trials
    if not out_of or (key(out_of) == key(shared or "") and not is_a_share):
        return replace(header, recording=recording)
    outcomes = {key(name): name for name in [main.outcome, *(it.outcome for it in _limits(study))]}
    if key(out_of) in map(key, [*reserved_columns(main.in_totals), *main.sheet_settings]):
        out_of = f"{out_of} of {header.outcome}"
    apart = recording._replace(is_apart=True)
    return replace(header, recording=apart, denominator=outcomes.get(key(out_of), out_of))

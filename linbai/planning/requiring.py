"""One allocation for a main outcome and its limits. The proof is in docs/require.md."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from designs import Floats, Ints, NotEstimableError, read_only
from linbai.planning import caveats
from linbai.planning.comparisons import as_frame
from linbai.planning.layouts import ONE_BLOCK
from linbai.planning.result import Plan
from linbai.studies.choices import adding
from linbai.studies.limits import each_confidence
from linbai.studies.study import Study, grouping_of, limits_of, without_limits
from linbai.support.text import amount
from theory import Question

Planner = Callable[..., Plan]

_SHRINK = 0.98  # of the main outcome's budget, until the runs of all fit in the whole


def plan_within_limits(
    plan: Planner, study: Study, question: Question, confidence: float, goal: dict[str, Any]
) -> Plan:
    """``plan`` finds one outcome's runs. ``goal`` has the main one's eps, budget and power, and
    ``made`` and ``looks``.
    """
    limits, made = limits_of(study), goal["made"]
    if goal["looks"] > 1 and np.any(made):
        raise ValueError("looks (--looks) cannot go with made (--reuse-pilot). Leave one out.")
    each = each_confidence(confidence, question, len(limits))
    plan = partial(plan, confidence=each, made=made, looks=goal["looks"])
    asked = {"question": question, "eps": goal["eps"], "power": None}
    if question.is_a_test:  # a limit may wrongly hold a winner back
        asked["power"] = goal["power"] + each - confidence
        if asked["power"] >= 1:
            raise ValueError(
                f"With limits, the power must be below {1 - each + confidence:.3g}, since a limit "
                "may hold back a setting that has the lift. Lower it, or raise the confidence."
            )
    planners = [partial(plan, without_limits(study), **asked)]
    planners += [partial(_for_a_limit, plan, own, question) for own in limits]
    parts = [own() for own in planners[1:]]
    counts = np.max([own.allocation for own in parts], axis=0)
    if goal["budget"] is not None:
        parts.insert(0, _within_budget(planners[0], counts, goal["budget"], parts[0].costs))
    else:
        parts.insert(0, planners[0]())
    counts = np.max([own.allocation for own in parts], axis=0)
    can_top_up = goal["looks"] == 1 and not np.any(made) and goal["budget"] is None
    if can_top_up and not any(own._asked.problem.family or own.power for own in parts):
        counts = min(counts, _topped_up(planners, parts), key=partial(_cost, parts[0].costs))
    return _together(study, parts, counts, confidence, goal["power"])


def refuse_options(study: Study, block_size: Any, *, screen: bool, groups: object) -> None:
    """Those that would part the outcomes' runs, or leave no mean to set beside a limit."""
    grouping = grouping_of(study)
    in_blocks = block_size is not None and str(block_size).casefold() != ONE_BLOCK
    given = {"screen": screen, "block_size": in_blocks}
    given["random terms"] = bool(groups or (grouping and grouping.given))
    for name in filter(given.get, given):
        raise ValueError(f"A plan with limits (--require) cannot go with {name}. Leave one out.")
    for limit, _ in limits_of(study):
        if not limit.eps:
            raise ValueError(
                f"A plan needs a tolerance for the limit {limit}, since a setting may lie right on "
                f"it. Give require_eps={{{limit.outcome!r}: EPS}} (--require-eps "
                f"{limit.outcome}=EPS)."
            )


def _for_a_limit(plan: Planner, limited: Any, main: Question, **options: Any) -> Plan:
    limit, study = limited
    question = limit.question(main)
    with adding(f"This is for the limit {limit}."):
        return plan(study, question=question, **options)


def _cost(costs: Floats | None, counts: Floats | Ints) -> float:
    return float(counts.sum() if costs is None else counts @ costs)


def _topped_up(planners: Sequence[Planner], parts: Sequence[Plan]) -> Ints:
    """The dearest outcome's runs, and then whatever each other one still lacks."""
    first, *rest = np.argsort([-_cost(own.costs, own.allocation) for own in parts], kind="stable")
    counts = parts[first].allocation
    for at in rest:
        counts = counts + planners[at](made=counts).allocation
    return counts


def _within_budget(plan: Planner, others: Ints, budget: float, costs: Floats | None) -> Plan:
    """The main outcome's plan, such that its runs and the ``others`` together cost no more."""
    cost = partial(_cost, costs)
    if cost(others) > budget:
        raise NotEstimableError(
            f"budget={amount(budget, '')} is too small for the limits, which need "
            f"{amount(cost(others), '')}. Raise it, or widen require_eps (--require-eps)."
        )
    found, share = plan(budget=budget), 1.0
    while cost(np.maximum(found.allocation, others)) > budget:
        scales = _SHRINK ** np.arange(1, 500)
        fits = (own for own in scales if cost(np.maximum(own * found.allocation, others)) <= budget)
        share *= next(fits, 0.5)
        found = plan(budget=int(share * budget) if costs is None else share * budget)
    return found


def _together(
    study: Study, parts: Sequence[Plan], counts: Ints, confidence: float, power: float
) -> Plan:
    main, total = parts[0], int(counts.sum())
    others = (
        f"For {limit.outcome}, it{own.assumptions.removeprefix('This')}"
        for (limit, _), own in zip(limits_of(study), parts[1:], strict=True)
    )
    row = "This plan", main.comparisons["kind"].iloc[0], total + main.runs_made
    return replace(
        main,
        guaranteed_budget=total,
        confidence=confidence,
        allocation=read_only(counts),
        comparisons=as_frame([(*row, "Within eps and the limits' tolerances.")]),
        assumptions=" ".join([main.assumptions, *dict.fromkeys(others)]),
        warnings=tuple(caveats.warnings_for(study, main.question)),
        subject=study,
        _asked=replace(main._asked, power=power),
        _refuted=caveats.refuted(study),
        _notes=("A plan with limits has no estimates for other methods.",),
        _parts=tuple(parts),
    )

"""One set of runs for a main outcome and its limits.

The proofs are in docs/mathematics/planned-limits.md.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from designs import Floats, Ints
from linbai.planning import caveats
from linbai.planning.comparisons import as_frame
from linbai.planning.guarantee import too_small_for_limits
from linbai.planning.parts import Part
from linbai.planning.result import Plan
from linbai.planning.solution import Solution
from linbai.studies.study import Study, limits_of, runs_of
from linbai.support.text import amount

_SHRINK = 0.98  # of the main outcome's budget, until the runs of all fit in the whole


def solve_apart(parts: Sequence[Part]) -> list[Solution]:
    """For runs that share no effects. Each outcome finds its own, and gets the others' too."""
    main, costs = parts[0].planning, parts[0].planning.costs
    found = [own.solved() for own in parts[1:]]
    if main.budget is None:
        found.insert(0, parts[0].solved())
    else:
        found.insert(0, _within_budget(parts[0], _most(found), main.budget))
    counts = _most(found)
    is_plain = main.layout.looks == 1 and not (np.any(parts[0].made) or parts[0].screening)
    has_rates = any(own.planning.problem.family for own in parts)
    if is_plain and main.budget is None and not (has_rates or main.question.is_a_test):
        counts = min(counts, _topped_up(parts, found), key=partial(_cost, costs))
    return [replace(own, best=replace(own.best, counts=counts)) for own in found]


def _most(found: Sequence[Solution]) -> Ints:
    return np.max([own.best.counts for own in found], axis=0)


def _cost(costs: Floats | None, counts: Floats | Ints) -> float:
    return float(counts.sum() if costs is None else counts @ costs)


def _topped_up(parts: Sequence[Part], found: Sequence[Solution]) -> Ints:
    """The dearest outcome's runs, and then whatever each other one still lacks."""
    prices = [_cost(parts[0].planning.costs, own.best.counts) for own in found]
    first, *rest = np.argsort(np.negative(prices), kind="stable")
    counts = found[first].best.counts
    for at in rest:
        counts = counts + replace(parts[at], made=counts).solved().best.counts
    return counts


def _within_budget(main: Part, others: Ints, budget: float) -> Solution:
    """The main outcome's runs, such that those and the ``others`` together cost no more."""
    cost = partial(_cost, costs := main.planning.costs)
    if cost(others) > budget:
        raise too_small_for_limits(budget, f", which need {amount(cost(others), '')}")
    found, share = main.solved(), 1.0
    while cost(np.maximum(counts := found.best.counts, others)) > budget:
        scales = _SHRINK ** np.arange(1, 500)
        share *= next(
            (own for own in scales if cost(np.maximum(own * counts, others)) <= budget), 0.5
        )
        found = main.asking(
            budget=int(share * budget) if costs is None else share * budget
        ).solved()
    return found


def on_one_layout(parts: Sequence[Part], *, in_groups: bool) -> list[Part]:
    """The parts, for a search that lays out the blocks or the groups of them all."""
    for own in parts[1:]:
        assert isinstance(own.subject, Study)
        if own.recount and in_groups:
            raise ValueError(
                f"A plan that counts groups needs {own.subject.outcome} to be counted like the "
                "main outcome: out of the same column (--out-of), or both as single runs. Or give "
                "the groups as blocks (--block), for an answer about those that are run."
            )
        has_own_level = own.made is True and runs_of(own.subject).has_nuisance
        if np.any(own.made) and not (in_groups or has_own_level or own.planning.question.relative):
            raise ValueError(
                "The runs already made have no blocks, so they alone would set the level of "
                f"{own.subject.outcome}, and no new blocks could sharpen it. Leave out made "
                "(--reuse-pilot) or block_size (--block-size)."
            )
    has_level = not all(own.planning.question.relative for own in parts)
    return [own.asking(shares_layout=True, may_drift=has_level) for own in parts]


def within_limits(study: Study, parts: Sequence[Plan], confidence: float, power: float) -> Plan:
    """From the plan of each outcome, the main one first. They have the same runs."""
    main = parts[0]
    others = (
        f"For {limit.outcome}, it{own.assumptions.removeprefix('This')}"
        for (limit, _), own in zip(limits_of(study), parts[1:], strict=True)
    )
    is_calibrated = any(own._is_calibrated for own in parts)
    kind = "calibrated" if is_calibrated else "guarantee"
    row = "This plan", kind, main.guaranteed_budget + main.runs_made
    doubts = caveats.warnings_for(study, main.question)
    return replace(
        main,
        confidence=confidence,
        comparisons=as_frame([(*row, "Within eps and the limits' tolerances.")]),
        assumptions=" ".join([main.assumptions, *dict.fromkeys(others)]),
        warnings=tuple(dict.fromkeys(doubts)),
        subject=study,
        _asked=replace(main._asked, power=power),
        _is_calibrated=is_calibrated,
        _refuted=caveats.refuted(study),
        _notes=("A plan with limits has no estimates for other methods.",),
        _parts=tuple(parts),
    )

"""How a plan's runs are laid out, where the pilot decides that and the caller does not."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np

from linbai.models import Layout
from linbai.models.mixed.model import KNOWN_KINDS
from linbai.models.wider.own_means import SMALL
from linbai.planning.books import is_in_totals
from linbai.planning.groups.in_groups import InGroups
from linbai.planning.groups.request import Request
from linbai.planning.problem import PlanningProblem
from linbai.studies.study import Study, grouping_of, limits_of, runs_of, working_problem
from theory import is_saturated

ONE_BLOCK: Final = "none"  # as a block size


class Choice(NamedTuple):
    """A layout, any counting of groups, and a sentence on why it is not the first choice."""

    layout: Layout
    groups: InGroups | None = None
    note: str = ""


def choices(
    planning: PlanningProblem, study: Study | None, request: Request, *, reuses: bool, as_one: bool
) -> Iterator[Choice]:
    """In order of preference. What nobody asked for never stands in the way of a plan.

    ``planning`` is the main outcome's. ``as_one``, the caller wants no blocks.
    """
    layout, grouping = planning.layout, grouping_of(study)
    if study is None or grouping is None:
        yield Choice(layout)
        return
    studies = [study, *(own for _, own in limits_of(study))]
    # An interaction that a small pilot fails to show would turn into false wins.
    is_wary = planning.question.is_a_test and all(map(_may_gain_terms, studies))
    groups = InGroups(studies, request, reuses, is_wary)
    has_terms = any(own.terms for own in map(grouping_of, studies) if own)
    if is_wary and grouping.blocks and not (has_terms or as_one):
        with suppress(ValueError):
            has_terms = bool(groups.structures[0].grouping.terms)
    is_asked = bool(request.columns or grouping.given)
    if is_asked or (has_terms and not as_one):
        yield Choice(layout, groups)
        if is_asked:
            return
    alone = ""
    if has_terms:
        alone = (
            " This plan does not count groups, so the answer is about the blocks in which it is "
            "run, and each run needs a unit of its own."
        )
    if layout.size or as_one or not (size := _block_size(study)):
        yield Choice(layout, note=alone.strip())
        return
    problems, reason = [*map(working_problem, studies)], f"blocks of {size:,} do not suit this plan"
    if not planning.question.relative:
        reason = "free block effects would leave no mean to set beside a level"
    elif any(own.family and not is_saturated(own) for own in problems):
        reason = "with a family, blocks need a free rate for every setting"
    elif not any(own.misfit.is_wide and own.n_arms > SMALL for own in problems):
        yield Choice(replace(layout, size=size, shifts=True, is_default=True), note=alone.strip())
    yield Choice(layout, note=f"The runs are kept in one block, since {reason}.{alone}")


def _may_gain_terms(study: Study) -> bool:
    problem = working_problem(study)
    is_plain = isinstance(problem.noise, KNOWN_KINDS) and not problem.covariance
    return is_plain and problem.misfit.widens


def blocks_alias(study: Study | None) -> str:
    """The pilot's own name for its blocks, if they are one column."""
    grouping = grouping_of(study)
    return ":".join(grouping.blocks[0]) if grouping and [*map(len, grouping.blocks)] == [1] else ""


def _block_size(study: Study) -> int:
    """That of the pilot's smallest kind of block, in runs or in trials; 0 if it has none."""
    runs = runs_of(study)
    weights = runs.counts if is_in_totals(study) else None
    sizes = [np.median(np.bincount(own, weights)) for own in runs.groups.values() if own.any()]
    return min((round(size) for size in sizes if size >= 2), default=0)

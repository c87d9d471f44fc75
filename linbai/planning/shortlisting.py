"""What a pilot leaves for a screened plan to decide.

The proofs are in plans.md, planned-limits.md and improves.md, under docs/mathematics.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from designs import Floats
from linbai.planning.parts import Part
from linbai.planning.screening import FUTILE_SHARE
from linbai.planning.solution import Screening
from linbai.studies.choices import adding
from linbai.studies.intervals import SCREENING_SHARE, table_distances
from linbai.studies.limits import Limit, places
from linbai.studies.study import Study, grouping_of
from theory import BeatsControl, Distances, Question, Shortlist, Top
from theory.questions.distances import Simultaneous, positions
from theory.questions.dividing import Dividing


def screened(parts: Sequence[Part], limits: Sequence[Limit]) -> list[Part]:
    """The main outcome's part and then each limit's, with the one shortlist that they share."""
    main, question = parts[0], parts[0].planning.question
    if not limits:
        distances = _distances(main, question)
    else:
        moving = [own for own in parts[1:] if _level_moves(own)]
        steady = [pair for pair in zip(parts[1:], limits, strict=True) if pair[0] not in moving]
        fails, allowed, safe = _standing(steady, count := main.planning.problem.n_targets)
        if not isinstance(question, Dividing):
            safer = reduce(np.logical_and, map(_no_worse, moving), safe)
            safer = np.broadcast_to(safer, (count, count))
            question = _Ranked(places(question), question.eps, safer=safer, possible=~fails)
        low, high, contenders = _distances(main, question)
        high = np.where(allowed & (not moving), high, np.inf)
        distances = Distances(np.where(fails, np.inf, low), high, contenders & ~fails)
    return [replace(own, screening=_screening(question, distances)) for own in parts]


def _screening(question: Question, distances: Distances) -> Screening:
    if question.is_a_test:  # in which only the new runs can make a winner
        assert isinstance(question, BeatsControl)
        kept = {*positions(distances.contenders), question.position}
        return Screening(Shortlist(tuple(sorted(kept)) if len(kept) > 1 else ()), None)
    open_at_eps, answer = question.shortlist(distances)
    return Screening(question.with_eps(0).shortlist(distances), None if open_at_eps else answer)


def _distances(part: Part, question: Question) -> Distances:
    study, planning = part.subject, part.planning
    if not isinstance(study, Study) or not study.has_outcomes:
        raise ValueError("screen (--screen) needs a pilot: a table with outcomes.")
    noise, risk = planning.problem.noise, SCREENING_SHARE * planning.delta
    if question.is_a_test:
        risk = FUTILE_SHARE * (1 - planning.power)
    with adding(part.hint):
        if not (noise.is_known or noise.family) and (noise.follows_means or not noise.is_normal):
            raise ValueError(
                "screen (--screen) can allow for an estimated sd only if the noise is Gaussian. "
                "Plan without it."
            )
        return table_distances(study, question, risk, planning.seed)


def _level_moves(part: Part) -> bool:
    """Whether a limit is at the level of the new runs' own blocks, which no pilot can tell."""
    study, planning = part.subject, part.planning
    assert isinstance(study, Study)
    grouping = grouping_of(study)
    has_new_blocks = planning.layout.size and not (grouping and grouping.given)  # else random
    return not planning.question.relative and bool(
        has_new_blocks or (grouping and grouping.blocks) or study.covariates
    )


def _no_worse(part: Part) -> np.ndarray:
    """Over (target, other): whether the other is shown to do at least as well on this limit."""
    may_lead = np.zeros((part.planning.problem.n_targets,) * 2, dtype=bool)
    _distances(part, _Paired(1, may_lead=may_lead))
    return ~may_lead


def _standing(limits: Sequence[tuple[Part, Limit]], count: int) -> tuple[np.ndarray, ...]:
    """The targets that are shown to be past some limit; to be past none by more than its
    tolerance; and to be inside every one by its tolerance.
    """
    ends = [
        (np.array(_distances(own, own.planning.question)[:2]) - limit.allowance) / limit.eps
        for own, limit in limits
    ]
    low, high = np.max([np.full((2, count), -np.inf), *ends], axis=0)
    return low > 0, high <= 1, high <= -1


@dataclass(frozen=True)
class _Paired(Top):
    """It marks in ``may_lead`` each pair whose first may be ahead of the second."""

    may_lead: np.ndarray = field(kw_only=True, repr=False)

    @property
    def needs_every_pair(self) -> bool:
        return True

    def distances(self, targets: Floats, intervals: Simultaneous) -> Distances:
        for block, _, most in intervals.all_leads():
            self.may_lead[block] |= ~(most <= 0)
        return super().distances(targets, intervals)


@dataclass(frozen=True)
class _Ranked(Top):
    """A target can be ruled out only by those in its row of ``safer``, which are safe if it is. The
    new runs may put any other on the wrong side of a limit. Those that are ``possible`` may meet
    the limits.
    """

    safer: np.ndarray = field(kw_only=True, repr=False)
    possible: np.ndarray = field(kw_only=True, repr=False)

    @property
    def needs_every_pair(self) -> bool:
        return True

    def distances(self, targets: Floats, intervals: Simultaneous) -> Distances:
        low, high = np.full((2, len(targets)), -np.inf)
        for block, least, most in intervals.all_leads():
            rivals = np.where(self.safer[block], most, np.inf)
            for bound, leads in [(low, rivals), (high, least[:, self.possible])]:
                if leads.shape[1] >= self.m:
                    bound[block] = -np.sort(leads, axis=1)[:, self.m - 1]
        return Distances(low, high, low <= 0)

    def shortlist(self, distances: Distances) -> Shortlist:
        kept, confirmed = distances.contenders, distances.confirmed(self.eps)
        if confirmed.sum() >= self.m or (confirmed == kept).all():
            surest = np.flatnonzero(confirmed)[np.argsort(distances.high[confirmed], kind="stable")]
            return Shortlist((), tuple(surest[: self.m].tolist()))
        # A plan needs a choice to make, so too short a list gets the nearest of the rest.
        order = np.lexsort([distances.low, ~kept])
        return Shortlist(tuple(sorted(order[: max(kept.sum(), self.m + 1)].tolist())))

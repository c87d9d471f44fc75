"""What a pilot leaves for a screened plan to decide.

The proofs are in plans.md, planned-limits.md and improves.md, under docs/mathematics.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from designs import Floats
from linbai.planning.parts import Part
from linbai.planning.screening import FUTILE_SHARE
from linbai.planning.solution import Screening
from linbai.studies.choices import adding
from linbai.studies.intervals import SCREENING_SHARE, table_distances
from linbai.studies.limits import Limit, places
from linbai.studies.study import Study
from theory import BeatsControl, Distances, Question, Shortlist, Top
from theory.questions.distances import Simultaneous, positions
from theory.questions.dividing import Dividing


def screened(parts: Sequence[Part], limits: Sequence[Limit]) -> list[Part]:
    """The main outcome's part and then each limit's, with the one shortlist that they share."""
    main, question = parts[0], parts[0].planning.question
    if not limits:
        distances = _distances(main, question)
    else:
        fails, allowed, safe = _standing(parts[1:], limits)
        asked = question
        if not isinstance(question, Dividing):
            asked = question = _Ranked(places(question), question.eps, safe=safe, possible=~fails)
        low, high, contenders = _distances(main, asked)
        high = np.where(allowed, high, np.inf)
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


def _standing(parts: Sequence[Part], limits: Sequence[Limit]) -> tuple[np.ndarray, ...]:
    """The targets that are shown to be past some limit; to be past none by more than its
    tolerance; and to be inside every one by its tolerance.
    """
    ends = [
        (np.array(_distances(own, own.planning.question)[:2]) - limit.allowance) / limit.eps
        for own, limit in zip(parts, limits, strict=True)
    ]
    low, high = np.max(ends, axis=0)
    return low > 0, high <= 1, high <= -1


@dataclass(frozen=True)
class _Ranked(Top):
    """Only targets that are shown to be ``safe`` can rule another out, since the new runs may put
    any other on the wrong side of a limit. Those that are ``possible`` may meet the limits.
    """

    safe: np.ndarray = field(kw_only=True, repr=False)
    possible: np.ndarray = field(kw_only=True, repr=False)

    @property
    def needs_every_pair(self) -> bool:
        return True

    def distances(self, targets: Floats, intervals: Simultaneous) -> Distances:
        low, high = np.full((2, len(targets)), -np.inf)
        for block, least, most in intervals.all_leads():
            for bound, leads in [(low, most[:, self.safe]), (high, least[:, self.possible])]:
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

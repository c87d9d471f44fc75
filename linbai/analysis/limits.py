"""What intervals on several outcomes say together. The proof is in docs/mathematics/limits.md."""

from dataclasses import dataclass, field

import numpy as np

from designs import Floats
from linbai.analysis.excess import Mask, Standing
from linbai.analysis.verdicts import Verdicts
from linbai.analysis.wording import FAILS
from linbai.studies.limits import places
from theory import Distances, Question, Shortlist, Top
from theory.questions.distances import Simultaneous, positions
from theory.questions.dividing import Dividing


class _Behind(Distances):
    """With the most that each is behind the m-th best of the safe targets, which are those inside
    every limit by its eps.
    """

    safe: Floats


@dataclass(frozen=True, repr=False)
class _TopWithin(Top):
    """Distances are from the m-th best target that meets every limit."""

    standing: Standing = field(kw_only=True, repr=False)

    @property
    def needs_every_pair(self) -> bool:
        return True

    def __repr__(self) -> str:
        return "the best within limits"

    def reference(self, means: Floats) -> float:
        own = means[self.standing.seems_to_meet & np.isfinite(means)]
        return super().reference(own) if own.size >= self.m else np.nan

    def distances(self, targets: Floats, intervals: Simultaneous) -> Distances:
        standing, place = self.standing, self.m - 1
        sure, possible, maybe_safe = standing.meets(), ~standing.fails(), ~standing.fails(-1)
        low, high, behind_safe = np.full((3, len(targets)), -np.inf)
        for block, least, most in intervals.all_leads():
            for bound, leads, rivals in [
                (low, most, sure),
                (high, least, possible),
                (behind_safe, least, maybe_safe),
            ]:
                if rivals.sum() >= self.m:
                    bound[block] = 0.0 - np.partition(leads[:, rivals], place, axis=1)[:, place]
        found = _Behind(low, high if possible.sum() >= self.m else -high, low <= 0)
        found.safe = behind_safe
        return found

    def confirmed(self, distances: Distances) -> Mask:
        assert isinstance(distances, _Behind)
        return distances.contenders & (distances.safe <= self.eps)


def among_those_that_meet(question: Question, standing: Standing) -> Question:
    """What to ask of the main outcome. Only a ranking depends on which targets meet the limits."""
    if isinstance(question, Dividing):
        return question
    return _TopWithin(places(question), question.eps, standing=standing)


def within_limits(main: Verdicts, question: Question, standing: Standing) -> Verdicts:
    """From the verdicts for `among_those_that_meet`."""
    table, fails = main.table.copy(), standing.fails()
    unsafe, seems_to_meet = standing.fails(-1), standing.seems_to_meet
    is_rival = (table["verdict"] != "control").to_numpy()
    contender = table["contender"].to_numpy() & ~fails
    confirmed = table["confirmed"].to_numpy() & contender & standing.meets(1)
    verdict = np.where(confirmed, "confirmed", np.where(contender, "contender", "ruled out"))
    table["verdict"] = np.where(is_rival, np.where(fails, FAILS, verdict), "control")
    table["contender"], table["confirmed"] = contender, confirmed
    for own in standing.parts:
        ends = np.sort([own.level - own.limit.sign * end for end in (own.low, own.high)], axis=0)
        for suffix, column in zip(("estimate", "low", "high"), (own.means, *ends), strict=True):
            table[f"{own.limit.outcome} {suffix}"] = column

    order = sorted(main.ranking, key=lambda at: (fails[at], not seems_to_meet[at]))
    best_first = tuple(at for at in order if confirmed[at])
    if isinstance(question, Dividing):
        undecided = np.isin(table.index, [*main.shortlist.among, *main.shortlist.include])
        among = positions(undecided & is_rival & ~confirmed & ~unsafe)
        shortlist = Shortlist(among, best_first)
    elif confirmed.sum() >= places(question) or (confirmed | unsafe).all():
        shortlist = Shortlist((), best_first[: places(question)])
    else:  # a safe one may be beaten by one that is not
        shortlist = Shortlist(positions(contender))
    close = tuple(at for at in main.close if not fails[at])
    return Verdicts(table, tuple(order), shortlist, close, tuple(standing.parts))

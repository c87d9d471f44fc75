"""What simultaneous intervals say of a question.

The proofs are in docs/mathematics/intervals.md.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from designs import Floats, Ints

# Some targets, and bounds whose entry [a, j] is on the lead of the a-th of those over target j.
Leads = tuple[Ints, Floats, Floats]


class Simultaneous(Protocol):
    """Intervals in the reward's units. Those of any one call hold together, at the confidence."""

    def listed(self, rows: Floats) -> tuple[Floats, Floats]:
        """The lower and upper bounds on each y·θ."""

    def signed(self, rows: Floats) -> tuple[Floats, Floats]:
        """The same, where it is their signs that matter. A lower bound of 0 shows a gain."""
        return self.listed(rows)

    def all_leads(self) -> Iterator[Leads]:
        """Every target's lead over every other."""

    def leads_of_the_best(self) -> Iterator[Leads]:
        """The leads of the targets that may be best. Only those of the true best need hold."""


class Distances(NamedTuple):
    """Bounds on how far each target is behind a question's reference; negative is ahead."""

    low: Floats
    high: Floats
    contenders: NDArray[np.bool_]  # the targets that may belong in the answer

    def confirmed(self, eps: float) -> NDArray[np.bool_]:
        """The contenders that are shown to be at most ``eps`` behind."""
        return self.contenders & (self.high <= eps)


class Shortlist(NamedTuple):
    """The targets still to choose ``among``, and those to ``include`` in the answer regardless."""

    among: tuple[int, ...]
    include: tuple[int, ...] = ()

    def answer(self, chosen: tuple[int, ...]) -> tuple[int, ...]:
        """The whole answer, given the positions chosen in ``among``."""
        return (*self.include, *(self.among[at] for at in chosen))

    def within(self, targets: Ints) -> "Shortlist | None":
        """By positions in these targets. None if it is empty, or if one of its own is not there."""
        place = {int(target): at for at, target in enumerate(targets)}
        if not self.among or not {*self.among, *self.include} <= place.keys():
            return None
        return Shortlist(*(tuple(place[target] for target in part) for part in self))


def positions(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    """The indices at which ``mask`` is true."""
    return tuple(np.flatnonzero(mask).tolist())

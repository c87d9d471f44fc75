"""What one fit says of each target's lead over the others, a few targets at a time."""

from collections.abc import Iterator

import numpy as np
import scipy

from designs import Floats, Ints, squared_norms
from linbai.models.fit import Fit, comparable_groups, covers, standardise, tied_means

_BLOCK_ENTRIES = 500_000


class Contrasts:
    """Estimates and standard errors in units of the noise; 0 and inf where the fit has none."""

    def __init__(self, fit: Fit, targets: Floats, stretch: Floats | None = None) -> None:
        # Each distinct row once, so that two copies of a target are exactly level.
        rows, which = np.unique(targets - targets[0], axis=0, return_inverse=True)
        self.points = standardise(fit, rows)[0][which]
        self._stretched = self.points if stretch is None else self.points @ stretch
        self.means = tied_means(fit, rows)[which]
        self._groups = comparable_groups(fit, rows)[which]

    def leads(self, block: Ints, others: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """Entry [a, j] is for the lead of target ``block[a]`` over target ``others[j]``."""
        leads = self.means[block, None] - self.means[others]
        errors = scipy.spatial.distance.cdist(self._stretched[block], self._stretched[others])
        if self._groups.any():
            unknown = self._groups[block, None] != self._groups[others]
            leads[unknown], errors[unknown] = 0, np.inf
        return leads, errors


def estimates(fit: Fit, rows: Floats, stretch: Floats | None = None) -> tuple[Floats, Floats]:
    """The same for each y·θ."""
    points, means = standardise(fit, rows)
    points, known = points if stretch is None else points @ stretch, covers(fit, rows)
    return np.where(known, means, 0), np.where(known, np.sqrt(squared_norms(points)), np.inf)


def in_blocks(targets: Ints, width: int) -> Iterator[Ints]:
    """These targets, so few at a time that their leads over ``width`` others take little memory."""
    step = max(1, _BLOCK_ENTRIES // width)
    return (targets[at : at + step] for at in range(0, len(targets), step))

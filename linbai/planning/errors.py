"""How least squares errs under an allocation, and its largest standard error."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from designs import Floats, squared_norms

_FEW_POINTS = 1500  # all of whose pairs cost less than a simulation does
_SWEEPS = 4  # from a point to the one farthest from it; later ones rarely find more
_TILE = 512  # points a side, so that their distances stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Errors:
    """Row i errs by ``scale * points[i] @ η`` noise units, with η standard normal.

    With ``pairs``, the margins are the rows' differences. ``scale`` is the largest standard error
    of a margin or, among many pairs, a quick estimate of it from below.
    """

    points: Floats
    scale: float
    pairs: bool

    @classmethod
    def of(cls, points: Floats | None, *, pairs: bool) -> Self | None:
        """From `Variances.points`; None if some margin cannot be estimated."""
        if points is None:
            return None
        if not (size := float(np.abs(points).max(initial=0))):
            return cls(points, 0.0, pairs)
        points = points / size
        if not pairs:
            length = math.sqrt(squared_norms(points).max())
        else:
            points -= points.mean(axis=0)
            length = _diameter(points) if len(points) <= _FEW_POINTS else _far_apart(points)
        return cls(points / length, size * length, pairs)

    @cached_property
    def widest(self) -> float:
        """The largest standard error of a margin, or just above it."""
        if not (self.pairs and self.scale) or len(self.points) <= _FEW_POINTS:
            return self.scale
        # What single precision can lose in an inner product of this length.
        slack = 1 + 2 * (self.points.shape[1] + 4) * float(np.finfo(np.float32).eps)
        return self.scale * _diameter(self.points.astype(np.float32), least=1.0) * slack


def _far_apart(points: Floats) -> float:
    """The distance of some two points, which is at least half of the largest."""
    at, farthest = int(squared_norms(points).argmax()), 0.0
    for _ in range(_SWEEPS):
        distances = scipy.spatial.distance.cdist(points[[at]], points)[0]
        at, farthest = int(distances.argmax()), float(distances.max())
    return farthest


def _diameter(points: Floats, least: float = 0.0) -> float:
    """Of centred points. A pair is passed over if its radii cannot add up to the largest so far."""
    points = points[np.argsort(-squared_norms(points))]
    squares = squared_norms(points)[:, None]
    radii, ones = np.sqrt(squares[:, 0]), np.ones_like(squares)
    left, right = np.hstack([points, squares, ones]), np.hstack([-2 * points, ones, squares])
    for first in range(0, len(points), _TILE):
        for second in range(first, len(points), _TILE):
            if radii[first] + radii[second] <= least:
                break
            tile = left[first : first + _TILE] @ right[second : second + _TILE].T
            least = math.sqrt(max(least**2, float(tile.max())))
    return least

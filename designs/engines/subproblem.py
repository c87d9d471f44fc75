"""The part of a task that an engine is given: some arms and directions, with the rest fixed."""

from dataclasses import dataclass

import numpy as np

from designs.checks import Floats
from designs.criteria.base import Criterion


@dataclass(frozen=True, eq=False)
class Subproblem:
    """Minimise the criterion of ``rows`` at M = baseᵀbase + Σ vᵢxᵢxᵢᵀ, over 0 ≤ v ≤ caps.

    ``matrix @ v`` equals ``limits`` in its first ``equalities`` rows, which are independent, and is
    at most ``limits`` in the rest. The first row is all ones. At ``start``, which lies within the
    caps but may break the rows, M = I and the value is 1.
    """

    criterion: Criterion
    arms: Floats
    base: Floats
    rows: Floats
    caps: Floats
    matrix: Floats
    limits: Floats
    equalities: int
    start: Floats

    @property
    def capped(self) -> np.ndarray:
        """The arms whose caps can bind."""
        return np.flatnonzero(self.caps < self.limits[0])

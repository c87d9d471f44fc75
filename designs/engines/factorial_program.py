"""A program in the columns that the user gave, where they show a factorial's structure."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from designs.checks import Floats, Ints
from designs.directions import Directions
from designs.engines.levelling import NEARLY_LEVEL
from designs.engines.moments import DenseMoments, Moments, SparseMoments, sparse_moments
from designs.linalg import pivots, squared_norms
from designs.program import Program

_MOST_CONDITION = 1e4  # sparse maps square it, and must still be good to 1e-8
_SAMPLE = 200  # rows
_FEW_LEVELS = 20


def has_levels(arms: Floats) -> bool:
    """Whether most columns hold only a few values, as those of factors do."""
    sample = np.sort(arms[:: max(1, len(arms) // _SAMPLE) | 1], axis=0)
    return bool(np.median(np.count_nonzero(np.diff(sample, axis=0), axis=0)) < _FEW_LEVELS)


@dataclass(frozen=True, eq=False)
class FactorialProgram:
    """A preconditioned program beside its arms and directions as given."""

    program: Program
    arms: Floats
    directions: Directions

    def restricted(self, arms: Ints, rows: Ints) -> "FactorialProgram":
        """With only these arms, and these rows of the directions or targets."""
        program, kind = self.program, self.directions.like
        if len(arms) < len(self.arms):
            program = replace(program, arms=program.arms[arms])
        elif len(rows) == len(self.directions.rows):
            return self
        program = replace(program, directions=kind(program.directions.rows[rows]))
        return FactorialProgram(program, self.arms[arms], kind(self.directions.rows[rows]))

    @property
    def is_flat(self) -> bool:
        """Whether optimal designs are likely to need most arms. A response surface's do not."""
        leverages = squared_norms(self.program.arms)
        level = leverages.max() < NEARLY_LEVEL * leverages.mean()
        return bool(level) or isinstance(self.arm_moments, SparseMoments)

    @property
    def is_well_conditioned(self) -> bool:
        """Whether the columns as given are fit to compute with."""
        return self.program.whitening.condition <= _MOST_CONDITION

    @cached_property
    def arm_moments(self) -> Moments:
        """Sparse maps on the given columns if they are quicker, or else dense and whitened."""
        found = self.is_well_conditioned and sparse_moments(self._independent(self.arms))
        return found or DenseMoments(self.program.arms)

    def direction_moments(self, ids: Ints) -> Moments:
        """The maps of some directions, in the coordinates of `arm_moments`."""
        if not isinstance(self.arm_moments, SparseMoments):
            return DenseMoments(self.program.directions.take(ids))
        rows = self._independent(self.directions.take(ids)) / self.program.length
        return sparse_moments(rows) or DenseMoments(rows)

    def _independent(self, rows: Floats) -> Floats:
        return (rows / self.program.whitening.column_scale)[:, self._columns]

    @cached_property
    def _columns(self) -> Ints | slice:
        """Columns that span the rest. Dropping the others changes no variance."""
        whitening = self.program.whitening
        if whitening.rank == self.arms.shape[1]:
            return slice(None)
        return np.sort(pivots(np.linalg.qr(whitening.basis)[0]))

"""D, A and I as functions of the information in a `Space`'s features, on the user's scale."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from designs import Floats
from linbai.exact.averaging import second_moments
from linbai.exact.linear import combination
from linbai.exact.space import Space

NAMES = ("D", "A", "I")

_FLOOR = 1e-7  # of the most that any direction counts for


@dataclass(frozen=True, eq=False)
class Criterion:
    """A unit times det(M)^(−1/p) or, with ``targets`` Y, times tr(Y M⁻¹ Yᵀ)."""

    targets: Floats | None = None
    log_unit: float = 0.0

    @classmethod
    def named(cls, name: str, space: Space) -> Self:
        """As in docs/criteria.md. Dependent columns are taken on their span, and under A every
        level has a column of its own.
        """
        if name == "I":
            sizes, turn = np.linalg.eigh(second_moments(space))
            return cls._of_targets((turn * np.sqrt(np.maximum(sizes, 0))).T)
        columns, triangle = space.columns, space.white[space.kept]
        rows = columns(space.sample)
        spanned: Floats = np.eye(space.rank)
        if name == "A" or space.rank < rows.shape[1]:
            wanted = columns.with_every_level(space.sample) if name == "A" else rows
            if wanted.shape[1] > space.rank:
                spanned = _root_of_span(rows[:, space.kept], wanted)
        if name == "D":
            logs = np.log(np.abs(triangle.diagonal())) - np.log(np.abs(spanned.diagonal()))
            return cls(None, 2 * float(logs.mean()))
        coefficients = triangle if columns.to_users is None else columns.to_users @ triangle
        return cls._of_targets(np.linalg.solve(spanned.T, coefficients))

    @classmethod
    def _of_targets(cls, targets: Floats) -> Self:
        size = float(np.abs(targets).max())
        return cls(targets / size, 2 * math.log(size))

    @cached_property
    def floored(self) -> "Criterion":
        """The one to search by. In odd units some directions count for nothing, and a design would
        be free to lose them.
        """
        if self.targets is None:
            return self
        _, sizes, turn = np.linalg.svd(self.targets)
        return Criterion(
            np.maximum(sizes, math.sqrt(_FLOOR) * sizes[0])[:, None] * turn, self.log_unit
        )

    def loss(self, information: Floats) -> Floats:
        """The log of the value, for matrices along the last two axes."""
        if self.targets is None:
            return self.log_unit - np.linalg.slogdet(information)[1] / information.shape[-1]
        solved = self.targets @ np.linalg.inv(information)
        return self.log_unit + np.log(np.abs((solved * self.targets).sum(axis=(-2, -1))))

    def steepest(self, information: Floats) -> Floats:
        """U, such that the loss falls along UᵀU, and tr(U M Uᵀ) = 1."""
        if self.targets is None:
            return np.linalg.inv(np.linalg.cholesky(information)) / math.sqrt(len(information))
        root = np.linalg.solve(information, self.targets.T).T
        return root / math.sqrt(np.vdot(root, self.targets))

    def log_gain(self, root: Floats) -> float:
        """For every M, the value is at least this gain over tr(U M Uᵀ)."""
        if self.targets is None:
            return self.log_unit + math.log(len(root)) + 2 * np.linalg.slogdet(root)[1] / len(root)
        return self.log_unit + 2 * math.log(np.linalg.norm(self.targets @ root.T, "nuc"))


def _root_of_span(kept: Floats, wanted: Floats) -> Floats:
    """A triangle R with RᵀR = EEᵀ, where E takes the independent columns to those wanted."""
    if (change := combination(kept, wanted)) is None:
        raise ValueError(
            "The formula's columns are so nearly dependent that the criterion cannot be computed. "
            "Centre the factors, as in scale(x) or poly(x, 2), or use criterion='I'."
        )
    return np.asarray(np.linalg.qr(change.T, mode="r"))

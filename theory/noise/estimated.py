"""Gaussian noise whose size a pilot has estimated."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from designs import Floats, Ints
from theory.noise.base import Noise, PerArm
from theory.noise.estimation import critical_value
from theory.text import span


@dataclass(frozen=True, eq=False)
class Estimated(Noise):
    """One estimate, which any known ratios between the arms share, or one for each of ``groups``.

    With groups, ``df`` is given for each arm, and ``by`` may name the factors that make them.
    """

    sd: PerArm
    df: PerArm
    groups: Ints | None = None
    by: str = ""

    def describe(self) -> str:
        return f"independent Gaussian noise with sd {span(self.sd)}{self._allowance()}"

    def critical(self, tail: float, at_once: int | None = None) -> float:
        if self.groups is None:
            return super().critical(tail)
        return critical_value(self.dfs, at_once or len(self.dfs), tail)

    @property
    def dfs(self) -> Floats:
        if self.groups is None:
            return super().dfs
        return np.asarray(self.df)[np.unique(self.groups, return_index=True)[1]]

    def at(self, arms: Ints) -> Self:
        own = super().at(arms)
        if own.groups is None:
            return own
        return replace(own, groups=np.unique(own.groups, return_inverse=True)[1])

    def options(self) -> dict[str, Any]:
        if self.groups is not None and equal_pairs(self.sd, self.df).max() < self.groups.max():
            return super().options()  # two estimates are equal, so the numbers would merge them
        return {"noise_sd": self.sd, "noise_df": self.df}

    def summary(self) -> str:
        by = f" by {self.by}" if self.by else ""
        return f"noise sd {span(self.sd)}{by} ({self._origin()})"

    def condition(self) -> str:
        if self.groups is None:
            return super().condition()
        return "each group's noise is Gaussian, with the sd that it had in the pilot"


def equal_pairs(sds: PerArm, dfs: PerArm) -> Ints:
    """The groups that `Problem`'s arguments mean: arms with the same sd and degrees of freedom."""
    pairs = np.column_stack(np.broadcast_arrays(sds, dfs))
    return np.unique(pairs, axis=0, return_inverse=True)[1].ravel()

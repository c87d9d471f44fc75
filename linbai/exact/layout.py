"""How the runs fall into blocks or whole plots, and what that costs in information."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from designs import Floats, Ints, NotEstimableError
from linbai.studies.forbidden import Mask

VARIANCE_RATIO = 1.0  # of a whole plot's effect to one run's noise

_SPARE_PLOTS = 2  # beyond the parameters between plots, so that their variance can be estimated


@dataclass(frozen=True, eq=False)
class Layout:
    """Consecutive runs make up blocks of these ``sizes``, and the information is XᵀWX.

    Where some factor ``is_hard`` to change, the blocks are whole plots with random effects, and W
    is the inverse of the runs' covariance. Otherwise the blocks' effects are fitted, and average
    zero over the runs. One block then has W = I.
    """

    sizes: Ints
    is_hard: Mask

    @classmethod
    def of(cls, runs: int, n_blocks: int, is_hard: Mask) -> Self:
        """With sizes as equal as can be."""
        return cls(runs // n_blocks + (np.arange(n_blocks) < runs % n_blocks), is_hard)

    @property
    def runs(self) -> int:
        """In all."""
        return len(self.blocks)

    @property
    def is_split(self) -> bool:
        """Whether the blocks are whole plots."""
        return bool(self.is_hard.any())

    @property
    def inflation(self) -> float:
        """The least factor by which a whole plot's effect raises the variance of its mean."""
        return float(1 + VARIANCE_RATIO * self.sizes.min())

    @cached_property
    def blocks(self) -> Ints:
        """That of each run."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def starts(self) -> Ints:
        """Each block's first run."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def shrinkage(self) -> Floats:
        """For each run, the share of its block's sum that W takes away."""
        return (1 / (self.sizes + (1 / VARIANCE_RATIO if self.is_split else 0)))[self.blocks]

    @cached_property
    def diagonal(self) -> Floats:
        """Of W."""
        return 1 - self.shrinkage + (0 if self.is_split else 1 / self.runs)

    def weighed(self, rows: Floats) -> Floats:
        """W times rows, over (…, run, feature)."""
        if len(self.sizes) == 1 and not self.is_split:
            return rows
        sums = np.add.reduceat(rows, self.starts, axis=-2)
        found = rows - self.shrinkage[:, None] * sums.take(self.blocks, axis=-2)
        return found if self.is_split else found + sums.sum(axis=-2, keepdims=True) / self.runs

    def shuffled(self, rng: np.random.Generator) -> Ints:
        """An order of the runs: the blocks at random, and at random within each."""
        return np.lexsort((rng.random(self.runs), rng.permutation(len(self.sizes))[self.blocks]))


def count_whole_plots(runs: int, parameters: int, between: int, balance: int) -> int:
    """The fewest that leave some to spare beyond the parameters ``between`` plots, or up to twice
    as many if those are of equal size and, better, a multiple of ``balance``.
    """
    if between > runs - 1:
        raise NotEstimableError(
            f"With {runs:,} runs, each would need a whole plot of its own. Give more runs, or "
            "leave out hard_to_change."
        )
    # Comparisons within the plots need runs too, and if possible one to spare.
    most = max(between, min(runs // 2, runs - 1 - (parameters - between)))
    least = min(max(between + _SPARE_PLOTS, 4), most)
    choices = range(least, min(2 * least, most) + 1)
    return min(
        choices, key=lambda count: (runs % count > 0, balance // math.gcd(count, balance) > 1)
    )

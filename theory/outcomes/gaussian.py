"""Measurements."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from designs import Floats, Ints
from theory.outcomes.base import OutcomeModel


@dataclass(frozen=True)
class Gaussian(OutcomeModel):
    """The mean, plus normal noise that has the same sd on every arm."""

    noise_sd: float

    @classmethod
    def for_noise(cls, noise_sd: float) -> Self:
        return cls(noise_sd)

    def sd(self, means: Floats) -> Floats:
        return np.full(np.shape(means), self.noise_sd)

    def sample(self, means: Floats, counts: Ints, rng: np.random.Generator) -> Floats:
        return counts * means + self.noise_sd * np.sqrt(counts) * rng.standard_normal(len(counts))

    def sample_squares(
        self, means: Floats, counts: Ints, sums: Floats, rng: np.random.Generator
    ) -> Floats:
        """The scatter within an arm is σ²·χ² on one less than its runs, whatever their sum."""
        shapes = (counts - 1) / 2
        # NumPy checks one shape much faster than an array, and sequential methods pull one arm.
        scatter = rng.standard_gamma(shapes[0] if len(shapes) == 1 else shapes)
        return sums * sums / counts + 2 * self.noise_sd * self.noise_sd * scatter

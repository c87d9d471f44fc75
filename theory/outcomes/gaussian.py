"""Measurements."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from designs import Floats, Ints
from theory.outcomes.base import OutcomeModel


@dataclass(frozen=True)
class Gaussian(OutcomeModel):
    """The mean, plus normal noise with one sd for all the arms, or one for each."""

    noise_sd: float | Floats

    @classmethod
    def for_noise(cls, noise_sd: float | Floats) -> Self:
        return cls(noise_sd)

    def at(self, arms: Ints) -> Self:
        return type(self)(self.noise_sd[arms]) if isinstance(self.noise_sd, np.ndarray) else self

    def sd(self, means: Floats) -> Floats:
        return np.full(np.shape(means), self.noise_sd)

    def sample(self, means: Floats, counts: Ints, rng: np.random.Generator) -> Floats:
        return counts * means + self.noise_sd * np.sqrt(counts) * rng.standard_normal(len(counts))

    def sample_squares(
        self, means: Floats, counts: Ints, sums: Floats, rng: np.random.Generator
    ) -> Floats:
        """The scatter within an arm is σ²·χ² on one less than its runs, whatever their sum."""
        variance = self.noise_sd * self.noise_sd
        if len(counts) > 1 or isinstance(variance, np.ndarray):
            return sums * sums / counts + 2 * variance * rng.standard_gamma((counts - 1) / 2)
        # Sequential methods pull one arm at a time, and plain numbers are several times quicker.
        count, total = counts.item(), sums.item()
        return np.array(
            [total * total / count + 2 * variance * rng.standard_gamma((count - 1) / 2)]
        )

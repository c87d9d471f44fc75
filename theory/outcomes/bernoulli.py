"""Yes/no outcomes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from designs import Floats, Ints
from theory.outcomes.base import OutcomeModel


@dataclass(frozen=True)
class Bernoulli(OutcomeModel):
    """1 with the mean as its chance, and otherwise 0."""

    possible_means: ClassVar[tuple[float, float]] = (0.0, 1.0)
    largest_sd: ClassVar[float] = 0.5  # at a mean of ½; a guarantee for every θ must assume it

    def sd(self, means: Floats) -> Floats:
        return np.sqrt(means * (1 - means))

    def sample(self, means: Floats, counts: Ints, rng: np.random.Generator) -> Floats:
        return rng.binomial(counts, means).astype(float)

    def sample_squares(
        self, means: Floats, counts: Ints, sums: Floats, rng: np.random.Generator
    ) -> Floats:
        return sums

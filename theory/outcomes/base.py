"""What an outcome model must say."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from designs import Floats, Ints


class OutcomeModel(ABC):
    """How a simulation draws runs around their mean.

    Runs are drawn as sums, so that a batch costs the same at any size.
    """

    possible_means: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @classmethod
    def for_noise(cls, noise_sd: float | Floats) -> Self:
        """The model for a problem with this noise, which most models fix by their mean instead."""
        return cls()

    def at(self, arms: Ints) -> Self:
        """The model for a list of these arms, where it differs from arm to arm."""
        return self

    @abstractmethod
    def sd(self, means: Floats) -> Floats:
        """The standard deviation of one run at each mean."""

    @abstractmethod
    def sample(self, means: Floats, counts: Ints, rng: np.random.Generator) -> Floats:
        """For each mean, the sum of so many runs."""

    def sample_squares(
        self, means: Floats, counts: Ints, sums: Floats, rng: np.random.Generator
    ) -> Floats | None:
        """The sums of those runs' squares, given their sums; None if they cannot be drawn."""
        return None

"""Answer batches from real outcomes, with no model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from designs import as_positive, as_vector
from linbai.protocol.messages import Batch, Observation


@dataclass(frozen=True, eq=False, init=False)
class Resampler:
    """Rewards drawn with replacement from real outcomes, plus Gaussian noise if wanted.

    Parameters
    ----------
    outcomes : sequence of array_like
        For each arm, its observed outcomes, with larger better.
    noise_sd : float
        Added noise, for tables with one row per arm.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 9, 0])
    >>> real = Resampler([[0, 1], [8, 10], [-1, 0]])
    >>> lb.run(easy, lb.algorithms.Static(30), rewards=real, rng=0).recommended
    1
    """

    outcomes: tuple[np.ndarray, ...]
    noise_sd: float

    def __init__(self, outcomes: Sequence[ArrayLike], *, noise_sd: float = 0.0) -> None:
        rows = tuple(
            as_vector(f"outcomes[{arm}]", row, np.size(row), "run")
            for arm, row in enumerate(outcomes)
        )
        for arm, row in enumerate(rows):
            if not row.size:
                raise ValueError(f"Arm {arm} has no outcome to resample. Leave that arm out.")
        vars(self).update(outcomes=rows, noise_sd=as_positive("noise_sd", noise_sd, or_zero=True))

    def observe(
        self, batch: Batch, rng: np.random.Generator, scatter: np.random.Generator | None = None
    ) -> Observation:
        """A batch's results, at a cost that does not depend on its size.

        Sums of squares are drawn only from ``scatter``, so that asking for them changes no sum.
        """
        counts, rows = batch.counts, [self.outcomes[arm] for arm in batch.indices]
        sums = np.sqrt(counts) * self.noise_sd * rng.normal(size=len(counts))
        sizes, within = np.array([len(row) for row in rows]), np.zeros(len(counts))
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            picks = rng.multinomial(counts[alike], np.full(size, 1 / size))
            values = np.array([rows[at] for at in alike])
            drawn = (picks * values).sum(axis=1)
            sums[alike] += drawn
            within[alike] = (picks * (values - (drawn / counts[alike])[:, None]) ** 2).sum(axis=1)
        if scatter is None:
            return Observation(batch.indices, counts, sums, blocks=batch.blocks)
        if self.noise_sd:  # the added noise makes the scatter a noncentral χ²
            variance, degrees = self.noise_sd**2, np.maximum(counts - 1, 1)
            within = variance * scatter.noncentral_chisquare(degrees, within / variance)
        squares = sums * sums / counts + within * (counts > 1)
        return Observation(batch.indices, counts, sums, squares, blocks=batch.blocks)

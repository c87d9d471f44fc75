"""Where simulated rewards come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from designs.checks import as_positive, as_vector
from linbai.protocol import Batch, Observation
from theory.instance import Instance

Sampler = Callable[[int, int, np.random.Generator], ArrayLike]
Source = Callable[[Batch, np.random.Generator], Observation]

_AT_ONCE = 1_000_000  # rewards asked of a user's sampler, so that memory does not grow with pulls


@dataclass(frozen=True, eq=False, init=False)
class Resampler:
    """Rewards drawn with replacement from real outcomes, plus Gaussian noise if wanted.

    Parameters
    ----------
    outcomes : sequence of array_like
        For each arm, its observed outcomes, with larger better.
    noise_sd : float
        Added noise, for tables with one row per arm.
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

    def observe(self, batch: Batch, rng: np.random.Generator) -> Observation:
        """A batch's results, at a cost that does not depend on its size."""
        sums = np.sqrt(batch.counts) * self.noise_sd * rng.normal(size=len(batch.counts))
        rows = [self.outcomes[arm] for arm in batch.indices]
        sizes = np.array([len(row) for row in rows])
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            picks = rng.multinomial(batch.counts[alike], np.full(size, 1 / size))
            sums[alike] += (picks * np.array([rows[at] for at in alike])).sum(axis=1)
        return Observation(batch.indices, batch.counts, sums)


Rewards = str | Sampler | Resampler


def reward_source(instance: Instance, rewards: Rewards) -> Source:
    """The function that answers batches on this instance."""
    means, noise_sd = instance.means, instance.noise_sd

    def gaussian(batch: Batch, rng: np.random.Generator) -> Observation:
        noise = noise_sd * np.sqrt(batch.counts) * rng.standard_normal(len(batch.counts))
        return Observation(batch.indices, batch.counts, batch.counts * means[batch.indices] + noise)

    def bernoulli(batch: Batch, rng: np.random.Generator) -> Observation:
        sums = rng.binomial(batch.counts, means[batch.indices].clip(0, 1)).astype(float)
        return Observation(batch.indices, batch.counts, sums, sums)

    if isinstance(rewards, Resampler):
        if len(rewards.outcomes) != len(means):
            raise ValueError(
                f"rewards covers {len(rewards.outcomes)} arms, but there are {len(means)}."
            )
        return rewards.observe
    if callable(rewards):
        return lambda batch, rng: _sample(rewards, batch, rng)
    if rewards == "bernoulli":
        worst = int(np.abs(means - 0.5).argmax())
        if abs(means[worst] - 0.5) > 0.5 + 1e-12:
            raise ValueError(
                "Bernoulli rewards need means from 0 to 1, but "
                f"{instance.problem.arm_labels[worst]} has mean {means[worst]:g}."
            )
        return bernoulli
    if rewards != "gaussian":
        raise ValueError(
            f"rewards must be 'gaussian', 'bernoulli', 'table' (for a study) or a function "
            f"sampler(arm, count, rng), not {rewards!r}."
        )
    return gaussian


def _sample(sampler: Sampler, batch: Batch, rng: np.random.Generator) -> Observation:
    sums, squares = np.zeros((2, len(batch.indices)))
    for position, (arm, count) in enumerate(
        zip(batch.indices.tolist(), batch.counts.tolist(), strict=True)
    ):
        for start in range(0, count, _AT_ONCE):
            size = min(_AT_ONCE, count - start)
            drawn = as_vector(f"sampler({arm}, {size}, rng)", sampler(arm, size, rng), size, "pull")
            sums[position] += drawn.sum()
            squares[position] += drawn @ drawn
    return Observation(batch.indices, batch.counts, sums, squares)

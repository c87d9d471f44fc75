"""Where simulated rewards come from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from designs import Floats, as_vector, call_users
from linbai.models import Regression, Runs
from linbai.protocol import Batch, Observation
from linbai.protocol.resampler import Resampler
from theory import Instance, Problem, outcomes
from theory.noise.base import PerArm
from theory.outcomes import Gaussian, OutcomeModel

Sampler = Callable[[int, int, np.random.Generator], ArrayLike]
Rewards = str | Sampler | Resampler
# Takes a batch, the stream for its sums, and the stream for its scatter or None to go without.
Source = Callable[[Batch, np.random.Generator, np.random.Generator | None], Observation]

_AT_ONCE = 1_000_000  # rewards asked of a user's sampler, so that memory does not grow with pulls
_ROUNDING = 1e-12  # how far a mean may stray outside its model's range


def reward_source(instance: Instance, rewards: Rewards) -> Source:
    """The function that answers batches on this instance."""
    if isinstance(rewards, Resampler):
        if len(rewards.outcomes) != len(instance.means):
            raise ValueError(
                f"rewards covers {len(rewards.outcomes)} arms, but there are {len(instance.means)}."
            )
        return rewards.observe
    if callable(rewards):
        return lambda batch, rng, _: _sample(rewards, batch, rng)
    independent = partial(_draw, *reward_model(instance, rewards))
    if instance.problem.covariance:
        return partial(_with_shared_effects, instance.problem, independent)
    return independent


def reward_model(instance: Instance, name: str) -> tuple[OutcomeModel, Floats]:
    """The outcome model that this name stands for on the instance, and the arms' means under it."""
    model = _model_named(name, instance.noise_sd)
    if (own := instance.problem.noise.family) and isinstance(model, Gaussian | type(own)):
        return own, instance.means
    means = instance.means.clip(*model.possible_means)
    if (excess := np.abs(means - instance.means)).max() > _ROUNDING:
        low, high = model.possible_means
        raise ValueError(
            f"{type(model).__name__} rewards need means from {low:g} to {high:g}, but "
            f"{instance.problem.arm_labels[excess.argmax()]} has mean "
            f"{instance.means[excess.argmax()]:g}."
        )
    return model, means


def _model_named(name: object, noise_sd: PerArm) -> OutcomeModel:
    names = {own.lower(): own for own in outcomes.__all__}
    if not isinstance(name, str) or name not in names:
        raise ValueError(
            f"rewards must be {', '.join(map(repr, names))}, 'table' (for a study) or a function "
            f"sampler(arm, count, rng), not {name!r}."
        )
    return getattr(outcomes, names[name]).for_noise(noise_sd)


def _draw(
    model: OutcomeModel,
    means: Floats,
    batch: Batch,
    rng: np.random.Generator,
    scatter: np.random.Generator | None,
) -> Observation:
    pulled, model = means[batch.indices], model.at(batch.indices)
    sums = model.sample(pulled, batch.counts, rng)
    squares = None if scatter is None else model.sample_squares(pulled, batch.counts, sums, scatter)
    return Observation(batch.indices, batch.counts, sums, squares, blocks=batch.blocks)


def _with_shared_effects(
    problem: Problem,
    independent: Source,
    batch: Batch,
    rng: np.random.Generator,
    scatter: np.random.Generator | None,
) -> Observation:
    """Each random term of the covariance is drawn afresh for the batch. Free effects are 0."""
    seen, shifts = independent(batch, rng, scatter), np.zeros(len(batch.indices))
    for effects in Regression.of(problem, Runs.planned(batch)).without_free_effects().effects:
        loadings = effects.matrix() * effects.ratio * problem.noise_unit
        shifts += loadings @ rng.standard_normal(loadings.shape[1])
    sums, squares = seen.sums + seen.counts * shifts, seen.sums_of_squares
    if squares is not None:
        squares = squares + shifts * (seen.sums + sums)
    return replace(seen, sums=sums, sums_of_squares=squares)


def _sample(sampler: Sampler, batch: Batch, rng: np.random.Generator) -> Observation:
    sums, squares = np.zeros((2, len(batch.indices)))
    entries = zip(batch.indices.tolist(), batch.counts.tolist(), strict=True)
    for position, (arm, count) in enumerate(entries):
        for start in range(0, count, _AT_ONCE):
            size = min(_AT_ONCE, count - start)
            given = call_users(sampler, arm, size, rng)
            drawn = as_vector(f"sampler({arm}, {size}, rng)", given, size, "pull")
            sums[position] += drawn.sum()
            squares[position] += drawn @ drawn
    return Observation(batch.indices, batch.counts, sums, squares, blocks=batch.blocks)

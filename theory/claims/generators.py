"""Hypothesis strategies for small, hard instances that shrink to readable ones.

Entries are small multiples of ½ or ¼, and each hard feature is switched on by a draw that shrinks
to off.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from hypothesis import assume, strategies as st

from designs import Floats, Ints, as_count
from theory.instance import Instance

TARGETS = ("arms", "subset", "any")
MAX_DIM, MAX_ARMS = 20, 60
_CLEAR_LEAD = 0.05  # of the largest gap; a smaller lead is a near tie


@dataclass(frozen=True)
class Space:
    """The instances to search. The best target is always unique.

    Parameters
    ----------
    min_dim, max_dim, min_arms, max_arms : int
    targets : {"any", "subset", "arms"}
        Any targets in the arms' span; some of the arms (Z ⊆ X); or the arms themselves.
    misspecified : bool or None
        Whether the means depart from the linear model; None for both kinds.
    small_gaps : bool
        Keep every gap within twice the noise sd, as the papers assume.
    unit_noise : bool
        Keep the noise sd at 1.
    extreme : bool
        Include near ties, and columns scaled by up to a million either way.
    """

    min_dim: int = 1
    max_dim: int = 4
    min_arms: int = 2
    max_arms: int = 7
    targets: str = "any"
    misspecified: bool | None = None
    small_gaps: bool = False
    unit_noise: bool = False
    extreme: bool = True

    def __post_init__(self) -> None:
        as_count(
            "max_dim",
            self.max_dim,
            least=as_count("min_dim", self.min_dim, most=MAX_DIM),
            most=MAX_DIM,
        )
        least = as_count("min_arms", self.min_arms, least=2, most=MAX_ARMS)
        as_count("max_arms", self.max_arms, least=least, most=MAX_ARMS)
        if self.targets not in TARGETS:
            raise ValueError(f"targets must be one of {TARGETS}, not {self.targets!r}.")

    def instances(self) -> st.SearchStrategy[Instance]:
        """The strategy."""
        return _instances(self)

    def smaller(self, instance: Instance) -> Iterator[Instance]:
        """The instances of this space that lack one of its columns, arms or targets."""
        problem = instance.problem
        whole = [np.arange(size) for size in (problem.dim, problem.n_arms, problem.n_targets)]
        for axis in range(3 if problem.has_separate_targets else 2):
            for index in whole[axis][::-1]:
                columns, arms, targets = (
                    kept[kept != index] if at == axis else kept for at, kept in enumerate(whole)
                )
                targets = targets if problem.has_separate_targets else arms
                with suppress(ValueError):  # too few are left, or the arms don't span the targets
                    candidate = _restricted(instance, columns, arms, targets)
                    if self._allows(candidate) and candidate.min_gap > 1e-7 * candidate.noise_unit:
                        yield candidate

    def contains(self, instance: Instance) -> bool:
        """Whether an instance meets every restriction but that on the noise."""
        return (
            self._allows(instance)
            and (self.targets != "arms" or not instance.problem.has_separate_targets)
            and instance.dim <= self.max_dim
            and len(instance.arms) <= self.max_arms
            and (self.extreme or instance.min_gap > _CLEAR_LEAD * instance.gaps.max())
        )

    def _allows(self, instance: Instance) -> bool:
        return (
            instance.dim >= self.min_dim
            and len(instance.arms) >= self.min_arms
            and instance.min_gap > 0
            and (self.targets == "any" or instance.problem.target_arms is not None)
            and (self.misspecified is None or self.misspecified != instance.is_linear(instance.dim))
            and (not self.small_gaps or instance.gaps.max() <= 2 * instance.noise_unit)
        )


def forget_instances() -> None:
    """From now on, generate new objects, for which nothing has been remembered."""
    _interned.cache_clear()


@cached(LRUCache(2000), key=repr)
def _interned(instance: Instance) -> Instance:
    """One object for equal instances, so that claims which share a seed also share solves."""
    return instance


def _restricted(instance: Instance, columns: Ints, arms: Ints, targets: Ints) -> Instance:
    features = instance.arms[arms][:, columns]
    options: dict[str, Any] = {
        "targets": instance.targets[targets][:, columns],
        "noise_sd": instance.noise_unit,
    }
    if instance.theta is not None:
        return Instance(features, instance.theta[columns], **options)
    return Instance.from_means(
        features, instance.means[arms], target_means=instance.target_means[targets], **options
    )


@st.composite
def _instances(draw: st.DrawFn, space: Space) -> Instance:
    def grid(*shape: int) -> Floats:
        size = math.prod(shape)
        return (
            np.reshape(draw(st.lists(st.integers(-4, 4), min_size=size, max_size=size)), shape) / 2
        )

    def sometimes() -> bool:
        return draw(st.integers(0, 3)) == 3

    dim = draw(st.integers(space.min_dim, space.max_dim))
    n_arms = draw(st.integers(space.min_arms, space.max_arms))
    # Hypothesis favours zeros, so they stand for something useful: the standard basis.
    arms, theta = np.eye(n_arms, dim) + grid(n_arms, dim), np.eye(dim)[0] + grid(dim) / 2
    if sometimes():
        theta[draw(st.integers(1, dim)) :] = 0
    if dim > 1 and sometimes():
        arms[:, 0] = 1
    if dim > 1 and sometimes():
        arms[:, -1] = arms[:, :-1] @ grid(dim - 1)
    if space.extreme and sometimes():  # the runner-up becomes a near tie, in the same span
        first, second = np.argsort(-arms @ theta, kind="stable")[:2]
        level = arms[first] @ theta
        assume(level != 0)
        closeness = 10.0 ** -draw(st.integers(1, 4))
        arms[second] += arms[first] * (
            (arms[first] - arms[second]) @ theta * (1 - closeness) / level
        )

    kind = draw(st.sampled_from(TARGETS[: TARGETS.index(space.targets) + 1]))
    n_targets = n_arms if kind == "arms" else draw(st.integers(2, n_arms))
    targets = arms[:n_targets] + (grid(n_targets, n_arms) @ arms if kind == "any" else 0)
    points, which = np.unique(np.vstack([arms, targets]) + 0.0, axis=0, return_inverse=True)
    means = points @ theta
    misspecified = sometimes() if space.misspecified is None else space.misspecified
    if misspecified:
        means += (grid(len(points)) + np.arange(len(points)) % 2 / 4) * 4.0 ** -draw(
            st.sampled_from([4, 3, 5, 2, 1])
        )
    gaps = means[which[n_arms:]].max() - means[which[n_arms:]]
    assume(np.sort(gaps)[1] > (1e-7 if space.extreme else _CLEAR_LEAD * gaps.max()))

    noise_sd = 1.0
    if space.small_gaps or not sometimes():
        shrink = 2.0 ** min(0, math.floor(math.log2(2 / gaps.max())))
        theta, means = theta * shrink, means * shrink
    if not space.unit_noise and sometimes():
        noise_sd = draw(st.sampled_from([2.0, 0.125, 64.0]))
        theta, means = theta * noise_sd, means * noise_sd
    if space.extreme and sometimes():
        scale = 10.0 ** (3 * grid(dim).round())
        arms, targets, theta = arms * scale, targets * scale, theta / scale

    options: dict[str, Any] = {"targets": targets + 0.0, "noise_sd": noise_sd}
    if misspecified:
        arm_means, target_means = np.split(means[which], [n_arms])
        instance = Instance.from_means(arms + 0.0, arm_means, target_means=target_means, **options)
        assume(space.misspecified is None or instance.intrinsic_dim is None)
    else:
        instance = Instance(arms + 0.0, theta + 0.0, **options)
    return _interned(instance)

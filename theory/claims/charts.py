"""Instances of one shape as points of a vector space, in which a search can move freely."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from designs import Floats
from theory.claims.generators import TARGETS, Space
from theory.instance import Instance


@dataclass(frozen=True, eq=False)
class Chart:
    """Its origin is ``start``, and a step of 1 changes a number by about the size of its kind.

    The numbers are the arms, θ, any separate targets, and any departures from linear means.
    Targets that are arms stay so. Others stay in the arms' span.
    """

    start: Instance
    parts: dict[str, Floats]
    steps: dict[str, Floats]  # 0 for a number that is held

    @classmethod
    def around(cls, start: Instance) -> Iterator[Self]:
        """One with every number free. If the start has an intercept, or θ ends in zeros, another
        that keeps those, since a conjecture's hypotheses may need them.
        """
        problem, (points, means) = start.problem, start.points()
        theta = np.linalg.lstsq(points, means)[0] if start.theta is None else start.theta
        widths = np.abs(points).max(axis=0) + ~points.any(axis=0)
        reach = np.abs(means).max() or start.noise_unit
        parts, steps = (
            {"arms": start.arms, "theta": theta},
            {"arms": widths, "theta": reach / widths},
        )
        if problem.target_arms is None and problem.rank == problem.dim:
            parts["targets"], steps["targets"] = start.targets, widths
        elif problem.target_arms is None:
            leads = (start.targets - start.targets[0]).T
            parts["mix"], steps["mix"] = np.linalg.lstsq(start.arms.T, leads)[0].T, 1.0
        if start.theta is None:
            misfit = (means - points @ theta)[
                : None if problem.target_arms is None else len(start.arms)
            ]
            parts["misfit"], steps["misfit"] = misfit, np.abs(misfit).max()
        steps = {name: np.broadcast_to(steps[name], part.shape) for name, part in parts.items()}
        yield cls(start, parts, steps)

        varies, matters = np.ptp(points, axis=0) > 0, np.arange(start.dim) <= _last_used(theta)
        if not (varies.all() and matters.all()):
            free = {"arms": varies, "targets": varies, "theta": matters}
            yield cls(start, parts, {name: steps[name] * free.get(name, 1) for name in parts})

    @property
    def size(self) -> int:
        """How many numbers are free."""
        return sum(map(np.count_nonzero, self.steps.values()))

    def at(self, point: Floats, digits: int | None = None) -> Instance:
        """The instance there, with its numbers rounded to this many digits of their steps."""
        own, used = {}, 0
        for name, part in self.parts.items():
            own[name], free = np.array(part, dtype=float), self.steps[name] != 0
            steps, count = self.steps[name][free], int(free.sum())
            moved = own[name][free] + steps * point[used : used + count]
            if digits is not None:
                places = (digits - np.floor(np.log10(steps))).astype(int).tolist()
                moved = np.array(list(map(round, moved.tolist(), places)))
            own[name][free], used = moved + 0.0, used + count
        return self._built(**own)

    def _built(self, arms: Floats, theta: Floats, **own: Floats) -> Instance:
        problem = self.start.problem
        options: dict[str, Any] = problem.options()
        if problem.target_arms is not None:
            options["targets"] = arms[problem.target_arms] if problem.has_separate_targets else None
        else:
            options["targets"] = (
                own["targets"] if "targets" in own else problem.targets[0] + own["mix"] @ arms
            )
        if "misfit" not in own:
            return Instance(arms, theta, **options)
        means = arms @ theta + own["misfit"][: len(arms)]
        if problem.target_arms is None:
            options["target_means"] = options["targets"] @ theta + own["misfit"][len(arms) :]
        return Instance.from_means(arms, means, **options)


def random_start(space: Space, rng: np.random.Generator) -> Instance:
    """An instance of a random shape, most often a small one. It may break the space's limits.

    In half of them the rivals are about equally far behind. Otherwise one rival often decides every
    quantity, and no small move of the rest makes any difference.
    """

    def count(least: int, most: int, usual: int) -> int:
        return int(np.clip(usual + rng.geometric(0.45) - 1, least, most))

    dim = count(space.min_dim, space.max_dim, 1 if rng.random() < 0.1 else max(space.min_dim, 2))
    n_arms = count(
        space.min_arms, space.max_arms, max(space.min_arms, dim + int(rng.random() < 0.7))
    )
    kind = rng.choice(TARGETS[: TARGETS.index(space.targets) + 1])
    n_targets = (
        n_arms if kind == "arms" else count(2, n_arms if kind == "subset" else space.max_arms, 3)
    )
    arms, theta = rng.normal(size=(n_arms, dim)), rng.normal(size=dim)
    targets = rng.normal(size=(n_targets, n_arms)) @ arms if kind == "any" else arms[:n_targets]
    if rng.random() < 0.5 and n_arms >= dim:
        wanted = np.r_[1, rng.uniform(-1, 1) - rng.exponential(0.05, n_targets - 1)]
        targets += np.outer(wanted - targets @ theta, theta / (theta @ theta))
    theta *= rng.uniform(0.5, 2) / np.ptp(targets @ theta)
    sd = 1.0 if space.unit_noise else rng.choice([1.0, 2.0, 0.125])
    options: dict[str, Any] = {"targets": targets, "noise_sd": sd}
    if not (rng.random() < 0.5 if space.misspecified is None else space.misspecified):
        return Instance(arms, sd * theta, **options)
    size = 4.0 ** -rng.integers(1, 6)
    means = sd * (arms @ theta + size * rng.normal(size=n_arms))
    if kind == "any":
        options["target_means"] = sd * (targets @ theta + size * rng.normal(size=n_targets))
    return Instance.from_means(arms, means, **options)


def _last_used(theta: Floats) -> int:
    return int(np.flatnonzero(theta).max(initial=0))

"""A problem together with the truth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from designs import numerics
from designs.checks import MAX_SCALE, Floats, as_vector, read_only
from designs.unrounded import as_given, is_rounded
from designs.whitening import whiten
from theory.factors import positions_in
from theory.gaps import gaps_behind
from theory.members import Members
from theory.noise import Known, Rates
from theory.noise.base import Linearised, PerArm
from theory.problem import Problem, members_of, per_target, rate_rows
from theory.tangent import tangent

_TIE = 64 * np.finfo(float).eps  # means closer than this share of their size are tied
_LINEAR = 1e-11  # a residual below this share of the means is rounding error
_MOST_NOISE_UNITS = 1e100  # in a mean, so that squared gaps fit in floating point
_LONGEST_REPR = 2500  # numbers


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Instance:
    """A `Problem` and the true mean of every arm and target. Larger is better.

    Parameters
    ----------
    arms : array_like, shape (n_arms, D)
    theta : array_like, shape (D,)
        The mean of an arm or target x is x·θ. With a family, that is the link of its rate. For
        other means that are not linear, see `from_means`.
    **options
        Those of `Problem`: targets, noise_sd, noise_df, dims, labels, arm_labels, family and so on.

    Attributes
    ----------
    problem : Problem
        What an algorithm is allowed to see.
    theta : ndarray or None
        None for an instance built from means.
    means, target_means : ndarray
    best : int
        The index of the best target; the first of them if there is a tie.
    gaps : ndarray, shape (n_targets,)
        How far each target's mean falls short of the best, in the reward's units.

    Examples
    --------
    >>> instance = Instance([[1, 0], [0, 1], [1, 1]], [2, -0.5])
    >>> instance.best, instance.gaps.tolist()
    (0, [0.0, 2.5, 0.5])
    """

    problem: Problem
    theta: Floats | None
    means: Floats
    target_means: Floats
    best: int
    gaps: Floats

    def __init__(self, arms: ArrayLike, theta: ArrayLike, **options: Any) -> None:
        self._set_linear(Problem(arms, **options), theta)

    @classmethod
    def from_problem(cls, problem: Problem, theta: ArrayLike) -> Self:
        """The linear instance of an existing problem."""
        instance = cls.__new__(cls)
        instance._set_linear(problem, theta)
        return instance

    @classmethod
    def from_means(
        cls,
        arms: ArrayLike,
        means: ArrayLike,
        *,
        target_means: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """An instance with any means, linear in the features or not (a misspecified model).

        ``target_means`` may be left out when every target is also an arm.
        """
        problem = Problem(arms, **options)
        of_arms = as_vector("means", means, problem.n_arms, "arm")
        if target_means is None:
            if problem.target_arms is None:
                raise ValueError("target_means is needed, since some targets are not arms.")
            target_means = of_arms[problem.target_arms]
        of_targets = as_vector("target_means", target_means, problem.n_targets, "target")
        if problem.target_arms is not None:
            clash = ~np.isclose(of_targets, of_arms[problem.target_arms], rtol=1e-9, atol=0)
            if clash.any():
                raise ValueError(
                    f"target_means[{clash.argmax()}] differs from the mean of the same setting as "
                    "an arm. Correct one of them, or leave target_means out."
                )
        instance = cls.__new__(cls)
        instance._set(problem, None, of_arms, of_targets)
        return instance

    def _set_linear(self, problem: Problem, theta: ArrayLike, rounding: float = 0.0) -> None:
        vector = as_vector("theta", theta, problem.dim, "column of arms")
        with np.errstate(over="ignore", invalid="ignore"):
            means: Floats = problem.arms @ vector
            of_targets: Floats = problem.targets @ vector
            if model := problem.noise.family:
                means = model.sign * model.rates(means)
                of_targets = model.sign * per_target(
                    problem, model.rates(rate_rows(problem) @ vector)
                )
        self._set(problem, vector, means, of_targets, rounding)

    def _set(
        self,
        problem: Problem,
        theta: Floats | None,
        means: Floats,
        of_targets: Floats,
        rounding: float = 0.0,
    ) -> None:
        _check_truth(problem, np.r_[means, of_targets])
        largest = np.abs(np.r_[means, of_targets]).max()
        if not largest <= min(MAX_SCALE, _MOST_NOISE_UNITS * problem.noise_unit):
            raise ValueError(
                f"The means reach {largest:g} beside a noise_sd of {problem.noise_unit:g}, past "
                f"the size limit of {MAX_SCALE:g}, or {_MOST_NOISE_UNITS:g} times the noise. Check "
                "them, or use a larger unit."
            )
        size = np.abs(of_targets) if theta is None else np.abs(problem.targets) @ np.abs(theta)
        if problem.family and theta is not None:
            size = np.abs(of_targets) * (1 + size)
        vars(self).update(
            problem=problem, theta=theta, means=read_only(means), target_means=read_only(of_targets)
        )
        terms = linear_terms(self)
        gaps = gaps_behind(*terms, int(of_targets.argmax()))
        if gaps.min() < 0:  # the means' own rounding put another first
            gaps = gaps_behind(*terms, int(gaps.argmin()))
        # Floats that were meant to tie seldom do so exactly. Fractions need no such allowance.
        tie = 0 if is_rounded(*terms) else _TIE * np.maximum(size, size[gaps.argmin()])
        gaps[gaps <= tie + rounding] = 0
        vars(self).update(best=int(gaps.argmin()), gaps=read_only(gaps))

    @property
    def arms(self) -> Floats:
        """The problem's arms."""
        return self.problem.arms

    @property
    def targets(self) -> Floats:
        """The problem's targets."""
        return self.problem.targets

    @property
    def noise_sd(self) -> PerArm:
        """The standard deviation of one run: one number, or one per arm."""
        sd = self._linear.noise_sd
        assert sd is not None
        return sd

    @property
    def noise_unit(self) -> float:
        """The largest of those."""
        return self._linear.noise_unit

    @cached_property
    def _linear(self) -> Problem:
        """The problem or, with a family, its tangent at the true rates."""
        if not isinstance(noise := self.problem.noise, Rates):
            return self.problem
        family, of_rows = noise.family, self.target_means
        if members := members_of(self.problem):
            of_rows = self._of_members(members)
        with np.errstate(divide="ignore"):
            at_arms, at_targets = (
                family.rates(family.link(noise.sign * means)) for means in (self.means, of_rows)
            )
        return tangent(self.problem, Linearised(Known(noise.sds(at_arms)), (at_arms, at_targets)))

    def _of_members(self, members: Members) -> Floats:
        """Their means. Without θ, one that is no arm is taken to be like its target."""
        if self.theta is not None and (family := self.problem.noise.family):
            return family.sign * family.rates(members.rows @ self.theta)
        arms = positions_in(members.rows, self.arms)
        return np.where(arms < 0, self.target_means[members.owners], self.means[arms])

    @property
    def dim(self) -> int:
        """D, the number of features."""
        return self.problem.dim

    @property
    def dims(self) -> tuple[int, ...]:
        """The column counts at which nested models end."""
        return self.problem.dims

    @property
    def labels(self) -> tuple[str, ...]:
        """The targets' names."""
        return self.problem.labels

    @property
    def min_gap(self) -> float:
        """Δ_min, the lead of the best target over the next; 0 for a tie."""
        return float(np.partition(self.gaps, 1)[1])

    @cached_property
    def rounding(self) -> float:
        """How far floating point may have moved a mean."""
        points, means = self.points()
        size = np.abs(means) if self.theta is None else np.abs(points) @ np.abs(self.theta)
        return float(_TIE * size.max())

    @cached_property
    def intrinsic_dim(self) -> int | None:
        """d*, the smallest nested model in which the means are linear; None if there is none."""
        return next((d for d in self.dims if self.is_linear(d)), None)

    @numerics()
    def is_linear(self, d: int) -> bool:
        """Whether the means of arms and targets are linear in the first ``d`` features, after
        any family's link.
        """
        points, means = self.points()
        if self.theta is None and (model := self.problem.noise.family):
            if members_of(self.problem):  # an average of rates is linear after no link
                points, means = self.arms, self.means
            with np.errstate(divide="ignore"):
                means = model.link(model.rates(model.link(model.sign * means)))
        # Only the later features' part is tested, so that a large intercept cannot hide it.
        rest = means if self.theta is None else points[:, d:] @ self.theta[d:]
        if not rest.any():
            return True
        white = whiten(points[:, :d]).apply(points[:, :d])
        residual = rest - white @ np.linalg.lstsq(white, rest)[0]
        return bool(np.abs(residual).max() <= _LINEAR * np.abs(rest).max() + self.rounding)

    def points(self) -> tuple[Floats, Floats]:
        """The features and means of the arms, followed by those of any separate targets."""
        if not self.problem.has_separate_targets:
            return self.arms, self.means
        return np.vstack([self.arms, self.targets]), np.r_[self.means, self.target_means]

    def __repr__(self) -> str:
        """Python that rebuilds it, given ``lb`` and any ``Fraction``, unless it is large or its
        targets are averages of rates.
        """
        is_large = self.arms.size + self.targets.size > _LONGEST_REPR
        if is_large or (self.problem.family and members_of(self.problem)):
            return repr(self.problem).replace("<Problem", "<Instance")
        options = self.problem.options()
        if self.theta is None and self.problem.target_arms is None:
            options["target_means"] = self.target_means
        truth = self.means if self.theta is None else self.theta
        arguments = [repr(as_given(self.arms)), repr(as_given(truth))]
        arguments += [f"{name}={as_given(value)!r}" for name, value in options.items()]
        maker = "lb.Instance.from_means" if self.theta is None else "lb.Instance"
        return f"{maker}({', '.join(arguments)})"


def fitted_instance(problem: Problem, theta: Floats, rounding: float) -> Instance:
    """The instance of a fit, in which a difference of ``rounding`` or less is none."""
    instance = Instance.__new__(Instance)
    effects = np.abs(theta) * np.abs(np.vstack([problem.arms, problem.targets])).max(axis=0)
    instance._set_linear(problem, np.where(effects <= rounding, 0, theta), rounding)
    return instance


def with_means(
    problem: Problem, means: Floats, of_targets: Floats, like: Instance | None = None
) -> Instance:
    """An instance of this very problem. It keeps the θ and the ties of one that it is ``like``."""
    instance = Instance.__new__(Instance)
    instance._set(problem, like.theta if like else None, means, of_targets)
    if like:
        vars(instance).update(best=like.best, gaps=like.gaps)
    return instance


def linear_problem(instance: Instance) -> Problem:
    """The problem whose designs suit this truth: with a family, its tangent there."""
    return instance._linear


def linear_terms(instance: Instance) -> tuple[Floats, Floats]:
    """Rows and coefficients whose products are the targets' means, before any rounding."""
    if instance.theta is None or instance.problem.family:
        return instance.target_means[:, None], np.ones(1)
    return instance.targets, instance.theta


def _check_truth(problem: Problem, means: Floats) -> None:
    if not problem.noise.is_stated:
        raise ValueError(
            "An Instance is the truth, so it needs a noise_sd. To hide that from TrackConfidence, "
            "give it learn_noise=True."
        )
    if model := problem.noise.family:
        low, high = model.possible_means
        if (stray := ~((low <= model.sign * means) & (model.sign * means <= high))).any():
            raise ValueError(
                f"A {problem.family} rate lies from {low:g} to {high:g}, so it cannot be "
                f"{model.sign * means[stray][0]:g}."
            )


def require_linear_means(instance: Instance) -> Instance:
    """Refuse a family, for a quantity that is defined for linear means alone."""
    if require_instance(instance).problem.family:
        raise ValueError(
            "This is defined for means that are linear in the features, so it takes no family. "
            "rho_star, iota_star and characteristic_time do."
        )
    return instance


def require_instance(instance: object) -> Instance:
    """Return ``instance``, or say what is missing from it."""
    if not isinstance(instance, Instance):
        raise ValueError(
            f"This needs the true means, so instance must be an Instance, not a "
            f"{type(instance).__name__}. Use lb.Instance(arms, theta), or study.instance."
        )
    return instance

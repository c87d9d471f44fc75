"""What the experimenter knows before the first run."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from designs import NotEstimableError, numerics
from designs.checks import Floats, Ints, as_count, as_matrix, read_only
from designs.program import scaled
from designs.unrounded import are_equal
from designs.whitening import whiten
from theory.factors import Factors, arms_of, factors_in_columns
from theory.members import Members
from theory.misfit import Exact, Misfit
from theory.noise import Noise
from theory.noise.arguments import checked_sds, noise_from
from theory.noise.base import PerArm
from theory.outcomes import OutcomeModel
from theory.text import span

AnyProblem = TypeVar("AnyProblem", bound="Problem")

_EXACT = Exact()


@runtime_checkable
class CovarianceTerm(Protocol):
    """Effects that some runs share. The kinds are in `linbai.models.terms`."""

    ratio: float

    def describe(self) -> str:
        """A phrase for a guarantee's assumptions."""


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Problem:
    """Arms that can be measured, targets to choose among, and the noise.

    Parameters
    ----------
    arms : array_like, shape (n_arms, D)
        The features of each setting that can be run, one per row.
    targets : array_like, shape (n_targets, D), optional
        The settings among which the best is wanted; by default the arms. Their differences must
        lie in the span of the arms.
    noise_sd : float, one per arm, or None
        The standard deviation of one run's outcome, or None if it is unknown. For noise that is
        not Gaussian, the papers' guarantees need its sub-Gaussian constant (0.5 for outcomes in
        [0, 1]).
    noise_df : float or one per arm, optional
        The degrees of freedom, if ``noise_sd`` is an estimate. One number means one estimate, so
        any ratios between the arms' sds are known. With one per arm, the arms that have the same
        sd and degrees of freedom share an estimate, and the estimates are independent.
    dims : sequence of int, optional
        The column counts at which nested models end; by default every one. D is always included.
    labels : sequence of str, optional
        A name for each target.
    arm_labels : sequence of str, optional
        A name for each arm, where the targets are separate.
    family : {"binomial", "poisson"}, optional
        A run is one trial or one unit of exposure, and x·θ is the logit or the log of its rate.
        The noise then follows from the rate, so ``noise_sd`` is None.
    dispersion : float
        With a family, the variance over that family's own: 1 or more. ``noise_df`` is its degrees
        of freedom, if it is an estimate.
    sign : {1, -1}
        With a family, −1 if a lower rate is better. A reward is this times the events.
    noise, covariance : optional
        For extensions, as docs/architecture.md describes: a kind of noise, in place of the
        arguments that describe one, and terms for the effects that runs share.

    Examples
    --------
    >>> problem = Problem([[1, 0], [0, 1], [1, 1]], noise_sd=0.5)
    >>> problem.n_arms, problem.rank
    (3, 2)
    """

    arms: Floats
    targets: Floats
    dims: tuple[int, ...]
    labels: tuple[str, ...]
    arm_labels: tuple[str, ...]
    rank: int
    noise: Noise
    covariance: tuple[CovarianceTerm, ...]
    has_offset: bool  # the last feature's coefficient is known to be 1, as in a GLM's tangent
    _factors: Factors | None  # the settings behind the features, where a table gave them
    #: How far the formula is trusted. It is exact, unless a study has said otherwise.
    misfit: Misfit = _EXACT
    #: The one number by which rewards are scaled: the largest sd, or 1 if there is none.
    noise_unit: float = 1.0
    # Arms whose results count, but which a live experiment has excluded from any further run.
    _closed: tuple[int, ...] = ()

    @numerics()
    def __init__(
        self,
        arms: ArrayLike,
        *,
        targets: ArrayLike | None = None,
        noise_sd: ArrayLike | None = 1.0,
        noise_df: ArrayLike | None = None,
        dims: Iterable[int] | None = None,
        labels: Iterable[str] | None = None,
        arm_labels: Iterable[str] | None = None,
        family: str | None = None,
        dispersion: float = 1.0,
        sign: int = 1,
        noise: Noise | None = None,
        covariance: Iterable[CovarianceTerm] = (),
    ) -> None:
        matrix = as_matrix("arms", arms)
        dim = matrix.shape[1]
        choices = matrix if targets is None else as_matrix("targets", targets, columns=dim)
        if len(choices) < 2:
            raise ValueError(
                f"There must be at least two {'arms' if targets is None else 'targets'} to choose "
                f"between, not {len(choices)}."
            )
        if are_equal(choices, matrix):
            choices = matrix
        separate = choices is not matrix
        names = _labels("labels", labels, "target" if separate else "arm", len(choices))
        if separate or arm_labels is not None:
            arm_names = _labels("arm_labels", arm_labels, "arm", len(matrix))
        else:
            arm_names = names

        described = noise_from(arm_names, noise_sd, noise_df, family, dispersion, sign)
        if noise is not None and (described.options() or not isinstance(noise, Noise)):
            raise ValueError(
                f"noise must be a kind of noise, given in place of noise_sd, noise_df and family, "
                f"not {noise!r}. For a standard deviation, give noise_sd."
            )
        if noise is not None and noise.sd is not None:
            checked_sds(noise.sd, arm_names)
        terms = tuple(covariance) if isinstance(covariance, Iterable) else (covariance,)
        if not all(isinstance(term, CovarianceTerm) for term in terms):
            raise ValueError(f"covariance must be a list of its terms, not {covariance!r}.")

        whitening = whiten(matrix)
        outside = np.flatnonzero(whitening.outside(choices - choices[0]))
        if separate and len(outside):
            raise NotEstimableError(
                f"The difference between {names[outside[0]]} and {names[0]} lies outside the span "
                "of the arms, so no experiment can compare them. Add an arm that measures it, or "
                "leave that target out."
            )
        vars(self).update(
            arms=matrix,
            targets=choices,
            dims=tuple(sorted({*checked_dims(dims, dim), dim})),
            labels=names,
            arm_labels=arm_names,
            rank=whitening.rank,
            covariance=terms,
            has_offset=False,
            _factors=None,
        )
        self._set_noise(noise or described)

    @property
    def dim(self) -> int:
        """D, the number of features."""
        return self.arms.shape[1]

    @property
    def n_arms(self) -> int:
        """How many settings can be run."""
        return len(self.arms)

    @property
    def n_targets(self) -> int:
        """How many settings there are to choose among."""
        return len(self.targets)

    @property
    def has_separate_targets(self) -> bool:
        """Whether the targets are anything but the arms themselves, in order."""
        return self.targets is not self.arms

    @property
    def noise_sd(self) -> PerArm | None:
        """One run's standard deviation; None if it is unknown, or follows from a family."""
        return self.noise.sd

    @property
    def noise_df(self) -> PerArm | None:
        """The degrees of freedom, if the noise is an estimate."""
        return self.noise.df

    @property
    def family(self) -> str | None:
        """The name of its family, if it has one."""
        return type(family).__name__.lower() if (family := self.noise.family) else None

    @property
    def dispersion(self) -> float:
        """The variance over its family's own."""
        return family.dispersion if (family := self.noise.family) else 1.0

    @property
    def sign(self) -> int:
        """−1 if it has a family, and a lower rate is better."""
        return family.sign if (family := self.noise.family) else 1

    @property
    def outcome_model(self) -> OutcomeModel:
        """How the experimenter takes a run's outcome to scatter around its mean."""
        return self.noise.outcome_model

    @property
    def weighted_arms(self) -> Floats:
        """The arms, each scaled by `noise_unit` over its own sd. Designs on these allow for
        unequal noise. With equal noise they are the arms themselves.
        """
        return scaled(self.arms, unequal_scales(self))

    @cached_property
    def target_arms(self) -> Ints | None:
        """The arm that measures each target directly, or None if some target has none."""
        return None if members_of(self) else arms_of(self.targets, self.arms)

    def with_noise_sd(self, noise_sd: ArrayLike | None) -> Self:
        """The same problem with this noise, taken as known, or with None as unknown."""
        if self.family:
            raise ValueError(f"With family={self.family!r}, the noise follows from the rates.")
        return with_noise(self, noise_from(self.arm_labels, noise_sd))

    def among(self, targets: Iterable[int]) -> Self:
        """The same arms and noise, with only the targets at these indices."""
        kept = list(targets)
        return self._with(
            targets=read_only(self.targets[kept]),
            labels=tuple(self.labels[at] for at in kept),
            _factors=self._factors and self._factors.restricted(slice(None), kept),
        )

    def options(self) -> dict[str, Any]:
        """The keyword arguments, other than defaults, that rebuild this problem from its arms."""
        kind = "target" if self.has_separate_targets else "arm"
        labels = _labels("", None, kind, self.n_targets)
        arm_labels = _labels("", None, "arm", self.n_arms) if kind == "target" else self.labels
        given = {
            "targets": self.targets if self.has_separate_targets else None,
            "dims": list(self.dims) if len(self.dims) < self.dim else None,
            "labels": list(self.labels) if self.labels != labels else None,
            "arm_labels": list(self.arm_labels) if self.arm_labels != arm_labels else None,
            "covariance": list(self.covariance) or None,
        }
        return {k: v for k, v in given.items() if v is not None} | self.noise.options()

    def __repr__(self) -> str:
        noise = f"{self.family} outcomes" if self.family else "unknown noise"
        if self.noise_sd is not None:
            noise = f"noise sd {span(self.noise_sd)}"
        return (
            f"<Problem: {self.n_arms} arms, {self.n_targets} targets, {self.dim} features, {noise}>"
        )

    def _set_noise(self, noise: Noise, unit: float | None = None) -> None:
        if np.ndim(noise.sd) and np.shape(noise.sd) != (self.n_arms,):  # type: ignore[arg-type]
            raise ValueError(f"The noise needs one sd, or one for each of the {self.n_arms} arms.")
        if self.covariance and (noise.follows_means or noise.groups is not None):
            raise ValueError(
                "A term of the covariance is sized against one noise sd, so it cannot go with a "
                "family, or with sds that were estimated by group."
            )
        largest = 1.0 if noise.sd is None else float(np.max(noise.sd))
        vars(self).update(noise=noise, noise_unit=unit or largest)

    def _with(self, **changes: Any) -> Self:
        twin = copy.copy(self)
        if changes.keys() & {"arms", "targets", "_factors"}:
            vars(twin).pop("target_arms", None)
        vars(twin).update(changes)
        return twin


def with_noise(problem: AnyProblem, noise: Noise, unit: float | None = None) -> AnyProblem:
    """The same problem with another noise. A ``unit`` is kept in place of its largest sd."""
    twin = copy.copy(problem)
    twin._set_noise(noise, unit)
    return twin


def with_features(
    problem: Problem, arms: Floats, targets: Floats, rank: int, *, has_offset: bool = False
) -> Problem:
    """The same settings in other features, which make one model of this rank."""
    return problem._with(
        arms=read_only(arms),
        targets=read_only(targets if problem.has_separate_targets else arms),
        dims=(arms.shape[1],),
        rank=rank,
        has_offset=has_offset,
    )


def with_factors(problem: Problem, factors: Factors | None) -> Problem:
    """The same problem, knowing the levels behind its features."""
    return problem._with(_factors=factors)


def with_misfit(problem: Problem, misfit: Misfit) -> Problem:
    """The same problem, with this trust in its formula."""
    return problem._with(misfit=misfit)


def with_more_arms(problem: Problem, rows: Floats, levels: Ints, like: int) -> Problem:
    """The same targets, with further arms that have the noise of the arm that they are ``like``."""
    arms, factors = read_only(np.r_[problem.arms, rows]), factors_of(problem)
    return problem._with(
        arms=arms,
        noise=problem.noise.at(np.r_[: problem.n_arms, [like] * len(rows)]),
        arm_labels=(*problem.arm_labels, *[""] * len(rows)),
        rank=whiten(arms).rank,
        _factors=replace(factors, arms=np.r_[factors.arms, levels]),
    )


def restricted(problem: Problem, arms: Ints, targets: Ints) -> Problem:
    """The problem with only these arms and targets, which may be a single one."""
    rows = read_only(problem.arms[arms])
    return problem._with(
        arms=rows,
        targets=read_only(problem.targets[targets]) if problem.has_separate_targets else rows,
        noise=problem.noise.at(arms),
        labels=tuple(problem.labels[at] for at in targets),
        arm_labels=tuple(problem.arm_labels[at] for at in arms),
        rank=whiten(rows).rank,
        _factors=problem._factors and problem._factors.restricted(arms, targets),
    )


def with_closed_arms(problem: Problem, arms: Iterable[int]) -> Problem:
    """The same problem, in which these arms can no longer be run."""
    return problem._with(_closed=tuple(arms))


def open_arms(problem: Problem) -> Ints:
    """Those that can still be run."""
    return np.delete(np.arange(problem.n_arms), problem._closed)


def without_members(problem: Problem, arms: list[int]) -> Problem:
    """The problem whose targets are averages over all their settings but these arms."""
    factors = factors_of(problem).without_members(arms, problem.arms)
    assert factors.members
    targets = read_only(factors.members.mean(factors.members.rows))
    return problem._with(targets=targets, _factors=factors)


def factors_of(problem: Problem) -> Factors:
    """Those of the table that it came from, or else those that its columns seem to code."""
    return problem._factors or factors_in_columns(problem.arms, problem.targets)


def members_of(problem: Problem) -> Members | None:
    """The settings that its targets average over, where those are listed."""
    return problem._factors.members if problem._factors else None


def rate_rows(problem: Problem) -> Floats:
    """With a family, the features of the settings whose rates make the targets."""
    return members.rows if (members := members_of(problem)) else problem.targets


def per_target(problem: Problem, values: Floats) -> Floats:
    """From a number or a row for each of the `rate_rows` to one for each target."""
    return members.mean(values) if (members := members_of(problem)) else values


def are_arms(problem: Problem) -> bool:
    """Whether every target is an arm, or a listed average of arms."""
    if members_of(problem):
        return not factors_of(problem).unrunnable().any()
    return problem.target_arms is not None


def run_scales(problem: Problem, arms: Ints | slice = slice(None)) -> Floats:
    """`noise_unit` over each arm's sd. Its square is what one run there is worth."""
    sd = problem.noise.sd
    if isinstance(sd, np.ndarray):
        return problem.noise_unit / sd[arms]
    return np.ones(problem.n_arms if isinstance(arms, slice) else len(arms))


def unequal_scales(problem: Problem) -> Floats | None:
    """`run_scales`, or None where every arm has the same noise."""
    return run_scales(problem) if isinstance(problem.noise.sd, np.ndarray) else None


def split_offset(problem: Problem, rows: Floats) -> tuple[Floats, PerArm]:
    """The features whose coefficients are unknown, and the known part of each row's mean."""
    return (rows[..., :-1], rows[..., -1]) if problem.has_offset else (rows, 0.0)


def is_saturated(problem: Problem) -> bool:
    """Whether each arm has a free mean and the targets `are_arms`, so that no link matters."""
    return problem.rank == problem.n_arms and are_arms(problem)


def assumed_noise(problem: Problem) -> str:
    """What a guarantee takes the noise and any shared effects to be."""
    parts: tuple[Noise | CovarianceTerm, ...] = (problem.noise, *problem.covariance)
    return ", and ".join(part.describe() for part in parts)


def checked_dims(dims: Iterable[int] | None, dim: int) -> list[int]:
    """Distinct column counts in increasing order, each from 1 to ``dim``."""
    if dims is None:
        return list(range(1, dim + 1))
    listed = list(dims) if isinstance(dims, Iterable) else []
    if not listed:
        raise ValueError(f"dims must be a list of column counts, such as [{dim}], not {dims!r}.")
    return sorted({as_count("each d in dims", d, most=dim) for d in listed})


def _labels(name: str, labels: Iterable[str] | None, kind: str, count: int) -> tuple[str, ...]:
    if labels is None:
        return tuple(f"{kind} {index}" for index in range(count))
    names = tuple(map(str, labels))
    if len(names) != count:
        raise ValueError(f"{name} has {len(names)} entries, but it needs one per {kind}: {count}.")
    return names

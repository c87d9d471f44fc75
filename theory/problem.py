"""What the experimenter knows before the first run."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from designs import NotEstimableError, numerics
from designs.checks import Floats, Ints, as_count, as_matrix, as_positive, read_only
from designs.whitening import whiten
from theory.factors import Factors, factors_in_columns
from theory.noise import PerArm, checked_noise, groups_of, span_text
from theory.outcomes import Gaussian, OutcomeModel
from theory.outcomes.rates import FAMILIES, Rates, checked_family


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

    Examples
    --------
    >>> problem = Problem([[1, 0], [0, 1], [1, 1]], noise_sd=0.5)
    >>> problem.n_arms, problem.rank
    (3, 2)
    """

    arms: Floats
    targets: Floats
    noise_sd: PerArm | None
    noise_df: PerArm | None
    dims: tuple[int, ...]
    labels: tuple[str, ...]
    arm_labels: tuple[str, ...]
    rank: int
    family: str | None = None
    dispersion: float = 1.0
    sign: int = 1
    _factors: Factors | None = None  # the settings behind the features, where a table gave them
    # These two are set only on the working copies that `linbai.inference` makes.
    _unit: float | None = None
    _pinned: bool = False  # the last feature is an offset, whose coefficient is known to be 1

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
    ) -> None:
        matrix = as_matrix("arms", arms)
        dim = matrix.shape[1]
        choices = matrix if targets is None else as_matrix("targets", targets, columns=dim)
        if len(choices) < 2:
            raise ValueError(
                f"There must be at least two {'arms' if targets is None else 'targets'} to choose "
                f"between, not {len(choices)}."
            )
        if np.array_equal(choices, matrix):
            choices = matrix
        separate = choices is not matrix
        names = _labels("labels", labels, "target" if separate else "arm", len(choices))
        if separate or arm_labels is not None:
            arm_names = _labels("arm_labels", arm_labels, "arm", len(matrix))
        else:
            arm_names = names

        sd, df = checked_noise(noise_sd, noise_df, arm_names)
        if family := checked_family(family):
            _check_rates(sd, df, dispersion, sign)
            sd = None
        elif (dispersion, sign) != (1, 1):
            raise ValueError("dispersion and sign apply only with a family.")
        elif sd is None and df is not None:
            raise ValueError("noise_df is for an estimate of the noise, so it needs a noise_sd.")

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
            noise_sd=sd,
            noise_df=df,
            family=family,
            dispersion=float(dispersion),
            sign=int(sign),
            dims=tuple(sorted({*checked_dims(dims, dim), dim})),
            labels=names,
            arm_labels=arm_names,
            rank=whitening.rank,
        )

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
    def outcome_model(self) -> OutcomeModel:
        """How the experimenter takes a run's outcome to scatter around its mean."""
        return rates_of(self) or Gaussian(1.0 if self.noise_sd is None else self.noise_sd)

    @property
    def noise_unit(self) -> float:
        """The one number by which rewards are scaled: the largest sd, or 1 if there is none."""
        sd = self.noise_sd
        return self._unit or (float(sd.max()) if isinstance(sd, np.ndarray) else sd or 1.0)

    @property
    def weighted_arms(self) -> Floats:
        """The arms, each scaled by `noise_unit` over its own sd. Designs on these allow for
        unequal noise. With equal noise they are the arms themselves.
        """
        if not isinstance(self.noise_sd, np.ndarray):
            return self.arms
        return self.arms * (self.noise_unit / self.noise_sd)[:, None]

    @cached_property
    def target_arms(self) -> Ints | None:
        """The arm that measures each target directly, or None if some target has none."""
        if not self.has_separate_targets:
            return np.arange(self.n_arms)
        index = {(row + 0.0).tobytes(): arm for arm, row in enumerate(self.arms)}  # -0.0 is 0.0
        found = [index.get((row + 0.0).tobytes()) for row in self.targets]
        return None if None in found else np.array(found)

    def with_noise_sd(self, noise_sd: ArrayLike | None) -> Self:
        """The same problem with this noise, taken as known, or with None as unknown."""
        if self.family:
            raise ValueError(f"With family={self.family!r}, the noise follows from the rates.")
        sd = checked_noise(noise_sd, None, self.arm_labels)[0]
        return altered(self, noise_sd=sd, noise_df=None, _unit=None)

    def among(self, targets: Iterable[int]) -> Self:
        """The same arms and noise, with only the targets at these indices."""
        kept = list(targets)
        return altered(
            self,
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
            "noise_sd": None if np.all(self.noise_sd == 1) else self.noise_sd,
            "noise_df": self.noise_df,
            "dims": list(self.dims) if len(self.dims) < self.dim else None,
            "labels": list(self.labels) if self.labels != labels else None,
            "arm_labels": list(self.arm_labels) if self.arm_labels != arm_labels else None,
            "family": self.family,
            "dispersion": self.dispersion if self.dispersion != 1 else None,
            "sign": self.sign if self.sign != 1 else None,
        }
        unknown = {"noise_sd": None} if has_unknown_noise(self) else {}
        return {name: value for name, value in given.items() if value is not None} | unknown

    def __repr__(self) -> str:
        noise = f"{self.family} outcomes" if self.family else "unknown noise"
        if self.noise_sd is not None:
            noise = f"noise sd {span_text(self.noise_sd)}"
        return (
            f"<Problem: {self.n_arms} arms, {self.n_targets} targets, {self.dim} features, {noise}>"
        )


AnyProblem = TypeVar("AnyProblem", bound=Problem)


def altered(problem: AnyProblem, **changes: Any) -> AnyProblem:
    """A copy with other values, which are not checked."""
    twin = copy.copy(problem)
    if changes.keys() & {"arms", "targets"}:
        vars(twin).pop("target_arms", None)
    vars(twin).update(changes)
    return twin


def restricted(problem: Problem, arms: Ints, targets: Ints) -> Problem:
    """The problem with only these arms and targets, which may be a single one."""
    rows = read_only(problem.arms[arms])
    sd, df = (
        value[arms] if isinstance(value, np.ndarray) else value
        for value in (problem.noise_sd, problem.noise_df)
    )
    return altered(
        problem,
        arms=rows,
        targets=read_only(problem.targets[targets]) if problem.has_separate_targets else rows,
        noise_sd=sd,
        noise_df=df,
        labels=tuple(problem.labels[at] for at in targets),
        arm_labels=tuple(problem.arm_labels[at] for at in arms),
        rank=whiten(rows).rank,
        _factors=problem._factors and problem._factors.restricted(arms, targets),
        _unit=problem.noise_unit if isinstance(sd, np.ndarray) else None,
    )


def factors_of(problem: Problem) -> Factors:
    """Those of the table that it came from, or else those that its columns seem to code."""
    return problem._factors or factors_in_columns(problem.arms, problem.targets)


def rates_of(problem: Problem) -> Rates | None:
    """Its family's outcome model, if it has one."""
    return FAMILIES[problem.family](problem.dispersion, problem.sign) if problem.family else None


def has_unknown_noise(problem: Problem) -> bool:
    """Whether nothing is known of the noise, not even a family."""
    return problem.noise_sd is None and not problem.family


def has_one_sd(problem: Problem) -> bool:
    """Whether it has the noise that the papers assume."""
    return isinstance(problem.noise_sd, float) and not isinstance(problem.noise_df, np.ndarray)


def single_df(problem: Problem) -> float | None:
    """The degrees of freedom, where there is just one estimate of the noise."""
    return None if isinstance(problem.noise_df, np.ndarray) else problem.noise_df


def noise_groups(problem: Problem) -> Ints | None:
    """Each arm's group, where the groups' sds were estimated separately."""
    if problem.noise_sd is None or not isinstance(problem.noise_df, np.ndarray):
        return None
    return groups_of(problem.noise_sd, problem.noise_df)


def is_saturated(problem: Problem) -> bool:
    """Whether each arm has a free mean and each target is an arm, so that no link matters."""
    return problem.rank == problem.n_arms and problem.target_arms is not None


def _check_rates(sd: PerArm | None, df: PerArm | None, dispersion: float, sign: int) -> None:
    if not (sd is None or np.all(sd == 1)) or isinstance(df, np.ndarray):
        raise ValueError(
            "With a family, the noise follows from the rates, so leave noise_sd out. For more "
            "noise than the family's own, give dispersion."
        )
    if as_positive("dispersion", dispersion) < 1 or sign not in (1, -1):
        raise ValueError(
            f"dispersion must be at least 1 and sign 1 or -1, not {dispersion!r} and {sign!r}."
        )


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

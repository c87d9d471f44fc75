"""What the experimenter knows before the first run."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from designs import NotEstimableError, numerics
from designs.checks import Floats, Ints, as_count, as_matrix, as_positive, as_scale, read_only
from designs.whitening import whiten
from theory.outcomes import Gaussian, OutcomeModel

_LEAST_DF = 0.5  # with fewer, the noise's plausible range does not fit in floating point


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
    noise_sd : float
        The standard deviation of one run's outcome. For noise that is not Gaussian, the papers'
        guarantees need its sub-Gaussian constant (0.5 for outcomes in [0, 1]).
    noise_df : float, optional
        The degrees of freedom, if ``noise_sd`` is an estimate.
    dims : sequence of int, optional
        The column counts at which nested models end; by default every one. D is always included.
    labels : sequence of str, optional
        A name for each target.
    arm_labels : sequence of str, optional
        A name for each arm, where the targets are separate.
    """

    arms: Floats
    targets: Floats
    noise_sd: float
    noise_df: float | None
    dims: tuple[int, ...]
    labels: tuple[str, ...]
    arm_labels: tuple[str, ...]
    rank: int

    @numerics()
    def __init__(
        self,
        arms: ArrayLike,
        *,
        targets: ArrayLike | None = None,
        noise_sd: float = 1.0,
        noise_df: float | None = None,
        dims: Iterable[int] | None = None,
        labels: Iterable[str] | None = None,
        arm_labels: Iterable[str] | None = None,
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

        if noise_df is not None and as_positive("noise_df", noise_df) < _LEAST_DF:
            raise ValueError(f"noise_df must be at least {_LEAST_DF}, not {noise_df!r}.")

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
            noise_sd=as_scale("noise_sd", noise_sd),
            noise_df=None if noise_df is None else float(noise_df),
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
        return Gaussian(self.noise_sd)

    @cached_property
    def target_arms(self) -> Ints | None:
        """The arm that measures each target directly, or None if some target has none."""
        if not self.has_separate_targets:
            return np.arange(self.n_arms)
        index = {(row + 0.0).tobytes(): arm for arm, row in enumerate(self.arms)}  # -0.0 is 0.0
        found = [index.get((row + 0.0).tobytes()) for row in self.targets]
        return None if None in found else np.array(found)

    def with_noise_sd(self, noise_sd: float) -> Self:
        """The same problem with this noise, taken as known."""
        twin = copy.copy(self)
        vars(twin).update(noise_sd=as_scale("noise_sd", noise_sd), noise_df=None)
        return twin

    def among(self, targets: Iterable[int]) -> Self:
        """The same arms and noise, with only the targets at these indices."""
        kept, twin = list(targets), copy.copy(self)
        vars(twin).pop("target_arms", None)
        vars(twin).update(
            targets=read_only(self.targets[kept]), labels=tuple(self.labels[at] for at in kept)
        )
        return twin

    def options(self) -> dict[str, Any]:
        """The keyword arguments, other than defaults, that rebuild this problem from its arms."""
        kind = "target" if self.has_separate_targets else "arm"
        labels = _labels("", None, kind, self.n_targets)
        arm_labels = _labels("", None, "arm", self.n_arms) if kind == "target" else self.labels
        given = {
            "targets": self.targets if self.has_separate_targets else None,
            "noise_sd": self.noise_sd if self.noise_sd != 1 else None,
            "noise_df": self.noise_df,
            "dims": list(self.dims) if len(self.dims) < self.dim else None,
            "labels": list(self.labels) if self.labels != labels else None,
            "arm_labels": list(self.arm_labels) if self.arm_labels != arm_labels else None,
        }
        return {name: value for name, value in given.items() if value is not None}

    def __repr__(self) -> str:
        return (
            f"<Problem: {self.n_arms} arms, {self.n_targets} targets, {self.dim} features, "
            f"noise sd {self.noise_sd:.4g}>"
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

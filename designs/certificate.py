"""The proof that a design is near the optimum."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from designs.checks import Floats, Ints
from designs.linalg import weighted_forms


@dataclass(frozen=True, eq=False)
class Certificate:
    """A dual point: it proves that no design has a value below

        (Σ_j μ_j y_j·u_j)² / max_i Σ_j μ_j (x_i·u_j)²

    Attributes
    ----------
    directions : ndarray, shape (m, d)
        The y_j: some of the program's directions.
    weights : ndarray, shape (m,)
        The μ_j: non-negative, summing to 1.
    vectors : ndarray, shape (m, d)
        The u_j.
    targets : ndarray of int, shape (m, 2), (m, 1) or (m, 0)
        What each y_j is a multiple of: the difference of two targets, or one target or row of the
        directions given. D, A and E have no targets, so their rows are empty.

    Examples
    --------
    >>> import linbai as lb
    >>> truth = lb.Instance([[1, 0], [0, 1]], [0, 1], labels=["old", "new"])
    >>> certificate = lb.rho_star(truth).certificate
    >>> certificate.targets.tolist(), certificate.labels
    ([[1, 0]], ('new − old',))
    """

    directions: Floats
    weights: Floats
    vectors: Floats
    targets: Ints = field(kw_only=True, default_factory=lambda: np.zeros((0, 0), dtype=int))
    _names: Sequence[str] = field(kw_only=True, default=(), repr=False)

    @property
    def labels(self) -> tuple[str, ...]:
        """`targets` in words."""
        return tuple(
            " − ".join(self._names[at] if self._names else f"target {at}" for at in members)
            for members in self.targets
        )


@dataclass(frozen=True, eq=False)
class Iterate:
    """An engine's answer on a working set: λ over its arms, μ and u over its directions."""

    weights: Floats
    multipliers: Floats
    vectors: Floats


@dataclass(frozen=True, eq=False)
class Bracket(Iterate):
    """A design and a dual point for a whole preconditioned program, with what they prove."""

    upper: float
    lower: float
    direction_ids: Ints

    @property
    def gap(self) -> float:
        """The relative width."""
        return self.upper / self.lower - 1 if self.lower > 0 else np.inf


def dual_bound(arms: Floats, directions: Floats, iterate: Iterate) -> tuple[float, Floats]:
    """The lower bound of `Certificate`, and each arm's score Σ_j μ_j (x_i·u_j)²."""
    scores = weighted_forms(arms, iterate.vectors, iterate.multipliers)
    gain = iterate.multipliers @ np.einsum("ij,ij->i", directions, iterate.vectors)
    return float(gain**2 / scores.max()), scores

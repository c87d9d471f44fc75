"""The proof that a design is near the optimum."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from designs.checks import Floats, Ints


@dataclass(frozen=True, eq=False)
class Certificate:
    """A dual point: it proves that no design has a value below

        (Σ_j μ_j y_j·u_j)² / max_i Σ_j μ_j (x_i·u_j)²

    With limits, the maximum over arms becomes one over the allowed weights. With scores
    sᵢ = Σ_j μ_j (x_i·u_j)², and each cap taken as at most 1/cost, no allowed w has s·w above

        level + prices·b + Σ_i caps_i·max(0, s_i − level·costs_i − (Aᵀ prices)_i).

    That, plus the score of the runs made, is then the denominator. For D the numerator is
    |det(directions @ vectors.T)|^(2/p).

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
    prices : ndarray, shape (n_constraints,)
        They are non-negative.
    level : float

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
    prices: Floats = field(kw_only=True, default_factory=lambda: np.zeros(0))
    level: float = field(kw_only=True, default=0.0)
    _names: Sequence[str] = field(kw_only=True, default=(), repr=False)

    @property
    def labels(self) -> tuple[str, ...]:
        """`targets` in words."""
        return tuple(
            " − ".join(self._names[at] if self._names else f"target {at}" for at in members)
            for members in self.targets
        )

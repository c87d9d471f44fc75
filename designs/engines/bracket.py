"""What an engine proposes: a design and a dual point, with the bounds that they give."""

from dataclasses import dataclass, replace

import numpy as np

from designs.checks import Floats, Ints
from designs.linalg import weighted_forms
from designs.region import Prices


@dataclass(frozen=True, eq=False)
class Iterate:
    """An engine's answer on a working set: λ over its arms, μ and u over its directions."""

    weights: Floats
    multipliers: Floats
    vectors: Floats


@dataclass(frozen=True, eq=False)
class Bracket(Iterate):
    """An iterate on a whole task, with bounds in units of its program's squared length.

    ``weights`` are shares of the spending. On the simplex, the bound may do without ``prices``.
    """

    upper: float
    lower: float
    direction_ids: Ints
    mix: Floats | None = None  # as in `Witness`
    prices: Prices | None = None
    scale: float = 1.0  # tr(N·M) at its largest, to which the prices add up

    @property
    def gap(self) -> float:
        """The relative width."""
        return self.upper / self.lower - 1 if self.lower > 0 else np.inf

    def narrowed_by(self, new: "Bracket") -> "Bracket":
        """The better design of the two, with the better proof."""
        design = new if new.upper <= self.upper else self
        proof = new if new.lower >= self.lower else self
        return replace(proof, weights=design.weights, upper=design.upper)


def dual_bound(arms: Floats, directions: Floats, iterate: Iterate) -> tuple[float, Floats]:
    """The lower bound of `Certificate`, and each arm's score Σ_j μ_j (x_i·u_j)²."""
    scores = weighted_forms(arms, iterate.vectors, iterate.multipliers)
    gain = iterate.multipliers @ np.einsum("ij,ij->i", directions, iterate.vectors)
    return float(gain**2 / scores.max()), scores

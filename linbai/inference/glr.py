"""The generalised likelihood ratio (GLR) stopping rule, for methods that look after every pull.

Everything is in standard features and in units of the noise.
The proof is in docs/mathematics/glr-threshold.md.
"""

import math
from typing import NamedTuple

import numpy as np

from designs import Floats, squared_norms
from linbai.models.running import RunningFit

# The proved threshold's mixing precisions, in runs under equal replication. The best is about a
# fifth of the information on a claim, so these serve from a few pulls to tens of millions. A finer
# or longer grid costs more in its union bound than it saves.
_MIXING = 4.0 ** np.arange(12)


class Claims(NamedTuple):
    """An answer's margins: their rows y, their estimates g, and their variances ‖y‖² in V⁻¹."""

    rows: Floats
    leads: Floats
    variances: Floats

    @classmethod
    def at(cls, fit: RunningFit, rows: Floats, offsets: Floats) -> "Claims":
        """For margins whose rows are not zero. One that the estimate denies has no lead."""
        return cls(rows, np.maximum(rows @ fit.theta + offsets, 0), squared_norms(rows @ fit.root))


def all_pass(fit: RunningFit, claims: Claims, delta: float, threshold: str) -> bool:
    """Whether every claim has g²/(2‖y‖²) above a threshold β, so that it is time to stop.

    "usual" is β = log((1 + log t)/δ) and "log-t" is β = log((1 + t)/δ). **Neither has a proof.**
    "proved" keeps δ however the arms were chosen, for sub-Gaussian noise and any θ.
    """
    ratios = claims.leads**2 / (2 * claims.variances)
    weakest = int(ratios.argmin())
    if threshold != "proved":
        time = math.log(fit.pulls) if threshold == "usual" else fit.pulls
        return bool(ratios[weakest] > math.log1p(time) - math.log(delta))
    # The first two tests follow from the third, and nearly always spare its cost.
    return bool(
        ratios[weakest] > _union(delta)
        and ratios[weakest] > proved_levels(fit.root, claims.rows[[weakest]], delta)[0]
        and (ratios > proved_levels(fit.root, claims.rows, delta)).all()
    )


def proved_levels(root: Floats, rows: Floats, delta: float) -> Floats:
    """Each row's β: the least, over the J mixing precisions λ, of

    (1 + λ‖V⁻¹y‖²/yᵀV⁻¹y)·(log(J/δ) + ½·log det(I + V/λ)).
    """
    eigenvalues = np.linalg.svd(root, compute_uv=False) ** -2.0
    volumes = np.log1p(eigenvalues / _MIXING[:, None]).sum(axis=1) / 2
    points = rows @ root
    stretch = squared_norms(points @ root.T) / squared_norms(points)
    levels = (1 + stretch[:, None] * _MIXING) * (_union(delta) + volumes)
    return levels.min(axis=1)


def _union(delta: float) -> float:
    return math.log(len(_MIXING)) - math.log(delta)

"""Cheap multiplicative steps that show which arms and directions are likely to matter."""

import numpy as np

from designs.checks import Floats
from designs.engines.bracket import Iterate
from designs.linalg import quadratic_forms, quick_inverse_root, squared_norms


def warm_up(arms: Floats, directions: Floats, steps: int) -> Iterate:
    """Move μ towards directions of high variance, and λ towards the arms that help those."""
    weights, multipliers = np.full(len(arms), 1 / len(arms)), np.ones(len(directions))
    for step in range(steps + 1):
        root = quick_inverse_root(arms, weights)
        white = directions @ root
        variances = squared_norms(white)
        multipliers = multipliers * variances
        multipliers /= multipliers.sum()
        multipliers += 1e-30
        if step == steps:
            break
        moment = root @ ((white.T * multipliers) @ white) @ root.T
        scores = quadratic_forms(arms, moment)
        weights = weights * np.sqrt(np.abs(scores))
        weights = weights / weights.sum() + 1e-9 / len(arms)
    return Iterate(weights / weights.sum(), multipliers, white @ root.T)

"""The equivalence theorem of each criterion, evaluated without the design code.

With N the slope of a criterion at M, a design's value times tr(NM) / max tr(NM′) is at most the
optimum, where the maximum is over the allowed designs. At an optimal design the two traces agree.
Where the criterion has no one slope, some N among its slopes makes them agree.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy

from designs import Floats, optimal_design, pivots
from theory.claims.claim import Claim, require
from theory.claims.evidence import Inequality, equal
from theory.claims.generators import Space
from theory.instance import Instance

_MOST_TARGETS = 300  # whose pairs are listed


def equivalence(instance: Instance, criterion: str) -> Iterator[Inequality]:
    """On the simplex for an even number of arms; under costs, caps and a constraint otherwise."""
    require(len(instance.targets) <= _MOST_TARGETS, f"at most {_MOST_TARGETS} targets")
    require(instance.problem.rank > 0, "an arm that is not zero")
    arms, targets = _of_full_rank(instance)
    directions = _directions(criterion, targets)
    require(bool(directions.any()), "a direction that is not zero")
    n, limits = len(arms), _limits(len(arms))
    given = None if criterion in "DAE" else targets
    design = optimal_design(arms, criterion, targets=given, solver="newton", **limits)

    def bound(gain: float, root: Floats) -> float:
        scores = np.sum((arms @ root) ** 2, axis=1)
        return gain / _most(scores / scores.max(), **limits) / scores.max()

    for name, weights in [("equal weights", np.ones(n)), ("rising weights", 1.0 + np.arange(n))]:
        value, root = _value_and_slope(criterion, arms, directions, weights)
        gain = value * weights @ np.sum((arms @ root) ** 2, axis=1)
        yield Inequality(bound(gain, root), design, f"the bound from the slope at {name}")

    proof = design.certificate
    root = proof.vectors.T * np.sqrt(proof.weights)
    gain = _polar(criterion, directions, root, proof.directions, proof.weights)
    value = _value_and_slope(criterion, arms, directions, design.weights)[0]
    yield from equal(bound(gain, root), value, "the optimum attains its bound")
    yield from equal(design, value, "the value reported")


def _of_full_rank(instance: Instance) -> tuple[Floats, Floats]:
    """Independent columns of like size. The theorems hold for any arms, and these need no care."""
    size = np.abs(instance.arms).max(axis=0).clip(1e-300)
    kept = np.sort(pivots((instance.arms / size).T)[: instance.problem.rank])
    return (instance.arms / size)[:, kept], (instance.targets / size)[:, kept]


def _directions(criterion: str, targets: Floats) -> Floats:
    if criterion == "XY":
        first, second = np.triu_indices(len(targets), 1)
        return targets[first] - targets[second]
    if criterion == "I":
        return targets / math.sqrt(len(targets))
    return targets if criterion == "G" else np.eye(targets.shape[1])


def _limits(n: int) -> dict[str, Any]:
    """Limits that equal weights meet."""
    if n % 2 == 0:
        return {}
    costs, is_early = 1.0 + np.arange(n) % 3, np.arange(n) < n / 2
    share = 1 / costs.sum()
    constraints = is_early[None].astype(float), np.array([is_early.sum() * share])
    return {"costs": costs, "caps": 1.5 * share, "constraints": constraints}


def _most(scores: Floats, costs: Any = None, caps: Any = None, constraints: Any = None) -> float:
    if costs is None:
        return float(scores.max())
    return -scipy.optimize.linprog(-scores, *constraints, costs[None], [1], (0, caps)).fun


def _value_and_slope(
    criterion: str, arms: Floats, directions: Floats, weights: Floats
) -> tuple[float, Floats]:
    """The criterion, and F such that N = F·Fᵀ is a multiple of one of its slopes."""
    root = np.linalg.inv(np.linalg.qr(arms * np.sqrt(weights)[:, None], mode="r"))
    errors = directions @ root
    if criterion == "D":  # N = M⁻¹
        return math.exp(2 * np.linalg.slogdet(root)[1] / len(root)), root
    if criterion in ("A", "I"):  # N = M⁻¹YᵀYM⁻¹
        return float(np.sum(errors**2)), root @ errors.T
    if criterion == "E":  # N = qqᵀ, for an eigenvector q of the least eigenvalue
        vectors, singular, _ = np.linalg.svd(root)
        return float(singular[0] ** 2), vectors[:, :1]
    variances = np.sum(errors**2, axis=1)  # N = M⁻¹yyᵀM⁻¹, for a worst direction y
    return float(variances.max()), root @ errors[[variances.argmax()]].T


def _polar(criterion: str, directions: Floats, root: Floats, worst: Floats, mu: Floats) -> float:
    """The least of value(M)·tr(NM) over all M; for G and XY, a lower bound on it."""
    if criterion in ("G", "XY"):
        directions = worst * np.sqrt(mu)[:, None]
    singular = np.linalg.svdvals(directions @ np.asarray(np.linalg.qr(root.T, mode="r")).T)
    if criterion == "D":
        return len(singular) * math.exp(2 * np.log(singular).mean())
    return float(np.sum(singular**2) if criterion == "E" else singular.sum() ** 2)


_SENSITIVITIES = {
    "D": "xᵀM⁻¹x is p",
    "A": "xᵀM⁻²x is tr M⁻¹",
    "I": "xᵀM⁻¹LM⁻¹x is tr LM⁻¹, where L is the mean of zzᵀ",
    "E": "xᵀNx is the least eigenvalue of M, for some N ⪰ 0 of trace 1",
    "G": "Σμ(xᵀM⁻z)² is its value, for some weights μ on the targets",
    "XY": "Σμ(xᵀM⁻y)² is its value, for some weights μ on the differences",
}
EQUIVALENCES = [
    Claim(
        f"equivalence_{name.lower()}",
        "The general equivalence theorem",
        f"A design is {name}-optimal exactly when the largest {sensitivity}. For any other design, "
        "the ratio of the two bounds its efficiency.",
        "Under costs, caps and constraints, the largest is over the allowed weights.",
        partial(equivalence, criterion=name),
        Space().instances(),
    )
    for name, sensitivity in _SENSITIVITIES.items()
]

"""Exact evidence from a design and its certificate, which are in floating point."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from designs.checks import Floats
from designs.design import Design
from designs.proof_checker import ONE, ZERO, Case, Matrix, Optimum, Variances, Vector, dot
from designs.proofs.documents import texts
from designs.proofs.feasible import feasible_near
from designs.unrounded import fractions

_DUST = 1e-40  # a share of the runs that would only lengthen the numbers


class Estimate(NamedTuple):
    """A nearly optimal design for one case, with a dual point in the user's coordinates."""

    weights: Floats
    value: float
    dual: dict[str, Any] | None


def estimate_of(design: Design, optimum: Optimum) -> tuple[int, Estimate]:
    """The design's own, and the case that it is for."""
    own, vectors = design.certificate, design.certificate.vectors
    if optimum.quantity == "A":  # from its axes to the rows of the projection that they make
        vectors = own.directions.T @ vectors / math.sqrt(len(vectors))
        names = [str(row) for row in range(len(vectors))]
    else:
        order = sorted if optimum.quantity in ("XY", "iota_xy") else list
        names = ["-".join(map(str, order(members))) for members in own.targets.tolist()]
    for at, case in enumerate(optimum.cases):
        if names and (not isinstance(optimum, Variances) or case.keys() >= set(names)):
            dual = dual_of(optimum, case, design, names, fractions(vectors).tolist())
            return at, Estimate(design.weights, design.value, dual)
    return 0, Estimate(design.weights, design.value, None)


def dual_of(
    optimum: Optimum, case: Case, design: Design, names: list[str], vectors: Matrix
) -> dict[str, Any]:
    """The certificate as the checker reads it, given its vectors and their directions' names."""
    prices = texts(getattr(design.certificate, "prices", []))
    weights = np.resize(design.certificate.weights, len(vectors))
    if not isinstance(optimum, Variances):
        gram = optimum.algebra.gram(vectors, fractions(weights).tolist())
        return {"matrix": texts(gram), "prices": prices}
    # A certificate's direction is the checker's over the root of its divisor, up to sign.
    terms, (points, _), (wholes, _) = {}, *map(optimum.algebra.cleared, (optimum.points, vectors))
    for name, weight, vector, whole in zip(names, weights, vectors, wholes, strict=True):
        a, b, divisor = case[name]
        root = 1.0 if optimum.is_sum else math.sqrt(divisor)
        is_turned = not optimum.is_sum and dot(points[a], whole) < dot(points[b], whole)
        factor = Fraction(-root if is_turned else root)
        terms[name] = weight / root**2, vector if factor == 1 else [factor * x for x in vector]
    shares, scaled = zip(*terms.values(), strict=True)
    own = {"directions": list(terms), "weights": texts(shares), "vectors": texts(scaled)}
    return own | {"prices": prices}


def exact_weights(optimum: Optimum, weights: Floats) -> Vector:
    """Allowed weights close to these. With unequal noise, each is a float times its variance."""
    start = [
        Fraction(weight * float(precision)) / precision if weight * cost > _DUST else ZERO
        for weight, precision, cost in zip(weights, optimum.precisions, optimum.costs, strict=False)
    ]
    if (allowed := allowed_near(optimum, start)) is None:
        raise ValueError(
            "Taken exactly, the caps and constraints allow no weights, though they miss only by "
            "rounding. A float such as 0.3 or 1/3 is not that fraction, so give them as Fractions."
        )
    return allowed


def allowed_near(
    optimum: Optimum, start: Vector, rows: Matrix | None = None, totals: Vector | None = None
) -> Vector | None:
    """Allowed weights that also have these products with these rows."""
    sides = [(ONE, ONE), *((-math.inf, ceiling) for ceiling in optimum.ceilings)]
    return feasible_near(
        start,
        [(ZERO, cap) for cap in optimum.caps],
        [optimum.costs, *optimum.constraints, *(rows or [])],
        sides + [(total, total) for total in totals or []],
    )

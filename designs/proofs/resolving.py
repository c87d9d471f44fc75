"""Solve a proof's own program again, in coordinates that were whitened exactly.

This serves where a design's certificate does not: its features are too ill-conditioned to write
it in, or rounding hid a dimension or a tie, or the proof has other cases.
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from designs.checks import Floats
from designs.criteria import E
from designs.directions import Listed
from designs.errors import CertificationError, NotEstimableError
from designs.optimal import certified
from designs.options import task_of
from designs.program import precondition
from designs.proof_checker import (
    ONE,
    ZERO,
    Case,
    Eigenvalue,
    Matrix,
    Optimum,
    Variances,
    transposed,
)
from designs.proofs.evidence import Estimate, dual_of
from designs.task import Task
from designs.unrounded import fractions

_MOST_PASSES = 60  # each gains about fifteen digits


def solved_again(optimum: Optimum, case: Case, solver: str, tol: float) -> Estimate:
    """A design for this case, certified to ``tol``."""
    _require_estimable(optimum)
    basis = _whitening(optimum)
    design = certified(_task(optimum, case, basis), solver, tol)
    names = [list(case)[at] for (at,) in design.certificate.targets] if case else []
    if not len(vectors := design.certificate.vectors):
        return Estimate(design.weights, design.value, None)
    restored = optimum.algebra.product(fractions(vectors).tolist(), transposed(basis))
    return Estimate(design.weights, design.value, dual_of(optimum, case, design, names, restored))


def _whitening(optimum: Optimum) -> Matrix:
    """Rows B such that the arms' products with them have full rank and are well conditioned."""
    algebra, arms = optimum.algebra, optimum.rows
    kept = algebra.sweep(algebra.gram(arms, [ONE] * len(arms)))[0] or [0]
    basis = [[ONE * (j == k) for j in range(optimum.d)] for k in kept]
    for _ in range(_MOST_PASSES):
        columns = algebra.product(basis, arms)
        sizes = [Fraction(float(max(map(abs, column))) or 1) for column in columns]
        basis, columns = (
            [[x / size for x in row] for row, size in zip(rows, sizes, strict=True)]
            for rows in (basis, columns)
        )
        _, singular, axes = np.linalg.svd(_floats(columns).T, full_matrices=False)
        if singular[0] <= 100 * singular[-1]:
            return basis
        change = axes / np.maximum(singular, 1e-15 * singular[0])[:, None]
        basis = algebra.product(fractions(change).tolist(), transposed(basis))
    raise CertificationError("The arms are too nearly dependent to whiten.")


def _require_estimable(optimum: Optimum) -> None:
    weights = [ONE if cap else ZERO for cap in optimum.caps + [ZERO] * len(optimum.rows)]
    weights = [weight + made for weight, made in zip(weights, optimum.made, strict=False)]
    if isinstance(optimum, Variances):
        cases = optimum.variances(optimum.algebra.gram(optimum.rows, weights))[0]
        if any(None in case.values() for case in cases):
            raise NotEstimableError(
                "Taken exactly, a direction lies outside the span of the arms, though only by "
                "rounding, so the optimum is infinite. Give the features as ints or Fractions."
            )


def _task(optimum: Optimum, case: Case, basis: Matrix) -> Task:
    algebra, n = optimum.algebra, len(optimum.arms)
    rows = _floats(algebra.product(optimum.rows, basis))
    rows *= np.sqrt(_floats(optimum.precisions))[:, None]
    limits: dict[str, Any] = {"costs": _floats(optimum.costs), "caps": _floats(optimum.caps)}
    if optimum.constraints:
        limits["constraints"] = _floats(optimum.constraints), _floats(optimum.ceilings)
    made = _floats(optimum.made)
    limits["made"] = (rows * np.sqrt(made)[:, None])[made > 0] if made.any() else None
    if isinstance(optimum, Variances):
        points = np.array(algebra.product(optimum.points, basis), dtype=object)
        first, second, divisors = map(list, zip(*case.values(), strict=True))
        count = len(case) if optimum.is_sum else 1  # I takes a mean
        directions = (
            _floats(points[first] - points[second]) * np.sqrt(count / _floats(divisors))[:, None]
        )
        return task_of(rows[:n], "I" if optimum.is_sum else "G", targets=directions, **limits)
    task = task_of(rows[:n], "D", **limits)
    if not isinstance(optimum, Eigenvalue):
        return task
    axes = Listed(np.asarray(np.linalg.qr(_floats(algebra.product(optimum.span, basis)), mode="r")))
    return replace(task, criterion=E(precondition(task.rows, axes), axes))


def _floats(numbers: Any) -> Floats:
    return np.array(numbers, dtype=object).astype(float)

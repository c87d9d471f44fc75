"""Prove the least worst error of a linear fit. That is a linear program, so its ends meet."""

from fractions import Fraction
from math import inf

import numpy as np
from flint import fmpq, fmpq_mat

from designs.checks import Floats
from designs.proof_checker import ZERO, Matrix, Misspecification, Proof, Vector, dot, transposed
from designs.proofs.documents import closed, opened, texts
from designs.proofs.feasible import feasible_near
from designs.statement import Statement
from designs.unrounded import fractions


def prove_fit(statement: Statement, theta: Floats, witness: Floats) -> Proof:
    """From a fit, and a vector that is orthogonal to the features, both in floating point."""
    document, optimum = opened(statement)
    assert isinstance(optimum, Misspecification)
    lower, dual, fits = ZERO, None, [fractions(theta).tolist()]
    # Both of a vertex's systems are solved on the points where the error is at its worst.
    worst = np.flatnonzero(np.abs(witness) > 1e-10 * np.abs(witness).max()).tolist()
    points, vector = [optimum.points[at] for at in worst], fractions(0 * witness)
    if worst:
        vector[worst] = _solution_near(
            fractions(witness[worst]).tolist(), transposed(points), [ZERO] * optimum.d
        )
    if vector.any():
        dual = {"weights": texts(vector)}
        lower = max(optimum.bound({}, dual), ZERO)
        levels = [optimum.means[at] - lower * int(np.sign(witness[at])) for at in worst]
        fits.append(_solution_near(fits[0], points, levels))
    else:
        fits.append(_solution_near(fits[0], optimum.points, optimum.means))
    solution = min(map(texts, fits), key=optimum.value)
    if (
        optimum.value(solution) > lower > 0 and len(worst) <= optimum.d
    ):  # other points may tie with those
        bands = [(mean - lower, mean + lower) for mean in optimum.means]
        closer = feasible_near(fits[-1], [(-inf, inf)] * optimum.d, optimum.points, bands)
        solution = texts(closer) if closer else solution
    return closed(document, lower, optimum.value(solution), 1, solution=solution, duals=[dual])


def _solution_near(start: Vector, rows: Matrix, totals: Vector) -> Vector:
    """The start, with as few entries changed as give the rows these products, where any can."""
    system = [[*row, total - dot(row, start)] for row, total in zip(rows, totals, strict=True)]
    echelon, rank = fmpq_mat([[fmpq(*x.as_integer_ratio()) for x in row] for row in system]).rref()
    point = list(start)
    for row in echelon.tolist()[:rank]:
        if (at := row.index(fmpq(1))) < len(point):
            point[at] += Fraction(int(row[-1].p), int(row[-1].q))
    return point

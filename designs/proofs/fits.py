"""Prove the least worst error of a linear fit. That is a linear program, so its ends meet."""

from fractions import Fraction
from math import inf

from designs.checks import Floats
from designs.proof_checker import ONE, ZERO, Misspecification, Proof, transposed
from designs.proofs.documents import closed, opened, texts
from designs.proofs.feasible import feasible_near
from designs.statement import Statement
from designs.unrounded import fractions


def prove_fit(statement: Statement, theta: Floats, witness: Floats) -> Proof:
    """From a fit, and a vector that is orthogonal to the features, both in floating point."""
    document, optimum = opened(statement)
    assert isinstance(optimum, Misspecification)
    lower, dual, fit = ZERO, None, fractions(theta).tolist()
    if witness.any():
        start = [x if abs(x) > 1e-10 * abs(witness).max() else ZERO for x in fractions(witness)]
        signs = [Fraction((x > 0) - (x < 0)) for x in start]
        ranges = [(min(sign, ZERO), max(sign, ZERO)) for sign in signs]
        columns = transposed(optimum.points)
        totals = [(ZERO, ZERO)] * len(columns) + [(ONE, ONE)]
        anywhere = [(-ONE, ONE)] * len(signs)
        for limits in (ranges, anywhere):
            if vector := feasible_near(start, limits, [*columns, signs], totals):
                dual = {"weights": texts(vector)}
                lower = max(optimum.bound({}, dual), ZERO)
                break
    free = [(-inf, inf)] * optimum.d
    bands = [(mean - lower, mean + lower) for mean in optimum.means]
    solution = texts(feasible_near(fit, free, optimum.points, bands) or fit)
    return closed(document, lower, optimum.value(solution), 1, solution=solution, duals=[dual])

"""The Newton engine's way through a program, taking the shortcuts that a factorial offers.

A shortcut only proposes. Its bounds are computed on the whole program, and if they are not close
enough the next method runs, down to the working sets that serve any program.
"""

from collections.abc import Iterator

import numpy as np

from designs.certificate import Bracket, Certificate, Iterate, dual_bound
from designs.checks import Floats, Ints
from designs.design import Design
from designs.directions import Pairs
from designs.engines import matrix_free, tied_pairs, working_set
from designs.engines.factorial_program import FactorialProgram
from designs.engines.matrix_free import Point, cold_start, point_at
from designs.engines.repeats import distinct_rows, with_repeats
from designs.linalg import inverse_root, squared_norms
from designs.program import Program

_FEWEST_ARMS = 250  # with fewer, working sets take a few hundredths of a second
_FEWEST_FOR_PRODUCTS = 500  # distinct arms; with fewer, the Newton matrix is cheap to factorise
_MOST_PRODUCTS = (2, 8000)  # for each arm, and in all: about what working sets would cost
_MAX_ROUNDS = 40
_NEAR = 0.02  # the gap within which another model's design is a better start than none
_NEGLIGIBLE = 1e-24  # squared length of a direction too short ever to be the worst
_MARGIN = 0.9  # of the tolerance; the rest is for the change of coordinates


def brackets(
    table: FactorialProgram, tol: float, near: Design | None = None
) -> Iterator[tuple[str, Bracket]]:
    """Brackets on the optimum. ``near`` solves the same program with further columns."""
    if len(table.arms) < _FEWEST_ARMS or not table.has_levels:
        yield from working_set.brackets(table.program, "newton", tol)
        return
    arms, kinds = distinct_rows(table.arms)
    rows = distinct_rows(table.directions.rows)[0]
    hint = None
    if near is not None and near.value > 0:
        hint = np.bincount(kinds, near.weights).astype(float), near.certificate
    for method, bracket in _distinct_brackets(table.restricted(arms, rows), tol, hint):
        yield method, with_repeats(bracket, kinds, table.directions, rows)


def _distinct_brackets(
    table: FactorialProgram, tol: float, hint: tuple[Floats, Certificate] | None
) -> Iterator[tuple[str, Bracket]]:
    many = len(table.arms) >= _FEWEST_FOR_PRODUCTS and table.is_flat
    if isinstance(table.directions, Pairs):
        yield from tied_pairs.brackets(table, tol)
        if many:
            yield from _pair_brackets(table, tol)
    elif many:
        yield "matrix-free", _listed_bracket(table, tol, hint)
    yield from working_set.brackets(table.program, "newton", tol)


def _listed_bracket(
    table: FactorialProgram, tol: float, hint: tuple[Floats, Certificate] | None
) -> Bracket:
    program = table.program
    ids = np.flatnonzero(squared_norms(program.directions.rows) > _NEGLIGIBLE)
    arms, directions = table.arm_moments, table.direction_moments(ids)
    start = None
    if hint is not None and hint[1].directions.shape[1] >= table.arms.shape[1]:
        weights, proof = hint
        multipliers = _multipliers_of(table.directions.take(ids), proof)
        start = point_at(arms, directions, weights, multipliers)
    if start is None or not start.gap < _NEAR:
        start = cold_start(arms, directions)
    primal, dual, _ = matrix_free.solve(arms, directions, start, _MARGIN * tol, _budget(table))
    upper = program.directions.worst(inverse_root(program.arms, primal.weights), 1)[1][0]
    return _certify(program, primal.weights, float(upper), ids, dual)


def _budget(table: FactorialProgram) -> int:
    return min(_MOST_PRODUCTS[0] * len(table.arms), _MOST_PRODUCTS[1])


def _multipliers_of(rows: Floats, proof: Certificate) -> Floats:
    """A larger model's multipliers, on the rows that equal its directions' leading columns."""
    kinds = distinct_rows(np.vstack([rows, proof.directions[:, : rows.shape[1]]]))[1]
    return np.bincount(kinds[len(rows) :], proof.weights, len(rows))[: len(rows)] + 1e-30


def _pair_brackets(table: FactorialProgram, tol: float) -> Iterator[tuple[str, Bracket]]:
    """Solve for every arm and some pairs, then add the pairs that fare worse."""
    program, arms = table.program, table.arm_moments
    count, budget = len(program.directions.rows), _budget(table)
    ids, variances = program.directions.worst(np.eye(program.rank), count)
    ids = ids[variances > _NEGLIGIBLE]
    pairs = table.direction_moments(ids)
    start, gap = cold_start(arms, pairs), 1.0
    for _ in range(_MAX_ROUNDS):
        accuracy = max(tol / 2, gap / 20)
        primal, dual, budget = matrix_free.solve(arms, pairs, start, accuracy, budget)
        root = inverse_root(program.arms, primal.weights)
        worst, variances = program.directions.worst(root, count)
        bracket = _certify(program, primal.weights, float(variances.max()), ids, dual)
        yield "matrix-free", bracket
        if budget <= 0 or not bracket.gap < np.inf:
            return
        gap = min(gap, bracket.gap)
        own = squared_norms(program.directions.take(ids) @ root)
        margin = 1 - min(3 * gap + 0.01, 0.3)
        kept = (own > margin * own.max()) | (dual.multipliers > 0.1 / len(ids))
        fresh = np.setdiff1d(worst[variances > own.max() * (1 - min(gap, 0.1))], ids[kept])
        multipliers = np.r_[dual.multipliers[kept], np.full(len(fresh), gap / len(ids))]
        ids = np.r_[ids[kept], fresh]
        pairs = table.direction_moments(ids)
        start = point_at(arms, pairs, primal.weights, multipliers)


def _certify(program: Program, weights: Floats, upper: float, ids: Ints, dual: Point) -> Bracket:
    """With the lower bound computed afresh, in whitened coordinates."""
    root, directions = inverse_root(program.arms, dual.weights), program.directions.take(ids)
    white = directions @ root
    iterate = Iterate(weights, dual.multipliers, white @ root.T / squared_norms(white)[:, None])
    lower = dual_bound(program.arms, directions, iterate)[0]
    return Bracket(weights, iterate.multipliers, iterate.vectors, upper, lower, ids)

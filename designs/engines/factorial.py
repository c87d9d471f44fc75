"""The Newton engine's way through a program, taking the shortcuts that a factorial offers.

A shortcut only proposes. Its bounds are computed on the whole program, and if they are not close
enough the next method runs, down to the working sets that serve any program.
"""

from collections.abc import Iterator

import numpy as np

from designs.certificate import Certificate
from designs.checks import Floats, Ints
from designs.directions import Pairs
from designs.engines import matrix_free, tied_pairs
from designs.engines.bracket import Bracket, Iterate, dual_bound
from designs.engines.factorial_program import FactorialProgram
from designs.engines.matrix_free import Point, cold_start, point_at
from designs.engines.minimax_sets import NewtonSet
from designs.engines.repeats import distinct_rows, with_repeats
from designs.engines.working_set import Proposal, WorkingSet, binding
from designs.linalg import inverse_root, squared_norms
from designs.program import Program

#: The weights and certificate of the same program with further columns. They often serve as they
#: are, or as a start, but nothing rests on them.
Hint = tuple[Floats, Certificate]

_FEWEST_FOR_PRODUCTS = 500  # distinct arms; with fewer, the Newton matrix is cheap to factorise
_MOST_PRODUCTS = (2, 8000)  # for each arm, and in all: about what working sets would cost
_NEAR = 0.02  # the gap within which another model's design is a better start than none
_NEGLIGIBLE = 1e-24  # squared length of a direction too short ever to be the worst
_MARGIN = 0.9  # of the tolerance; the rest is for the change of coordinates


def brackets(table: FactorialProgram, tol: float, hint: Hint | None) -> Iterator[Proposal]:
    """Brackets on the optimum, from the program with each distinct row once."""
    arms, kinds = distinct_rows(table.arms)
    rows = distinct_rows(table.directions.rows)[0]
    if hint is not None:
        hint = np.bincount(kinds, hint[0]).astype(float), hint[1]
    for method, bracket in _distinct_brackets(table.restricted(arms, rows), tol, hint):
        yield method, with_repeats(bracket, kinds, table.directions, rows)


def _distinct_brackets(
    table: FactorialProgram, tol: float, hint: Hint | None
) -> Iterator[Proposal]:
    many = len(table.arms) >= _FEWEST_FOR_PRODUCTS and table.is_flat
    if isinstance(table.directions, Pairs):
        yield from tied_pairs.brackets(table, tol)
        if many:
            yield from _PairSet(table, tol).brackets()
    elif many:
        yield "matrix-free", _listed_bracket(table, tol, hint)
    yield from NewtonSet(table.program, tol).from_warm_up()


def _listed_bracket(table: FactorialProgram, tol: float, hint: Hint | None) -> Bracket:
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


class _PairSet(WorkingSet):
    """Every arm and some pairs, solved without a matrix until the budget of products is spent."""

    def __init__(self, table: FactorialProgram, tol: float) -> None:
        super().__init__(tol)
        self._table, self._budget, self._gap = table, _budget(table), 1.0
        self._count = len(table.directions.rows)
        ids, variances = table.program.directions.worst(np.eye(table.program.rank), self._count)
        self._ids = ids[variances > _NEGLIGIBLE]
        self._pairs = table.direction_moments(self._ids)
        self._start = cold_start(table.arm_moments, self._pairs)

    def accuracy(self) -> float:
        return max(self.tol / 2, self._gap / 20)

    def solve(self, accuracy: float, attempt: int) -> Proposal | None:
        if self._budget <= 0:
            return None
        program = self._table.program
        primal, dual, self._budget = matrix_free.solve(
            self._table.arm_moments, self._pairs, self._start, accuracy, self._budget
        )
        self._root = inverse_root(program.arms, primal.weights)
        self._worst = program.directions.worst(self._root, self._count)
        self._last = _certify(program, primal.weights, float(self._worst[1].max()), self._ids, dual)
        return ("matrix-free", self._last) if self._last.gap < np.inf else None

    def extend(self, *, may_drop: bool) -> bool:
        """Pairs are dropped in every round, since the budget rules out cycles."""
        table, last, ids, (worst, variances) = self._table, self._last, self._ids, self._worst
        gap = self._gap = min(self._gap, last.gap)
        own = squared_norms(table.program.directions.take(ids) @ self._root)
        kept = binding(own, last.multipliers, min(3 * gap + 0.01, 0.3))
        fresh = np.setdiff1d(worst[variances > own.max() * (1 - min(gap, 0.1))], ids[kept])
        multipliers = np.r_[last.multipliers[kept], np.full(len(fresh), gap / len(ids))]
        self._ids = np.r_[ids[kept], fresh]
        self._pairs = table.direction_moments(self._ids)
        self._start = point_at(table.arm_moments, self._pairs, last.weights, multipliers)
        return bool(fresh.size)


def _certify(program: Program, weights: Floats, upper: float, ids: Ints, dual: Point) -> Bracket:
    """With the lower bound computed afresh, in whitened coordinates."""
    root, directions = inverse_root(program.arms, dual.weights), program.directions.take(ids)
    white = directions @ root
    iterate = Iterate(weights, dual.multipliers, white @ root.T / squared_norms(white)[:, None])
    lower = dual_bound(program.arms, directions, iterate)[0]
    return Bracket(weights, iterate.multipliers, iterate.vectors, upper, lower, ids)

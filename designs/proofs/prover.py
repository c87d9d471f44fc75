"""Gather evidence on a design's optimum, from the cheapest source up, and keep the best."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from math import inf
from typing import Any

from designs.checks import as_runs
from designs.design import Design
from designs.errors import CertificationError, RankWarning
from designs.guard import numerics
from designs.proof_checker import ZERO, Eigenvalue, Optimum, Proof, Vector, by_theorem
from designs.proofs import meeting
from designs.proofs.documents import closed, opened, texts
from designs.proofs.evidence import Estimate, estimate_of, exact_weights
from designs.proofs.resolving import solved_again
from designs.statement import Statement
from designs.unrounded import fractions
from designs.watching import watched_by

_USUAL_TOL, _FINEST_TOL = 1e-6, 1e-11
_STEPS_UP = (
    -1e-13,
    0,
    1e-12,
    1e-10,
    1e-8,
    1e-6,
)  # from E's value in floating point, to a bound on it


@dataclass
class _Bounds:
    """The best evidence so far. Its bounds are to the optimum's ``power``."""

    optimum: Optimum
    upper: Any = inf
    solution: Any = None
    lowers: dict[int, Fraction] = field(default_factory=dict)
    duals: dict[int, Any] = field(default_factory=dict)
    estimates: dict[int, Estimate] = field(default_factory=dict)

    @property
    def weakest_case(self) -> int:
        return min(range(len(self.optimum.cases)), key=lambda case: self.lowers.get(case, ZERO))

    @property
    def lower(self) -> Fraction:
        return self.lowers.get(self.weakest_case, ZERO)

    def lies_within(self, low: float, high: float) -> bool:
        least, most = (Fraction(end) ** self.optimum.power for end in (low, high))
        return least <= self.lower and self.upper <= most

    def add(self, case: int, estimate: Estimate) -> None:
        self.estimates[case] = estimate
        guesses = [Fraction(estimate.value * (1 + step)) for step in _STEPS_UP]
        self.add_weights(exact_weights(self.optimum, estimate.weights), guesses)
        if estimate.dual:
            self.add_dual(case, estimate.dual)

    def add_weights(self, weights: Vector, guesses: list[Fraction]) -> bool:
        """Whether they are as good as any so far."""
        solution = texts(weights)
        if is_best := (value := _value(self.optimum, solution, guesses)) <= self.upper:
            self.upper, self.solution = value, solution
        return is_best and value < inf

    def add_dual(self, case: int, dual: dict[str, Any]) -> None:
        bound = self.optimum.bound(self.optimum.cases[case], dual)
        if bound > self.lowers.get(case, ZERO):
            self.lowers[case], self.duals[case] = bound, dual


@numerics()
def prove_design(design: Design) -> Proof:
    """See `Design.prove`."""
    document, optimum = opened(design._task.stated)
    if (rank := by_theorem(optimum)) is not None:
        proof = closed(document, rank, rank, 1, solution=None, duals=None)
    else:
        with watched_by(None):
            best = _gather(optimum, design)
        duals = [best.duals.get(case) for case in range(len(optimum.cases))]
        evidence = {"solution": best.solution, "duals": duals}
        proof = closed(document, best.lower, best.upper, optimum.power, **evidence)
    if proof.lower > design.value or proof.upper < design.lower_bound:
        warnings.warn(
            f"Taken exactly, these numbers have an optimum of about {float(proof.upper):.6g}, and "
            f"not the design's {design.value:.6g}. What the design took for rounding error adds a "
            "dimension, breaks a tie or moves a limit. Give the numbers as ints or Fractions.",
            RankWarning,
            stacklevel=4,
        )
    return proof


def exact_value(statement: Statement, weights: Any) -> Fraction | float:
    """The value of these weights or counts, as `evaluate_design` gives it in floating point."""
    optimum, given = (
        opened(statement)[1],
        fractions(as_runs("weights", weights, len(statement.instance["arms"]))),
    )
    return optimum.value(texts(given / total)) / total if (total := given.sum()) else inf


def _gather(optimum: Optimum, design: Design) -> _Bounds:
    best, gap = _Bounds(optimum), design.gap if design.gap < 1 else _USUAL_TOL
    best.add(*estimate_of(design, optimum))
    bracket, fresh = (design.lower_bound or design.value / (1 + gap), design.value), set[int]()
    while not best.lies_within(*bracket):
        if (case := best.weakest_case) in fresh:
            break
        fresh.add(case)
        _solve(best, case, max(gap / 100, _FINEST_TOL))
    if best.upper == inf:
        raise CertificationError("No design could be shown, exactly, to estimate every direction.")
    case = best.weakest_case
    if not _meet(best, case) and meeting.is_simple(optimum, optimum.cases[case]):
        with suppress(CertificationError):
            best.add(case, solved_again(optimum, optimum.cases[case], "newton", _FINEST_TOL))
            _meet(best, case)
    # Any other case that ties with this one has to meet as well.
    while (other := best.weakest_case) != case and best.lowers[case] == best.upper:
        if not _meet(best, case := other):
            break
    return best


def _solve(best: _Bounds, case: int, tol: float) -> None:
    directions = best.optimum.cases[case]
    try:
        best.add(case, solved_again(best.optimum, directions, "newton", tol))
    except CertificationError:
        best.add(case, solved_again(best.optimum, directions, "auto", max(tol, _USUAL_TOL)))


def _meet(best: _Bounds, case: int) -> bool:
    """Whether simple weights bring this case's lower bound up to the upper bound."""
    optimum, estimate = best.optimum, best.estimates[case]
    if best.lowers.get(case, ZERO) == best.upper:
        return True
    for weights in meeting.simple_weights(optimum, optimum.cases[case], estimate):
        guesses = []
        if isinstance(optimum, Eigenvalue):
            guesses = [meeting.simple_eigenvalue(optimum.information(texts(weights)), optimum.rank)]
        if best.add_weights(weights, guesses):
            for dual in meeting.duals_at(optimum, optimum.cases[case], weights, estimate):
                best.add_dual(case, dual)
                if best.lowers.get(case) == best.upper:
                    return True
    return False


def _value(optimum: Optimum, solution: list[str], guesses: list[Fraction]) -> Any:
    """E's value is seldom rational, so the least guess that bounds it stands in."""
    if not isinstance(optimum, Eigenvalue):
        return optimum.value(solution)
    for guess in guesses:
        with suppress(ValueError):
            if optimum.is_at_most(guess, solution):
                return guess
    return inf

"""G-optimal designs through their equivalence with D-optimal ones (Kiefer and Wolfowitz).

Maximising log det A(λ) minimises the largest variance of an arm, and that minimum is the rank.
"""

from collections.abc import Iterator

import numpy as np

from designs.checks import Floats, Ints
from designs.engines.bracket import Bracket
from designs.engines.interior_point import predict_and_correct
from designs.engines.levelling import NEARLY_LEVEL, level_variances
from designs.engines.moments import DenseMoments
from designs.engines.newton_system import moment_basis
from designs.engines.working_set import Proposal, WorkingSet
from designs.linalg import inverse_root, largest, quick_inverse_root, spanning, squared_norms
from designs.program import Program

_MAX_STEPS = 60
_WARM_UP_STEPS = 12
_ARMS_PER_MOMENT = 6  # a random sample can match A from 2 arms an entry; with 6 it does so quickly


def brackets(program: Program, tol: float) -> Iterator[Proposal]:
    """Ever narrower brackets for a program whose directions are its arms."""
    arms, rank = program.arms, program.rank
    step = min(20 + rank * (rank + 1) * 3 // 4, 50 + 12 * rank)
    weights = np.full(len(arms), 1 / len(arms))
    arm_set: Ints = np.arange(len(arms))
    if len(arms) > step:
        variances = len(arms) * squared_norms(arms)  # whitened arms have orthonormal columns
        if variances.max() ** 2 <= rank**2 * (1 + tol):
            yield "equal weights", kiefer_wolfowitz_bracket(program, weights)[0]
        if variances.max() < NEARLY_LEVEL * rank and (level := _level(arms, tol)) is not None:
            yield "level variances", kiefer_wolfowitz_bracket(program, level)[0]
        arm_set, weights = _likely_arms(arms, variances, step)
    yield from _DeterminantSet(program, tol, arm_set, weights, step).brackets()


class _DeterminantSet(WorkingSet):
    """Some arms, on which Newton's method maximises log det A. Every arm is a direction."""

    def __init__(self, program: Program, tol: float, arms: Ints, start: Floats, step: int) -> None:
        super().__init__(tol)
        self._program, self._arms, self._weights = program, arms, start
        self._step, self._gap = step, 1.0

    def accuracy(self) -> float:
        is_complete = len(self._arms) == len(self._weights)
        return self.tol / 2 if is_complete else max(self.tol / 2, min(self._gap / 100, 1e-3))

    def solve(self, accuracy: float, attempt: int) -> Proposal:
        rows, start = self._program.arms[self._arms], self._weights[self._arms]
        self._weights = np.zeros(len(self._weights))
        self._weights[self._arms] = _maximise_log_det(
            rows, accuracy, start, min(10 * self._gap, 0.5)
        )
        bracket, self._variances = kiefer_wolfowitz_bracket(self._program, self._weights)
        self._gap = bracket.gap
        return "", bracket

    def extend(self, *, may_drop: bool) -> bool:
        arms, variances = self._arms, self._variances
        new = np.flatnonzero(variances > variances[arms].max())
        new = new[largest(variances[new], max(self._step, len(arms)) // 2)]
        if may_drop:
            # An arm that the design needs for its rank has a share of the variance near 1.
            is_needed = variances[arms] > self._program.rank * (1 - self._gap / 2)
            arms = arms[is_needed | (self._weights[arms] * len(arms) > 0.02)]
        self._arms = np.union1d(arms, new)
        return bool(new.size)


def kiefer_wolfowitz_bracket(program: Program, weights: Floats) -> tuple[Bracket, Floats]:
    """The bracket with μ = λ and u_j = A⁻¹x_j, and each arm's variance."""
    support = np.flatnonzero(weights)
    root = inverse_root(program.arms[support], weights[support])
    white = program.arms @ root
    variances = squared_norms(white)
    # Σ_j λ_j (x·u_j)² is the variance of x, and Σ_j λ_j x_j·u_j is the rank.
    upper = variances.max() / program.length**2
    lower = program.rank**2 / variances.max() / program.length**2
    vectors = white[support] @ root.T
    return Bracket(weights, weights[support], vectors, upper, lower, support), variances


def _level(arms: Floats, tol: float) -> Floats | None:
    """Weights that give every arm the same variance, on a sample of the arms if that will do."""
    n, rank = arms.shape
    samples: list[Ints] = [np.arange(n)]
    if n > 2 * (size := _ARMS_PER_MOMENT * rank * (rank + 1) // 2):
        samples.insert(0, np.random.default_rng(0).choice(n, size, replace=False))
    for sample in samples:
        found, excess = level_variances(DenseMoments(arms[sample]), tol / 8)
        weights = np.zeros(n)
        weights[sample] = found
        if excess <= tol / 8:
            variances = squared_norms(arms @ quick_inverse_root(arms[sample], found))
            if variances.max() <= rank * (1 + tol / 3):
                return weights
    return None


def _likely_arms(arms: Floats, variances: Floats, count: int) -> tuple[Ints, Floats]:
    """A basis and ``count`` arms that multiplicative steps favour, with weights for all arms."""
    basis = spanning(arms, variances)
    pool, weights = np.arange(len(arms)), variances + 1e-12 * variances.max()
    for _ in range(_WARM_UP_STEPS):
        if len(pool) > 2 * count:
            kept = np.zeros(len(arms), dtype=bool)
            kept[pool[largest(weights[pool], max(2 * count, len(pool) // 2))]] = True
            kept[basis] = True
            pool = np.flatnonzero(kept)
        rows, shares = arms[pool], weights[pool] / weights[pool].sum()
        shares *= squared_norms(rows @ quick_inverse_root(rows, shares)) / arms.shape[1]
        weights[pool] = shares + 1e-12 / len(pool)
    chosen = np.union1d(largest(shares, count), spanning(rows, weights[pool]))
    return pool[chosen], weights


def _maximise_log_det(arms: Floats, tol: float, start: Floats, spread: float) -> Floats:
    """Primal-dual Newton steps on: minimise rank·Σw − log det A(w) over w ≥ 0."""
    n, rank = arms.shape
    weights = (1 - spread) * start / start.sum() + spread / n
    dual = spread * rank / n / weights
    basis = moment_basis(arms)
    for _ in range(_MAX_STEPS):
        white = arms @ quick_inverse_root(arms, weights)
        variances = squared_norms(white)
        if (variances.max() * weights.sum() / rank) ** 2 <= 1 + tol:
            break
        members = white[basis.members]
        hessian = members @ members.T.copy()
        hessian *= hessian
        solve = basis.solver(hessian, dual / weights)
        newton = lambda pull: solve(variances - rank + pull)  # noqa: B023, E731
        d_weights, d_dual, step = predict_and_correct(weights, dual, newton, 1e-3)
        weights, dual = weights + step * d_weights, dual + step * d_dual
    return weights / weights.sum()

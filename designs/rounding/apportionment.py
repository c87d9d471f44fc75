"""From weights on the simplex to whole numbers of runs, with no search."""

import numpy as np
import scipy

from designs.checks import Floats, Ints
from designs.errors import NotEstimableError
from designs.linalg import inverse_root, pivots, squared_norms
from designs.program import Program
from designs.whitening import leaves_span, span_of

_RUNS_PER_ARM_TO_APPORTION = 4  # with fewer, apportionment alone is coarse
_CHEAP_REDUCTION = 2e8  # operations
_GOOD_ENOUGH = 0.05  # a loss to rounding that exchanges would hardly lower


def apportioned(program: Program, weights: Floats, value: float, n: int) -> tuple[Ints, float]:
    """Runs that keep the promise of `Design.round`, and their largest variance."""
    if program.length == 0:
        return apportion(weights, n), 0.0
    most, support = _caratheodory_bound(program.rank), np.count_nonzero(weights)
    if is_coarse(weights, n) and most**2 * support <= _CHEAP_REDUCTION:
        weights = reduce_support(program.arms, weights)
    basis = _estimating_basis(program, weights)
    if n < len(basis):
        raise NotEstimableError(
            f"n={n} runs are too few to estimate every direction; n={len(basis)} or more works."
        )

    # Apportionment gives every arm of the support a run, so arms due almost none go first.
    trimmed = np.where(weights * n < min(0.2, 0.5 * weights.max() * n), 0, weights)
    if program.root(trimmed) is None:
        trimmed[basis] = weights[basis]
    if n >= np.count_nonzero(trimmed):
        counts = apportion(trimmed, n)
    else:
        counts = _fewer_runs_than_arms(program, weights, basis, n)

    achieved = program.value(counts.astype(float))
    is_loose = is_coarse(weights, n) and is_poor(achieved * n, value)
    if is_loose and (root := program.root(weights)) is not None:
        matched = match_information(program.arms, weights, n, root)
        if (better := program.value(matched.astype(float))) < achieved:
            counts, achieved = matched, better
    if n >= 2 * most and achieved > value / (n - most):
        counts = apportion(reduce_support(program.arms, weights), n)  # this one has the proof
        achieved = program.value(counts.astype(float))
    return counts, achieved


def is_coarse(weights: Floats | Ints, n: int) -> bool:
    """Whether ``n`` runs are so few for this support that apportionment may lose much."""
    return bool(n < _RUNS_PER_ARM_TO_APPORTION * np.count_nonzero(weights))


def is_poor(achieved: float, value: float, runs_per_parameter: float = 1.0) -> bool:
    """Whether rounding lost enough to try harder. With many runs that is dearer, and gains less."""
    return achieved > (1 + _GOOD_ENOUGH * min(max(1, runs_per_parameter / 3), 4)) * value


def apportion(weights: Floats, n: int) -> Ints:
    """Efficient apportionment (Pukelsheim and Rieder): n_i ≥ (n − p)·λ_i on a support of p arms.

    Examples
    --------
    >>> apportion(np.array([0.98, 0.02, 0.0]), 10).tolist()
    [9, 1, 0]
    """
    support = np.flatnonzero(weights)
    shares = weights[support] / weights[support].sum()
    runs = np.ceil(max(n - len(support) / 2, 0) * shares).astype(np.int64)
    while excess := int(runs.sum()) - n:
        if excess < 0:
            runs[(runs / shares).argmin()] += 1
        else:
            runs[((runs - 1) / shares).argmax()] -= 1
    counts = np.zeros(len(weights), dtype=np.int64)
    counts[support] = runs
    return counts


def match_information(arms: Floats, weights: Floats, n: int, root: Floats) -> Ints:
    """``n`` runs whose information is close to n·A(weights).

    Each arm gets the whole part of its share. The rest go one at a time where the information
    lags most, so that they balance across factors; by remainders alone, they bunch on a level.
    Closeness is measured in the coordinates ``arms @ root``.
    """
    shares = n * weights / weights.sum()
    counts = np.floor(shares * (1 - 1e-15)).astype(np.int64)
    remainders, extra = shares - counts, n - int(counts.sum())
    if extra == 0:
        return counts
    pool = np.argsort(-remainders, kind="stable")[: 5000 + 2 * extra]
    pool = pool[: max(extra, int(np.sum(remainders > 1e-3 * remainders.max())))]
    points = arms[pool] @ root
    due = np.einsum("ij,ij->i", points @ ((points.T * remainders[pool]) @ points), points) / extra
    lag = -(squared_norms(points) ** 2) / 2
    for _ in range(extra):
        lag += due
        arm = lag.argmax()
        counts[pool[arm]] += 1
        lag -= (points @ points[arm]) ** 2
        lag[arm] = -np.inf
    return counts


def reduce_support(white_arms: Floats, weights: Floats) -> Floats:
    """Weights with the same A(λ) on at most d(d + 1)/2 + 1 arms (Carathéodory).

    Non-negative least squares returns a basic solution, which has no more arms than equations.
    """
    support = np.flatnonzero(weights)
    if len(support) <= _caratheodory_bound(white_arms.shape[1]):
        return weights
    # Where A(λ) = I, an error in matching it is relative in every direction.
    points = white_arms[support] @ span_of(white_arms[support])
    points = points @ inverse_root(points, weights[support])
    row, column = np.triu_indices(points.shape[1])
    moments = np.vstack([(points[:, row] * points[:, column]).T, np.ones(len(support))])
    size = 1 + squared_norms(points)
    reduced = np.zeros(len(weights))
    solution = scipy.optimize.nnls(
        moments / size, moments @ weights[support], maxiter=50 * len(support)
    )[0]
    reduced[support] = solution / size
    return reduced / reduced.sum()


def _caratheodory_bound(rank: int) -> int:
    return rank * (rank + 1) // 2 + 1


def _estimating_basis(program: Program, weights: Floats) -> Ints:
    """The shortest run of independent arms, heaviest first, that estimates every direction."""
    support = np.flatnonzero(weights)
    order = support[pivots(program.arms[support] * np.sqrt(weights[support])[:, None])]
    axes = np.linalg.qr(program.arms[order].T)[0]
    size = len(order)
    while size > 1 and program.fits_in(axes[:, : size - 1]):
        size -= 1
    return order[:size]


def _fewer_runs_than_arms(program: Program, weights: Floats, basis: Ints, n: int) -> Ints:
    """One run on each arm of the basis, and then greedily where the weights are least matched."""
    counts = np.zeros(len(weights), dtype=np.int64)
    counts[basis] = 1
    span = span_of(program.arms[basis])
    pool = np.flatnonzero((weights > 0) & ~leaves_span(program.arms, span))
    points = program.arms[pool] @ span
    points = points @ inverse_root(points, weights[pool])
    useful = weights[pool] >= 0.01 * np.median(weights[basis])
    solved = points @ np.linalg.inv((points.T * counts[pool]) @ points)
    for _ in range(n - len(basis)):
        # The step that most reduces tr(A(λ) V⁻¹), with V the information gathered so far.
        leverage = 1 + np.einsum("ij,ij->i", solved, points)
        arm = (useful * squared_norms(solved) / leverage).argmax()
        counts[pool[arm]] += 1
        solved -= np.outer(solved @ points[arm], solved[arm] / leverage[arm])
    return counts

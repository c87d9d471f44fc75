"""An XY certificate tried before any search.

In a full factorial, symmetry makes equal weights optimal. With a few cells missing, the D-optimal
weights restore the same A. Either way a great many pairs tie for the largest variance, and it
remains to weigh a sample of them so that every arm has the same score: a linear system.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from designs.checks import Floats, Ints
from designs.engines.bracket import Bracket, Iterate, dual_bound
from designs.engines.factorial_program import FactorialProgram
from designs.engines.levelling import level_variances
from designs.engines.moments import Moments
from designs.engines.repeats import distinct_rows
from designs.linalg import inverse_root, quick_inverse, squared_norms

_LEVEL = 1e-11  # how nearly the variances of the arms are made equal
_TIE = 1e-9  # relative
_PAIRS_PER_EQUATION = (2, 8)  # the second try is for when the first needs negative multipliers
_ANCHORS = 64  # targets that look for a partner together
_ROUNDS, _ITERATIONS = 8, 60
_MOST_PATTERNS = 2000  # in all the blocks of columns
_BLOCK_ROUNDING = 1e-11  # relative; columns as given are used only up to a condition of 1e4


def brackets(table: FactorialProgram, tol: float) -> Iterator[tuple[str, Bracket]]:
    """Brackets at the weights that level the arms' variances, if there are any such."""
    program = table.program
    weights, excess = level_variances(table.arm_moments, _LEVEL)
    if not excess <= _TIE / 10:
        return
    root = inverse_root(program.arms, weights)
    points = program.directions.rows @ root
    equations = min(len(weights), program.rank * (program.rank + 1) // 2)
    rng = np.random.default_rng(0)

    upper = bound_by_blocks(table, weights, root)
    if upper is None or not _tied(points, upper, 1, rng).size:
        upper = float(program.directions.worst(root, 1)[1][0])
    for ratio in _PAIRS_PER_EQUATION:
        ids = _tied(points, upper, ratio * equations, rng)
        if not ids.size:
            return
        multipliers = _equalise(table.arm_moments, table.direction_moments(ids), weights, tol)
        directions = program.directions.take(ids)
        iterate = Iterate(weights, multipliers, directions @ (root @ root.T))
        lower = dual_bound(program.arms, directions, iterate)[0]
        yield "tied pairs", Bracket(weights, multipliers, iterate.vectors, upper, lower, ids)
        if len(ids) < ratio * equations / 2:
            return


def bound_by_blocks(table: FactorialProgram, weights: Floats, root: Floats) -> float | None:
    """An upper bound on every pair's variance, without a pass over the pairs.

    Split the columns into blocks, so that a pair's whitened difference is Σ δ_f. Its squared length
    is at most Σ_f Σ_g max δ_f·δ_g, and a block has few distinct rows. That holds for any split. It
    is sharp for blocks that are uncorrelated under the weights, such as main effects.
    """
    program, targets = table.program, table.directions.rows
    if not table.is_well_conditioned:
        return None
    centred = table.arms / program.whitening.column_scale
    centred = (centred - weights @ centred) * np.sqrt(weights)[:, None]
    covariance = centred.T @ centred
    count, block_of = scipy.sparse.csgraph.connected_components(
        np.abs(covariance) > _TIE * covariance.max()
    )
    to_points = program.whitening.restore(root.T).T / program.length
    blocks, room = [], _MOST_PATTERNS
    for columns in (block_of == block for block in range(count)):
        rows = targets[:, columns]
        rows = rows[distinct_rows(rows)[0]]
        if (room := room - len(rows)) < 0:
            return None
        blocks.append(rows @ to_points[columns])

    # Each block holds a zero row, so these products are of differences, and lose no digits.
    patterns, starts = np.vstack(blocks), np.cumsum([0] + [len(block) for block in blocks[:-1]])
    gram = patterns @ patterns.T
    norms = gram.diagonal()[:, None]
    within = _block_maxima(norms + norms.T - 2 * gram, starts).trace()
    across = 4 * _block_maxima(np.abs(gram), starts)  # (a − a′)·(b − b′) has four such terms
    np.fill_diagonal(across, 0)
    return float(within + across.sum()) * (1 + _BLOCK_ROUNDING)


def _block_maxima(matrix: Floats, starts: Ints) -> Floats:
    return np.maximum.reduceat(np.maximum.reduceat(matrix, starts, axis=1), starts, axis=0)


def _tied(points: Floats, variance: float, wanted: int, rng: np.random.Generator) -> Ints:
    """Ids of about ``wanted`` random pairs that have this variance; fewer if they are rare."""
    n, norms = len(points), squared_norms(points)
    found: list[Ints] = [np.zeros(0, dtype=np.int64)]
    width, total = _ANCHORS // 2, 0
    for _ in range(1 + 2 * wanted // n):
        for anchors in np.array_split(rng.permutation(n), 1 + n // _ANCHORS):
            while True:
                others = rng.choice(n, width, replace=False) if width < n else np.arange(n)
                partners = points[others] if width < n else points
                lengths = norms[others] - 2 * points[anchors] @ partners.T
                ties = lengths >= variance * (1 - _TIE) - norms[anchors, None]
                if width >= n or 2 * ties.any(axis=1).sum() > len(anchors):
                    break
                width *= 4
            row, column = np.divmod(rng.permutation(np.flatnonzero(ties)), len(others))
            row, first = np.unique(row, return_index=True)
            ends = np.sort([anchors[row], others[column[first]]], axis=0)
            found.append(ends[0] * n + ends[1])
            total += len(row)
            # Symmetry gives nearly every target a partner.
            if total >= wanted or 4 * len(row) < len(anchors):
                return np.unique(np.concatenate(found))
    return np.unique(np.concatenate(found))


def _equalise(arms: Moments, pairs: Moments, weights: Floats, tol: float) -> Floats:
    """Multipliers near equal ones that give every arm the same score, or the best found."""
    inverse = quick_inverse(arms.total(weights))
    n, m = len(weights), len(pairs.rows)
    rough_arms, rough_pairs = arms.rough(), pairs.rough()

    def unevenness(multipliers: Floats) -> Floats:
        scores = rough_arms.forms(inverse @ rough_pairs.total(multipliers) @ inverse)
        return scores - scores.mean()

    def adjoint(values: Floats) -> Floats:
        return rough_pairs.forms(inverse @ rough_arms.total(values - values.mean()) @ inverse)

    multipliers, least = np.full(m, 1 / m), np.inf
    for _ in range(_ROUNDS):
        found = arms.forms(inverse @ pairs.total(multipliers) @ inverse)
        error = 1 - found / found.mean()
        if not tol / 2 < np.abs(error).max() < least:
            break
        least, scale = np.abs(error).max(), np.sqrt(multipliers)
        system = scipy.sparse.linalg.LinearOperator(
            (n, m),
            lambda change: unevenness(scale * change),  # noqa: B023
            lambda values: scale * adjoint(values),  # noqa: B023
            dtype=float,
        )
        # An early solve is rough, since it may yet have to be clipped.
        cut = 0.01 if least > 0.01 else max(tol / 4 / least, 1e-5)
        change = scipy.sparse.linalg.lsqr(
            system, error * found.mean(), atol=0, btol=cut, iter_lim=_ITERATIONS
        )[0]
        multipliers = np.maximum(multipliers + scale * change, multipliers / 10)
    return multipliers / multipliers.sum()

"""Share runs among blocks of one size, so that the blocks' own effects cost little."""

import numpy as np

from designs.checks import Floats, Ints
from designs.linalg import quadratic_forms
from designs.whitening import whiten

_BASE_RUNS = 600  # a larger design repeats a base of about this size
_BASE_RUNS_PER_ARM = 10
_PARTNERS = 300  # runs tried in exchange for each one
_WORK_LIMIT = 2e9  # operations; a count and not a clock, so that results repeat
_MOST_STEPS = 5000
_RESTARTED_RUNS, _MOST_RESTARTS = 1500, 40  # a small resolvable design has several starts
_RIDGE = 1e-3  # keeps the criterion finite while some comparison is lost to the blocks
_NEGLIGIBLE_LOSS = 1e-3


def _dealt(counts: Ints, block_size: int) -> Ints:
    """Each arm spread as evenly as can be."""
    order = np.random.default_rng(0).permutation(len(counts))
    return np.repeat(order, counts[order]).reshape(block_size, -1).T.copy()


def arrange_in_blocks(arms: Floats, counts: Ints, block_size: int) -> Ints:
    """The runs' arms over (block, place). The block size must divide their number.

    Runs are exchanged while that raises the determinant of the information within blocks.
    This is a search without a certificate. Whatever rests on its result must evaluate it.
    If the arms are equally replicated and the size divides their number, the blocks resolve: they
    come in sets that each hold every arm once.

    Examples
    --------
    >>> blocks = arrange_in_blocks(np.eye(4), np.array([3, 3, 3, 3]), 2)
    >>> sorted(map(sorted, blocks.tolist()))
    [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]
    """
    run = np.flatnonzero(counts)
    if block_size < len(run) and not (len(run) % block_size or np.ptp(counts[run])):
        replicates = int(counts[run[0]])
        orders = resolvable(arms[run], replicates, len(run) // block_size)
        return run[orders[np.arange(replicates) % len(orders)]].reshape(-1, block_size)
    base_size = max(_BASE_RUNS, _BASE_RUNS_PER_ARM * max(int(np.count_nonzero(counts)), block_size))
    if (copies := int(counts.sum()) // base_size) < 2:
        return _exchanged(arms, _dealt(counts, block_size))
    base = counts // copies
    for _ in range(int(base.sum()) % block_size):
        base[base.argmax()] -= 1
    parts = [np.tile(_exchanged(arms, _dealt(base, block_size)), (copies, 1))]
    if (rest := counts - copies * base).any():
        parts.append(arrange_in_blocks(arms, rest, block_size))
    return np.vstack(parts)


def resolvable(arms: Floats, replicates: int, n_blocks: int, seed: int = 0) -> Ints:
    """The arms over (replicate, place), as in an alpha design. Many replicates repeat these few.

    Place i of m is in block ``i * n_blocks // m``, so the sizes differ by at most one.

    Examples
    --------
    >>> orders = resolvable(np.eye(9), 4, 3)  # the balanced lattice: each two arms meet once
    >>> len({frozenset(pair) for own in orders.reshape(-1, 3) for pair in zip(own, own[[1, 2, 0]])})
    36
    """
    count, size, rng = len(arms), -(-len(arms) // n_blocks), np.random.default_rng(seed)
    replicates = min(replicates, max(_BASE_RUNS // count, _BASE_RUNS_PER_ARM))
    # A short block is filled up with the average arm, which stays where it is.
    is_real = (np.arange(size) < np.bincount(np.arange(count) * n_blocks // count)[:, None]).ravel()
    padded, best = np.r_[arms, arms.mean(axis=0, keepdims=True)], None
    sets = np.where(is_real, np.arange(replicates)[:, None], -1).ravel()
    for _ in range(int(np.clip(_RESTARTED_RUNS // (count * replicates), 1, _MOST_RESTARTS))):
        places = np.full((replicates, len(is_real)), count)
        places[:, is_real] = rng.permuted(np.tile(np.arange(count), (replicates, 1)), axis=1)
        blocks = _exchanged(padded, places.reshape(-1, size), sets)
        within = (padded[blocks] - padded[blocks].mean(axis=1, keepdims=True)).reshape(
            len(sets), -1
        )
        merit = np.linalg.slogdet(within.T @ within + _RIDGE * np.eye(arms.shape[1]))[1]
        if best is None or merit > best[0] + 1e-9:
            best = merit, blocks.reshape(replicates, -1)[:, is_real]
    assert best is not None
    return best[1]


def _exchanged(arms: Floats, blocks: Ints, sets: Ints | None = None) -> Ints:
    """Runs change places only within their ``sets``, and those of set −1 not at all."""
    (n_blocks, size), runs = blocks.shape, blocks.ravel()
    centred = arms[runs] - arms[runs[0]]
    centred -= centred.mean(axis=0)
    if n_blocks < 2 or not centred.any():
        return blocks
    # With these coordinates the information is I without blocks, and I − SᵀS/size with them.
    points = np.linalg.qr(whiten(centred).apply(centred))[0]
    rank, owner = points.shape[1], np.repeat(np.arange(n_blocks), size)
    sums, rng = points.reshape(n_blocks, size, rank).sum(axis=1), np.random.default_rng(0)

    def inverse_information() -> Floats:
        return np.linalg.inv((1 + _RIDGE) * np.eye(rank) - sums.T @ sums / size)

    steps = int(min(_MOST_STEPS, _WORK_LIMIT / (2 * min(_PARTNERS, len(runs)) * rank**2)))
    inverse, order, idle = inverse_information(), rng.permutation(len(runs)), 0
    for step in range(steps):
        if idle == len(runs) or np.vdot(sums, sums) / size < _NEGLIGIBLE_LOSS:
            break
        run = order[step % len(runs)]
        others = order if sets is None else np.flatnonzero((sets == sets[run]) & (sets >= 0))
        if len(others) > _PARTNERS:
            others = others[rng.integers(len(others), size=_PARTNERS)]
        others = others[owner[others] != owner[run]]
        change = points[others] - points[run]
        apart = sums[owner[run]] - sums[owner[others]] + change
        solved = change @ inverse
        ratio = (1 - np.vecdot(solved, apart) / size) ** 2
        ratio -= np.vecdot(solved, change) * quadratic_forms(apart, inverse) / size**2
        idle += 1
        if ratio.max(initial=0) > 1 + 1e-9:
            best = int(np.argmax(ratio >= ratio.max() - 1e-12))  # rounding must not settle a tie
            pair = [run, others[best]]
            sums[owner[pair]] += np.outer([1, -1], change[best])
            points[pair], runs[pair] = points[pair[::-1]], runs[pair[::-1]]
            inverse, idle = inverse_information(), 0
    return runs.reshape(n_blocks, size)

"""Share runs among blocks, so that the blocks' own effects cost little."""

import math

import numpy as np

from designs.checks import MAX_ENTRIES, MAX_ROWS, Floats, Ints
from designs.criteria import Criterion, D
from designs.errors import NotEstimableError
from designs.linalg import squared_norms
from designs.rounding.swaps import SwapSearch
from designs.rounding.tabu import Effort

_QUICK = Effort(1.5e9, patience=40, agreeing=2, walks=2)  # a plan tries many budgets
_THOROUGH = Effort(6e9, patience=600, agreeing=4, walks=12)
_BASE_RUNS = 600  # a larger design repeats a base of about this size
_BASE_RUNS_PER_ARM = 10
_MOST_SEARCHED = 500  # runs; a larger design gets only the quick search
_CLOSE_ENOUGH = 1e-4  # a loss to the blocks that is not worth a search
_BALANCED = 1e-6  # a loss, beside balanced incomplete blocks, that is only rounding
_LOST = 1e-9  # a direction with less than this share of its information left is confounded


def arrange_in_blocks(arms: Floats, counts: Ints, block_size: int) -> Ints:
    """The runs' arms over (block, place). The block size must divide their number.

    A search raises the determinant of the information within blocks. If the arms are equally
    replicated and the size divides their number, the blocks resolve: they come in sets that each
    hold every arm once. That is given up only for balanced incomplete blocks.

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
        blocks = run[orders[np.arange(replicates) % len(orders)]].reshape(-1, block_size)
        if _may_balance(arms[run], counts[run], block_size) and not _is_balanced(blocks):
            free = _dealt_and_swapped(arms, counts, block_size)
            return free if _is_balanced(free) else blocks
        return blocks
    base_size = max(_BASE_RUNS, _BASE_RUNS_PER_ARM * max(len(run), block_size))
    if (copies := int(counts.sum()) // base_size) < 2:
        return _dealt_and_swapped(arms, counts, block_size)
    base = counts // copies
    for _ in range(int(base.sum()) % block_size):
        base[base.argmax()] -= 1
    parts = [np.tile(_dealt_and_swapped(arms, base, block_size), (copies, 1))]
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
    count, rng = len(arms), np.random.default_rng(seed)
    replicates = min(replicates, max(_BASE_RUNS // count, _BASE_RUNS_PER_ARM))
    listed = rng.permuted(np.tile(np.arange(count), (replicates, 1)), axis=1).ravel()
    sets, blocks = np.arange(len(listed)) // count, np.arange(len(listed)) * n_blocks // count
    return _swapped(arms, listed, blocks, sets, seed).reshape(replicates, count)


def split_into_blocks(criterion: Criterion, runs: Ints, size: int, made: Floats) -> Ints:
    """Counts over (block, arm), with the remainder in a last block. ``made`` are in no block.

    The blocks of `arrange_in_blocks` are searched further, for this criterion.
    """
    total, program = int(runs.sum()), criterion.program
    n_blocks = -(-total // size)
    if total > MAX_ROWS or n_blocks * len(runs) > MAX_ENTRIES:
        raise ValueError(
            f"{total:,} runs in {n_blocks:,} blocks of {len(runs):,} arms are past the size limit "
            f"of {MAX_ROWS:,} runs and {MAX_ENTRIES:,} counts. Arrange fewer, and repeat those."
        )
    shortage = NotEstimableError(
        f"In {n_blocks:,} blocks of {size:,}, no arrangement was found that estimates every "
        f"direction: the blocks use up {n_blocks - 1:,} of the {total:,} runs' degrees of "
        "freedom. Use more runs, or larger blocks."
    )
    left = total + np.count_nonzero(made) - (n_blocks - 1)
    if not criterion.takes_targets and left < program.rank:
        raise shortage
    listed, blocks = np.repeat(np.arange(len(runs)), runs), np.arange(total) // size
    if n_blocks > 1 and program.length:
        last = listed[np.linspace(0, total, total % size, endpoint=False).astype(int)]
        whole = runs - np.bincount(last, minlength=len(runs))
        listed = np.r_[arrange_in_blocks(program.arms[: len(runs)], whole, size).ravel(), last]
        if total <= _MOST_SEARCHED:
            ideal = program.root(np.bincount(listed, minlength=len(made)) + made)
            assert ideal is not None
            search = SwapSearch(criterion, ideal, listed, blocks, 0 * blocks, _THOROUGH)
            listed = search.best(1 + _CLOSE_ENOUGH)
    counts = np.zeros((n_blocks, len(runs)), dtype=np.int64)
    np.add.at(counts, (blocks, listed), 1)
    if n_blocks > 1 and blocked_value(criterion, counts, made) == math.inf:
        raise shortage
    return counts


def blocked_value(criterion: Criterion, counts: Floats | Ints, made: Floats) -> float:
    """The criterion once the blocks' effects are fitted; inf if they hide a direction."""
    program, runs = criterion.program, counts.sum(axis=0)
    if program.length == 0:
        return 0.0
    if (root := program.root(np.pad(runs, (0, len(made) - len(runs))) + made)) is None:
        return math.inf
    sizes, white = counts.sum(axis=1, keepdims=True), program.arms[: len(runs)] @ root
    apart = (counts @ white / sizes - runs @ white / runs.sum()) * np.sqrt(sizes)
    left, axes = np.linalg.eigh(np.eye(root.shape[1]) - apart.T @ apart)
    rows, is_lost = program.directions.rows @ root, left < _LOST
    if (squared_norms(rows @ axes[:, is_lost]) > _LOST * squared_norms(rows)).any():
        return math.inf
    kept = root @ axes[:, ~is_lost] / np.sqrt(left[~is_lost])
    return criterion.at_root(kept) * program.length**2


def _dealt_and_swapped(arms: Floats, counts: Ints, size: int) -> Ints:
    """From a start that spreads each arm as evenly as can be."""
    order = np.random.default_rng(0).permutation(len(counts))
    listed = np.repeat(order, counts[order]).reshape(size, -1).T.ravel()
    blocks = np.arange(len(listed)) // size
    return _swapped(arms, listed, blocks, 0 * blocks, 0).reshape(-1, size)


def _swapped(arms: Floats, listed: Ints, blocks: Ints, sets: Ints, seed: int) -> Ints:
    """The arm in each place, for the largest determinant of the information within blocks."""
    run, own, counts = np.unique(listed, return_inverse=True, return_counts=True)
    centred = arms[run] - arms[run[0]]
    centred -= counts @ centred / len(listed)
    if not (blocks[-1] and centred.any()):
        return listed
    criterion, size = D.posed(centred, centred), len(listed) / (blocks[-1] + 1)
    rank, effort, good_enough = criterion.program.rank, _QUICK, 1 + _CLOSE_ENOUGH
    if rank == len(run) - 1 and 1 < size < len(run):
        # No blocks keep a larger share of the information than balanced ones would.
        good_enough = (1 + _BALANCED) * size * rank / (len(run) * (size - 1))
        effort = _THOROUGH if _may_balance(centred, counts, size) else _QUICK
    ideal = criterion.program.root(counts.astype(float))
    assert ideal is not None
    return run[SwapSearch(criterion, ideal, own, blocks, sets, effort, seed).best(good_enough)]


def _may_balance(arms: Floats, counts: Ints, size: float) -> bool:
    """Whether the arms are unstructured, and arithmetic lets every two meet equally often."""
    count, replicates = len(counts), counts[0]
    if np.ptp(counts) or counts.sum() > _MOST_SEARCHED or not 1 < size <= replicates or size % 1:
        return False
    is_whole = not replicates * (size - 1) % (count - 1)
    return is_whole and np.linalg.matrix_rank(arms - arms[0]) == count - 1


def _is_balanced(blocks: Ints) -> bool:
    incidence = (blocks[:, :, None] == np.unique(blocks)).sum(axis=1)
    meetings = incidence.T @ incidence
    return incidence.max() == 1 and not np.ptp(meetings[np.triu_indices(len(meetings), 1)])

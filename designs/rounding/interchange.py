"""Split a design's runs into blocks, by an iterated search over swaps of two runs.

Each block has an effect of its own, and the effects average to zero over the runs. With block means
x̄_b and the overall mean x̄, the information left is M − Σ_b size_b·(x̄_b − x̄)(x̄_b − x̄)ᵀ.
"""

import math

import numpy as np

from designs.checks import MAX_ENTRIES, MAX_ROWS, Floats, Ints
from designs.criteria import Criterion
from designs.errors import NotEstimableError
from designs.linalg import largest, squared_norms
from designs.rounding.blocking import arrange_in_blocks
from designs.rounding.moves import IMPROVEMENT, RIDGE, SHORTLIST, Found, LocalSearch

_EFFORT = 4e9  # operations, or about two seconds
_CLOSE_ENOUGH = 1e-4  # a loss to the blocks that is not worth a search
_MOST_SEARCHED = 500  # runs; a larger design keeps the arrangement that it is first given
_IDLE_KICKS = 10  # per run, after which the search gives up
_WANDER = 3.0  # a kick is kept if it adds no more than about this many times the loss per run
_LOST = 1e-9  # a direction with less than this share of its information left is confounded


def split_into_blocks(criterion: Criterion, runs: Ints, size: int, made: Floats) -> Ints:
    """Counts over (block, arm), with the remainder in a last block. ``made`` are in no block."""
    total, arms = int(runs.sum()), criterion.program.arms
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
    if not criterion.takes_targets and left < criterion.program.rank:
        raise shortage
    listed = np.repeat(np.arange(len(runs)), runs)
    owner = np.arange(total) // size
    if n_blocks > 1 and criterion.program.length:
        last = listed[np.linspace(0, total, total % size, endpoint=False).astype(int)]
        whole = runs - np.bincount(last, minlength=len(runs))
        listed = np.r_[arrange_in_blocks(arms[: len(runs)], whole, size).ravel(), last]
        if total <= _MOST_SEARCHED:
            owner = _SwapSearch(criterion, listed, owner, made).best()
    counts = np.zeros((n_blocks, len(runs)), dtype=np.int64)
    np.add.at(counts, (owner, listed), 1)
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


class _SwapSearch(LocalSearch):
    """Swaps runs between blocks, in coordinates where the information without blocks is I."""

    def __init__(self, criterion: Criterion, listed: Ints, owner: Ints, made: Floats) -> None:
        super().__init__(criterion, _EFFORT)
        program = criterion.program
        ideal = program.root(np.bincount(listed, minlength=len(made)) + made)
        assert ideal is not None
        self._ideal, self._start = ideal, owner
        self._points = program.arms[listed] @ ideal
        self._points -= self._points.mean(axis=0)
        self._sizes, self._differ = np.bincount(owner), listed[:, None] < listed

    def best(self) -> Ints:
        """The best assignment met."""
        bound, n_runs = self._criterion.at_root(self._ideal), len(self._start)
        first = self._descended(self._start)
        return self._improved(first, bound, _CLOSE_ENOUGH, _IDLE_KICKS * n_runs, _WANDER / n_runs)

    def _kicked(self, owner: Ints) -> Ints:
        kicked, moved = owner.copy(), self._rng.permutation(len(owner))[: self._rng.integers(3, 8)]
        kicked[moved] = kicked[np.roll(moved, 1)]
        return kicked

    def _descended(self, owner: Ints) -> Found:
        best, criterion, rank = (math.inf, owner), self._criterion, self._points.shape[1]
        for power in self._powers:
            met = set()  # near a singular design, rounding error can lead the swaps in a circle
            while (key := owner.tobytes()) not in met:
                met.add(key)
                members = owner == np.arange(len(self._sizes))[:, None]
                means = members @ self._points / self._sizes[:, None]
                left = (1 + RIDGE) * np.eye(rank) - (means.T * self._sizes) @ means
                root = np.linalg.inv(np.linalg.cholesky(left)).T
                errors = self._watched_errors(self._ideal @ root)
                if (value := criterion.measure(errors)) < best[0]:
                    best = value, owner
                self._spend(len(owner) ** 2 * (4 * rank + 100) + self._cost_of_a_look(errors))
                points, centres = self._points @ root, (means @ root)[owner]
                pair = self._best_swap(errors, points, centres, owner, power)
                if pair is None or self._effort < -_EFFORT:
                    break
                owner = owner.copy()
                owner[pair] = owner[pair[::-1]]
        return best

    def _best_swap(
        self, errors: Floats, points: Floats, means: Floats, owner: Ints, power: float
    ) -> list[int] | None:
        """Swapping runs i and j changes M by −(deᵀ + edᵀ), for d = xⱼ − xᵢ and e as below."""
        half = np.add.outer(*[0.5 / self._sizes[owner]] * 2)
        dd, dm, mm = _apart(points, points), -_apart(points, means), _apart(means, means)
        ratios = (1 - dm - half * dd) ** 2 - dd * (mm + 2 * half * dm + half**2 * dd)
        ratios[~self._differ | (owner[:, None] == owner)] = 0
        listed = np.sort(largest(ratios.ravel(), SHORTLIST))
        first, second = np.divmod(listed[ratios.ravel()[listed] > 0], len(owner))
        if not first.size:
            return None
        d = points[second] - points[first]
        e = means[first] - means[second] + half[first, second, None] * d
        added, removed = (d - e) / math.sqrt(2), (d + e) / math.sqrt(2)
        best, ratio = self._best_change(errors, added, removed, power)
        return [first[best], second[best]] if ratio < 1 - IMPROVEMENT else None


def _apart(left: Floats, right: Floats) -> Floats:
    """(leftᵢ − leftⱼ)·(rightᵢ − rightⱼ) for each pair of rows."""
    products = left @ right.T
    return np.add.outer(products.diagonal(), products.diagonal()) - products - products.T

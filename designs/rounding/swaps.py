"""Improve blocks by swapping two runs at a time.

Each block has an effect of its own, and the effects average to zero over the runs. With block means
x̄_b and the overall mean x̄, the information left is M − Σ_b size_b·(x̄_b − x̄)(x̄_b − x̄)ᵀ.
"""

import math

import numpy as np
from scipy import sparse

from designs.checks import Floats, Ints
from designs.criteria import Criterion, D
from designs.linalg import squared_norms
from designs.rounding.tabu import RIDGE, Effort, Frame, Move, TabuSearch

_PAIRS = 10_000  # about so many swaps are weighed in one step
_FEWEST_OFFERED = 4  # runs, each to every other
_STAYS = (1, 6)  # steps for which a swapped run is barred


class SwapSearch(TabuSearch):
    """Its state is the run in each place. A place has a block, and runs swap only within a set."""

    def __init__(
        self,
        criterion: Criterion,
        ideal: Floats,
        arms: Ints,
        blocks: Ints,
        sets: Ints,
        effort: Effort,
        seed: int = 0,
    ) -> None:
        """``ideal`` is F with F·Fᵀ = M⁻¹ without blocks. The next three have an entry per place."""
        super().__init__(criterion, effort, len(arms), seed)
        self._ideal, self._arms, self._blocks, self._sets = ideal, arms, blocks, sets
        self._points = criterion.program.arms[arms] @ ideal
        self._points -= self._points.mean(axis=0)
        self._sizes = np.bincount(blocks)
        entries = 1 / self._sizes[blocks], (blocks, np.arange(len(arms)))
        self._averaging, self._shares = sparse.csr_array(entries), entries[0]

    def best(self, good_enough: float) -> Ints:
        """The arm in each place. The value that is good enough is over that without blocks."""
        bar = good_enough * self._criterion.at_root(self._ideal)
        return self._arms[self._searched(np.arange(len(self._arms)), bar)]

    def _frame(self, state: Ints) -> Frame:
        """Its points are those in each place, and then the blocks' means."""
        points = self._points[state]
        means = self._averaging @ points
        left = (1 + RIDGE) * np.eye(points.shape[1]) - (means.T * self._sizes) @ means
        root = np.linalg.inv(np.linalg.cholesky(left)).T
        return Frame(self._criterion, np.vstack([points, means]) @ root, self._ideal @ root)

    def _best_move(self, state: Ints, frame: Frame, power: float) -> Move | None:
        """Swapping places i and j changes M by −(deᵀ + edᵀ), for d = xⱼ − xᵢ and e as below."""
        blocks, count = self._blocks, len(state)
        points, means = frame.points[:count], frame.points[count:]
        places = offered = (self._bars <= self._step).nonzero()[0]
        if len(places) > (few := max(_PAIRS // count, _FEWEST_OFFERED)):
            offered = self._rng.permutation(places)[:few]
        self._spend(len(offered) * len(places) * (3 * points.shape[1] + 80) + 10 * points.size)
        ranks = -self._determinant_ratios(points, means, offered, places)
        arms, sets = self._arms[state], self._sets
        is_idle = (blocks[offered, None] == blocks[places]) | (arms[offered, None] == arms[places])
        ranks[is_idle | (sets[offered, None] != sets[places]) | (ranks > -1e-9)] = math.inf
        if not isinstance(self._criterion, D):
            rows, columns = self._shortlist(ranks)
            ends = offered[rows], places[columns]
            return self._best_of(frame, *self._change(points, means, *ends), ends, power)
        if (at := self._least(ranks)) is None:
            return None
        first, second = offered[at // len(places)], places[at % len(places)]
        ratio = self._criterion.ratio(frame.errors, float(ranks.flat[at]))
        return Move(*self._change(points, means, first, second), ratio, first, second)

    def _determinant_ratios(
        self, points: Floats, means: Floats, rows: Ints, columns: Ints
    ) -> Floats:
        """(1 − d·m)² − |d|²(|m|² + 1/size + 1/size′), with m the difference of the two means."""
        x, y = points[rows], points[columns]
        of_x, of_y = self._blocks[rows], self._blocks[columns]
        m, n = means[of_x], means[of_y]
        ratios = np.add.outer(1 + np.vecdot(x, m), np.vecdot(y, n)) - x @ n.T - m @ y.T
        ratios *= ratios
        lengths = np.add.outer(squared_norms(x), squared_norms(y)) - (2 * x) @ y.T
        spans = squared_norms(means) + 1 / self._sizes
        lengths *= np.add.outer(spans[of_x], spans[of_y]) - (2 * m) @ n.T
        return ratios - lengths

    def _change(
        self, points: Floats, means: Floats, first: Ints, second: Ints
    ) -> tuple[Floats, Floats]:
        """The rows added and removed."""
        d, half = points[second] - points[first], (self._shares[first] + self._shares[second]) / 2
        e = means[self._blocks[first]] - means[self._blocks[second]] + half[..., None] * d
        return (d - e) / math.sqrt(2), (d + e) / math.sqrt(2)

    def _moved(self, state: Ints, frame: Frame, move: Move) -> tuple[Ints, bool]:
        pair, points, state = [move.first, move.second], frame.points, state.copy()
        d = points[move.second] - points[move.first]
        for place, sign in zip(pair, (1, -1), strict=True):
            points[place] += sign * d
            points[len(state) + self._blocks[place]] += sign * self._shares[place] * d
            self._bar(place, _STAYS[0], min(_STAYS[1], 2 + len(state) / 6))
        state[pair] = state[pair[::-1]]
        return state, frame.follow(move)

    def _restart(self, state: Ints) -> Ints:
        shuffled = np.empty_like(state)
        order = np.lexsort((self._rng.random(len(state)), self._sets))
        shuffled[np.argsort(self._sets, kind="stable")] = state[order]
        return shuffled

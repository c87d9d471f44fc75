"""Improve whole runs by moving one at a time, within caps, constraints and a budget.

A restart moves many runs at random and mends whatever limits that breaks, which is how runs cross
an equality, or one dear run becomes several cheap ones.
"""

import math

import numpy as np

from designs.checks import Floats, Ints
from designs.linalg import largest, quick_inverse_root, squared_norms
from designs.rounding.allowance import Allowance
from designs.rounding.tabu import RIDGE, Effort, Frame, Move, TabuSearch
from designs.task import Task

_RESTARTED = 32  # the most runs that a restart moves
_PROTECTED = 3  # of those, so many may not be moved again to mend a limit
_NO_RETURN, _NO_LEAVING = 40, 10  # the most steps for which a move's two arms are barred


class ExchangeSearch(TabuSearch):
    """Moves runs among a pool of arms. The last is a blank, for money left unspent."""

    def __init__(
        self,
        task: Task,
        allowance: Allowance,
        wanted: Floats,
        start: Floats,
        effort: Effort,
        pool_size: int,
    ) -> None:
        criterion, costs = task.criterion, task.region.costs
        arms = criterion.program.arms[: task.n_arms]
        shares = 0.99 * wanted * costs / allowance.budget + 0.01 * task.region.interior.shares
        ideal = task.root(shares) / math.sqrt(allowance.budget)  # in whose axes M should be I
        pool = np.flatnonzero(allowance.most > 0)
        if len(pool) > pool_size:
            slope = criterion.emphasis(Frame(criterion, arms[:0], ideal).errors, 4).root
            merit = squared_norms(arms[pool] @ ideal @ slope) / costs[pool]
            merit *= np.random.default_rng(0).uniform(0.8, 1, len(pool))  # to break up near copies
            liked = np.union1d(largest(merit, pool_size), largest(wanted[pool], pool_size // 3))
            pool = np.union1d(pool[liked], np.flatnonzero(start))
        super().__init__(criterion, effort, 2 * (len(pool) + 1))
        self._no_return, self._no_leaving = self._bars.reshape(2, -1)

        self._pool, self._ideal, self._n_arms = pool, ideal, task.n_arms
        self._n_sources = max(pool_size // 15, 50)  # arms that a run may leave in one step
        self._points = np.vstack([arms[pool] @ ideal, np.zeros(len(ideal))])
        made = task.base @ ideal * math.sqrt(task.budget)
        self._fixed = np.vstack([made, math.sqrt(RIDGE) * np.eye(len(ideal))])
        self._is_priced, self._liking = task.region.is_priced, shares[pool] / shares[pool].sum()
        rows = slice(0 if self._is_priced else 1, None)  # no move changes the number of runs
        self._matrix = np.c_[allowance.matrix[rows, pool], np.zeros(len(allowance.limits))[rows]]
        self._limits = allowance.limits[rows]
        self._most = np.r_[allowance.most[pool], math.inf if self._is_priced else 0.0]
        self._start = np.r_[start[pool], 0.0]

    def best(self, good_enough: float) -> Floats:
        """The best runs met on each arm. The value that is good enough is in the user's units."""
        runs = self._searched(self._start, good_enough / self._criterion.program.length**2)
        return np.bincount(self._pool, runs[:-1], self._n_arms).astype(float)

    def _frame(self, state: Floats) -> Frame:
        used = state.nonzero()[0]
        rows = np.vstack([self._points[used], self._fixed])
        root = quick_inverse_root(rows, np.concatenate([state[used], np.ones(len(self._fixed))]))
        return Frame(self._criterion, self._points @ root, self._ideal @ root)

    def _best_move(self, state: Floats, frame: Frame, power: float) -> Move | None:
        sources, ranks = self._ranks(state, frame, power)
        if (excess := self._excess(state, sources)) is not None:
            ranks[excess > 0] = math.inf
        return self._chosen(frame, sources, ranks, power)

    def _ranks(self, runs: Floats, frame: Frame, power: float) -> tuple[Ints, Floats]:
        """The sources, and the rank of each move over (source, sink); inf where it is barred."""
        sources = ((runs > 0) & (self._no_leaving <= self._step)).nonzero()[0]
        if not sources.size:
            sources = runs.nonzero()[0] if runs.any() else np.array([len(runs) - 1])
        if len(sources) > self._n_sources:
            sources = self._rng.choice(sources, self._n_sources, replace=False)
        if self._is_priced:
            sources = np.append(sources, len(runs) - 1)
        ranks = self._criterion.screen(frame.errors, frame.points, frame.points[sources], power)
        ranks[:, ((runs >= self._most) | (self._no_return > self._step)).nonzero()[0]] = math.inf
        ranks[np.arange(len(sources)), sources] = math.inf
        self._spend(ranks.size * (frame.points.shape[1] + 20) + 8 * frame.points.size)
        return sources, ranks

    def _excess(self, runs: Floats, sources: Ints) -> Floats | None:
        """Over (source, sink), how far a move breaks the rows; None if no move can."""
        if not len(self._limits):
            return None
        excess = np.zeros((len(sources), len(runs)))
        for row, room in zip(self._matrix, self._limits - self._matrix @ runs, strict=True):
            if room < 2:  # a row's largest coefficient is 1
                excess += np.maximum(row - (row[sources] + room)[:, None], 0)
                self._spend(10 * excess.size)
        return excess

    def _chosen(self, frame: Frame, sources: Ints, ranks: Floats, power: float) -> Move | None:
        points = frame.points
        if not self._criterion.is_smooth:
            rows, sinks = self._shortlist(ranks)
            ends = sources[rows], sinks
            return self._best_of(frame, points[sinks], points[ends[0]], ends, power)
        if (at := self._least(ranks)) is None:
            return None
        row, sink = divmod(at, ranks.shape[1])
        ratio = self._criterion.ratio(frame.errors, ranks[row, sink])
        return Move(points[sink], points[sources[row]], ratio, sources[row], sink)

    def _moved(self, state: Floats, frame: Frame, move: Move) -> tuple[Floats, bool]:
        """Unspent money buys half of the runs that it could, and not just one."""
        source, sink, count, blank = move.first, move.second, 1.0, len(state) - 1
        if source == blank:
            column, room = self._matrix[:, sink], self._limits - self._matrix @ state
            possible = min(
                (room[column > 0] / column[column > 0]).min(), (self._most - state)[sink]
            )
            count = max(1.0, possible // 2)
        longest = min(_NO_RETURN, blank / 3)
        self._bar(source, 1 + longest / 3, 1 + longest)
        self._bar(len(state) + sink, 0, min(_NO_LEAVING, len(frame.errors.T) / 3))
        return _with_move(state, source, sink, count), count == 1 and frame.follow(move)

    def _restart(self, state: Floats) -> Floats | None:
        held = np.repeat(np.arange(len(state)), np.minimum(state, _RESTARTED).astype(int))
        sources = self._rng.permutation(held)[:_RESTARTED]
        sinks = self._rng.choice(len(self._liking), len(sources), p=self._liking)
        if self._is_priced:
            sinks[self._rng.random(len(sinks)) < 0.3 * self._rng.random()] = len(state) - 1
        for source, sink in zip(sources.tolist(), sinks.tolist(), strict=True):
            if state[sink] < self._most[sink]:
                state = _with_move(state, source, sink, 1.0)
        self._bars[:] = 0
        return self._mended(state, sinks[: min(_PROTECTED, len(held) // 3)], 4 * len(sources) + 8)

    def _mended(self, runs: Floats, protected: Ints, most_moves: int) -> Floats | None:
        """Allowed runs, by the best of the moves that do much to mend the rows."""
        power = self._powers[0]
        for _ in range(most_moves):
            if not (broken := np.maximum(self._matrix @ runs - self._limits, 0).sum()):
                return runs
            frame = self._frame(runs)
            sources, ranks = self._ranks(runs, frame, power)
            excess = self._excess(runs, sources)
            assert excess is not None
            mends_nothing = (excess >= broken * (1 - 1e-6)).all(axis=1)
            ranks[np.isin(sources, protected) | mends_nothing] = math.inf
            excess[ranks == math.inf] = math.inf
            ranks[excess > (excess.min() + broken) / 2 * (excess.min() > 0)] = math.inf
            if (move := self._chosen(frame, sources, ranks, power)) is None:
                return None
            runs = _with_move(runs, move.first, move.second, 1.0)
        return None


def _with_move(runs: Floats, source: int, sink: int, count: float) -> Floats:
    runs = runs.copy()
    runs[source] -= count
    runs[sink] += count
    runs[-1] = 0
    return runs

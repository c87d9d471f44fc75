"""The search behind whole runs and blocks: tabu walks, restarted until they agree.

A walk always makes the best move, even one that leads uphill, and may not undo a move for some
steps. Every move changes the information by aaᵀ − rrᵀ, so a step takes two rank-one updates. The
search has no certificate: whatever rests on its result must evaluate it.
"""

import math
from abc import ABC, abstractmethod
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from designs.checks import Floats, Ints
from designs.criteria import Criterion
from designs.linalg import largest, squared_norms

RIDGE = 1e-7  # of the information sought: it keeps M invertible, and singular designs dear

_IMPROVEMENT = 1e-9  # relative; anything less may be rounding error
_SAME = 1e-7  # walks whose values differ by less have agreed
_SHORTLIST = 40  # moves, best by a quick measure, whose value is worked out
_WATCHED = 300  # directions
_SOFT_POWERS = (4.0, 16.0, 128.0)  # a hard maximum stalls, since one move seldom helps every tie
_STEP_OVERHEAD = 3e5  # operations that take as long as the Python around one move
_MOST_UPDATES = 200  # before a frame is computed afresh
_STEEP = 1e3  # a move that changes a variance by more loses digits in an update
_LONG_WALKS = 3  # one walk in so many goes on past a local optimum
_SHORTEST_BARS = 0.15  # a share of their full length
_OVERDRAFT = 3  # times the effort, for the first descent, which does most of the good


class Effort(NamedTuple):
    """When a search gives up. It counts and reads no clock, so that results repeat."""

    operations: float
    patience: int = 0  # steps without a new best that end a walk
    agreeing: int = 1  # walks that must reach the best value
    walks: int = 1  # or, failing that, that must bring no gain


class Found(NamedTuple):
    """A value, and the state of the search that has it."""

    value: float
    state: np.ndarray


class Move(NamedTuple):
    """What a step does to the information and to the soft value, and the two things it moves."""

    added: Floats
    removed: Floats
    ratio: float
    first: int
    second: int


class Frame:
    """Some points, and the directions that matter, in coordinates where the information is I."""

    def __init__(self, criterion: Criterion, points: Floats, root: Floats) -> None:
        """``points`` are in those coordinates already, and ``root`` takes directions there."""
        ids = criterion.watched(root, _WATCHED)
        self._rows = np.asfortranarray(np.vstack([points, criterion.rows(ids) @ root]))
        self.points, self.errors = self._rows[: len(points)], self._rows[len(points) :]
        self.value = criterion.measure(self.errors)
        watches_the_worst = criterion.takes_targets and not criterion.is_smooth
        self.unwatched = (len(criterion.program.directions) - len(ids)) * watches_the_worst
        self._criterion, self.updates = criterion, 0

    def soft_value(self, power: float) -> float:
        """The value, with any maximum in it softened."""
        if self._criterion.is_smooth:
            return self.value
        still = np.zeros((1, self.errors.shape[1]))
        return float(self._criterion.after(self.errors, still, still, power)[0])

    def follow(self, move: Move) -> bool:
        """Become the frame after this move, unless that would lose digits."""
        added, rows = move.added.copy(), self._rows
        grows = math.sqrt(1 + added @ added)
        step = -1 / (grows * (grows + 1))
        removed = move.removed + step * (move.removed @ added) * added
        if not (grows**2 < _STEEP and (left := 1 - removed @ removed) > 1 / _STEEP):
            return False
        dger(step, rows @ added, added, a=rows, overwrite_a=True)
        dger(1 / (left + math.sqrt(left)), rows @ removed, removed, a=rows, overwrite_a=True)
        is_smooth = self._criterion.is_smooth
        self.value = self.value * move.ratio if is_smooth else self._criterion.measure(self.errors)
        self.updates += 1
        return True


class TabuSearch(ABC):
    """A kind of search supplies its states and its moves."""

    def __init__(self, criterion: Criterion, effort: Effort, n_bars: int, seed: int = 0) -> None:
        self._criterion, self._effort, self._left = criterion, effort, effort.operations
        self._rng = np.random.default_rng(seed)
        self._powers = (1.0,) if criterion.is_smooth else _SOFT_POWERS  # walked on in turn
        self._step, self._bars = 0, np.zeros(n_bars)  # the step until which each is barred
        self._patience, self._bar_scale = effort.patience, 1.0

    @abstractmethod
    def _frame(self, state: np.ndarray) -> Frame:
        """Computed afresh."""

    @abstractmethod
    def _best_move(self, state: np.ndarray, frame: Frame, power: float) -> Move | None:
        """Among those that are not barred."""

    @abstractmethod
    def _moved(self, state: np.ndarray, frame: Frame, move: Move) -> tuple[np.ndarray, bool]:
        """The state after a move, whose undoing it bars; and whether the frame could follow."""

    @abstractmethod
    def _restart(self, state: np.ndarray) -> np.ndarray | None:
        """A state many random moves away, or None if those led nowhere."""

    def _searched(self, start: np.ndarray, good_enough: float) -> np.ndarray:
        """The best state met. The search ends early at a value that is good enough."""
        effort, best = self._effort, self._walked(start, good_enough, _OVERDRAFT)
        agreeing, idle = 1, 0
        for walk in count(1):
            # A value that few of the walks reach may well have a better one beside it.
            is_settled = agreeing >= max(effort.agreeing, walk / 3) or idle >= effort.walks
            if is_settled or self._left <= 0 or best.value <= good_enough:
                break
            # Some landscapes suit many short walks, some long ones, and each its own length of bar.
            self._patience = effort.patience * (walk % _LONG_WALKS == 0)
            self._bar_scale, idle = _SHORTEST_BARS ** (self._rng.random() ** 2), idle + 1
            if (state := self._restart(best.state)) is None:
                continue
            found = self._walked(state, good_enough, 0)
            if found.value < best.value * (1 - _SAME):
                best, agreeing, idle = found, 1, 0
            elif found.value < best.value * (1 + _SAME):
                best, agreeing = found, agreeing + 1
        return best.state

    def _walked(self, state: np.ndarray, good_enough: float, overdraft: float) -> Found:
        best = Found(math.inf, state)
        for power in self._powers:
            met, state = self._walked_on(state, power, good_enough, overdraft)
            # Values that were only updated on the way are not trusted.
            for end in [met] if met is state else [met, state]:
                if (value := self._frame(end).value) < best.value:
                    best = Found(value, end)
        return best

    def _walked_on(
        self, state: np.ndarray, power: float, good_enough: float, overdraft: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states with the least value and with the least soft value, on one walk."""
        frame, spent, idle = self._frame(state), 0.0, 0
        soft, patience = frame.soft_value(power), self._patience // len(self._powers)
        best, softest, self._bars[:] = Found(frame.value, state), Found(soft, state), 0
        while best.value > good_enough and self._left > -overdraft * self._effort.operations:
            self._step, before = self._step + 1, self._left
            if (move := self._best_move(state, frame, power)) is None or move.ratio > _STEEP:
                break
            if move.ratio > 1 - _IMPROVEMENT and (idle >= patience or self._left < 0):
                break
            state, is_followed = self._moved(state, frame, move)
            soft, spent = soft * move.ratio, spent + before - self._left
            # Looking over all the directions may take up to half of the work.
            scan = frame.unwatched * (frame.points.shape[1] + 30)
            if not is_followed or frame.updates >= _MOST_UPDATES or 0 < scan < spent:
                frame, spent = self._frame(state), 0.0
                soft = frame.soft_value(power)
                self._spend(scan + frame.points.size * frame.points.shape[1])
            if frame.unwatched and frame.updates:
                continue
            if frame.value < best.value:
                best = Found(frame.value, state)
            if soft < softest.value * (1 - _IMPROVEMENT):
                softest, idle, self._bars[:] = Found(soft, state), 0, 0
            elif (idle := idle + 1) > patience + 2:
                break
        return best.state, state if frame.unwatched and frame.updates else softest.state

    def _bar(self, index: int, least: float, most: float) -> None:
        """For a random number of steps, which keeps a walk out of cycles."""
        steps = least + (most - least) * self._rng.random()
        self._bars[index] = self._step + 1 + self._bar_scale * steps

    def _spend(self, operations: float) -> None:
        self._left -= operations + _STEP_OVERHEAD

    def _least(self, ranks: Floats) -> int | None:
        """The flat index of a least finite entry. Chance settles a tie, and rounding does not."""
        flat = ranks.ravel()
        if not (flat.size and (least := float(flat[flat.argmin()])) < math.inf):
            return None
        ties = (flat <= least + 1e-10 * abs(least) + 1e-14).nonzero()[0]
        return int(ties[int(len(ties) * self._rng.random())])

    def _shortlist(self, ranks: Floats) -> tuple[Ints, Ints]:
        """The rows and columns of the few least finite entries."""
        listed = np.sort(largest(-ranks.ravel(), _SHORTLIST))
        return np.divmod(listed[ranks.ravel()[listed] < math.inf], ranks.shape[1])

    def _best_of(
        self, frame: Frame, added: Floats, removed: Floats, ends: tuple[Ints, Ints], power: float
    ) -> Move | None:
        """The move, among these pairs of rows, that does most for the soft value."""
        directions, rank = frame.errors.shape
        each = 20 + (4 if self._criterion.takes_targets or self._criterion.is_smooth else 29) * rank
        self._spend(len(added) * directions * each)
        # A last pair of zeros gives the value as it stands.
        more, less = (np.vstack([rows, np.zeros(rank)]) for rows in (added, removed))
        gained = more / np.sqrt(1 + squared_norms(more))[:, None]
        overlap = np.einsum("ij,ij->i", gained, less)
        left = 1 - squared_norms(less) + overlap**2
        lost = (less - gained * overlap[:, None]) / np.sqrt(np.maximum(left, 1e-30))[:, None]
        values = self._criterion.after(frame.errors, gained, lost, power)
        ratios = np.where(left[:-1] > 1e-12, values[:-1] / values[-1], math.inf)
        if (at := self._least(ratios)) is None:
            return None
        return Move(added[at], removed[at], float(ratios[at]), int(ends[0][at]), int(ends[1][at]))

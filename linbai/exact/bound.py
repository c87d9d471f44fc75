"""A value that no design can beat, from the best design with fractions of runs.

Any matrix U gives one: its gain, over the largest score |U z(x)|² of any allowed setting. The
proofs are in docs/mathematics/exact-designs.md.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from designs import CertificationError, Floats, Ints, optimal_design, squared_norms
from linbai.exact.criterion import Criterion
from linbai.exact.expansion import Expansion
from linbai.exact.layout import Layout
from linbai.exact.region import distinct_rows
from linbai.exact.space import Space

_MOST_LISTED, _MOST_ENTRIES = 2**18, 10_000_000
_SOLVED_RANK = 40  # above it, multiplying the weights is far quicker than the solver
_TIGHT, _LEVEL, _NEAR = 1e-6, 1e-4, 3e-3  # relative gaps between a score and its mean
_ROUNDS, _CLIMBS, _MOST_CLIMBERS = 5, 40, 100
_WORK = 5e8  # roughly nanoseconds, for each of the three iterations here


class Bound:
    """Logs of values for one run.

    Attributes
    ----------
    certified : float
        It holds for every allowed setting. It is minus infinity if there is no such bound.
    searched : float
        It was checked only at the settings that a search for high scores visited.
    support, weights : ndarray or None
        The best design with fractions of runs, if it had to be found.
    """

    def __init__(self, space: Space, criterion: Criterion, layout: Layout) -> None:
        self._space, self._criterion, self._layout = space, criterion, layout
        self._expansion, self._held = Expansion.of(space), None
        self.certified = self.searched = -math.inf
        self.support: Ints | None = None
        self.weights: Floats | None = None
        self._aim = criterion.floored
        if layout.is_split:
            self._held = space.constant_within(layout.is_hard)
            if self._aim.targets is not None:
                self._aim = replace(
                    self._aim, targets=self._stretched(self._aim.targets.T, np.eye(space.rank), 1).T
                )
        if not self._is_settled_at_nodes():
            self._solve()

    def tighten(self, rows: Floats) -> None:
        """With the features of a design. If it is as good as any with fractions, this proves so."""
        root = self._criterion.floored.steepest(rows.T @ self._layout.weighed(rows))
        self._try(root if self._held is None else self._stretched(root, root, -1))
        if self.support is not None:
            reached = max(self._reached, squared_norms(rows @ self._root.T).max())
            self.searched = self._log_gain(self._root) - math.log(reached)

    def _is_settled_at_nodes(self) -> bool:
        """Minimise the criterion over signed weights on the combinations of nodes, from equal ones.

        That needs no list. Its bound is the best there is if equal weights cannot be improved, and
        for a large model it is accepted if the score is level.
        """
        if (expansion := self._expansion) is None:
            return False
        moments = np.eye(1, len(expansion.terms))[0]
        cost = 2e5 + 5 * expansion.spread.nnz + len(expansion.change) ** 3
        state, rate, taken = self._slope(moments), 1.0, 0
        if state is None:  # the rules leave something to estimate that the nodes do not
            return False
        recent, best = [state[0]], state
        for _ in range(int(min(1000, _WORK / cost))):
            slope = state[2]
            if np.abs(slope).sum() < _TIGHT / 10:
                break
            tried = self._slope(moments + rate * slope)
            if tried is None or tried[0] > max(recent[-10:]) + 1e-13:
                rate /= 4
                continue
            moments, state, taken = moments + rate * slope, tried, taken + 1
            curvature = slope @ (slope - tried[2])
            rate *= float(slope @ slope / curvature) if curvature > 0 else 2  # Barzilai-Borwein
            recent.append(tried[0])
            best = min(best, tried, key=lambda own: np.abs(own[2]).sum())
        is_level = self._try(best[1]) < 1 + _LEVEL
        is_enough = not taken or self._space.rank > _SOLVED_RANK
        return is_level and is_enough and not self._space.region.rules

    def _slope(self, moments: Floats) -> tuple[float, Floats, Floats] | None:
        assert self._expansion
        information = self._expansion.information(moments)
        sizes = np.linalg.eigvalsh(information)
        if sizes[0] <= 1e-10 * sizes[-1]:
            return None
        root = self._aim.steepest(information)
        slope = self._expansion.coefficients(root) * self._expansion.is_at_nodes
        return float(self._aim.loss(information)), root, slope

    def _solve(self) -> None:
        """Weights on a sample, to which each round adds settings with too high a score."""
        space = self._space
        places, rows = space.sample, space.sample_rows
        for _ in range(_ROUNDS):
            weights, self._root = self._weights(rows)
            scores, is_used = squared_norms(rows @ self._root.T), weights > 1e-3 / len(weights)
            self.support, self.weights = places[is_used], weights[is_used] / weights[is_used].sum()
            order = np.lexsort((-scores, ~is_used))
            quarter = min(_MOST_CLIMBERS, space.moves.most_at_once) // 4
            starts = np.r_[order[: 3 * quarter], space.moves.rng.choice(order, quarter)]
            climbed, heights = self._climbed(places[np.unique(starts)], self._root)
            self._reached = max(scores.max(), heights.max())
            if self._reached < scores.max() * (1 + (_NEAR if self._is_dear else 10 * _TIGHT)):
                break
            places = distinct_rows(np.r_[places, climbed[heights > scores.max()]])[0]
            rows = space.rows(places)
        self._try(self._root)
        self.searched = self._log_gain(self._root) - math.log(self._reached)

    def _weights(self, rows: Floats) -> tuple[Floats, Floats]:
        targets = self._aim.targets
        if self._space.rank <= _SOLVED_RANK:
            try:
                design = optimal_design(
                    rows,
                    "D" if targets is None else "I",
                    targets=targets,
                    solver="newton",
                    tol=_NEAR / 10 if self._is_dear else _TIGHT,
                )
                proof = design.certificate
                return design.weights, np.sqrt(proof.weights)[:, None] * proof.vectors
            except CertificationError:
                pass  # any weights give a bound
        weights = np.full(len(rows), 1 / len(rows))
        for _ in range(int(np.clip(_WORK / _ROUNDS / (0.15 * rows.size * rows.shape[1]), 5, 300))):
            root = self._aim.steepest((rows.T * weights) @ rows + 1e-12 * np.eye(rows.shape[1]))
            scores = squared_norms(rows @ root.T)
            if scores.max() < 1 + _TIGHT:
                break
            weights = weights * scores ** (1 if targets is None else 0.6)
            weights /= weights.sum()
        return weights, root

    def _climbed(self, places: Ints, root: Floats) -> tuple[Ints, Floats]:
        """Each setting, moved for as long as that raises its score."""
        space, moves, work = self._space, self._space.moves, 0.0
        heights, rising = squared_norms(space.rows(places) @ root.T), np.arange(len(places))
        idle = np.zeros(len(places), int)
        for _ in range(_CLIMBS):
            proposals, is_allowed = moves.allowed(places[rising], moves.near(places[rising]))
            if not proposals.size:
                break
            turned = space.rows(proposals, is_allowed) @ root.T
            scores = np.vecdot(turned, turned)
            is_higher = scores.max(axis=1) > heights[rising] * (1 + _TIGHT / 10)
            places[rising[is_higher]] = proposals[is_higher, scores[is_higher].argmax(axis=1)]
            heights[rising[is_higher]] = scores[is_higher].max(axis=1)
            idle[rising] = np.where(is_higher, 0, idle[rising] + 1)
            rising = np.flatnonzero(idle <= 2 * moves.is_random)
            work += space.effort(scores.size)
            if work > _WORK / _ROUNDS:
                break
        return places, heights

    def _try(self, root: Floats) -> float:
        """Keep this root's bound if it is the best so far, and give its largest score."""
        peak = math.inf
        if self._listed is not None:
            peak = float(squared_norms(self._listed @ root.T).max())
        elif self._expansion:
            peak = self._expansion.peak(root)
        rounding = 1e-13 + 1e-15 * self._space.condition
        self.certified = max(self.certified, self._log_gain(root) - math.log(peak) - rounding)
        return peak

    def _log_gain(self, root: Floats) -> float:
        return self._criterion.log_gain(
            root if self._held is None else self._stretched(root, root, 1)
        )

    def _stretched(self, matrix: Floats, root: Floats, power: int) -> Floats:
        """The part of U z that only whole plots can vary is measured less precisely. This scales
        that part of a matrix's columns by the ratio of the standard errors, to some power.
        """
        assert self._held is not None
        axes = np.linalg.qr(np.linalg.solve(root.T, self._held))[0]
        return matrix + (self._layout.inflation ** (power / 2) - 1) * axes @ (axes.T @ matrix)

    @property
    def _is_dear(self) -> bool:
        """Whether the solver would take seconds to find the weights tightly."""
        return self._aim.targets is not None and _SOLVED_RANK / 2 < self._space.rank <= _SOLVED_RANK

    @cached_property
    def _listed(self) -> Floats | None:
        """The features of every allowed setting, if they are few."""
        space = self._space
        most = _MOST_LISTED if space.region.functions or not self._expansion else 5000
        is_few = space.region.size <= min(most, _MOST_ENTRIES / len(space.white))
        return space.rows(space.region.listing()) if is_few else None

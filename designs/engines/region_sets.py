"""Working sets for any criterion on any region.

An arm left out is held at zero or at its cap. A trace of the region's interior point is
mixed in, so that every subproblem is strictly feasible and has an invertible M.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from designs.checks import Floats, Ints
from designs.cones.base import Dual
from designs.engines.bracket import Bracket
from designs.engines.subproblem import Subproblem
from designs.engines.working_set import Proposal, WorkingSet, binding, spread
from designs.linalg import pivots, squared_norms
from designs.region import SLACK, Mask
from designs.task import Task

Kernel = Callable[[Subproblem, float, int], tuple[Floats, Dual] | None]

_TIES = 1e9  # a power that weighs only the terms which tie for a maximum
_DUST = (1e-4, 1e-6, 1e-8)  # of the largest share: each is cleared if the certificate survives


def by_its_own_slope(task: Task, shares: Floats, count: int, power: float = _TIES) -> Bracket:
    """These shares, with the proof that the equivalence theorem would give if they were optimal."""
    criterion, root = task.criterion, task.root(shares)
    ids = criterion.watched(root, count)
    errors = criterion.rows(ids) @ root
    slope = criterion.emphasis(errors, power)
    dual = Dual(root @ slope.root, slope.multipliers)
    return _bracket(task, shares, criterion.measure(errors), ids, dual)


def swept(task: Task, bracket: Bracket, tol: float) -> Bracket:
    """Without the tiny shares that an interior-point method leaves, unless they are needed."""
    shares, program = bracket.weights, task.criterion.program
    for dust in _DUST:
        is_dust = (shares > 0) & (shares < dust * shares.max())
        if not (task.is_proved(bracket.gap, tol) and is_dust.any()):
            break
        if (kept := task.region.settled(np.where(is_dust, 0, shares))) is not None:
            root = program.root(
                task.with_made(task.budget * kept / task.region.costs) / task.budget
            )
            # A singular M would defeat a user's own check.
            if root is not None and root.shape[1] == program.rank:
                clean = replace(bracket, weights=kept, upper=task.criterion.at_root(root))
                if task.is_proved(clean.gap, tol):
                    return clean
    return bracket


def _bracket(task: Task, shares: Floats, upper: float, ids: Ints, dual: Dual) -> Bracket:
    """With the lower bound of a dual point, over every allowed design."""
    witness = task.criterion.lower_bound(task.criterion.rows(ids), dual)
    prices = task.region.best(witness.scores(task.points))[1]
    scale = prices.most + witness.scores(task.base).sum()
    lower = witness.gain / scale if scale > 0 else 0.0
    return Bracket(
        shares, witness.multipliers, witness.vectors, upper, lower, ids, witness.mix, prices, scale
    )


class RegionSet(WorkingSet):
    """The arms that are free, those held at their caps, and some directions."""

    attempts = 4

    def __init__(self, task: Task, tol: float, kernel: Kernel, method: str, at_once: int) -> None:
        """The kernel, which `Design.solver` calls ``method``, takes ``at_once`` arms with ease."""
        super().__init__(tol)
        self._task, self._kernel, self._method = task, kernel, method
        self._step, self._gap = 30 + 4 * task.criterion.program.rank, 1.0
        self._last = by_its_own_slope(task, task.region.interior.shares, at_once, power=2)
        self._ids, movable = self._last.direction_ids, task.region.interior.movable
        self._free, self._full = movable, task.region.interior.full
        if movable.sum() > at_once:
            profits, free = self._profits(), np.zeros(len(movable), dtype=bool)
            free[spread(np.where(movable, 1 / (np.abs(profits) + 0.01), 0), at_once)] = True
            free[np.flatnonzero(movable)[pivots(task.points[movable])]] = True
            self._hold(free, (profits > 0) & (task.region.caps < 1))
        self._keeps_every_arm = self._free.sum() == movable.sum()
        self._is_complete = self._keeps_every_arm and len(self._ids) < at_once

    def from_the_centre(self) -> Iterator[Proposal]:
        """`brackets`, each without needless tiny shares."""
        for method, bracket in self.brackets(self._last):
            yield method, swept(self._task, bracket, self.tol)

    def accuracy(self) -> float:
        is_final = self._is_complete or self._gap < 300 * self.tol
        return self.tol / 4 if is_final else min(self._gap / 100, 0.01)

    def solve(self, accuracy: float, attempt: int) -> Proposal | None:
        task, free, trace = self._task, self._free, accuracy / 4
        region, centre = task.region, task.region.interior.shares
        shares = np.where(free, 0, (1 - trace) * region.caps * self._full + trace * centre)
        subproblem, axes = _subproblem(task, free, shares, self._ids, self._last.weights)
        if (found := self._kernel(subproblem, accuracy, attempt)) is None:
            return None
        shares[free] = np.maximum(found[0], trace * centre[free])
        settled = region.settled(shares)
        shares = shares if settled is None else settled
        self._root, dual = task.root(shares), Dual(axes @ found[1].root, found[1].multipliers)
        self._last = _bracket(task, shares, task.criterion.at_root(self._root), self._ids, dual)
        # Shares that break a limit still steer the next round, but bound nothing.
        return self._method, replace(self._last, upper=np.inf) if settled is None else self._last

    def extend(self, *, may_drop: bool) -> bool:
        self._gap = min(abs(self._last.gap), 1.0)
        lacks_directions = self._extend_directions(may_drop)
        lacks_arms = not self._keeps_every_arm and self._extend_arms(may_drop)
        self._is_complete = not (lacks_arms or lacks_directions)
        return not self._is_complete

    def _profits(self) -> Floats:
        assert self._last.prices is not None
        return self._last.prices.profits / self._last.scale

    def _extend_arms(self, may_drop: bool) -> bool:
        region, shares, free, full = self._task.region, self._last.weights, self._free, self._full
        profits, is_held = self._profits(), region.interior.movable & ~free
        is_lacking = is_held & (np.where(full, -profits, profits) > self.tol / 8)
        # The proof's level is that of the best arm, in or out. The subproblem's own lies below it.
        inside = np.minimum(shares, region.caps - shares) * free
        profits = profits - (profits @ inside / inside.sum() if inside.any() else 0.0)
        regret = np.where(is_held, np.where(full, -profits, profits), 0)
        is_lacking |= regret > self.tol / 8
        added = spread(np.maximum(regret, self.tol * is_lacking), max(self._step, free.sum() // 2))
        if may_drop:
            is_clear = np.abs(profits) > min(max(self._last.gap / 2, 0.01), 0.1)
            is_settled = free & (inside < 0.02 * inside.sum() / free.sum()) & is_clear
            free, full = free & ~is_settled, np.where(is_settled, shares > region.caps / 2, full)
        free = free.copy()
        free[added] = True
        self._hold(free, full)
        return bool(is_lacking.any())

    def _hold(self, free: Mask, full: Mask) -> None:
        """Free a few more arms than these, if those that are held would leave no allowed design."""
        region = self._task.region
        full = (full & ~free & (region.interior.shares > 0)) | region.interior.full
        nearest = region.best(np.where(free, 0.0, np.where(full, 1.0, -1.0)))[0]
        free = (free | (np.abs(nearest - region.caps * full) > SLACK)) & region.interior.movable
        self._free, self._full = free, full & ~free

    def _extend_directions(self, may_drop: bool) -> bool:
        criterion, ids, root, gap = self._task.criterion, self._ids, self._root, self._last.gap
        new = np.setdiff1d(criterion.watched(root, 3 * (self._step + len(ids))), ids)
        if not new.size:
            return False
        own = squared_norms(criterion.rows(ids) @ root)
        excess = squared_norms(criterion.rows(new) @ root) / own.max() - 1
        new = new[spread(excess + min(gap, 0.1), max(self._step, len(ids) // 2))]
        if may_drop:
            ids = ids[binding(own, self._last.multipliers, min(max(3 * gap, 0.03), 0.3))]
        self._ids = np.union1d(ids, new)
        return bool(excess.max() > self.tol / 8)


def _subproblem(
    task: Task, free: Mask, fixed: Floats, ids: Ints, shares: Floats
) -> tuple[Subproblem, Floats]:
    """The subproblem in coordinates where M = I at its start, and those coordinates' axes."""
    region, total = task.region, 1 - fixed.sum()
    caps, centre = region.caps[free], region.interior.shares[free]
    start = total * (shares[free] / shares[free].sum() + centre / centre.sum()) / 2
    start = np.minimum(start, 0.8 * caps)
    whole = fixed.copy()
    whole[free] = start
    axes = task.root(whole)
    held = np.flatnonzero(fixed)
    base = np.vstack([task.points[held] * np.sqrt(fixed[held])[:, None], task.base]) @ axes
    rows = task.criterion.rows(ids) @ axes

    matrix = np.vstack([np.ones(len(caps)), region.rows[:, free]])
    limits, tight = np.r_[total, -region.rows @ fixed], region.interior.tight
    equal = np.r_[0, 1 + np.flatnonzero(tight)[_independent(matrix[1:][tight])]]
    # A row that is constant on the subproblem holds whatever the shares are.
    kept = np.r_[equal, 1 + np.flatnonzero(~tight & (np.ptp(matrix[1:], axis=1) > SLACK))]
    subproblem = Subproblem(
        task.criterion,
        task.points[free] @ axes,
        np.asarray(np.linalg.qr(base, mode="r")) if len(base) else base,
        rows / np.sqrt(task.criterion.measure(rows)),
        caps,
        matrix[kept],
        limits[kept],
        len(equal),
        start,
    )
    return subproblem, axes


def _independent(rows: Floats) -> Ints:
    """Indices of a basis of the rows, beside a row of ones."""
    if not len(rows):
        return np.zeros(0, dtype=int)
    triangle, order = qr((rows - rows.mean(axis=1, keepdims=True)).T, mode="r", pivoting=True)
    return order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-10)]

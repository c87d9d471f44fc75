"""Solve a task through small subproblems, adding the arms and directions that each lacks.

An arm left out is held at zero or at its cap. A trace of the region's interior point is
mixed in, so that every subproblem is strictly feasible and has an invertible M.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from designs.checks import Floats, Ints
from designs.cones.base import Dual
from designs.criteria.base import Witness
from designs.design import CLOSED_FORM
from designs.engines import region_newton
from designs.engines.subproblem import Subproblem
from designs.linalg import largest, pivots, squared_norms
from designs.region import SLACK, Mask, Prices
from designs.task import Task

_MAX_ROUNDS = 80
_ROUNDS_THAT_DROP = 12  # afterwards the sets only grow, which rules out cycles
_ATTEMPTS = 4  # at a subproblem that lacks nothing
_TIES = 1e9  # a power that weighs only the terms which tie for a maximum
_ALL_AT_ONCE = {"newton": 400, "cvxpy": 150}  # arms or directions


class Proof(NamedTuple):
    """A lower bound on a whole task, in units of the program's squared length."""

    lower: float
    ids: Ints
    witness: Witness
    prices: Prices
    scale: float  # tr(N·M) at its largest


class Solution(NamedTuple):
    """Allowed shares, their value, and a proof."""

    shares: Floats
    upper: float
    proof: Proof

    @property
    def gap(self) -> float:
        """The relative width."""
        return self.upper / self.proof.lower - 1 if self.proof.lower > 0 else np.inf


def prove(task: Task, ids: Ints, dual: Dual) -> Proof:
    """The lower bound of a dual point, over every allowed design."""
    witness = task.criterion.lower_bound(task.criterion.rows(ids), dual)
    prices = task.region.best(witness.scores(task.points))[1]
    scale = prices.most + witness.scores(task.base).sum()
    return Proof(witness.gain / scale if scale > 0 else 0.0, ids, witness, prices, scale)


def by_its_own_slope(task: Task, shares: Floats, count: int, power: float = _TIES) -> Solution:
    """These shares, with the proof that the equivalence theorem would give if they were optimal."""
    criterion, root = task.criterion, task.root(shares)
    ids = criterion.watched(root, count)
    errors = criterion.rows(ids) @ root
    slope = criterion.emphasis(errors, power)
    proof = prove(task, ids, Dual(root @ slope.root, slope.multipliers))
    return Solution(shares, criterion.measure(errors), proof)


def solutions(task: Task, engine: str, tol: float) -> Iterator[tuple[str, Solution]]:
    """Ever narrower brackets, each with the method behind it. The caller stops at a good one."""
    criterion, region, rank = task.criterion, task.region, task.criterion.program.rank
    centre = region.interior.shares
    movable = (centre > 0) & ~region.interior.full
    step = 30 + 4 * rank
    at_once = max(_ALL_AT_ONCE[engine], 3 * step * (engine == "newton"))
    # Symmetry often makes the centre optimal.
    best = by_its_own_slope(task, centre, 20 * at_once)
    if engine == "newton" or not movable.any():
        yield CLOSED_FORM, best

    solve, method = _engine(engine)
    latest = by_its_own_slope(task, centre, at_once, power=2)
    ids, shares, gap, attempt = latest.proof.ids, centre, 1.0, 0
    free, full = _first_sets(task, latest.proof, movable, at_once)
    keeps_every_arm = free.sum() == movable.sum()
    is_whole = keeps_every_arm and len(ids) < at_once
    for round_number in range(_MAX_ROUNDS if movable.any() else 0):
        # Early rounds only have to find the sets.
        accuracy = tol / 4 if is_whole or gap < 300 * tol else min(gap / 100, 0.01)
        trace = accuracy / 4
        fixed = np.where(free, 0, (1 - trace) * region.caps * full + trace * centre)
        subproblem, axes = _subproblem(task, free, fixed, ids, shares)
        found = solve(subproblem, accuracy, attempt)
        if found is not None:
            fixed[free] = np.maximum(found[0], trace * centre[free])
            settled = region.settled(fixed)
            shares = fixed if settled is None else settled
            root = task.root(shares)
            proof = prove(task, ids, Dual(axes @ found[1].root, found[1].multipliers))
            latest = Solution(shares, criterion.at_root(root), proof)
            if settled is not None and latest.upper < best.upper:
                best = best._replace(shares=shares, upper=latest.upper)
            if proof.lower > best.proof.lower:
                best = best._replace(proof=proof)
            yield method, best

            gap, may_drop = min(abs(latest.gap), 1.0), round_number < _ROUNDS_THAT_DROP
            ids, lacks_directions = _next_directions(task, latest, root, step, may_drop, tol)
            lacks_arms = False
            if not keeps_every_arm:
                free, full, lacks_arms = _next_arms(task, latest, free, full, step, may_drop, tol)
            is_whole = not (lacks_arms or lacks_directions)
        if found is None or (is_whole and accuracy <= tol / 4):
            attempt += 1
            if attempt == _ATTEMPTS:
                return


def _engine(name: str) -> tuple[Callable[..., tuple[Floats, Dual] | None], str]:
    if name == "newton":
        return region_newton.solve, ""
    from designs.engines import region_conic  # CVXPY takes a second to import

    return region_conic.solve, "clarabel"


def _first_sets(task: Task, proof: Proof, movable: Mask, size: int) -> tuple[Mask, Mask]:
    """The arms to free, and those to hold at their caps."""
    if movable.sum() <= size:
        return movable, task.region.interior.full
    profits, free = proof.prices.profits / proof.scale, np.zeros(len(movable), dtype=bool)
    free[_spread(np.where(movable, 1 / (np.abs(profits) + 0.01), 0), size)] = True
    candidates = np.flatnonzero(movable)
    free[candidates[pivots(task.points[candidates])]] = True
    return _made_feasible(task, free, (profits > 0) & (task.region.caps < 1))


def _next_arms(
    task: Task, latest: Solution, free: Mask, full: Mask, step: int, may_drop: bool, tol: float
) -> tuple[Mask, Mask, bool]:
    """The next free and full arms, and whether the subproblem lacked any."""
    region, shares = task.region, latest.shares
    profits = latest.proof.prices.profits / latest.proof.scale
    movable = (region.interior.shares > 0) & ~region.interior.full
    regret = np.where(full, -profits, profits)
    is_lacking = movable & ~free & (regret > tol / 8)
    # The proof's level is that of the best arm, in or out. The subproblem's own lies below it.
    inside = np.minimum(shares, region.caps - shares) * free
    level = profits @ inside / inside.sum() if inside.any() else 0.0
    profits = profits - level
    regret = np.where(movable & ~free, np.where(full, -profits, profits), 0)
    is_lacking |= regret > tol / 8
    added = _spread(np.maximum(regret, tol * is_lacking), max(step, free.sum() // 2))
    if may_drop:
        margin = min(max(latest.gap / 2, 0.01), 0.1)
        is_settled = free & (inside < 0.02 * inside.sum() / free.sum()) & (np.abs(profits) > margin)
        free, full = free & ~is_settled, np.where(is_settled, shares > region.caps / 2, full)
    free = free.copy()
    free[added] = True
    return *_made_feasible(task, free, full), bool(is_lacking.any())


def _made_feasible(task: Task, free: Mask, full: Mask) -> tuple[Mask, Mask]:
    """Free a few more arms, if those that are held would leave no allowed design."""
    region = task.region
    full = (full & ~free & (region.interior.shares > 0)) | region.interior.full
    nearest = region.best(np.where(free, 0.0, np.where(full, 1.0, -1.0)))[0]
    free = free | (np.abs(nearest - region.caps * full) > SLACK)
    free &= (region.interior.shares > 0) & ~region.interior.full
    return free, full & ~free


def _next_directions(
    task: Task, latest: Solution, root: Floats, step: int, may_drop: bool, tol: float
) -> tuple[Ints, bool]:
    """The next directions, and whether the subproblem lacked any."""
    criterion, ids = task.criterion, latest.proof.ids
    new = np.setdiff1d(criterion.watched(root, 3 * (step + len(ids))), ids)
    if not new.size:
        return ids, False
    own = squared_norms(criterion.rows(ids) @ root)
    excess = squared_norms(criterion.rows(new) @ root) / own.max() - 1
    new = new[_spread(excess + min(latest.gap, 0.1), max(step, len(ids) // 2))]
    if may_drop:
        margin = 1 - min(max(3 * latest.gap, 0.03), 0.3)
        ids = ids[(own > margin * own.max()) | (latest.proof.witness.multipliers > 0.1 / len(ids))]
    return np.union1d(ids, new), bool(excess.max() > tol / 8)


def _spread(priority: Floats, count: int) -> Ints:
    """Up to ``count`` indices of high, positive priority. Fixed noise breaks up near copies."""
    positive = np.flatnonzero(priority > 0)
    noisy = priority[positive] * np.random.default_rng(0).uniform(0.5, 1, len(positive))
    noisy[priority[positive] == priority.max()] *= 1.5
    return positive[largest(noisy, count)]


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

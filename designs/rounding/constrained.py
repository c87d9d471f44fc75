"""Whole runs within caps, constraints and a budget, by an iterated search over exchanges.

A descent moves one run at a time to where it does most good. A kick then moves a few at random and
mends whatever limits that breaks, which is how runs cross an equality, or one dear run becomes
several cheap ones. The search has no certificate: its result is rated against the design's bound.
"""

import math

import numpy as np

from designs.checks import Floats, Ints
from designs.errors import NotEstimableError
from designs.linalg import largest, quick_inverse_root, squared_norms
from designs.rounding.allowance import Allowance
from designs.rounding.moves import IMPROVEMENT, RIDGE, SHORTLIST, Found, LocalSearch
from designs.rounding.whole_runs import round_design
from designs.task import Task
from designs.whitening import leaves_span, span_of

_EFFORT = 1.2e10  # operations, or a few seconds
_EFFORT_ON_A_MAXIMUM = 3e9  # whose steps are slower, and whose later kicks gain next to nothing
_CLOSE_ENOUGH = 1e-3  # a loss to rounding that is not worth a search
_POOL = 3_000  # arms that a run may move to, beside those in use
_SOURCES = 200  # arms that a run may leave in one step
_IDLE_KICKS = 3  # times the square of the arms in use, after which the search gives up
_FEW_RUNS, _FRESH_STARTS = 32, 0.3  # in so small a design, this share of kicks moves every run
_WANDER = 10.0  # a kick is kept if it adds no more than about this many times the loss per arm


def round_in_region(task: Task, weights: Floats, value: float, budget: float) -> Ints:
    """See `OptimalDesign.round`. The task's own budget must match, if it has runs made."""
    allowance, wanted = Allowance.of(task.region, budget), budget * weights
    runs = allowance.nearest(wanted, np.zeros(task.n_arms))
    if runs is None:
        raise allowance.refusal()
    achieved = task.value(runs)
    if achieved < math.inf and achieved * budget <= (1 + _CLOSE_ENOUGH) * value:
        return runs.astype(np.int64)
    starts, basis = [runs], _cheapest_basis(task, allowance, weights)
    if not task.criterion.takes_targets and task.region.costs @ basis > budget * (1 + 1e-12):
        raise NotEstimableError(_why_too_few(task, allowance, basis))
    if achieved == math.inf and (spanning := allowance.nearest(wanted, basis)) is not None:
        starts.append(spanning)
    program = task.criterion.program
    if task.is_plain and not task.region.is_priced and budget >= program.rank:
        minimax = program.value(weights)  # this start keeps the promise of `Design.round`
        starts.append(round_design(program, weights, minimax, int(budget)).astype(float))
    runs = min(starts, key=task.value)
    if budget:
        found = _ExchangeSearch(task, allowance, wanted, runs).best(value / budget)
        runs = min([runs, found], key=task.value)
    if task.value(runs) == math.inf:
        raise NotEstimableError(_why_too_few(task, allowance, basis))
    return runs.astype(np.int64)


def _cheapest_basis(task: Task, allowance: Allowance, weights: Floats) -> Floats:
    """One run on each of the cheapest arms that, with the runs made, estimate the directions.

    Taking the cheapest arm that adds a dimension is optimal for the whole span.
    """
    program, basis = task.criterion.program, np.zeros(task.n_arms)
    order = np.lexsort((-weights, task.region.costs))
    order = order[allowance.most[order] > 0]
    rows = task.base
    while True:
        span = span_of(rows) if rows.any() else np.zeros((program.rank, 0))
        order = order[leaves_span(program.arms[order], span)]
        if program.fits_in(span) or not order.size:
            return basis
        basis[order[0]], rows, order = 1, np.vstack([rows, program.arms[order[0]]]), order[1:]


def _why_too_few(task: Task, allowance: Allowance, basis: Floats) -> str:
    region, n = task.region, f"n={allowance.budget:,.15g}"
    opening = f"{n} buys too few runs" if region.is_priced else f"{n} runs are too few"
    needed = float(region.costs @ basis)
    if region.is_simplex:
        if region.is_priced:  # an arm that this budget cannot buy may be needed
            generous = Allowance.of(region, region.costs.max())
            needed = float(region.costs @ _cheapest_basis(task, generous, np.zeros(task.n_arms)))
        return f"{opening} to estimate every direction; n={needed:.15g} or more works."
    return (
        f"{opening} to estimate every direction within the caps and constraints, as far as the "
        "search could tell. Raise n, or loosen them."
    )


class _ExchangeSearch(LocalSearch):
    """Moves runs among a pool of arms. The last is a blank, for money left unspent."""

    def __init__(self, task: Task, allowance: Allowance, wanted: Floats, start: Floats) -> None:
        effort = _EFFORT if task.criterion.is_smooth else _EFFORT_ON_A_MAXIMUM
        super().__init__(task.criterion, effort)
        arms, costs = task.criterion.program.arms[: task.n_arms], task.region.costs
        shares = 0.99 * wanted * costs / allowance.budget + 0.01 * task.region.interior.shares
        ideal = task.root(shares) / math.sqrt(allowance.budget)  # in whose axes M should be I

        slope = self._criterion.emphasis(self._watched_errors(ideal), 4).root
        merit = squared_norms(arms @ ideal @ slope) / costs * (allowance.most > 0)
        promising = largest(merit * self._rng.uniform(0.8, 1, len(merit)), _POOL)
        pool = np.union1d(promising, np.union1d(np.flatnonzero(start), largest(wanted, _POOL // 3)))
        self._pool = pool = pool[allowance.most[pool] > 0]

        self._ideal, self._n_arms = ideal, task.n_arms
        self._points = np.vstack([arms[pool] @ ideal, np.zeros(len(ideal))])
        made = task.base @ ideal * math.sqrt(task.budget)
        self._fixed = np.vstack([made, math.sqrt(RIDGE) * np.eye(len(ideal))])
        self._matrix = np.pad(allowance.matrix[:, pool], [(0, 0), (0, 1)])
        self._limits, self._is_priced = allowance.limits, task.region.is_priced
        blank = math.inf if self._is_priced else 0.0
        self._most, self._start = np.r_[allowance.most[pool], blank], np.r_[start[pool], 0.0]

    def best(self, bound: float) -> Floats:
        """The best runs met on each arm. The search ends early near ``bound``."""
        bound /= self._criterion.program.length**2
        first = self._descended(self._start)
        in_use = int(np.count_nonzero(first[1]))
        patience, wander = _IDLE_KICKS * in_use**2, _WANDER / (in_use or 1)
        if self._start.sum() <= _FEW_RUNS:  # fresh starts find more, and each costs more
            patience //= 2
        runs = self._improved(first, bound, _CLOSE_ENOUGH, patience, wander)
        return np.bincount(self._pool, runs[:-1], self._n_arms).astype(float)

    def _whitened(self, runs: Floats) -> tuple[Floats, Floats]:
        """The watched directions and the pool, in coordinates where these runs have M = I."""
        used = np.flatnonzero(runs)
        rows = np.vstack([self._points[used], self._fixed])
        root = quick_inverse_root(rows, np.concatenate([runs[used], np.ones(len(self._fixed))]))
        return self._watched_errors(self._ideal @ root), self._points @ root

    def _descended(self, runs: Floats) -> Found:
        """The best value and runs on the way down. The runs must be allowed."""
        best = math.inf, runs
        errors, white = self._whitened(runs)
        for power in self._powers:
            met = set()  # near a singular design, rounding error can lead the moves in a circle
            while (key := hash(runs.tobytes())) not in met:
                met.add(key)
                if (value := self._criterion.measure(errors)) < best[0]:
                    best = value, runs
                # The first descent may overdraw, since it does most of the good.
                if self._effort < -2 * _EFFORT:
                    return best
                sources, excess, ranks = self._survey(runs, errors, white, power)
                ranks[excess > 0] = math.inf
                move = self._chosen(errors, white, sources, ranks, power)
                if move is None or move[2] > 1 - IMPROVEMENT:
                    break
                runs = self._moved(runs, *move[:2], in_bulk=True)
                errors, white = self._whitened(runs)
        return best

    def _survey(
        self, runs: Floats, errors: Floats, white: Floats, power: float
    ) -> tuple[Ints, Floats, Floats]:
        """Sources; and over (source, sink), how far a move breaks the rows, and its rank."""
        sources = np.flatnonzero(runs)
        if len(sources) > _SOURCES:
            sources = self._rng.choice(sources, _SOURCES, replace=False)
        if self._is_priced:
            sources = np.append(sources, len(runs) - 1)
        ranks = self._criterion.screen(errors, white, white[sources], power)
        ranks[:, runs >= self._most] = math.inf
        ranks[np.arange(len(sources)), sources] = math.inf
        excess, rows = np.zeros(ranks.shape), 0
        for row, room in zip(self._matrix, self._limits - self._matrix @ runs, strict=True):
            if room < 2 and (self._is_priced or np.ptp(row[:-1]) > 0):  # or no move breaks it
                excess += np.maximum(row - (row[sources] + room)[:, None], 0)
                rows += 1
        rank = white.shape[1]
        screening = ranks.size * (rank + 20 + 10 * rows) + white.size * rank
        self._spend(screening + self._cost_of_a_look(errors))
        return sources, excess, ranks

    def _chosen(
        self, errors: Floats, white: Floats, sources: Ints, ranks: Floats, power: float
    ) -> tuple[int, int, float] | None:
        """The best move's source and sink, and its ratio; None if every move is ruled out."""
        flat, is_smooth = ranks.ravel(), self._criterion.is_smooth
        listed = np.array([flat.argmin()]) if is_smooth else largest(-flat, SHORTLIST)
        listed = np.sort(listed[flat[listed] < math.inf])
        if not listed.size:
            return None
        rows, sinks = np.divmod(listed, ranks.shape[1])
        best, ratio = self._best_change(errors, white[sinks], white[sources[rows]], power)
        return int(sources[rows[best]]), int(sinks[best]), ratio

    def _moved(self, runs: Floats, source: int, sink: int, *, in_bulk: bool = False) -> Floats:
        """With ``in_bulk``, unspent money buys half of the runs that it could, and not just one."""
        count = 1.0
        if in_bulk and source == len(runs) - 1:
            column, room = self._matrix[:, sink], self._limits - self._matrix @ runs
            possible = min((room[column > 0] / column[column > 0]).min(), (self._most - runs)[sink])
            count = max(1.0, possible // 2)
        runs = runs.copy()
        runs[source] -= count
        runs[sink] += count
        runs[-1] = 0
        return runs

    def _kicked(self, runs: Floats) -> Floats | None:
        """Allowed runs a few moves away, or None if the rows could not be mended."""
        arrivals, moves = [], int(self._rng.integers(1, 4))
        # A symmetric design, such as a central composite, is many moves from the next best.
        if runs.sum() <= _FEW_RUNS and self._rng.random() < _FRESH_STARTS:
            moves = 2 * int(runs.sum())
        self._spend(0)
        for _ in range(moves):
            sources, sinks = np.flatnonzero(runs), np.flatnonzero(runs[:-1] < self._most[:-1])
            if not (sources.size and sinks.size):
                return None
            sink = int(self._rng.choice(sinks))
            if self._is_priced and self._rng.random() < 0.3:
                sink = len(runs) - 1
            runs = self._moved(runs, int(self._rng.choice(sources)), sink)
            arrivals.append(sink)
        power = self._powers[0]
        for _ in range(4 * moves + 8):
            if not (broken := np.maximum(self._matrix @ runs - self._limits, 0).sum()):
                return runs
            errors, white = self._whitened(runs)
            sources, excess, ranks = self._survey(runs, errors, white, power)
            mends_nothing = (excess >= broken * (1 - 1e-6)).all(axis=1)
            ranks[np.isin(sources, arrivals) | mends_nothing] = math.inf
            excess[ranks == math.inf] = math.inf
            ranks[excess > (excess.min() + broken) / 2 * (excess.min() > 0)] = math.inf
            if (move := self._chosen(errors, white, sources, ranks, power)) is None:
                return None
            runs = self._moved(runs, *move[:2])
        return None

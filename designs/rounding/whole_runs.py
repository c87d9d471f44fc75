"""From a design to whole runs: a first choice, and then a search over exchanges."""

import math

import numpy as np

from designs.checks import Floats, Ints
from designs.errors import NotEstimableError
from designs.rounding.allowance import Allowance
from designs.rounding.apportionment import apportioned, is_coarse, is_poor
from designs.rounding.exchange import ExchangeSearch
from designs.rounding.tabu import Effort
from designs.task import Task
from designs.whitening import leaves_span, span_of

_ONE_WALK = Effort(1.5e8, patience=9)
_POOLS = 300, 3000  # arms that a run may move to, beside those in use, at each of those efforts
_CLOSE_ENOUGH = 1e-3  # a loss to rounding that is not worth a search


def quick_runs(task: Task, weights: Floats, value: float, n: int) -> Ints:
    """See `Design.round`. Algorithms call it at every step, so only a large loss gets a search."""
    program = task.criterion.program
    runs, achieved = apportioned(program, weights, value, n)
    if not (is_coarse(runs, n) and is_poor(achieved * n, value, n / max(program.rank, 1))):
        return runs
    allowance = Allowance.of(task.region, n)
    search = ExchangeSearch(task, allowance, n * weights, runs * 1.0, _ONE_WALK, _POOLS[0])
    found = search.best(value / n)
    return found.astype(np.int64) if program.value(found) < achieved else runs


def best_runs(task: Task, weights: Floats, value: float, budget: float) -> Ints:
    """See `OptimalDesign.round`. The task's own budget must match, if it has runs made."""
    allowance, good_enough = Allowance.of(task.region, budget), (1 + _CLOSE_ENOUGH) * value
    runs = _first_runs(task, allowance, weights)
    if allowance.most.any() and task.value(runs) * budget > good_enough:
        effort = _thorough(task)
        search = ExchangeSearch(task, allowance, budget * weights, runs, effort, _POOLS[1])
        runs = min([runs, search.best(good_enough / budget)], key=task.value)
    if task.value(runs) == math.inf:
        raise _too_few(task, allowance, _cheapest_basis(task, allowance, weights))
    return runs.astype(np.int64)


def _thorough(task: Task) -> Effort:
    """With few parameters walks are short, and many may agree on a design that is second best.

    On a maximum the steps are slower, and later walks gain next to nothing.
    """
    operations, rank = 8e9 if task.criterion.is_smooth else 3e9, task.criterion.program.rank
    many = min(500_000 // rank**4, 5 * rank)
    return Effort(operations, patience=min(5 * rank, 60), agreeing=6 + many, walks=45 + 2 * many)


def _first_runs(task: Task, allowance: Allowance, weights: Floats) -> Floats:
    """The nearest allowed runs, or better ones that are as easily had."""
    program, budget = task.criterion.program, allowance.budget
    runs = allowance.nearest(budget * weights, np.zeros(task.n_arms))
    if runs is None:
        raise allowance.refusal()
    starts = [runs]
    if task.is_minimax and not task.region.is_priced and budget >= program.rank:
        # This start keeps the promise of `Design.round`.
        starts.append(apportioned(program, weights, program.value(weights), int(budget))[0] * 1.0)
    elif task.value(runs) == math.inf:
        basis = _cheapest_basis(task, allowance, weights)
        if not task.criterion.takes_targets and task.region.costs @ basis > budget * (1 + 1e-12):
            raise _too_few(task, allowance, basis)
        if (spanning := allowance.nearest(budget * weights, basis)) is not None:
            starts.append(spanning)
    return min(starts, key=task.value)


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


def _too_few(task: Task, allowance: Allowance, basis: Floats) -> NotEstimableError:
    region, n = task.region, f"n={allowance.budget:,.15g}"
    opening = f"{n} buys too few runs" if region.is_priced else f"{n} runs are too few"
    needed = float(region.costs @ basis)
    if region.is_simplex:
        if region.is_priced:  # an arm that this budget cannot buy may be needed
            generous = Allowance.of(region, region.costs.max())
            needed = float(region.costs @ _cheapest_basis(task, generous, np.zeros(task.n_arms)))
        return NotEstimableError(
            f"{opening} to estimate every direction; n={needed:.15g} or more works."
        )
    return NotEstimableError(
        f"{opening} to estimate every direction within the caps and constraints, as far as the "
        "search could tell. Raise n, or loosen them."
    )

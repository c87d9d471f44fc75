"""Turn a bound on the error into a budget."""

import math
from collections.abc import Callable

from designs import as_probability
from theory.search import smallest_integer


def smallest_budget(error_bound: Callable[[int], float], delta: float) -> float:
    """A budget at which an error bound first falls to ``delta``.

    Parameters
    ----------
    error_bound : callable
        From a budget to an error probability.
    delta : float
        The probability of an error.

    Returns
    -------
    int or float
        The budget; inf if none up to 1e15 will do.

    Examples
    --------
    >>> smallest_budget(lambda budget: 1 / budget, 0.01)
    100
    """
    delta = as_probability("delta", delta)
    # Small steps, since a bound with floors in it may dip below delta and rise again.
    return smallest_integer(lambda budget: not error_bound(budget) > delta, growth=1.1) or math.inf

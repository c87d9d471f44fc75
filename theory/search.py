"""The one search for a least budget."""

import math
from collections.abc import Callable

from designs import MAX_RUNS


def smallest_integer(
    meets_goal: Callable[[int], bool],
    *,
    guess: int = 1,
    least: int = 1,
    most: int = MAX_RUNS,
    enough: int | None = None,
    growth: float = 2.0,
    resolution: Callable[[int], int] = lambda _: 1,
    propose: Callable[[int], int | None] = lambda _: None,
) -> int | None:
    """The least n from ``least`` up that meets a goal, or None if the search passes ``most``.

    It climbs from ``guess`` by factors of ``growth``, and then bisects. Whatever it returns has met
    the goal, even where larger n do not all meet it, as when they are judged by simulation.

    Parameters
    ----------
    enough : int, optional
        An n above ``guess`` that is known to meet the goal.
    resolution : callable
        The search ends once an n that meets the goal is within ``resolution(n)`` of one that fails.
    propose : callable
        Given the n just tried, a better one to try next, or None. It is kept about a resolution
        away from those already decided, so that poor proposals cannot stall the search.

    Examples
    --------
    >>> smallest_integer(lambda n: n * n >= 2000)
    45
    >>> smallest_integer(lambda n: n * n >= 2000, resolution=lambda n: n // 10)
    48
    """
    failing, n = least - 1, guess
    while enough is None or enough - failing > max(resolution(enough), 1):
        if n > most:
            return None
        if meets_goal(n):
            enough = n
        else:
            failing = n
        if (proposal := propose(n)) is not None:
            stride = max(resolution(n) - 1, 1)
            n = max(proposal, failing + stride)
            n = n if enough is None else max(min(n, enough - stride), failing + 1)
        elif enough is None:
            n = max(math.ceil(n * growth), n + 1)
        else:
            n = (failing + enough) // 2
    return enough

"""Runs that can show a departure from the formula. A design on few settings fits any formula."""

import numpy as np

from designs import Floats, Ints
from theory import Problem
from theory.problem import open_arms

_PER_PARAMETER, _BESIDES = 3, 20  # settings; fewer, with more runs each, show a departure sooner


def is_probed(problem: Problem) -> bool:
    """Whether the formula is to be tested, and could fail."""
    return problem.misfit.widens and problem.rank < problem.n_arms


def probe_arms(problem: Problem) -> Ints:
    """A fixed sample of the arms, or all of them. It keeps to the targets, if those are enough."""
    arms = open_arms(problem)
    if problem.target_arms is not None and problem.has_separate_targets:
        arms = np.unique(problem.target_arms)
    count = _PER_PARAMETER * problem.rank + _BESIDES
    return np.random.default_rng(0).permutation(arms)[: count if len(arms) > 2 * count else None]


def probes(problem: Problem, made: Floats, runs: int) -> Ints:
    """So many runs for each arm, at those probed that have had fewest."""
    arms, counts = probe_arms(problem), np.zeros(problem.n_arms, dtype=np.int64)
    shares = filled(made[arms], runs)
    counts[arms] = np.floor(shares)
    counts[arms[np.argsort(counts[arms] - shares, kind="stable")[: runs - counts.sum()]]] += 1
    return counts


def filled(levels: Floats, amount: float) -> Floats:
    """What to add to each, out of ``amount``, to raise the lowest as far as it can go."""
    ordered = np.sort(levels)
    height = np.min((amount + ordered.cumsum()) / np.arange(1, len(ordered) + 1))
    return np.maximum(height - levels, 0)

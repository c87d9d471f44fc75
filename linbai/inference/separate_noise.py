"""Critical values where each group of arms has its own estimate of the noise.

No error is then an exact Student's t. The proof of these bounds is in docs/noise.md.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq

from designs import Floats, Ints, rank_of
from theory.problem import Problem, noise_groups

_STEPS = 4000  # of a sum over the normal error, which errs on the safe side


def group_dfs(problem: Problem) -> Floats:
    """The degrees of freedom of each estimate."""
    groups = noise_groups(problem)
    assert groups is not None
    return np.asarray(problem.noise_df)[np.unique(groups, return_index=True)[1]]


def are_fitted_apart(problem: Problem) -> bool:
    """Whether the model lets no group's runs say anything of another group's means."""
    groups = noise_groups(problem)
    assert groups is not None
    return sum(rank_of(problem.arms[groups == at]) for at in np.unique(groups)) == problem.rank


@dataclass(frozen=True, eq=False)
class GroupCriticalValues:
    """As `CriticalValues`, by Bonferroni's bound alone."""

    points: Floats
    dfs: Floats
    is_unweighted: bool

    def bound(self, errors: int, delta: float) -> float:
        """For any so many one-sided errors."""
        at_once = 1 if self.is_unweighted else len(self.dfs)
        return critical_value(self.dfs, at_once, delta / max(errors, 1))

    def either_way(self, delta: float) -> float:
        """For the largest error of any point, of either sign."""
        return self.bound(2 * int(self.points.any(axis=1).sum()), delta)

    def against(self, anchors: Ints, delta: float) -> Floats:
        """For each anchor, the largest error of any point's lead over it."""
        return np.full(len(anchors), self.bound(len(self.points) - 1, delta))

    def all_pairs(self, delta: float) -> float:
        """For the largest error of any point's lead over any other."""
        return self.bound(len(self.points) * (len(self.points) - 1), delta)


def critical_value(dfs: Floats, at_once: int, tail: float) -> float:
    """c such that Z > c·u has at most this chance, where Z is standard normal and u is the least
    ratio of estimated to true sd among any ``at_once`` of the groups.
    """
    edges = np.linspace(0, stats.norm.isf(tail * 1e-6), _STEPS)
    chances = -np.diff(special.ndtr(-edges))

    def excess(log_value: float) -> float:
        below = chance_below(edges[1:] / np.exp(log_value), dfs, at_once)
        return float(chances @ below) / tail + 1e-6 - 1

    return 0.0 if excess(-10) <= 0 else float(np.exp(brentq(excess, -10, 350, xtol=1e-9) + 2e-9))


def chance_below(ratios: Floats, dfs: Floats, at_once: int) -> Floats:
    """The most that the chance of u < each ratio can be, whichever groups are among those."""
    distinct, counts = np.unique(dfs, return_counts=True)
    with np.errstate(divide="ignore"):
        logs = np.log1p(-special.chdtr(distinct[:, None], distinct[:, None] * ratios**2))
    if at_once >= len(dfs):
        return -np.expm1(counts @ logs)
    each = np.repeat(logs, np.minimum(counts, at_once), axis=0)
    return -np.expm1(np.sort(each, axis=0)[:at_once].sum(axis=0))

"""Each setting's variance over the common one, from groups of settings and from its own runs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from designs import Floats, Ints
from linbai.models.runs import Runs
from linbai.models.wider.residuals import Residuals
from theory.factors import Factors

NOTABLE = 1.25  # a ratio of sds, below which a large sample refutes nothing
SETTING, FITTED = -1, -2  # in place of a factor: each setting alone, and the fitted means

_MOST_LEVELS = 12  # of a number; with more, its settings are grouped into thirds
_LEAST_DF = 0.5  # in a group and in the rest, for their noise to be compared
_GROUP_LEVEL = 0.02  # at which the levels of the factors are taken to differ in noise
# Pooling is robust where replication is equal, so settings with few runs get a lenient test.
_FEW_RUNS, _FEW_RUNS_LEVEL = 0.7, 0.08
_SMALL_SAMPLE = 2.0  # over its degrees of freedom, what a group's variance is raised by
_PRIOR_DF = 0.5, 2.0  # the least and the most that the common variance counts for at a setting
_HEAVY = 3.0  # an excess kurtosis, below which a large sample refutes nothing
_ROUNDING = 1e-26  # of all the squares: what arithmetic leaves of none
_TAIL_CAUTION = 1.5  # standard errors by which heavy tails raise a variance


class Noisiest(NamedTuple):
    """The group that is most clearly noisier than the rest, with its adjusted p-value."""

    by: int  # the factor that makes the groups, or `SETTING` or `FITTED`
    third: int | None  # which, where they are thirds of a number
    arms: Ints
    ratio: float  # of its sd to the rest's
    p_value: float


class _Grouping(NamedTuple):
    by: int
    groups: Ints
    in_thirds: bool


class Spreads:
    """``fitted`` has a rough mean for each arm, since noise often grows with it."""

    def __init__(self, residuals: Residuals, factors: Factors, fitted: Floats) -> None:
        total, self._dfs = residuals.total, residuals.dfs
        self._squares = residuals.squares / total.ratio**2 if total.ratio else self._dfs
        self._groupings = list(_groupings(factors, fitted, self._dfs > 0))
        self._tests = [self._test(own.groups) for own in self._groupings]

    def noisiest(self) -> Noisiest | None:
        """Among the settings, each factor's levels and thirds of the means; None if untested."""
        each = _Grouping(SETTING, np.arange(len(self._dfs)), False)
        tests = [*self._tests, self._test(each.groups)]
        if not (count := sum(int((p_values < np.inf).sum()) for p_values, *_ in tests)):
            return None
        found = []
        for (by, groups, in_thirds), (p_values, ratios, _) in zip(
            [*self._groupings, each], tests, strict=True
        ):
            adjusted = np.where(ratios > NOTABLE**2, np.minimum(p_values * count, 1), 1)
            at = int(adjusted.argmin())
            arms, ratio = np.flatnonzero(groups == at), float(ratios[at] ** 0.5)
            found.append(Noisiest(by, at if in_thirds else None, arms, ratio, float(adjusted[at])))
        return min(found, key=lambda one: one.p_value)

    def of_groups(self) -> Floats:
        """Variances, raised only for the levels and thirds that are shown to be noisier."""
        count = sum(int((p_values < np.inf).sum()) for p_values, *_ in self._tests)
        ratios, level = np.ones(len(self._dfs)), _GROUP_LEVEL / max(count, 1)
        for own, (p_values, _, raised) in zip(self._groupings, self._tests, strict=True):
            ratios = np.maximum(ratios, np.where(p_values < level, raised, 1)[own.groups])
        return ratios

    def ratios(self) -> Floats:
        """The same, raised for each setting's own scatter too."""
        dfs = self._dfs
        prior = np.clip(1 / np.maximum(dfs, 1e-9), *_PRIOR_DF)
        ratios = np.maximum((prior + self._squares) / (prior + dfs), self.of_groups())
        has_few = (dfs < _FEW_RUNS * (dfs @ dfs) / max(dfs.sum(), 1e-9)).astype(np.int64)
        p_values, _, raised = self._test(has_few)
        if has_few.any() and p_values[1] < _FEW_RUNS_LEVEL:
            small_sample = 1 + _SMALL_SAMPLE / dfs[has_few > 0].sum()
            ratios = np.where(has_few, np.maximum(ratios * small_sample, raised[1]), ratios)
        return ratios

    def _test(self, groups: Ints) -> tuple[Floats, Floats, Floats]:
        """For each group: the p-value of its share of the squares, which is Beta under equal noise,
        or inf; its variance over the rest's; and a cautious value of that over the common one.
        """
        own, squares = np.bincount(groups, self._dfs), np.bincount(groups, self._squares)
        whole = self._dfs.sum()
        rest, share = whole - own, (squares / max(whole, 1e-300)).clip(0, 1)
        is_usable = (own >= _LEAST_DF) & (rest >= _LEAST_DF)
        own, rest = np.maximum(own, _LEAST_DF), np.maximum(rest, _LEAST_DF)
        # Summed afresh for the largest, beside which the rest can be lost in rounding.
        others = squares.sum() - squares
        others[squares.argmax()] = np.delete(squares, squares.argmax()).sum()
        p_values = special.betainc(rest / 2, own / 2, (others / max(whole, 1e-300)).clip(0, 1))
        # A rest with no scatter at all comes from rounded outcomes, unless it has many runs.
        p_values[(others < _ROUNDING * whole) & (rest < 20)] = 1
        ratios = share / own * rest / np.maximum(1 - share, 1e-12)
        raised = squares / own * (1 + _SMALL_SAMPLE / np.maximum(own, _SMALL_SAMPLE))
        return np.where(is_usable, p_values, np.inf), ratios, raised


def heavy_tails(singles: Runs, n_arms: int) -> tuple[float, Floats]:
    """From entries that are single runs: the p-value of normal tails against heavier ones, and the
    factor by which each arm's variance may then have been underestimated.
    """
    singles = singles.part(singles.counts == 1)
    arms, (counts, sums) = singles.indices, singles.totals(n_arms)
    apart = singles.sums - (sums / np.maximum(counts, 1))[arms]
    apart /= np.abs(apart).max(initial=0) or 1
    second, fourth = (np.bincount(arms, apart**power, n_arms) for power in (2, 4))
    if not (is_usable := (counts >= 8) & (second > 1e-20)).any():
        return 1.0, np.ones(n_arms)
    n = counts[is_usable]
    excess = n * fourth[is_usable] / second[is_usable] ** 2 - 3 * (n - 1) / (n + 1)
    pooled = float(n @ excess / n.sum())
    # The logarithm of a sample's kurtosis is much nearer normal than the kurtosis is.
    score = 3 * np.log1p(pooled / 3) * np.sqrt(n.sum() / 24)
    each = np.full(n_arms, max(pooled, 0))
    each[is_usable] = np.maximum(excess, each[is_usable])
    raised = 1 + _TAIL_CAUTION * np.sqrt(each / np.maximum(counts, np.median(n)))
    return float(special.ndtr(-score)) if pooled > _HEAVY else 1.0, raised


def _groupings(factors: Factors, fitted: Floats, is_seen: np.ndarray) -> Iterator[_Grouping]:
    for at, (levels, values) in enumerate(zip(factors.arms.T, factors.values, strict=True)):
        if values is not None and len(values) > _MOST_LEVELS:
            yield _Grouping(at, _thirds(values[levels], is_seen), True)
        elif len(np.unique(levels)) < len(levels):  # or it would only repeat the settings
            yield _Grouping(at, levels, False)
    if is_seen.sum() > 3:  # under normal noise, fitted means are independent of the residuals
        yield _Grouping(FITTED, _thirds(fitted, is_seen), True)


def _thirds(values: Floats, is_seen: np.ndarray) -> Ints:
    rounded = ((values - values.min()) / (np.ptp(values) or 1)).round(9)
    seen = rounded[is_seen] if is_seen.any() else rounded
    return np.searchsorted(np.quantile(seen, [1 / 3, 2 / 3]), rounded)

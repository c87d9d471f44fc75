"""The noise as some runs show it, beside the noise that was stated."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from designs import Floats
from linbai.models.runs import Runs
from linbai.models.scatter import Scatter
from linbai.models.wider.entries import Entries
from linbai.models.wider.residuals import Residuals
from linbai.models.wider.spreads import NOTABLE, Noisiest, Spreads, heavy_tails
from theory.noise import Estimated, Known, Noise, Rates

_LEAST_REPEATS = 4  # degrees of freedom, with which the noise can be told from a setting's effect

_TOO_NOISY = 1.1  # a ratio of sds, below which a large sample refutes nothing
_BEYOND_ANY_ESTIMATE = 1.5  # one that refutes an estimate, even if its own error could explain it
_WIDEST_RATIO = 1e10  # of two variances


@dataclass(frozen=True, eq=False)
class ShownNoise:
    """Variances here are over those stated.

    Parameters
    ----------
    level : float
        That of each test.
    singles : Runs or None
        The same runs one by one, which can show heavy tails.
    by_repeats : bool
        Use only the scatter about each setting's own mean, as the formula may be wrong.
    """

    entries: Entries
    level: float
    singles: Runs | None
    by_repeats: bool

    @property
    def stated_df(self) -> float:
        """Those behind the stated noise: inf if it is known, and 0 if only these runs show it."""
        return float(self.entries.problem.noise.dfs.min(initial=math.inf))

    @cached_property
    def residuals(self) -> Residuals:
        """Repeats are preferred, since they do not mistake a wrong formula for noise."""
        entries, problem = self.entries, self.entries.problem
        repeats = entries.about_own_means.total.df
        are_enough = repeats >= np.count_nonzero(entries.counts) - problem.rank
        can_do_without = self.stated_df > 0 and (problem.misfit.widens or repeats)
        if self.by_repeats or are_enough or can_do_without:
            return entries.about_own_means
        return entries.about_formula

    @cached_property
    def faults(self) -> tuple[str, ...]:
        """Which it is, of "larger" than stated, "unequal" between settings and "heavy"-tailed."""
        if not self._compared.total.df:
            return ()
        tests = {"larger": self._larger_p, "unequal": self._unequal_p(), "heavy": self._tails[0]}
        return tuple(name for name, p_value in tests.items() if p_value < self.level)

    @cached_property
    def noisiest(self) -> Noisiest | None:
        """The group that scatters most clearly more than the rest; None if none can be compared."""
        return self._spreads.noisiest() if self._compared.total.ratio else None

    @cached_property
    def common(self) -> tuple[float, float]:
        """The variance that the settings share, and its degrees of freedom."""
        problem, stated, seen = self.entries.problem, self.stated_df, self.residuals.total
        if self._larger_p < self.level:
            return seen.ratio**2, seen.df
        if (
            problem.noise.is_upper_bound and not problem.family
        ) or problem.noise.groups is not None:
            return 1.0, stated
        if stated == math.inf:
            if problem.family != "poisson" or not seen.df:  # counts always learn their dispersion
                return 1.0, math.inf
            stated = 0
        if not (df := stated + seen.df):
            return 1.0, math.inf if problem.family else 0.0  # totals are taken as independent
        if problem.family and seen.ratio**2 * problem.dispersion <= 1 and not stated:
            return 1 / problem.dispersion, 2 * df + 2  # the family's own variance is a floor
        # Runs that are all alike are too coarse to show the noise, so the stated one stands in.
        return max(
            (stated + seen.squares) / df, bool(problem.family) / problem.dispersion
        ) or 1.0, df

    @property
    def is_confounded(self) -> bool:
        """Whether too few repeats tell the noise from each setting's own departure."""
        return not self.stated_df and self.residuals.total.df < _LEAST_REPEATS

    @property
    def to_judge_by(self) -> Scatter:
        """`common`, for an F test. If it is known, its squares are the variance itself."""
        variance, df = self.common
        return Scatter(variance if df == math.inf else variance * df, df)

    @cached_property
    def ratios(self) -> Floats:
        """Each arm's variance over the common one, and at least 1. A noise that was given is left
        as it is, unless the runs refute it.
        """
        problem, common = self.entries.problem, self.common[0]
        noise, ratios = problem.noise, np.ones(problem.n_arms)
        is_pooled = self.stated_df < math.inf and noise.groups is None
        if self._compared is not self.residuals:
            return self._spreads.of_groups()
        if not self.residuals.total.df:
            return ratios
        if self.faults or (is_pooled and (noise.family or not noise.is_upper_bound)):
            ratios = np.maximum(self._spreads.ratios() * self.residuals.total.ratio**2 / common, 1)
        ratios = np.maximum(ratios, self._trend)
        return ratios * self._tails[1] if "heavy" in self.faults else ratios

    def raising(self, noise: Noise) -> Noise:
        """A noise of the common variance, raised where the runs show that they scatter more."""
        ratios = self.ratios if self.faults else self._trend
        if isinstance(noise, Rates):
            return replace(noise, dispersion=noise.dispersion * float(ratios.max()))
        if self.faults and isinstance(noise, Known | Estimated):
            return replace(noise, sd=noise.sd * np.sqrt(ratios.clip(max=_WIDEST_RATIO)))
        return noise

    def by_estimate(self) -> tuple[Floats, Floats]:
        """For each of the stated noise's estimates: the squares, in its units, and their degrees of
        freedom.
        """
        problem, (squares, dfs) = self.entries.problem, self.residuals
        groups = (
            np.zeros(len(dfs), np.int64) if problem.noise.groups is None else problem.noise.groups
        )
        unit = (self.entries.linear.noise_unit / problem.noise_unit) ** 2
        return np.bincount(groups, squares) * unit, np.bincount(groups, dfs).round(9) * 1.0

    @cached_property
    def _larger_p(self) -> float:
        # A few totals of trials mostly show shifts between batches, which comparisons do not feel.
        least = _LEAST_REPEATS if self.entries.problem.family == "binomial" else 0
        seen = self.residuals.total
        if not (self.stated_df and seen.ratio > _TOO_NOISY and seen.df > least):
            return 1.0
        as_estimate = special.fdtrc(seen.df, min(self.stated_df, 1e9), seen.ratio**2)
        return float(
            min(as_estimate, special.chdtrc(seen.df, seen.squares / _BEYOND_ANY_ESTIMATE**2))
        )

    def _unequal_p(self) -> float:
        """That of the noisiest group, unless it is still within what was stated."""
        if (noisiest := self.noisiest) is None:
            return 1.0
        squares, df = (float(part[noisiest.arms].sum()) for part in self.residuals)
        return 1.0 if self.stated_df and squares <= NOTABLE**2 * df else noisiest.p_value

    @property
    def _trend(self) -> Floats:
        """Counts that are overdispersed are more so where they are large."""
        problem, dfs = self.entries.problem, self.residuals.dfs
        if problem.family != "poisson" or not dfs.any():
            return np.ones(problem.n_arms)
        dispersion, fitted = problem.dispersion * self.common[0], self.entries.fitted
        sizes = fitted / np.average(fitted, weights=dfs)
        return np.maximum((1 + max(dispersion - 1, 0) * sizes) / dispersion, 1)

    @property
    def _compared(self) -> Residuals:
        """Without repeats, a group that strays further from the formula may be noisier."""
        is_blind = self.is_confounded and not self.entries.problem.misfit.is_free
        return self.entries.about_formula if is_blind else self.residuals

    @cached_property
    def _spreads(self) -> Spreads:
        return Spreads(self._compared, self.entries.factors, self.entries.fitted)

    @cached_property
    def _tails(self) -> tuple[float, Floats]:
        problem = self.entries.problem
        if self.singles is None or problem.noise.is_upper_bound or not problem.noise.is_normal:
            return 1.0, np.ones(problem.n_arms)
        return heavy_tails(self.singles, problem.n_arms)

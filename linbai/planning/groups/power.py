"""The power of a test for a win in new groups. The proof is in docs/mathematics/improves.md."""

import math
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from designs import Floats, rank_of
from linbai.planning.groups.precision import EARLY_SHARE, Counts, Precision
from linbai.planning.looks import Stopping

_POINTS = 400  # of a power curve, between which it is interpolated
_EXACT_DF = 30  # above it, degrees of freedom are rounded down, so that few curves are needed


class Power(Precision):
    """Its risk is that of missing, at the last look, a given target that is better by eps.

    The new runs estimate their own variances, so the test is Student's, and few groups cost power.
    """

    @property
    def allowed(self) -> float:
        return self._tails(1 - self._planning.power)[-1]

    @cached_property
    def stopping(self) -> Stopping:
        planning = self._planning
        each = planning.delta / planning.question.ways_to_err(planning.problem.n_targets)
        wins, futility = (-special.ndtri(self._tails(own)) for own in (each, 1 - planning.power))
        return Stopping(tuple(wins.tolist()), tuple(futility.tolist()))

    def risk(self, counts: Counts | None, eps: float) -> float:
        errors = np.sqrt(self._variances(self._plausible, counts))
        with np.errstate(divide="ignore"):
            lifts = eps / errors
        df = self._df(counts)
        df = df if df <= _EXACT_DF else _EXACT_DF * 2 ** math.floor(math.log2(df / _EXACT_DF))
        return float(np.interp(lifts, *_misses(self.stopping.boundary[-1], df)).mean())

    def _tails(self, whole: float) -> list[float]:
        """Each look's share of a chance."""
        early = self._planning.layout.looks - 1
        return (
            [EARLY_SHARE * whole / early] * early + [whole * (1 - EARLY_SHARE)]
            if early
            else [whole]
        )

    @cached_property
    def _ranks(self) -> Floats:
        """How many independent comparisons each component disturbs."""
        interacts = [*(bool(own.factors) for own in self._structure.grouping.terms), True]
        return (
            np.array([rank_of(own.points) for own in self._errors]) * (self._whole > 0) * interacts
        )

    def _df(self, counts: Counts | None) -> float:
        """About the fewest that the test will have: those of the outermost groups that disturb a
        comparison. Crossed groups each add to the error in its variance.
        """
        of_pilot = 0.0 if self._of_pilot is None else self.components.df_of(self._of_pilot)
        if counts is None:
            return of_pilot
        if self._structure.model.problem.family:  # whose trials in a group are one total
            counts = (*counts[:-1], 1)
        felt = self._ranks > 0
        nesting, sets = self._nesting[felt], self._sets(counts)[felt]
        dfs = (sets - 1) * self._ranks[felt] - nesting.all(axis=1) * sets * (self._n_small - 1)
        outermost: dict[bytes, float] = {}
        for own, df in zip(nesting, dfs, strict=True):
            if not any((other <= own).all() and (other < own).any() for other in nesting):
                outermost[own.tobytes()] = min(df, outermost.get(own.tobytes(), math.inf))
        if min(outermost.values()) < 1:  # so that the pilot's variances will stand in
            return of_pilot or self.components.df_of(self._whole)
        return of_pilot + max(1 / sum(1 / df for df in outermost.values()), 1)


@lru_cache(maxsize=256)
def _misses(bar: float, df: float) -> tuple[Floats, Floats]:
    """Lifts in standard errors, and the chance that each falls short of the bar's t quantile."""
    critical = -special.stdtrit(df, special.ndtr(-bar))
    lifts = np.linspace(0, 1, _POINTS) ** 2 * (8 + 8 * abs(critical))
    return lifts, np.nan_to_num(special.nctdtr(df, lifts, critical))

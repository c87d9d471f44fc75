"""What some runs say against a problem's formula and noise, and the estimates that allow for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from designs import Floats
from linbai.models.glm import HALF_EVENT
from linbai.models.runs import Runs
from linbai.models.terms import Term
from linbai.models.wider import lack_of_fit
from linbai.models.wider.departures import fitted_sizes, typical_size
from linbai.models.wider.entries import Entries
from linbai.models.wider.kriging import Kriged, OwnMeans, WideEstimates, check_width
from linbai.models.wider.residuals import excess_kurtosis
from linbai.models.wider.shown_noise import ShownNoise
from theory import Problem, run_scales
from theory.misfit import Sizes
from theory.noise import Estimated, Noise, Rates

LOOK_LEVEL = 0.01  # of the tests in an experiment, which are made again after every batch

_TESTED, _FITTED = 300, 450  # settings that the pattern test and the sizes' fit look at
_RELINEARISATIONS, _LONGEST_STEP = 2, 2.0  # of a GLM; a step is on the link
_MORE_MISFIT = 1.1  # a mean square of all the residuals, above which a sample's sizes are raised
_DOUBT_LEVEL = 0.15  # a p-value

Kind = TypeVar("Kind", bound=WideEstimates)


class _Scale(NamedTuple):
    """The departures and one run's common variance, in units of the stated noise."""

    sizes: Sizes | None
    variance: float
    df: float


@dataclass(frozen=True, eq=False)
class Examination:
    """Each part is computed when it is first asked for.

    Parameters
    ----------
    nuisance : sequence of Term
        The terms that a table's runs alone have.
    level : float
        At which the formula is refuted. Each of the noise's three tests has half of it.
    singles : Runs, optional
        The same runs one by one, which can show heavy tails.
    is_refuted : bool
        Some other test has refuted the formula.
    """

    problem: Problem
    runs: Runs
    nuisance: Sequence[Term] = ()
    level: float = LOOK_LEVEL
    singles: Runs | None = None
    is_refuted: bool = False

    @cached_property
    def entries(self) -> Entries:
        """The runs as a regression."""
        return Entries(self.problem, self.runs, self.nuisance)

    @property
    def has_results(self) -> bool:
        """Whether there is anything to examine."""
        return bool(self.runs.counts.any()) or self.runs.behind_summary is not None

    @property
    def can_depart(self) -> bool:
        """Whether the formula restricts the means at all."""
        return self.problem.rank < self.problem.n_arms

    @cached_property
    def formula_p(self) -> float | None:
        """The p-value of the formula; None if these runs cannot test it."""
        if not (self.can_depart and self.has_results):
            return None
        entries, noise = self.entries, self.repeats.to_judge_by
        part = entries.cells(arms=entries.most_run(_TESTED))
        whole = entries.cells() if entries.are_independent else part
        kurtosis = np.zeros(len(whole.arms))
        if (own := entries.regression).glm and whole.is_diagonal:
            each = excess_kurtosis(own, entries.runs) * own.weights**2
            kurtosis = np.bincount(entries.runs.indices, each)[whole.arms] / whole.weights**2
        tests = lack_of_fit.overall_tests(whole, entries.features, noise, kurtosis)
        tests += lack_of_fit.pattern_test(part, entries.features, entries.factors, noise)
        return lack_of_fit.combined(tests)

    @property
    def doubts_formula(self) -> bool:
        """Whether the runs leave it untested, or fit it so poorly that its answers need a check."""
        return (self.formula_p or 0) < _DOUBT_LEVEL

    @property
    def refutes_formula(self) -> bool:
        """At the level."""
        return self.is_refuted or (self.formula_p is not None and self.formula_p < self.level)

    @property
    def is_wide(self) -> bool:
        """Whether the formula is given up, by the problem's own rule for that."""
        misfit = self.problem.misfit
        return self.can_depart and (misfit.is_wide or (misfit.widens and self.refutes_formula))

    @cached_property
    def repeats(self) -> ShownNoise:
        """The noise, whatever the formula."""
        return ShownNoise(self.entries, self.level / 2, self.singles, by_repeats=True)

    @property
    def noise(self) -> ShownNoise:
        """The noise, under the formula unless that is given up."""
        return self.repeats if self.is_wide else self._under_formula

    @property
    def sizes(self) -> Sizes:
        """Those of the departures, in the outcome's units or on its link."""
        assert self._first_fit.sizes is not None
        return self._first_fit.sizes.in_unit(1 / self.entries.regression.sd)

    @property
    def departure_sd(self) -> float:
        """How far a typical setting's mean is from the formula, in the same units."""
        entries = self.entries
        return typical_size(self.sizes, entries.features, entries.factors, entries.sample(_TESTED))

    def common_variance(self) -> tuple[float, float]:
        """That of one run over the stated one, and its degrees of freedom."""
        is_fitted = self.is_wide and not self.problem.misfit.is_free
        return self._first_fit[1:] if is_fitted else self.noise.common

    @cached_property
    def narrow(self) -> WideEstimates:
        """Under the formula, with whatever the noise has shown."""
        noise = self._under_formula
        return self._estimates(Kriged, _Scale(None, *noise.common), noise.ratios)

    @cached_property
    def wide(self) -> WideEstimates:
        """With departures too or, for any means, from each setting's own runs."""
        if not self.can_depart:
            return self.narrow
        if self.problem.misfit.is_free:
            return self._own_means()
        entries, ratios, scale = self.entries, self.repeats.ratios, self._first_fit
        check_width(int(np.count_nonzero(entries.counts)), self.problem)
        found, shifts = self._estimates(Kriged, scale, ratios), np.zeros(self.problem.n_arms)
        for step in range(_RELINEARISATIONS if entries.regression.glm else 0):
            arms = found.cells.arms
            moves = found.arm_means(arms) - (entries.links + shifts)[arms]
            shifts[arms] += np.nan_to_num(moves).clip(-_LONGEST_STEP, _LONGEST_STEP)
            scale = self._fit_sizes(shifts) if step == _RELINEARISATIONS - 1 else scale
            found = self._estimates(Kriged, scale, ratios, shifts)
        is_sampled = len(found.cells.arms) > len(entries.sample(_FITTED))
        if is_sampled and scale.sizes and (more := found.misfit_left) > _MORE_MISFIT:
            del found  # which may be large
            scale = scale._replace(sizes=scale.sizes.in_unit(more**-0.5))
            found = self._estimates(Kriged, scale, ratios, shifts)
        return found

    @property
    def estimates(self) -> WideEstimates:
        """Those of the narrowest model that the problem's rule and these runs allow."""
        return self.wide if self.is_wide else self.narrow

    @cached_property
    def _under_formula(self) -> ShownNoise:
        return ShownNoise(self.entries, self.level / 2, self.singles, by_repeats=False)

    @cached_property
    def _first_fit(self) -> _Scale:
        return self._fit_sizes(None)

    def _fit_sizes(self, shifts: Floats | None) -> _Scale:
        """Without repeats, what no interaction explains counts both as noise and as departure."""
        entries, (variance, df), seen = (
            self.entries,
            self.repeats.common,
            self.problem.misfit.pilot_sizes,
        )
        cells = entries.cells(self.repeats.ratios, entries.sample(_FITTED), shifts)
        given = None if self.repeats.is_confounded else variance
        pilot = seen and seen.in_unit(entries.regression.sd)
        sizes, noise = fitted_sizes(cells, entries.features, entries.factors, given, pilot)
        if given is not None:
            return _Scale(sizes, variance, df)
        # Random effects are sized against the stated noise, and must not shrink with it.
        least = float(any(not own.is_free for own in entries.regression.effects))
        noise = max(noise, variance if df else 0, least)
        return _Scale(sizes, noise, entries.about_formula.total.df)

    def _own_means(self) -> OwnMeans:
        shifts, family = None, self.problem.noise.family
        if family:  # the tangent at each setting's own rate
            runs, rewards = self.entries.runs.totals(self.problem.n_arms)
            events, runs = family.smoothed(family.sign * rewards, runs, np.array(HALF_EVENT))
            shifts = family.link(events / np.maximum(runs, 1e-9)) - self.entries.links
        return self._estimates(
            OwnMeans, _Scale(None, *self.repeats.common), self.repeats.ratios, shifts
        )

    def _estimates(
        self, kind: type[Kind], scale: _Scale, ratios: Floats, shifts: Floats | None = None
    ) -> Kind:
        entries, variances = self.entries, scale.variance * ratios
        each, cells = (
            variances / run_scales(entries.linear) ** 2,
            entries.cells(variances, None, shifts),
        )
        return kind(
            entries.linear,
            entries.regression.sd,
            each,
            scale.df,
            scale.sizes,
            cells,
            entries.factors,
            entries.blocks,
        )


def before_its_runs(noise: Noise) -> Noise:
    """So that an estimate from some runs is not counted again beside those runs."""
    if isinstance(noise, Estimated) and noise.groups is None:
        return replace(noise, df=0.0)
    return (
        Rates(noise.name, 1.0, noise.sign, 0.0) if isinstance(noise, Rates) and noise.df else noise
    )

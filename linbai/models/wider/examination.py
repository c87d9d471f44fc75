"""What some runs say against a problem's formula and noise, and the estimates that allow for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from designs import Floats, Ints, largest
from linbai.models.fit import fit_regression, standardise
from linbai.models.glm import HALF_EVENT
from linbai.models.linearising import linearised
from linbai.models.regression import Regression
from linbai.models.runs import Runs
from linbai.models.scatter import Scatter
from linbai.models.terms import Blocks, Covariate, Level, Term
from linbai.models.wider import lack_of_fit
from linbai.models.wider.cells import Cells
from linbai.models.wider.departures import fitted_sizes, typical_size
from linbai.models.wider.kriging import Kriged, OwnMeans, WideEstimates, check_width
from linbai.models.wider.residuals import Residuals, about_formula, about_own_means, excess_kurtosis
from linbai.models.wider.spreads import NOTABLE, Noisiest, Spreads, heavy_tails
from theory import Problem, run_scales, split_offset
from theory.factors import Factors
from theory.misfit import AnyMeans, Sizes
from theory.noise import Estimated, Known, Noise, Rates
from theory.problem import factors_of

LOOK_LEVEL = 0.01  # of the tests in an experiment, which are made again after every batch

_TESTED, _FITTED = 300, 500  # settings that the pattern test and the sizes' fit look at
_MOST_DISTANCES = 8e6  # pairs of those × factors
_LEAST_REPEATS = 4  # degrees of freedom, with which the noise can be told from a setting's effect
_TOO_NOISY = 1.1  # a ratio of sds, below which a large sample refutes nothing
_RELINEARISATIONS, _LONGEST_STEP = 2, 2.0  # of a GLM; a step is on the link


@dataclass(frozen=True, eq=False)
class Examination:
    """Each part is computed when it is first asked for.

    Parameters
    ----------
    nuisance : sequence of Term
        The terms that a table's runs alone have.
    level : float
        At which the formula is refuted. The noise has half of it.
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
    def formula_p(self) -> float | None:
        """The p-value of the formula; None if these runs cannot test it."""
        if not (self.can_depart and self.has_results):
            return None
        part, noise = self.cells(arms=self._most_run(_TESTED)), self._against
        whole = part if self._entries.effects or self._pilot else self.cells()
        kurtosis = np.zeros(len(whole.arms))
        if self._entries.glm and whole.is_diagonal:
            entries, arms = self._entries, self._runs.indices
            each = excess_kurtosis(entries, self._runs) * entries.weights**2
            kurtosis = np.bincount(arms, each, self.problem.n_arms)[whole.arms] / whole.weights**2
        tests = lack_of_fit.overall_tests(whole, self._features, noise, kurtosis)
        tests += lack_of_fit.pattern_test(part, self._features, self._factors, noise)
        return lack_of_fit.combined(tests)

    @property
    def can_depart(self) -> bool:
        """Whether the formula restricts the means at all."""
        return self.problem.rank < self.problem.n_arms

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
    def noise_faults(self) -> tuple[str, ...]:
        """Which the runs show, of "larger" than stated, "unequal" and "heavy" in the tails."""
        if not self.has_results:
            return ()
        noisiest = self.noisiest
        tests = {
            "larger": self._larger_p(self._residuals(self.is_wide).total),
            "unequal": noisiest.p_value if noisiest else 1.0,
            "heavy": self._tails[0],
        }
        return tuple(name for name, p_value in tests.items() if p_value < self.level / 2)

    @cached_property
    def noisiest(self) -> Noisiest | None:
        """The settings that scatter most clearly more than the rest, and more than is stated."""
        found, residuals = self._spreads(self.is_wide).noisiest(), self._residuals(self.is_wide)
        if found is None or self.problem.noise.df == 0 or not self.problem.noise.is_stated:
            return found
        squares, df = (float(part[found.arms].sum()) for part in residuals)
        return found if squares > NOTABLE**2 * df else found._replace(p_value=1.0)

    @property
    def noise_df(self) -> float:
        """The degrees of freedom on which these runs show the noise."""
        return self._residuals(self.is_wide).total.df if self.has_results else 0.0

    @property
    def knows_dispersion(self) -> bool:
        """Whether these runs, or a pilot's, have shown how far counts scatter."""
        return self.noise_df >= 1 or 0 < self._stated_df < math.inf

    def repeats(self) -> tuple[Floats, Floats]:
        """For each of the noise's estimates: the squares about the settings' own means, in units of
        the problem's noise, and their degrees of freedom.
        """
        groups, (squares, dfs) = self.problem.noise.groups, self._pure
        groups = np.zeros(len(dfs), np.int64) if groups is None else groups
        unit = (self._linear.noise_unit / self.problem.noise_unit) ** 2
        return np.bincount(groups, squares) * unit, np.bincount(groups, dfs).round(9)

    @property
    def noise_ratio(self) -> float:
        """The sd that they show, over the stated one."""
        return self._residuals(self.is_wide).total.ratio

    def variance_ratios(self, *, departures: bool) -> Floats:
        """Each arm's variance over the common one, and at least 1. A stated noise is left as it
        is unless the runs refute it.
        """
        noise, ratios = self.problem.noise, np.ones(self.problem.n_arms)
        is_pooled = self._stated_df < math.inf and noise.groups is None
        if self.noise_faults or (is_pooled and (noise.family or not noise.is_upper_bound)):
            seen = (
                self._residuals(departures).total.ratio ** 2 / self._scale(departures=departures)[0]
            )
            ratios = np.maximum(self._spreads(departures).ratios() * seen, 1)
        if self._counts_events and (dispersion := self._dispersion(departures)) > 1:
            # Counts that are overdispersed are more so where they are large.
            typical = np.average(self._fitted, weights=self._residuals(departures).dfs + 1e-9)
            trend = (1 + (dispersion - 1) * self._fitted / typical) / dispersion
            ratios = np.maximum(ratios, trend)
        return ratios * self._tails[1] if "heavy" in self.noise_faults else ratios

    @cached_property
    def narrow(self) -> WideEstimates:
        """Under the formula, with whatever the noise has shown."""
        scale, df = self._scale(departures=False)
        return self._kriged(scale * self.variance_ratios(departures=False), df, None)

    @property
    def sizes(self) -> Sizes:
        """Those of the departures, in the outcome's units or on its link."""
        return self._first_fit[0].in_unit(1 / self._entries.sd)

    @property
    def departure_sd(self) -> float:
        """How far a typical setting's mean is from the formula, in the same units."""
        return typical_size(self.sizes, self._features, self._factors, self._some(_TESTED))

    def common_variance(self) -> tuple[float, float]:
        """That of one run over the stated one, and its degrees of freedom."""
        is_any = isinstance(self.problem.misfit, AnyMeans)
        if self.is_wide and not is_any:
            return self._first_fit[1:]
        return self._scale(departures=is_any)

    def with_ratios(self, noise: Noise) -> Noise:
        """A noise of that variance, raised at the arms that scatter more."""
        ratios = self.variance_ratios(departures=self.is_wide)
        if isinstance(noise, Rates):
            return replace(noise, dispersion=noise.dispersion * float(ratios.max()))
        if type(noise) not in (Known, Estimated) or noise.sd is None:
            return noise
        return replace(noise, sd=noise.sd * np.sqrt(ratios.clip(max=1e10)))  # type: ignore[type-var]

    @cached_property
    def wide(self) -> WideEstimates:
        """With departures too or, for any means, from each setting's own runs."""
        if not self.can_depart:
            return self.narrow
        ratios = self.variance_ratios(departures=True)
        if isinstance(self.problem.misfit, AnyMeans):
            scale, df = self._scale(departures=True)
            return self._own_means(scale * ratios, df)
        (sizes, scale, df), shifts = self._first_fit, np.zeros(self.problem.n_arms)
        found = self._kriged(scale * ratios, df, sizes)
        for step in range(_RELINEARISATIONS if self._entries.glm else 0):
            arms = found.cells.arms
            moves = found.arm_means(arms) - (self._links + shifts)[arms]
            shifts[arms] += np.nan_to_num(moves).clip(-_LONGEST_STEP, _LONGEST_STEP)
            if step == _RELINEARISATIONS - 1:
                sizes, scale, df = self._fit_sizes(shifts)
            found = self._kriged(scale * ratios, df, sizes, shifts)
        if len(found.cells.arms) > len(self._some(_FITTED)) and (more := found.misfit_left) > 1.1:
            sizes = sizes.in_unit(more**-0.5)
            found = self._kriged(scale * ratios, df, sizes, shifts)  # as the rest depart more
        return found

    @cached_property
    def _first_fit(self) -> tuple[Sizes, float, float]:
        return self._fit_sizes(None)

    def _fit_sizes(self, shifts: Floats | None) -> tuple[Sizes, float, float]:
        """Without repeats, what no interaction explains counts both as noise and as departure."""
        (scale, df), ratios = self._scale(departures=True), self.variance_ratios(departures=True)
        cells = self.cells(ratios, self._some(_FITTED), shifts)
        given = None if df < _LEAST_REPEATS and not self._stated_df else scale
        sizes, noise = fitted_sizes(cells, self._features, self._factors, given, self._pilot_sizes)
        if given is not None:
            return sizes, scale, df
        least = scale if df or self._entries.glm else 0
        return sizes, max(noise, least), max(self._about_formula.total.df, df)

    @property
    def estimates(self) -> WideEstimates:
        """Those of the narrowest model that the problem's rule and these runs allow."""
        return self.wide if self.is_wide else self.narrow

    @cached_property
    def _linear(self) -> Problem:
        """With sds that are stated, unless it has a family."""
        noise = self.problem.noise
        return self.problem if noise.family else linearised(self.problem, self.runs)

    @cached_property
    def _runs(self) -> Runs:
        return replace(self.runs.with_results(), summary=None)

    @property
    def has_results(self) -> bool:
        """Whether there is anything to examine."""
        return len(self._runs.indices) > 0 or self._pilot is not None

    @cached_property
    def _entries(self) -> Regression:
        return Regression.of(self._linear, self._runs, self.nuisance, HALF_EVENT)

    @cached_property
    def _pilot(self) -> tuple[Regression, Ints] | None:
        """The entries behind a reused pilot's summary, and their arms."""
        if (runs := self.runs.behind_summary) is None or not len(runs.indices):
            return None
        terms: list[Term] = [*map(Blocks, runs.groups), *map(Covariate, runs.covariates)]
        return Regression.of(self._linear, runs, terms and [*terms, Level()]), runs.indices

    @cached_property
    def _factors(self) -> Factors:
        return factors_of(self.problem)

    @property
    def _features(self) -> Floats:
        return split_offset(self.problem, self.problem.arms)[0]

    @cached_property
    def _links(self) -> Floats:
        """Each arm's mean under the formula, in the outcome's units or on its link."""
        fit = fit_regression(self._linear, self._entries)
        return standardise(fit, self.problem.arms)[1] * self._entries.sd

    @cached_property
    def _fitted(self) -> Floats:
        family = self.problem.noise.family
        return family.rates(self._links) if family else self._links

    def cells(
        self,
        variances: Floats | None = None,
        arms: Ints | None = None,
        shifts: Floats | None = None,
    ) -> Cells:
        """For runs of these ``variances`` at some ``arms``, with a GLM's tangent ``shifts`` away."""
        entries, indices = self._entries, self._runs.indices
        if (glm := entries.glm) and shifts is not None:
            rates = glm.family.rates(glm.family.link(glm.fitted) + shifts[indices])
            glm = replace(glm, fitted=rates)
            entries = replace(entries, responses=glm.responses, weights=glm.weights)
        found = []
        for part, at in filter(None, [(entries, indices), self._pilot]):
            if variances is not None:
                effects = tuple(
                    e._replace(ratio=e.ratio * variances.min() ** 0.5) for e in part.effects
                )
                part = replace(part, weights=part.weights / variances[at], effects=effects)
            if arms is not None and not (kept := np.isin(at, arms)).all():
                part, at = part.part(kept), at[kept]
            found.append(Cells.of(part, at))
        return found[0] + found[1] if self._pilot else found[0]

    @cached_property
    def _counts(self) -> Floats:
        counts = self._runs.totals(self.problem.n_arms)[0]
        behind = self.runs.behind_summary
        return counts if behind is None else counts + behind.totals(len(counts))[0]

    def _most_run(self, count: int) -> Ints:
        draws = np.random.default_rng(0).random(len(self._counts))
        return self._first(self._counts * (1 + 1e-6 * draws), count)

    def _some(self, count: int) -> Ints:
        """A sample of the settings run. Choosing by their runs would choose by their outcomes."""
        draws = np.random.default_rng(0).random(len(self._counts))
        return self._first((self._counts > 0) * (1 + draws), count)

    def _first(self, scores: Floats, count: int) -> Ints:
        count = min(count, math.isqrt(int(_MOST_DISTANCES / 2 / len(self._factors.values))))
        return largest(scores, max(count, min(self.problem.rank + count // 2, 2 * count)))

    @cached_property
    def _pure(self) -> Residuals:
        return about_own_means(self._linear, self._entries, self._runs)

    @cached_property
    def _about_formula(self) -> Residuals:
        return about_formula(self._linear, self._entries, self._runs)

    def _residuals(self, departures: bool) -> Residuals:
        """Repeats, where there are enough, do not mistake a wrong formula for noise."""
        if not len(self._runs.indices):
            return Residuals(*np.zeros((2, self.problem.n_arms)))
        lack_of_fit_df = np.count_nonzero(self._counts) - self.problem.rank
        is_enough = departures or self._pure.total.df >= lack_of_fit_df
        is_judged = self._stated_df > 0 and (self.problem.misfit.widens or self._pure.total.df)
        return self._pure if is_enough or is_judged else self._about_formula

    def _spreads(self, departures: bool) -> Spreads:
        key = f"_spreads_{departures}"
        if key not in vars(self):
            vars(self)[key] = Spreads(self._residuals(departures), self._factors, self._fitted)
        return vars(self)[key]

    @cached_property
    def _tails(self) -> tuple[float, Floats]:
        if self.singles is None or self.problem.noise.is_upper_bound:
            return 1.0, np.ones(self.problem.n_arms)
        return heavy_tails(self.singles, self.problem.n_arms)

    @property
    def _counts_events(self) -> bool:
        return self.problem.family == "poisson"

    def _dispersion(self, departures: bool) -> float:
        return self.problem.dispersion * self._scale(departures=departures)[0]

    @property
    def _stated_df(self) -> float:
        """Those behind the stated noise: inf if it is known, and 0 if only these runs show it."""
        return float(self.problem.noise.dfs.min(initial=math.inf))

    def _larger_p(self, seen: Scatter) -> float:
        if not (self._stated_df and seen.ratio > _TOO_NOISY):
            return 1.0
        # Far beyond an estimate, the runs refute it even where its own error could explain that.
        stated = 1e9 if seen.ratio > 2 else min(self._stated_df, 1e9)
        return float(special.fdtrc(seen.df, stated, (seen.ratio / (1 + (seen.ratio > 2) / 2)) ** 2))

    def _scale(self, *, departures: bool) -> tuple[float, float]:
        """The common variance over the stated one, and its degrees of freedom."""
        return self._scale_from(self._residuals(departures).total)

    def _scale_from(self, seen: Scatter) -> tuple[float, float]:
        noise, stated = self.problem.noise, self._stated_df
        least = 1 / self.problem.dispersion if noise.family else 0.0
        if self._larger_p(seen) < max(self.level, LOOK_LEVEL) / 2:
            return seen.ratio**2, seen.df
        if stated == math.inf and not (self._counts_events and seen.df):
            return 1.0, math.inf
        if noise.is_upper_bound and not noise.family:
            return 1.0, stated
        stated = stated if stated < math.inf else 0
        if not (df := stated + seen.df):
            return 1.0, 0.0
        # Runs that are all alike are too coarse to show the noise, so the stated one stands in.
        return max((stated + seen.squares) / df, least) or 1.0, df

    @property
    def _against(self) -> Scatter:
        """The noise by which lack of fit is judged."""
        pure = self._pure.total if len(self._runs.indices) else Scatter()
        scale, df = self._scale_from(pure)
        if df == math.inf or (self.problem.family and not df):
            return Scatter(scale, math.inf)
        return Scatter(scale * df, df)

    @property
    def _pilot_sizes(self) -> Sizes | None:
        seen = self.problem.misfit.pilot_sizes
        return seen and seen.in_unit(self._entries.sd)

    def _run_variances(self, variances: Floats) -> Floats:
        return variances / run_scales(self._linear) ** 2

    def _kriged(
        self, variances: Floats, df: float, sizes: Sizes | None, shifts: Floats | None = None
    ) -> Kriged:
        if sizes:
            check_width(np.count_nonzero(self._counts), self.problem.n_targets)
        cells, each = self.cells(variances, shifts=shifts), self._run_variances(variances)
        return Kriged(self._linear, self._entries.sd, each, df, sizes, cells, self._factors)

    def _own_means(self, variances: Floats, df: float) -> OwnMeans:
        shifts, family = None, self.problem.noise.family
        if family:  # the tangent at each setting's own rate
            runs, rewards = self._runs.totals(self.problem.n_arms)
            events, runs = family.smoothed(family.sign * rewards, runs, np.array(HALF_EVENT))
            shifts = family.link(events / np.maximum(runs, 1e-9)) - self._links
        cells, each = self.cells(variances, shifts=shifts), self._run_variances(variances)
        return OwnMeans(self._linear, self._entries.sd, each, df, None, cells, self._factors)

"""Estimates under the formula plus random departures from it (universal kriging)."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from designs import Floats, Ints, squared_norms
from linbai.models.base import Estimates
from linbai.models.factor_kernel import FactorKernel
from linbai.models.rates import BlockShifts
from linbai.models.wider.cells import Cells
from theory import Problem, standard_features
from theory.factors import AVERAGED, Factors
from theory.members import Members
from theory.misfit import Sizes
from theory.problem import members_of, rate_rows

MAX_SETTINGS_RUN = 5000
MAX_ENTRIES = 40_000_000  # settings run × targets
MAX_MEMBERS = 10_000  # listed settings behind averages, every pair of which is needed

_VAGUE = 1e8  # the variance of a mean that no run measures, over the largest of one that is
_SECANT = 2.0  # standard errors, over which a rate's slope along the link is taken


class TooWideError(ValueError):
    """The wider model is past its size limit, so no confidence can be stated."""


def check_width(run: int, problem: Problem) -> None:
    """Refuse so many different settings ``run``, if they are past the size limit."""
    n_targets = len(rate_rows(problem))
    if members_of(problem) and n_targets > MAX_MEMBERS:
        raise TooWideError(
            f"The data refute the formula, and the choice averages over {n_targets:,} settings, "
            f"past the size limit of {MAX_MEMBERS:,} for a wider model. So no confidence can be "
            "stated. Enlarge the formula, or average over fewer levels."
        )
    if run > MAX_SETTINGS_RUN or run * n_targets > MAX_ENTRIES:
        raise TooWideError(
            f"The data refute the formula, and {run:,} settings run among {n_targets:,} are past "
            f"the size limit for a wider model: {MAX_SETTINGS_RUN:,} settings run, and "
            f"{MAX_ENTRIES:,} for their product with the targets. So no confidence can be stated. "
            "Enlarge the formula, choose among fewer settings, or give misfit='any' (--misfit any)."
        )


class Marginals(NamedTuple):
    """Some settings' means and variances, as rewards."""

    means: Floats
    variances: Floats


@dataclass(frozen=True, eq=False)
class WideEstimates(Estimates):
    """Jointly normal errors in the means of a problem's targets and arms.

    Attributes
    ----------
    run_variances : ndarray
        That of one run at each arm, in units of the noise or, with a family, as its dispersion.
    sizes : Sizes or None
        The departures allowed for, in units of the noise.
    cells : Cells
        The runs, weighed so that their errors have a variance of 1.
    blocks : BlockShifts
        With a family, those of a table, over which its rates are averaged.
    """

    problem: Problem
    unit: float
    run_variances: Floats
    df: float
    sizes: Sizes | None
    cells: Cells
    factors: Factors
    blocks: BlockShifts = field(default_factory=BlockShifts)

    @abstractmethod
    def _at_targets(self) -> Marginals:
        """In units of the noise, and on any link."""

    @abstractmethod
    def _covariance(self, targets: Ints, others: Ints | slice) -> Floats:
        """Between targets, likewise."""

    @abstractmethod
    def _joint(self, targets: Ints, arms: Ints) -> tuple[Floats, Floats]:
        """The arms' means, and the covariance of the targets followed by the arms."""

    @abstractmethod
    def arm_means(self, arms: Ints) -> Floats:
        """In the outcome's units, or on its link; NaN where no run measures one."""

    @property
    @abstractmethod
    def unknown(self) -> np.ndarray:
        """The targets that no run measures. Their variances are finite, but vast."""

    @property
    def target_arms(self) -> Ints | None:
        """The arm that measures each target directly, or None if some target has none."""
        return self.factors.target_arms

    def variances_of_a_run(self) -> Floats:
        """At each target, as a reward, where the targets are arms."""
        variances = self.run_variances[self.target_arms] * self._slopes**2
        if family := self.problem.noise.family:
            return variances / family.variance(family.sign * self.marginals.means).clip(1e-9)
        return variances

    @cached_property
    def marginals(self) -> Marginals:
        """Those of the targets."""
        means, variances = self._at_targets()
        return Marginals(self._rewards(means), variances * self._slopes**2)

    def arm_rewards(self) -> Floats:
        """Each arm's mean; NaN where no run measures it."""
        means, family = self.arm_means(np.arange(self.problem.n_arms)), self.problem.noise.family
        return family.sign * self.blocks.rates(family, means)[0] if family else means

    def _rewards(self, means: Floats) -> Floats:
        family = self.problem.noise.family
        return family.sign * family.rates(means * self.unit) if family else means * self.unit

    @cached_property
    def _slopes(self) -> Floats:
        """What takes each target's error to the reward's units."""
        means, variances = self._at_targets()
        if (family := self.problem.noise.family) is None:
            return np.full(len(means), self.unit)
        links, reach = means * self.unit, np.clip(_SECANT * np.sqrt(variances) * self.unit, 1e-4, 5)
        rates = [family.rates(links + step * reach) for step in (-1, 0, 1)]
        steepest = np.maximum(rates[2] - rates[1], rates[1] - rates[0])
        return family.sign * self.unit * steepest / reach

    def covariance(self, targets: Ints, others: Ints | slice = slice(None)) -> Floats:
        """Between some targets and others."""
        slopes = self._slopes
        return self._covariance(targets, others) * slopes[targets, None] * slopes[others]

    def with_arms(self, targets: Ints, arms: Ints) -> Floats:
        """The covariance of the targets and then the arms. Each arm is in units of its own run."""
        means, joint = self._joint(targets, arms)
        variances = self.run_variances[arms]
        if family := self.problem.noise.family:
            variances = variances / family.variance(family.rates(means * self.unit)).clip(1e-9)
        scales = np.r_[self._slopes[targets], 1 / np.sqrt(variances)]
        return joint * scales * scales[:, None]

    def lead_errors(self, targets: Ints, others: Ints | slice = slice(None)) -> Floats:
        """The standard errors of some targets' leads over others."""
        variances = self.marginals.variances
        sums = variances[targets, None] + variances[others]
        errors = np.sqrt(np.maximum(sums - 2 * self.covariance(targets, others), 1e-15 * sums))
        return np.where(targets[:, None] == np.arange(len(variances))[others], 0, errors)

    def targets(self) -> tuple[Floats, Floats]:
        means, variances = self.marginals
        errors = np.where(self.unknown, np.inf, np.sqrt(variances))
        return np.where(self.unknown, np.nan, means), errors

    def comparable(self, *, relative: bool) -> Floats:
        is_all_adrift = relative and self.unknown.all()
        return self.marginals.means if is_all_adrift else self.targets()[0]

    def leads(self, leader: int, rivals: Ints) -> tuple[Floats, Floats]:
        means = self.comparable(relative=True)
        return means[leader] - means[rivals], self.lead_errors(np.array([leader]), rivals)[0]


class _Side(NamedTuple):
    """Some settings. Their covariance is the prior's, less explained², plus spanned²."""

    levels: Ints
    means: Floats
    explained: Floats
    spanned: Floats
    unknown: np.ndarray

    def part(self, kept: Ints | slice) -> "_Side":
        columns: list[Any] = [column[kept] for column in self]
        return _Side(*columns)


@dataclass(frozen=True, eq=False)
class Kriged(WideEstimates):
    """Without ``sizes`` it is weighted least squares."""

    @property
    def unknown(self) -> np.ndarray:
        return self._targets.unknown

    @cached_property
    def misfit_left(self) -> float:
        """The residuals' mean square under this model, which should be about 1."""
        _, _, scores, _, solver, blind = self._solved
        df = len(scores) - (solver.shape[1] - blind.shape[1])
        return float(scores @ scores) / df if df else 1.0

    def arm_means(self, arms: Ints) -> Floats:
        side = self._arms(arms)
        return np.where(side.unknown, np.nan, side.means * self.unit)

    def _at_targets(self) -> Marginals:
        return self._target_marginals

    @cached_property
    def _target_marginals(self) -> Marginals:
        side, family = self._targets, self.problem.noise.family
        if family and not self.factors.members:
            rates = self.blocks.rates(family, side.means * self.unit)[0]
            side = side._replace(means=family.link(rates) / self.unit)
        before = self._kernel.variances(self._prior, side.levels)
        left = np.maximum(before - squared_norms(side.explained), 1e-14 * before)
        return Marginals(side.means, left + squared_norms(side.spanned))

    def _covariance(self, targets: Ints, others: Ints | slice) -> Floats:
        return self._between(self._targets.part(targets), self._targets.part(others))

    def _joint(self, targets: Ints, arms: Ints) -> tuple[Floats, Floats]:
        own, runs = self._targets.part(targets), self._arms(arms)
        across = self._between(own, runs)
        joint = np.block([[self._between(own, own), across], [across.T, self._between(runs, runs)]])
        return runs.means, joint

    def _between(self, rows: _Side, columns: _Side) -> Floats:
        shared = rows.spanned @ columns.spanned.T - rows.explained @ columns.explained.T
        return self._prior(rows.levels, columns.levels) + shared

    @cached_property
    def _kernel(self) -> FactorKernel:
        return FactorKernel(self.factors)

    @cached_property
    def _averaged_rates(self) -> tuple[Members, Floats] | None:
        """The members, weighed by how far each one's link moves that of its target's average rate;
        and those links.
        """
        if not ((members := self.factors.members) and (family := self.problem.noise.family)):
            return None
        side = self._side(standard_features(self.problem).convert(members.rows), members.levels)
        rates, slopes = self.blocks.rates(family, side.means * self.unit)
        means = members.mean(rates)
        weights = members.weights * slopes.sum(axis=1) / family.variance(means)[members.owners]
        return replace(members, weights=weights), family.link(means)

    def _prior(self, rows: Ints, columns: Ints) -> Floats:
        if not (self.sizes and len(rows) and len(columns)):
            return np.zeros((len(rows), len(columns)))
        kernel, (shared, own, weights) = self._kernel, self.sizes
        if AVERAGED in rows[0]:
            if self._averaged_rates:
                kernel = FactorKernel(replace(self.factors, members=self._averaged_rates[0]))
            alike = kernel.correlation(np.array([weights]), rows, columns)[0]
            return shared * alike + own * kernel.overlap(rows, columns)
        found = kernel.by_tables(np.array(weights), rows, columns)
        found *= shared
        both = np.unique(np.r_[rows, columns], axis=0, return_inverse=True)[1].ravel()
        found[np.nonzero(both[: len(rows), None] == both[len(rows) :])] += own
        return found

    @cached_property
    def _solved(self) -> tuple[Floats | None, Floats, Floats, Floats, Floats, Floats]:
        """The scores' Cholesky factor; the features and the residuals after it; θ; a root of θ's
        covariance; and the directions that no run measures.
        """
        cells, lower = self.cells, None
        columns = np.c_[cells.times(standard_features(self.problem).arms[cells.arms]), cells.scores]
        if self.sizes:
            levels = self.factors.arms[cells.arms]
            total = self._prior(levels, levels)
            if cells.is_diagonal:  # in place, as it may be large
                total *= cells.root
                total *= cells.root[:, None]
            else:
                total = cells.around(total)
            np.einsum("ii->i", total)[:] += 1 + 1e-12 * total.diagonal()
            lower = cholesky(total.T, lower=True, overwrite_a=True, check_finite=False)
            columns = solve_triangular(lower, columns, lower=True, check_finite=False)
        features, scores = columns[:, :-1], columns[:, -1]
        short = max(features.shape[1] - len(features), 0)
        left, sizes, right = np.linalg.svd(np.pad(features, [(0, short), (0, 0)]), False)
        is_seen = sizes > 1e-9 * sizes[0]
        theta = right[is_seen].T @ (scores @ left[: len(scores), is_seen] / sizes[is_seen])
        vague = sizes[is_seen].min(initial=1) / _VAGUE**0.5
        solver = right.T / np.where(is_seen, sizes, vague)
        return lower, features, scores - features @ theta, theta, solver, right[~is_seen].T

    @cached_property
    def _targets(self) -> _Side:
        features = standard_features(self.problem)
        if not self._averaged_rates:
            return self._side(features.rows(relative=False), self.factors.targets)
        members, links = self._averaged_rates
        side = self._side(features.convert(members.mean(members.rows)), self.factors.targets)
        return side._replace(means=links / self.unit)

    def _arms(self, arms: Ints) -> _Side:
        if not self.problem.has_separate_targets and "_targets" in vars(self):
            return self._targets.part(arms)
        return self._side(standard_features(self.problem).arms[arms], self.factors.arms[arms])

    def _side(self, rows: Floats, levels: Ints) -> _Side:
        lower, features, residuals, theta, solver, blind = self._solved
        unknown = squared_norms(rows @ blind) > 1e-12 * squared_norms(rows)
        if lower is None:
            return _Side(levels, rows @ theta, rows[:, :0], rows @ solver, unknown)
        explained = self._prior(levels, self.factors.arms[self.cells.arms]).T
        if self.cells.is_diagonal:
            explained *= self.cells.root[:, None]  # in place, as it may be large
        else:
            explained = self.cells.times(explained)
        explained = solve_triangular(
            lower, explained, lower=True, overwrite_b=True, check_finite=False
        ).T
        spanned = (rows - explained @ features) @ solver
        return _Side(levels, rows @ theta + explained @ residuals, explained, spanned, unknown)


@dataclass(frozen=True, eq=False)
class OwnMeans(WideEstimates):
    """Each target is an arm, and is estimated by its own runs alone, which share no effects."""

    @cached_property
    def _arms(self) -> Marginals:
        cells, means = self.cells, np.zeros(self.problem.n_arms)
        means[cells.arms] = cells.scores / cells.root
        variances = np.full(len(means), _VAGUE / cells.weights.min(initial=1))
        variances[cells.arms] = 1 / cells.weights
        return Marginals(means, variances)

    @property
    def _own(self) -> Ints:
        assert self.target_arms is not None
        return self.target_arms

    @property
    def unknown(self) -> np.ndarray:
        return ~np.isin(self._own, self.cells.arms)

    def arm_means(self, arms: Ints) -> Floats:
        return np.where(np.isin(arms, self.cells.arms), self._arms.means[arms] * self.unit, np.nan)

    def _at_targets(self) -> Marginals:
        return Marginals(*(part[self._own] for part in self._arms))

    def _covariance(self, targets: Ints, others: Ints | slice) -> Floats:
        return self._among(self._own[targets], self._own[others])

    def _joint(self, targets: Ints, arms: Ints) -> tuple[Floats, Floats]:
        both = np.r_[self._own[targets], arms]
        return self._arms.means[arms], self._among(both, both)

    def _among(self, arms: Ints, others: Ints) -> Floats:
        return (arms[:, None] == others) * self._arms.variances[arms, None]

"""What is left of grouped runs once the fixed effects are fitted. See docs/groups.md.

With covariance V and fixed columns X, all of REML rests on P = V⁻¹ − V⁻¹X(XᵀV⁻¹X)⁻¹XᵀV⁻¹. It is
kept as a sparse matrix less U·Uᵀ, and is never formed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from designs import Floats, Ints, orthonormal_columns
from linbai.models.clusters import Clusters, dense, membership
from linbai.models.regression import Regression
from linbai.models.runs import Runs

_MOST_DENSE = 2_000_000  # entries of ZᵀPZ; past it, only its norm is found
_NOTHING_LEFT = 1e-11  # of what a term would measure if nothing else were fitted
_LEAST_DF = 0.5


@dataclass(frozen=True, eq=False)
class GroupedRuns:
    """A regression in which each entry is multiplied by its ``root`` weight.

    The ``fixed`` columns are orthonormal, and ``responses`` are the residuals from them in units of
    ``scale``, their root mean square.
    """

    root: Floats
    fixed: Floats
    responses: Floats
    scale: float
    groupings: Mapping[str, Ints]
    slopes: Mapping[str, Floats]

    @classmethod
    def of(cls, entries: Regression, runs: Runs, names: Sequence[str]) -> Self:
        """With these of the runs' terms. The entries' free effects count as fixed columns."""
        root = np.sqrt(entries.weights)
        fixed = np.hstack([entries.rows, entries.nuisance]) * root[:, None]
        if fixed.shape[1]:
            fixed = np.linalg.qr(orthonormal_columns(fixed))[0]
        left = whole = entries.responses * root
        for _ in range(2):  # the second pass takes out what rounding left of a large constant
            left = left - fixed @ (left @ fixed)
        scale = float(np.linalg.norm(left)) / max(len(left) - fixed.shape[1], 1) ** 0.5
        scale *= scale > 1e-13 * np.abs(whole).max(initial=0)
        return cls(root, fixed, left / (scale or 1), scale, {}, runs.slopes).grouped_by(
            {name: runs.random[name] for name in names}
        )

    def grouped_by(self, groupings: Mapping[str, Ints]) -> Self:
        """The same runs, with these random terms in place of any others."""
        numbered = {name: np.unique(own, return_inverse=True)[1] for name, own in groupings.items()}
        return replace(self, groupings=numbered)

    @property
    def df(self) -> int:
        """Those that the fixed effects leave."""
        return len(self.root) - self.fixed.shape[1]

    @cached_property
    def values(self) -> list[Floats]:
        """For each random term, every entry's one loading."""
        return [self.root * self.slopes.get(name, 1) for name in self.groupings]

    @cached_property
    def loadings(self) -> list[Any]:
        """Z for each random term."""
        return list(map(membership, self.groupings.values(), self.values))

    @cached_property
    def clusters(self) -> Clusters:
        """The sparsity of their covariance."""
        return Clusters.of(list(self.groupings.values()), len(self.root), self.fixed.shape[1])


class TermTest(NamedTuple):
    """An F statistic for one more term, against the noise of the stratum in which it lies."""

    F: float
    df: float
    df_resid: float

    @property
    def p_value(self) -> float:
        """It is exact in a balanced design."""
        return float(special.fdtrc(self.df, self.df_resid, self.F))


class _Seen(NamedTuple):
    """Some loadings Z, with the two parts of P applied to them."""

    loadings: Any
    solved: Any
    shared: Floats

    @property
    def trace(self) -> float:
        """That of ZᵀPZ."""
        return float((self.loadings * self.solved).sum() - np.vdot(self.shared, self.shared))


class Projection:
    """P where the terms' variances are these ``ratios`` of a residual variance of 1.

    Arrays over the variance components have the terms in order, and then the residual.
    """

    def __init__(self, runs: GroupedRuns, ratios: Floats) -> None:
        self.runs, self.ratios, clusters = runs, ratios, runs.clusters
        self._inverse, self.log_determinant = clusters.inverse(ratios, runs.values)
        wide = [dense(runs.loadings[at]) * ratios[at] ** 0.5 for at in clusters.wide if ratios[at]]
        columns = np.hstack([runs.fixed, *wide])
        self._shared = self._inverse @ columns
        if columns.shape[1]:
            is_random = np.arange(columns.shape[1]) >= runs.fixed.shape[1]
            lower = np.linalg.cholesky(columns.T @ self._shared + np.diag(is_random))
            self.log_determinant += 2 * float(np.log(lower.diagonal()).sum())
            self._shared = solve_triangular(lower, self._shared.T, lower=True).T.copy()
        self.residuals = self(runs.responses)
        self.squares = float(runs.responses @ self.residuals)

    def __call__(self, columns: Floats) -> Floats:
        """P times these."""
        return self._inverse @ columns - self._shared @ (self._shared.T @ columns)

    @cached_property
    def traces(self) -> Floats:
        """For each component, that of PZZᵀ."""
        own = np.array([term.trace for term in self._terms])
        return np.r_[own, self.runs.df - self.ratios @ own]

    @cached_property
    def products(self) -> Floats:
        """For each two components, the trace of their PZZᵀ's product: twice their information."""
        count = len(self._terms)
        found = np.zeros((count + 1, count + 1))
        for first, second in zip(*np.triu_indices(count), strict=True):
            own = _squared_norm(self._terms[first], self._terms[second])
            found[first, second] = found[second, first] = own
        # The residual's follow from PVP = P.
        found[-1, :-1] = found[:-1, -1] = self.traces[:-1] - self.ratios @ found[:-1, :-1]
        found[-1, -1] = self.traces[-1] - self.ratios @ found[:-1, -1]
        return found

    @cached_property
    def explained(self) -> Floats:
        """Over (entry, component): ZZᵀPy."""
        parts = (own @ (own.T @ self.residuals) for own in self.runs.loadings)
        return np.column_stack([*parts, self.residuals])

    def is_left(self, at: int) -> bool:
        """Whether the fixed effects leave anything of this term."""
        return bool(self.traces[at] > _NOTHING_LEFT * (self.runs.root @ self.runs.root))

    def test(self, labels: Ints, values: Floats | float = 1.0) -> TermTest | None:
        """The score test of a further term, at a REML fit. None if it cannot be told from the rest.

        Each entry has its ``values`` in the column of its label. The statistic is a share of a sum
        of squares, and is taken as Beta with the same mean and variance.
        """
        new = self._seen(membership(labels, self.runs.root * values))
        if (trace := new.trace) <= _NOTHING_LEFT * (new.loadings * new.solved).sum():
            return None
        square, active = _squared_norm(new, new), np.r_[self.ratios > 0, True]
        beside = np.array([_squared_norm(new, term) for term in self._terms])
        beside = np.r_[beside, trace - self.ratios @ beside][active]
        stratum = trace**2 / (beside @ scaled_solve(self.products[np.ix_(active, active)], beside))
        if square <= 0 or stratum - (df := trace**2 / square) < _LEAST_DF:
            return None
        seen = np.sum((new.loadings.T @ self.residuals) ** 2) * self.runs.df / self.squares
        share = min(seen * trace / square / stratum, 1 - 1e-15)
        return TermTest(share / df / (1 - share) * (stratum - df), df, stratum - df)

    @cached_property
    def _terms(self) -> list[_Seen]:
        return list(map(self._seen, self.runs.loadings))

    def _seen(self, loadings: Any) -> _Seen:
        return _Seen(loadings, self._inverse @ loadings, loadings.T @ self._shared)


def scaled_solve(matrix: Floats, right: Floats | Sequence[float]) -> Floats:
    """For a positive definite matrix whose diagonal may span many orders of magnitude."""
    scale = matrix.diagonal() ** -0.5
    return np.linalg.pinv(matrix * scale * scale[:, None]) * scale * scale[:, None] @ right


def _squared_norm(first: _Seen, second: _Seen) -> float:
    """That of Z₁ᵀPZ₂."""
    between = first.loadings.T @ second.solved
    if between.shape[0] * between.shape[1] <= _MOST_DENSE:
        return float(np.sum((dense(between) - first.shared @ second.shared.T) ** 2))
    grams = [own.shared.T @ own.shared for own in (first, second)]
    cross = np.vdot(between @ second.shared, first.shared)
    return float((between * between).sum() - 2 * cross + np.vdot(*grams))

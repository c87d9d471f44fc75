"""Variance components by restricted maximum likelihood."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
from scipy import special

from designs import Floats
from linbai.models.mixed.projection import GroupedRuns, Projection, scaled_solve

_MOST_STEPS, _SCORING_STEPS, _MOST_HALVINGS = 100, 3, 30
_CONVERGED, _NEAR_ENOUGH = 1e-11, 1e-5  # squared steps, in standard errors
_LEAST_RESIDUAL = 1e-9  # of the variance about the fixed effects
_STEEPEST_FALL = 30  # of the residual variance in one step, which an early step may overshoot
_DISTINCT = 1e-7  # the share of a term's information that the others must leave
_WELL_KNOWN = 10  # degrees of freedom, from which a variance that is estimated as 0 counts as 0
_LEAST_DF = 0.5


class NotConvergedError(ValueError):
    """REML found no maximum."""


@dataclass(frozen=True, eq=False)
class Components:
    """The variance of each named term and then of the residual, for an entry of weight 1.

    Attributes
    ----------
    information : ndarray
        Fisher's, for the variances in units of the residual one.
    dfs : ndarray
        About how many degrees of freedom each term has.
    is_degenerate : bool
        The terms leave no residual at all.
    """

    names: tuple[str, ...]
    variances: Floats
    information: Floats
    dfs: Floats
    is_degenerate: bool = False

    @property
    def ratios(self) -> Floats:
        """Each variance over the residual one, which is last."""
        return self.variances / self.variances[-1]

    @cached_property
    def covariance(self) -> Floats:
        """That of the estimates, in units of the residual variance.

        An estimate of 0 on few degrees of freedom may well be wrong, so it keeps its error.
        """
        kept = np.flatnonzero((self.variances > 0) | (self.dfs < _WELL_KNOWN))
        found = np.zeros_like(self.information)
        found[np.ix_(kept, kept)] = scaled_solve(
            self.information[np.ix_(kept, kept)], np.eye(len(kept))
        )
        return found

    def df_of(self, weights: Floats) -> float:
        """Satterthwaite's degrees of freedom for a weighted sum of the variances."""
        error = float(weights @ self.covariance @ weights)
        return max(2 * float(weights @ self.ratios) ** 2 / error, 1.0)

    @property
    def residual_df(self) -> float:
        """Those of the residual variance."""
        return self.df_of(np.eye(len(self.variances))[-1])

    def with_residual(self, variance: float) -> Self:
        """With a residual variance that is known to be at least this."""
        if (factor := variance / self.variances[-1]) <= 1:
            return self
        variances = np.r_[self.variances[:-1], variance]
        return replace(self, variances=variances, information=self.information * factor**2)

    def saved(self) -> dict[str, Any]:
        """What `restored` takes, once its arrays are lists."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        """From a journal."""
        typed: dict[str, Any] = {"names": tuple(saved["names"])}
        typed |= {name: np.array(saved[name]) for name in ("variances", "information", "dfs")}
        return cls(**saved | typed)

    def plausible(self, count: int, rng: np.random.Generator) -> Floats:
        """Over (draw, component): true variances that could have given these estimates.

        The information splits into independent strata, whose estimates are each a scaled χ².
        """
        order = np.r_[np.argsort(self.dfs[:-1], kind="stable"), len(self.names)]
        upper = np.linalg.cholesky(self.information[np.ix_(order, order)], upper=True)
        strata = np.maximum(upper @ self.ratios[order], 0)
        dfs = np.maximum(2 * strata**2, _LEAST_DF)[:, None]
        levels = rng.permuted(np.tile((np.arange(count) + 0.5) / count, (len(order), 1)), axis=1)
        drawn = np.linalg.solve(upper, strata[:, None] * dfs / special.chdtri(dfs, levels))
        return drawn[np.argsort(order)].T.clip(0) * self.variances[-1]


def obstacles(runs: GroupedRuns) -> dict[str, str]:
    """The terms whose variances these runs cannot give, each with the reason.

    It is "one level", "every row", "fixed", or "confounded" with the noise and the earlier terms.
    """
    start, found = Projection(runs, np.zeros(len(runs.groupings))), {}
    kept = [len(runs.groupings)]
    for at, (name, labels) in enumerate(runs.groupings.items()):
        if not labels.any():
            found[name] = "one level"
        elif labels.max() + 1 == len(labels):
            found[name] = "every row"
        elif not start.is_left(at):
            found[name] = "fixed"
        else:
            beside, own = start.products[at, kept], start.products[at, at]
            shared = beside @ scaled_solve(start.products[np.ix_(kept, kept)], beside)
            if own - shared < _DISTINCT * own:
                found[name] = "confounded"
            else:
                kept.append(at)
    return found


def reml(runs: GroupedRuns, start: Components | None = None) -> tuple[Components, Projection]:
    """For terms that have no `obstacles`. It takes Fisher's steps, and then Newton's."""
    variances = np.r_[np.zeros(len(runs.groupings)), 1.0]
    if start:
        *terms, residual = start.variances / runs.scale**2
        known = dict(zip(start.names, terms, strict=True))
        variances[:] = *(known.get(n, 0) for n in runs.groupings), max(residual, _LEAST_RESIDUAL)
    fit = Projection(runs, variances[:-1] / variances[-1])
    for step in range(_MOST_STEPS):
        least = np.r_[0 * fit.ratios, max(_LEAST_RESIDUAL, variances[-1] / _STEEPEST_FALL)]
        move, size = _step(fit, variances, least, is_newtons=step >= _SCORING_STEPS)
        better = None if size < _CONVERGED else _searched(fit, variances, move, least)
        if better is None:
            if size < _NEAR_ENOUGH or variances[-1] < 100 * _LEAST_RESIDUAL:
                return _components(fit, variances), fit
            break
        fit, variances = better
    raise NotConvergedError(
        f"The REML fit of {', '.join(runs.groupings)} does not converge: these runs can hardly "
        "tell the terms from each other or from the noise. Leave one out, or add replicates."
    )


def _step(
    fit: Projection, variances: Floats, least: Floats, *, is_newtons: bool
) -> tuple[Floats, float]:
    """The move that is best for a quadratic model within the bounds, and its squared length."""
    unit = variances[-1]
    slopes, curvature = fit.residuals @ fit.explained / unit - fit.traces, fit.products
    scale = curvature.diagonal().clip(1e-300) ** -0.5
    if is_newtons:
        observed = 2 * fit.explained.T @ fit(fit.explained) / unit - curvature
        if np.linalg.eigvalsh(observed * scale * scale[:, None])[0] > _DISTINCT:
            curvature = observed
    upper = np.linalg.cholesky(
        curvature * scale * scale[:, None] + 1e-12 * np.eye(len(scale)), upper=True
    )
    room = (variances - least) / unit / scale
    moved = (
        scipy.optimize.nnls(upper, upper @ room + np.linalg.solve(upper.T, slopes * scale))[0]
        - room
    )
    return moved * scale * unit, float(np.sum((upper @ moved) ** 2))


def _searched(
    fit: Projection, variances: Floats, move: Floats, least: Floats
) -> tuple[Projection, Floats] | None:
    """The longest of the move's halves that raises the likelihood, if any does."""
    for halvings in range(_MOST_HALVINGS):
        tried = variances + move / 2**halvings
        tried = np.where(tried - least > 1e-12 * variances, tried, least)
        other = Projection(fit.runs, tried[:-1] / tried[-1])
        if _deviance(other, tried[-1]) < _deviance(fit, variances[-1]):
            return other, tried
        if np.abs(move / 2**halvings).max() < 1e-7 * variances[-1]:
            break
    return None


def _deviance(fit: Projection, residual: float) -> float:
    return fit.log_determinant + fit.runs.df * math.log(residual) + fit.squares / residual


def _components(fit: Projection, variances: Floats) -> Components:
    return Components(
        tuple(fit.runs.groupings),
        variances * fit.runs.scale**2,
        fit.products / 2,
        fit.traces**2 / fit.products.diagonal(),
        bool(variances[-1] < 100 * _LEAST_RESIDUAL),
    )

"""The one estimate of θ, which knows what it cannot estimate."""

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designs import Floats, Information, Ints, as_matrix, as_vector, numerics, squared_norms
from linbai.models.regression import Regression, pooled
from linbai.models.runs import Runs
from linbai.models.terms import Term
from linbai.protocol import Observation
from linbai.protocol.memo import memoised
from theory import Problem

_ROUNDING = 64 * sys.float_info.epsilon  # what a fit can lose, before its conditioning is counted
_WIDEST_TIE = 1e-3  # standard errors; however ill-conditioned the fit, a larger lead is real
_OFFSET_ROUNDING = 1e-12  # of a GLM's fitted rate


class Estimate(NamedTuple):
    """What `Fit.estimate` returns, with an entry per row. An unestimable row has NaN and inf."""

    mean: Floats
    standard_error: Floats
    estimable: NDArray[np.bool_]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` returns: least squares on the runs made, which may cover only part of θ.

    Results are in the reward's units. Estimates that differ by rounding error alone are returned
    exactly equal, so that ``context.argmax`` breaks their tie fairly.
    """

    _information: Information
    _scores: Floats  # θ/σ in the coordinates where its error is N(0, I)
    _noise_sd: float
    _has_offset: bool = False  # rows have one more column, which is added to their estimates

    @property
    def rank(self) -> int:
        """How many independent linear functions of θ the data can estimate."""
        return self._information.rank

    @property
    def theta(self) -> Floats:
        """A least-squares θ. Short of full rank it is one of many, so prefer `estimate`."""
        return self._information.covariance_root() @ self._scores * self._noise_sd

    @numerics()
    def estimate(self, rows: ArrayLike) -> Estimate:
        """For each row y, such as a target or a difference of two, what the data say of y·θ.

        Returns
        -------
        Estimate
            Arrays ``mean``, ``standard_error`` and ``estimable``. The standard errors take the
            problem's noise sd as known, and make no allowance for adaptive sampling.
        """
        matrix = as_matrix(
            "rows", np.atleast_2d(rows), columns=self._information.dim + self._has_offset
        )
        estimable = covers(self, matrix)
        mean, error = np.full(len(matrix), np.nan), np.full(len(matrix), np.inf)
        points = standardise(self, rows := matrix[estimable])[0]
        mean[estimable] = _with_ties(self, points, rows) * self._noise_sd
        error[estimable] = np.sqrt(squared_norms(points)) * self._noise_sd
        return Estimate(mean, error, estimable)

    def __repr__(self) -> str:
        return f"<Fit: rank {self.rank} of {self._information.dim} features>"


@numerics()
def fit(problem: Problem, observations: Observation | Iterable[Observation]) -> Fit:
    """Fit the linear model to what an algorithm has observed.

    Parameters
    ----------
    problem : Problem
    observations : Observation or a sequence of them
        They are pooled. There may be none, and runs may have failed. Each is weighed by its arm's
        noise, and the effects of any blocks are set aside.

    Returns
    -------
    Fit
        With a family it is the GLM's, so its estimates are on the scale of the link.

    Examples
    --------
    >>> seen = Observation(np.array([0, 1]), counts=np.array([4, 4]), sums=np.array([8.0, 2.0]))
    >>> estimate = fit(Problem(np.eye(3)), seen).estimate([[1, 0, 0], [1, -1, 0], [0, 0, 1]])
    >>> estimate.mean.round(6).tolist(), estimate.estimable.tolist()
    ([2.0, 1.5, nan], [True, True, False])
    """
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must be a Problem, not a {type(problem).__name__}. An instance or a study "
            "has one as .problem."
        )
    batches = observations if isinstance(observations, Iterable) else [observations]
    return fit_runs(problem, Runs.of(*(_checked(batch, problem) for batch in batches)))


def fit_runs(
    problem: Problem,
    runs: Observation,
    nuisance: Sequence[Term] = (),
    *,
    d: int | None = None,
    added: float | None = None,
    recurring: bool = False,
) -> Fit:
    """`fit` without its checks: generalised least squares, or a GLM, under every term.

    ``nuisance`` has the terms that these runs alone have, and ``d`` keeps only the first features.
    ``added`` is as for `fit_rates`. A ``recurring`` batch is one that other trials will pull too,
    so its algebra is remembered.
    """
    runs = pooled(problem, Runs.of(runs), nuisance)
    return fit_regression(problem, Regression.of(problem, runs, nuisance, added), d, recurring)


def fit_regression(
    problem: Problem, regression: Regression, d: int | None = None, recurring: bool = False
) -> Fit:
    """`fit_runs`, for a caller that needs the regression too."""
    whole = regression.independent()
    rows, weights = whole.rows[:, :d], whole.weights
    information = (
        memoised(Information.of, rows, weights) if recurring else Information.of(rows, weights)
    )
    return solve(information, rows, weights * whole.responses, whole.sd, problem.has_offset)


def solve(
    information: Information, rows: Floats, totals: Floats, noise_sd: float, offset: bool = False
) -> Fit:
    """θ = V⁺ Σ totalsᵢ xᵢ. Every estimate is made here, whatever its weights or prior."""
    return Fit(information, information.scores(rows, totals / noise_sd), noise_sd, offset)


def about_offsets(fit: Fit) -> Fit:
    """The same errors, for rows whose estimates are their offsets alone."""
    return Fit(fit._information, 0 * fit._scores, fit._noise_sd, True)


def covers(fit: Fit, rows: Floats) -> NDArray[np.bool_]:
    """Which rows the data can estimate."""
    return fit._information.covers(_unknown_part(fit, rows))


def standardise(fit: Fit, rows: Floats) -> tuple[Floats, Floats]:
    """In units of the noise: points whose distances are standard errors, and the rows' estimates.

    Both mean nothing for a row that the fit does not cover.
    """
    points = fit._information.standardise(_unknown_part(fit, rows))
    means = points @ fit._scores
    return points, means + rows[..., -1] / fit._noise_sd if fit._has_offset else means


def residuals(fit: Fit, entries: Regression) -> Floats:
    """The responses less rows·θ. They hold any effects that the regression still has."""
    points = fit._information.standardise(entries.rows)
    return entries.responses - points @ fit._scores * fit._noise_sd


def sandwich(fit: Fit, entries: Regression, ratios: Floats) -> Floats:
    """What to multiply `standardise`'s points by, if each entry's variance is so many times that
    assumed. With ratios of at least 1, it shortens none.
    """
    points = fit._information.standardise(entries.rows)
    excess = (points.T * (entries.weights * (ratios - 1))) @ points
    return np.linalg.cholesky(np.eye(len(excess)) + excess)


def factors(fit: Fit) -> tuple[Floats, Floats]:
    """F and u, such that θ/σ is estimated by F·u with covariance F·Fᵀ."""
    return fit._information.covariance_root(), fit._scores


def tied_means(fit: Fit, rows: Floats) -> Floats:
    """The estimates of rows known to be covered, in units of the noise, with their ties exact."""
    return _with_ties(fit, fit._information.standardise(_unknown_part(fit, rows)), rows)


def comparable_means(fit: Fit, targets: Floats, *, relative: bool) -> Floats:
    """Each target's mean in units of the noise, and NaN for those that the data cannot place.

    With ``relative``, the means are up to a shared constant. Targets then count if they can all be
    compared, or else if their own means are known, or else as the largest comparable group.
    """
    rows, means = targets - targets[0] if relative else targets, np.full(len(targets), np.nan)
    if relative and not covers(fit, rows).all():
        if (anchor := _anchor(fit, targets)) < 0:
            return means
        rows = targets - targets[anchor]
    known = covers(fit, rows)
    means[known] = tied_means(fit, rows[known])
    return means


def comparable_groups(fit: Fit, targets: Floats) -> Ints:
    """A number for each target. The data can estimate the difference of two that share one."""
    blind = fit._information.blind_directions()
    if not blind.shape[1]:
        return np.zeros(len(targets), dtype=np.int64)
    # Comparable targets agree along every direction that the data miss, so they sort together.
    along = blind @ np.random.default_rng(0).normal(size=blind.shape[1])
    order = np.argsort(_unknown_part(fit, targets - targets[0]) @ along, kind="stable")
    groups = np.zeros(len(targets), dtype=np.int64)
    groups[order[1:]] = np.cumsum(~covers(fit, np.diff(targets[order], axis=0)))
    return groups


def _unknown_part(fit: Fit, rows: Floats) -> Floats:
    return rows[..., :-1] if fit._has_offset else rows


def _anchor(fit: Fit, targets: Floats) -> int:
    """A member of the group of targets to rank; −1 if no two can be compared."""
    known = covers(fit, targets)
    if _unknown_part(fit, targets[known]).any():  # one with no features is known without any data
        return int(known.argmax())
    anchor, most, left = -1, 1, np.arange(len(targets))
    while fit.rank and len(left) > most:
        group = covers(fit, targets[left] - targets[left[0]])
        if group.sum() > most:
            anchor, most = int(left[0]), int(group.sum())
        left = left[~group]
    return anchor


def _with_ties(fit: Fit, points: Floats, rows: Floats) -> Floats:
    """The rows' estimates, where neighbours within rounding error of each other get one value."""
    scores = fit._scores
    means, slack = points @ scores, 0.0
    if fit._has_offset:
        means += (known := rows[:, -1] / fit._noise_sd)
        slack = _OFFSET_ROUNDING * np.abs(known).max(initial=0)
    order = means.argsort()
    ordered = means[order]
    steps = ordered[1:] - ordered[:-1]
    if not steps.size:
        return means
    # The error in the scores moves two means apart in proportion to the distance between their
    # points. The last product adds its own, which large terms that cancel can make the greater.
    length = math.sqrt(scores @ scores)
    shared = min(_ROUNDING * fit._information.condition * length, _WIDEST_TIE)
    reach = 2 * math.sqrt(np.vdot(points, points)) * (shared + _ROUNDING * length) + slack
    near = ((steps <= reach) & (steps > 0)).nonzero()[0]
    if not near.size:
        return means
    lower, upper = points[order[near]], points[order[near + 1]]
    own = _ROUNDING / 8 * (np.abs(lower) + np.abs(upper)) @ np.abs(scores) + slack
    steps[near[steps[near] <= shared * np.sqrt(squared_norms(upper - lower)) + own]] = 0
    starts = np.r_[True, steps > 0]
    means[order] = ordered[starts][starts.cumsum() - 1]
    return means


def _checked(observation: Any, problem: Problem) -> Observation:
    n_arms, is_exposure = problem.n_arms, problem.family == "poisson"
    if not isinstance(observation, Observation):
        raise ValueError(
            "observations must be an Observation, as an algorithm is sent for each Batch, or a "
            f"list of them, not a {type(observation).__name__}."
        )
    if isinstance(observation, Runs) and observation.earlier:  # a reused pilot
        return observation
    size = np.size(observation.indices)
    indices, counts, sums = (
        as_vector(f"An observation's {name}", getattr(observation, name), size, "arm pulled")
        for name in ("indices", "counts", "sums")
    )
    if (stray := (indices < 0) | (indices >= n_arms) | (indices % 1 > 0)).any():
        raise ValueError(
            f"An observation names arm {indices[stray][0]:g}, but the arms are numbered 0 to "
            f"{n_arms - 1}."
        )
    if ((counts < 0) | ((counts % 1 > 0) & (not is_exposure))).any() or sums[counts == 0].any():
        raise ValueError(
            "An observation's counts must be whole numbers from 0 up, and an arm with a count of 0 "
            "must have a sum of 0."
        )
    blocks = observation.blocks
    if blocks is not None:
        blocks = as_vector("An observation's blocks", blocks, size, "arm pulled").astype(np.int64)
    whole = counts if is_exposure else counts.astype(np.int64)
    return Observation(indices.astype(np.int64), whole, sums, blocks=blocks)  # type: ignore[arg-type]

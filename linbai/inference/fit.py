"""The one estimate of θ, which knows what it cannot estimate."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designs import Floats, Information, Ints, as_matrix, as_vector, numerics, squared_norms
from linbai.inference.glm import link_scale_rows
from linbai.inference.pool import Pool
from linbai.inference.rows import weighted_rows
from linbai.protocol import Observation
from linbai.protocol.memo import memoised
from theory.problem import Problem

_ROUNDING = 64 * sys.float_info.epsilon  # what a fit can lose, before its conditioning is counted
_WIDEST_TIE = 1e-3  # standard errors; however ill-conditioned the fit, a larger lead is real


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
    _theta: Floats | None = None

    @property
    def rank(self) -> int:
        """How many independent linear functions of θ the data can estimate."""
        return self._information.rank

    @property
    def theta(self) -> Floats:
        """A least-squares θ. Short of full rank it is one of many, so prefer `estimate`."""
        if self._theta is not None:
            return self._theta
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
        matrix = as_matrix("rows", np.atleast_2d(rows), columns=self._information.dim)
        estimable = covers(self, matrix)
        mean, error = np.full(len(matrix), np.nan), np.full(len(matrix), np.inf)
        points = standardise(self, matrix[estimable])[0]
        mean[estimable] = _with_ties(self, points) * self._noise_sd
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
    pool = Pool(problem.n_arms, (_checked(batch, problem) for batch in batches))
    if problem.family:
        rows, weights, totals = link_scale_rows(problem, pool.observation())
        return solve(Information.of(rows, weights), rows, totals)
    return fit_batch(problem, pool.observation())


def fit_batch(
    problem: Problem, observation: Observation, d: int | None = None, *, recurring: bool = False
) -> Fit:
    """`fit` without its checks, on the first ``d`` features.

    A ``recurring`` batch is one that other trials will pull too, so its algebra is remembered.
    """
    rows, weights, totals = weighted_rows(problem, observation, d)
    information = (
        memoised(Information.of, rows, weights) if recurring else Information.of(rows, weights)
    )
    return solve(information, rows, totals, problem.noise_unit)


def fit_rows(rows: Floats, outcomes: Floats) -> Fit:
    """The fit to a table, which has an outcome per row, at a noise sd of 1.

    Its θ becomes the truth of simulations, where the last digit can decide a tie between two
    roundings. So θ is solved from the rows themselves, and seeded results stay as they are.
    """
    information = Information.of(rows, np.ones(len(rows)))
    theta = information.coefficients(rows, outcomes)
    return replace(solve(information, rows, outcomes), _theta=theta)


def solve(information: Information, rows: Floats, totals: Floats, noise_sd: float = 1.0) -> Fit:
    """θ = V⁺ Σ totalsᵢ xᵢ. Every `Fit` is made here, whatever its weights or prior."""
    return Fit(information, information.scores(rows, totals / noise_sd), noise_sd)


def covers(fit: Fit, rows: Floats) -> NDArray[np.bool_]:
    """Which rows the data can estimate."""
    return fit._information.covers(rows)


def standardise(fit: Fit, rows: Floats) -> tuple[Floats, Floats]:
    """In units of the noise: points whose distances are standard errors, and the rows' estimates.

    Both mean nothing for a row that the fit does not cover.
    """
    points = fit._information.standardise(rows)
    return points, points @ fit._scores


def factors(fit: Fit) -> tuple[Floats, Floats]:
    """F and u, such that θ/σ is estimated by F·u with covariance F·Fᵀ."""
    return fit._information.covariance_root(), fit._scores


def tied_means(fit: Fit, rows: Floats) -> Floats:
    """The estimates of rows known to be covered, in units of the noise, with their ties exact."""
    return _with_ties(fit, fit._information.standardise(rows))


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
    order = np.argsort((targets - targets[0]) @ along, kind="stable")
    groups = np.zeros(len(targets), dtype=np.int64)
    groups[order[1:]] = np.cumsum(~covers(fit, np.diff(targets[order], axis=0)))
    return groups


def _anchor(fit: Fit, targets: Floats) -> int:
    """A member of the group of targets to rank; −1 if no two can be compared."""
    known = covers(fit, targets)
    if (known & targets.any(axis=1)).any():  # a target with no features is known without any data
        return int(known.argmax())
    anchor, most, left = -1, 1, np.arange(len(targets))
    while fit.rank and len(left) > most:
        group = covers(fit, targets[left] - targets[left[0]])
        if group.sum() > most:
            anchor, most = int(left[0]), int(group.sum())
        left = left[~group]
    return anchor


def _with_ties(fit: Fit, points: Floats) -> Floats:
    """``points @ scores``, where neighbours within rounding error of each other get one value."""
    scores = fit._scores
    means = points @ scores
    order = means.argsort()
    ordered = means[order]
    steps = ordered[1:] - ordered[:-1]
    if not steps.size:
        return means
    # The error in the scores moves two means apart in proportion to the distance between their
    # points. The last product adds its own, which large terms that cancel can make the greater.
    length = math.sqrt(scores @ scores)
    shared = min(_ROUNDING * fit._information.condition * length, _WIDEST_TIE)
    reach = 2 * math.sqrt(np.vdot(points, points)) * (shared + _ROUNDING * length)
    near = ((steps <= reach) & (steps > 0)).nonzero()[0]
    if not near.size:
        return means
    lower, upper = points[order[near]], points[order[near + 1]]
    own = _ROUNDING / 8 * (np.abs(lower) + np.abs(upper)) @ np.abs(scores)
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
    size = np.size(observation.indices)
    if observation._earlier and not size:
        return observation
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
    return Observation(
        indices.astype(np.int64),
        counts if is_exposure else counts.astype(np.int64),  # type: ignore[arg-type]
        sums,
        blocks=blocks,
        _earlier=observation._earlier,
    )

"""The generalised likelihood ratio (GLR) stopping rule, for methods that look after every pull.

Everything is in standard features and in units of the noise. The proof is in docs/rivals.md.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from designs import Floats, Information, quick_inverse_root, squared_norms
from linbai.protocol import Observation
from theory.features import standard_features
from theory.problem import Problem

Threshold = Literal["usual", "log-t", "proved"]

# The proved threshold's mixing precisions, in runs under equal replication. The best is about a
# fifth of the information on a claim, so these serve from a few pulls to tens of millions. A finer
# or longer grid costs more in its union bound than it saves.
_MIXING = 4.0 ** np.arange(12)
_MANY_PULLS = 1e9  # past this, forming V would round away the directions that are seldom measured


def scaled_arms(problem: Problem) -> tuple[Floats, Floats]:
    """The arms in standard features, scaled so that each reward over its sd has unit noise; and
    those sds.
    """
    sds = np.broadcast_to(np.asarray(problem.noise_sd, dtype=float), problem.n_arms)
    return standard_features(problem).arms * (problem.noise_unit / sds)[:, None], sds


class RunningFit:
    """Least squares on all the results so far, with less overhead for each look than a `Fit`.

    Once nothing is `unmeasured`, `solve` gives ``theta``, and a ``root`` F with F·Fᵀ = V⁻¹.
    """

    def __init__(self, problem: Problem) -> None:
        self.arms, self._sds = scaled_arms(problem)
        self.counts, self._sums = np.zeros((2, problem.n_arms))
        self.pulls = 0  # that gave a result
        self.theta: Floats = np.zeros(self.arms.shape[1])
        self.root: Floats = np.eye(self.arms.shape[1])
        self._problem = problem

    def add(self, observation: Observation) -> None:
        """Take in a batch's results."""
        arms = observation.indices
        np.add.at(self.counts, arms, observation.counts)
        np.add.at(self._sums, arms, observation.sums / self._sds[arms])
        self.pulls += int(observation.counts.sum())

    def unmeasured(self) -> np.ndarray:
        """The arms whose means the results cannot estimate."""
        arms, seen = self._problem.arms, self.counts > 0
        if seen.all() or not seen.any():
            return np.flatnonzero(~seen)
        return np.flatnonzero(~Information.of(arms[seen], self.counts[seen]).covers(arms))

    def solve(self) -> None:
        """Bring the estimate up to date."""
        if self.pulls < _MANY_PULLS:
            self.root = quick_inverse_root(self.arms, self.counts)
        else:
            rows = self.arms * np.sqrt(self.counts)[:, None]
            self.root = np.linalg.inv(np.linalg.qr(rows[np.argsort(-self.counts)], mode="r"))
        # As a correction to the last estimate, so that large means cost no digits.
        residuals = self._sums - self.counts * (self.arms @ self.theta)
        self.theta = self.theta + self.root @ (residuals @ self.arms @ self.root)


class Claims(NamedTuple):
    """An answer's margins: their rows y, their estimates g, and their variances ‖y‖² in V⁻¹."""

    rows: Floats
    leads: Floats
    variances: Floats

    @classmethod
    def at(cls, fit: RunningFit, rows: Floats, offsets: Floats) -> "Claims":
        """For margins whose rows are not zero. One that the estimate denies has no lead."""
        return cls(rows, np.maximum(rows @ fit.theta + offsets, 0), squared_norms(rows @ fit.root))


@dataclass(frozen=True)
class GLRRule:
    """Stop when every claim has g²/(2‖y‖²) above a threshold β.

    "usual" is β = log((1 + log t)/δ) and "log-t" is β = log((1 + t)/δ). **Neither has a proof.**
    "proved" keeps δ however the arms were chosen, for sub-Gaussian noise and any θ.
    """

    delta: float
    threshold: Threshold

    def stops(self, fit: RunningFit, claims: Claims) -> bool:
        """Whether every claim has passed."""
        if not len(claims.rows):
            return True
        ratios = claims.leads**2 / (2 * claims.variances)
        weakest = int(ratios.argmin())
        if self.threshold != "proved":
            time = math.log(fit.pulls) if self.threshold == "usual" else fit.pulls
            return bool(ratios[weakest] > math.log1p(time) - math.log(self.delta))
        # The first two tests follow from the third, and nearly always spare its cost.
        return bool(
            ratios[weakest] > _union(self.delta)
            and ratios[weakest] > proved_levels(fit.root, claims.rows[[weakest]], self.delta)[0]
            and (ratios > proved_levels(fit.root, claims.rows, self.delta)).all()
        )


def proved_levels(root: Floats, rows: Floats, delta: float) -> Floats:
    """Each row's β: the least, over the J mixing precisions λ, of

    (1 + λ‖V⁻¹y‖²/yᵀV⁻¹y)·(log(J/δ) + ½·log det(I + V/λ)).
    """
    eigenvalues = np.linalg.svd(root, compute_uv=False) ** -2.0
    volumes = np.log1p(eigenvalues / _MIXING[:, None]).sum(axis=1) / 2
    points = rows @ root
    stretch = squared_norms(points @ root.T) / squared_norms(points)
    levels = (1 + stretch[:, None] * _MIXING) * (_union(delta) + volumes)
    return levels.min(axis=1)


def _union(delta: float) -> float:
    return math.log(len(_MIXING)) - math.log(delta)

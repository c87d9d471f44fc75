"""The model behind `find_best`: the formula, interactions of any size, and effects of items."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from designs import Floats, Ints
from linbai.models.base import Estimates, PriorModel
from linbai.models.factor_kernel import FactorKernel
from linbai.models.runs import Runs
from linbai.models.setting_scores import SettingScores
from theory import Problem, standard_features
from theory.problem import factors_of

# The share of the settings' variance that each kind of component is expected to hold.
_FORMULA, _MAIN, _JOINT, _OWN = 0.2, 0.3, 0.35, 0.15
_PRIOR_DF = 2.0  # the weight of those shares, against the data's degrees of freedom
_LEAST_SIGNAL = 0.02  # in standard units, so that an unlucky start does not end the search
_USUAL_NOISE = 0.3  # a variance in standard units, until repeats show it
_LEVEL = 10.0  # the prior variance of the overall mean
_JITTER = 1e-10
_UNRELATED = 30.0  # a weight at which two labels share nothing
_MOST_PAIRED, _MOST_APART = 4, 12  # factors whose pairs, and whose own effects, get a variance each
_STEPS = 12
_AT_ONCE = 200_000  # pairs of settings


class Components:
    """Covariances among the settings' means, each of size about 1: the formula's, each factor's,
    those of the interactions, and each setting's own.
    """

    def __init__(self, problem: Problem) -> None:
        factors = factors_of(problem)
        self._levels, self._kernel = factors.arms, FactorKernel(factors)
        rows = standard_features(problem).arms
        rows = rows - rows.mean(axis=0)
        self._rows = rows / (math.sqrt((rows**2).sum(axis=1).mean()) or 1)

        owners, count = self._kernel.owners, self._kernel.n_factors
        is_label = np.bincount(owners)[owners] == 1
        main = [(owners == at) * np.where(is_label, _UNRELATED, 1.0) for at in range(count)]
        joint = [first + second for first, second in itertools.combinations(main, 2)]
        if count > _MOST_PAIRED:  # one product then holds every order of interaction
            joint = [np.full(len(owners), 2 / count)]
        main = main if count <= _MOST_APART else []
        self._weights = np.array([*main, *joint])
        shares = [_MAIN / count] * len(main) + [_JOINT / max(len(joint), 1)] * len(joint)
        self.shares = np.array([_FORMULA, *shares, _OWN])

    def between(self, rows: Ints, columns: Ints) -> Floats:
        """Over (component, row, column)."""
        shared = self._kernel.correlation(self._weights, self._levels[rows], self._levels[columns])
        formula, own = self._rows[rows] @ self._rows[columns].T, rows[:, None] == columns
        return np.concatenate([formula[None], shared, own[None]])

    def diagonal(self) -> Floats:
        """Over (component, setting)."""
        ones = np.ones((len(self.shares) - 1, len(self._rows)))
        return np.vstack([(self._rows**2).sum(axis=1), ones])


class ScoreEstimates(Estimates):
    """The posterior of every setting's mean, at the likeliest variances of the components.

    Attributes
    ----------
    noise : float
        The variance of one score, apart from its item's effect.
    """

    df = math.inf

    def __init__(self, model: "ScoreModel", seen: SettingScores, failed: NDArray[np.bool_]) -> None:
        self.seen, self._model, self._failed = seen, model, failed

    @property
    def noise(self) -> float:
        return self._fitted[1] * self.seen.unit**2

    def targets(self) -> tuple[Floats, Floats]:
        return self._moments

    def comparable(self, *, relative: bool) -> Floats:
        return self._moments[0]

    def merits(self, *, relative: bool) -> Floats:
        return np.where(self.unplaced(relative=relative), np.nan, self._moments[0])

    def unplaced(self, *, relative: bool) -> NDArray[np.bool_]:
        """Those whose runs have all failed."""
        return self._failed & ~np.isin(np.arange(len(self._failed)), self.seen.arms)

    def leads(self, leader: int, rivals: Ints) -> tuple[Floats, Floats]:
        if not self.seen.unit:
            return np.where(rivals == leader, 0, np.nan), np.where(rivals == leader, 0, np.inf)
        means, joint = self._moments[0], self.covariance(np.r_[leader, rivals])
        variances = joint[0, 0] + joint.diagonal()[1:] - 2 * joint[0, 1:]
        return means[leader] - means[rivals], np.sqrt(np.maximum(variances, 0))

    def covariance(self, arms: Ints) -> Floats:
        """That of these settings' means."""
        explained = self._explained(arms)
        return (self._prior(arms, arms) - explained.T @ explained) * self.seen.unit**2

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        seen, count = self.seen, len(self._failed)
        if not seen.unit:
            return np.full(count, seen.centre), np.full(count, np.inf)
        sizes, _, root = self._fitted
        white, means, known = solve_triangular(root, seen.means, lower=True), [], []
        for arms in np.array_split(np.arange(count), 1 + count * len(white) // _AT_ONCE):
            means.append(white @ (explained := self._explained(arms)))
            known.append((explained**2).sum(axis=0))
        variances = _LEVEL + sizes @ self._model.components.diagonal() - np.concatenate(known)
        rewards = seen.centre + seen.unit * np.concatenate(means)
        rewards[seen.arms] += seen.beyond
        if family := self._model.problem.noise.family:
            rewards = family.sign * np.clip(family.sign * rewards, *family.possible_means)
        return rewards, seen.unit * np.sqrt(np.maximum(variances, 0))

    def _prior(self, rows: Ints, columns: Ints) -> Floats:
        parts = self._model.components.between(rows, columns)
        return _LEVEL + np.tensordot(self._fitted[0], parts, 1)

    def _explained(self, arms: Ints) -> Floats:
        return solve_triangular(self._fitted[2], self._prior(self.seen.arms, arms), lower=True)

    @cached_property
    def _fitted(self) -> tuple[Floats, float, Floats]:
        """The components' variances, the noise's, and the Cholesky factor of the means seen.

        MacKay's fixed point sets each variance to its effects' squares over their degrees of
        freedom. The prior adds a few more of both, in proportion to the variances' total.
        """
        seen, components = self.seen, self._model.components
        parts = np.concatenate([components.between(seen.arms, seen.arms), seen.errors[None]])
        flat, identity = parts.reshape(len(parts), -1), np.eye(len(seen.arms))
        shares, sizes = components.shares, np.r_[components.shares / 2, _USUAL_NOISE]
        doubt = 1 / (1 + seen.df) ** 3  # repeats soon overrule it, however small the noise is

        def root() -> Floats:
            total = _LEVEL + np.tensordot(sizes, parts, 1)
            return cho_factor(total + _JITTER * total.diagonal() * identity, lower=True)[0]

        if seen.df:
            sizes[-1] = (seen.squares + doubt * _USUAL_NOISE) / seen.df
        for _ in range(_STEPS):
            precision = cho_solve((root(), True), identity)
            pulls = precision @ seen.means
            squares = sizes**2 * np.maximum(flat @ np.outer(pulls, pulls).ravel(), 0)
            dfs = sizes * np.maximum(flat @ precision.ravel(), 0)
            expected = shares * (sizes[:-1].sum() / shares.sum() + _LEAST_SIGNAL)
            squares += np.r_[_PRIOR_DF * expected, seen.squares + doubt * _USUAL_NOISE]
            sizes = squares / (dfs + np.r_[np.full(len(shares), _PRIOR_DF), seen.df + doubt])
        return sizes[:-1], float(sizes[-1]), root()


@dataclass(frozen=True, eq=False)
class ScoreModel(PriorModel):
    """For targets that are the arms. The formula is only one part of its prior."""

    name: ClassVar[str] = "scores"
    needs_single_runs: ClassVar[bool] = True

    @cached_property
    def components(self) -> Components:
        """The parts of its prior."""
        return Components(self.problem)

    def fit(self, runs: Runs, rng: np.random.Generator | None = None) -> ScoreEstimates:
        failed = runs.failure_streaks(self.problem.n_arms) > 0
        return ScoreEstimates(self, SettingScores.of(runs), failed)

    def residuals(self, runs: Runs, rng: np.random.Generator) -> tuple[Floats, Floats]:
        found = self.fit(runs)
        fitted = found.targets()[0][runs.indices]
        if runs.items is not None:
            totals = np.bincount(runs.items, runs.means - fitted)
            fitted += (totals / (np.bincount(runs.items) + 1 / found.seen.item_ratio))[runs.items]
        return fitted, runs.means - fitted

    def as_pilot(self, runs: Runs, n_arms: int) -> Runs:
        raise ValueError("A search by find_best cannot reuse a pilot.")

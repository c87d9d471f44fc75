"""Single scores, reduced to each setting's average with the effects of shared items set aside."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from designs import Floats, Ints
from linbai.models.arm_means import tempered
from linbai.models.runs import Runs

_LOG_RATIOS = -6.0, 16.0  # of the items' variance over the noise's
_RATIO_WIDTH = 4.0  # the prior sd of that logarithm


@dataclass(frozen=True, eq=False)
class SettingScores:
    """All that the scores say of the means of the ``arms`` that have any.

    A reward is ``centre`` + ``unit`` × one of the ``means``, and the unit is 0 until two scores
    differ. ``beyond`` is as in `ArmMeans`.
    """

    arms: Ints
    means: Floats
    errors: Floats  # their covariance, over the noise's variance
    squares: float  # of the residuals, in standard units
    df: int
    centre: float
    unit: float
    beyond: Floats
    item_ratio: float = 1.0  # the variance of an item's effect, over the noise's

    @classmethod
    def of(cls, runs: Runs) -> Self:
        """From single runs. Items are random effects, whose variance is found by REML."""
        runs = runs.with_results()
        arms, which, counts = np.unique(runs.indices, return_inverse=True, return_counts=True)
        scores, df, none = runs.sums, len(which) - len(arms), np.zeros(len(arms))
        if not len(scores) or not np.ptp(scores):
            level = float(scores[0]) if len(scores) else 0.0
            return cls(arms, none, np.diag(1 / counts), 0.0, df, level, 0.0, none)

        own = np.bincount(which, scores) / counts
        # Among items of very different sizes, a low average need not be a disaster.
        beyond = own - tempered(own) if runs.items is None else none
        scores = np.where(beyond[which] < 0, (own - beyond)[which], scores)
        centre, spread = float(scores.mean()), float(np.ptp(scores))
        scores, ratio = (scores - centre) / spread, 1.0
        if runs.items is None:
            means: Floats = np.bincount(which, scores) / counts
            errors, squares = np.diag(1 / counts), float(((scores - means[which]) ** 2).sum())
        else:
            table = _TwoWay(which, np.unique(runs.items, return_inverse=True)[1], scores)
            means, root, squares, _ = table.solve(ratio := table.likeliest_ratio())
            errors = cho_solve(root, np.eye(len(arms)))
        unit = float(np.sqrt(means.var() + squares / max(df, 1))) or 1.0
        centre, means = centre + spread * float(means.mean()), (means - means.mean()) / unit
        return cls(arms, means, errors, squares / unit**2, df, centre, spread * unit, beyond, ratio)


class _Solution(NamedTuple):
    means: Floats
    root: tuple[Floats, bool]  # of their information matrix
    squares: float
    log_determinant: float


class _TwoWay:
    """score = the setting's mean + the item's random effect + noise."""

    def __init__(self, arms: Ints, items: Ints, scores: Floats) -> None:
        self._arms, self._items, self._scores = arms, items, scores
        self._uses, self._totals = np.bincount(items), np.bincount(items, scores)
        self._pairs = sparse.csr_array((np.ones(len(arms)), (arms, items)))

    def solve(self, ratio: float) -> _Solution:
        """Generalised least squares, if the items' variance is ``ratio`` times the noise's."""
        arms, items, pairs = self._arms, self._items, self._pairs
        shrink = 1 / (self._uses + 1 / ratio)
        root = cho_factor(np.diag(np.bincount(arms)) - ((pairs * shrink) @ pairs.T).toarray())
        means = cho_solve(root, np.bincount(arms, self._scores) - pairs @ (shrink * self._totals))
        effects = shrink * (self._totals - means @ pairs)
        left = self._scores - means[arms] - effects[items]
        logs = np.log1p(ratio * self._uses).sum() + 2 * np.log(root[0].diagonal()).sum()
        return _Solution(means, root, float(left @ left + effects @ effects / ratio), logs)

    def likeliest_ratio(self) -> float:
        df = len(self._scores) - self._pairs.shape[0]

        def deviance(log_ratio: float) -> float:
            found = self.solve(np.exp(log_ratio))
            fit = df * np.log(found.squares + 1e-300) + found.log_determinant
            return fit + (log_ratio / _RATIO_WIDTH) ** 2

        best = scipy.optimize.minimize_scalar(deviance, bounds=_LOG_RATIOS, options={"xatol": 0.3})
        return float(np.exp(best.x))

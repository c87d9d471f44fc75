"""The runs at each setting, and what their repeats say of the noise, with no model of the means."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from designs import Floats, Ints
from linbai.models.runs import Runs
from theory import Problem, run_scales
from theory.problem import factors_of

# The prior of the noise sd, as a share of the sd of all the outcomes: usually a tenth to a half.
_USUAL_NOISE, _USUAL_WIDTH = 0.25, 0.8  # the median, and the sd of its logarithm
_GIVEN_WIDTH = 0.05  # the same, about an sd that the user gave
_DOUBT = 0.02  # the chance that it is anywhere in the range instead, so that repeats can overrule
_NOISE_RANGE = 1e-4, 10.0
_NOISE_STEPS = 600
_DISASTER = 100  # times the range of the best quarter of the means


@dataclass(frozen=True, eq=False)
class ArmMeans:
    """The ``arms`` that have a result, with their ``counts`` and ``means``.

    Means and noise are in standard units: a reward is ``centre`` + ``unit`` × one of them. The
    unit is 0 until two means differ. A disaster, such as a run that diverged, would leave the good
    settings no resolution. So it is taken as merely the worst, and ``beyond`` has the rest of it.
    """

    arms: Ints
    counts: Floats
    means: Floats
    centre: float
    unit: float
    repeats: float  # the degrees of freedom within settings
    relative_sds: Floats  # of every arm, over the largest
    beyond: Floats
    _sds: Floats
    _chances: Floats  # that the noise sd is at most each of those

    @classmethod
    def of(cls, problem: Problem, runs: Runs) -> Self:
        """An sd that is only an estimate is set aside: it holds its formula's lack of fit too."""
        runs, relative = runs.with_results(), 1 / run_scales(problem)
        pulled, sizes, sums = runs.indices, runs.counts, runs.sums
        within, dfs = runs.within_entries()
        arms, which = np.unique(pulled, return_inverse=True)
        counts = np.bincount(which, sizes).astype(float)
        means = np.bincount(which, sums) / counts
        repeats = float(dfs.sum()) + len(pulled) - len(arms)
        if not len(arms) or np.ptp(means) <= 8 * np.spacing(np.abs(means).max()):
            level = float(means[0]) if len(arms) else 0.0
            return cls(
                arms, counts, 0 * means, level, 0.0, repeats, relative, 0 * means, *np.ones((2, 1))
            )

        own = means
        if factors_of(problem).target_arms is not None:  # an average must count its disasters
            means = tempered(own)
        beyond, is_usual = own - means, (own == means)[which]
        repeats = float(np.sum(dfs[is_usual] + 1) - np.sum(own == means))
        centre = float(means.mean())
        unit = float(np.ptp(means) * np.std((means - centre) / np.ptp(means)))
        scatter = within / unit / unit + sizes * ((sums / sizes - means[which]) / unit) ** 2
        squares = float(scatter[is_usual] @ relative[pulled[is_usual]] ** -2)
        is_given = problem.noise.is_known
        noise = _noise(squares, repeats, counts.sum(), problem.noise_unit / unit if is_given else 0)
        return cls(
            arms, counts, (means - centre) / unit, centre, unit, repeats, relative, beyond, *noise
        )

    def noise_sd(self, quantiles: Floats) -> Floats:
        """Quantiles of the largest noise sd, given its prior and the repeats alone."""
        return self._sds[np.searchsorted(self._chances[:-1], quantiles)]

    def as_scores(self, noise_sd: float) -> Self:
        """With normal scores for means, so that neither a skew nor a ceiling hides the best.

        Ranks are blurred by the noise, lest they widen a difference that is only luck.
        """
        ranks = ndtr((self.means[:, None] - self.means) / noise_sd).mean(axis=1)
        scores = ndtri(ranks)
        return replace(self, means=(scores - scores.mean()) / (scores.std() or 1))


def tempered(means: Floats) -> Floats:
    """With each disaster as far below the worst of the others as that is below the best."""
    distinct = np.unique(means)[::-1]
    if len(distinct) < 4:
        return means
    best, behind = distinct[0], distinct[0] - distinct[2:]
    cliffs = behind[:-1][behind[1:] > _DISASTER**2 * behind[:-1]]  # as when most runs diverge
    reach = cliffs.min(initial=behind[max(0, len(distinct) // 4 - 2)])
    is_usual = best - means <= _DISASTER * reach
    return np.where(is_usual, means, np.maximum(means, 2 * means[is_usual].min() - best))


def _noise(squares: float, df: float, runs: float, given: float) -> tuple[Floats, Floats]:
    """A grid of sds, and their distribution function. ``given`` is 0 if no sd was."""
    overall = np.sqrt(1 + squares / runs)
    low, high = np.log(overall * np.array(_NOISE_RANGE))
    usual = np.log(given or _USUAL_NOISE * overall)
    width = _GIVEN_WIDTH if given else _USUAL_WIDTH
    logs = np.linspace(low, max(high, usual), _NOISE_STEPS)
    bump = -0.5 * ((logs - max(usual, low)) / width) ** 2
    bump = np.exp(bump - bump.max())
    density = np.log((1 - _DOUBT) * bump / bump.sum() + _DOUBT / _NOISE_STEPS)
    density -= df * logs + 0.5 * squares * np.exp(-2 * logs)
    chances = np.cumsum(np.exp(density - density.max()))
    return np.exp(logs), chances / chances[-1]

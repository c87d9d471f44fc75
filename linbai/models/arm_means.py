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
_BORROWED_EVENTS = 5  # from the overall rate, for the variance of a rate that has few of its own
_DISASTER = 100  # times the range of the best quarter of the means


@dataclass(frozen=True, eq=False)
class ArmMeans:
    """The ``arms`` that have a result, with their ``counts`` and ``means``.

    Means and noise are in standard units: a reward is ``centre`` + ``unit`` × one of them. The
    unit is 0 until two means differ. A disaster, such as a run that diverged, would leave the good
    settings no resolution. So it is taken as merely the worst, and ``beyond`` has the rest of it.

    Where each batch has a free effect, an arm is listed once for each of its ``batches``.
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
    batches: Ints | None = None

    @classmethod
    def of(cls, problem: Problem, runs: Runs) -> Self:
        """An sd that is only an estimate is set aside: it holds its formula's lack of fit too."""
        runs, n_arms = runs.with_results(), problem.n_arms
        given, relative = _stated_noise(problem, runs)
        pulled, sizes, sums = runs.indices, runs.counts, runs.sums
        within, dfs = runs.within_entries()
        shifts = 0 * pulled if runs.blocks is None else runs.apart_by_batch(runs.blocks) + 1
        cells, which = np.unique(shifts * n_arms + pulled, return_inverse=True)
        arms, counts = cells % n_arms, np.bincount(which, sizes).astype(float)
        seen = np.bincount(which, sums) / counts
        batches, means = None, seen
        if runs.blocks is not None and len(arms):
            batches = np.unique(cells // n_arms, return_inverse=True)[1]
            levels = np.array([np.median(seen[batches == at]) for at in range(batches.max() + 1)])
            means = seen - levels[batches] + levels.mean()
        repeats = float(dfs.sum()) + len(pulled) - len(arms)
        if not len(arms) or np.ptp(means) <= 8 * np.spacing(np.abs(seen).max()):
            level, none, one = float(means[0]) if len(arms) else 0.0, 0 * means, np.ones(1)
            return cls(arms, counts, none, level, 0.0, repeats, relative, none, one, one, batches)

        own = means
        # An average must count its disasters, and a rate has none.
        if factors_of(problem).target_arms is not None and not problem.family:
            means = tempered(own)
        beyond, is_usual = own - means, (own == means)[which]
        repeats = float(np.sum(dfs[is_usual] + 1) - np.sum(own == means))
        centre = float(means.mean())
        unit = float(np.ptp(means) * np.std((means - centre) / np.ptp(means)))
        scatter = within / unit / unit + sizes * ((sums / sizes - seen[which]) / unit) ** 2
        squares = float(scatter[is_usual] @ relative[pulled[is_usual]] ** -2)
        noise = _noise(squares, repeats, counts.sum(), given / unit)
        means = (means - centre) / unit
        return cls(arms, counts, means, centre, unit, repeats, relative, beyond, *noise, batches)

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


def _stated_noise(problem: Problem, runs: Runs) -> tuple[float, Floats]:
    """The largest sd of one run, or 0 if that is unknown, and each arm's over it.

    With a family they follow from each arm's rate, which is shrunk towards the overall one.
    """
    if (family := problem.noise.family) is None:
        return problem.noise_unit if problem.noise.is_known else 0.0, 1 / run_scales(problem)
    trials, rewards = runs.totals(problem.n_arms)
    events = family.sign * rewards
    overall = np.array((events.sum() + 0.5) / (trials.sum() + 1))
    borrowed = _BORROWED_EVENTS / family.variance(overall)
    sds = np.sqrt(family.variance((events + borrowed * overall) / (trials + borrowed)))
    return float(sds.max()) * family.dispersion**0.5, sds / sds.max()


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

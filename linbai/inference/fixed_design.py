"""Simultaneous intervals for runs that were all chosen before any outcome was seen."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from designs import Floats, rank_of, squared_norms
from linbai.inference.critical import CriticalValues, UnionCriticalValues
from linbai.inference.wide_intervals import WideIntervals
from linbai.models import Examination, LinearEstimates, LinearModel, Runs, covers, standardise
from linbai.models.leads import Contrasts, estimates, in_blocks
from linbai.protocol.memo import memoised
from theory import Distances, Leads, Problem, Question

MAX_TARGETS = 50_000
MAX_PAIRED_TARGETS = 10_000  # where every pair is compared, whatever the data

# Of δ, for bounding from below how far a target is behind the best. No verdict needs that side.
FAR_SIDE_SHARE = 0.01
_SKEW = 0.7  # over the root of a setting's events: how far its variance is raised


def fixed_distances(
    model: LinearModel,
    runs: Runs,
    question: Question,
    delta: float,
    seed: int,
    shown: Examination | None = None,
) -> Distances:
    """What a table's intervals say of a question, given what its runs have ``shown``."""
    check_targets(model.problem, question)
    if shown and shown.is_wide:
        return WideIntervals(shown.wide, delta).distances(question)
    # Agresti and Coull's z²/2 events for a rate, of which each side of a difference gets half.
    tail = delta / max(question.ways_to_err(model.problem.n_targets), 2)
    added = special.ndtri(tail) ** 2 / (4 if question.relative else 2)
    found = model.fit_table(runs, added)
    if shown and model.problem.misfit.widens:
        ratios = shown.noise.ratios
        if model.problem.family:  # a rate with few events may be higher than its variance suggests
            variances = squared_norms(
                standardise(model.coefficients(runs, added), model.problem.arms)[0]
            )
            ratios = ratios * (
                1 + _SKEW * np.sqrt(np.minimum(variances * model.problem.dispersion, 1))
            )
        found = model.widened(found, runs, ratios, added)
    return question.distances(found.problem.targets, FixedIntervals(found, delta, seed))


class FixedIntervals:
    """Estimates, plus or minus a critical value times their standard errors.

    A stretch widens the errors and leaves the critical values, so it only widens the intervals.
    """

    def __init__(self, found: LinearEstimates, delta: float, seed: int) -> None:
        self._problem, self._fit, self._delta, self._seed = found.problem, found.fit, delta, seed
        self._stretch = found.stretch
        # Where the estimates do not depend on the weights, each error is no worse than one group's.
        self._at_once = 1 if not found.nuisance and are_fitted_apart(found.problem) else None

    def listed(self, rows: Floats) -> tuple[Floats, Floats]:
        """Dunnett's two-sided intervals."""
        means, errors = estimates(self._fit, rows, self._stretch)
        points = standardise(self._fit, rows[covers(self._fit, rows)])[0]
        value = self._critical(points).either_way(self._delta) if points.any() else 1.0
        return self._bounds(means, errors, value, value)

    def all_leads(self) -> Iterator[Leads]:
        """Tukey's intervals."""
        contrasts, count = self._contrasts(), self._problem.n_targets
        value = self._critical(contrasts.points).all_pairs(self._delta)
        for block in in_blocks(np.arange(count), count):
            yield block, *self._bounds(*contrasts.leads(block), value, value)

    def leads_of_the_best(self) -> Iterator[Leads]:
        """Hsu's one-sided comparisons, with a critical value for each target as the best."""
        contrasts, count = self._contrasts(), self._problem.n_targets
        critical, near = self._critical(contrasts.points), (1 - FAR_SIDE_SHARE) * self._delta
        far, widest = (critical.bound(count - 1, share) for share in (self._delta - near, near))

        leads, errors = contrasts.leads(np.array([contrasts.means.argmax()]))
        hopeful = np.flatnonzero(leads[0] <= widest * errors[0])
        # In standard errors, the most by which each is led. Those led most gain most from a
        # sharper critical value, so they come first.
        led = np.concatenate(
            [_most_led(*contrasts.leads(block)) for block in in_blocks(hopeful, count)]
        )
        hopeful = hopeful[np.argsort(-led, kind="stable")][np.count_nonzero(led > widest) :]
        values = np.zeros(count)
        values[hopeful] = critical.against(hopeful, near)
        for block in in_blocks(hopeful, count):
            yield block, *self._bounds(*contrasts.leads(block), far, values[block, None])

    def _contrasts(self) -> Contrasts:
        return Contrasts(self._fit, self._problem.targets, self._stretch)

    def _critical(self, points: Floats) -> CriticalValues | UnionCriticalValues:
        noise = self._problem.noise
        if noise.has_joint_law:
            return memoised(CriticalValues, points, df=noise.single_df, seed=self._seed)
        return UnionCriticalValues(points, partial(noise.critical, at_once=self._at_once))

    def _bounds(
        self, means: Floats, errors: Floats, below: float, above: float | Floats
    ) -> tuple[Floats, Floats]:
        sd = self._problem.noise_unit
        return (means - below * errors) * sd, (means + above * errors) * sd


def are_fitted_apart(problem: Problem) -> bool:
    """Whether the model lets no noise group's runs say anything of another group's means."""
    if (groups := problem.noise.groups) is None:
        return True
    return sum(rank_of(problem.arms[groups == at]) for at in np.unique(groups)) == problem.rank


def check_targets(problem: Problem, question: Question) -> None:
    """Refuse an analysis past the size limit."""
    most = MAX_PAIRED_TARGETS if getattr(question, "m", 1) > 1 else MAX_TARGETS
    if problem.n_targets > most:
        raise ValueError(
            f"There are {problem.n_targets:,} targets, past the size limit of {most:,} for an "
            f"analysis of {question!r}. Choose among fewer, with by (--by) or targets (--targets)."
        )


def _most_led(leads: Floats, errors: Floats) -> Floats:
    return np.divide(-leads, errors, out=np.zeros_like(leads), where=errors > 0).max(axis=1)

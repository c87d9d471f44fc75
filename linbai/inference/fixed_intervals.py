"""Dunnett's, Tukey's and Hsu's intervals, from one fit."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from designs import Floats, Ints, rank_of
from linbai.inference.critical import MOST_DRAWS, CriticalValues, UnionCriticalValues
from linbai.models import LinearEstimates, covers, standardise
from linbai.models.leads import Contrasts, estimates, in_blocks
from linbai.protocol.memo import memoised
from theory import Leads, Problem

# Of δ, for bounding from below how far a target is behind the best. No verdict needs that side.
FAR_SIDE_SHARE = 0.01


class FixedIntervals:
    """Estimates, plus or minus a critical value times their standard errors.

    A stretch widens the errors and leaves the critical values, so it only widens the intervals.
    """

    def __init__(self, found: LinearEstimates, delta: float, seed: int) -> None:
        self._problem, self._fit, self._delta, self._seed = found.problem, found.fit, delta, seed
        self._stretch, self._df = found.stretch, found.problem.noise.single_df
        # Where the estimates do not depend on the weights, each error is no worse than one group's.
        self._at_once = 1 if not found.nuisance and are_fitted_apart(found.problem) else None

    def listed(self, rows: Floats) -> tuple[Floats, Floats]:
        """Dunnett's two-sided intervals."""
        means, errors = estimates(self._fit, rows, self._stretch)
        points = standardise(self._fit, rows[covers(self._fit, rows)])[0]
        value = self._critical(points).either_way(self._delta) if points.any() else 1.0
        own = self._at_rows(value, rows)
        return self._bounds(means, errors, own, own)

    def signed(self, rows: Floats) -> tuple[Floats, Floats]:
        """One-sided towards 0, so that a sign is shown as soon as a one-sided test shows it."""
        means, errors = estimates(self._fit, rows, self._stretch)
        critical = self._critical(standardise(self._fit, rows[covers(self._fit, rows)])[0])
        count, shares = int(rows.any(axis=1).sum()), (1 - FAR_SIDE_SHARE, FAR_SIDE_SHARE)
        reaches = (self._at_rows(critical.bound(count, own * self._delta), rows) for own in shares)
        (low, high), (far_low, far_high) = (self._bounds(means, errors, at, at) for at in reaches)
        return np.minimum(low, far_low.clip(0)), np.maximum(high, np.minimum(far_high, 0))

    def all_leads(self) -> Iterator[Leads]:
        """Tukey's intervals."""
        contrasts, count = self._contrasts(), self._problem.n_targets
        value = self._critical(contrasts.points).all_pairs(self._delta)
        for block in in_blocks(np.arange(count), count):
            own = self._at_leads(value, contrasts, block)
            yield block, *self._bounds(*contrasts.leads(block), own, own)

    def leads_of_the_best(self) -> Iterator[Leads]:
        """Hsu's one-sided comparisons, with a critical value for each target as the best."""
        contrasts, count = self._contrasts(), self._problem.n_targets
        critical, near = self._critical(contrasts.points), (1 - FAR_SIDE_SHARE) * self._delta
        far, widest = (critical.bound(count - 1, share) for share in (self._delta - near, near))

        def reaches(block: Ints) -> tuple[Floats, Floats]:
            leads, errors = contrasts.leads(block)
            return leads, errors * self._at_leads(widest, contrasts, block)

        leads, reach = reaches(np.array([contrasts.means.argmax()]))
        hopeful = np.flatnonzero(leads[0] <= reach[0])
        # The most by which each is led, over its widest reach. Those led most gain most from a
        # sharper critical value, so they come first.
        led = np.concatenate([_most_led(*reaches(block)) for block in in_blocks(hopeful, count)])
        hopeful = hopeful[np.argsort(-led, kind="stable")][np.count_nonzero(led > 1) :]
        values = np.zeros(count)
        values[hopeful] = critical.against(hopeful, near)
        for block in in_blocks(hopeful, count):
            below, above = (
                self._at_leads(own, contrasts, block) for own in (far, values[block, None])
            )
            yield block, *self._bounds(*contrasts.leads(block), below, above)

    def _at_rows(self, value: float, rows: Floats) -> float | Floats:
        """A critical value as it applies to each of these rows."""
        return value

    def _at_leads(self, value: float | Floats, contrasts: Contrasts, block: Ints) -> float | Floats:
        """The same for these targets' leads."""
        return value

    def _most_draws(self, points: int) -> int:
        return MOST_DRAWS

    def _contrasts(self) -> Contrasts:
        return Contrasts(self._fit, self._problem.targets, self._stretch)

    def _critical(self, points: Floats) -> CriticalValues | UnionCriticalValues:
        noise = self._problem.noise
        if noise.has_joint_law:
            return memoised(
                CriticalValues,
                points,
                df=self._df,
                seed=self._seed,
                most_draws=self._most_draws(len(points)),
            )
        return UnionCriticalValues(points, partial(noise.critical, at_once=self._at_once))

    def _bounds(
        self, means: Floats, errors: Floats, below: float | Floats, above: float | Floats
    ) -> tuple[Floats, Floats]:
        sd = self._problem.noise_unit
        return (means - below * errors) * sd, (means + above * errors) * sd


def are_fitted_apart(problem: Problem) -> bool:
    """Whether the model lets no noise group's runs say anything of another group's means."""
    if (groups := problem.noise.groups) is None:
        return True
    return sum(rank_of(problem.arms[groups == at]) for at in np.unique(groups)) == problem.rank


def _most_led(leads: Floats, errors: Floats) -> Floats:
    return np.divide(-leads, errors, out=np.zeros_like(leads), where=errors > 0).max(axis=1)

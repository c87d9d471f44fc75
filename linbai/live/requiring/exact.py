"""A limited outcome that has no noise, such as a model's size or a price."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from designs import Floats, Ints
from linbai.live.remaining import Remaining
from linbai.models import Estimates

_LEAST_REPEATS = 20


@dataclass(frozen=True, eq=False)
class ExactMeans(Estimates):
    """Each target's one result, and NaN for those not yet run."""

    means: Floats

    df = math.inf

    def targets(self) -> tuple[Floats, Floats]:
        return self.means, np.where(np.isnan(self.means), np.inf, 0.0)

    def comparable(self, *, relative: bool) -> Floats:
        return self.means

    def leads(self, leader: int, rivals: Ints) -> tuple[Floats, Floats]:
        leads = self.means[leader] - self.means[rivals]
        return leads, np.where(np.isnan(leads), np.inf, 0.0)


def exact_means(remaining: Remaining) -> ExactMeans | None:
    """If many repeats all agree exactly. Yes and no, or one value throughout, may be luck."""
    problem = remaining.problem
    if (
        not remaining.state.header.is_a_limit
        or problem.noise.is_stated
        or problem.target_arms is None
    ):
        return None
    runs = remaining.single_runs().with_results()
    seen = runs.means
    if remaining.state.header.recording.measure:  # weighing a row may have moved its last digit
        seen = np.array([float(f"{own:.14g}") for own in seen])
    results = pd.Series(seen).groupby(runs.indices)
    if len(seen) - results.ngroups < _LEAST_REPEATS or results.nunique().max() > 1:
        return None
    if len(values := set(np.abs(seen))) < 2 or values == {0, 1}:
        return None
    return ExactMeans(results.first().reindex(problem.target_arms).to_numpy())

"""From runs to the rows of least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from designs import Floats, Information
from linbai.models.covariance import Effects, decorrelated
from linbai.models.glm import RateFit, fit_rates
from linbai.models.runs import Runs
from linbai.models.terms import Shifts, Term
from theory import Problem, run_scales, split_offset


@dataclass(frozen=True, eq=False)
class Regression:
    """responses = rows·θ + effects + noise, where a row's noise has variance sd²/weight.

    Any offset is already taken from the responses. With a family, they are the GLM's working
    responses, on the scale of the link, so that least squares gives its fit.
    """

    rows: Floats
    responses: Floats
    weights: Floats
    sd: float = 1.0
    effects: tuple[Effects, ...] = ()
    summary: Floats | None = None  # see `Runs`
    glm: RateFit | None = None
    df_taken: int = 0  # by free effects that have been removed

    @classmethod
    def of(
        cls, problem: Problem, runs: Runs, nuisance: Sequence[Term] = (), added: float | None = None
    ) -> Self:
        """A row for each entry with a result. ``added`` is as for `fit_rates`."""
        runs = runs.with_results()
        rows, known = split_offset(problem, problem.arms[runs.indices])
        terms = terms_of(problem, runs, nuisance)
        effects = tuple(Effects.of(term, runs, rows) for term in terms)
        if (family := problem.noise.family) is None or not len(rows):
            weights = runs.counts * run_scales(problem, runs.indices) ** 2
            responses = runs.sums / runs.counts - known
            return cls(rows, responses, weights, problem.noise_unit, effects, runs.summary)
        columns = np.hstack([rows, *(own.matrix() for own in effects if own.is_free)])
        glm = fit_rates(family, columns, family.sign * runs.sums, runs.counts * 1.0, added)
        return cls(rows, glm.responses, glm.weights, family.dispersion**0.5, effects, glm=glm)

    @property
    def nuisance(self) -> Floats:
        """A column for each free effect."""
        free = [own.matrix() for own in self.effects if own.is_free]
        return np.hstack([self.rows[:, :0], *free])

    def independent(self) -> Self:
        """The regression with independent errors that says the same of θ, and has the summary's
        rows after the entries'.
        """
        if not self.effects and self.summary is None:
            return self
        both, weights, taken = np.column_stack([self.rows, self.responses]), self.weights, 0
        if self.effects and len(both):
            both, taken = decorrelated(both, weights, self.effects)
        if self.summary is not None:
            both, weights = np.r_[both, self.summary], np.r_[weights, np.ones(len(self.summary))]
        return type(self)(both[:, :-1], both[:, -1], weights, self.sd, df_taken=taken)

    def part(self, kept: np.ndarray) -> Self:
        """Only these entries, with the effects coded as they are in the whole."""
        effects = tuple(Effects(own.loadings[kept], own.ratio) for own in self.effects)
        return type(self)(
            self.rows[kept], self.responses[kept], self.weights[kept], self.sd, effects
        )

    def without_free_effects(self) -> Self:
        """As if only the random effects were there."""
        return replace(self, effects=tuple(own for own in self.effects if not own.is_free))

    def at_average_block(self) -> Self:
        """`independent`, with one more row if free shifts leave the overall level unknown.

        Fitted means are then at the average block. No other row measures that level, so this one
        changes no comparison.
        """
        whole = self.independent()
        shifts = next((own for own in self.effects if own.is_free and own.loadings.ndim == 1), None)
        if shifts is None or not (inside := shifts.loadings >= 0).any():
            return whole
        both = np.column_stack([self.rows, self.responses, inside])
        both = decorrelated(both, self.weights, self.without_free_effects().effects)[0]
        *row, response, weight = (self.weights * both[:, -1]) @ both
        level = np.array([row]) / weight
        if Information.of(whole.rows, whole.weights).covers(level).any():
            return whole
        return replace(
            whole,
            rows=np.r_[whole.rows, level],
            responses=np.r_[whole.responses, response / weight],
            weights=np.r_[whole.weights, weight],
        )

    def information_rows(self) -> Floats:
        """Rows whose Gram matrix is the information on θ, with their responses as a last column."""
        whole = self.independent()
        return np.column_stack([whole.rows, whole.responses]) * np.sqrt(whole.weights)[:, None]


def terms_of(problem: Problem, runs: Runs, nuisance: Sequence[Term] = ()) -> tuple[Term, ...]:
    """Every term of these runs' covariance, beside the noise."""
    shifts = () if runs.blocks is None else (Shifts(),)
    return (*shifts, *nuisance, *problem.covariance)  # type: ignore[arg-type]


def pooled(problem: Problem, runs: Runs, nuisance: Sequence[Term] = ()) -> Runs:
    """Fewer entries that give the same fit, where there are many batches or rows."""
    is_short = runs.batches is None and len(runs.indices) <= problem.n_arms
    if is_short or terms_of(problem, runs, nuisance):
        return runs
    return runs.by_arm(problem.n_arms)

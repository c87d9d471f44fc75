"""The boundary of a plan that may stop early, and the eps that it still guarantees.

The same runs are repeated at each look, so every error follows a Brownian motion. An answer can be
wrong only if a false margin's error passes the boundary early, or passes eps at the end. The proof
is in docs/mathematics/plans.md.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from designs import Floats, squared_norms
from linbai.planning.crossings import Spending, critical_values
from linbai.planning.draws import EXCEEDANCES, MOST_DRAW_ENTRIES, Draws
from linbai.planning.problem import PlanningProblem
from theory import Best, Top
from theory.questions import Improves
from theory.questions.base import exceeded_by
from theory.questions.dividing import Dividing

# The share of δ that the early looks may spend. More would lower the average and raise the cap.
EARLY_SHARE = 0.5

_FLAT = Spending(EARLY_SHARE)
_BETWEEN_TWO = Spending(0.68, 0.12, binds=True)  # about the least mean runs for its cap
_FOR_A_WIN = Spending(EARLY_SHARE, 0.25)
_MOST_BINDING_LOOKS = 20  # past which that integral is slow
_MOST_WORK = 2e9  # draws × looks × margins tried
_LEAST_TAIL_DRAWS = 300  # with fewer, the simulation's safety margin costs more than it gains


class Stopping(NamedTuple):
    """`Static`'s settings of these names, with a number for each look."""

    boundary: tuple[float, ...]
    futility: tuple[float, ...] | None = None

    @classmethod
    def flat(cls, boundary: float, looks: int) -> "Stopping":
        """The same at each look but the last, which takes the answer as it stands."""
        return cls((*[boundary] * (looks - 1), 0.0))

    def settings(self, raised: float) -> dict[str, Any]:
        """For standard errors that were planned so many times too large. If flat, one number."""
        boundary = [own * raised for own in self.boundary]
        is_flat = not self.futility and len(set(boundary[:-1])) == 1
        return {"boundary": boundary[0] if is_flat else boundary, "futility": self.futility}


def boundaries_for(
    planning: PlanningProblem, rank: int, looks: int
) -> "Boundaries | WinBoundaries | None":
    """None where the answer is simply that at the estimates. The errors have this ``rank``."""
    if isinstance(planning.question, Improves):
        return WinBoundaries(planning, rank, looks)
    return Boundaries(planning, rank) if looks > 1 else None


class WinBoundaries:
    """For `Improves`: one boundary keeps false wins within δ, and another keeps the power."""

    def __init__(self, planning: PlanningProblem, rank: int, looks: int) -> None:
        noise, delta, at_once = planning.problem.noise, planning.delta, planning.estimates_at_once
        variants = planning.question.ways_to_err(planning.problem.n_targets)
        self._wins = np.array(critical_values(noise, looks, delta / variants, at_once, _FOR_A_WIN))
        self._futility = critical_values(noise, looks, 1 - planning.power, at_once, _FOR_A_WIN)
        count = _draw_count(planning, rank, looks, 10 * variants)
        count *= bool(self._wins.min() > 0) and not planning.is_screened
        self.draws = Draws([planning.seed, 3], (looks, rank, count), delta, noise.single_df)

    def __call__(self, points: Floats, risk: float | None) -> tuple[Stopping, float]:
        """As for `Boundaries`. The union bound's boundary is lowered as far as the draws allow."""
        (paths, allowed), wins = self.draws.at(risk), self._wins
        if allowed >= 0:
            rows = _unit(points.astype(np.float32))
            rises = np.array([_largest(rows, own[: points.shape[1]]) for own in paths])
            wins = wins * min(exceeded_by(allowed, (rises / wins[:, None]).max(axis=0)), 1)
        return Stopping(tuple(wins.tolist()), self._futility), wins[-1] + self._futility[-1]


class Boundaries:
    """For one planning problem, on fixed draws of errors that have this ``rank``."""

    def __init__(self, planning: PlanningProblem, rank: int) -> None:
        problem, question, delta = planning.problem, planning.question, planning.delta
        noise, looks, at_once = problem.noise, planning.layout.looks, planning.estimates_at_once
        self._delta, ways_to_err = delta, question.ways_to_err(problem.n_targets)
        is_top_one = isinstance(question, Top) and question.m == 1
        self._is_best = isinstance(question, Best) or is_top_one
        is_known = self._is_best or isinstance(question, Dividing)
        binds = is_known and ways_to_err == 1 and looks <= _MOST_BINDING_LOOKS
        spending = (
            _BETWEEN_TWO if binds and not (planning.is_screened or planning.is_shared) else _FLAT
        )
        spending = spending._replace(apart=planning.may_drift)
        *early, last = critical_values(noise, looks, delta / ways_to_err, at_once, spending)
        self._by_union = Stopping((*early, 0.0)), last

        margins = problem.n_targets * (problem.n_targets if self._is_best else 2)
        count = _draw_count(planning, rank, looks, margins) * is_known
        self.draws = Draws([planning.seed, 3], (looks, rank, count), delta, noise.single_df)

    def __call__(self, points: Floats, risk: float | None) -> tuple[Stopping, float]:
        """The boundary, and the eps guaranteed over the widest standard error at the last look.

        ``points`` are those of `Errors`, and ``risk`` is as for `Shortfall`.
        """
        paths, allowed = self.draws.at(risk)
        if allowed < 0:
            return self._by_union
        # The boundary is a choice, so that it cannot flatter the draws that check it.
        trial, paths = (both[:, : points.shape[1]] for both in (self.draws.choosing, paths))
        sets = list(self._false_margins(points.astype(np.float32)))
        early = np.concatenate(trial[:-1], axis=1)
        rare = int(EARLY_SHARE * self._delta * trial.shape[2])
        boundary = max(
            exceeded_by(rare, _largest(_unit(rows), early).reshape(len(trial) - 1, -1).max(axis=0))
            for rows in sets
        )

        # Only a path that is this far from 0 in some direction can be so along a margin.
        looks, draws = np.nonzero(np.einsum("lrn,lrn->ln", paths[:-1], paths[:-1]) > boundary**2)
        far, quantile = paths[looks, :, draws].T, 0.0
        for rows in sets:
            rises = _largest(rows, paths[-1])
            rises[draws[_largest(_unit(rows), far) >= boundary]] = np.inf
            quantile = max(quantile, exceeded_by(allowed, rises))
        simulated = Stopping.flat(max(boundary, 0.0), len(paths)), quantile
        return min(self._by_union, simulated, key=lambda pair: pair[1])

    def _false_margins(self, points: Floats) -> Iterator[Floats]:
        """Sets of rows. At any θ, the errors that favour a false margin are within one of them."""
        if self._is_best:
            yield from (points - best for best in points)
        else:
            yield np.vstack([points, -points])


def _draw_count(planning: PlanningProblem, rank: int, looks: int, margins: int) -> int:
    """As many as can be afforded; none where they would gain nothing on the union bound."""
    problem, delta = planning.problem, planning.delta
    affordable = min(_MOST_WORK / margins, MOST_DRAW_ENTRIES / rank) / looks
    count = int(min(EXCEEDANCES / delta, affordable))
    # Further runs would change the correlations that the draws rest on.
    has_several = planning.question.ways_to_err(problem.n_targets) > 1 and not planning.is_shared
    return count * (
        has_several and problem.noise.has_joint_law and count * delta >= _LEAST_TAIL_DRAWS
    )


def _unit(rows: Floats) -> Floats:
    lengths = np.sqrt(squared_norms(rows))
    lengths[lengths <= 1e-6 * lengths.max()] = np.inf
    return rows / lengths[:, None]


def _largest(rows: Floats, draws: Floats) -> Floats:
    step = max(1, 200_000 // len(rows))  # which stays in the processor's cache
    blocks = (
        (rows @ draws[:, at : at + step]).max(axis=0) for at in range(0, draws.shape[1], step)
    )
    return np.concatenate([np.zeros(0, dtype=np.float32), *blocks])

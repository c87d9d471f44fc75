"""Working sets for the largest variance on the simplex, where the quickest kernels apply."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from designs.checks import Floats, Ints
from designs.directions import Listed
from designs.engines import newton
from designs.engines.bracket import Bracket, Iterate, dual_bound
from designs.engines.warm_up import warm_up
from designs.engines.working_set import Proposal, WorkingSet, binding, spread
from designs.linalg import inverse_root, largest, spanning, squared_norms
from designs.program import Program

WARM_UP = "warm-up"

_LARGEST_START = 5000  # arms or directions
_NEGLIGIBLE = 1e-40  # squared length of a direction too short ever to be the worst


@dataclass(frozen=True, eq=False)
class _Survey:
    """How an iterate on a working set fares in the whole program."""

    bracket: Bracket
    scores: Floats  # of every arm: how much weight on it would help
    worst_ids: Ints
    worst_variances: Floats


class MinimaxSet(WorkingSet):
    """It starts from what a few multiplicative steps show to matter."""

    def __init__(self, program: Program, tol: float) -> None:
        super().__init__(tol)
        self._program = program
        # How many arms and directions a round may add.
        self._arm_step, self._direction_step = 30 + 3 * program.rank, 20 + 4 * program.rank
        self._keeps_every_arm = len(program.arms) <= self._few_arms()
        self._is_large = program.rank > 30 and not self._keeps_every_arm

    @abstractmethod
    def _few_arms(self) -> float:
        """So many arms are all kept."""

    @abstractmethod
    def _warm_up_size(self) -> tuple[int, int]:
        """Its steps, and its directions."""

    @abstractmethod
    def _first_sets(self) -> tuple[Ints, Ints]:
        """The arms and directions, after the warm-up."""

    @abstractmethod
    def _attempts(
        self, arms: Floats, directions: Floats, accuracy: float, start: Floats
    ) -> Iterator[tuple[str, Iterate]]:
        """The kernel's answers, the cheapest first."""

    def from_warm_up(self) -> Iterator[Proposal]:
        """The warm-up's own bracket, and then `brackets`."""
        arms, directions = self._program.arms, self._program.directions
        steps, count = self._warm_up_size()
        ids = directions.worst(np.eye(self._program.rank), count)[0]
        self._ids = ids[squared_norms(directions.take(ids)) > _NEGLIGIBLE]
        self._arms: Ints = np.arange(len(arms))
        self._survey_of(warm_up(arms, directions.take(self._ids), steps), self._direction_step)
        yield WARM_UP, self._last.bracket

        chosen, self._ids = self._first_sets()
        self._keeps_every_arm |= len(chosen) == len(arms)
        self._arms = self._arms if self._keeps_every_arm else chosen
        self._is_complete = self._keeps_every_arm and (
            len(self._ids) == len(directions) or (self._is_large and isinstance(directions, Listed))
        )
        yield from self.brackets(self._last.bracket)

    def solve(self, accuracy: float, attempt: int) -> Proposal | None:
        arms, directions = self._program.arms[self._arms], self._program.directions.take(self._ids)
        start, results = self._last.bracket.weights[self._arms], []
        for method, iterate in self._attempts(arms, directions, accuracy, start):
            variances = squared_norms(directions @ inverse_root(arms, iterate.weights))
            closeness = dual_bound(arms, directions, iterate)[0] / variances.max()
            results.append((closeness, method, iterate, variances))
            if closeness * (1 + 1.5 * accuracy) >= 1:
                break
        if not results:
            return None
        _, method, iterate, self._own = max(results, key=lambda result: result[0])
        self._survey_of(iterate, 3 * (self._direction_step + len(self._ids)))
        return method, self._last.bracket

    def extend(self, *, may_drop: bool) -> bool:
        last, arms, ids, own = self._last, self._arms, self._ids, self._own
        gap, scores = last.bracket.gap, last.scores / last.scores[arms].max()
        fresh = ~np.isin(last.worst_ids, ids)
        new_ids, variances = last.worst_ids[fresh], last.worst_variances[fresh] / own.max()
        self._is_complete = max(scores.max(), variances.max(initial=0)) <= 1 + self.tol / 8
        new_arms = spread(scores - 1 - self.tol / 8, max(self._arm_step, len(arms) // 4))
        excess = variances - 1 + min(gap, 0.1)
        new_ids = new_ids[spread(excess, max(self._direction_step, len(ids) // 2))]
        if may_drop:
            margin = min(max(3 * gap, 0.03), 0.3)
            if not self._keeps_every_arm:
                basis = spanning(self._program.arms[arms], last.bracket.weights[arms])
                arms = arms[np.union1d(np.flatnonzero(scores[arms] > 1 - margin), basis)]
            kept = binding(own, last.bracket.multipliers, margin)
            kept[largest(own, self._direction_step + len(arms) // 4)] = True
            ids = ids[kept]
        self._arms, self._ids = np.union1d(arms, new_arms), np.union1d(ids, new_ids)
        return not self._is_complete

    def _survey_of(self, iterate: Iterate, count: int) -> None:
        program, ids = self._program, self._ids
        root = inverse_root(program.arms[self._arms], iterate.weights)
        worst_ids, variances = program.directions.worst(root, count)
        lower, scores = dual_bound(program.arms, program.directions.take(ids), iterate)
        weights = np.zeros(len(program.arms))
        weights[self._arms] = iterate.weights
        upper = float(variances.max())
        bracket = Bracket(weights, iterate.multipliers, iterate.vectors, upper, lower, ids)
        real = variances > 1e-12 * upper  # a pair of equal targets shows rounding error as variance
        self._last = _Survey(bracket, scores, worst_ids[real], variances[real])

    def _variances(self) -> Floats:
        program, rough = self._program, self._last.bracket
        directions = program.directions.take(rough.direction_ids)
        return squared_norms(directions @ inverse_root(program.arms, rough.weights))


class ConicSet(MinimaxSet):
    """Only what a long warm-up shows to be nearly binding, since CVXPY pays dearly for each."""

    def accuracy(self) -> float:
        return self.tol / 2

    def _few_arms(self) -> float:
        return self._program.rank + 10

    def _warm_up_size(self) -> tuple[int, int]:
        return min(15 * self._program.rank, 300), _LARGEST_START

    def _first_sets(self) -> tuple[Ints, Ints]:
        last, rough, rank = self._last, self._last.bracket, self._program.rank
        margin, most = 1 - min(max(2 * rough.gap, 0.05), 0.2), rank * (rank + 1) + 20
        arms = spread(rough.weights * (last.scores > margin * last.scores.max()), most, 1.0)
        arms = np.union1d(arms, np.flatnonzero(rough.weights > 0.1 / rank))
        variances = self._variances()
        is_near = (variances > margin * variances.max()) | (rough.multipliers > 0.01)
        ids = rough.direction_ids[spread(variances * is_near, most)]
        missed = last.worst_ids[last.worst_variances > margin * variances.max()]
        basis = spanning(self._program.arms, rough.weights)
        return np.union1d(arms, basis), np.union1d(ids, missed)

    def _attempts(
        self, arms: Floats, directions: Floats, accuracy: float, start: Floats
    ) -> Iterator[tuple[str, Iterate]]:
        from designs.engines import conic  # CVXPY takes a second to import

        return conic.attempts(arms, directions, accuracy, start)


class NewtonSet(MinimaxSet):
    """Room to spare, since a Newton step is cheap and a further round is not."""

    def accuracy(self) -> float:
        gap = self._last.bracket.gap
        is_final = self._is_complete or gap < 0.02
        return self.tol / 2 if is_final else max(self.tol / 2, min(gap / 30, 0.1))

    def _few_arms(self) -> float:
        return 1.5 * self._arm_step + 100

    def _warm_up_size(self) -> tuple[int, int]:
        # With no arms to choose, a few steps give as good a start as many.
        if self._is_large:
            return 100, _LARGEST_START
        return 3 if self._program.rank > 30 else 8, 1000

    def _first_sets(self) -> tuple[Ints, Ints]:
        last, rough, step = self._last, self._last.bracket, self._arm_step
        # In a factorial table nearly every arm is as good as the best. No subset then pins the dual
        # point down, so it is quickest to take them all.
        contenders = int(np.sum(last.scores > 0.9 * last.scores.max())) if self._is_large else 0
        arms = self._arms
        if len(arms) > min(max(2 * contenders, self._few_arms()), _LARGEST_START):
            size = min(max(step, contenders), _LARGEST_START)
            chosen = spread(rough.weights * last.scores, size, 1.0 if size > step else 0.0)
            arms = np.union1d(chosen, spanning(self._program.arms, rough.weights))
        wanted = largest(rough.multipliers, self._direction_step // 2 + len(arms) // 8)
        if self._is_large:
            variances = self._variances()
            wanted = np.union1d(wanted, np.flatnonzero(variances > 0.8 * variances.max()))
        return arms, np.union1d(rough.direction_ids[wanted], last.worst_ids)

    def _attempts(
        self, arms: Floats, directions: Floats, accuracy: float, start: Floats
    ) -> Iterator[tuple[str, Iterate]]:
        return newton.attempts(arms, directions, accuracy, start, self._last.bracket.gap)

"""A plan's options, each as a step from one planning problem to a plainer one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from linbai.planning.problem import PlanningProblem
from linbai.planning.solution import Solution, solve

Solver = Callable[[PlanningProblem], Solution]


class Reduction(ABC):
    """It settles one thing that the search knows nothing of, such as a pilot or a link."""

    @abstractmethod
    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        """Restate the problem, have ``plainer`` solve that, and carry its solution back.

        Any chance of error that the restating takes must come out of the problem's δ.
        """


def solve_through(
    reductions: Sequence[Reduction], planning: PlanningProblem, last: Solver = solve
) -> Solution:
    """Apply them in order, and have ``last`` find the runs of the linear problem that is left."""
    if not reductions:
        return last(planning)
    return reductions[0].solve(planning, partial(solve_through, reductions[1:], last=last))

"""What a plan must achieve, in the form that its reductions hand on."""

from dataclasses import dataclass, field

from designs import Floats
from linbai.inference.fixed_intervals import are_fitted_apart
from linbai.models import Layout, Runs
from theory import Problem, Question

USUAL_POWER = 0.8


@dataclass(frozen=True, eq=False)
class PlanningProblem:
    """Find new runs that answer a question, except with probability ``delta``.

    Attributes
    ----------
    eps, budget : float or None
        The shortfall to reach, or else what may be spent: runs or, with costs, money.
    made : Runs
        Those in hand, which the final fit will include.
    power : float
        For `Improves`, the chance of selecting a given target that is better by eps.
    is_screened : bool
        Whether the pilot has chosen the targets.
    is_shared : bool
        Whether other outcomes will add runs, and may keep it from stopping at a look.
    shares_layout : bool
        Whether one search lays out the runs of them all, so that it must keep every arm.
    may_drift : bool
        Whether blocks may move an outcome past a level, and so change which answers are right
        from one look to the next.
    """

    problem: Problem
    question: Question
    delta: float
    eps: float | None = None
    budget: float | None = None
    costs: Floats | None = None
    layout: Layout = field(default_factory=Layout)
    made: Runs = field(default_factory=Runs.of)
    seed: int = 0
    progress: bool = False
    power: float = USUAL_POWER
    is_screened: bool = False
    is_shared: bool = False
    shares_layout: bool = False
    may_drift: bool = False

    @property
    def goal(self) -> float | None:
        """``eps``, in units of the noise."""
        return None if self.eps is None else self.eps / self.problem.noise_unit

    @property
    def estimates_at_once(self) -> int:
        """How many of the noise's estimates one margin's error can involve.

        Blocks or earlier runs may join groups that the model keeps apart.
        """
        problem, count = self.problem, max(len(self.problem.noise.dfs), 1)
        are_joined = self.layout.shifts or self.made.earlier or problem.target_arms is None
        if are_joined or not are_fitted_apart(problem):
            return count
        return min(count, 1 + self.question.relative)

"""One outcome's part in a plan: its problem, the reductions of that, and its guarantee."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import ArrayLike

from designs import read_only
from linbai.planning import caveats
from linbai.planning.comparisons import as_frame
from linbai.planning.departing import Depart
from linbai.planning.linearising import Linearise, LineariseRates, OwnRates
from linbai.planning.problem import PlanningProblem
from linbai.planning.recounting import Recount
from linbai.planning.reductions import Reduction, solve_through
from linbai.planning.result import Plan
from linbai.planning.reuse import Reuse, ReuseGroups
from linbai.planning.screening import Screen
from linbai.planning.solution import Screening, Solution
from linbai.studies.choices import adding
from linbai.studies.study import Study, unpack
from theory import Instance, Problem, is_saturated
from theory.noise import Rates

# From each outcome's linear problem to its solution. They all have the same runs.
JointSolver = Callable[[Sequence[PlanningProblem]], list[Solution]]


@dataclass(frozen=True, eq=False)
class Part:
    """``made`` is as for `linbai.plan`, and ``hint`` ends any refusal that is this part's own."""

    subject: Problem | Instance | Study
    planning: PlanningProblem
    made: bool | ArrayLike
    screening: Screening | None = None
    hint: str = ""
    recount: Recount | None = None

    def asking(self, **changes: Any) -> Self:
        """With these changes to its problem."""
        return replace(self, planning=replace(self.planning, **changes))

    def reductions(self, *, in_groups: bool = False) -> list[Reduction]:
        """Those that leave a linear problem with stated sds."""
        (_, instance, study), problem = unpack(self.subject), self.planning.problem
        departs = problem.misfit.is_wide and not is_saturated(problem)
        found: list[Reduction] = []
        if self.made is not False and self.made is not None:
            found.append(ReuseGroups(self.made) if in_groups else Reuse(self.made, study))
        if self.screening:
            found.append(Screen(self.screening))
        if isinstance(problem.noise, Rates) and departs and study:
            found.append(OwnRates(problem.noise, study))
        elif isinstance(problem.noise, Rates):
            found.append(LineariseRates(problem.noise, instance, study))
        elif problem.noise.follows_means:
            found.append(Linearise(study))
        found += filter(None, [self.recount])
        return [*found, Depart(independent=not in_groups)] if departs else found

    def solved(self) -> Solution:
        """With runs that are chosen for this outcome alone."""
        with adding(self.hint):
            return solve_through(self.reductions(), self.planning)

    def guaranteed(self, confidence: float, found: Solution) -> Plan:
        """The plan with its guarantee alone."""
        planning, study = self.planning, unpack(self.subject)[2]
        best, made = found.best, found.solved.made.earlier
        promise, kind = "Within eps for every θ, under the assumptions above.", "guarantee"
        if planning.problem.misfit.pilot_sizes:
            promise, kind = "Within eps on average over departures of the size seen.", "calibrated"
        assumptions = caveats.assumptions(planning, study, in_blocks=best.blocks is not None)
        if best.field:
            promise = "Within eps on average over new groups, and over the pilot."
            kind = "calibrated"
            assumptions = caveats.assumptions_in_groups(planning.problem, study, best.field)
        unit = self.recount.describe() if self.recount else ""
        return Plan(
            guaranteed_budget=best.budget,
            eps=planning.eps or best.shortfall * found.solved.problem.noise_unit,
            confidence=confidence,
            allocation=read_only(best.counts),
            runs_made=made,
            uniform_saving=found.saving,
            comparisons=as_frame([("This plan", kind, best.budget + made, promise)]),
            replay=None,
            assumptions=" ".join(filter(None, [assumptions, found.assumption, unit])),
            warnings=(),
            seed=planning.seed,
            subject=self.subject,
            costs=planning.costs,
            _asked=planning,
            _solution=found,
            _refuted=caveats.refuted(self.subject),
        )


def solve_together(parts: Sequence[Part], joint: JointSolver, *, in_groups: bool) -> list[Solution]:
    """Each part's reductions wrap the next one's, so that ``joint`` gets all the linear problems
    at once. A reduction that asks twice keeps its second answer, and so does every other part.
    """
    first, *rest = parts
    others: list[Solution] = []
    with ExitStack() as hinted:
        hinted.enter_context(adding(first.hint))

        def plainer(linear: PlanningProblem) -> Solution:
            hinted.close()
            mine: list[Solution] = []

            def beside(later: Sequence[PlanningProblem]) -> list[Solution]:
                mine[:] = joint([linear, *later])
                return mine[1:]

            others[:] = solve_together(rest, beside, in_groups=in_groups) if rest else beside([])
            return mine[0]

        found = solve_through(first.reductions(in_groups=in_groups), first.planning, plainer)
    return [found, *others]

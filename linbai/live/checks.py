"""Which check a plan's results get."""

from functools import partial

from linbai.live.plan_check import PlanCheck
from linbai.live.remaining import Remaining, remaining_of
from linbai.live.requiring.planned import limits_check_of
from linbai.live.state import State
from linbai.live.win_check import check_of
from linbai.models import Examination
from theory.misfit import Departures
from theory.problem import with_misfit


def plan_check(state: State) -> PlanCheck | None:
    """None unless the experiment is a plan with no run open, and with a choice left to make."""
    remaining = remaining_of(state)
    if not (state.header.promise and state.issued and remaining.has_choice) or state.is_waiting:
        return None
    kind = limits_check_of if state.views else check_of
    return state.remembered("plan check", partial(kind, remaining))


def examination_of(remaining: Remaining, *, for_analysis: bool = False) -> Examination:
    """That of the results, which gives up the formula if a finished plan's own check has."""
    state, found = remaining.state, remaining.examination(for_analysis=for_analysis)
    check = plan_check(state) if state.is_done else None
    if check is None or found.is_wide or not check.departs:
        return found
    problem = with_misfit(found.problem, Departures())
    name = f"widened, with {found.runs.earlier} earlier runs"
    return state.remembered(
        name, lambda: Examination(problem, found.runs, found.nuisance, is_refuted=True)
    )

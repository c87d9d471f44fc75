"""What a plan for `Improves` must be told."""

from designs import as_probability
from linbai.planning.problem import USUAL_POWER
from theory import Question
from theory.questions import Improves


def checked_power(
    question: Question | None, power: float | None, delta: float, budget: float | None
) -> float:
    """The power to plan for. It is refused of any other question, where it would be ignored."""
    if not isinstance(question, Improves):
        if power is not None:
            raise ValueError(
                "power (--power) is for question=Improves(control, lift) (--control X --lift L). "
                "For any other question, confidence is the chance of a right answer."
            )
        return USUAL_POWER
    power = as_probability("power", USUAL_POWER if power is None else power)
    if power <= delta * (1 + 1e-9):
        raise ValueError(
            f"power={power:g} is not above the rate of false wins, {delta:.3g}, which drawing lots "
            "would reach with no runs. Choose a higher one, such as 0.8."
        )
    if bool(question.lift) == (budget is not None):
        raise ValueError(
            "Give exactly one of a lift above 0 (--lift), to find the runs that it needs, and "
            "budget (--budget), to find the least lift that those runs would show."
        )
    return power


def power_within_limits(power: float, risk: float) -> float:
    """The main outcome's, where the limits hold a winner back with at most the chance ``risk``."""
    if power + risk >= 1:
        raise ValueError(
            f"With limits, the power must be below {1 - risk:.3g}, since a limit may hold back a "
            "setting that has the lift. Lower it, or raise the confidence."
        )
    return power + risk

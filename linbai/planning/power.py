"""What a plan for `Improves` must be told."""

from designs import as_probability
from linbai.planning.problem import USUAL_POWER
from theory import Question
from theory.questions import Improves


def checked_power(
    question: Question | None,
    power: float | None,
    delta: float,
    budget: float | None,
    *,
    screen: bool,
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
    if screen:
        raise ValueError(
            "screen (--screen) does not go with Improves, since a pilot could drop a variant that "
            "has the lift. To count the pilot's runs, give made=True (--reuse-pilot)."
        )
    return power

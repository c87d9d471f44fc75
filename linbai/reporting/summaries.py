"""The long forms of results, as text."""

import math

from linbai.studies.study import unpack
from linbai.support import text
from theory import Question
from theory.characteristic_time import CharacteristicTime, error_divergence

SUMMARY_LEGEND = text.paragraph(
    "These are estimates by simulation. Success is the share of right answers, and regret is how "
    "far the answer falls short. From 'settled at' samples on, a right answer no longer changed."
)


def heading(subject: object) -> str:
    """What was worked on."""
    problem, _, study = unpack(subject)
    return str(study) if study else repr(problem).strip("<>")


def time_text(time: CharacteristicTime, question: Question) -> str:
    """A characteristic time, and the bound that it gives."""
    least = math.ceil(time.lower_bound * error_divergence(0.05))
    meaning = (
        "So at these means, no method that is right 95% of the time for every θ averages "
        f"fewer than {least:,} runs."
    )
    if time.is_limit:
        meaning = (
            "With eps > 0 that is only a limit: as the error δ allowed falls to 0, no method's "
            "mean runs over log(1/δ) stay below it. It bounds nothing at a given confidence."
        )
    return text.paragraph(
        f"The characteristic time of {question!r} is {time.value:.8g}, and surely at least "
        f"{time.lower_bound:.8g} (solver: {time.solver}). {meaning}"
    )

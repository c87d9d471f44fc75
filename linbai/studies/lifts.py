"""A gain over the control, in the outcome's units and as a percentage of the control's mean."""

import re
from typing import Any

from linbai.studies.study import Study, sign_of, unpack
from linbai.support.text import number
from theory import Instance, Problem
from theory.questions import BeatsControl, Improves


def in_outcome_units(question: Any, subject: Problem | Instance | Study) -> Any:
    """The question, with any lift that is a percentage taken of the control's mean."""
    if not isinstance(question, Improves):
        return question
    mean = _control_mean(question, subject)
    return (question.at_baseline(mean) if mean else question).posed(unpack(subject)[0])


def lift_text(question: Improves, subject: Problem | Instance | Study) -> str:
    """Both ways, where the control's mean is known and above 0."""
    mean, lift = _control_mean(question, subject) or 0, question.eps
    share = f" ({number(100 * lift / mean, 3)}% of its {number(mean)})" if mean > 0 else ""
    return f"{number(lift)}{share}"


def is_transformed(outcome: str) -> bool:
    """Whether it is a function of a column, such as its logarithm. I(...) is only arithmetic."""
    return bool(re.match(r"(np\.)?(log\w*|sqrt|exp\w*|asin|scale)\(", outcome))


def _control_mean(question: Improves, subject: Problem | Instance | Study) -> float | None:
    """As given or fitted, in the outcome's sign. None where a percentage of it would mislead."""
    problem, instance, study = unpack(subject)
    if study and is_transformed(study.outcome or ""):
        return None
    position = BeatsControl(question.control).posed(problem).position
    sign = sign_of(subject) or 1
    return None if instance is None else sign * float(instance.target_means[position])

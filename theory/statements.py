"""An instance as a proof states it."""

from typing import Any

from designs.statement import Statement
from theory.instance import Instance
from theory.problem import Problem

_FAMILY = (
    "With a family, the rates are not rational numbers, so there is no exact proof. The design's "
    "certificate still bounds its optimum in floating point."
)


def stated(quantity: str, subject: Instance | Problem, d: int, **more: Any) -> Statement:
    """This quantity, for the first ``d`` features."""
    problem = subject.problem if isinstance(subject, Instance) else subject
    numbers = {
        "arms": problem.arms,
        "targets": problem.targets if problem.has_separate_targets else None,
        "d": d,
        "noise_sd": 1 if problem.noise_sd is None else problem.noise_sd,
    }
    if not isinstance(subject, Instance):
        return Statement(quantity, numbers | more, labels=problem.labels)
    truth = {"means": subject.target_means} if subject.theta is None else {"theta": subject.theta}
    obstacle = _FAMILY if problem.family else ""
    return Statement(quantity, numbers | truth | more, labels=problem.labels, obstacle=obstacle)

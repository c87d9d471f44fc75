"""Whether a plan or a pilot can begin an experiment."""

import numpy as np

from linbai.algorithms import Static
from linbai.planning.result import Plan
from linbai.protocol import Algorithm, conduct_of
from linbai.studies.study import Study, unpack
from theory.problem import Problem


def live_algorithm(plan: Plan, problem: Problem, *, reuse_pilot: bool) -> Static:
    """What runs the plan on this problem, once its guarantee is found to apply there."""
    planned = unpack(plan.subject)[0]
    for name in ("arms", "targets", "noise_sd", "noise_df", "family", "dispersion", "sign"):
        if not np.array_equal(getattr(planned, name), getattr(problem, name)):
            raise ValueError(
                f"This plan was made for other {name}, so its guarantee does not apply."
            )
    if reuse_pilot and not plan._reuses_pilot:
        raise ValueError(
            "This plan's guarantee is for its own runs alone. To reuse the pilot, plan with "
            "made=True, and without screen."
        )
    return plan._static() if reuse_pilot else plan.algorithm


def check_reuse(study: Study | None, algorithm: Algorithm) -> None:
    if study is None or study.fit is None:
        raise ValueError("reuse_pilot (--reuse-pilot) needs a pilot: a table with outcomes.")
    if isinstance(algorithm, Static) and algorithm.among:
        raise ValueError(
            "A choice among screened targets must rest on new runs alone, so it cannot reuse the "
            "pilot."
        )
    conduct = conduct_of(algorithm)
    if not (conduct.reuses_pilot and conduct.resumes_from_data):
        raise ValueError(
            f"{type(algorithm).__name__} cannot reuse a pilot. Static, TrackBudget and "
            "TrackConfidence can."
        )

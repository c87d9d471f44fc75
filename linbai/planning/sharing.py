"""A certified design for a subject, by the name of its criterion."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from designs import Design, Ints, g_design, minimax_design, xy_design
from linbai.tables.study import Study, arm_table, unpack
from theory.complexities import rho_star
from theory.instance import Instance, linear_problem, require_instance
from theory.problem import Problem

CRITERIA = {
    "xy": "makes the least certain comparison of two settings as precise as possible",
    "g": "makes the least certain setting's predicted mean as precise as possible",
    "rho": "separates the best setting from the rest soonest, if the means are as given or fitted",
}


@dataclass(frozen=True, eq=False)
class Sharing:
    """A design, and its whole runs if a number was given."""

    subject: Problem | Instance | Study
    criterion: str
    design: Design
    counts: Ints | None

    def table(self) -> pd.DataFrame:
        """A row per arm, with its ``share`` and any ``runs``."""
        runs = {} if self.counts is None else {"runs": self.counts}
        return arm_table(self.subject, share=self.design.weights, **runs)

    def to_dict(self) -> dict[str, Any]:
        """Values for JSON, under the design's own names."""
        names = ("weights", "value", "lower_bound", "rank", "solver")
        return {name: getattr(self.design, name) for name in names} | {
            "allocation": self.counts,
            "labels": unpack(self.subject)[0].arm_labels,
            "certificate": vars(self.design.certificate),
        }


def share_runs(
    subject: Problem | Instance | Study,
    criterion: str,
    *,
    runs: int | None,
    eps: float | None,
    solver: str,
    tol: float,
) -> Sharing:
    """`xy_design`, `g_design` or `rho_star` on the subject's arms and targets."""
    problem, fitted, study = unpack(subject)
    linear = linear_problem(fitted) if fitted else problem
    if criterion not in CRITERIA or (eps is not None and criterion != "rho"):
        raise ValueError(
            f"--criterion must be one of {', '.join(CRITERIA)}, and only rho takes --eps."
        )
    if criterion == "rho":
        instance = study.require_instance() if study else require_instance(subject)
        design = rho_star(instance, eps=eps or 0.0, solver=solver, tol=tol)
    elif criterion == "g" and linear.weighted_arms is not problem.arms:
        design = minimax_design(linear.weighted_arms, linear.arms, solver=solver, tol=tol)
    elif criterion == "g":
        design = g_design(problem.arms, solver=solver, tol=tol)
    else:
        design = xy_design(linear.weighted_arms, linear.targets, solver=solver, tol=tol)
    return Sharing(subject, criterion, design, None if runs is None else design.round(runs))

"""A certified design for a subject, by the name of its criterion and limits in its own labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from designs import CRITERIA, Floats, Ints, OptimalDesign, Task, certified, numerics, rated, task_of
from linbai.models import Layout
from linbai.planning.limits import Limits
from linbai.studies.allocation import Allocation
from linbai.studies.study import Study, arm_table, averages_of, pilot_of, unpack, with_columns
from theory import Instance, Problem, require_instance
from theory.complexities import rho_program
from theory.instance import linear_problem

Subject = Problem | Instance | Study

MEANINGS = {name.lower(): kind.meaning for name, kind in CRITERIA.items()} | {
    "rho": "the largest variance of the best setting's lead over a rival, relative to its squared "
    "gap, if the means are as given or fitted"
}


@dataclass(frozen=True)
class Request:
    """The options of ``linbai design``. Costs, caps and constraints are rules for `Limits`."""

    criterion: str
    budget: float | None = None
    block_size: int | None = None
    eps: float | None = None
    costs: Sequence[str] = ()
    caps: Sequence[str] = ()
    constraints: Sequence[str] = ()
    made: Allocation | None = None
    reuse_pilot: bool = False
    score: Allocation | None = None
    solver: str = "auto"
    tol: float = 1e-6


@dataclass(frozen=True, eq=False)
class Sharing:
    """A design and, over (block, arm), any whole runs or the user's own design."""

    subject: Subject
    request: Request
    design: OptimalDesign
    costs: Floats | None
    amounts: Floats | Ints | None = None
    efficiency: float | None = None  # of the amounts, in their blocks

    @property
    def counts(self) -> Ints | None:
        """The whole runs on each arm."""
        if self.amounts is None or (self.request.score and not self.request.score.is_runs):
            return None
        return self.amounts.sum(axis=0).astype(np.int64)

    @property
    def blocks(self) -> Ints | None:
        """The runs over (block, arm), if they are in blocks."""
        if self.amounts is None or not (self.request.block_size or len(self.amounts) > 1):
            return None
        return self.amounts.astype(np.int64)

    @property
    def cost(self) -> float | None:
        """What the whole runs cost."""
        counts = self.counts
        return None if self.costs is None or counts is None else float(self.costs @ counts)

    def table(self) -> pd.DataFrame:
        """A row per arm, with its optimal ``share`` of the runs, and any ``cost`` and ``runs``."""
        weights = self.design.weights
        shares = weights if self.costs is None else weights / weights.sum()
        columns = {"cost": self.costs, "share": shares, "runs": self.counts}
        return arm_table(self.subject, **{k: v for k, v in columns.items() if v is not None})

    def block_table(self) -> pd.DataFrame:
        """A row for each setting in each ``block``, from 1, with its ``runs`` there."""
        assert self.blocks is not None
        block, arm = np.nonzero(self.blocks)
        rows = with_columns(
            arm_table(self.subject).iloc[arm], block=block + 1, runs=self.blocks[block, arm]
        )
        return rows[["block", *rows.columns.drop("block")]]

    def to_dict(self) -> dict[str, Any]:
        """Values for JSON, under the design's own names."""
        names = ("weights", "value", "lower_bound", "rank", "solver")
        certificate = self.design.certificate
        return {name: getattr(self.design, name) for name in names} | {
            "criterion": self.request.criterion,
            "allocation": self.counts,
            "blocks": self.blocks,
            "efficiency": self.efficiency,
            "cost": self.cost,
            "labels": unpack(self.subject)[0].arm_labels,
            "certificate": {
                name: getattr(certificate, name)
                for name in ("directions", "weights", "vectors", "targets", "prices", "level")
            },
        }


@numerics()
def share_runs(subject: Subject, request: Request) -> Sharing:
    """The optimal design, with its whole runs or with the rating of the user's own."""
    _check(request)
    _refuse_unused_targets(subject, request.criterion)
    labels, budget = unpack(subject)[0].arm_labels, request.budget
    costs = _costs(subject, request)
    if request.score:
        amounts = request.score.amounts
        if request.score.is_runs:
            budget = float(amounts.sum() if costs is None else amounts.sum(axis=0) @ costs)
        elif budget:
            amounts = amounts * budget / (amounts.sum() if costs is None else amounts[0] @ costs)
    if (request.made or request.reuse_pilot) and not budget:
        raise ValueError(
            "Beside runs already made, the best design depends on how many follow. Give --runs or, "
            "with costs, --budget."
        )
    task = _task(subject, request, costs, Limits(labels, budget, costs is not None))
    if request.score:
        design, efficiency = rated(task, amounts, request.solver, request.tol)
        return Sharing(subject, request, design, costs, amounts, efficiency)
    if budget is None:
        return Sharing(subject, request, certified(task, request.solver, request.tol), costs)
    design = certified(task.on_budget(budget), request.solver, request.tol)
    size = request.block_size
    runs = design.round(budget)[None] if size is None else design.blocks(budget, size)
    return Sharing(subject, request, design, costs, runs, design._efficiency(runs, budget))


def _check(request: Request) -> None:
    if request.criterion not in MEANINGS or (
        request.eps is not None and request.criterion != "rho"
    ):
        raise ValueError(
            f"--criterion must be one of {', '.join(CRITERIA)} and rho, and only rho takes --eps."
        )
    if request.made and request.reuse_pilot:
        raise ValueError("Give the runs already made by --made or by --reuse-pilot, not both.")
    if request.made and not request.made.is_runs:
        raise ValueError("--made needs numbers of runs, in a column 'runs' or as a row for each.")
    if request.score and (request.block_size or (request.budget and request.score.is_runs)):
        raise ValueError(
            "--score takes the runs and any blocks from its file, so leave out --runs and "
            "--block-size."
        )
    if request.block_size is not None and request.budget is None:
        raise ValueError("--block-size needs --runs or, with costs, --budget.")


def _refuse_unused_targets(subject: Subject, criterion: str) -> None:
    if isinstance(subject, Study) and criterion in ("d", "a", "e", "g"):
        problem = subject.problem
        if set(problem.labels) != set(problem.arm_labels):
            raise ValueError(
                f"--criterion {criterion.upper()} is about the whole model, so --by and --targets "
                "would be ignored. Leave them out, or use --criterion XY or I."
            )


def _costs(subject: Subject, request: Request) -> Floats | None:
    """The rules given, over any costs that the table has."""
    problem, _, study = unpack(subject)
    own = study.costs if study else None
    return Limits(problem.arm_labels, None).costs(request.costs, own) if request.costs else own


def _without_baselines(study: Study) -> Floats | None:
    """What takes its features to a coefficient for every level; None if it has no labels.

    With a baseline, A and E would favour whichever level comes first in the alphabet.
    """
    averages, arms = averages_of(study), study.problem.arms
    every = averages.model.features(averages.settings, averages.runs, every_level=True)
    if every.names == averages.features.names:
        return None
    columns = every.matrix[averages.arms]
    axes = np.linalg.svd(columns, full_matrices=False)[2][: study.problem.rank]
    return np.linalg.lstsq(arms, columns @ axes.T)[0]


def _task(subject: Subject, request: Request, costs: Floats | None, limits: Limits) -> Task:
    problem, fitted, study = unpack(subject)
    linear = linear_problem(fitted) if fitted else problem
    name, targets, rho = request.criterion, None, None
    if name == "rho":
        instance = study.require_instance() if study else require_instance(subject)
        rho = rho_program(instance, None, request.eps or 0.0)
        name, targets = "g", rho.directions.rows
    elif CRITERIA[name.upper()].takes_targets:
        targets = linear.arms if name == "g" else linear.targets
    made = request.made.amounts.sum(axis=0) if request.made else None
    if request.reuse_pilot:
        if study is None:
            raise ValueError("--reuse-pilot needs a TABLE with outcomes. Here, give --made.")
        made = Layout().information(linear, pilot_of(study))
    arms = linear.weighted_arms
    if study and name in ("a", "e") and (basis := _without_baselines(study)) is not None:
        arms, made = arms @ basis, np.asarray(made) @ basis if request.reuse_pilot else made
    matrix, bounds, names = limits.constraints(request.constraints)
    task = task_of(
        arms,
        name,
        targets=targets,
        costs=costs,
        caps=limits.caps(request.caps) if request.caps else None,
        constraints=(matrix, bounds) if names else None,
        made=made,
        labels=problem.arm_labels,
        target_labels=problem.arm_labels if name == "g" else problem.labels,
        constraint_names=names,
    )
    return task.restated(rho.statement, rho.directions) if rho else task

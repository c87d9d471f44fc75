"""Whole runs for a factorial that can be listed, but is too large for rounding to search well."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linbai.exact.design import exact_design
from linbai.formulas.random_terms import split_random
from linbai.planning.sharing import Sharing
from linbai.studies.allocation import read_allocation
from linbai.studies.study import Study

_FEW = 10_000  # settings


def with_exact_runs(sharing: Sharing, forbid: Sequence[str] | None, seed: int) -> Sharing:
    """With the runs of `exact_design`, if it can solve the same problem and does better."""
    study, request = sharing.subject, sharing.request
    if not (isinstance(study, Study) and request.budget and len(study.settings) > _FEW):
        return sharing
    problem, limits = study.problem, (request.caps, request.constraints, request.reuse_pilot)
    is_plain = not (any(limits) or request.made or request.score) and sharing.costs is None
    is_even = not (problem.family or isinstance(problem.noise.sd, np.ndarray))
    if not (is_plain and is_even and problem.labels == problem.arm_labels):
        return sharing
    try:
        with warnings.catch_warnings(action="ignore"):  # the study has given them
            design = exact_design(
                {str(name): own.drop_duplicates().tolist() for name, own in study.settings.items()},
                split_random(study.formula)[0],
                int(request.budget),
                criterion=request.criterion,
                forbid=forbid,
                block_size=request.block_size,
                rng=seed,
            )
            amounts = read_allocation(study, design.table).amounts
    except ValueError:  # another criterion, or past its size limits
        return sharing
    # A transform such as poly() takes its scale from the table, so the values may not compare.
    rows, totals = design.model_matrix.to_numpy(), amounts.sum(axis=0)
    theirs = problem.arms[totals > 0]
    if theirs.shape[1] != rows.shape[1] or not np.allclose(
        totals[totals > 0] @ theirs**2, (rows**2).sum(axis=0), atol=0
    ):
        return sharing
    if (efficiency := sharing.design.lower_bound / design.value) <= (sharing.efficiency or 0):
        return sharing
    return replace(sharing, amounts=amounts.astype(np.int64), efficiency=efficiency)

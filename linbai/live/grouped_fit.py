"""The results of a plan that counts groups, fitted with the plan's own terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from designs import Floats, Ints
from linbai.live.book import Grouped
from linbai.live.state import State
from linbai.models import Examination, LinearModel, Runs
from linbai.models.mixed.examination import examined
from linbai.models.mixed.model import MixedModel, grouped_runs
from linbai.models.mixed.reml import Components, NotConvergedError, obstacles, reml
from linbai.models.mixed.terms import combined
from linbai.models.terms import Blocks, Covariate
from linbai.planning.books import column_of
from theory import Problem, with_noise
from theory.noise import Estimated, Known
from theory.problem import factors_of

LEVEL = 0.03  # of the tests of the formula
_ABSORBED = ("every row", "confounded")  # obstacles of a term whose variance another takes up


class GroupedFit(NamedTuple):
    """``is_borrowed`` if the runs cannot give some variance, so that the pilot's stand in."""

    model: MixedModel
    runs: Runs
    found: Examination
    is_borrowed: bool


def runs_in_groups(state: State, grouped: Grouped) -> Runs:
    """An entry for each run issued, with its blocks and the groups of each term."""
    field, runs = grouped.field, Runs.of(*map(state.each_run, range(len(state.issued))))
    names = filter(None, [*(level.name for level in field.levels), field.small])
    columns = {name: np.array(state.run_groups[column_of(name)]) for name in names}
    factors = factors_of(state.problem)
    columns |= dict(zip(field.factors, factors.arms[runs.indices].T, strict=True))

    def amounts(name: str) -> Floats:
        return np.asarray(factors.values[field.factors.index(name)])[columns[name]]

    def labels(names: tuple[str, ...]) -> Ints:
        return combined((columns[name] for name in names), len(runs.indices))

    return replace(
        runs,
        groups={":".join(own): labels(tuple(own)) for own in field.blocks},
        random={own.name: labels(own.grouped_by) for own in field.terms},
        slopes={
            own.name: own.loadings(amounts(own.factors[0])) for own in field.terms if own.slope
        },
        batches=None,
    )


def with_pilot(pilot: Runs, runs: Runs) -> Runs:
    """Both as one table, in which they share no group."""

    def joined(kind: str, *, are_labels: bool) -> dict[str, np.ndarray]:
        earlier, later = (getattr(own, kind) for own in (pilot, runs))
        found = {}
        for name in {**earlier, **later}:
            first = earlier.get(name, 0 * pilot.indices)
            second = later.get(name, 0 * runs.indices)
            found[name] = np.r_[first, second + are_labels * (first.max(initial=0) + 1)]
        return found

    columns = (
        np.r_[getattr(pilot, own), getattr(runs, own)] for own in ("indices", "counts", "sums")
    )
    return Runs(
        *columns,
        groups=joined("groups", are_labels=True),
        covariates=joined("covariates", are_labels=False),
        random=joined("random", are_labels=True),
        slopes=joined("slopes", are_labels=False),
    )


def fitted_in_groups(
    problem: Problem, runs: Runs, pilots: Components, *, is_refuted: bool
) -> GroupedFit:
    """For runs that all have a result. ``pilots`` are the pilot's variances."""
    blocks = [Blocks(name) for name, own in runs.groups.items() if np.ptp(own)]
    if type(problem.noise) is Known or problem.noise.groups is not None:
        # The working sd is a whole run's, so it gives only the ratios between settings.
        problem = with_noise(problem, Estimated(problem.noise.sd, 1.0))  # type: ignore[arg-type]
    plain = LinearModel(problem, (*blocks, *map(Covariate, runs.covariates)))
    entries = grouped_runs(plain, runs, list(runs.random))
    hindered = obstacles(entries) if entries.df and entries.scale else None
    own = None
    if hindered is not None:
        kept = {name: labels for name, labels in entries.groupings.items() if name not in hindered}
        try:
            own = reml(entries.grouped_by(kept))[0]
        except NotConvergedError:
            own = None
    if own is None or own.is_degenerate or not set((hindered or {}).values()) <= set(_ABSORBED):
        added = {name: own for name, own in runs.random.items() if name not in pilots.names}
        runs = replace(runs, groups={**runs.groups, **added})  # blocks that the pilot did not have
        plain = replace(
            plain, nuisance=(*plain.nuisance, *(Blocks(n) for n in added if np.ptp(added[n])))
        )
        model = MixedModel.given(plain, _at_least(pilots, own, hindered or {}), runs)
        found = Examination(model.problem, runs, model.nuisance, LEVEL, None, is_refuted)
        return GroupedFit(model.with_even_blocks(runs), runs, found, is_borrowed=True)
    model = MixedModel.given(plain, own, runs).with_even_blocks(runs)
    is_refuted = is_refuted or model.lack_of_fit_p(runs) < LEVEL / 2
    model, found = examined(model, runs, LEVEL / 2, is_refuted=is_refuted)
    return GroupedFit(model, runs, found, is_borrowed=False)


def _at_least(
    pilots: Components, own: Components | None, hindered: Mapping[str, str]
) -> Components:
    """The pilot's variances, raised to any larger ones that the new runs show."""
    if own is None:
        return pilots
    seen = dict(zip(own.names, own.variances, strict=False))
    terms = [
        max(size, seen.get(name, 0))
        for name, size in zip(pilots.names, pilots.variances, strict=False)
    ]
    absorbed = sum(
        size
        for name, size in zip(pilots.names, terms, strict=True)
        if hindered.get(name) == "every row"
    )
    raised = replace(pilots, variances=np.r_[terms, pilots.variances[-1]])
    return raised.with_residual(own.variances[-1] - absorbed)

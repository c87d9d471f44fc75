"""The phases of OD-LinBAI and its rivals, and the one batch of a static design."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from designs import Floats, Ints
from linbai.verification.steps.geometry import (
    DESIGN_SLACK,
    Geometry,
    estimator_for,
    expect_rounding,
    leaders,
)
from linbai.verification.steps.recording import Recording
from theory.claims.reference import Estimator, ReferenceModel, TooCloseToCallError

# Checks a phase's counts. Returns its least squares, or None if plain averages rank the survivors.
Phase = Callable[[Ints, Ints], Estimator | None]

_NEGLIGIBLE = 1e-5  # OD-LinBAI drops smaller weights
_ROUNDING = 1e-9


def od_linbai(run: Recording, geometry: Geometry, budget: int) -> None:
    """Its proof rests on each survivor's variance being at most (their span's dimension)/m."""
    problem = geometry.problem
    d = max(ReferenceModel.of(problem.targets, problem.targets).rank, 1)
    kept = [math.ceil(d / 2**phase) for phase in range(1, max(math.ceil(math.log2(d)), 1) + 1)]
    m = (budget - min(problem.n_targets, d * (d + 1) // 2) - sum(kept[:-1])) / len(kept)

    def phase(survivors: Ints, counts: Ints) -> Estimator:
        estimator, span = _among_survivors(run, survivors, counts)
        most = m + min(len(survivors), span * (span + 1) // 2 + 1)
        run.expect(
            m * (1 - _ROUNDING) <= counts.sum() <= most,
            f"it pulls {counts.sum():,} times, where the rule gives {m:,.0f} to {most:,.0f}",
        )
        allowed = span / m * (DESIGN_SLACK + _NEGLIGIBLE * len(survivors) * span)
        run.expect(
            estimator.worst_row() <= allowed,
            f"a survivor's variance is {estimator.worst_row():.4g}, where the G-optimal design "
            f"gives {span / m:.4g}",
        )
        return estimator

    _halve(run, f"OD-LinBAI(T={budget})", kept, phase)


def gse(run: Recording, geometry: Geometry, budget: int) -> None:
    """Equal stages on the survivors' G-optimal design."""
    kept = _halves(geometry.problem.n_targets)

    def phase(survivors: Ints, counts: Ints) -> Estimator:
        pulls = _expect_total(run, counts, budget // len(kept))
        estimator, span = _among_survivors(run, survivors, counts)
        expect_rounding(run, estimator.worst_row(), span, pulls, span)
        return estimator

    _halve(run, f"GSE(T={budget})", kept, phase)


def linear_exploration(run: Recording, geometry: Geometry, budget: int) -> None:
    """Equal rounds on the survivors' XY design."""
    kept = _halves(geometry.problem.n_targets)
    _halve(run, f"LinearExploration(T={budget})", kept, _xy(run, geometry, budget // len(kept)))


def sequential_halving(run: Recording, geometry: Geometry, budget: int) -> None:
    """Equal rounds, shared equally among the survivors."""
    kept = _halves(geometry.problem.n_targets)

    def phase(survivors: Ints, counts: Ints) -> None:
        each = budget // len(kept) // len(survivors)
        due = each * np.bincount(run.arms_of(survivors), minlength=len(counts))
        run.expect(
            (counts == due).all(), f"it does not pull just the survivors, {each:,} times each"
        )

    _halve(run, f"SequentialHalving(T={budget})", kept, phase)


def static(run: Recording, geometry: Geometry, budget: int) -> None:
    """One batch on the XY design, and then the best estimate."""
    _halve(run, f"Static(T={budget})", [1], _xy(run, geometry, budget))


def _xy(run: Recording, geometry: Geometry, pulls: int) -> Phase:
    def phase(survivors: Ints, counts: Ints) -> Estimator:
        _expect_total(run, counts, pulls)
        model = geometry.model(survivors, geometry.problem.dim)
        estimator = estimator_for(run, model, counts)
        optimum = geometry.iota(survivors, geometry.problem.dim).high
        expect_rounding(run, estimator.worst_pair(), optimum, pulls, model.rank)
        return estimator

    return phase


def _halve(run: Recording, name: str, kept: Sequence[int], phase: Phase) -> None:
    """Each phase keeps so many of the best, by that phase's data alone."""
    survivors = np.arange(run.instance.problem.n_targets)
    for number, size in enumerate(kept, start=1):
        run.place = f"in phase {number} of {name}"
        counts = run.counts()
        run.expect_noted("survivors", survivors, "its survivors")
        estimator = phase(survivors, counts)
        averages = run.draw(counts, centred=run.probing)
        run.deliver(averages)
        if estimator:
            estimates, blur = estimator.estimates(averages), estimator.blur(averages)
        else:
            estimates, blur = averages[run.arms_of(survivors)], _ROUNDING * abs(averages).max()
        if number == len(kept):
            run.expect_end(leaders(survivors, estimates, blur))
        else:
            survivors = _best(survivors, estimates, size, blur)


def _best(survivors: Ints, estimates: Floats, size: int, blur: float) -> Ints:
    order = np.argsort(-estimates)
    if size < len(order) and estimates[order[size - 1]] - estimates[order[size]] <= blur:
        raise TooCloseToCallError("There is a tie for the last place.")
    return np.sort(survivors[order[:size]])


def _among_survivors(run: Recording, survivors: Ints, counts: Ints) -> tuple[Estimator, int]:
    """For a phase that pulls the survivors only: its least squares, and their span's dimension."""
    run.expect(not np.delete(counts, run.arms_of(survivors)).any(), "it pulls an arm that is out")
    rows = run.instance.targets[survivors]
    estimator = estimator_for(run, ReferenceModel.of(run.instance.arms, rows), counts)
    return estimator, ReferenceModel.of(rows, rows).rank


def _expect_total(run: Recording, counts: Ints, due: int) -> int:
    run.expect(
        counts.sum() == due, f"it pulls {counts.sum():,} times, where the rule gives {due:,}"
    )
    return due


def _halves(n_targets: int) -> list[int]:
    return [-(-n_targets // 2**phase) for phase in range(1, (n_targets - 1).bit_length() + 1)]

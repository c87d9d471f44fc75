"""A study's model, widened until its own runs do not refute it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from linbai.models import Examination, LinearModel, Runs
from linbai.models.mixed.examination import examined
from linbai.models.mixed.model import MixedModel
from linbai.models.mixed.terms import RandomTerm
from linbai.models.wider.examination import before_its_runs
from linbai.models.wider.own_means import MAX_COLUMNS, SMALL, with_own_means
from theory import Problem, with_noise
from theory.misfit import Departures, Misfit
from theory.noise import Estimated, Known, Noise, Rates, Unknown
from theory.problem import factors_of, with_misfit

# Beside the F tests of the study's warnings. The noise's three tests each have half of it.
TABLE_LEVEL = 0.02


@dataclass(frozen=True, eq=False)
class Assessment:
    """What every analysis, plan, simulation and experiment on a study works with.

    Attributes
    ----------
    problem : Problem
        With the trust in the formula, and the noise, that the runs leave.
    model : LinearModel
        That of the table's own runs, in the same features and with one noise for all.
    found : Examination or None
        Of those runs.
    raised : float
        By how much that problem's largest variance was raised for unequal noise.
    """

    problem: Problem
    model: LinearModel
    found: Examination | None = None
    raised: float = 1.0

    @property
    def usual_variance(self) -> float:
        """That of a run which was not raised or, with a family, its dispersion."""
        problem = self.problem
        return (problem.dispersion if problem.family else problem.noise_unit**2) / self.raised

    @property
    def is_wide(self) -> bool:
        """Whether the estimates are other than those of the model's features."""
        return self.found is not None and self.found.is_wide

    @property
    def refuted(self) -> tuple[str, ...]:
        """What the runs refute, of the "formula" and the "noise", and is assumed all the same."""
        if self.found is None or self.problem.misfit.widens:
            return ()
        faults = {"formula": self.found.refutes_formula, "noise": self.found.noise.faults}
        return tuple(name for name, is_refuted in faults.items() if is_refuted)

    def require_noise(self) -> None:
        """Refuse a table that gave its noise only by way of the formula."""
        if self.found is not None and not self.problem.noise.is_stated:
            raise ValueError(
                "With misfit='any' (--misfit any), only repeats can show the noise, and no setting "
                "has repeats that differ. Repeat some runs, or give noise_sd (--noise-sd)."
            )


def assess(
    problem: Problem, model: LinearModel, runs: Runs | None, misfit: Misfit, *, is_refuted: bool
) -> Assessment:
    """``is_refuted`` is the verdict of the study's own tests of omitted terms."""
    problem, whole = _trusted(problem, model, misfit)
    model = replace(model, problem=whole)
    if runs is None:
        return Assessment(problem, model)
    found = _examined(whole, runs, model, is_refuted=is_refuted)
    if not misfit.widens:
        return Assessment(problem, model, found)
    pooled, is_unbound = whole.noise, found.is_wide or misfit.is_free
    if is_unbound and isinstance(pooled, Estimated) and pooled.groups is not None:
        pooled = _by_group(found, pooled)
        if pooled.is_stated:
            found = _examined(with_noise(whole, pooled), runs, model, is_refuted=found.is_wide)
    elif is_unbound or "larger" in found.noise.faults:
        pooled = _as_shown(found, pooled)
    if found.is_wide and not misfit.is_free:
        problem = with_misfit(problem, Departures(found.sizes))
    each = pooled if whole.covariance else found.noise.raising(pooled)
    unit = whole.noise_unit if whole.covariance else None  # by which the terms are sized
    model = replace(model, problem=with_noise(whole, pooled, unit))
    return _with_raised(problem, pooled, each, model, found, unit)


def assess_grouped(
    problem: Problem,
    model: MixedModel,
    runs: Runs,
    terms: Sequence[RandomTerm],
    misfit: Misfit,
    is_refuted: bool,
) -> Assessment:
    """`assess`, with random terms. The problem's noise is that of a run in groups of its own."""
    problem, whole = _trusted(problem, model, misfit)
    model, found = examined(replace(model, problem=whole), runs, TABLE_LEVEL, is_refuted=is_refuted)
    if found.is_wide and not misfit.is_free:
        problem = with_misfit(problem, Departures(found.sizes))
    usual = problem.noise
    if not problem.family:
        usual = model.noise_of_a_run([bool(own.factors) for own in terms])
    return _with_raised(
        problem, usual, found.noise.raising(usual) if misfit.widens else usual, model, found
    )


def _with_raised(
    problem: Problem,
    usual: Noise,
    each: Noise,
    model: LinearModel,
    found: Examination,
    unit: float | None = None,
) -> Assessment:
    problem = with_noise(problem, each.at(np.arange(problem.n_arms)), unit)
    own = Assessment(problem, model, found)
    plain = Assessment(with_noise(model.problem, usual, unit), model)
    return replace(own, raised=own.usual_variance / plain.usual_variance)


def _trusted(problem: Problem, model: LinearModel, misfit: Misfit) -> tuple[Problem, Problem]:
    """The study's problem and its model's, with this trust in their formula."""
    problem, whole = (with_misfit(own, misfit) for own in (problem, model.problem))
    if misfit.is_free and _needs_own_features(whole, model):
        problem, whole = (with_own_means(own, whole.n_arms) for own in (problem, whole))
    return problem, whole


def _examined(problem: Problem, runs: Runs, model: LinearModel, *, is_refuted: bool) -> Examination:
    unstated = with_noise(problem, before_its_runs(problem.noise), problem.noise_unit)
    singles = None if model.nuisance else runs
    return Examination(unstated, runs, model.nuisance, TABLE_LEVEL, singles, is_refuted)


def _needs_own_features(problem: Problem, model: LinearModel) -> bool:
    """A feature for each setting gives the sharpest results, and serves blocks and averages. With
    many settings it is too slow, and each one's own runs are averaged in its place.
    """
    factors = factors_of(problem)
    if (lacking := factors.unrunnable()).any():
        raise ValueError(
            f"With misfit='any' (--misfit any), only a setting's own runs tell its mean, and "
            f"{problem.labels[lacking.argmax()]} is, or is an average over, one that cannot be "
            "run. Add it to the candidates, or use misfit='auto'."
        )
    is_plain = factors.target_arms is not None and not (model.nuisance or problem.covariance)
    if not is_plain and problem.n_arms > MAX_COLUMNS:
        raise ValueError(
            f"There are {problem.n_arms:,} settings, past the size limit of {MAX_COLUMNS:,} for "
            "misfit='any' (--misfit any) with blocks, covariates or by. Use misfit='auto'."
        )
    return problem.rank < problem.n_arms and (problem.n_arms <= SMALL or not is_plain)


def _as_shown(found: Examination, noise: Noise) -> Noise:
    """The noise at the size that the runs show, without any lack of fit."""
    repeats = found.repeats.residuals.total
    if (
        found.problem.misfit.is_free
        and type(noise) is Estimated
        and not (repeats.df >= 1 and repeats.squares)
    ):
        return Unknown()
    variance, df = found.common_variance()
    if isinstance(noise, Rates):
        dispersion = max(variance * found.problem.dispersion, 1)
        return replace(noise, dispersion=dispersion, df=df if 0 < df < np.inf else None)
    if not isinstance(noise, Known | Estimated) or noise.groups is not None or df == np.inf:
        return noise
    return Estimated(noise.sd * variance**0.5, df)


def _by_group(found: Examination, noise: Estimated) -> Noise:
    """Each group's sd from its repeats. Without those, the formula's residuals only bound it."""
    squares, dfs = found.repeats.by_estimate()
    if (dfs < 1).any() or not squares.all():
        return Unknown() if found.problem.misfit.is_free else noise
    ratios = np.sqrt(squares / dfs)[noise.groups]
    return replace(noise, sd=noise.sd * ratios, df=dfs[noise.groups])

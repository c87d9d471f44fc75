"""Other answers to "how many runs?", each with what it promises."""

import math
from collections.abc import Callable
from functools import partial

import pandas as pd
import scipy

from designs import MAX_RUNS, Floats
from linbai.models import Layout
from linbai.planning.guarantee import Guarantee
from linbai.support.progress import tracked
from linbai.support.text import amount
from theory import Best, Instance, Problem, Question, bounds
from theory.characteristic_time import characteristic_design, error_divergence
from theory.complexities import TieError
from theory.search import smallest_integer

Row = tuple[str, str, float, str]

_LARGE = 20_000  # arms × features
_MOST_MARGIN_ENTRIES = 200_000
_VAST = 2e7  # arms × rank²
_SKIPPED = "Skipped, as it is large. See 'linbai complexity'."


def per_arm_power_runs(n_targets: int, effect: float, delta: float) -> float:
    """Runs for two-sided z tests of one setting against each other, at level δ/(K − 1) and power
    1 − δ, for a difference of ``effect`` noise units.

    The power is computed at each candidate, since statsmodels' own root finder can stall.
    """
    from statsmodels.stats.power import NormalIndPower

    def has_power(per_arm: int) -> bool:
        return 1 - NormalIndPower().power(effect, per_arm, delta / (n_targets - 1)) <= delta

    textbook = (
        2
        * (
            (scipy.stats.norm.isf(delta / (n_targets - 1) / 2) + scipy.stats.norm.isf(delta))
            / effect
        )
        ** 2
    )
    if textbook * n_targets > MAX_RUNS:
        return math.inf
    least = max(1, math.floor(textbook * 0.999999))
    return n_targets * (smallest_integer(has_power, guess=least, least=least) or math.inf)


def comparisons(
    problem: Problem,
    instance: Instance | None,
    question: Question,
    delta: float,
    variance: float,
    progress: bool,
) -> list[Row]:
    """Rows of (method, kind, runs, promise). ``variance`` is the plan's XY value."""
    eps, ways_to_err = question.eps, question.ways_to_err(problem.n_targets)
    effect = eps / problem.noise_unit
    rows: list[Row] = [
        (
            "Sub-Gaussian union bound",
            "guarantee",
            math.ceil(2 * variance * math.log(ways_to_err / delta) / effect**2),
            "The plan's promise for any sub-Gaussian noise, if the noise sd is its known constant.",
        )
    ]
    if not isinstance(question, Best):  # the rest are all about the single best
        return rows + ([] if instance is None else _least_samples(instance, question, delta))
    rows += power_analysis(problem, question, delta)
    if instance is not None and is_vast(problem):
        rows.append(("The papers' bounds", "bound", math.nan, _SKIPPED))
    elif instance is not None:
        entries = _papers(instance, eps, delta)
        for method, kind, compute, promise in tracked(
            entries, "Evaluating the papers' bounds", len(entries), progress and is_large(problem)
        ):
            try:
                runs = compute()
                rows.append((method, kind, runs if runs == math.inf else math.ceil(runs), promise))
            except TieError:
                rows.append(
                    (method, kind, math.inf, "The best is tied, so no budget finds the one best.")
                )
            except bounds.NotApplicableError as reason:
                rows.append((method, kind, math.nan, f"Does not apply. {reason}"))
    return rows


def power_analysis(problem: Problem, question: Question, delta: float) -> list[Row]:
    """The textbook's answer for the best, at the largest sd."""
    if not isinstance(question, Best):
        return []
    runs = per_arm_power_runs(problem.n_targets, question.eps / problem.noise_unit, delta)
    promise = (
        "Detects a difference of eps between one setting and each other (Bonferroni z tests, "
        "power equal to the confidence). Uses no model."
    )
    return [("Per-arm power analysis", "classical", runs, promise)]


def plain_row(layout: Layout, plain: Guarantee, made: int, costs: Floats | None) -> Row:
    """The same plan without its looks and blocks."""
    parts = filter(
        None, ["one look" if layout.looks > 1 else "", "one block" if layout.size else ""]
    )
    promise = "The same promise" + (", with no early stop" if layout.looks > 1 else "")
    promise += ", if the runs need no blocks" if layout.size else ""
    promise += "." if costs is None else f". It costs {amount(float(plain.counts @ costs))}."
    return f"With {' and '.join(parts)}", "guarantee", float(plain.budget + made), promise


def is_large(problem: Problem) -> bool:
    """Whether the figures that only accompany a plan would take much longer than the plan."""
    return problem.arms.size > _LARGE


def is_vast(problem: Problem) -> bool:
    """Whether they would do so even to a rough tolerance."""
    return max(problem.n_arms, problem.n_targets) * problem.rank**2 > _VAST


def affordable_tol(problem: Problem) -> float:
    """The accuracy of figures that only accompany a plan."""
    return 2e-2 if is_large(problem) else 1e-6


def as_frame(rows: list[Row]) -> pd.DataFrame:
    """The rows as a table."""
    return pd.DataFrame(rows, columns=["method", "kind", "runs", "promise"]).astype({"runs": float})


def _least_samples(instance: Instance, question: Question, delta: float) -> list[Row]:
    """Left out where its program would take much longer than the plan."""
    problem, method, kind = instance.problem, "Characteristic time", "lower bound"
    if question.ways_to_err(problem.n_targets) * problem.dim > _MOST_MARGIN_ENTRIES:
        return [(method, kind, math.nan, _SKIPPED)]
    if not instance.is_linear(problem.dim):
        return [(method, kind, math.nan, "Does not apply. It needs linear means.")]
    try:
        time = characteristic_design(
            instance, question.with_eps(0), "auto", affordable_tol(problem)
        )
    except TieError:
        return [(method, kind, math.inf, "There is a tie, so no budget finds the exact answer.")]
    promise = (
        "No method that is reliable for every θ averages fewer for the exact answer, at these "
        "means. It does not bound a budget for eps."
    )
    return [(method, kind, math.ceil(time.lower_bound * error_divergence(delta)), promise)]


def _papers(
    instance: Instance, eps: float, delta: float
) -> list[tuple[str, str, Callable[[], float], str]]:
    tol = affordable_tol(instance.problem)  # each bound takes the safe end of its bracket

    def budget(error: Callable[..., float], **options: float | None) -> Callable[[], float]:
        return lambda: bounds.smallest_budget(partial(error, instance, **options), delta)

    # The theorems are about the smallest model that holds the means, which no method is told.
    dim, least = instance.dim, instance.intrinsic_dim
    models: list[tuple[str, int | None, str]] = [("", None, f"the full model (d = {dim})")]
    if least and least < dim:
        smallest = f"the smallest model that holds these means (d = {least} of {dim})"
        models = [("", None, smallest), (", full model", dim, models[0][2])]
    return [
        *(
            (
                f"Theorem 1{name}",
                "lower bound",
                partial(bounds.adaptive_samples_lower, instance, delta, d=d, tol=tol),
                f"No method that is reliable for every θ in {model} averages fewer for the exact "
                "best, at these means. It does not bound a budget for eps.",
            )
            for name, d, model in models
        ),
        *(
            (
                f"Theorem 2{name}",
                "lower bound",
                budget(bounds.static_error_lower, d=d, tol=tol),
                f"No allocation fixed in advance for {model} finds the exact best with fewer, at "
                "these means.",
            )
            for name, d, model in models
        ),
        (
            "Theorem 3 (AdaptiveGEMS)",
            "upper bound",
            partial(bounds.adaptive_gems_samples, instance, delta, tol=tol),
            "Proved enough to settle on the exact best, at these means.",
        ),
        (
            "Theorem 4 (SelectValidate)",
            "upper bound",
            budget(bounds.select_validate_error, tol=tol),
            "Proved enough for the exact best, at these means.",
        ),
        (
            "Theorem 5 (RobustGEMS)",
            "upper bound",
            partial(bounds.robust_gems_samples, instance, delta, eps=eps / 2, tol=tol),
            "Proved enough to settle within eps, at these means.",
        ),
        (
            "Theorem 6 (SelectValidate)",
            "upper bound",
            budget(bounds.select_validate_error, eps=eps / 2, tol=tol),
            "Proved enough for eps, at these means.",
        ),
        (
            "Yang and Tan (ODLinBAI)",
            "upper bound",
            budget(bounds.od_linbai_error),
            "Proved enough for the exact best, at these means.",
        ),
    ]

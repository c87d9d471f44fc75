"""Plots. Each takes an optional Matplotlib ``ax``, and returns the one that it drew on."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from linbai.planning.result import Plan
from linbai.reporting.allocation_plot import allocation
from linbai.reporting.analysis_plots import (
    against_limit,
    effects,
    intervals,
    normal_quantiles,
    residuals,
)
from linbai.reporting.axes import MARKERS, axes_or_new, finish, literal
from linbai.reporting.complexity_plots import complexity_by_instance, complexity_profile
from linbai.simulation.summary import summarize
from linbai.studies.study import working_problem
from linbai.support.names import names_of
from linbai.support.text import number
from theory import Best

__all__ = [
    "against_limit",
    "allocation",
    "complexity_by_instance",
    "complexity_profile",
    "effects",
    "error_against_budget",
    "intervals",
    "normal_quantiles",
    "residuals",
    "sample_complexity",
    "samples_against_delta",
    "sensitivity",
    "success_against_budget",
]


def error_against_budget(results: xr.Dataset, *, log: bool = False, ax: Axes | None = None) -> Axes:
    """Each algorithm's error rate with its 95% band, from a `sweep` over budgets on one instance.

    From `simulate`, which has no budgets, it shows the share of trials not yet settled on a
    correct answer against the samples taken.

    Parameters
    ----------
    results : xarray.Dataset
    log : bool
        Put the error on a log axis. Where no trial erred, a hollow triangle marks its upper limit.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    _require_one(results, "instance", "delta")
    ax, lines, labels, has_limits = axes_or_new(ax), [], names_of(results.algorithm), False
    for at, label in enumerate(results.algorithm.values):
        own = results.sel(algorithm=label)
        if "budget" in own.dims:
            rows = summarize(own.sortby("budget")).table
            low, high = 1 - rows.success_high, 1 - rows.success_low
            is_unseen = (rows.success == 1) & log
            lines.append(
                _band(
                    ax,
                    at,
                    rows.budget,
                    (1 - rows.success).mask(is_unseen),
                    low.mask(is_unseen),
                    high,
                )
            )
            if is_unseen.any():
                ax.plot(rows.budget[is_unseen], high[is_unseen], "v", color=f"C{at}", mfc="white")
                has_limits = True
        else:
            settled = np.sort(own.settled_at.dropna("trial").values).clip(1)
            samples = np.r_[1, settled, max(float(own.samples.max()), 1)]
            unsettled = 1 - np.r_[0, 1 : len(settled) + 1, len(settled)] / own.sizes["trial"]
            lines += ax.step(samples, unsettled, where="post", color=f"C{at}")
    budgeted = "budget" in results.dims
    ax.set(
        xlabel="Budget" if budgeted else "Samples",
        ylabel="Error rate" if budgeted else "Trials not yet settled",
    )
    if has_limits:
        lines += ax.plot([], [], "v", color="grey", mfc="white")
        labels.append("no error seen: upper limit")
    if not log:
        ax.set_ylim(0, None)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return finish(ax, lines, labels, log="xy" if log else "x")


def samples_against_delta(results: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Each algorithm's mean samples with a 95% band, from a `sweep` over deltas on one instance.

    δ falls to the right on a log axis, so samples that grow as log(1/δ) make a straight line.

    Parameters
    ----------
    results : xarray.Dataset
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    _require_one(results, "instance", "budget")
    if "delta" not in results.dims:
        raise ValueError("This plot needs the results of a sweep with deltas=.")
    ax, lines = axes_or_new(ax), []
    for at, label in enumerate(results.algorithm.values):
        rows = summarize(results.sel(algorithm=label).sortby("delta")).table
        mean, margin = rows.mean_samples, 1.96 * rows.samples_se
        lines.append(_band(ax, at, rows.delta, mean, mean - margin, mean + margin))
    ax.set(xlabel="δ: the error allowed", ylabel="Mean samples", ylim=(0, None))
    finish(ax, lines, names_of(results.algorithm), log="x").xaxis.set_inverted(True)
    return ax


def sample_complexity(results: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The samples after which the recommendation stays correct, over the trials in which it does.

    One instance gives a box per algorithm. A `sweep` over instances gives means with 95% bands.
    Of several budgets the largest is shown, and of several deltas the smallest.

    Parameters
    ----------
    results : xarray.Dataset
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    ax, labels = axes_or_new(ax), names_of(results.algorithm)
    if "delta" in results.dims:
        results = results.sel(delta=results.delta.min())
    if "budget" in results.dims:
        results = results.sel(budget=results.budget.max())
    if "instance" not in results.dims:
        boxes = [
            results.settled_at.sel(algorithm=str(label)).dropna("trial").values.clip(1)
            for label in labels
        ]
        ax.boxplot(boxes, whis=(5, 95), showfliers=False)
        ax.set_xticks(range(1, len(labels) + 1), map(literal, labels), rotation=20, ha="right")
        ax.set_ylabel("Samples until settled (5th to 95th percentile)")
        return finish(ax, [], [], log="y")
    lines = []
    for at, label in enumerate(labels):
        rows = summarize(results.sel(algorithm=str(label))).table
        mean, margin = rows.mean_settled_at, 1.96 * rows.settled_at_se
        low = np.maximum(mean - margin, mean / 10)
        lines.append(_band(ax, at, np.arange(len(rows)), mean, low, mean + margin))
    ax.set_xticks(range(results.sizes["instance"]), map(literal, names_of(results.instance)))
    ax.set_ylabel("Mean samples until settled")
    return finish(ax, lines, labels, log="y")


def success_against_budget(plan: Plan, *, ax: Axes | None = None) -> Axes:
    """A plan's simulated success rates with 95% bands, against its guaranteed budget.

    Parameters
    ----------
    plan : Plan
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    if plan.estimates is None:
        raise ValueError(
            "This plan has no estimates. They need means: an Instance, or a pilot with outcomes."
        )
    ax, lines = axes_or_new(ax), []
    for at, label in enumerate(plan.estimates.algorithm.values):
        curve = plan.estimates.sel(algorithm=label).dropna("point")
        lines.append(
            _band(ax, at, curve.tried, curve.success, curve.success_low, curve.success_high)
        )
    total = plan.guaranteed_budget + plan.runs_made
    lines.append(ax.axvline(total, color="black", linestyle="--", linewidth=1))
    goal = "best" if isinstance(plan.question, Best) else "exact answer"
    lines.append(ax.axhline(plan.confidence, color="grey", linestyle=":"))
    ax.set(
        xlabel="Runs",
        ylabel=f"Chance of ending within {number(plan.eps)} of the {goal}",
        ylim=(None, 1.005),
    )
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    labels = [*plan.estimates.algorithm.values, "guaranteed budget", "confidence asked for"]
    return finish(ax, lines, labels, log="x")


def sensitivity(plan: Plan, *, ax: Axes | None = None) -> Axes:
    """The guaranteed budget for other values of eps and of the noise sd. It goes as (sd/eps)².

    Parameters
    ----------
    plan : Plan
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    ax, problem = axes_or_new(ax), working_problem(plan.subject)
    total = plan.guaranteed_budget + plan.runs_made
    eps, factors = plan.eps * np.geomspace(1 / 3, 3, 50), (1.5, 1.0, 0.75)
    lines = []
    for factor in factors:
        runs = np.maximum(total * (factor * plan.eps / eps) ** 2, problem.rank)
        lines += ax.plot(eps, runs, linestyle="-" if factor == 1 else "--")
    lines += ax.plot(plan.eps, total, "ko")
    names = [
        number(factor * problem.noise_unit, 3) if problem.noise.has_one_sd else f"× {factor:g}"
        for factor in factors
    ]
    asked = "The lift" if plan.power else "eps: the shortfall accepted"
    ax.set(xlabel=asked, ylabel="Guaranteed runs in all")
    return finish(ax, lines, [*(f"noise sd {name}" for name in names), "this plan"], log="xy")


def _require_one(results: xr.Dataset, *dimensions: str) -> None:
    for name in dimensions:
        if name in results.dims:
            raise ValueError(f"This plot shows one {name}. Select it by results.sel({name}=...).")


def _band(ax: Axes, at: int, x: Any, y: Any, low: Any, high: Any) -> Any:
    ax.fill_between(x, low, high, color=f"C{at}", alpha=0.15, linewidth=0)
    return ax.plot(x, y, marker=MARKERS[at % len(MARKERS)], markersize=4, color=f"C{at}")[0]

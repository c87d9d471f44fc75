"""Plots of an analysis. Each takes an optional Matplotlib ``ax``, and returns the one drawn on."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from linbai.analysis.result import Analysis, source_of, verdicts_of
from linbai.analysis.verdicts import short_labels
from linbai.analysis.wording import FAILS, TOO_CLOSE
from linbai.reporting.axes import axes_or_new, finish, literal
from linbai.support.text import percent

# Shapes differ too, so that colour is never the only sign.
_MOST_NAMED = 3
_VERDICTS = {
    "confirmed": ("#1b7f3b", "D"),
    TOO_CLOSE: ("#b7791f", "d"),
    FAILS: ("#c0392b", "x"),
    "contender": ("#1f77b4", "o"),
    "ruled out": ("#8a93a0", "x"),
    "control": ("black", "s"),
}
_MOST_LEVELS = 24
_LONG_LABEL = 55  # characters
_ACROSS = 28  # characters of level names that fit along a small panel
_MOST_POINTS = 3000  # drawn one by one; more are drawn as a picture, to keep a page small


def intervals(analysis: Analysis, *, ax: Axes | None = None, most: int = 30) -> Axes:
    """Each target's difference and its simultaneous interval, for the ``most`` telling targets.

    Parameters
    ----------
    analysis : Analysis
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    most : int
    """
    ax, rows, source = axes_or_new(ax), verdicts_of(analysis).telling(most), source_of(analysis)
    places, lines, names = np.arange(len(rows)), [], []
    for verdict, (colour, marker) in _VERDICTS.items():
        if (has := (rows["verdict"] == verdict).to_numpy()).any():
            lines += ax.plot(rows["difference"][has], places[has], marker, color=colour, ms=5)
            names.append(verdict)
    lines.append(ax.axvline(0, color="black", linewidth=0.8))
    names.append(analysis.question.describe_reference())
    if eps := analysis.question.eps:
        is_lift = analysis.question.is_a_test
        edge = eps if (source.goal == "max") == is_lift else -eps
        lines.append(ax.axvline(edge, color="black", linestyle="--", linewidth=0.8))
        names.append("the lift" if is_lift else "eps behind it")

    ends = rows[["low", "high"]].to_numpy()
    ax.update_datalim([(end, 0) for end in ends[np.isfinite(ends)]])
    ax.autoscale_view()
    ax.set_xlim(limits := ax.get_xlim())  # an unknown end runs off the plot
    colours = [_VERDICTS[verdict][0] for verdict in rows["verdict"]]
    low, high = ends.clip(*limits).T
    ax.hlines(places, low, high, colors=colours)
    labels = short_labels(rows)
    size = "small" if labels.str.len().max() <= _LONG_LABEL else 7
    wrapped = [textwrap.fill(literal(label, 2 * _LONG_LABEL), _LONG_LABEL + 10) for label in labels]
    ax.set_yticks(places, wrapped, fontsize=size)
    ax.set_ylabel(literal(labels.name, _LONG_LABEL) if labels.name != "setting" else "")
    ax.xaxis.set_major_locator(MaxNLocator(6))
    ax.set_ylim(len(rows) - 0.4, -0.6)
    count = len(analysis.table)
    shown = f"\n{len(rows):,} of {count:,} settings" if count > most else ""
    better = "higher" if source.goal == "max" else "lower"
    ax.set_xlabel(
        f"Difference in {literal(source.outcome, 30)} ({better} is better), "
        f"{percent(analysis.confidence)} intervals{shown}"
    )
    return finish(ax, lines, names, log="")


def effects(analysis: Analysis, factor: str, *, ax: Axes | None = None) -> Axes:
    """The mean at each level of one factor, with two standard errors on either side.

    Parameters
    ----------
    analysis : Analysis
    factor : str
        A column of the formula.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    table, source = analysis.effects, source_of(analysis)
    if table is None or factor not in set(table["factor"]):
        raise ValueError(f"This analysis has no effects for {factor!r}. See its .effects.")
    return draw_effects(table, factor, source.outcome, source.goal, ax=ax)


def draw_effects(
    table: pd.DataFrame, factor: str, outcome: str, goal: str, *, ax: Axes | None = None
) -> Axes:
    """The same, from a table like `Analysis.effects`."""
    ax, rows = axes_or_new(ax), table[table["factor"] == factor]
    # One scale for every factor, so that their sizes can be compared.
    reach = 2 * table["standard_error"].where(table["mean"].notna())
    scale = [(table["mean"] - reach).min(), (table["mean"] + reach).max()]
    title, outcome = literal(factor, 40), literal(outcome, 30)
    if fits_across(table, factor):
        is_amount = _is_amount(rows)
        places = rows["level"].astype(float) if is_amount else np.arange(len(rows))
        style = "o" if not is_amount else "o-" if len(rows) <= _MOST_LEVELS else "-"
        ax.errorbar(places, rows["mean"], reach[rows.index], fmt=style, markersize=4, elinewidth=1)
        if not is_amount:
            ax.set_xticks(places, map(literal, rows["level"]), fontsize="small")
            ax.set_xlim(-0.5, len(rows) - 0.5)
        ax.update_datalim([(0, end) for end in scale if np.isfinite(end)], updatex=False)
        ax.set_ylabel(outcome)
    else:
        count = len(rows)
        rows = rows.sort_values("mean", ascending=goal == "min").head(_MOST_LEVELS)
        title += f": the best {len(rows)} of {count:,}" if count > len(rows) else ""
        ax.errorbar(rows["mean"], range(len(rows)), xerr=reach[rows.index], fmt="o", markersize=4)
        ax.set_yticks(range(len(rows)), [literal(at, 34) for at in rows["level"]], fontsize=8)
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.update_datalim([(end, 0) for end in scale if np.isfinite(end)], updatey=False)
        ax.set_xlabel(outcome)
    ax.autoscale_view()
    ax.set_title(title, fontsize="medium")
    return finish(ax, [], [], log="")


def fits_across(table: pd.DataFrame, factor: str) -> bool:
    """Whether a factor's levels can go along the bottom of a small panel."""
    rows = table[table["factor"] == factor]
    return _is_amount(rows) or len(rows) * rows["level"].astype(str).str.len().max() <= _ACROSS


def residuals(analysis: Analysis, *, ax: Axes | None = None) -> Axes:
    """Each run's residual against its fitted value.

    Parameters
    ----------
    analysis : Analysis
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    ax, rows = axes_or_new(ax), analysis.residuals
    _points(ax, rows["fitted"], rows["residual"])
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(xlabel=f"Fitted {literal(source_of(analysis).outcome, 30)}", ylabel="Residual")
    return finish(ax, [], [], log="")


def normal_quantiles(analysis: Analysis, *, ax: Axes | None = None) -> Axes:
    """The sorted residuals against those that Gaussian noise would give.

    Parameters
    ----------
    analysis : Analysis
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    ax, ordered = axes_or_new(ax), np.sort(analysis.residuals["residual"].to_numpy())
    expected = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    _points(ax, expected, ordered)
    ax.plot(expected, expected * ordered.std(), color="black", linewidth=0.8)
    ax.set(xlabel="Normal quantile", ylabel="Residual")
    return finish(ax, [], [], log="")


def _points(ax: Axes, x: object, y: np.ndarray | pd.Series) -> None:
    many = len(y) > _MOST_POINTS
    ax.plot(
        np.asarray(x), y, ".", alpha=0.25 if many else 0.7, ms=3 if many else 6, rasterized=many
    )


def _is_amount(rows: pd.DataFrame) -> bool:
    return isinstance(rows["level"].iloc[0], float)


def against_limit(analysis: Analysis, *, ax: Axes | None = None, limit: int = 0) -> Axes:
    """Each target's outcome against the outcome that is limited, with the limit drawn.

    Parameters
    ----------
    analysis : Analysis
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    limit : int
        Which of its limits.
    """
    found = verdicts_of(analysis)
    if not 0 <= limit < len(found.limits):
        raise ValueError(f"This analysis has {len(found.limits)} limits. For one, give require.")
    ax, rows, own = axes_or_new(ax), found.ranked(), found.limits[limit]
    lines, names, outcome = [], [], own.limit.outcome
    for verdict, (colour, marker) in _VERDICTS.items():
        if len(part := rows[rows["verdict"] == verdict]):
            lines += ax.plot(part[own.column], part["estimate"], marker, color=colour, ms=5)
            names.append(verdict)
    if np.isfinite(own.level):
        lines.append(ax.axvline(own.level, color="black", linestyle="--", linewidth=0.8))
        names.append(str(own.limit))
    ax.set_xlim(ends := ax.get_xlim())
    shown = rows[rows["contender"]].head(_MOST_NAMED)
    low, high = (shown[f"{outcome} {end}"].clip(*ends) for end in ("low", "high"))
    ax.hlines(shown["estimate"], low, high, colors=[_VERDICTS[at][0] for at in shown["verdict"]])
    for label, x, y in zip(short_labels(shown), shown[own.column], shown["estimate"], strict=True):
        ax.annotate(
            literal(label, _LONG_LABEL), (x, y), xytext=(4, 4), textcoords="offset points", size=7
        )
    ax.set(xlabel=literal(outcome), ylabel=literal(source_of(analysis).outcome))
    return finish(ax, lines, names, log="")

"""Where a plan's runs go, laid out by factor."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from pandas.api.types import is_numeric_dtype

from linbai.formulas.settings import setting_labels
from linbai.planning.result import Plan
from linbai.reporting.axes import axes_or_new, finish, literal
from linbai.studies.study import arm_table

_GRID_ROWS, _GRID_COLUMNS = 30, 12  # the most whose numbers can be read
_LEAST_FILLED = 0.5  # of a grid's cells, or it is mostly combinations that are no setting
_MOST_BARS = 80
_LABEL = 40  # characters


class _Grid(NamedTuple):
    """The factors along each side of a grid of settings."""

    down: list[str]
    across: list[str]


def allocation(plan: Plan, *, ax: Axes | None = None, most: int = 20) -> Axes:
    """The runs of each setting, on a grid of its factors' levels.

    Where that grid would be too large, it shows the runs at each level of each factor, against
    equal replication. Of a factor with many levels, the ``most`` heavily sampled are shown.

    Parameters
    ----------
    plan : Plan
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    most : int
    """
    ax, settings = axes_or_new(ax), _varying(plan)
    if grid := _grid_for(settings):
        _draw_grid(ax, settings, plan.allocation, grid)
        return ax
    return _draw_bars(ax, _bars(settings, plan.allocation, most))


def allocation_height(plan: Plan, most: int = 20) -> float:
    """The inches that it needs."""
    settings = _varying(plan)
    if grid := _grid_for(settings):
        return 1.3 + 0.3 * len(settings[grid.down].drop_duplicates())
    return 1.2 + 0.19 * len(_bars(settings, plan.allocation, most))


def _varying(plan: Plan) -> pd.DataFrame:
    settings = arm_table(plan.subject).reset_index(drop=True)
    varies = settings.nunique() > 1
    return settings.loc[:, varies] if varies.any() else settings


def _grid_for(settings: pd.DataFrame) -> _Grid | None:
    """The split of the factors that is nearest to square, if any fits."""
    levels = settings.nunique()
    cells = math.prod(levels.tolist())
    if cells > min(_GRID_ROWS * _GRID_COLUMNS, len(settings) / _LEAST_FILLED):
        return None
    widths = {
        across: math.prod(levels[list(across)].tolist())
        for size in range(1, len(levels))
        for across in combinations(levels.index, size)
    }
    fits = [at for at, width in widths.items() if cells / _GRID_ROWS <= width <= _GRID_COLUMNS]
    if not fits:
        return None
    across = min(fits, key=lambda at: (len(at), widths[at] + cells / widths[at] * 0.99))
    return _Grid([name for name in settings if name not in across], list(across))


def _places(levels: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Each setting's position among the combinations of these factors, and their labels."""
    # Amounts rise, and labels keep the table's order.
    codes = [pd.factorize(at, sort=is_numeric_dtype(at))[0] for _, at in levels.items()]
    places = np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()
    first = np.unique(places, return_index=True)[1]
    return places, [literal(at, _LABEL) for at in setting_labels(levels.iloc[first], named=False)]


def _draw_grid(ax: Axes, settings: pd.DataFrame, runs: np.ndarray, grid: _Grid) -> None:
    (rows, down), (columns, across) = (_places(settings[names]) for names in grid)
    counts = np.full((len(down), len(across)), np.nan)
    counts[rows, columns] = 0
    np.add.at(counts, (rows, columns), runs)
    top = max(np.nanmax(counts), 1)
    ax.imshow(counts, cmap="Blues", vmin=0, vmax=1.6 * top, aspect="auto")  # black text stays clear
    for row, column in zip(*np.nonzero(~np.isnan(counts)), strict=True):
        count = counts[row, column]
        colour = "black" if count else "grey"
        ax.text(column, row, f"{count:,.0f}", ha="center", va="center", size=9, color=colour)
    is_crowded = sum(map(len, across)) > 2 * _LABEL
    angle, side = (30, "right") if is_crowded else (0, "center")
    ax.set_xticks(range(len(across)), across, fontsize="small", rotation=angle, ha=side)
    ax.set_yticks(range(len(down)), down, fontsize="small")
    ax.set(ylabel=literal(", ".join(grid.down)), xlabel=literal(", ".join(grid.across)))
    ax.set_title("Runs of each setting", fontsize="medium")


def _bars(settings: pd.DataFrame, runs: np.ndarray, most: int) -> pd.DataFrame:
    parts, most = [], max(min(most, _MOST_BARS // settings.shape[1]), 2)
    for position, name in enumerate(settings.columns[: _MOST_BARS // 2]):
        places, labels = _places(settings[[name]])
        prefix = "" if name == "setting" else f"{literal(name, 20)}: "
        part = pd.DataFrame(
            {
                "label": [prefix + label for label in labels],
                "runs": np.bincount(places, runs),
                "equal": np.bincount(places) * runs.mean(),
                "factor": position,
                "hidden": max(len(labels) - most, 0) / min(len(labels), most),
            }
        )
        part = part.nlargest(most, "runs")
        parts.append(part if len(labels) > most else part.sort_index())
    return pd.concat(parts, ignore_index=True)


def _draw_bars(ax: Axes, bars: pd.DataFrame) -> Axes:
    places = np.arange(len(bars)) + 0.6 * bars["factor"]
    ax.barh(places, bars["runs"], color=np.where(bars["factor"] % 2, "#7fb2d8", "#1f77b4"))
    ax.plot(bars["equal"], places, "k|")
    ax.set_yticks(places, bars["label"], fontsize="small")
    ax.set_ylim(places.max() + 0.8, -0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    hidden = round(bars["hidden"].sum())
    note = f"; {hidden:,} with no more runs are not shown" if hidden else ""
    ax.set_xlabel(f"Runs (marks: equal replication{note})")
    return finish(ax, [], [], log="")

"""An experiment's results as a table, and as a sentence."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import scipy
import xarray as xr

from linbai.simulation.summary import summarize
from linbai.support.text import number

Printed = dict[str, list[int]]  # each algorithm's successes in the paper, instance by instance

_PAPERS_TRIALS = 100
_LEVEL = 0.05


def summary_with_engines(results: xr.Dataset) -> pd.DataFrame:
    """`summarize`'s table, with the engines that ran."""
    return summarize(results).table.merge(results.engine.to_series().reset_index(), "left")


def against_paper(results: xr.Dataset, printed: Printed) -> pd.DataFrame:
    """Success, samples and time, beside any printed success rates."""
    rows = summary_with_engines(results)
    table = rows[["instance", "algorithm"]].copy()
    if printed:
        table["paper"] = [f"{count}%" for count in _in_row_order(rows, printed)]
    table["success"] = [
        f"{row.success:.1%} ({row.success_low:.0%}-{row.success_high:.0%})"
        for row in rows.itertuples()
    ]
    table["samples"] = [
        f"{number(row.mean_settled_at)} ± {number(1.96 * row.settled_at_se, 2)}"
        for row in rows.itertuples()
    ]
    table["seconds"] = [number(seconds, 2) for seconds in rows.mean_seconds]
    return table.assign(engine=rows.engine)


def by_budget(results: xr.Dataset, cell: Callable[[Any], str]) -> pd.DataFrame:
    """A column for each budget."""
    rows = summary_with_engines(results)
    rows["cell"], rows["budget"] = [cell(row) for row in rows.itertuples()], rows.budget.map(number)
    table = (
        rows.pivot_table("cell", ["instance", "algorithm", "engine"], "budget", "first", sort=False)
        .rename_axis(columns=None)
        .reset_index()
    )
    return table[[*table.columns.drop("engine"), "engine"]]


def success_rate(row: Any) -> str:
    """A row of a summary as its share of right answers, with the interval."""
    return f"{row.success:.0%} ({100 * row.success_low:.0f}-{100 * row.success_high:.0f})"


def error_rate(row: Any) -> str:
    """The same for wrong answers."""
    low, high = 100 * (1 - row.success_high), 100 * (1 - row.success_low)
    return f"{1 - row.success:.0%} ({low:.0f}-{high:.0f})"


def agreement(results: xr.Dataset, printed: Printed) -> str:
    """Which success rates differ from the paper's by more than chance, on both sides, explains."""
    rows, apart = summarize(results).table, []
    for row, theirs in zip(rows.itertuples(), _in_row_order(rows, printed), strict=True):
        ours = round(row.success * row.trials)
        counts = [[ours, row.trials - ours], [theirs, _PAPERS_TRIALS - theirs]]
        if scipy.stats.fisher_exact(counts).pvalue < _LEVEL:
            apart.append(f"{row.algorithm} at {row.instance} ({row.success:.0%} against {theirs}%)")
    return (
        f"{len(rows) - len(apart)} of {len(rows)} success rates agree with the paper's, by "
        f"Fisher's exact test at {_LEVEL:.0%}." + (f" Not so: {'; '.join(apart)}." if apart else "")
    )


def most_successful(results: xr.Dataset) -> str:
    """Who does best on each instance at the largest budget."""
    budget = float(results.budget.max())
    success, parts = results.correct.sel(budget=budget).mean("trial").to_pandas(), []
    for instance, rates in success.iterrows():
        leaders = " and ".join(rates.index[rates == rates.max()])
        parts.append(f"{leaders} ({rates.max():.0%}) on '{instance}'")
    return f"At a budget of {number(budget)}, right most often: {'; '.join(parts)}."


def _in_row_order(rows: pd.DataFrame, printed: Printed) -> list[int]:
    return [printed[name][at // len(printed)] for at, name in enumerate(rows.algorithm)]

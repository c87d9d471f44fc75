"""What was read from a table, in two or three lines."""

import numpy as np
import pandas as pd

from linbai.formulas.outcomes import Outcomes
from linbai.formulas.settings import numeric_columns
from linbai.studies.grounds import about_successes
from linbai.studies.nuisance import Nuisance
from linbai.support.text import WIDTH, listed
from linbai.tables.cells import Table


def understood(
    table: Table,
    settings: pd.DataFrame,
    outcomes: Outcomes,
    pilot: Nuisance | None,
    **others: pd.DataFrame,
) -> tuple[str, ...]:
    """The rows used and skipped; the labels, numbers and blocks; and any ``others`` tables."""
    missing = int(np.isnan(outcomes.values).sum()) if pilot else 0
    rows = rows_line(
        len(settings) - missing, table.skipped, {"with no outcome": missing}, outcomes.marks
    )
    amounts = numeric_columns(settings)
    labels = _with_levels(settings.drop(columns=amounts))
    columns = f"Labels: {listed(labels)}. Numbers: {listed(amounts)}."
    blocks = _with_levels(pilot.blocks) if pilot else []
    rest = f"Blocks: {listed(blocks, ' crossed with ')}."
    if pilot and pilot.covariates.size:
        rest += f" Covariates: {listed(list(pilot.covariates))}."
    seen = [settings]
    for kind, other in others.items():
        if not any(other is earlier for earlier in seen):
            rows += f" {kind.capitalize()}: {len(other):,} rows."
        seen.append(other)
    if not pilot:
        rows += " There are no outcomes, so it lists settings only."
    lines = (columns, rest) if len(columns + rest) >= WIDTH else (f"{columns} {rest}",)
    return (rows, *lines)


def failures_line(outcomes: Outcomes, labels: np.ndarray) -> str:
    """What any rows that are marked as failed mean for an analysis. ``labels`` are the rows'."""
    if outcomes.failed is None:
        return ""
    tried = outcomes.failed | ~np.isnan(outcomes.values)
    rates = (
        pd.Series(outcomes.failed[tried]).groupby(labels[tried], sort=False).agg(["sum", "size"])
    )
    return about_successes(rates.index, rates["sum"], rates["size"])


def rows_line(used: int, notes: int, reasons: dict[str, int], marks: list[str]) -> str:
    """How many rows were used, and why the rest were not. Empty rows are not counted."""
    written = f", written as {listed(marks)}" if marks else ""
    parts = [f"{count:,} {reason}{written}" for reason, count in reasons.items() if count]
    parts += [f"{notes:,} with a note or a repeated header"] if notes else []
    why = f" ({'; '.join(parts)})" if parts else ""
    return f"Rows: {used:,} used, {notes + sum(reasons.values()):,} skipped{why}."


def _with_levels(frame: pd.DataFrame) -> list[str]:
    return [f"{name} ({column.nunique():,} levels)" for name, column in frame.items()]

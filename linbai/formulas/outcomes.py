"""The left side of a formula, on every row of a table."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from designs import Floats
from linbai.formulas.random_terms import without_terms
from linbai.tables.cells import Table, key
from linbai.tables.results import FAILED, is_percentage, results

if TYPE_CHECKING:
    from linbai.formulas.formula import Formula

_EXPOSURE = re.compile(
    r"[~+]\s*(?P<term>offset\(\s*(np\.)?log\(\s*(?P<column>`[^`]+`|[\w.]+)\s*\)\s*\))\s*(?=[-+]|$)"
)
_TELLING_ROWS = 8  # from which totals would be seen to grow with their trials
_AVERAGE = re.compile(
    r"%|(?<![a-z])(rate|mean|avg|average|per|pct|percent|percentage|share|ratio)(?![a-z])"
)


class Outcomes(NamedTuple):
    """A pilot's results: NaN for a run not made, and shares where there are ``trials``."""

    values: Floats
    trials: Floats | None
    marks: list[str]  # the words that stood for a run not made
    plain_shares: bool = False  # all from 0 to 1, and not written as percentages
    failed: np.ndarray | None = None  # the rows that are marked as failed runs
    are_measured: bool = False  # with trials: averages of a measurement, and not shares


def read_outcomes(table: Table, model: Formula, out_of: str | None, family: str | None) -> Outcomes:
    """The formula's left side on every row. With a family, they are rates."""
    absent = [name for name in model.outcomes if table.find(name) is None]
    if absent:
        table.doubts.append(f"{table.name} has no column {absent[0]!r}, so it lists settings only.")
    if absent or not model.outcomes:
        if out_of and not family:
            raise ValueError(
                "out_of needs an outcome that counts successes, as in 'germinated ~ a + b'."
            )
        return Outcomes(np.full(len(table.cells), np.nan), None, [])
    if out_of and model.trials:
        raise ValueError("cbind gives the number of trials, so leave out_of (--out-of) out.")

    raw = {
        name: table.column(name, one_per_row=True).astype(object)
        for name in [*model.outcomes, *([out_of] if out_of else [])]
    }
    hint = " Correct it, or leave the cell blank for a run not made."
    counted = set(model.outcomes if family or model.trials else ())
    counted |= {out_of} if out_of and family != "poisson" else set()
    columns = pd.DataFrame()
    for name, cells in raw.items():
        read = results(table, _failed_as_missing(cells), hint, counts=name in counted)
        columns[name] = read.to_numpy()
    made = columns[model.outcomes].notna().all(axis=1).to_numpy()
    unread = (raw[name][columns[name].isna().to_numpy()].unique() for name in model.outcomes)
    marks = sorted({str(cell) for cells in unread for cell in cells} - {""})
    words = [mark for mark in marks if mark.casefold() in FAILED]
    failed = np.any([raw[name].isin(words) for name in model.outcomes], axis=0) if words else None
    percentages = [name for name, cells in raw.items() if any(map(is_percentage, cells.unique()))]
    values, trials = model.outcome_values(columns[model.outcomes])
    values = np.where(made, values, np.nan)
    if (broken := made & ~(np.abs(values) < 1e100)).any():
        cause = f"{model.outcome} is not finite, or is too large."
        raise table.error(table.cells.index[broken.argmax()], model.outcomes[0], cause)
    if out_of:
        trials = columns[out_of].to_numpy()
    if family:
        trials = _runs_of_family(table, model, family, values, trials)
    if trials is None:
        shares = made.any() and not percentages and ((values >= 0) & (values <= 1))[made].all()
        return Outcomes(values, None, marks, bool(shares), failed)

    if family:  # a day without visitors is a run not made
        made = made & ~((values == 0) & (trials == 0))
        values = np.where(made, values, np.nan)
    if percentages:
        raise ValueError(
            f"{table.name}: column {percentages[0]!r} holds percentages, but successes and trials "
            "must be counts. Give the counts, or leave out_of (--out-of) out."
        )
    if not (family or model.trials) and _are_totals(values[made], trials[made]):
        return _averages(table, model, out_of or "", Outcomes(values, trials, marks, failed=failed))
    possible = (values >= 0) & (values <= trials) & (trials >= 1)
    if family == "poisson":
        possible = (values >= 0) & (values % 1 == 0) & (trials > 0)
    else:  # a share, or two outcomes side by side, would pass for counts
        possible &= (values % 1 == 0) & ((trials % 1 == 0) | (not (model.trials or family)))
    if (broken := made & ~possible).any():
        at = broken.argmax()
        is_count = values[at] >= 0 and (not values[at] % 1 or (trials[at] < 1 and not family))
        cause = f"{values[at]:g} out of {trials[at]:g} is not a count of successes"
        if np.isnan(trials[at]):
            cause = "this run has an outcome but nothing to count it out of. Fill this cell in"
        elif family == "poisson":
            cause = f"{values[at]:g} in an exposure of {trials[at]:g} is not a count of events"
        elif values[at] > trials[at]:
            cause += ": there are more successes than trials"
        if values[at] > 0 and not (is_count or model.trials or np.isnan(trials[at])):
            cause = _not_whole(model, family, cause)
        if model.trials:
            cause += ". If cbind has two outcomes, put a limit on one in require (--require)"
        column = ((is_count or np.isnan(trials[at])) and out_of) or model.outcomes[0]
        raise table.error(table.cells.index[at], column, f"{cause}.")
    return Outcomes(values / np.where(made, trials, 1), trials, marks, failed=failed)


def _are_totals(values: Floats, trials: Floats) -> bool:
    """Whether most rows cannot be counts of successes, so that it is no slip, and they cannot be
    shares or percentages either.
    """
    are_not_counts = (values < 0) | (values > trials) | (values % 1 != 0)
    may_be_shares = ((values >= 0) & (values <= np.minimum(trials, 100))).all()
    return bool(
        2 * are_not_counts.sum() > len(values) and not (may_be_shares or (trials % 1 > 0).any())
    )


def _averages(table: Table, model: Formula, out_of: str, totals: Outcomes) -> Outcomes:
    """Of a measurement. A column that seems to hold averages already is refused."""
    assert totals.trials is not None
    values, trials = totals.values, totals.trials
    made = ~np.isnan(values) & ~((values == 0) & (trials == 0))
    if (broken := made & ~(trials >= 1)).any():
        cause = f"a total of {model.outcome} needs the number of runs that it is over."
        raise table.error(table.cells.index[broken.argmax()], out_of, cause)
    means = np.where(made, values, np.nan) / np.where(made, trials, 1)
    as_given, divided = (np.std(own[made]) / np.abs(own[made]).mean() for own in (values, means))
    is_level = made.sum() >= _TELLING_ROWS and as_given < divided / 2
    if is_level or _AVERAGE.search(key(model.outcome or "")):
        raise ValueError(
            f"{table.name}: {model.outcome} looks like an average or a percentage already, and "
            f"out_of (--out-of) would divide it by {out_of} again. Give each row's total, or leave "
            "out_of out."
        )
    return totals._replace(values=means, are_measured=True)


def _not_whole(model: Formula, family: str | None, cause: str) -> str:
    remedy = "" if family else ". For shares that are worked out already, leave out_of out"
    return (
        f"{_named(model)}{cause}. Put the count itself on the left of the formula, and name the "
        f"column that it is out of in out_of (--out-of){remedy}"
    )


def _named(model: Formula) -> str:
    """What is on the left, where a cell does not show it."""
    return "" if model.outcome in model.outcomes else f"{model.outcome} = "


def how_read(model: Formula, outcomes: Outcomes, out_of: str | None) -> str:
    """A sentence for a left side that could be read in another way."""
    if outcomes.are_measured:
        return (
            f"{model.outcome} is read as each row's total over its {out_of}. A run is one of "
            "those, and every estimate is per run."
        )
    if not model.trials:
        return ""
    return (
        f"cbind is read as successes and failures: the outcome is {model.outcome} out of "
        f"{model.trials}. If they are two outcomes, put one on the left, and a limit on the "
        "other in require (--require)."
    )


def split_exposure(formula: str, family: str | None, out_of: str | None) -> tuple[str, str | None]:
    """The formula without R's spelling of an exposure, and the column that has the exposure.

    Examples
    --------
    >>> split_exposure("faults ~ offset(log(hours)) + line", "poisson", None)
    ('faults ~ line', 'hours')
    """
    if (
        family != "poisson"
        or not isinstance(formula, str)
        or not (found := _EXPOSURE.search(formula))
    ):
        return formula, out_of
    column = found["column"].strip("`")
    if out_of is not None and key(out_of) != key(column):
        raise ValueError(f"{found['term']} gives the exposure, so leave out_of (--out-of) out.")
    return without_terms(formula, [found.span("term")]), column


def _runs_of_family(
    table: Table, model: Formula, family: str, values: Floats, trials: Floats | None
) -> Floats:
    """Each row's trials or exposure, which is 1 unless the table says otherwise."""
    if family == "poisson" and model.trials:
        raise ValueError(
            "cbind gives successes and failures, which is family='binomial'. For counts, give any "
            "exposure as out_of (--out-of)."
        )
    if trials is not None:
        return trials
    if family == "binomial" and (stray := ~np.isin(values, (0, 1)) & ~np.isnan(values)).any():
        raise table.error(
            table.cells.index[stray.argmax()],
            model.outcomes[0],
            f"{_named(model)}{values[stray][0]:g} is not a yes or a no. For totals, give the "
            "successes here and name the column of trials in out_of (--out-of).",
        )
    return np.ones(len(values))


def _failed_as_missing(cells: pd.Series) -> pd.Series:
    """A pilot made of run sheets has their word for a run without a result."""
    failed = [cell for cell in cells.unique() if str(cell).casefold() == FAILED[0]]
    return cells.mask(cells.isin(failed), "")

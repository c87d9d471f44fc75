"""Unused columns that seem to say how many runs each row stands for."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from linbai.formulas.outcomes import Outcomes
from linbai.support.shell import shell_word
from linbai.tables.cells import Table, key
from linbai.tables.numeric import looks_numeric

_DENOMINATORS = re.compile(
    r"n|total|out.?of|denominator|exposure|(sample.?)?size"
    r"|(n.?|total.?|actual.?)?(trial|visit|visitor|user|session|view|impression|attempt|hour)s"
)
_FREQUENCIES = re.compile(r"n|freq|frequency|counts?")


def is_named_like_a_denominator(name: str) -> bool:
    """Such as "visitors" or "hours"."""
    return bool(_DENOMINATORS.fullmatch(key(name)))


def denominator_doubts(table: Table, outcomes: Outcomes) -> Iterator[str]:
    """A table of frequencies for yes and no is refused, since it would put every rate at ½."""
    made, used = ~np.isnan(outcomes.values), set(map(table.find, table.used)) - {None}
    rows, values = table.cells[made], outcomes.values[made]
    per_row = outcomes.trials is None or (outcomes.trials[made] == 1).all()
    are_counts = per_row and not (values % 1).any() and (values >= 0).all()
    for at, name in enumerate(map(str, rows.columns)):
        is_frequency = _FREQUENCIES.fullmatch(key(name))
        is_denominator = (
            are_counts and values.max(initial=0) > 1 and is_named_like_a_denominator(name)
        )
        if at in used or not (is_frequency or is_denominator) or not _varies(rows.iloc[:, at]):
            continue
        if is_denominator:
            yield (
                f"The column {name!r} is not used, so the outcomes are compared as they stand. If "
                f"they are counts out of it, give out_of= (--out-of {shell_word(name)})."
            )
        elif are_counts and _lists_yes_and_no(rows.drop(columns=rows.columns[at]), values):
            raise ValueError(
                f"{table.name} looks like a table of frequencies, with the number of each yes and "
                f"no in {name!r}. Give each setting one row, with its successes and its trials, "
                "and name the trials in out_of (--out-of). If that is not what it is, delete it."
            )
        else:
            yield (
                f"The column {name!r} is not used, so all rows count alike. If it is the number of "
                "runs that a row stands for, give each of those a row."
            )


def _varies(cells: pd.Series) -> bool:
    return cells.nunique() > 1 and all(map(looks_numeric, cells.unique()[:1000]))


def _lists_yes_and_no(rows: pd.DataFrame, values: np.ndarray) -> bool:
    """Whether the rows are most combinations of the other columns, once each."""
    levels = rows.nunique()
    is_crossed = len(rows) > 0.5 * levels.astype(float).prod()
    return set(values) == {0, 1} and is_crossed and not rows.duplicated().any()

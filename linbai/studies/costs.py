"""What one run of each setting costs."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from designs import Floats, Ints, as_vector, call_users, read_only
from linbai.formulas.settings import Settings
from linbai.support.text import amount
from linbai.tables.cells import Table
from linbai.tables.numeric import numbers
from linbai.tables.results import is_no_result

Cost: TypeAlias = str | ArrayLike | Callable[[pd.DataFrame], ArrayLike]

MAX_COST_RATIO = 1e6
_SMALLEST, _LARGEST = 1e-100, 1e100
_CURRENCY = re.compile(r"[$£€¥₹₩₽]")
_SAME = 1e-12  # relative: what a spreadsheet's arithmetic leaves between two equal costs


def checked_costs(name: str, costs: Any, labels: Sequence[str]) -> Floats:
    """One positive number for each of these settings. A single number serves for all."""
    if pd.api.types.is_list_like(costs) and len(costs) == len(labels):
        missing = pd.isna(np.asarray(costs, dtype=object))
        if missing.ndim == 1 and missing.any():
            raise ValueError(f"{name} has no value for {labels[int(missing.argmax())]}. Give one.")
    elif np.isscalar(costs) and not isinstance(costs, str | bool):
        costs = np.full(len(labels), costs)
    values = as_vector(name, costs, len(labels), "setting")
    low, high = int(values.argmin()), int(values.argmax())
    if values[low] <= 0:
        raise ValueError(
            f"{name} must be positive, but {labels[low]} costs {values[low]:g}. A free run would "
            "be repeated without end, so give it a small cost."
        )
    if not _SMALLEST <= values[low] <= values[high] <= _LARGEST:
        raise ValueError(
            f"{name} is outside the size limits of {_SMALLEST:g} to {_LARGEST:g}. Use another unit."
        )
    if values[high] > MAX_COST_RATIO * values[low] * (1 + _SAME):
        raise ValueError(
            f"{labels[high]} costs {values[high] / values[low]:.3g} times as much as "
            f"{labels[low]}, past the size limit of {MAX_COST_RATIO:,.0f}. Raise the lowest costs, "
            "or rule out the dearest settings with forbid (--forbid)."
        )
    return values


def costs_of_arms(cost: Cost, settings: Settings) -> Floats:
    """From `from_table`'s ``cost``. One among the candidates replaces the pilot's."""
    distinct, labels = settings.distinct, settings.labels
    listed, kept = settings.of_listed, settings.of_arms
    if callable(cost):
        cost = call_users(cost, distinct.iloc[kept].reset_index(drop=True))
    elif not isinstance(cost, str):
        if np.ndim(cost) == 1 and np.size(cost) == len(listed):
            cost = np.asarray(cost)[np.isin(listed, kept)]
    elif cost in distinct and distinct[cost].dtype != "category":  # such as the minutes of a run
        cost = distinct[cost].to_numpy()[kept]
    else:
        cost = _from_columns(cost, settings.tables_with(cost), labels, kept)
    return read_only(checked_costs("cost (--cost)", cost, labels[kept].tolist()))


def costs_line(cost: Cost, costs: Floats, is_beside_dot: bool) -> str:
    """For the study's summary."""
    span = " to ".join(dict.fromkeys([amount(costs.min()), amount(costs.max())]))
    source = f", from the column {cost!r}" if isinstance(cost, str) else ""
    return f"Costs: {span} a run{source}{', which the dot leaves out' if is_beside_dot else ''}."


def _from_columns(
    name: str, tables: list[tuple[Table, Ints]], labels: np.ndarray, arms: Ints
) -> Floats:
    costs = pd.Series(np.nan, index=arms)
    for table, ids in tables:
        wanted = np.isin(ids, costs.index[costs.isna()])
        costs = costs.fillna(_per_setting(table, name, ids, wanted))
    if (lacking := costs.index[costs.isna()]).size:
        more = f" and {len(lacking) - 1:,} more" if len(lacking) > 1 else ""
        raise ValueError(
            f"cost (--cost): the column {name!r} has no value for {labels[lacking[0]]}{more}. "
            "Every setting that can be run needs one, in the table or in a table of candidates. "
            "Fill it in, or rule the setting out with forbid (--forbid)."
        )
    return costs.to_numpy()


def _per_setting(table: Table, name: str, ids: Ints, wanted: np.ndarray) -> pd.Series:
    """The cost of each setting among the ``wanted`` rows, of which one is enough to give it."""
    cells = table.column(name).astype(object)[wanted]
    texts = [cell for cell in cells.unique() if isinstance(cell, str)]
    if len(symbols := {symbol for text in texts for symbol in _CURRENCY.findall(text)}) > 1:
        raise ValueError(
            f"{table.name}: column {name!r} mixes {' and '.join(sorted(symbols))}. Give every cost "
            "in one currency."
        )
    bare = {text: "" if is_no_result(text) else _CURRENCY.sub("", text).strip() for text in texts}
    cells = cells.map(lambda cell: bare.get(cell, cell)).astype(object)
    values = numbers(table, cells, " This column holds the cost of one run.")
    groups = values.groupby(ids[wanted])
    given, first = values.to_numpy(), groups.transform("first").to_numpy()
    if (wrong := given <= 0).any():
        raise table.error(
            values.index[wrong.argmax()],
            name,
            f"a cost must be positive, not {given[wrong][0]:g}. Give a free run a small cost.",
        )
    if (wrong := np.abs(given - first) > _SAME * first).any():
        raise table.error(
            values.index[wrong.argmax()],
            name,
            f"the cost differs within a setting: it is {amount(given[wrong][0])} here, and was "
            f"{amount(first[wrong][0])} before. Give each setting one cost, such as its average.",
        )
    return groups.first()

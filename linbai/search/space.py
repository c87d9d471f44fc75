"""The settings as ``evaluate`` gets them, and the study that they make."""

import itertools
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from linbai.search.naming import text_of
from linbai.studies.build import from_table
from linbai.studies.costs import Cost
from linbai.studies.limits import parsed_limits
from linbai.studies.study import Study

MOST_SETTINGS = 50_000

_LABEL_WIDTH = 40


@dataclass(frozen=True, eq=False)
class Space:
    """``settings`` has a dict for each of the study's arms, with the user's own values."""

    study: Study
    settings: list[dict[str, Any]]
    outcome: str | None  # the formula's left side

    @classmethod
    def of(
        cls,
        settings: Mapping[str, Iterable[Any]] | pd.DataFrame,
        formula: str,
        goal: str,
        cost: Cost | None,
        family: Any,
        require: Any,
        require_eps: Any,
    ) -> Self:
        """From `find_best`'s arguments."""
        if not isinstance(formula, str) or "~" not in formula:
            raise ValueError(f"formula must be like '~ .' or 'score ~ a * b', not {formula!r}.")
        left, _, right = formula.partition("~")
        outcome = left.strip().strip("`") or None
        given = settings if isinstance(settings, pd.DataFrame) else _combinations(settings)
        given = given.drop(columns=[outcome], errors="ignore").reset_index(drop=True)
        if len(given) < 2 or not all(isinstance(name, str) for name in given):
            raise ValueError(
                "settings must give at least two settings to choose between, with text for each "
                f"factor's name, not {len(given)} with the names {list(given)}."
            )
        table = pd.DataFrame({name: _as_factor(column) for name, column in given.items()})
        is_new = ~table.duplicated().to_numpy()
        if callable(cost):
            cost = cost(given.infer_objects())
        elif isinstance(cost, str) and cost in table and isinstance(settings, Mapping):
            cost = given[cost].tolist()  # a factor that is its own cost, such as the minutes
        if np.ndim(cost) == 1 and np.size(cost) == len(table):  # type: ignore[arg-type]
            cost = np.asarray(cost)[is_new]
        given, table = given[is_new], table[is_new]

        # One odd setting would defeat a confidence that leans on the formula.
        if require:  # the study's own outcome has no name
            own = family if isinstance(family, Mapping) else {outcome: family}
            limited = {limit.outcome for limit in parsed_limits(require)}
            family = {name if name in limited else "": it for name, it in own.items()}
        study = from_table(
            table,
            f"~{right}",
            goal=goal,
            cost=cost,
            family=family,
            require=require,
            require_eps=require_eps,
            misfit="any",
        )
        if isinstance(cost, str) and cost not in study.settings:
            given = given.drop(columns=[cost], errors="ignore")
        if study.problem.n_arms < len(table):
            unused = ", ".join(name for name in table if name not in study.settings)
            raise ValueError(
                f"The formula {formula!r} leaves out {unused}, and so cannot tell all the settings "
                "apart. Name every factor in it, or use '~ .'."
            )
        return cls(replace(study, outcome=outcome), given.to_dict("records"), outcome)


def _combinations(levels: object) -> pd.DataFrame:
    """In `from_table`'s order, which sorts each factor's levels where they can be sorted."""
    if not isinstance(levels, Mapping):
        raise ValueError(
            "settings must be a dict of each factor's levels, or a DataFrame with a row for each "
            f"setting, not {levels!r:.100}."
        )
    columns = []
    for name, given in levels.items():
        is_list = pd.api.types.is_list_like(given) and not isinstance(given, Mapping)
        if not (own := list(given) if is_list else []):
            raise ValueError(f"settings needs a list of levels for {name!r}, not {given!r:.100}.")
        with suppress(TypeError, ValueError):
            own = sorted(own)
        columns.append(own)
    if (count := math.prod(map(len, columns))) > MOST_SETTINGS:
        raise ValueError(
            f"These levels make {count:,} settings, past the size limit of {MOST_SETTINGS:,}. Give "
            "fewer levels, or a DataFrame with a sample of the combinations."
        )
    return pd.DataFrame(list(itertools.product(*columns)), columns=list(levels), dtype=object)


def _as_factor(column: pd.Series) -> Any:
    """Numbers stay numbers. Any other value, such as None or a whole prompt, gets a short label."""
    values = column.tolist()
    if column.dtype != "category" and all(map(_is_number, values)):
        return np.array(values, dtype=float)
    labels: dict[str, str] = {}
    keys = list(map(repr, values))  # which parts two lambdas, by their addresses
    for key, value in dict(zip(keys, values, strict=True)).items():
        label = " ".join((value if isinstance(value, str) else text_of(value)).split()) or repr(
            value
        )
        label = label if len(label) <= _LABEL_WIDTH else f"{label[: _LABEL_WIDTH - 3]}..."
        labels[key] = f"{label} ({len(labels) + 1})" if label in labels.values() else label
    return pd.Categorical([labels[key] for key in keys])


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)

"""What a journal keeps of a plan's layout, so that it issues the plan's own field book."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from linbai.live.entries import restored_entries, saved_entries
from linbai.models import Runs
from linbai.models.mixed.reml import Components
from linbai.planning.field import Field
from linbai.support.storage import Record

if TYPE_CHECKING:
    from linbai.planning.result import Plan


@dataclass(frozen=True, eq=False)
class Grouped:
    """A plan that counts groups.

    Attributes
    ----------
    components : Components
        The pilot's.
    variance, df : float
        Those of the least precise comparison, as it was planned.
    pilot : Runs or None
        Its entries, if it is reused or has screened the targets.
    """

    field: Field
    components: Components
    variance: float
    df: float
    pilot: Runs | None


@dataclass(frozen=True, eq=False)
class Book:
    """``seed`` orders the runs, and ``alias`` is any name that the pilot had for its blocks."""

    seed: int
    alias: str
    grouped: Grouped | None

    @classmethod
    def of(cls, plan: Plan, *, keeps_pilot: bool) -> Self | None:
        """None for a plan without blocks."""
        field, found, grouped = plan._solution.best.field, plan._solution.grouped, None
        if field and found:
            pilot = found.pilot.part(found.pilot.indices < len(plan.allocation))
            kept = pilot if keeps_pilot else None
            grouped = Grouped(field, found.components, found.variance, found.df, kept)
        return None if plan._book is None else cls(plan.seed, plan._alias, grouped)

    def saved(self, sign: int) -> Record:
        """For JSON."""
        grouped = (own := self.grouped) and vars(own) | {
            "field": own.field.saved(),
            "components": own.components.saved(),
            "pilot": own.pilot and saved_entries(own.pilot, sign),
        }
        return {"seed": self.seed, "alias": self.alias, "grouped": grouped}

    @classmethod
    def restored(cls, sign: int, seed: int, alias: str, grouped: Record | None) -> Self:
        """Undo `saved`."""
        if grouped is None:
            return cls(seed, alias, None)
        typed: Record = {
            "field": Field.restored(grouped["field"]),
            "components": Components.restored(grouped["components"]),
            "pilot": grouped["pilot"] and restored_entries(sign, **grouped["pilot"]),
        }
        return cls(seed, alias, Grouped(**grouped | typed))


def as_issued(rows: pd.DataFrame, excluded: list[int], *, numbers_blocks: bool) -> Record:
    """An issue line's keys for these rows. With ``numbers_blocks``, each has a free effect."""
    rows = rows[~np.isin(rows["arm"], excluded)].drop(columns="order", errors="ignore")
    line: dict[str, Any] = {"arms": rows.pop("arm").tolist()}
    if "trials" in rows:
        line["trials"] = rows.pop("trials").tolist()
    if numbers_blocks:
        line["blocks"] = pd.factorize(rows.pop("block"))[0].tolist()
    return line | ({"groups": rows.to_dict("list")} if rows.shape[1] else {})

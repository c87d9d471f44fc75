"""A pilot's own entries, as a journal keeps them."""

from typing import Any

import numpy as np

from linbai.models import Runs
from linbai.models.runs import NAMED_COLUMNS
from linbai.support.storage import Record
from linbai.support.text import jsonable


def saved_entries(runs: Runs, sign: int) -> Record:
    """With outcomes in place of the rewards."""
    columns = {"arms": runs.indices, "counts": runs.counts, "totals": sign * runs.sums}
    kinds = {kind: dict(getattr(runs, kind)) for kind in NAMED_COLUMNS}
    return jsonable(columns | kinds)


def restored_entries(sign: int, arms: Any, counts: Any, totals: Any, **columns: Any) -> Runs:
    """Undo `saved_entries`."""
    arrays: Record = {
        kind: {name: np.array(own) for name, own in named.items()}
        for kind, named in columns.items()
    }
    return Runs(np.array(arms, dtype=np.int64), np.array(counts), sign * np.array(totals), **arrays)

"""How an outcome is written on a row that stands for many trials, and how such rows are cut."""

from typing import Literal, NamedTuple, Self

import numpy as np

from designs import Floats, Ints
from linbai.planning.books import is_in_totals
from linbai.studies.study import Study, runs_of

_UNSIZED_ROWS = 4  # for a setting in the first batch, so that their scatter shows the noise


class Recording(NamedTuple):
    """By default, a row's result is one run or, with a family, the events among its trials.

    Attributes
    ----------
    measure : {"total", "average"} or None
        What a row gives of a measurement, over its trials.
    row_size : int or None
        The trials in a usual row of the pilot. None without one.
    is_apart : bool
        A limit's outcome is out of a column of its own, and not the row's trials.
    """

    measure: Literal["total", "average"] | None = None
    row_size: int | None = None
    is_apart: bool = False

    @classmethod
    def of(cls, study: Study) -> Self:
        """As its table has it."""
        if not (study.has_outcomes and is_in_totals(study)):
            return cls()
        is_total = not study.problem.family
        return cls("total" if is_total else None, max(round(runs_of(study).counts.mean()), 1))

    def as_runs(
        self, values: Floats, trials: np.ndarray, first_size: int
    ) -> tuple[np.ndarray, Floats]:
        """The runs that each row is worth, and their sum.

        One run of an average is a row of the pilot or, without one, a trial. A row counts for no
        more than a whole one, since part of its noise may not fall with the trials. ``first_size``
        is that of the first batch's rows.
        """
        if self.measure != "average":
            return trials, values
        counts = np.minimum(trials, self.row_size or first_size) / (self.row_size or 1)
        return counts, counts * values

    def whole_row(self, first_size: int, trials: Ints) -> int:
        """The trials in one, where some outcome is a measurement. Without a pilot, the first batch
        fixes that for good. Until it is issued, it is the one with these ``trials``.
        """
        return self.row_size or first_size or -(-int(trials.max()) // _UNSIZED_ROWS)

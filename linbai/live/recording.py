"""How an outcome is written on a row that stands for many trials, and how such rows are cut."""

from typing import Literal, NamedTuple, Self

import numpy as np

from designs import Floats, Ints
from linbai.studies.study import Study, reading_of, runs_of

_UNSIZED_ROWS = 4  # for each setting in a batch, so that their scatter shows the noise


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
        is_total = reading_of(study).denominator and not study.trials_per_run
        if not study.has_outcomes or not (is_total or study.problem.family):
            return cls()
        return cls("total" if is_total else None, max(round(runs_of(study).counts.mean()), 1))

    def as_runs(self, values: Floats, trials: np.ndarray) -> tuple[np.ndarray, Floats]:
        """The runs that each row is worth, and their sum.

        One run of an average is a row of the pilot. A smaller row is worth its share of one, and a
        larger no more than one, since part of its noise may not fall with the trials.
        """
        if self.measure != "average":
            return trials, values
        counts = np.minimum(trials / self.row_size, 1) if self.row_size else trials
        return counts, counts * values

    def rows_for(self, trials: Ints) -> Ints:
        """How many rows each of these is cut into, where some outcome is a measurement."""
        return -(-trials // self.row_size) if self.row_size else np.minimum(trials, _UNSIZED_ROWS)

"""Where each target stands on the limits on other outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from designs import Floats
from linbai.studies.limits import Limit
from theory import BeatsControl, Question

Mask = NDArray[np.bool_]


class Excess(NamedTuple):
    """How far each target is past a limit, as an ``estimate`` from ``low`` to ``high``. It is
    negative inside. ``means`` are the outcome's own, and ``level`` is where the limit lies.
    """

    limit: Limit
    means: Floats
    level: float
    low: Floats
    high: Floats

    @classmethod
    def of(cls, limit: Limit, question: Question, table: pd.DataFrame) -> "Excess":
        """From the table of an analysis of that outcome, for the limit's posed question."""
        means, level = table["estimate"].to_numpy(), limit.level
        if isinstance(question, BeatsControl):
            level += means[question.position]
        ends = -limit.sign * table[["low", "high"]].to_numpy() - limit.allowance
        return cls(limit, means, level, ends.min(axis=1), ends.max(axis=1))

    @property
    def column(self) -> str:
        """That of an analysis's table which has this outcome's estimates."""
        return f"{self.limit.outcome} estimate"

    @property
    def estimate(self) -> Floats:
        """NaN where it is unknown."""
        return self.limit.sign * (self.level - self.means)


@dataclass(frozen=True, eq=False)
class Standing:
    """Where the targets stand on all the limits. ``slack`` counts each limit's own eps."""

    parts: Sequence[Excess]

    def meets(self, slack: int = 0) -> Mask:
        """Shown to be past no limit by more than so many of its eps."""
        return np.all([own.high <= slack * own.limit.eps for own in self.parts], axis=0)

    def fails(self, slack: int = 0) -> Mask:
        """Shown to be past some limit by more than so many of its eps."""
        return np.any([own.low > slack * own.limit.eps for own in self.parts], axis=0)

    @property
    def seems_to_meet(self) -> Mask:
        """At the estimates."""
        return np.all([own.estimate <= 0 for own in self.parts], axis=0)

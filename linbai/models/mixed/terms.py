"""Random terms by name, and the groups that they make."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from designs import Floats, Ints


class RandomTerm(NamedTuple):
    """An effect for each combination of some grouping ``columns`` and some of the ``factors``.

    Those include any factor that is constant within its groups, as a whole plot's treatment is.
    With a ``slope``, each group of the columns has one on the one factor, about that centre and in
    that unit.
    """

    name: str
    columns: tuple[str, ...]
    factors: tuple[str, ...]
    slope: tuple[float, float] | None = None

    @property
    def grouped_by(self) -> tuple[str, ...]:
        """The columns and factors whose combinations are its groups."""
        return self.columns if self.slope else self.columns + self.factors

    def loadings(self, amounts: Floats) -> Floats:
        """Those of a slope, at these amounts of its factor."""
        assert self.slope
        return (amounts - self.slope[0]) / self.slope[1]


def combined(columns: Iterable[Ints], count: int) -> Ints:
    """For each of so many rows, the number of its combination of levels, in order of appearance."""
    labels = np.zeros(count, np.int64)
    for own in columns:
        labels = pd.factorize(labels * (int(own.max(initial=0)) + 1) + own)[0]
    return labels

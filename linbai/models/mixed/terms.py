"""Random terms by name, and the groups that they make."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from designs import Ints


class RandomTerm(NamedTuple):
    """An effect for each combination of some grouping ``columns`` and some of the ``factors``.

    Those include any factor that is constant within its groups, as a whole plot's treatment is.
    """

    name: str
    columns: tuple[str, ...]
    factors: tuple[str, ...]


def combined(columns: Iterable[Ints], count: int) -> Ints:
    """For each of so many rows, the number of its combination of levels, in order of appearance."""
    labels = np.zeros(count, np.int64)
    for own in columns:
        labels = pd.factorize(labels * (int(own.max(initial=0)) + 1) + own)[0]
    return labels

"""An algorithm asks with a `Batch` and is answered with an `Observation`."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from designs import Floats, Ints, as_count


@dataclass(frozen=True, eq=False, init=False)
class Batch:
    """Pull arm ``indices[i]``, ``counts[i]`` times.

    A single count applies to every arm. Repeated arms are merged, and arms with no pulls dropped.

    Examples
    --------
    >>> Batch([3, 0, 3], 10)
    Batch(indices=array([0, 3]), counts=array([10, 20]), total=30)
    """

    indices: Ints
    counts: Ints
    total: int

    def __init__(self, indices: ArrayLike, counts: ArrayLike) -> None:
        arms, pulls = _whole_numbers("indices", indices), _whole_numbers("counts", counts)
        if len(pulls) not in (1, len(arms)):
            raise ValueError(f"A Batch has {len(arms)} indices but {len(pulls)} counts.")
        distinct, position = np.unique(arms, return_inverse=True)
        merged = np.zeros(len(distinct), dtype=np.int64)
        np.add.at(merged, position, pulls)
        total = sum(merged.tolist())
        if total == 0:
            raise ValueError("A Batch needs at least one pull. To stop, return instead.")
        vars(self).update(indices=distinct[merged > 0], counts=merged[merged > 0], total=total)

    @classmethod
    def from_counts(cls, counts: ArrayLike) -> Self:
        """The batch with a count for every arm, as `Design.round` returns."""
        return cls(np.arange(np.size(counts)), counts)

    @classmethod
    def single(cls, arm: int, count: int = 1) -> Self:
        """Pulls of one arm; quicker than the general form, for fully sequential methods."""
        if arm < 0 or count < 1:
            as_count("arm", arm, least=0), as_count("count", count)
        batch = cls.__new__(cls)
        vars(batch).update(indices=np.array([arm]), counts=np.array([count]), total=count)
        return batch


class EarlierRuns(NamedTuple):
    """All that a pilot of so many ``runs`` says of θ, as a few rows that are each worth one run.

    The rows need not be arms, but they lie in the arms' span.
    """

    rows: Floats
    rewards: Floats
    runs: int

    def observation(self) -> "Observation":
        """As the first entry of a history."""
        none = np.zeros(0, dtype=np.int64)
        return Observation(none, none, np.zeros(0), np.zeros(0), _earlier=self)


@dataclass(frozen=True, eq=False)
class Observation:
    """The results of a batch, in the reward's units, with larger better.

    Attributes
    ----------
    indices : ndarray
        The batch's arms.
    counts : ndarray
        The results obtained for each; fewer than asked, even 0, where runs of a live experiment
        failed.
    sums : ndarray
        The sum of each arm's rewards.
    sums_of_squares : ndarray or None
        The sum of their squares, where the source of the rewards gives it.
    failed : int
        The runs that were spent without a result.
    """

    indices: Ints
    counts: Ints
    sums: Floats
    sums_of_squares: Floats | None = None
    failed: int = 0
    _earlier: EarlierRuns | None = field(default=None, kw_only=True, repr=False)

    @property
    def means(self) -> Floats:
        """Each arm's average reward; −inf for an arm with no result, so that it never leads."""
        empty = np.full(len(self.sums), -np.inf)
        return np.divide(self.sums, self.counts, out=empty, where=self.counts > 0)


def _whole_numbers(name: str, values: ArrayLike) -> Ints:
    array = np.atleast_1d(np.asarray(values))
    whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and (array % 1 == 0).all())
    if array.ndim != 1 or not whole or (array < 0).any():
        raise ValueError(f"A Batch's {name} must be whole numbers from 0 up, not {values!r}.")
    return (
        np.minimum(array, 2.0**62).astype(np.int64)
        if array.dtype.kind == "f"
        else array.astype(np.int64)
    )

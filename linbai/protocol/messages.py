"""An algorithm asks with a `Batch` and is answered with an `Observation`."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from designs import Floats, Ints, as_count


@dataclass(frozen=True, eq=False, init=False)
class Batch:
    """Pull arm ``indices[i]``, ``counts[i]`` times.

    A single count applies to every arm. Repeated arms are merged, and arms with no pulls dropped.

    With ``blocks``, entry i is made in block ``blocks[i]``, and an arm is listed once for each of
    its blocks. Every block may shift its outcomes by an unknown amount, which `linbai.fit` sets
    aside.

    Parameters
    ----------
    indices : array_like of int
    counts : int or array_like of int
    blocks : array_like of int, optional

    Examples
    --------
    >>> Batch([3, 0, 3], 10)
    Batch(indices=array([0, 3]), counts=array([10, 20]), total=30)
    """

    indices: Ints
    counts: Ints
    total: int
    blocks: Ints | None = field(default=None, repr=False)
    items: Ints | None = field(default=None, repr=False)

    def __init__(
        self, indices: ArrayLike, counts: ArrayLike, *, blocks: ArrayLike | None = None
    ) -> None:
        arms, pulls = _whole_numbers("indices", indices), _whole_numbers("counts", counts)
        if len(pulls) not in (1, len(arms)):
            raise ValueError(f"A Batch has {len(arms)} indices but {len(pulls)} counts.")
        if blocks is None:
            distinct, position = np.unique(arms, return_inverse=True)
        else:
            places = _whole_numbers("blocks", blocks)
            if len(places) not in (1, len(arms)):
                raise ValueError(f"A Batch has {len(arms)} indices but {len(places)} blocks.")
            pairs = np.column_stack(np.broadcast_arrays(places, arms))
            cells, position = np.unique(pairs, axis=0, return_inverse=True)
            distinct, position = cells[:, 1], position.ravel()
        merged = np.zeros(len(distinct), dtype=np.int64)
        np.add.at(merged, position, pulls)
        total = sum(merged.tolist())
        if total == 0:
            raise ValueError("A Batch needs at least one pull. To stop, return instead.")
        vars(self).update(indices=distinct[merged > 0], counts=merged[merged > 0], total=total)
        if blocks is not None:
            vars(self)["blocks"] = np.unique(cells[merged > 0, 0], return_inverse=True)[1]

    @classmethod
    def from_counts(cls, counts: ArrayLike) -> Self:
        """The batch with a count for every arm, as `Design.round` returns."""
        return cls(np.arange(np.size(counts)), counts)

    @classmethod
    def _on_items(cls, arms: Ints, items: Ints) -> Self:
        """One pull of each arm on the item beside it. Only `linbai.find_best` has items."""
        batch, order = cls.__new__(cls), np.lexsort((items, arms))
        vars(batch).update(
            indices=arms[order], counts=np.ones_like(arms), total=len(arms), items=items[order]
        )
        return batch

    @classmethod
    def single(cls, arm: int, count: int = 1) -> Self:
        """Pulls of one arm; quicker than the general form, for fully sequential methods."""
        if arm < 0 or count < 1:
            as_count("arm", arm, least=0), as_count("count", count)
        batch = cls.__new__(cls)
        vars(batch).update(indices=np.array([arm]), counts=np.array([count]), total=count)
        return batch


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
    blocks : ndarray or None
        The batch's blocks, if it has any.
    """

    indices: Ints
    counts: Ints
    sums: Floats
    sums_of_squares: Floats | None = None
    failed: int = 0
    blocks: Ints | None = field(default=None, kw_only=True, repr=False)  # −1 for an entry in none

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
    return (np.minimum(array, 2.0**62) if array.dtype.kind == "f" else array).astype(np.int64)

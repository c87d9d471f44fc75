"""Features in standard units, for methods whose priors and ridges must not depend on the user's."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from designs import Floats, Ints
from designs.whitening import whiten
from theory.problem import Problem, split_offset


class StandardFeatures(NamedTuple):
    """Arms whose mean of x xᵀ is I, the targets, and where each nested model ends.

    The targets are kept less the first, ``origin``, so that close ones lose no digits. Any
    offset is left out.
    """

    arms: Floats
    targets: Floats
    origin: Floats
    ends: Ints
    convert: Callable[[Floats], Floats]  # other rows in the arms' span, from the user's features

    def rows(self, *, relative: bool) -> Floats:
        """The targets, less the first where only their differences matter."""
        return self.targets if relative else self.targets + self.origin


def standard_features(problem: Problem) -> StandardFeatures:
    """Orthogonalise the columns in order, so that leading columns span the same nested models."""
    return _remembered(problem)[0]


# Problems that differ only in their noise share their arrays, and so an entry.
@cached(
    LRUCache(4),
    key=lambda problem: (id(problem.arms), id(problem.targets), problem.dims),
    lock=threading.Lock(),
)
def _remembered(problem: Problem) -> tuple[StandardFeatures, Problem]:
    return _orthogonalise(problem), problem  # holding the problem keeps those ids its own


def _orthogonalise(problem: Problem) -> StandardFeatures:
    if problem.rank == 0:
        zeros = np.zeros((problem.n_targets, 1))
        ones, ends = np.ones((problem.n_arms, 1)), np.ones(1, dtype=np.int64)
        return StandardFeatures(ones, zeros, zeros[0], ends, lambda rows: np.zeros((len(rows), 1)))
    rows, choices = (split_offset(problem, own)[0] for own in (problem.arms, problem.targets))
    whitening = whiten(rows)
    arms, targets = whitening.apply(rows), whitening.apply(choices - choices[0])

    # Gram-Schmidt on the original columns, as seen in whitened coordinates.
    axes, ranks = np.zeros((whitening.rank, 0)), []
    for column in (rows / whitening.column_scale).T @ arms:
        fresh = column - axes @ (column @ axes)
        fresh -= axes @ (fresh @ axes)
        size = np.linalg.norm(fresh)
        if size > 1e-12 * np.linalg.norm(column) and axes.shape[1] < whitening.rank:
            axes = np.column_stack([axes, fresh / size])
        ranks.append(axes.shape[1])
    axes = np.linalg.qr(axes, mode="complete")[0] * np.sqrt(problem.n_arms)
    ends = np.unique([ranks[d - 1] for d in problem.dims[:-1] if ranks[d - 1]] + [whitening.rank])
    origin = whitening.apply(choices[0]) @ axes
    return StandardFeatures(
        arms @ axes, targets @ axes, origin, ends, lambda rows: whitening.apply(rows) @ axes
    )

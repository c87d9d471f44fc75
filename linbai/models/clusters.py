"""The sparsity of random effects: runs that share none have a covariance of 0."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from scipy import sparse

from designs import Floats, Ints

MAX_LINKED_PAIRS = 30_000_000
MAX_WIDE_ENTRIES = 50_000_000  # runs × (parameters + effects that link clusters)
FEW_RUNS = 200  # for which dense matrices are quicker than sparse ones


def membership(labels: Ints, values: Floats) -> Any:
    """Over (entry, group), with each entry's value. Groups are numbered from 0."""
    if len(labels) <= FEW_RUNS:
        return (labels[:, None] == np.arange(labels.max() + 1)) * values[:, None]
    return sparse.csr_array((values, labels, np.arange(len(labels) + 1)))


def dense(matrix: Any) -> Floats:
    """A matrix of either kind, as an array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@dataclass(frozen=True, eq=False)
class Clusters:
    """The ``local`` groupings link entries into clusters, each a block of their covariance.

    The ``wide`` ones would make the clusters too large, and are left to be treated as columns.
    """

    labels: Sequence[Ints]
    local: list[int]
    wide: list[int]
    members: list[Ints]  # for each size, the entries over (cluster, place)

    @classmethod
    def of(cls, labels: Sequence[Ints], count: int, width: int) -> Self:
        """The cheapest split that is tried, for so many entries beside ``width`` columns."""
        everything = list(range(len(labels)))
        if count <= FEW_RUNS:
            return cls(labels, everything, [], [np.arange(count)[None]])
        splits = [_Split.of(labels, local, count, width) for local in _subsets(labels)]
        best = min(splits, key=lambda split: (not split.fits, split.work))
        if not best.fits:
            raise ValueError(
                f"These random terms link {count:,} runs in ways that are past the size limit: "
                f"{MAX_LINKED_PAIRS:,} pairs of linked runs, and {MAX_WIDE_ENTRIES:,} for the "
                "runs times the parameters and crossed effects. Leave out a crossed term, or "
                "average the runs of each innermost group."
            )
        order, sizes = np.argsort(best.clusters, kind="stable"), np.bincount(best.clusters)
        own = sizes[best.clusters[order]]
        members = [order[own == size].reshape(-1, size) for size in np.unique(sizes)]
        return cls(labels, best.local, [at for at in everything if at not in best.local], members)

    def inverse(self, ratios: Floats, values: Sequence[Floats]) -> tuple[Any, float]:
        """That of the local covariance, and the logarithm of its determinant.

        ``ratios`` are the groupings' variances over the noise's, and ``values`` each one's loadings
        on entries of unit variance.
        """
        # By Cholesky's factors, so that it stays positive definite however large the ratios are.
        lowers = list(map(np.linalg.cholesky, self._covariances(ratios, values)))
        half = sum(float(np.log(np.linalg.diagonal(own)).sum()) for own in lowers)
        return self._matrix([own.mT @ own for own in map(np.linalg.inv, lowers)]), 2 * half

    def inverse_root(self, ratios: Floats, values: Sequence[Floats]) -> Any:
        """The symmetric one, which keeps each row close to its own entry."""
        spectra = map(np.linalg.eigh, self._covariances(ratios, values))
        return self._matrix([axes / np.sqrt(sizes)[:, None] @ axes.mT for sizes, axes in spectra])

    def _covariances(self, ratios: Floats, values: Sequence[Floats]) -> Iterator[Floats]:
        for entries in self.members:
            shared = np.tile(np.eye(entries.shape[1]), (len(entries), 1, 1))
            for at in self.local:
                own, sizes = self.labels[at][entries], values[at][entries] * ratios[at] ** 0.5
                shared += (own[:, :, None] == own[:, None]) * sizes[:, :, None] * sizes[:, None]
            yield shared

    def _matrix(self, blocks: list[Floats]) -> Any:
        if (count := sum(own.size for own in self.members)) <= FEW_RUNS:
            return blocks[0][0]
        rows = np.concatenate([own.repeat(own.shape[1]) for own in self.members])
        columns = np.concatenate([np.tile(own, own.shape[1]).ravel() for own in self.members])
        values = np.concatenate([own.ravel() for own in blocks])
        return sparse.csr_array((values, (rows, columns)), (count, count))


class _Split(NamedTuple):
    local: list[int]
    clusters: Ints
    work: float
    fits: bool

    @classmethod
    def of(cls, labels: Sequence[Ints], local: list[int], count: int, width: int) -> Self:
        clusters = _linked([labels[at] for at in local], count)
        sizes = np.bincount(clusters).astype(float)
        width += sum(int(own.max()) + 1 for at, own in enumerate(labels) if at not in local)
        pairs = float(sizes @ sizes)
        work = 4 * float(np.sum(sizes**3)) + 10 * pairs * (width + 50) + 3 * count * width**2
        fits = pairs <= MAX_LINKED_PAIRS and count * width <= MAX_WIDE_ENTRIES
        return cls(local, clusters, work, fits)


def _subsets(labels: Sequence[Ints]) -> Iterator[list[int]]:
    """So many of the finest groupings, and those that are nested in each."""
    order = sorted(range(len(labels)), key=lambda at: -int(labels[at].max()))
    yield from (sorted(order[:count]) for count in range(len(labels) + 1))
    for outer in labels:
        yield [at for at, own in enumerate(labels) if is_nested(own, outer)]


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Whether each inner group lies within one outer group."""
    owners = np.zeros(inner.max() + 1, outer.dtype)
    owners[inner] = outer
    return bool((owners[inner] == outer).all())


def _linked(labels: Sequence[Ints], count: int) -> Ints:
    """For each entry, the number of the cluster that chains of shared groups put it in."""
    if not labels:
        return np.arange(count)
    firsts = np.concatenate([np.unique(own, return_index=True)[1][own] for own in labels])
    links = (np.ones(len(firsts)), (np.tile(np.arange(count), len(labels)), firsts))
    return scipy.sparse.csgraph.connected_components(
        sparse.csr_array(links, (count, count)), directed=False
    )[1]

"""The runs in hand, whether they come from a table, a pilot, a simulation or a journal."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from designs import Floats, Ints
from linbai.protocol import Batch, Observation

PILOT = -1  # in place of the number of a batch
# Failures with no result since. One run in five failing by chance seldom gives so many.
REPEATED = 3
NAMED_COLUMNS = ("groups", "covariates", "random", "slopes")


class Elsewhere(NamedTuple):
    """A reused pilot's entries at settings that are not arms, with their features and levels."""

    rows: Floats
    levels: Ints
    counts: Floats
    sums: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Runs(Observation):
    """Any number of batches. An entry is a row of a table, or an arm's runs in one batch and block.

    With a family, ``counts`` are trials or exposure. Blocks are numbered within their batch.

    Attributes
    ----------
    scatter : ndarray or None
        Each entry's sum of squares about its own average, where the raw values gave it.
    lost : ndarray or None
        Each entry's failed runs; None if every batch was run as it was issued.
    items : ndarray or None
        The shared item on which each entry was scored. Its number is the same in every batch.
    groups, covariates : mapping
        By the name of a table's column: the number of each entry's level, and its centred value.
    random, slopes : mapping
        By the name of a random term: the number of each entry's group and, if the term is a slope,
        what the group's effect is multiplied by.
    batches : ndarray or None
        Each entry's batch, from 0, or `PILOT`. None where they are all one batch.
    n_batches : int
        Without any pilot.
    earlier : int
        The runs of a reused pilot, which are among the entries or else in the ``summary``.
    summary : ndarray or None
        All that a pilot says of θ, as a few rows that are each worth one run. The rows need not be
        arms, and the last column is their rewards.
    behind_summary : Runs or None
        That pilot's own entries, for a model that is wider than the formula.
    elsewhere : Elsewhere or None
        The rest of a pilot that is kept as entries.
    """

    _: KW_ONLY
    scatter: Floats | None = None
    lost: Ints | None = None
    items: Ints | None = None
    groups: Mapping[str, Ints] = field(default_factory=dict)
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    random: Mapping[str, Ints] = field(default_factory=dict)
    slopes: Mapping[str, Floats] = field(default_factory=dict)
    batches: Ints | None = None
    n_batches: int = 1
    earlier: int = 0
    summary: Floats | None = None
    behind_summary: "Runs | None" = None
    elsewhere: Elsewhere | None = None

    @classmethod
    def of(cls, *parts: Observation) -> "Runs":
        """These batches in order, with every entry kept apart."""
        whole = [part if isinstance(part, Runs) else _as_runs(part) for part in parts]
        whole = [part for part in whole if part is not _NONE] or [_NONE]
        return whole[0] if len(whole) == 1 else _joined(whole)

    @classmethod
    def planned(cls, batch: Batch) -> Self:
        """Runs with no outcomes yet, which is enough to tell how precise they will be."""
        return cls(batch.indices, batch.counts, 0.0 * batch.counts, blocks=batch.blocks)

    @classmethod
    def pilot(
        cls,
        earlier: int,
        arms: Iterable[int] = (),
        counts: Any = (),
        sums: Any = (),
        *,
        summary: Floats | None = None,
    ) -> Self:
        """So many runs that were made before the first batch: as entries, or as a ``summary``."""
        indices = np.fromiter(arms, np.int64)
        return cls(
            indices,
            np.array(counts) if len(indices) else indices,
            np.array(sums, dtype=float),
            batches=np.full(len(indices), PILOT),
            n_batches=0,
            earlier=earlier,
            summary=summary,
        )

    @property
    def batch_numbers(self) -> Ints:
        """`batches`, for one batch too."""
        return np.zeros(len(self.indices), np.int64) if self.batches is None else self.batches

    @property
    def made(self) -> int:
        """The runs after any pilot, whether or not they gave a result."""
        return math.ceil(self.counts[self.batch_numbers != PILOT].sum()) + self.failed

    @property
    def may_have_gaps(self) -> bool:
        """Whether they are anything but designs that were run in full."""
        return bool(self.failed or self.earlier) or not (self.blocks is self.lost is None)

    @property
    def has_outcomes(self) -> bool:
        """Whether there is any, in an entry or in a pilot's summary."""
        return bool(self.counts.any()) or self.summary is not None

    @property
    def has_groups(self) -> bool:
        """Whether some grouping has two levels or more."""
        return any(levels.any() for levels in self.groups.values())

    @property
    def has_nuisance(self) -> bool:
        """Whether they have such a grouping, a covariate or a random term."""
        return self.has_groups or bool(self.covariates or self.random)

    def part(self, kept: np.ndarray) -> Self:
        """Only these entries, and any summary."""
        changes: dict[str, Any] = {
            name: value[kept]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray) and name != "summary"
        }
        for kind in NAMED_COLUMNS:
            changes[kind] = {name: own[kept] for name, own in getattr(self, kind).items()}
        return replace(self, **changes)

    def with_results(self) -> Self:
        """Without the entries whose runs all failed."""
        return self if self.counts.all() else self.part(self.counts > 0)

    def totals(self, n_arms: int) -> tuple[Floats, Floats]:
        """Each arm's count and sum, taking no account of blocks."""
        counts, sums = (np.bincount(self.indices, own, n_arms) for own in (self.counts, self.sums))
        return counts.astype(float), sums.astype(float)

    def by_arm(self, n_arms: int) -> "Runs":
        """An entry for each arm with a result, which loses nothing if the runs are independent."""
        counts, sums = self.totals(n_arms)
        arms = counts.nonzero()[0]
        return Runs(arms, counts[arms], sums[arms], summary=self.summary)  # type: ignore[arg-type]

    def merged(self, n_arms: int) -> "Runs":
        """From single runs of one batch: an entry for each arm in each block, with its scatter."""
        blocks = -1 if self.blocks is None else self.blocks
        cells, position = np.unique((blocks + 1) * n_arms + self.indices, return_inverse=True)

        def total(values: np.ndarray) -> Any:
            return np.bincount(position, values).astype(values.dtype)

        counts, sums, squares = total(self.counts), total(self.sums), self.sums_of_squares
        apart = self.sums - self.counts * (sums / np.maximum(counts, 1))[position]
        return replace(
            self,
            indices=cells % n_arms,
            counts=counts,
            sums=sums,
            sums_of_squares=None if squares is None else total(squares),
            blocks=None if self.blocks is None else cells // n_arms - 1,
            scatter=None if squares is None else total(apart**2),
            lost=None if self.lost is None else total(self.lost),
        )

    def apart_by_batch(self, labels: Ints) -> Ints:
        """The labels, renumbered so that no two batches share one. A label of −1 stays."""
        if self.batches is None:
            return labels
        return np.where(labels < 0, -1, labels + (labels.max(initial=0) + 1) * (self.batches + 1))

    def within_entries(self) -> tuple[Floats, Floats]:
        """Each entry's sum of squares about its average, and the degrees of freedom of that.

        Both are 0 where the source of the rewards gave no squares.
        """
        found = np.full(len(self.counts), np.nan) if self.scatter is None else self.scatter
        if (squares := self.sums_of_squares) is not None:
            about_mean = np.maximum(squares - self.sums**2 / np.maximum(self.counts, 1), 0)
            cancelled = 4 * np.finfo(float).eps * squares  # in taking out the mean
            found = np.where(np.isnan(found), about_mean + cancelled, found)
        dfs = np.where(np.isnan(found), 0.0, np.maximum(self.counts - 1, 0))
        return np.where(dfs > 0, found, 0.0), dfs

    def failure_streaks(self, n_arms: int) -> Ints:
        """For each arm, its failed runs since the last batch in which it gave a result."""
        if self.lost is None:
            return np.zeros(n_arms, dtype=np.int64)
        numbers, seen, last = self.batch_numbers, self.counts > 0, np.full(n_arms, PILOT)
        np.maximum.at(last, self.indices[seen], numbers[seen])
        since = self.lost * (numbers > last[self.indices])
        return np.bincount(self.indices, since, n_arms).astype(np.int64)


_NONE = Runs.pilot(0)


def _as_runs(seen: Observation) -> Runs:
    return Runs(
        seen.indices, seen.counts, seen.sums, seen.sums_of_squares, seen.failed, blocks=seen.blocks
    )


def _joined(parts: list[Runs]) -> Runs:
    """A table's groups and covariates are left out, as they belong to that table alone."""

    def column(name: str, missing: float = 0) -> Any:
        arrays = [getattr(part, name) for part in parts]
        if all(own is None for own in arrays):
            return None
        pairs = zip(arrays, parts, strict=True)
        return np.concatenate(
            [np.full(len(part.indices), missing) if own is None else own for own, part in pairs]
        )

    numbers, n_batches = [], 0
    for part in parts:
        own = part.batch_numbers
        numbers.append(own + n_batches * (own != PILOT) if n_batches else own)
        n_batches += part.n_batches
    return Runs(
        column("indices"),
        column("counts"),
        column("sums").astype(float),
        column("sums_of_squares", np.nan),
        sum(part.failed for part in parts),
        blocks=column("blocks", -1),
        scatter=column("scatter", np.nan),
        lost=column("lost"),
        items=column("items"),
        batches=np.concatenate(numbers),
        n_batches=n_batches,
        earlier=sum(part.earlier for part in parts),
        summary=next((part.summary for part in parts if part.summary is not None), None),
        behind_summary=next(filter(None, (part.behind_summary for part in parts)), None),
        elsewhere=next(filter(None, (part.elsewhere for part in parts)), None),
    )

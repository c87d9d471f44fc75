"""Arms and targets as levels of factors, for a method that needs no features."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from designs import Floats, Ints
from theory.members import Members

AVERAGED = -1  # in place of a level: the target is an equal average over that factor's levels

_SAME_SUM = 1e-12  # two columns whose randomly weighted sums agree so closely are the same


@dataclass(frozen=True, eq=False)
class Factors:
    """Levels are numbered from 0, with a column per factor.

    Attributes
    ----------
    arms, targets : ndarray
        They are one array where the targets are the arms.
    values : tuple
        For a numeric factor its levels in increasing order, and for labels None.
    over : tuple
        For each factor, the levels that `AVERAGED` stands for; none if no target is an average.
    members : Members or None
        The settings that each average is over. Without them, it is over every combination.
    """

    arms: Ints
    targets: Ints
    values: tuple[Floats | None, ...]
    over: tuple[Ints, ...]
    members: Members | None = None

    @cached_property
    def target_arms(self) -> Ints | None:
        """The arm that measures each target directly, or None if some target has none."""
        return arms_of(self.targets, self.arms)

    def measured(self, arms: Ints) -> np.ndarray:
        """Which targets are among these arms, where all can be run; failing any, every target."""
        own = self.target_arms
        found = np.zeros(len(self.targets), dtype=bool) if own is None else np.isin(own, arms)
        return found | (not found.any())

    def averaging(self) -> Floats:
        """Over (target, arm): equal weights on the arms that a target is, or is the average of."""
        behind = self._behind()
        return behind / np.maximum(behind.sum(axis=1, keepdims=True), 1)

    def unrunnable(self) -> np.ndarray:
        """Which targets are, or average over, a setting that is no arm."""
        if self.members:
            return np.bincount(self.members.owners, self._member_arms < 0) > 0
        own = self.targets[0] != AVERAGED
        counts = Counter(_keys(self.arms[self._are_averaged()][:, own]))
        needed = math.prod(len(levels) or 1 for levels in self.over)
        return np.array([counts[key] < needed for key in _keys(self.targets[:, own])])

    def arms_behind_targets(self) -> Ints:
        """Those that some target is, or is an average over."""
        if self.target_arms is not None:
            return np.unique(self.target_arms)
        return np.flatnonzero(self._behind().any(axis=0))

    def _are_averaged(self) -> np.ndarray:
        """Which arms have, of each factor that is averaged, a level that counts."""
        inside = (
            np.isin(at, own) | (not len(own))
            for at, own in zip(self.arms.T, self.over, strict=True)
        )
        return np.all(list(inside), axis=0)

    @cached_property
    def _member_arms(self) -> Ints:
        """The arm that each member is, or −1."""
        assert self.members
        return positions_in(self.members.levels, self.arms)

    def _behind(self) -> np.ndarray:
        if self.members:
            found = np.zeros((len(self.targets), len(self.arms) + 1), dtype=bool)
            found[self.members.owners, self._member_arms] = True
            return found[:, :-1]
        own = self.targets[0] != AVERAGED
        rows = np.r_[self.targets[:, own], self.arms[:, own]]
        targets, arms = np.split(
            np.unique(rows, axis=0, return_inverse=True)[1].ravel(), [len(self.targets)]
        )
        return (targets[:, None] == arms) & self._are_averaged()

    def restricted(self, arms: Ints | slice, targets: Ints | list[int]) -> Self:
        """With only these arms and targets."""
        rows, choices = self.arms[arms], self.targets[targets]
        choices = rows if np.array_equal(rows, choices) else choices
        members = self.members and self.members.among(targets)
        return replace(self, arms=rows, targets=choices, members=members)

    def in_averages(self, arms: list[int]) -> list[int]:
        """Those of these arms that some target averages over, beside others."""
        if not (self.targets == AVERAGED).any():
            return []
        return np.intersect1d(arms, self.arms_behind_targets()).astype(int).tolist()

    def without_members(self, arms: list[int], features: Floats) -> Self:
        """With averages over any other settings that they have. ``features`` are all the arms'."""
        if not (own := self.members):
            owners, behind = np.nonzero(self._behind())
            own = Members.equal(owners, self.arms[behind], features[behind])
        kept = positions_in(own.levels, self.arms[arms]) < 0
        kept |= (own.mean(1.0 * kept) == 0)[own.owners]
        return replace(
            self, members=Members.equal(own.owners[kept], own.levels[kept], own.rows[kept])
        )

    def lost_with(self, arms: list[int]) -> np.ndarray:
        """Which targets could be run, in some combination, at these arms and at no other."""
        own = self.targets[0] != AVERAGED
        return only_at(self.targets[:, own], self.arms[:, own], arms)

    def saved(self) -> dict[str, Any]:
        """What `restored` takes, once its arrays are lists."""
        targets = None if self.targets is self.arms else self.targets
        saved = {"arms": self.arms, "targets": targets, "values": self.values, "over": self.over}
        return saved | ({"members": self.members.saved()} if self.members else {})

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        """From a file."""
        arms = np.array(saved["arms"], dtype=np.int64)
        return cls(
            arms,
            arms if saved["targets"] is None else np.array(saved["targets"], dtype=np.int64),
            tuple(None if own is None else np.array(own, dtype=float) for own in saved["values"]),
            tuple(np.array(own, dtype=np.int64) for own in saved["over"]),
            Members.restored(**saved["members"]) if "members" in saved else None,
        )


def arms_of(targets: np.ndarray, arms: np.ndarray) -> Ints | None:
    """The arm with each target's row, of levels or of features; None if some target has none."""
    if targets is arms:
        return np.arange(len(arms))
    return None if ((found := positions_in(targets, arms)) < 0).any() else found


def positions_in(rows: np.ndarray, among: np.ndarray) -> Ints:
    """Where each row is among some others, or −1."""
    index = {key: at for at, key in enumerate(_keys(among))}
    return np.array([index.get(key, -1) for key in _keys(rows)], dtype=np.int64)


def only_at(targets: np.ndarray, arms: np.ndarray, chosen: list[int]) -> np.ndarray:
    """Which targets have the row of one of the ``chosen`` arms, and of no other arm."""
    own = set(_keys(arms[chosen])) - set(_keys(np.delete(arms, chosen, axis=0)))
    return np.array([key in own for key in _keys(targets)])


def _keys(rows: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in rows + 0.0]  # -0.0 is 0.0


def factors_in_columns(arms: Floats, targets: Floats) -> Factors:
    """The factors that features seem to code.

    Columns of 0s and 1s that exclude each other are one factor, and any other is a numeric one.
    A constant column is none, nor is the product of two earlier ones, such as an interaction.

    Examples
    --------
    >>> arms = np.array([[1, 0, 0, 5.0], [1, 1, 0, 5], [1, 0, 1, 9], [1, 0, 0, 7]])
    >>> factors_in_columns(arms, arms).arms.tolist()
    [[0, 0], [1, 0], [2, 2], [0, 1]]
    """
    rows = arms if targets is arms else np.vstack([arms, targets])
    groups: list[Ints] = []
    numbers: list[tuple[Floats, Ints]] = []
    for column in (rows[:, at] for at in np.flatnonzero(~_is_redundant(rows))):
        if not ((ones := column == 1) | (column == 0)).all():
            numbers.append(np.unique(column, return_inverse=True))
            continue
        group = next((group for group in reversed(groups) if not group[ones].any()), None)
        if group is None:
            groups.append(group := np.zeros(len(rows), dtype=np.int64))
        group[ones] = group.max() + 1
    if not (groups or numbers):  # every arm is the same
        groups.append(np.zeros(len(rows), dtype=np.int64))
    levels = np.column_stack([*groups, *(codes for _, codes in numbers)]).astype(np.int64)
    own = levels[: len(arms)]
    return Factors(
        own,
        own if targets is arms else levels[len(arms) :],
        (*[None] * len(groups), *(values for values, _ in numbers)),
        (np.zeros(0, dtype=np.int64),) * levels.shape[1],
    )


def _is_redundant(rows: Floats) -> np.ndarray:
    """Columns are compared by a weighted sum, so that no product of two need be built."""
    weights = np.random.default_rng(0).normal(size=len(rows))
    with np.errstate(over="ignore", invalid="ignore"):
        sums, products = weights @ rows, (rows.T * weights) @ rows
        is_product = [
            (np.abs(products[:at, :at] - own) <= _SAME_SUM * abs(own)).any()
            for at, own in enumerate(sums)
        ]
    return (rows.min(axis=0) == rows.max(axis=0)) | is_product

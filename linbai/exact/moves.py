"""The settings that a run may move to. Each method takes settings along the last axis, and adds
an axis of proposals before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from designs import Ints
from linbai.exact.axes import Axis
from linbai.exact.region import Region
from linbai.studies.forbidden import Mask

_FEW_LEVELS = 11  # an amount with more is searched coarsely, and then in small steps
_STEP_RATIO = 3
_OBLIQUE = 96  # proposals
_JUMPS = 8
_ROOM = 2_000_000  # entries


def coarse_places(region: Region, axes: Sequence[Axis], *, has_interior: bool) -> list[Ints]:
    """For each factor, the few places that a wide search needs.

    Under D, a factor that enters through one function is best at an end. Other criteria may want
    the ``interior``.
    """
    found = []
    for at, (factor, axis) in enumerate(zip(region.factors, axes, strict=True)):
        places = [axis.nodes, region.cuts(at) if region.is_ruled[at] else axis.nodes]
        wants_more = len(axis.nodes) > (1 if has_interior else 2)
        if region.functions or (len(factor) <= _FEW_LEVELS and wants_more):
            places.append(factor.spread(_FEW_LEVELS))
        elif factor.is_numeric and ((has_interior and len(axis.nodes) == 2) or axis.degree > 2):
            places.append(factor.nearest(np.convolve(factor.values[axis.nodes], [0.5, 0.5])[1:-1]))
        found.append(np.unique(np.concatenate(places)))
    return found


@dataclass(frozen=True, eq=False)
class Moves:
    """Changes to the factors that are ``free``. A jump takes them all from one of the ``landings``,
    and so can cross a forbidden gap.
    """

    region: Region
    coarse: list[Ints]
    free: Mask
    rng: np.random.Generator
    landings: Ints | None = None

    @cached_property
    def changed(self) -> Ints:
        """The factor that each of `wide`'s proposals changes; -1 for a jump."""
        return np.r_[self._turns[0], np.full(self._n_jumps, -1)]

    @cached_property
    def _fine_factors(self) -> Ints:
        """The free amounts that have values beyond their coarse ones."""
        is_numeric = [own.is_numeric for own in self.region.factors]
        counts = self._flat[2]
        return np.flatnonzero(self.free & is_numeric & (counts < self.region.sizes) & (counts > 1))

    @property
    def is_random(self) -> bool:
        """Whether `near` proposes other settings each time."""
        return bool(self.region.functions) and len(self._amounts) > 1

    @property
    def n_fine(self) -> int:
        """How many more proposals `near` has than `wide`."""
        return self._steps.shape[1] + _OBLIQUE * self.is_random

    @property
    def most_at_once(self) -> int:
        """How many settings there is room to find the `near` ones of."""
        return max(4, _ROOM // (1 + (len(self.changed) + self.n_fine) * len(self.free)))

    def wide(self, places: Ints) -> Ints:
        """Each factor at each of its other coarse places, and some jumps."""
        (owners, turns), (flat, starts, counts) = self._turns, self._flat
        ranks = self._ranks[places.take(owners, axis=-1) + self._offsets[owners]]
        found = _with(places, owners, flat[starts[owners] + (ranks + turns) % counts[owners]])
        if not self._n_jumps:
            return found
        assert self.landings is not None
        picks = self.rng.integers(len(self.landings), size=(*places.shape[:-1], _JUMPS))
        jumps = np.where(self.free, self.landings[picks], places[..., None, :])
        return np.concatenate([found, jumps], axis=-2)

    def near(self, places: Ints) -> Ints:
        """`wide`, and steps of every size in each amount."""
        owners, steps = self._steps
        moved = np.clip(places.take(owners, axis=-1) + steps, 0, self.region.sizes[owners] - 1)
        found = [self.wide(places), _with(places, owners, moved)]
        return np.concatenate([*found, self._oblique(places)] if self.is_random else found, axis=-2)

    def drawn(self, shape: tuple[int, ...]) -> Ints:
        """Settings at coarse places, allowed or not."""
        flat, starts, counts = self._flat
        return flat[starts + self.rng.integers(counts, size=(*shape, len(counts)))]

    def repaired(self, places: Ints, movable: Mask) -> tuple[Ints, Mask]:
        """Each forbidden setting with one more factor changed at random, and which are allowed."""
        is_allowed = self.region.allows(places)
        if not is_allowed.all():
            broken = places[~is_allowed]
            chances = self.rng.random(broken.shape) * self._blamed(broken)
            chances *= np.broadcast_to(movable, places.shape)[~is_allowed]
            is_chosen = (chances == chances.max(axis=1, keepdims=True)) & (chances > 0)
            broken = np.where(is_chosen, self.drawn(broken.shape[:1]), broken)
            places[~is_allowed] = broken
            is_allowed[~is_allowed] = self.region.allows(broken)
        return places, is_allowed

    def allowed(self, places: Ints, proposals: Ints) -> tuple[Ints, Mask]:
        """Proposals from these settings, `repaired` without undoing what they changed."""
        if not self.region.rules:
            return proposals, np.ones(proposals.shape[:-1], bool)
        return self.repaired(proposals, self.free & (proposals == places[..., None, :]))

    def _blamed(self, places: Ints) -> Mask:
        """The factors of the rules that each setting may have broken."""
        blamed = np.zeros(places.shape, bool)
        for box in self.region.boxes:
            is_inside = np.logical_and.reduce([own[places[:, at]] for at, own in box.items()])
            blamed[:, list(box)] |= is_inside[:, None]
        return blamed | ~blamed.any(axis=1, keepdims=True)

    def _oblique(self, places: Ints) -> Ints:
        """Changes to several amounts at once, which can slide along a sloping boundary.

        Some go in any direction, some trade one amount for another as in a mixture, and some
        follow the line to another setting.
        """
        factors, rng = [self.region.factors[at] for at in self._amounts], self.rng
        here = np.stack(
            [own.values[places[..., at]] for own, at in zip(factors, self._amounts, strict=True)],
            axis=-1,
        )
        widths = np.array([np.ptp(own.values) for own in factors])
        shape = (*places.shape[:-1], _OBLIQUE // 3, len(factors))
        order = rng.random((2, *shape)).argsort(axis=-1)
        anywhere = (
            rng.normal(size=shape) * widths * (order[0] < rng.integers(2, 4, (*shape[:-1], 1)))
        )
        others = here.reshape(-1, len(factors))
        towards = others[rng.integers(len(others), size=shape[:-1])] - here[..., None, :]
        sizes = 10 ** rng.uniform(-3.5, 0, (3, *shape[:-1], 1))
        unit = max(np.median(np.diff(own.values[:9])) for own in factors)
        traded = (
            unit
            * np.ceil(sizes[0] * widths.min() / unit)
            * (1.0 * (order[1] == 0) - (order[1] == 1))
        )
        signs = rng.choice([-1, 1], sizes[2].shape)
        steps = np.concatenate(
            [traded, sizes[1] * anywhere / 2, signs * sizes[2] * towards], axis=-2
        )
        found = np.repeat(places[..., None, :], steps.shape[-2], axis=-2)
        for column, (own, at) in enumerate(zip(factors, self._amounts, strict=True)):
            found[..., at] = own.nearest(here[..., None, column] + steps[..., column])
        return found

    @property
    def _n_jumps(self) -> int:
        return 0 if self.landings is None else _JUMPS

    @cached_property
    def _amounts(self) -> Ints:
        return np.flatnonzero(
            self.free & [own.is_numeric and len(own) > 2 for own in self.region.factors]
        )

    @cached_property
    def _flat(self) -> tuple[Ints, Ints, Ints]:
        """The coarse places end to end, where each factor's start, and how many it has."""
        counts = np.array([len(own) for own in self.coarse])
        return np.concatenate(self.coarse), np.cumsum(counts) - counts, counts

    @cached_property
    def _offsets(self) -> Ints:
        return np.cumsum(self.region.sizes) - self.region.sizes

    @cached_property
    def _ranks(self) -> Ints:
        """For every place of every factor, which coarse one is nearest."""
        pairs = zip(self.coarse, self.region.sizes, strict=True)
        return np.concatenate(
            [np.searchsorted((own[1:] + own[:-1]) / 2, np.arange(size)) for own, size in pairs]
        )

    @cached_property
    def _turns(self) -> Ints:
        pairs = [
            (at, turn)
            for at in np.flatnonzero(self.free)
            for turn in range(1, len(self.coarse[at]))
        ]
        return np.array(pairs, int).reshape(-1, 2).T

    @cached_property
    def _steps(self) -> Ints:
        pairs = [
            (at, sign * _STEP_RATIO**power)
            for at in self._fine_factors
            for power in range(int(np.log(self.region.sizes[at] / 2) / np.log(_STEP_RATIO)) + 1)
            for sign in (-1, 1)
        ]
        return np.array(pairs, int).reshape(-1, 2).T


def _with(places: Ints, owners: Ints, values: Ints) -> Ints:
    found = np.repeat(places[..., None, :], len(owners), axis=-2)
    found[..., np.arange(len(owners)), owners] = values
    return found

"""Local searches, which improve several designs at once."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from designs import Floats, Ints
from linbai.exact.criterion import Criterion
from linbai.exact.exchange import Designs
from linbai.exact.layout import Layout
from linbai.exact.moves import Moves
from linbai.exact.space import Space
from linbai.studies.forbidden import Mask

GAIN = 1e-9  # the least that counts

_ENTRIES = 4_000_000  # of the proposals' features, at one time
_MOST_SWAPPED = 400  # runs
_REFRESH = 50  # steps
_PATIENCE = 3  # sweeps without a gain, where the proposals are random


@dataclass(eq=False)
class Improver:
    """``spent`` counts work in rough nanoseconds. It is no clock, so that results repeat."""

    space: Space
    layout: Layout
    moves: Moves  # of the factors that can change from run to run
    spent: float = 0.0

    def designs(self, places: Ints, criterion: Criterion) -> Designs:
        """From settings over (design, run, factor)."""
        return Designs(places.copy(), self.space.rows(places), criterion, self.layout)

    def descend(self, designs: Designs, until: float, precision: float | None = None) -> Designs:
        """Make every kind of exchange until none helps, or the work ``spent`` reaches this.

        With a ``precision``, amounts also take small steps, until the loss falls by less than that.
        """
        finely, idle = precision is not None, 0
        while idle <= _PATIENCE * (finely and self.moves.is_random):
            before = designs.losses
            self._change_plots(designs, finely)
            self._swap(designs, until)
            self._sweep(designs, finely)
            designs.refresh()
            idle = idle + 1 if (before - designs.losses).max() < (precision or GAIN) else 0
            if self.spent > until and is_whole(designs.information).any():
                break
        return designs

    def step_effort(self, criterion: Criterion) -> float:
        """Of one step of a `walk`, for each design."""
        runs, count = self.layout.runs, len(self.moves.changed)
        swaps = self._swapping(criterion) if self._can_swap else 0
        return (
            self._weighing(criterion, runs * count + 2 * self.space.rank)
            + swaps
            + self.space.effort(count)
            - self.space.effort(0)
        )

    def can_walk(self, count: int) -> bool:
        """Whether there is room to hold every exchange of so many designs."""
        return 0 < count * self.layout.runs * len(self.moves.changed) * self.space.rank <= _ENTRIES

    def walk(self, designs: Designs, steps: int, goal: float) -> Ints:
        """A tabu search: make the best of all exchanges even if it loses, and do not undo it for a
        while. It gives the best settings that each design met, and stops if one reaches ``goal``.
        """
        moves, every, rng = self.moves, designs.every, self.moves.rng
        proposals, is_allowed, rows = self._proposed(designs.places, finely=False)
        changes = np.where(is_allowed[..., None], rows - designs.rows[:, :, None], 0)
        # The last column is for a whole run, as in a jump or a swap.
        barred = np.zeros((*designs.places.shape[:2], designs.places.shape[2] + 1), int)
        best, least = designs.places.copy(), designs.losses.copy()
        tenures = rng.integers(*self._tenure, size=(steps, len(every)))
        for step in range(steps):
            record = designs.gains_to(least)[:, None, None] + GAIN
            gains = designs.gains(slice(None), changes)
            gains[(barred.take(moves.changed, axis=2) > step) & (gains < record)] = -np.inf
            runs, picks, gain = _best(gains)
            places = proposals[every, runs, picks]
            new = changes[every, runs, picks]
            partners = None
            changed = moves.changed[picks]
            is_stuck = gain == -np.inf
            places[is_stuck], new[is_stuck] = designs.places[every, runs][is_stuck], 0
            new += designs.rows[every, runs]
            if self._can_swap:
                gains, is_barred = self._swap_gains(designs), barred[:, :, -1] > step
                gains[(is_barred[:, :, None] | is_barred[:, None]) & (gains < record)] = -np.inf
                first, second, swap_gain = _best(gains)
                is_swap = (swap_gain > gain) & (np.abs(swap_gain) > GAIN)
                runs, partners = np.where(is_swap, first, runs), np.where(is_swap, second, runs)
                places[is_swap] = designs.places[every, partners][is_swap]
                new[is_swap] = designs.rows[every, partners][is_swap]
                changed = np.where(is_swap, -1, changed)
            designs.move(runs, places, new, partners)
            at = every[:, None], np.stack([runs] if partners is None else [runs, partners], axis=1)
            barred[*at, changed[:, None]] = barred[*at, -1] = (step + tenures[step])[:, None]
            proposals[at], is_allowed, rows = self._proposed(designs.places[at], finely=False)
            changes[at] = np.where(is_allowed[..., None], rows - designs.rows[at][:, :, None], 0)
            self.spent += 2e5 + len(every) * self.step_effort(designs.criterion)
            if step % _REFRESH == _REFRESH - 1:
                designs.refresh()
            if (is_better := designs.losses < least - 1e-11).any():
                best[is_better] = designs.places[is_better]
                least[is_better] = designs.losses[is_better]
                if least.min() <= goal:
                    break
        return best

    def _sweep(self, designs: Designs, finely: bool) -> None:
        """Weigh all exchanges at once, and then make the best for each run that had a good one."""
        every, count = designs.every, len(self.moves.changed) + finely * self.moves.n_fine
        each = len(every) * count * max(self.space.rank, len(self.moves.free))
        share = max(1, _ENTRIES // max(1, each))  # runs
        for first in range(0, self.layout.runs if count else 0, share):
            runs = slice(first, first + share)
            proposals, is_allowed, rows = self._proposed(designs.places[:, runs], finely)
            changes = np.where(is_allowed[..., None], rows - designs.rows[:, runs, None], 0)
            promise = designs.gains(runs, changes).max(axis=(0, 2))
            self.spent += self._weighing(designs.criterion, is_allowed.size)
            for at in np.argsort(-promise, kind="stable")[: np.count_nonzero(promise > GAIN)]:
                run = first + at
                _, picks, gain = _best(designs.gains(slice(run, run + 1), changes[:, at : at + 1]))
                self.spent += 1.5e5 + self._weighing(
                    designs.criterion, len(every) * (count + 2 * self.space.rank)
                )
                if (is_good := gain[:, None] > GAIN).any():
                    places = np.where(is_good, proposals[every, at, picks], designs.places[:, run])
                    new = np.where(is_good, rows[every, at, picks], designs.rows[:, run])
                    designs.move(np.full(len(every), run), places, new)

    def _swap(self, designs: Designs, until: float) -> None:
        every = designs.every
        for _ in range(self.layout.runs if self._can_swap else 0):
            runs, partners, gain = _best(self._swap_gains(designs))
            self.spent += 2e5 + len(every) * self._swapping(designs.criterion)
            if gain.max() <= GAIN or self.spent > until:
                break
            at = every, np.where(gain > GAIN, partners, runs)
            designs.move(runs, designs.places[at], designs.rows[at], at[1])

    def _swap_gains(self, designs: Designs) -> Floats:
        blocks, hard = self.layout.blocks, designs.places[:, :, self.layout.is_hard]
        can_swap = (blocks[:, None] < blocks) & (hard[:, :, None] == hard[:, None]).all(axis=-1)
        return np.where(can_swap, designs.swap_gains(), -np.inf)

    def _change_plots(self, designs: Designs, finely: bool) -> None:
        """Change a hard factor in all the runs of a whole plot."""
        layout, every, moves = self.layout, designs.every, self._plot_moves
        if not moves.free.any():
            return
        for start, size in zip(layout.starts, layout.sizes, strict=True):
            plot = slice(start, start + size)
            hard = (moves.near if finely else moves.wide)(designs.places[:, start])
            if not hard.size:
                return
            places = np.where(layout.is_hard, hard[:, :, None], designs.places[:, None, plot])
            for _ in range(3):
                places, is_allowed = moves.repaired(places, ~layout.is_hard)
            rows = self.space.rows(places, is_allowed)

            def information(rows: Floats, shrinkage: float = layout.shrinkage[start]) -> Floats:
                return rows.mT @ (rows - shrinkage * rows.sum(axis=-2, keepdims=True))

            others = designs.information - information(designs.rows[:, plot])
            losses = designs.criterion.loss((others[:, None] + information(rows)) / layout.runs)
            losses[~is_allowed.all(axis=-1)] = np.inf
            self.spent += (
                self.space.effort(is_allowed.size)
                + 1e5
                + losses.size * (3e3 + 30 * self.space.rank**2)
            )
            picks = losses.argmin(axis=1)
            if (is_good := losses[every, picks] < designs.losses - GAIN).any():
                designs.places[is_good, plot] = places[is_good, picks[is_good]]
                designs.rows[is_good, plot] = rows[is_good, picks[is_good]]
                designs.refresh()

    def _proposed(self, places: Ints, finely: bool) -> tuple[Ints, Mask, Floats]:
        proposals, is_allowed = self.moves.allowed(
            places, (self.moves.near if finely else self.moves.wide)(places)
        )
        self.spent += self.space.effort(is_allowed.size)
        return (
            proposals,
            is_allowed,
            self.space.rows(proposals, is_allowed if self.space.region.rules else None),
        )

    def _swapping(self, criterion: Criterion) -> float:
        return self._weighing(criterion, 3 * self.layout.runs) + 30 * self.layout.runs**2

    def _weighing(self, criterion: Criterion, changes: int) -> float:
        rank = self.space.rank
        return (
            changes * (25 + 1.5 * rank + 0.05 * rank**2) * (1 if criterion.targets is None else 2)
        )

    @cached_property
    def _plot_moves(self) -> Moves:
        return replace(self.moves, free=self.layout.is_hard & self.space.matters)

    @cached_property
    def _can_swap(self) -> bool:
        return len(self.layout.sizes) > 1 and self.layout.runs <= _MOST_SWAPPED

    @cached_property
    def _tenure(self) -> tuple[int, int]:
        """The range of the steps for which a change stands."""
        coordinates = self.layout.runs * np.count_nonzero(self.moves.free)
        return 2, 5 + int(0.7 * coordinates**0.5)


def _best(gains: Floats) -> tuple[Ints, Ints, Floats]:
    """For each design, the two indices of its largest gain, and that gain."""
    flat = gains.reshape(len(gains), -1)
    at = flat.argmax(axis=1)
    return *np.divmod(at, gains.shape[2]), flat[np.arange(len(flat)), at]


def is_whole(information: Floats) -> Mask:
    """Whether every direction has more information than a ridge gives it."""
    sizes = np.linalg.eigvalsh(information)
    return sizes[..., 0] > 1e-8 * sizes.mean(axis=-1)

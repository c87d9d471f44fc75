"""Restart the local searches until they agree, meet the bound, or use up their work."""

import math
from dataclasses import replace

import numpy as np

from designs import Floats, Ints, pivots
from linbai.exact.bound import Bound
from linbai.exact.classical import classical_designs
from linbai.exact.criterion import Criterion
from linbai.exact.improving import GAIN, Improver
from linbai.exact.layout import Layout
from linbai.exact.space import Space

_WORK = 4e9  # roughly nanoseconds
_STEPS, _LONGEST = 4000, 3  # a large design gets work for so many steps, up to this multiple
_ROUND = 4e5  # the work of one step for all the designs in a round
_MOST_DESIGNS = 32
_AGREEING = 8  # restarts
_SAME, _ROUGH = 1e-7, 3e-5  # in the log of the value: for levels, and before the last small steps
_NEARLY = 1e-3  # of the bound: the search then gets a share of its work
_QUIET, _QUIETEST = 2, 5  # rounds without a gain: that kicks need, and that end any search


class Search:
    """``best`` has the settings of the best design so far, and ``loss`` the log of its value."""

    def __init__(
        self,
        space: Space,
        criterion: Criterion,
        layout: Layout,
        bound: Bound,
        rng: np.random.Generator,
    ) -> None:
        self._space, self._criterion, self._layout = space, criterion.floored, layout
        self._bound, self._rng = bound, rng
        self._goal = max(bound.certified, bound.searched) + _SAME
        landings = None
        if space.region.rules:
            landings = space.sample
            if bound.support is not None:
                likely = rng.choice(bound.support, 2 * len(landings), p=bound.weights)
                landings = np.r_[landings, likely]
        free = space.matters & ~layout.is_hard
        self._moves = replace(space.moves, rng=rng, free=free, landings=landings)
        self._improver = Improver(space, layout, self._moves)
        self.best, self.loss = np.zeros((0, 0), int), math.inf

    def run(self) -> Ints:
        """The best design found, over (run, factor)."""
        axes, improver = self._space.axes, self._improver
        widths = [len(own.nodes) for own in axes]
        for start in classical_designs(widths, self._space.columns.uses, self._layout, self._rng):
            places = np.column_stack([own.nodes[at] for own, at in zip(axes, start.T, strict=True)])
            self._keep(*self._descended(self._completed(places[None]), _WORK))
            if self.loss <= self._goal:
                return self.best

        has_steps = self._space.moves.n_fine > 0
        same, wants_kicks = _ROUGH if has_steps else _SAME, has_steps or self._layout.is_split
        steps = self._layout.runs * (2 + int(self._moves.free.sum()) // 2) + 30
        reached, quiet, kicking = list[float](), 0, 0.0
        while self.loss > self._goal and improver.spent < self._work:
            before = self.loss
            places, losses = self._restarted(steps, is_first=not reached)
            if has_steps and losses.min() > self._goal:
                places, losses = self._refined(places, losses)
            self._keep(places, losses)
            if wants_kicks and self.loss > self._goal and kicking < self._work / 3:
                kicking += self._kicked()
            reached += losses.tolist()
            quiet = quiet + 1 if self.loss > before - same else 0
            do_agree = sum(loss < self.loss + same for loss in reached) >= _AGREEING
            if (do_agree and quiet >= _QUIET * wants_kicks) or quiet > _QUIETEST:
                break
            steps += 0 if has_steps else steps // 2
        if has_steps and self.loss > self._goal:
            self._keep(*self._descended(self.best[None], improver.spent + _WORK / 4, GAIN))
        return self.best

    @property
    def _work(self) -> float:
        if self.loss < self._goal + _NEARLY:
            return _WORK / 4
        wanted = _STEPS * self._improver.step_effort(self._criterion)
        return min(max(wanted, _WORK), _LONGEST * _WORK)

    def _restarted(self, steps: int, *, is_first: bool) -> tuple[Ints, Floats]:
        """Fresh designs, each after a descent and a tabu walk among the coarse places."""
        improver, effort = self._improver, self._improver.step_effort(self._criterion)
        count = int(np.clip(_ROUND / effort, 1, _MOST_DESIGNS))
        places, until = self._starts(count, is_first=is_first), self._work * (2 if is_first else 1)
        if self._criterion.targets is not None:  # a trace is badly behaved near a singular design
            places = improver.descend(improver.designs(places, Criterion()), 0).places
        places, losses = self._descended(places, until)
        steps = int(min(steps, (self._work - improver.spent) / (3e5 + count * effort)))
        if steps <= 0 or not improver.can_walk(count) or losses.min() <= self._goal:
            return places, losses
        walked = improver.walk(improver.designs(places, self._criterion), steps, self._goal)
        return self._descended(walked, until)

    def _refined(self, places: Ints, losses: Floats) -> tuple[Ints, Floats]:
        """The best few that differ, after small steps. Those that tied with one share its loss."""
        _, firsts, ids = np.unique(np.round(losses / _SAME), return_index=True, return_inverse=True)
        chosen = firsts[: self._n_refined]
        places[chosen], losses[chosen] = self._descended(
            places[chosen], self._improver.spent + _WORK / 4, _ROUGH / 3
        )
        return places[firsts[ids]], losses[firsts[ids]]

    def _kicked(self) -> float:
        """Descend from copies of the best design, each with a few runs or a whole plot drawn again.

        The best design on the coarse places need not be near the best of all. It gives the work.
        """
        layout, rng, count = self._layout, self._rng, 2 * self._n_refined
        anywhere = rng.integers(self._space.region.sizes, size=(count, *self.best.shape))
        ranks = rng.random((count, layout.runs)).argsort(axis=1)
        is_drawn = ranks < rng.choice([1, 2, 2, 3, 4, layout.runs], (count, 1))
        if layout.is_split:
            is_drawn[::2] = layout.blocks == rng.integers(len(layout.sizes), size=(count // 2, 1))
        places = self._completed(np.where(is_drawn[..., None], anywhere, self.best))
        spent = self._improver.spent
        self._keep(*self._descended(places, spent + self._work / 3, _ROUGH / 3))
        return self._improver.spent - spent

    @property
    def _n_refined(self) -> int:
        proposals = len(self._moves.changed) + self._moves.n_fine
        effort = self._space.effort(proposals) - self._space.effort(0)
        return int(np.clip(3e6 / (self._layout.runs * effort + 1), 1, 4))

    def _descended(
        self, places: Ints, until: float, precision: float | None = None
    ) -> tuple[Ints, Floats]:
        designs = self._improver.descend(
            self._improver.designs(places, self._criterion), until, precision
        )
        return designs.places, designs.losses

    def _keep(self, places: Ints, losses: Floats) -> None:
        if losses.min() < self.loss - 1e-11:
            self.best, self.loss = places[losses.argmin()], float(losses.min())

    def _starts(self, count: int, *, is_first: bool) -> Ints:
        """Random designs. Every second one follows the best design with fractions of runs."""
        space, bound, rng, runs = self._space, self._bound, self._rng, self._layout.runs
        shape = count, runs
        places = rng.choice(space.sample, shape) if space.region.rules else self._moves.drawn(shape)
        if bound.support is not None and bound.weights is not None:
            for own in places[::2]:
                shares = (np.arange(runs) + rng.random()) / runs
                at = np.searchsorted(np.cumsum(bound.weights)[:-1], shares)
                own[:] = rng.permutation(bound.support[at])
        if is_first and space.region.rules:  # some parameter may rest on a few rare settings
            spanning = space.sample[pivots(space.sample_rows)]
            places[-1, rng.permutation(runs)[: space.rank]] = spanning
        return self._completed(places)

    def _completed(self, places: Ints) -> Ints:
        """Designs with all their runs, each allowed, and with one hard setting in a whole plot."""
        space, layout = self._space, self._layout
        filled = self._rng.choice(space.sample, (len(places), layout.runs))
        given = filled[:, : places.shape[1]]
        given[:] = np.where(space.region.allows(places)[..., None], places, given)
        if not layout.is_split:
            return filled
        firsts = filled[:, layout.starts[layout.blocks]]
        filled, is_allowed = self._moves.repaired(
            np.where(layout.is_hard, firsts, filled), ~layout.is_hard
        )
        return np.where(is_allowed[..., None], filled, firsts)

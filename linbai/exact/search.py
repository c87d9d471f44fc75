"""Restart the local searches until they agree, meet the bound, or use up their work."""

import math
from dataclasses import replace

import numpy as np

from designs import Floats, Ints, pivots
from linbai.exact.bound import Bound
from linbai.exact.classical import classical_designs
from linbai.exact.criterion import Criterion
from linbai.exact.improving import Improver
from linbai.exact.layout import Layout
from linbai.exact.space import Space

_WORK = 4e9  # roughly nanoseconds
_LONGEST = 5  # times that, for a large design's first descent
_ROUND = 4e5  # the work of one step for all the designs in a round
_MOST_DESIGNS = 32
_AGREEING = 5  # restarts
_SAME = 1e-7  # in the log of the value
_NEARLY = 1e-3  # of the bound: the search then gets a share of its work
_POLISHED = 6  # designs


class Search:
    """``best`` has the settings of the best design so far, and ``loss`` the log of its value."""

    def __init__(self, space: Space, criterion: Criterion, layout: Layout, bound: Bound, rng: np.random.Generator) -> None:
        self._space, self._criterion, self._layout = space, criterion.floored, layout
        self._bound, self._rng, self._goal = bound, rng, bound.certified + _SAME
        landings = None
        if space.region.rules:
            landings = space.sample
            if bound.support is not None:
                landings = np.r_[landings, rng.choice(bound.support, 2 * len(landings), p=bound.weights)]
        free = space.is_modelled & ~layout.is_hard
        self._moves = replace(space.moves, rng=rng, free=free, landings=landings)
        self._improver = Improver(space, layout, self._moves)
        self.best, self.loss = np.zeros((0, 0), int), math.inf

    def run(self) -> Ints:
        """The best design found, over (run, factor)."""
        improver, runs = self._improver, self._layout.runs
        widths = [len(own.nodes) for own in self._space.axes]
        for start in classical_designs(widths, self._space.columns.uses, self._layout, self._rng):
            places = np.column_stack([own.nodes[at] for own, at in zip(self._space.axes, start.T, strict=True)])
            self._keep(*self._descended(self._completed(places[None]), self._criterion, _WORK))
            if self.loss <= self._goal:
                return self.best

        effort = improver.step_effort(self._criterion)
        count = int(np.clip(_ROUND / effort, 1, _MOST_DESIGNS))
        steps, reached = 2 * runs + 50, list[float]()
        while True:
            work = _WORK / 4 if self.loss < self._goal + _NEARLY else _WORK
            places = self._starts(count, is_first=not reached)
            until = work if reached else _LONGEST * work
            if self._criterion.targets is not None:  # a trace is badly behaved near a singular design
                places = self._descended(places, Criterion(), 0)[0]
            places, losses = self._descended(places, self._criterion, until)
            steps = int(min(steps, (work - improver.spent) / (3e5 + count * effort)))
            if steps > 0 and improver.can_walk(count) and losses.min() > self._goal:
                places = improver.walk(improver.designs(places, self._criterion), steps, self._goal)
                places, losses = self._descended(places, self._criterion, until)
            places, losses = self._polished(places, losses, until)
            self._keep(places, losses)
            reached += losses.tolist()
            agreeing = sum(loss < self.loss + _SAME for loss in reached)
            if self.loss <= self._goal or agreeing >= _AGREEING or improver.spent >= work:
                return self.best
            steps = steps * 3 // 2

    def _descended(self, places: Ints, criterion: Criterion, until: float, *, finely: bool = False) -> tuple[Ints, Floats]:
        designs = self._improver.descend(self._improver.designs(places, criterion), until, finely=finely)
        return designs.places, designs.losses

    def _polished(self, places: Ints, losses: Floats, until: float) -> tuple[Ints, Floats]:
        """The best few that differ, after small steps. Those that tied with one share its loss."""
        if not self._space.moves.n_fine or losses.min() <= self._goal:
            return places, losses
        _, firsts, ids = np.unique(np.round(losses / _SAME), return_index=True, return_inverse=True)
        chosen = firsts[:_POLISHED]
        places, losses = places.copy(), losses.copy()
        places[chosen], losses[chosen] = self._descended(places[chosen], self._criterion, until + _WORK / 4, finely=True)
        return places[firsts[ids]], losses[firsts[ids]]

    def _keep(self, places: Ints, losses: Floats) -> None:
        if losses.min() < self.loss - 1e-11:
            self.best, self.loss = places[losses.argmin()], float(losses.min())

    def _starts(self, count: int, *, is_first: bool) -> Ints:
        """Random designs. Every second one follows the best design with fractions of runs."""
        space, bound, rng, runs = self._space, self._bound, self._rng, self._layout.runs
        places = rng.choice(space.sample, (count, runs)) if space.region.rules else self._moves.drawn((count, runs))
        if bound.support is not None and bound.weights is not None:
            for own in places[::2]:
                at = np.searchsorted(np.cumsum(bound.weights)[:-1], (np.arange(runs) + rng.random()) / runs)
                own[:] = rng.permutation(bound.support[at])
        if is_first and space.region.rules:  # some parameter may rest on a few rare settings
            places[-1, rng.permutation(runs)[: space.rank]] = space.sample[pivots(space.sample_rows)]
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
        filled, is_allowed = self._moves.repaired(np.where(layout.is_hard, firsts, filled), ~layout.is_hard)
        return np.where(is_allowed[..., None], filled, firsts)

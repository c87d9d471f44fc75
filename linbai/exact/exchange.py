"""Several designs side by side, and what any exchange would do to each.

Adding δ to the rows in some pattern u changes the information by δgᵀ + gδᵀ + w·δδᵀ, where
g = XᵀWu and w = uᵀWu. That has rank two, whether it moves one run or swaps two.
"""

from typing import Any

import numpy as np

from designs import Floats, Ints
from linbai.exact.criterion import Criterion
from linbai.exact.layout import Layout

_RIDGE = 1e-10  # for each run: it keeps a design that lacks a direction within reach
_RUINOUS = 1e-4  # a ratio of determinants
_IDLE = 1e-9  # a change too small to be one


class Designs:
    """Every array is over the designs first.

    A gain is the relative rise in the determinant, or the relative fall in the trace.
    """

    def __init__(self, places: Ints, rows: Floats, criterion: Criterion, layout: Layout) -> None:
        self.places, self.rows, self.criterion, self.layout = places, rows, criterion, layout
        self.every = np.arange(len(places))
        self.refresh()

    def refresh(self) -> None:
        """Compute all afresh, which clears the rounding error of the updates."""
        self._pulls = self.layout.weighed(self.rows)
        ridge = _RIDGE * self.layout.runs * np.eye(self.rows.shape[-1])
        self.information = self.rows.mT @ self._pulls + ridge
        self._inverse = np.linalg.inv(self.information)
        self.losses = self.criterion.loss(self.information / self.layout.runs)
        self._follow_inverse()

    def gains(self, runs: slice, changes: Floats) -> Floats:
        """Of each of these runs' changes, which are over (design, run, proposal, feature)."""
        pulls, flat = self._pulls[:, runs], changes.reshape(len(changes), -1, changes.shape[-1])

        def forms(matrix: Floats) -> tuple[Floats, Floats, Floats]:
            turned = pulls @ matrix
            own = np.einsum("...i,...i->...", (flat @ matrix).reshape(changes.shape), changes)
            return own, (changes @ turned[..., None])[..., 0], np.vecdot(turned, pulls)[..., None]

        return self._gains(self.layout.diagonal[runs, None], forms)

    def swap_gains(self) -> Floats:
        """Of swapping each two runs, over (design, run, run). They mean nothing within a block."""

        def apart(products: Floats) -> Floats:
            own = np.diagonal(products, axis1=1, axis2=2)
            return own[:, :, None] + own[:, None] - products - products.mT

        def forms(matrix: Floats) -> tuple[Floats, Floats, Floats]:
            rows, pulls = self.rows @ matrix, self._pulls
            return (
                apart(rows @ self.rows.mT),
                -apart(rows @ pulls.mT),
                apart(pulls @ matrix @ pulls.mT),
            )

        return self._gains(2 - np.add.outer(self.layout.shrinkage, self.layout.shrinkage), forms)

    def move(self, runs: Ints, places: Ints, rows: Floats, partners: Ints | None = None) -> None:
        """Give one run of each design this setting. Any other partner gets its old one."""
        at = self.every, runs
        change, pull, weight = rows - self.rows[at], self._pulls[at], self.layout.diagonal[runs]
        if partners is not None:
            other = self.every, partners
            is_swap = partners != runs
            shrinkage = self.layout.shrinkage
            pull = pull - is_swap[:, None] * self._pulls[other]
            weight = np.where(is_swap, 2 - shrinkage[runs] - shrinkage[partners], weight)
            self.places[other], self.rows[other] = self.places[at], self.rows[at]
        self.places[at], self.rows[at] = places, rows
        both = np.stack([change, pull], axis=1)
        turned = both @ self._inverse
        (own, mixed), (_, lever) = (turned @ both.mT).transpose(1, 2, 0)
        ratios = (1 + mixed) ** 2 + own * (weight - lever)
        if not (np.abs(np.log(np.abs(ratios) + 1e-300)) < 6).all():  # the update would lose digits
            return self.refresh()
        core = (np.array([[weight - lever, 1 + mixed], [1 + mixed, -own]]) / ratios).transpose(
            2, 0, 1
        )
        self._inverse -= turned.mT @ (core @ turned)
        self._pulls = self.layout.weighed(self.rows)
        self._follow_inverse()
        if self.criterion.targets is None:
            self.losses = self.losses - np.log(np.abs(ratios)) / rows.shape[-1]
        else:
            self.losses = self.criterion.log_unit + np.log(self.layout.runs * self._traces)
        return None

    def gains_to(self, losses: Floats) -> Floats:
        """Those that would bring each design to this loss."""
        if self.criterion.targets is None:
            return np.expm1(np.minimum((self.losses - losses) * self.rows.shape[-1], 100))
        return -np.expm1(losses - self.losses)

    def _follow_inverse(self) -> None:
        if (targets := self.criterion.targets) is not None:
            turned = targets @ self._inverse
            self._traces = np.abs(np.einsum("dij,ij->d", turned, targets))
            self._pressure = turned.mT @ turned / self._traces[:, None, None]

    def _gains(self, weights: Floats, forms: Any) -> Floats:
        """``forms`` gives δᵀAδ, δᵀAg and gᵀAg for a matrix A."""
        own, mixed, lever = forms(self._inverse)
        mixed += 1
        slack = weights - lever
        ratios = mixed**2 + own * slack
        is_void = (ratios < _RUINOUS) | (own < _IDLE / self.layout.runs)
        if self.criterion.targets is None:
            return np.where(is_void, -np.inf, ratios - 1)
        pressed, crossed, pulled = forms(self._pressure)
        falls = (slack * pressed + 2 * mixed * crossed - own * pulled) / np.maximum(
            ratios, _RUINOUS
        )
        return np.where(is_void, -np.inf, falls)

"""Lazy track-and-stop (Jedra and Proutiere 2020), by the rules of its authors' code."""

import math
from dataclasses import dataclass

import numpy as np

from designs import Floats, pivots
from linbai.algorithms.base import ROUND_TOL
from linbai.algorithms.rivals.glr import GLRMethod, Sampler, Tracker
from linbai.inference.glr import Claims
from linbai.models.running import RunningFit
from linbai.protocol import Batch, Context, ties
from theory import Answer


@dataclass(frozen=True, repr=False)
class LazyTrackAndStop(GLRMethod):
    """Track the optimal design for the estimate, and solve for it again whenever t has doubled.

    Fix d independent arms, whose Gram matrix has the least eigenvalue c. While V's is below
    c·√(t/d), they are pulled in turn. Otherwise the weights w are added up in W, and argmin(N − W)
    is pulled. w is the ρ* design at θ̂, solved after the opening and at t = d, 2d, 4d, ….
    **By default, its confidence has no proof.**

    The design is certified to 1%, where the source takes 1,000 Frank-Wolfe steps. The d arms are
    chosen far apart, and eigenvalues are in standard features, so that units do not matter. The
    stopping rule, the settings ``eps``, ``question``, ``threshold``, ``growth`` and ``opening``,
    and the other departures are in `linbai.algorithms.rivals.glr.GLRMethod`.

    Parameters
    ----------
    delta : float
        The chance of error allowed.
    eps, question
        As in `TrackConfidence`.
    threshold : {"usual", "log-t", "proved"}
        The stopping threshold. Only "proved" has a proof.
    growth : float
        For speed: after t pulls, a decision covers up to this share of t. 0 is the published rule.
    opening : {"every-arm", "basis"}
        What is pulled once at the start.

    References
    ----------
    Y. Jedra and A. Proutiere, "Optimal Best-arm Identification in Linear Bandits", NeurIPS 2020.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = LazyTrackAndStop(0.05)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    def _sampler(self, fit: RunningFit, context: Context) -> Sampler:
        tracker, order = Tracker(fit, context.rng), context.rng.permutation(len(fit.arms))
        basis = order[pivots(fit.arms[order])]
        per_round, rank = np.linalg.svd(fit.arms[basis], compute_uv=False)[-1] ** 2, len(basis)
        weights: Floats = np.zeros(len(fit.arms))
        due = turn = 0
        rounds = 0.0  # V's least eigenvalue over c, when last computed

        def sample(answer: Answer, claims: Claims, pulls: int) -> Batch:
            nonlocal weights, due, turn, rounds
            if fit.pulls >= due:
                directions = claims.rows / np.maximum(claims.leads, ties.TIE_AFTER_UPDATES)[:, None]
                weights = context.minimax_design(fit.arms, directions, tol=ROUND_TOL).weights
                due = rank << (fit.pulls // rank).bit_length()
            wanted = math.sqrt(fit.pulls / rank)
            if rounds < wanted:  # it only grows, so most looks need not compute it
                rounds = np.linalg.norm(fit.root, 2) ** -2 / per_round
            if rounds >= wanted:
                tracker.add(weights, pulls)
                return tracker.batch(pulls)
            pulls = min(pulls, rank * math.ceil(wanted - rounds))  # no more than surely suffice
            tracker.add(weights, pulls)
            place = (np.arange(rank) - turn) % rank
            turn += pulls
            return Batch(basis, pulls // rank + (place < pulls % rank))

        return sample

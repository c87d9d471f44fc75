"""The rounds of GEMS-c, GEMS-m, GEMS-b and RAGE, and the induction of Lemmas 1, 2, 8 and 9."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import scipy

from designs import Floats, Ints
from linbai.verification.steps.geometry import (
    DESIGN_SLACK,
    Geometry,
    estimator_for,
    expect_rounding,
    leaders,
    r,
)
from linbai.verification.steps.recording import FollowedFarEnoughError, Recording
from theory.claims.reference import Estimator, TooCloseToCallError

LARGEST = 1e14  # round or selection budget; the algorithms cap theirs at ten times this
_PROBE = 0.005  # how far from its threshold a probed lead is put, and so the least fault seen
_EXACT = 1 + 1e-6


@dataclass(frozen=True)
class Hypotheses:
    """When the induction applies: at ζ = 1, from selection budget ``least`` on, to ``last_round``.

    ``dimension`` is d*, or d*(ε) if ``misspecified``. ``round_risk`` is the share of an error
    bound that each round of GEMS-b must stay within.
    """

    dimension: int
    least: float
    misspecified: bool = False
    last_round: float = math.inf
    round_risk: float | None = None


class Standing(NamedTuple):
    """The survivors, and those of them that "any uneliminated arm" may mean."""

    survivors: Ints
    leaders: Ints


class _Round(NamedTuple):
    """Round k, in the first d features, with its batch and what that can estimate."""

    k: int
    d: int
    counts: Ints
    estimator: Estimator
    errors: Floats  # the standard error of each pair's difference


class Referee:
    """Works out each round from the rewards alone, and compares the run with it."""

    def __init__(self, run: Recording, geometry: Geometry, hypotheses: Hypotheses | None) -> None:
        self.run, self.geometry, self.hypotheses = run, geometry, hypotheses
        self.problem = geometry.problem
        self._begin(covered=False)

    def gems_c(self, delta: float, n: int, budget: float, zeta: float, *, robust: bool) -> Standing:
        """Algorithm 1 or, if ``robust``, Algorithm 6."""
        name = f"GEMS-{'m' if robust else 'c'}(δ={delta:.3g}, n={n}, B={budget:.6g}, ζ={zeta:g})"
        dims = [d for d in self.problem.dims if r(d, zeta) <= budget]
        for k, d in self._selections(name, n, budget, zeta, dims):
            union = math.log(len(self.survivors) ** 2 * k**2 / delta)
            iota, factor = self.geometry.iota(self.survivors, d), (8 if robust else 2) * (1 + zeta)
            fewest, most = (
                factor * max(4.0**k * value, r(d, zeta)) * union
                for value in (iota.low, iota.high * DESIGN_SLACK)
            )
            this = self._pull(k, d, fewest / _EXACT, most + 1)
            widths, allowed = this.errors * math.sqrt(2 * union), 2.0**-k / (2 if robust else 1)
            self.run.expect(
                widths.max() <= allowed * _EXACT,
                f"a confidence width is {widths.max():.4g}, where the proof needs {allowed:.4g}",
            )
            self._eliminate(this, 2.0**-k if robust else widths, widths)
        return self.standing

    def gems_b(self, total: int, n: int, budget: float, zeta: float) -> Standing:
        """Algorithm 3."""
        name, pulls = f"GEMS-b(T={total}, n={n}, B={budget:.6g}, ζ={zeta:g})", total // n
        dims = [d for d in self.problem.dims if r(d, zeta) <= pulls]
        for k, d in self._selections(name, n, budget, zeta, dims):
            this, proof = self._pull(k, d, pulls, pulls), self._proof(k)
            allowed = 2.0**-k / (2 if proof and proof.misspecified else 1)
            if proof and proof.round_risk:
                variance = this.errors.max() ** 2 / DESIGN_SLACK
                risk = self.problem.n_targets**2 * math.exp(-(allowed**2) / (2 * variance))
                self.run.expect(
                    risk <= proof.round_risk * _EXACT,
                    f"Hoeffding's bound on leaving the confidence event is {risk:.4g}, where the "
                    f"lemma allows a round {proof.round_risk:.4g}",
                )
            self._eliminate(this, 2.0**-k, allowed)
        return self.standing

    def rage(self, delta: float, zeta: float) -> Standing:
        """RAGE, which recommends as it goes."""
        self._begin(covered=self.hypotheses is not None)
        d, rank = self.problem.dim, self.problem.rank
        for k in count(1):
            if self.geometry.are_one(self.survivors):
                break
            self.run.place = f"in round {k} of RAGE(δ={delta:.3g}, ζ={zeta:g})"
            self.run.standing = self.standing.leaders
            union = math.log(2 * self.problem.n_targets**2 * k**2 / delta)
            size = self.geometry.iota(self.survivors, d) * (2 * 4.0**k * (1 + zeta) * union)
            most = max(size.high * DESIGN_SLACK, r(rank, zeta)) + 1  # r is twice the most support
            this = self._pull(k, d, max(size.low / _EXACT, rank), most)
            widths = this.errors * math.sqrt(2 * union)
            # A round too small for Eq. 3 may be wider than the induction needs.
            self._on_course &= bool(widths.max() <= 2.0**-k)
            self._eliminate(this, widths, widths)
        return self.standing

    @property
    def survivors(self) -> Ints:
        """The targets that the rule has not eliminated."""
        return self.standing.survivors

    def _begin(self, *, covered: bool) -> None:
        everyone = np.arange(self.problem.n_targets)
        self.standing = Standing(everyone, everyone)
        self._on_course = covered  # the hypotheses hold, and so has every confidence event so far

    def _proof(self, k: int) -> Hypotheses | None:
        proof = self.hypotheses
        return proof if proof and self._on_course and k <= proof.last_round else None

    def _selections(
        self, name: str, n: int, budget: float, zeta: float, dims: Sequence[int]
    ) -> Iterator[tuple[int, int]]:
        """Each round's k and d_k, until the rule stops. This is Step 1.1 of the proofs."""
        given = self.hypotheses
        self._begin(
            covered=bool(given and zeta == 1 and budget >= given.least and given.dimension in dims)
        )
        for k in range(1, n + 1):
            if self.geometry.are_one(self.survivors):
                return
            self.run.place = f"in round {k} of {name}"
            d = self.geometry.opt(self.survivors, dims, budget * 0.25**k)
            if proof := self._proof(k):
                self.run.expect(
                    d and d >= proof.dimension,
                    f"OPT gives d = {d}, where the proof needs at least {proof.dimension}",
                )
            if d is None or not self.geometry.differences(self.survivors, d).any():
                return
            yield k, d

    def _pull(self, k: int, d: int, fewest: float, most: float) -> _Round:
        """The batch must have the right survivors, model, size and precision."""
        if most > LARGEST:
            raise FollowedFarEnoughError
        run, model = self.run, self.geometry.model(self.survivors, d)
        counts = run.counts()
        run.expect_noted("survivors", self.survivors, "its survivors")
        run.expect_noted("dimension", d, "its dimension")
        pulls, due = int(counts.sum()), {f"{n:,}": 0 for n in (math.ceil(fewest), int(most))}
        run.expect(
            fewest <= pulls <= most,
            f"it pulls {pulls:,} times, where the rule gives {' to '.join(due)}",
        )
        estimator = estimator_for(run, model, counts)
        optimum = self.geometry.iota(self.survivors, d).high
        expect_rounding(run, estimator.worst_pair(), optimum, pulls, model.rank)
        return _Round(
            k,
            d,
            counts,
            estimator,
            scipy.spatial.distance.cdist(estimator.points, estimator.points),
        )

    def _eliminate(self, this: _Round, thresholds: Floats | float, event: Floats | float) -> None:
        """Drop each survivor that another leads by its threshold."""
        run, before, estimator = self.run, self.survivors, this.estimator
        # Targets with equal features never lead each other.
        kinds = np.unique(self.problem.targets[before, : this.d], axis=0, return_inverse=True)[1]
        thresholds = np.where(kinds.reshape(-1, 1) == kinds.ravel(), np.inf, thresholds)
        if not thresholds.all():
            raise TooCloseToCallError("Two targets differ by rounding error alone.")

        averages = run.draw(this.counts)
        if run.probing:
            shares = (_leads(estimator.estimates(averages)) / thresholds).max(axis=1)
            if (behind := shares[shares > 0]).size:
                side = run.rng.choice([1 - _PROBE, 1 + _PROBE])
                averages = averages * side / run.rng.choice(behind)
        estimates, blur = estimator.estimates(averages), estimator.blur(averages)
        excess = (_leads(estimates) - thresholds).max(axis=1)
        if (np.abs(excess) <= blur).any():
            raise TooCloseToCallError("A lead is at the edge of its threshold.")
        kept = excess < 0
        self.standing = Standing(before[kept], leaders(before[kept], estimates[kept], blur))
        if proof := self._proof(this.k):
            self._induct(proof, this, before, averages, event)
        run.deliver(averages)

    def _induct(
        self, proof: Hypotheses, this: _Round, before: Ints, averages: Floats, event: Floats | float
    ) -> None:
        """Steps 1.2 and 1.3: on the confidence event the best survives, and the gaps halve."""
        run, instance, margin = self.run, self.run.instance, 2.0**-this.k
        gaps, best = instance.gaps / instance.noise_unit, int(np.argmax(before == instance.best))
        errors = _leads(this.estimator.estimates(averages) + gaps[before])[best]
        if proof.misspecified:
            bias = _leads(this.estimator.estimates(run.means) + gaps[before])[best]
            run.expect(
                np.abs(bias).max() <= margin / 2 * _EXACT + this.estimator.blur(run.means),
                f"the model's bias is {np.abs(bias).max():.4g}, where Proposition 6 allows "
                f"{margin / 2:.4g}",
            )
            errors -= bias
        # Only the comparisons with the best matter, which is why the lemmas survive Eq. 21.
        if (np.abs(errors) * _EXACT > np.broadcast_to(event, this.errors.shape)[best]).any():
            self._on_course = False
            return
        run.expect(instance.best in self.survivors, "the best is lost on the confidence event")
        run.expect(
            (worst := gaps[self.survivors].max()) <= 2 * margin * _EXACT,
            f"a gap of {worst:.4g} survives the confidence event, where the proof allows "
            f"{2 * margin:.4g}",
        )


def _leads(estimates: Floats) -> Floats:
    """Entry (i, j) is the lead of j over i."""
    return estimates - estimates[:, None]

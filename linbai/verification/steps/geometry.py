"""What a round should cost and how precise it should be, worked out afresh."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from designs import Floats, Interval, Ints, xy_design
from linbai.verification.steps.recording import Recording
from theory import Problem
from theory.claims.claim import confirm
from theory.claims.reference import Estimator, ReferenceModel, TooCloseToCallError

DESIGN_SLACK = 1.0105  # the algorithms document that a round's design is solved to 1%
_ROUGH, _FINE = 1e-3, 1e-6
# They also document that g ≤ B is tested to a relative 1e-5. Between these, either answer is right.
_SURELY_WITHIN, _SURELY_BEYOND = 1 + 5e-6, 1 + 2e-5
_MOST_TARGETS = 2000  # since every pair is listed


def r(d: int, zeta: float) -> float:
    """The paper's r_d(ζ)."""
    return (d * d + d + 2) / zeta


class Geometry:
    """ι(Y(ψ_d S)) and OPT on one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._brackets: dict[tuple[bytes, int, float], Interval] = {}

    def differences(self, survivors: Ints, d: int) -> Floats:
        """ψ_d of each survivor, less that of the first."""
        return self.problem.targets[survivors, :d] - self.problem.targets[survivors[0], :d]

    def are_one(self, survivors: Ints) -> bool:
        """Whether no feature tells the survivors apart."""
        return not self.differences(survivors, self.problem.dim).any()

    def model(self, survivors: Ints, d: int) -> ReferenceModel:
        """Those differences, among all the arms."""
        if len(survivors) > _MOST_TARGETS:
            raise TooCloseToCallError(f"There are more than {_MOST_TARGETS:,} targets.")
        return ReferenceModel.of(self.problem.arms[:, :d], self.differences(survivors, d))

    def iota(self, survivors: Ints, d: int, tol: float = _ROUGH) -> Interval:
        """The solver proposes weights and a certificate, and both ends are recomputed from them."""
        if not self.differences(survivors, d).any():
            return Interval(0.0, 0.0)
        if (key := (survivors.tobytes(), d, tol)) not in self._brackets:
            model = self.model(survivors, d)
            design = xy_design(model.arms, model.rows, solver="newton", tol=tol)
            estimator = model.estimator(design.weights)
            high = estimator.worst_pair() if estimator else math.inf
            low = model.proved_by(design.certificate)
            confirm(
                math.isclose(low, high, rel_tol=2 * _ROUGH),
                f"in d = {d}, an XY design reaches {high:.6g}, but its proof gives {low:.6g}.",
            )
            self._brackets[key] = Interval(min(low, high), high)
        return self._brackets[key]

    def opt(self, survivors: Ints, dims: Sequence[int], limit: float) -> int | None:
        """The largest of ``dims`` with ι ≤ ``limit``, which by Proposition 1 is monotone."""

        def too_dear(d: int) -> bool:
            for tol in (_ROUGH, _FINE):
                iota = self.iota(survivors, d, tol)
                if iota.high <= limit * _SURELY_WITHIN or iota.low > limit * _SURELY_BEYOND:
                    return iota.low > limit * _SURELY_BEYOND
            raise TooCloseToCallError("g(d) is at the edge of the selection budget.")

        affordable = bisect_left(dims, True, key=too_dear)
        return dims[affordable - 1] if affordable else None


def estimator_for(run: Recording, model: ReferenceModel, counts: Ints) -> Estimator:
    """Least squares on a batch, which must make it possible."""
    estimator = model.estimator(counts.astype(float))
    run.expect(estimator, "its pulls cannot estimate the differences that it must compare")
    assert estimator is not None
    return estimator


def expect_rounding(run: Recording, variance: float, optimum: float, pulls: int, rank: int) -> None:
    """Eq. 3, at the least ζ that so many pulls allow."""
    if (zeta := r(rank, 1) / pulls) <= 1:
        most = (1 + zeta) * DESIGN_SLACK * optimum / pulls
        run.expect(
            variance <= most,
            f"its {pulls:,} pulls leave a variance of {variance:.4g}, where the optimal design "
            f"and Eq. 3 allow {most:.4g}",
        )


def leaders(survivors: Ints, estimates: Floats, blur: float) -> Ints:
    """Those with the best estimate, up to rounding error."""
    return survivors[estimates >= np.max(estimates) - blur]

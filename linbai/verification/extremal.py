"""Find the instance on which a user's inequality is tightest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from designs import Proof, as_count, numerics
from linbai.support import text
from linbai.support.seeds import Rng, as_seed
from theory import Instance
from theory.claims.climbing import Climb
from theory.claims.conjecture import Conjecture
from theory.claims.evidence import Evidence, Verdict
from theory.claims.generators import MAX_ARMS, MAX_DIM, Space
from theory.instance import require_linear_means

_NOWHERE = "The conjecture applied to none of the instances tried."


@dataclass(frozen=True, eq=False, repr=False)
class Extremum(text.Readable):
    """What `extremal` returns. A search can miss the worst case, so the true one may be worse.

    Attributes
    ----------
    instance : Instance or None
        The tightest found, or one on which the conjecture raised an error. None if none applied.
    ratio : float
        The left side over the right there. It is above 1 only if that refutes the conjecture. With
        a right side of 0 or less, it is inf if refuted and NaN otherwise.
    verdict : str
        On that instance: "holds", "violated", "inconclusive", "not applicable", "error" and so on.
    detail : str
        The two sides there, or the error.
    is_unbounded : bool
        The ratio is infinite, or passed a million times its usual size, which ends the search.
    proofs : tuple of Proof
        With ``exact``, one for each design that the conjecture solved there.
    tried : int
        How many instances the conjecture was called on.
    seed : int
        The seed, which repeats the result.
    """

    instance: Instance | None
    ratio: float
    verdict: Verdict
    detail: str
    is_unbounded: bool
    proofs: tuple[Proof, ...]
    tried: int
    seed: int

    def __str__(self) -> str:
        if self.instance is None:
            return f"{self.verdict}: {self.detail}"
        if self.verdict == Verdict.ERROR:
            found = f"error: {self.detail}"
        elif self.is_unbounded:
            found = (
                f"{self.verdict}: the ratio seems to have no bound, so no constant would do. It "
                f"reached {self.ratio:.4g}, with {self.detail}."
            )
        else:
            ratio = f" has the ratio {self.ratio:.5g}" if math.isfinite(self.ratio) else " is below"
            tightest = f"the tightest of {self.tried:,} instances"
            found = f"{self.verdict}: {tightest}{ratio}, with {self.detail}."
        return f"{text.paragraph(found)}\n{self.instance!r}"


@numerics()
def extremal(
    conjecture: Callable[[Instance], tuple[Any, Any] | None],
    *,
    start: Instance | None = None,
    steps: int = 2000,
    exact: bool = False,
    rng: Rng = None,
    **restrictions: Any,
) -> Extremum:
    """Search for the instance that makes ``smaller / larger`` largest, to find the best constant.

    It moves the arms, the targets and θ continuously, from random instances of several shapes or
    from your own. While it searches, ``solver="auto"`` means the quicker Newton engine. The
    instance that it returns is judged as the conjecture is written.

    Parameters
    ----------
    conjecture : callable
        As for `falsify`.
    start : Instance, optional
        Search from this alone, keeping its shape and noise. Targets that are arms stay so.
    steps : int
        About how many instances to try.
    exact : bool
        Judge the last one by proofs in rational arithmetic, and return those.
    rng : int or Generator, optional
        The seed.
    **restrictions
        As for `falsify`.

    Returns
    -------
    Extremum

    Examples
    --------
    >>> import linbai as lb
    >>> def conjecture(case):
    ...     return lb.hardness(case).h1, lb.hardness(case).h2
    >>> start = lb.instances.standard_basis([1, 0, 0])
    >>> round(extremal(conjecture, start=start, steps=600, rng=0).ratio, 2)  # ½ + ½ + ⅓
    1.33
    """
    judged, seed = Conjecture(conjecture, exact), as_seed(rng)
    space = space_of(restrictions) if start is None else _space_around(start, restrictions)
    climb = Climb(judged, space, np.random.default_rng(seed))
    climb.run(as_count("steps", steps, most=10_000_000), [start] if start else [], roam=not start)
    if climb.instance is None:
        evidence = Evidence(Verdict.NOT_APPLICABLE, None, _NOWHERE)
    else:
        evidence = judged.check(climb.instance)
    is_refuted = evidence.verdict == Verdict.VIOLATED
    if evidence.ratio is None:
        ratio = math.inf if is_refuted else math.nan
    else:
        ratio = evidence.ratio if is_refuted else min(evidence.ratio, 1.0)
    verdict, is_unbounded = evidence.verdict, is_refuted and climb.is_unbounded
    return Extremum(
        climb.instance,
        ratio,
        verdict,
        evidence.detail,
        is_unbounded,
        evidence.proofs,
        climb.tried,
        seed,
    )


def space_of(restrictions: dict[str, Any], **defaults: Any) -> Space:
    """The instances that a user's restrictions allow."""
    known = [item.name for item in fields(Space)]
    if unknown := set(restrictions) - set(known):
        raise ValueError(
            f"There is no restriction {unknown.pop()!r}. They are: {', '.join(known)}."
        )
    usual = {
        "misspecified": False,
        "unit_noise": True,
        "max_dim": max(4, restrictions.get("min_dim", 0)),
        "max_arms": max(7, restrictions.get("min_arms", 0)),
    }
    return Space(**usual | defaults | restrictions)


def _space_around(start: Instance, restrictions: dict[str, Any]) -> Space:
    n_arms, dim = require_linear_means(start).arms.shape
    if dim > MAX_DIM or max(n_arms, len(start.targets)) > MAX_ARMS:
        raise ValueError(
            f"start is past the search's size limit of {MAX_DIM} features, and {MAX_ARMS} arms or "
            "targets. Start from a smaller instance."
        )
    space = space_of(restrictions, misspecified=None, max_dim=MAX_DIM, max_arms=MAX_ARMS)
    if n_arms < space.min_arms or (restrictions and not space.contains(start)):
        raise ValueError(
            f"start must have two arms or more and, with restrictions ({restrictions}), must meet "
            "them and have one best target."
        )
    return space

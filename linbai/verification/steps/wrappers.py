"""Algorithms 2, 4 and 7: their grids of subroutines, their validation and what they recommend."""

import math
from collections.abc import Sequence

import numpy as np

from designs import Ints
from linbai.verification.steps.elimination import LARGEST, Referee
from linbai.verification.steps.geometry import leaders
from linbai.verification.steps.recording import FollowedFarEnoughError, Recording

_ROUNDING = 1e-12  # of an average


def algorithm2(
    referee: Referee, delta: float, base: int, zeta: float, loops: int, *, robust: bool
) -> None:
    """The first ``loops`` loops. Each recommends its first single survivor, and ends there."""
    referee.run.hold_recommendation()
    for loop in range(1, loops + 1):
        for n, budget in _diagonal(base, loop):
            survivors = referee.gems_c(delta / (2 * loop**3), n, budget, zeta, robust=robust)[0]
            if referee.geometry.are_one(survivors):
                referee.run.standing = survivors
                break
    referee.run.counts()  # it never stops, and the last recommendation must show


def algorithm7(
    referee: Referee, delta: float, eps: float, base: int, zeta: float, loops: int
) -> None:
    """The first ``loops`` loops, with ``eps`` in the reward's units."""
    run, eps = referee.run, eps / referee.run.instance.noise_unit
    run.hold_recommendation()
    for loop in range(1, loops + 1):
        share = delta / (4 * loop**3)
        picks = [
            referee.gems_c(share, n, budget, zeta, robust=True).leaders
            for n, budget in _diagonal(base, loop)
        ]
        run.place = f"in the validation of loop {loop} of Algorithm 7"
        if (pulls := 8 * math.log(2 / share) / eps**2) > LARGEST / loop:
            raise FollowedFarEnoughError
        candidates, each = _candidates(run, picks)
        run.expect(
            pulls * (1 - _ROUNDING) <= each <= pulls * (1 + _ROUNDING) + 1,
            f"it pulls each candidate {each:,} times, where the rule gives {math.ceil(pulls):,}",
        )
        run.standing = _winners(run, candidates)
    run.counts()


def algorithm4(referee: Referee, total: int, zeta: float) -> None:
    """All of it. ``total`` is the paper's 2T."""
    run, half, picks = referee.run, total // 2, []
    p = _floor_w(half, 1)
    for i in range(1, p + 1):
        q = _floor_w(half, p * 2**i)
        picks += [referee.gems_b(half // (p * q), 2**j, 2**i, zeta)[1] for j in range(1, q + 1)]
    run.place = f"in the validation of Algorithm 4 with a budget of {total:,}"
    candidates, each = _candidates(run, picks)
    run.expect(
        each == (due := half // len(candidates)),
        f"it pulls each candidate {each:,} times, where the rule gives {due:,}",
    )
    run.expect_end(_winners(run, candidates))


def _diagonal(base: int, loop: int) -> list[tuple[int, int]]:
    if base**loop > LARGEST:
        raise FollowedFarEnoughError
    return [(base**i, base ** (loop - i)) for i in range(1, loop + 1)]


def _floor_w(numerator: int, denominator: int) -> int:
    """The largest p with p·2^p at most the fraction."""
    return max(p for p in range(64) if p * 2**p * denominator <= numerator)


def _candidates(run: Recording, picks: Sequence[Ints]) -> tuple[Ints, int]:
    """The targets in the validation batch, which must be one from each pick, and their pulls."""
    counts, target_arms = run.counts(), run.arms_of(slice(None))
    # Copies of a target share an arm, and then only the algorithm knows which it picked.
    noted = run.noted("survivors")
    candidates = np.flatnonzero(counts[target_arms]) if noted is None else np.asarray(noted)
    run.expect(
        len(set(candidates.tolist())) == len(candidates) <= len(picks)
        and all(np.isin(pick, candidates).any() for pick in picks)
        and np.isin(candidates, np.concatenate(picks)).all(),
        f"it validates {candidates.tolist()}, which are not its subroutines' picks",
    )
    each = int(counts.sum()) // len(candidates)
    due = np.bincount(target_arms[candidates], minlength=len(counts)) * each
    run.expect((counts == due).all(), "it does not pull just its candidates, and all equally")
    return candidates, each


def _winners(run: Recording, candidates: Ints) -> Ints:
    """Answer the validation batch, and return the candidates with the best average."""
    averages = run.draw(run.counts(), centred=run.probing)
    run.deliver(averages)
    own = averages[run.arms_of(candidates)]
    return leaders(candidates, own, _ROUNDING * np.abs(own).max())

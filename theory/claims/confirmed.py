"""The complexities that claims compare, each first confirmed against its definition."""

from functools import lru_cache

import numpy as np

from designs import Design, Interval
from theory.claims import definitions
from theory.claims.claim import confirm
from theory.complexities import iota_xy, near_best, rho_star
from theory.instance import Instance
from theory.misspecification import gamma


@lru_cache(maxsize=2000)
def rho(instance: Instance, d: int, eps: float = 0.0) -> Interval:
    """ρ*_d(ε)."""
    design = rho_star(instance, d, eps=eps)
    definitions.confirm_against_best("ρ*", design, instance, d, np.maximum(instance.gaps, eps))
    return design.interval


@lru_cache(maxsize=2000)
def reach(instance: Instance, d: int) -> float:
    """γ(d), which the check of Proposition 6 confirms."""
    return gamma(instance, d)


def survivors(instance: Instance, k: int) -> tuple[int, ...]:
    """S_k."""
    found, gaps = near_best(instance, k).tolist(), instance.gaps / instance.noise_unit
    due = [z for z, gap in enumerate(gaps.tolist()) if k == 1 or gap * 2**k < 4]
    confirm(found == due, f"S_{k} is given as {found}, where its definition gives {due}.")
    return tuple(found)


def xy(instance: Instance, d: int, k: int) -> Design:
    """ι(Y(ψ_d S_k))."""
    return _xy_of(instance, d, survivors(instance, k))


@lru_cache(maxsize=500)
def _xy_of(instance: Instance, d: int, subset: tuple[int, ...]) -> Design:
    design = iota_xy(instance, d, subset=subset)
    definitions.confirm_pairs(design, instance.arms[:, :d], instance.targets[list(subset), :d])
    return design

"""Every complexity of an instance, model by model."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from designs import Design
from theory.complexities import Complexity, TieError, hardness, iota_program, rho_program, solve
from theory.instance import Instance
from theory.misspecification import fitted_program, gamma, misspecification, sufficient_dim

if TYPE_CHECKING:
    import xarray as xr

MEANINGS = {
    "rho_star": "ρ*: the scale of the samples needed to find the exact best",
    "iota_star": "ι*: the same without the gaps; geometry alone",
    "rho_star_eps": "ρ*(ε): ρ* with gaps below eps counted as eps",
    "rho_tilde_eps": "ρ̃*(ε): ρ*(ε) with the gaps that the model's best fit shows",
    "misspecification": "γ̃: the worst error of the model's best fit, in the outcome's units",
    "gamma": "γ: how near the best the model is proved to get; twice the noise sd means no proof",
    "separates_best": "whether the model's features differ between the best and every worse target",
    "h1_lin": "H1,lin: the sum of (noise sd / gap)² over the leading targets, as many as the rank",
    "h2_lin": "H2,lin: the largest i·(noise sd / i-th gap)² over the same",
    "h1": "H1: H1,lin over all targets, as if they shared no features",
    "h2": "H2: H2,lin over all targets",
    "min_gap": "the lead of the best target over the next",
    "intrinsic_dim": "d*: the smallest model that is exactly right; inf if none is",
    "sufficient_dim": "d*(ε): the smallest model proved good enough for eps; inf if none is",
}


def profile(
    instance: Instance, dims: Iterable[int], eps: float, solver: str, tol: float
) -> "xr.Dataset":
    """See `linbai.complexity`. With ``dims`` descending, each model starts from the last."""
    designs: dict[str, Design] = {}
    rows = dict(sorted((d, _row(instance, d, eps, solver, tol, designs)) for d in dims))
    names = next(iter(rows.values()))
    scalars = asdict(hardness(instance)) | {
        "min_gap": instance.min_gap,
        "intrinsic_dim": float(instance.intrinsic_dim or math.inf),
        "sufficient_dim": float(sufficient_dim(instance, eps) or math.inf),
    }
    import xarray as xr

    dataset = xr.Dataset(
        {name: ("d", [row[name] for row in rows.values()]) for name in names} | scalars,
        coords={"d": np.array(list(rows), dtype=np.int32)},
        attrs={"eps": eps, "noise_sd": instance.noise_sd, "tol": tol},
    )
    for name, variable in dataset.data_vars.items():
        variable.attrs["long_name"] = MEANINGS.get(str(name), "the certified lower end")
    return dataset.assign_attrs(best=instance.labels[instance.best])


def _row(
    instance: Instance, d: int, eps: float, solver: str, tol: float, designs: dict[str, Design]
) -> dict[str, float]:
    """One model's complexities. ``designs`` holds the last design of each kind, and is updated."""

    def bracket(kind: str, program: Callable[[], Complexity]) -> tuple[float, float]:
        try:
            design = solve(program(), solver, tol, designs.pop(kind, None))
        except TieError:
            return math.inf, math.inf
        designs[kind] = design
        return design.value, design.lower_bound

    fit = misspecification(instance, d)
    exact = relaxed = bracket("exact", lambda: rho_program(instance, d, 0))
    if eps > instance.min_gap:
        relaxed = bracket("relaxed", lambda: rho_program(instance, d, eps))
    fitted = bracket("fitted", lambda: fitted_program(instance, d, eps)) if fit.value else relaxed
    brackets = {
        "rho_star": exact,
        "iota_star": bracket("unit", lambda: iota_program(instance, d)),
        "rho_star_eps": relaxed,
        "rho_tilde_eps": fitted,
        "misspecification": (fit.value, fit.lower_bound),
    }
    alike = (instance.targets[:, :d] == instance.targets[instance.best, :d]).all(axis=1)
    return (
        {name: value for name, (value, _) in brackets.items()}
        | {"gamma": gamma(instance, d), "separates_best": not instance.gaps[alike].any()}
        | {f"{name}_lower": lower for name, (_, lower) in brackets.items()}
    )

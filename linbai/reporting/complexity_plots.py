"""Plots of what `linbai.complexity` returns."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from linbai.reporting.axes import MARKERS, axes_or_new, finish, literal
from linbai.support.names import names_of


def complexity_by_instance(profiles: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Each instance's complexities in its largest model, and ρ* in its smallest exact one.

    Labels that are all numbers, such as gaps, are placed by their values.

    Parameters
    ----------
    profiles : xarray.Dataset
        From `linbai.complexity`, given a mapping of instances.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    if "instance" not in profiles.dims:
        raise ValueError("This plot compares instances. Give lb.complexity a mapping of several.")
    ax, names = axes_or_new(ax), names_of(profiles.instance)
    largest = profiles.sel(d=profiles.d.where(profiles.iota_star.notnull()).max("d").astype(int))
    exact = profiles.rho_star.where(profiles.d == profiles.intrinsic_dim).max("d")
    curves = {
        "ρ*: exact best": largest.rho_star,
        "ρ*(ε): within eps": largest.rho_star_eps if profiles.attrs["eps"] else None,
        "ρ* in the smallest exact model": exact
        if (profiles.intrinsic_dim < largest.d).any()
        else None,
        "ι*: geometry alone": largest.iota_star,
        "H1,lin": profiles.h1_lin,
        "H2,lin": profiles.h2_lin,
    }
    x = pd.to_numeric(pd.Series(profiles.instance.values), errors="coerce").to_numpy(float)
    if not (is_numeric := bool(np.isfinite(x).all())):
        x = np.arange(len(names), dtype=float)
        ax.set_xticks(x, map(literal, names), rotation=20, ha="right")
    shown, order = {k: v for k, v in curves.items() if v is not None}, np.argsort(x)
    lines = [
        ax.plot(
            x[order],
            _drawable(values)[order],
            marker=MARKERS[at],
            linestyle="-" if is_numeric else "",
        )[0]
        for at, values in enumerate(shown.values())
    ]
    ax.set(xlabel="Instance", ylabel="Complexity")
    return finish(ax, lines, shown, log="xy" if is_numeric and 0 < 10 * x.min() <= x.max() else "y")


def complexity_profile(profile: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """ρ*, ρ*(ε) and ι* for each nested model. Hollow marks flag models too small to be trusted.

    Parameters
    ----------
    profile : xarray.Dataset
        From `linbai.complexity`. That of several instances is drawn by `complexity_by_instance`.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure. It is returned.
    """
    if "instance" in profile.dims:
        return complexity_by_instance(profile, ax=ax)
    profile = profile.dropna("d", subset=["iota_star"])  # one of several may lack some models
    ax, lines, labels = axes_or_new(ax), [], []
    names = {
        "rho_star": "ρ*: exact best",
        "rho_star_eps": "ρ*(ε): within eps",
        "iota_star": "ι*: geometry alone",
    }
    if not profile.attrs["eps"]:
        del names["rho_star_eps"]
    x = np.arange(profile.sizes["d"]) if "term" in profile.coords else profile.d.values
    blind = ~profile.separates_best.values.astype(bool)
    for at, (name, label) in enumerate(names.items()):
        values = _drawable(profile[name])
        lines += ax.plot(x, values, marker=MARKERS[at], color=f"C{at}")
        ax.plot(x[blind], values[blind], MARKERS[at], color=f"C{at}", markerfacecolor="white")
        labels.append(label)
    if blind.any():
        lines += ax.plot([], [], "o", color="grey", markerfacecolor="white")
        labels.append("model cannot single out the best")
    if "term" in profile.coords:
        models = zip(profile.term.values, profile.d.values, strict=True)
        ax.set_xticks(x, [literal(f"+ {term}\nd = {d}") for term, d in models])
    else:
        ax.set_xlabel("Features in the model, d")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_ylabel("Complexity")
    return finish(ax, lines, labels, log="y")


def _drawable(values: xr.DataArray) -> np.ndarray:
    return values.where((values > 0) & np.isfinite(values)).values

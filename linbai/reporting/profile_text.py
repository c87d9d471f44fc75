"""A complexity profile for readers who have not read the papers."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from linbai.support import text

_BRIEF_ROWS = 7
_HEADINGS = {
    "rho_star": "rho*",
    "rho_star_eps": "rho*(eps)",
    "rho_tilde_eps": "rho~(eps)",
    "iota_star": "iota*",
    "misspecification": "misfit",
    "gamma": "gamma",
}
_LEGEND = {
    "rho*": "the scale of the runs needed to find the exact best. It is not itself a budget.",
    "rho*(eps)": "the same when ending within eps of the best is enough.",
    "rho~(eps)": "rho*(eps) with the gaps that this model's best fit shows.",
    "iota*": "the part of the difficulty that comes from the geometry alone, without the gaps.",
    "misfit": "the worst error of this model's best fit, in the outcome's units.",
    "gamma": "how near the best this model is proved to get; twice the noise sd means no proof.",
    "note": "a model that is too small gives the best and some worse setting the same features, "
    "so its small rho* means nothing.",
}


def profile_table(profile: xr.Dataset, *, brief: bool = False) -> pd.DataFrame:
    """A row per nested model."""
    hidden = {"rho_tilde_eps", "gamma"} if brief else set()
    if not profile.attrs["eps"]:
        hidden |= {"rho_star_eps", "rho_tilde_eps"}
    frame = pd.DataFrame({"d": profile.d.values})
    if "term" in profile.coords:
        frame["model adds"] = profile.term.values
    for name, heading in _HEADINGS.items():
        if name not in hidden:
            frame[heading] = profile[name].values
    if not profile.separates_best.all():
        frame["note"] = ["" if fine else "too small" for fine in profile.separates_best.values]
    return frame


def profile_legend(frame: pd.DataFrame) -> list[str]:
    """What each column of that table means."""
    return [f"{heading}: {meaning}" for heading, meaning in _LEGEND.items() if heading in frame]


def profile_summary(profile: xr.Dataset) -> str:
    """One screen: the answer for the whole model, and a few of the nested ones."""
    frame = profile_table(profile, brief=True)
    shown = _spaced(frame, float(profile.intrinsic_dim))
    heading = _heading(profile)
    if len(shown) < len(frame):
        heading = f"{heading[:-1]}, for {len(shown)} of the {len(frame):,} models:"
    step = "Next: --details has every model and quantity. 'linbai plan' gives a budget."
    table = f"{heading}\n{text.table(shown)}"
    return "\n\n".join([_best_and_models(profile), table, _legend(shown), step])


def profile_text(profile: xr.Dataset, *, brief: bool = False) -> str:
    """The table, its legend and, unless ``brief``, the scalars."""
    frame = profile_table(profile, brief=brief)
    parts = [_heading(profile), text.table(frame), _legend(frame)]
    if not brief:
        h1_lin, h2_lin, h1, h2 = (
            text.number(float(profile[name])) for name in ("h1_lin", "h2_lin", "h1", "h2")
        )
        sums = text.paragraph(
            f"Sums of (noise sd / gap)^2, which set fixed-budget error rates: H1,lin = {h1_lin} "
            f"and H2,lin = {h2_lin} with the model; H1 = {h1} and H2 = {h2} without it."
        )
        parts.append(f"{_best_and_models(profile)}\n{sums}")
    return "\n\n".join(parts)


def _heading(profile: xr.Dataset) -> str:
    return f"Complexity with the first d features (certified to {profile.attrs['tol']:g}):"


def _legend(frame: pd.DataFrame) -> str:
    return "\n".join(text.paragraph(line, "  ") for line in profile_legend(frame))


def _best_and_models(profile: xr.Dataset) -> str:
    exact, enough = (
        "none" if profile[name] == math.inf else f"d = {float(profile[name]):.0f}"
        for name in ("intrinsic_dim", "sufficient_dim")
    )
    lead = "in a tie, so the exact best has infinite complexity"
    if profile.min_gap:
        lead = f"ahead by {text.number(float(profile.min_gap))}"
    models = f"Smallest exact model, d*: {exact}."
    if eps := profile.attrs["eps"]:
        models += f" Smallest proved good enough for eps = {text.number(eps)}: {enough}."
    return "\n".join(map(text.paragraph, [f"Best: {profile.attrs['best']}, {lead}.", models]))


def _spaced(frame: pd.DataFrame, exact: float) -> pd.DataFrame:
    """The rows at and beside d*, and others from the first to the last."""
    if len(frame) <= _BRIEF_ROWS:
        return frame
    near = np.flatnonzero(frame["d"] == exact)[:, None] + [-1, 0, 1]
    spread = np.linspace(0, len(frame) - 1, _BRIEF_ROWS - near.size).round().astype(int)
    return frame.iloc[np.unique(np.r_[near.ravel(), spread].clip(0, len(frame) - 1))]

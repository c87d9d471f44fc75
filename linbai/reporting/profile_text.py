"""A complexity profile for readers who have not read the papers."""

import math

import pandas as pd
import xarray as xr

from linbai.support import text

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


def profile_text(profile: xr.Dataset, *, brief: bool = False) -> str:
    """The table, its legend and, unless ``brief``, the scalars."""
    frame = profile_table(profile, brief=brief)
    legend = [text.paragraph(line, "  ") for line in profile_legend(frame)]
    heading = f"Complexity with the first d features (certified to {profile.attrs['tol']:g}):"
    parts = [heading, text.table(frame), "\n".join(legend)]
    if not brief:
        h1_lin, h2_lin, h1, h2, lead = (
            text.number(float(profile[name]))
            for name in ("h1_lin", "h2_lin", "h1", "h2", "min_gap")
        )
        exact, enough = (
            ("none" if profile[name] == math.inf else f"d = {float(profile[name]):.0f}")
            for name in ("intrinsic_dim", "sufficient_dim")
        )
        lines = [
            f"Best: {profile.attrs['best']}, "
            + (
                f"ahead by {lead}."
                if profile.min_gap
                else "in a tie, so the exact best has infinite complexity."
            ),
            f"Smallest exact model, d*: {exact}."
            + (
                f" Smallest proved good enough for eps = {text.number(profile.attrs['eps'])}: "
                f"{enough}."
                if profile.attrs["eps"]
                else ""
            ),
            f"Sums of (noise sd / gap)^2, which set fixed-budget error rates: H1,lin = {h1_lin} "
            f"and H2,lin = {h2_lin} with the model; H1 = {h1} and H2 = {h2} without it.",
        ]
        parts.append("\n".join(map(text.paragraph, lines)))
    return "\n\n".join(parts)

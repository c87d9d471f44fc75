"""A problem's noise in words."""

import numpy as np

from linbai.support.text import number
from theory.noise import PerArm, span_text
from theory.problem import Problem, rates_of

FAMILY_HINT = (
    "Hint: this takes the worst-case rate of 50%. With family='binomial' (--family binomial), the "
    "noise follows the rates, which needs far fewer trials where they are low or high."
)


def sd_text(sd: PerArm) -> str:
    """One sd, or the range of several."""
    low, high = number(float(np.min(sd))), number(float(np.max(sd)))
    return low if low == high else f"{low} to {high}"


def noise_summary(problem: Problem, noise_by: tuple[str, ...], dispersion: float | None) -> str:
    """What is known of the noise, and from where."""
    origin = "taken as known"
    if problem.noise_df is not None:
        origin = f"estimated on {span_text(problem.noise_df, ',.0f')} degrees of freedom"
    if model := rates_of(problem):
        kind = f"{problem.family} with a {model.link_name} link, dispersion"
        if problem.noise_df is None or dispersion is None:
            return f"{kind} taken as 1"
        return f"{kind} {number(dispersion, 3)} ({origin}{', and taken as 1' * (dispersion < 1)})"
    if problem.noise_sd is None:
        return "noise unknown"
    by = f" by {' and '.join(noise_by)}" if noise_by else ""
    return f"noise sd {sd_text(problem.noise_sd)}{by} ({origin})"


def noise_assumed(problem: Problem, trials_per_run: int | None, dispersion: float | None) -> str:
    """What a guarantee takes the noise to be."""
    estimate = ""
    if problem.noise_df is not None:
        several = isinstance(problem.noise_df, np.ndarray)
        estimate = (
            f" ({'estimates' if several else 'an estimate'} on "
            f"{span_text(problem.noise_df, ',.0f')} degrees of freedom, whose error is allowed for)"
        )
    if model := rates_of(problem):
        return (
            f"independent {problem.family} counts with a {model.link_name} link and dispersion "
            f"{number(problem.dispersion, 3)}{estimate}, by a normal approximation"
        )
    sd = sd_text(problem.noise_unit if problem.noise_sd is None else problem.noise_sd)
    if not trials_per_run:
        return f"independent Gaussian noise with sd {sd}{estimate}"
    unit = (
        "one yes/no outcome" if trials_per_run == 1 else f"a proportion out of {trials_per_run:,}"
    )
    extra = f" and dispersion {dispersion:.3g}" if dispersion else ""
    return (
        f"a normal approximation to runs that are each {unit}, at the worst-case rate of "
        f"50%{extra} (sd {sd})"
    )

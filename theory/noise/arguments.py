"""From a user's arguments to the noise that they describe."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from designs.checks import as_float, as_positive, as_scale, as_vector
from designs.unrounded import fractions
from theory.noise.base import Noise, PerArm
from theory.noise.estimated import Estimated, equal_pairs
from theory.noise.known import Known
from theory.noise.rates import Rates
from theory.noise.unknown import Unknown
from theory.outcomes.rates import checked_family

_LEAST_DF = 0.5  # with fewer, the noise's plausible range does not fit in floating point
_WIDEST_RATIO = 1e6  # of two arms' sds; past it, designs lose their accuracy


def noise_from(
    labels: Sequence[str],
    noise_sd: ArrayLike | None,
    noise_df: ArrayLike | None = None,
    family: str | None = None,
    dispersion: float = 1.0,
    sign: int = 1,
) -> Noise:
    """For the arms with these labels. The other arguments are `Problem`'s."""
    sd = None if noise_sd is None else checked_sds(noise_sd, labels)
    df = None if noise_df is None else _checked_dfs(noise_df, len(labels))
    if isinstance(df, np.ndarray) and not (isinstance(sd, np.ndarray) or np.ptp(df)):
        df = float(df[0])
    if family := checked_family(family):
        if not (sd is None or np.all(sd == 1)) or isinstance(df, np.ndarray):
            raise ValueError(
                "With a family, the noise follows from the rates, so leave noise_sd out. For more "
                "noise than the family's own, give dispersion."
            )
        if as_positive("dispersion", dispersion) < 1 or sign not in (1, -1):
            raise ValueError(
                f"dispersion must be at least 1 and sign 1 or -1, not {dispersion!r} and {sign!r}."
            )
        return Rates(family, float(dispersion), int(sign), df)
    if (dispersion, sign) != (1, 1):
        raise ValueError("dispersion and sign apply only with a family.")
    if df is None:
        return Unknown() if sd is None else Known(sd)
    if sd is None:
        raise ValueError("noise_df is for an estimate of the noise, so it needs a noise_sd.")
    return Estimated(sd, df, equal_pairs(sd, df) if isinstance(df, np.ndarray) else None)


def checked_sds(given: ArrayLike, labels: Sequence[str]) -> PerArm:
    """One number where all the arms share it, and else one per arm."""
    if not _is_list(given):
        return as_scale("noise_sd", given)
    sds = as_vector("noise_sd", given, len(labels), "arm")
    for at in (int(sds.argmin()), int(sds.argmax())):
        as_scale(f"The noise_sd of {labels[at]}", float(sds[at]))
    if sds.max() > _WIDEST_RATIO * sds.min():
        raise ValueError(
            f"noise_sd runs from {sds.min():g} to {sds.max():g}, past the size limit of "
            f"{_WIDEST_RATIO:g} for their ratio. Raise the smallest."
        )
    return sds if np.ptp(sds) else as_float(fractions(sds[:1])[0])


def _checked_dfs(given: ArrayLike, n_arms: int) -> PerArm:
    dfs: PerArm = (
        as_vector("noise_df", given, n_arms, "arm")
        if _is_list(given)
        else as_positive("noise_df", given)
    )
    if np.min(dfs) < _LEAST_DF:
        raise ValueError(f"noise_df must be at least {_LEAST_DF}, not {np.min(dfs):g}.")
    return dfs


def _is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)

"""What can be said of a problem's noise: one sd or one per arm, and known or estimated."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from designs.checks import Floats, Ints, as_positive, as_scale, as_vector

_LEAST_DF = 0.5  # with fewer, the noise's plausible range does not fit in floating point
_WIDEST_RATIO = 1e6  # of two arms' sds; past it, designs lose their accuracy

PerArm = float | Floats


def checked_noise(
    sd: ArrayLike | None, df: ArrayLike | None, labels: Sequence[str]
) -> tuple[PerArm | None, PerArm | None]:
    """Each as one number where all the arms share it, and else as one per arm."""
    if sd is not None and _is_list(sd):
        sds = as_vector("noise_sd", sd, len(labels), "arm")
        for at in (int(sds.argmin()), int(sds.argmax())):
            as_scale(f"The noise_sd of {labels[at]}", float(sds[at]))
        if sds.max() > _WIDEST_RATIO * sds.min():
            raise ValueError(
                f"noise_sd runs from {sds.min():g} to {sds.max():g}, past the size limit of "
                f"{_WIDEST_RATIO:g} for their ratio. Raise the smallest."
            )
        found: PerArm | None = sds if np.ptp(sds) else float(sds[0])
    else:
        found = None if sd is None else as_scale("noise_sd", sd)
    if df is None:
        return found, None
    dfs: PerArm = (
        as_vector("noise_df", df, len(labels), "arm")
        if _is_list(df)
        else as_positive("noise_df", df)
    )
    if np.min(dfs) < _LEAST_DF:
        raise ValueError(f"noise_df must be at least {_LEAST_DF}, not {np.min(dfs):g}.")
    if not isinstance(found, np.ndarray) and not np.ptp(dfs):
        return found, float(np.min(dfs))
    return found, dfs


def groups_of(sds: PerArm, dfs: Floats) -> Ints:
    """A number for each arm. Those with the same sd and degrees of freedom share an estimate."""
    pairs = np.column_stack(np.broadcast_arrays(sds, dfs))
    return np.unique(pairs, axis=0, return_inverse=True)[1].ravel()


def span_text(values: PerArm, form: str = ".4g") -> str:
    """One number, or the range of several."""
    low, high = (format(value, form) for value in (np.min(values), np.max(values)))
    return low if low == high else f"{low} to {high}"


def _is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)

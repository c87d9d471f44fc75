"""From the ``rng=`` that callers give to one integer, which can be saved and shared."""

import numpy as np

Rng = int | np.random.Generator | np.random.SeedSequence | None


def as_seed(rng: Rng) -> int:
    """A seed stays itself; a generator, or fresh entropy for None, gives one."""
    if isinstance(rng, int | np.integer) and rng >= 0:
        return int(rng)
    if rng is None or isinstance(rng, np.random.Generator | np.random.SeedSequence):
        return int(np.random.default_rng(rng).integers(2**31))
    raise ValueError(f"rng must be a whole number from 0 up or a NumPy Generator, not {rng!r}.")

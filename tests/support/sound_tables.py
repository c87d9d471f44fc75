"""Pilots on which the model holds, in the layouts that real ones have."""

import pandas as pd


def grid(**levels):
    index = pd.MultiIndex.from_product([range(size) for size in levels.values()], names=levels)
    return index.to_frame(index=False)


def _drawn(rng):
    columns = {name: rng.integers(3, size=40) for name in "abc"}
    return pd.DataFrame(columns).assign(x=rng.normal(size=40), z=rng.normal(size=40))


# Each layout's table, formula and options.
LAYOUTS = {
    "one factor, twice": lambda rng: (grid(a=6, r=2), "y ~ C(a)", {}),
    "one factor, 30 times": lambda rng: (grid(a=4, r=30), "y ~ C(a)", {}),
    "factorial, twice": lambda rng: (grid(a=3, b=4, x=3, r=2), "y ~ C(a) + C(b) + x", {}),
    "unreplicated 2⁵": lambda rng: (grid(a=2, b=2, c=2, d=2, e=2), "y ~ .", {}),
    "blocked factorial": lambda rng: (grid(a=3, b=3, day=4), "y ~ C(a) + C(b)", {"block": "day"}),
    "crossed blocks": lambda rng: (
        grid(a=4, day=3, tray=2),
        "y ~ C(a)",
        {"block": ["day", "tray"]},
    ),
    "unbalanced, with a covariate": lambda rng: (
        _drawn(rng),
        "y ~ C(a) + C(b) + x",
        {"block": "c", "covariates": "z"},
    ),
    "yes/no": lambda rng: (grid(a=3, b=2, r=30), "y ~ C(a) + C(b)", {}),
    "proportions": lambda rng: (grid(a=3, b=2, r=4), "y ~ C(a) + C(b)", {"out_of": "n"}),
}


def sound_table(layout, rng):
    table, formula, options = LAYOUTS[layout](rng)
    effects = table.drop(columns="r", errors="ignore").sum(axis=1)
    if layout in ("yes/no", "proportions"):
        trials = 1 if layout == "yes/no" else rng.integers(20, 60, len(table))
        return table.assign(y=rng.binomial(trials, 0.2 + 0.1 * effects), n=trials), formula, options
    return table.assign(y=effects + rng.normal(size=len(table))), formula, options

"""A/A tests as tables of daily totals, and whether a daily analysis gives a false verdict."""

import warnings

import numpy as np
import pandas as pd

import linbai as lb

RATES = {"formula": "orders ~ page", "family": "binomial"}
# Each has the sd of a day's shift and of a row's own, on the log scale, and how it is analysed.
WORLDS = {
    "Orders": (0.0, 0.0, RATES),
    "Orders, with days that differ": (0.2, 0.0, RATES | {"block": "day"}),
    "Orders, with rows that vary by 10%": (0.0, 0.1, RATES),
    "Revenue": (0.0, 0.0, {"formula": "revenue ~ page"}),
}


def daily_totals(rng, days, pages="AB", by_day=0.0, by_row=0.0):
    table = pd.DataFrame({"day": np.repeat(range(days), len(pages)), "page": list(pages) * days})
    shifts = by_day * rng.normal(size=days)[table.day] + by_row * rng.normal(size=len(table))
    table["visitors"] = rng.integers(2000, 6000, len(table))
    table["orders"] = rng.binomial(table.visitors, 0.03 * np.exp(shifts))
    return table.assign(revenue=rng.gamma(2 * table.orders, 20).round(2))


def ever_wrong(world, seed, days, pages="AB", **asked):
    """Whether any day's analysis rules a page out, for one look and for every look."""
    by_day, by_row, options = WORLDS[world]
    table, wrong = daily_totals(np.random.default_rng(seed), days[-1], pages, by_day, by_row), []
    with warnings.catch_warnings(action="ignore"):
        for day in days:
            study = lb.from_table(table[table.day < day], goal="max", out_of="visitors", **options)
            found = (lb.analyze(study, ongoing=own, **asked) for own in (False, True))
            wrong.append([not own.table.contender.all() for own in found])
    return np.any(wrong, axis=0)

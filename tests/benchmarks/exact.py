"""`exact_design` beside a plain coordinate exchange: python tests/benchmarks/exact.py [NAME ...]

Efficiency is against the certified bound, which allows fractions of runs. It is 1 only where an
orthogonal design exists. The baseline restarts for as much CPU time as `exact_design` took, and
for at least a second. Each figure is the median over three seeds, without imports.
"""

import statistics
import sys
import time
from itertools import combinations_with_replacement

import numpy as np
from tabulate import tabulate

import linbai as lb

SEEDS = (11, 12, 13)
TWO, THREE, RANGE = [-1, 1], [-1, 0, 1], lb.Between(-1, 1)

# Each factor's levels, the highest order of the terms, and the runs. The search's constants were
# not tuned on any of these.
CASES = {
    "19 two-level factors in 20 runs": ([TWO] * 19, 1, 20),
    "23 two-level factors in 24 runs": ([TWO] * 23, 1, 24),
    "L18": ([TWO] + [list("abc")] * 7, 1, 18),
    "Graeco-Latin square of order 5": ([list("abcde")] * 4, 1, 25),
    "50 two-level factors in 64 runs": ([TWO] * 50, 1, 64),
    "24 two-level factors in 27 runs": ([TWO] * 24, 1, 27),
    "Mixed levels in 30 runs": ([TWO] * 5 + [list("abc")] * 4 + [list("abcd")] * 3, 1, 30),
    "2⁹ with two-way terms in 52 runs": ([TWO] * 9, 2, 52),
    "A quadratic on 3⁷ in 42 runs": ([THREE] * 7, 2, 42),
    "A quadratic in 4 ranges in 17 runs": ([RANGE] * 4, 2, 17),
}


def terms_of(levels, order):
    pairs = combinations_with_replacement(range(len(levels)), 2) if order == 2 else ()
    return [(i, j) for i, j in pairs if i != j or levels[i] != TWO]


def ours(levels, order, runs, seed):
    products = (f"I(x{i}^2)" if i == j else f"x{i}:x{j}" for i, j in terms_of(levels, order))
    factors = {f"x{at}": own for at, own in enumerate(levels)}
    return lb.exact_design(factors, " + ".join(["~ .", *products]), runs, rng=seed)


def plain(levels, order, runs, seed, seconds):
    """Try each level of each coordinate in turn, by the determinant. A range has 11 levels."""
    rng, end = np.random.default_rng(seed), time.process_time() + seconds
    amounts = [np.linspace(-1, 1, 11) if own == RANGE else own for own in levels]
    codes = [np.eye(len(a))[:, 1:] if isinstance(a[0], str) else np.c_[a] for a in amounts]
    first, second = np.array(terms_of(levels, order), int).reshape(-1, 2).T

    def row(setting):
        main = np.concatenate([own[at] for own, at in zip(codes, setting, strict=True)])
        return np.r_[1, main, main[first] * main[second]]

    def merit(rows):
        return np.linalg.slogdet(rows.T @ rows / runs + 1e-9 * np.eye(rows.shape[1]))[1]

    best = -np.inf
    while time.process_time() < end:
        design = rng.integers(list(map(len, codes)), size=(runs, len(codes)))
        rows = np.array([row(own) for own in design])
        now, before = merit(rows), -np.inf
        while now > before + 1e-9:
            before = now
            for run, factor in np.ndindex(design.shape):
                for level in set(range(len(codes[factor]))) - {design[run, factor]}:
                    kept = design[run, factor], rows[run].copy()
                    design[run, factor] = level
                    rows[run] = row(design[run])
                    if (tried := merit(rows)) > now + 1e-12:
                        now = tried
                    else:
                        design[run, factor], rows[run] = kept
        best = max(best, now)
    return np.exp(-best / rows.shape[1])


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def measured(case, seed):
    design, seconds = timed(ours, *case, seed)
    value, theirs = timed(plain, *case, seed, max(seconds, 1))
    return design.efficiency, seconds, design.lower_bound / value, theirs


if __name__ == "__main__":
    ours([TWO] * 11, 1, 12, 0)  # the imports
    table = []
    for name, case in CASES.items():
        if not sys.argv[1:] or any(part in name for part in sys.argv[1:]):
            columns = zip(*(measured(case, seed) for seed in SEEDS), strict=True)
            table.append([name, *map(statistics.median, columns)])
    headers = ["Case", "Efficiency", "CPU seconds", "Plain exchange", "CPU seconds"]
    print(tabulate(table, headers, "pipe", floatfmt=("", ".3f", ".2f", ".3f", ".2f")))

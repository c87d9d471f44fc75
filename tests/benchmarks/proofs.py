"""The cost of exact proofs, and how surely the search finds two known worst cases.

    python tests/benchmarks/proofs.py [proofs] [worst]

Times are CPU seconds on one thread. Those of a row are from one run, on the same inputs.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from baselines import timed
from tabulate import tabulate

import linbai as lb

SEEDS = range(1000, 1030)  # the search was tuned on others

DESIGNS = {
    "ρ*": lb.rho_star,
    "XY": lb.iota_xy,
    "D, with caps": lambda case: lb.optimal_design(case.arms, "D", caps=5 / len(case.arms)),
    "E, with caps": lambda case: lb.optimal_design(case.arms, "E", caps=5 / len(case.arms)),
}
WORST = {
    "ι(Y)/ι*": (lambda case: (lb.iota_xy(case), lb.iota_star(case)), {}),
    "ρ*/H1,lin, Z = X, rank 2 or more": (
        lambda case: (
            (lb.rho_star(case), lb.hardness(case).h1_lin) if case.problem.rank > 1 else None
        ),
        {"targets": "arms", "min_dim": 2},
    ),
}


def one_proof(solve, n_arms, dim, seed, path):
    rng = np.random.default_rng(seed)
    solving, design = timed(
        solve, lb.Instance(rng.normal(size=(n_arms, dim)), rng.normal(size=dim))
    )
    proving, proof = timed(design.prove)
    proof.save(path)
    return solving, proving, timed(lb.check_proof, path)[0], float(proof.upper / proof.lower - 1)


def proofs():
    cases = [(name, 100, 25, 5) for name in DESIGNS] + [("ρ*", 1000, 20, 3), ("ρ*", 200, 50, 1)]
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder) / "proof.json", []
        for name, n, dim, count in cases:
            runs = [one_proof(DESIGNS[name], n, dim, seed, path) for seed in range(count)]
            rows.append([f"{name}, {n:,} × {dim}", *np.median(runs, axis=0)])
    print(tabulate(rows, ["Design", "Solve", "Prove", "Check", "Width"], "github", floatfmt=".2g"))


def worst():
    rows = []
    for name, (conjecture, restrictions) in WORST.items():
        runs = [timed(lb.extremal, conjecture, rng=seed, **restrictions) for seed in SEEDS]
        ratios = [found.ratio for _, found in runs]
        rows.append([name, min(ratios), np.median(ratios), np.median([took for took, _ in runs])])
    print(tabulate(rows, ["Ratio", "Least", "Median", "Seconds"], "github", floatfmt=".4g"))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["proofs", "worst"]:
        {"proofs": proofs, "worst": worst}[part]()

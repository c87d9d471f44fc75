"""Races against R's OptimalDesign and AlgDesign, on one thread. Run nothing beside it.

    python tests/benchmarks/peers.py [weights] [runs]

Both sides get the same candidate matrix, and neither's start-up is timed. A peer that is not
installed is skipped, with a message.
"""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from baselines import factorial, sphere, timed
from tabulate import tabulate

import linbai as lb

TOL = 1e-6
SEEDS = range(9)

# Each script gets the matrix F, and prints its CPU seconds and then a number for each row of F.
REX = f"""
took <- system.time(
    found <- od_REX(F, crit="D", eff=1/(1+{TOL}), t.max=600, echo=FALSE, track=FALSE)
)
cat(took[1], found$w.best)
"""
FEDEROV = """
invisible(optFederov(~ . - 1, data.frame(F), {runs}, nRepeats=1))
took <- system.time(found <- optFederov(~ . - 1, data.frame(F), {runs}, nRepeats={starts}))
cat(took[1], tabulate(found$rows, nrow(F)))
"""


@cache
def has_r_package(name):
    """Whether R has it. If not, that is said once."""
    command = ["Rscript", "-e", f"library({name})"]
    if shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode:
        return True
    print(f"Skipped: R's {name} is not installed, so it was not raced.", file=sys.stderr)
    return False


def in_r(package, script, arms, seed):
    """The peer's seconds, and its weights or runs."""
    with TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "arms.txt"), arms)
        opening = f'library({package}); set.seed({seed}); F <- as.matrix(read.table("arms.txt"))'
        Path(folder, "race.R").write_text(opening + script)
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        printed = subprocess.check_output(["Rscript", "race.R"], cwd=folder, env=one_thread)
    numbers = np.array(printed.split()[-1 - len(arms) :], dtype=float)
    return numbers[0], numbers[1:]


def weights():
    """D-optimal weights, both to a relative 1e-6."""
    if not has_r_package("OptimalDesign"):
        return
    rows = []
    for name, make in {
        "Sphere, 10,000 × 20": lambda seed: sphere(10_000, 20, seed),
        "Gaussian, 10,000 × 20": lambda seed: np.random.default_rng(seed).normal(size=(10_000, 20)),
        "A quadratic on 3^7": lambda _: factorial([-1, 0, 1], 7, squares=True),
    }.items():
        measured = []
        for seed in SEEDS[:5]:
            ours, design = timed(lb.optimal_design, arms := make(seed), "D", tol=TOL)
            theirs, found = in_r("OptimalDesign", REX, arms, seed)
            measured.append((ours, design.gap, theirs, 1 / lb.efficiency(arms, found, "D") - 1))
        ours, gap, theirs, excess = np.median(measured, axis=0)
        rows.append([name, ours, gap, theirs, excess, theirs / ours])
    headers = ["D weights", "Ours (s)", "Excess", "od_REX (s)", "Excess", "Ratio"]
    print(tabulate(rows, headers, "github", floatfmt=".3g"), end="\n\n")


def runs():
    """Whole runs: the seconds, and how often each side reaches the best value that any found."""
    has_peer, rows = has_r_package("AlgDesign"), []
    for name, arms, n in [
        ("2^7 with two-way terms, 32 runs", factorial([-1, 1], 7, squares=False), 32),
        ("A quadratic on 3^5, 21 runs", factorial([-1, 0, 1], 5, squares=True), 21),
        ("2^8 with two-way terms, 42 runs", factorial([-1, 1], 8, squares=False), 42),
        ("A quadratic on 5^4, 19 runs", factorial(range(-2, 3), 4, squares=True), 19),
    ]:
        found = {}
        for seed in SEEDS:
            own = np.random.default_rng(seed).permutation(arms)
            design = lb.optimal_design(own, "D")
            results = {"Ours": timed(design.round, n)}
            for starts in (5, 50) * has_peer:
                script = FEDEROV.format(runs=n, starts=starts)
                results[f"optFederov, {starts} starts"] = in_r("AlgDesign", script, own, seed)
            for side, (seconds, counts) in results.items():
                value = np.linalg.slogdet((own.T * counts) @ own / n)[1] / own.shape[1]
                found.setdefault(side, []).append((seconds, np.exp(value) * design.lower_bound))
        best = max(value for each in found.values() for _, value in each)
        for side, each in found.items():
            seconds, values = np.transpose(each)
            hits = f"{np.sum(values > best - 1e-7)} of {len(values)}"
            rows.append([name, side, np.median(seconds), values.mean(), hits])
    headers = ["Case", "Search", "Seconds", "Mean D-efficiency", "Reaches the best"]
    print(tabulate(rows, headers, "github", floatfmt=".4g"), end="\n\n")


if __name__ == "__main__":
    lb.optimal_design(sphere(50, 5), "D").round(9)  # imports are no part of the times
    for part in sys.argv[1:] or ["weights", "runs"]:
        {"weights": weights, "runs": runs}[part]()

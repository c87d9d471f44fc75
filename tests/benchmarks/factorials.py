"""Designs on factorials, with their shortcuts and without. Run nothing beside it.

python tests/benchmarks/factorials.py [--data FOLDER]

Each figure is from a fresh process on one thread.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from baselines import factorial
from tabulate import tabulate

import linbai as lb
from designs.engines import catalogue


def buchwald_hartwig(data):
    rows = pd.read_csv(data / "buchwald_hartwig_data_table.csv").dropna(subset="aryl_halide")
    return lb.from_table(rows, "yield ~ (base + ligand + aryl_halide)**2 + additive", goal="max")


def suzuki(data):
    rows = pd.read_csv(data / "suzuki.csv").drop(columns="entry")
    first, second, *rest = rows.columns.drop("yield")
    return lb.from_table(rows, f"yield ~ {first} * {second} + {' + '.join(rest)}", goal="max")


def two_levels(_):
    return factorial([-1, 1], 12, squares=False)


def three_levels(_):
    return factorial([-1, 0, 1], 7, squares=True)


def rho_star(study):
    return lb.rho_star(study.instance).value


def iota_star(study):
    return lb.iota_star(study.instance).value


def profile(study):
    return float(lb.complexity(study)["rho_star"][-1])


def xy(arms):
    return lb.xy_design(arms).value


WORK = {
    "ρ*, Buchwald-Hartwig": (buchwald_hartwig, rho_star),
    "ι*, Buchwald-Hartwig": (buchwald_hartwig, iota_star),
    "Its profile": (buchwald_hartwig, profile),
    "XY, 2^12": (two_levels, xy),
    "ρ*, Suzuki": (suzuki, rho_star),
    "XY, quadratic on 3^7": (three_levels, xy),
}


def measure(name, data, is_plain):
    """Seconds, the process's peak megabytes, and the value."""
    warnings.simplefilter("ignore")
    lb.g_design(np.vander([-1, 0, 1, 2], 2), solver="cvxpy")  # imports are no part of a solve
    if is_plain:
        is_kept = lambda engine: engine.propose is not catalogue._factorial  # noqa: E731
        catalogue.ENGINES = tuple(filter(is_kept, catalogue.ENGINES))
    prepare, solve = WORK[name]
    subject, start = prepare(data), time.perf_counter()
    value = solve(subject)
    seconds, status = time.perf_counter() - start, Path("/proc/self/status").read_text()
    return seconds, int(status.split("VmHWM:")[1].split()[0]) / 1024, value


def in_fresh_process(name, data, *flags):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [
        sys.executable,
        __file__,
        "--only",
        name,
        *flags,
        *["--data", str(data)] * bool(data),
    ]
    return map(float, subprocess.check_output(command, env=environment).split())


def rows(data):
    yield "Work", "Working sets alone, s", "MB", "Ours, s", "MB", "Ratio", "Values differ by"
    for name, (prepare, _) in WORK.items():
        if not data and prepare in (buchwald_hartwig, suzuki):
            print(f"Skipped without --data: {name}", file=sys.stderr)
            continue
        *then, old = in_fresh_process(name, data, "--plain")
        *now, new = in_fresh_process(name, data)
        yield name, *then, *now, then[0] / now[0], abs(new / old - 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with both reaction tables")
    parser.add_argument("--plain", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=WORK, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.only:
        print(*measure(given.only, given.data, given.plain))
    else:
        print(tabulate(rows(given.data), "firstrow", "github", floatfmt=".4g"))

"""Speed and scale, on one thread. Run nothing beside it.

    python tests/benchmarks/speed.py [designs engines growth throughput] [--data FOLDER]

Both sides of each ratio are timed in this run, on the same fresh inputs, and medians are reported.
"Excess" is how far a design's value lies above the certified lower bound on the optimum.
"""

import argparse
import multiprocessing
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from baselines import frank_wolfe, gap_directions, pairs, sphere, textbook_cvxpy
from tabulate import tabulate

import linbai as lb
from designs import numerics
from linbai.protocol import memo

SEEDS = range(5)


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def program(kind, n_arms, dim, seed):
    """The arms, a function for their directions, and our solver for them."""
    arms = sphere(n_arms, dim, seed)
    if kind == "G, Gaussian":
        arms = np.random.default_rng(seed).normal(size=(n_arms, dim))
    if kind == "XY":
        return arms, partial(pairs, arms), partial(lb.xy_design, arms)
    if kind == "rho*":
        directions = gap_directions(arms, 1 / np.arange(1, dim + 1) ** 2)
        return arms, lambda: directions, partial(lb.minimax_design, arms, directions)
    return arms, lambda: arms, partial(lb.g_design, arms)


def picos_design(arms, directions):
    """A(λ) ⪰ yyᵀ for each y, with the least mass. CVXOPT fails on the second-order cone form."""
    import picos

    mass, rows = picos.RealVariable("mass", len(arms), lower=0), picos.Constant(arms)
    information = (rows.T * picos.diag(mass) * rows).hermitianized
    problem = picos.Problem()
    problem.minimize = picos.sum(mass)
    problem += [information >> np.outer(y, y) for y in directions / np.abs(directions).max()]
    problem.solve(solver="cvxopt", primals=None)
    found = np.maximum(np.ravel(mass.np), 0)
    return found / found.sum()


def designs(_):
    rows = []
    for engine, kind, n_arms, dim, rival, target in [
        ("cvxpy", "rho*", 100, 10, textbook_cvxpy, 50),
        ("cvxpy", "rho*", 100, 10, picos_design, None),
        ("newton", "XY", 100, 25, frank_wolfe, 10),
        ("newton", "rho*", 100, 50, frank_wolfe, 8),
        ("newton", "rho*", 10_000, 20, frank_wolfe, 8),
        ("newton", "G", 10_000, 20, frank_wolfe, 4),
        ("newton", "G, Gaussian", 10_000, 20, frank_wolfe, 20),
    ]:
        measured = []
        for seed in SEEDS:
            arms, directions, solve = program(kind, n_arms, dim, seed)
            ours, design = timed(partial(solve, solver=engine))
            theirs, answer = timed(rival, arms, directions())
            value = lb.evaluate_design(arms, directions(), answer) if np.ndim(answer) else answer
            measured.append((ours, design.gap, theirs, value / design.lower_bound - 1))
        ours, gap, theirs, excess = np.median(measured, axis=0)
        rows.append(
            (
                f"{engine}, {kind}, {n_arms:,} × {dim}",
                ours,
                gap,
                rival.__name__,
                theirs,
                excess,
                theirs / ours,
                target,
            )
        )
    return rows, [
        "Program",
        "Ours (s)",
        "Excess",
        "Against",
        "Theirs (s)",
        "Excess",
        "Ratio",
        "Target",
    ]


def engines(_):
    """The measurements behind the rule for solver="auto"."""
    rows = []
    for n_arms, dim in [
        (20, 5),
        (100, 10),
        (1000, 10),
        (10_000, 10),
        (100, 15),
        (1000, 15),
        (100, 18),
        (100, 25),
        (100, 50),
    ]:
        row = [f"{n_arms:,} × {dim}"]
        for kind in ("rho*", "XY"):
            solvers = [program(kind, n_arms, dim, seed)[2] for seed in range(3)]
            for engine in ("cvxpy", "newton"):
                row.append(
                    np.median([timed(partial(solve, solver=engine))[0] for solve in solvers])
                )
        rows.append(row)
    return rows, [
        "Arms × d",
        "rho*, CVXPY (s)",
        "rho*, Newton (s)",
        "XY, CVXPY (s)",
        "XY, Newton (s)",
    ]


def growth(data):
    rows = []
    for kind in ("rho*", "G"):
        small, large = (
            np.median([timed(program(kind, n_arms, 20, seed)[2])[0] for seed in SEEDS])
            for n_arms in (10_000, 100_000)
        )
        rows.append(
            (
                f"{kind}, 100,000 × 20 over 10,000 × 20",
                f"{large / small:.1f}× ({large:.2f} s)",
                "15×",
            )
        )
    rows.append(("XY, 5,000 × 10", in_fresh_process(many_pairs), "1 GB"))
    if data:
        rows.append(
            ("Buchwald-Hartwig, plan", in_fresh_process(buchwald_hartwig_plan, data), "1 GB")
        )
        rows.append(
            (
                "Buchwald-Hartwig, analysis",
                in_fresh_process(buchwald_hartwig_analysis, data),
                "the plan's",
            )
        )
        rows.append(
            ("Buchwald-Hartwig, profile to 119 features", in_fresh_process(interactions, data), "")
        )

    soare = lb.instances.soare(10, 0.1)
    for kind in (lb.algorithms.ODLinBAI, lb.algorithms.TrackBudget, lb.algorithms.Static):
        seconds, peaks = [], []
        for budget in (10**4, 10**9):
            simulate = partial(lb.simulate, soare, {"it": kind(budget)}, rng=0)
            memo.clear()
            seconds.append(timed(partial(simulate, trials=300))[0])
            tracemalloc.start()
            simulate(trials=20)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        rows.append(
            (
                f"{kind.__name__}, budget 1e9 over 1e4",
                f"time {seconds[1] / seconds[0]:.2f}×, memory {peaks[1] / peaks[0]:.2f}×",
                "2×",
            )
        )
    return rows, ["Case", "Measured", "At most"]


def many_pairs():
    return lb.xy_design(sphere(5000, 10))


def buchwald_hartwig(data, formula):
    warnings.simplefilter("ignore", lb.StudyWarning)
    rows = pd.read_csv(data / "buchwald_hartwig_data_table.csv").dropna(subset="aryl_halide")
    return lb.from_table(rows, formula, goal="max", misfit="none")


def buchwald_hartwig_plan(data):
    lb.plan(buchwald_hartwig(data, "yield ~ base + ligand + aryl_halide + additive"), eps=5, rng=0)


def buchwald_hartwig_analysis(data):
    lb.analyze(buchwald_hartwig(data, "yield ~ base + ligand + aryl_halide + additive"))


def interactions(data):
    lb.complexity(buchwald_hartwig(data, "yield ~ (base + ligand + aryl_halide)**2 + additive"))


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(time_and_peak_memory, function, *arguments).result()


def time_and_peak_memory(function, *arguments):
    seconds = timed(function, *arguments)[0]
    # Linux carries a parent's ru_maxrss across exec, but not this figure.
    status = Path("/proc/self/status").read_text()
    return f"{seconds:.1f} s, {int(status.split('VmHWM:')[1].split()[0]) / 1024:,.0f} MB"


def throughput(_):
    section7 = lb.instances.model_selection(9, 1e-3)
    unit = np.median(
        [timed(frank_wolfe, section7.arms, pairs(section7.arms))[0] for _ in range(21)]
    )
    soare, rows = lb.instances.soare(10, 0.1), []
    for name, instance, algorithm, horizon, target in [
        ("AdaptiveGEMS, Section 7", section7, lb.algorithms.AdaptiveGEMS(0.05), 100_000, 0.5),
        ("BayesGap(1000), Soare", soare, lb.algorithms.BayesGap(1000), None, None),
        ("LinGapE, Soare", soare, lb.algorithms.LinGapE(0.05), None, None),
    ]:
        memo.clear()
        seconds = timed(
            partial(lb.simulate, instance, {"it": algorithm}, trials=1000, horizon=horizon, rng=0)
        )[0]
        rows.append((name, seconds, seconds / 1000 / unit, target))
    return rows, [
        "1,000 trials, cold memo",
        "Seconds",
        f"A trial, in Frank-Wolfe designs of {unit * 1000:.0f} ms",
        "At most",
    ]


if __name__ == "__main__":
    sections = {section.__name__: section for section in (designs, engines, growth, throughput)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--data", type=Path, help="the folder with buchwald_hartwig_data_table.csv")
    options = parser.parse_args()
    lb.g_design(sphere(9, 2, 99), solver="cvxpy")  # imports are no part of a solve
    with numerics():
        for name in options.sections:
            print(
                tabulate(*sections[name](options.data), tablefmt="github", floatfmt=".3g"),
                end="\n\n",
                flush=True,
            )

"""The asymptotically optimal methods and P1-RAGE, against outside figures and their own theory.

    python tests/benchmarks/rivals.py [outside limit level growth speed] [--data FOLDER]

`--scale` multiplies the number of trials. Intervals are 95%.
"""

import argparse
import math
import sys
import time
from pathlib import Path

import numpy as np
from race_instances import instances
from tabulate import tabulate

import linbai as lb
from linbai import algorithms as alg

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
import rival_cases as cases

NAMES = [kind.__name__ for kind in cases.GLR_METHODS]
SOARE = lb.instances.soare(10, 0.1)


def trials(options, instance, algorithm, count, **more):
    return cases.trials(instance, algorithm, max(2, round(count * options.scale)), **more)


def pulls(results):
    mean, error = cases.mean_and_error(results)
    return f"{mean:,.0f} ± {1.96 * error:,.0f}"


def share(events):
    rate = events.values.mean()
    return f"{100 * rate:.1f}% ± {196 * math.sqrt(rate * (1 - rate) / events.size):.1f}"


def outside(options):
    rows = []
    for (dim, delta, threshold), (mean, interval) in cases.GREEDY_PULLS.items():
        algorithm = alg.GreedyGLR(delta, threshold=threshold)
        found = pulls(trials(options, lb.instances.soare(dim, 0.1), algorithm, 200))
        rows.append((f"Soare, d = {dim}, δ = {delta}, {threshold}", found, f"{mean} ± {interval}"))
    for name, algorithm in {
        "their threshold": cases.at_redas_threshold(),
        "usual": alg.GreedyGLR(0.05, question=cases.TOP_TWO),
    }.items():
        found = pulls(trials(options, cases.REDA, algorithm, 150))
        rows.append((f"Top 2, {name}", found, cases.REDA_PULLS))
    for budget, error in cases.P1_RAGE_ERRORS.items():
        found = share(~trials(options, SOARE, alg.P1RAGE(budget), 4000).correct)
        rows.append((f"P1RAGE({budget})", found, f"{error:.1%}"))
    return rows, ["Case", "Ours", "Outside"]


def limit(options):
    """Mean pulls over T*·log(1/δ), and in brackets the median time of the allocation over T*."""
    best, rows = lb.characteristic_time(SOARE).value, []
    for delta in (1e-2, 1e-10, 1e-50, 1e-150):
        rows.append([f"{delta:g}"])
        for kind in cases.GLR_METHODS:
            seeds = range(max(2, round(12 * options.scale)))
            runs = [lb.run(SOARE, kind(delta), rng=seed, solver="newton") for seed in seeds]
            length = np.mean([run.samples for run in runs]) / -math.log(delta)
            spread = np.median([cases.time_of(SOARE, run.counts) for run in runs])
            rows[-1].append(f"{length / best:.2f} ({spread / best:.2f})")
    return rows, ["δ", *NAMES]


def level(options):
    """How often GreedyGLR stops on a tie, or picks wrongly among near ties, at δ = 0.2."""
    rows = []
    for threshold in ("usual", "log-t", "proved"):
        rows.append([threshold])
        algorithm = alg.GreedyGLR(0.2, threshold=threshold, growth=0.05)
        for dim in (1, 2):
            results = trials(options, cases.tied(dim), algorithm, 300, horizon=100_000)
            rows[-1].append(share(results.stopped))
        algorithm = alg.GreedyGLR(0.2, eps=0.5, threshold=threshold, growth=0.05)
        rows[-1].append(share(~trials(options, cases.near_ties(20, 0.5), algorithm, 300).correct))
    return rows, ["Threshold", "Tie, d = 1", "Tie, d = 2", "19 near ties"]


def growth(options):
    """Pulls at the default growth over those at 0. Both runs get the same rewards from each arm."""

    def length(algorithm, seed):
        streams = np.random.default_rng(seed).spawn(SOARE.problem.n_arms)

        def rewards(arm, count, _):
            return streams[arm].normal(SOARE.means[arm], size=count)

        return lb.run(SOARE, algorithm, rewards=rewards, rng=seed, solver="newton").samples

    rows = []
    for kind in cases.GLR_METHODS:
        seeds = range(max(2, round((16 if kind is alg.LinGame else 40) * options.scale)))
        fast, published = (
            np.array([length(algorithm, seed) for seed in seeds])
            for algorithm in (kind(0.05), kind(0.05, growth=0))
        )
        ratio = fast.mean() / published.mean()
        error = np.std(fast - ratio * published, ddof=1) / math.sqrt(len(seeds)) / published.mean()
        exact = {"rewards": cases.without_noise(SOARE), "rng": 0, "solver": "newton"}
        still = (
            lb.run(SOARE, kind(0.05), **exact).samples
            / lb.run(SOARE, kind(0.05, growth=0), **exact).samples
        )
        rows.append((kind.__name__, f"{ratio:.3f} ± {1.96 * error:.3f}", f"{still:.3f}"))
    return rows, ["Method", "Ratio of mean pulls", "Without noise"]


def speed(options):
    """CPU seconds for a trial, with the usual threshold and the proved one."""

    def seconds(instance, algorithm):
        start = time.process_time()
        count = trials(options, instance, algorithm, 3).samples.size
        return f"{(time.process_time() - start) / count:.2f}"

    rows = []
    for name, instance in instances(options.data).items():
        rows.append([name])
        for kind in cases.GLR_METHODS:
            both = (kind(0.05), kind(0.05, threshold="proved"))
            rows[-1].append(", ".join(seconds(instance, algorithm) for algorithm in both))
        budget = round(4 * lb.rho_star(instance, tol=1e-2).value)
        rows[-1].append(seconds(instance, alg.P1RAGE(budget)))
    return rows, ["Seconds", *NAMES, "P1RAGE"]


if __name__ == "__main__":
    sections = {section.__name__: section for section in (outside, limit, level, growth, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--data", type=Path, help="the folder of real tables, as for race.py")
    parser.add_argument("--scale", type=float, default=1.0)
    given = parser.parse_args()
    for name in given.sections:
        print(tabulate(*sections[name](given), tablefmt="github"), end="\n\n", flush=True)

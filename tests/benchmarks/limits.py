"""What large plans and long experiments cost, each as a ratio within one run.

python tests/benchmarks/limits.py [growth] [live] [settings]
"""

import argparse
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

import linbai as lb


def factorial(*levels):
    names = [[f"l{level}" for level in range(count)] for count in levels]
    return pd.MultiIndex.from_product(names, names=list("abcde")[: len(levels)]).to_frame(False)


def with_outcomes(table):
    return table.assign(y=np.random.default_rng(0).normal(size=len(table)).round(3))


def one_factor(share):
    return with_outcomes(pd.concat([factorial(round(900 * share))] * 3, ignore_index=True))


def features(share):
    rows = np.random.default_rng(1).normal(size=(2000, round(500 * share))).round(3)
    return with_outcomes(pd.DataFrame(rows).add_prefix("x"))


def many_rows(share):
    rows = factorial(5, 6, 4).sample(round(900_000 * share), replace=True, random_state=0)
    return with_outcomes(rows)


def surface():
    axis = np.linspace(-1, 1, 200)
    return pd.MultiIndex.from_product([axis, axis], names=["a", "b"]).to_frame(False)


GROWTH = {
    "One factor of 900 levels": one_factor,
    "500 features": features,
    "900,000 rows": many_rows,
}
SETTINGS = {
    "8 × 10 × 10 × 10 × 5, main effects": (partial(factorial, 8, 10, 10, 10, 5), "~ a+b+c+d+e"),
    "200 × 200, quadratic": (surface, "~ a*b + I(a**2) + I(b**2)"),
}


def planned(table, formula, **options):
    """The CPU seconds to read and plan, and the budget."""
    start = time.process_time()
    study = lb.from_table(table, formula, goal="max", **options)
    budget = lb.plan(study, eps=0.5, rng=0, estimates=False).guaranteed_budget
    return time.process_time() - start, budget


def growth(folder):
    yield "Plan from a CSV file", "A tenth, s", "Whole, s", "Ratio"
    for name, table in GROWTH.items():
        seconds = []
        for share in (0.1, 1):
            table(share).to_csv(path := folder / "table.csv", index=False)
            seconds.append(planned(path, "y ~ .")[0])
        yield name, *seconds, seconds[1] / seconds[0]


def live(folder):
    yield "Batches of one run", "First 200, s", "All 2,000, s", "Ratio", "Reopening, ratio"
    algorithms = lb.algorithms
    for algorithm in (algorithms.LinGapE(1e-9, growth=0), algorithms.BayesGap(5000)):
        name, rng = type(algorithm).__name__, np.random.default_rng(0)
        experiment = lb.Experiment.create(folder / name, lb.Problem(np.eye(5)), algorithm, rng=0)
        running, reopening = [], []
        for count in (200, 1800):
            start = time.process_time()
            for _ in range(count):
                experiment.tell(runs := experiment.ask().index, rng.normal(size=len(runs)))
            running.append(time.process_time() - start)
            again = lb.Experiment.open(experiment.path)
            again.tell(runs := again.ask().index, rng.normal(size=len(runs)))
            again.status()
            reopening.append(time.process_time() - start - running[-1])
        total = sum(running)
        yield name, running[0], total, total / running[0], reopening[1] / reopening[0]


def settings():
    yield "40,000 settings", "Seconds", "Budget"
    for name, (table, formula) in SETTINGS.items():
        yield name, *planned(table(), formula, noise_sd=1, misfit="none")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["growth", "live", "settings"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    planned(with_outcomes(factorial(2, 2)), "y ~ a + b")  # so that no import is timed
    with tempfile.TemporaryDirectory() as folder:
        parts = {"growth": growth(Path(folder)), "live": live(Path(folder)), "settings": settings()}
        for name in arguments.parts:
            print(
                tabulate(parts[name], "firstrow", "github", floatfmt=".1f"), end="\n\n", flush=True
            )


if __name__ == "__main__":
    main()

"""Replay a cold start on two reaction tables: 50 runs in batches of 5. See docs/cold-start.md.

The rival needs the extra `linbai[benchmark]`.
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from tabulate import tabulate

import linbai as lb

BUDGET, BATCH, OPENING = 50, 5, 10


def tables(data):
    """Each table's factors and yields."""
    rows = pd.read_csv(data / "buchwald_hartwig_data_table.csv")
    yield "Buchwald-Hartwig", rows[["base", "ligand", "aryl_halide", "additive", "yield"]].dropna()
    yield "Suzuki", pd.read_csv(data / "suzuki.csv").drop(columns="entry")


@dataclass(frozen=True)
class Random:
    """Different settings, and then the one with the best outcome."""

    def run(self, problem, context):
        seen = yield lb.Batch(context.rng.choice(problem.n_arms, BUDGET, replace=False), 1)
        context.recommend(int(seen.indices[seen.means.argmax()]))


@dataclass(frozen=True, eq=False)
class ScikitLearn:
    """Expected improvement on one-hot levels, with a Matérn kernel and noise fitted by likelihood.

    It opens with as many runs as Hierarchical does, and fills a batch by the kriging believer.
    """

    levels: np.ndarray

    def run(self, problem, context):
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        kernel = kernels.ConstantKernel(1, (0.1, 10)) * kernels.Matern(
            3, (1, 30), nu=2.5
        ) + kernels.WhiteKernel(0.05, (1e-4, 1))
        batch, arms, outcomes = context.rng.choice(problem.n_arms, OPENING, replace=False), [], []
        while True:
            seen = yield lb.Batch(batch, 1)
            arms, outcomes = [*arms, *seen.indices], [*outcomes, *seen.means]
            values = (np.array(outcomes) - np.mean(outcomes)) / (np.std(outcomes) or 1)
            fit = GaussianProcessRegressor(kernel).fit(self.levels[arms], values)
            believer = GaussianProcessRegressor(
                fit.kernel_.k1, alpha=fit.kernel_.k2.noise_level, optimizer=None
            )
            if len(arms) >= BUDGET:
                return int(arms[fit.predict(self.levels[arms]).argmax()])
            batch = []
            while len(batch) < BATCH:
                believer.fit(self.levels[arms + batch], values)
                means, sds = believer.predict(self.levels, return_std=True)
                ratios = (means - means[arms + batch].max()) / sds
                gains = sds * (ratios * norm.cdf(ratios) + norm.pdf(ratios))
                gains[arms + batch] = -1
                batch.append(context.argmax(gains))
                values = np.r_[values, means[batch[-1]]]


def replay(instance, algorithm, noise_sd, seed):
    """The true yields of the best setting run, of the pick, and of the luckiest run; and seconds."""
    runs = []

    def sampler(arm, count, rng):
        outcomes = instance.means[arm] + noise_sd * rng.normal(size=count)
        runs.extend((outcome, instance.means[arm]) for outcome in outcomes)
        return outcomes

    start = time.process_time()
    pick = lb.run(instance, algorithm, rewards=sampler, rng=seed).recommended
    seconds = time.process_time() - start
    return max(true for _, true in runs), instance.means[pick], max(runs)[1], seconds


def rows(options):
    for name, table in tables(options.data):
        study = lb.from_table(table, "yield ~ .", goal="max")
        instance = study.replay()[0]
        methods = {
            "random": Random(),
            "scikit-learn": ScikitLearn(pd.get_dummies(study.settings).to_numpy(float)),
            "Hierarchical": lb.algorithms.Hierarchical(BUDGET, BATCH),
        }
        for method in options.methods if options.table in (None, name) else ():
            seeds = range(options.first_seed, options.first_seed + options.trials)
            found = np.array(
                [replay(instance, methods[method], options.noise_sd, s) for s in seeds]
            )
            means, errors = found.mean(axis=0), found.std(axis=0, ddof=1) / len(found) ** 0.5
            figures = [f"{means[at]:.2f} ± {errors[at]:.2f}" for at in range(3)]
            yield (
                name,
                method,
                *figures,
                f"{np.max(found[:, 0] - found[:, 1]):.2f}",
                f"{means[3]:.2f}",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["random", "scikit-learn", "Hierarchical"])
    parser.add_argument("--data", type=Path, required=True, help="the folder with both tables")
    parser.add_argument("--table", choices=["Buchwald-Hartwig", "Suzuki"], help="only this one")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--noise-sd", type=float, default=0.0, help="added to every run")
    warnings.simplefilter("ignore")  # the tables' lack of fit, and the rival's bounds
    headers = ["Table", "Method", "Best run", "Pick", "Luckiest", "Worst pick behind", "Seconds"]
    print(tabulate(rows(parser.parse_args()), headers, tablefmt="github", disable_numparse=True))

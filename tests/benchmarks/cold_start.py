"""Replay a cold start on whole tables: 50 runs in batches of 5. See docs/cold-start.md.

The rival needs the extra `linbai[benchmark]`.
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm, sem
from surfaces import SURFACES, random_table
from tabulate import tabulate

import linbai as lb

BUDGET, BATCH, OPENING = 50, 5, 10


def reaction_tables(data):
    rows = pd.read_csv(data / "buchwald_hartwig_data_table.csv")
    columns = ["base", "ligand", "aryl_halide", "additive", "yield"]
    yield "Buchwald-Hartwig", rows[columns].dropna(), "max"
    yield "Suzuki", pd.read_csv(data / "suzuki.csv").drop(columns="entry"), "max"


def olympus_tables(data):
    """Those with over 1,000 rows. The files have no header, and the outcome is last."""
    for name, goal in {"hplc": "max", "photo_pce10": "min", "photo_wf3": "min"}.items():
        rows = pd.read_csv(data / f"dataset_{name}" / "data.csv", header=None).add_prefix("x")
        yield name, rows.rename(columns={rows.columns[-1]: "yield"}), goal


def cases(options):
    """Each case's name, and a study and a seed for each trial."""
    seeds = range(options.first_seed, options.first_seed + options.trials)
    tables = [*reaction_tables(options.data)] if options.data else []
    tables += olympus_tables(options.olympus) if options.olympus else []
    for name, table, goal in tables:
        study = lb.from_table(table, "yield ~ .", goal=goal)
        yield name, [(study, seed) for seed in seeds]
    for surface in SURFACES if options.synthetic else ():
        drawn = [(random_table(surface, seed), seed) for seed in seeds]
        yield surface.__name__, [(lb.from_table(t, "yield ~ .", goal="max"), s) for t, s in drawn]


@dataclass(frozen=True)
class Random:
    """Different settings, and then the one with the best outcome."""

    def run(self, problem, context):
        seen = yield lb.Batch(context.rng.choice(problem.n_arms, BUDGET, replace=False), 1)
        context.recommend(int(seen.indices[seen.means.argmax()]))


@dataclass(frozen=True, eq=False)
class ScikitLearn:
    """Expected improvement on `coded` levels, with a Matérn kernel and noise fitted by likelihood.

    It opens with as many runs as Hierarchical does, and fills a batch by the kriging believer.
    """

    levels: np.ndarray

    def run(self, problem, context):
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        kernel = kernels.ConstantKernel(1, (0.1, 10)) * kernels.Matern(
            2, (0.1, 30), nu=2.5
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
    """The true rewards of the best setting run, the pick and the luckiest run; and seconds."""
    runs = []

    def sampler(arm, count, rng):
        outcomes = instance.means[arm] + noise_sd * rng.normal(size=count)
        runs.extend((outcome, instance.means[arm]) for outcome in outcomes)
        return outcomes

    start = time.process_time()
    pick = lb.run(instance, algorithm, rewards=sampler, rng=seed).recommended
    seconds = time.process_time() - start
    return max(true for _, true in runs), instance.means[pick], max(runs)[1], seconds


def coded(settings):
    """One-hot labels, and numbers from 0 to 1."""
    columns = pd.get_dummies(settings).to_numpy(float)
    return (columns - columns.min(axis=0)) / np.ptp(columns, axis=0)


METHODS = {
    "random": lambda study: Random(),
    "scikit-learn": lambda study: ScikitLearn(coded(study.settings)),
    "Hierarchical": lambda study: lb.algorithms.Hierarchical(BUDGET, BATCH),
}


def rows(options):
    truth = lru_cache(1)(lambda study: study.replay()[0])
    for name, trials in cases(options):
        for method in options.methods:
            found = np.array(
                [
                    (*replay(truth(study), METHODS[method](study), options.noise_sd, seed), top)
                    for study, seed in trials
                    for top in [truth(study).means.max()]
                ]
            )
            best, pick, luckiest, seconds, top = found.T
            sign = trials[0][0].sign
            figures = [sign * best, sign * pick, pick - luckiest, top - best]
            yield (
                name,
                method,
                *(f"{own.mean():.4g} ± {sem(own):.2g}" for own in figures),
                f"{np.max(best - pick):.2g}",
                f"{seconds.mean():.2f}",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--data", type=Path, help="the folder with both reaction tables")
    parser.add_argument("--olympus", type=Path, help="the package olymp's folder of datasets")
    parser.add_argument("--synthetic", action="store_true", help="a new surface for each trial")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=20_000)
    parser.add_argument("--noise-sd", type=float, default=0.0, help="added to every run")
    warnings.simplefilter("ignore")  # the tables' lack of fit, and the rival's bounds
    headers = ["Table", "Method", "Best run", "Pick", "Pick over luckiest", "Best run short by"]
    headers += ["Worst pick behind", "Seconds"]
    print(tabulate(rows(parser.parse_args()), headers, tablefmt="github", disable_numparse=True))

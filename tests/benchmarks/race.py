"""Our algorithms against all the others.

    python tests/benchmarks/race.py [targets budget confidence] [--data FOLDER]

Every budget is 4ρ*, rounded to two digits, so that none is chosen to suit a method. Designs use the
Newton engine.
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from tabulate import tabulate

import linbai as lb
from linbai import algorithms as alg
from linbai.support.text import number

SLOW = ("Peace", "LinearExploration", "GSE")  # on thousands of arms, they get fewer trials

simulate = partial(lb.simulate, rng=0, n_jobs=-1, solver="newton")


def instances(data):
    rng = np.random.default_rng(2026)
    cases = {
        "Soare": lb.instances.soare(10, 0.1),
        "Section 7": lb.instances.model_selection(9, 0.05),
        "Sparse θ": lb.instances.sphere(100, 25, rng=rng),
        "Dense θ": lb.instances.sphere(60, 12, intrinsic_dim=12, flat=True, rng=rng),
        "Independent": lb.instances.standard_basis(np.linspace(1, 0, 12)),
        "Transductive": lb.Instance(
            np.eye(10),
            rng.uniform(-1, 1, 10),
            targets=np.unique(rng.random((40, 10)) < 0.3, axis=0),
        ),
    }
    if data:
        warnings.simplefilter("ignore", lb.StudyWarning)
        cases["Rice"] = lb.from_table(
            data / "gomez.splitsplit.txt", "yield ~ gen + C(nitro) + management", goal="max"
        ).instance
        rows = pd.read_csv(data / "buchwald_hartwig_data_table.csv").dropna(subset="aryl_halide")
        cases["Buchwald-Hartwig"] = lb.from_table(
            rows, "yield ~ base + ligand + aryl_halide + additive", goal="max"
        ).instance
    return cases


def cell(instance, algorithm, trials, show, **options):
    print(time.strftime("%X"), algorithm, instance.problem, file=sys.stderr)
    try:
        results = simulate(instance, {"it": algorithm}, trials=trials, **options)
    except ValueError as refusal:
        if not isinstance(refusal, alg.BudgetTooSmallError) and "not arms" not in str(refusal):
            raise
        return "refuses"
    return show(lb.summarize(results).table.iloc[0])


def error(row):
    rate, low, high = 100 * (1 - row[["success", "success_high", "success_low"]])
    return f"{rate:.1f} ({low:.1f}–{high:.1f})"


def samples(row):
    wrong = round((1 - row.success) * row.trials)
    return (
        f"{number(row.mean_samples, 3)} ± {number(1.96 * row.samples_se, 2)}"
        + f", {wrong} wrong" * bool(wrong)
    )


def targets(_):
    def flat(select):
        runs = [
            simulate(
                lb.instances.sphere(100, 50, flat=True, rng=seed),
                {"it": alg.TrackBudget(2000, select_model=select)},
                trials=50,
                rng=seed,
            )
            for seed in range(20)
        ]
        return error(lb.summarize(xr.concat(runs, "trial")).table.iloc[0])

    rows = [
        (
            "TrackBudget(1010)",
            "Soare, d = 10, angle 0.1",
            cell(lb.instances.soare(10, 0.1), alg.TrackBudget(1010), 5000, error),
        ),
        (
            "TrackBudget(1000, select_model=True)",
            "Section 7, gap 1e-4",
            cell(
                lb.instances.model_selection(9, 1e-4),
                alg.TrackBudget(1000, select_model=True),
                1000,
                error,
            ),
        ),
        ("TrackBudget(2000, select_model=True)", "Flat sphere, 100 × 50", flat(True)),
        ("TrackBudget(2000)", "Flat sphere, 100 × 50", flat(False)),
        *(
            (
                repr(method),
                "Soare, d = 5, angle 0.01",
                cell(lb.instances.soare(5, 0.01), method, 500, samples),
            )
            for method in (alg.TrackConfidence(0.05), alg.RAGE(0.05, zeta=0.1))
        ),
    ]
    return rows, ["Method", "Instance", "Error in %, or mean pulls"]


def budget(data):
    methods = {
        "TrackBudget": alg.TrackBudget,
        "with select_model": partial(alg.TrackBudget, select_model=True),
        "Static uniform": partial(alg.Static, design="uniform"),
        "Static XY": alg.Static,
        **{
            kind.__name__: kind
            for kind in (
                alg.ODLinBAI,
                alg.Peace,
                alg.LinearExploration,
                alg.GSE,
                alg.BayesGap,
                alg.SequentialHalving,
                alg.SelectValidate,
            )
        },
    }
    columns = {}
    for name, instance in instances(data).items():
        size = int(float(f"{4 * lb.rho_star(instance, tol=1e-2).value:.2g}"))
        large = instance.arms.size > 10_000
        columns[f"{name}, T = {size:,}"] = [
            cell(instance, make(size), (10 if label in SLOW else 200) if large else 400, error)
            for label, make in methods.items()
        ]
    return zip(methods, *columns.values(), strict=True), ["Error in %", *columns]


def confidence(data):
    methods = {
        "TrackConfidence": alg.TrackConfidence(0.05),
        "RAGE, ζ = 0.1": alg.RAGE(0.05, zeta=0.1),
        "LinGapE": alg.LinGapE(0.05),
    }
    rows = [
        (
            name,
            *(
                cell(instance, method, 100 if instance.arms.size < 10_000 else 10, samples)
                for method in methods.values()
            ),
        )
        for name, instance in instances(data).items()
    ]
    return rows, ["Mean pulls", *methods]


if __name__ == "__main__":
    sections = {section.__name__: section for section in (targets, budget, confidence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument(
        "--data", type=Path, help="the folder with the rice and Buchwald-Hartwig tables"
    )
    options = parser.parse_args()
    for name in options.sections:
        print(tabulate(*sections[name](options.data), tablefmt="github"), end="\n\n", flush=True)

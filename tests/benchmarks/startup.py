"""Whole commands as fresh processes, beside another checkout and R. Run nothing beside it.

    python tests/benchmarks/startup.py --data FOLDER [--against CHECKOUT]

FOLDER holds gomez.splitsplit.txt. The sides take turns, and medians of wall time are reported.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from peers import has_r_package
from tabulate import tabulate

REPEATS = 7
FORMULA = "yield ~ gen + C(nitro) + management"
EMMEANS = """
suppressMessages(library(emmeans))
rice <- read.delim("rice.txt")
fit <- lm(yield ~ gen + factor(nitro) + management, rice)
print(summary(emmeans(fit, ~ gen + nitro + management)))
for (name in c("gen", "nitro", "management")) print(pairs(emmeans(fit, name)))
"""


def seconds(command, folder, checkout=None):
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def one_round(checkout, rice):
    """The seconds of each command, in a new experiment."""
    with TemporaryDirectory() as folder:
        shutil.copy(rice, Path(folder, "rice.txt"))

        def linbai(*arguments):
            return seconds([sys.executable, "-m", "linbai", *arguments], folder, checkout)

        table = "rice.txt", "--formula", FORMULA, "--maximize"
        times = {"analyze": linbai("analyze", *table)}
        linbai("start", "trial.jsonl", *table, "--budget", "180", "--seed", "1")
        times["next"] = linbai("next", "trial.jsonl", "-o", "sheet.csv")
        sheet = pd.read_csv(Path(folder, "sheet.csv"))
        yields = np.random.default_rng(0).normal(6, 0.7, len(sheet))
        sheet.assign(**{"yield": yields}).to_csv(Path(folder, "sheet.csv"), index=False)
        times["record"] = linbai("record", "trial.jsonl", "sheet.csv")
        times["status"] = linbai("status", "trial.jsonl")
        if checkout == HERE and has_r_package("emmeans"):
            times["emmeans"] = seconds(["Rscript", "-e", EMMEANS.replace("\n", ";")[1:]], folder)
        return times


HERE = Path(__file__).resolve().parents[2]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--against", type=Path, help="a checkout of another version")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    given = parser.parse_args()
    sides = {"ours": HERE} | ({"theirs": given.against.resolve()} if given.against else {})
    rice = given.data / "gomez.splitsplit.txt"
    # The first round only compiles the code and fills the disk's cache.
    rounds = [
        {name: one_round(checkout, rice) for name, checkout in sides.items()}
        for _ in range(1 + given.repeats)
    ][1:]
    table = pd.DataFrame(
        {name: pd.DataFrame(own[name] for own in rounds).median() for name in sides}
    )
    if given.against:
        table["ratio"] = table.ours / table.theirs
    print(tabulate(table, "keys", "github", floatfmt=".2f"))

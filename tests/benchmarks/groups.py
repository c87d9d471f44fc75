"""How often a stated 95% is wrong where runs come in groups, what sound data pay, and the speed.

    python tests/benchmarks/groups.py worlds [WORD ...] [--share 0.1]
    python tests/benchmarks/groups.py cost
    python tests/benchmarks/groups.py speed

Each word picks the worlds that have it in their names.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import grouped_worlds as grouped
from real_worlds import DATA, grid

import linbai as lb

SEED = 2027  # no constant was tuned on these draws
VARIANCES = (0, 0.1, 0.3, 1, 5)
SOUND = {
    "20 varieties at 6 sites": (grid(site=6, rep=4, gen=20), "y ~ gen", "site/rep"),
    "4 × 3 in 3 blocks": (grid(rep=3, a=4, b=3), "y ~ a + b", "rep"),
    "The rice layout": (grid(rep=3, a=5, b=3, c=3), "y ~ a + b + c", "rep"),
    "4 settings, twice on each of 4 days": (grid(day=4, twice=2, a=4), "y ~ a", "day"),
}
LME4 = """suppressMessages(library(lme4)); table <- read.csv("{path}")
cat(system.time(suppressMessages(lmer({formula}, table)))[["elapsed"]])"""


def worlds(words, share):
    print("| World | Trials |", " | ".join(map(str, VARIANCES)), "|")
    for name, (world, trials) in grouped.WORLDS.items():
        if words and not any(word in name for word in words):
            continue
        trials, rates = max(round(trials * share), 2), []
        for at, variance in enumerate(VARIANCES):
            wrong = islice(world(np.random.default_rng([SEED, at]), variance), trials)
            rates.append(f"{np.mean(list(wrong)):.1%}")
        print(f"| {name} | {trials:,} |", " | ".join(rates), "|", flush=True)


def cost(share):
    """Each ratio is the default's over that of misfit="none", where blocks only shift."""
    rng = np.random.default_rng(SEED)
    print("| Table | Given a term | Median width | Mean width | Median budget |")
    for name, (layout, formula, block) in SOUND.items():
        widths, budgets, found = [], [], []
        for trial in range(round(100 * share)):
            table = grouped.harvest(layout, {block.replace("/", ":"): 1}, rng)
            studies = [
                grouped.study_of(table, formula, block=block, misfit=own)
                for own in ("auto", "none")
            ]
            question = lb.questions.BeatsControl(0)
            rows = [grouped.quietly(lb.analyze, own, question=question).table for own in studies]
            widths.append(np.divide(*[(own.high - own.low).mean() for own in rows]))
            found.append(len(studies[0].variance_components) > 1)
            if trial % 4 == 0:
                plans = [
                    grouped.quietly(lb.plan, own, eps=0.5, rng=0, estimates=False)
                    for own in studies
                ]
                budgets.append(plans[0].guaranteed_budget / plans[1].guaranteed_budget)
        sizes = np.median(widths), np.mean(widths), np.median(budgets)
        print(f"| {name} | {np.mean(found):.0%} |", " | ".join(f"{s:.2f}" for s in sizes), "|")


def many_environments(rng):
    """200 entries, of which each of 100 environments has 70, twice."""
    parts = []
    for environment in range(100):
        entries = [f"g{at}" for at in rng.choice(200, 70, replace=False)]
        plots = {"env": f"e{environment}", "block": [f"b{at // 10}" for at in range(70)]}
        parts += [
            pd.DataFrame(plots | {"rep": rep, "gen": rng.permutation(entries)}) for rep in "AB"
        ]
    variances = {"env": 9, "env:rep": 1, "env:rep:block": 0.5, "gen:env": 0.4, "gen": 1}
    return grouped.harvest(pd.concat(parts, ignore_index=True), variances, rng)


def speed():
    """linbai's time is for the whole analysis, and lme4's for the fit alone."""
    tables = {"14,000 plots": many_environments(np.random.default_rng(SEED))}
    if (besag := DATA / "besag.met.txt").is_file():
        table = pd.read_csv(besag, sep="\t").rename(columns={"county": "env", "yield": "y"})
        tables = {"Besag and Higdon's 1,188 plots": table} | tables
    else:
        print("Besag and Higdon's trial is skipped: the table is not beside this checkout.")
    formula = "y ~ gen + (1|env) + (1|env:rep) + (1|env:rep:block) + (1|gen:env)"
    small = grouped.harvest(grid(a=2, r=3), {}, np.random.default_rng(0))
    grouped.misses(grouped.study_of(small, "y ~ a"))  # neither time counts its imports
    print("| Table | linbai | lme4 |")
    for name, table in tables.items():
        start = time.perf_counter()
        grouped.quietly(lb.analyze, grouped.study_of(table, formula))
        ours, theirs = time.perf_counter() - start, "skipped: Rscript is not installed"
        if shutil.which("Rscript"):
            with tempfile.TemporaryDirectory() as folder:
                table.to_csv(path := Path(folder, "table.csv"), index=False)
                script = LME4.format(path=path.as_posix(), formula=formula)
                run = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True)
                theirs = "skipped: lme4 failed" if run.returncode else f"{float(run.stdout):.2g} s"
        print(f"| {name} | {ours:.2g} s | {theirs} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["worlds", "cost", "speed"])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual trials")
    given = parser.parse_args()
    if given.part == "worlds":
        worlds(given.words, given.share)
    elif given.part == "cost":
        cost(given.share)
    else:
        speed()

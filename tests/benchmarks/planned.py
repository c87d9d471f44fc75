"""How often plans with limits, and tests for a win in groups, go wrong when they are run live.

python tests/benchmarks/planned.py [WORLD ...] [--pilots N]
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import special, stats

import linbai as lb
from linbai.questions import Improves

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from grouped_worlds import effects, harvest
from real_worlds import grid

SEED, TRIALS = 3112, 10  # for each pilot
SITES, FORMULA = {"site": 1, "site:gen": 0.5}, "y ~ gen + (1|site) + (1|site:gen)"
# The second is the one right answer. The first is just too far past the limit, the second is just
# safe, and the rest are just too far behind it.
YIELD, IMPURITY = np.array([9, 0, -0.501, -0.501]), np.array([2.501, 1.499, -9, -9])


def picks(study, plan, draw):
    for _ in range(TRIALS):
        with tempfile.TemporaryDirectory() as folder:
            experiment = lb.Experiment.create(f"{folder}/a.jsonl", study, plan, rng=0)
            while len(runs := experiment.ask()):
                results = draw(runs, runs.arm.to_numpy())
                experiment.tell(runs.index, results if study.required else results.y)
            yield experiment.recommendation


def within_limits(rng, table, formula, variances, **options):
    def draw(rows, arms):
        y, imp = (harvest(rows, variances, rng, own[arms]).y for own in (YIELD, IMPURITY))
        if "block" in rows and not variances:  # the limit is for their average
            shifts = effects(rows, "block", 9, rng)
            y, imp = y + shifts, imp + shifts - shifts.mean()
        return rows.assign(y=y, imp=imp)

    pilot = draw(table, np.arange(len(table)) % 4)
    study = lb.from_table(pilot, formula, goal="max", require="imp <= 2", require_eps=0.5)
    plan = lb.plan(study, eps=0.5, rng=0, **options)
    found = list(picks(study, plan, draw)) if plan.guaranteed_budget else plan.contenders[:1]
    return {"runs": plan.guaranteed_budget, "wrong": 1 - np.mean(np.equal(found, 1))}


def for_a_win(rng, table, variances, reading, *, lift=1.0, **options):
    def world(means):
        def draw(rows, arms):
            if "family" not in reading:
                return harvest(rows, variances, rng, np.array(means)[arms])
            links = special.logit(0.1 + np.array(means)[arms])
            links += sum(effects(rows, *own, rng) for own in variances.items())
            return rows.assign(y=rng.binomial(rows["trials"], special.expit(links)))

        return draw

    found = {}
    for name, means in [("false wins", [0, 0, 0]), ("power", [0, lift, -2 * lift])]:
        if not found or options.get("screen"):  # else the pilot's means play no part
            pilot = world(means)(table, np.arange(len(table)) % 3)
            study = lb.from_table(pilot, **{"formula": "y ~ gen"} | reading, goal="max")
            plan = lb.plan(study, question=Improves(0, lift), rng=0, **options)
        ends = list(picks(study, plan, world(means))) if plan.guaranteed_budget else [None]
        found[name] = np.mean([own == 1 if means[1] else own is not None for own in ends])
    return {"runs": plan.guaranteed_budget} | found


def repeated(**sizes):
    return grid(**sizes).drop(columns="twice")


PLAIN, AT_SITES = repeated(twice=6, gen=4), repeated(site=6, twice=2, gen=4)
THREE, NAMED = repeated(site=6, twice=2, gen=3), {"formula": FORMULA}
TOTALS = {"random": "site", "family": "binomial", "out_of": "trials"}
DEAR = {"group_costs": {"site": 10}}
WORLDS = {
    "blocks": lambda rng: within_limits(rng, PLAIN, "y ~ gen", {}, block_size=3),
    "blocks-looks": lambda rng: within_limits(rng, PLAIN, "y ~ gen", {}, block_size=3, looks=3),
    "screened": lambda rng: within_limits(rng, PLAIN, "y ~ gen", {}, screen=True),
    "groups": lambda rng: within_limits(rng, AT_SITES, FORMULA, SITES, **DEAR),
    "win": lambda rng: for_a_win(rng, THREE, SITES, NAMED, **DEAR),
    "win-few": lambda rng: for_a_win(rng, THREE, SITES, NAMED, lift=2.5, **DEAR),
    "win-looks": lambda rng: for_a_win(rng, THREE, SITES, NAMED, looks=3, **DEAR),
    "win-found": lambda rng: for_a_win(rng, THREE, SITES, {"block": "site"}),
    "win-totals": lambda rng: for_a_win(
        rng,
        grid(site=6, gen=3).assign(trials=1000),
        {"site": 0.05, "site:gen": 0.01},
        TOTALS,
        lift=0.02,
    ),
    "win-screened": lambda rng: for_a_win(rng, repeated(twice=12, gen=3), {}, {}, screen=True),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", lb.StudyWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(WORLDS))
    parser.add_argument("--pilots", type=int, default=30)
    options = parser.parse_args()
    for name in options.worlds:
        rng = np.random.default_rng(SEED)
        rows = [WORLDS[name](rng) for _ in range(options.pilots)]
        runs, *rates = ((key, [own[key] for own in rows]) for key in rows[0])
        shown = (f"{key} {np.mean(own):.1%} ± {stats.sem(own):.1%}" for key, own in rates)
        print(f"{name}: a median of {np.median(runs[1]):,.0f} runs, {', '.join(shown)}", flush=True)

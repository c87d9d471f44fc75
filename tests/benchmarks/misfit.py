"""How often a stated 95% is wrong where the formula or the noise is, and what sound data pay.

    python tests/benchmarks/misfit.py worlds [WORD ...] [--share 0.1] [--misfit none]
    python tests/benchmarks/misfit.py cost

Each word picks the worlds that have it in their names. The published tables' worlds are skipped
without those tables.
"""

import argparse
import sys
import time
import warnings
from itertools import islice
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import real_worlds as real

import linbai as lb

SEED = 2027  # no constant was tuned on these draws


def trials_of(world, trials, misfit):
    return np.array(list(islice(world(np.random.default_rng(SEED), misfit), trials)), dtype=float)


def worlds(words, share, misfit):
    print("| World | Trials | Wrong | Mean runs | Seconds a trial |")
    for name, (world, trials) in real.WORLDS.items():
        if words and not any(word in name for word in words):
            continue
        if name.startswith(("Buchwald", "Suzuki")) and not real.DATA.is_dir():
            print(f"| {name} | skipped: the table is not beside this checkout |")
            continue
        start, found = time.time(), trials_of(world, max(round(trials * share), 2), misfit)
        wrong, runs = found.mean(axis=0)
        seconds = (time.time() - start) / len(found)
        print(
            f"| {name} | {len(found):,} | {wrong:.1%} | {runs:,.0f} | {seconds:.2g} |", flush=True
        )
    if not words or any(word in "No events" for word in words):
        print(f"| No events, analysis | exact | {real.chance_of_a_false_best(misfit):.1%} |")


def cost(share):
    """Each ratio is the default's over that of misfit="none"."""
    rng, kinds = np.random.default_rng(SEED), ("auto", "none")
    print("| Table | Mean width | Median budget |")
    for name, (settings, formula, repeats) in real.SOUND_TABLES.items():
        widths, budgets, draw = [], [], real.gaussian(np.zeros(len(settings)))
        for trial in range(round(75 * share)):
            table = real.pilot_of(settings, draw, repeats, rng)
            studies = [real.study_of(table, formula, misfit) for misfit in kinds]
            found = [
                lb.analyze(study, question=lb.questions.BeatsControl(0)).table for study in studies
            ]
            widths.append([(own.high - own.low).mean() for own in found])
            if trial % 15 == 0:
                budgets.append(
                    [real.plan_of(study, 0, eps=0.3).guaranteed_budget for study in studies]
                )
        ratios = np.divide(*np.mean(widths, axis=0)), np.median(np.divide(*np.transpose(budgets)))
        print(f"| {name} | {ratios[0]:.2f} | {ratios[1]:.2f} |", flush=True)
    print("| Search | Mean runs | Wrong |")
    for name, world in real.SOUND_SEARCHES.items():
        (wrong, ours), (_, exact) = (
            trials_of(world, round(50 * share), kind).mean(axis=0) for kind in kinds
        )
        print(f"| {name} | {ours / exact:.2f} | {wrong:.1%} |", flush=True)
    print("| Plan, on sound data | Promise met at once | Mean runs over the plan's |")
    for name, (settings, formula, means) in real.SOUND_PLANS.items():
        study = real.study_of(settings, formula, "auto", noise_sd=1)
        plan = real.plan_of(study, 0, eps=0.5)
        runs = np.array(
            [
                real.live(study, plan, real.gaussian(means), rng)[1]
                for _ in range(round(150 * share))
            ]
        )
        runs = runs / plan.guaranteed_budget
        print(f"| {name} | {np.mean(runs == 1):.0%} | {runs.mean():.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["worlds", "cost"])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual trials")
    parser.add_argument("--misfit", default="auto")
    given = parser.parse_args()
    warnings.simplefilter("ignore", lb.StudyWarning)
    if given.part == "worlds":
        worlds(given.words, given.share, given.misfit)
    else:
        cost(given.share)

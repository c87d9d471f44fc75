"""False verdicts on growing tables, and false wins and power against a control.

python tests/benchmarks/decisions.py [growing wins looks] [--trials N]
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

import linbai as lb
from linbai.questions import Improves

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from growing import WORLDS, ever_wrong

SEED = 2712  # which played no part in development


def growing(trials):
    yield "A/A test, analysed on days 2 to 14", "Plain", "ongoing"
    for world in WORLDS:
        found = [ever_wrong(world, [SEED, at], range(2, 15)) for at in range(trials)]
        yield world, *(f"{own:.1%}" for own in np.mean(found, axis=0))


def _outcomes(plan, truth, trials):
    runs = [lb.run(truth, plan.algorithm, rng=SEED + at) for at in range(trials)]
    return [run.selected for run in runs], np.mean([run.samples for run in runs])


def wins(trials):
    yield "Plan", "Runs at most", "False wins", "Mean runs", "Power", "Mean runs"
    pilot = pd.DataFrame({"page": list("ABCD"), "orders": 600, "visitors": 20_000})
    rates = lb.from_table(pilot, "orders ~ page", goal="max", family="binomial", out_of="visitors")
    for name, subject, lift, looks in [
        ("2 pages, σ = 1", lb.Problem(np.eye(2)), 0.1, 1),
        ("2 pages, 5 looks", lb.Problem(np.eye(2)), 0.1, 5),
        ("4 pages, 5 looks", lb.Problem(np.eye(4)), 0.1, 5),
        ("4 pages at 3%, 5 looks", rates, 0.003, 5),
    ]:
        plan = lb.plan(subject, question=Improves(0, lift), looks=looks, rng=0)
        problem = getattr(subject, "problem", subject)
        means = np.full((2, problem.n_arms), 0.03)
        means[1, 1] += lift
        links = np.log(means / (1 - means)) if problem.family else means
        truths = (
            lb.Instance.from_problem(problem, np.linalg.solve(problem.arms, own)) for own in links
        )
        (none, tied), (one, lifted) = (_outcomes(plan, own, 10 * trials) for own in truths)
        false, power = np.mean(list(map(bool, none))), np.mean([1 in own for own in one])
        yield (
            name,
            plan.guaranteed_budget,
            f"{false:.1%}",
            round(tied),
            f"{power:.1%}",
            round(lifted),
        )


def looks(trials):
    yield "Gap, in ε", "Runs at most", "Mean runs", "Wrong"
    plan = lb.plan(lb.Problem(np.eye(2)), eps=0.1, looks=5, rng=0)
    for gap in (0, 1, 2, 4):
        answers, runs = _outcomes(plan, lb.Instance(np.eye(2), [0.1 * gap, 0]), 50 * trials)
        yield gap, plan.guaranteed_budget, round(runs), f"{np.mean(answers) if gap else 0:.1%}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", lb.StudyWarning)
    sections = {section.__name__: section for section in (growing, wins, looks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    for name in options.sections:
        headers, *rows = sections[name](options.trials)
        print(tabulate(rows, headers, tablefmt="github"), end="\n\n", flush=True)

"""Our algorithms against the best rival on each instance.

    python tests/benchmarks/race.py [hard budget decisions confidence] [--data FOLDER] [--only NAME]

Heats choose the rivals, and the figures come from a final on another seed. Every budget is 4ρ*,
rounded to two digits, so that none is chosen to suit a method. Designs use the Newton engine.
"""

import argparse
import math
import sys
import time
from functools import partial
from pathlib import Path

import xarray as xr
from race_instances import held_out, instances
from tabulate import tabulate

import linbai as lb
from linbai import algorithms as alg
from linbai.support.text import number

DELTA, HEATS, FINAL = 0.05, 1226, 2612  # the seeds played no part in development
CLOSE_ERROR, CLOSE_PULLS = 0.03, math.log(1.15)  # a runner-up this near joins the final
BUDGET_RIVALS = {
    "Static uniform": partial(alg.Static, design="uniform"),
    "Static XY": alg.Static,
    **{
        name: getattr(alg, name)
        for name in (
            *("ODLinBAI", "Peace", "LinearExploration", "GSE", "BayesGap"),
            *("SequentialHalving", "SelectValidate", "P1RAGE"),
        )
    },
}
SLOW = (alg.Peace, alg.LinearExploration, alg.GSE, alg.P1RAGE)  # on thousands of arms
SAMPLERS = {
    "GreedyGLR": alg.GreedyGLR,
    "LazyTrackAndStop": alg.LazyTrackAndStop,
    "FWS": alg.FWS,
    "LinGame": alg.LinGame,
    "LinGame, no bonus": partial(alg.LinGame, optimism=False),
}

simulate = partial(lb.simulate, solver="newton")


def is_large(instance):
    return instance.arms.size > 10_000


def measure(instance, algorithm, trials, seed=FINAL):
    """A row of the summary, or None if the method refuses the instance."""
    began = time.process_time()
    try:
        results = simulate(instance, {"it": algorithm}, trials=trials, rng=seed)
    except ValueError as refusal:
        if not isinstance(refusal, alg.BudgetTooSmallError) and "not arms" not in str(refusal):
            raise
        return None
    row, seconds = lb.summarize(results).table.iloc[0], time.process_time() - began
    figures = f"{trials} trials, error {error(row)}, {samples(row)} pulls, {seconds:.0f} s"
    print(instance.problem, algorithm, figures, file=sys.stderr, flush=True)
    return row


def best_rival(instance, rivals, heats, final, cost, show, close, byes=()):
    """The best of the finalists and ``byes``. ``heats`` and ``final`` give each one's trials."""
    rows = {name: measure(instance, it, heats(it), HEATS) for name, it in rivals.items()}
    ranked = sorted((name for name in rows if rows[name] is not None), key=lambda n: cost(rows[n]))
    finalists = [name for name in ranked[:2] if cost(rows[name]) <= cost(rows[ranked[0]]) + close]
    rows = {
        name: measure(instance, rivals[name], final(rivals[name])) for name in {*finalists, *byes}
    }
    name = min(sorted(rows), key=lambda name: cost(rows[name]))
    return f"{show(rows[name])} {name}"


def error(row):
    if row is None:
        return "refuses"
    rate, low, high = 100 * (1 - row[["success", "success_high", "success_low"]])
    return f"{rate:.1f} ({low:.1f}–{high:.1f})"


def samples(row):
    wrong = round((1 - row.success) * row.trials)
    mean = f"{number(row.mean_samples, 3)} ± {number(1.96 * row.samples_se, 2)}"
    return mean + f" [{wrong} wrong]" * bool(wrong)


def tail(row):
    return f"{number(row.median_samples, 3)}, {number(row.max_samples, 3)}"


def budget_for(instance):
    return int(float(f"{4 * lb.rho_star(instance, tol=1e-2).value:.2g}"))


def hard(_):
    yield "Instance", "Method", "Error in %, or mean pulls", "Median, longest"
    for name, instance, method, trials in [
        ("Soare", lb.instances.soare(10, 0.1), alg.TrackBudget(1010), 5000),
        (
            "Section 7, gap 1e-4",
            lb.instances.model_selection(9, 1e-4),
            alg.TrackBudget(1000, select_model=True),
            1000,
        ),
    ]:
        yield name, method, error(measure(instance, method, trials))
    for select in (True, False):
        method = alg.TrackBudget(2000, select_model=select)
        runs = [
            simulate(
                lb.instances.sphere(100, 50, flat=True, rng=seed), {"": method}, trials=25, rng=seed
            )
            for seed in range(FINAL, FINAL + 20)
        ]
        yield "Flat sphere", method, error(lb.summarize(xr.concat(runs, "trial")).table.iloc[0])
    for name, instance, method in [
        ("Soare, d = 5, angle 0.01", lb.instances.soare(5, 0.01), alg.TrackConfidence(DELTA)),
        ("Soare, d = 5, angle 0.01", lb.instances.soare(5, 0.01), alg.RAGE(DELTA, zeta=0.1)),
        (
            "One arm 0.02 up",
            lb.instances.standard_basis([0] * 4 + [0.02]),
            alg.TrackConfidence(0.2),
        ),
    ]:
        row = measure(instance, method, 500)
        yield name, method, samples(row), tail(row)


def budget(cases):
    yield "Error in %", "T", "TrackBudget", "with select_model", "Best rival"
    for name, instance in cases.items():
        size, large = budget_for(instance), is_large(instance)

        def trials(method, usual, slow, large=large):
            return slow if large and isinstance(method, SLOW) else usual // (4 if large else 1)

        rival = best_rival(
            instance,
            {label: make(size) for label, make in BUDGET_RIVALS.items()},
            partial(trials, usual=100, slow=6),
            partial(trials, usual=800, slow=200),
            lambda row: -row.success,
            error,
            CLOSE_ERROR,
            ["Peace"] if large else [],  # so short a heat could miss the strongest of the slow ones
        )
        ours = [alg.TrackBudget(size, select_model=select) for select in (False, True)]
        yield name, size, *(error(measure(instance, it, trials(it, 800, 0))) for it in ours), rival


def decisions(cases):
    yield "Error in %", "TrackBudget, batch_size=1", "BayesGap"
    for name, instance in cases.items():
        size = budget_for(instance)
        if (theirs := measure(instance, alg.BayesGap(size), 1000)) is not None:
            ours = measure(instance, alg.TrackBudget(size, batch_size=1), 300)
            yield name, error(ours), error(theirs)


def confidence(cases):
    yield (
        "Mean pulls",
        "Bound",
        "TrackConfidence",
        "Median, longest",
        "Best proved",
        "Best unproved",
    )
    for name, instance in cases.items():
        large, rivals = is_large(instance), []
        heats, final = (3, 40) if large else (16, 200)
        for threshold in ("proved", "usual"):
            entrants = {
                label: make(DELTA, threshold=threshold, opening="basis" if large else "every-arm")
                for label, make in SAMPLERS.items()
            }
            if threshold == "proved":
                entrants |= {"RAGE": alg.RAGE(DELTA, zeta=0.1), "LinGapE": alg.LinGapE(DELTA)}
            rivals.append(
                best_rival(
                    instance,
                    entrants,
                    lambda _, trials=heats: trials,
                    lambda _, trials=final // 2: trials,
                    lambda row: math.log(row.mean_samples),
                    samples,
                    CLOSE_PULLS,
                )
            )
        ours = measure(instance, alg.TrackConfidence(DELTA), final * (1 if large else 3))
        divergence = (1 - 2 * DELTA) * math.log((1 - DELTA) / DELTA)
        bound = number(2 * lb.rho_star(instance, tol=1e-3).value * divergence, 3)
        yield name, bound, samples(ours), tail(ours), *rivals


if __name__ == "__main__":
    sections = {section.__name__: section for section in (hard, budget, decisions, confidence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--data", type=Path, help="the folder with the three real tables")
    parser.add_argument("--only", action="append", metavar="NAME", help="an instance to race on")
    options = parser.parse_args()
    cases = instances(options.data) | held_out(options.data)
    cases = {name: cases[name] for name in options.only or cases}
    for name in options.sections:
        headers, *rows = sections[name](cases)
        print(tabulate(rows, headers, tablefmt="github"), end="\n\n", flush=True)

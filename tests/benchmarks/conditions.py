"""How often each guarantee fails on a least favourable truth, and when its assumptions do.

python tests/benchmarks/conditions.py [noise] [rates] [cost] [--data FOLDER]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from tabulate import tabulate

import linbai as lb
from linbai.algorithms import TrackConfidence

SUPPORT = str(Path(__file__).parents[1] / "support")
DELTA, EPS, SEED = 0.05, 0.5, 2026
TRIALS, PILOTS = 2000, 100
MEANS, UNEQUAL = np.array([1.0001 * EPS, 0, 0]), np.array([1.0, 1, 3])
DRIFT = 0.02  # noise sds per run
QUESTION = lb.questions.Best(EPS)


def planned(problem, **options):
    plan = lb.plan(problem, eps=EPS, confidence=1 - DELTA, rng=SEED, estimates=False, **options)
    return problem, plan.algorithm


def tracked(problem, **options):
    return problem, TrackConfidence(DELTA, eps=EPS, **options)


def piloted(rng, noise, sds, by_group):
    """From six runs of each setting."""
    variances = (sds * noise(rng, (6, 3))).var(axis=0, ddof=1)
    if by_group:
        return lb.Problem(np.eye(3), noise_sd=variances**0.5, noise_df=[5] * 3)
    return lb.Problem(np.eye(3), noise_sd=variances.mean() ** 0.5, noise_df=15)


KNOWN, UNKNOWN = lb.Problem(np.eye(3)), lb.Problem(np.eye(3), noise_sd=None)
# Each has the true sds, whether it needs a pilot and of which kind, and what it runs.
GUARANTEES = {
    "plan": (1.0, None, lambda _: planned(KNOWN)),
    "plan, sd from a pilot": (1.0, "pooled", planned),
    "plan, one sd per arm": (UNEQUAL, None, lambda _: planned(KNOWN.with_noise_sd(UNEQUAL))),
    "plan, noise_by": (UNEQUAL, "by group", planned),
    "plan, 6 looks": (1.0, None, lambda _: planned(KNOWN, looks=6)),
    "plan, blocks of 2": (1.0, None, lambda _: planned(KNOWN, block_size=2)),
    "TrackConfidence": (1.0, None, lambda _: tracked(KNOWN)),
    "TrackConfidence, learnt": (1.0, None, lambda _: tracked(UNKNOWN)),
    "TrackConfidence, noise_by": (UNEQUAL, "by group", tracked),
    "TrackConfidence, plates of 12": (
        1.0,
        None,
        lambda _: tracked(KNOWN, batch_size=12, batch_effects=True),
    ),
}


def noise_row(name):
    sys.path.append(SUPPORT)
    from worlds import error_rate, gaussian, heavy_tailed

    (sds, pilot, make), rng, rates = GUARANTEES[name], np.random.default_rng(SEED), []
    repeats = PILOTS if pilot else 1
    for noise, drift in [(gaussian, 0), (heavy_tailed, 0), (gaussian, DRIFT)]:
        world, errors = {"sds": sds, "noise": noise, "drift": drift}, []
        for _ in range(repeats):
            problem, algorithm = make(pilot and piloted(rng, noise, sds, pilot == "by group"))
            errors.append(
                error_rate(problem, algorithm, MEANS, TRIALS // repeats, rng, QUESTION, **world)
            )
        rates.append(f"{np.mean(errors):.1%}")
    return name, *rates


def rates_row(layout, family):
    sys.path.append(SUPPORT)
    from rate_cases import RATE, analysis_misses, plan_errors, truth_of

    cells = []
    for events in (300, 10, 1):
        runs = round(events / RATE)
        missed = analysis_misses(layout, family, runs, 1 - DELTA, TRIALS // 2, SEED)
        errors = plan_errors(layout, family, runs, 1 - DELTA, 40, 50, SEED)
        cells.append(f"{missed:.1%} / {errors.mean():.1%}")
    racer = {"": TrackConfidence(DELTA, eps=RATE / 2)}
    results = lb.simulate(
        truth_of(layout, family), racer, trials=TRIALS // 4, rng=SEED, solver="newton"
    )
    return f"{layout}, {family}", *cells, f"{1 - float(results.correct.mean()):.1%}"


def costs(data):
    """What learning the noise and stopping early cost."""
    cases = [("Soare, d = 10", lb.instances.soare(10, 0.1), 0.0)]
    if data:
        formula = "yield ~ gen + C(nitro) + management"
        rice = lb.from_table(data / "gomez.splitsplit.txt", formula, goal="max").instance
        rice = lb.Instance.from_problem(rice.problem.with_noise_sd(rice.noise_sd), rice.theta)
        cases += [("Rice", rice, 0.0), ("Rice", rice, EPS)]
        for looks in (1, 3, 6):
            plan = lb.plan(rice, eps=EPS, looks=looks, rng=SEED, estimates=False)
            tied = lb.Instance.from_problem(rice.problem, 0 * rice.theta)
            level = lb.simulate(tied, {"": plan.algorithm}, trials=TRIALS, rng=SEED).samples.mean()
            print(
                f"Rice, {looks} looks: {plan.guaranteed_budget} at most, {plan.expected_runs:.0f} "
                f"fitted, {level:.0f} tied"
            )
    for name, instance, eps in cases:
        racers = {str(on): TrackConfidence(DELTA, eps=eps, learn_noise=on) for on in (False, True)}
        results = lb.simulate(instance, racers, trials=1000, rng=SEED, n_jobs=-1, solver="newton")
        known, learnt = results.samples.mean("trial").values
        print(
            f"{name}, eps = {eps}: {known:.0f} known, {learnt:.0f} learnt, {learnt / known:.2f} "
            "times"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["noise", "rates", "cost"])
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    if "cost" in given.parts:
        costs(given.data)
    if "noise" in given.parts:
        rows = Parallel(-1)(map(delayed(noise_row), GUARANTEES))
        print(
            tabulate(rows, ["", "Gaussian", "Heavy tails", "Drift"], tablefmt="github"), flush=True
        )
    if "rates" in given.parts:
        sys.path.append(SUPPORT)
        from rate_cases import LAYOUTS

        cases = [(layout, "binomial") for layout in LAYOUTS] + [("two settings", "poisson")]
        rows = Parallel(-1)(delayed(rates_row)(*case) for case in cases)
        headers = ["Analysis / plan", "300 events", "10", "1", "TrackConfidence"]
        print(tabulate(rows, headers, tablefmt="github"))

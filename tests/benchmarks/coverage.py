"""How often analyses and screened plans are wrong, and what looking at a pilot first costs.

python tests/benchmarks/coverage.py [TRIALS]
"""

import sys
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import norm
from tabulate import tabulate

SUPPORT = str(Path(__file__).parents[1] / "support")
DELTA = 0.05


def analysis_row(layout, trials):
    sys.path.append(SUPPORT)
    from coverage_cases import QUESTIONS, misses

    rates = (
        misses(layout, question, trials, seed=2026) / trials for question in QUESTIONS.values()
    )
    return layout, *(f"{rate:.1%}" for rate in rates)


def screening_row(per_arm, pilots):
    sys.path.append(SUPPORT)
    from screening_cases import screened_misses

    chances = screened_misses([0.2001, 0, 0], per_arm, 0.2, 1 - DELTA, pilots, seed=2026)
    return 3 * (per_arm - 1), f"{chances.mean():.1%} ± {100 * chances.std() / pilots**0.5:.1f}"


def choosing_the_budget():
    """Two settings, whose gap is just over the eps that their pilot alone guarantees.

    The user stops there or adds some runs, whichever is worse for the lead that the pilot shows.
    The pilot gives that lead a variance of 1.
    """
    gap, leads = norm.isf(DELTA), np.linspace(-9, 12, 42_001)
    chances = norm.pdf(leads - gap) * (leads[1] - leads[0])
    return max(
        chances @ np.maximum(leads < 0, norm.cdf(-(leads + added * gap) / added**0.5))
        for added in np.geomspace(0.01, 10, 200)  # as a multiple of the pilot
    )


def choosing_to_screen():
    """Two settings just over eps apart, and a pilot too small to tell them apart.

    Screening is cheaper only when it leaves one, which is then the wrong one half of the time.
    """
    return DELTA / 2 + (1 - DELTA) * DELTA


if __name__ == "__main__":
    sys.path.append(SUPPORT)
    from coverage_cases import LAYOUTS, QUESTIONS

    trials = int(sys.argv[1]) if sys.argv[1:] else 10_000
    print(f"Choosing the budget after a look: {choosing_the_budget():.2%}")
    print(f"Choosing to screen after a look: {choosing_to_screen():.2%}")
    rows = Parallel(-1)(delayed(analysis_row)(layout, trials) for layout in LAYOUTS)
    print(tabulate(rows, ["Layout", *QUESTIONS], tablefmt="github"), flush=True)
    rows = Parallel(-1)(delayed(screening_row)(per_arm, trials // 20) for per_arm in (2, 10))
    print(tabulate(rows, ["Degrees of freedom", "A screened plan errs"], tablefmt="github"))

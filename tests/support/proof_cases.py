"""Small results of every kind that can be proved. Run as a script, it saves those that are missing.

A saved proof is never made again: it shows that what was once accepted still is.
"""

from fractions import Fraction as F
from pathlib import Path

import numpy as np

import linbai as lb
from linbai.questions import BeatsControl, Best, Threshold, Top

FOLDER = Path(__file__).parent.parent / "proofs"

ARMS = [[1, 0], [F(1, 3), 1], [-1, 0.5]]
TARGETS = [[1, 1], [0, 1], [2, -1]]
TRUTH = lb.Instance(ARMS, [1, F(1, 5)], targets=TARGETS, noise_sd=[1, 2, F(3, 2)])
BENT = lb.Instance.from_means([[1, -1], [1, 0], [1, 2]], [0, 1, F(5, 4)])
LIMITS = {"costs": [1, 2, 1], "caps": [0.5, np.inf, 0.4], "constraints": ([[1, -1, 0]], [0.05])}

KINDS = {
    **{
        name: lambda name=name: lb.optimal_design(ARMS, name, made=[1, 0, 0], **LIMITS).for_budget(
            9
        )
        for name in ("D", "A", "E", "I", "G", "XY")
    },
    "made_rows": lambda: lb.optimal_design(ARMS, "I", targets=TARGETS, made=[[1, 1]]),
    "rank": lambda: lb.g_design(ARMS),
    "minimax": lambda: lb.minimax_design(ARMS, TARGETS),
    "rho_star": lambda: lb.rho_star(TRUTH, eps=F(7, 10)),
    "iota_star": lambda: lb.iota_star(TRUTH),
    "iota_xy": lambda: lb.iota_xy(TRUTH, subset=[0, 2]),
    "rho_tilde": lambda: lb.rho_tilde(BENT, eps=0.5),
    "misspecification": lambda: lb.misspecification(BENT),
    "best_within_eps": lambda: lb.characteristic_time(TRUTH, Best(1)),
    "top": lambda: lb.characteristic_time(TRUTH, Top(2)),
    "threshold": lambda: lb.characteristic_time(TRUTH, Threshold(F(1, 3), 0.25)),
    "control": lambda: lb.characteristic_time(TRUTH, BeatsControl(0)),
}

PAIR = lb.instances.standard_basis([1, 0])
SECTION_7 = lb.instances.model_selection(9, F(1, 10))
FAR = lb.Instance.from_means(
    [[F(1, 100)]], [F(1, 100)], targets=[[1], [0]], target_means=[1, F(1, 1000)]
)
LARGE_GAPS = lb.Instance([[1], [F(4, 5)], [0]], [5])
DIPS = lb.Instance.from_means([[1, 0], [F(99, 100), 1], [0, 0]], [1, F(99, 100), F(1, 1000)])

ERRATA = {
    "eq16_time": lambda: lb.characteristic_time(PAIR),
    "eq16_rho": lambda: lb.rho_star(PAIR),
    # Caps that allow only equal weights make the optimum that design's value.
    "prop2_uniform": lambda: lb.optimal_design(
        SECTION_7.arms,
        "G",
        targets=[[*(F(j == 8) - F(j == i) for j in range(10))] for i in range(8)]
        + [[0] * 8 + [F(1, 10), -1]],
        caps=F(1, 10),
    ),
    "prop2_pairs": lambda: lb.iota_xy(SECTION_7, 9),
    "prop2_iota": lambda: lb.iota_star(SECTION_7, 9),
    "prop5_misfit": lambda: lb.misspecification(FAR),
    "prop5_pairs": lambda: lb.iota_xy(FAR),
    "lemma4_pairs": lambda: lb.iota_xy(LARGE_GAPS),
    "lemma4_rho": lambda: lb.rho_star(LARGE_GAPS),
    **{f"gamma_misfit_{d}": lambda d=d: lb.misspecification(DIPS, d) for d in (1, 2)},
    **{f"gamma_pairs_{d}": lambda d=d: lb.iota_xy(DIPS, d) for d in (1, 2)},
    **{f"gamma_close_pair_{d}": lambda d=d: lb.iota_xy(DIPS, d, subset=[0, 1]) for d in (1, 2)},
}

if __name__ == "__main__":
    for folder, cases in (("format-1", KINDS), ("errata", ERRATA)):
        for name, solve in cases.items():
            if not (path := FOLDER / folder / f"{name}.json").exists():
                solve().prove().save(path)

"""How often a study warns when its model holds.

python tests/benchmarks/false_alarms.py [TABLES]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import binomtest
from tabulate import tabulate

import linbai as lb


def rate(layout, count):
    sys.path.append(str(Path(__file__).parents[1] / "support"))
    from sound_tables import sound_table

    warnings.simplefilter("ignore", lb.StudyWarning)
    rng = np.random.default_rng(2026)
    tables = (sound_table(layout, rng) for _ in range(count))
    warned = sum(
        bool(lb.from_table(table, formula, goal="max", **options).warnings)
        for table, formula, options in tables
    )
    low, high = binomtest(warned, count).proportion_ci()
    return layout, f"{warned / count:.1%} ({100 * low:.1f}–{100 * high:.1f})"


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "support"))
    from sound_tables import LAYOUTS

    count = int(sys.argv[1]) if sys.argv[1:] else 200
    rows = Parallel(-1)(delayed(rate)(layout, count) for layout in LAYOUTS)
    print(tabulate(rows, ["Layout", "Tables with a warning"], tablefmt="github"))

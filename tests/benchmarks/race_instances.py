"""The instances of docs/comparison.md."""

import warnings

import numpy as np
import pandas as pd

import linbai as lb


def instances(data):
    rng = np.random.default_rng(2026)
    cases = {
        "Soare": lb.instances.soare(10, 0.1),
        "Section 7": lb.instances.model_selection(9, 0.05),
        "Sparse θ": lb.instances.sphere(100, 25, rng=rng),
        "Dense θ": lb.instances.sphere(60, 12, intrinsic_dim=12, flat=True, rng=rng),
        "Independent": lb.instances.standard_basis(np.linspace(1, 0, 12)),
        "Transductive": lb.Instance(
            np.eye(10),
            rng.uniform(-1, 1, 10),
            targets=np.unique(rng.random((40, 10)) < 0.3, axis=0),
        ),
    }
    if data:
        warnings.simplefilter("ignore", lb.StudyWarning)
        cases["Rice"] = lb.from_table(
            data / "gomez.splitsplit.txt", "yield ~ gen + C(nitro) + management", goal="max"
        ).instance
        rows = pd.read_csv(data / "buchwald_hartwig_data_table.csv").dropna(subset="aryl_halide")
        cases["Buchwald-Hartwig"] = lb.from_table(
            rows, "yield ~ base + ligand + aryl_halide + additive", goal="max"
        ).instance
    return cases


def held_out(data):
    """These played no part in choosing any rule or constant."""
    rng = np.random.default_rng(1226)
    cells = pd.MultiIndex.from_product([range(5), range(4), range(3)]).to_frame(index=False)
    factorial = pd.get_dummies(cells.astype(str), drop_first=True).assign(one=1).to_numpy(float)
    doses = np.linspace(-1, 1, 9)
    cases = {
        "Factorial": lb.Instance(factorial, rng.normal(0, 0.5, factorial.shape[1])),
        "Dose curve": lb.Instance(np.vander(doses, 4, increasing=True), [0, 1, -2, 0.5]),
    }
    if data:
        warnings.simplefilter("ignore", lb.StudyWarning)
        rows = pd.read_csv(data / "suzuki.csv").drop(columns="entry")
        cases["Suzuki"] = lb.from_table(rows, "yield ~ .", goal="max").instance
    return cases

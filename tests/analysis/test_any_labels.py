"""A result does not depend on the labels' names, or on the order of rows."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

import linbai as lb

pytestmark = [pytest.mark.filterwarnings("ignore::linbai.StudyWarning"), pytest.mark.slow]

FORMULAS = ["y ~ a + b", "y ~ a * b", "y ~ a + b + a:x + x", "y ~ 0 + a + b"]


def twins(seed):
    """An unbalanced table, a copy with other names in another order, and the way back."""
    rng = np.random.default_rng(seed)
    rows = itertools.product("ABCD", "uvw", [0, 1], ["r1", "r2"])
    table = pd.DataFrame(rows, columns=["a", "b", "x", "rep"]).sample(44, random_state=seed)
    table["y"] = rng.normal(size=44) + table.a.map(
        dict(zip("ABCD", rng.normal(size=4), strict=True))
    )
    table["k"] = rng.binomial(200, 1 / (1 + np.exp(2 - table.y / 4)))
    names = {
        name: dict(zip(levels, rng.permutation(["p", "Z", "q9", "q10"]).tolist(), strict=False))
        for name, levels in [("a", "ABCD"), ("b", "uvw"), ("rep", ["r1", "r2"])]
    }
    back = {name: {new: old for old, new in own.items()} for name, own in names.items()}
    table = table.assign(n=200)
    return table, table.replace(names).sample(frac=1, random_state=seed + 1), back


def aligned(frame, back=None):
    keys = [name for name in ("a", "b", "x") if name in frame]
    frame = frame.astype(dict.fromkeys(keys, str))
    frame = frame.replace({name: own for name, own in (back or {}).items() if name in keys})
    return frame.set_index(keys).sort_index()


@pytest.mark.parametrize("seed", range(8))
def test_analyses_and_plans(seed):
    table, twin, back = twins(seed)
    formula, eps = FORMULAS[seed % 4], 0.5
    options = [{"block": "rep"}, {"by": "a"}, {"family": "binomial", "out_of": "n", "by": "b"}]
    if "family" in (options := options[seed % 3]):
        formula, eps = formula.replace("y", "k"), 0.02
    studies = [lb.from_table(own, formula, goal="max", **options) for own in (table, twin)]
    first, second = (
        aligned(lb.analyze(studies[0]).table),
        aligned(lb.analyze(studies[1]).table, back),
    )
    for name in ("estimate", "standard_error", "difference"):
        assert second[name].to_numpy() == pytest.approx(first[name].to_numpy(), rel=1e-5, abs=1e-9)
    # Critical values and budgets are simulated, so they agree to that error.
    assert second.low.to_numpy() == pytest.approx(first.low.to_numpy(), rel=0.03)
    plans = [lb.plan(own, eps=eps, block_size="none", rng=0, estimates=False) for own in studies]
    assert plans[1].guaranteed_budget == pytest.approx(plans[0].guaranteed_budget, rel=0.05)


@pytest.mark.parametrize("criterion", ["A", "E", "D", "I", "G", "XY"])
@pytest.mark.parametrize("seed", range(3))
def test_designs(cli, criterion, seed):
    table, twin, _ = twins(seed)
    values = []
    for own in (table, twin):
        own.groupby(["a", "b"], sort=False).filter(lambda cell: cell.y.idxmax() % 5 > 0).to_csv(
            "t.csv"
        )
        flags = ["--formula", FORMULAS[2 * (seed % 2)], "--maximize", "--criterion", criterion]
        values.append(json.loads(cli("design", "t.csv", *flags, "--json").out)["value"])
    assert values[1] == pytest.approx(values[0], rel=1e-5)

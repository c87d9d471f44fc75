"""The value recomputed from the table, and the bound against the solver on a dense grid."""

from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from flint import fmpq, fmpq_mat
from scipy.optimize import minimize

import linbai as lb
from linbai.exact.columns import Columns
from linbai.exact.expansion import Expansion
from linbai.exact.factors import Factor, read_factors
from linbai.exact.region import Region, read_rules
from linbai.exact.space import Space
from linbai.formulas.curves import span_of
from linbai.formulas.formula import Formula

pytestmark = pytest.mark.usefixtures("brief")

UNIT = lb.Between(-1, 1)
RANGES = {"x": lb.Between(1, 9), "y": lb.Between(2, 3)}
GRID = pd.DataFrame(product(np.linspace(1, 9, 81), np.linspace(2, 3, 21)), columns=["x", "y"])
SMOOTH = {
    "~ x * y + I(x^2) + I(y^2)": lambda x, y: [x, y, x * y, x**2, y**2],
    "~ log(x) * y + x": lambda x, y: [np.log(x), y, x, y * np.log(x)],
    "~ I(x / y) + sqrt(x) + exp(y)": lambda x, y: [x / y, x**0.5, np.exp(y)],
    "~ sin(x) + cos(x) + I((x - y)^2)": lambda x, y: [np.sin(x), np.cos(x), (x - y) ** 2],
}


def matrix(formula, table):
    return np.column_stack([np.ones(len(table)), *SMOOTH[formula](table.x, table.y)])


def value_of(rows, criterion):
    inverse = np.linalg.inv(rows.T @ rows / len(rows))
    return np.trace(inverse) if criterion == "A" else np.linalg.det(inverse) ** (1 / len(inverse))


@pytest.mark.parametrize("formula", SMOOTH)
@pytest.mark.parametrize(("criterion", "forbid"), [("D", "x>6, y>2.5"), ("A", None)])
def test_the_bound_is_just_below_the_best_weights_on_a_grid(formula, criterion, forbid):
    design = lb.exact_design(RANGES, formula, 9, criterion=criterion, forbid=forbid, rng=0)
    assert design.value == pytest.approx(value_of(matrix(formula, design.table), criterion))
    allowed = GRID[~((GRID.x > 6) & (GRID.y > 2.5))] if forbid else GRID
    best = lb.optimal_design(matrix(formula, allowed), criterion, solver="newton").value
    assert design.is_certified
    assert 0.995 * best < design.lower_bound <= best
    assert design.efficiency == pytest.approx(design.lower_bound / design.value)


@pytest.mark.parametrize("formula", SMOOTH)
@pytest.mark.parametrize("forbid", [None, "x>=6, y<2.5"])
def test_a_peak_holds_between_the_points_of_a_coarse_grid(formula, forbid):
    """With nine points to a range, a bound from the points alone is too low for some of these."""
    coarse = [Factor(name, np.linspace(own.low, own.high, 9)) for name, own in RANGES.items()]
    rules, factors = read_rules(forbid, coarse)
    fine = Columns.of(Formula(formula), factors)
    columns = Columns(fine.model, fine.products, factors, np.zeros(2))
    space = Space.of(Region(factors, rules), columns, has_interior=False)
    allowed = GRID[~((GRID.x >= 6) & (GRID.y < 2.5))] if forbid else GRID
    rows = Formula(formula).features(allowed, allowed).matrix @ space.white
    expansion = Expansion.of(space)
    for aim in np.random.default_rng(0).choice(len(rows), 40):
        root = rows[[aim]]  # whose score tends to peak near that setting
        assert expansion.peak(root) >= ((rows @ root.T) ** 2).max() * (1 - 1e-12)


def test_a_peak_holds_where_the_grids_are_thinned():
    names = list("abcde")
    model = Formula("~ " + " + ".join(f"poly({name}, 2, raw=TRUE)" for name in names))
    columns = Columns.of(model, read_factors(dict.fromkeys(names, UNIT), model))
    space = Space.of(Region(columns.factors, []), columns, has_interior=False)
    # The score is (10 − Σ(x − 0.31)²)², whose peak of 100 is on no coarse grid.
    coefficients = np.r_[10 - 5 * 0.31**2, [0.62, -1] * 5]
    assert 100 <= Expansion.of(space).peak(np.linalg.solve(space.white, coefficients)[None]) < 102


@pytest.mark.parametrize(
    "code",
    [
        "x**3 - 2 * x",
        "1 / (x + 2)",
        "sqrt(x + 1)",
        "log(x**2 + 0.1, 2)",
        "2**x * sin(3 * x)",
        "abs(x - 0.1)",
        "exp(-x * x)",
        "(x - 2)**-2",
    ],
)
def test_a_curve_keeps_to_its_chords(code):
    grid, dense = np.linspace(-1, 1, 9), np.linspace(-1, 1, 801)
    (curve,), (truth,) = (span_of(f"I({code})", {"x": own})["x"] for own in (grid, dense))
    values = truth.values + curve.values[0] - truth.values[0]
    misses = np.abs(values - np.interp(dense, grid, curve.values))[:-1].reshape(8, -1).max(axis=1)
    assert (misses <= curve.errors(grid) + 1e-12).all()
    assert curve.errors(grid).max() < 20 * misses.max()


def test_a_quadratic_in_ten_ranges_has_kiefers_bound():
    """By symmetry the best weights have E x² = E x⁴ = u and E x²y² = v."""
    names, count = list("abcdefghij"), 10

    def loss(moments):
        u, v = moments
        sizes = np.maximum([u, v, u - v, u + (count - 1) * v - count * u * u], 1e-300)
        return -np.log(sizes) @ [count, count * (count - 1) / 2, count - 1, 1] / 66

    best = np.exp(minimize(loss, [0.8, 0.7], method="Nelder-Mead", tol=1e-12).fun)
    formula = "~ .^2 + " + " + ".join(f"I({name}^2)" for name in names)
    design = lb.exact_design(dict.fromkeys(names, UNIT), formula, 70, rng=0)
    assert design.is_certified
    assert 0.9999 * best < design.lower_bound <= best


def test_a_rule_among_too_many_settings_to_list():
    """The other factors are independent of the two, whose three cells get a third each."""
    factors = {f"x{at}": [-1, 1] for at in range(24)}
    design = lb.exact_design(factors, "~ .", 30, forbid="x0=1, x1=1", rng=0)
    best = (16 / 27) ** (-1 / 25)
    assert 0.999 * best < design.lower_bound <= best
    assert not (design.table.x0 + design.table.x1 == 2).any()


@pytest.mark.parametrize(
    ("formula", "forbid"),
    [
        ("~ ns(x, 3) + y", None),
        ("~ log(x + y) + x", None),
        ("~ x + y", lambda s: s.x + 8 * s.y > 25),
    ],
)
def test_what_is_not_proved_is_not_called_certified(formula, forbid):
    design = lb.exact_design(RANGES, formula, 6, forbid=forbid, rng=0)
    assert not design.is_certified
    assert design.lower_bound < 0.9 * design.value * design.efficiency
    assert "not certified" in " ".join(str(design).split())


def test_i_averages_over_the_allowed_part_of_a_box():
    factors = {"x": lb.Between(0, 2), "y": lb.Between(0, 1), "g": ["a", "b"]}
    formula = "~ g + x * y + I(x^2)"
    design = lb.exact_design(factors, formula, 8, criterion="I", forbid="g=b, x>0.5", rng=0)
    powers = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1], [0, 2, 0]])
    g, x, y = (powers[:, None] + powers).T
    moments = ((g == 0) * 2.0 ** (x + 1) + 0.5 ** (x + 1)) / (x + 1) / (y + 1) / 2.5
    settings = np.c_[design.table.g == "b", design.table.x, design.table.y].astype(float)
    rows = (settings[:, None] ** powers).prod(axis=2)
    assert design.value == pytest.approx(8 * np.trace(np.linalg.solve(rows.T @ rows, moments)))


def test_i_over_more_settings_than_can_be_listed():
    factors = {f"x{at}": UNIT for at in range(20)}
    design = lb.exact_design(factors, "~ .", 24, criterion="I", rng=0)
    assert design.value == pytest.approx(1 + 20 / 3)


def test_a_far_from_zero_agrees_with_exact_arithmetic():
    factors = {"x": lb.Between(1e5, 1e5 + 1)}
    design = lb.exact_design(factors, "~ x + I(x^2) + I(x^3)", 6, criterion="A", rng=0)
    points = [fmpq(*Fraction(own).as_integer_ratio()) for own in design.table.x]
    rows = fmpq_mat([[own**power for power in range(4)] for own in points])
    inverse = (rows.transpose() * rows).inv()
    trace = sum(inverse[at, at] for at in range(4))
    assert design.value == pytest.approx(6 * int(trace.p) / int(trace.q))


def test_a_gives_every_level_a_column():
    factors = {"g": ["b", "c", "a"], "x": [0, 1, 5]}
    design = lb.exact_design(factors, "~ g + x", 7, criterion="A", rng=0)
    rows = np.c_[np.ones(7), pd.get_dummies(design.table.g), design.table.x].astype(float)
    assert design.value == pytest.approx(7 * np.trace(np.linalg.pinv(rows.T @ rows, 1e-10)))


def test_dependent_columns_are_taken_on_their_span():
    with pytest.warns(lb.RankWarning, match=r"I\(x \*\* 2\) cannot be told"):
        design = lb.exact_design({"x": [1, 3]}, "~ x + I(x^2)", 2, rng=0)
    sizes = np.linalg.svd([[1, 1, 1], [1, 3, 9]], compute_uv=False)
    assert design.value == pytest.approx(2 / sizes.prod())


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ g * C(n) + `dose (mg)`",
        "~ 0 + g:`dose (mg)` + C(n, Sum)",
        "~ g / n + I(`dose (mg)` > 2) + 2.5:`dose (mg)`",
        "~ interaction(g, n) + pmax(`dose (mg)`, n)",
        "~ poly(`dose (mg)`, n, degree=2, raw=TRUE) + relevel(g, 'c')",
    ],
)
def test_the_columns_are_those_of_the_analysis(formula):
    factors = {"g": list("cab"), "n": [4, 1, 2], "dose (mg)": lb.Between(0, 5)}
    design = lb.exact_design(factors, formula, 14, rng=0)
    table = design.table.drop_duplicates()
    study = lb.from_table(table, "~" + formula.partition("~")[2], goal="max")
    assert study.problem.arms == pytest.approx(design.model_matrix.loc[table.index].to_numpy())

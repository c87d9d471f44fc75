"""Formulas mean what formulaic and R say they mean."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline
from statsmodels.formula.api import ols

import linbai as lb

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

# Each term as we are given it, and for statsmodels, which parses with patsy.
TERMS = [
    *((term, term) for term in ("a", "b", "x", "n", "C(n)", "a:b", "a*x", "a:n", "x:n", "a/b")),
    *((term, term) for term in ("C(n):x", "bs(x, df=4)", "center(x):a", "(a + b + n)**2")),
    ("factor(n)", "C(n)"),
    ("as.factor(n):b", "C(n):b"),
    ("(a + x)^2", "(a + x)**2"),
    ("I(x^2 + n)", "I(x**2 + n)"),
    ("sqrt(x*n)", "np.sqrt(x*n)"),
    ("log(x, 10)", "np.log10(x)"),
    ("poly(x, 2, raw=TRUE)", "x + I(x**2)"),
    ("poly(x, degree=3, raw=T)", "x + I(x**2) + I(x**3)"),
    ("poly(x, n, degree=2)", "x*n + I(x**2) + I(n**2)"),
    ("I((x - mean(x))^2)", "I(center(x)**2)"),
    ("I(x > median(x))", "I(x > np.median(x))"),
    ("b %in% a", "a/b"),
    ("interaction(a, n)", "a*C(n)"),
    ("relevel(factor(n), ref='20')", "C(n)"),
    ("ifelse(x > 3, x, 0)", "np.where(x > 3, x, 0)"),
]


def drawn_table(rng, rows=90):
    return pd.DataFrame(
        {
            "a": rng.choice(["p", "q", "r"], rows),
            "b": rng.choice(["u", "v"], rows),
            "n": rng.choice([10, 20, 40, 50], rows),
            "x": rng.choice([0.5, 1, 2, 3.5, 5, 6, 8], rows, p=[0.3, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1]),
            "day": rng.choice(list("MTW"), rows),
            "tray": rng.choice([1, 2], rows),
            "z": rng.normal(50, 5, rows),
            "y": rng.normal(size=rows),
        }
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_drawn_formulas_agree_with_statsmodels(seed):
    rng = np.random.default_rng(seed)
    table = drawn_table(rng)
    chosen = [
        TERMS[seed % len(TERMS)],
        *(TERMS[at] for at in rng.choice(len(TERMS), rng.integers(3))),
    ]
    ours, theirs = (" + ".join(terms) for terms in zip(*chosen, strict=True))
    options, nuisance = [
        ({}, ""),
        ({"block": ["day", "tray"]}, "+ day + C(tray)"),
        ({"block": "day/tray", "covariates": "z"}, "+ day*C(tray) + z"),
    ][rng.integers(3)]
    study = lb.from_table(table, f"y ~ {ours}", goal="max", **options)
    reference, plain = (ols(f"y ~ {theirs} {extra}", table).fit() for extra in (nuisance, ""))

    assert study.problem.rank == np.linalg.matrix_rank(plain.model.exog)
    assert study.problem.noise_df == len(table) - np.linalg.matrix_rank(reference.model.exog)
    assert study.problem.noise_sd**2 * study.problem.noise_df == pytest.approx(reference.ssr)
    assert study.fit.fittedvalues.to_numpy() == pytest.approx(reference.fittedvalues, abs=1e-7)
    # A setting's mean is its prediction averaged over the pilot's blocks and covariates.
    names = reference.model.exog_names
    set_aside = [
        at for at, name in enumerate(names) if "day" in name or "tray" in name or name == "z"
    ]
    effects = reference.model.exog[:, set_aside] @ reference.params.to_numpy()[set_aside]
    first = ~table.duplicated(list(study.settings))
    expected = (reference.fittedvalues - effects + effects.mean())[first]
    assert study.instance.means == pytest.approx(expected.to_numpy(), abs=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    "term",
    [
        "bs(x, df=6)",
        "ns(x, 3)",
        "cr(x, df=4)",
        "poly(x, 2)",
        "I(scale(x)**2)",
        "I((x - np.mean(x))**2)",
        "I(abs(x - x.max()/2))",
    ],
)
def test_candidates_and_runs_not_made_move_nothing(fault, term):
    pilot = pd.read_csv(fault.folder / "spline.csv")[3:]
    more = pd.DataFrame({"x": np.r_[pilot.x.unique(), np.arange(20) / 10 + 1.05]})
    alone = lb.from_table(pilot, f"y ~ {term}", goal="max")
    for study in (
        lb.from_table(pilot, f"y ~ {term}", goal="max", candidates=more),
        lb.from_table(pd.concat([pilot, more]), f"y ~ {term}", goal="max"),
    ):
        assert study.problem.noise_sd == pytest.approx(alone.problem.noise_sd)
        assert study.problem.arms[: alone.problem.n_arms] == pytest.approx(alone.problem.arms)


def test_a_spline_at_candidates(fault):
    study = fault(
        "spline.csv", "y ~ bs(x, df=6)", candidates=fault.folder / "spline_candidates.csv"
    )
    assert study.problem.noise_sd == pytest.approx(0.1788, abs=5e-5)
    assert str(study).splitlines()[-1] == "Fitted best: x=2 (3.166)"
    beyond = fault("spline.csv", "y ~ bs(x, df=6)", candidates=pd.DataFrame({"x": [1, 12]}))
    assert "outside the pilot's range, 0 to 10" in beyond.warnings[-1]


@pytest.mark.parametrize("df", [1, 2, 3, 5])
def test_ns_spans_the_natural_splines_on_rs_knots(fault, df):
    pilot = pd.read_csv(fault.folder / "spline.csv")[3:]
    knots = np.quantile(pilot.x, np.linspace(0, 1, df + 1))
    basis = CubicSpline(knots, np.eye(df + 1), bc_type="natural")(pilot.x)
    study = lb.from_table(pilot, f"y ~ splines::ns(x, {df})", goal="max")
    expected = basis @ np.linalg.lstsq(basis, pilot.y)[0]
    assert study.fit.fittedvalues.to_numpy() == pytest.approx(expected)


def test_a_column_may_be_labels_in_one_term_and_a_number_in_another():
    table = drawn_table(np.random.default_rng(0)).rename(columns={"x": "w"})
    study = lb.from_table(table, "y ~ C(n) + w + n:w", goal="max")
    columns = formulaic.model_matrix("C(n) + w + n:w", table.drop_duplicates(["n", "w"]))
    assert study.problem.dim == 6
    assert study.problem.arms == pytest.approx(columns.to_numpy(float))


def test_a_dot_is_every_column_without_another_role():
    table = drawn_table(np.random.default_rng(0)).rename(columns={"a": "Bottle Type"})
    options = {"goal": "max", "block": "day:tray", "covariates": "z"}
    spelt = lb.from_table(table, "y ~ (Bottle.Type + b + x)^2", **options)
    dotted = lb.from_table(table, "y ~ (. - N)^2", **options)
    assert list(dotted.settings) == ["Bottle Type", "b", "x"]
    assert dotted.instance.means == pytest.approx(spelt.instance.means)


def test_text_from_a_table_is_never_evaluated(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    table = pd.DataFrame(
        {code: [1, 2, 3, 4, 6], f"`+{code}+`": [code, "b"] * 2 + ["b"], "y": [1, 3, 2, 5, 4]}
    )
    study = lb.from_table(table, "y ~ .", goal="max")
    assert (study.problem.rank, list(tmp_path.iterdir())) == (3, [])


def test_cbind_is_successes_and_failures(pilot):
    table = pilot.assign(k=pilot.y.round(), n=40).eval("lost = n - k")
    expected = lb.from_table(table, "k ~ variety", goal="max", out_of="n")
    for left in ("cbind(k, n - k)", "cbind(k, lost)"):
        study = lb.from_table(table, f"{left} ~ variety", goal="max")
        assert (study.problem.noise_sd, study.trials_per_run) == (expected.problem.noise_sd, 40)
        assert study.instance.means == pytest.approx(expected.instance.means)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        *(
            (f"y ~ x + {term}", r"write I\(x\*\*2\)")
            for term in ("x^2", "x**2", "x*x", "x:x", "a*x*x")
        ),
        ("y ~ a:log(x)^3", r"write I\(log\(x\)\*\*3\)"),
        ("y ~ x^0.5", r"write I\(x\*\*0.5\)"),
        ("y ~ a + 1|day", "by itself, in brackets"),
        ("y ~ a * (1|day)", "by itself, in brackets"),
        ("y ~ a:Error(day)", "by itself, in brackets"),
        ("y ~ a + offset(x)", "subtract it on the left"),
        ("y ~ C(a, levels=['p', 'q'])", "outside of the nominated levels"),
        ("y ~ poly(n, 4)", "less than the number of distinct values"),
        ("y ~ poly(x, 10**9)", "size limit"),
        ("y ~ bs(x, df=10**9)", "size limit"),
        ("cbind(y, z) ~ a", "not a count"),
        ("y ~ a ~ b", "cannot be evaluated|must have the form"),
        ("y ~ " + "(" * 3000 + "log(x" + ")" * 3000, "cannot be evaluated"),
        ("y ~ I(x[999])", "cannot be evaluated"),
    ],
    ids=lambda value: value[:40],
)
def test_what_cannot_mean_what_it_says_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        lb.from_table(drawn_table(np.random.default_rng(0)), formula, goal="max")


@pytest.mark.slow
def test_high_powers_are_expanded_or_refused_without_listing_every_tuple():
    names = [f"x{at}" for at in range(30)]
    table = pd.DataFrame(np.random.default_rng(0).choice([-1, 1], (20, 30)), columns=names)

    def columns(right):
        return lb.from_table(table, f"~ {right}", goal="max", noise_sd=1).problem.dim

    assert (
        columns(f"({' + '.join(names[:8])})**8") == columns(f"({' + '.join(names[:8])})^999") == 256
    )
    for right in (f"({' + '.join(names[:12])})**6", " * ".join(names), ".^30"):
        with pytest.raises(ValueError, match="size limit"):
            columns(right)

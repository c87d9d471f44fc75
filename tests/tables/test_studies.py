import pickle

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols

import linbai as lb

FORMULA = "y ~ variety + dose"


def test_the_fit_matches_statsmodels_own_formula_interface(pilot, study):
    reference = ols(FORMULA, pilot).fit()
    assert study.instance.means == pytest.approx(reference.fittedvalues[:9].to_numpy())
    assert study.fit.params.to_numpy() == pytest.approx(reference.params.to_numpy())
    assert (study.problem.noise_sd**2, study.problem.noise_df) == pytest.approx(
        (reference.scale, 14)
    )
    assert study.problem.dims == (1, 3, 4)
    assert study.problem.labels[study.instance.best] == "variety=Bea, dose=2.5"
    assert str(pickle.loads(pickle.dumps(study))) == str(study)


def test_minimising_negates_the_instance_alone(pilot, study):
    lowest = lb.from_table(pilot, FORMULA, goal="min")
    assert lowest.instance.theta == pytest.approx(-study.instance.theta)
    assert lowest.fit.params.to_numpy() == pytest.approx(study.fit.params.to_numpy())
    assert f"({study.instance.means.min():.4g})" in str(lowest)


def test_blanks(pilot):
    pilot.loc[pilot.variety == "Cy", "variety"] = None
    pilot.loc[[0, 9], "y"] = np.nan
    with pytest.warns(lb.StudyWarning, match="'variety' is blank in 6 of 18 rows"):
        found = lb.from_table(pilot, FORMULA, goal="max")
    assert "variety=(blank), dose=0.5" in found.problem.labels
    assert (found.fit.nobs, found.pilot_counts.tolist()) == (16, [0] + [2] * 8)


def test_without_an_outcome(pilot):
    found = lb.from_table(pilot, "~ variety + C(dose)", goal="max", noise_sd=2)
    assert (found.instance, found.fit, found.problem.noise_df, found.problem.dims) == (
        None,
        None,
        None,
        (1, 3, 5),
    )


def test_columns_may_be_named_like_keywords_and_transforms(pilot):
    renamed = pilot.rename(columns={"y": "yield", "variety": "C", "dose": "log"})
    found = lb.from_table(renamed, "np.log(yield) ~ C(C, contr.sum) + log(log)", goal="max")
    assert found.fit.scale == pytest.approx(
        ols("np.log(y) ~ variety + np.log(dose)", pilot).fit().scale
    )


def test_the_fit_ignores_the_features_units(pilot):
    fits = [
        lb.from_table(pilot.assign(dose=pilot.dose * unit), "y ~ dose + I(dose**2)", goal="max")
        for unit in (1, 1e9)
    ]
    assert fits[1].instance.means == pytest.approx(fits[0].instance.means)
    assert fits[1].problem.noise_sd == pytest.approx(fits[0].problem.noise_sd)


def test_blocks_leave_the_noise_and_the_arms(pilot):
    shifted = pilot.assign(y=pilot.y + 50 * (pilot.rep == "R2")).drop(index=3)
    found, reference = (
        lb.from_table(shifted, FORMULA, goal="max", block="rep"),
        ols(f"{FORMULA} + rep", shifted).fit(),
    )
    assert (found.problem.noise_sd**2, found.problem.noise_df) == pytest.approx(
        (reference.scale, 12)
    )
    assert found.instance.theta[1:] == pytest.approx(
        reference.params.drop(["Intercept", "rep[T.R2]"]).to_numpy()
    )
    assert max(np.ptp(rows) for rows in found.replay()[1].outcomes) < 3


def test_candidates_and_targets(pilot):
    partial = pilot[(pilot.variety != "Bea") | (pilot.dose != 2.5)]
    full = lb.from_table(partial, FORMULA, goal="max", candidates="factorial")
    assert (full.problem.n_arms, full.problem.labels[full.instance.best]) == (
        9,
        "variety=Bea, dose=2.5",
    )
    wanted = pd.DataFrame({"Dose": [4.0, 0.0], "variety": ["Cy", "Bea"]})
    apart = lb.from_table(partial, FORMULA, goal="max", targets=wanted)
    expected = ols(FORMULA, partial).fit().predict(wanted.rename(columns={"Dose": "dose"}))
    assert apart.problem.n_arms == 8
    assert apart.instance.target_means == pytest.approx(expected.to_numpy())


def test_a_candidate_with_a_new_level_has_no_fitted_mean(pilot):
    candidates = pd.DataFrame({"variety": ["Cy", "Di", "Cy"], "dose": [1, 1, 2]})
    with pytest.warns(lb.StudyWarning, match="cannot estimate the mean of variety=Di"):
        assert lb.from_table(pilot, FORMULA, goal="max", candidates=candidates).instance is None


def test_binary_outcomes_take_the_worst_case_noise(pilot):
    found = lb.from_table(pilot.assign(y=pilot.y > 12), FORMULA, goal="max")
    assert (found.problem.noise_sd, found.problem.noise_df, found.trials_per_run) == (0.5, None, 1)


def test_lack_of_fit_matches_the_analysis_of_variance(pilot):
    pilot["y"] += 3 * (pilot.variety == "Bea") * pilot.dose
    tests = lb.from_table(pilot, FORMULA, goal="max").lack_of_fit.set_index("omitted")
    additive = ols(FORMULA, pilot).fit()
    assert tests.index[0] == "variety:dose"
    assert tests.F.iloc[0] == pytest.approx(
        ols("y ~ variety * dose", pilot).fit().compare_f_test(additive)[0]
    )
    pure_error = ols("y ~ variety * C(dose)", pilot).fit().compare_f_test(additive)[1]
    assert tests.p_value["any departure (against replicates)"] == pytest.approx(pure_error)


def test_crowders_seeds(data):
    seeds = lb.from_table(
        data / "crowder.seeds.txt", "germ ~ gen * extract", goal="max", out_of="n"
    )
    pooled = (
        pd.read_csv(data / "crowder.seeds.txt", sep="\t")
        .groupby(["gen", "extract"], sort=False)
        .sum()
    )
    assert seeds.dispersion == pytest.approx(1.86, abs=0.005)  # Crowder (1978)
    assert seeds.instance.means == pytest.approx((pooled.germ / pooled.n).to_numpy())


@pytest.mark.parametrize(
    ("formula", "options", "rows", "message"),
    [
        (FORMULA, {"goal": None}, 18, "goal must be 'max' or 'min'"),
        ("y ~ varietty", {}, 18, "no column 'varietty'. Its columns are: rep, variety, dose, y"),
        (FORMULA, {}, 2, "too small to fit"),
        ("y ~ variety +", {}, 18, "cannot be evaluated"),
        ("y ~ foo(dose)", {}, 18, "cannot be evaluated.*foo"),
        ("y ~ log(dose - 0.5)", {}, 18, "not finite for dose=0.5"),
        ("y ~ variety", {"noise_sd": 1}, 3, "at least two"),
        (FORMULA, {"out_of": "dose"}, 18, "row 0, column 'dose'.*not a count"),
        (FORMULA, {"block": "dose"}, 18, "is a block"),
    ],
)
def test_bad_input_names_its_cause(pilot, formula, options, rows, message):
    with pytest.raises(ValueError, match=message):
        lb.from_table(pilot.head(rows), formula, **{"goal": "max"} | options)


def test_a_column_of_ids_is_refused_before_it_is_expanded():
    with pytest.raises(ValueError, match="size limit"):
        lb.from_table(
            pd.DataFrame({"id": [f"r{n}" for n in range(20_000)]}), "~ id", goal="max", noise_sd=1
        )

"""R's spellings mean what R means, or are refused."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import r_formulas
import statsmodels.formula.api as smf

import linbai as lb
from linbai.formulas.formula import Formula
from linbai.formulas.settings import read_settings
from linbai.formulas.transforms import FUNCTIONS
from linbai.tables.reader import read_table

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

BY_R = {text: fit for text, fit in json.loads(r_formulas.SAVED.read_text()).items() if fit}
TABLE = r_formulas.with_copies()


@pytest.mark.slow
def test_drawn_formulas_have_the_fitted_values_of_lm():
    refusals = []
    for text, theirs in BY_R.items():
        try:
            model = Formula(text)
            settings = read_settings(read_table(TABLE, model.variables), model)
            columns = model.features(settings, settings).matrix
        except ValueError as refusal:
            refusals.append(str(refusal))
            continue
        columns = columns / np.abs(columns).max(axis=0).clip(1e-9)
        outcomes = model.outcome_values(TABLE[model.outcomes].astype(float))[0]
        fitted = columns @ np.linalg.lstsq(columns, outcomes, 1e-11)[0]
        assert r_formulas.signature(fitted) == pytest.approx(theirs, abs=1e-4), text
    assert len(refusals) < len(BY_R) / 10
    assert all(re.search("multiplied by itself|R would fit", words) for words in refusals)


def test_every_function_of_rs_that_we_have_is_drawn():
    drawn = set(re.findall(r"([\w.]+)\(", " ".join(BY_R)))
    aliases = {"as_double", "as_ordered", "polym"}
    not_rs = {"cr", "cs", "cc", "exp10", "counted", "learnt", "level_numbers"}
    not_rs |= {"logical_as_labels", "numbers_written"}
    assert set(FUNCTIONS) - aliases - not_rs <= {name.replace(".", "_") for name in drawn}


def test_levels_are_numbered_in_the_order_given(fault):
    study = fault("ordered.csv", "y ~ as.numeric(factor(n, levels=c('low','medium','high')))")
    means = dict(zip(study.settings.n, study.instance.means, strict=True))
    assert means == pytest.approx({"low": 2.2117, "medium": 1.8967, "high": 1.5817}, abs=5e-5)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ as.numeric(factor(n))", r"no order.*levels=c\("),
        ("y ~ as.numeric(n)", "no order"),
        ("y ~ ifelse(a > 1, factor(n), 0)", "no order"),
        ("y ~ quad(.)", r"no function quad\(\).*\(a \+ b\)\^2 \+ I\(a\^2\)"),
        ("y ~ lag(x)", r"no function lag\(\)"),
        ("y ~ I(x - x[1])", "square brackets"),
        ("y ~ sqrt(a, b)", "cannot be evaluated"),
        ("y ~ factor(a, c(0, 1, 2, 3), c(1, 1, 2, 2))", "cannot be evaluated"),
        ("y ~ cut(x, c(1, 5, 20))", "1 is outside cut's breaks"),
        ("y ~ sin(pi * x / 20)", r"write np\.pi"),
        ("y ~ x:a + x:g", "add the term x"),
        ("y ~ g + offset(x)", "subtract it on the left"),
        ("y + a ~ g", r"write I\(y \+ a\)"),
        ("y ~ max(x, a)", r"write pmax\("),
        ("y ~ I(x > 2 && a > 0)", "for columns, write &"),
        ("y ~ as.numeric(factor(as.character(x)))", "no order"),
    ],
)
def test_what_is_not_imitated_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        lb.from_table(TABLE, formula, goal="max")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("y ~ sin(np.pi * x / 20)", "y ~ np.sin(np.pi * x / 20)"),
        ("I(y + a) ~ g", "I(y + a) ~ g"),
        ("y ~ bs(x, knots=5)", "y ~ bs(x, knots=[5])"),
        ("y ~ x + x:a + x:g", "y ~ x + x:a + x:g"),
    ],
)
def test_the_spellings_that_messages_give_work(ours, theirs):
    fitted = lb.from_table(TABLE, ours, goal="max").fit.fittedvalues
    assert fitted.to_numpy() == pytest.approx(smf.ols(theirs, TABLE).fit().fittedvalues.to_numpy())


def test_cut_keeps_the_pilots_breaks_at_candidates():
    candidates = pd.DataFrame({"x": [2, 6, 8]})
    study = lb.from_table(TABLE, "y ~ cut(x, 3)", goal="max", candidates=candidates)
    low, middle = TABLE.y[TABLE.x < 22 / 3].mean(), TABLE.y[TABLE.x.between(8, 13)].mean()
    assert study.instance.means == pytest.approx([low, low, middle])


def test_a_covariate_may_be_a_function_of_a_column():
    study = lb.from_table(TABLE, "y ~ g", goal="max", covariates="log(x)")
    assert study.fit.ssr == pytest.approx(smf.ols("y ~ g + np.log(x)", TABLE).fit().ssr)
    with pytest.raises(ValueError, match=r"column 'a': the covariate log\(a\) is not finite"):
        lb.from_table(TABLE, "y ~ g", goal="max", covariates="log(a)")


@pytest.mark.parametrize("right", ["line + offset(log(hours))", "offset( log(`hours`) ) + line"])
def test_an_offset_is_the_exposure(fault, right):
    study = fault("exposure.csv", f"faults ~ {right}", family="poisson", goal="min")
    assert lb.analyze(study).table.estimate.tolist() == pytest.approx([0.32 / 3, 0.048])

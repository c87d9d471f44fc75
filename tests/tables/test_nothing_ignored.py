"""Nothing in a file is passed over in silence if it could change the answer."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import linbai as lb
from linbai.questions import BeatsControl

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")


def warned(study):
    return " ".join(study.warnings)


@pytest.mark.parametrize(
    ("name", "formula", "options", "message"),
    [
        ("share.csv", "rate ~ ad", {"out_of": "visits"}, "row 2.*not a count.*leave out_of out"),
        ("traits.csv", "value ~ accession", {}, "unused column 'trait' splits the outcome"),
        ("broken.xlsx", "y ~ v", {}, "row 6, column 'v': #REF! is a spreadsheet's error"),
        ("apart.csv", "y ~ g", {"block": "blk"}, "share no setting.*g=A; g=B .* with g=C; g=D"),
        ("dead.csv", "y ~ variety", {"noise_sd": "0,5"}, r"decimal comma. Write 0\.5"),
        (
            "square_column.csv",
            "y ~ x + x2",
            {"candidates": "factorial"},
            r"x2 follows from x.*I\(x\^2\)",
        ),
        (
            "exposure.csv",
            "faults/hours ~ line",
            {"family": "poisson"},
            r"faults/hours = 0\.1 .*--out-of",
        ),
    ],
)
def test_the_message_names_the_cause(fault, name, formula, options, message):
    with pytest.raises(ValueError, match=message):
        fault(name, formula, **options)


@pytest.mark.parametrize(
    "derive", [lambda a, b: np.log10(a).round(3), lambda a, b: a * b, lambda a, b: 5 / a]
)
def test_a_factorial_never_parts_a_column_from_its_sources(derive):
    table = pd.DataFrame({"a": [1, 2, 5, 10] * 3, "b": np.repeat([1, 3, 4], 4)})
    table = table.assign(c=derive(table.a, table.b), y=np.sin(np.arange(12)))
    with pytest.raises(ValueError, match="follows from"):
        lb.from_table(table, "y ~ a + b + c", goal="max", candidates="factorial")


def test_fractions_and_scattered_pilots_can_still_be_crossed():
    a, b = np.repeat([0, 1, 2], 3), np.tile([0, 1, 2], 3)
    rng = np.random.default_rng(0)
    for columns in ([a, b, (a + b) % 3], [a % 2, b % 2, a % 2 * (b % 2)], rng.random((3, 9))):
        table = pd.DataFrame(dict(zip("abc", columns, strict=True))).assign(y=rng.normal(size=9))
        study = lb.from_table(table, "y ~ a + b + c", goal="max", candidates="factorial")
        assert study.problem.n_arms == table[list("abc")].nunique().prod()


def test_any_unused_column_that_explains_the_scatter_is_named(pilot):
    assert "unused" not in warned(lb.from_table(pilot, "y ~ variety + dose", goal="max"))
    pilot = pilot.rename(columns={"rep": "oven"})
    pilot["y"] += 20 * (pilot.oven == "R2")
    study = lb.from_table(pilot, "y ~ variety + dose", goal="max")
    assert "unused column 'oven' splits the outcome" in warned(study)
    assert "unused" not in warned(lb.from_table(pilot, study.formula, goal="max", block="oven"))


def test_cbind_says_how_it_was_read_before_any_number(fault):
    study = fault("two.csv", "cbind(yld, imp) ~ solvent")
    assert str(lb.analyze(study)).startswith("cbind is read as successes and failures")
    assert str(study).splitlines()[1].startswith("cbind is read")


@pytest.mark.parametrize("code", [999, 99999, 999999, -9.9e37, 9.9e37])
@pytest.mark.parametrize("rows", [[4], [1, 4]])
def test_an_overload_is_named_whatever_its_size(fault, code, rows):
    table = pd.read_csv(fault.folder / "overload.csv").replace({999999: 1.5})
    assert "out of line" not in warned(lb.from_table(table, "y ~ g", goal="max"))
    table.loc[rows, "y"] = code
    words = warned(lb.from_table(table, "y ~ g", goal="max"))
    assert all(f"row {row} (" in words for row in rows)


def test_hidden_rows_and_sheets_are_named(fault, tmp_path):
    assert "hidden rows, and they are used like the rest: row 6" in warned(
        fault("hidden.xlsx", "y ~ v")
    )
    book = openpyxl.Workbook()
    for sheet, best in [(book.active, "A"), (book.create_sheet("shown"), "B")]:
        for row in [("v", "y"), *((v, (v == best) + at / 10) for at, v in enumerate("ABAB"))]:
            sheet.append(row)
    book.active.title, book.active.sheet_state, book.active = "old", "hidden", 1
    book.save(path := tmp_path / "two.xlsx")
    first, named = (lb.from_table(path, "y ~ v", goal="max", sheet=own) for own in (1, "old"))
    assert (first.instance.best, named.instance.best) == (1, 0)
    assert "hidden" not in warned(first)
    assert "the sheet 'old' is hidden" in warned(named)


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "#NAME?", "#WERT!", "#¡VALOR!", "Err:502"])
def test_an_error_is_no_label_in_text_either(pilot, cell):
    pilot.loc[3, "rep"] = cell
    with pytest.raises(ValueError, match=r"row 3, column 'rep'.*spreadsheet's error"):
        lb.from_table(pilot, "y ~ variety", goal="max", block="rep")
    pilot.loc[3, "rep"] = "#3"
    assert lb.from_table(pilot, "y ~ variety", goal="max", block="rep").has_blocks


def test_labels_that_look_like_numbers_keep_their_spelling(fault, tmp_path):
    study = fault("wells.csv", "y ~ C(clone)")
    assert study.problem.labels[study.instance.best] == "clone=2E1"
    assert "read as numbers, so " in warned(fault("wells.csv", "y ~ clone"))
    (path := tmp_path / "v.csv").write_text("v\n1.9\n1.10\n1.11\n")
    assert lb.from_table(path, "~ C(v)", goal="max").problem.labels == ("v=1.9", "v=1.10", "v=1.11")


@pytest.mark.parametrize(
    ("saved", "given", "said"),
    [("cp1251", None, "cp1252"), ("cp1251", "cp1251", "cp1251"), ("utf-16", None, "utf-16")],
)
def test_any_encoding_but_utf8_is_named(tmp_path, saved, given, said):
    (path := tmp_path / "t.csv").write_text("v\nрожь\nовес\n", saved)
    assert f"is read as {said}" in " ".join(
        str(lb.from_table(path, "~ v", goal="max", encoding=given)).split()
    )
    path.write_text("v\nрожь\nовес\n", "utf-8-sig")
    assert "is read as" not in str(lb.from_table(path, "~ v", goal="max"))


def test_an_entry_with_no_outcome_does_not_block_the_rest(fault):
    study = fault("dead.csv", "y ~ variety")
    table = lb.analyze(study).table.set_index("variety")
    assert table.estimate[["B", "A"]].tolist() == pytest.approx([14.5, 11.5])
    assert (study.problem.noise_sd, study.problem.noise_df) == pytest.approx((0.5**0.5, 2))
    assert np.isnan(table.estimate["C"])
    assert "cannot estimate the mean of variety=C" in warned(study)


def test_one_block_that_stands_apart_does_not_block_the_rest(pilot):
    lone = pd.DataFrame({"rep": "R3", "variety": ["Di", "Di"], "y": [9, 9.5]})
    study = lb.from_table(pd.concat([pilot, lone]), "y ~ variety", goal="max", block="rep")
    assert "cannot be compared with variety=Di" in warned(study)
    means = pilot.groupby("variety", sort=False).y.mean()
    found = lb.analyze(study).table.difference[:3]
    assert found.tolist() == pytest.approx((means - means.max()).tolist())


def test_noise_sds_are_read_among_the_candidates(pilot):
    candidates = pd.DataFrame({"variety": ["Åsa", "Bea", "Cy"], "sd": [1, 2, 3]})
    study = lb.from_table(pilot, "y ~ variety", goal="max", noise_sd="sd", candidates=candidates)
    assert study.problem.noise_sd.tolist() == [1, 2, 3]


def test_one_eps_contradicts_nothing(fault):
    study = fault("visits.csv", "orders ~ page", family="binomial", out_of="visitors")
    apart = lb.plan(study, eps=0.003, question=BeatsControl("old"), rng=0)
    within = lb.plan(study, question=BeatsControl("old", 0.003), rng=0)
    assert (apart.question, apart.guaranteed_budget) == (within.question, within.guaranteed_budget)
    method = lb.algorithms.TrackConfidence(0.05, eps=0.003, question=BeatsControl("old"))
    assert method.conduct().question.eps == 0.003


def test_counts_are_not_told_of_a_rarer_outcome(fault):
    study = fault("tail.csv", "events ~ C(dose)", family="poisson", out_of="hours")
    assert "a tenth of the overall rate" in lb.analyze(study).next_step


def test_a_lower_bound_says_which_model_it_is_for():
    rows = lb.plan(lb.instances.soare(5, 0.1), eps=0.1, rng=0).comparisons.set_index("method")
    assert rows.runs[["Theorem 1", "Theorem 1, full model"]].tolist() == [
        1,
        236,
    ]  # 235.06, rounded up
    assert "d = 1 of 5" in rows.promise["Theorem 1"]
    assert "d = 5" in rows.promise["Theorem 2, full model"]


@pytest.mark.parametrize("family", [None, "poisson"])
def test_an_unused_denominator_is_named(family):
    table = pd.DataFrame(
        {"page": list("AAABBB"), "orders": [30, 28, 33, 20, 22, 19], "Visitors": [990, 1000] * 3}
    )
    with pytest.warns(lb.StudyWarning, match="--out-of Visitors"):
        lb.from_table(table, "orders ~ page", goal="max", family=family)
    for sound, out_of in [(table, "Visitors"), (table.assign(Visitors=1000), None)]:
        study = lb.from_table(sound, "orders ~ page", goal="max", family=family, out_of=out_of)
        assert not study.warnings


def test_frequencies_are_not_taken_for_single_runs():
    table = pd.DataFrame({"page": list("AABB"), "y": [1, 0, 1, 0], "Freq": [30, 970, 80, 920]})
    with pytest.raises(ValueError, match=r"table of frequencies.*'Freq'"):
        lb.from_table(table, "y ~ page", goal="max", family="binomial")
    with pytest.warns(lb.StudyWarning, match="'Freq' is not used, so all rows count alike"):
        lb.from_table(table.assign(y=[1.5, 2.5, 3.0, 5.0]), "y ~ page", goal="max")


@pytest.mark.parametrize(("family", "wild"), [("poisson", 999_999), ("binomial", 999)])
def test_a_wild_count_is_named_and_no_remedy_is_one_that_a_family_refuses(family, wild):
    table = pd.DataFrame({"v": list("AB") * 6, "k": [3, 9, 5, 8, 4, 11, 6, 7, 2, 9, wild, 9]})
    with pytest.warns(lb.StudyWarning):
        study = lb.from_table(table.assign(m=1000), "k ~ v", goal="max", family=family, out_of="m")
    assert f"({wild})" in " ".join(study.warnings)
    assert "noise_by" not in " ".join(study.warnings)


def test_a_noise_group_without_outcomes_does_not_block_the_rest():
    table = pd.DataFrame({"v": list("AABBC"), "y": [1, 2, 7, 9, None]})
    with pytest.warns(lb.StudyWarning, match="as unknown: v=C"):
        study = lb.from_table(table, "y ~ v", goal="max", noise_by="v")
    assert study.instance.means == pytest.approx([1.5, 8])
    assert study.problem.noise_sd == pytest.approx([0.5**0.5, 2**0.5])


def test_dashes_under_the_header_are_no_setting(tmp_path):
    (path := tmp_path / "table.csv").write_text("v,y\n,-\nA,1\nA,2\nB,4\nB,6\n")
    with pytest.raises(ValueError, match=r"row 2.*looks like a row of units"):
        lb.from_table(path, "y ~ v", goal="max")

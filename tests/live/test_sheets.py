import datetime

import pandas as pd
import pytest

import linbai as lb

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")


def started(path, levels):
    table = pd.DataFrame({"x": pd.Categorical(levels) if isinstance(levels[0], str) else levels})
    study = lb.from_table(table, "~ C(x)", goal="max", noise_sd=1)
    experiment = lb.Experiment.create(path, study, lb.algorithms.Static(len(levels)), rng=0)
    return experiment, experiment.sheet().sort_values("arm").astype(object).assign(outcome=1.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "cell", "accepted"),
    [
        (["rye", "oat"], "RYE", True),
        (["rye", "oat"], "", True),
        (["rye", "oat"], "wheat", False),
        (["rye", "oat"], "OAT", False),
        (["Aa", "aa"], "aa", False),
        (["007", "008"], 7, True),
        (["007", "008"], 8, False),
        (["1-2", "3-4"], "2-Jan", True),
        (["1-2", "3-4"], datetime.datetime(2026, 1, 2), True),
        (["1-2", "3-4"], "5-6", False),
        (["rye", "oat"], datetime.datetime(2026, 1, 2), False),
        ([200, 230], "200,0", True),
        ([200, 230], 225.125, False),
        ([200, 230], "2.3E+02", False),
        ([200, 230], "hot", False),
        ([1500, 2000], "1,500", True),
        ([0.125, 0.5], 0.13, True),
        ([0.5, 1], 1, False),
        ([1e-6, 1e-3], 0.001, False),
    ],
)
def test_a_setting_may_be_reformatted_but_not_changed(tmp_path, levels, cell, accepted):
    experiment, sheet = started(tmp_path / "trial.jsonl", levels)
    sheet.iloc[0, sheet.columns.get_loc("x")] = cell
    if accepted:
        assert experiment.record(sheet) == 2
    else:
        with pytest.raises(ValueError, match="was issued with"):
            experiment.record(sheet)


def test_a_percentage_is_a_share_or_is_refused(tmp_path, fault):
    shares = fault("ab_totals.csv", "sales ~ page", out_of="visits")
    experiment = lb.Experiment.create(tmp_path / "ab.jsonl", shares, lb.algorithms.Static(3))
    experiment.record(experiment.sheet().assign(**{"sales/visits": ["0.8%", "0.02", "2.5 %"]}))
    assert experiment.observations()["sales/visits"].tolist() == pytest.approx([0.008, 0.02, 0.025])

    plain = lb.from_table(
        pd.DataFrame({"g": list("abab"), "y": [0.1, 0.2, 0.15, 0.3]}), "y ~ g", goal="max"
    )
    experiment = lb.Experiment.create(tmp_path / "plain.jsonl", plain, lb.algorithms.Static(2))
    for cell, message in [("12%", "plain numbers"), ("no", "not a number")]:
        with pytest.raises(ValueError, match=message):
            experiment.record(experiment.sheet().assign(y=cell))


def test_a_sheet_is_read_as_a_pilot_is(tmp_path, cli):
    experiment, sheet = started(tmp_path / "trial.jsonl", ["低", "高", "中"])
    sheet.assign(outcome=["yes", "n/a", "failed"]).to_csv(
        "sheet.csv", index=False, encoding="cp932"
    )
    assert "--encoding" in cli("record", "trial.jsonl", "sheet.csv").err
    result = cli("record", "trial.jsonl", "sheet.csv", "--encoding", "cp932")
    assert result.err.startswith("Rows: 2 used, 1 skipped (1 with no result yet, written as n/a)")
    with pd.ExcelWriter("book.xlsx") as book:
        for name, value in [("Monday", 9), ("Tuesday", 4)]:
            sheet[1:2].assign(outcome=value).to_excel(book, sheet_name=name, index=False)
    assert "--sheet" in cli("record", "trial.jsonl", "book.xlsx").err
    assert cli("record", "trial.jsonl", "book.xlsx", "--sheet", "Tuesday").status == 0
    assert experiment.observations().sort_values("arm").outcome.fillna(-1).tolist() == [1, 4, -1]

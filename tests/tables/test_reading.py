"""Files as people save them give the clean file's result, or a message that names the cell."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import linbai as lb

FORMULA = "y ~ variety + dose"


def read(tmp_path, content, formula=FORMULA, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return lb.from_table(path, formula, goal="max", **options)


def assert_same(found, expected):
    assert found.problem.labels == expected.problem.labels
    assert np.array_equal(found.problem.arms, expected.problem.arms)
    assert found.instance.theta == pytest.approx(expected.instance.theta)


SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned": lambda text: text.replace(",", "   "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "title": lambda text: f"Trial of y by variety and dose\nsep=;\n\n{text}",
    "empty rows": lambda text: text.replace("\nR2", "\n\n,,,\nR2"),
    "empty columns": lambda text: re.sub(r"(?m)^(.+)$", r",\1,,", text),
    "spaces": lambda text: text.replace(",", " , "),
    "header case": lambda text: text.replace("variety,dose,y", " Variety,DOSE ,Y"),
    "repeated header": lambda text: text.replace("R2,Åsa,0.5", "rep,variety,dose,y\nR2,Åsa,0.5"),
    "footnote": lambda text: f"{text}\nMeasured in June\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("way", SAVED_AS)
def test_other_ways_of_saving(tmp_path, pilot, study, way):
    assert_same(read(tmp_path, SAVED_AS[way](pilot.to_csv(index=False))), study)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["é", "café", "Größe", "°C", "€", "ÅÄÖ", "çççb", "“a”"])
def test_accents_in_a_file_too_short_to_guess_from(tmp_path, label, encoding):
    study = read(tmp_path, f"v\n{label}\nz\n".encode(encoding), "~ v")
    assert study.settings["v"].tolist() == [label, "z"]


def test_a_byte_order_mark_overrules_the_encoding_named(tmp_path):
    """The files that we write have one, and are read beside a table in any encoding."""
    study = read(tmp_path, "v\n高\nz\n".encode("utf-8-sig"), "~ v", encoding="cp932")
    assert study.settings["v"].tolist() == ["高", "z"]


def test_a_workbook_with_a_title_and_other_sheets(tmp_path, pilot, study):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        pilot.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
    assert_same(lb.from_table(tmp_path / "book.xlsx", FORMULA, goal="max"), study)


def test_labels_that_look_like_something_else(tmp_path):
    found = read(tmp_path, "lot\nNA\nNone\n007\n'=1+1\n", "~ lot", noise_sd=1)
    assert found.settings.lot.tolist() == ["NA", "None", "007", "=1+1"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1,250;2,5", [1.25, 2.5]),
        ("1.250;2.500", [1.25, 2.5]),
        ("1,250;2,500", [1.25, 2.5]),
        ("1.250,5;−2,5", [1250.5, -2.5]),
        ("1,250.5;1e-3", [1250.5, 0.001]),
        ("5%;7.5%", [5, 7.5]),
    ],
)
def test_numbers(tmp_path, cells, values):
    content = "x;other\n" + "".join(f"{cell};a\n" for cell in cells.split(";"))
    assert read(tmp_path, content, "~ x", noise_sd=1).settings.x.tolist() == values


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        ("A;1.250;3,5", r"row 6, column 'dose': '1.250' is ambiguous"),
        ("A;2.5;3,5", r"row 6, column 'dose': '2.5' has a decimal point"),
        ("A;high;3,5", r"row 6, column 'dose': 'high' is not a number.*C\(dose\)"),
        ("A;1,5;lost", r"row 6, column 'y': 'lost' is not a number"),
        ("A;1,5;inf", r"row 6, column 'y': 'inf' is not a finite number"),
        ("A;;3,5", r"row 6, column 'dose': a numeric setting is blank"),
        (
            "b;1,5;3,5",
            r"row 6, column 'variety': 'b' differs from 'B' \(row 4\) only in letter case",
        ),
        ("Total;6;11", r"row 6, column 'variety': 'Total' looks like a totals row"),
        ("B Total;3;7,5\nC;1,5;2", r"row 6, column 'variety': 'B Total' looks like a totals row"),
        ("Overall mean;1,5;2,75", r"'Overall mean' looks like a totals row"),
        ("\nSource: lab book", r"row 7, column 'variety'.*looks like a note"),
        ('A;1,5;"3\nB;1,5;2', r"row 6: a quote is opened"),
        ("A;1,5;3;5", r"row 6: it has 4 cells, but the header has 3"),
        ('"A;1,5;3\nB;1,5;2', r"row 6: a quote is opened"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, last_row, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, f"variety;dose;y\nA;0,5;1\nA;2,5;2,5\nB;0,5;3\nB;2,5;4,5\n{last_row}\n")


@pytest.mark.parametrize(
    ("content", "formula", "message"),
    [
        ("x;y\n1;1.250\n2;980\n3;870\n", "y ~ x", "'1.250' is ambiguous"),
        ("x;y;z\n0,5;1.250;3.10\n1,5;1.100;1\n", "y ~ x", "'1.250' is ambiguous"),
        ("x,y\n1.1,1\n1.10,5\n1.2,2\n", "y ~ C(x)", "'1.10' and '1.1' are the same number"),
        ("x,y,note\n1,2,\n2,3,\n1,2,3,\n", "y ~ x", "row 4: it has 4 cells"),
        ("x y z\n1 2 3\n2 3 4\n3   7\n", "y ~ x", "row 4: it has too few cells"),
        ("x,y\nlow,1\nhigh,2\nlow.,3\n", "y ~ x", "'low.' differs from 'low'"),
    ],
)
def test_what_would_be_silently_misread(tmp_path, content, formula, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, formula)


def test_a_code_fence_is_no_level(tmp_path):
    study = read(tmp_path, "```csv\npage,y\nA,1\nB,3\nA,2\nB,5\n```\n", "y ~ page")
    assert study.problem.labels == ("page=A", "page=B")


@pytest.mark.parametrize("family", [None, "binomial", "poisson"])
def test_a_count_without_its_trials_names_the_cell(tmp_path, family):
    with pytest.raises(ValueError, match=r"row 3, column 'n': .* nothing to count it out of"):
        read(tmp_path, "page,n,k\nA,90,9\nB,,7\n", "k ~ page", out_of="n", family=family)


def test_real_levels_and_notes_may_say_total(tmp_path):
    content = "knee,y,note\nTotal,1,\nPartial,3,\nTotal,2,\nPartial,5,total loss\nTotal,1,\n"
    assert read(tmp_path, content, "y ~ knee").pilot_counts.tolist() == [3, 2]


def test_accents_match_however_they_are_composed(tmp_path):
    found = read(tmp_path, "x\nCafe\u0301\nCafé\nTea\n", "~ x", noise_sd=1)
    assert found.settings.x.tolist() == ["Café", "Tea"]


def test_a_workbooks_cells_are_read_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in [("lot", "y"), (7, 0.05), (7, 0.07), (12, 0.2), (12, None)]:
        book.active.append(row)
    for lot, share in book.active["A2:B5"]:
        lot.number_format, share.number_format = "000", "0%"
    book.save(tmp_path / "book.xlsx")
    found = lb.from_table(tmp_path / "book.xlsx", "y ~ C(lot)", goal="max")
    assert (found.settings.lot.tolist(), found.instance.means) == (
        ["007", "012"],
        pytest.approx([6, 20]),
    )
    book.active["B5"] = "=B4*2"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match="row 5, column 'y': '=B4"):
        lb.from_table(tmp_path / "book.xlsx", "y ~ C(lot)", goal="max")


def test_names_with_units_work_and_the_message_shows_how(tmp_path, pilot, study):
    content = pilot.rename(columns={"dose": "Dose (mg)", "y": "net yield"}).to_csv(index=False)
    quoted = read(tmp_path, content, "`net yield` ~ variety + `dose (mg)`")
    assert quoted.instance.theta == pytest.approx(study.instance.theta)
    with pytest.raises(
        ValueError, match=r"no column 'dose'.*rep, variety, Dose \(mg\).*`Dose \(mg\)`"
    ):
        read(tmp_path, content, "`net yield` ~ variety + dose")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\x00\x01\x02\xff" * 9, "not text"),
        ("variety,dose,y\n", "no rows"),
        ("variety,dose,y,y\nA,1,2,3\n", "2 columns named 'y'"),
    ],
)
def test_files_without_a_usable_table(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(ValueError, match="past the size limit of 100 MB"):
        lb.from_table(tmp_path / "huge.csv", FORMULA, goal="max")

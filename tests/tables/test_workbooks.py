import re
import zipfile

import openpyxl
import pytest

import linbai as lb

ROWS = [("v", "y"), ("A", 0.1), ("A", 0.12), ("B", 0.2), ("B", 0.22)]


def workbook(path, change=lambda sheet: None, edit=lambda xml: xml):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    change(book.active)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, edit(content.decode()))
    return path


def best_mean(path):
    return lb.from_table(path, "y ~ v", goal="max").instance.means.max()


@pytest.mark.parametrize(
    ("style", "shown"),
    [("0.0%_)", 21), ("0%;[Red]-0%", 21), (r"0.0\%", 0.21), ('0.0"%"', 0.21), ("0.0_%", 0.21)],
)
def test_only_a_true_percent_format_multiplies(tmp_path, style, shown):
    def change(sheet):
        for cell in sheet["B"][1:]:
            cell.number_format = style

    assert best_mean(workbook(tmp_path / "book.xlsx", change)) == pytest.approx(shown)


def test_a_merged_outcome_is_not_several_runs(tmp_path):
    with pytest.raises(ValueError, match=r"row 3, column 'y'.*merged"):
        best_mean(workbook(tmp_path / "book.xlsx", lambda sheet: sheet.merge_cells("B2:B3")))


def test_a_placeholder_zero_is_refused_and_a_computed_one_is_not(tmp_path):
    def change(sheet):
        sheet["B5"] = "=B4-B4"

    def with_zero(xml):
        return re.sub(r"</f><v ?/>|</f><v></v>", "</f><v>0</v>", xml)

    with pytest.raises(ValueError, match=r"row 5, column 'y'.*never computed"):
        best_mean(workbook(tmp_path / "book.xlsx", change, with_zero))
    saved = workbook(
        tmp_path / "book.xlsx", change, lambda xml: with_zero(xml).replace('fullCalcOnLoad="1"', "")
    )
    assert best_mean(saved) == pytest.approx(0.11)


@pytest.mark.parametrize("start", range(0, 4800, 300))
def test_damage_anywhere_gives_the_table_or_one_message(tmp_path, fault, start):
    content = bytearray((fault.folder / "merged.xlsx").read_bytes())
    content[start : start + 40] = b"\xff" * 40
    for data in (content, content[: start + 50]):
        (tmp_path / "book.xlsx").write_bytes(data)
        try:
            outcome = best_mean(tmp_path / "book.xlsx")
        except ValueError as error:
            outcome = str(error)
        assert outcome == pytest.approx(21) or re.search("not a whole|not text", outcome)

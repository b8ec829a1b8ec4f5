"""Every line of a file is a header, a record, a rejected row or a line that is counted as skipped."""

import pytest

from dwa_core.intake import csv_files, splitting
from tests.harness import day
from tests.intake.files import sheets, workbook
from tests.reading import patched

ROWS = [("1", "a"), ("2", "b")]
EMAIL = {"fieldKey": "email", "optional": True}
SHEET = "xl/worksheets/sheet2.xml"


@pytest.mark.parametrize(
    ("content", "settings", "skipped"),
    [
        ("id,v\n1,a\n2,b\n", {}, 0),
        ("id,v\n1,a\n2,b\n\n\n", {}, 2),
        ("Towns\n\nid,v\n1,a\n,\n\nid,v\n2,b", {}, 5),
        ("Exported,today\nid,v\n1,a\n2,b\n", {}, 1),
        ("id,v\n1,a\nID, V\n2,b\n", {}, 1),
        ("sep=~\nid~v\n1~a\n2~b\n", {}, 1),
        ('"sep=;";\r\nid;v\r\n1;a\r\n2;b\r\n', {}, 1),
        ("id,v\r\n1,a\r\n2,b\r\n\x1a", {}, 0),
        ("id,v\n1,a\n2,b\x1a", {}, 0),
        ('id,v\n1,a\n2,b\n\n"END,OF,EXPORT\nTotal,2\n\n\x1a', {"skipLastRows": 2}, 4),
        ("id,v\n1,a,\n2,b,\n", {}, 0),
        ("id,v,\n1,a\n2,b\n", {}, 0),
        ("1|~|a|#|\n2|~|b|#|\n", {"delimiter": "|~|", "lineEnd": "|#|\n", "header": False}, 0),
        ("x~~id¦v~~1¦a~~2¦b~~end~~", {"delimiter": "¦", "lineEnd": "~~", "skipRows": 1, "skipLastRows": 1}, 2),
        ("id\0v\n1\0a\n2\0b\n", {"delimiter": "\0"}, 0),
    ],
)
def test_lines_that_are_no_records_are_counted(intake, content, settings, skipped):
    assert (intake.rows(content, "id:Integer", "v", format=settings), intake.content.lines_skipped) == (ROWS, skipped)


@pytest.mark.parametrize(
    ("content", "settings", "values"),
    [
        ('id,v\n1,"5\\" \\\\ \\d"\n2,\\\\host\\\n', {"escape": "\\"}, ['5" \\ \\d', "\\\\host\\"]),
        ("id,v\n1,a\\,b\\\nc\n2,\\\\\n", {"escape": "\\", "quote": ""}, ["a,b\nc", "\\"]),
        (
            "id,v\n1,\\N\n2,\\\\N\n3,a\\\\\\,\n",
            {"escape": "\\", "quote": "", "nullValues": ["\\N"]},
            [None, "\\N", "a\\,"],
        ),
        ('id||v$$1||a|\r\n"b"$$2||$$', {"delimiter": "||", "lineEnd": "$$", "quote": ""}, ['a|\r\n"b"', None]),
        ("id,v\r\n1,a\nb\r\n2,c\r\n", {"lineEnd": "\r\n"}, ["a\nb", "c"]),
    ],
)
def test_a_dialect_keeps_the_text_of_its_values(intake, content, settings, values):
    assert intake.values(content, "v", format=settings) == values


@pytest.mark.parametrize("row", ["7", "7,Smith, John", "7,Smith,", "END OF EXPORT"])
def test_a_ragged_row_is_rejected_in_its_place_and_has_no_key(intake, row):
    assert intake.rows(f'id,v\n1,"a\nz"\n\n{row}\n2,b\n', "id", "v") == [("1", "a\nz"), None, ("2", "b")]
    assert intake.query("SELECT id, dwa_rejected_fields FROM {}")[1] == (None, ",id,v,")
    assert intake.content.first_rejection.startswith("row 2: line 5 does not have 2 cells")


def test_a_ragged_row_loads_within_the_limit_and_deletes_nothing(site):
    site.simple(source={"maxRejectedRows": 1}, model={"loadingPattern": "full"})
    site.deliver(1, "1,a", "2,b", "3,c").deliver(2, "1,z", "2,b,c", "3,c").load()
    assert site.table("core.thing", "id, v") == [(1, "z"), (2, "b"), (3, "c")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,v\n1,a\nid,v,email\n2,b,c\n", "skipRows: 2"),
        ("1,a\n2,b\nid,v,email\n3,c,d\n", "line 1 could be a record"),
        ("x,a\nid,v\ny,b\n", "line 1 could be a record"),
        ("id,v,email\n1,a,b\nid,v\n2,b\n", "second header"),
        ("id,v,email\n1,a,b\nv,id,email\nb,2,c\n", "second header"),
        ("id,v\n" + "1,a\n" * 60 + "id,v,email\n2,b,c\n", "second header"),
        ("id,v,email\n1,a,b\nzone,ID,V\nx,2,b\n", "second header"),
        ("id,v,email\n1,a,b\nid,city,name\n2,c,d\n", "second header"),
        ("id,v,email\nA1,a,b\nid,v,email\nA2,a,b\ncity,ID,name\nc,A3,d\n", "second header"),
        ("id,v\n1,a\nid,x,y\n2,y,b\n", "second header"),
        ("id,v\na,b\nid,x,v\nc,y,d\n", "second header"),
        ('id,v\n1,"pipe 5\\" long"\n', "format.escape"),
        ('id,v\n1,"5" "6"\n2,b\n', "quote is out of place"),
    ],
)
def test_a_file_whose_lines_are_in_doubt_is_held(intake, content, words):
    assert words in intake.rows(content, "id", "v", EMAIL)


@pytest.mark.parametrize("rows", ["en,a id,b no,c", "1,a 2,id 3,v", "a,1 b,v c,2", "1,a x,id 3,c", "1,a 2,b x,id"])
def test_a_record_may_have_a_word_that_names_a_column(intake, rows):
    assert intake.rows("\n".join(["id,v", *rows.split()]), "id", "v") == [tuple(e.split(",")) for e in rows.split()]


@pytest.mark.parametrize("line", ["2,{}", "2,{}\n", "2,{}\n3,c\n", '2,"{}"\n'])
def test_a_line_past_the_limit_is_never_dropped(intake, monkeypatch, line):
    for module, name, size in ((csv_files, "MAX_RECORD_BYTES", 1000), (csv_files, "_BUFFER_BYTES", 2000)):
        monkeypatch.setattr(module, name, size)
    monkeypatch.setattr(splitting, "MAX_RECORD_BYTES", 1000)
    assert "a record is larger" in intake.rows("id,v\n1,a\n" + line.format("x" * 5000), "id", "v")


@pytest.mark.parametrize("name", ["csv", "csv.gz", "json", "parquet"])
def test_a_part_with_no_bytes_has_no_rows_only_under_a_marker(intake, name):
    assert intake.rows(b"", "id", name=name, completeWhen="_SUCCESS") == []
    assert isinstance(intake.rows(b"", "id", name=name), str)


def test_the_rows_of_a_sheet_are_accounted_for(intake):
    content = workbook(["Towns"], [], ["id", "v"], [1, "a"], [], ["id", "v"], [2, "b"], [], ["Total", 2])
    rows = intake.rows(content, "id", "v", name="xlsx", format={"skipLastRows": 1})
    assert (rows, intake.content.lines_skipped) == (ROWS, 6)
    assert "second header" in intake.rows(workbook(["id", "v"], [1, "a"], ["v", "id"]), "id", "v", name="xlsx")
    assert "could be a record" in intake.rows(workbook([1, "a"], ["id", "v"], [2, "b"]), "id", "v", name="xlsx")


@pytest.mark.parametrize("other", [[["id", "v"], [3, "c"]], [["store", "town"], ["s1", "Oslo"]], [[3, "c"], [4, "d"]]])
def test_a_sheet_with_data_that_is_not_read_holds_the_file(intake, other):
    content = sheets(Jan=other, Feb=[["id", "v", "email"], [1, "a", "x"]], Notes=[["Ask Ada about this"]])
    assert '"Feb" and "Jan"' in intake.rows(content, "id", "v", EMAIL, name="xlsx")
    assert intake.rows(content, "id", "v", name="xlsx", format={"sheet": "Feb"}) == ROWS[:1]


@pytest.mark.parametrize(
    ("header", "other", "is_held"),
    [
        (["id", "v"], [[2, "b"]], True),
        (["id", "v", "email"], [["x", "b"]], True),
        (["id"], [["Bob Ray"]], True),
        (["id", "v"], [["Bob van Ray"]] * 6, True),
        (["id", "v"], [["It came late, and the box was torn."]] * 50, True),
        (["id", "v"], [["id", "v"]], False),
        (["id", "v"], [["Exported:", "2026-01-31"]], False),
        (["id", "v"], [["Notes"], *[["Ask Ada before you change this."]] * 10], False),
    ],
)
def test_a_lone_record_or_a_long_column_in_another_sheet_is_no_note(intake, header, other, is_held):
    rows = intake.rows(sheets(Jan=[header, ["a"] * len(header)], Feb=other), "id", name="xlsx")
    assert '"Jan" and "Feb"' in rows if is_held else rows == [("a",)]


def test_a_formula_counts_only_by_its_saved_result(intake):
    content = workbook([None, "id", "v"], [None, 1, "=2*3"])
    assert "cell C2 has a formula" in intake.rows(content, "id", "v", name="xlsx")
    assert intake.rows(content, "id", name="xlsx") == [("1",)]
    assert intake.rows(patched(content, SHEET, "</f><v />", "</f><v>6</v>"), "v", name="xlsx") == [("6",)]
    assert "no saved result" in intake.rows(patched(content, SHEET, "</f><v />", "</f><v>0</v>"), "v", name="xlsx")


def test_an_error_cell_is_a_bad_value(intake):
    content = workbook(["Title"], [None, "id", "v"], [None, 1, "#N/A"], [None, 2, "#DIV/0!"], [None, 3, "x"])
    assert intake.rows(content, "id", "v", name="xlsx") == [None, None, ("3", "x")]
    assert '"#N/A" is an error in the sheet' in intake.content.first_rejection
    assert intake.values(content, {"fieldKey": "v", "onInvalid": "empty"}, name="xlsx") == [None, None, "x"]
    assert intake.content.rows_rejected == 0
    assert intake.rows(content, "v", name="xlsx", format={"nullValues": ["#N/A"]}) == [(None,), None, ("x",)]


def test_a_workbook_that_asks_for_all_memory_is_held_and_can_be_retracted(site):
    far = '<row r="1048576">\n <c r="XFD1048576"><v>1</v></c></row></sheetData>'
    site.simple().land("t_2026-01-01.xlsx", patched(workbook(["id", "v"]), SHEET, "</sheetData>", far))
    assert "Clear stray cells" in site.land("t_2026-01-02.xlsx", workbook(["id", "v"], [1, "good"])).trouble().reason
    assert site.command("retract", "t_2026-01-01.xlsx").exit_code == 0
    assert site.load().table("core.thing", "v") == [("good",)]


def test_the_ledger_counts_skipped_lines(site):
    site.simple().land("t_2026-01-01.csv", "Towns\n\nid,v\n1,a\n")
    assert site.load().table("dwa.files", "rows_read, lines_skipped") == [(1, 2)]


def test_a_file_that_was_read_in_the_middle_of_a_line_is_replaced_once_it_has_grown(site):
    site.simple(source={"path": "t_*.csv"}, model={"loadingPattern": "transaction"})
    site.land("t_1.csv", "id,v\n1,100\n2,12", day(1)).land("t_2.csv", "id,v\n9,9\n", day(1)).load()
    for number, text in enumerate(["5", "500\n3,7\n", "500\n3,7\n4,8\n"], 2):
        site.land("t_1.csv", f"id,v\n1,100\n2,12{text}", day(number)).load()
    assert site.table("core.thing", "id, v") == [(1, "100"), (2, "12500"), (3, "7"), (4, "8"), (9, "9")]
    assert site.table("dwa.deliveries", "delivery_time, file_count") == [(day(1), 2), (day(4), 1)]

"""Reading files: formats, spellings and strict types."""

import gzip
import io
import json
import os
import sys
import time
from datetime import date, datetime
from datetime import time as clock
from decimal import Decimal

import duckdb
import openpyxl
import pytest

from dwa_core.intake import csv_files, splitting
from tests.harness import Site, source
from tests.intake.files import parquet, publish, workbook


@pytest.mark.parametrize(
    "content",
    [
        "id,town\n1,Oslo\n2,Å\n",
        'id,town\r\n1,"Oslo"\n  \r\n2,Å\r ',
        '\ufeff"id","town"\n1,Oslo\n\ufeff"id","town"\n2,Å\n',
        "\ufeffid,town\n1,Oslo\n\ufeffid,town\n2,Å\n",
        "town,id\nOslo,1\nÅ,2",
        "\ufeffid;town\r\n1;Oslo\r\n2;Å\r\n",
        " ID \tTown\textra\n1\tOslo\tx\n\n\t\t\n2\tÅ\ty\n\n",
        'Towns of Norway, 2026\n\n"id"|"town"\n"1"|"Oslo"\n 2 |Å\n',
    ],
)
def test_a_csv_file_gives_the_same_rows_however_it_is_saved(site, content):
    assert publish(site, content, "id:Integer", "town") == [(1, "Oslo"), (2, "Å")]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('id,v\n1,5" nail\r\n2,"a\r\nb"\n3,7"\n', [('5" nail',), ("a\r\nb",), ('7"',)]),
        ("v\nv\n", [("v",)]),
        ("v\nok\nx;y\n", [("ok",), ("x;y",)]),
        ("id,v\n1,C:\\tmp\\\n2,b\n", [("C:\\tmp\\",), ("b",)]),
        ('id,v\n1,\n2,""\n', [(None,), (None,)]),
        ('id,v\n1,\\N\n2," a ""b""\nc"\n', [("\\N",), (' a "b"\nc',)]),
    ],
)
def test_text_stays_as_it_is(site, content, rows):
    assert publish(site, content, "v") == rows


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize(("inner", "end"), [("\n", "\r\n"), ("\r\n", "\n"), ("\r", "\n"), ("\n", "\r")])
def test_a_cell_of_the_first_row_may_break_lines_in_another_way_than_the_rows(site, inner, end, has_header):
    """As a spreadsheet saves a wrapped heading."""
    content = f'id,"Home{inner}town"{end}' * has_header + f'1,"a{inner}b"{end}2,c{end}'
    rows = publish(site, content, "id:Integer", "Home town", format={"header": has_header})
    assert rows == [(1, f"a{inner}b"), (2, "c")]


def test_the_decimal_commas_of_one_column_settle_the_points_of_the_others(site):
    content = "pills;budget;price\n12.000;1.500;7,25\n500;250;1.234,50\n"
    rows = publish(site, content, "pills:Integer", "budget:Decimal(9,2)", "price:Decimal(9,2)")
    assert rows == [(12000, 1500, Decimal("7.25")), (500, 250, Decimal("1234.5"))]


def test_two_sheets_with_the_fields_hold_the_file_until_one_is_named(site):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for number, name in enumerate(("Jan", "Feb")):
        (sheet := book.create_sheet(name)).append(["id"])
        sheet.append([number])
    book.save(content)
    assert '"Jan" and "Feb"' in publish(site, content.getvalue(), "id:Integer", name="xlsx")
    assert publish(site, content.getvalue(), "id:Integer", name="xlsx", format={"sheet": "Feb"}) == [(1,)]


def test_a_quote_may_first_appear_late(site):
    assert publish(site, "v,id\n" + "a,1\n" * 30_000 + '"p,q",1\n', "v")[-2:] == [("a",), ("p,q",)]


def test_a_buffer_may_end_anywhere(site, monkeypatch):
    monkeypatch.setattr(csv_files, "MAX_RECORD_BYTES", 200)
    monkeypatch.setattr(csv_files, "_BUFFER_BYTES", 400)
    monkeypatch.setattr(splitting, "_PIECE_CHARACTERS", 50)
    values = [f"{number},a\n1,b" * (number % 5 + 1) for number in range(2000)]
    assert publish(site, "id,v\n" + "".join(f'1,"{value}"\n' for value in values), "v") == [(each,) for each in values]


SPELLINGS = {
    "Integer": {"-7": -7, "007": 7, "1.0": 1, "2.6": None, "1_000": None, "0x10": None, "9223372036854775808": None},
    "Decimal(9,2)": {"1.5": Decimal("1.5"), "1.500": Decimal("1.5"), "1e2": 100, "1.005": None, "12345678": None},
    "smallint": {"7": 7, "2.6": None},
    "Boolean": {"TRUE": True, "no": False, "1": True, "2": None},
    "Date": {"2026-01-02": date(2026, 1, 2), "2026-02-30": None, "2026-01-02 10:00": None, "infinity": None},
    "Time": {"9:05": clock(9, 5), "24:00": None},
    "Timestamp": {
        "2026-06-01T10:00:00+02:00": datetime(2026, 6, 1, 8),
        "2026-06-01 10:00:00.123456Z": datetime(2026, 6, 1, 10, 0, 0, 123456),
        "2026-06-01": datetime(2026, 6, 1),
        "2026-06-01T10:00:00.1234567": datetime(2026, 6, 1, 10, 0, 0, 123456),
        "0000-06-01": None,
        "epoch": None,
    },
}


@pytest.mark.parametrize("data_type", SPELLINGS)
def test_a_value_is_taken_only_if_nothing_is_lost(site, data_type):
    spellings = SPELLINGS[data_type]
    rows = publish(site, "\n".join(["v", *spellings]), f"v:{data_type}", maxRejectedRows=9)
    assert rows == [(value,) for value in spellings.values() if value is not None]
    assert site.table("dwa.rejected_rows", "value") == sorted(
        (text,) for text, value in spellings.items() if value is None
    )


@pytest.mark.parametrize("zone", ["Europe/Oslo", "America/Los_Angeles"])
def test_the_machines_time_zone_changes_nothing(site, monkeypatch, zone):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        rows = publish(site, "v\n2025-03-30 02:30:00\n", "v:Timestamp")
    time.tzset()
    assert rows == [(datetime(2025, 3, 30, 2, 30),)]


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ({"dataType": "Date", "parseAs": "%d/%m/%Y"}, "03/04/2026", date(2026, 4, 3)),
        ({"dataType": "Timestamp", "parseAs": "epochMillis"}, "1000123", datetime(1970, 1, 1, 0, 16, 40, 123000)),
        ({"dataType": "Integer", "onInvalid": "empty"}, "n/a", None),
        ({"fieldKey": "w", "alsoKnownAs": ["v"]}, "a", "a"),
        ({"fieldKey": "w", "optional": True}, "a", None),
        ({"fieldKey": "w", "since": "2026-01-02"}, "a", None),
    ],
)
def test_a_field_says_how_it_is_read(site, field, text, value):
    assert publish(site, f"id,v\n1,{text}\n", "id", {"fieldKey": "v"} | field) == [("1", value)]


@pytest.mark.parametrize(
    ("settings", "content"),
    [
        ({"header": False}, "Å,1.5\n"),
        ({"encoding": "windows-1252", "decimal": ","}, "a;b\nÅ;1,5\n".encode("cp1252")),
        ({"encoding": "utf-16", "delimiter": "~", "quote": "'"}, "a~b\n'Å'~1.5\n".encode("utf-16")),
        ({"skipRows": 1}, "a,b\nb,a\n1.5,Å\n"),
    ],
)
def test_the_format_says_what_the_file_does_not(site, settings, content):
    assert publish(site, content, "a", "b:Decimal(2,1)", format=settings) == [("Å", Decimal("1.5"))]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("csv", "id,towns\n1,a\n", ['lacks the field "town"', "alsoKnownAs: [towns]"]),
        ("csv", "id,town\n1,a\n2,b,c\n", ["line 3", "2 cells"]),
        ("json", '{"data": []}', ["recordsAt"]),
        ("csv", "id,town,TOWN ,town\n1,a,b,c\n", ["columns 2 and 4"]),
        ("csv", b"id,town\n1,\xc5\n", ["format.encoding"]),
        ("csv", 'id,town\n1,a\n2,"b\n3,c\n', ["row 2", "quote is not closed"]),
        ("csv", "", ["empty"]),
        ("json", '[{"id": 1, "town": "a"}, {"id": 2', ["not valid JSON", "record 2."]),
        ("json", "", ["empty", "[]"]),
        ("json", "[1, 2]", ["not an object"]),
        ("parquet", "id,town\n", ["not a valid parquet file"]),
        ("dat", "id,town\n", ["format.type"]),
    ],
)
def test_a_file_that_cannot_be_read_is_held_with_the_cause(site, name, content, words):
    reason = publish(site, content, "id", "town", name=name)
    assert [word for word in words if word not in reason] == [], reason


RECORDS = ['{"id": 9007199254740993, "v": 12345678901234567.89, "ok": true}', '{"ok": null, "id": "2"}']


@pytest.mark.parametrize(("name", "content"), [("json", f"[{','.join(RECORDS)}]"), ("jsonl", "\r\n\r\n".join(RECORDS))])
def test_json_numbers_keep_every_digit(site, name, content):
    assert publish(site, content, "id:Integer", "v:Decimal(20,2)", "ok:Boolean", name=name) == [
        (9007199254740993, Decimal("12345678901234567.89"), True),
        (2, None, None),
    ]


def test_parquet_is_held_to_the_same_contract(site, tmp_path):
    query = (
        """FROM (VALUES (1.0::DOUBLE, TIMESTAMPTZ '2026-01-01 10:00:00+02', 7), (2.5, NULL, 8)) AS t ("ID", "at", n)"""
    )
    rows = publish(site, parquet(tmp_path, query), "id:Integer", "at:Timestamp", "n", name="parquet", maxRejectedRows=1)
    assert rows == [(1, datetime(2026, 1, 1, 8), "7")]
    assert site.table("dwa.rejected_rows", "row_number, value") == [(2, "2.5")]


def test_parquet_that_meets_the_contract_needs_no_conversion(site, tmp_path):
    content = parquet(tmp_path, "SELECT 'a' AS v, 1::INTEGER AS id, 1.5::DECIMAL(4,1) AS n")
    assert publish(site, content, "id:Integer", "v", "n:Decimal", name="parquet") == [(1, "a", Decimal("1.5"))]


def test_every_pair_of_csv_spectrum_matches(site, public_data):
    folder = public_data("csv-spectrum")
    answers = {path.stem: json.loads(path.read_bytes()) for path in (folder / "json").iterdir()}
    site.declare([source(name, *rows[0], path=f"{name}.csv") for name, rows in answers.items()])
    for name in answers:
        site.land(f"{name}.csv", (folder / "csvs" / f"{name}.csv").read_bytes())
    site.load()
    for name, rows in answers.items():
        found = [row[: len(rows[0])] for row in site.rows(f"SELECT * FROM published.{name} ORDER BY dwa_row")]
        assert found == [tuple(value or None for value in row.values()) for row in rows], name


JANUARY_31, FEBRUARY_3 = datetime(2026, 1, 31, 13, 5), datetime(2026, 2, 3)


@pytest.mark.parametrize(
    ("data_type", "texts", "values"),
    [
        ("Decimal(9,2)", ["1234,50", "1.234", "-7,2"], ["1234.5", 1234, "-7.2"]),
        (
            "Decimal(9,2)",
            ["1,234.50", "1,234", "(7.20)", "1 234.5", "\u22121", "2-"],
            ["1234.5", 1234, "-7.2", "1234.5", -1, -2],
        ),
        ("Decimal(9,3)", ["1,234", "1.234", "7"], [None, None, 7]),
        ("Decimal(9,3)", ["1,5", "1.5", "1.234", "1,234", "1,23,4"], ["1.5", "1.5", None, None, None]),
        ("Integer", ["1,234,567", "1,234", "1'000"], [1234567, 1234, 1000]),
        ("Integer", ["1,234", "1.000"], [None, None]),
        ("Integer", ["1.23457E+11"], [None]),
        ("Timestamp", ["31/01/2026 13:05", "03/02/2026"], [JANUARY_31, FEBRUARY_3]),
        ("Timestamp", ["1/31/2026 1:05:00 PM", "2/3/2026 12:00 am"], [JANUARY_31, FEBRUARY_3]),
        (
            "Timestamp",
            ["31 Jan 2026 13:05", "February 3, 2026", "20260203", "2026-01-31T14:05+01"],
            [JANUARY_31, FEBRUARY_3, FEBRUARY_3, JANUARY_31],
        ),
        ("Timestamp", ["03/04/2026", "02.02.2026", "1/2/26", "46053"], [None, datetime(2026, 2, 2), None, None]),
        (
            "Date",
            ["31.01.2026", "01/31/2026", "02/03/2026", "31.01.2026 10:00"],
            [date(2026, 1, 31), date(2026, 1, 31), None, None],
        ),
    ],
)
def test_a_spelling_is_taken_if_it_or_its_column_can_be_read_in_one_way_only(site, data_type, texts, values):
    rows = publish(site, "v;w\n" + "".join(f"{text};\n" for text in texts), f"v:{data_type}", maxRejectedRows=9)
    assert rows == [(Decimal(each) if isinstance(each, str) else each,) for each in values if each is not None]


@pytest.mark.parametrize(
    ("field", "text", "setting"), [("v:Date", "03/04/2026", "parseAs"), ("v:Decimal", '"1,234"', "format.decimal")]
)
def test_a_value_that_could_be_either_is_never_guessed(site, field, text, setting):
    reason = publish(site, f"v\n{text}\n", field)
    assert (reason.startswith(f'row 1, field v: "{text.strip(chr(34))}"'), setting in reason) == (True, True)


def test_a_space_after_each_separator_is_no_part_of_a_value(site):
    assert publish(site, 'id, town\n1, Oslo\n2, "A, B"\n3, \n', "town") == [("Oslo",), ("A, B",), (None,)]


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_text_with_a_nul_is_rejected_for_every_target(site, tmp_path, name):
    content = "v\na\0\n" if name == "csv" else parquet(tmp_path, "SELECT 'a' || chr(0) AS v")
    assert "without NUL" in publish(site, content, "v", name=name)


def test_excel_gives_the_rows_of_the_sheet_that_has_the_fields(site):
    rows = [
        ["Sales"],
        [],
        ["ID", "n", "day", "at", "code"],
        [1, 0.1 + 0.2, date(2026, 1, 2), clock(9, 5), "007"],
        [],
        ["ID", "n", "day", "at", "code"],
        [2.0, 1.23456789012, None, None, 7],
    ]
    fields = [
        "id:Integer",
        "n:Decimal(20,12)",
        {"fieldKey": "day", "dataType": "Date", "parseAs": "%d/%m/%Y"},
        "at:Time",
        "code",
    ]
    assert publish(site, workbook(*rows), *fields, name="xlsx") == [
        (1, Decimal("0.3"), date(2026, 1, 2), clock(9, 5), "007"),
        (2, Decimal("1.23456789012"), None, None, "7"),
    ]


def test_gzip_is_unpacked(site):
    assert publish(site, gzip.compress(b'{"id": 1}\n'), "id:Integer", name="jsonl.gz") == [(1,)]


def test_folders_with_values_in_their_names_give_fields(site):
    site.declare(source("t", "id", "country", "year:Integer", path="**/*.csv"))
    site.land("Country=N%2FA/year=2026/a.csv", "id\n1").land("country=__HIVE_DEFAULT_PARTITION__/year=1/a.csv", "id\n2")
    assert site.load().table("published.t", "id, country, year") == [("1", "N/A", 2026), ("2", None, 1)]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("csv", lambda: "id\n" + "x" * (17 * 2**20), "larger than 16 MiB"),
        ("csv", lambda: "id" + "".join(f",c{n}" for n in range(10_000)), "10,000 columns"),
        ("jsonl", lambda: json.dumps({f"c{n}": 1 for n in range(10_001)}), "10,000 columns"),
        ("csv.gz", lambda: gzip.compress(b"\n" * 2**24) * 20, "unpacks to more than 256 MiB"),
        ("csv.gz", lambda: gzip.compress(b"id\n1\n")[:-4], "not a whole gzip"),
        ("xlsx", lambda: workbook(["id"], [1], cells=["XFD1000000"]), "30,000,000 cells"),
        ("xlsx", lambda: b"id", "not a valid Excel file"),
    ],
)
def test_input_past_a_limit_is_refused_with_its_cause(site, name, content, words):
    assert words in publish(site, content(), "id", name=name)


def test_nesting_that_is_not_declared_may_be_as_deep_as_it_likes(site):
    assert publish(site, '{"id": 1, "x": ' + "[" * 100_000 + "]" * 100_000 + "}", "id", name="json") == [("1",)]


@pytest.mark.parametrize("name", ["csv", "jsonl", "parquet"])
def test_rows_keep_their_numbers_and_their_lists_when_a_file_is_read_by_several_threads(site, tmp_path, name):
    lists = [] if name == "csv" else [{"fieldKey": "same[]", "dataType": "Integer"}]
    duckdb.connect().execute(f"""
        COPY (SELECT n AS id, if(n % 80000 = 0, 'maybe', 'yes') AS ok, if(n = 9, '31.1.2026', NULL) AS day,
            [n] AS same, repeat('x', 300) AS filling FROM range(1, 250001) AS r (n))
        TO '{tmp_path}/made' (FORMAT {name.removesuffix("l")})""")
    site.declare(source("t", "id:Integer", "ok:Boolean", "day:Date", *lists, maxRejectedRows=3))
    site.land(f"t_2026-01-01.{name}", (tmp_path / "made").read_bytes()).load()
    assert site.rows("SELECT count(*) FROM published.t WHERE id = dwa_row") == [(250_000 - 3,)]
    assert site.table("dwa.rejected_rows", "row_number") == [(80_000,), (160_000,), (240_000,)]
    if lists:
        pairs = "published.t JOIN published.t_same USING (dwa_row)"
        assert site.rows(f"SELECT count(*) FROM {pairs} WHERE id = same") == [(250_000 - 3,)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such names")
def test_a_file_whose_name_is_not_utf_8_loads(site):
    site.simple().deliver(1, "1,a", part=os.fsdecode(b"_\xe6")).load().load()
    assert site.table("published.t", "v, dwa_path") == [("a", r"t_2026-01-01_\xe6.csv")]
    assert site.simple(key_type="Varchar").load(rebuild=True).table("core.thing", "id") == [("1",)]


def test_a_project_may_lie_in_a_folder_that_looks_like_a_partition(tmp_path):
    site = Site(tmp_path / "env=dev").simple(source={"maxRejectedRows": 1}).deliver(1, "1,a", "x,b")
    assert site.load().table("dwa.rejected_rows", "value") == [("x",)]


@pytest.mark.parametrize("name", ["json", "xlsx"])
@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        ([1.234, -2.5, 1234567.5, "1.234", "2,5"], {"decimal": ","}, ["1.234", "-2.5", "1234567.5", "1234", "2.5"]),
        (["1.234", "2.5"], {"decimal": ","}, '"2.5" is not'),
        ([2.5, "1,234"], {}, '"1,234" is not'),
        ([1.2345], {}, '"1.2345" is not'),
    ],
)
def test_a_files_own_numbers_say_nothing_of_how_its_texts_are_read(site, name, values, settings, expected):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for each in ["v", *values]:
        book.active.append([each])
    book.save(content)
    saved = content.getvalue() if name == "xlsx" else json.dumps([{"v": each} for each in values])
    found = publish(site, saved, "v:Decimal(12,3)", name=name, format=settings)
    assert expected in found if isinstance(expected, str) else found == [(Decimal(each),) for each in expected]

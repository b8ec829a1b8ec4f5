"""A text has one meaning, and a typed value stays exact."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from dwa_core.project.spec.paths import PathPattern
from tests.harness import fields
from tests.intake.files import parquet, workbook
from tests.reading import as_avro, as_parquet

OSLO = {"timeZone": "Europe/Oslo"}


def field(data_type, **more):
    return {"fieldKey": "v", "dataType": data_type, **more}


@pytest.mark.parametrize(
    ("content", "settings", "values"),
    [
        ("v;w\n1.250;\n8;\n", {}, [None, "8.000"]),
        ("v\tw\n1.250\t\n", {}, [None]),
        ("v\n1.250\n", {}, [None]),
        ("v;w\n1.250;\n7,5;\n", {}, ["1250.000", "7.500"]),
        ("v;w\n1.250;\n0.125;\n", {}, ["1.250", "0.125"]),
        ("v;w\n1.250;\n", {"decimal": "."}, ["1.250"]),
        ("v,w\n1.250,\n", {}, ["1.250"]),
        ('v,w\n1.250,\n"7,5",\n', {}, [None, "7.500"]),
        ('v,w\n1.250,\n"7,5",\n', {"decimal": ","}, ["1250.000", "7.500"]),
    ],
)
def test_three_digits_after_a_point_need_proof(intake, content, settings, values):
    assert intake.values(content, "v:Decimal(9,3)", format=settings) == values
    assert None not in values or "format.decimal" in intake.content.first_rejection


def test_a_word_in_place_of_a_number_is_not_blamed_on_the_decimal_mark(intake):
    assert intake.values("v\ntwelve\n", "v:Decimal(9,3)") == [None]
    assert intake.content.first_rejection.endswith('"twelve" is not a Decimal(9,3)')


def test_a_text_in_json_needs_proof_and_a_number_does_not(intake):
    assert intake.values('{"v": 1.251}\n{"v": "1.251"}\n{"v": 1.250}', "v:Decimal(9,3)", name="jsonl") == [
        "1.251",
        None,
        "1.250",
    ]
    assert intake.values('{"v": 1.251}\n{"v": 1.250}', "v:Decimal(9,3)", name="jsonl") == ["1.251", "1.250"]


@pytest.mark.parametrize("parse_as", [None, "%Y-%m-%d %H:%M"])
def test_a_local_time_must_exist_once(intake, parse_as):
    content, spec = "v\n2026-10-25 02:30\n2026-03-29 02:30\n2026-03-29 03:30\n2026-10-25 03:00\n", field("Timestamp")
    spec, clear = spec | {"parseAs": parse_as}, ["2026-03-29 01:30:00", "2026-10-25 02:00:00"]
    assert intake.values(content, spec, **OSLO) == [None, None, *clear]
    assert "ambiguousTime" in intake.content.first_rejection
    assert intake.values(content, spec, ambiguousTime="earlier", **OSLO) == ["2026-10-25 00:30:00", None, *clear]
    assert "does not exist in Europe/Oslo" in intake.content.first_rejection
    assert intake.values(content, spec | {"ambiguousTime": "later"}, **OSLO)[0] == "2026-10-25 01:30:00"


@pytest.mark.parametrize(
    ("spec", "text", "value"),
    [
        (field("Timestamp", parseAs="%Y-%m-%dT%H:%M:%SZ"), "2026-03-01T08:00:00Z", "2026-03-01 08:00:00"),
        (field("Timestamp", parseAs="%d.%m.%Y %H:%M UTC"), "01.03.2026 08:00 UTC", "2026-03-01 08:00:00"),
        (field("Timestamp", parseAs="%Y-%m-%dT%H:%M%z"), "2026-03-01T08:00Z", "2026-03-01 08:00:00"),
        (
            field("Timestamp", parseAs="%Y-%m-%d %H:%M:%S.%f"),
            "2026-03-01 08:15:30.4471239",
            "2026-03-01 07:15:30.447123",
        ),
        (field("Timestamp"), "9999-12-31T23:59:59.9999999Z", "9999-12-31 23:59:59.999999"),
        (field("Timestamp"), "9999-12-31T23:59:59-08:00", "9999-12-31 23:59:59.999999"),
        (field("Timestamp"), "0001-01-01T00:00:00", "0001-01-01 00:00:00"),
        (field("Timestamp", parseAs="epochSeconds"), "1.1234569", "1970-01-01 00:00:01.123456"),
        (field("Time"), "23:59:59.9999999", "23:59:59.999999"),
        (field("Timestamp"), "/Date(1772352000000+0100)/", "2026-03-01 08:00:00"),
        (field("Timestamp"), "/Date(-62135596800000)/", "0001-01-01 00:00:00"),
        (field("Date"), "/Date(1772319600000+0100)/", "2026-03-01"),
        (field("Date"), "/Date(1772352000000)/", None),
        (field("Date", parseAs="%d/%m/%Y"), "01/01/0001", "0001-01-01"),
        (field("Date", parseAs="%d/%m/%Y"), "01/01/26", None),
        (field("Date", parseAs="%d/%m/%Y"), "01/01/0000", None),
        (field("Date"), "0000-12-19", None),
        (field("Date"), "19.12.0000", None),
        (field("Date"), "00001219", None),
        (field("Decimal(9,2)", parseAs="base64"), "MDk=", "123.45"),
        (field("Decimal(9,2)", parseAs="base64"), "z8c=", "-123.45"),
        (field("Decimal(9,2)", parseAs="base64"), "AA==", "0.00"),
        (field("Decimal(9,2)", parseAs="base64"), '{"scale":1,"value":"MDk="}', "1234.50"),
        (field("Decimal(9,2)", parseAs="base64"), '{"scale":3,"value":"MDk="}', None),
        (field("Decimal(9,2)", parseAs="base64"), "?", None),
        (field("Decimal(9,2)", round=True), "-0.125", "-0.13"),
        (field("Decimal(9,2)", round=True), "0,004", "0.00"),
        (field("Integer", round=True), "2.5", "3"),
        (field("Decimal(3,2)", round=True), "9.999", None),
    ],
)
def test_a_spelling_gives_its_one_value(intake, spec, text, value):
    assert intake.values(f"w;v\n1;{text}\n", spec, **OSLO) == [value]


def test_a_message_names_the_setting_that_mends_a_number(intake):
    for text, setting in (
        ("MDk=", "parseAs: base64"),
        ("0.125", "round: true"),
        ("n/a", "nullValues"),
        ("Total", "skipLast"),
    ):
        assert (intake.values(f"v\n{text}", "v:Decimal(9,2)"), setting in intake.content.first_rejection) == (
            [None],
            True,
        )


def test_text_in_a_sheet_is_never_taken_for_its_own_number(intake):
    content = workbook(["v"], ["5.0-"], ["1.23457E+11"], ["1.234.567"], [2.0])
    assert intake.values(content, "v:Integer", name="xlsx")[:2] == ["-5", None]


@pytest.mark.engines("duckdb", "postgres")
def test_a_group_holds_a_file_whose_keys_were_cut_to_microseconds(site):
    site.simple(key_type="Timestamp").deliver(1, "2026-03-01 08:00:00.1234560,a").load()
    assert "finer than a microsecond" in site.deliver(2, "2026-03-01 08:00:00.1234567,b").trouble().reason
    assert site.table("core.thing", "v") == [("a",)]
    assert site.command("approve", "t_2026-01-02.csv").exit_code == 0
    assert site.load().table("core.thing", "v") == [("b",)]


def test_json_keeps_the_spelling_of_its_numbers(intake):
    texts = [
        "1.10",
        "1e2",
        "-0",
        "0.0000001",
        "12345678901234567890.10",
        '{"a":[1.50,2E+3],"b":"x:1.10, \\"2.50"}',
        "7",
    ]
    assert intake.values("\n".join(f'{{"v": {each}}}' for each in texts), "v", name="jsonl") == texts
    assert intake.values(f'{{"r": [{{"v": {texts[5]}}}]}}', "v", name="json", recordsAt="r") == [texts[5]]
    assert intake.values('{"v": 1e2}\n{"v": 1.000}\n{"v": 1e30}', "v:Integer", name="jsonl") == ["100", "1", None]


@pytest.mark.parametrize("name", ["parquet", "avro", "jsonl", "xlsx"])
def test_a_double_is_its_shortest_form_without_its_noise(intake, name):
    values = [0.1 + 0.2, 59.97, 123456789.12, 1e-07, 1 / 3]
    content = {
        "parquet": lambda: as_parquet({"v": values}),
        "avro": lambda: as_avro({"v": "double"}, [{"v": each} for each in values]),
        "jsonl": lambda: "\n".join(json.dumps({"v": each}) for each in values),
        "xlsx": lambda: workbook(["v"], *([each] for each in values)),
    }[name]()
    expected = ["0.300000000", "59.970000000", "123456789.120000000", "0.000000100"]
    assert intake.values(content, "v:Decimal", name=name) == [*expected, None]
    assert intake.values(content, field("Decimal", round=True), name=name) == [*expected, "0.333333333"]
    assert intake.values(content, "v:Decimal(20,17)", name=name)[4] == "0.33333333333333330"


WIDE = Decimal("12345678901234567.89")
TYPED = [
    (pa.float32(), 0.1, "Decimal(20,18)", "0.100000000000000000"),
    (pa.decimal256(76, 38), WIDE, "Decimal(38,2)", str(WIDE)),
    (pa.decimal256(50, 38), Decimal(0), "Integer", "0"),
    (pa.decimal256(50, 3), Decimal("1.250"), "Decimal(9,3)", "1.250"),
    (pa.decimal128(9, 3), Decimal("1.250"), "Decimal(9,3)", "1.250"),
    (pa.binary(), '{"town":"Malmö"}'.encode(), "Varchar", '{"town":"Malmö"}'),
    (pa.binary(), b"\xff\0", "Varchar", "\\xFF\\x00"),
    (pa.timestamp("ns"), datetime(2026, 3, 1, 8), "Timestamp", "2026-03-01 08:00:00"),
]


@pytest.mark.parametrize(("kind", "value", "data_type", "expected"), TYPED)
def test_a_parquet_value_is_exact_at_any_depth(intake, kind, value, data_type, expected):
    nested = pa.array([[{"v": value}, None]], pa.list_(pa.struct({"v": kind})))
    content = as_parquet({"v": pa.array([value], kind), "l": nested}, use_deprecated_int96_timestamps=True)
    assert intake.values(content, field(data_type), name="parquet", **OSLO) == [expected]
    assert intake.rows(content, field(data_type), field(data_type, path="l[]"), name="parquet", **OSLO) == [(expected,)]
    assert intake.query('SELECT "l.v"::VARCHAR FROM {}', "l", "[]") == [(expected,), (None,)]


def test_parquet_in_an_encoding_that_duckdb_lacks_is_read(intake):
    column = pa.array([Decimal("1.50")], pa.decimal128(7, 2))
    content = as_parquet({"v": column}, use_byte_stream_split=True, use_dictionary=False)
    assert intake.values(content, "v:Decimal(7,2)", name="parquet") == ["1.50"]


def test_a_typed_day_must_be_in_the_calendar(intake, tmp_path):
    content = parquet(tmp_path, "SELECT unnest(['0000-12-19', 'infinity', '0001-01-01']::DATE[]) AS v")
    assert intake.values(content, "v:Date", name="parquet") == [None, None, "0001-01-01"]
    source = intake.source("v:Date")
    assert intake.reader.inspect(source, "t.parquet", len(content), lambda length: content[-length:]) is None


def test_avro_values_are_exact(intake):
    types = {
        "f": ["null", "float"],
        "d": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "day": {"type": "int", "logicalType": "date"},
    }
    record = {"f": 0.1, "d": WIDE, "at": datetime(2026, 3, 1, 8, tzinfo=UTC), "day": date(2026, 3, 1)}
    assert intake.rows(
        as_avro(types, [record]), "f", "d:Decimal(30,2)", "at:Timestamp", "day:Date", name="avro", **OSLO
    ) == [("0.1", str(WIDE), "2026-03-01 08:00:00", "2026-03-01")]


@pytest.mark.parametrize(
    ("pattern", "path", "time"),
    [
        ("t/year=%Y/month=%m/day=%d/*.parquet", "t/year=2026/month=3/day=1/a.parquet", datetime(2026, 3, 1)),
        ("%Y/%m/t_%Y%m%d.csv", "2026/3/t_20260312.csv", datetime(2026, 3, 12)),
        ("%Y/%m/t_%Y%m%d.csv", "2026/4/t_20260312.csv", None),
        ("t_%Y%m%d.csv", "t_2026111.csv", None),
        ("**/å *_%Y-%m-%d*", "a/å b_2026-03-12.csv", datetime(2026, 3, 12)),
        ("*_*_*_*_*_*%Y.csv", "a_" * 500 + ".tmp", None),
    ],
)
def test_a_date_code_needs_no_leading_zero_where_no_digit_can_be_beside_it(pattern, path, time):
    parsed = PathPattern.parse(pattern)
    assert (parsed.matches(path), parsed.time_in(path, UTC)) == (bool(time), time)


@pytest.mark.engines("duckdb", "postgres")
def test_a_float_in_a_table_loads_as_its_shortest_form(site):
    site.load()
    with site.opened() as embedded, embedded.services.warehouse.session() as session:
        values = (
            "CAST(123456.7 AS REAL) AS f, CAST(0.1 AS FLOAT8) + CAST(0.2 AS FLOAT8) AS d, CAST(0.126 AS FLOAT8) AS v"
        )
        large = "CAST(123456789.12 AS FLOAT8) AS large"
        session.run([site.for_target(f"CREATE TABLE mart.floats AS SELECT {values}, {large}")])
    specs = fields("f:Decimal", "d:Decimal", "large:Decimal", field("Decimal(9,2)", round=True))
    site.declare({"name": "t", "table": "mart.floats", "fields": specs}).load()
    assert site.table("published.t", "f, d, large, v") == [
        tuple(map(Decimal, ("123456.7", "0.3", "123456789.12", "0.13")))
    ]

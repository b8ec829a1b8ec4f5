"""`dwa query --out`: what another program reads from the file is what the warehouse has."""

import csv
import io
from datetime import UTC, date, datetime, time
from decimal import Decimal

import openpyxl
import pytest
from pyarrow import parquet

from tests.harness import group, model, source

TEXTS = ["=1+1", "+47 22", "-5", "@x", " =a", "007", 'a,"b"\nc', "\\N", "NULL", "日本 é", "<r><t>x</t></r>", "_x000D_"]
TYPED = ["v", "n:Decimal(38,9)", "d:Date", "t:Timestamp", "b:Boolean"]


def saved(site, sql, name, *options):
    result = site.command("query", sql, "--out", str(path := site.folder / "a=1 [x]" / name), *options)
    assert result.exit_code == 0, result.output
    assert [each.name for each in path.parent.iterdir() if each.name.startswith(".")] == []
    return path


def parquet_rows(path):
    with path.open("rb") as file:
        return list(zip(*(each.to_pylist() for each in parquet.read_table(file).columns), strict=True))


def csv_rows(path):
    return list(csv.reader(io.StringIO(path.read_bytes().decode(), newline="")))


def cells(path):
    return list(openpyxl.load_workbook(path).active.iter_rows())


def values(texts):
    return "VALUES " + ", ".join(f"('{each}')" for each in texts)


@pytest.mark.engines("duckdb", "postgres", "snowflake", "databricks")
def test_each_format_has_every_value_in_the_querys_order(site):
    names = [each.partition(":")[0] for each in TYPED]
    site.declare(
        source("t", "id:Integer", *TYPED),
        model("Thing", "*id:Integer", *TYPED),
        group("t", *(f"{each}>Thing.{each}" for each in ("id", *names))),
    )
    rows = ['1,"a,""b""\nc",0.000000001,2026-01-02,2026-01-02 03:04:05.678901,true', "2,,,,,", "3,\\N,0,,,false"]
    site.deliver(1, *rows, f"{2**63 - 1},é,-12345678901234567890.5,,,", header="id,v,n,d,t,b").load()
    sql = "SELECT id, v, n, d, t, b /* æøå */ FROM core.thing ORDER BY id DESC; -- all"
    assert parquet_rows(saved(site, sql, "r.parquet")) == site.rows(sql.partition(";")[0])
    assert csv_rows(saved(site, sql, "r.csv")) == [
        ["id", *names],
        [str(2**63 - 1), "é", "-12345678901234567890.500000000", "", "", ""],
        ["3", "\\N", "0.000000000", "", "", "false"],
        ["2", "", "", "", "", ""],
        ["1", 'a,"b"\nc', "0.000000001", "2026-01-02", "2026-01-02 03:04:05.678901", "true"],
    ]
    assert [[each.value for each in row] for row in cells(saved(site, sql, "r.xlsx"))][1:] == [
        [str(2**63 - 1), "é", "-12345678901234567890.500000000", None, None, None],
        [3, "\\N", 0, None, None, False],
        [2, None, None, None, None, None],
        [1, 'a,"b"\nc', 1e-9, datetime(2026, 1, 2), datetime(2026, 1, 2, 3, 4, 5, 679000), True],
    ]
    nothing = saved(site, "SELECT id, d FROM core.thing WHERE 1 = 0", "none.parquet")
    with nothing.open("rb") as file:
        assert list(map(str, parquet.read_schema(file).types)) == ["int64", "date32[day]"]


@pytest.mark.engines("duckdb", "postgres")
def test_results_that_no_table_has_keep_their_digits_and_names(site, engine):
    sql = f"""SELECT SUM(x) AS n, CAST(1.5 AS DECIMAL(3, 1)) * 0.25 AS n, '' AS "a ""b", INTERVAL '1 microsecond' AS i,
        TIMESTAMPTZ '2026-01-01 01:00:00+01' AS z, TIME '01:02:03' AS t, CAST('ab' AS BYTEA) AS y, ARRAY[1, 2] AS l
        FROM (VALUES (CAST({2**63 - 1} AS BIGINT)), (2)) AS v (x)"""
    listed, moment = [1, 2] if engine == "duckdb" else "{1,2}", datetime(2026, 1, 1, tzinfo=UTC)
    assert parquet_rows(saved(site, sql, "r.parquet")) == [
        (2**63 + 1, Decimal("0.375"), "", "00:00:00.000001", moment, time(1, 2, 3), b"ab", listed)
    ]
    assert csv_rows(saved(site, sql, "r.csv"))[0][:3] == ["n", "n_2", 'a "b']
    assert [each.value for each in cells(saved(site, sql, "r.xlsx"))[1]][4:6] == [datetime(2026, 1, 1), time(1, 2, 3)]
    gaps = "SELECT * FROM (VALUES (NULL), (''), (NULL), ('a\r\nb'), (NULL)) AS v (x)"
    assert parquet_rows(saved(site, gaps, "r.parquet")) == [(None,), ("",), (None,), ("a\r\nb",), (None,)]
    assert "SELECT" not in csv_rows(saved(site, "EXPLAIN SELECT 1", "plan.csv"))[0]


@pytest.mark.engines("postgres")
def test_a_number_that_no_decimal_holds_comes_as_its_text(site):
    sql = f"SELECT CAST('NaN' AS NUMERIC), {10**40}.5, 1 / 3.0"
    assert parquet_rows(saved(site, sql, "r.parquet")) == [("NaN", f"{10**40}.5", Decimal("0.33333333333333333333"))]


def test_text_stays_text_in_a_workbook(site):
    sql = f"""SELECT x AS "=A1", DATE '1900-01-01', DATE '9999-12-31', 'nan'::DOUBLE FROM ({values(TEXTS)}) AS v (x)"""
    rows = cells(saved(site, sql, "r.xlsx"))
    # Excel writes an underscore that would start an escape as _x005F_. openpyxl leaves that as it is.
    assert [(row[0].value.replace("_x005F", ""), row[0].data_type) for row in rows] == [
        (each, "s") for each in ["=A1", *TEXTS]
    ]
    assert [each.value for each in rows[1][1:]] == [str(date(1900, 1, 1)), datetime(9999, 12, 31), "nan"]


def test_a_csv_has_no_formula_unless_it_is_asked_for_verbatim(site):
    sql = f'SELECT x AS "=A1", -1 AS n FROM ({values(TEXTS)}) AS v (x)'
    result = site.command("query", sql, "--format", "csv")
    guarded = ["'=A1", "'=1+1", "'+47 22", "-5", "'@x", "' =a", *TEXTS[5:]]
    assert list(csv.reader(io.StringIO(result.stdout))) == [
        [text, "-1" if n else "n"] for n, text in enumerate(guarded)
    ]
    assert "before 5 texts" in result.stderr
    assert [row[0] for row in csv_rows(saved(site, sql, "r.txt", "--format", "csv", "--verbatim"))] == ["=A1", *TEXTS]


@pytest.mark.parametrize(
    ("sql", "arguments", "words"),
    [
        ("FROM range(1048576)", ["--out", "r.xlsx"], "a sheet takes 1,048,575"),
        ("SELECT repeat('x', 32768) AS long", ["--out", "r.xlsx"], "long has a text of 32,768"),
        ("SELECT CAST('x' || range AS INT) FROM range(3)", ["--out", "r.xlsx"], "Could not convert"),
        ("DELETE FROM core.thing", ["--out", "r.xlsx"], "read-only"),
        ("/* nothing */", ["--out", "r.xlsx"], "no result"),
        ("SELECT 1", ["--out", "r.xlsx", "--format", "csv"], "not the name of a csv"),
        ("SELECT 1", ["--out", "r.dat"], "Add --format"),
        ("SELECT 1", ["--format", "parquet"], "--out rows.parquet"),
        ("SELECT 1", ["--out", "warehouse.duckdb", "--format", "csv"], "part of the warehouse"),
    ],
)
def test_a_refusal_says_why_and_leaves_the_earlier_file(site, monkeypatch, sql, arguments, words):
    earlier = site.simple().load().write("r.xlsx", "earlier")
    monkeypatch.chdir(site.folder)
    result = site.command("query", sql, *arguments)
    assert (result.exit_code, words in result.output, earlier.read_text()) == (2, True, "earlier"), result.output
    assert list(site.folder.glob(".dwa-*")) == []


@pytest.mark.engines("duckdb", "postgres")
def test_it_reads_the_prefixed_schemas(site):
    site.configure(target=site.settings["target"] | {"schemaPrefix": "ada_"}).simple().deliver(1, "1,a").load()
    assert site.command("query", "SELECT id, v FROM core.thing", "--format", "csv").stdout == "id,v\n1,a\n"

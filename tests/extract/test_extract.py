"""Sources in other databases, on real PostgreSQL, MariaDB and SQLite."""

import os
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from random import Random
from types import SimpleNamespace

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dwa_core.extract import connection, fetching
from dwa_core.extract.addresses import Address
from dwa_core.extract.cursors import Cursor
from dwa_core.extract.databases import SqlServer
from dwa_core.hosting.local import Folder
from dwa_core.project.reading import read_project
from dwa_core.project.spec.problems import ProjectError
from dwa_core.runtime import embedded
from dwa_core.runtime.retries import RetryPolicy
from tests import servers
from tests.erasing import erase, places_with
from tests.harness import fields, group, later, model
from tests.source_databases import PASSWORD, MariaDB, postgres_origin, sqlite_origin

NOON = "'2026-03-01 12:00:00'"
everywhere = pytest.mark.parametrize("origin", ["postgres", "mariadb", "sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("origin", ["postgres"], indirect=True)


@pytest.fixture(scope="session")
def mariadb():
    with MariaDB().running() as server:
        yield server


@pytest.fixture
def origin(request, engines, tmp_path, monkeypatch):
    """An empty database, whose URL is in ERP_URL."""

    def named(made):
        monkeypatch.setenv("ERP_URL", made.url)
        return made

    monkeypatch.setattr(embedded, "_RETRY_POLICY", RetryPolicy(when_busy=0, after_failures=()))
    match getattr(request, "param", "sqlite"):
        case "postgres":
            with engines["postgres"].empty() as target:
                yield named(postgres_origin(target["url"]))
        case "mariadb":
            yield named(request.getfixturevalue("mariadb").empty())
        case _:
            yield named(sqlite_origin(tmp_path / "my erp.db"))


def things(site, origin=None, rows="", *, source=None, **extract):
    """Declare the source t on the table t (id, v, changed), which is made if an origin is given."""
    if origin:
        kind = "timestamp" if origin.kind == "postgres" else "datetime(6)"
        origin.run(f"CREATE TABLE t (id int, v varchar(20), changed {kind}); INSERT INTO t VALUES {rows}")
    own = {"url": "${ERP_URL}", **({} if "query" in extract else {"table": "t"}), **extract}
    declared = {"name": "t", "extract": own, "fields": fields("id:Integer", "v"), **(source or {})}
    mapped = group("things", "id>Thing.Id", "v>Thing.V", source=declared["name"])
    return site.declare(declared, model("Thing", "*Id:Integer", "V"), mapped)


def again(site, name="t"):
    with site.opened() as opened:
        return opened.rerun(name).problems


def landed(site):
    return sorted((site.folder / "published/extracts").rglob("*.parquet"), key=lambda each: each.name.split("_")[1])


def test_without_a_cursor_each_extraction_is_a_snapshot_and_an_unchanged_table_lands_nothing(site, origin):
    things(site, origin, "(1, 'a', NULL), (2, 'b', NULL), (3, NULL, NULL)").load()
    origin.run("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, 'a', NULL)")
    assert (again(site), len(landed(site))) == ([], 1)
    origin.run("DELETE FROM t WHERE id = 2; UPDATE t SET v = '' WHERE id = 3")
    assert len(landed(site.load())) == 1, "nothing is due without a schedule"
    assert (again(site), site.table("core.thing", "id")) == ([], [(1,), (3,)])

    # With a cursor from now on, the snapshots still say what was deleted.
    things(site, cursor="id", overlap="0").load()
    origin.run("INSERT INTO t VALUES (4, 'd', NULL)")
    assert again(site) + again(site, "things") == []
    assert site.table("core.thing", "id") == [(1,), (3,), (4,)]
    assert pq.read_table(landed(site)[-1])["id"].to_pylist() == [3, 4]


@everywhere
def test_a_cursor_misses_no_row_at_its_instant_within_the_overlap_or_without_a_time(site, origin):
    rows = f"(1, 'old', '2026-01-01'), (2, 'a', {NOON}), (3, 'ahead', '2999-01-01'), (4, 'never', NULL)"
    things(site, origin, rows, cursor="changed", overlap="1h").load()
    assert (again(site), len(landed(site))) == ([], 1)
    origin.run(f"""INSERT INTO t VALUES (5, 'same instant', {NOON}), (6, 'late', '2026-03-01T11:00:00');
        UPDATE t SET v = 'b' WHERE id IN (2, 4)""")
    assert again(site) == []
    assert sorted(pq.read_table(landed(site)[1])["id"].to_pylist()) == [2, 3, 4, 5, 6]
    assert site.table("core.thing", "id, v") == [
        (1, "old"),
        (2, "b"),
        (3, "ahead"),
        (4, "b"),
        (5, "same instant"),
        (6, "late"),
    ]


@on_postgres
def test_a_transaction_that_commits_after_a_later_one_is_found_by_default(site, origin):
    origin.run("CREATE DOMAIN moment AS timestamptz; CREATE TABLE t (id int, v text, changed moment DEFAULT now())")
    with psycopg.connect(origin.url) as slow:
        slow.execute("INSERT INTO t VALUES (1, 'slow', now() - interval '1 minute')")
        origin.run("INSERT INTO t VALUES (2, 'quick')")
        zone = {"timeZone": "Pacific/Kiritimati"}
        assert things(site, cursor="changed", source=zone).load().table("core.thing", "id, v") == [(2, "quick")]
    assert (again(site), site.table("core.thing", "id, v")) == ([], [(1, "slow"), (2, "quick")])


@pytest.mark.parametrize("seed", range(int(os.environ.get("DWA_TEST_SEEDS", "1"))))
def test_core_equals_the_table_after_any_late_changes_and_crashes(site, origin, monkeypatch, seed):
    random, write, table, clock = Random(seed), Folder.write, {0: "first"}, 100

    def crash_before(*_):
        raise KeyboardInterrupt

    def crash_after(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    things(site, origin, f"(0, 'first', {clock})", cursor="changed", overlap="5").load()
    for step, crash in enumerate(random.sample([crash_before, crash_after], 2)):
        for key in random.sample(range(6), 3):
            table[key], clock = f"v{step}", clock + random.choice([0, 0, 9])
            changed = clock - random.choice([0, 5])
            origin.run(f"DELETE FROM t WHERE id = {key}; INSERT INTO t VALUES ({key}, 'v{step}', {changed})")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(Folder, "write", crash)
            again(site)
        assert (dict(site.load().table("core.thing", "id, v")), len(landed(site))) == (table, step + 2)


def test_the_cursor_does_not_pass_a_held_or_retracted_file_and_follows_a_restored_table(site, origin):
    things(site, origin, "(1, 'a', 10)", cursor="changed", overlap="0").load()
    origin.run("INSERT INTO t VALUES (2, 'b', 20), ('three', 'c', 30)")
    (held,) = again(site)
    assert ("three" in held.reason, again(site), len(landed(site))) == (True, [held], 2)
    origin.run("UPDATE t SET id = 3 WHERE v = 'c'")
    again(site)
    assert site.table("core.thing", "id") == [(1,), (2,), (3,)]

    assert site.command("retract", held.subject, f"extracts/t/{landed(site)[2].name}").exit_code == 0
    assert (again(site), site.table("core.thing", "id")) == ([], [(1,), (2,), (3,)])
    origin.run("DELETE FROM t; INSERT INTO t VALUES (4, 'd', 1)")
    assert (again(site), site.table("core.thing", "id")[-1]) == ([], (4,))


def test_a_new_field_is_fetched_for_all_rows_and_a_new_name_fetches_none(site, origin):
    rows = f"(1, 'a', '2026-01-01'), (2, 'b', {NOON})"
    things(site, origin, rows, cursor="changed").load()
    wider = {"fields": fields("id:Integer", "v", "changed:Timestamp")}
    things(site, cursor="changed", source=wider).load()
    assert pq.read_table(landed(site)[1]).num_rows == 2
    things(site, cursor="changed", source=wider | {"name": "erp", "renamedFrom": "t"}).load()
    assert (again(site, "erp"), len(landed(site)), site.run().stray_files) == ([], 2, [])


def test_the_cursor_outlasts_the_files_that_retain_lets_expire(site, origin, monkeypatch):
    things(site, origin, "(1, 'a', 10)", cursor="changed", overlap="0", source={"retain": "1d"}).load()
    for step in (1, 2, 3):
        later(monkeypatch, days=3 * step)
        origin.run(f"UPDATE t SET v = 'v{step}', changed = {10 + step}")
        assert again(site) == []
    assert ("expired",) in site.table("dwa.files", "status")
    assert "_from_12_to_13_" in landed(site)[-1].name


def test_an_optional_column_is_fetched_for_all_rows_once_the_table_has_it(site, origin):
    own = {"fields": [*fields("id:Integer", "v"), {"fieldKey": "w", "optional": True}]}
    things(site, origin, "(1, 'a', 10), (2, 'b', 20), (3, 'c', '')", cursor="changed", overlap="0", source=own).load()
    origin.run("ALTER TABLE t ADD w text DEFAULT 'x'")
    assert again(site) + again(site) == []
    assert [pq.read_table(each)["w"].to_pylist() for each in landed(site)[1:]] == [["x", "x", "x"]]
    assert "not declared" not in site.command("status").output, "only the cursor is in no field"


@on_postgres
def test_a_column_may_have_any_name(site, origin):
    things(site, query="SELECT 1 AS id, 'a' AS v, 2 AS r, 3 AS q, 4 AS dwa_row, 5 AS one")
    assert site.load().table("core.thing", "id, v") == [(1, "a")]


def test_a_guid_from_sql_server_has_small_letters_as_from_anywhere():
    database = SqlServer(None)
    assert database.value(database.column("id", "uniqueidentifier(0,0)")) == "LOWER(CAST(q.[id] AS NVARCHAR(MAX)))"


def test_money_and_real_in_a_query_on_sql_server_pass_through_no_double():
    class Driver:
        def stream(self, query):
            yield pa.RecordBatch.from_pylist([], pa.schema([("id", pa.int64()), *((n, pa.float64()) for n in "mrf")]))

        def rows(self, query):
            return [("money", "real", "float")]

    database = SqlServer(Driver())
    _, money, real, double = database.columns(SimpleNamespace(table=None, query="SELECT * FROM t"))
    assert database.value(money) == "CAST(CAST(q.[m] AS DECIMAL(19, 4)) AS VARCHAR(50))"
    widened = pa.chunked_array([[0.10000000149011612]])
    assert database.received(real, widened).cast(pa.string()).to_pylist() == ["0.1"]
    assert database.received(double, widened) == widened


WIDE = "12345678901234567890.123456789012345678"
VALUES = {
    "postgres": [
        ("numeric", WIDE, "Decimal(38,18)", Decimal(WIDE)),
        ("money", "12.34", "Decimal(12,2)", Decimal("12.34")),
        ("real", "1.1", "Decimal(12,9)", Decimal("1.1")),
        ("timestamptz", "'2026-07-01 12:00:00.000001+05'", "Timestamp", datetime(2026, 7, 1, 7, 0, 0, 1)),
        ("timestamp", "'2026-07-01 12:00'", "Timestamp", datetime(2026, 7, 1, 10)),
        ("date", "'9999-12-31'", "Date", date(9999, 12, 31)),
        ("date", "'infinity'", "Date", None),
        ("time", "'01:02:03.5'", "Time", time(1, 2, 3, 500_000)),
        ("boolean", "true", "Boolean", True),
        ("interval", "'1 day'", "Varchar", "1 day"),
        ("int[]", "'{1,2}'", "Varchar", "{1,2}"),
        ("jsonb", """'{"é": 1}'""", "Varchar", '{"é": 1}'),
    ],
    "mariadb": [
        ("decimal(38,18)", WIDE, "Decimal(38,18)", Decimal(WIDE)),
        ("bigint unsigned", "18446744073709551615", "Decimal(20,0)", 2**64 - 1),
        ("float", "1.1", "Decimal(12,9)", Decimal("1.1")),
        ("timestamp(6)", "'2026-07-01 12:00:00.000001'", "Timestamp", datetime(2026, 7, 1, 9, 0, 0, 1)),
        ("datetime", "'2026-07-01 12:00'", "Timestamp", datetime(2026, 7, 1, 10)),
        ("date", "'0000-00-00'", "Date", None),
        ("bit", "1", "Boolean", True),
        ("boolean", "false", "Boolean", False),
        ("time", "'30:00'", "Varchar", "30:00:00"),
        ("point", "POINT(1, 2)", "Varchar", "POINT(1 2)"),
        ("text", "'é🙂'", "Varchar", "é🙂"),
    ],
    "sqlite": [
        ("text", f"'{WIDE}'", "Decimal(38,18)", Decimal(WIDE)),
        ("real", "1.234", "Decimal(12,2)", None),
        ("real", "1.234", "Decimal(12,3)", Decimal("1.234")),
        ("int", "9223372036854775807", "Integer", 2**63 - 1),
        ("text", "'0x1F'", "Integer", None),
        ("text", "'2026-07-01 12:00'", "Timestamp", datetime(2026, 7, 1, 10)),
        ("boolean", "1", "Boolean", True),
        ("text", "'=é'", "Varchar", "=é"),
        ("", "NULL", "Varchar", None),
    ],
}


@everywhere
def test_values_arrive_exactly_or_are_judged_as_in_any_file(site, origin):
    kinds, written, types, expected = zip(*VALUES[origin.kind], strict=True)
    names = [f"c{number}" for number in range(len(kinds))]
    origin.run(f"""CREATE TABLE t ({", ".join(f"{name} {kind}" for name, kind in zip(names, kinds, strict=True))});
        INSERT INTO t VALUES ({", ".join(written)})""")
    own = [{"fieldKey": name, "dataType": kind, "onInvalid": "empty"} for name, kind in zip(names, types, strict=True)]
    site.declare(
        {"name": "t", "extract": {"url": "${ERP_URL}", "table": "t"}, "timeZone": "Europe/Oslo", "fields": own}
    )
    assert site.load().table("published.t", ", ".join(names)) == [expected]
    assert str(pq.read_schema(landed(site)[0]).field("c0").type) == "decimal128(38, 18)"


@on_postgres
def test_a_value_that_does_not_fit_far_into_the_rows_rejects_only_its_row(site, origin, monkeypatch):
    monkeypatch.setattr(fetching, "_GROUP_BYTES", 1)
    monkeypatch.setattr(connection, "_BYTES_AHEAD", 1)
    query = "SELECT CASE g WHEN 19000 THEN 0.5 ELSE g END AS id, 'x' AS v FROM generate_series(1, 20000) g -- all;"
    things(site, query=query, source={"maxRejectedRows": "1"}).load()
    assert site.rows("SELECT count(*), max(id) FROM core.thing") == [(19_999, 20_000)]


@on_postgres
def test_a_number_that_does_not_fit_puts_no_other_in_doubt(site, origin):
    origin.run("CREATE TABLE t (a numeric, b numeric, c text); INSERT INTO t VALUES (1.234, 1.000, 'n/a')")
    origin.run("INSERT INTO t VALUES ('NaN', 'NaN', NULL)")
    types = {"a": "Decimal(12,3)", "b": "Integer", "c": "Decimal(12,3)"}
    own = [{"fieldKey": name, "dataType": kind, "onInvalid": "empty"} for name, kind in types.items()]
    site.declare({"name": "t", "extract": {"url": "${ERP_URL}", "table": "t"}, "fields": own}).load()
    assert site.table("published.t", "a, b, c") == [(Decimal("1.234"), 1, None), (None, None, None)]
    reasons = repr(site.table("dwa.rejected_rows", "reason"))
    assert ("extract.query" in reasons, "format." in reasons) == (True, False)


FAILING = "SELECT g AS id, (CASE WHEN g > 9000 THEN {} END)::text AS v FROM generate_series(1, 10000) g"
OPTIONAL = {"fields": [each | {"optional": True} for each in fields("id:Integer", "v")]}
SENSITIVE = {"fields": [*fields("id:Integer"), {"fieldKey": "v", "classification": {"sensitive": "true"}}]}


@pytest.mark.parametrize(
    ("origin", "change", "declared", "said"),
    [
        ("postgres", "port", {}, "cannot be reached"),
        ("mariadb", "port", {}, "cannot be reached"),
        ("mariadb", (PASSWORD, f"{PASSWORD}x"), {}, "sign-in failed: ERROR 1045"),
        ("postgres", (PASSWORD, f"{PASSWORD}/x"), {}, "percent-encoded"),
        ("sqlite", ("erp.db", "gone.db"), {}, "no such SQLite file"),
        ("postgres", None, {"table": "gone"}, 'relation "gone" does not exist'),
        ("sqlite", None, {"cursor": "chnaged"}, 'Did you mean "changed"'),
        ("sqlite", None, {"query": "SELECT 1 AS other", "source": OPTIONAL}, 'no one column "id"'),
        ("postgres", None, {"query": FAILING.format("pg_terminate_backend(pg_backend_pid())")}, "cannot be reached"),
        ("postgres", None, {"query": FAILING.format("('Ada' || g)::int"), "source": SENSITIVE}, "failed on a row"),
        ("postgres", None, {"query": FAILING.format("pg_sleep(9)"), "timeout": "1s"}, "Raise extract.timeout"),
    ],
    indirect=["origin"],
)
def test_a_failure_is_told_without_the_url_and_lands_nothing(site, origin, monkeypatch, capfd, change, declared, said):
    things(site, origin, "(1, 'a', NULL)", **declared)
    if change == "port":
        change = origin.url.rpartition(":")[2].partition("/")[0], str(servers.free_port())
    monkeypatch.setenv("ERP_URL", url := origin.url.replace(*change) if change else origin.url)
    result = site.command("run")
    shown = result.output + "".join(capfd.readouterr()) + repr(site.table("dwa.failures"))
    assert (result.exit_code, landed(site)) == (1, [])
    assert said in " ".join(result.output.split())
    assert [secret for secret in (url, PASSWORD, "127.0.0.1", "reader", "Ada") if secret in shown] == []


def test_the_doctor_looks_for_the_columns(site, origin):
    assert "has its columns" in things(site, origin, "(1, 'a', NULL)").command("doctor").output
    assert "is no time or number" in things(site, cursor="v").command("doctor").output


def test_a_message_loses_the_password_in_any_spelling(tmp_path):
    address = Address.parse("postgresql+psycopg://ada:p%40ss@db.test/erp?sslpassword=other", tmp_path)
    assert address.hidden(f"{address.url} p@ss p%40ss other ada@DB.test adapt") == "*** *** *** *** ***@*** adapt"


def test_the_overlap_grows_by_the_hour_that_clocks_go_back():
    cursor = Cursor("changed", "timestamp", timedelta(minutes=10), "Europe/Oslo")
    assert cursor.start(datetime(2026, 10, 25, 2, 59)) == datetime(2026, 10, 25, 1, 49)
    assert cursor.start(datetime(2026, 10, 26, 2, 59)) == datetime(2026, 10, 26, 2, 49)


@pytest.mark.parametrize(
    ("declared", "said"),
    [
        ({"url": f"mysql://ada:{PASSWORD}@db/erp"}, "Keep the password out of the project"),
        ({"url": f"ada:{PASSWORD}"}, "Write url as"),
        ({"table": "t; DROP TABLE t"}, "Write table or schema.table"),
        ({"table": "t", "query": "SELECT 1"}, "either table or query"),
        ({"overlap": "1h"}, "Only a cursor has an overlap"),
        ({"source": {"path": "t.csv"}}, "no use for path"),
        ({"cursor": "V", "source": SENSITIVE}, "Choose one that is not sensitive"),
    ],
)
def test_a_wrong_declaration_names_its_fix(site, declared, said):
    with pytest.raises(ProjectError, match=said) as refused:
        read_project(things(site, **declared).folder)
    assert PASSWORD not in str(refused.value)


@pytest.mark.parametrize(
    ("key", "pattern", "said"), [("*Id:Integer", "full", "would delete"), ("Id:Integer", "transaction", "business key")]
)
def test_a_pattern_that_would_delete_or_double_rows_is_refused(site, key, pattern, said):
    things(site, cursor="changed").declare(models=model("Thing", key, "V", loadingPattern=pattern))
    with pytest.raises(ProjectError, match=said):
        read_project(site.folder)


SHOP = """
CREATE TABLE region (country char(2), code int, name varchar(20), PRIMARY KEY (country, code));
CREATE TABLE customers (id int PRIMARY KEY, email varchar(50), country char(2), region_code int, referrer_id int,
    FOREIGN KEY (country, region_code) REFERENCES region (country, code),
    FOREIGN KEY (referrer_id) REFERENCES customers (id));
CREATE TABLE orders (order_no bigint PRIMARY KEY, buyer int, payer int, total decimal(12,2), placed date,
    FOREIGN KEY (buyer) REFERENCES customers (id), FOREIGN KEY (payer) REFERENCES customers (id));
CREATE TABLE order_lines (ord bigint, line int, is_gift boolean, PRIMARY KEY (ord, line),
    FOREIGN KEY (ord) REFERENCES orders (order_no));
CREATE TABLE tags (label varchar(9) UNIQUE);
CREATE TABLE order_tags (ord bigint, tag varchar(9), PRIMARY KEY (ord, tag),
    FOREIGN KEY (ord) REFERENCES orders (order_no), FOREIGN KEY (tag) REFERENCES tags (label));
CREATE TABLE notes (said text);
INSERT INTO region VALUES ('NO', 3, 'Oslo');
INSERT INTO customers VALUES (1, 'a@b.no', 'NO', 3, NULL), (2, NULL, NULL, NULL, 1);
INSERT INTO orders VALUES (7, 1, 2, 9.99, '2026-03-01');
INSERT INTO order_lines VALUES (7, 1, true);
INSERT INTO tags VALUES ('rush');
INSERT INTO order_tags VALUES (7, 'rush')"""


@everywhere
def test_infer_drafts_objects_and_relations_from_the_keys(site, origin, monkeypatch):
    origin.run(SHOP)
    monkeypatch.delenv("ERP_URL")
    first = site.command("infer", origin.url, "region")
    rest = site.command(
        "infer", origin.url, "order_lines", "order_tags", "orders", "customers", "tags", "notes", "region"
    )
    assert "notes: It has no key" in rest.output
    written = "".join(each.read_text() for each in site.folder.rglob("*.yaml"))
    assert PASSWORD not in first.output + rest.output + written
    monkeypatch.setenv("SOURCE_URL", origin.url)
    site.load()
    customers = site.table("core.customer", "id, region_country, region_code, referrer_customer_id")
    assert customers == [(1, "NO", 3, None), (2, None, None, 1)]
    orders = site.table('core."order"', "order_no, buyer_customer_id, payer_customer_id, total, placed")
    assert orders == [(7, 1, 2, Decimal("9.99"), date(2026, 3, 1))]
    assert site.table("core.order_line", "order_no, line, is_gift") == [(7, 1, True)]
    assert site.table("core.order_tag", "order_no, tag_label") == [(7, "rush")]
    project = read_project(site.folder)
    assert [name for name, each in project.entities.items() if each.is_pair] != []
    assert project.sources["customers"].source.fields[1].classification.sensitive


def test_infer_never_repeats_a_url(site):
    url = f"postgresql://ada:{PASSWORD}@127.0.0.1:{servers.free_port()}/erp"
    for arguments in ([url], ["t", url], [url, url], [url, "t"], [url.partition("//")[2], "t"]):
        result = site.command("infer", *arguments)
        assert (result.exit_code, PASSWORD in result.output) == (2, False), result.output


def test_the_timer_in_azure_extracts_on_schedule(site, cloud, origin, monkeypatch):
    things(site, origin, f"(1, 'a', {NOON})", cursor="changed", source={"schedule": "0 * * * *"})
    cloud.push().timer().drain()
    origin.run(f"INSERT INTO t VALUES (2, 'b', {NOON})")
    cloud.timer().drain()
    assert site.table("core.thing", "id, v") == [(1, "a")]
    later(monkeypatch, hours=1)
    cloud.timer().drain()
    assert site.table("core.thing", "id, v") == [(1, "a"), (2, "b")]
    assert [each.name[:19] for each in cloud.published.list_blobs()] == ["extracts/t/changes_"] * 2


def test_an_erasure_lists_the_extracted_files_and_the_table_that_have_the_key(site, origin):
    report = erase(things(site, origin, f"(1, 'Zygoma', {NOON})").load(), "Thing", "1")
    assert report["files"] == [file.relative_to(site.folder / "published").as_posix() for file in landed(site)] != []
    assert "The table that the source t reads has these records too." in report["outOfReach"]
    assert places_with(site, "Zygoma") == []

"""What is particular to PostgreSQL: real processes side by side, enforced keys, grants, and scripts."""

import json
import random
import subprocess
import sys
from secrets import token_hex
from time import sleep

import psycopg
import pytest

from dwa_core.cli.starter import EXAMPLES, copy_new
from dwa_core.project.reading import read_project
from tests.engines import Postgres
from tests.harness import fields, group, model, source, task
from tests.star import execute

pytestmark = pytest.mark.engines("postgres")
SECRET = {"fieldKey": "v", "classification": {"category": "contact", "sensitive": True}}

# With no locks at all, so that only the fence keeps the workers apart.
WORKER = """
import random, sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from dwa_core.errors import TransientError
from dwa_core.runtime.embedded import wire_embedded
from dwa_core.runtime.handlers import handle
from dwa_core.ledger.messages import Arrival, Load
from dwa_core.ledger.services import Observer
from dwa_core.project.reading import read_project

services = wire_embedded(read_project(Path(sys.argv[1])), Observer()).services
services = replace(services, locks=SimpleNamespace(hold=lambda names: nullcontext()))
paths = sorted(file.path for file in services.files.list())
random.Random(sys.argv[2]).shuffle(paths)
for path in paths[::2] + [""] * 3:
    for name in [path[0]] if path else services.project.sources:
        for message in (Arrival(source=name), Load(group=name)):
            while True:
                with suppress(TransientError):
                    handle(services, message, [path] if path else [])
                    break
"""


def connect(site):
    return psycopg.connect(site.settings["target"]["url"], autocommit=True)


def test_four_processes_that_share_a_parent_give_the_result_of_one(site, other_site):
    for each in (site, other_site):
        each.declare(
            [source(name, "id:Integer", "v", "parent:Integer") for name in "abcp"],
            [
                model("P", "*Id:Integer", "V"),
                *(model(name, "*Id:Integer", "V", relations=[{"to": "P"}]) for name in "ABC"),
            ],
            [
                group("p", autoMap="P", loadingPattern="full"),
                *(group(name, "parent>P.Id", autoMap=name.upper()) for name in "abc"),
            ],
        ).load()
        chance = random.Random(5)
        for name in "abcp":
            for number in range(1, 7):
                rows = [f"{key},{chance.choice('xy')},{chance.randrange(20)}" for key in chance.sample(range(20), 12)]
                each.deliver(number, *rows, header="id,v,parent", name=name)
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, site.folder, str(number)]) for number in range(4)]
    assert [worker.wait() for worker in workers] == [0] * 4
    assert site.snapshot() == other_site.load().snapshot()
    assert site.table("dwa.failures") == []


def test_keys_are_enforced(site):
    site.declare(
        source("t", "id", "v"),
        [model("Sale", "*Id", relations=[{"to": "Shop"}]), model("Shop", "*Id", "Name")],
        group("t", "id>Sale.Id", "v>Shop.Id"),
    ).deliver(1, "1,a").load()
    refused = [
        "DELETE FROM core.shop",
        *(f"INSERT INTO {name} SELECT * FROM {name}" for name in ("core.sale", "published.t_rows")),
    ]
    with connect(site) as database:
        for statement in refused:
            with pytest.raises(psycopg.IntegrityError):
                database.execute(statement)


def test_readers_get_no_sensitive_column_in_any_layer_and_a_change_is_applied_in_place(site):
    reader, trusted = f"Reader {token_hex(3)}", f"trusted_{token_hex(3)}"
    site.configure(target=site.settings["target"] | {"readerRoles": [reader], "unmaskedRoles": [trusted]})
    tables = ["published.t", "published.t_rows", "ensemble.sat_thing_things", "core.thing", "core.thing_history"]
    with connect(site) as database:
        database.execute(f'CREATE ROLE "{reader}"; CREATE ROLE {trusted}')

        def may(role, column):
            test = "SELECT has_column_privilege(%s, %s, %s, 'SELECT')"
            return {database.execute(test, (role, table, column)).fetchone()[0] for table in tables}

        site.simple().deliver(1, "1,a").load()
        database.execute("CREATE VIEW public.mine AS SELECT id FROM core.thing_history")
        assert may(reader, "v") == {True}
        site.simple(source={"fields": fields("id:Integer", SECRET, {"fieldKey": "w", "optional": True})})
        site.declare(models=model("Thing", "*Id:Integer", "V", "W")).load()
        assert (may(reader, "id"), may(reader, "v"), may(trusted, "v")) == ({True}, {False}, {True})
        assert database.execute("SELECT col_description('core.thing'::regclass, 2)").fetchall() == [
            ("[category: contact; sensitivity: sensitive]",)
        ]
        database.execute(f'SET ROLE "{reader}"')
        assert database.execute("SELECT id FROM core.thing_history").fetchall() == [(1,)]


def test_readers_select_all_columns_of_masked_views_through_any_change_and_read_check_results(site):
    def declare(number="Integer", name="Thing", *more, **renamed):
        site.declare(
            source("t", "id:Integer", SECRET, SECRET | {"fieldKey": "n", "dataType": number}),
            model(name, "*Id:Integer", "V", f"N:{number}", *more, **renamed),
            group("t", *(f"{each}>{name}.{each.title()}" for each in ("id", "v", "n"))),
        )
        site.write("marts/d.yaml", {"name": "D", "kind": "dimension", "from": name})

    reader = f"reader_{token_hex(3)}"
    site.configure(target=site.settings["target"] | {"readerRoles": [reader]})
    site.write(
        "tasks/t.yaml", task("work", "t", runCommand="CREATE TABLE IF NOT EXISTS work AS SELECT 1 AS id, 'a' AS v")
    )
    site.write(
        "marts/f.yaml",
        {
            "name": "F",
            "kind": "fact",
            "key": "id",
            "sql": "SELECT id, v FROM work",
            "dependencies": ["work"],
            "notSensitive": "id",
        },
    )
    site.write("checks/c.yaml", {"name": "c", "sql": "SELECT v FROM published.t"})
    with connect(site) as database:
        database.execute(f"CREATE ROLE {reader}; SET ROLE {reader}")

        def seen(table):
            cursor = database.execute(f"SELECT * FROM {table}")
            rows = [dict(zip((each.name for each in cursor.description), row, strict=True)) for row in cursor]
            return [(row["id"], row["v"], row.get("n")) for row in rows if row["id"]]

        site.deliver(1, "1,hush,5", header="id,v,n")
        for change, rebuild in (((), False), (("Decimal", "Thing", "W"), False), (("Varchar",), True)):
            declare(*change)
            site.load(rebuild=rebuild)
            for table in ("published.t", "core.thing", "core.thing_history", "mart.d"):
                assert seen(f"{table}__masked") == [(1, "***", "***" if rebuild else None)]
        declare("Varchar", "Item", renamedFrom="Thing")
        site.load()
        assert (seen("core.item__masked"), seen("mart.f__masked")) == ([(1, "***", "***")], [(1, "***", None)])
        assert database.execute("SELECT DISTINCT sample_rows FROM dwa.check_results WHERE value = 1").fetchall() == [
            ('[{"v": "***"}]',)
        ]
        site.configure(target=site.settings["target"] | {"readerRoles": []}).load()
        for refused in ("SELECT v FROM mart.f", "SELECT * FROM dwa.check_results"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                database.execute(refused)


def test_a_table_that_someone_else_made_is_left_alone(site):
    with connect(site) as database:
        database.execute("CREATE SCHEMA core; CREATE TABLE core.thing AS SELECT 1 AS id")
    assert "core.thing that DWA did not make" in site.simple().command("run").output


def test_a_password_is_in_no_message(site):
    for url in (site.settings["target"]["url"].replace("dwa:unused@", "nobody:s3cret@"), "postgresql:/x s3cret"):
        result = site.simple().configure(target={"type": "postgres", "url": url}).command("run")
        assert (result.exit_code > 0, "s3cret" in result.output) == (True, False)


def test_psql_builds_and_loads_the_demo_from_the_scripts(site, other_site, tmp_path):
    def psql(*arguments):
        command = [Postgres.program("psql"), "-qX", "-v", "ON_ERROR_STOP=1", site.settings["target"]["url"], *arguments]
        subprocess.run(command, check=True, capture_output=True)

    for each in (site, other_site):
        copy_new(EXAMPLES / "shop/project", each.folder)
    for part in ("on_time", "late"):
        copy_new(EXAMPLES / "shop" / part, other_site.folder / "published")
    other_site.load().command("sql", "--dialect", "postgres", "--out", str(tmp_path / "sql"))
    psql(*(f"--file={path}" for path in sorted((tmp_path / "sql/ddl").iterdir())))
    sources = read_project(site.folder).sources
    for name, path, time, is_full in reversed(
        other_site.table("dwa.deliveries", "source, path, delivery_time, is_full")
    ):
        columns = ", ".join(field.stored.name for field in sources[name].fields)
        other_site.rows(
            f"COPY (SELECT {columns} FROM published.{name} WHERE dwa_path = '{path}' "
            f"ORDER BY dwa_row) TO '{tmp_path}/typed.csv'"
        )
        psql("-c", f"\\copy published.{name}_rows ({columns}) FROM '{tmp_path}/typed.csv' CSV HEADER")
        psql("-c", f"CALL dwa.register('{name}', '{path}', '{time}', {is_full})")
        psql(f"--file={tmp_path}/sql/load/{name}.sql")
    assert site.snapshot() == other_site.snapshot() == site.load().snapshot()


def test_a_large_first_load_leaves_the_same_indexes_and_spares_those_that_others_rely_on(site, monkeypatch):
    monkeypatch.setattr("dwa_core.generate.load.MANY_KEYS", 0)
    monkeypatch.setattr("dwa_core.ledger.commit._MANY_BYTES", 0)
    site.declare(
        source("t", "id", "v"),
        [model("A", "*Id", "V"), model("B", "*Id", relations=[{"to": "C"}]), model("C", "*Id")],
        [group("a", source="t", autoMap="A"), group("b", "id>B.Id", "v>C.Id", source="t")],
    ).load()
    execute(site, "CREATE TABLE mart.own (a VARCHAR REFERENCES core.a (id))")

    def indexes():
        constraints = site.table(
            "pg_constraint WHERE connamespace::REGNAMESPACE::TEXT IN ('core', 'published')", "conname"
        )
        return site.table("pg_indexes WHERE schemaname IN ('core', 'published')", "indexdef"), constraints

    before = indexes()
    assert site.deliver(1, "1,x").load().table("ensemble.hub_a JOIN ensemble.hub_b USING (id)", "id") == [("1",)]
    assert indexes() == before


def test_a_first_load_into_tables_that_were_analyzed_while_empty_does_not_scan_them_for_each_row(site):
    execute(site.simple().load(), "VACUUM ANALYZE").deliver(1, *(f"{key},a" for key in range(2000))).load()
    with connect(site) as connection:
        # A session's counts are in once it has ended.
        open_ones = "SELECT FROM pg_stat_activity WHERE application_name = 'dwa' AND datname = CURRENT_DATABASE()"
        while connection.execute(open_ones).rowcount:
            sleep(0.01)
    ((added, scans),) = site.table("pg_stat_user_tables WHERE relname = 'thing'", "n_tup_ins, seq_scan")
    assert (added, scans < 20) == (2000, True)


def test_text_that_means_something_to_copy_stays_text(site):
    values = ["\\N", "\\.", "a\tb", "a\r\nb\rc", "ends with \\", '"quoted", too', "\\\\n", "\x01\x08", None]
    lines = [json.dumps({"id": number, "v": value}) for number, value in enumerate(values)]
    site.simple().land("t_2026-01-01.jsonl", "\n".join(lines)).load()
    assert site.table("published.t", "id, v") == list(enumerate(values))


def test_a_key_that_no_index_takes_fails_with_the_way_out(site):
    site.declare(source("t", "id", "v"), model("Thing", "*Id", "V"), group("t", "id>Thing.Id", "v>Thing.V"))
    site.deliver(1, "1,a").deliver(2, f"{token_hex(2000)},b")
    assert "Correct or retract the file with a longer one" in site.command("run").output
    assert site.command("retract", "t_2026-01-02.csv").exit_code == 0
    assert site.table("core.thing", "id, v") == [("1", "a")]

"""Current rows live once: in core where one group describes an object, and beside it where several do."""

import duckdb
import pytest

from dwa_core.ledger.services import Loaded
from dwa_core.warehouse.duckdb import DuckDBSession
from dwa_core.warehouse.interfaces import DataError
from tests.harness import ALL_ENGINES, group, model, source
from tests.star import execute


def with_groups(site, *names):
    groups = {"t": group("t", "id>Thing.Id", "v>Thing.V"), "u": group("u", "id>Thing.Id", "w>Thing.W")}
    return site.declare(
        [source("t", "id:Integer", "v"), source("u", "id:Integer", "w"), source("parts", "id", "thing:Integer")],
        [model("Thing", "*Id:Integer", "V", "W"), model("Part", "*Id", relations=[{"to": "Thing"}])],
        [*map(groups.get, names), group("parts", "id>Part.Id", "thing>Thing.Id")],
    )


def with_files(site):
    return site.deliver(1, "1,a", "2,a").deliver(3, "1,b").deliver(1, "p,9", header="id,thing", name="parts")


@pytest.mark.engines(*ALL_ENGINES)
def test_a_second_group_and_its_removal_lose_nothing(site, other_site, engine):
    alone = with_files(with_groups(site, "t")).load().snapshot()
    assert [name for name in alone if "current" in name] == []
    if engine == "postgres":
        views = [
            f"CREATE VIEW public.on_{n} AS SELECT * FROM {each}"
            for n, each in enumerate(("core.thing_history", "ensemble.hub_thing"))
        ]
        execute(site, *views, "GRANT SELECT ON core.thing, core.thing_history, ensemble.sat_thing_t TO PUBLIC")

    # With no rows of its own, a group comes and goes by itself.
    with_groups(site, "t", "u").load()
    assert with_groups(site, "t").load().snapshot() == alone
    for each in (with_groups(site, "t", "u"), with_files(with_groups(other_site, "t", "u"))):
        each.deliver(2, "1,x", "9,y", header="id,w", name="u").load()
    assert site.snapshot() == other_site.snapshot()
    assert len(site.table("dwa.runs WHERE mapping_group = 't'")) == 1
    assert with_groups(site, "t").load(rebuild=True).snapshot() == alone
    if engine == "postgres":
        assert (
            len(
                site.table("information_schema.table_privileges WHERE grantee = 'PUBLIC' AND table_name LIKE '%thing%'")
            )
            == 3
        )
        assert (len(site.table("public.on_0")), len(site.table("public.on_1"))) == (3, 3)


def test_a_hub_names_the_source_that_first_mentioned_each_key(site):
    with_groups(site, "t").deliver(1, "p,9", header="id,thing", name="parts").load().deliver(1, "1,a", "9,a").load()
    assert site.table("ensemble.hub_thing", "id, dwa_record_source") == [(1, "t"), (9, "parts")]


@pytest.mark.engines("duckdb", "postgres")
def test_constraints_can_be_left_out(site):
    constraints = "information_schema.table_constraints WHERE table_schema = 'core' AND constraint_type <> 'CHECK'"
    rows = with_files(with_groups(site, "t")).load().snapshot()
    assert site.table(constraints)
    assert (site.configure(constraints=False).load(rebuild=True).snapshot(), site.table(constraints)) == (rows, [])
    assert site.deliver(2, "1,c").load().versions() == "a[1,2) c[2,3) b[3,-)"


def test_a_key_that_is_made_after_a_large_first_load_holds_as_one_made_before(site, monkeypatch):
    monkeypatch.setattr("dwa_core.generate.load.MANY_KEYS", 0)
    with_groups(site, "t").load()
    described = "duckdb_columns() WHERE schema_name = 'core'", "table_name, column_name, is_nullable, comment"
    before = site.table(*described)
    assert with_files(site).load().table("core.thing", "id, v") == [(1, "b"), (2, "a"), (9, None)]
    assert site.table(*described) == before
    with pytest.raises(DataError, match="Duplicate key"):
        execute(site, "INSERT INTO core.thing (id) VALUES (2)")


@pytest.mark.parametrize(
    "last", ["CREATE TABLE dwa.put_off", "ADD UNIQUE", "DROP TABLE dwa.put_off", "SET checkpoint_threshold"]
)
def test_a_key_that_follows_its_load_is_made_once_after_a_crash(site, monkeypatch, last):
    def execute_until_killed(session, sql):
        result = send(session, sql)
        if last in sql:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr("dwa_core.generate.load.MANY_KEYS", 0)
    send = DuckDBSession._execute
    with_groups(site, "t").load().deliver(1, "1,a", "2,a")
    with monkeypatch.context() as patch:
        patch.setattr(DuckDBSession, "_execute", execute_until_killed)
        with pytest.raises(KeyboardInterrupt):
            site.load()
    assert site.load().table("core.thing", "id, v") == [(1, "a"), (2, "a")]
    keys = "duckdb_constraints() WHERE table_name = 'thing' AND constraint_type = 'UNIQUE'"
    assert site.table(keys, "constraint_column_names") == [(["id"],)]
    assert not site.table("duckdb_tables() WHERE table_name LIKE 'put_off%'") + list(site.folder.rglob("put_off*"))


@pytest.mark.parametrize("is_lasting", [False, True])
def test_a_load_is_reported_though_its_key_meets_a_fault_and_the_key_gets_more_memory(site, monkeypatch, is_lasting):
    def execute_with_little_memory(session, sql):
        if "ADD UNIQUE" in sql and (is_lasting or "RESET memory_limit" not in sent):
            raise duckdb.OutOfMemoryException("Out of Memory")
        sent.append(sql)
        return send(session, sql)

    monkeypatch.setattr("dwa_core.generate.load.MANY_KEYS", 0)
    send, sent = DuckDBSession._execute, []
    keys = "duckdb_constraints() WHERE table_name = 'thing' AND constraint_type = 'UNIQUE'", "constraint_column_names"
    with_groups(site, "t").load().deliver(1, "1,a", "2,a")
    with monkeypatch.context() as patch:
        patch.setattr(DuckDBSession, "_execute", execute_with_little_memory)
        assert [loaded.group for loaded in site.load().recorder.of(Loaded)] == ["t"]
    assert site.table(*keys) == ([] if is_lasting else [(["id"],)])
    assert site.load().table(*keys) == [(["id"],)]

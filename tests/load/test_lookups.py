"""Groups that look another source up, and sources that are tables."""

import json
import random
from dataclasses import replace
from decimal import Decimal

import pytest

from dwa_core.ledger.messages import Arrival, Load
from dwa_core.load.staging import Stager
from dwa_core.project.reading import read_project
from dwa_core.runtime.embedded import wire_embedded
from dwa_core.runtime.handlers import handle
from tests.harness import ALL_ENGINES, day, fields, group, later, model, source, task
from tests.star import execute


def blend(site, rates=None, **lookup):
    lookups = [{"source": "rates", "on": {"v": "code"}, **lookup}]
    return site.declare(
        [source("t", "id:Integer", "v"), rates or source("rates", "code", "rate", fullPath="all_%Y-%m-%d*")],
        model("Thing", "*Id:Integer", "V"),
        group("t", "id>Thing.Id", "rates.rate>Thing.V", lookups=lookups),
    )


def rates(site, number, *rows, name="rates", **more):
    return site.deliver(number, *rows, header="code,rate", name=name, **more)


@pytest.mark.engines(*ALL_ENGINES)
@pytest.mark.slow_on("databricks")
def test_a_lookup_sees_the_other_source_as_it_stood_and_follows_its_late_files(site):
    rates(blend(site), 1, "eur,10", "usd,9").deliver(2, "1,eur", "2,yen").deliver(4, "1,eur", "2, usd").load()
    assert (site.versions(1), site.versions(2)) == ("10[2,-)", "NULL[2,4) 9[4,-)")
    rates(rates(site, 3, "eur,11"), 5, "eur,12").load()
    assert (site.versions(1), site.versions(2)) == ("10[2,4) 11[4,-)", "NULL[2,4) 9[4,-)")
    (dry,) = json.loads(site.command("retract", "rates_2026-01-03.csv", "--dry-run", "--json").output)["differences"]
    assert (dry["keysChanged"], dry["versionsRemoved"]) == (1, 1)
    site.command("retract", "rates_2026-01-03.csv")
    assert site.versions(1) == "10[2,-)"


@pytest.mark.engines
def test_a_lookup_that_would_multiply_rows_holds_the_delivery_until_that_is_mended(site):
    rates(blend(site), 1, "eur,10", "eur,11", "usd,9", "usd,9").deliver(2, "1,eur").deliver(3, "2,usd")
    assert "would multiply its rows, as rates has several that differ for code = eur" in site.trouble().reason
    assert site.table("core.thing", "id, v") == [(2, "9")]
    assert rates(site, 1, "eur,10", "usd,9").load().table("core.thing", "id, v") == [(1, "10"), (2, "9")]


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize(("join", "pattern"), [("left", "incremental"), ("inner", "incremental"), ("left", "full")])
def test_blended_rows_depend_only_on_the_set_of_files(site, join, pattern):
    chance, own, theirs = random.Random(join + pattern), {}, {}
    blend(site, join=join, loadingPattern=pattern)
    arrivals = [(name, number) for name in ("t", "rates", "all") for number in chance.sample(range(1, 8), 3)]
    for name, number in chance.sample(arrivals, len(arrivals)):
        if name == "t":
            own[number] = {key: chance.choice("abc") for key in chance.sample(range(4), 3)}
            site.deliver(number, *(f"{key},{code}" for key, code in own[number].items())).load()
        else:
            rows = theirs[number, name == "all"] = {code: str(chance.randint(1, 9)) for code in chance.sample("abc", 2)}
            rates(site, number, *map(",".join, rows.items()), name=name).load()
        expected = {}
        for when, rows in sorted(own.items()):
            known = {}
            for (_, is_full), more in sorted(each for each in theirs.items() if each[0][0] <= when):
                known = more if is_full or pattern == "full" else known | more
            expected |= {key: known.get(code) for key, code in rows.items() if code in known or join == "left"}
        assert dict(site.table("core.thing", "id, v")) == expected


@pytest.mark.engines("postgres")
def test_a_key_that_is_not_known_yet_comes_from_the_next_undated_file(site):
    blend(site, source("rates", "code", "rate", path="rates.csv")).deliver(1, "1,eur", "2,usd")
    site.deliver(4, "1,eur", "2,usd").deliver(6, "1,eur").load()
    site.land("rates.csv", "code,rate\neur,10\n", modified=day(3)).load()
    assert (site.versions(1), site.versions(2)) == ("10[1,-)", "NULL[1,-)")
    site.land("rates.csv", "code,rate\neur,11\nusd,9\n", modified=day(5)).load()
    assert (site.versions(1), site.versions(2)) == ("10[1,6) 11[6,-)", "NULL[1,4) 9[4,-)")
    retraction = ("retract", "rates.csv", "--at", "2026-01-03")
    (dry,) = json.loads(site.command(*retraction, "--dry-run", "--json").output)["differences"]
    site.command(*retraction)
    assert (site.versions(1), site.versions(2), dry["versionsAdded"]) == ("11[1,-)", "9[1,-)", 2)


@pytest.mark.engines("postgres")
def test_undated_files_give_the_same_rows_in_any_order(site, other_site):
    chance = random.Random(0)
    files = [
        (f"t_2026-01-0{number}.csv", "id,v\n" + "".join(f"{key},{key}\n" for key in range(4)), None)
        for number in (1, 3, 4, 7)
    ]
    for name, number in (("rates_a", 2), ("rates_b", 4), ("all_2026-01-05", 5), ("rates_c", 6), ("rates_d", 8)):
        rows = "".join(f"{code},{number}\n" for code in chance.sample(range(4), 2))
        files.append((f"{name}.csv", f"code,rate\n{rows}", day(number)))
    for each in (site, other_site):
        blend(each, source("rates", "code", "rate", path="rates_*", fullPath="all_%Y-%m-%d*"))
    for file in [*files[:4], *chance.sample(files[4:], 5)]:
        other_site.land(*file)
        site.land(*file).load() if file[2] else site.land(*file)
    assert site.snapshot() == other_site.load().snapshot()
    assert site.table("core.thing_history WHERE dwa_valid_from < '2026-01-02' AND v > ''", "v") == [("2",), ("2",)]


@pytest.mark.engines("postgres")
def test_the_undated_files_of_one_export_all_serve_the_deliveries_before_them(site):
    blend(site, source("rates", "code", "rate", path="rates/*.csv")).deliver(1, "1,eur", "2,usd")
    site.land("rates/a.csv", "code,rate\neur,10\n").load().land("rates/b.csv", "code,rate\nusd,9\neur,11\n").load()
    assert site.table("core.thing", "id, v") == [(1, "10"), (2, "9")]


def test_the_first_snapshot_of_a_table_serves_the_deliveries_before_it(site):
    table = {"name": "rates", "table": "mart.rates", "fields": fields("code", "rate")}
    execute(site, "CREATE SCHEMA mart", "CREATE TABLE mart.rates AS SELECT 'eur' AS code, '10' AS rate")
    assert blend(site, table).deliver(1, "1,eur").load().versions(1) == "10[1,-)"


def test_lookups_chain_and_join_on_the_fields_of_a_list(site):
    lookups = [
        {"source": "skus", "on": {"lines.sku": "sku"}},
        {"source": "kinds", "name": "k", "on": {"skus.kind": "kind"}},
    ]
    site.declare(
        [
            source("t", "id", {"fieldKey": "sku", "path": "lines[]"}),
            source("skus", "sku", "kind"),
            source("kinds", "kind", "label"),
        ],
        model("Line", "*Id", "*Sku", "Label"),
        group(
            "t",
            "id>Line.Id",
            "lines.sku>Line.Sku",
            {"from": "k.label", "to": "Line.Label", "optionalCalculation": "upper(label)"},
            lookups=lookups,
        ),
    )
    site.deliver(1, "a,x", header="sku,kind", name="skus").deliver(1, "x,tea", header="kind,label", name="kinds")
    site.land("t_2026-01-01.json", json.dumps([{"id": "1", "lines": [{"sku": "a"}, {"sku": "b"}]}])).load()
    assert site.table("core.line", "sku, label") == [("a", "TEA"), ("b", None)]
    assert "kinds.label" in site.command("lineage", "Line.Label").output


@pytest.mark.engines("postgres")
def test_a_load_that_commits_what_it_looked_up_before_a_late_file_is_owed_again(site, monkeypatch):
    from tests.runtime.crashing import NO_LOCKS

    stage = Stager.stage
    services = replace(
        wire_embedded(read_project(blend(site).load().deliver(2, "1,eur").folder), site.recorder).services,
        locks=NO_LOCKS,
    )
    handle(services, Arrival(source="t"))
    with monkeypatch.context() as patch:
        patch.setattr(Stager, "stage", lambda stager: handle(services, Arrival(source="rates")) or stage(stager))
        rates(site, 1, "eur,10")
        handle(services, Load(group="t"))
    assert (site.versions(1), '"waiting": 1' in site.command("status", "--json").output) == ("NULL[2,-)", True)
    assert site.load().versions(1) == "10[2,-)"


@pytest.mark.parametrize(
    ("lookup", "message"),
    [
        ({"source": "rate"}, 'Did you mean "rates"?'),
        ({"on": {"id": "code"}}, "id is Integer, and code is Varchar"),
        ({"name": "v"}, "a name of its own"),
    ],
)
def test_a_mistake_in_a_lookup_is_the_one_problem(site, lookup, message):
    (problem,) = json.loads(blend(site, **lookup).command("validate", "--json").output)["problems"]
    assert message in f"{problem['problem']} {problem['fix']}"


def with_table(site, *rows, name="mart.stock", kind="DECIMAL(9,3)"):
    """It lies in one of DWA's schemas only so that it is cleared away with those."""
    values = ", ".join(map(repr, rows))
    more = " USING DELTA" * (site.settings["target"]["type"] == "databricks")
    select = f"SELECT id AS item_id, CAST(v AS {kind}) AS amount FROM (VALUES {values}) AS v (id, v)"
    drop = [f"DROP TABLE IF EXISTS {name}" + " CASCADE" * (site.settings["target"]["type"] == "postgres")]
    return execute(site, "CREATE SCHEMA IF NOT EXISTS mart", *drop, f"CREATE TABLE {name}{more} AS {select}")


def stock(site, **more):
    declared = {
        "name": "stock",
        "table": "mart.stock",
        "fields": fields("ItemId:Integer", "Amount:Decimal(9,2)"),
        **more,
    }
    return site.declare(
        declared,
        model("Item", "*ItemId:Integer", "Amount:Decimal(9,2)", loadingPattern="full"),
        group("stock", autoMap="Item"),
    )


@pytest.mark.engines(*ALL_ENGINES)
def test_each_snapshot_of_a_table_is_a_delivery(site):
    stock(with_table(site, (1, "1.5"), (2, "2"))).load()
    with_table(site, (1, "1.75"), (3, "3")).load()
    assert site.table("core.item", "item_id") == [(1,), (2,)]
    assert site.command("rerun", "stock").exit_code == 0
    assert site.table("core.item", "item_id, amount") == [(1, Decimal("1.75")), (3, 3)]
    first, second = site.table("dwa.deliveries", "delivery_time, path")
    assert site.table(
        "ensemble.sat_item_stock WHERE item_id = 2", "dwa_valid_from, dwa_valid_to, dwa_record_source"
    ) == [(first[0], second[0], "stock")]
    site.command("retract", second[1])
    assert site.table("core.item", "item_id") == [(1,), (2,)]


def test_snapshots_follow_their_schedule_and_an_environment_points_elsewhere(site, monkeypatch):
    with_table(stock(site, schedule="0 0 1 1 *"), (7, "7"), name="mart.other").configure(
        tables={"stock": "mart.other"}
    ).load().load()
    assert site.table("core.item", "item_id") == site.table("dwa.synonym_stock", "item_id") == [(7,)]
    later(monkeypatch, days=367)
    (first,), (second,) = site.load().load().table("dwa.deliveries", "delivery_time")
    assert (second - first).days == 367


@pytest.mark.engines("duckdb", "postgres")
def test_a_snapshot_that_would_round_a_value_or_lacks_its_table_fails_and_says_so(site):
    assert "its table cannot be read" in stock(site).trouble().reason
    assert "a value of Amount would be rounded" in with_table(site, (1, "1.005")).trouble().reason
    assert with_table(site, (1, "1.01")).load().table("core.item", "amount") == [(Decimal("1.01"),)]


@pytest.mark.engines
def test_a_rejected_row_of_the_other_source_leaves_its_key_as_it_was(site):
    other = source("rates", "code:Integer", "rate:Integer", maxRejectedRows=1)
    blend(site, other, loadingPattern="full").declare([source("t", "id:Integer", "v:Integer"), other])
    snapshots = [["1,10", "2,20"], ["1,x", "2,21"], ["1,x"], ["x,0"], ["2,22"]]
    for number, rows in enumerate(snapshots, 1):
        rates(site, number, *rows).deliver(number, "1,1", "2,2")
        if number in (1, 3, 5):
            site.load()
    assert (site.versions(1), site.versions(2)) == ("10[1,5) NULL[5,-)", "20[1,2) 21[2,3) NULL[3,5) 22[5,-)")


def test_a_value_that_fails_in_the_other_source_holds_only_the_deliveries_that_see_it(site):
    secret = {"fieldKey": "rate", "dataType": "UUID", "classification": {"sensitive": True}}
    blend(site, source("rates", "code", secret)).declare(models=model("Thing", "*Id:Integer", "V:UUID"))
    trouble = rates(site, 2, "eur,hush").deliver(1, "1,eur").deliver(3, "2,eur").trouble()
    assert (trouble.subject, "hush" in trouble.reason) == ("t_2026-01-03.csv", False)
    assert site.table("core.thing", "id") == [(1,)]


@pytest.mark.engines
def test_a_table_has_its_timestamps_in_the_sources_zone_unless_they_have_their_own(site, engine):
    plain, zoned = {"databricks": ("TIMESTAMP_NTZ", "TIMESTAMP")}.get(engine, ("TIMESTAMP", "TIMESTAMPTZ"))
    noon = f"CAST('2026-01-01 12:00:00' AS {plain}) AS a, CAST('2026-01-01 12:00:00+00:00' AS {zoned}) AS b"
    noon += ", '2026-01-01 12:00:00+02:00' AS c"
    more = " USING DELTA" * (engine == "databricks")
    execute(site, "CREATE SCHEMA IF NOT EXISTS mart", f"CREATE TABLE mart.times{more} AS SELECT {noon}")
    times = {
        "name": "t",
        "table": "mart.times",
        "timeZone": "Etc/GMT-1",
        "fields": fields("a:Timestamp", "b:Timestamp", "c:Timestamp"),
    }
    assert [each.hour for each in site.declare(times).load().table("published.t", "a, b, c")[0]] == [11, 12, 10]


def test_a_table_can_be_rerun_while_its_loads_wait_for_a_task(site):
    stock(with_table(site, (1, "1"))).write("tasks/all.yaml", task("before", type="pre-processing"))
    site.load().declare(
        models=model("Item", "*ItemId:Integer", "Amount:Decimal(9,2)", "Origin", loadingPattern="full"),
        mappings=group("stock", {"value": "erp", "to": "Item.Origin"}, autoMap="Item"),
    )
    assert with_table(site, (2, "2")).command("rerun", "stock").exit_code == 0
    assert site.table("core.item", "item_id, origin") == [(2, "erp")]


def test_a_table_has_no_last_row(site):
    stock(site).declare(mappings=group("stock", autoMap="Item", onDuplicate="last"))
    assert "a table has no last row" in site.command("validate").output


def test_a_delivery_sees_the_same_whatever_is_loaded_with_it(site):
    blend(site, source("rates", "code", "rate:UUID"), loadingPattern="full")
    site.declare(models=model("Thing", "*Id:Integer", "V:UUID"))
    for number, value in enumerate(("1" * 32, "bad", "3" * 32), 1):
        rates(site, number, f"eur,{value}")
    assert site.deliver(1, "1,eur").deliver(4, "2,eur").load().table("core.thing", "v") == [("1" * 32,), ("3" * 32,)]


@pytest.mark.parametrize(("when_missing", "pattern"), [("later", "full"), ("reject", "incremental")])
def test_what_becomes_of_a_missing_key_depends_only_on_the_set_of_files(site, when_missing, pattern):
    def found(number, code):
        before = sorted((each for each in theirs if each <= number), reverse=True)
        after = sorted(each for each in theirs if each > number and when_missing == "later")
        seen = [*(before[:1] if pattern == "full" else before), *after]
        return next((f"r{each}" for each in seen if code in theirs[each]), None)

    chance, own, theirs = random.Random(when_missing + pattern), {}, {}
    blend(site, whenMissing=when_missing, loadingPattern=pattern)
    site.declare([source("t", "id:Integer", "v", maxRejectedRows=9), source("rates", "code", "rate")])
    for is_own, number in chance.sample([(is_own, number) for is_own in (0, 1) for number in range(1, 6)], 8):
        if is_own:
            own[number] = {10 * number + key: chance.choice("abcd") for key in range(3)}
            site.deliver(number, *(f"{key},{code}" for key, code in own[number].items()))
        else:
            theirs[number] = chance.sample("abcd", 2)
            rates(site, number, *(f"{code},r{number}" for code in theirs[number]))
        rows = sorted((key, found(each, code)) for each in own for key, code in own[each].items())
        assert site.load().table("core.thing", "id, v") == [row for row in rows if row[1] or when_missing == "later"]
        assert sum(each for (each,) in site.table("dwa.applied", "rows_unmatched")) == [v for _, v in rows].count(None)

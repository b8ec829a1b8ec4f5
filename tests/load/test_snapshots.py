"""A snapshot is stored, sent and staged as what differs from the one before it, and gives the same rows."""

import os
import random
import shutil
from collections import Counter
from itertools import permutations

import duckdb
import pytest

from dwa_core.intake.typed_query import TypedQuery
from dwa_core.load import staging
from dwa_core.publish import sharing
from tests.deploy.changing import without_files
from tests.harness import ALL_ENGINES, fields, group, model, or_live, source
from tests.replay_model import INVALID, Rules, merge, replay

SEEDS = int(os.environ.get("DWA_TEST_SEEDS", "8"))
ROWS = [f"{number},v{number}" for number in range(130)]
FULL = {"loadingPattern": "full"}


@pytest.fixture(autouse=True)
def small_files_are_compared(monkeypatch):
    monkeypatch.setattr(sharing, "FEWEST_ROWS_TO_SHARE", 20)
    monkeypatch.setattr(sharing, "FEWEST_BYTES_TO_PROVE", 0)


@pytest.fixture
def narrowed(monkeypatch):
    """How many rows each snapshot that was staged beside its base has left unstaged."""
    counts, counted = [], staging.Staged.with_shared_rows

    def counting(staged):
        counts.extend((result := counted(staged)).shared.values())
        return result

    monkeypatch.setattr(staging.Staged, "with_shared_rows", counting)
    return counts


def changed(rows, **values):
    return [f"{key},{values.get(f'k{key}', value)}" for key, value in (each.split(",") for each in rows)]


def stored(site):
    """How many rows of its own each content has."""
    if site.settings["target"]["type"] == "duckdb":
        files = f"read_parquet('{site.folder}/warehouse.duckdb.files/published/*/*.parquet', union_by_name = true)"
        return [count for _, count in site.table(f"{files} GROUP BY filename", "filename, COUNT(*)")]
    return [count for _, count in site.table("published.t_rows GROUP BY dwa_content_id", "dwa_content_id, COUNT(*)")]


@pytest.mark.engines(*ALL_ENGINES)
def test_a_snapshot_stores_and_stages_only_what_has_changed(site, narrowed):
    second = ["500,new", *changed(ROWS[:70] + ROWS[71:], k3="x")]
    third = changed(second, k100="y")
    site.simple(model=FULL).deliver(1, *ROWS).load().deliver(2, *second).load().deliver(3, *third).load()
    assert (stored(site), narrowed) == ([130, 2, 1], [128, 129])
    expected = [
        (day, row, *each.split(","))
        for day, own in enumerate((ROWS, second, third), 1)
        for row, each in enumerate(own, 1)
    ]
    assert [
        (day, row, str(key), v) for day, row, key, v in site.table("published.t", "dwa_content_id, dwa_row, id, v")
    ] == expected
    assert [site.versions(key) for key in (3, 70, 100, 500)] == [
        "v3[1,2) x[2,-)",
        "v70[1,2)",
        "v100[1,3) y[3,-)",
        "new[2,-)",
    ]
    assert site.table("dwa.runs", "rows_read, rows_loaded, keys_new, keys_changed, keys_deleted") == [
        (130, 130, 0, 1, 0),
        (130, 130, 1, 1, 1),
        (130, 130, 130, 0, 0),
    ]
    before = site.snapshot()
    assert (site.command("deploy", "--rebuild", "Thing").exit_code, site.snapshot()) == (0, before)


@pytest.mark.engines(*ALL_ENGINES)
@pytest.mark.slow_on("snowflake", "databricks")
def test_late_retracted_and_several_snapshots_stage_only_the_keys_that_can_differ(site, narrowed):
    second = changed(ROWS[:9] + ROWS[10:], k1="b")
    third, fourth = changed(second, k2="c"), [*changed(second, k1="d", k2="c"), "500,new"]

    def versions():
        return [site.versions(key) for key in (1, 2, 9, 500)]

    site.simple(model=FULL).deliver(1, *ROWS).load().deliver(2, *second).deliver(4, *fourth).load()
    without_third = ["v1[1,2) b[2,4) d[4,-)", "v2[1,4) c[4,-)", "v9[1,2)", "new[4,-)"]
    assert versions() == without_third
    site.deliver(3, *third).load()
    assert versions() == ["v1[1,2) b[2,4) d[4,-)", "v2[1,3) c[3,-)", "v9[1,2)", "new[4,-)"]
    assert site.command("retract", "t_2026-01-02.csv").exit_code == 0
    assert versions() == ["v1[1,3) b[3,4) d[4,-)", "v2[1,3) c[3,-)", "v9[1,3)", "new[4,-)"]
    assert narrowed == [127, 127, 127]
    assert site.table("dwa.runs", "rows_read, rows_loaded") == [(0, 0), (129, 129), (130, 130), (259, 259)]


@pytest.mark.engines("duckdb", "postgres")
def test_a_snapshot_that_is_held_for_its_rows_keeps_its_rejections_and_stops_no_other(site):
    site.simple(model=FULL).deliver(1, *ROWS).load().deliver(2, *ROWS, "1,rival")
    assert "id = 1 is the key of rows 2 and 131, which disagree" in site.trouble().reason
    site.deliver(3, *ROWS, "3,rival").run()
    assert site.table("dwa.rejected_rows", "content_id, row_number") == [(2, 2), (2, 131), (3, 4), (3, 131)]
    site.deliver(4, *changed(ROWS, k2="b")).run()
    assert [site.versions(key) for key in (1, 2, 3)] == ["v1[1,-)", "v2[1,4) b[4,-)", "v3[1,-)"]


@pytest.mark.engines("duckdb", "postgres")
def test_a_row_on_which_a_calculation_fails_does_not_hold_the_next_snapshot_which_lacks_it(site):
    key = {"from": "id", "to": "Thing.Id", "optionalCalculation": "CAST(id AS INTEGER)"}
    site.declare(source("t", "id", "v"), model("Thing", "*Id:Integer", "V", **FULL), group("t", key, "v>Thing.V"))
    assert "a calculation or filter fails" in site.deliver(1, *ROWS).load().deliver(2, *ROWS, "x,bad").trouble().reason
    site.deliver(3, *changed(ROWS, k1="b")).run()
    assert site.versions() == "v1[1,3) b[3,-)"


def test_each_object_counts_the_shared_rows_that_it_did_not_stage(site, narrowed):
    site.declare(
        source("t", "id:Integer", "v"),
        [model("Thing", "*Id:Integer", "V", **FULL), model("Label", "*V", **FULL)],
        group("t", "id>Thing.Id", "v>Thing.V", "v>Label.V"),
    )
    site.deliver(1, *ROWS).load().deliver(2, *ROWS, "500,v1").deliver(3, *ROWS).load()
    assert sorted(narrowed) == [129, 130]
    assert site.table("dwa.runs WHERE deliveries = 2", "object_name, rows_read, rows_collapsed") == [
        ("Label", 261, 1),
        ("Thing", 261, 0),
    ]


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda folder: next(folder.rglob("*.parquet")).write_bytes(b"torn")])
def test_without_its_hashes_a_snapshot_is_stored_whole(site, damage):
    site.simple(model=FULL).deliver(1, *ROWS).load()
    damage(site.folder / "warehouse.duckdb.files/hashes")
    site.deliver(2, *changed(ROWS, k1="x")).load().deliver(3, *changed(ROWS, k1="y")).load()
    assert (stored(site), site.versions()) == ([130, 130, 1], "v1[1,2) x[2,3) y[3,-)")


def land_parquet(site, number, v="'v' || i", on="DATE '2026-01-01'", order="i"):
    path = site.write(f"published/t_2026-01-{number:02}.parquet", "")
    rows = duckdb.sql(f"SELECT i::INT AS id, {v} AS v, {on} AS sold FROM range(130) AS r (i) ORDER BY {order}")
    rows.write_parquet(str(path))
    return site


def with_dates(site):
    spec = {"path": "t_%Y-%m-%d.*", "fields": fields("id:Integer", "v", "sold:Date"), "maxRejectedRows": 1}
    return site.simple(model=FULL, source=spec)


def test_typed_parquet_is_hashed_as_it_is_proved(site, monkeypatch):
    monkeypatch.setattr(TypedQuery, "proof", None)
    land_parquet(with_dates(site), 1).load()
    land_parquet(site, 2, v="if(i = 3, 'x', 'v' || i)").load()
    land_parquet(site, 3, v="CASE i WHEN 3 THEN 'x' WHEN 4 THEN 'y' ELSE 'v' || i END").load()
    land_parquet(site, 4, order="hash(i)").load()
    assert (stored(site), site.versions(3)) == ([130, 1, 1, 130], "v3[1,2) x[2,4) v3[4,-)")


@pytest.mark.parametrize(
    "bad", [{"v": "if(i = 7, chr(0), 'v' || i)"}, {"on": "if(i = 7, DATE 'infinity', DATE '2026-01-01')"}]
)
def test_a_bad_value_is_found_while_typed_parquet_is_hashed(site, bad):
    land_parquet(land_parquet(with_dates(site), 1).load(), 2, **bad).load()
    assert (stored(site), site.table("dwa.rejected_rows", "row_number")) == ([130, 1], [(8,)])


def test_typed_parquet_with_a_damaged_page_is_held_although_it_is_only_hashed(site):
    path = land_parquet(with_dates(site), 1).folder / "published" / "t_2026-01-01.parquet"
    path.write_bytes(path.read_bytes()[:600] + bytes(200) + path.read_bytes()[800:])
    assert "not a valid parquet file" in site.run().problems[0].reason


def test_the_hashes_of_another_warehouse_are_not_trusted(site, other_site):
    site.simple(model=FULL).deliver(1, *ROWS[::-1]).load()
    other_site.simple(model=FULL).deliver(1, *ROWS).load()
    shutil.copytree(*(each.folder / "warehouse.duckdb.files/hashes" for each in (other_site, site)), dirs_exist_ok=True)
    assert (stored(site.deliver(2, *changed(ROWS, k1="x")).load()), site.versions()) == ([130, 130], "v1[1,2) x[2,-)")


def test_rows_in_another_order_are_stored_whole_until_the_order_settles(site):
    shuffled = random.Random(1).sample(ROWS, len(ROWS))
    site.simple(model=FULL).deliver(1, *ROWS)
    for number in (2, 3, 4):
        site.load().deliver(number, *changed(shuffled, k1=number))
    assert (stored(site.load()), site.versions()) == ([130, 130, 130, 1], "v1[1,2) 2[2,3) 3[3,4) 4[4,-)")


@pytest.mark.engines("duckdb", "postgres")
def test_shared_rows_outlast_a_new_reading_of_their_origin_and_follow_renames_and_widenings(site):
    def declare(data_type, *more, name="t", key="v", **source):
        own = fields("id:Integer", {"fieldKey": key, "dataType": data_type, "renamedFrom": "v"}, *more)
        thing = model("Thing", "*Id:Integer", f"V:{data_type}", **FULL)
        return site.simple(
            source={"name": name, "fields": own, **source}, model=thing, group={"source": name}, value={"from": key}
        )

    rows = [f"{number},{number},n" for number in range(100)]
    declare("Integer").deliver(1, *rows, header="id,v,n").deliver(2, "0,7,n", *rows[1:], header="id,v,n").load()
    (site.folder / "published/t_2026-01-02.csv").unlink()
    declare("Integer", "n").load()
    assert site.table("published.t GROUP BY dwa_path", "COUNT(*), COUNT(n), SUM(v)") == [
        (100, 0, 4957),
        (100, 100, 4950),
    ]
    without_files(declare("Decimal(22,2)", "n", name="u", key="w", renamedFrom="t")).load()
    assert site.command("deploy", "--rebuild", "Thing").exit_code == 0
    assert site.table("published.u GROUP BY dwa_path", "SUM(w)") == [(4950,), (4957,)]
    assert site.versions(0) == "0.00[1,2) 7.00[2,-)"


def test_the_app_keeps_its_hashes_in_its_own_storage(cloud):
    cloud.site.simple(model=FULL)
    cloud.push()
    for number, rows in enumerate((ROWS, changed(ROWS, k1="x")), 1):
        cloud.upload(f"t_2026-01-0{number}.csv", "\n".join(["id,v", *rows])).drain()
    assert (cloud.site.table("dwa.files", "base_id"), cloud.site.versions()) == ([(1,), (None,)], "v1[1,2) x[2,-)")


def history_of(chance, share_of_snapshots):
    """Gives snapshots that change a little, with deltas between them that those may or may not have."""
    rows = [{"id": key, "a": "x"} for key in range(70)]
    for day in range(1, 10):
        touched = chance.sample(rows, chance.choice([0, 1, 3]))
        delta = [row | {"a": chance.choice("xyz")} for row in touched] + [{"id": 100 + day, "a": "y"}] * chance.randint(
            0, 1
        )
        is_full = chance.random() < (share_of_snapshots if day > 1 else 0.5)
        if is_full or chance.random() < 0.8:
            new = {row["id"]: row for row in delta}
            rows = [new.pop(row["id"], row) for row in rows if not (is_full and chance.random() < 0.02)]
            for row in new.values():
                rows.insert(chance.randrange(len(rows)), row)
        own = list(rows if is_full or day == 1 else delta)
        if own and chance.random() < 0.2:
            odd = chance.choice([{}, {"a": "w"}, {"id": INVALID}])
            own.insert(chance.randrange(len(own)), chance.choice(own) | odd)
        yield (day, is_full), own


@pytest.mark.parametrize(
    ("engine", "seed"),
    or_live([("duckdb", each) for each in range(SEEDS)] + [("postgres", each) for each in range(SEEDS // 4)]),
)
def test_snapshots_and_deltas_in_any_order_equal_a_plain_replay(site, seed):
    chance = random.Random(seed)
    rules = Rules("t", ("id",), ("a",), own_filter=seed % 4 == 3, max_rejected=99)
    paths = {"path": "t_%Y-%m-%d.csv", "fullPath": "all_%Y-%m-%d.csv", "maxRejectedRows": 99, "maxDeletedShare": 1}
    site.simple(source=paths, value={"filter": "<> 'z'"} if rules.own_filter else {})
    files, landed = list(history_of(chance, 1 if seed % 5 > 2 else 0.7)), {}
    for _ in range(seed % 3):
        files.insert(chance.randrange(len(files)), files.pop(chance.randrange(len(files))))
    with site.opened() as embedded, embedded.services.warehouse.session() as session:
        for (day, is_full), rows in files:
            site.deliver(day, *(f"{row['id']},{row['a']}" for row in rows), name="all" if is_full else "t")
            landed[day, is_full] = [row | {"day": None, "n": None} for row in rows]
            if chance.random() < 0.2 and len(landed) < len(files):
                continue
            embedded.run()
            states, _ = replay(rules, {slot: {"file": [own]} for slot, own in landed.items()})
            found = session.query("SELECT id, v, dwa_valid_from, dwa_valid_to FROM core.thing_history")
            assert Counter(
                ((key,), (v,), start.day, end and end.day) for key, v, start, end in map(dict.values, found)
            ) == Counter(merge([(rules, states)], ["a"]))
    assert [(time.day, *rest) for time, *rest in site.table("published.t", "dwa_delivery_time, dwa_row, id, v")] == [
        (day, number, row["id"], row["a"])
        for (day, _), rows in sorted(landed.items())
        for number, row in enumerate(rows, 1)
        if row["id"] != INVALID
    ]
    assert site.table("dwa.runs WHERE rows_read <> rows_loaded + rows_filtered + rows_collapsed + rows_rejected") == []


def test_every_change_of_a_value_is_seen_in_every_type(site):
    values = {
        "Integer": ["0", "-1", "4294967296"],
        "Decimal(9,2)": ["0", "-0.01", "0.01"],
        "Decimal(19,0)": ["0", "-1", "1"],
        "Decimal": ["0", "-0.000000001", "18446744073.709551616"],
        "Varchar": ["0", "00", "~0"],
        "Boolean": ["true", "false"],
        "Date": ["1970-01-01", "1969-12-31"],
        "Time": ["00:00:00", "00:00:00.000001"],
        "Timestamp": ["1970-01-01 00:00:00", "1969-12-31 23:59:59.999999"],
    }
    # Each type twice, so that two values can also change places.
    types = [each for each in values for _ in range(2)]
    names = [f"c{number}" for number in range(len(types))]
    changes = [(2 * n, *pair) for n, own in enumerate(values.values()) for pair in permutations([*own, ""], 2)]

    def row(key, place, first, second):
        return ",".join([str(key), *[""] * place, first, second, *[""] * (len(types) - place - 2)])

    before = [row(key, place, old, new) for key, (place, old, new) in enumerate(changes * 2)]
    after = [
        row(key, place, new, new if key < len(changes) else old) for key, (place, old, new) in enumerate(changes * 2)
    ]
    same = [row(key, 0, "", "") for key in range(1_000, 2_000)]
    site.declare(source("t", "id:Integer", *map(":".join, zip(names, types, strict=True))), [], [])
    for number, rows in enumerate((before, after), 1):
        site.deliver(number, *rows, *same, header=",".join(["id", *names])).load()
    assert stored(site) == [len(before) + len(same), len(after)]


def test_shared_rows_are_staged_where_they_may_mean_something_else(site, other_site, narrowed):
    site.simple(model={"loadingPattern": "full"}, value={"optionalCalculation": "v || day(dwa_delivery_time)"})
    other_site.simple(model={"loadingPattern": "full"}, group={"since": "2026-01-02T12:00:00"})
    for number in (1, 2, 3, 4):
        for each in (site, other_site):
            each.deliver(number, *(f"{key},a" for key in range(1, 200)), f"0,{number}").load()
    assert site.versions() == "a1[1,2) a2[2,3) a3[3,4) a4[4,-)"
    assert (other_site.versions(), other_site.versions(0)) == ("a[2,-)", "2[2,3) 3[3,4) 4[4,-)")
    assert narrowed == [199]

"""`dwa infer` drafts only what its samples prove, and says what it leaves out."""

import json

import pytest

from dwa_core.authoring.datasets import datasets_of
from dwa_core.intake.profile import Samples
from tests.authoring.inferring import declared, infer, sample
from tests.harness import Site
from tests.intake.files import sheets, workbook
from tests.reading import as_avro, as_parquet

UUID = "3f2a9c1e-77b1-4c0d-9e21-5a6b7c8d9e0f"


def profiled(intake, tmp_path, content, name="t.csv"):
    return Samples(intake.reader, {name: sample(tmp_path, name, content)}, {}, ()).profile()


def types(profile):
    return {each.key: each.data_type for each in profile.fields}


def test_codes_stay_text(intake, tmp_path):
    columns = {
        "country": ["NO", "NO"],
        "lot": ["12E3", "1E5"],
        "version": ["1.10", "1.1"],
        "serial": ["12345678901234567890123", "1"],
        "item_code": ["12", "13"],
        "aisles": ['"2,4"', "7"],
        "state": ["ON", "NO"],
        "kg": ["1.250", "3.125"],
        "ok": ["Y", "N"],
    }
    profile = profiled(intake, tmp_path, "\n".join(map(",".join, [columns, *zip(*columns.values(), strict=True)])))
    assert types(profile) == dict.fromkeys(columns, "Varchar") | {"kg": "Decimal(18,3)", "ok": "Boolean"}


@pytest.mark.parametrize("name", ["parquet", "jsonl", "avro"])
def test_strings_stay_strings(intake, tmp_path, name):
    records = [{"id": "1", "v": "1.10", "ok": "true", "n": 1.251}, {"id": "2", "v": "1.1", "ok": "false", "n": 2.125}]
    content = {
        "parquet": as_parquet({key: [each[key] for each in records] for key in records[0]}),
        "jsonl": "\n".join(map(json.dumps, records)),
        "avro": as_avro({"id": "string", "v": "string", "ok": "string", "n": "double"}, records),
    }[name]
    profile = profiled(intake, tmp_path, content, f"t.{name}")
    assert (list(types(profile).values()), profile.settings) == ([*["Varchar"] * 3, "Decimal(18,3)"], {})


@pytest.mark.parametrize("other", ["Mar 3 2026", "3 March 2026"])
def test_dates_in_two_spellings_get_no_format(intake, tmp_path, other):
    profile = profiled(intake, tmp_path, f"id,day\n1,13/01/2026\n2,{other}\n")
    assert (profile.fields[1].data_type, profile.fields[1].parse_as) == ("Date", None)


def test_the_formats_that_the_samples_prove_are_written_down(intake, tmp_path):
    profile = profiled(intake, tmp_path, "id;price;at;kg\n1;7,5;31.01.2026 08:00;1.250\n2;1.000;01.02.2026 09:00;2\n")
    assert profile.settings == {"decimal": ","}
    assert [(each.data_type, each.parse_as, each.has_doubtful_values) for each in profile.fields[1:]] == [
        ("Decimal(18,2)", None, False),
        ("Timestamp", "%d.%m.%Y %H:%M", False),
        ("Varchar", None, True),
    ]


@pytest.mark.parametrize(
    ("content", "settings", "keys", "words"),
    [
        ("101,bolt,4\n102,nut,5\n", {"header": False, "delimiter": ","}, "column_1 column_2 column_3", "not a header"),
        ("a,x@y.no\nb,z@y.no\n", {"header": False, "delimiter": ","}, "column_1 column_2", "not a header"),
        ("id;weight\n;kg\na;1\nb;2\n", {"header": False, "skipRows": 2, "delimiter": ";"}, "id weight", "units"),
        ("id,n,n\na,1,2\n", {"header": False, "skipRows": 1, "delimiter": ","}, "id n n_3", "a name twice"),
        ("sku,n\nA1,10\nB2,4\nTotal,14\n", {"skipLastRows": 1}, "sku n", "total or a trailer"),
        ("sku,n\nA1,10\nB2,4\n,14\nEND OF FILE\n", {"skipLastRows": 2}, "sku n", "total or a trailer"),
        (
            workbook(["sku", "n"], ["A1", 10], ["B2", 4], ["Sum", 14]),
            {"skipLastRows": 1},
            "sku n",
            "total or a trailer",
        ),
        ("firm,n\nShell,10\nBP,4\nTotal,9\n", {}, "firm n", "look like totals"),
        ("sku,n\nA1,10\nB2,4\nC3\n", {}, "sku n", "cannot be loaded"),
        (",sku,n\n0,A1,10\n1,B2,4\n", {}, "sku n", "Column 1 has values but no name"),
        ("Exported,2026-01-31\nid,n\n1,a\n3,b\n", {"skipRows": 1}, "id n", "title"),
    ],
    ids=range(11),
)
def test_a_row_or_a_column_that_is_no_plain_data_is_noticed(intake, tmp_path, content, settings, keys, words):
    profile = profiled(intake, tmp_path, content, "t.xlsx" if isinstance(content, bytes) else "t.csv")
    assert (profile.settings, " ".join(types(profile)), words in str(profile.notes)) == (settings, keys, True)


def test_the_escape_of_spark_and_the_records_of_an_xml_envelope_are_found(intake, tmp_path):
    assert profiled(intake, tmp_path, 'id,v\n1,"5\\" nail"\n').settings == {"escape": "\\"}
    profile = profiled(intake, tmp_path, '<e><head><n>2</n></head><os><o id="1"/><o id="2"/></os></e>', "t.xml")
    assert (profile.records_at, list(types(profile)), "left out: head." in profile.notes[0]) == ("os.o", ["id"], True)


@pytest.mark.parametrize(
    ("content", "records_at", "keys", "left_out"),
    [
        ('<os><order id="1" by="Ann"><line n="a"/><line n="b"/></order></os>', None, 3, []),
        (
            '<e v="1"><orders count="2"><order id="1"/><order id="2"/></orders></e>',
            "orders.order",
            1,
            ["@v, orders.@count."],
        ),
        ('<order by="Ann"><line n="a"/><line n="b"/></order>', None, 1, ["@by."]),
    ],
)
def test_attributes_around_a_list_are_drafted_or_named(intake, tmp_path, content, records_at, keys, left_out):
    profile = profiled(intake, tmp_path, content, "t.xml")
    assert (profile.records_at, len(profile.fields)) == (records_at, keys)
    assert [each.partition("left out: ")[2] for each in profile.notes] == left_out


def test_a_sheet_with_a_lone_record_is_named_as_left_out(intake, tmp_path):
    profile = profiled(intake, tmp_path, sheets(Jan=[["id", "v"], [1, "a"]], Feb=[[2, "b"]]), "t.xlsx")
    assert (profile.settings, "left out: Feb." in str(profile.notes)) == ({"sheet": "Jan"}, True)


def test_xml_gives_a_list_for_an_element_that_repeats_anywhere(intake, tmp_path):
    content = '<r><o id="1"><tag>a</tag></o><o id="2"><tag>b</tag><tag>c</tag></o></r>'
    assert [each.declaration for each in profiled(intake, tmp_path, content, "t.xml").fields] == [
        {"fieldKey": "id", "dataType": "Integer"},
        {"fieldKey": "tag[]"},
    ]


@pytest.mark.parametrize(
    ("paths", "pattern", "is_snapshot"),
    [
        (["t.csv"], "t.csv", True),
        ([f"t/part-00000-{UUID}-c000.csv"], "t/part-*.csv", False),
        (["t/part-0.csv", "t/part-1.csv", "t/_SUCCESS"], "t/part-*.csv", True),
        (["t/c=NO/part-0.csv", "t/c=United%20Kingdom/part-0.csv", "t/_SUCCESS"], "t/c=*/part-*.csv", True),
        (["t/c=NO/part-0.csv", "t/c=NO/_SUCCESS"], "t/c=*/part-*.csv", False),
        (
            ["t/year=2026/month=3/day=1/a.csv", "t/year=2026/month=11/day=12/a.csv"],
            "t/year=%Y/month=%m/day=%d/a.csv",
            False,
        ),
        (["2026/03/01/t_20260301.csv", "2026/03/02/t_20260302.csv"], "%Y/%m/%d/t_%Y%m%d.csv", False),
        (["t/LOAD00000001.csv", "t/LOAD0000000A.csv", "t/20260301-081530123.csv"], "t/*.csv", False),
        (["t/data_0_0_0.csv.gz", "t/data_0_1_0.csv.gz"], "t/data_[0-9]*.csv.gz", False),
        (["t-000000000000.csv"], "t-[0-9]*.csv", False),
        ([f"t/{UUID}.csv", "t/other.csv"], "t/*.csv", False),
        (["t/a=1/b=1/c=1/d=1/e=1/f=1/part-0.csv"], "t/**/part-*.csv", False),
    ],
)
def test_the_files_of_one_dataset_make_one_source_and_parts_never_replace_each_other(paths, pattern, is_snapshot):
    (found,) = datasets_of([each for each in paths if "_SUCCESS" not in each], paths, lambda _: True)
    assert (found.pattern, found.name, found.is_snapshot) == (
        pattern,
        "t" if "/a.csv" not in pattern else "a",
        is_snapshot,
    )


def test_a_landing_zone_loads_with_no_edit(tmp_path):
    def event(op, key, city, time):
        row = {"id": key, "home city": city}
        rows = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
        payload = {**rows, "op": op, "source": {"ts_ms": 1772352000000 + time, "lsn": time}}
        return json.dumps({"schema": {"fields": [{"type": "struct"}]}, "payload": payload})

    events = [event("c", 1, "Oslo", 0), event("c", 2, "Rome", 1), event("u", 1, "Bonn", 2), event("d", 2, None, 3)]
    files = {
        "parts/_SUCCESS": "",
        "parts/part-00000.csv": "id,v\n1,a\n",
        "parts/part-00001.csv": "",
        "parts/part-00002.csv": "id,v\n2,b\n",
        "people/LOAD00000001.csv": "id,name\n1,Ada\n2,Bo\n",
        "people/20260301-081530123.csv": "Op,id,name\nD,2,Bo\nI,3,Cy\nU,3,Di\n",
        "homes.jsonl": "\n".join(events),
        "grids.jsonl": '{"id": 1, "grid": [[[1, 2], [3]]]}',
        "book.xlsx": sheets(Towns=[["id", "v"], [1, "a"]], Stores=[["store", "n"], ["s1", 5]]),
        "table1.csv": "a,b\n1,x\n",
        "table2.csv": "c,d\n1,x\n",
        "README.md": "Hello",
    }
    for name, content in files.items():
        sample(tmp_path, name, content)
    result = infer(site := Site(tmp_path / "project"), *(tmp_path / "samples").iterdir())
    assert (result["leftOut"], "left out" in str(result["questions"])) == (["README.md"], False)
    assert declared(site, "sources/parts.yaml")["completeWhen"] == "_SUCCESS"
    site.load()
    assert site.table("core.part", "id") == [(1,), (2,)]
    assert site.table("core.people", "id, name") == [(1, "Ada"), (3, "Di")]
    assert site.table("core.home", "id, home_city") == [(1, "Bonn")]
    assert [len(site.table(f"core.{name}")) for name in ("grid", "book_town", "book_store", "table1", "table2")] == [
        1
    ] * 5


def test_drafts_of_feeds_and_histories_load_what_those_mean(tmp_path):
    def event(op, lsn, key=None, note=None):
        after = key and {"id": key, "note": note}
        return json.dumps(
            {"op": op, "before": None, "after": after, "source": {"ts_ms": 1772352000000 - lsn, "lsn": lsn}}
        )

    events = [
        event("c", 1, 1, "a"),
        event("t", 2),
        event("c", 3, 2, "b"),
        event("u", 4, 2, "__debezium_unavailable_value"),
    ]
    files = {
        "notes.jsonl": "\n".join(events),
        "cars.csv": f"Op,AR_H_CHANGE_SEQ,id,v\nU,{2 * 10**34 + 2},1,new\nI,{2 * 10**34 + 1},1,old\n",
        "shops.csv": "__$start_lsn,__$seqval,__$operation,id,v\n"
        "0x0B,0x02,4,1,new\n0x0B,0x02,3,1,old\n0x0A,0x01,2,1,old\n0x0C,0x01,1,2,x\n0x0A,0x02,2,2,x\n",
        "towns.csv": "id,v,dbt_scd_id,dbt_valid_from,dbt_valid_to,dbt_is_deleted\n"
        "1,old,a,2025-01-01 00:00:00,2025-02-01 00:00:00,False\n1,new,b,2025-02-01 00:00:00,,False\n"
        "2,x,c,2025-01-01 00:00:00,2025-03-01 00:00:00,False\n2,x,d,2025-03-01 00:00:00,,True\n",
    }
    infer(site := Site(tmp_path / "project"), *(sample(tmp_path, *each) for each in files.items()))
    assert site.load().table("core.note", "id, note") == [(2, "b")]
    assert [site.table(f"core.{name}", "id, v") for name in ("car", "shop", "town")] == [[(1, "new")]] * 3
    assert len(site.table("core.town_history")) == 3
    assert site.command("validate").output.startswith("The project is valid")

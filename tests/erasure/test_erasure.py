"""`dwa erase` forgets a person everywhere, and for good."""

import json

import pytest

from tests.erasing import erase, places_with, sensitive
from tests.harness import group, model, source

NAMES = "SELECT DISTINCT name FROM core.person WHERE name IS NOT NULL"


@pytest.mark.engines
def test_versions_lose_their_values_and_merge_and_later_files_are_erased_too(site):
    site.simple(model={"loadingPattern": "full"})
    site.deliver(1, "1,Ann", "2,Bob").deliver(2, "1,Anna", "2,Bob").deliver(3, "2,Rob").deliver(5, "1,Anne", "2,Rob")
    report = erase(site.load(), "Thing", "1")
    assert site.versions(1) == "NULL[1,3) NULL[5,-)"
    assert site.versions(2) == "Bob[1,3) Rob[3,-)"
    assert report["files"] == ["t_2026-01-01.csv", "t_2026-01-02.csv", "t_2026-01-05.csv"]
    assert report["tables"] == [{"table": "core.thing_history", "rows": 3}, {"table": "published.t", "rows": 3}]
    assert site.table("dwa.erasures", "object_name, key_count") == [("Thing", 1)]

    site.deliver(4, "1,Annie", "2,Rob").deliver(6, "1,Annika", "2,Bo").load()
    assert site.versions(1) == "NULL[1,3) NULL[4,-)"
    assert places_with(site, "Annie", "Annika", "Anna", "Anne") == []
    before = site.snapshot()
    site.command("rerun", "t")
    assert site.snapshot() == before


@pytest.mark.engines
def test_a_marker_is_in_no_table_or_file_after_an_erasure(site):
    """The key is sensitive too. There are replaced, retracted and held contents, and marts, a check and a task."""
    person = "ZYGOMA@example.com"
    site.declare(
        [
            source("people", sensitive("email"), "name", "age:Integer", "note", maxRejectedRows=1),
            source("sales", "id:Integer", "buyer", sensitive("address"), "amount:Integer", "remark"),
        ],
        [
            model("Person", "*Email", "Name", "Age:Integer"),
            model("Sale", "*Id:Integer", "Address", "Amount:Integer", relations=[{"to": "Person"}]),
        ],
        [
            group("people", "email>Person.Email", "name>Person.Name", "age>Person.Age"),
            group("sales", "buyer>Person.Email", "id>Sale.Id", "address>Sale.Address", "amount>Sale.Amount"),
        ],
    )
    versioned = [{"name": "Name", "changeType": "type2"}]
    on_query = {"kind": "dimension", "key": "email", "columns": versioned}
    site.write(
        "marts/all.yaml",
        [
            {"name": "DimPerson", "kind": "dimension", "from": "Person", "columns": versioned},
            {"name": "DimAsked", "sql": "SELECT email, name FROM core.person", **on_query},
            {"name": "DimNames", "kind": "dimension", "key": "name", "sql": NAMES},
            {"name": "FactSale", "kind": "fact", "from": "Sale", "dimensions": [{"dimension": "DimPerson"}]},
        ],
    )
    site.write("checks/all.yaml", {"name": "named", "sql": "SELECT name FROM core.person"})
    site.write(
        "tasks/all.yaml",
        {"name": "list", "dependencies": ["people"], "runner": "shell", "runCommand": "cat note.txt || true"},
    )

    note = site.write("note.txt", "ZYGOMA")

    def people(day, *rows):
        site.deliver(day, *rows, "bob@example.com,Bob,40,kind", header="email,name,age,note", name="people").run()

    people(1, f"{person},ZYGOMA replaced,30,ZYGOMA note")
    people(1, f"{person},ZYGOMA first,30,ZYGOMA note")
    people(2, f"{person},ZYGOMA retracted,31,")
    people(3, f"{person},ZYGOMA rejected,ZYGOMA age,")
    people(4, f"{person},ZYGOMA held,ZYGOMA age,", "cat@example.com,Cat,old,")
    people(5, f" {person},ZYGOMA last,32,")
    sales = f"1,{person},ZYGOMA Street,5,ZYGOMA remark", "2,bob@example.com,Bob Street,7,fine"
    site.deliver(1, *sales, header="id,buyer,address,amount,remark", name="sales").run()
    site.command("retract", "people_2026-01-02.csv")
    note.unlink()
    assert {"dwa.check_results", "dwa.task_runs", "mart.dim_asked", "mart.dim_names"} <= set(
        places_with(site, "ZYGOMA")
    )

    report = erase(site, "Person", person, exit_code=1)
    assert "ZYGOMA" not in json.dumps(report)
    assert places_with(site, "ZYGOMA") == []
    bob, (token, *values) = site.table("core.person", "email, name, age")
    assert (bob, token[:7], values) == (("bob@example.com", "Bob", 40), "erased-", [None, None])
    assert site.table("core.sale", "id, person_email, address, amount") == [
        (1, token, None, 5),
        (2, "bob@example.com", "Bob Street", 7),
    ]
    assert site.table("published.sales", "buyer, address, remark")[1] == (token, None, None)
    joined = "mart.fact_sale AS f JOIN mart.dim_person AS d ON d.dim_person_key = f.dim_person_key"
    assert site.table(joined, "f.amount, d.email, d.name") == [(5, token, None), (7, "bob@example.com", "Bob")]
    assert site.table("mart.dim_asked WHERE email IS NOT NULL", "email, name") == [bob[:2], (token, None)]

    people(6, f"{person},ZYGOMA later,ZYGOMA age,ZYGOMA note")
    people(7, f"{person},ZYGOMA later,33,ZYGOMA note")
    site.command("approve", "people_2026-01-02.csv", "people_2026-01-04.csv")
    assert site.table("core.person_history", "email, name") == [bob[:2], (token, None)]
    assert places_with(site, "ZYGOMA") == []


def test_a_dry_run_changes_nothing_and_a_key_with_no_rows_is_unknown_but_erased_ahead(site):
    site.simple().deliver(1, "1,Ann").load()
    report = erase(site, "Thing", "1", "7", "--dry-run")
    assert (report["unknown"], report["files"]) == (["7"], ["t_2026-01-01.csv"])
    assert (site.table("core.thing", "v"), site.table("dwa.erasures")) == ([("Ann",)], [])

    assert "7, 8: no row has such a key yet" in site.command("erase", "Thing", "7", "8").output
    assert "Withdrew the erasure of 1 key" in site.command("erase", "Thing", "8", "--withdraw").output
    site.deliver(2, "7,Zygoma", "8,Eve").load()
    assert site.table("core.thing", "id, v") == [(1, "Ann"), (7, None), (8, "Eve")]
    assert places_with(site, "Zygoma") == []
    assert erase(site, "Thing", "7")["alreadyErased"] == 1
    assert "7 cannot be withdrawn" in site.command("erase", "Thing", "7", "--withdraw").output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Thng", "1"], 'Did you mean "Thing"?'),
        (["Thing", "1", "x"], '"x" is no key of Thing, so nothing was erased. Give id (Integer).'),
        (["Thing"], "Give the keys, or --from-file."),
        (["Thing", *map(str, range(10_001))], "Give from 1 to 10,000 at a time."),
    ],
    ids=["object", "type", "none", "many"],
)
def test_a_bad_call_erases_nothing(site, arguments, message):
    result = site.simple().deliver(1, "1,Ann").load().command("erase", *arguments)
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert site.table("core.thing", "v") == [("Ann",)]


@pytest.mark.engines
def test_keys_of_several_parts_and_types_come_from_a_file_and_outlast_a_widening(site):
    def declare(number, day):
        site.declare(
            source("t", "code", f"n:{number}", f"born:{day}", "v"),
            model("Thing", "*Code", f"*N:{number}", f"*Born:{day}", "V"),
            group("t", autoMap="Thing"),
        )

    declare("Decimal(9,2)", "Date")
    rows = ["a|b\\,1,2000-01-01", "å'x,0.5,2000-01-02", "a,1,2000-01-01"]
    site.deliver(1, *(f"{each},old" for each in rows), header="code,n,born,v").load()
    keys = site.write("keys.csv", "a|b\\,1.00,2000-01-01\n\n å'x ,0.50,2000-01-02\n")
    assert erase(site, "Thing", "--from-file", str(keys))["unknown"] == []
    declare("Decimal(12,4)", "Timestamp")
    site.load().deliver(2, *(f"{each} 00:00:00,new" for each in rows), header="code,n,born,v").load()
    assert site.table("core.thing_history", "code, v") == [("a", "new"), ("a", "old"), ("a|b\\", None), ("å'x", None)]


@pytest.mark.engines("duckdb", "postgres")
def test_a_key_is_found_through_a_calculation_even_where_a_filter_shields_that_or_it_fails(site):
    key = {"from": "id", "to": "Thing.Id", "optionalCalculation": "CAST(SUBSTRING(id, 2) AS BIGINT)"}
    site.declare(
        source("t", "id", "v", "kind"),
        model("Thing", "*Id:Integer", "V"),
        group("t", key, "v>Thing.V", where="kind = 'real'"),
    )
    site.deliver(1, "C1,Zygoma,real", "total,9,sum", "C2,Bob,real", header="id,v,kind")
    site.deliver(2, "C01,Zygoma,test", header="id,v,kind")
    site.deliver(3, "C2,Rob,real", "oops,x,real", "X1,Zygoma,real", header="id,v,kind").trouble()
    report = erase(site, "Thing", "1", exit_code=1)
    assert "t_2026-01-03.csv has rows whose key cannot be calculated" in " ".join(report["outOfReach"])
    assert places_with(site, "Zygoma") == []
    assert site.table("core.thing", "id, v") == [(1, None), (2, "Bob")]


def test_a_row_stays_though_a_filter_reads_an_erased_field_and_what_loads_need_is_kept(site):
    site.declare(
        source("t", "id:Integer", sensitive("email"), "state", "at:Date"),
        model("Thing", "*Id:Integer", "Email", "State"),
        group("t", autoMap="Thing", where="email LIKE '%@%'", deleteWhen="state = 'gone'", effectiveFrom="at"),
    )
    rows = [
        "1,zygoma@a,new,2026-01-01",
        "1,zygoma@b,old,2026-01-02",
        "1,zygoma@b,gone,2026-01-04",
        "2,no,new,2026-01-01",
    ]
    report = erase(site.deliver(5, *rows, header="id,email,state,at").load(), "Thing", "1")
    assert "The field state stays in the Published rows of t, as the group t chooses" in report["outOfReach"][0]
    site.command("rerun", "t")
    assert (site.versions(1, value="state"), site.versions(2, value="state")) == ("NULL[1,4)", "")
    assert places_with(site, "zygoma") == []


def test_rows_that_disagreed_only_in_erased_values_load_and_a_shared_field_goes_from_other_objects(site):
    site.declare(
        source("t", "id:Integer", "v", "sale:Integer"),
        [model("Thing", "*Id:Integer", "V"), model("Sale", "*Id:Integer", "Label")],
        [group("t", "id>Thing.Id", "v>Thing.V"), group("sales", "sale>Sale.Id", "v>Sale.Label", source="t")],
    )
    site.deliver(1, "1,Zygoma,1", "1,Zygomas,2", "2,Bob,3", header="id,v,sale").trouble()
    erase(site, "Thing", "1")
    assert site.table("core.thing", "id, v") == [(1, None), (2, "Bob")]
    assert site.table("core.sale", "id, label") == [(1, None), (2, None), (3, "Bob")]
    assert places_with(site, "Zygoma") == []


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_lookups_give_keys_and_values_and_their_records_are_erased(site):
    site.declare(
        [
            source("t", "old", "v"),
            source("ids", "old", sensitive("email")),
            source("phones", "email", "phone", "note"),
            source("sales", "id:Integer", "email"),
        ],
        [model("Thing", "*Email", "V"), model("Sale", "*Id:Integer", "Phone", relations=[{"to": "Thing"}])],
        [
            group("t", "ids.email>Thing.Email", "v>Thing.V", lookups=[{"source": "ids", "on": {"old": "old"}}]),
            group(
                "sales",
                *("id>Sale.Id", "email>Thing.Email", "phones.phone>Sale.Phone"),
                lookups=[{"source": "phones", "on": {"email": "email"}}],
            ),
        ],
    )
    site.deliver(1, "a,zygoma@x", "b,bob@x", header="old,email", name="ids").deliver(
        1, "a,Zygoma", "b,Bob", header="old,v"
    )
    site.deliver(1, "zygoma@x,Zygoma1,Zygoma2", "bob@x,555,", header="email,phone,note", name="phones")
    erase(site.deliver(2, "1,zygoma@x", "2,bob@x", header="id,email", name="sales").load(), "Thing", "zygoma@x")
    site.deliver(3, "a,Zygomas", header="old,v").load()
    bob, (token, value) = site.table("core.thing_history", "email, v")
    assert (bob, value) == (("bob@x", "Bob"), None)
    assert site.table("core.sale", "thing_email, phone") == [("bob@x", "555"), (token, None)]
    assert places_with(site, "zygoma") == []


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_lists_and_a_sensitive_number_as_key_and_a_row_of_the_same_object_that_refers_to_it(site):
    fields = [sensitive("ssn", "Integer"), "boss:Integer", sensitive("name"), "desk:Integer"]
    lists = [{"path": "homes[]", "fieldKey": "n", "dataType": "Integer"}, {"path": "homes[]", **sensitive("street")}]
    site.configure(surrogateKeys="sequence").declare(
        source("t", *fields, *lists, {"path": "pets[]", "fieldKey": "pet"}),
        [
            model("Thing", "*Ssn:Integer", "Name", "Desk:Integer", relations=[{"to": "Thing", "name": "Boss"}]),
            model("Home", "*Ssn:Integer", "*N:Integer", "Street"),
        ],
        group(
            "t",
            *("ssn>Thing.Ssn", "name>Thing.Name", "ssn>Home.Ssn", "homes[].n>Home.N", "homes[].street>Home.Street"),
            "desk>Thing.Desk",
            {"from": "boss", "to": "Thing.Ssn", "via": "Boss"},
        ),
    )
    homes = [{"n": 1, "street": "Zygoma Road"}, {"n": 2, "street": "Zygoma Lane"}]
    records = [
        {"ssn": 987654321, "boss": None, "name": "Zygoma", "homes": homes, "pets": [{"pet": "Zygomat"}]},
        {"ssn": 2, "boss": 987654321, "name": "Eve", "desk": 7, "homes": [{"n": 1, "street": "Eden"}], "pets": []},
    ]
    site.land("t_2026-01-01.json", json.dumps(records)).load()
    numbers = site.table("ensemble.hub_thing", "dwa_key")
    erase(site, "Thing", "987654321")
    site.land("t_2026-01-02.json", json.dumps(records, indent=1)).load()
    (token, *_), eve = site.table("core.thing_history", "ssn, name, desk, boss_thing_ssn")
    assert (token < 0, eve) == (True, (2, "Eve", 7, token))
    assert site.table("core.home", "ssn, street") == [(token, None), (token, None), (2, "Eden")]
    assert site.table("ensemble.hub_thing", "dwa_key") == numbers
    assert places_with(site, "zygoma", "987654321") == []


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
def test_a_bad_value_goes_from_the_rejected_rows_and_from_the_reason_that_quotes_it(site):
    site.declare(
        source("t", "id:Integer", "v:Date"), model("Thing", "*Id:Integer", "V:Date"), group("t", autoMap="Thing")
    )
    assert "Zygoma" in site.deliver(1, "1,Zygoma", "2,never").trouble().reason
    erase(site, "Thing", "1", exit_code=1)
    assert 'row 1, field v: "***"' in site.deliver(2, "1,Zygomas").run().problems[0].reason
    assert site.table("dwa.rejected_rows", "value") == [("***",), ("***",), ("never",)]
    assert places_with(site, "Zygoma") == []


def test_a_group_without_the_reference_loses_its_sensitive_values_and_another_buyer_keeps_hers(site):
    site.declare(
        [source("t", "id:Integer", "buyer", sensitive("v")), source("parcels", "id:Integer", sensitive("phone"))],
        [model("Person", "*Id"), model("Thing", "*Id:Integer", "V", "Phone", relations=[{"to": "Person"}])],
        [group("t", "buyer>Person.Id", autoMap="Thing"), group("parcels", autoMap="Thing")],
    )
    site.deliver(1, "1,ann,Zygoma", "2,bob,b", header="id,buyer,v").deliver(2, "1,eve,e", header="id,buyer,v")
    erase(site.deliver(1, "1,Zygoma", "2,555", "3,Zygomas", header="id,phone", name="parcels").load(), "Person", "ann")
    site.deliver(3, "3,ann,Zygoma", header="id,buyer,v").load()
    assert site.table("core.thing", "id, v, phone") == [(1, "e", None), (2, "b", "555"), (3, None, None)]
    assert places_with(site, "Zygoma") == []


def test_the_report_names_the_files_with_rows_that_could_be_anyones(site):
    site.simple(source={"maxRejectedRows": 1}).deliver(1, "1,Ann").deliver(2, "1x,Ann", "2,Bob")
    lines = erase(site.deliver(3, "1,Ann,Berg", "2,Bob").load(), "Thing", "1", "--dry-run")["outOfReach"]
    assert [line[:16] for line in lines if "whose key is not valid" in line] == ["t_2026-01-02.csv", "t_2026-01-03.csv"]

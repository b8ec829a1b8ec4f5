"""Drafting and trying sources, objects and marts through the console's API, and looking at a table's rows."""

import base64
import io

import pytest

from dwa_core.authoring import samples
from dwa_core.authoring.editing import Editor
from dwa_core.authoring.folder_store import FolderStore
from dwa_core.console.access import EDITOR_TOKEN, READER_TOKEN
from tests import star
from tests.browsing import written
from tests.console.client import Console
from tests.harness import group, model, secret, source, task


def upload(name, content):
    return {
        "name": name,
        "content": base64.b64encode(content.encode() if isinstance(content, str) else content).decode(),
    }


def asked(console, route, **body):
    response = console.post(f"/api/{route}", json=body)
    assert response.is_success, response.text
    return response.json()


def test_landed_files_are_offered_by_kind_and_drafted_as_infer_does(site):
    site.simple().deliver(1, "1,a").land("parts/sales1.csv", "a\n1\n").land("parts/sales2.csv", "a\n2\n")
    for number in (1, 2):
        site.deliver(number, "1;a@b.no;1,5", header="id;email;price", name="crm/people")
    console = Console(site)
    assert console.read("samples") == [
        {"pattern": "crm/people_%Y-%m-%d.csv", "newest": "crm/people_2026-01-02.csv", "count": 2},
        {"pattern": "parts/sales[0-9]*.csv", "newest": "parts/sales2.csv", "count": 2},
    ]
    (proposal,) = asked(console, "samples/source", sample="crm/people_%Y-%m-%d.csv")
    assert not (site.folder / "sources/people.yaml").exists()
    site.command("infer", str(site.folder / "published/crm"))
    assert proposal["values"] == written(site, "sources/people.yaml")
    assert console.post("/api/samples/source", json={"sample": "../dwa.yaml"}).status_code == 404


def test_a_sample_that_cannot_be_read_says_why_and_is_read_with_the_format_that_is_given(site):
    console, sample = Console(site), upload("towns.csv", "id,town\n1,Tromsø\n".encode("cp1252"))
    (proposal,) = asked(console, "samples/source", sample=sample)
    assert "format.encoding" in proposal["problem"]
    (proposal,) = asked(console, "samples/source", sample=sample, format={"encoding": "windows-1252"})
    assert asked(console, "samples/preview", values=proposal["values"], sample=sample)["tables"][0]["rows"] == [
        [None, "1", "Tromsø"]
    ]


def test_each_sheet_of_a_workbook_is_proposed(site):
    from openpyxl import Workbook

    book, content = Workbook(), io.BytesIO()
    for sheet in (book.active, book.create_sheet("Towns")):
        for row in (["id", sheet.title], [1, "a"], [2, "b"]):
            sheet.append(row)
    book.save(content)
    proposals = asked(Console(site), "samples/source", sample=upload("book.xlsx", content.getvalue()))
    assert [each["values"]["format"]["sheet"] for each in proposals] == ["Sheet", "Towns"]


def test_a_preview_judges_a_file_as_its_arrival_does(site):
    console = Console(site.simple().deliver(1, "1,a,x", "y,b,x", header="id,v,extra")).settle()
    values = console.item("sources", "t")["values"]
    preview = asked(console, "samples/preview", values=values)
    assert preview["held"] == console.read("files")[0]["reason"]
    assert (preview["ignoredColumns"], preview["mend"]["field"]) == (["extra"], "id")
    assert preview["tables"][0]["rows"] == [[None, "1", "a"], [",id,", None, "b"]]
    assert asked(console, "samples/preview", values=values | {"maxRejectedRows": 1})["held"] is None
    problems = asked(console, "samples/preview", values=values | {"format": {"encoding": "morse"}})["problems"]
    assert "utf-8" in problems[0]["fix"]


def test_a_preview_has_a_table_for_each_list(site):
    console, sample = Console(site), upload("orders.json", '[{"id": 1, "lines": [{"n": 1}, {"n": 2}]}]')
    (proposal,) = asked(console, "samples/source", sample=sample)
    tables = asked(console, "samples/preview", values=proposal["values"], sample=sample)["tables"]
    assert [(each["label"], each["rows"]) for each in tables] == [
        ("", [[None, "1"]]),
        ("lines[]", [[None, "1"], [None, "2"]]),
    ]


def test_of_a_large_text_file_the_first_lines_are_read_and_another_is_refused(site, monkeypatch):
    monkeypatch.setattr(samples, "MOST_UPLOADED_BYTES", 20)
    monkeypatch.setattr(samples, "MOST_SAMPLE_BYTES", 20)
    monkeypatch.setattr(samples, "_HEAD_BYTES", 15)
    console = Console(site.simple().land("t_2026-01-01.json", " " * 30).deliver(2, *["1,a"] * 9))
    values = console.item("sources", "t")["values"]
    preview = asked(console, "samples/preview", values=values)
    assert (preview["isCut"], preview["rowsRead"], preview["held"]) == (True, 2, None)
    refusal = console.post("/api/samples/preview", json={"values": values, "sample": "t_2026-01-01.json"})
    assert (refusal.status_code, "dwa infer" in refusal.text) == (400, True)


def test_an_upload_lands_only_as_a_new_data_file_of_its_source(site):
    paths = {"t": "in/t_%Y-%m-%d.csv", "any": "*", "tasks": "tasks/*"}
    site.configure(published=".").declare([source(name, "id", path=path) for name, path in paths.items()])
    console = Console(site)

    def landing(name, file, content="id\n1\n"):
        return console.post("/api/samples/land", json={"source": name, "file": upload(file, content)})

    assert landing("t", "t_2026-01-01.csv").json() == {"path": "in/t_2026-01-01.csv"}
    before = sorted(site.folder.rglob("*"))
    refused = [
        landing("t", "t_2026-01-01.csv", "id\n2\n"),
        landing("t", "other.csv"),
        *(landing("any", name) for name in ("dwa.json", "../up.csv", "warehouse.duckdb.wal", ".hidden.csv", "")),
        landing("tasks", "shell.json"),
    ]
    assert {each.status_code for each in refused} == {400}
    assert (sorted(site.folder.rglob("*")), (site.folder / "in/t_2026-01-01.csv").read_text()) == (before, "id\n1\n")


def test_a_reader_cannot_open_landed_files(site, monkeypatch):
    monkeypatch.setenv(EDITOR_TOKEN, "editor-token-for-tests")
    monkeypatch.setenv(READER_TOKEN, "reader-token-for-tests")
    console = Console(site.simple())
    console.headers["authorization"] = "Bearer reader-token-for-tests"
    routes = ("samples/source", "samples/preview", "samples/objects", "samples/land", "project")
    assert {console.post(f"/api/{each}", json={}).status_code for each in routes} == {403}


def test_objects_are_drafted_from_the_source_as_it_is_saved(site):
    site.declare(source("people", "id:Varchar", "code:Integer", "later"))
    console = Console(site.deliver(1, "1,5,x", "2,5,y", header="id,code,dropped", name="people"))
    proposal = asked(console, "samples/objects", source="people")
    assert proposal["objects"][0]["attributes"] == [
        {"name": "Id", "businessKey": True},
        {"name": "Code", "dataType": "Integer"},
        {"name": "Later"},
    ]
    proposal = asked(console, "samples/objects", source="people", object="Person", key=["code"])
    items = [{"kind": "models", "values": proposal["objects"][0]}, {"kind": "mappings", "values": proposal["group"]}]
    assert console.post("/api/project", json={"items": items[::-1][:1]}).status_code == 400
    assert console.post("/api/project", json={"items": [*items, items[0]]}).status_code == 400
    assert not (site.folder / "models").exists()
    asked(console, "project", items=items)
    assert written(site, "mappings/people.yaml")["mappings"][0] == {"from": "code", "to": "Person.Code"}


def test_what_names_a_source_or_its_field_follows_a_rename_and_nothing_reloads(site):
    mappings = [
        "id>Thing.Id",
        {"from": "v", "to": "Thing.V", "optionalCalculation": "upper(v) || 'v'", "filter": "<> v || 'x'"},
        "rates.rate>Thing.Rate",
    ]
    lookups = [{"source": "rates", "on": {"v": "code"}}]
    site.declare(
        [source("t", "id", "v"), source("rates", "code", "rate")],
        model("Thing", "*Id", "V", "Rate"),
        group("things", *mappings, source="t", lookups=lookups, where="v <> ''"),
    )
    site.write("tasks/a.yaml", task("a", "t", "rates"))
    site.write("checks/a.yaml", {"name": "c", "type": "notNull", "layer": "published", "table": "t", "column": "v"})
    console = Console(site.deliver(1, "a,9", header="code,rate", name="rates").deliver(2, "1,a")).settle()
    runs = console.read("runs")
    for name, renames in (("t", {"v": "value"}), ("rates", {"code": "currency", "rate": "price"})):
        fields = [
            each | {"fieldKey": renames[key], "renamedFrom": key} if (key := each["fieldKey"]) in renames else each
            for each in console.item("sources", name)["values"]["fields"]
        ]
        response = console.change("sources", name, {"name": f"new_{name}", "fields": fields}, renames=renames)
        assert response.is_success, response.text
    saved = written(site, "mappings/all.yaml")
    assert saved["lookups"] == [{"source": "new_rates", "name": "rates", "on": {"value": "currency"}}]
    assert (saved["mappings"][1]["optionalCalculation"], saved["where"]) == ("upper(value) || 'v'", "value <> ''")
    assert console.settle().read("status")["problems"] == []
    assert (console.read("runs"), site.table("core.thing", "id, v, rate")) == (runs, [("1", "Av", "9")])


@pytest.mark.parametrize("kind", ["sqlserver", "fabric"])
def test_a_calculation_in_t_sql_follows_a_renamed_field(site, kind):
    site.simple(value={"optionalCalculation": "upper([v])"})
    site.configure(target={"type": kind, "host": "127.0.0.1", "database": "dw"})
    editor = Editor(FolderStore(site.folder), None, lambda _: None)
    old = editor.snapshot().find("sources", "t")
    fields = [old.values["fields"][0], {"fieldKey": "worth", "renamedFrom": "v"}]
    editor.save("sources", "t", old.revision, old.values | {"fields": fields}, renames={"v": "worth"})
    assert written(site, "mappings/all.yaml")["mappings"][1]["optionalCalculation"] == "upper(worth)"


def test_a_fact_keeps_its_column_when_its_dimension_is_renamed(site):
    console = Console(star.declare(site, star.DIMENSION, star.FACT)).settle()
    before = console.read("marts")[-1]["columns"]
    assert console.change("marts", star.DIMENSION["name"], {"name": "Buyers"}).is_success
    assert console.settle().read("status")["problems"] == []
    assert [each["name"] for each in console.read("marts")[-1]["columns"]] == [each["name"] for each in before]


def test_a_star_is_drafted_with_a_role_for_each_way_to_a_parent(site):
    relations = [{"to": "Party", "name": "Buyer"}, {"to": "Party", "name": "Seller"}]
    objects = [
        model("Party", "*Id", relations=[{"to": "Party", "name": "Owner"}]),
        model("Order", "*Id", "Day:Date", relations=relations),
        model("Line", "*OrderId", "*N", "Amount:Integer", relations=[{"to": "Order"}]),
    ]
    console = Console(site.declare(models=objects))
    options = console.read("marts/dimensions", name="Line")
    assert [each["label"] for each in options] == ["Order", "Order.Buyer", "Order.Seller", "Order.Day"]
    for name in ("Line", "Party"):
        options = console.read("marts/dimensions", name=name)
        new = {each["dimension"]["name"]: each["dimension"] for each in options if each["dimension"]}
        fact = {"name": f"Fact{name}", "kind": "fact", "from": name, "dimensions": [each["use"] for each in options]}
        asked(console, "project", items=[{"kind": "marts", "values": each} for each in (*new.values(), fact)])
    draft = asked(console, "marts/draft", values=fact | {"columns": [{"name": "Nothing"}]}, name="FactParty")
    assert (draft["marts"], draft["problems"][0]["problem"]) == ([], 'Party has no attribute "Nothing"')
    assert console.settle().read("status")["problems"] == []


@pytest.mark.engines("duckdb", "postgres", "snowflake", "databricks")
def test_any_tables_rows_are_paged_sorted_searched_and_masked(site):
    site.simple(source={"fields": [{"fieldKey": "id", "dataType": "Integer"}, secret("v")]})
    console = Console(site.deliver(1, "2,b", "9007199254740993,c", "1,a")).settle()

    def rows(table="core.thing", **look):
        return [row[:2] for row in console.read("rows", table=table, **look)["rows"]]

    assert {"name": "core.thing", "of": "object Thing"} in (tables := console.read("tables"))
    assert rows(limit=2, offset=1) == [["2", "***"], ["9007199254740993", "***"]]
    assert rows(sort="id", descending=True, limit=1) == [["9007199254740993", "***"]]
    assert (rows(column="id", value="2"), rows(column="id", value="' OR 1=1 --")) == ([["2", "***"]], [])
    assert all(len(rows(each["name"])) == 3 for each in tables)
    for look in ({"column": "v", "value": "a"}, {"sort": "v"}, {"sort": "id; --"}):
        assert console.get("/api/rows", params={"table": "core.thing", **look}).status_code == 400
    assert console.get("/api/rows?table=dwa.files").status_code == 404

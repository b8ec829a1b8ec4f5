"""Changing the project through the console's API."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event

import pytest

from dwa_core.project.resolve.check_limits import require_pattern
from dwa_core.project.resolve.expressions import ExpressionError
from dwa_core.project.spec.archive import files_in
from tests.console.client import Console
from tests.harness import Site, group, model, source, task

HOOK = {"runner": "webhook", "runCommand": "https://hooks.example.test/s3cret", "headers": {"X-Key": "k3y-k3y"}}


@pytest.fixture
def console(site):
    return Console(site.simple())


def refused(console, status, attempt):
    """Gives the reason, once it is sure that no file has changed."""
    before, response = files_in(console.site.folder), attempt()
    assert (response.status_code, files_in(console.site.folder)) == (status, before), response.text
    return response.json()["error"]


def test_a_new_item_gets_a_file_inside_the_project_whatever_its_name(console):
    saved = console.add("models", model("../../All", "*Id")).json()["item"]
    assert (saved["file"], console.site.command("validate").exit_code) == ("models/all_2.yaml", 0)
    assert "taken" in refused(console, 400, lambda: console.add("models", model("Thing", "*Id")))
    assert console.change("models", "../../All", None).status_code == 200
    assert not (console.site.folder / saved["file"]).exists()


def test_a_change_that_would_stop_the_loads_is_saved_only_by_force(console):
    change = {"attributes": [{"name": "Id", "dataType": "Integer", "businessKey": True}]}
    assert "orphaned mapping" in refused(console, 400, lambda: console.change("models", "Thing", change))
    assert console.change("models", "Thing", change, tentative=True).json()["item"] is None
    assert console.change("models", "Thing", change, force=True).status_code == 200
    mapper = console.post("/api/mapper", json={"values": console.item("mappings", "things")["values"]}).json()
    assert mapper["orphans"] == [{"position": 1, "label": "v → Thing.V", "reason": "Thing has no attribute V"}]
    assert console.change("mappings", "things", {"mappings": [{"from": "id", "to": "Thing.Id"}]}).status_code == 200
    assert console.read("pulse")["problems"] == []


def test_a_newer_edit_of_the_same_item_is_never_overwritten(console):
    console.site.write("tasks/all.yaml", [task("a"), task("b")])
    opened = {name: console.item("tasks", name)["revision"] for name in "ab"}
    console.site.write("tasks/all.yaml", [task("a", description="Theirs."), task("b")])
    assert "someone else" in refused(console, 409, lambda: console.change("tasks", "a", None, revision=opened["a"]))
    assert console.change("tasks", "b", {"retries": 1}, revision=opened["b"]).status_code == 200
    assert console.item("tasks", "a")["values"]["description"] == "Theirs."


def test_a_save_whose_answer_was_lost_can_be_sent_again(console):
    revision = console.item("models", "Thing")["revision"]
    for _ in range(2):
        assert console.change("models", "Thing", {"description": "Mine."}, revision=revision).status_code == 200


def test_what_is_needed_is_not_deleted_and_mappings_go_only_when_asked(console):
    console.site.write("tasks/all.yaml", [task("a"), task("b", "a"), task("c", "a", "t")])
    assert "b waits for it; c waits for it" in refused(console, 400, lambda: console.change("tasks", "a", None))
    needs = [(each["name"], each["need"]) for each in console.read("dependents", kind="sources", name="t")]
    assert needs == [("things", "loads it"), ("c", "waits for it")]
    console.site.simple(value={"filter": "<> 'x'", "optionalCalculation": "upper(v)"})
    change = {"attributes": model("Thing", "*Key:Integer")["attributes"]}
    assert console.change("models", "Thing", change, renames={"Id": "Key"}, unmap=True).status_code == 200
    assert console.item("mappings", "things")["values"]["mappings"] == [
        {"from": "id", "to": "Thing.Key"},
        {"from": "v", "filter": "<> 'x'"},
    ]


def test_new_naming_tells_of_the_sql_that_it_leaves_behind(console):
    console.site.write("tasks/all.yaml", [task("a", runCommand="SELECT v FROM core.thing"), task("b")])
    assert console.change("settings", "settings", {"naming": {"columnPrefix": "c_"}}).json()["leftBehind"] == ["a"]


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ({"type": "pattern", "column": "V", "pattern": "(a"}, "not a regular expression: missing )"),
        ({"type": "pattern", "column": "V", "pattern": "(?=a)a"}, "not a regular expression"),
        ({"type": "range", "column": "Id", "min": 10, "max": 9}, "the least, 10, is above the most, 9"),
        ({"type": "rowCount", "min": 2, "max": 1}, "the least, 2, is above the most, 1"),
    ],
)
def test_a_check_that_could_never_work_is_refused(console, check, reason):
    assert reason in refused(console, 400, lambda: console.add("checks", {"name": "c", "table": "Thing", **check}))


def test_another_engines_pattern_is_refused_only_for_its_structure():
    for pattern in (r"(?=a)\p{L}+\M", r"(?<year>\d{4})", r"\Q(\E[[:alpha:]]", r"\(\?", r"(?i)a++"):
        require_pattern(pattern, "postgres")
    for pattern in ("(a", "a)", "[a", "*a", "a{3,2}", "a\\"):
        with pytest.raises(ExpressionError):
            require_pattern(pattern, "postgres")


def test_a_file_that_changes_during_a_save_is_not_overwritten(console, monkeypatch):
    store, write = console.watcher.store, console.watcher.store.write
    monkeypatch.setattr(store, "write", lambda *all_: console.site.write("tasks/a.yaml", task("a")) and write(*all_))
    assert console.add("tasks", task("a", description="Mine.")).status_code == 409
    assert [path.name for path in (console.site.folder / "tasks").iterdir()] == ["a.yaml"]
    assert "description" not in console.item("tasks", "a")["values"]


def rename_in_two_files(console, monkeypatch, between):
    """`between` is called when the mapping has been replaced, and the object has not."""
    replace, pending = Path.replace, [between]

    def replace_after(draft, path):
        if path.parent.name == "models" and pending:
            pending.pop()()
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", replace_after)
    attributes = model("Thing", "*Id:Integer", "Worth")["attributes"]
    return console.change("models", "Thing", {"attributes": attributes}, renames={"V": "Worth"})


def test_a_save_that_cannot_write_its_second_file_changes_nothing(console, monkeypatch):
    def fail():
        raise PermissionError("in use")

    assert "Nothing was saved" in refused(console, 500, lambda: rename_in_two_files(console, monkeypatch, fail))


@pytest.mark.parametrize("edit", [b"", b"# Edited since.\n"])
def test_a_save_that_a_crash_cut_short_is_undone_but_never_over_a_later_edit(
    console, monkeypatch, tmp_path_factory, edit
):
    before, crashed = files_in(console.site.folder), tmp_path_factory.mktemp("crashed") / "project"
    assert rename_in_two_files(console, monkeypatch, lambda: shutil.copytree(console.site.folder, crashed)).is_success
    half = files_in(crashed)["mappings/all.yaml"]
    assert b"Worth" in half
    (site := Site(crashed)).write("mappings/all.yaml", half + edit)
    assert site.command("validate").exit_code == (2 if edit else 0)
    assert files_in(crashed) == before | ({"mappings/all.yaml": half + edit} if edit else {})


def test_the_loader_never_reads_half_of_a_save(console, monkeypatch):
    at_rest, is_reading, reads = console.watcher.store.at_rest, Event(), []
    with ThreadPoolExecutor(1) as loader:

        def read():
            monkeypatch.setattr(console.watcher.store, "at_rest", lambda: is_reading.set() or at_rest())
            reads.append(loader.submit(console.watcher.services))
            reads[0].add_done_callback(lambda _: is_reading.set())
            is_reading.wait()

        assert rename_in_two_files(console, monkeypatch, read).is_success
    assert reads[0].result().project.objects["Thing"].attribute("Worth")


def test_a_file_that_does_not_parse_can_be_mended_as_text(console):
    good = (console.site.folder / "models/all.yaml").read_text()
    console.site.write("models/all.yaml", "name: Thing\nattributes: [")
    assert [each["file"] for each in console.read("pulse")["problems"]] == ["models/all.yaml"]
    refused(console, 409, lambda: console.rewrite("models/all.yaml", good, revision="old"))
    assert console.rewrite("models/all.yaml", good).status_code == 200
    assert console.read("pulse")["problems"] == []


def test_an_edit_that_an_anchor_would_spread_is_refused(console):
    console.site.write("tasks/all.yaml", "- {name: a, runCommand: &sql SELECT 1}\n- {name: b, runCommand: *sql}\n")
    assert "as text" in refused(console, 400, lambda: console.change("tasks", "a", {"runCommand": "SELECT 2"}))


@pytest.mark.parametrize("mapping", [{}, {"autoMap": "Thing", "mappings": []}])
def test_mappings_and_history_follow_a_renamed_attribute(site, mapping):
    console = Console(site.simple(group=mapping).deliver(1, "1,a")).settle()
    attributes = [console.item("models", "Thing")["values"]["attributes"][0], {"name": "Worth", "renamedFrom": "V"}]
    assert console.change("models", "Thing", {"attributes": attributes}, renames={"V": "Worth"}).status_code == 200
    site.deliver(2, "1,b")
    assert console.settle().site.versions(value="worth") == "a[1,2) b[2,-)"


def test_settings_change_without_showing_or_touching_how_to_connect(site, monkeypatch):
    monkeypatch.setenv("HOOK", "https://hooks.example.test/expanded")
    text = '# Ours.\ntarget: {type: postgres, url: "postgresql://u:passw0rd@db"}\nalerts: [{webhook: "${HOOK}"}]\n'
    site.write("dwa.yaml", text)
    console = Console(site)
    assert console.item("settings", "settings")["values"] == {}
    assert console.change("settings", "settings", {"naming": {"columnPrefix": "c_"}}).status_code == 200
    assert (site.folder / "dwa.yaml").read_text() == f"{text}naming: {{columnPrefix: c_}}\n"
    for change in ({"published": "/"}, {"naming": {"columnPrefix": "${HOOK}"}}):
        refused(console, 403, lambda change=change: console.change("settings", "settings", change, force=True))
    site.write("dwa.yaml", "alerts: [{webhook: htps://hooks.example.test/s3cret}]")
    answers = [console.get(f"/api/{route}").text for route in ("pulse", "validate", "status")]
    assert all("webhook is not valid" in each and "s3cret" not in each for each in answers)


@pytest.mark.parametrize("path", ["dwa.yaml", "tasks/hook.yaml", "../other.yaml", "published/t_2026-01-01.csv"])
def test_only_the_projects_harmless_files_open_as_text(console, path):
    console.site.deliver(1, "1,a").write("tasks/hook.yaml", task("hook", **HOOK))
    console.site.write("../other.yaml", "name: other")
    assert console.get("/api/text", params={"path": path}).status_code in (400, 403)
    assert console.put("/api/text", json={"path": path, "revision": "", "text": ""}).status_code in (400, 403)


def test_shell_tasks_can_be_neither_made_nor_changed(console):
    console.site.write("tasks/shell.yaml", task("shell", runner="shell", runCommand="true"))
    console.site.write("tasks/sql.yaml", task("sql"))
    for attempt in (
        lambda: console.add("tasks", task("new", runner="shell")),
        lambda: console.change("tasks", "sql", {"runner": "shell"}),
        lambda: console.change("tasks", "shell", {"runCommand": "false"}),
        lambda: console.change("tasks", "shell", {"schedule": "* * * * *"}),
        lambda: console.change("tasks", "shell", None),
        lambda: console.rewrite("tasks/sql.yaml", '{name: sql, runner: "sh\\x65ll", runCommand: "true"}', force=True),
    ):
        assert "Shell tasks" in refused(console, 403, attempt)


def test_what_an_extract_reads_cannot_be_changed(console):
    extract = {"url": "${ERP_URL}", "table": "t"}
    console.site.write("sources/erp.yaml", {"name": "erp", "extract": extract, "fields": [{"fieldKey": "id"}]})
    for other in ({"url": "mysql://${TOKEN}.test/a"}, {"table": "salaries"}):
        attempt = partial(console.change, "sources", "erp", {"extract": extract | other})
        assert "An extract's url" in refused(console, 403, attempt)
    console.change("sources", "erp", {"extract": extract | {"cursor": "id"}})
    assert "cursor" in (console.site.folder / "sources/erp.yaml").read_text()


def test_no_task_can_be_made_to_give_a_variable_or_a_file_away(console, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken-t0ken")
    console.site.write("tasks/a.yaml", task("a", **HOOK | {"headers": {"Authorization": "Bearer ${TOKEN}"}}))
    assert console.item("tasks", "a")["values"]["headers"] == {"Authorization": "Bearer ${TOKEN}"}
    for attempt in (
        lambda: console.add("tasks", task("b", runCommand="SELECT '${TOKEN}'")),
        lambda: console.add("tasks", {"name": "b", "runFile": "dwa.yaml"}),
        lambda: console.change("tasks", "a", {"runCommand": "https://elsewhere.example.test"}),
    ):
        assert "secret" in refused(console, 403, attempt)
    assert console.change("tasks", "a", {"retries": 2}).status_code == 200


def test_a_webhooks_address_and_headers_are_hidden_and_kept(console):
    path = console.site.write("tasks/a.yaml", task("a", **HOOK))
    before, shown = path.read_text(), console.item("tasks", "a")["values"]
    assert (shown["runCommand"], shown["headers"]) == ("https://hooks.example.test/***", {"X-Key": "***"})
    assert "s3cret" not in console.change("tasks", "a", {"retries": 1}).text
    assert path.read_text() == f"{before}retries: 1\n"
    moved = {"runCommand": "https://elsewhere.example.test"}
    assert "hidden header" in refused(console, 400, lambda: console.change("tasks", "a", moved))


def test_the_mapper_names_missing_keys_and_suggests_fields_that_fit(site):
    fields = ("id:Integer", "order_id:Integer", "order_state", "adress1", "total")
    attributes = ("*OrderId:Integer", "Status", "State", "Address1", "Address2", "Total:Integer")
    console = Console(site.declare(source("s", *fields), model("Order", *attributes)))
    mapper = console.post("/api/mapper", json={"values": group("s", "total>Order.Status")}).json()
    assert [(each["attribute"], each["field"]) for each in mapper["missingKeys"]] == [("OrderId", "order_id")]
    suggested = {each["attribute"]: each["field"] for each in mapper["suggestions"]}
    assert suggested == {"OrderId": "order_id", "State": "order_state", "Address1": "adress1"}


@pytest.mark.parametrize(("dialect", "table"), [("duckdb", 'core."thing"'), ("databricks", "core.`thing`")])
def test_an_objects_sql_is_given_in_each_dialect(console, dialect, table):
    scripts = console.read("sql", name="Thing", dialect=dialect)
    assert [(title, table in sql) for title, sql in scripts.items()] == [("Tables", True), ("Load by things", True)]

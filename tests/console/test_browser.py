"""The console in Chromium, against a real `dwa serve`. Any error in the browser fails a test."""

from playwright.sync_api import expect

from dwa_core.console.access import EDITOR_TOKEN, READER_TOKEN
from dwa_core.console.app import PAGES
from tests.browsing import button, field, handling_writes, save, says, tab, visit, written
from tests.harness import group, model, source, task

MARKUP = "<img src=x onerror=alert(1)>"


def test_from_an_empty_model_to_loaded_rows_and_back(opened, site):
    site.declare(source("t", "id:Integer", "v", "w"))
    page = opened("/models")
    button(page, "Add an object").click()
    field(page, "Object").fill("Thing")
    field(page, "Description").fill("A thing.")
    field(page, "Attribute name").fill("Id")
    field(page, "Data type").select_option("Integer")
    for name in "VW":
        button(page, "Add attribute").click()
        page.keyboard.type(name)
    assert not (site.folder / "models").exists()
    save(page, "object", "Thing")

    page.get_by_role("link", name="Mappings").click()
    button(page, "Create a mapping group").click()
    field(page, "Group name").fill("things")
    button(page, "Create group").click()
    expect(page.get_by_role("alert")).to_contain_text("both a name and a description")
    field(page, "Group description").fill("Things.")
    page.keyboard.press("Enter")
    field(page, "Model").select_option("Thing")
    button(page, "Field v").drag_to(button(page, "Attribute Thing.V"))
    expect(page.get_by_role("dialog")).to_contain_text("Nothing is mapped to Thing.Id yet")
    page.get_by_role("link", name="Open the model Thing").click()
    page.get_by_role("link", name="Back to mappings").click()
    button(page, "Map the key").click()
    assert page.url.endswith("/mappings?system=default&source=t&group=things&model=Thing")
    assert not (site.folder / "mappings").exists()
    field(page, "Source field for Thing.Id").select_option("id")
    button(page, "Map and save").click()
    says(page, "Mapped id to Thing.Id. Saved.")
    button(page, "Tree").click()
    button(page, "Field w").click()
    button(page, "Attribute Thing.W").click()
    says(page, "Mapped w to Thing.W. Saved.")
    assert written(site, "mappings/things.yaml") == group(
        "things", "v>Thing.V", "id>Thing.Id", "w>Thing.W", source="t", description="Things."
    )

    page.get_by_role("link", name="Additional tasks").click()
    button(page, "Add a task").click()
    field(page, "Name").fill("copy")
    field(page, "Run command").fill("DROP TABLE IF EXISTS mart.copy;\nCREATE TABLE mart.copy AS FROM core.thing")
    field(page, "Dependencies").fill("t")
    page.keyboard.press("Enter")
    save(page, "task", "copy")
    assert written(site, "tasks/copy.yaml")["dependencies"] == ["t"]

    page.get_by_role("link", name="QPI checks").click()
    button(page, "Add a check").click()
    field(page, "Name").fill("known")
    field(page, "Type").select_option("Pattern")
    field(page, "Table").select_option("Thing")
    field(page, "Column").fill("V")
    field(page, "Pattern").fill("a+")
    save(page, "check", "known")

    visit(page, "/?tab=runs")
    site.write("published/t_2026-01-01.csv", "id,v,w\n1,a,x\n2,b,y\n")
    expect(page.get_by_role("row").filter(has_text="things").first).to_contain_text("Thingt_2026-01-01.csvloaded2")
    visit(page, "/qpi?name=known")
    expect(page.get_by_role("heading", name="1 finding in 2 rows")).to_be_visible()
    assert site.table("core.thing", "id, v, w") == site.table("mart.copy", "id, v, w") == [(1, "a", "x"), (2, "b", "y")]

    visit(page, "/?tab=files")
    button(page, "Retract t_2026-01-01.csv").click()
    expect(page.get_by_role("dialog").get_by_role("row").last).to_have_text("Thing00202")
    button(page, "Retract").click()
    expect(page.get_by_role("cell", name="retracted")).to_be_visible()
    tab(page, "Runs")
    expect(page.get_by_role("row").filter(has_text="things").first).to_contain_text("Thingt_2026-01-01.csvloaded0")
    assert site.table("core.thing") == []


def test_modelling_keys_types_and_relations(opened, site):
    site.declare(models=[model("Line", "*A", "*B", "Note:JSON"), model("Tag", "*Id")])
    page = opened("/models?name=Line", refusal=409)
    expect(field(page, "Custom type")).to_have_value("JSON")
    button(page, "Move B").drag_to(button(page, "Move A"))
    expect(field(page, "Attribute name").first).to_have_value("B")
    button(page, "Move Note").press("ArrowUp")
    field(page, "Business keys only").check()
    expect(page.locator("tbody .badge")).to_have_text(["1", "2"])
    tab(page, "Relations")
    button(page, "Add relation").click()
    field(page, "To object").fill("Tag")
    field(page, "Kind of relation").select_option("many")
    page.locator(".graph").get_by_role("button", name="Tag").click()
    expect(page.locator(".edge.lit")).to_have_count(1)
    button(page.get_by_role("navigation", name="objects"), "Tag").click()
    expect(page.get_by_role("dialog")).to_contain_text("Discard your changes?")
    button(page, "Cancel").click()
    save(page, "object", "Line")
    line = written(site, "models/all.yaml")[0]
    assert [each["name"] for each in line["attributes"]] == ["B", "Note", "A"]
    assert line["relations"] == [{"to": "Tag", "relationRole": "many"}]

    button(page, "Full ERD").click()
    expect(page.get_by_role("dialog")).to_contain_text("JSON")
    page.get_by_role("switch", name="Attributes").uncheck()
    expect(page.get_by_role("dialog")).not_to_contain_text("JSON")
    page.keyboard.press("Escape")
    button(page, "Show SQL").click()
    button(page, "Databricks").click()
    expect(page.locator("pre")).to_contain_text("core.`line`")
    page.keyboard.press("Escape")

    field(page, "Description").fill("Mine.")
    site.declare(models=model("Line", "*A", description="Theirs."))
    button(page, "Save object").click()
    button(page, "Load their version").click()
    expect(field(page, "Description")).to_have_value("Theirs.")


def test_mending_refining_and_deploying_a_group(opened, site):
    automatic = {"autoMap": "Thing", "onDuplicate": "last"}
    site.declare(source("t", "id:Integer", "v", "w"), model("Thing", "*Id:Integer", "V", "W"), group("t", **automatic))
    site.deliver(1, "1,a,x", "1,b,x", header="id,v,w").load()
    site.declare(mappings=group("t", "v>Gone.V", **automatic))
    page = opened("/mappings")
    expect(page.get_by_role("alert")).to_contain_text("The project has 1 problem")
    button(page, "Remove v → Gone.V").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    button(page, "Attribute Thing.W").drag_to(page.locator(".status-line"))
    says(page, "Removed the mapping to Thing.W. Saved.")
    assert written(site, "mappings/all.yaml") == group("t", "id>Thing.Id", "v>Thing.V", onDuplicate="last")
    with page.expect_download() as download:
        button(page, "Export as an image").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")
    button(page, "Full screen").click()
    field(page, "Only mapped").check()
    expect(button(page.get_by_role("dialog"), "Attribute Thing.V")).to_be_visible()
    expect(button(page, "Attribute Thing.W")).to_have_count(0)
    page.keyboard.press("Escape")
    button(page, "Suggestions (1)").click()
    button(page, "Map these").click()
    says(page, "Mapped w to Thing.W. Saved.")

    tab(page, "Mapping properties")
    expect(page.get_by_text("3 of 3 attributes mapped")).to_be_visible()
    button(page, "Copy v").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "v"
    field(page, "Calculation of Thing.V").fill("upper(x)")
    field(page, "Sort order of Thing.V").fill("1")
    field(page, "Sort direction of Thing.V").select_option("Ascending")
    button(page, "Save changes").click()
    expect(page.get_by_role("alert")).to_contain_text('The source has no field "x"')
    field(page, "Calculation of Thing.V").fill("upper(v)")
    button(page, "Save changes").click()
    says(page, "Changed the group. Saved.")
    tab(page, "Preview")
    expect(page.locator("tbody tr")).to_have_text(["1loaded1Ax", "2duplicate1Bx"])

    page.get_by_role("link", name="Review the plan").click()
    button(page, "Deploy").click()
    button(page, "Rebuild").click()
    expect(page.get_by_text("The warehouse matches the project")).to_be_visible()
    visit(page, "/?tab=why&object=Thing&key=1")
    expect(page.locator("tbody tr").first).to_contain_text("A t_2026-01-01.csv, row 1Group t")


def test_a_reader_sees_every_page_with_markup_as_text_and_an_editor_approves(opened, site):
    site.simple(model={"description": MARKUP, "subjectArea": MARKUP}, group={"name": MARKUP})
    site.deliver(1, f"1,{MARKUP}").deliver(2, f"{MARKUP},a", "2,b").write("tasks/a.yaml", task(f"task {MARKUP}"))
    site.write("checks/a.yaml", {"name": f"check {MARKUP}", "sql": "SELECT v FROM core.thing"})
    site.run()
    tokens = {EDITOR_TOKEN: "editor-token-for-tests", READER_TOKEN: "reader-token-for-tests"}
    page = opened("/", **tokens)

    def sign_in(token):
        field(page, "Access token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Needs attention")).to_be_visible()

    sign_in(tokens[READER_TOKEN])
    for path in [*PAGES, f"/qpi?name=check {MARKUP}", f"/additional-tasks?name=task {MARKUP}"]:
        visit(page, path)
        expect(page.get_by_text("Read only")).to_be_visible()
        for each in page.get_by_role("tab").all():
            each.click()
            expect(page.locator("[aria-busy=true]")).to_have_count(0)
            expect(page.locator("main img, main .edits:visible")).to_have_count(0)
            expect(page.get_by_text("This could not be shown")).to_have_count(0)
    visit(page, "/?tab=flow")
    button(page, f"{MARKUP}, group · current").click()
    button(page, "Column lineage").click()
    expect(page.get_by_role("dialog").locator(".edge")).to_have_count(2)

    visit(page, "/")
    button(page, "Sign out").click()
    sign_in(tokens[EDITOR_TOKEN])
    button(page, "Rejected rows of t_2026-01-02.csv").click()
    expect(page.get_by_role("cell", name=MARKUP, exact=True)).to_be_visible()
    page.keyboard.press("Escape")
    button(page, "Approve t_2026-01-02.csv").click()
    button(page, "Approve").click()
    expect(page.get_by_text("1 of 1", exact=True)).to_be_visible()
    assert site.table("core.thing", "id") == [(1,), (2,)]


def test_settings_name_columns_and_override_a_marts_configurations(opened, site):
    site.simple().write("marts/dim.yaml", {"name": "DimThing", "kind": "dimension", "from": "Thing", "batch": "night"})
    page = opened("/settings")
    field(page, "Column names").select_option("upper")
    tab(page, "Mart configurations")
    field(page, "Column name of RowStartDate").fill("ValidFrom")
    shared, own = page.locator("form").first, page.locator("form").nth(1)
    field(shared, "For").select_option("A batch")
    field(shared, "Which batch").fill("night")

    def override(form, configuration, value):
        field(form, "Configuration").fill(configuration)
        field(form, "Value").fill(value)
        button(form, "Add override").click()

    override(shared, "RowEndDate", "ValidTo")
    save(page, "settings", "the settings")
    expect(page.get_by_role("row").filter(has_text="VALID_TO")).to_contain_text("batch night")
    override(own, "RowEndDate", "Until")
    expect(page.get_by_role("row").filter(has=page.get_by_text("UNTIL", exact=True))).to_contain_text("object")
    assert written(site, "marts/dim.yaml")["overrides"] == {"RowEndDate_ColumnName": "Until"}
    assert written(site, "dwa.yaml") == site.settings | {
        "naming": {"columnNameCasing": "upper"},
        "configurations": [{"name": "RowStartDate", "columnName": "ValidFrom"}],
        "overrides": {"batches": {"night": {"RowEndDate_ColumnName": "ValidTo"}}},
    }


def test_nothing_that_is_typed_is_lost_without_a_question(opened, site):
    site.simple().write("tasks/a.yaml", task("report", runCommand="SELECT v FROM core.thing"))
    page = opened("/models")
    attribute = field(page, "Attribute name").last
    attribute.fill("Worth")
    page.keyboard.press("Control+s")
    expect(page.get_by_text("The SQL of report may still name the old column")).to_be_visible()
    page.keyboard.type("Now")
    expect(attribute).to_have_value("WorthNow")
    button(page, "Discard").click()

    def type_during_the_save(call):
        page.keyboard.insert_text("!")
        call.continue_()

    field(page, "Description").fill("Sent")
    with (
        handling_writes(page, "**/api/project/models", type_during_the_save),
        page.expect_response(lambda each: each.request.method == "PUT"),
    ):
        page.keyboard.press("Control+s")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    expect(field(page, "Description")).to_have_value("Sent!")
    button(page, "Save object").click()
    expect(page.get_by_text("Unsaved")).to_be_hidden()
    assert written(site, "models/all.yaml")["description"] == "Sent!"

    def stays():
        button(page.get_by_role("dialog", name="Discard your changes?"), "Cancel").click()

    button(page, "models/all.yaml").click()
    (text := page.get_by_role("textbox", name="models/all.yaml")).fill("# Mine.")
    page.keyboard.press("Escape")
    stays()
    expect(text).to_have_value("# Mine.")
    button(page, "Cancel").click()

    visit(page, "/mappings?source=t&tab=properties")
    field(page, "Filter of Thing.Worth").fill("<> 'x'")
    site.write("sources/third.yaml", source("third", "id"))
    page.get_by_role("button", name="third").click()
    stays()
    expect(field(page, "Filter of Thing.Worth")).to_have_value("<> 'x'")

"""No save in the console overwrites another's, or drops what was typed: with two editors, and on a bad network."""

import pytest
from playwright.sync_api import expect

from dwa_core.console.access import EDITOR_TOKEN
from tests.browsing import button, failing, field, save, says, slowly, tab, until, written
from tests.harness import group, model, source, task

THING = """\
name: Thing
description: A thing.
attributes:
- {name: Id, dataType: Integer, businessKey: true}
- {name: V}  # the first
- {name: W}  # the second
- {name: Spare}  # never used
"""


def things(site, *mappings):
    mappings = mappings or ("v>Thing.V", "w>Thing.W")
    site.declare(source("t", "id:Integer", "v", "w", "x"), mappings=group("t", "id>Thing.Id", *mappings))
    site.write("models/all.yaml", THING)
    return site


def mappings(site):
    return written(site, "mappings/all.yaml")["mappings"][1:]


def sees_a_new_source(site, page, name):
    """Returns once the page has looked at the project again."""
    site.write(f"sources/{name}.yaml", source(name, "id"))
    page.locator("nav").get_by_text(name).wait_for(state="attached")


@pytest.mark.engines("postgres")
def test_two_editors_never_overwrite_each_other(opened, site):
    things(site)
    mine, theirs = opened("/mappings", refusal=409), opened("/mappings?tab=properties")
    button(mine, "Edit group").click()
    field(mine, "Priority").fill("5")
    mine.keyboard.press("Escape")
    button(mine.get_by_role("dialog", name="Discard your changes?"), "Cancel").click()
    field(theirs, "Filter of Thing.V").fill("<> 'x'")
    theirs.keyboard.press("Enter")
    says(theirs, "Saved.")
    sees_a_new_source(site, mine, "other")
    button(mine, "Save group").click()
    expect(mine.get_by_role("alert")).to_contain_text("changed by someone else")
    assert "priority" not in written(site, "mappings/all.yaml")
    button(mine, "Add my changes to theirs").click()
    mine.keyboard.press("Escape")
    button(mine.get_by_role("dialog", name="Discard your changes?"), "Cancel").click()
    button(mine, "Save group").click()
    says(mine, "Changed the group. Saved.")
    assert (written(site, "mappings/all.yaml")["priority"], mappings(site)[0]["filter"]) == (5, "<> 'x'")

    with slowly(mine, "**/api/project/*") as waiting:
        button(mine, "Attribute Thing.W").press("Delete")
        until(mine, lambda: waiting)
        theirs.reload()
        field(theirs, "Sort order of Thing.V").fill("1")
        theirs.keyboard.press("Enter")
        says(theirs, "Saved.")
    says(mine, "changed by someone else")
    expect(button(mine, "Load their version")).to_be_visible()
    button(mine, "Add my changes to theirs").click()
    says(mine, "Removed the mapping to Thing.W. Saved.")
    assert mappings(site) == [{"from": "v", "to": "Thing.V", "filter": "<> 'x'", "sortOrder": 1}]

    for page in (mine, theirs):
        page.goto("/models")
    button(mine, "Delete object").click()
    expect(mine.get_by_role("dialog")).to_contain_text("The group t maps to it.")
    field(theirs, "Description").fill("Theirs.")
    save(theirs, "object", "Thing")
    button(theirs, "Add object").click()
    field(theirs, "Object").fill("Crm.Lead ")
    field(theirs, "Description").fill("A lead.")
    field(theirs, "Attribute name").fill("Id ")
    save(theirs, "object", "Crm.Lead")
    expect(button(mine, "Crm.Lead")).to_be_attached()
    button(mine, "Delete with its mappings").click()
    button(mine, "Load their version").click()
    expect(field(mine, "Description")).to_have_value("Theirs.")

    field(mine, "Description").fill("Mine.")
    button(theirs, "Thing").click()
    field(theirs, "Description").fill("Theirs again.")
    save(theirs, "object", "Thing")
    button(mine, "Save object").click()
    expect(mine.get_by_role("alert")).to_contain_text("You both changed the same value")
    expect(button(mine, "Add my changes to theirs")).to_have_count(0)

    theirs.goto("/mappings?source=t&model=Crm.Lead")
    button(theirs, "Field x").click()
    button(theirs, "Attribute Crm.Lead.Id").click()
    says(theirs, "Mapped x to Crm.Lead.Id. Saved.")
    site.deliver(1, "1,a,b,c", header="id,v,w,x")
    tab(theirs, "Preview")
    expect(theirs.locator("tbody tr")).to_have_count(2)
    assert written(site, "models/all.yaml")["description"] == "Theirs again."


def test_what_is_typed_during_a_slow_save_stays_and_renames_still_follow(opened, site):
    things(site)
    page = opened("/models", refusal=400)
    names = field(page, "Attribute name")
    names.nth(1).fill("First")
    names.nth(2).fill("Second")
    button(page, "Move W").press("ArrowUp")
    button(page, "Remove Spare").click()
    button(page, "Add attribute").click()
    page.keyboard.type("New")
    with slowly(page, "**/api/project/models"):
        page.keyboard.press("Control+s")
        names.nth(2).fill("Firs")
    expect(page.get_by_text("Saved Thing.")).to_be_visible()
    page.keyboard.type("tly")
    assert (site.folder / "models/all.yaml").read_text().splitlines()[4:] == [
        "- {name: Second, renamedFrom: W}  # the second",
        "- {name: First, renamedFrom: V}  # the first",
        "- {name: New}",
    ]
    button(page, "Save object").click()
    expect(page.get_by_text("Unsaved")).to_be_hidden()
    expect(button(page, "Save object")).to_be_focused()
    assert [each["to"] for each in mappings(site)] == ["Thing.Firstly", "Thing.Second"]
    assert [each.get("renamedFrom") for each in written(site, "models/all.yaml")["attributes"][1:3]] == ["W", "First"]

    field(page, "Description").fill("Behind the dialog.")
    button(page, "models/all.yaml").click()
    (text := page.get_by_role("textbox", name="models/all.yaml")).fill(f"# Mine.\n{text.input_value()}")
    page.keyboard.press("Control+s")
    expect(page.get_by_text("Saved models/all.yaml.")).to_be_visible()
    assert (site.folder / "models/all.yaml").read_text().startswith("# Mine.\nname: Thing\ndescription: A thing.")

    tab(page, "Relations")
    button(page, "Add relation").click()
    field(page, "Relation description").fill("belongs to")
    tab(page, "Attributes")
    button(page, "Remove Second").click()
    button(page, "Save object").click()
    expect(page.get_by_role("alert")).to_contain_text("To is missing")
    tab(page, "Relations")
    expect(field(page, "Relation description")).to_have_value("belongs to")
    button(page, "Remove the relation to nothing").click()
    button(page, "Save object").click()
    button(page, "Remove those mappings too").click()
    expect(page.get_by_text("Unsaved")).to_be_hidden()
    assert mappings(site) == [{"from": "v", "to": "Thing.Firstly"}]


def test_the_mapper_saves_only_what_it_shows_and_keeps_rules_that_it_does_not_remove(opened, site):
    ranked = {"from": "w", "to": "Thing.W", "sortOrder": -1}
    things(site, {"from": "v", "to": "Thing.V", "optionalCalculation": "upper(v)"}, ranked)
    page = opened("/mappings", refusal=0)
    says(page, "Drag from a field")
    with failing(page):
        button(page, "Attribute Thing.W").press("Delete")
        says(page, "Nothing was changed. DWA does not answer")
    button(page, "Field x").click()
    button(page, "Attribute Thing.V").click()
    says(page, "Mapped x to Thing.V, without the calculation of v. Saved.")
    assert mappings(site) == [{"from": "x", "to": "Thing.V"}, ranked]

    with failing(page, "**/api/project/*"):
        button(page, "Attribute Thing.W").press("Delete")
        says(page, "Still a draft: Removed the mapping to Thing.W. The sort order on w still applies.")
    expect(page.locator(".wire:not(.suggested)")).to_have_count(2)
    with slowly(page, "**/api/project/*"):
        button(page, "Field dwa_path").click()
        button(page, "Attribute Thing.Spare").click()
        says(page, "Saving…")
        button(page, "Attribute Thing.V").press("Delete")
        says(page, "Removed the mapping to Thing.V. Saving…")
    says(page, "Removed the mapping to Thing.V. Saved.")
    rest = [{"from": "w", "sortOrder": -1}, {"from": "dwa_path", "to": "Thing.Spare"}]
    assert mappings(site) == rest
    button(page, "Undo").click()
    says(page, "Undid that. Saved.")
    button(page, "Field w").click()
    button(page, "Attribute Thing.W").click()
    says(page, "Mapped w to Thing.W. Saved.")
    assert mappings(site) == [{"from": "x", "to": "Thing.V"}, ranked, rest[1]]

    tab(page, "Mapping properties")
    field(page, "Sort order of Thing.V").fill("-2")
    field(page, "Unchanged when, of Thing.V").fill("= '?'")
    with slowly(page, "**/api/project/*"):
        page.keyboard.press("Control+s")
        field(page, "Calculation of Thing.W").fill("low")
    says(page, "Changed the group. Saved.")
    page.keyboard.type("er(w)")
    assert mappings(site)[0] == {"from": "x", "to": "Thing.V", "sortOrder": -2, "unchangedWhen": "= '?'"}
    with failing(page):
        page.keyboard.press("Enter")
        expect(page.locator("main").get_by_role("alert")).to_contain_text("DWA does not answer")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Unsaved")).to_be_hidden()
    expect(field(page, "Calculation of Thing.W")).to_be_focused()
    assert mappings(site)[1] == ranked | {"optionalCalculation": "lower(w)"}


def test_checks_and_tasks_keep_the_names_that_are_typed_or_refuse_them(opened, site):
    models = [model("Thing", "*Id", "N:Integer", relations=[{"to": "Shop"}]), model("Shop", "*Id")]
    site.declare(source("t", "id", "n:Integer", "shop"), models, group("t", "id>Thing.Id", "n>Thing.N", "shop>Shop.Id"))
    site.write("marts/a.yaml", {"name": "DimShop", "kind": "dimension", "from": "Shop"})
    site.write("tasks/a.yaml", task("first"))
    site.deliver(1, "1,5,", header="id,n,shop")
    page = opened("/qpi", refusal=400)
    button(page, "Add a check").click()
    field(page, "Name").fill("placed")
    field(page, "Type").select_option("Not null")
    field(page, "Table").select_option("Thing")
    expect(page.locator("datalist option[value=shop_id]")).to_be_attached()
    field(page, "Columns").fill("Id")
    page.keyboard.press("Enter")
    page.keyboard.type("ShopId")
    for kind in ("Row count", "Not null"):
        field(page, "Type").select_option(kind)
    field(page, "Dependencies").fill("frist")
    page.keyboard.press("Control+s")
    expect(page.get_by_role("alert")).to_contain_text('Did you mean "first"?')
    field(page, "Dependencies").fill("first")
    save(page, "check", "placed")
    expect(page.get_by_role("heading", name="1 finding in 1 row")).to_be_visible()

    tab(page, "Definition")
    button(page, "Remove ShopId").click()
    button(page, "Run now").click()
    button(page, "Save and run").click()
    expect(page.get_by_text("placed: 0 findings")).to_be_visible()
    assert written(site, "checks/placed.yaml")["columns"] == ["Id"]

    page.goto("/additional-tasks?name=first")
    button(page, "Delete task").click()
    expect(page.get_by_role("dialog")).to_contain_text("The check placed waits for it.")
    expect(button(page, "Delete")).to_have_count(0)


def test_signing_in_again_keeps_the_edits_and_signing_out_forgets_the_token(opened, site):
    token = "editor-token-for-tests"
    site.simple()
    page = opened("/models", refusal=401, **{EDITOR_TOKEN: token})

    def sign_in(text):
        field(page, "Access token").fill(text)
        page.keyboard.press("Enter")

    sign_in(token.replace("-", "\N{EN DASH}"))
    expect(page.get_by_text("a character which no token or key has")).to_be_visible()
    sign_in(f"“{token}”")
    field(page, "Description").fill("Typed before.")
    page.evaluate("sessionStorage.setItem('dwa-secret', 'what-the-token-once-was')")
    expect(page.get_by_role("dialog", name="Sign in again")).to_contain_text("The token is missing or wrong.")
    sign_in(token)
    save(page, "object", "Thing")
    assert written(site, "models/all.yaml")["description"] == "Typed before."
    button(page, "Sign out").click()
    expect(field(page, "Access token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0

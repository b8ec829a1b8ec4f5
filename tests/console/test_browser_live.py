"""An open page follows what happens, and its timeline and lineage say only what is so."""

from datetime import datetime, timedelta

from playwright.sync_api import expect

from tests import star
from tests.browsing import button, field, visit
from tests.harness import group, later, model, source


def ready(page):
    page.locator("body[data-ready]:not(:has([aria-busy=true]))").wait_for()
    return page


def test_the_overview_notices_a_misnamed_file_and_a_source_that_turns_late(opened, site, monkeypatch):
    site.simple(source={"expectEvery": "2h"}).land(
        "t_2026-01-01.csv", "id,v\n1,a", datetime.now() - timedelta(minutes=1)
    )
    page = opened("/")
    page.clock.install()
    visit(page, "/")
    expect(page.get_by_role("row").filter(has=button(page, "Rerun t"))).to_contain_text("current")
    site.land("orders/t_2026-1.csv", "id,v\n")
    expect(page.locator(".card", has_text="Files in no delivery")).to_contain_text("orders/t_2026-1.csv")
    ready(page)
    later(monkeypatch, hours=3)
    page.clock.fast_forward("03:00:00")
    expect(page.get_by_role("row").filter(has=button(page, "Rerun t"))).to_contain_text("late")


def test_the_timeline_takes_up_a_new_version_and_leaves_what_is_being_typed(opened, site):
    site.simple(group={"where": "v <> 'test'", "deleteWhen": "v = 'gone'"}).deliver(1, "1,a", "2,test").load()
    page = opened("/?tab=why&object=Thing&key=1")
    expect(page.locator(".timeline .card")).to_have_count(1)
    field(page, "Id").fill("2")
    site.deliver(2, "1,b").deliver(3, "1,gone")
    expect(page.locator(".timeline .card").first).to_contain_text("Deleted by t_2026-01-03.csv, row 1")
    expect(page.locator(".timeline .card")).to_have_count(2)
    expect(field(page, "Id")).to_have_value("2")
    button(page, "Show timeline").click()
    expect(page.locator(".card", has_text="Rows that gave no version")).to_contain_text("It does not pass where")


def test_an_open_table_and_a_timeline_follow_an_erasure(opened, site):
    site.simple().deliver(1, "1,secret", "2,other").load()
    page = ready(opened("/?tab=rows"))
    expect(field(page, "Table")).to_have_value("core.thing")
    expect(page.get_by_role("cell", name="secret")).to_be_visible()
    field(page, "Is").fill("ty")
    assert page.request.post("/api/erase", data={"object": "Thing", "keys": ["1"]}).ok
    expect(page.get_by_role("cell", name="secret")).to_have_count(0)
    expect(page.get_by_role("cell", name="other")).to_be_visible()
    page.keyboard.type("ped")
    expect(field(page, "Is")).to_have_value("typed")
    visit(page, "/?tab=why&object=Thing&key=01")
    expect(page.get_by_text("This key was erased on")).to_be_visible()
    assert page.request.get("/api/why?object=Thing&key=2").json()["notes"] == []


def test_an_empty_project_shows_the_object_that_someone_adds_and_then_its_first_preview(opened, site):
    page = opened("/models")
    expect(page.get_by_text("Model your first object")).to_be_visible()
    site.simple()
    expect(page.get_by_role("heading", name="Thing", exact=True)).to_be_visible()
    visit(page, "/mappings?group=things&tab=preview")
    expect(page.get_by_text("No delivery to preview")).to_be_visible()
    site.deliver(1, "1,first")
    expect(page.get_by_role("cell", name="first")).to_be_visible()


def test_a_groups_lineage_has_its_lookups_and_constants_and_a_source_has_its_own(opened, site):
    mappings = ["id>Thing.Id", "kinds.label>Thing.Label", {"value": "x", "to": "Thing.Fixed"}]
    site.declare(
        [source("Thing", "id", "kind"), source("kinds", "kind", "label")],
        model("Thing", "*Id", "Label", "Fixed"),
        group("Thing", *mappings, lookups=[{"source": "kinds", "on": {"kind": "kind"}}]),
    )
    page = ready(opened("/?tab=flow"))
    for kind, titles in [("group", "'x' fixed id id kind kind label label"), ("source", "id id kind")]:
        page.locator(f".node[aria-label^='Thing, {kind}']").click()
        button(page, "Column lineage").click()
        page.locator("dialog .node").first.wait_for()
        assert sorted(page.locator("dialog .node .title").all_text_contents()) == titles.split()
        page.keyboard.press("Escape")


def test_the_flow_opens_a_mart_and_a_source_on_their_own_pages(opened, site):
    star.declare(site, star.DIMENSION)
    page = ready(opened("/?tab=flow"))
    for kind, path in [("mart", "/marts"), ("source", "/sources")]:
        node = page.locator(f".node[aria-label*=', {kind} ']").first
        name = node.get_attribute("aria-label").partition(",")[0]
        node.click()
        expect(page.get_by_role("link", name="Open", exact=True)).to_have_attribute("href", f"{path}?name={name}")

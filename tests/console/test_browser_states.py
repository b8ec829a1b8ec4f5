"""What the editing pages say of a save, a deploy and a run is what happened."""

from playwright.sync_api import expect

from tests.browsing import PHONE, button, field, save, says, tab, until, visit, written
from tests.harness import group, model, source, task


def test_a_save_says_what_it_pauses_and_breaks_and_a_deploy_that_it_failed(opened, site):
    names = [f"c{number}" for number in range(20)]
    site.declare(source("t", "id", *names), model("Thing", "*Id", *names), group("t", autoMap="Thing"))
    site.write("tasks/a.yaml", task("report", runCommand="SELECT c1 FROM core.thing"))
    site.deliver(1, ",".join(["1", *names]), header=",".join(["id", *names])).load()
    page = opened("/mappings?tab=properties", refusal=409)
    last = field(page, "Calculation of Thing.c19")
    last.fill("upper(x)")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").get_by_text('The source has no field "x"')).to_be_in_viewport(ratio=1)
    expect(page.locator("tr.unsaved")).to_have_count(1)
    last.fill("no_such_function(c19)")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The warehouse refuses part of the project")).to_be_in_viewport(ratio=1)
    visit(page, "/settings?tab=plan")
    expect(page.locator("tbody")).to_contain_text("mappings/all.yaml:")
    visit(page, "/mappings?tab=properties")
    last.fill("upper(c19)")
    page.keyboard.press("Enter")
    expect(paused := page.get_by_text("Loads are paused")).to_be_in_viewport(ratio=1)
    expect(last).to_be_in_viewport(ratio=1)
    assert last.bounding_box()["y"] + last.bounding_box()["height"] < paused.bounding_box()["y"]
    last.clear()
    page.keyboard.press("Enter")
    expect(paused).to_have_count(0)

    visit(page, "/models")
    button(page, "Remove c1").click()
    save(page, "object", "Thing")
    expect(paused).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("Task report will break")).to_be_visible()

    page.get_by_role("link", name="Review the plan").click()
    button(page, "Deploy").click()
    site.write("tasks/gate.yaml", task("gate", type="pre-processing", runCommand="SELECT nothing FROM nowhere"))
    site.deliver(2, ",".join(["2", *names]), header=",".join(["id", *names]))
    button(page, "Rebuild").click()
    expect(page.get_by_role("alert")).to_contain_text("The project has changed since that plan")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    until(page, lambda: len(site.table("dwa.files", "path")) == 2)
    visit(page, "/settings?tab=plan")
    button(page, "Deploy").click()
    button(page, "Rebuild").click()
    expect(page.get_by_role("alert")).to_contain_text("The last deploy failed. The task gate has to succeed")
    (site.folder / "tasks/gate.yaml").unlink()
    visit(page, "/settings?tab=plan")
    button(page, "Deploy").click()
    button(page, "Rebuild").click()
    expect(page.get_by_text("The warehouse matches the project")).to_be_visible()
    assert site.table("core.thing", "id") == [("1",), ("2",)]
    assert site.table("dwa.failures") == []


def test_a_task_says_that_it_will_run_runs_waits_or_is_blocked(opened, site, webhook):
    site.simple().deliver(1, "1,a").write("marts/a.yaml", {"name": "DimThing", "kind": "dimension", "from": "Thing"})
    site.write("tasks/a.yaml", task("late", type="datamart"))
    site.write(
        "checks/a.yaml", {"name": "fresh", "type": "freshness", "layer": "published", "table": "t", "warnAbove": "1h"}
    )
    site.load()
    page = opened("/additional-tasks")
    expect(page.locator(".graph .node")).to_have_text(["latetask · succeeded", "every martmart"])
    webhook.answers.clear()
    webhook.statuses += [500] * 3
    button(page, "Add task").click()
    field(page, "Name").fill("hook")
    field(page, "Runner").select_option("Webhook")
    field(page, "Run command").fill(f"{webhook.url}/busy")
    button(page, "Save task").click()
    expect(page.get_by_role("dialog")).to_contain_text("runs as soon as it is saved, because it follows t")
    assert not (site.folder / "tasks/hook.yaml").exists()
    button(page, "Save and run").click()
    expect(page.get_by_text("It is running now.")).to_be_visible()
    site.write("tasks/after.yaml", task("after", "hook"))
    button(page, "All tasks").click()
    expect(page.get_by_text("Waits until hook has completed.")).to_be_visible()
    expect(page.locator(".graph .node")).to_have_count(5)
    for node in page.locator(".graph .node").all():
        expect(node).to_be_in_viewport(ratio=1)
    webhook.answers.set()
    expect(page.get_by_text("Cannot run while hook has failed or stopped.")).to_be_visible()
    button(page.get_by_role("navigation"), "after").click()
    button(page, "Run now").click()
    expect(page.locator("#toasts")).to_contain_text("after cannot run while hook has failed")
    button(page.get_by_role("navigation"), "hook").click()
    tab(page, "Runs")
    expect(page.locator("tbody tr")).to_contain_text("The webhook answered 500.heard /busy")

    page.set_viewport_size(PHONE)
    tab(page, "Settings")
    assert field(page, "Retry delay").bounding_box()["width"] > 300
    assert page.evaluate("main.scrollWidth") == PHONE["width"]
    visit(page, "/?tab=why&object=Thing&key=1")
    assert page.get_by_text("t_2026-01-01.csv").first.bounding_box()["height"] < 50
    visit(page, "/qpi?name=fresh")
    expect(page.get_by_text("The age in days")).to_be_visible()


def test_a_lookup_and_history_keys_are_declared_in_the_mapper(opened, site):
    sources = [source("t", "id:Integer", "code", "lsn:Integer"), source("names", "code", "name")]
    site.declare(sources, model("Thing", "*Id:Integer", "Code", "Name"), group("t", "id>Thing.Id", "code>Thing.Code"))
    page = opened("/mappings?source=t&tab=lookups")
    button(page, "Add lookup").click()
    field(page, "Looked-up source").select_option("names")
    field(page, "When a key is missing").select_option("later")
    field(page, "This group's field").fill("id")
    field(page, "The other's field").fill("code")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Id is Integer, and code is Varchar")
    field(page, "This group's field").fill("code")
    button(page, "Save changes").click()
    says(page, "Changed the group. Saved.")
    tab(page, "Object mapper")
    button(page, "Field names.name").click()
    button(page, "Attribute Thing.Name").click()
    says(page, "Mapped names.name to Thing.Name. Saved.")

    button(page, "Edit group").click()
    field(page, "Sequence by").fill("lsn")
    field(page, "Effective to").fill("lsn")
    page.keyboard.press("Control+s")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Set effectiveFrom too")
    field(page, "Effective to").clear()
    field(page, "Since").fill("2026-01-01")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    values = written(site, "mappings/all.yaml")
    assert [list(each.values()) for each in values["lookups"]] == [["names", {"code": "code"}, "later"]]
    assert (values["sequenceBy"], str(values["since"])) == (["lsn"], "2026-01-01")
    site.deliver(2, "1,new,7", header="id,code,lsn").deliver(3, "1,old,6", header="id,code,lsn")
    site.deliver(4, "new,Newest", header="code,name", name="names")
    until(page, lambda: site.table("core.thing", "code, name") == [("new", "Newest")])

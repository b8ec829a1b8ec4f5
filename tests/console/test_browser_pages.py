"""Sources, marts, tables, decisions, erasure and trials in Chromium. Any error in the browser fails a test."""

import pytest
from playwright.sync_api import expect

from tests.browsing import button, field, save, tab, visit, written
from tests.harness import secret

CUSTOMERS = "customer_id;email;city\n1;ann@example.com;Oslo\n2;bo@example.com;Rome\n"
ORDERS = "order_id,customer_id,ordered_on,amount\n10,1,2026-01-01,9.50\n11,2,2026-01-02,20.00\n"


def upload(page, label, name, text):
    field(page, label).set_input_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def preview(page):
    return page.get_by_role("region", name="Preview")


def entry(page, key):
    return page.get_by_role("group", name=f"Field {key}", exact=True)


def dialog(page):
    return page.get_by_role("dialog")


def cells(page):
    return page.locator("tbody tr")


@pytest.mark.engines("postgres")
def test_from_an_empty_project_and_two_files_to_a_star(opened, site):
    site.land("shop/orders_2026-01-02.csv", ORDERS)
    page = opened("/")
    page.get_by_role("link", name="Start with a file").click()
    upload(page, "Upload a sample", "customers_2026-01-01.csv", CUSTOMERS)
    expect(cells(preview(page))).to_have_text(["11***Oslo", "22***Rome"])
    field(entry(page, "city"), "Data type").select_option("Integer")
    expect(preview(page)).to_contain_text("A file like this would be held")
    button(page, "Show the setting").click()
    page.keyboard.type("V")
    expect(preview(page)).to_contain_text("2 rows read, and none rejected")
    assert not (site.folder / "sources").exists()
    save(page, "source", "customers")
    expect(preview(page)).to_contain_text("1 landed file matches")
    button(page, "Draft an object").click()
    field(page, "Each file has").select_option("full")
    button(page, "Save and load").click()
    expect(page.get_by_text("Read by the group")).to_be_visible()
    assert written(site, "models/customer.yaml")["loadingPattern"] == "full"

    button(page, "Start from a file").click()
    button(page, "Draft a source for shop/orders_%Y-%m-%d.csv").click()
    save(page, "source", "orders")
    button(page, "Draft an object").click()
    field(page, "Object").fill("Sale")
    expect(dialog(page)).to_contain_text("Sale has 3 attributes, and the key OrderId. It belongs to Customer.")
    button(page, "Save and load").click()
    page.get_by_role("link", name="Draft a star").click()
    field(page, "First day of DimDate").fill("2026-01-01")
    field(page, "Last day of DimDate").fill("2026-01-31")
    button(page, "Save and build").click()
    expect(page.locator(".graph .node")).to_have_count(3)
    expect(page.locator(".graph .edge")).to_have_count(2)

    button(page, "Add column").click()
    expect(field(page, "Column name").last).to_be_focused()
    page.keyboard.type("Town")
    expect(page.get_by_text('Sale has no attribute "Town"')).to_be_visible()
    field(page, "From").last.fill("Customer.City")
    expect(page.locator(".graph .central")).to_contain_text("town")
    save(page, "mart", "FactSale")
    page.get_by_role("link", name="Rows").click()
    expect(field(page, "Table")).to_have_value("mart.fact_sale")

    def has_both():
        button(page, "Read again").click()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        return cells(page).filter(has_text="Rome").count()

    assert any(has_both() or page.wait_for_timeout(200) for _ in range(150))
    field(page, "Table").select_option("mart.dim_customer")
    field(page, "Where").select_option("city")
    field(page, "Is").fill("Oslo")
    page.keyboard.press("Enter")
    expect(cells(page)).to_have_count(1)
    expect(cells(page)).to_contain_text("***Oslo")
    assert site.rows(
        "SELECT c.city, d.day_of_month, f.amount FROM mart.fact_sale AS f "
        "JOIN mart.dim_customer AS c ON c.dim_customer_key = f.dim_customer_key "
        "JOIN mart.dim_date AS d ON d.dim_date_key = f.ordered_on_key ORDER BY 1"
    ) == [("Oslo", 1, 9.5), ("Rome", 2, 20)]


def test_a_button_acts_on_the_content_that_it_shows(opened, site):
    path = "t_2026-01-01.csv"
    site.simple().deliver(1, "1,good").load().deliver(1, "1,wrong").load()
    page = opened("/?tab=files", refusal=409)

    def row(content):
        return cells(page).filter(has_text=f"{path} #{content}")

    button(row(2), f"Retract {path}").click()
    expect(dialog(page)).to_contain_text("its earlier content 1 takes its place")
    site.deliver(1, "1,held", ",no key")
    expect(row(3)).to_contain_text("Held for group things")
    button(page, "Retract").click()
    expect(dialog(page)).to_contain_text("Its files have changed meanwhile, so nothing was done")
    expect(row(2)).to_contain_text("Still loaded by things")
    button(page, "Retract").click()
    expect(row(1)).to_contain_text("Still loaded by things")
    expect(row(3).locator(".badge")).to_have_text("held")
    assert site.table("core.thing", "v") == [("good",)]

    button(row(3), f"Rejected rows of {path}").click()
    expect(cells(dialog(page))).to_contain_text("group things")
    page.keyboard.press("Escape")
    row(3).get_by_role("link", name="Mend").click()
    tab(page, "Preview")
    expect(cells(page).locator(".badge")).to_have_text(["held", "rejected"])

    site.simple(value={"optionalCalculation": "upper(v)"})
    visit(page, "/?tab=runs")
    button(page, "Rerun things").first.click()
    expect(page.locator("#toasts")).to_contain_text("paused")
    tab(page, "Overview")
    button(page, f"Retract {path}").click()
    expect(dialog(page)).to_contain_text("The group things is paused")
    button(page, "Retract").click()
    expect(page.get_by_text(f"{path} is retracted.")).to_be_visible()


def test_a_held_file_leads_to_the_setting_that_mends_it(opened, site):
    site.simple().deliver(1, "1,a,x", header="id,vv,extra")
    page = opened("/")
    page.get_by_role("link", name="Mend").click()
    expect(field(page, "Also known as")).to_be_focused()
    expect(preview(page)).to_contain_text('It lacks the field "v"')
    page.keyboard.type("vv")
    expect(cells(preview(page))).to_have_text(["11a"])
    button(page, "Add them").click()
    expect(cells(preview(page))).to_have_text(["11ax"])
    field(entry(page, "v"), "Field name").fill("value")
    field(entry(page, "extra"), "Sensitive").check()
    tab(page, "Format")
    field(page, "Delimiter").fill("\\t")
    expect(preview(page)).to_contain_text("would be held")
    field(page, "Delimiter").fill("")
    save(page, "source", "t")
    assert written(site, "sources/all.yaml").keys() == {"name", "path", "fields"}
    assert written(site, "mappings/all.yaml")["mappings"][1]["from"] == "value"
    upload(page, "Try another file", "t_2026-01-02.csv", "id,value,extra\n2,b,y\n")
    button(page, "Load this file").click()
    expect(preview(page)).to_contain_text("landed file")
    page.get_by_role("link", name="Deliveries").click()
    expect(cells(page).locator(".badge")).to_have_text(["accepted", "repeat", "accepted"])


def test_tests_a_comparison_of_rows_and_an_erasure(opened, site):
    fields = {"fields": [{"fieldKey": "id", "dataType": "Integer"}, secret("v")]}
    site.simple(source=fields).deliver(1, "1,ann", "2,bo").load()
    given = {"t_2026-01-01.csv": "id,v\n1,a\n"}
    site.write("tests/all.yaml", {"name": "kept", "given": given, "expect": {"core.thing": [{"id": 1, "v": "a"}]}})
    page = opened("/?tab=erasure")
    field(page, "Keys").fill("1\n7")
    button(page, "Preview the erasure").click()
    expect(dialog(page)).to_contain_text("No row has 7")
    expect(dialog(page)).to_contain_text("The landed file t_2026-01-01.csv")
    expect(button(page, "Erase for ever")).to_be_disabled()
    field(page, "To confirm, type Thing").fill("Thing")
    assert site.table("core.thing", "v") == [("ann",), ("bo",)]
    button(page, "Erase for ever").click()
    expect(cells(page).last).to_contain_text("Thing2testererased")
    expect(page.get_by_role("status").filter(has_text="beyond DWA's reach")).to_be_visible()
    assert site.table("core.thing", "id, v") == [(1, None), (2, "bo")]

    site.simple(source=fields, value={"optionalCalculation": "upper(v)"})
    visit(page, "/settings?tab=plan")
    button(page, "Compare rows").click()
    expect(cells(dialog(page))).to_have_text(["valtered1112 from 2026-01-01: *** → ***"])
    page.keyboard.press("Escape")
    tab(page, "Tests")
    button(page, "Run all").click()
    expect(page.get_by_text("1 test: 0 passed, 1 failed")).to_be_visible()
    expect(cells(page)).to_have_text(["missing1a", "unexpected1A"])


def test_retention_is_saved_only_with_consent(opened, site):
    site.simple().deliver(1, "1,a").deliver(2, "1,b").deliver(9, "1,c").load()
    page = opened("/sources?name=t&setting=retain")
    field(page, "Keep raw rows for").fill("2d")
    button(page, "Save source").click()
    expect(dialog(page)).to_contain_text("cannot be undone")
    button(page, "Cancel").click()
    assert "retain" not in written(site, "sources/all.yaml")
    button(page, "Save source").click()
    button(page, "Save and drop").click()
    page.get_by_text("Saved t.").wait_for()
    page.get_by_role("link", name="Deliveries").click()
    expect(cells(page).filter(has_text="sealed")).to_have_count(2)
    expect(page.get_by_role("button", name="Retract")).to_have_count(1)
    visit(page, "/settings?tab=retention")
    expect(cells(page)).to_contain_text("2d older than its newest")
    field(page, "Keep logs for").fill("30d")
    button(page, "Save settings").click()
    button(page, "Save and drop").click()
    page.get_by_text("Saved the settings.").wait_for()
    assert written(site, "dwa.yaml")["retain"] == "30d"

"""`dwa docs`, as a reader finds it: opened from a folder in Chromium, with no server."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from dwa_core.cli.starter import EXAMPLES, copy_new
from tests.browsing import LAPTOP
from tests.harness import group, model, source

ODD = """</script><img src=x onerror="document.title='run'"><!-- <b>&amp; {{ 7*7 }} 日本"""


@pytest.fixture
def shop(site):
    copy_new(EXAMPLES / "shop/project", site.folder)
    return site


@pytest.fixture
def read(browser, site, tmp_path):
    """Write the site and open a page of it. An error in the browser, or a request beyond the file, fails the test."""
    faults, out = [], tmp_path / "a #1 site"
    with browser.new_context(viewport=LAPTOP) as context:

        def start(address=""):
            result = site.command("docs", "--out", str(out))
            assert result.exit_code == 0, result.output
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(error.message))
            page.on("console", lambda log: faults.append(log.text))
            page.on(
                "request", lambda sent: re.match(r"data:|blob:|file:.*/index.html", sent.url) or faults.append(sent)
            )
            page.goto(f"{result.output.split()[-1]}#/{address}")
            page.locator("body[data-ready]").wait_for()
            return page

        yield start
    assert faults == []


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title, exact=True))


def boxes(page, title):
    """The names in a diagram, once it is seen that no box covers another."""
    nodes = card(page, title).locator(".node")
    nodes.first.wait_for()
    places = nodes.locator(".box").evaluate_all("all => all.map((each) => each.getBoundingClientRect().toJSON())")
    for one, other in itertools.combinations(places, 2):
        assert any(a["right"] <= b["left"] or a["bottom"] <= b["top"] for a, b in ((one, other), (other, one)))
    return sorted(nodes.locator(".title").evaluate_all("all => all.map((each) => each.firstChild.data)"))


def test_a_reader_goes_from_a_fact_to_the_field_behind_one_of_its_columns(shop, read):
    page = read()
    card(page, "Marts").get_by_role("link", name="FactSales").click()
    expect(page.locator(".facts")).to_contain_text("mart.fact_sales")
    assert boxes(page, "Star") == ["DimCustomer", "DimDate", "DimProduct", "FactSales"]
    assert {"orders", "OrderLine", "FactSales"} < set(boxes(page, "Lineage"))
    expect(card(page, "Columns")).not_to_contain_text("row_audit_id")
    page.get_by_label("Technical columns").check()
    expect(card(page, "Columns")).to_contain_text("row_audit_id")

    page.get_by_role("link", name="amount", exact=True).click()
    expect(page.locator("p.prose")).to_have_text("Quantity times unit price in euros.")
    origins = card(page, "Comes from").get_by_role("link")
    expect(origins).to_have_text(["OrderLine.amount", "orders.quantity", "orders.unit_price"])
    origins.last.click()
    uses = card(page, "Is used by").get_by_role("link")
    expect(uses).to_have_text(["OrderLine.amount", "FactSales.amount", "FactSales.row_hash_type1"])
    page.go_back()
    page.reload()
    expect(page).to_have_title("FactSales.amount · project")


def test_the_model_and_an_object_show_relations_classes_and_checks(shop, read):
    page = read("model")
    assert boxes(page, "Objects and their relations") == ["Customer", "Order", "OrderLine", "Product"]
    expect(page.locator(".edge text")).to_have_text(["is placed by", "belongs to", "is for"])
    with page.expect_download() as image:
        page.get_by_role("button", name="Export as an image").click()
    assert image.value.path().read_bytes().startswith(b"\x89PNG")
    page.get_by_role("button", name="Customer", exact=True).click()
    page.get_by_role("link", name="Open Customer").click()
    expect(page.get_by_role("row").filter(has_text="Where invoices go.")).to_contain_text("sensitive")
    card(page, "Checks").get_by_role("link", name="known_customers").click()
    expect(page.locator(".facts")).to_contain_text("Customer")
    page.goto(page.url.replace("known_customers", "gone%"))
    expect(page.get_by_text("There is no such page")).to_be_visible()


def test_search_finds_names_in_any_casing_and_descriptions(shop, read):
    page = read()
    found = page.locator("section td:first-child")
    page.keyboard.press("/")
    page.keyboard.type("invoices")
    expect(found).to_have_text(["Customer.email"])
    for query, first in [
        ("order_line", "OrderLine"),
        ("order line", "OrderLine"),
        ("product price", "DimProduct.price"),
    ]:
        page.get_by_label("Search", exact=True).fill(query)
        expect(found.first).to_have_text(first)
    page.get_by_label("Search", exact=True).fill("sensitive")
    expect(found).to_contain_text(["Customer.email", "customers.email"])
    page.keyboard.press("Enter")
    expect(page).to_have_title(re.compile(r"\.(name|email) · project"))


def test_every_page_draws_and_descriptions_stay_text(site, read):
    name, field = "A/b <i>#?%", {"fieldKey": "w<u>", "description": ODD}
    fields = ["id:Integer", "kind", field, {"fieldKey": "n", "path": "lines[]"}]
    site.declare(
        [source("t", *fields, description=ODD), source("kinds", "kind", "label")],
        [model(name, "*Id:Integer", {"name": "V", "description": ODD}, "K", "L", description=ODD, subjectArea=ODD)],
        group(
            "t",
            {"from": "id", "to": f"{name}.Id"},
            {"from": "kind", "to": f"{name}.V", "optionalCalculation": "kind || '</script>' || dwa_path"},
            {"value": "<b>", "to": f"{name}.K"},
            {"from": "kinds.label", "to": f"{name}.L"},
            lookups=[{"source": "kinds", "on": {"kind": "kind"}}],
        ),
    )
    site.write("marts/m.yaml", {"name": "M", "kind": "fact", "sql": "SELECT n FROM published.t_lines", "key": "n"})
    site.write("checks/c.yaml", {"name": "c", "description": ODD, "sql": "SELECT '</script>' WHERE 1 = 0"})
    page = read()
    seen, waiting = set(), ["#/"]
    for address in waiting:
        if address not in seen:
            seen.add(address)
            links, text, markup = page.evaluate(
                """async (address) => {
                    location.hash = address;
                    await new Promise((done) => setTimeout(done, 20));
                    const links = [...document.querySelectorAll("a")].map((each) => each.getAttribute("href"));
                    const markup = document.querySelector("main :is(img, b, i, u)");
                    return [links, document.querySelector("section").textContent, markup];
                }""",
                address,
            )
            assert ("There is no such page" in text, markup) == (False, None), address
            waiting += links
    assert len(seen) > 15
    page.locator(".sidebar").get_by_role("link", name=name).click()
    expect(page.locator("p.prose")).to_have_text(ODD)
    assert boxes(page, "Lineage") == [name, "kinds", "t"]
    page.locator(".sidebar").get_by_role("link", name="M", exact=True).click()
    expect(card(page, "Columns").get_by_role("link").last).to_have_text(re.compile(r"t\.lines.*n"))


def test_a_large_model_is_drawn_by_area_and_a_hub_with_its_nearest(site, read):
    children = [model(f"T{n}", "*Id", subjectArea=f"Area {n % 2}", relations=[{"to": "Hub"}]) for n in range(44)]
    site.declare(models=[model("Hub", "*Id", *(f"A{n}" for n in range(20))), *children])
    page = read("model")
    assert len(boxes(page, "Objects and their relations")) == 45
    expect(page.locator(".frame text")).to_have_count(3)
    page.get_by_label("Find a table").fill("Hub (object)")
    page.get_by_role("link", name="Open Hub").click()
    assert len(boxes(page, "Relations")) == 30
    expect(card(page, "Relations")).to_contain_text("15 more are not drawn here.")


def test_the_site_has_the_prefixed_names_and_no_setting_or_command(site, tmp_path, monkeypatch):
    monkeypatch.setenv("WHO", "Ada")
    target = {"type": "postgres", "url": "postgresql://u:hunter2@127.0.0.1:1/d", "schemaPrefix": "${WHO}_"}
    site.simple().configure(target=target, alerts=[{"webhook": "${NOT_SET}"}])
    site.write("tasks/t.yaml", {"name": "ping", "runner": "webhook", "runCommand": "http://127.0.0.1:1/hunter2"})
    assert site.command("docs", "--out", str(tmp_path / "site")).exit_code == 0
    text = (tmp_path / "site/index.html").read_text()
    assert re.findall(r'"(\w+\.(?:t|thing\w*))":', text) == [
        "ada_core.thing",
        "ada_core.thing_history",
        "ada_published.t",
    ]
    assert "hunter2" not in text


def test_it_replaces_its_own_page_with_the_same_bytes_and_no_one_elses(shop, tmp_path):
    def written():
        result = shop.command("docs", "--out", str(tmp_path / "site"))
        return result.exit_code, [each.read_text() for each in (tmp_path / "site").iterdir()]

    assert written() == written()
    (tmp_path / "site/index.html").write_text("<h1>Mine</h1>")
    assert written() == (2, ["<h1>Mine</h1>"])

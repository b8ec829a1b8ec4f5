"""Who gets into the console, on a laptop and in Azure."""

import base64
import json
import re

import pytest

from dwa_core.console.access import EDITOR_TOKEN, MAX_BODY_BYTES, READER_TOKEN
from dwa_core.console.app import PAGES
from tests.console.client import Console
from tests.harness import group, model, task

EDITOR, READER = "editor-token-for-tests", "reader-token-for-tests"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "127.0.0.1:8642", "origin": "http://127.0.0.1:8642"}, 200),
        ({"host": "[::1]:8642", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "rebound.example.test"}, 403),
        ({"host": "localhost.example.test"}, 403),
        ({"origin": "https://example.test"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
    ],
)
def test_without_a_token_only_the_consoles_own_pages_on_this_machine_get_in(site, headers, status):
    response = Console(site.simple()).put("/api/project/tasks", json={"values": task("a")}, headers=headers)
    assert (response.status_code, (site.folder / "tasks/a.yaml").exists()) == (status, status == 200)


@pytest.mark.parametrize("token", [None, "short"])
def test_another_address_is_refused_without_a_good_token(site, monkeypatch, token):
    monkeypatch.setenv(EDITOR_TOKEN, token or "")
    result = site.command("serve", "--host", "127.0.0.2")
    assert (result.exit_code, f"Set {EDITOR_TOKEN}" in result.output) == (2, True)


def test_every_route_wants_a_token_and_a_readers_changes_nothing(site, monkeypatch):
    monkeypatch.setenv(EDITOR_TOKEN, EDITOR)
    monkeypatch.setenv(READER_TOKEN, READER)
    console = Console(site.simple())

    def status(method, path, token):
        return console.request(method, path, headers={"authorization": f"Bearer {token}"}).status_code

    routes = [(method, path) for path, methods in console.app.openapi()["paths"].items() for method in methods]
    assert {status(method, root + path, "wrong") for method, path in routes for root in ("", "/signed-in")} == {401}
    posted = {path for method, path in routes if method != "get" and status(method, path, READER) != 403}
    assert posted == {"/api/layout", "/api/mapper", "/api/marts/draft"}
    assert (status("get", "/api/status", READER), status("post", "/api/deploy", EDITOR)) == (200, 202)


@pytest.mark.parametrize("path", PAGES)
def test_a_page_holds_no_data_and_allows_only_its_own_scripts(site, path):
    response = Console(site.simple()).get(path)
    assert (response.status_code, "Thing" in response.text) == (200, False)
    assert "default-src 'none'; script-src 'self';" in response.headers["content-security-policy"]


def test_input_that_is_too_large_or_not_text_is_refused(site):
    console = Console(site.simple())
    assert console.add("tasks", task("a", description="x" * MAX_BODY_BYTES)).status_code == 413
    assert console.post("/api/layout", content=iter([b"{}"])).status_code == 413
    boxes = [{"width": 1, "height": 1}] * 3001
    assert "at most 3000" in console.post("/api/layout", json={"boxes": boxes, "lines": []}).json()["error"]
    body, headers = json.dumps({"values": task("\ud800")}), {"content-type": "application/json"}
    assert console.put("/api/project/tasks", content=body, headers=headers).status_code == 422


def signed_in(*roles):
    principal = {"role_typ": "role", "claims": [{"typ": "roles", "val": role} for role in roles]}
    encoded = base64.b64encode(json.dumps(principal).encode()).decode()
    return {"x_ms_client_principal": encoded, "x_ms_client_principal_name": "analyst@example.test"}


def test_in_azure_a_call_without_a_key_needs_a_role_from_the_platforms_sign_in(cloud, monkeypatch, statements):
    cloud.site.simple()
    cloud.push().upload("t_2026-01-01.csv", "id,v\n1,a").drain()

    def call(method, path, body=None, **headers):
        return cloud.http(method, path, body, function="pages", **headers)

    def statuses(**headers):
        edit = ("PUT", "/signed-in/api/project/tasks", {"values": task("a")})
        return [call(*each, **headers).status_code for each in (("GET", "/api/pulse"), edit)]

    page = call("GET", "/models").get_body().decode()
    assert 'data-way-in="key"' in page
    assert b"new Workbench" in call("GET", re.search(r'type="module" src="(.*?)"', page)[1]).get_body()
    assert statuses(**signed_in("DWA.Editor")) == [401, 401]
    monkeypatch.setenv("WEBSITE_AUTH_ENABLED", "True")
    assert b'data-way-in="sign-in"' in call("GET", "/").get_body()
    statements.clear()
    assert statuses() == [401, 401]
    assert statuses(**signed_in("Other")) == [403, 403]
    assert statuses(**signed_in("DWA.Reader")) == [200, 403]
    assert statuses(**signed_in("DWA.Editor"), origin="https://example.test") == [403, 403]
    assert statements == []
    assert statuses(**signed_in("DWA.Editor"), origin="https://app.test") == [200, 200]
    assert cloud.site.command("pull").exit_code == 0
    assert "SELECT 1" in (cloud.site.folder / "tasks/a.yaml").read_text()


def test_in_azure_a_saved_mapping_loads_without_waiting_for_the_timer(cloud):
    cloud.site.simple().write("models/other.yaml", model("Other", "*V"))
    cloud.push().upload("t_2026-01-01.csv", "id,v\n1,a").drain()
    edit = {"values": group("others", "v>Other.V", source="t")}
    assert cloud.http("PUT", "/api/project/mappings", edit).status_code == 200
    assert cloud.drain().site.table("core.other", "v") == [("a",)]


def test_in_azure_only_the_pages_take_no_key(cloud):
    triggers = [cloud.functions[name].get_trigger() for name in ("http", "pages")]
    levels = [(each.route, each.auth_level.value) for each in triggers]
    assert levels == [("api/{*route}", "function"), ("{*route}", "anonymous")]

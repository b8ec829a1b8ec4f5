"""The console's API over a project folder, with a server whose looks the test takes itself."""

from fastapi.testclient import TestClient

from dwa_core.console.access import LocalAuthenticator
from dwa_core.console.app import create_app
from dwa_core.runtime.watching import Watcher


class Console(TestClient):
    def __init__(self, site, address="127.0.0.1"):
        self.site, self.watcher = site, Watcher(site.folder, None, site.recorder)
        super().__init__(create_app(self.watcher, LocalAuthenticator(address, "tester")), base_url="http://localhost")

    def settle(self):
        """The first look at a project deploys it, and the second finds its files."""
        self.watcher.look()
        self.watcher.look()
        assert self.watcher.outage() is None
        return self

    def read(self, route, **parameters):
        response = self.get(f"/api/{route}", params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def item(self, kind, name):
        return next(each for each in self.read(f"project/{kind}") if each["name"] == name)

    def add(self, kind, values):
        return self.put(f"/api/project/{kind}", json={"values": values})

    def change(self, kind, name, changes, **more):
        """With None for the changes, it deletes the item."""
        item = self.item(kind, name)
        edit = {"name": name, "revision": item["revision"], "values": changes and item["values"] | changes}
        return self.put(f"/api/project/{kind}", json=edit | more)

    def rewrite(self, path, text, **more):
        edit = {"path": path, "revision": self.read("text", path=path)["revision"], "text": text}
        return self.put("/api/text", json=edit | more)


def rename(console, name, **renames):
    attributes = [
        each | {"name": renames[each["name"]], "renamedFrom": each["name"]} if each["name"] in renames else each
        for each in console.item("models", name)["values"]["attributes"]
    ]
    response = console.change("models", name, {"attributes": attributes}, renames=renames)
    assert response.status_code == 200, response.text
    return response.json()["leftBehind"]

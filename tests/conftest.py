import os
import re
from contextlib import ExitStack
from pathlib import Path
from zlib import crc32

import pytest

from tests import servers, tuning
from tests.engines import Engines
from tests.harness import ALL_ENGINES, Site

tuning.tune_process()
# Before any cloud SDK is imported: several probe metadata addresses unless told not to.
os.environ.update(servers.OFFLINE)
for _name in [name for name in os.environ if name.startswith(("AzureWebJobs", "DWA_ENV", "APPLICATIONINSIGHTS"))]:
    del os.environ[_name]


@pytest.fixture(scope="session")
def azurite():
    server = servers.Azurite()
    with server.running():
        yield server


@pytest.fixture
def cloud(site, azurite, monkeypatch):
    from dwa_core.runtime import hosted, triggers
    from tests.cloud import Cloud, QuickRetries

    monkeypatch.setenv("AzureWebJobsStorage", connection := azurite.new_account())
    monkeypatch.setattr(hosted, "REVIEW_DELAY_SECONDS", 0)
    monkeypatch.setattr(triggers, "RETRY_POLICY", QuickRetries(when_busy=0, after_failures=(0, 0, 0)))
    monkeypatch.chdir(site.folder)
    return Cloud(site, connection)


@pytest.fixture
def statements(monkeypatch):
    """Each statement that DuckDB is sent."""
    from dwa_core.warehouse.duckdb import DuckDBSession

    sent, execute = [], DuckDBSession._execute
    monkeypatch.setattr(DuckDBSession, "_execute", lambda session, sql: sent.append(sql) or execute(session, sql))
    return sent


def pytest_generate_tests(metafunc):
    """`@pytest.mark.engines` runs a test on all engines, or on those that it names."""
    if marker := metafunc.definition.get_closest_marker("engines"):
        names = marker.args or ALL_ENGINES
        # The emulators are ten times slower. Unless all are asked for, each gets a fixed 16th of the shared tests,
        # and a quarter of those that name every engine.
        if tuple(names) == ALL_ENGINES and "DWA_TEST_ALL" not in os.environ:
            lot = crc32(metafunc.definition.name.encode()) % (4 if marker.args else 16)
            names = [*names[:2], *names[2:][lot : lot + 1]]
        if "DWA_TEST_TARGET" in os.environ:
            names = ["live"] if {"duckdb", "postgres"} <= set(names) else []
        metafunc.parametrize(
            "engine", [pytest.param(name, marks=[pytest.mark.live] * (name == "live")) for name in names]
        )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Without a live target its tests are left out, and the emulators' slowest wait for `make test-all`."""

    def engine_of(item):
        return getattr(item, "callspec", None) and item.callspec.params.get("engine")

    for item in (each for each in items if engine_of(each) in ("snowflake", "databricks")):
        item.add_marker("emulator")
    for item in (each for each in items if "browser" in each.fixturenames):
        item.add_marker("browser")

    def is_left_out(item):
        if (engine := engine_of(item)) == "live":
            return "DWA_TEST_TARGET" not in os.environ
        marker = item.get_closest_marker("slow_on")
        return bool(marker) and engine in marker.args and "DWA_TEST_ALL" not in os.environ

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [each for each in items if not is_left_out(each)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("live") and re.search("sqlserver|fabric", os.environ.get("DWA_TEST_TARGET", "")):
        from tests.tsql import LEFT_OUT

        if reason := LEFT_OUT.get(item.originalname) or LEFT_OUT.get(item.name):
            pytest.skip(reason)


@pytest.fixture(autouse=True)
def tuned_duckdb(request):
    """A fixed quarter of the tests run DuckDB just as users do, as does every process that a test starts."""
    with ExitStack() as stack:
        if crc32(request.node.name.encode()) % 4:
            stack.enter_context(tuning.one_thread())
            stack.enter_context(tuning.parsing_once())
        yield


@pytest.fixture
def engine():
    return "duckdb"


@pytest.fixture(scope="session")
def engines():
    with Engines() as started:
        yield started


@pytest.fixture
def site(tmp_path, engines, engine):
    with engines[engine].empty() as target:
        yield Site(tmp_path / "project").configure(target=target)


@pytest.fixture
def other_site(tmp_path):
    """Always on DuckDB, so that comparing with it also compares the engines."""
    return Site(tmp_path / "other")


@pytest.fixture
def public_data():
    """Gives the folder of a public data set, which is read in place and is not part of this repository."""

    def find(name):
        folder = Path(os.environ.get("DWA_TEST_DATA", "")) / name
        if "DWA_TEST_DATA" not in os.environ or not folder.is_dir():
            pytest.skip(f"public data: set DWA_TEST_DATA to a folder that holds {name}/")
        return folder

    return find


@pytest.fixture
def webhook():
    with servers.webhook() as server:
        yield server


@pytest.fixture(scope="module")
def intake(tmp_path_factory):
    from tests.reading import Intake

    intake = Intake(tmp_path_factory.mktemp("intake"))
    with intake.reader:
        yield intake


class SharedBrowser(ExitStack):
    """One Chromium for all browser tests that follow each other."""

    started = None

    def start(self):
        from tests.browsing import chromium

        if not self.started:
            self.started = self.enter_context(chromium())
            self.callback(delattr, self, "started")
        return self.started


_shared_browser = SharedBrowser()


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem):
    """Playwright keeps an event loop running, beside which no other test could start its own."""
    if "browser" not in getattr(nextitem, "fixturenames", ()):
        _shared_browser.close()


@pytest.fixture
def browser():
    return _shared_browser.start()


@pytest.fixture
def opened(browser, site, monkeypatch):
    """Gives a page at a path, each for a user of its own. The first starts the server on the site as it is by then.

    Any error in the browser fails the test, except the log of a `refusal`: one status or several, and 0 for no answer.
    """
    from tests.browsing import LAPTOP, PATIENCE, serving_here

    errors, addresses = [], []
    with ExitStack() as stack:

        def start(path, refusal=(), **environment):
            for name, value in environment.items():
                monkeypatch.setenv(name, value)
            addresses[:] = addresses or [stack.enter_context(serving_here(site.folder))]
            statuses = refusal if isinstance(refusal, tuple) else [refusal]
            expected = [f"responded with a status of {each}" if each else "net::ERR_" for each in statuses]
            permissions = ["clipboard-read", "clipboard-write"]
            context = browser.new_context(base_url=addresses[0], viewport=LAPTOP, permissions=permissions)
            page = stack.enter_context(context).new_page()
            page.set_default_timeout(PATIENCE)
            page.on("pageerror", lambda error: errors.append(error.stack or error.message))
            page.on("console", lambda log: any(each in log.text for each in expected) or errors.append(log.text))
            page.on("response", lambda answer: answer.status == 500 and errors.insert(0, (answer.url, answer.text())))
            page.goto(path)
            return page

        yield start
        assert errors == []

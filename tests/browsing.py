"""A real `dwa serve`, the Chromium that is installed on this machine, and what a user does in it."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from threading import Thread

import uvicorn
import yaml
from playwright.sync_api import expect, sync_playwright

from dwa_core.cli.serve import listen
from dwa_core.console.access import LocalAuthenticator
from dwa_core.console.app import create_app
from dwa_core.ledger.services import Observer
from dwa_core.runtime.watching import Watcher
from tests.harness import ROOT

LAPTOP = {"width": 1366, "height": 800}
PHONE = {"width": 390, "height": 800}
PATIENCE = int(os.environ.get("DWA_TEST_PATIENCE", 30_000))
expect.set_options(timeout=PATIENCE)


@contextmanager
def serving(folder, *arguments, **environment):
    """Gives the console's address."""
    command = [sys.executable, "-m", "dwa_core", "serve", "--port", "0", "--project", str(folder), *arguments]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+:\d+", server.stdout.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)
            try:
                server.communicate(timeout=60)
            finally:
                server.kill()


@contextmanager
def serving_here(folder):
    """Gives the address of the same server in this process, which spares a test the start of another."""
    watcher, listener = Watcher(folder, None, Observer()), listen("127.0.0.1", 0)
    app = create_app(watcher, LocalAuthenticator("127.0.0.1", "tester"))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    threads = [Thread(target=watcher.watch, daemon=True), Thread(target=server.run, args=([listener],), daemon=True)]
    for thread in threads:
        thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        watcher.stop()
        for thread in threads:
            thread.join(60)


@contextmanager
def chromium():
    # The shell is the same engine without a window, whose own pages cost more than most of the console's do.
    programs = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, programs)), None)
    assert found, "Chromium is not installed. `make test-console` installs it."
    with sync_playwright() as playwright:
        # No name resolves, so that neither a page nor the browser itself can reach beyond this machine.
        browser = playwright.chromium.launch(
            executable_path=found, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        try:
            yield browser
        finally:
            browser.close()


def visit(page, path):
    """Waits until the page has drawn all that it has asked for."""
    page.goto(path)
    page.locator("body[data-ready]:not(:has([aria-busy=true]))").wait_for()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def save(page, noun, name):
    page.locator("#toasts").evaluate("(toasts) => toasts.replaceChildren()")  # Those of an earlier save.
    button(page, f"Save {noun}").click()
    expect(page.get_by_text(f"Saved {name}.")).to_be_visible()


def says(page, text):
    expect(page.locator(".status-line")).to_contain_text(text)


def written(site, path):
    return yaml.safe_load((site.folder / path).read_text())


def until(page, condition):
    """Waits for something that the page does not show."""
    for _ in range(PATIENCE // 100):
        if condition():
            return
        page.wait_for_timeout(100)
    assert condition()


@contextmanager
def handling_writes(page, pattern, handle):
    """Give the page's writes to these addresses to `handle`, from the block's first line on.

    Chromium tells an open page only later that its requests are intercepted, and a key press can overtake that message.
    So the page asks for a probe until one is intercepted. The probe's route stays, as a request can hang if it is sent
    while interception ends.
    """
    page.route("**/*?probe", lambda call: call.fulfill(status=204))
    until(page, lambda: page.evaluate("fetch('?probe').then((answer) => answer.status === 204)"))
    with page.route(pattern, lambda call: call.fallback() if call.request.method == "GET" else handle(call)):
        yield


@contextmanager
def slowly(page, pattern):
    """Holds back the page's writes to these addresses until the block ends. Gives the list of those that wait."""
    waiting = []
    with handling_writes(page, pattern, waiting.append):
        yield waiting
        until(page, lambda: waiting)
        for call in waiting:
            call.continue_()


def failing(page, pattern="**/api/**"):
    """For a block in which the page's writes to these addresses get no answer."""
    return handling_writes(page, pattern, lambda call: call.abort())

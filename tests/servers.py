"""Real servers on loopback, each started once per test process. One that is missing fails its tests."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread
from types import SimpleNamespace

TOOLS = Path(__file__).parent.parent / ".tools"
AZURITE_KEY = "ZHdhLXRlc3RzLW9ubHk="
OFFLINE = {
    "no_proxy": "127.0.0.1,localhost",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "SNOWFLAKE_PLATFORM_DETECTION_TIMEOUT_MS": "0",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, *ports, **options):
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), **silent | options)
    try:
        deadline = time.monotonic() + 60
        for port in ports:
            while not is_listening(port):
                assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"  # noqa: PT018
                time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Azurite:
    """Has many accounts, so that each test can have an empty one."""

    def __init__(self, accounts=300):
        self.ports = {"blob": free_port(), "queue": free_port(), "table": free_port()}
        self._accounts = [f"account{number}" for number in range(accounts)]
        self._unused = iter(self._accounts)

    def running(self, location=None):
        program = TOOLS / "azurite/node_modules/azurite/dist/src/azurite.js"
        assert program.exists(), "Azurite is not installed: run `make test`"
        hosts = [
            f"--{name}{key}={value}"
            for name, port in self.ports.items()
            for key, value in (("Host", "127.0.0.1"), ("Port", port))
        ]
        keeping = f"--location={location}" if location else "--inMemoryPersistence"
        command = ["node", program, "--disableTelemetry", "--skipApiVersionCheck", "--silent", keeping, *hosts]
        accounts = ";".join(f"{name}:{AZURITE_KEY}" for name in self._accounts)
        return serving(["env", f"AZURITE_ACCOUNTS={accounts}", *command], *self.ports.values())

    def new_account(self):
        """Its connection string."""
        name = next(self._unused)
        endpoints = (f"{kind.title()}Endpoint=http://127.0.0.1:{self.ports[kind]}/{name}" for kind in ("blob", "queue"))
        return f"DefaultEndpointsProtocol=http;AccountName={name};AccountKey={AZURITE_KEY};{';'.join(endpoints)}"


@contextmanager
def moto():
    port = free_port()
    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def answering(answer, port=0):
    """Serve HTTP from a thread, and give the server, which has its `url`.

    `answer` takes a request's `method`, `path`, `headers` and `body`, and returns a status, headers and a body.
    A body that is not bytes is sent as JSON.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            given = self.rfile.read(int(self.headers["Content-Length"] or 0))
            request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=given)
            status, headers, body = answer(request)
            if not isinstance(body, bytes):
                headers, body = {"Content-Type": "application/json", **headers}, json.dumps(body).encode()
            with suppress(OSError):  # The caller may have given up.
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                if "content-length" not in map(str.lower, headers):
                    self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def webhook():
    """Keeps each call in `calls`, and answers with the next of `statuses`, or else 200, while `answers` is set."""

    def answer(request):
        server.calls.append(SimpleNamespace(path=request.path, headers=request.headers, body=json.loads(request.body)))
        time.sleep(server.delay)
        server.answers.wait(60)
        status = server.statuses.pop(0) if server.statuses else 200
        return status, {"Location": "/elsewhere"}, f"heard {request.path}".encode()

    with answering(answer) as server:
        server.calls, server.statuses, server.delay, server.answers = [], [], 0, Event()
        server.answers.set()
        yield server

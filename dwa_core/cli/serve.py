"""Runs `dwa serve`: a web server, and a thread that loads."""

import os
import socket
from contextlib import suppress
from getpass import getuser
from pathlib import Path
from threading import Thread

import click
import uvicorn

from dwa_core.cli.progress import Progress, say
from dwa_core.console.access import LocalAuthenticator
from dwa_core.console.app import create_app
from dwa_core.errors import InvalidCallError
from dwa_core.ledger.services import Event, Failed, Observer
from dwa_core.project.spec.problems import ProjectError
from dwa_core.runtime.watching import Watcher


class _Log(Observer):
    """Prints each step, and remembers none."""

    def report(self, event: Event) -> None:
        if isinstance(event, Failed):
            say("failed", f"{event.subject}: {' '.join(event.reason.split())}")
        else:
            Progress().report(event)


def run_server(folder: Path, environment: str | None, host: str, port: int) -> None:
    authenticator, watcher = LocalAuthenticator(host, getuser()), Watcher(folder.resolve(), environment, _Log())
    # A project with problems is served all the same, so that it can be mended in the console.
    with suppress(ProjectError):
        watcher.services()
    listener = listen(host, port)
    name = f"[{host}]" if ":" in host else host
    click.echo(f"The console is at http://{name}:{listener.getsockname()[1]}/. Ctrl-C stops after the work in hand.")
    loader = Thread(target=watcher.watch, daemon=True)
    loader.start()
    config = uvicorn.Config(
        create_app(watcher, authenticator), log_level="warning", proxy_headers=False, server_header=False
    )
    try:
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    finally:
        watcher.stop()
        loader.join()


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens on an address, or refuse with the reason why it cannot."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise InvalidCallError(f"{host}:{port} cannot be used: {reason}. Choose another --port or --host.") from None
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

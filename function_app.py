"""Wires the function app's triggers to handlers, and imports those only when the first one fires."""

import os
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING

import azure.functions as func

from dwa_core.hosting import azure_names
from dwa_core.hosting.blob_events import BlobEvent

if TYPE_CHECKING:
    from dwa_core.runtime.hosted import Host

app = func.FunctionApp(http_auth_level=func.AuthLevel.FUNCTION)
_names = azure_names.Names(os.environ.get(azure_names.ENVIRONMENT))
_starting = Lock()


def host() -> "Host":
    with _starting:
        return _host()


@cache
def _host() -> "Host":
    from dwa_core.hosting.disk import remove_abandoned_folders
    from dwa_core.runtime.hosted import Host
    from dwa_core.runtime.telemetry import quiet_libraries

    quiet_libraries()
    remove_abandoned_folders()
    return Host()


@cache
def _web(*, has_key: bool) -> func.AsgiMiddleware:
    from dwa_core.console.access import KeyAuthenticator, SignInAuthenticator
    from dwa_core.console.app import create_app

    authenticator = KeyAuthenticator() if has_key else SignInAuthenticator()
    return func.AsgiMiddleware(create_app(host(), authenticator))  # type: ignore[no-untyped-call]


def _listen(queue: str) -> None:
    @app.function_name(queue.replace("-", "_"))
    @app.queue_trigger("message", _names.of(queue), azure_names.STORAGE)
    def receive(message: func.QueueMessage) -> None:
        from dwa_core.runtime.triggers import on_message

        on_message(host(), queue, message.get_body().decode(errors="replace"))


for _queue in azure_names.QUEUES:
    _listen(_queue)
    _listen(_queue + azure_names.POISON)


@app.timer_trigger("timer", os.environ.get(azure_names.RECONCILE_SCHEDULE) or azure_names.DEFAULT_SCHEDULE)
def reconcile(timer: func.TimerRequest) -> None:
    from dwa_core.runtime.triggers import on_timer

    on_timer(host())


@app.route("api/{*route}")
async def http(req: func.HttpRequest, context: func.Context) -> func.HttpResponse:
    response: func.HttpResponse = await _web(has_key=True).handle_async(req, context)
    return response


# A browser has no key. Hosts that try routes in the order of their functions' names must find this one last.
@app.route("{*route}", auth_level=func.AuthLevel.ANONYMOUS)
async def pages(req: func.HttpRequest, context: func.Context) -> func.HttpResponse:
    response: func.HttpResponse = await _web(has_key=False).handle_async(req, context)
    return response


# Flex Consumption has no polling blob trigger, so this is for a local host, where there is no Event Grid.
if _container := os.environ.get(azure_names.BLOB_TRIGGER):
    from azurefunctions.extensions.bindings.blob import BlobClient

    @app.blob_trigger("blob", f"{_container}/{{name}}", azure_names.STORAGE)
    def blob_landed(blob: BlobClient) -> None:
        from dwa_core.runtime.triggers import on_events

        # A client, unlike a stream, leaves the bytes in storage.
        on_events(host(), [BlobEvent(blob.container_name, (blob.blob_name,))])

"""Plays the Functions host for Microsoft's Python worker: `python3.13 played_host.py PORT`, in the app's folder.

The real host is not published as a package. This one indexes and invokes the functions as it does, polls the queues
as `host.json` says, and routes HTTP, but checks no key. `/admin/timer` fires the timer, and `/admin/state` tells what
the worker has reported. It talks to loopback only.
"""

import asyncio
import json
import logging
import os
import resource
import sys
import uuid
from collections import Counter
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import azure_functions_runtime as runtime
from azure.storage.queue import QueueServiceClient

# By its path, as the package `tests` needs pytest, which the worker's Python lacks.
_spec = spec_from_file_location("servers", Path(__file__).with_name("servers.py"))
_spec.loader.exec_module(servers := module_from_spec(_spec))

_MAPS = ("headers", "params", "query", "capabilities", "attributes", "trigger_metadata", "environment_variables")


class Message:
    """Stands in for each protobuf message and enumeration of the worker's protocol, and keeps what it is given."""

    Failure, Success, undefined, out, inout = 0, 1, 0, 1, 2

    def __init__(self, **fields):
        vars(self).update(fields)

    def __getattr__(self, name):
        if not name[0].islower():
            raise AttributeError(name)
        return {} if name in _MAPS else Message() if name in ("body", "exception", "retry_context") else ""

    def WhichOneof(self, _):  # noqa: N802
        return "data" if "data" in vars(self) else next(iter(vars(self)), None)


class Protocol:
    def __getattr__(self, _):
        return Message


async def ask(name, **fields):
    request = Message(**{name: Message(**fields)})
    properties = {"protos": Protocol(), "host": "127.0.0.1"}
    return await getattr(runtime, name)(SimpleNamespace(name=name, request=request, properties=properties))


async def require(name, **fields):
    answer = await ask(name, **fields)
    assert answer.result.status == Message.Success, answer.result.exception.message
    return answer


class Host:
    def __init__(self):
        self.options = json.loads(Path("host.json").read_text())["extensions"]["queues"]
        self.invoked, self.failures, self.logs = Counter(), [], Counter()
        # The real host's own calls never pass through the worker's telemetry.
        quiet = {"tracing_enabled": False, "logger": logging.Logger("host", logging.ERROR)}
        self.queues = QueueServiceClient.from_connection_string(os.environ["AzureWebJobsStorage"], **quiet)

    async def start(self):
        # As the worker's dispatcher does, which passes each record on to the host.
        handler = logging.Handler()
        handler.emit = lambda record: self.logs.update([record.name])
        logging.getLogger().setLevel(logging.INFO)
        logging.getLogger().addHandler(handler)
        sys.path.append(folder := os.getcwd())
        runtime.start_threadpool_executor()
        await require("worker_init_request", host_version="4.1037", function_app_directory=folder)
        found = await require("functions_metadata_request", function_app_directory=folder)
        self.functions = {each.name: each for each in found.function_metadata_results}
        self.triggers = {name: json.loads(each.raw_bindings[0]) for name, each in self.functions.items()}
        for each in self.functions.values():
            await require("function_load_request", function_id=each.function_id, metadata=each)

    async def invoke(self, name, data, **metadata):
        answer = await ask(
            "invocation_request",
            invocation_id=str(uuid.uuid4()),
            function_id=self.functions[name].function_id,
            input_data=[Message(name=self.triggers[name]["name"], data=data)],
            trigger_metadata=metadata,
            trace_context=Message(trace_parent=f"00-{uuid.uuid4().hex}-{uuid.uuid4().hex[:16]}-01"),
        )
        self.invoked[name] += 1
        if answer.result.status == Message.Success:
            return answer
        self.failures.append([name, answer.result.exception.message])
        return None

    async def poll(self):
        """One message at a time in all, as on Flex each function has instances, and so a disk, of its own."""
        clients = {
            name: self.queues.get_queue_client(trigger["queueName"])
            for name, trigger in self.triggers.items()
            if "queueName" in trigger
        }
        while True:
            for name, client in clients.items():
                batch = client.receive_messages(max_messages=self.options["batchSize"], visibility_timeout=600)
                await asyncio.gather(*(self._deliver(name, client, message) for message in batch))
            await asyncio.sleep(0.2)

    async def _deliver(self, name, client, message):
        times = {
            "InsertionTime": message.inserted_on,
            "ExpirationTime": message.expires_on,
            "NextVisibleTime": message.next_visible_on,
        }
        metadata = {key: Message(json=f'"{time:%Y-%m-%dT%H:%M:%S}+00:00"') for key, time in times.items()}
        metadata["Id"], metadata["PopReceipt"] = Message(string=message.id), Message(string=message.pop_receipt)
        metadata["DequeueCount"] = Message(json=str(message.dequeue_count))
        if not await self.invoke(name, Message(string=message.content), **metadata):
            if message.dequeue_count < self.options["maxDequeueCount"]:
                client.update_message(message.id, message.pop_receipt, visibility_timeout=1)
                return
            if not client.queue_name.endswith("-poison"):
                self.queues.get_queue_client(f"{client.queue_name}-poison").send_message(message.content)
        client.delete_message(message)

    async def http(self, method, url, headers, body):
        parts = urlsplit(url)
        if parts.path == "/admin/timer":
            await self.invoke("reconcile", Message(json='{"Schedule":{},"ScheduleStatus":null,"IsPastDue":false}'))
        if parts.path.startswith("/admin/"):
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            state = {"invoked": self.invoked, "failures": self.failures, "logs": self.logs, "megabytes": megabytes}
            return 200, {}, json.dumps(state).encode()
        request = Message(
            method=method,
            url=f"https://app.test{url}",
            headers={name.lower(): value for name, value in headers.items()},
            query=dict(parse_qsl(parts.query)),
            params={"route": parts.path[1:].removeprefix("api/")},
            body=Message(bytes=body),
        )
        if not (answer := await self.invoke("http" if url.startswith("/api/") else "pages", Message(http=request))):
            return 500, {}, b""
        response = answer.return_value.http
        return int(response.status_code), dict(response.headers), response.body.bytes


def loopback_only(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost", None):
        raise OSError(f"{arguments[0]} is not loopback")


async def main(port):
    def answer(request):
        call = host.http(request.method, request.path, request.headers, request.body)
        return asyncio.run_coroutine_threadsafe(call, loop).result()

    await (host := Host()).start()
    loop = asyncio.get_running_loop()
    with servers.answering(answer, port):
        await host.poll()


if __name__ == "__main__":
    sys.addaudithook(loopback_only)
    asyncio.run(main(int(sys.argv[1])))

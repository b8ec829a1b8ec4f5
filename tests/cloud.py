"""The real functions of `function_app.py`, fed from real queues as the Functions host would feed them."""

import asyncio
import base64
import importlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Condition
from urllib.parse import quote

import azure.functions as func
from azure.storage.blob import BlobServiceClient

import function_app
from dwa_core.hosting.azure_names import POISON, QUEUES
from dwa_core.hosting.interfaces import BusyError
from dwa_core.runtime.retries import RetryPolicy
from dwa_core.runtime.worker import Worker

ALL_QUEUES = [*QUEUES, *(name + POISON for name in QUEUES)]
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.4


def blob_event(name, *, kind="BlobCreated", api="PutBlob", is_cloud_event=False, is_encoded=True, **data):
    event = {
        "type" if is_cloud_event else "eventType": f"Microsoft.Storage.{kind}",
        "subject": f"/blobServices/default/containers/published/blobs/{name}",
        "data": {"api": api, "url": f"https://lake.blob.core.windows.net/published/{quote(name)}", **data},
    }
    text = json.dumps(event, ensure_ascii=False)
    return base64.b64encode(text.encode()).decode() if is_encoded else text


class QuickRetries(RetryPolicy):
    """Pauses briefly at a lock that is held. A queue's shortest delay is a second, and with none a worker spins."""

    def attempt(self, queues, message, work):
        def patiently():
            try:
                work()
            except BusyError:
                time.sleep(_LONGEST_PAUSE)
                raise

        return super().attempt(queues, message, patiently)


class Cloud:
    def __init__(self, site, connection):
        self.site = site
        self.blobs = BlobServiceClient.from_connection_string(connection)
        self.published = self.blobs.create_container("published")
        site.configure(published="az://published")
        self.restart()

    def restart(self):
        """As a new instance does."""
        self.functions = {each.get_function_name(): each for each in importlib.reload(function_app).app.get_functions()}
        self.host = function_app.host()
        by_queue = {getattr(each.get_trigger(), "queue_name", None): each for each in self.functions.values()}

        def deliver(queue, body):
            name = f"dwa-{self.host.environment or 'default'}-{queue}"
            by_queue[name].get_user_function()(func.QueueMessage(body=body.encode()))

        self.worker = Worker(self.host.queues, deliver)
        return self

    def push(self):
        result = self.site.command("push")
        assert result.exit_code == 0, result.output
        return self

    def upload(self, name, content, *, tells=True):
        self.published.upload_blob(name, content, overwrite=True)
        return self.tell(blob_event(name)) if tells else self

    def tell(self, event):
        self.host.queues.send("events", event)
        return self

    def timer(self):
        self.functions["reconcile"].get_user_function()(None)
        return self

    def drain(self, threads=1):
        progress = Condition()

        def work(_):
            deadline, pause = time.monotonic() + 90, _SHORTEST_PAUSE
            while waiting := [name for name in ALL_QUEUES if self.host.queues.length(name)]:
                assert time.monotonic() < deadline, f"{waiting} never ran empty"
                has_worked = sum(self._work_off(name) for name in waiting)
                # Asking every queue costs as much as a small load, so a thread with no work asks ever less often.
                with progress:
                    if has_worked:
                        progress.notify_all()
                    is_moving = has_worked or progress.wait(pause)
                pause = _SHORTEST_PAUSE if is_moving else min(2 * pause, _LONGEST_PAUSE)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, range(threads)))
        return self

    def _work_off(self, queue):
        return sum(iter(lambda: self.worker.work_once(queue), False))

    def http(self, method, path, body=None, *, function="http", **headers):
        content = json.dumps(body).encode() if body is not None else b""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"content-type": "application/json", "host": "app.test"}
        request = func.HttpRequest(method, f"https://app.test{path}", headers=headers, body=content)
        return asyncio.run(self.functions[function].get_user_function()(request, None))

    def get(self, path):
        response = self.http("GET", path)
        assert response.status_code == 200, response.get_body()
        return json.loads(response.get_body())

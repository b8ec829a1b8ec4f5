"""Runs `dwa worker`, with its log, its telemetry and the signals that stop it."""

import logging
import os
import signal
from functools import partial
from importlib import import_module
from pathlib import Path

from dwa_core.runtime.hosted import Host
from dwa_core.runtime.telemetry import UNTRACED_LIBRARIES
from dwa_core.runtime.triggers import on_message, on_timer
from dwa_core.runtime.worker import SharedTimer, Worker, logger


def run_worker(environment: str | None, home: Path, threads: int, every: float) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logger.setLevel(logging.INFO)
    if os.environ.get("APPLICATIONINSIGHTS_CONNECTION_STRING"):
        import_module("azure.monitor.opentelemetry").configure_azure_monitor(
            logger_name=logger.name, instrumentation_options={name: {"enabled": False} for name in UNTRACED_LIBRARIES}
        )
    host = Host(environment, home)
    host.services()
    worker = Worker(host.queues, partial(on_message, host))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: worker.stopping.set())
    logger.info("Working on the environment %s. Ctrl-C stops after the work in hand.", host.environment or "default")
    worker.run(threads, SharedTimer(host.state, partial(on_timer, host)), every)

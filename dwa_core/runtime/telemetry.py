"""Emits logs, traces and metrics for the portal. Without an OpenTelemetry SDK, only the logs have any effect."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex

from opentelemetry import metrics, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from dwa_core.ledger.clock import now
from dwa_core.ledger.messages import Cause
from dwa_core.ledger.records import CheckResult, TaskRun
from dwa_core.ledger.services import (
    Deployed,
    Dropped,
    Event,
    Failed,
    FlowCompleted,
    Loaded,
    Observer,
    TakenIn,
    Undelivered,
)
from dwa_core.project.resolve.project import Project

logger = logging.getLogger("dwa")
_tracer, _meter = trace.get_tracer("dwa"), metrics.get_meter("dwa")
_events = _meter.create_counter("dwa.events", description="Events, by action.")
_MEASURES = {
    "rows": _meter.create_counter("dwa.rows", description="Rows read.").add,
    "duration_seconds": _meter.create_histogram("dwa.duration", "s", "The time of one step.").record,
    "latency_seconds": _meter.create_histogram("dwa.latency", "s", "From a file's event to its commit.").record,
}
_METRIC_DIMENSIONS = ("action", "environment", "source", "group", "status")
_LEVELS = {"held": logging.WARNING, "paused": logging.WARNING, "failed": logging.ERROR}
UNTRACED_LIBRARIES = ("azure_sdk", "fastapi", "httpx", "requests", "urllib", "urllib3")
"""A span for each of their calls would be most of the bill, and a webhook's address is a secret."""
_TALKATIVE_LOGGERS = ("azure.core", "azure.identity", "azure.monitor", "azure.storage", "databricks", "snowflake")


def quiet_libraries() -> None:
    """Keep only the SDKs' warnings. They log each request, and the Functions worker passes all on to its host."""
    for name in _TALKATIVE_LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)


@contextmanager
def traced(name: str, cause: Cause | None) -> Iterator[Cause]:
    """Open a span within the cause's trace, or start a new trace. Give the cause to pass on."""
    propagator = TraceContextTextMapPropagator()
    parent = propagator.extract({"traceparent": cause.traceparent} if cause else {})
    # An unexpected exception's text could hold anything, so it is left out of the span.
    with _tracer.start_as_current_span(name, parent, record_exception=False, set_status_on_exception=False) as span:
        carrier = {"traceparent": f"00-{token_hex(16)}-{token_hex(8)}-01"}
        propagator.inject(carrier, trace.set_span_in_context(span))
        yield Cause(traceparent=carrier["traceparent"], at=cause.at if cause else now())


class Telemetry(Observer):
    def __init__(self, environment: str | None, cause: Cause, project: Project | None = None) -> None:
        self._common = {"environment": environment or "default", "correlation_id": cause.correlation_id}
        self._cause, self._project = cause, project

    def report(self, event: Event) -> None:
        match event:
            case Deployed():
                self._emit("deployed")
                for subject, reason in event.paused.items():
                    self._emit("paused", subject=subject, reason=reason)
            case TakenIn():
                self._taken_in(event)
            case Loaded():
                self._loaded(event)
            case Dropped():
                self._emit("dropped", subject=event.subject, reason=event.detail)
            case FlowCompleted():
                self._emit("completed", source=event.source)
            case TaskRun():
                self._emit(
                    "task", subject=event.name, status=event.status, duration_seconds=event.seconds, reason=event.error
                )
            case CheckResult():
                found = {"value": None if event.value is None else float(event.value), "reason": event.detail}
                self._emit("check", subject=event.name, status=event.status, duration_seconds=event.seconds, **found)
            case Undelivered():
                self._emit("failed", subject="alerts", reason=event.reason)
            case Failed():
                self._emit("failed", subject=event.subject, reason=event.reason)

    def _taken_in(self, event: TakenIn) -> None:
        seconds = round(event.seconds / len(event.files), 3)
        for file in event.files:
            self._emit("read", source=event.source, path=file.path, rows=file.rows_read, duration_seconds=seconds)
            if file.status == "held" and file.reason:
                self._emit("held", source=event.source, path=file.path, subject=file.path, reason=file.reason)

    def _loaded(self, event: Loaded) -> None:
        where = {"group": event.group, "source": self._project and self._project.groups[event.group].source.name}
        latency = round((now() - self._cause.at).total_seconds(), 3)
        for run in event.runs:
            if run.status == "failed":
                self._emit("failed", **where, subject=f"group {event.group}", reason=run.error)
            elif run.status == "loaded":
                figures = {"rows": run.rows_read, "duration_seconds": run.seconds, "latency_seconds": latency}
                self._emit("loaded", **where, **figures, object=run.object_name)
        for held in event.held:
            self._emit("held", **where, path=held.path, subject=held.path, reason=held.reason)

    def _emit(self, action: str, **details: object) -> None:
        given = {name: value for name, value in details.items() if isinstance(value, str | int | float)}
        fields = {"action": action, **self._common, **given}
        text = " ".join(f"{name}={value!r}" for name, value in given.items())
        logger.log(_LEVELS.get(action, logging.INFO), "%s %s", action, text, extra=fields)
        dimensions = {name: fields[name] for name in _METRIC_DIMENSIONS if name in fields}
        _events.add(1, dimensions)
        for name, measure in _MEASURES.items():
            if isinstance(amount := given.get(name), int | float):
                measure(max(amount, 0), dimensions)

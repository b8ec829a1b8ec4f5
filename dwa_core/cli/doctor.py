"""Runs `dwa doctor --end-to-end`, and has it tidy up however it is stopped."""

import signal
from contextlib import closing

from dwa_core.cli.reports import report_findings
from dwa_core.runtime.end_to_end import follow_probe


def run_probe(environment: str | None, timeout: int, *, sends_event: bool, json: bool) -> int:
    # A pipeline cancels its job with this signal, which would end the process with the probe still in storage.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with closing(follow_probe(environment, timeout, sends_event=sends_event)) as findings:
            return report_findings(findings, "", json=json)
    finally:
        signal.signal(signal.SIGTERM, usual)

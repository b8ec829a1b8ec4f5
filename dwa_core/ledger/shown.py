"""Masks what records and events quote of files and programs, on their way to a person or a log."""

import re
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from dwa_core.ledger.records import TaskRun
from dwa_core.project.resolve.project import Project

T = TypeVar("T")

_OWN_OUTPUT = re.compile(
    r"|Ran \d+ statements?\.|(A statement|Statement \d+ of \d+) did not succeed\.|Refreshed (all|[\d,]+) of its keys\."
)
_OUTPUT_LEFT_OUT = "The output is left out, as it may be sensitive. `dwa query` shows it, in dwa.task_runs."


def shown(project: Project, value: T) -> T:
    """Return records, events or reports with their paths masked, and with nothing that a program has printed."""

    def masked(own: Any) -> Any:
        if isinstance(own, TaskRun) and not _OWN_OUTPUT.fullmatch(own.output):
            own = replace(own, output=_OUTPUT_LEFT_OUT)
        if isinstance(own, str):
            return project.path_mask(own)
        if isinstance(own, list | tuple):
            return getattr(own, "_make", type(own))(map(masked, own))
        if isinstance(own, dict):
            return {masked(key): masked(item) for key, item in own.items()}
        if project.path_mask and is_dataclass(own) and not isinstance(own, type):
            return replace(own, **{member.name: masked(getattr(own, member.name)) for member in fields(own)})
        return own

    result: T = masked(value) if project.has_sensitive_data else value
    return result

"""Keeps the console from showing or changing shell tasks, and anything that could give a secret away."""

import json
import re
from typing import Any

from dwa_core.authoring.snapshot import SETTINGS, Item, Snapshot
from dwa_core.errors import InvalidCallError
from dwa_core.project.spec.archive import SUFFIXES, is_project_file
from dwa_core.project.spec.source import MASK
from dwa_core.project.spec.variables import names_in

_COMMAND = ("runner", "runCommand", "runFile", "headers")
_ONLY_VARIABLES = re.compile(r"((Bearer|Basic) )?\$\{\w+\}")
_INSTEAD = "Edit the project's files instead."


class ProtectedError(InvalidCallError):
    """The change is one that must be made in the project's files."""


def protection_of(task: dict[str, Any]) -> str | None:
    """Return how much of a task the console may not change.

    That is `all` of a shell task, and the `command` of a task that reads a file or the environment.
    """
    if task.get("runner") == "shell":
        return "all"
    return "command" if "runFile" in task or names_in(_command(task)) else None


def with_secrets_masked(task: dict[str, Any]) -> dict[str, Any]:
    """Return a task with a webhook's path and headers masked, as those are often its password."""
    shown = dict(task)
    if "headers" in task:
        headers = task["headers"] if isinstance(task["headers"], dict) else {}
        shown["headers"] = {key: _unless_variable(value, MASK) for key, value in headers.items()}
    url = str(task.get("runCommand", ""))
    if address := re.match(r"\s*(https?://)(?:[^/?#]*@)?([^/?#]*)", url):
        shown["runCommand"] = f"{address[1]}{address[2]}/{MASK}"
    elif url and task.get("runner") == "webhook":
        shown["runCommand"] = _unless_variable(url, MASK)
    return shown


def with_secrets_restored(task: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """Return a task with its masked values put back from the old one.

    A header never follows its webhook to another address.
    """
    shown, whole = with_secrets_masked(old), dict(task)
    is_same_address = task.get("runCommand") == shown.get("runCommand")
    if is_same_address and "runCommand" in old:
        whole["runCommand"] = old["runCommand"]
    elif str(task.get("runCommand")).endswith(f"/{MASK}"):
        raise InvalidCallError("Part of the webhook's address is hidden. To change it, write the whole address.")
    if isinstance(headers := task.get("headers"), dict) and MASK in headers.values():
        masked = [key for key, value in headers.items() if value == MASK]
        if not is_same_address or any(key not in shown.get("headers", {}) for key in masked):
            raise InvalidCallError("A hidden header stays with its name and address. Write its value again.")
        whole["headers"] = headers | {key: old["headers"][key] for key in masked}
    return whole


def require_open(snapshot: Snapshot, name: str) -> None:
    """Refuse to show or replace the whole text of a file that may hold secrets or shell commands."""
    if name not in snapshot.files or not is_project_file(name) or not name.lower().endswith(SUFFIXES):
        raise InvalidCallError(f'The project has no YAML or JSON file "{name}".')
    is_risky = name.startswith("tasks/") and re.search(rb"shell|webhook|headers|https?:", snapshot.files[name])
    if "/" not in name or is_risky:
        raise ProtectedError(f"{name} may hold secrets or shell commands, so its text is not shown here. {_INSTEAD}")


def require_unprotected(before: Snapshot, after: Snapshot) -> None:
    """Refuse a change to anything protected. It compares what the files say, so it holds however they were edited."""
    old, new = before.items("tasks"), after.items("tasks")
    if _shell_tasks(old) != _shell_tasks(new):
        raise ProtectedError(f"Shell tasks cannot be created, changed or deleted here. {_INSTEAD}")
    known = {(task.file, _command(task.values)) for task in old}
    if any(protection_of(task.values) and (task.file, _command(task.values)) not in known for task in new):
        raise ProtectedError(f"A command with ${{NAME}} or runFile could give a secret away. {_INSTEAD}")
    if not _extractions(after) <= _extractions(before):
        raise ProtectedError(f"An extract's url, table or query could give a secret or other data away. {_INSTEAD}")
    settings = [snapshot.items(SETTINGS)[0].values for snapshot in (before, after)]
    if settings[0] != settings[1] and names_in(json.dumps(settings[1])):
        raise ProtectedError(f"Settings with ${{NAME}} cannot be saved here. {_INSTEAD}")


def _extractions(snapshot: Snapshot) -> set[str]:
    extracts = (source.values.get("extract") for source in snapshot.items("sources"))
    return {
        json.dumps([extract.get(key) for key in ("url", "table", "query")])
        for extract in extracts
        if isinstance(extract, dict)
    }


def _shell_tasks(tasks: list[Item]) -> list[tuple[str, dict[str, Any]]]:
    return [(task.file, task.values) for task in tasks if protection_of(task.values) == "all"]


def _command(task: dict[str, Any]) -> str:
    return json.dumps([task.get(key) for key in _COMMAND], ensure_ascii=False)


def _unless_variable(value: Any, instead: str) -> Any:
    return value if _ONLY_VARIABLES.fullmatch(str(value)) else instead

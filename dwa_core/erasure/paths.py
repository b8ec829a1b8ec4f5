"""Takes the paths that name an erased person out of the ledger.

The ledger knows a landed file by its path, so the path has to stay for as long as the file is in storage. Once the file
is deleted, erasing the key again replaces the path by one such as `(erased 12)`. Its rows keep their delivery time.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from dwa_core.ledger.contents import packed
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.messages import Load
from dwa_core.ledger.records import Applied, Decision, Delivery, File, RejectedRow
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.folders import PathMask
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.source import Source
from dwa_core.warehouse.purging import request_purge


def is_erased(path: str) -> bool:
    """Return whether a path is one that has taken the place of an erased one."""
    return bool(re.fullmatch(r"\(erased \d+\)", path))


def telling_paths(
    source: Source, files: Sequence[File], found: Mapping[int, int], secrets: Collection[str]
) -> set[str]:
    """Return the paths that have a sensitive value of the erased keys.

    `found` counts the keys' records by content, and `secrets` are the sensitive parts of the keys. A file of only
    their records counts if its path has one of those, or any sensitive folder. A file with no rows in Published counts
    if a sensitive folder is named for a key.
    """
    mask, wanted = PathMask([source]), {secret.strip().lower() for secret in secrets}
    with_records = {file.path for file in files if file.content_id in found}
    with_others = {file.path for file in files if found.get(file.content_id, 0) < file.rows_stored}

    def tells(path: str) -> bool:
        text, has_folder = unquote(path).lower(), mask(path) != path
        if path not in with_records:
            return has_folder and not wanted.isdisjoint(re.findall("=([^/]*)/", text))
        return has_folder or any(
            re.search(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", text) for secret in wanted if secret in text
        )

    return set(filter(tells, {file.path for file in files if file.etag and not is_erased(file.path)} - with_others))


def needing_paths(project: Project, source: str, *, has_sealed: bool) -> str | None:
    """Return the name of a group that could not load a source's rows again under other paths, if there is one."""
    for group in (group for group in project.groups_of(source) if group.reads("dwa_path")):
        if has_sealed or any(
            field.key == "dwa_path" for expression in group.expressions for field in expression.fields
        ):
            return group.name
    return None


def forget_paths(services: Services, ledger: Ledger, source: Source, paths: Collection[str]) -> None:
    """Replace these paths of a source wherever the ledger has them. Their files must be gone from storage."""
    groups = services.project.groups_of(source.name)
    claim = ledger.claim(source.ref, services.fingerprint, [group.ref for group in groups])
    files = sorted(ledger.read(File, source=source.name), key=lambda file: -file.file_id)
    names = {file.path: f"(erased {file.file_id})" for file in files if file.path in paths}
    shared = {file.marker for file in files if file.path not in paths}
    names |= {
        file.marker: f"(erased {file.file_id})/marker" for file in files if file.marker and file.marker not in shared
    }
    reloading = {group.name for group in groups if group.reads("dwa_path")}
    applied = ledger.read(Applied, mapping_group=[group.name for group in groups]) if groups else []
    statements = [
        *(
            ledger.update(record, {"path": names[path]}, source=source.name, path=path)
            for record in (RejectedRow, Decision)
            for (path,) in sorted(ledger.distinct(record, ["path"], source=source.name))
            if path in names
        ),
        *ledger.replace(list(_renamed_applied(applied, names, reloading))),
        *ledger.replace(list(_renamed_deliveries(ledger.read(Delivery, source=source.name), names))),
        # The files come last, so that a try which is cut short finds the paths again.
        *ledger.replace(
            [
                replace(file, path=names[file.path], marker=names.get(file.marker or "", file.marker))
                for file in files
                if file.path in paths
            ]
        ),
        *ledger.restamp([source.ref]),
    ]
    if ledger.dialect.can.keeps_files:
        request_purge(services.warehouse.folder)
    ledger.commit(statements, claim)
    for name in sorted(reloading):
        services.send(Load(group=name))


def _renamed_applied(
    records: Sequence[Applied], names: Mapping[str, str], reloading: Collection[str]
) -> Iterator[Applied]:
    """Yield the records that change. A group that loads `dwa_path` is owed their deliveries again."""
    for old in records:
        texts = {
            name: _in_json(text, names) for name in ("contents", "holds", "choices") if (text := getattr(old, name))
        }
        if (new := replace(old, **texts)) != old:
            yield replace(new, requests=None) if old.mapping_group in reloading else new


def _renamed_deliveries(records: Sequence[Delivery], names: Mapping[str, str]) -> Iterator[Delivery]:
    """Yield the deliveries that change. The reason of a partial one starts with the path of a held file."""
    for old in records:
        path, colon, rest = (old.reason or "").partition(": ")
        reason = f"{names[path]}{colon}{rest}" if path in names else old.reason
        new = replace(old, path=names.get(old.path, old.path), choices=_in_json(old.choices, names), reason=reason)
        if new != old:
            yield new


def _in_json(text: str, names: Mapping[str, str]) -> Any:
    def renamed(value: object) -> object:
        if isinstance(value, list):
            return list(map(renamed, value))
        return names.get(value, value) if isinstance(value, str) else value

    before = json.loads(text)
    return text if (after := renamed(before)) == before else packed(after)

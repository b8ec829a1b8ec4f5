"""Changes a stored project. Each change is validated before it is written, and never overwrites someone else's."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain, count
from threading import RLock
from typing import Any, Protocol

from dwa_core.authoring.dependents import FOLLOW_UPS, dependents_of, left_behind, without_mappings_to
from dwa_core.authoring.protection import ProtectedError, require_open, require_unprotected, with_secrets_restored
from dwa_core.authoring.renaming import AttributeRenames
from dwa_core.authoring.rewriting import rewritten
from dwa_core.authoring.snapshot import SETTINGS, Item, Snapshot, is_open_setting, revision_of
from dwa_core.authoring.source_renames import with_renames
from dwa_core.authoring.values import Values, as_read
from dwa_core.authoring.writing import as_yaml
from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import ConflictError
from dwa_core.project.spec.archive import ProjectFiles
from dwa_core.project.spec.naming import words
from dwa_core.project.spec.problems import ProjectError

_UNSAVED = "Nothing was saved."
_NEWER = f"was changed by someone else after you opened it. {_UNSAVED}"


class Store(Protocol):
    """Stands for the place where a project's files are kept: a folder, or a blob container."""

    def version(self) -> str | None: ...

    def read(self) -> tuple[ProjectFiles, str]: ...

    def write(self, files: ProjectFiles, replacing: str | None) -> str:
        """Replace the files, and return the new version.

        Raise ConflictError unless the store is still at `replacing`.
        """


@frozen
class Saved:
    """Reports the result of a save."""

    item: Item | None
    left_behind: list[str]
    """These follow-ups have SQL that may still name a table or a column that the save took away."""


class Editor:
    """Saves changes to a project.

    A change that gives the project new problems would stop every load, so it is saved only with `force`.
    """

    def __init__(self, store: Store, environment: str | None, wake: Callable[[set[str]], None]) -> None:
        """Take the store to edit, and `wake`, which is called with the sources whose loads a save has changed."""
        self._wake = wake
        self._store, self._environment, self._mutex = store, environment, RLock()
        self._known: Snapshot | None = None
        self.version: str | None = None

    def snapshot(self) -> Snapshot:
        """Return the project as it is stored now. It is read again only if the store's version has changed."""
        seen = self._store.version()  # Outside the lock, so that requests which come together can share the answer.
        with self._mutex:
            if not self._known or seen != self.version:
                files, version = self._store.read()
                if not self._known or files != self._known.files:
                    self._known = Snapshot(files, self._environment, self._known)
                self.version = version
            return self._known

    def save(
        self,
        kind: str,
        name: str | None,
        revision: str | None,
        values: Values | None,
        *,
        renames: Mapping[str, str] | None = None,
        unmap: bool = False,
        force: bool = False,
    ) -> Saved:
        """Save one item: a new one if there is no name, and its deletion if there are no values.

        `renames` are of attributes or fields. With `unmap`, the mappings to attributes that are gone are removed too.
        """
        with self._mutex:
            before, values = self.snapshot(), values and _with_trimmed_names(values)
            old = before.find(kind, name) if name is not None else None
            if name is not None and not old:
                raise ConflictError(f"{name} was renamed or deleted by someone else after you opened it. {_UNSAVED}")
            if old and old.revision != revision:
                if values and as_read(values) == old.values:
                    return Saved(old, [])  # This is the same save again, after its answer was lost.
                raise ConflictError(f"{name} {_NEWER}")
            new_name = SETTINGS if kind == SETTINGS else str((values or {}).get("name", ""))
            if values is not None and new_name != name:
                _require_free(before, kind, new_name)
            if old:
                values = values and _completed(kind, old, new_name, values)
                documents = _changed_documents(before, kind, old, values, renames or {}, unmap=unmap)
            else:
                documents = {_new_file(before.files, kind, new_name): values} if values else {}
            after = self._with_documents(before, documents)
            if old and values is None and after.problems and not force and not unmap:
                _require_unneeded(before, kind, old.name)
            self._commit(before, after, force=force)
            return Saved(after.find(kind, new_name) if values is not None else None, left_behind(before, after))

    def add(self, items: Iterable[tuple[str, Values]]) -> None:
        """Save several new items, each given with its kind: all of them, or none."""
        with self._mutex:
            before = self.snapshot()
            files = dict(before.files)
            for kind, values in ((kind, _with_trimmed_names(values)) for kind, values in items):
                _require_free(before, kind, name := str(values.get("name", "")))
                files[_new_file(files, kind, name)] = as_yaml(values, []).encode()
            self._commit(before, Snapshot(files, self._environment, before), force=False)

    def text(self, path: str) -> tuple[str, str]:
        """Return a file's text and its revision."""
        snapshot = self.snapshot()
        require_open(snapshot, path)
        return snapshot.files[path].decode(errors="replace"), revision_of(snapshot.files[path])

    def save_text(self, path: str, revision: str, text: str, *, force: bool = False) -> str:
        """Replace a file's text, and return its new revision."""
        with self._mutex:
            before = self.snapshot()
            require_open(before, path)
            if revision_of(before.files[path]) != revision:
                raise ConflictError(f"{path} {_NEWER}")
            if b"\r\n" in before.files[path]:
                text = text.replace("\r\n", "\n").replace("\n", "\r\n")
            self._commit(before, Snapshot(before.files | {path: text.encode()}, self._environment, before), force=force)
            return revision_of(text.encode())

    def _with_documents(self, before: Snapshot, documents: dict[str, Any]) -> Snapshot:
        """Return the project with new values in these files. A file whose values are None is removed."""
        files = {path: content for path, content in before.files.items() if documents.get(path, True) is not None}
        written = {path: document for path, document in documents.items() if document is not None}
        files |= {path: _content(before, path, document) for path, document in written.items()}
        after = Snapshot(files, self._environment, before)
        for path, document in written.items():
            if (after.documents[path] or {}) != as_read(document):
                raise InvalidCallError(f"{path} has anchors or a layout that would be lost. Edit it as text.")
        return after

    def _commit(self, before: Snapshot, after: Snapshot, *, force: bool) -> None:
        require_unprotected(before, after)
        known = {(problem.file, problem.problem) for problem in before.problems}
        if not force and (
            new := [problem for problem in after.problems if (problem.file, problem.problem) not in known]
        ):
            raise ProjectError(new)
        try:
            self._store.write(after.files, self.version)
        except ConflictError:
            raise ConflictError("The project changed while this was being saved. Save again.") from None
        # The next look reads the store again, and keeps this snapshot if no one else has written.
        self._known, self.version = after, None
        if not after.problems:
            self._wake(_changed_sources(before, after))


def _with_trimmed_names(values: Values) -> Values:
    """Return an item with no spaces around its name, or around the names in its lists."""

    def trimmed(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [_with_trimmed_names(entry) if isinstance(entry, dict) else entry for entry in value]
        return value.strip() if key in ("name", "fieldKey") and isinstance(value, str) else value

    return {key: trimmed(key, value) for key, value in values.items()}


def _completed(kind: str, old: Item, new_name: str, values: Values) -> Values:
    """Return an item's new values with what a page does not send: a task's secrets, and `renamedFrom`."""
    if kind == "tasks":
        values = with_secrets_restored(values, old.values)
    if new_name != old.name and values.get("renamedFrom") == old.values.get("renamedFrom"):
        values = values | {"renamedFrom": old.name}
    return values


def _changed_documents(
    snapshot: Snapshot, kind: str, old: Item, values: Values | None, renames: Mapping[str, str], *, unmap: bool
) -> dict[str, Any]:
    """Return the new values of an item's file, and of each file whose items have to follow it."""
    if kind == SETTINGS:
        return {old.file: _with_settings(snapshot.documents[old.file], values or {})}
    following: Iterable[tuple[Item, Values]] = ()
    if kind == "models":
        values, following = _with_followers(snapshot, old, values, renames, unmap=unmap)
    elif values and kind in ("sources", *FOLLOW_UPS):
        following = with_renames(snapshot, kind, old, values, renames)
    return _replaced(snapshot, [(old, values), *((item, new) for item, new in following if new != item.values)])


def _with_followers(
    snapshot: Snapshot, model: Item, values: Values | None, renames: Mapping[str, str], *, unmap: bool
) -> tuple[Values | None, list[tuple[Item, Values]]]:
    """Return an object's new values, and those of the other items that change with it."""
    following = [(group, group.values) for group in snapshot.items("mappings")]
    if values and renames:
        renamed = AttributeRenames(snapshot, model.name, renames)
        values, following = renamed.declared_in(values), list(renamed.changes())
    if unmap:
        following = [
            (item, without_mappings_to(snapshot, new, model, values) if item.file.startswith("mappings/") else new)
            for item, new in following
        ]
    return values, following


def _require_unneeded(snapshot: Snapshot, kind: str, name: str) -> None:
    if needs := [f"{dependent.name} {dependent.need}" for dependent in dependents_of(snapshot, kind, name)]:
        raise InvalidCallError(f"{name} is still needed: {'; '.join(needs)}. Change or delete those first.")


def _changed_sources(before: Snapshot, after: Snapshot) -> set[str]:
    return {
        str(item.values[key]).strip()
        for kind, key in (("sources", "name"), ("mappings", "source"))
        for item in after.items(kind)
        if after.files[item.file] != before.files.get(item.file)
    }


def _require_free(snapshot: Snapshot, kind: str, name: str) -> None:
    if not name or snapshot.find(kind, name):
        raise InvalidCallError(f'The name "{name}" is {"taken" if name else "empty"}. Choose another.')


def _new_file(files: ProjectFiles, kind: str, name: str) -> str:
    stem, taken = "_".join(words(name))[:80] or kind, {path.lower() for path in files}
    paths = (f"{kind}/{stem}{suffix}.yaml" for suffix in chain([""], (f"_{number}" for number in count(2))))
    return next(path for path in paths if path not in taken)


def _with_settings(document: Any, values: Values) -> Values:
    if closed := [key for key in values if not is_open_setting(key)]:
        raise ProtectedError(f"{closed[0]} cannot be changed here. Edit dwa.yaml instead.")
    written = document if isinstance(document, dict) else {}
    return {key: value for key, value in written.items() if key in values or not is_open_setting(key)} | values


def _replaced(snapshot: Snapshot, changes: list[tuple[Item, Values | None]]) -> dict[str, Any]:
    """Return the new values of each file that has one of these items, or None for a file that has nothing left."""
    documents: dict[str, Any] = {}
    for item, values in changes:
        if item.position is None:
            documents[item.file] = values
        else:
            entries = list(documents.get(item.file) or snapshot.documents[item.file])
            entries[item.position : item.position + 1] = [] if values is None else [values]
            documents[item.file] = entries or None
    return documents


def _content(snapshot: Snapshot, path: str, document: Any) -> bytes:
    if path not in snapshot.files:
        return as_yaml(document, []).encode()
    if snapshot.documents[path] is None and any(problem.file == path for problem in snapshot.problems):
        raise InvalidCallError(f"{path} cannot be read. Mend it in a text editor first.")
    try:
        text = snapshot.files[path].decode()
        is_json, declares = path.endswith(".json"), path.startswith(("models/", "sources/"))
        return rewritten(text, snapshot.documents[path], document, is_json=is_json, declares_renames=declares).encode()
    except ValueError:
        raise InvalidCallError(f"{path} is not plain JSON or YAML. Edit it as text.") from None

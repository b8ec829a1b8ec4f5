"""Stores the project in its blob container. Each write is on condition that no one else has written since."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from dwa_core.authoring.commits import is_committed
from dwa_core.authoring.folder_store import FolderStore
from dwa_core.errors import DwaError, InvalidCallError
from dwa_core.hosting.azure_account import Account
from dwa_core.hosting.azure_names import STORAGE, Names
from dwa_core.hosting.azure_state import ANY_VERSION, Container
from dwa_core.hosting.interfaces import ConflictError
from dwa_core.project.reading import read_project
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.archive import ProjectFiles, digest, pack, unpack, write_files

_ARCHIVE = "project.zip"
_LAST_PUSHED = "pushed.zip"


class ProjectStore:
    """Keeps a project's files as one archive in the container of an environment."""

    def __init__(self, account: Account, environment: str | None) -> None:
        self.environment = environment or None
        self.container = Container(account, Names(environment).of("project"))

    @classmethod
    def of(cls, environment: str | None) -> "ProjectStore":
        return cls(Account(STORAGE), environment)

    @property
    def push_command(self) -> str:
        return f"dwa push --env {self.environment}" if self.environment else "dwa push"

    def version(self) -> str | None:
        return self.container.version(_ARCHIVE)

    def read(self) -> tuple[ProjectFiles, str]:
        if not (found := self.container.read(_ARCHIVE)):
            raise InvalidCallError(f'The container "{self.container.name}" has no project. Run `{self.push_command}`.')
        return unpack(found[0]), found[1]

    def write(self, files: ProjectFiles, replacing: str | None) -> str:
        return self.container.write(_ARCHIVE, pack(files), replacing)


class Checkout:
    """Pushes a folder to a store or pulls it, and remembers which files the two last had in common."""

    def __init__(self, folder: Path, store: ProjectStore) -> None:
        self._folder, self._store = folder, store
        self._record = folder / ".dwa" / f"{store.container.name}.json"

    def push(self, *, force: bool) -> bool:
        """Copy the folder's files to the store. Return False if the store had them already."""
        files = FolderStore(self._folder).read()[0]
        _validate_for_the_app(files, self._store.environment)
        version, is_same = ANY_VERSION if force else self._store.version(), False
        try:
            if version and not force:
                stored, version = self._store.read()
                is_same = stored == files
                if not (is_same or digest(stored) == self._last_synced() or self._was_seen(stored)):
                    raise ConflictError
            if not is_same:
                self._store.write(files, version)
        except ConflictError:
            raise DwaError(
                "The stored project has changes that this folder has not seen. "
                "Pull them into another folder and merge, or overwrite them with `dwa push --force`."
            ) from None
        self._store.container.write(_LAST_PUSHED, pack(files))
        self._record_synced(files)
        return not is_same

    def _was_seen(self, stored: ProjectFiles) -> bool:
        """Return whether a commit since the last push has these files. An older one means that an edit undid it."""
        pushed = self._store.container.read(_LAST_PUSHED)
        return is_committed(stored, self._folder, since=unpack(pushed[0]) if pushed else None)

    def pull(self, *, force: bool) -> bool:
        """Copy the stored files into the folder. Return False if the folder had them already."""
        files, local = self._store.read()[0], FolderStore(self._folder).read()[0]
        if (
            local
            and local != files
            and not (force or digest(local) == self._last_synced() or is_committed(local, self._folder))
        ):
            raise DwaError(
                f"{self._folder.resolve()} has changes that are not pushed. "
                "Pull into another folder and merge, or overwrite them with `dwa pull --force`."
            )
        write_files(files, self._folder)
        self._record_synced(files)
        return local != files

    def _last_synced(self) -> str | None:
        return str(json.loads(self._record.read_text())["digest"]) if self._record.exists() else None

    def _record_synced(self, files: ProjectFiles) -> None:
        self._record.parent.mkdir(exist_ok=True)
        self._record.write_text(json.dumps({"digest": digest(files)}))


def _validate_for_the_app(files: ProjectFiles, environment: str | None) -> None:
    """Validate the project as the app will see it: with only these files, and its variables unexpanded."""
    with TemporaryDirectory() as folder:
        write_files(files, Path(folder))
        require_cloud_files(read_project(Path(folder), environment, expands=False))


def require_cloud_files(project: Project) -> None:
    """Refuse a project whose files land in a local folder, which the app cannot see."""
    published = project.settings.published
    if not published.scheme and "${" not in published.text:
        raise InvalidCallError(
            f'published is the folder "{published}", which the app cannot see. '
            'Set published: "az://published" in dwa.yaml, or in the environment that you choose with --env.'
        )

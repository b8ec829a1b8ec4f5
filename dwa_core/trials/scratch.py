"""Opens a warehouse of the target's kind that is thrown away after use.

On DuckDB it is a database of its own. On a server it is the target's database, under a `schemaPrefix` of its own.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from dwa_core.errors import DwaError
from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import Files
from dwa_core.ledger.services import Observer, Services
from dwa_core.project.reading import Declarations, resolve_project
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.engines import SCRATCH_PREFIX, AnyTarget
from dwa_core.project.spec.locations import local_path
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.project.spec.problems import Declared, Problems
from dwa_core.project.spec.settings import Settings
from dwa_core.project.spec.variables import expanded
from dwa_core.runtime.embedded import Embedded, wire_embedded
from dwa_core.warehouse.engines import Throwaway

_LEFT_BEHIND_SECONDS = 24 * 3600


@frozen
class Scratch:
    embedded: Embedded
    idle_tasks: dict[str, str]
    """This gives, for each task that does nothing here, the reason why it may not run."""

    @property
    def services(self) -> Services:
        return self.embedded.services

    def notes(self) -> list[str]:
        return [f"The task {name} was not run, as {reason}." for name, reason in self.idle_tasks.items()]


@contextmanager
def open_scratch(
    written: Declarations, whole: Project, files: Files, within: Path | None = None, *, is_small: bool = False
) -> Iterator[Scratch]:
    """Yield an empty warehouse for a part of the `whole` project. It grants nothing, and alerts no one."""
    target, tasks, idle_tasks = _scratch_target(written), dict(written.tasks), {}
    for name, declared in written.tasks.items():
        from dwa_core.trials.tasks import idle, objection

        task = declared.item.model_copy(update={"retries": 0})
        if reason := objection(whole.graph.nodes[name], target):
            idle_tasks[name], task = reason, idle(task)
        tasks[name] = Declared(task, declared.place)
    published = Settings.model_fields["published"].default
    settings = written.settings.model_copy(update={"target": target, "alerts": (), "published": published})
    project = resolve_project(replace(written, settings=settings, tasks=tasks), Problems())
    with TemporaryDirectory(prefix="dwa-", dir=within) as folder:
        embedded = wire_embedded(replace(project, folder=Path(folder)), Observer(), throwaway=Throwaway(is_small))
        services = replace(embedded.services, files=files, landing=None)
        with services.warehouse.kept_open():
            try:
                yield Scratch(replace(embedded, services=services), idle_tasks)
            finally:
                if target.schema_prefix:
                    _drop(services)


def _scratch_target(written: Declarations) -> AnyTarget:
    target = written.settings.target
    if target.type == "duckdb":
        # The name stays, as SQL may name the database.
        path = "warehouse.duckdb" if "${" in target.path else Path(target.path).name
        return target.model_copy(update={"path": path, "schema_prefix": ""})
    values: dict[str, object] = {"reader_roles": (), "unmasked_roles": ()}
    values["schema_prefix"] = f"{SCRATCH_PREFIX}{int(time.time()):x}_{token_hex(3)}_"
    values = {key: expanded(value) for key, value in target if isinstance(value, str) and key not in values} | values
    if target.type == "snowflake":
        key = target.private_key_file and str(local_path(written.folder, str(values["private_key_file"])))
        values |= {"stage": None, "private_key_file": key}
    return target.model_copy(update=values)


def _drop(services: Services) -> None:
    """Drop the scratch schemas, and those that a killed command left more than a day ago."""
    dialect = services.dialect
    with services.warehouse.session() as session:
        for schema in SCHEMAS:
            session.run([dialect.d.drop_schema(dialect.schema_prefix + schema)])
        for row in session.query(dialect.macros("trials").schemas_like(f"{SCRATCH_PREFIX}%")):
            made = re.fullmatch(rf"{SCRATCH_PREFIX}([0-9a-f]+)_[0-9a-f]{{6}}_(?:{'|'.join(SCHEMAS)})", row["name"])
            if made and int(made[1], 16) < time.time() - _LEFT_BEHIND_SECONDS:
                with suppress(DwaError):  # It may be another user's.
                    session.run([dialect.d.drop_schema(row["name"])])

"""Tries each access that DWA needs, and says what would mend those that fail."""

from collections.abc import Callable, Iterator
from functools import partial

from dwa_core.errors import DwaError
from dwa_core.frozen import frozen
from dwa_core.generate.tables import Tables
from dwa_core.hosting import azure_names
from dwa_core.hosting.storage import files_at
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.masking import safe_error
from dwa_core.ledger.messages import Review
from dwa_core.ledger.services import dialect_of, fingerprint_of
from dwa_core.load.passes import missing_rows
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.source import Source
from dwa_core.publish.repair import files_that_lack_rows
from dwa_core.reports.scripts import offline_dialect
from dwa_core.warehouse.engines import warehouse_for
from dwa_core.warehouse.error_masks import MaskedWarehouse
from dwa_core.warehouse.interfaces import WarehouseError


@frozen
class Finding:
    subject: str
    is_ok: bool
    detail: str


Attempts = Iterator[tuple[str, Callable[[], str]]]


def examine(project: Project) -> Iterator[Finding]:
    attempts = [(f"files in {project.settings.published}", partial(_files, project))]
    attempts.append((f"the {project.settings.target.type} warehouse", partial(_warehouse, project)))
    sources = (published.source for published in project.sources.values() if published.source.extract)
    attempts += [(f"the database of the {source.ref}", partial(_database, project, source)) for source in sources]
    is_hosted = azure_names.is_configured(azure_names.STORAGE) and project.settings.published.scheme
    for subject, attempt in [*attempts, *(_app_attempts(project) if is_hosted else ())]:
        try:
            yield Finding(subject, True, attempt())
        except (DwaError, OSError) as error:
            yield Finding(subject, False, str(error))


def setup_sql(project: Project) -> str:
    """Return the SQL that an administrator runs once, on an engine that needs it."""
    return str(offline_dialect(project, None).d.setup(project.settings.target, project.settings.published)).strip()


def _files(project: Project) -> str:
    files = files_at(project.settings.published, project.folder)
    if not (first := next(files.list(), None)):
        return "can be listed, and there are none yet"
    next(files.read(first), None)
    return "can be listed and read"


def _database(project: Project, source: Source) -> str:
    from dwa_core.extract.addresses import Address
    from dwa_core.extract.fetching import check

    assert source.extract
    check(source, Address.parse(source.extract.url, project.folder))
    return "answers, and has its columns"


def _warehouse(project: Project) -> str:
    warehouse = warehouse_for(project, project.folder, read_only=True)
    with (MaskedWarehouse(warehouse, project) if project.has_sensitive_data else warehouse).session() as session:
        for row in session.query(sql) if (sql := dialect_of(warehouse).d.missing_grant()) else []:
            problem = row.get("problem", "this user may not create schemas")
            raise DwaError(f"{problem}. As an administrator, run: {row['statement']}")
        header = (ledger := Ledger(session, dialect_of(warehouse))).header()
        if header and header.fingerprint == fingerprint_of(project, warehouse):
            _require_published(ledger, project)
    return f"answers, and holds the environment {header.environment}" if header else "answers, and is not deployed yet"


def _require_published(ledger: Ledger, project: Project) -> None:
    """Raise unless each source's view can be read, and has the rows that the ledger counts."""
    tables, paused = Tables(project, ledger.dialect), ledger.paused()
    for name, published in (entry for entry in project.sources.items() if entry[1].source.ref not in paused):
        if files := files_that_lack_rows(ledger, tables, published):
            raise DwaError(f"{missing_rows(name, files[0].path)}.")
        for view in (table for table in tables.of_source(published) if table.query):
            try:
                ledger.session.query(ledger.dialect.macros("ddl").count_rows(view))
            except WarehouseError as error:
                raise DwaError(
                    f"{view.full_name} cannot be read: {safe_error(project, error)}. Run `dwa rerun {name}`."
                ) from None


def _app_attempts(project: Project) -> Attempts:
    from dwa_core.runtime.hosted import Host

    def host() -> Host:
        return Host(project.environment)

    def stored_project() -> str:
        if (store := host().store).version():
            return "holds a project"
        return f"can be read, and holds no project yet: run `{store.push_command}`"

    def state() -> str:
        with host().state.hold(["doctor"]):
            return "can be written and leased"

    def queue(name: str) -> str:
        queues = host().queues
        length = queues.length(name)
        # A message that asks for nothing.
        queues.send(name, "[]" if name == "events" else Review(activity="").model_dump_json())
        return f"takes messages, and holds about {length:,}"

    yield "the app's project container", stored_project
    yield "the app's state container", state
    yield from ((f"the app's {name} queue", partial(queue, name)) for name in azure_names.QUEUES)

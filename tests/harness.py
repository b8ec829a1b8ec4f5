"""A project folder that tests can land files in, run and query."""

import os
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

import pytest
import yaml
from click.testing import CliRunner

from dwa_core.cli.main import dwa
from dwa_core.ledger.records import TaskRun
from dwa_core.ledger.services import Observer
from dwa_core.project.reading import read_project
from dwa_core.project.spec.problems import ProjectError
from dwa_core.runtime.embedded import open_embedded, wire_embedded
from tests.tuning import attach_to_read

ROOT = Path(__file__).parent.parent
ALL_ENGINES = ("duckdb", "postgres", "snowflake", "databricks")


def or_live(cases):
    """The cases of a property test that PostgreSQL gets. `make test-live` gets those in its place."""
    if "DWA_TEST_TARGET" not in os.environ:
        return cases
    return [pytest.param("live", *case, marks=pytest.mark.live) for engine, *case in cases if engine == "postgres"]


def day(number):
    return datetime(2026, 1, number)


def fields(*specs):
    """Each as `key` or `key:Type`, or in full."""
    return [_named("fieldKey", spec) for spec in specs]


def source(name, *specs, **more):
    return {"name": name, "path": f"{name}_%Y-%m-%d*", "fields": fields(*specs), **more}


def model(name, *specs, **more):
    """Attributes are written like fields, with a * before each part of the key."""
    attributes = [_named("name", spec) for spec in specs]
    for attribute in attributes:
        if attribute["name"].startswith("*"):
            attribute.update(name=attribute["name"][1:], businessKey=True)
    return {"name": name, "description": f"A {name}.", "attributes": attributes, **more}


def group(name, *mappings, **more):
    """Each mapping as `field>Object.Attribute`, or in full. The source has the group's name, unless told."""
    mappings = [
        dict(zip(("from", "to"), each.split(">"), strict=True)) if isinstance(each, str) else each for each in mappings
    ]
    return {"name": name, "description": f"The {name}.", "source": name, "mappings": mappings, **more}


def task(name, *dependencies, **more):
    return {"name": name, "dependencies": list(dependencies), "runCommand": "SELECT 1", **more}


def marts(site, *items):
    site.write("marts/all.yaml", list(items))
    return site


def fact(name, **more):
    return {"name": name, "kind": "fact", **more}


def dimension(name, **more):
    return {"name": name, "kind": "dimension", **more}


def secret(key, **more):
    return {"fieldKey": key, "classification": {"sensitive": True}, **more}


def problems(site, environment=None):
    with pytest.raises(ProjectError) as caught:
        read_project(site.folder, environment)
    return [f"{each.file}:{each.line}: {each.problem} {each.fix}" for each in caught.value.problems]


def ran(site):
    """The tasks that have run since the last call, in order."""
    names = [run.name for run in site.recorder.of(TaskRun)]
    site.recorder.events.clear()
    return names


def followed(site):
    """How often each task and check has run."""
    return dict(
        Counter(name for table in ("task_runs", "check_results") for (name,) in site.table(f"dwa.{table}", "name"))
    )


def later(monkeypatch, **time):
    """Moves DWA's clock on."""

    class Later(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(**time)

    monkeypatch.setattr("dwa_core.ledger.clock.datetime", Later)


def plain(value):
    """What engines give in different forms."""
    return value.hex if isinstance(value, UUID) else value


def _named(key, spec):
    if isinstance(spec, dict):
        return spec
    name, _, data_type = spec.partition(":")
    return {key: name, "dataType": data_type or "Varchar"}


class Recorder(Observer):
    def __init__(self):
        self.events = []

    def report(self, event):
        self.events.append(event)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.recorder = Recorder()
        self._clock = datetime(2026, 6, 1, tzinfo=UTC).timestamp()
        self.settings = {}
        if not (folder / "dwa.yaml").exists():
            self.configure()

    def configure(self, **settings):
        self.settings |= settings
        self.write("dwa.yaml", self.settings)
        return self

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | list):
            content = yaml.safe_dump(self.for_target(content), sort_keys=False, allow_unicode=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def for_target(self, written):
        """Tests write SQL that all engines take but those of T-SQL."""
        if (
            self.settings.get("target", {}).get("type") not in ("sqlserver", "fabric")
            or "DWA_TEST_TARGET" not in os.environ
        ):
            return written
        from tests.tsql import in_tsql

        return in_tsql(written)

    def declare(self, sources=None, models=None, mappings=None):
        for kind, items in (("sources", sources), ("models", models), ("mappings", mappings)):
            if items is not None:
                self.write(f"{kind}/all.yaml", items)
        return self

    def simple(self, *, source=None, model=None, group=None, value=None, key_type="Integer"):
        """Files `t_<date>.csv` with the fields id and v load the object Thing."""
        fields = [{"fieldKey": "id", "dataType": key_type}, {"fieldKey": "v"}]
        attributes = [{"name": "Id", "dataType": key_type, "businessKey": True}, {"name": "V"}]
        mappings = [{"from": "id", "to": "Thing.Id"}, {"from": "v", "to": "Thing.V", **(value or {})}]
        return self.declare(
            {"name": "t", "path": "t_%Y-%m-%d*", "fields": fields, **(source or {})},
            {"name": "Thing", "description": "A thing.", "attributes": attributes, **(model or {})},
            {"name": "things", "description": "Things.", "source": "t", "mappings": mappings, **(group or {})},
        )

    def land(self, name, content, modified=None):
        """Each file is newer than the one before, unless told otherwise."""
        path = self.write(f"published/{name}", content)
        self._clock += 1
        moment = modified.replace(tzinfo=UTC).timestamp() if modified else self._clock
        os.utime(path, (moment, moment))
        return self

    def deliver(self, number, *rows, header="id,v", name="t", part=""):
        return self.land(f"{name}_2026-01-{number:02}{part}.csv", "\n".join([header, *rows]) + "\n")

    @contextmanager
    def opened(self, **options):
        with open_embedded(read_project(self.folder), self.recorder, **options) as embedded:
            yield embedded

    @contextmanager
    def reading(self):
        """Give the services and a read-only session, for a test's own look at the tables."""
        services = wire_embedded(read_project(self.folder), self.recorder, read_only=True).services
        attach_to_read(services.warehouse)
        with services.warehouse.session() as session:
            yield services, session

    def run(self, *, rebuild=False):
        with self.opened() as embedded:
            return embedded.rebuild() if rebuild else embedded.run()

    def load(self, **options):
        """Runs, and expects nothing to be held, paused or failed."""
        problems = self.run(**options).problems
        assert not problems, problems[0].reason
        return self

    def trouble(self):
        """Runs, and gives the one problem that is expected."""
        (problem,) = self.run().problems
        return problem

    def rows(self, sql):
        with self.reading() as (_, session):
            return [tuple(map(plain, row)) for batch in session.stream(self.for_target(sql))[1] for row in batch]

    def table(self, name, columns="*"):
        """In order, with NULLs last. Of a core table, `*` leaves out the five columns of its versions."""
        rows = self.rows(f"SELECT {columns} FROM {name}")
        if columns == "*" and name.startswith("core.") and "history" not in name:
            rows = [row[:-5] for row in rows]
        return sorted(rows, key=lambda row: [(value is None, value) for value in row])

    def versions(self, key=1, table="thing", value="v", by="id"):
        """As `a[1,3) b[3,-)`: each value, with the days of January on which it starts and ends."""
        rows = self.rows(
            f"SELECT {value}, dwa_valid_from, dwa_valid_to FROM core.{table}_history WHERE {by} = {key!r} ORDER BY 2"
        )
        return " ".join(
            f"{'NULL' if v is None else v}[{start.day},{end.day if end else '-'})" for v, start, end in rows
        )

    def snapshot(self):
        """Every ensemble and core table, less what may differ between two equal warehouses."""
        audit = ("dwa_loaded_at", "dwa_run_id", "dwa_record_source", "dwa_content_id")
        with self.reading() as (services, session):
            dialect = services.dialect
            names = [row["name"] for row in session.query(dialect.macros("ddl").catalog(["ensemble", "core"]))]
            return {
                name: sorted(
                    repr(sorted((column.lower(), plain(value)) for column, value in row.items() if column not in audit))
                    for row in session.query(f"SELECT * FROM {dialect.table(*name.split('.'))}")
                )
                for name in names
            }

    def command(self, *arguments, **options):
        return CliRunner().invoke(dwa, [*arguments, "--project", str(self.folder)], catch_exceptions=False, **options)

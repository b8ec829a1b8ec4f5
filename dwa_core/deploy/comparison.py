"""Compares the project with what is deployed, before anything is decided."""

import json
from dataclasses import replace
from functools import cached_property

from dwa_core.deploy.existing import ExistingTables
from dwa_core.deploy.names import new_names
from dwa_core.deploy.probes import Probes
from dwa_core.deploy.renames import Renames
from dwa_core.generate.tables import Table
from dwa_core.ledger.engine_types import stored_answers
from dwa_core.ledger.facts import Difference, differences
from dwa_core.ledger.ledger import RECORDS, Ledger, table_of
from dwa_core.ledger.needs import Need
from dwa_core.ledger.records import Applied, Definition, Epoch, File
from dwa_core.ledger.services import Services
from dwa_core.ledger.shapes import Shape, mart_shapes, wanted_shapes
from dwa_core.project.spec.refs import Ref
from dwa_core.warehouse.interfaces import Session


class Comparison:
    """Lists the differences between the project and the warehouse, and changes nothing.

    Everything here has the project's names, whether or not the renames are made yet.
    """

    def __init__(self, services: Services, ledger: Ledger | None, session: Session) -> None:
        """Compare them. `ledger` is None for a warehouse that has none yet, and `session` reaches its tables."""
        self.ledger, self.existing, self.dialect = ledger, ExistingTables(session, services.dialect), services.dialect
        self.epochs = ledger.read(Epoch) if ledger else []
        """They are no newer than anything else here, and have the names that hold until the renames are made."""
        self.stored = {definition.ref: definition for definition in ledger.read(Definition)} if ledger else {}
        shapes = {
            ref: Shape.model_validate_json(definition.shape)
            for ref, definition in self.stored.items()
            if definition.shape
        }
        self.wanted = wanted_shapes(services.project, self.dialect)
        names = new_names(services.project, shapes, self.wanted)
        self.renames = Renames(shapes, self.wanted, names, self.dialect)
        self.deployed = self.renames.shapes
        self.definitions = {ref: replace(self.stored[self.renames.former(ref)], name=ref.name) for ref in self.deployed}
        self.probes = self._probed(services, shapes, session)
        self.project = self.probes.project
        self.services = replace(services, project=self.project)
        self.wanted |= mart_shapes(self.project, self.dialect)
        self.differences: dict[Ref, list[Difference]] = {
            ref: self._noting_unused(ref, differences(self.deployed[ref].facts, shape.facts))
            for ref, shape in self.wanted.items()
            if ref in self.deployed
        }

    def need(self, ref: Ref) -> Need:
        """Return the most that any change to a deployed definition needs."""
        return max((difference.need for difference in self.differences.get(ref, ())), default=Need.METADATA)

    def as_stored(self, ref: Ref) -> list[Table]:
        """Return a definition's tables under the names that they have now."""
        return [self.renames.as_stored(ref, table) for table in self.deployed[ref].tables]

    @cached_property
    def files(self) -> dict[Ref, list[File]]:
        """Return the files of each source that is new, changed or removed. A new one has any that scripts loaded."""
        sources = (ref for ref in self.deployed | self.wanted if ref.kind == "source")
        changed = [
            ref
            for ref in sources
            if self.differences.get(ref, True)
            or self.deployed[ref].tables != self.wanted[ref].tables
            or self.definitions[ref].stamp is None
        ]
        return self.files_of(changed)

    def files_of(self, sources: list[Ref]) -> dict[Ref, list[File]]:
        by_name = {
            self.renames.former(ref).name: ref
            for ref in sources
            if ref in self.deployed or ref not in self.renames.names
        }
        found: dict[Ref, list[File]] = {ref: [] for ref in sources}
        for file in self.ledger.read(File, source=list(by_name)) if self.ledger and by_name else ():
            found[by_name[file.source]].append(file)
        return found

    @cached_property
    def loaded_groups(self) -> set[Ref]:
        """Return the groups that have loaded something."""
        names = self.ledger.distinct(Applied, ["DISTINCT mapping_group"], status="loaded") if self.ledger else ()
        return {Ref("group", name).renamed(self.renames.names) for (name,) in names}

    def _noting_unused(self, ref: Ref, found: list[Difference]) -> list[Difference]:
        """Mark the removal of each field that no file was read with, such as a new one that paused its source."""
        removed = {
            difference: self.renames.former_key(column)
            for difference in found
            if ref.kind == "source" and difference.fact.is_type and not difference.new
            if (column := difference.fact.column)
        }
        if not removed:
            return found
        lists = {file.fields_found for file in self.files_of([ref])[ref] if file.rows_read}
        if None in lists:
            return found
        read = {key for keys in lists if keys for key in json.loads(keys)}
        unused = {difference for difference, key in removed.items() if key not in read}
        return [difference._replace(is_unused=difference in unused) for difference in found]

    def _probed(self, services: Services, stored: dict[Ref, Shape], session: Session) -> Probes:
        tables = [table for ref, shape in self.wanted.items() if ref.kind != "mart" for table in shape.tables]
        old, new = (
            {(table.full_name.lower(), table.columns) for shape in own.values() for table in shape.tables}
            for own in (stored, self.wanted)
        )
        earlier = stored_answers(
            (ref.name, definition.types) for ref, definition in self.definitions.items() if definition.types
        )
        unchanged = {name for name, _ in old & new}
        return Probes(
            services.project, self.dialect, session, [*tables, *map(table_of, RECORDS)], unchanged, earlier
        ).ask()

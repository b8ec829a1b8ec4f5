"""Turns the counters, prefixes and flags of format 1 into stamps, so that what was owed before is owed still."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

from dwa_core.deploy.format_1.ensemble import with_version_tables
from dwa_core.deploy.format_1.groups import group_shape, lookups_of
from dwa_core.deploy.format_1.shapes import READING, OldDefinition, entity_shape, mart_shape, ref_of, source_shape
from dwa_core.deploy.stamps import packed_shape
from dwa_core.ledger.clock import now
from dwa_core.ledger.contents import Content, Hold, first_choices, packed
from dwa_core.ledger.owed import LookupWindow
from dwa_core.ledger.records import Applied, Definition, Delivery, Epoch, File, PauseKind, Progress, Slot
from dwa_core.ledger.services import Services
from dwa_core.ledger.shapes import Shape, wanted_shapes
from dwa_core.ledger.standings import Flow, Stamps
from dwa_core.ledger.views import with_views
from dwa_core.project.resolve.graph import Node
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import Source
from dwa_core.publish.deliveries import AHEAD, content_of, delivery_of, origins_of
from dwa_core.warehouse.interfaces import Row

TABLES = ("definitions", "epochs", "applied", "failures", "followups", "stale")
"""These tables of format 1 are made anew."""


class LedgerUpgrade:
    """Works out the records of today's format. The project tells only what format 1 kept as a digest."""

    def __init__(
        self, services: Services, rows: Mapping[str, list[Row]], files: list[File], environment: str | None
    ) -> None:
        self._project, self._rows, self._environment = services.project, rows, environment
        self._wanted = wanted_shapes(self._project, services.dialect)
        self._keeps_files = services.dialect.can.keeps_files
        prefix = self._project.settings.naming.column_prefix
        named = {ref_of(row["name"]): row for row in rows["definitions"]}
        self._old = {
            ref: OldDefinition(ref, json.loads(row["shape"]), prefix) for ref, row in named.items() if row["shape"]
        }
        self._counts = {ref_of(row["name"]): row["completions"] for row in rows["epochs"]}
        self._sources = {
            name: source.source
            for source in self._project.sources.values()
            for name in (source.source.renamed_from, source.source.name)
        }
        self._nodes = {
            name: node for node in self._project.graph.nodes.values() for name in (node.spec.renamed_from, node.name)
        }
        self._followed = {row["name"]: row for row in rows["followups"]}
        by_source: dict[str, list[File]] = {ref.name: [] for ref in self._old if ref.kind == "source"}
        for file in files:
            by_source.get(file.source, []).append(file)
        self.current = {name: self._current_contracts(name, own) for name, own in by_source.items()}
        """For each source, these stamps of format 1 mean that a file is read as it is deployed."""
        self.approved = {name: self._to_approve(name, own) for name, own in by_source.items()}
        self._files = {
            name: {
                file.file_id: replace(file, decision="approved") if file.file_id in self.approved[name] else file
                for file in own
            }
            for name, own in by_source.items()
        }
        self._origins = {name: origins_of(own) for name, own in by_source.items()}
        self._deliveries = {name: self._accepted(name) for name in by_source}
        self.deliveries = [delivery for own in self._deliveries.values() for delivery in own.values()]
        shapes = dict(self._shapes())
        self.shapes = with_views(
            {ref: with_version_tables(shape, shapes) for ref, shape in shapes.items()}, services.dialect
        )
        self.definitions = [self._definition(ref, named.get(ref, {}).get("paused")) for ref in self.shapes]
        self.applied, self.epochs, self.progress = list(self._applied()), list(self._epochs()), list(self._progress())

    def _definition(self, ref: Ref, pause_reason: str | None) -> Definition:
        stamp = None if ref in self._old and self._old[ref].stored.get("owes_rebuild") else 0
        pause: tuple[PauseKind, str] | tuple[()] = ("change", pause_reason) if pause_reason else ()
        return Definition(ref.kind, ref.name, packed_shape(self.shapes[ref]), stamp, None, *pause)

    def _shapes(self) -> Iterator[tuple[Ref, Shape]]:
        for ref, old in self._old.items():
            if ref.kind == "source":
                yield ref, self._with_table(ref, source_shape(old, self._keeps_files))
            elif ref.kind == "group":
                yield ref, group_shape(old, self._old, self._wanted.get(ref))
            else:
                yield ref, entity_shape(old) if ref.kind == "object" else mart_shape(old)
        for name, row in self._followed.items():
            if (node := self._nodes.get(name)) and node.kind != "mart":
                spec = node.spec.model_copy(update={"name": name, "renamed_from": None})
                is_same = _digest(spec.model_dump_json(exclude_defaults=True) + node.command) == row["digest"]
                yield Ref(node.ref.kind, name), self._wanted[node.ref] if is_same else Shape(facts=[])

    def _with_table(self, ref: Ref, shape: Shape) -> Shape:
        """Add today's facts to a table source that is read as it was, so that it needs no new snapshot."""
        source, row = self._sources.get(ref.name), self._followed.get(ref.name)
        if not (
            source
            and row
            and row["digest"] == _digest(repr((_contract(source), self._project.table_of(source), source.schedule)))
        ):
            return shape
        keys = ("sources.table", "sources.schedule", "sources.maxRejectedRows")
        return shape.model_copy(
            update={"facts": [*shape.facts, *(fact for fact in self._wanted[source.ref].facts if fact.key in keys)]}
        )

    def _current_contracts(self, name: str, files: list[File]) -> set[str]:
        """Return the stamps of the files that were read as their source is deployed.

        If the project has changed too, the newest stamp is the deployed source's, unless a field is owed.
        """
        known = [file for file in sorted(files, key=lambda file: file.file_id) if file.contract]
        if (source := self._sources.get(name)) and any(file.contract == _contract(source) for file in known):
            return {_contract(source), READING}
        fields = set(self._old[Ref("source", name)].starting("the type of "))
        newest = [file for file in known if file.contract == known[-1].contract]
        return {
            READING,
            *(str(file.contract) for file in newest if fields <= set(json.loads(file.fields_found or "[]"))),
        }

    def _to_approve(self, name: str, files: list[File]) -> set[int]:
        """Find the accepted files that today's rules would hold: those dated ahead, or over a limit that was shared."""
        by_slot: dict[Slot, list[File]] = {}
        for file in (file for file in files if file.status == "accepted" and not file.decision):
            by_slot.setdefault(file.slot, []).append(file)
        found = {file.file_id for (time, _), own in by_slot.items() if time > now() + AHEAD for file in own}
        for own in by_slot.values() if name in self._sources else ():
            allows = self._sources[name].max_rejected_rows.allows
            if allows(sum(file.rows_rejected for file in own), sum(file.rows_read for file in own)):
                found |= {
                    file.file_id for file in own if not file.marker and not allows(file.rows_rejected, file.rows_read)
                }
        return found

    def _accepted(self, source: str) -> dict[Slot, Delivery]:
        """Return a source's accepted deliveries. The first deploy adds the held ones, and the earlier contents."""
        units: dict[Slot, dict[str, list[File]]] = {}
        for file in (file for file in self._files[source].values() if file.status == "accepted"):
            units.setdefault(file.slot, {}).setdefault(file.marker or file.path, []).append(file)
        return {
            slot: delivery_of(
                next(iter(own.values()))[0],
                [[[content_of(file, self._origins[source]) for file in files]] for files in own.values()],
                False,
            )
            for slot, own in units.items()
        }

    def _applied(self) -> Iterator[Applied]:
        windows = {ref.name: self._windows(old) for ref, old in self._old.items() if ref.kind == "group"}
        for row in (row for row in self._rows["applied"] if row["revision"] != "unfinished"):
            old, slot = self._old.get(Ref("group", row["mapping_group"])), (row["delivery_time"], row["is_full"])
            source = old.needs[0].name if old else ""
            contents, delivery = self._contents(source, row["revision"]), self._deliveries.get(source, {}).get(slot)
            is_loaded, accepted = row["status"] == "loaded", first_choices(delivery.parts) if delivery else []
            is_current = is_loaded and row["revision"].removesuffix("!") == ",".join(
                str(content.id) for content in accepted
            )
            seen = sum(window.stamp(slot[0]) for window in windows.get(row["mapping_group"], ()))
            yield Applied(
                row["mapping_group"],
                *slot,
                delivery.revision if delivery and is_current else None,
                -1 if row["revision"].startswith("+") else 0,
                0,
                f"{seen:x}" if seen else None,
                row["first_at"],
                row["last_at"],
                row["status"],
                packed(contents if is_loaded else []),
                False,
                None
                if is_loaded
                else packed([Hold(content.id, content.path, row["hold"], row["reason"]) for content in contents[:1]]),
                None,
                row["run_id"],
            )

    def _contents(self, source: str, revision: str) -> list[Content]:
        """List the contents of a revision. A content's number is that of the file that it was read from."""
        files = [(number, self._files.get(source, {}).get(number)) for number in map(int, re.findall(r"\d+", revision))]
        return [content_of(file, self._origins[source])._replace(id=number) for number, file in files if file]

    def _windows(self, group: OldDefinition) -> list[LookupWindow]:
        return [
            LookupWindow(
                self._deliveries.get(name, {}).values(),
                is_full,
                self._sources[name].undated if name in self._sources else [],
            )
            for name, _, is_full in lookups_of(group).values()
        ]

    def _epochs(self) -> Iterator[Epoch]:
        unfinished: dict[Ref, datetime] = {}
        for row in sorted(
            (row for row in self._rows["applied"] if row["revision"] == "unfinished"),
            key=lambda row: row["first_at"],
        ):
            unfinished.setdefault(Ref("group", row["mapping_group"]), row["first_at"])
        # Higher than any that a writer of format 1 has read.
        epoch = max(row["epoch"] for row in self._rows["epochs"]) + 1
        yield Epoch("project", "", epoch)
        for ref in (definition.ref for definition in self.definitions):
            repair_from = (unfinished[ref] - datetime.min) // timedelta(microseconds=1) if ref in unfinished else None
            is_requested = ref.kind not in ("object", "group") and self._followed.get(ref.name, {}).get("is_requested")
            yield Epoch(
                ref.kind,
                ref.name,
                epoch,
                self._counts.get(ref, 0) if ref.kind in ("source", "group") else 0,
                0,
                int(bool(is_requested)),
                repair_from,
            )

    def _progress(self) -> Iterator[Progress]:
        stale = {row["mart"] for row in self._rows["stale"]}
        for name, row in self._followed.items():
            node, is_mart = self._nodes.get(name), Ref("mart", name) in self._old
            environment = None if self._environment == "default" else self._environment
            inputs = {
                dependency: self._input(node, dependency, count)
                for dependency, count in json.loads(row["seen"]).items()
            }
            yield Progress(
                name,
                sha256(repr((environment, name, row["runs"], row["ran_at"])).encode()).hexdigest()[:32],
                str(row["completions"] or ""),
                None if is_mart else 0,
                0,
                packed(inputs) if row["runs"] else None,
                "[]" if is_mart and row["completions"] and name not in stale else None,
                *(row[column] for column in ("due_at", "ran_at", "outcome", "reason")),
            )

    def _input(self, node: Node | None, name: str, seen: int) -> str:
        """Return a dependency's stamp of today if the follow-up had seen all of it, and otherwise one that differs."""
        if (source := Ref("source", name)) not in self._old:
            return str(seen or "")
        groups = {
            ref.name: Stamps(self._counts.get(ref, 0), definition=0)
            for ref, old in self._old.items()
            if ref.kind == "group" and old.tables and old.needs[0] == source
        }
        flow = Flow(Stamps(self._counts.get(source, 0)), groups)
        if node and node.kind == "pre-processing":
            return flow.arrived if seen == flow.own.stamp else "earlier"
        with_published = bool(node and name in self._sources and self._sources[name].name in node.published)
        count = (
            sum(stamps.stamp for stamps in groups.values()) if groups else flow.own.stamp
        ) + flow.own.stamp * with_published
        return flow.loaded(with_published=with_published) if seen == count else "earlier"


def _contract(source: Source) -> str:
    """Return the stamp that format 1 gave the files of a source."""
    without: Any = {"fields": {"__all__": {"description", "field_alias", "renamed_from"}}}
    return _digest(
        source.model_dump_json(
            include={"format", "time_zone", "fields", "records_at"}, exclude=without, exclude_defaults=True
        )
    )


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]

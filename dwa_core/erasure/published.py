"""Erases the records of erased keys in one source: in Published, and in all that the ledger says of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.hashes import erase_hashes
from dwa_core.erasure.marts import MartErasure
from dwa_core.erasure.records import FoundRecords, find_records, stored_contents, work_name
from dwa_core.erasure.untold import published_origin
from dwa_core.frozen import frozen
from dwa_core.generate.searches import Searches
from dwa_core.generate.tables import StoredLevel
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.erasure_records import Swept
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Applied, Delivery, Failure, File
from dwa_core.ledger.services import Services
from dwa_core.project.marts.resolved import Mart, Origin
from dwa_core.project.resolve.handovers import handovers_of
from dwa_core.project.resolve.published import Field, Level, Published, is_within
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import LIST, MASK
from dwa_core.publish.settlement import claim_source
from dwa_core.warehouse.interfaces import FencedError, Publication, Row
from dwa_core.warehouse.purging import request_purge

_QUOTED_CHARACTERS = 80


@frozen
class LevelChange:
    """Says which columns of one level, the records or one of their lists, are erased in the found records."""

    found: str
    level: Level
    common: Level
    """The deepest level that both these rows and the key are in."""
    cleared: list[Column]
    tokens: list[Field]


class SourceErasure:
    """Erases the listed keys from one source."""

    def __init__(
        self, services: Services, ledger: Ledger, searches: Searches, deployed: DeployedTables, published: Published
    ) -> None:
        self._services, self._ledger, self._searches, self._deployed = services, ledger, searches, deployed
        self._published, self._source, self._sql = published, published.source, ledger.dialect.macros("erasure")
        self._project, self._session = services.project, ledger.session

    def run(self, swept: Swept, after: int | None) -> list[Ref]:
        """Erase the contents numbered above `after`, or all of them. Return the groups and marts to run again.

        The rows are erased last, together with recording `swept`. So a try that fails can find them again.
        """
        ledger, source = self._ledger, self._source
        claim = claim_source(self._services, ledger, source)
        swept = replace(swept, reached=claim.last_file_id)
        files = [File(**row) for row in self._session.query(self._sql.contents_after(source.name, after or 0))]
        has_rows = sorted({file.content_id for file in files if file.rows_stored and not file.is_discarded})
        ids = stored_contents(ledger, self._published.records) if after is None else has_rows
        rules = [rule for rule in self._searches.reach.rules if rule.source == source.name]
        found = [hits for hits in find_records(ledger, self._searches, rules, ids, files).found if self._changes(hits)]
        changes = [change for own in found for change in self._changes(own)]
        unerased = [(change, own) for change in changes if (own := self._contents_with_values(change))]
        contents = sorted({number for _, own in unerased for number in own})
        is_new = not ledger.read(Swept, kind="source", name=source.name, erasures=swept.erasures)
        follow = self._erase_derived(found, unerased, is_full_sweep=after is None, is_new=is_new) if found else []
        self._services.scratch.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self._services.scratch) as scratch:
            if contents or after is None:
                places = (
                    self._session.query(self._sql.places_in([hits.table for hits in found], contents))
                    if contents
                    else []
                )
                known = {file.content_id for file in files} if after is None else None
                erase_hashes(self._services.shelf, source.name, places, known, Path(scratch))
            keeps_files = ledger.dialect.can.keeps_files
            ledger.commit(
                [
                    *([] if keeps_files else self._clear_tables(unerased, is_full_sweep=after is None)),
                    *ledger.replace([swept]),
                ],
                self._claim_again(claim.last_file_id),
                publications=list(self._rewrite_files(unerased, Path(scratch))) if keeps_files else [],
            )
        return follow

    def _claim_again(self, last_file_id: int) -> Claim:
        """Claim the source for another commit, and stop if a file has arrived meanwhile."""
        claim = self._ledger.claim(self._source.ref, self._services.fingerprint)
        if claim.last_file_id != last_file_id:
            raise FencedError
        return claim

    def _changes(self, found: FoundRecords) -> list[LevelChange]:
        """List what one rule erases at each level of the source."""
        rule, changes = found.rule, []
        for level in self._published.levels.values():
            cleared = {field.key for field in rule.cleared if field.level == level.steps}
            declared, columns = {field.key for field in level.fields}, self._stored(level).layout.values()
            # A field that was removed from the project keeps its column until a rebuild.
            if (rule.cleared or rule.holder.clears == "all") and is_within(level.steps, rule.level):
                cleared |= {
                    column.identity for column in columns if column.identity and not column.identity.endswith(LIST)
                } - declared
            tokens = [field for field in rule.tokens if field.level == level.steps]
            common = [upper for upper in self._published.down_to(level.steps) if is_within(rule.level, upper.steps)][-1]
            if cleared or tokens:
                changes.append(
                    LevelChange(
                        found.table, level, common, [column for column in columns if column.identity in cleared], tokens
                    )
                )
        return changes

    def _stored(self, level: Level) -> StoredLevel:
        tables = self._deployed.tables_of(self._source.ref)
        return StoredLevel.of(next(table for _, table in tables if table.name == level.stored))

    def _contents_with_values(self, change: LevelChange) -> list[int]:
        """List the contents in which a change still has something to erase."""
        ids = self._ids(self._sql.contents_in(change.found))
        return self._ids(self._sql.contents_with_values(self._stored(change.level), change, ids)) if ids else []

    def _ids(self, query: str, work: Sequence[str] = ()) -> list[int]:
        return sorted(row["content_id"] for row in self._session.query(query, work))

    def _clear_tables(self, unerased: Sequence[tuple[LevelChange, list[int]]], *, is_full_sweep: bool) -> Iterator[str]:
        """Yield the statements that erase the rows, where Published is tables."""
        yield from (self._sql.clear_records(change.level, change) for change, _ in unerased)
        # An engine's statistics quote values.
        tables = sorted({self._ledger.dialect.table("published", change.level.stored) for change, _ in unerased})
        yield from filter(None, map(self._ledger.dialect.d.analyze, tables if is_full_sweep else []))

    def _rewrite_files(self, unerased: Sequence[tuple[LevelChange, list[int]]], scratch: Path) -> Iterator[Publication]:
        """Write each affected content anew without the values, where Published is Parquet files."""
        for number, level in enumerate(self._published.levels.values()):
            own = [(change, ids) for change, ids in unerased if change.level is level]
            for content_id in sorted({content_id for _, ids in own for content_id in ids}):
                path = scratch / f"{content_id}.rows{number}"
                changes = [change for change, ids in own if content_id in ids]
                self._session.run([self._sql.rewrite_file(self._stored(level), changes, content_id, path.as_posix())])
                yield Publication(self._published, content_id, "", {level.steps: path}, None)

    def _erase_derived(
        self,
        found: Sequence[FoundRecords],
        unerased: Sequence[tuple[LevelChange, list[int]]],
        *,
        is_full_sweep: bool,
        is_new: bool,
    ) -> list[Ref]:
        """Erase what the marts and the ledger have of the records. Return the groups and marts to run again.

        `is_new` says that the source has yet to be swept for some erasure.
        """
        ledger, source, seen = self._ledger, self._source, work_name(self._ledger.dialect, "seen")
        stage = ledger.dialect.d.work_table(seen, self._sql.with_shared(source.name, [hits.table for hits in found]))
        rejections = self._session.query(self._sql.rejections(source.name, seen), [stage])
        quoted = [row for row in rejections if row["value"] not in (None, "", MASK)]
        if not unerased and not quoted:
            return []
        # A group quotes a rejected row's key each time that it loads the row, so that alone is no cause to load again.
        is_full_sweep &= is_new or bool(unerased) or not all(row["mapping_group"] for row in quoted)
        marts = [
            mart
            for mart in self._project.marts.values()
            if is_full_sweep or ("published", source.name) in _tables_read_by(mart)
        ]
        # A mart may have read a new content in the moment before its erasure was owed.
        claim = ledger.claim(source.ref, self._services.fingerprint, [mart.ref for mart in marts])
        in_marts = MartErasure(ledger, self._searches, self._deployed, marts)
        of_marts, has_changed_marts = in_marts.by_key([], doubts_published=True)
        of_marts += in_marts.by_value(self._values([change for change, _ in unerased]))
        owed = (
            self._deliveries_to_reload(set(self._ids(self._sql.contents_in(seen))), rejections) if is_full_sweep else {}
        )
        after = [self._project.ref_of(name) for name in self._project.graph.after(source.name)]
        asked = [ref for ref in after if ref.kind == "mart"] if is_full_sweep or has_changed_marts else []
        if ledger.dialect.can.keeps_files and (quoted or has_changed_marts):
            request_purge(self._services.warehouse.folder)
        statements = [
            *of_marts,
            *self._masked_reasons(quoted),
            *([self._sql.mask_rejections(source.name, seen)] if quoted else []),
            *(
                ledger.update(Applied, {"requests": None}, mapping_group=ref.name, delivery_time=times)
                for ref, times in owed.items()
            ),
            *([ledger.delete_named(Failure, owed)] if owed else []),
            *([ledger.macros.request(asked)] if asked else []),
            *ledger.restamp([source.ref] * is_full_sweep),
        ]
        if statements:
            ledger.commit(statements, claim)
        return [*owed, *asked]

    def _values(self, changes: Sequence[LevelChange]) -> dict[Origin, list[str]]:
        """Return, by origin, the queries for the values that only these records have."""
        values: dict[Origin, list[str]] = {}
        for change in changes:
            changed = {column.identity for column in change.cleared} | {field.key for field in change.tokens}
            for field in (field for field in change.level.fields if field.key in changed):
                query = self._sql.values_in_records(self._stored(change.level), change, field.stored)
                for origin in self._origins(field):
                    values.setdefault(origin, []).append(query)
        return values

    def _origins(self, field: Field) -> set[Origin]:
        """Return a field's column in Published, and those of core that it fills.

        Core counts too, as a dimension may have kept a value from there that has since been retracted.
        """
        return {published_origin(self._source.name, field)} | {
            Origin("core", target.entity.name, name)
            for group in self._project.groups_of(self._source.name)
            for target in group.targets
            for name, value in target.mapped.items()
            if field in value.fields
        }

    def _deliveries_to_reload(self, contents: set[int], rejections: Sequence[Row]) -> dict[Ref, list[datetime]]:
        """Return, by group, the times of the deliveries that may load differently now that they are erased."""
        name, replaying = self._source.name, self._searches.reach.replaying(self._source.name)
        looking = {group.name for group in replaying if any(own.spec.source == name for own in group.lookups)}
        own = {group.name for group in self._project.groups_of(name)}
        # Any later delivery may have kept a value of a sealed row, which is in none of those that are applied.
        keeping = {handover.group.name for handover in handovers_of(self._searches.reach)}
        rejected = {(row["mapping_group"], row["content_id"]) for row in rejections}
        found: dict[Ref, list[datetime]] = {}
        for applied in self._ledger.read(Applied, mapping_group=sorted(own | looking)):
            group, loaded = applied.mapping_group, {content.id for content in applied.loaded}
            if (
                group in looking | keeping
                or any(hold.content_id in contents for hold in applied.held)
                or any((group, number) in rejected for number in loaded)
                or (loaded & contents and any(other.name == group for other in replaying))
            ):
                found.setdefault(Ref("group", group), []).append(applied.delivery_time)
        return found

    def _masked_reasons(self, rejections: Sequence[Row]) -> list[str]:
        """Return the statements that mask bad values in the reasons why files are held, which quote them."""
        if not rejections:
            return []
        quotes = {f'"{row["value"][:_QUOTED_CHARACTERS]}"' for row in rejections}

        def masked(text: str | None) -> str | None:
            for quote in quotes if text else ():
                text = text and text.replace(quote, f'"{MASK}"')
            return text

        name = self._source.name
        files, deliveries = self._ledger.read(File, source=name), self._ledger.read(Delivery, source=name)
        new_files = [
            replace(file, first_rejection=masked(file.first_rejection), reason=masked(file.reason)) for file in files
        ]
        new_deliveries = [replace(delivery, reason=masked(delivery.reason)) for delivery in deliveries]
        return [
            *self._ledger.replace([new for new, old in zip(new_files, files, strict=True) if new != old]),
            *self._ledger.replace([new for new, old in zip(new_deliveries, deliveries, strict=True) if new != old]),
        ]


def _tables_read_by(mart: Mart) -> set[tuple[str, str]]:
    """Return the layer and name of each table that a mart reads. A list counts as its source."""
    return {(layer, name.partition(".")[0]) for layer, name in mart.reads}

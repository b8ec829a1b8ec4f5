"""Previews an erasure: counts the rows that have some keys, and lists what is out of reach. It changes nothing."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.marts import MartErasure
from dwa_core.erasure.paths import is_erased, needing_paths, telling_paths
from dwa_core.erasure.records import find_records, stored_contents, work_name
from dwa_core.erasure.sealed import SealedCopies
from dwa_core.erasure.tables import TableChange, changes_of, find_keys
from dwa_core.generate.searches import KeyListSql, Searches
from dwa_core.intake.typed_query import WHOLE_ROW
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import File, RejectedRow
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.erasing import ErasureReach, KeyList
from dwa_core.project.resolve.published import Published


@dataclass
class Survey:
    """Says where some keys were found."""

    known: set[int] = field(default_factory=set)
    """The tokens of the keys that any row has."""
    rows: Counter[str] = field(default_factory=Counter)
    """By table: how many rows have something to erase."""
    files: set[str] = field(default_factory=set)
    out_of_reach: list[str] = field(default_factory=list)
    gone_paths: dict[str, set[str]] = field(default_factory=dict)
    """By source: the paths to take out of the ledger, as they have a sensitive value and their files are deleted."""


def survey(
    services: Services,
    ledger: Ledger,
    name: str,
    secret: str,
    tokens: Mapping[str, int],
    sensitive_parts: Collection[str],
) -> Survey:
    """Look for an object's keys, which are given by their hashes under a secret, each with its token.

    `sensitive_parts` are texts of the keys, which are looked for in paths.
    """
    return _Surveyor(services, ledger, KeyList(name), secret, tokens, sensitive_parts).run()


class _Surveyor:
    def __init__(
        self,
        services: Services,
        ledger: Ledger,
        keys: KeyList,
        secret: str,
        tokens: Mapping[str, int],
        sensitive_parts: Collection[str],
    ) -> None:
        self._storage, self._sensitive_parts = services.files, sensitive_parts
        self._project, self._ledger, self._keys, self._tokens = services.project, ledger, keys, tokens
        self._sql, self._deployed, self._given = (
            ledger.dialect.macros("erasure"),
            DeployedTables(ledger),
            work_name(ledger.dialect, "given"),
        )
        self._reach = ErasureReach(self._project, [keys], self._deployed.unusable_groups(self._project))
        self._searches = Searches(
            ledger.dialect, self._reach, {keys: KeyListSql(self._given, [ledger.dialect.literal(secret)])}
        )
        self._found = Survey()

    def run(self) -> Survey:
        ledger, found = self._ledger, self._found
        given = ledger.dialect.d.work_table(self._given, self._sql.given(self._tokens.items()))
        ledger.session.query(self._sql.count_rows(self._given), [given])
        for name in dict.fromkeys(rule.source for rule in self._reach.rules):
            if (published := self._project.sources[name]).source.ref not in self._deployed.paused:
                self._in_source(published)
        marts = MartErasure(ledger, self._searches, self._deployed, list(self._project.marts.values()))
        copies = SealedCopies(ledger, self._searches, self._deployed)
        changes = [
            copies.added_to(change) for holder in self._reach.holders for change in changes_of(self._deployed, holder)
        ]
        changes = [change for change in changes if change.has_effect or change.holder.clears == "all"]
        changes += marts.changes()
        present = find_keys(ledger, self._searches, changes)
        for change in (change for change in changes if change.found in present):
            count = self._count(change.found)
            if change.has_effect and change.tables[0].schema != "dwa":
                found.rows[self._name_of(change)] += count
        found.out_of_reach += [
            f"The sealed versions of {copy.target.entity.name} copy an erased field in {copy.column.name}, and have "
            "no reference to the key. Only texts and dates that no one else had are erased there."
            for copy in {(copy.target.entity.name, copy.column.name): copy for copy in copies.without_key()}.values()
        ]
        found.out_of_reach += self._out_of_reach(marts)
        return found

    def _name_of(self, change: TableChange) -> str:
        """Return the name of the table or view that shows a change's rows. Those of a satellite are versions."""
        table, shape = change.tables[0], self._deployed.shapes.get(change.holder.entity.ref)
        history = shape.table("history") if shape and change.satellite and table.role == ("core",) else None
        return (history or table).full_name

    def _count(self, table: str) -> int:
        """Count the rows that a work table stands for, and note its keys as known."""
        rows = self._ledger.session.query(self._sql.count_by_token(table))
        self._found.known |= {row["token"] for row in rows}
        return sum(int(row["row_count"]) for row in rows)

    def _in_source(self, published: Published) -> None:
        """Note one source's rows and landed files that have the keys, and those that cannot be searched."""
        ledger, name = self._ledger, published.source.name
        files, rules = ledger.read(File, source=name), [rule for rule in self._reach.rules if rule.source == name]
        records = find_records(ledger, self._searches, rules, stored_contents(ledger, published.records), files)
        found = [hits for hits in records.found if self._count(hits.table) and hits.rule.changed]
        counts: dict[int, int] = {}
        if found:
            seen = work_name(ledger.dialect, "seen")
            stage = ledger.dialect.d.work_table(seen, self._sql.with_shared(name, [hits.table for hits in found]))
            rows = ledger.session.query(ledger.dialect.macros("retention").count_by_content(seen), [stage])
            counts = {row["content_id"]: row["row_count"] for row in rows}
            self._found.rows[f"published.{published.records.table}"] += sum(counts.values())
            if published.source.table or published.source.extract:
                self._found.out_of_reach.append(f"The table that the source {name} reads has these records too.")
        self._in_paths(published, files, counts)
        if any(file.rows_stored < file.rows_read for file in files) and any(rule.changed for rule in rules):
            self._found.out_of_reach.append(
                f"Rows of the sealed files of {name} are dropped, so any of those files may have these keys too."
            )
        # A ragged row is rejected whole, so its key is unknown too.
        key_fields = sorted({WHOLE_ROW, *(field.key for rule in rules if rule.changed for field in rule.key_fields)})
        keyless = ledger.distinct(RejectedRow, ["path", "mapping_group"], source=name, field=key_fields)
        for paths, what in (
            ({path for path, group in keyless if not group}, "has rows whose key is not valid"),
            (
                {file.path for file in files if file.content_id in records.unsearched},
                "has rows whose key cannot be calculated",
            ),
            ({file.path for file in files if file.problem}, "was not read"),
        ):
            self._found.out_of_reach += [f"{path} {what}, so it may have these keys too." for path in sorted(paths)]

    def _in_paths(self, published: Published, files: list[File], counts: Mapping[int, int]) -> None:
        """Note the landed files that have the keys, and what can be done about the paths that name them."""
        source, found = published.source, self._found
        telling = telling_paths(source, files, counts, self._sensitive_parts)
        landed = {file.path for file in files if file.content_id in counts and file.etag and not is_erased(file.path)}
        is_sealed = any(file.sealed_at for file in files if file.path in telling)
        needing = needing_paths(self._project, source.name, has_sealed=is_sealed) if telling else None
        gone = set() if needing else {path for path in telling if not self._storage.stat(path)}
        found.files |= (landed | telling) - gone
        if gone:
            found.gone_paths[source.name] = gone
            found.rows["dwa.files"] += sum(file.path in gone for file in files)
        if needing:
            found.out_of_reach.append(
                f"Paths of {source.name} have sensitive values. They stay, as the group {needing} needs dwa_path."
            )
        elif telling - gone:
            found.out_of_reach.append(
                f"Paths of {source.name} have sensitive values. Delete those landed files, and erase these keys "
                "again to take the paths out of the ledger and dwa_path."
            )
        if published.has_sensitive_folders and landed - telling:
            found.out_of_reach.append(
                f"Folders of {source.name} that hold others' records too may be named for erased values, and stay."
            )

    def _out_of_reach(self, marts: MartErasure) -> Iterator[str]:
        """Yield a sentence for each place that may keep the values."""
        project, deployed = self._project, self._deployed
        for (source, key), reason in self._reach.kept.items():
            yield f"The field {key} stays in the Published rows of {source}, as {reason}."
        for holder in self._reach.spared():
            role = f" as {holder.relation.role}" if holder.relation and holder.relation.role else ""
            yield (
                f"Rows of {holder.entity.name} that refer to the key{role} keep their values. "
                "If those are about the erased person, set cascadeErasure: true on the relation."
            )
        for name, columns in self._reach.texts_kept().items():
            yield (
                f"Rows of {name} that refer to the key keep {', '.join(columns)}, as do their landed files. If any "
                "of that is about the erased person, classify its field as sensitive, and erase the key again."
            )
        for ref in sorted(ref for ref in deployed.paused if ref.kind in ("source", "group")):
            if ref.kind == "source" or ref.name in deployed.unusable_groups(project):
                yield f"The {ref} is paused. Its Published rows are searched once that has ended."
        for name, published in project.sources.items():
            is_read = any(
                name in (group.source.name, *(own.spec.source for own in group.lookups))
                for group in project.groups.values()
            )
            if not is_read and self._ledger.distinct(File, ["source"], source=published.source.name):
                yield f"No group reads the source {name}, so it was not searched. Map its key to erase it too."
        declared = {
            *(own.source.ref for own in project.sources.values()),
            *(mart.ref for mart in project.marts.values()),
        }
        declared |= {entity.ref for entity in project.entities.values()}
        for ref in sorted(deployed.shapes.keys() - declared):
            if ref.kind in ("source", "object", "mart") and deployed.shapes[ref].tables:
                fix = "Declare it and a group of it again" if ref.kind == "source" else "Run `dwa deploy --rebuild`"
                yield f"The {ref} is no longer in the project, but keeps its rows, which were not searched. {fix}."
        for mart, columns in marts.untraceable():
            yield (
                f"Past versions of the dimension {mart.name} do not say whose value is in {', '.join(columns)}. "
                "A value may stay there if someone else has had it too, or if the dimension calculated it."
            )
        for mart in project.marts.values():
            if names := [technical.column.name for technical in mart.technical if technical.mode == "Target"]:
                yield f"Whatever tasks wrote into {', '.join(names)} of the mart {mart.name} stays."
        if tasks := sorted(name for name, node in project.graph.nodes.items() if node.ref.kind == "task"):
            yield f"Tables that these tasks made, and whatever they sent elsewhere, stay: {', '.join(tasks)}."
        yield self._ledger.dialect.can.keeps_erased

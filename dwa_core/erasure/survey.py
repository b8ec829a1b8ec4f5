"""Looks for some keys in all that is stored, and says what an erasure of them cannot reach. It changes nothing."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from dwa_core.erasure.deployed import Deployed
from dwa_core.erasure.marts import MartErasure
from dwa_core.erasure.records import find_records, stored_contents, work_name
from dwa_core.erasure.sealed import SealedCopies
from dwa_core.erasure.tables import TableChange, changes_of, find_keys
from dwa_core.generate.searches import KeyListSql, Searches
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import File
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.erasing import KeyList, Reach
from dwa_core.project.resolve.published import Published


@dataclass
class Survey:
    known: set[int] = field(default_factory=set)
    """The tokens of the keys that any row has."""
    rows: Counter[str] = field(default_factory=Counter)
    """By table: how many rows have something to erase."""
    files: set[str] = field(default_factory=set)
    out_of_reach: list[str] = field(default_factory=list)


def survey(services: Services, ledger: Ledger, name: str, secret: str, tokens: Mapping[str, int]) -> Survey:
    """Look for an object's keys, which are given by their hashes under a secret, each with its token."""
    return _Surveyor(services, ledger, KeyList(name), secret, tokens).run()


class _Surveyor:
    def __init__(
        self, services: Services, ledger: Ledger, keys: KeyList, secret: str, tokens: Mapping[str, int]
    ) -> None:
        self._project, self._ledger, self._keys, self._tokens = services.project, ledger, keys, tokens
        self._sql, self._deployed, self._given = (
            ledger.dialect.macros("erasure"),
            Deployed(ledger),
            work_name(ledger.dialect, "given"),
        )
        self._reach = Reach(self._project, [keys], self._deployed.unusable_groups(self._project))
        self._searches = Searches(
            ledger.dialect, self._reach, {keys: KeyListSql(self._given, [ledger.dialect.literal(secret)])}
        )
        self._found = Survey()

    def run(self) -> Survey:
        ledger, found = self._ledger, self._found
        given = ledger.dialect.d.work_table(self._given, self._sql.given(self._tokens.items()))
        ledger.session.query(self._sql.count_rows(self._given), [given])
        for name in dict.fromkeys(each.source for each in self._reach.rules):
            if (published := self._project.sources[name]).source.ref not in self._deployed.paused:
                self._in_source(published)
        marts = MartErasure(ledger, self._searches, self._deployed, list(self._project.marts.values()))
        copies = SealedCopies(ledger, self._reach, self._deployed)
        changes = [copies.added_to(e) for holder in self._reach.holders for e in changes_of(self._deployed, holder)]
        changes = [each for each in changes if each.has_effect or each.holder.clears == "all"] + list(marts.changes())
        present = find_keys(ledger, self._searches, changes)
        for change in (each for each in changes if each.found in present):
            count = self._count(change.found)
            if change.has_effect and change.tables[0].schema != "dwa":
                found.rows[self._name_of(change)] += count
        found.out_of_reach += [
            f"The sealed versions of {each.target.entity.name} copy an erased field in {each.column.name}, and have "
            "no reference to the key. Only texts and dates that no one else had are erased there."
            for each in {(e.target.entity.name, e.column.name): e for e in copies.without_key()}.values()
        ]
        found.out_of_reach += self._out_of_reach(marts)
        return found

    def _name_of(self, change: TableChange) -> str:
        """Return the name of the table or view that shows a change's rows. Those of a satellite are versions."""
        table, shape = change.tables[0], self._deployed.shapes.get(change.holder.entity.ref)
        history = shape.table("history") if shape and change.satellite and table.role == ("core",) else None
        return (history or table).full_name

    def _count(self, table: str) -> int:
        rows = self._ledger.session.query(self._sql.count_by_token(table))
        self._found.known |= {row["token"] for row in rows}
        return sum(int(row["row_count"]) for row in rows)

    def _in_source(self, published: Published) -> None:
        ledger, name = self._ledger, published.source.name
        files, rules = ledger.read(File, source=name), [each for each in self._reach.rules if each.source == name]
        records = find_records(ledger, self._searches, rules, stored_contents(ledger, published.records), files)
        found = [each for each in records.found if self._count(each.table) and each.rule.changed]
        if found:
            seen = work_name(ledger.dialect, "seen")
            stage = ledger.dialect.d.work_table(seen, self._sql.with_shared(name, [each.table for each in found]))
            (count,) = ledger.session.query(self._sql.count_rows(seen), [stage])
            contents = {row["content_id"] for row in ledger.session.query(self._sql.contents_in(seen))}
            self._found.rows[f"published.{published.records.table}"] += count["row_count"]
            self._found.files |= {each.path for each in files if each.content_id in contents and each.etag}
            if published.has_sensitive_folders:
                self._found.out_of_reach.append(
                    f"The names of the folders of {name} may have erased values, which stay in the ledger and dwa_path."
                )
            if published.source.table or published.source.extract:
                self._found.out_of_reach.append(f"The table that the source {name} reads has these records too.")
        if any(each.sealed_at for each in files) and any(each.changed for each in rules):
            self._found.out_of_reach.append(
                f"Most rows of the sealed files of {name} are dropped, so any of those files may have these keys too."
            )
        for paths, what in (
            (
                {each.path for each in files if each.content_id in records.unsearched},
                "has rows whose key cannot be calculated",
            ),
            ({each.path for each in files if each.problem}, "could not be read"),
        ):
            self._found.out_of_reach += [f"{path} {what}, so it may have these keys too." for path in sorted(paths)]

    def _out_of_reach(self, marts: MartErasure) -> Iterator[str]:
        project, deployed = self._project, self._deployed
        for (source, key), reason in self._reach.kept.items():
            yield f"The field {key} stays in the Published rows of {source}, as {reason}."
        for holder in self._reach.spared():
            role = f" as {holder.relation.role}" if holder.relation and holder.relation.role else ""
            yield (
                f"Rows of {holder.entity.name} that refer to the key{role} keep their values. "
                "If those are about the erased person, set cascadeErasure: true on the relation."
            )
        for ref in sorted(each for each in deployed.paused if each.kind in ("source", "group")):
            if ref.kind == "source" or ref.name in deployed.unusable_groups(project):
                yield f"The {ref} is paused. Its Published rows are searched once that has ended."
        for name, published in project.sources.items():
            is_read = any(
                name in (each.source.name, *(own.spec.source for own in each.lookups))
                for each in project.groups.values()
            )
            if not is_read and self._ledger.distinct(File, ["source"], source=published.source.name):
                yield f"No group reads the source {name}, so it was not searched. Map its key to erase it too."
        declared = {
            *(each.source.ref for each in project.sources.values()),
            *(each.ref for each in project.marts.values()),
        }
        declared |= {each.ref for each in project.entities.values()}
        for ref in sorted(deployed.shapes.keys() - declared):
            if ref.kind in ("source", "object", "mart") and deployed.shapes[ref].tables:
                fix = "Declare it and a group of it again" if ref.kind == "source" else "Run `dwa deploy --rebuild`"
                yield f"The {ref} is no longer in the project, but keeps its rows, which were not searched. {fix}."
        for mart in marts.without_key(self._keys):
            yield (
                f"The dimension {mart.name} has no column with the key. A member that its query gave earlier, "
                "but no longer does, loses only the texts and dates that no one else had."
            )
        for mart in project.marts.values():
            if names := [each.column.name for each in mart.technical if each.mode == "Target"]:
                yield f"Whatever tasks wrote into {', '.join(names)} of the mart {mart.name} stays."
        if tasks := sorted(name for name, node in project.graph.nodes.items() if node.ref.kind == "task"):
            yield f"Tables that these tasks made, and whatever they sent elsewhere, stay: {', '.join(tasks)}."
        yield self._ledger.dialect.can.keeps_erased

"""Tells which of the contents that a source has read a change affects, and which can be read again."""

import json
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from dwa_core.deploy.comparison import Comparison
from dwa_core.ledger.facts import Difference
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.needs import Need
from dwa_core.ledger.records import Applied, File
from dwa_core.project.spec.refs import Ref
from dwa_core.publish.delta import DeltaFolders
from dwa_core.publish.stored_rows import incomplete_files


class SourceContents:
    """Tells which of the files that sources have read are no longer what Published has of them."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._stored: dict[tuple[str, str], bool] = {}
        self._incomplete: dict[Ref, set[int]] = {}

    def files(self, ref: Ref) -> list[File]:
        """Return a source's files, which are read from the ledger once."""
        if ref not in self._comparison.files:
            self._comparison.files.update(self._comparison.files_of([ref]))
        return self._comparison.files[ref]

    def affected(self, ref: Ref, least: Need = Need.METADATA) -> set[int]:
        """Return the contents that a change of at least this need could have read otherwise."""
        changes = [
            difference
            for difference in self._comparison.differences.get(ref, ())
            if difference.files and difference.need >= least
        ]
        bad = self._bad_values(ref) if any(difference.files == "faulty" for difference in changes) else set()
        # A sealed file is never read again, so it matters only where its rows can no longer be used.
        files = (
            file for file in self.files(ref) if not file.sealed_at or (least >= Need.REREAD and not file.is_discarded)
        )
        return {
            file.content_id for file in files if any(self._affects(difference, file, bad) for difference in changes)
        }

    def incomplete(self, ref: Ref) -> set[int]:
        """Return the contents in use that lack rows in Published."""
        comparison = self._comparison
        if ref not in self._incomplete:
            ledger = Ledger(comparison.existing.session, comparison.dialect)
            files = incomplete_files(ledger, comparison.as_stored(ref), self.in_use(ref))
            self._incomplete[ref] = {file.content_id for file in files}
        return self._incomplete[ref]

    def in_use(self, ref: Ref) -> list[File]:
        """List one file for each content that is accepted, or that a group has fallen back on."""
        comparison = self._comparison
        groups = [
            comparison.renames.former(own).name
            for own, shape in comparison.deployed.items()
            if own.kind == "group" and shape.needs[0] == ref
        ]
        has_earlier = comparison.ledger and any(file.status == "replaced" for file in self.files(ref))
        applied = comparison.ledger.read(Applied, mapping_group=groups) if comparison.ledger and has_earlier else []
        loaded = {content.id for own in applied if own.holds for content in own.loaded}
        return list(
            {
                file.content_id: file
                for file in self.files(ref)
                if file.status == "accepted" or (file.status == "replaced" and file.content_id in loaded)
                if not file.is_discarded
            }.values()
        )

    def is_stored(self, file: File) -> bool:
        """Return whether a file's bytes are still in storage. One that was touched or put back has a new ETag."""
        if file.sealed_at:
            return False
        if (key := (file.path, file.digest)) not in self._stored:
            files, digest = self._comparison.services.files, sha256()
            stored = files.stat(file.path) if file.etag else None
            for piece in files.read(stored) if stored and stored.etag not in file.etag else ():
                digest.update(piece)
            is_same = stored is not None and (stored.etag in file.etag or digest.hexdigest() == file.digest)
            self._stored[key] = is_same and not self._is_vacuumed(file)
        return self._stored[key]

    def _is_vacuumed(self, file: File) -> bool:
        """Return whether a file is a commit of a Delta table whose data files are gone."""
        services, ref = self._comparison.services, Ref("source", file.source).renamed(self._comparison.renames.names)
        published = services.project.sources.get(ref.name)
        if not (published and published.source.is_delta and published.source.pattern_of(file.path)):
            return False
        with TemporaryDirectory() as scratch:
            return DeltaFolders(services.files, published.source, Path(scratch)).is_vacuumed(file.path)

    def _affects(self, change: Difference, file: File, bad: set[tuple[int, str]]) -> bool:
        column = change.fact.column
        if change.files in ("all", "unreadable") or file.problem:
            return change.files == "all" or bool(file.problem)
        if not column:
            return any(number == file.content_id for number, _ in bad)
        key = self._comparison.renames.former_key(column)
        return (
            (file.content_id, key) in bad
            if change.files == "faulty"
            else key not in json.loads(file.fields_found or "[]")
        )

    def _bad_values(self, ref: Ref) -> set[tuple[int, str]]:
        ledger, name = self._comparison.ledger, self._comparison.renames.former(ref).name
        rows = ledger.session.query(ledger.macros.contents_with_bad_values(name)) if ledger else []
        return {(row["content_id"], row["field"]) for row in rows}

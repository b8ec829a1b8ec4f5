"""Reads each new file of a source as a version of its path, unless those bytes have been read already."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from dwa_core.errors import TransientError
from dwa_core.hosting.disk import room
from dwa_core.hosting.interfaces import FileChangedError, FileDeniedError, StoredFile
from dwa_core.intake.reader import Content, Reader, is_streamed
from dwa_core.intake.records import UnreadableError
from dwa_core.intake.streams import Pieces
from dwa_core.ledger.records import File
from dwa_core.ledger.services import Services
from dwa_core.ledger.source_facts import reading_stamp
from dwa_core.project.resolve.published import Published
from dwa_core.project.spec.source import Source
from dwa_core.publish.copies import copy_in, drop_copies, fetch, pieces_of
from dwa_core.publish.deliveries import dated
from dwa_core.publish.delta import DeltaFolders
from dwa_core.publish.discovery import ListedFile
from dwa_core.publish.former_names import as_first_read, names_read_by
from dwa_core.publish.growth import completes
from dwa_core.publish.late import as_sealed
from dwa_core.publish.progress import ReadingProgress
from dwa_core.publish.ranking import Ranking
from dwa_core.publish.read_ahead import Unread, reading_ahead
from dwa_core.publish.sharing import Sharing
from dwa_core.publish.undeclared import listed_columns
from dwa_core.warehouse.interfaces import Publication

LARGE_FILE_BYTES = 64 * 2**20
_CONTENT = (
    *("contract", "content_id", "rows_read", "rows_rejected"),
    *("first_rejection", "fields_found", "ignored_columns", "problem", "is_discarded"),
    *("lines_skipped", "fields_cut", "read_as", "origins", "base_id"),
)


class Versions:
    """This reads the files of one commit. Their rows wait in `publications`, and `changed` has rewritten ones."""

    def __init__(
        self,
        services: Services,
        published: Published,
        sharing: Sharing,
        reader: Reader,
        horizon: datetime | None,
        *,
        may_leave: bool,
    ) -> None:
        """Prepare to read. With `may_leave`, a large file stays in storage for the warehouse to copy."""
        self._services, self._published, self._sharing = services, published, sharing
        self._source, self._contract = published.source, reading_stamp(published.source)
        self._reader, self._scratch, self._horizon, self._may_leave = reader, reader.scratch, horizon, may_leave
        self._delta = DeltaFolders(services.files, self._source, reader.scratch)
        self.publications: list[Publication] = []
        self.changed: list[str] = []

    def add_all(
        self, files: list[tuple[ListedFile, File]], ranking: Ranking, objection: str | None, progress: ReadingProgress
    ) -> list[File]:
        """Add each file that is not known to its path's history, and return those versions."""
        # How a file is read depends on the earlier versions of its path, so only a path's first one is read ahead.
        unread = [
            Unread(listed.file, self._copy_of(file), partial(self._may_lack, file, None))
            for listed, file in files
            if not (ranking.histories.get(file.path) or objection or self._source.is_delta or self._is_sealed(file))
        ]
        arrived = []
        with reading_ahead(self._services.files, self._source, unread, self._reader) as read_ahead:
            for listed, file in files:
                with progress.reading(listed, self._reader) as read:
                    history = ranking.histories.setdefault(file.path, [])
                    if (ahead := read_ahead(self._copy_of(file))) and not history:
                        history.append(
                            self._with_content(self._source, replace(file, digest=ahead.digest), ahead.content)
                        )
                        read += history
                    elif not ranking.is_known(listed, self._contract):
                        read += self._add(listed.file, file, history, objection)
                arrived += read
        return arrived

    def _copy_of(self, file: File) -> Path:
        return copy_in(self._scratch, file.file_id)

    def _is_sealed(self, file: File) -> bool:
        return bool(self._horizon and file.delivery_time < self._horizon)

    def _add(self, stored: StoredFile, file: File, history: list[File], objection: str | None) -> list[File]:
        """Add a version to its path's history, and read it unless those bytes have been read already."""
        if self._is_sealed(file):
            return self._add_copied(stored, file, history)
        # A newer marker shows again the files that it finds unchanged.
        unchanged = (
            version
            for version in reversed(history)
            if version.etag.startswith(f"{stored.etag} ")
            and version.contract == self._contract
            and not version.sealed_at
        )
        if file.marker and (same := next(unchanged, None)):
            history.append(
                replace(file, digest=same.digest, **{name: getattr(same, name) for name in (*_CONTENT, "decision")})
            )
            return history[-1:]
        if objection := objection or self._delta.objection(file.path):
            history.append(replace(file, problem=objection))
            return history[-1:]
        if direct := self._left_in_storage(stored, file):
            history.append(direct)
            return [direct]
        return self._add_copied(stored, file, history)

    def _add_copied(self, stored: StoredFile, file: File, history: list[File]) -> list[File]:
        copy = self._copy_of(file)
        try:
            return self._add_bytes(stored, file, history, copy)
        except FileChangedError:
            self.changed.append(stored.path)
            return []
        except FileDeniedError as error:
            history.append(replace(file, problem=str(error)))
            return history[-1:]
        finally:
            rows = self.publications[-1:]
            drop_copies(copy, {path for own in rows for path in (*own.rows.values(), own.invalid_values, own.shared)})

    def _add_bytes(self, stored: StoredFile, file: File, history: list[File], copy: Path) -> list[File]:
        in_storage = partial(self._services.files.read, stored)
        has_copy = not is_streamed(self._source, file.path, stored.size, room(self._scratch))
        file = replace(file, digest=fetch(self._services.files, stored, copy, keeps_bytes=has_copy))
        if sealed := as_sealed(self._source, file, history, self._horizon):
            history.append(sealed)
            return [sealed]
        if file.marker and history and history[-1].digest == file.digest:
            file = replace(file, decision=history[-1].decision)
        is_undated = not file.marker and file.delivery_time == file.modified_at
        if (
            history
            and is_undated
            and not history[-1].sealed_at
            and completes(pieces_of(copy) if has_copy else in_storage(), stored.size, history[-1])
        ):
            # It takes the place of the half-written content, as a correction does.
            file = dated(self._source, replace(file, modified_at=history[-1].modified_at))[0]
        # A sealed content has lost rows, so the same bytes are read anew.
        twins = {
            version.file_id: version for version in history if version.digest == file.digest and not version.sealed_at
        }
        twin = next(iter(twins.values()), None)
        pieces = None if has_copy else in_storage
        read = twin if twin and twin.contract == self._contract else self._read(file, copy, twin, pieces)
        content = {name: getattr(read, name) for name in _CONTENT}
        # Under a new contract, every version with these bytes takes the new reading.
        history[:] = [
            *(replace(version, **content) if version.file_id in twins else version for version in history),
            replace(file, **content),
        ]
        return history[-1:]

    def _left_in_storage(self, stored: StoredFile, file: File) -> File | None:
        """Return a large Parquet file unread, if it needs no conversion and the warehouse can copy it itself.

        Its bytes are not compared with earlier ones. So it must be dated, where a repeat is only a correction.
        """
        files, is_dated = self._services.files, file.delivery_time != file.modified_at
        if not (self._may_leave and is_dated and stored.size >= LARGE_FILE_BYTES):
            return None

        def tail(length: int) -> bytes:
            return b"".join(files.read(stored, stored.size - length))

        with suppress(FileChangedError, FileDeniedError):
            if content := self._reader.inspect(self._source, file.path, stored.size, tail):

                def verify() -> None:
                    if files.stat(stored.path) != stored:
                        raise TransientError(f"{stored.path} changed while the warehouse was copying it.")

                self.publications.append(Publication(self._published, file.content_id, file.path, {}, None, verify))
                found = json.dumps(content.fields_found, ensure_ascii=False)
                return replace(file, digest=stored.etag, rows_read=content.rows_read, fields_found=found)
        return None

    def _read(self, file: File, copy: Path, earlier_reading: File | None, pieces: Pieces | None) -> File:
        if self._source.is_delta and self._delta.is_vacuumed(file.path):
            # Rows that were read stay, as those of any file that is gone.
            return replace(earlier_reading or replace(file, is_discarded=True), contract=self._contract)
        source = as_first_read(self._source, earlier_reading)
        try:
            copy = self._delta.rows_of(file.path, copy) if self._source.is_delta else copy
            may_lack, prove = self._may_lack(file, earlier_reading), partial(self._sharing.prove, file)
            content = self._reader.read(source, file.path, copy, may_lack, pieces, prove)
        except UnreadableError as error:
            known = {name: getattr(earlier_reading or file, name) for name in ("fields_found", "read_as")}
            return replace(file, problem=str(error), **known if known["read_as"] else {})
        return self._with_content(source, file, content)

    def _with_content(self, source: Source, file: File, content: Content) -> File:
        """Add a file's rows to the publications, and return the file with their counts."""
        file = replace(
            file,
            rows_read=content.rows_read,
            rows_rejected=content.rows_rejected,
            first_rejection=content.first_rejection,
            fields_found=json.dumps(content.fields_found, ensure_ascii=False),
            ignored_columns=listed_columns(source, content.ignored_columns),
            read_as=names_read_by(source, content.fields_found),
            lines_skipped=content.lines_skipped,
            fields_cut=json.dumps(content.fields_cut, ensure_ascii=False) if content.fields_cut else None,
        )
        rows = Publication(self._published, file.content_id, file.path, content.rows, content.invalid_values)
        file, rows = self._sharing.compressed(file, rows, content.index)
        self.publications.append(rows)
        return file

    def _may_lack(self, file: File, earlier_reading: File | None) -> set[str]:
        """Return the fields that a file may lack: optional ones, later ones, and any declared since it was read."""
        day = file.delivery_time.replace(tzinfo=UTC).astimezone(ZoneInfo(self._source.time_zone)).date()
        found = json.loads(earlier_reading.fields_found) if earlier_reading and earlier_reading.fields_found else None
        return {
            field.key
            for field in self._source.fields
            if field.optional or (field.since and day < field.since) or (found and field.key not in found)
        }

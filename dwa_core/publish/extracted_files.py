"""Names extracted files. The name is the only record of a cursor, which thus cannot move without its rows."""

import re
from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256

from dwa_core.frozen import frozen
from dwa_core.ledger.records import File
from dwa_core.project.spec.source import Source

_TIME = r"\d{8}T\d{6}"
_NAME = re.compile(rf"(?:full|changes)_({_TIME})(?:_from_([-\dT]+))?(?:_to_([-\dT]+))?_(\w{{8}})-(\w{{16}})\.parquet")


@frozen
class Extraction:
    time: datetime
    after: int | datetime | None
    """The position that it went on from. None if it has all rows."""
    end: int | datetime | None
    basis: str
    """A digest of what was asked for."""
    digest: str
    """A digest of the rows that the next extraction finds if nothing changes."""

    @classmethod
    def named(cls, path: str) -> "Extraction | None":
        if not (match := _NAME.fullmatch(path.rpartition("/")[2])):
            return None
        try:
            return cls(datetime.fromisoformat(match[1]), _position(match[2]), _position(match[3]), match[4], match[5])
        except ValueError:
            return None

    def path(self, source: Source) -> str:
        kind = "changes" if source.has_cursor else "full"
        places = (("from", self.after), ("to", self.end))
        span = "".join(f"_{word}_{_spelled(place)}" for word, place in places if place is not None)
        return f"{source.extract_folders[0]}/{kind}_{_spelled(self.time)}{span}_{self.basis}-{self.digest}.parquet"


def basis_of(source: Source, found: Iterable[str]) -> str:
    """Return a digest of what a source asks for, with those of its fields that the database has.

    When that changes, rows that it has passed may be wanted anew.
    """
    assert source.extract
    extract, fields = source.extract, sorted(found)
    return sha256(repr((extract.table, extract.query, extract.cursor, fields)).encode()).hexdigest()[:8]


def extractions(files: Iterable[File]) -> list[tuple[Extraction, File]]:
    """List the files that extractions have landed, oldest first."""
    found = [(own, file) for file in files if file.status != "repeat" and (own := Extraction.named(file.path))]
    return sorted(found, key=lambda pair: (pair[0].time, pair[1].file_id))


def last_in_unbroken_line(landed: Iterable[tuple[Extraction, File]], basis: str) -> Extraction | None:
    """Return the extraction to go on from. One that is held or retracted leaves a gap, which the next one fills."""
    last, reached = None, set[int | datetime | None]([None])
    for extraction, file in landed:
        if file.status not in ("accepted", "expired"):
            continue
        if extraction.basis != basis:
            last, reached = None, {None}
        elif extraction.after in reached:
            last = extraction
            reached.add(extraction.end)
    return last


def _spelled(position: int | datetime) -> str:
    return (
        re.sub("[-:]", "", position.isoformat(timespec="seconds")) if isinstance(position, datetime) else str(position)
    )


def _position(text: str | None) -> int | datetime | None:
    return None if text is None else datetime.fromisoformat(text) if "T" in text else int(text)

"""Compares storage with the ledger, to find the files that have not been taken in."""

import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import chain, filterfalse, groupby
from operator import itemgetter
from typing import NamedTuple

from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import CALLS_AT_ONCE, Files, Inventory, StoredFile
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.source_facts import reading_stamp
from dwa_core.project.spec.paths import is_data
from dwa_core.project.spec.source import Source

# Up to this many, asking the ledger for the paths by name costs less than reading all of it.
PATHS_TO_NAME = 100
_UNMATCHED_TO_EXPLAIN = 20


class ListedFile(NamedTuple):
    """This is a file as its source sees it. One under a marker counts from that, and anew with each one."""

    file: StoredFile
    marker: StoredFile | None = None
    waiting: tuple[str, ...] = ()
    """The other files of its delivery that wait for a marker."""
    not_before: datetime = datetime.min
    """The earliest time of a Delta table's commit, which is just after the one before it."""

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def etag(self) -> str:
        """Return a text that differs whenever what the file adds to its delivery may."""
        if not self.marker:
            return self.file.etag
        waiting = [str(len(self.waiting))] if self.waiting else []
        return " ".join([self.file.etag, *waiting, self.marker.etag])

    @property
    def modified_at(self) -> datetime:
        return max((self.marker or self.file).modified_at, self.not_before)


@frozen
class Stray:
    """A stray is a file that is in no delivery."""

    path: str
    reason: str | None


class Listing:
    """A listing is the stored files, sorted so that each source looks only at those under its prefixes."""

    def __init__(self, files: Iterable[StoredFile] | Inventory) -> None:
        self._etags, self._describe = files if isinstance(files, Inventory) else Inventory.of(files)
        self._paths = sorted(self._etags)
        self._matches: dict[str, list[str]] = {}
        self._waits: dict[str, dict[object, tuple[str, ...]]] = {}
        self._commits: dict[str, ListedFile] = {}

    def has_same_files(self, other: "Listing") -> bool:
        return self._etags == other._etags

    @classmethod
    def of(cls, files: Files, source: Source, paths: Sequence[str] = ()) -> "Listing":
        if paths and not source.is_listed_whole:
            with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
                return cls(filter(None, pool.map(files.stat, filter(source.pattern_of, paths))))
        return cls.under(files, [source])

    @classmethod
    def under(cls, files: Files, sources: Iterable[Source]) -> "Listing":
        """List each of the sources' prefixes, but none that lies within another."""
        widest: list[str] = []
        for prefix in sorted({prefix for source in sources for prefix in source.prefixes}):
            if not widest or not prefix.startswith(widest[-1]):
                widest.append(prefix)
        return cls(file for prefix in widest for file in files.list(prefix))

    def of_source(self, source: Source) -> Iterator[ListedFile]:
        return (listed for path in self._matching(source) if (listed := self._listed(source, path)))

    def new_files(self, sources: Sequence[Source], ledger: Ledger | None) -> dict[str, list[ListedFile]]:
        """Return each source's files that the ledger did not last see with these bytes and these settings."""
        conditions: dict[str, list[str]] = {"source": [source.name for source in sources]}
        if len(self._paths) <= PATHS_TO_NAME:
            conditions["path"] = self._paths
        batches = ledger.session.stream(ledger.macros.file_versions(**conditions))[1] if ledger else ()
        # By source and path, the settings and the ETag that it was last read with.
        seen: dict[str, dict[str, str | None]] = {source.name: {} for source in sources}
        for name, rows in groupby(chain.from_iterable(batches), itemgetter(0)):
            seen[name] |= {path: version for _, path, version in rows}
        found, etags = {}, self._etags
        for source in sources:
            last, contract = seen[source.name].get, reading_stamp(source)
            # Nearly all are settled, and those are told by the file alone.
            paths = [path for path in self._matching(source) if last(path) != contract + etags[path]]
            listed_files = filter(None, (self._listed(source, path) for path in paths))
            found[source.name] = [listed for listed in listed_files if last(listed.path) != contract + listed.etag]
        return {name: files for name, files in found.items() if files}

    def strays(self, sources: Sequence[Source]) -> list[Stray]:
        matched = set[str]().union(*map(self._matching, sources))
        waiting = [
            Stray(path, f"it waits for a newer {source.complete_when} in its folder")
            for source in sources
            for path in (self._matching(source) if source.complete_when else ())
            if self._is_waiting(source, path)
        ]
        matched |= {
            path
            for source in sources
            if source.complete_when
            for path in self._candidates(source)
            if source.is_marker(path)
        }
        tables = tuple(f"{source.path}/" for source in sources if source.is_delta)
        unmatched = [
            path
            for path in filterfalse(matched.__contains__, self._paths)
            if is_data(path) and not path.startswith(tables)
        ]
        patterns = tuple((pattern.text, source.name) for source in sources for pattern in source.patterns)
        explained = [Stray(path, _no_match(path, patterns)) for path in unmatched[:_UNMATCHED_TO_EXPLAIN]]
        return [*explained, *(Stray(path, None) for path in unmatched[_UNMATCHED_TO_EXPLAIN:]), *waiting]

    def _file(self, path: str) -> StoredFile:
        return self._describe(path, self._etags[path])

    def _matching(self, source: Source) -> list[str]:
        if source.name not in self._matches:
            found = [pattern.among_prefixed(self._starting_with(pattern.prefix)) for pattern in source.patterns]
            self._matches[source.name] = found[0] if len(found) == 1 else sorted(set().union(*found))
        return self._matches[source.name]

    def _listed(self, source: Source, path: str) -> ListedFile | None:
        if source.is_delta:
            return self._commit(source, path)
        if not source.complete_when:
            return ListedFile(self._file(path))
        if self._is_waiting(source, path):
            return None
        return ListedFile(
            self._file(path), self._marker(source, path), self._waiting(source).get(self._delivery(source, path), ())
        )

    def _commit(self, source: Source, path: str) -> ListedFile:
        """Return a Delta commit, dated after the one before it even where a copy has given their files one time."""
        if path not in self._commits:
            time = datetime.min
            for commit in self._matching(source):
                self._commits[commit] = ListedFile(self._file(commit), not_before=time)
                time = self._commits[commit].modified_at + timedelta(milliseconds=1)
        return self._commits[path]

    def _marker(self, source: Source, path: str) -> StoredFile | None:
        folder = path
        while folder:
            folder = folder.rpartition("/")[0]
            if (marker := f"{folder}/{source.complete_when}".lstrip("/")) in self._etags:
                return self._file(marker)
        return None

    def _is_waiting(self, source: Source, path: str) -> bool:
        marker = self._marker(source, path)
        return not marker or self._file(path).modified_at > marker.modified_at

    def _waiting(self, source: Source) -> dict[object, tuple[str, ...]]:
        """Return the files that wait for a marker, by the delivery that they belong to."""
        if source.name not in self._waits:
            found: dict[object, list[str]] = {}
            for path in (candidate for candidate in self._matching(source) if self._is_waiting(source, candidate)):
                found.setdefault(self._delivery(source, path), []).append(path)
            self._waits[source.name] = {delivery: tuple(paths) for delivery, paths in found.items()}
        return self._waits[source.name]

    def _delivery(self, source: Source, path: str) -> object:
        """Return what the files of one delivery have in common: the date in their paths, or else their marker."""
        pattern = source.pattern_of(path)
        with suppress(ValueError, OverflowError):
            if pattern and (time := pattern.time_in(path, UTC)):
                return pattern, time
        return self._marker(source, path)

    def _candidates(self, source: Source) -> list[str]:
        return sorted({path for prefix in source.prefixes for path in self._starting_with(prefix)})

    def _starting_with(self, prefix: str) -> list[str]:
        return self._paths[bisect_left(self._paths, prefix) : bisect_left(self._paths, prefix + chr(sys.maxunicode))]


@lru_cache(maxsize=2 * _UNMATCHED_TO_EXPLAIN)
def _no_match(path: str, patterns: tuple[tuple[str, str], ...]) -> str:
    """Name the nearest pattern and its source. Comparing with all of them is slow, and an open page asks again."""
    if not patterns:
        return "there is no source yet; `dwa infer` drafts one"
    pattern, name = max(patterns, key=lambda named: SequenceMatcher(None, named[0].lower(), path.lower()).ratio())
    return f'no path matches it; the nearest is "{pattern}" of the source {name}'

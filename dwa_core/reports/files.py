"""Lists the files that have been seen, each with what its groups have made of it."""

from collections.abc import Sequence
from dataclasses import field, replace

from dwa_core.frozen import frozen
from dwa_core.ledger.contents import Hold
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Applied, File, RejectedRow, Slot
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.project import Project
from dwa_core.publish.deliveries import same_contents
from dwa_core.publish.remedies import Remedies, remedies_of
from dwa_core.reports.masked_paths import unmasked_path
from dwa_core.reports.overview import deployed_ledger

MOST_REJECTED_ROWS = 200


@frozen
class GroupHold:
    group: str
    reason: str


@frozen
class SeenFile(File):
    """This is a row of `dwa.files`, whose `rows_rejected` also counts the rows that its groups rejected."""

    holds: list[GroupHold] = field(kw_only=True)
    """The groups that cannot load it, though it is accepted."""
    loaded_by: list[str] = field(kw_only=True)
    """The groups that have its rows. Those of a replaced file are still loaded while its correction is held."""
    remedies: Remedies | None = field(kw_only=True)


def seen_files(services: Services, source: str | None, limit: int, offset: int) -> list[SeenFile]:
    """List a page of files, the newest first."""
    conditions = {"source": source} if source else {}
    with deployed_ledger(services) as ledger:
        files = (
            ledger.page(File, "arrived_at DESC, source, file_id DESC", limit, offset, **conditions) if ledger else []
        )
        return _described(services.project, ledger, files) if ledger and files else []


def rejected_rows(services: Services, path: str, source: str | None, content: int | None) -> list[RejectedRow]:
    """List the first rejected values of one content of a path: by default, its newest."""
    given = {name: value for name, value in (("source", source), ("content_id", content)) if value is not None}
    with deployed_ledger(services) as ledger:
        path = unmasked_path(services.project, ledger, path, source, content) if ledger else path
        if not ledger or not (found := ledger.page(File, "arrived_at DESC, file_id DESC", 1, 0, path=path, **given)):
            return []
        own = {"source": found[0].source, "content_id": found[0].content_id}
        return ledger.page(RejectedRow, "row_number, field", MOST_REJECTED_ROWS, 0, **own)


def _described(project: Project, ledger: Ledger, files: Sequence[File]) -> list[SeenFile]:
    sources, paused = sorted({file.source for file in files}), ledger.paused()
    groups = {group.name: name for name in sources for group in project.groups_of(name)}
    applied: dict[tuple[str, Slot], list[Applied]] = {}
    times = sorted({file.delivery_time for file in files})
    for record in ledger.read(Applied, mapping_group=list(groups), delivery_time=times) if groups else ():
        applied.setdefault((groups[record.mapping_group], record.slot), []).append(record)
    counting = ledger.dialect.macros("console").rejected_counts(sources, sorted({file.content_id for file in files}))
    rejected = {(row["source"], row["content_id"]): row["row_count"] for row in ledger.session.query(counting)}
    repeats = _retracted_repeats(ledger, files)

    def described(file: File) -> SeenFile:
        own = applied.get((file.source, file.slot), []) if file.status in ("accepted", "replaced") else []
        own = sorted(own, key=lambda record: record.mapping_group)
        holds: list[tuple[str, Hold]] = [
            (record.mapping_group, hold) for record in own for hold in record.held if hold.content_id == file.content_id
        ]
        loaded_by = [
            record.mapping_group for record in own if any(content.id == file.content_id for content in record.loaded)
        ]
        remedies = None
        if (published := project.sources.get(file.source)) and (file.source, file.file_id) not in repeats:
            in_effect = replace(file, status="accepted") if loaded_by else file
            remedies = remedies_of(published.source, in_effect, holds, is_paused=published.source.ref in paused)
        count = max(file.rows_rejected, rejected.get((file.source, file.content_id), 0))
        return SeenFile(
            **vars(replace(file, rows_rejected=count)),
            holds=[GroupHold(group, hold.reason) for group, hold in holds],
            loaded_by=loaded_by,
            remedies=remedies,
        )

    return list(map(described, files))


def _retracted_repeats(ledger: Ledger, files: Sequence[File]) -> set[tuple[str, int]]:
    """Find the retracted files that only repeat the one before them, as a decision is made on that one."""
    paths = sorted({file.path for file in files if file.status == "retracted"})
    versions = ledger.read(File, path=paths) if paths else []
    versions.sort(key=lambda file: (file.source, file.path, file.modified_at, file.file_id))
    runs = same_contents(versions)
    return {(repeat.source, repeat.file_id) for run in runs for repeat in run[1:] if repeat.source == run[0].source}

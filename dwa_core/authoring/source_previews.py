"""Shows what intake makes of a sample file, under a source that need not be saved."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from dwa_core.authoring.profiling import SampleError, SampleProfiler
from dwa_core.authoring.samples import LandedFiles, Sample, Upload, landing_obstacle, path_for, uploaded
from dwa_core.authoring.values import as_read
from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import Files
from dwa_core.intake.reader import Content, Reader
from dwa_core.local_sql import parquet, quoted
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Level, Published, resolve_sources
from dwa_core.project.spec.documents import declare
from dwa_core.project.spec.problems import Declared, Place, Problem, Problems
from dwa_core.project.spec.source import MASK, Source
from dwa_core.project.spec.technical_columns import REJECTED_FIELDS
from dwa_core.publish.deliveries import too_many_rejected
from dwa_core.publish.remedies import Mend, mend_for

PREVIEW_ROWS = 20
_MOST_PATHS, _LONGEST_VALUE = 50, 200


@frozen
class SampleRows:
    """Holds the first rows of the records, or of one list."""

    label: str
    fields: list[str]
    rows: list[list[str | None]]
    """Each row starts with the keys of the fields that it is rejected for, or with None."""


@dataclass
class SourcePreview:
    """Describes what a source makes of a sample, for the sources page."""

    problems: list[Problem] = field(default_factory=list)
    """These are problems of the declaration. If there are any, no file is read."""
    paths: list[str] = field(default_factory=list)
    """These are the newest landed files that the source matches."""
    path_count: int = 0
    path: str | None = None
    """This is the path of the sample that was read."""
    is_cut: bool = False
    obstacle: str | None = None
    """This says why an upload cannot be loaded from here."""
    delivery_time: datetime | None = None
    """This is the time in the sample's path, if it has one."""
    held: str | None = None
    """This says why a file like this would be held."""
    mend: Mend | None = None
    rows_read: int = 0
    rows_rejected: int = 0
    ignored_columns: tuple[str, ...] = ()
    tables: list[SampleRows] = field(default_factory=list)
    invalid_values: list[dict[str, Any]] = field(default_factory=list)


def preview_source(
    project: Project, files: Files, values: dict[str, Any], saved_as: str | None, sample: Upload | str | None
) -> SourcePreview:
    """Read an upload, a landed path, or else the newest file that the source matches."""
    problems = Problems()
    published = _resolved(project, values, problems)
    if not published or problems.found:
        return SourcePreview(sorted(set(problems.found)))
    source, landed = published.source, LandedFiles(project, files)
    paths = landed.of(source)
    preview = SourcePreview(paths=paths[:_MOST_PATHS], path_count=len(paths))
    if isinstance(sample, Upload):
        preview.obstacle = landing_obstacle(project, source, sample)
        preview.path = path_for(source, sample) or sample.name
        fetching = uploaded(sample, preview.path)
    elif paths:
        preview.path = next((path for path in paths if sample in (path, project.path_mask(path))), paths[0])
        fetching = landed.sample_of(source, preview.path)
    else:
        return preview
    with fetching as fetched:
        _read(preview, published, _with_saved_classes(project, source, saved_as, preview.path), fetched)
    preview.mend = preview.mend or (mend_for(source, preview.held) if preview.held else None)
    return preview


def _resolved(project: Project, values: dict[str, Any], problems: Problems) -> Published | None:
    # A new source is tried before it has a name.
    declared = declare(Source, as_read(values | {"name": values.get("name") or "sample"}), Place(""), problems)
    named: dict[str, Declared[Source]] = {declared.item.name: declared} if declared else {}
    return next(iter(resolve_sources(named, project.settings.naming, problems).values()), None)


def _with_saved_classes(project: Project, source: Source, saved_as: str | None, path: str) -> Source:
    """Keep a field sensitive while a saved source of that file has it so, under any of its names or at its place."""
    saved = [
        (number, declared)
        for name, published in project.sources.items()
        if name == saved_as or published.source.pattern_of(path)
        for number, declared in enumerate(published.source.fields)
    ]
    sensitive = [(number, declared) for number, declared in saved if declared.classification.sensitive]
    if not sensitive:
        return source
    names = {name.casefold() for _, declared in sensitive for name in declared.spellings}
    is_by_place = not source.format.header or bool(source.fields[0].width)
    harmless = {(number, declared.key, declared.width) for number, declared in saved}
    harmless -= {(number, declared.key, declared.width) for number, declared in sensitive}
    fields = list(source.fields)
    for number, declared in enumerate(source.fields):
        is_named = names.intersection(map(str.casefold, declared.spellings))
        if is_named or (is_by_place and (number, declared.key, declared.width) not in harmless):
            fields[number] = declared.model_copy(update={"classification": sensitive[0][1].classification})
    return source.model_copy(update={"fields": tuple(fields)})


def _read(preview: SourcePreview, published: Published, source: Source, sample: Sample) -> None:
    """Read the sample, and fill the preview in."""
    path, zone = preview.path or "", ZoneInfo(source.time_zone)
    preview.is_cut = sample.is_cut
    if pattern := source.pattern_of(path):
        try:
            preview.delivery_time = pattern.time_in(path, zone)
        except (ValueError, OverflowError):
            preview.held, preview.mend = f"its name spells no real date under {pattern}.", Mend("path")
    day = preview.delivery_time.replace(tzinfo=UTC).astimezone(zone).date() if preview.delivery_time else date.max
    may_lack = {
        declared.key for declared in source.fields if declared.optional or (declared.since and day < declared.since)
    }
    sensitive = {declared.key for declared in source.fields if declared.classification.sensitive}
    try:
        with SampleProfiler(sample.copies).opened(sample.dataset) as (reader, copies, _):
            content = reader.read(source, *next(iter(copies.items())), may_lack)
            preview.tables = [
                _first_rows(reader, level, content.rows[steps], sensitive)
                for steps, level in published.levels.items()
                if level.fields and steps in content.rows
            ]
            preview.invalid_values = _invalid_values(reader, content)
    except SampleError as error:
        preview.held = preview.held or error.reason
        return
    preview.rows_read, preview.rows_rejected = content.rows_read, content.rows_rejected
    preview.ignored_columns = content.ignored_columns
    if not preview.held and not source.max_rejected_rows.allows(content.rows_rejected, content.rows_read):
        preview.held = too_many_rejected(source, content.rows_rejected, content.rows_read, content.first_rejection)


def _first_rows(reader: Reader, level: Level, rows: Path, sensitive: set[str]) -> SampleRows:
    present = set(reader.engine.sql(f"FROM {parquet(rows)}").columns)

    def shown(column: str) -> str:
        return f"left({quoted(column)}::VARCHAR, {_LONGEST_VALUE})" if column in present else "NULL"

    values = [f"'{MASK}'" if column.key in sensitive else shown(column.spec.typed_name) for column in level.fields]
    query = f"SELECT {shown(REJECTED_FIELDS)}, {', '.join(values)} FROM {parquet(rows)} LIMIT {PREVIEW_ROWS}"
    # The cells of a rejected row may have shifted, so any of them may have a sensitive value.
    found = [
        [row[0], *[MASK] * len(values)] if row[0] and sensitive else list(row)
        for row in reader.engine.execute(query).fetchall()
    ]
    return SampleRows(level.label, [column.key for column in level.fields], found)


def _invalid_values(reader: Reader, content: Content) -> list[dict[str, Any]]:
    if not content.invalid_values:
        return []
    query = f"SELECT row_number, field, value, reason FROM {parquet(content.invalid_values)} ORDER BY 1, 2"
    rows = reader.engine.execute(f"{query} LIMIT {PREVIEW_ROWS}").fetchall()
    return [dict(zip(("rowNumber", "field", "value", "reason"), row, strict=True)) for row in rows]

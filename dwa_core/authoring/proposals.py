"""Proposes what `dwa infer` would write, for a person to change in the console: a source, and then its objects."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dwa_core.authoring.datasets import MARKER, Dataset
from dwa_core.authoring.draft_files import name_apart
from dwa_core.authoring.drafting import FileDraft, draft_all
from dwa_core.authoring.profiling import SampleError, SampleProfiler
from dwa_core.authoring.samples import LandedFiles, Sample
from dwa_core.authoring.values import Values
from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen
from dwa_core.hosting.interfaces import Files
from dwa_core.intake.column_types import Profiled
from dwa_core.intake.profile import Profile
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Published
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.source import Source


@frozen
class SourceProposal:
    values: Values
    notes: list[str]
    problem: str | None = None
    """This says why the sample could not be read. The source then has no fields."""


@frozen
class ObjectsProposal:
    objects: list[Values]
    group: Values | None
    key: list[str]
    """These fields identify a record."""
    questions: list[str]


def propose_sources(project: Project, sample: Sample, given: Values) -> list[SourceProposal]:
    """Draft a source for a sample, or one for each of its sheets. `given` are keys of `format` that are known."""
    try:
        settings = _settings(Format.model_validate(given))
    except ValueError:
        raise InvalidCallError("The format is not valid. Mend it, and then detect the fields again.") from None
    try:
        drafts = list(SampleProfiler(sample.copies, given=settings).drafts(sample.dataset))
        _require_names(project, sample, drafts)
    except SampleError as error:
        return [SourceProposal({"name": sample.dataset.name, "path": sample.dataset.pattern}, [], error.reason)]
    name_apart(drafts, project)
    draft_all(drafts, project)
    return [SourceProposal(draft.source, _source_notes(draft)) for draft in drafts]


def propose_objects(
    project: Project, files: Files, published: Published, name: str | None, key: Sequence[str] | None
) -> ObjectsProposal:
    """Draft the objects and the group of a saved source. Its newest file tells the key, unless that is given."""
    source = published.source
    found = _profile_of_newest(project, files, source)
    profile = _as_declared(published, found)
    fields = {field.key: field for field in profile.fields if not field.level}
    if unknown := [field_key for field_key in key or () if field_key not in fields]:
        raise InvalidCallError(f'{source.name} has no field "{unknown[0]}". {suggestion(unknown[0], fields)}')
    if key:
        profile.keys[()] = [fields[field_key] for field_key in key]
    elif not found:
        profile.keys[()] = sorted(fields.values(), key=lambda field: not field.is_id)[:1]
    pattern = str(source.path or source.full_path or ("changes*" if source.has_cursor else "table"))
    markers = [f"{pattern.rpartition('/')[0]}/{MARKER}".lstrip("/")] if source.complete_when else []
    dataset = Dataset(pattern, [], markers, source.is_delta)
    draft = FileDraft(source.name, dataset, profile, object_name=name, has_given_key=bool(key or not found))
    draft_all([draft], project)
    if not found and not key:
        draft.questions.insert(0, "No file could be read to tell which fields are unique. Check the key.")
    return ObjectsProposal(
        draft.objects, draft.group or None, [field.key for field in profile.keys[()]], [*dict.fromkeys(draft.questions)]
    )


def _require_names(project: Project, sample: Sample, drafts: list[FileDraft]) -> None:
    """Refuse a file of a source with sensitive fields if its header may really be a row of values."""
    found = {loose(field.key) for draft in drafts for field in draft.profile.fields}
    for source in (
        published.source
        for published in project.sources.values()
        if any(field.is_sensitive for field in published.fields)
    ):
        names = {loose(name) for field in source.fields for name in field.spellings}
        if any(map(source.pattern_of, sample.dataset.paths)) and not found & names:
            reason = f"it has none of the fields of {source.name}, so its first row may have sensitive values."
            raise SampleError(sample.dataset.pattern, reason)


def _source_notes(draft: FileDraft) -> list[str]:
    """Return those of a draft's questions that are about its source, and not about its objects."""
    doubtful = tuple(f"{field.key} can be read" for field in draft.profile.fields if field.has_doubtful_values)
    return [
        question
        for question in dict.fromkeys(draft.questions)
        if question in draft.profile.notes or question.startswith(doubtful)
    ]


def _settings(spec: Format) -> Values:
    return spec.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _profile_of_newest(project: Project, files: Files, source: Source) -> Profile | None:
    landed = LandedFiles(project, files)
    for path in landed.of(source)[:1] if not source.fields[0].width else ():
        with suppress(InvalidCallError), landed.sample_of(source, path) as sample:
            profiler = SampleProfiler(
                sample.copies, headers=[field.key for field in source.fields], given=_settings(source.format)
            )
            profile = next(profiler.drafts(sample.dataset)).profile
            # One that calls its key otherwise, as a file with no header does, says nothing of this source.
            if {field.key for field in profile.keys.get((), ())} <= {field.key for field in source.fields}:
                return profile
    return None


def _as_declared(published: Published, found: Profile | None) -> Profile:
    """Return a profile with the source's own fields and types, and what the sample has shown of them."""
    seen = {field.key: field for field in found.fields} if found else {}
    feed = found.feed if found else None
    fields = {
        field.key: replace(
            seen.get(field.key, Profiled(field.steps)), data_type=str(field.data_type), has_doubtful_values=False
        )
        for field in published.source.fields
        # The fields that a change feed adds are no attributes.
        if field.key in seen or not feed
    }
    keys = {
        level: [fields[field.key] for field in (found.keys.get(level, []) if found else []) if field.key in fields]
        for level in published.levels
    }
    return Profile(list(fields.values()), None, {}, [], feed, keys)

"""Drafts a project that loads some sample files, for `dwa infer`."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from dwa_core.authoring.datasets import MARKER, Dataset, datasets_of, delta_folders
from dwa_core.authoring.draft_files import Inferred, name_apart, write_valid
from dwa_core.authoring.draft_names import is_own_id, singular
from dwa_core.authoring.drafting import FileDraft, draft_all
from dwa_core.authoring.profiling import SampleError, SampleProfiler
from dwa_core.errors import InvalidCallError
from dwa_core.intake.formats import type_of
from dwa_core.intake.packing import compression_of
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.formats import Format
from dwa_core.project.spec.locations import local_path
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.paths import is_data, is_listed


def infer(
    project: Project, files: Sequence[Path], encoding: str, headers: Sequence[str], key: Sequence[str] = ()
) -> Inferred:
    """Draft sources, objects and groups for the files, and write them into the project.

    It overwrites nothing. Files from elsewhere are copied into the published folder, if that is local.
    """
    location = project.settings.published
    landing = None if location.scheme else local_path(project.folder, location.text).resolve()
    profiler = SampleProfiler(samples := _samples(files, landing), _known_encoding(encoding), headers)
    sources = [published.source for published in project.sources.values()]
    tables = [
        Dataset(folder, [name for name in samples if name.startswith(f"{folder}/")], is_delta=True)
        for folder in sorted(delta_folders(samples))
    ]
    in_tables = {name for table in tables for name in table.paths}
    loose_files = [name for name in samples if is_data(name) and name not in in_tables]
    skipped = [name for name in (*loose_files, *in_tables) if any(source.pattern_of(name) for source in sources)]
    new = [name for name in loose_files if name not in skipped]
    known = [name for name in new if type_of(Format(), name) or compression_of(Format(), name) == "zip"]
    try:
        # Where no file has a known format, the attempt says what to do.
        datasets = datasets_of(known or ([] if tables or skipped else new), samples, profiler.are_alike)
        datasets += [table for table in tables if set(table.paths).isdisjoint(skipped)]
        drafts = [draft for dataset in datasets for draft in profiler.drafts(dataset)]
    except SampleError as error:
        reason = error.reason.replace("Set format.encoding to", "Infer it by itself, and give --encoding as")
        raise SampleError(error.subject, reason) from None
    _choose_keys(drafts, key)
    name_apart(drafts, project)
    draft_all(drafts, project)
    written = write_valid(project.folder, drafts)
    copied = _copy(samples, datasets, landing) if landing else []
    questions = [f"{draft.name}: {question}" for draft in drafts for question in dict.fromkeys(draft.questions)]
    return Inferred(written, copied, sorted(skipped), [name for name in new if name not in known], questions)


def _choose_keys(drafts: list[FileDraft], key: Sequence[str]) -> None:
    """Give the key to each draft that has its fields, and refuse a change feed whose key would be a guess."""
    wanted = list(dict.fromkeys(map(loose, key)))
    for draft in drafts:
        own = sorted((field for field in draft.profile.fields if not field.level), key=lambda field: -len(field.steps))
        # Of several fields with one name, the least nested is meant.
        fields = {loose(field.name): field for field in own} | {loose(field.key): field for field in own}
        if wanted and set(wanted) <= set(fields):
            draft.profile.keys[()], draft.has_given_key = [fields[name] for name in wanted], True
    if wanted and drafts and not any(draft.has_given_key for draft in drafts):
        raise InvalidCallError(f"No sample has {' and '.join(key)} outside its lists. Check the spelling of --key.")
    for draft in drafts:
        if draft.profile.feed and not (draft.has_given_key or is_own_id(draft.profile.keys[()], singular(draft.name))):
            raise SampleError(
                draft.dataset.pattern,
                "a change feed repeats its keys, so the samples cannot show which fields identify a row. "
                "Infer it by itself, and name each of them with --key.",
            )


def _known_encoding(encoding: str) -> str:
    try:
        return Format.model_validate({"encoding": encoding}).encoding
    except ValueError:
        raise InvalidCallError(f'There is no encoding "{encoding}". Try utf-8, utf-16 or windows-1252.') from None


def _samples(files: Sequence[Path], landing: Path | None) -> dict[str, Path]:
    """Return the data files, markers and Delta logs, by the path that each has or is to have where files land."""
    samples: dict[str, Path] = {}
    for given in map(Path.resolve, files):
        root = landing if landing and given.is_relative_to(landing) else given.parent
        found = given.rglob("*") if given.is_dir() else [given, given.with_name(MARKER)]
        for path in sorted(file for file in found if file.is_file()):
            name = path.relative_to(root).as_posix()
            is_wanted = is_listed(name) and (is_data(path.name) or path.name == MARKER)
            if is_wanted and samples.setdefault(name, path) != path:
                raise InvalidCallError(
                    f"Two of the files are called {name}. Rename one, or name their folders instead."
                )
    if not any(map(is_data, samples)):
        raise InvalidCallError("There is no file to learn from. Names that start with _ or . are never data.")
    return samples


def _copy(samples: dict[str, Path], datasets: list[Dataset], landing: Path) -> list[str]:
    """Copy the data with its times, and then each marker with the present one, as it must be the newest."""
    markers = list(dict.fromkeys(name for dataset in datasets for name in dataset.markers))
    names = [*(name for dataset in datasets for name in dataset.paths), *markers]
    copied = [name for name in names if not (landing / name).exists()]
    for name in copied:
        (landing / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copyfile if name in markers else shutil.copy2)(samples[name], landing / name)
    return copied

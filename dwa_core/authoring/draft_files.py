"""Writes drafts into a project's folder, under names that are free."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dwa_core.authoring.drafting import Draft
from dwa_core.authoring.values import Values
from dwa_core.authoring.writing import as_yaml
from dwa_core.errors import InvalidCallError
from dwa_core.frozen import frozen
from dwa_core.project.reading import read_project
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.naming import words
from dwa_core.project.spec.problems import ProjectError


@frozen
class Inferred:
    """Reports what `dwa infer` did, and what it leaves to the user."""

    written: list[str]
    copied: list[str]
    skipped: list[str]
    """A source already matches these files, or extracts these tables."""
    left_out: list[str]
    """These files have no known format."""
    questions: list[str]


def name_apart(drafts: Sequence[Draft], project: Project) -> None:
    """Give each draft a name that neither the project nor another draft has."""
    taken = {"_".join(words(name)) for name in (*project.graph.upstream, *project.groups)}
    for draft in drafts:
        while draft.name in taken:
            draft.name += "_draft"
        taken.add(draft.name)


def write_valid(folder: Path, drafts: Sequence[Draft]) -> list[str]:
    """Write all drafts or, if their objects would make the project invalid, only their sources."""
    for has_objects in (True, False):
        written = [path for draft in drafts for path in _write(folder, draft, has_objects)]
        try:
            read_project(folder, expands=False)
            return [path.relative_to(folder).as_posix() for path in written]
        except ProjectError as error:
            problem = str(error).splitlines()[0]
        for path in written:
            path.unlink()
        for draft in drafts:
            draft.questions = [f"Objects and groups are left out, as they would not be valid: {problem}"]
    raise InvalidCallError(f"Nothing was written, as the draft would not be valid: {problem}")


def _write(folder: Path, draft: Draft, has_objects: bool) -> Iterator[Path]:
    files: list[tuple[str, Values, list[str]]] = [("sources", draft.source, [])]
    if has_objects:
        files += [("models", model, []) for model in draft.objects]
        files += [("mappings", draft.group, draft.questions)] if draft.group else []
    for kind, item, comments in files:
        path = folder / kind / f"{'_'.join(words(item['name']))}.yaml"
        while path.exists():
            path = path.with_stem(f"{path.stem}_draft")
        path.parent.mkdir(exist_ok=True)
        path.write_text(as_yaml(item, comments), encoding="utf-8")
        yield path

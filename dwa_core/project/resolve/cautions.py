"""Finds set-ups that are valid, but likely to give other rows than their author expects."""

from collections.abc import Iterator
from datetime import datetime

from dwa_core.project.marts.searches import needs_search
from dwa_core.project.resolve.graph import Node
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.model import PlaceInFile
from dwa_core.project.spec.problems import Problem


def cautions(project: Project, now: datetime) -> list[Problem]:
    """List what `dwa validate` explains without refusing it."""
    found = []
    for group in project.groups.values():
        for key, problem, fix in (*_of_order(group), *_of_keys(group, project), *_of_times(group, now)):
            place = project.places[group.ref].at(key)
            found.append(Problem(place.file, place.line, problem, fix))
    return sorted({*found, *_of_marts(project)})


def why_idle(node: Node, project: Project, *, has_run: bool) -> str | None:
    """Say why nothing sets a pre-processing task off, if that is so."""
    if node.kind != "pre-processing" or node.spec.schedule:
        return None
    if not any(group.targets for source in node.before for group in project.groups_of(source)):
        return "it runs before loads, and no group loads its sources. Give it a schedule, or map a source."
    return None if has_run else "it runs only once a file has landed. To fetch files, give it a schedule."


def _of_marts(project: Project) -> Iterator[Problem]:
    for dimension in project.marts.values():
        searched = {search.fact.name for search in project.searched_by(dimension)}
        for fact, role in project.uses_of(dimension):
            if fact.query and needs_search(role) and fact.name not in searched:
                place = project.places[fact.ref].at("sql")
                problem = f"{fact.name} reads what is known only after {dimension.name} is refreshed, "
                problem += "so it infers no members there, and has -1 for a missing one"
                fix = "Read core, or of another fact only its business key and declared columns."
                yield Problem(place.file, place.line, problem, fix)


def _of_order(group: Group) -> Iterator[tuple[str, str, str]]:
    sorts = [sort.value for target in group.targets for sort in target.sorts]
    may_sequence = not (group.source.gives_snapshots or any(target.owner or target.scope for target in group.targets))
    if group.delete_when and sorts and not group.sequence and may_sequence:
        among = "events of one instant" if group.effective_from else "rows of one delivery"
        yield (
            "deleteWhen",
            f"sortOrder only ranks the {among}, so an event that is replayed or misdated can beat a newer one",
            f"If {sorts[0].label} orders the feed, write sequenceBy: [{sorts[0].label}] in place of its sortOrder.",
        )


def _of_keys(group: Group, project: Project) -> Iterator[tuple[str, str, str]]:
    for target in group.targets:
        rivals = [other for other in project.targets_of(target.entity) if other.group.name != group.name]
        masters = [
            other.group
            for other in rivals
            if other.is_complete(project.groups[other.group.name].source.gives_snapshots)
            if not other.group.effective_from
        ]
        if group.effective_from and masters and group.spec.holds_keys is None and not group.until:
            yield (
                "effectiveFrom",
                f"{group.name} keeps a key of {target.entity.name} alive after the group {masters[0].name} deletes it",
                "Set holdsKeys: false if it only adds attributes, until: TIME if it is an import that hands over, "
                "or else holdsKeys: true.",
            )
        model, path = project.objects.get(target.entity.name), str(group.source.path or "")
        if model and isinstance(model.key[0], PlaceInFile) and path and not set(path) & set("*%"):
            yield (
                "source",
                f"rows of {model.name} are told apart by path and row, so a new {path} only adds rows past the last",
                "That suits a log that grows. If each file has other rows, give each a name of its own.",
            )


def _of_times(group: Group, now: datetime) -> Iterator[tuple[str, str, str]]:
    if group.effective_to and not (group.has_timelines or group.spec.loading_pattern or group.until):
        yield (
            "effectiveFrom",
            "a period that a later file removes, or gives another start, stays as it was",
            "Set loadingPattern: full if each file has all periods, replaceBy if it has all of each key in it, "
            "or else loadingPattern: incremental.",
        )
    for key, time in (("since", group.since), ("until", group.until)):
        if time and time > now:
            yield (
                key,
                f"{key} lies ahead, and core shows each key's last version, so it takes effect there at once",
                "Deploy it when that time has come.",
            )

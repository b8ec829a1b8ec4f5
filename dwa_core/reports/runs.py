"""Lists the loads that have run, each with the file that it was about."""

from dwa_core.frozen import frozen
from dwa_core.ledger.records import File, Run
from dwa_core.ledger.services import Services
from dwa_core.ledger.shown import shown
from dwa_core.reports.overview import deployed_ledger, newest_in


@frozen
class NamedRun(Run):
    path: str | None = None
    """The path of its first file. None if its group is gone, or the file's record is."""


def runs_with_paths(services: Services, group: str | None, limit: int, offset: int) -> list[NamedRun]:
    """Return a page of runs, the newest first. `dwa.runs` has no paths itself, as those may be sensitive."""
    project = services.project
    source_of = {name: group.source.name for name, group in project.groups.items()}
    with deployed_ledger(services) as ledger:
        if not ledger:
            return []
        runs = shown(project, newest_in(ledger, Run, limit, offset, mapping_group=group))
        ids = sorted({run.file_id for run in runs if run.file_id})
        sources = sorted({source_of.get(run.mapping_group, "") for run in runs})
        files = ledger.distinct(File, ["source", "file_id", "path"], source=sources, file_id=ids) if ids else []
    paths = {(source, number): path for source, number, path in files}
    return [
        NamedRun(**vars(run), path=shown(project, paths.get((source_of.get(run.mapping_group), run.file_id))))
        for run in runs
    ]

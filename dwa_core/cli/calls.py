"""Gives all commands their common options, and turns a user's mistake into a message and an exit status."""

import errno
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dwa_core import __version__
from dwa_core.errors import DwaError, InvalidCallError
from dwa_core.frozen import frozen

if TYPE_CHECKING:
    from dwa_core.cli.progress import Progress
    from dwa_core.hosting.interfaces import Inventory
    from dwa_core.project.resolve.project import Project
    from dwa_core.runtime.embedded import Embedded

FOLDER = click.Path(file_okay=False, path_type=Path)

_PATH_FAULTS = {
    errno.ENOTDIR: "a part of that path is a file, where a folder is needed",
    errno.EEXIST: "it is a file, where a folder is needed",
    errno.EISDIR: "it is a folder, where a file is needed",
    errno.EACCES: "you lack the permission",
    errno.EROFS: "its disk is read-only",
}


@frozen
class Call:
    """Represents one invocation of a command, with the options that all commands take."""

    folder: Path | None
    environment: str | None
    json: bool
    shows_values: bool = False
    """This is true if the output is data that the user has asked for, so that nothing in it is masked."""

    def project(self, *, expands: bool = True, is_strict: bool = False) -> "Project":
        """Read the project. From then on, the sensitive parts of paths are masked in all that is printed."""
        from dwa_core.authoring.folder_store import FolderStore
        from dwa_core.project.reading import read_project

        with FolderStore(folder := self.folder or Path()).at_rest():
            project = read_project(folder, self.environment, expands=expands, is_strict=is_strict)
        if project.path_mask and not self.shows_values:
            from dwa_core.cli.masked_output import masked_output

            click.get_current_context().with_resource(masked_output(project.path_mask))
        return project

    @contextmanager
    def opened(self, *, read_only: bool = False) -> "Iterator[tuple[Embedded, Progress]]":
        """Open the project's warehouse, and yield it with the display of its progress."""
        from dwa_core.cli.progress import Progress
        from dwa_core.runtime.embedded import open_embedded

        progress = Progress(prints=not self.json)
        with open_embedded(self.project(), progress, read_only=read_only) as embedded:
            yield embedded, progress

    @contextmanager
    def opened_and_listed(self, *, read_only: bool = False) -> "Iterator[tuple[Embedded, Progress, Inventory | None]]":
        """Do as `opened` does, with a head start. It also yields the files, if they have been listed meanwhile."""
        from dwa_core.runtime.head_start import HeadStart

        ahead = HeadStart(self.folder or Path(), self.environment)
        with ahead.listing(), ExitStack() as stack:
            with ahead.opening(read_only=read_only):
                from dwa_core.cli.progress import Progress
                from dwa_core.runtime.embedded import open_embedded

                progress, project = Progress(prints=not self.json), self.project()
                opening = open_embedded(project, progress, read_only=read_only, warehouse=ahead.warehouse(project))
                # The project stays to the end, and searching a large one for garbage would take a tenth of a status.
                gc.freeze()
                stack.callback(gc.unfreeze)
                files = ahead.files(project)
                embedded = stack.enter_context(opening)
            yield embedded, progress, None if ahead.has_waited else files


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def dwa() -> None:
    """Files in, a historised warehouse out, in any order. Start with `dwa demo`.

    Exit status: 0 done; 1 something is held, paused or failed; 2 the project or the call is invalid.
    """


def command(
    *, reports: bool = True, shows_values: bool = False, group: click.Group = dwa
) -> Callable[[Callable[..., int | None]], click.Command]:
    """Declare a command with the common options, and with `--json` if it `reports`.

    The function gets a `Call` first, and may return an exit status. A user's mistake is printed as a message.
    """

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @click.option("--project", type=FOLDER, metavar="DIR", help="The project's folder.  [default: .]")
        @click.option("--env", envvar="DWA_ENV", metavar="NAME", help="An environment of dwa.yaml; or set DWA_ENV.")
        @wraps(function)
        def run(project: Path | None, env: str | None, json: bool = False, **arguments: Any) -> None:
            try:
                status = function(Call(project, env, json, shows_values), **arguments)
            except BrokenPipeError:
                raise  # The reader has gone, as `head` does; click ends quietly.
            except RuntimeError as error:
                # This is all that DuckDB leaves of a Ctrl-C that comes during a query.
                if str(error) == "Query interrupted":
                    raise click.Abort from None
                raise
            except (DwaError, OSError) as error:
                _report_error(error, json=json)
                status = 2 if isinstance(error, InvalidCallError) else 1
            sys.exit(status or 0)

        with_json = click.option("--json", is_flag=True, help="Report as JSON.")
        return group.command()(with_json(run) if reports else run)

    return decorate


def _report_error(error: Exception, *, json: bool) -> None:
    from dwa_core.cli.text import plain
    from dwa_core.ledger.json_text import as_json
    from dwa_core.project.spec.problems import ProjectError
    from dwa_core.wording import counted

    problems = error.problems if isinstance(error, ProjectError) else []
    summary = f"The project has {counted(len(problems), 'problem')}." if problems else str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        summary = f"The disk has no room: {error.strerror}. Free some space, and run it again. Nothing is lost."
    elif isinstance(error, OSError) and error.filename and error.errno in _PATH_FAULTS:
        summary = f"{error.filename} cannot be used, as {_PATH_FAULTS[error.errno]}. Name another path, or mend that."
    if json:
        click.echo(as_json({"error": summary, "problems": problems}))
    else:
        lines = "\n".join([*map(str, problems), summary]).split("\n")
        click.echo("\n".join(map(plain, lines)), err=True)

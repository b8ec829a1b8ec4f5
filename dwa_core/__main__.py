"""Starts the command."""

import atexit
import gc
import os
import signal
import sys
import threading
from contextlib import suppress


def main() -> None:
    # Starting up makes many objects and frees few. Searching them for cycles would be a sixth of a short run.
    gc.set_threshold(500_000)
    # As the first handler, this runs after all others.
    atexit.register(_exit_without_teardown, endings := list[SystemExit]())
    # Pydantic would otherwise read the metadata of every installed package, to look for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    sys.unraisablehook = _keep_interrupts
    import click

    from dwa_core.cli.main import dwa

    try:
        dwa(prog_name="dwa")
    except SystemExit as ending:
        # After Ctrl-C, a load may still be at work in a thread, and Python cannot shut down around that.
        if isinstance(ending.__context__, click.Abort):
            os._exit(1)
        endings.append(ending)
        raise


def _exit_without_teardown(endings: list[SystemExit]) -> None:
    """End a command that has finished. Freeing each module and object would take a twentieth of a short run."""
    if endings and isinstance(status := endings[0].code, int):
        with suppress(OSError, AttributeError):  # Python's own ending deals with a stream that is closed or full.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


def _keep_interrupts(ignored: "sys.UnraisableHookArgs") -> None:
    """Send Ctrl-C again if it came while an object was being finalised, as Python drops it there."""
    if issubclass(ignored.exc_type, KeyboardInterrupt):
        threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(ignored)


if __name__ == "__main__":
    main()

"""Assembles the `dwa` command from the modules in `commands`."""

from importlib import import_module
from pkgutil import iter_modules

from dwa_core.cli import commands
from dwa_core.cli.calls import dwa

__all__ = ["dwa"]

for module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{module.name}")

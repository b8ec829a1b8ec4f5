"""Data warehouse automation: files in, a historised warehouse out, in any order."""

__version__ = "0.2.0"

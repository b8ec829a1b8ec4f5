"""Parses the locations that a project names: where files land, and local paths."""

import os
import re
from pathlib import Path

from dwa_core.frozen import frozen

_CLOUD = re.compile(r"(az|s3)://([a-z0-9][a-z0-9.-]*)(?:/([^?]*))?")


@frozen
class Location:
    """Names a folder, or a prefix in an Azure container or an S3 bucket."""

    text: str
    scheme: str = ""
    """This is `az` or `s3`, or empty for a folder."""
    container: str = ""
    prefix: str = ""
    """This is empty, or ends in a slash."""

    @classmethod
    def parse(cls, text: str) -> "Location":
        if match := _CLOUD.fullmatch(text):
            prefix = (match[3] or "").strip("/")
            return cls(text, match[1], match[2], prefix and f"{prefix}/")
        if not text.strip() or ("://" in text and "${" not in text):
            raise ValueError("Name a folder, az://container/prefix or s3://bucket/prefix.")
        return cls(text, text.partition("://")[0] if "://" in text else "")

    def __str__(self) -> str:
        return self.text


def local_path(home: Path, text: str) -> Path:
    """Return the path that a setting names, from the project's folder. A `~` that names no user is just a character."""
    return home / os.path.expanduser(text)

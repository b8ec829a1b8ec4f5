"""Chooses the adapter for the published location. Each cloud's SDK is imported only when it is used."""

from pathlib import Path

from dwa_core.errors import InvalidCallError
from dwa_core.hosting.interfaces import Landing
from dwa_core.hosting.local import Folder
from dwa_core.project.spec.locations import Location


def files_at(location: Location, home: Path) -> Landing:
    if location.scheme == "az":
        from dwa_core.hosting.azure_account import published_account
        from dwa_core.hosting.azure_files import BlobFiles

        return BlobFiles(published_account(), location)
    if location.scheme == "s3":
        from dwa_core.hosting.s3_files import S3Files

        return S3Files(location)
    folder = Folder.at(home, location.text)
    # A fresh clone of a project lacks the default folder, as git keeps no empty one.
    if not folder.root.is_dir() and location.text != "published":
        raise InvalidCallError(f"The published folder {folder.root} does not exist. Create it, or correct dwa.yaml.")
    return folder

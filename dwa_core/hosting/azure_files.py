"""Lists, reads and writes published files in Blob Storage or ADLS Gen2."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.storage.blob import BlobProperties

from dwa_core.hosting.azure_account import Account, classified, error_code
from dwa_core.hosting.interfaces import FileChangedError, FileDeniedError, StoredFile
from dwa_core.project.spec.locations import Location
from dwa_core.project.spec.paths import is_listed

PAGE_SIZE = 5_000


class BlobFiles:
    def __init__(self, account: Account, location: Location) -> None:
        self._container, self._root = account.blobs.get_container_client(location.container), location.prefix

    def list(self, prefix: str = "") -> Iterator[StoredFile]:
        with self._classified():
            blobs = self._container.list_blobs(self._root + prefix, ["metadata", "copy"], results_per_page=PAGE_SIZE)
            yield from (file for blob in blobs if (file := _described(blob.name.removeprefix(self._root), blob)))

    def stat(self, path: str) -> StoredFile | None:
        with self._classified():
            try:
                return _described(path, self._container.get_blob_client(self._root + path).get_blob_properties())
            except ResourceNotFoundError:
                return None

    def read(self, file: StoredFile, start: int = 0) -> Iterator[bytes]:
        with self._classified():
            try:
                yield from self._container.download_blob(
                    self._root + file.path,
                    offset=start or None,
                    etag=f'"{file.etag}"',
                    match_condition=MatchConditions.IfNotModified,
                    decompress=False,
                ).chunks()
            except HttpResponseError as error:
                if error.status_code in (404, 412):
                    raise FileChangedError(file.path) from None
                if error_code(error) in ("BlobArchived", "BlobBeingRehydrated"):
                    raise FileDeniedError("it is in the archive tier. Upload it again.") from None
                raise

    def write(self, path: str, local: Path) -> None:
        place = f'container "{self._container.container_name}"'
        with classified(place, "Storage Blob Data Contributor"), local.open("rb") as content:
            self._container.upload_blob(self._root + path, content, overwrite=True)

    def _classified(self) -> AbstractContextManager[None]:
        return classified(f'container "{self._container.container_name}"', "Storage Blob Data Reader")


def _described(path: str, blob: BlobProperties) -> StoredFile | None:
    """Describe a blob as a file. Return None for a folder of ADLS, a hidden name or an unfinished copy."""
    is_folder = path.endswith("/") or (blob.metadata or {}).get("hdi_isfolder") == "true"
    if is_folder or not is_listed(path) or blob.copy.status in ("pending", "aborted", "failed"):
        return None
    # Listings give an ETag without its quotes, and other calls with them.
    return StoredFile(path, blob.last_modified.replace(tzinfo=None), blob.etag.strip('"'), blob.size)

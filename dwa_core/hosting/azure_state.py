"""Keeps what instances share besides the warehouse, as blobs of one container: small documents and locks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from hashlib import sha256
from pathlib import Path
from threading import Event, Thread
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from azure.core import MatchConditions
from azure.core.exceptions import AzureError, HttpResponseError, ResourceNotFoundError
from azure.storage.blob import BlobClient, BlobLeaseClient

from dwa_core.hosting.azure_account import Account, classified, creating
from dwa_core.hosting.interfaces import BusyError, ConflictError

LEASE_SECONDS = 60
ANY_VERSION = "*"


class Listed(NamedTuple):
    """This is a document as a listing gives it."""

    name: str
    version: str
    labels: dict[str, str]
    least_age: float
    """It was written at least so many seconds ago, by storage's own clock, which tells only whole seconds."""


class Container:
    """A container holds versioned documents, and serves as the `Shelf` and the `Locks` in Azure."""

    def __init__(self, account: Account, name: str) -> None:
        self.name = name
        self._client = account.blobs.get_container_client(name)

    def version(self, name: str) -> str | None:
        with self._classified(), suppress(ResourceNotFoundError):
            return self._client.get_blob_client(name).get_blob_properties().etag
        return None

    def read(self, name: str) -> tuple[bytes, str] | None:
        """Return a document and its version, or None if there is none."""
        with self._classified(), suppress(ResourceNotFoundError):
            download = self._client.download_blob(name)
            return download.readall(), download.properties.etag
        return None

    def write(self, name: str, content: bytes, replacing: str | None = ANY_VERSION, **labels: str) -> str:
        """Write a document, and return its new version.

        It raises ConflictError unless the stored one has the version `replacing`, or is absent where that is None.
        """
        options = {"overwrite": replacing is not None, **_if_still(replacing or ANY_VERSION)}
        blob, metadata = self._client.get_blob_client(name), {key: quote(text) for key, text in labels.items()}
        with self._classified(), _conflict_as(ConflictError(name)):
            written = creating(
                self._client.create_container, lambda: blob.upload_blob(content, metadata=metadata, **options)
            )
        return str(written["etag"])

    def fetch(self, name: str, copy: Path) -> bool:
        with self._classified(), suppress(ResourceNotFoundError), copy.open("wb") as file:
            self._client.download_blob(f"shelf/{name}").readinto(file)
            return True
        return False

    def keep(self, name: str, file: Path) -> None:
        with self._classified(), file.open("rb") as content:
            self._client.upload_blob(f"shelf/{name}", content, overwrite=True)

    def names(self, prefix: str) -> list[str]:
        return [listed.name.removeprefix("shelf/") for listed in self.list_under(f"shelf/{prefix}")]

    def discard(self, name: str) -> None:
        with self._classified(), suppress(ResourceNotFoundError):
            self._client.delete_blob(f"shelf/{name}")

    def list_under(self, prefix: str) -> Iterator[Listed]:
        """Yield each document whose name starts with a prefix."""
        answered_at: list[datetime] = []

        def note_time(response: Any) -> None:
            if date := response.http_response.headers.get("Date"):
                answered_at.append(parsedate_to_datetime(date))

        with self._classified(), suppress(ResourceNotFoundError):
            for blob in self._client.list_blobs(prefix, ["metadata"], raw_response_hook=note_time):
                labels = {key: unquote(text) for key, text in (blob.metadata or {}).items()}
                yield Listed(blob.name, blob.etag, labels, (answered_at[-1] - blob.last_modified).total_seconds() - 1)

    def remove(self, name: str, version: str) -> None:
        """Remove a document, unless it has been written again since this version."""
        with self._classified(), suppress(ResourceNotFoundError, ConflictError), _conflict_as(ConflictError(name)):
            self._client.delete_blob(name, **_if_still(version))

    @contextmanager
    def hold(self, names: Sequence[str]) -> Iterator[None]:
        """Hold locks as leases, which are renewed until the work ends, and run out by themselves after a crash."""
        with ExitStack() as held:
            leases = []
            for name in sorted(names):
                leases.append(lease := self._lease(name))
                held.callback(_quietly, lease.release)
            held.enter_context(repeatedly(LEASE_SECONDS / 3, *(lease.renew for lease in leases)))
            yield

    def _lease(self, name: str) -> BlobLeaseClient:
        path = f"locks/{sha256(name.encode()).hexdigest()[:32]}"
        blob: BlobClient = self._client.get_blob_client(path)

        def create() -> None:
            with suppress(ConflictError):
                self.write(path, b"", None, lock=name)

        with self._classified(), _conflict_as(BusyError(name)):
            return creating(create, lambda: blob.acquire_lease(LEASE_SECONDS))

    def _classified(self) -> AbstractContextManager[None]:
        return classified(f'container "{self.name}"', "Storage Blob Data Contributor")


@contextmanager
def repeatedly(seconds: float, *renewals: Callable[[], object]) -> Iterator[None]:
    """Call the renewals at intervals in the background, until the block ends.

    One that fails only risks doing work twice, which the fence makes safe.
    """
    done = Event()

    def renew() -> None:
        while not done.wait(seconds):
            for renewal in renewals:
                _quietly(renewal)

    thread = Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _if_still(version: str) -> dict[str, Any]:
    return {} if version == ANY_VERSION else {"etag": version, "match_condition": MatchConditions.IfNotModified}


def _quietly(call: Callable[[], object]) -> None:
    with suppress(AzureError):
        call()


@contextmanager
def _conflict_as(conflict: Exception) -> Iterator[None]:
    try:
        yield
    except HttpResponseError as error:
        if error.status_code in (409, 412):
            raise conflict from None
        raise

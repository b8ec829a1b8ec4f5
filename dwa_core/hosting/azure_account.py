"""Makes the clients of a storage account from app settings, as the Functions host does, and sorts their errors."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from azure.core.exceptions import AzureError, HttpResponseError, ResourceExistsError, ResourceNotFoundError
from azure.storage.blob import BlobServiceClient
from azure.storage.queue import QueueServiceClient

from dwa_core.errors import DwaError, InvalidCallError, TransientError
from dwa_core.hosting.azure_names import PUBLISHED_STORAGE, STORAGE, is_configured
from dwa_core.hosting.interfaces import PIECE_BYTES

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential

T = TypeVar("T")

# The SDK's own retries wait a minute in all. Messages are tried again anyway, and commands should fail soon.
_RETRIES = {"retry_total": 3, "initial_backoff": 0, "increment_base": 2, "random_jitter_range": 1}
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class Account:
    """This gives the blob and queue clients of one storage account.

    `connection` is the name of a connection string, or the prefix of the settings of an identity.
    """

    def __init__(self, connection: str) -> None:
        if not is_configured(connection):
            raise InvalidCallError(
                f"No storage account is set. Set {connection} to a connection string, "
                f"or {connection}__accountName to sign in with your identity."
            )
        self._connection = connection

    @cached_property
    def blobs(self) -> BlobServiceClient:
        sizes = {"max_single_get_size": PIECE_BYTES, "max_chunk_get_size": 4 * PIECE_BYTES}
        client: BlobServiceClient = self._client(BlobServiceClient, "blob", sizes)
        return client

    @cached_property
    def queues(self) -> QueueServiceClient:
        client: QueueServiceClient = self._client(QueueServiceClient, "queue", {})
        return client

    def _client(self, kind: Any, service: str, options: dict[str, int]) -> Any:
        if text := os.environ.get(self._connection):
            try:
                return kind.from_connection_string(text, **_RETRIES, **options)
            except ValueError:
                raise InvalidCallError(f"{self._connection} is not a connection string for {service}s.") from None
        name = self._setting("accountName")
        url = self._setting(f"{service}ServiceUri") or (name and f"https://{name}.{service}.core.windows.net")
        if not url:
            raise InvalidCallError(f"Set {self._connection}__{service}ServiceUri, or {self._connection}__accountName.")
        is_managed = (self._setting("credential") or "").lower() == "managedidentity"
        return kind(url, credential(is_managed, self._setting("clientId")), **_RETRIES, **options)

    def _setting(self, name: str) -> str | None:
        return os.environ.get(f"{self._connection}__{name}") or None


def published_account() -> Account:
    """Return the account in which files land: a lake, or else the app's own."""
    return Account(PUBLISHED_STORAGE if is_configured(PUBLISHED_STORAGE) else STORAGE)


@cache
def credential(is_managed: bool, client_id: str | None) -> "TokenCredential":
    from azure.identity import DefaultAzureCredential, ManagedIdentityCredential

    if is_managed:
        return ManagedIdentityCredential(client_id=client_id)
    return DefaultAzureCredential(managed_identity_client_id=client_id or os.environ.get("AZURE_CLIENT_ID"))


def error_code(error: AzureError) -> str:
    code = getattr(error, "error_code", None)
    return str(getattr(code, "value", code) or type(error).__name__)


@contextmanager
def classified(place: str, role: str) -> Iterator[None]:
    """Turn the SDK's errors into DWA's, as transient or permanent.

    The SDK's own messages may hold a signed address, so only their codes are passed on.
    """
    try:
        yield
    except AzureError as error:
        status = error.status_code if isinstance(error, HttpResponseError) else None
        code = error_code(error)
        if code in ("ClientAuthenticationError", "CredentialUnavailableError") and not status:
            raise TransientError(
                f"No identity could sign in to {place}. Run `az login`, or give the app a managed identity."
            ) from None
        if status in (401, 403):
            raise DwaError(
                f"Access to {place} is denied ({code}). Give this identity the role {role} on it, "
                "and check the account's firewall."
            ) from None
        if status == 404:
            raise DwaError(f"There is no {place}. Create it, or correct its name.") from None
        if status in _TRANSIENT_STATUSES or not status or status < 400:
            raise TransientError(f"Storage did not answer for {place} ({code}). Check that it is running.") from None
        raise DwaError(f"Storage refused a request on {place} ({code}).") from None


def creating(create: Callable[[], object], action: Callable[[], T]) -> T:
    """Run an action, and create its queue or container first if that turns out to be missing.

    In Azure the infrastructure has made them, so this needs no role there.
    """
    try:
        return action()
    except ResourceNotFoundError:
        with suppress(ResourceExistsError):
            create()
        return action()

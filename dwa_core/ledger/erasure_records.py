"""Defines the ledger's tables of erasures. As in `records.py`, a change here is a change of format."""

from datetime import datetime
from typing import Literal

from dwa_core.frozen import frozen
from dwa_core.ledger.records import Named, Record
from dwa_core.project.spec.refs import RefKind


@frozen
class Erasure(Record):
    """Who has erased how many keys of which object, and when. The project's stamp in `epochs` counts them."""

    TABLE = "erasures"
    erasure_id: str
    number: int
    """Its place among those of this warehouse."""
    object_name: str
    scope: Literal["key", "referring"]
    """`referring` is DWA's own list of the keys whose rows refer to an erased one."""
    key_count: int
    secret_id: str
    erased_by: str
    erased_at: datetime
    finished_at: datetime | None = None
    """When the last load or mart that had the values had followed."""


@frozen
class ErasedKey(Record):
    """The keyed hash of each erased key, and the random token that takes its place where it is sensitive."""

    TABLE = "erased_keys"
    object_name: str
    scope: Literal["key", "referring"]
    key_hash: str
    token: int
    erasure_id: str


@frozen
class ErasureSecret(Record):
    """What erased keys are hashed with. Whoever can read it can test whether a guessed key was erased."""

    TABLE = "erasure_secrets"
    KEY = ("secret_id",)
    secret_id: str
    secret: str


@frozen
class Swept(Record, Named):
    """The stamp of what the project's tables, and each source's rows, were last searched for erased keys with."""

    TABLE = "swept"
    KEY = ("kind", "name")
    kind: RefKind
    name: str
    erasures: int
    definition: str
    reached: int
    """A source's last file. Of an object, its stamp when the keys that refer to erased ones were listed."""

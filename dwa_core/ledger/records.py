"""Defines the ledger's tables, each with its docstring as its comment. A change here is a change of format."""

import json
from datetime import datetime
from decimal import Decimal
from typing import ClassVar, Literal

from dwa_core.frozen import frozen
from dwa_core.ledger.contents import Content, Hold, Part, contents_in, holds_in, parts_in
from dwa_core.project.spec.refs import Ref, RefKind

FORMAT_VERSION = 2

Slot = tuple[datetime, bool]
"""Tells a source's deliveries apart, and orders them: the time, and whether it came by `fullPath`."""
FileStatus = Literal["accepted", "held", "replaced", "repeat", "ignored", "retracted", "discarded", "expired"]
Verdict = Literal["approved", "retracted"]
PauseKind = Literal["change", "addition", "engine"]
"""A change waits for a rebuild, an addition does not suit the loaded rows, or the engine refuses the definition."""


@frozen
class Record:
    TABLE: ClassVar[str]
    KEY: ClassVar[tuple[str, ...]] = ()
    """The key by which records are replaced. All but the last column are shared by many."""
    INDEXES: ClassVar[tuple[tuple[str, ...], ...]] = ()


class Dated:
    delivery_time: datetime
    is_full: bool

    @property
    def slot(self) -> Slot:
        return self.delivery_time, self.is_full


class Named:
    kind: RefKind
    name: str

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.name)


@frozen
class Header(Record):
    """The format of this warehouse, and the project that is deployed in it."""

    TABLE = "warehouse"
    format_version: int
    fingerprint: str | None
    """Empty while no project is deployed whole, and NULL while the ledger is being migrated to this format."""
    environment: str | None = None
    deployed_at: datetime | None = None
    place: str | None = None
    """A digest of where it was at that time, by which a copy is told from its original."""


@frozen
class Epoch(Record, Named):
    """One row per thing that can be written. Each writer advances its epoch by compare-and-set."""

    TABLE = "epochs"
    KEY = ("kind", "name")
    kind: RefKind
    name: str
    epoch: int
    stamp: int = 0
    """Changes with its rows: a source's accepted deliveries, or what a group, an object or a dimension holds."""
    logged_since: int = 0
    """Its log has the keys that changed with each stamp after this one."""
    requests: int = 0
    """How often a person has asked for it to be run again."""
    repair_from: int | None = None
    """Where a change starts that is not known to have ended well: a source's file, or a group's instant."""
    writer: str | None = None
    horizon: datetime | None = None
    """How far `retain` has reached in a source, a group or an object. `Horizons` says what each means."""
    lookups: str | None = None
    """The stamp of the deliveries that a group's lookups saw for its sealed rows."""


@frozen
class Definition(Record, Named):
    """Each source, object, group and follow-up as it is deployed, and why it is paused, if it is."""

    TABLE = "definitions"
    KEY = ("kind", "name")
    kind: RefKind
    name: str
    shape: str | None
    stamp: int | None = None
    """Changes when what it gives may change. NULL says that its tables match no definition, and need a rebuild."""
    types: str | None = None
    """Of a mart, as JSON: where the engine's types differ from the estimates. NULL until the engine could be asked."""
    pause: PauseKind | None = None
    reason: str | None = None


@frozen
class File(Record, Dated):
    """Each version of each file that has been seen. Equal bytes at one path share a content."""

    TABLE = "files"
    KEY = ("source", "file_id")
    INDEXES = (("source", "path"), ("source", "delivery_time"))
    source: str
    file_id: int
    path: str
    modified_at: datetime
    """Ranks the contents of a path. One that comes back with an older time is put just after the one before it."""
    etag: str
    arrived_at: datetime
    delivery_time: datetime
    is_full: bool
    digest: str
    contract: str | None
    """The stamp of the settings that it was read with. It is read again, if it is there, while that differs."""
    content_id: int
    marker: str | None = None
    """The path of the file that completed its folder. `modified_at` is then that file's."""
    rows_read: int = 0
    rows_rejected: int = 0
    first_rejection: str | None = None
    fields_found: str | None = None
    ignored_columns: str | None = None
    problem: str | None = None
    decision: Verdict | None = None
    status: FileStatus = "held"
    reason: str | None = None
    is_partial: bool = False
    """When it was seen, another file of its delivery was waiting for a marker."""
    is_discarded: bool = False
    """Its rows were given up in a rebuild, as its bytes were gone; or were vacuumed, or dropped at the horizon."""
    size: int = 0
    lines_skipped: int = 0
    """The lines that are neither its header nor a record: titles, empty rows, repeated headers and trailers."""
    fields_cut: str | None = None
    """The fields in which a time was finer than a microsecond."""
    read_as: str | None = None
    """As JSON: the earlier names of each of `fields_found`, once any of them is renamed."""
    origins: str | None = None
    """As JSON: the earlier contents at which some of its rows are stored."""
    base_id: int | None = None
    """The content that it was compared with, row for row."""
    sealed_at: datetime | None = None
    """When it fell behind its source's horizon. From then on it is neither read again nor settled."""
    rows_kept: int | None = None
    """How many rows of a sealed file are still needed. NULL until the others are dropped."""

    @property
    def rows_stored(self) -> int:
        return self.rows_read if self.rows_kept is None else self.rows_kept

    @property
    def shares_with(self) -> list[int]:
        return list(json.loads(self.origins)) if self.origins else []


@frozen
class SharedRows(Record):
    """Rows of a content that are stored at an earlier one: of one block there, those whose bits are set."""

    TABLE = "shared_rows"
    INDEXES = (("source", "content_id"),)
    source: str
    content_id: int
    origin_id: int
    first_row: int
    last_row: int
    row_bits: int
    shift: int | None
    """How much higher their numbers are in this content. NULL says that its base had them, and it does not."""


@frozen
class Delivery(Record, Dated):
    """The files of one source and time. The revision is the stamp of those that are accepted."""

    TABLE = "deliveries"
    KEY = ("source", "is_full", "delivery_time")
    source: str
    delivery_time: datetime
    is_full: bool
    revision: str
    path: str
    file_count: int
    rows_read: int
    rows_rejected: int
    status: Literal["accepted", "held"]
    reason: str | None
    is_partial: bool = False
    """One of its files is held, or waits for its marker, so it deletes nothing by absence."""
    choices: str = "[]"
    """As JSON: the accepted content of each path, and the earlier ones that a group may fall back on."""
    due_at: datetime | None = None
    """When a file of it that is dated ahead has waited long enough."""
    sealed_at: datetime | None = None
    """Once it is sealed, it is owed to no group, and `choices` has only the contents that a replay still needs."""

    @property
    def parts(self) -> list[Part]:
        return parts_in(self.choices)


@frozen
class Applied(Record, Dated):
    """What each mapping group has made of each delivery, with the stamps of all that this depends on."""

    TABLE = "applied"
    KEY = ("mapping_group", "is_full", "delivery_time")
    mapping_group: str
    delivery_time: datetime
    is_full: bool
    revision: str | None
    definition: int | None
    requests: int | None
    """NULL once an erasure has changed the rows that it was made of."""
    lookups: str | None
    first_at: datetime
    last_at: datetime
    """The stretch of time that its rows speak of, by which a later load finds what to replay."""
    status: Literal["loaded", "held"] = "loaded"
    contents: str = "[]"
    """As JSON: the contents that are loaded."""
    is_partial: bool = False
    holds: str | None = None
    """As JSON: the contents that the group cannot load, if there are any."""
    choices: str | None = None
    """The delivery's choices, if the group had to look beyond the first."""
    run_id: int | None = None
    clean_id: int | None = None
    """Its only content, if each row of that spoke for a key of its own."""
    rows_unmatched: int = 0
    """How many of its rows name a key that a lookup does not find."""

    @property
    def loaded(self) -> list[Content]:
        return contents_in(self.contents)

    @property
    def held(self) -> list[Hold]:
        return holds_in(self.holds)


@frozen
class Run(Record):
    """One row per load and object. Rows read = loaded + filtered + collapsed + rejected."""

    TABLE = "runs"
    run_id: int
    mapping_group: str
    object_name: str | None
    started_at: datetime
    seconds: float
    status: Literal["loaded", "held", "failed"]
    deliveries: int = 0
    rows_read: int = 0
    rows_loaded: int = 0
    rows_filtered: int = 0
    rows_collapsed: int = 0
    rows_rejected: int = 0
    keys_new: int = 0
    keys_changed: int = 0
    keys_deleted: int = 0
    """Where a delivery is loaded again or taken back, these three count the keys that then differ."""
    error: str | None = None
    correlation_id: str | None = None
    file_id: int | None = None
    """The first of the files that it loads, holds or takes back, as in `dwa.files`."""
    file_count: int | None = None


@frozen
class Failure(Record, Named):
    """Work that failed. It is left alone until it is rerun, or its time to retry comes, or it is owed other work."""

    TABLE = "failures"
    kind: RefKind
    name: str
    reason: str
    failed_at: datetime
    retry_at: datetime | None = None
    attempted: str | None = None
    """The stamp of what was owed."""


@frozen
class RejectedRow(Record):
    """Each value that got its row rejected: by intake or, where a group is named, by that group."""

    TABLE = "rejected_rows"
    INDEXES = (("content_id",),)
    source: str
    content_id: int
    path: str
    row_number: int
    field: str
    value: str | None
    reason: str
    mapping_group: str | None
    object_name: str | None


@frozen
class Progress(Record):
    """The last run of each follow-up, and of each source that is a table, with the stamps of its inputs."""

    TABLE = "followups"
    KEY = ("name",)
    name: str
    next_run_id: str
    """It is chosen beforehand, so that each try at one run has the same, across crashes and renames too."""
    stamp: str = ""
    """The id of the last run that completed."""
    definition: int | None = None
    requests: int = 0
    inputs: str | None = None
    """As JSON: the stamp of each dependency, by name. NULL until it has run."""
    logs: str | None = None
    """Of a mart, as JSON: the stamp up to which it has taken up each object and dimension. NULL if none counts."""
    due_at: datetime | None = None
    ran_at: datetime | None = None
    outcome: str | None = None
    reason: str | None = None

    @property
    def seen(self) -> dict[str, str]:
        return dict(json.loads(self.inputs or "{}"))

    @property
    def taken_up(self) -> dict[Ref, int]:
        return {Ref(kind, name): stamp for kind, name, stamp in json.loads(self.logs or "[]")}

    def is_scheduled(self, moment: datetime) -> bool:
        return bool(self.due_at and self.due_at <= moment)


@frozen
class TaskRun(Record):
    """One row per run of a task or a mart."""

    TABLE = "task_runs"
    run_id: str
    name: str
    started_at: datetime
    seconds: float
    status: Literal["succeeded", "failed"]
    attempts: int
    output: str
    error: str | None
    correlation_id: str | None


@frozen
class CheckResult(Record):
    """One row per run of a check. The sample is JSON, with sensitive values masked."""

    TABLE = "check_results"
    run_id: str
    name: str
    layer: str
    started_at: datetime
    seconds: float
    status: Literal["passed", "warned", "failed", "error"]
    value: Decimal | None
    detail: str
    sample_rows: str
    correlation_id: str | None


@frozen
class Decision(Record):
    """Who has approved, retracted or discarded which content, and when."""

    TABLE = "decisions"
    NOT_LANDED: ClassVar[int] = 0
    """The `content_id` of an imported decision whose file has yet to land."""
    source: str
    path: str
    content_id: int
    decision: Verdict | Literal["discarded"]
    decided_by: str
    decided_at: datetime
    digest: str | None = None
    """The digest of the bytes that an imported decision is about."""


@frozen
class Announced(Record):
    """What each webhook has been told, and not yet heard the recovery of."""

    TABLE = "alerts"
    webhook: str
    event: str
    subject: str
    state: str

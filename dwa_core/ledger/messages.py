"""Defines the queue messages. Each is only a hint to look at something, as the ledger says what is owed."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from dwa_core.project.spec.refs import Ref


def follow_up(name: str) -> str:
    """Return what messages, alerts and the status call a mart, a task or a check."""
    return f"follow-up {name}"


class Cause(BaseModel):
    """A cause is what set a chain of work off. Each message passes it on to those that follow."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    traceparent: str = Field(pattern=r"^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$")
    at: datetime

    @property
    def correlation_id(self) -> str:
        return self.traceparent.split("-")[1]


class _Hint(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)
    QUEUE: ClassVar[str]
    version: Literal[1] = 1
    cause: Cause | None = None
    failures: int = Field(default=0, ge=0)
    error: str | None = None
    """The latest failure's."""


class Arrival(_Hint):
    QUEUE = "arrivals"
    kind: Literal["arrival"] = "arrival"
    source: str
    scans: bool = True
    """False if only the files that events have named need a look."""
    paths: tuple[str, ...] | None = None
    """The new files, where the same process has just listed them."""

    @property
    def subject(self) -> str:
        return str(Ref("source", self.source))


class Load(_Hint):
    QUEUE = "loads"
    kind: Literal["load"] = "load"
    group: str

    @property
    def subject(self) -> str:
        return str(Ref("group", self.group))


class Completion(_Hint):
    """A source or a follow-up has moved on, so what waits for it may be ready."""

    QUEUE = "completions"
    kind: Literal["completion"] = "completion"
    name: str
    others: tuple[str, ...] | None = None
    """The names of those that were waiting right behind it, and that it stands for too."""

    @property
    def subject(self) -> str:
        return f"completion of {self.name}"


class FollowUp(_Hint):
    QUEUE = "followups"
    kind: Literal["followup"] = "followup"
    name: str

    @property
    def subject(self) -> str:
        return follow_up(self.name)


class Rebuild(_Hint):
    """This is the one message that is an order. It holds only for the project that it was given for."""

    QUEUE = "loads"
    kind: Literal["rebuild"] = "rebuild"
    fingerprint: str
    objects: tuple[str, ...] = ()
    discarded: tuple[str, ...] = ()
    who: str = ""

    @property
    def subject(self) -> str:
        return "rebuild"


class Review(_Hint):
    """Work has come to rest, unless there has been more since."""

    QUEUE = "completions"
    kind: Literal["review"] = "review"
    activity: str

    @property
    def subject(self) -> str:
        return "review"


Message = Arrival | Load | Completion | FollowUp | Rebuild | Review
_MESSAGES: TypeAdapter[Message] = TypeAdapter(
    Annotated[Message, Field(discriminator="kind")], config=ConfigDict(defer_build=True)
)


def parse(body: str | bytes) -> Message:
    """Parse a message. It raises ValueError for anything else, and for a message of a later version."""
    return _MESSAGES.validate_json(body)

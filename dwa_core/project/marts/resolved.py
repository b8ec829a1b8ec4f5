"""A mart with no name left to look up."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dwa_core.project.resolve.classes import Classes
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.configurations import AUDIT_ID, END, IS_CURRENT, IS_DELETED, START, Effective, Mode
from dwa_core.project.spec.mart import MartSpec
from dwa_core.project.spec.problems import Place
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.types import SHA1, DataType, Kind

if TYPE_CHECKING:
    from dwa_core.project.resolve.resolved import Entity, Satellite


@dataclass(frozen=True)
class Hop:
    """The mart's own object, or a parent that it reaches."""

    number: int
    entity: "Entity"
    is_loaded: bool
    """By any group."""
    child: "Hop | None" = None
    columns: tuple[Column, ...] = ()
    """Those of the child that hold its key."""
    satellites: tuple["Satellite", ...] = ()
    """In a dimension: those that describe it, the strongest first."""

    @property
    def alias(self) -> str:
        return f"h{self.number}"

    @property
    def line(self) -> list["Hop"]:
        """From the mart's own object."""
        return [*(self.child.line if self.child else []), self]


@dataclass(frozen=True, order=True)
class Origin:
    """A column that users can query."""

    layer: str
    table: str
    column: str
    """As the catalog names both."""


@dataclass(frozen=True)
class Term:
    """A column of what the mart is built on."""

    alias: str
    name: str
    type: DataType | None
    origins: tuple[Origin, ...] = ()
    classes: Classes = field(default_factory=Classes)
    is_sql: bool = False
    """The name is written as the user's query has it."""
    is_estimated: bool = False
    """The engine has yet to confirm its type."""


PERIOD = Term("p", "dwa_day", DataType(Kind.DATE))
"""The last day of a snapshot's period."""


@dataclass(frozen=True)
class Formula:
    parts: tuple[str | Term, ...]
    text: str = ""
    """As the user wrote it, if it is a calculation."""
    place: Place | None = field(default=None, compare=False)

    @property
    def terms(self) -> list[Term]:
        return [part for part in self.parts if isinstance(part, Term)]

    @property
    def type(self) -> DataType | None:
        return None if self.text else self.terms[0].type


@dataclass(frozen=True)
class Output:
    """A column of the mart, with what fills it."""

    column: Column
    formula: Formula
    is_versioned: bool = False
    is_estimated: bool = False
    """The engine has yet to confirm its type."""

    @property
    def classes(self) -> Classes:
        return Classes.joined(term.classes for term in self.formula.terms)


@dataclass(frozen=True)
class Technical:
    configuration: str
    column: Column
    mode: Mode
    default: str | None
    formula: Formula | None = None
    """Over the source's row; or over DWA's own values, as the alias `v`."""
    hashed: tuple[Output, ...] = ()
    fallback: Formula | None = None
    """DWA's own value, for where the source has none."""
    place: Place | None = field(default=None, compare=False)
    """Of the setting that is likeliest to be at fault if the engine refuses it."""

    @property
    def is_sha1(self) -> bool:
        return self.mode == "Hash" and self.column.type == SHA1

    @property
    def ends_version(self) -> bool:
        """What the source said of it no longer holds once a later version comes."""
        return self.configuration in (END, IS_CURRENT)

    @property
    def is_carried(self) -> bool:
        """It is worked out on the source's row, and goes with that into its version."""
        return bool(self.formula and any(term.alias != "v" for term in self.formula.terms))

    @property
    def is_volatile(self) -> bool:
        """It may differ with no change in the source, so it is no sign of one."""
        return self.mode == "Target" or bool(self.formula and not self.formula.terms) or self.configuration == AUDIT_ID

    @property
    def classes(self) -> Classes:
        terms = self.formula.terms if self.formula else []
        return Classes.joined([*(each.classes for each in terms), *(each.classes for each in self.hashed)])


@dataclass(frozen=True)
class Role:
    """A fact's use of a dimension."""

    dimension: "Mart"
    column: Column
    by: tuple[Output, ...]
    """The dimension's business key, from the fact's row."""
    as_of: Formula | None
    hop: Hop | None
    """The one that has all of `by`."""
    follows_relation: bool
    """Then core has an inferred row for any member that is missing."""


@dataclass(frozen=True)
class Mart:
    spec: MartSpec
    table: str
    surrogate: Column | None
    """A dimension's key."""
    members: str
    """Of a dimension: the table with each version's key and times, whichever technical columns are shown."""
    moved: str
    """Of a dimension: the table that tells its facts which members to look up again."""
    kept: str
    """Of a dimension: the table with the versions that an earlier basis gave it."""
    hops: tuple[Hop, ...]
    """Each after its child. None, unless it is built on an object."""
    query: str
    reads: tuple[tuple[str, str], ...]
    """The layer and the name of each source, object and mart in its query."""
    key: tuple[Output, ...]
    values: tuple[Output, ...]
    technical: tuple[Technical, ...]
    roles: tuple[Role, ...]
    configurations: tuple[Effective, ...]
    dependencies: tuple[str, ...]
    record_source: str
    bounds: tuple[str, str]
    """The start and the end of time, as it shows them."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def ref(self) -> Ref:
        return Ref("mart", self.name)

    @property
    def key_columns(self) -> list[Column]:
        return [each.column for each in self.key]

    @property
    def columns(self) -> list[Column]:
        own = _columns([*self.key, *self.values])
        return [*filter(None, [self.surrogate]), *own, *_columns(self.roles), *_columns(self.technical)]

    @property
    def classes(self) -> dict[str, Classes]:
        own: list[Output | Technical] = [*self.key, *self.values, *self.technical]
        found = {each.column.name: each.classes for each in own}
        # A date's key gives the date away.
        dated = (each for each in self.roles if each.dimension.spec.kind == "date")
        found |= {each.column.name: each.by[0].classes for each in dated}
        return {name: classes for name, classes in found.items() if classes}

    @property
    def start(self) -> Technical | None:
        """Of a dimension whose source dates its versions."""
        own = (each for each in self.technical if each.configuration == START and each.is_carried)
        return next(own, None) if self.surrogate else None

    @property
    def end(self) -> Technical | None:
        """Of a dimension whose source says when its versions end."""
        own = (each for each in self.carried if each.configuration == END and each.column.type.has_day)
        return next(own, None) if self.surrogate else None

    @property
    def carried(self) -> tuple[Technical, ...]:
        return tuple(each for each in self.technical if each.is_carried)

    @property
    def state_columns(self) -> list[Column]:
        """All that comes from a row of its source."""
        return _columns([*self.key, *self.values, *self.carried])

    @property
    def telling_columns(self) -> list[Column]:
        volatile = _columns(each for each in self.technical if each.is_volatile)
        return [each for each in self.columns if each not in volatile]

    @property
    def identity(self) -> list[Column]:
        return [self.surrogate] if self.surrogate else self.key_columns

    @property
    def counts_in_days(self) -> bool:
        """Then the last change of a day stands for that day."""
        return any(each.configuration == START and each.column.type.kind is Kind.DATE for each in self.technical)

    @property
    def has_history(self) -> bool:
        """It reads the versions of its objects: a dimension, a snapshot, or a fact that keeps deleted rows."""
        flags = (each for each in self.technical if each.configuration == IS_DELETED and each.mode == "Derived")
        return bool(self.surrogate or self.is_snapshot or any(not each.is_carried for each in flags))

    @property
    def is_snapshot(self) -> bool:
        return self.spec.kind == "snapshot"

    @property
    def may_keep_versions(self) -> bool:
        """Whether it has a `kept` table. A dimension on a query keeps all of its versions in itself."""
        return bool(self.surrogate and self.hops)

    @property
    def infers(self) -> bool:
        return self.spec.kind == "dimension" and self.spec.infer_members


def _columns(owners: Iterable[Output | Technical | Role]) -> list[Column]:
    return [each.column for each in owners]

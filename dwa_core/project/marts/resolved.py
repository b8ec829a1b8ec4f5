"""Defines a resolved mart, in which no name is left to look up."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dwa_core.frozen import frozen
from dwa_core.project.resolve.classes import Classes
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.configurations import (
    AUDIT_ID,
    END,
    IS_CURRENT,
    IS_DELETED,
    START,
    EffectiveConfiguration,
    Mode,
)
from dwa_core.project.spec.mart import MartSpec
from dwa_core.project.spec.problems import Place
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.types import SHA1, DataType, Kind

if TYPE_CHECKING:
    from dwa_core.project.resolve.resolved import Entity, Satellite


@frozen
class Hop:
    """Represents one table in a mart's joins: its own object, or a parent that it reaches."""

    number: int
    entity: "Entity"
    is_loaded: bool
    """This says whether any group loads the entity."""
    child: "Hop | None" = None
    columns: tuple[Column, ...] = ()
    """These columns of the child hold its key."""
    satellites: tuple["Satellite", ...] = ()
    """In a dimension, these are the satellites that describe it, by priority from the highest."""

    @property
    def alias(self) -> str:
        return f"h{self.number}"

    @property
    def line(self) -> list["Hop"]:
        """List the hops from the mart's own object to this one."""
        return [*(self.child.line if self.child else []), self]


@dataclass(frozen=True, order=True)
class Origin:
    """Names a column that users can query."""

    layer: str
    table: str
    column: str
    """The table and the column have the names that the catalog has for them."""


@frozen
class Term:
    """Represents a column of what the mart is built on."""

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
"""This is the last day of a snapshot's period."""


@frozen
class Formula:
    """Represents what fills a mart's column: one term, or SQL with terms in place of its names."""

    parts: tuple[str | Term, ...]
    text: str = ""
    """This is the SQL as the user wrote it, if it is a calculation."""
    place: Place | None = field(default=None, compare=False)

    @property
    def terms(self) -> list[Term]:
        return [part for part in self.parts if isinstance(part, Term)]

    @property
    def type(self) -> DataType | None:
        return None if self.text else self.terms[0].type


@frozen
class OutputColumn:
    """Represents a column of the mart, with what fills it."""

    column: Column
    formula: Formula
    is_versioned: bool = False
    is_estimated: bool = False
    """The engine has yet to confirm its type."""
    day_zone: str = "UTC"
    """If a timestamp is looked up as a day, it is the day in this zone."""

    @property
    def classes(self) -> Classes:
        return Classes.joined(term.classes for term in self.formula.terms)


@frozen
class TechnicalColumn:
    """Represents a column that a configuration adds to a mart, such as `RowStartDate`."""

    configuration: str
    column: Column
    mode: Mode
    default: str | None
    formula: Formula | None = None
    """The formula reads the source's row, or DWA's own values under the alias `v`."""
    hashed: tuple[OutputColumn, ...] = ()
    fallback: Formula | None = None
    """This gives DWA's own value where the source has none."""
    place: Place | None = field(default=None, compare=False)
    """This points to the setting that is likeliest to be at fault if the engine refuses the column."""

    @property
    def is_sha1(self) -> bool:
        return self.mode == "Hash" and self.column.type == SHA1

    @property
    def ends_version(self) -> bool:
        """Return whether what the source said of it stops holding once a later version comes."""
        return self.configuration in (END, IS_CURRENT)

    @property
    def is_carried(self) -> bool:
        """Return whether it is worked out on the source's row, and goes with that into its version."""
        return bool(self.formula and any(term.alias != "v" for term in self.formula.terms))

    @property
    def is_volatile(self) -> bool:
        """Return whether it may differ with no change in the source, and so is no sign of one."""
        return self.mode == "Target" or bool(self.formula and not self.formula.terms) or self.configuration == AUDIT_ID

    @property
    def classes(self) -> Classes:
        terms = self.formula.terms if self.formula else []
        return Classes.joined([*(term.classes for term in terms), *(output.classes for output in self.hashed)])


@frozen
class Role:
    """Represents a fact's use of a dimension."""

    dimension: "Mart"
    column: Column
    by: tuple[OutputColumn, ...]
    """These give the dimension's business key, from the fact's row."""
    as_of: Formula | None
    hop: Hop | None
    """This hop has all columns of `by`."""
    follows_relation: bool
    """If this is true, core has an inferred row for any member that is missing."""
    day_zones: tuple[str, ...] = ()
    """If `as_of` is a day, it starts at the last of these zones' midnights. With none, it is taken as it is."""
    local_zone: str = "UTC"
    """The instant that it looks up is first turned into the local time of this zone."""


@frozen
class Mart:
    """Represents a resolved dimension or fact."""

    spec: MartSpec
    table: str
    surrogate: Column | None
    """This is a dimension's surrogate key. A fact has none."""
    members: str
    """This table has the key and the times of each version of a dimension, whichever technical columns are shown."""
    moved: str
    """This table tells a dimension's facts which members to look up again."""
    kept: str
    """This table has the versions that an earlier basis gave a dimension."""
    hops: tuple[Hop, ...]
    """Each hop comes after its child. There are none unless the mart is built on an object."""
    query: str
    reads: tuple[tuple[str, str], ...]
    """This has the layer and the name of each source, object and mart in its query."""
    key: tuple[OutputColumn, ...]
    values: tuple[OutputColumn, ...]
    technical: tuple[TechnicalColumn, ...]
    roles: tuple[Role, ...]
    configurations: tuple[EffectiveConfiguration, ...]
    dependencies: tuple[str, ...]
    record_source: str
    bounds: tuple[str, str]
    """These are the start and the end of time, as the mart shows them."""
    local_zone: str | None = None
    """The times of a dimension whose versions start on days are local to this zone. With none, they are in UTC."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def ref(self) -> Ref:
        return Ref("mart", self.name)

    @property
    def key_columns(self) -> list[Column]:
        return [output.column for output in self.key]

    @property
    def columns(self) -> list[Column]:
        own = _columns([*self.key, *self.values])
        return [*filter(None, [self.surrogate]), *own, *_columns(self.roles), *_columns(self.technical)]

    @property
    def classes(self) -> dict[str, Classes]:
        own: list[OutputColumn | TechnicalColumn] = [*self.key, *self.values, *self.technical]
        found = {output.column.name: output.classes for output in own}
        # A date's key gives the date away.
        dated = (role for role in self.roles if role.dimension.spec.kind == "date")
        found |= {role.column.name: role.by[0].classes for role in dated}
        return {name: classes for name, classes in found.items() if classes}

    @property
    def start(self) -> TechnicalColumn | None:
        """Return the start column of a dimension whose source dates its versions."""
        own = (technical for technical in self.technical if technical.configuration == START and technical.is_carried)
        return next(own, None) if self.surrogate else None

    @property
    def end(self) -> TechnicalColumn | None:
        """Return the end column of a dimension whose source says when its versions end."""
        own = (
            technical for technical in self.carried if technical.configuration == END and technical.column.type.has_day
        )
        return next(own, None) if self.surrogate else None

    @property
    def carried(self) -> tuple[TechnicalColumn, ...]:
        return tuple(technical for technical in self.technical if technical.is_carried)

    @property
    def state_columns(self) -> list[Column]:
        """List all columns that come from a row of its source."""
        return _columns([*self.key, *self.values, *self.carried])

    @property
    def telling_columns(self) -> list[Column]:
        """List the columns in which a difference shows that a row has changed."""
        volatile = _columns(technical for technical in self.technical if technical.is_volatile)
        return [column for column in self.columns if column not in volatile]

    @property
    def identity(self) -> list[Column]:
        return [self.surrogate] if self.surrogate else self.key_columns

    @property
    def counts_in_days(self) -> bool:
        """Return whether versions start on dates, so that the last change of a day stands for that day."""
        return any(
            technical.configuration == START and technical.column.type.kind is Kind.DATE for technical in self.technical
        )

    @property
    def has_history(self) -> bool:
        """Return whether it reads past versions: as a dimension, a snapshot, or a fact that keeps deleted rows."""
        flags = (
            technical
            for technical in self.technical
            if technical.configuration == IS_DELETED and technical.mode == "Derived"
        )
        return bool(self.surrogate or self.is_snapshot or any(not technical.is_carried for technical in flags))

    @property
    def is_snapshot(self) -> bool:
        return self.spec.kind == "snapshot"

    @property
    def may_keep_versions(self) -> bool:
        """Return whether it has a `kept` table. A dimension on a query keeps all of its versions in itself."""
        return bool(self.surrogate and self.hops)

    @property
    def infers(self) -> bool:
        return self.spec.kind == "dimension" and self.spec.infer_members


def _columns(owners: Iterable[OutputColumn | TechnicalColumn | Role]) -> list[Column]:
    return [output.column for output in owners]

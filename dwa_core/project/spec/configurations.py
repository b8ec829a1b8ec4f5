"""Defines the technical columns of marts, and applies the overrides that change them for some marts."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field

from dwa_core.frozen import frozen
from dwa_core.project.spec.base import Spec, Text, TypeName
from dwa_core.project.spec.documents import declare
from dwa_core.project.spec.problems import Declared, Place, Problems, suggestion

Mode = Literal["Ignore", "Default", "Derived", "Hash", "Source", "Target"]


class Configuration(Spec):
    name: Text
    """The name of a built-in configuration, such as `RowStartDate`, or one of your own."""
    description: str = ""
    """The column's comment."""
    column_name: Text | None = None
    """The column's name. By default, it is the configuration's."""
    data_type: TypeName | None = None
    """The column's type. By default, it is `Varchar`."""
    default: str | None = None
    """The constant for the unknown member, and for the modes `Default` and `Target`."""
    sql_source_expression: Text | None = None
    """The SQL that gives the value in the mode `Derived`."""
    dim_attribute: Mode = "Ignore"
    """How the column is filled in dimensions."""
    fact_attribute: Mode = "Ignore"
    """How the column is filled in facts."""


class Overrides(Spec):
    """Changes configurations for some marts. Each override is written as `{Configuration}_{Field}: value`."""

    connection: dict[Text, str] = Field(default_factory=dict)
    """Overrides for all marts."""
    batches: dict[Text, dict[Text, str]] = Field(default_factory=dict)
    """Overrides by a mart's `batch`. They win over `connection`."""
    projects: dict[Text, dict[Text, str]] = Field(default_factory=dict)
    """Overrides by a mart's `project`. They win over `batches`."""


START, END = "RowStartDate", "RowEndDate"
IS_CURRENT, IS_INFERRED, IS_DELETED = "RowIsCurrent", "RowIsInferred", "RowIsDeleted"
HASH_1, HASH_2, AUDIT_ID, RECORD_SOURCE = "RowHashType1", "RowHashType2", "RowAuditId", "RowRecordSource"
_COLUMNS = ("dataType", "default", "dimAttribute", "factAttribute", "description")
BUILT_IN: dict[str, tuple[str, str | None, Mode, Mode, str]] = {
    START: ("Timestamp", "1900-01-01", "Derived", "Ignore", "When this version starts."),
    END: ("Timestamp", "9999-12-31", "Derived", "Ignore", "When the next version starts."),
    IS_CURRENT: ("Boolean", "true", "Derived", "Ignore", "This is the member's last version."),
    IS_INFERRED: ("Boolean", "false", "Derived", "Ignore", "The member is referred to, but no source holds it."),
    IS_DELETED: ("Boolean", "false", "Derived", "Ignore", "Its source no longer has it."),
    HASH_1: ("Varchar", "0", "Hash", "Hash", "The MD5 of the type 1 columns."),
    HASH_2: ("Varchar", "0", "Hash", "Ignore", "The MD5 of the type 2 columns."),
    AUDIT_ID: ("Varchar", None, "Derived", "Derived", "The refresh that wrote the row, as in dwa.task_runs."),
    RECORD_SOURCE: ("Varchar", None, "Derived", "Derived", "What the mart is built on."),
}
FIELDS = {
    "ColumnName": "columnName",
    "DataType": "dataType",
    "Default": "default",
    "SqlSourceExpression": "sqlSourceExpression",
    "DimAttribute": "dimAttribute",
    "FactAttribute": "factAttribute",
}
_SYNONYMS = {"ConfigurationValue": "ColumnName", "ConfigurationDataType": "DataType", "ConfigurationDefault": "Default"}


@frozen
class Setting:
    """Holds the value of one key of one configuration, and the level that set it."""

    value: str
    level: str
    place: Place | None = None
    """This is None for what is built in."""


Settings = dict[tuple[str, str], Setting]
"""Settings are found by their configuration and their key."""


@frozen
class EffectiveConfiguration:
    """Holds a configuration as it applies to one mart, after all overrides."""

    spec: Configuration
    settings: dict[str, Setting]

    def place(self, key: str, otherwise: Place) -> Place:
        """Return where a key was set, or `otherwise` if it is built in."""
        return (key in self.settings and self.settings[key].place) or otherwise


class Configurations:
    """Combines the built-in configurations, the project's own and the overrides."""

    def __init__(
        self, declared: Declared[tuple[Configuration, ...]], overrides: Declared[Overrides], problems: Problems
    ) -> None:
        self._problems, self._overrides = problems, overrides
        self._common: Settings = {
            (name, key): Setting(value, "built in")
            for name, values in BUILT_IN.items()
            for key, value in zip(_COLUMNS, values, strict=True)
            if value
        }
        self.names = list(dict.fromkeys([*BUILT_IN, *(configuration.name for configuration in declared.item)]))
        for index, configuration in enumerate(declared.item):
            for key, value in configuration.model_dump(by_alias=True, exclude_unset=True, exclude={"name"}).items():
                self._common[configuration.name, key] = Setting(value, "configuration", declared.place.at(index, key))
        self._common |= self._read(overrides.item.connection, "connection", overrides.place.at("connection"))
        self._batches, self._projects = (
            {name: self._read(own, f"{level} {name}", overrides.place.at(key, name)) for name, own in by_name.items()}
            for level, key, by_name in (
                ("batch", "batches", overrides.item.batches),
                ("project", "projects", overrides.item.projects),
            )
        )

    def of(
        self, batch: str | None, project: str | None, own: Declared[dict[str, str]]
    ) -> Iterator[EffectiveConfiguration]:
        """Yield the configurations of one mart. Overrides apply from the widest level to the narrowest, which wins."""
        settings = self._common | self._batches.get(batch or "", {}) | self._projects.get(project or "", {})
        settings |= self._read(own.item, "object", own.place)
        for name in self.names:
            found = {key: setting for (owner, key), setting in settings.items() if owner == name}
            values = {key: setting.value for key, setting in found.items()}
            yield EffectiveConfiguration(Configuration.model_validate(values | {"name": name}), found)

    def require_used(self, batches: set[str], projects: set[str]) -> None:
        """Report the batches and projects that no mart is in, as a typo would lose their overrides unseen."""
        for key, declared, used in (("batches", self._batches, batches), ("projects", self._projects, projects)):
            noun = "batch" if key == "batches" else "project"
            for name in declared.keys() - used:
                fix = suggestion(name, sorted(used)) if used else f"Set {noun}: {name} on a mart."
                self._problems.add(self._overrides.place.at(key, name), f'no mart is in the {noun} "{name}"', fix)

    def _read(self, overrides: Mapping[str, str], level: str, place: Place) -> Settings:
        found: Settings = {}
        for text, value in overrides.items():
            name, _, field = text.rpartition("_")
            key, own = FIELDS.get(_SYNONYMS.get(field, field)), Place(place.file, place.at(text).line)
            if name not in self.names or not key:
                known = [f"{configuration}_{field}" for configuration in self.names for field in FIELDS]
                self._problems.add(own, f'unknown override "{text}"', suggestion(text, known))
            elif declare(Configuration, {"name": name, key: value}, own, self._problems):
                found[name, key] = Setting(value, level, own)
        return found

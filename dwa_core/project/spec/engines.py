"""Declares `target` in `dwa.yaml`: which warehouse to use, and who may read it."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dwa_core.frozen import frozen
from dwa_core.project.spec.base import Spec, Text
from dwa_core.project.spec.naming import SCHEMAS
from dwa_core.project.spec.problems import suggestion


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[\w$.{}]+", name, re.ASCII):
        raise ValueError("Write the name unquoted, with letters, digits and _.")
    return name


Name = Annotated[Text, AfterValidator(_plain_name)]

_INDEX_BYTES_PER_KEY = 64
SCRATCH_PREFIX = "dwa_scratch_"
"""The schemas that `dwa test` and `dwa plan --data` work in have names that start with this."""


def sql_dialect(engine: str) -> str:
    """Return the name that sqlglot has for an engine's SQL."""
    return "tsql" if engine in ("sqlserver", "fabric") else engine


class BaseTarget(Spec):
    schema_prefix: str = ""
    """Text to put before the names of DWA's schemas: `test_` gives `test_core`. The project's SQL still says `core`."""

    @property
    def sql_dialect(self) -> str:
        """Return the name that sqlglot has for the engine's SQL."""
        return sql_dialect(vars(self)["type"])

    @field_validator("schema_prefix")
    @classmethod
    def _needs_no_quotes(cls, prefix: str) -> str:
        if "${" in prefix:
            return prefix
        if not re.fullmatch(r"((?!pg_|dwa_)[a-z]\w{0,39})?", prefix.lower(), re.ASCII):
            raise ValueError("Use up to 40 letters, digits and _. Start with a letter, but not with pg_ or dwa_.")
        return prefix.lower()


class DuckDBTarget(BaseTarget):
    type: Literal["duckdb"] = "duckdb"
    """The embedded engine, which is the default."""
    path: Text = "warehouse.duckdb"
    """The database file."""
    memory_limit: Annotated[Text, Field(pattern=r"^\d+(\.\d+)? ?[MGT]i?B$")] = "1GB"
    """A load spills to disk above this, and takes more only if it must."""
    external_access: bool = False
    """Whether the project's SQL may use any file or address, load extensions and change settings."""

    @property
    def most_keys_to_index(self) -> int:
        """Return how many keys a unique index can have within the memory limit."""
        return TypeAdapter(ByteSize).validate_python(self.memory_limit) // _INDEX_BYTES_PER_KEY

    @field_validator("path")
    @classmethod
    def _is_usable(cls, path: str, others: ValidationInfo) -> str:
        # DuckDB names the database after the file, and could not tell it from a schema of that name.
        stem = path.replace("\\", "/").rpartition("/")[2].partition(".")[0]
        if (
            stem.lower().removeprefix(others.data.get("schema_prefix", "")) in SCHEMAS
            or ":" in path[2:]
            or path.startswith(":")
        ):
            raise ValueError(f"Name a file that is not called after a schema ({', '.join(SCHEMAS)}).")
        return path


class Server(BaseTarget):
    reader_roles: tuple[Text, ...] = ()
    """The roles that may read the layers, with sensitive columns masked or withheld. On Databricks these are groups."""
    unmasked_roles: tuple[Text, ...] = ()
    """The roles that may read the layers with no masks."""


class PostgresTarget(Server):
    type: Literal["postgres"]
    """PostgreSQL needs the extra `postgres`."""
    url: Text = Field(repr=False)
    """The connection URL, such as `postgresql://user:password@host/database`."""


class SnowflakeTarget(Server):
    type: Literal["snowflake"]
    """Snowflake needs no extra."""
    account: Text
    """The account identifier."""
    database: Name
    """The database that holds DWA's schemas."""
    user: Text = "DWA"
    """A service user or, with `externalbrowser`, your own login."""
    role: Name = "DWA_LOADER"
    """The role that DWA loads as. It sees through masks."""
    warehouse: Name = "DWA"
    """The virtual warehouse that runs the loads."""
    connection: Text | None = None
    """A name in each person's `~/.snowflake/connections.toml`, for their user and sign-in. An app ignores it."""
    authenticator: Literal["externalbrowser", "workload_identity"] | None = None
    """`externalbrowser` is single sign-on. `workload_identity` is the managed identity of an Azure virtual machine."""
    private_key: Text | None = Field(default=None, repr=False)
    """A PEM key. Without one, an app in Azure signs in as its managed identity."""
    private_key_file: Text | None = None
    """A file that holds the private key."""
    private_key_passphrase: Text | None = Field(default=None, repr=False)
    """The private key's passphrase."""
    query_tag: Text = "dwa"
    """The tag on DWA's queries."""
    stage: Name | None = None
    """An external stage on the `published` location, with its database and schema."""
    masking: bool = True
    """Masks need Enterprise Edition. Without masks, readers get no table that has a sensitive column."""


class DatabricksTarget(Server):
    type: Literal["databricks"]
    """Databricks needs the extra `databricks`."""
    host: Text
    """The workspace's host name."""
    http_path: Text
    """The HTTP path of a SQL warehouse."""
    catalog: Name
    """The catalog in Unity Catalog that holds DWA's schemas."""
    token: Text | None = Field(default=None, repr=False)
    """An access token. Without one, DWA signs in as its managed identity, or as `az login` did."""
    managed_location: Text | None = None
    """Where the set-up SQL puts the catalog's tables: an `abfss://` path within an external location."""
    loader_group: Text = "dwa_loaders"
    """The account group that sees through masks. With sensitive fields, DWA loads only as a member."""
    masking: bool = True
    """Whether to mask sensitive columns. Without masks, readers get no table that has one."""


class TsqlTarget(Server):
    host: Text
    """The server's name, such as `name.database.windows.net`; or the SQL connection string of a Fabric workspace."""
    database: Text
    """The database that holds DWA's schemas."""
    masking: bool = True
    """Whether sensitive columns get dynamic masks, for those who can read them by other rights than `readerRoles`."""

    @field_validator("host")
    @classmethod
    def _is_a_name(cls, host: str) -> str:
        if not re.fullmatch(r"[\w.\\${}-]+", host):
            raise ValueError("Write only the server's name. A port goes in port.")
        return host


class SqlServerTarget(TsqlTarget):
    type: Literal["sqlserver"]
    """SQL Server 2019 or later, or Azure SQL. It needs the extra `sqlserver`."""
    port: Annotated[int, Field(ge=1, le=65535)] | Annotated[Text, Field(pattern=r"^\$\{\w+\}$")] = 1433
    """The server's port. It is not used for a named instance, such as `host\\name`."""
    user: Text | None = None
    """A SQL login. Without one, DWA signs in as its managed identity, or as `az login` did."""
    password: Text | None = Field(default=None, repr=False)
    """The SQL login's password."""
    trust_server_certificate: bool = False
    """Whether to accept any certificate. The connection is then encrypted, but may be to anyone."""

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> "SqlServerTarget":
        if bool(self.user) != bool(self.password):
            raise ValueError("Give both user and password, or neither, to sign in with Entra.")
        return self


class FabricTarget(TsqlTarget):
    type: Literal["fabric"]
    """Fabric Warehouse needs the extra `sqlserver`. DWA signs in as its managed identity, or as `az login` did."""


AnyTarget = DuckDBTarget | PostgresTarget | SnowflakeTarget | DatabricksTarget | SqlServerTarget | FabricTarget
TARGETS: dict[str, type[AnyTarget]] = {
    "duckdb": DuckDBTarget,
    "postgres": PostgresTarget,
    "snowflake": SnowflakeTarget,
    "databricks": DatabricksTarget,
    "sqlserver": SqlServerTarget,
    "fabric": FabricTarget,
}


def _of_its_type(values: Any) -> AnyTarget:
    """Check a target against the class of its `type`. A tagged union would put the tag into the places of errors."""
    name = str(values.get("type", "duckdb")) if isinstance(values, dict) else "duckdb"
    if name not in TARGETS:
        raise ValueError(f'There is no type "{name}". {suggestion(name, TARGETS)}')
    return TARGETS[name].model_validate(values)


Engine = Annotated[AnyTarget, BeforeValidator(_of_its_type)]


@frozen
class Access:
    """Holds those settings of a target that go into grants and masks."""

    readers: tuple[str, ...] = ()
    unmasked: tuple[str, ...] = ()
    masking: bool = True
    loader: str = ""

    @classmethod
    def of(cls, target: AnyTarget) -> "Access":
        match target:
            case SnowflakeTarget():
                return cls(target.reader_roles, target.unmasked_roles, target.masking, target.role)
            case DatabricksTarget():
                return cls(target.reader_roles, target.unmasked_roles, target.masking, target.loader_group)
            case TsqlTarget():
                return cls(target.reader_roles, target.unmasked_roles, target.masking)
            case PostgresTarget():
                return cls(target.reader_roles, target.unmasked_roles)
        return cls()

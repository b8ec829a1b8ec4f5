"""Chooses the adapter for a target. Each driver is imported only when it is used."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dwa_core.errors import InvalidCallError
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.locations import local_path
from dwa_core.project.spec.settings import Settings
from dwa_core.warehouse.interfaces import Warehouse
from dwa_core.warehouse.prefixes import SchemaPrefix

if TYPE_CHECKING:
    from dwa_core.warehouse.duckdb import DuckDBWarehouse


class Throwaway(NamedTuple):
    """This says that a warehouse is deleted after use, so that an engine may spare itself work."""

    is_small: bool


def database_file(settings: Settings, home: Path) -> Path:
    target = settings.target
    return local_path(home, target.path if target.type == "duckdb" else "warehouse.duckdb").resolve()


def files_folder(database: Path, prefix: str = "") -> Path:
    """Return the folder beside a DuckDB file that has the files of the schemas with this prefix."""
    folder = database.with_name(f"{database.name}.files")
    return folder / f"prefix-{prefix}" if prefix else folder


def warehouse_for(
    project: Project, home: Path, *, read_only: bool = False, throwaway: Throwaway | None = None
) -> Warehouse:
    """Return the target's adapter. `home` is what relative paths start from, and is written to."""
    target, folder = project.settings.target, home.resolve() / ".dwa" / (project.environment or "default")
    try:
        if target.type == "postgres":
            from dwa_core.warehouse.postgres import PostgresWarehouse

            return PostgresWarehouse(target, folder, read_only=read_only)
        if target.type == "databricks":
            from dwa_core.warehouse.databricks import DatabricksWarehouse

            return DatabricksWarehouse(
                target, folder, is_masked=Catalog(project).has_sensitive_data, read_only=read_only
            )
        if target.type == "sqlserver" or target.type == "fabric":
            from dwa_core.warehouse.sqlserver import SqlServerWarehouse

            return SqlServerWarehouse(
                target, folder, is_masked=Catalog(project).has_sensitive_data, read_only=read_only
            )
    except ModuleNotFoundError:
        extra = "sqlserver" if target.type == "fabric" else target.type
        raise InvalidCallError(f'The driver is not installed. Run: pip install "dwa-core[{extra}]"') from None
    if target.type == "snowflake":
        from dwa_core.warehouse.snowflake import SnowflakeWarehouse

        return SnowflakeWarehouse(target, folder, home, read_only=read_only)
    return duckdb_for(project.settings, home, read_only=read_only, throwaway=throwaway)


def duckdb_for(
    settings: Settings, home: Path, *, read_only: bool = False, throwaway: Throwaway | None = None
) -> "DuckDBWarehouse":
    """Return the adapter of a DuckDB target, which needs nothing of the project but its settings."""
    from dwa_core.warehouse.duckdb import DuckDBWarehouse

    target = settings.target
    assert target.type == "duckdb"
    # Only commands open it read-only, and `dwa query` runs the SQL of someone who has this machine's files anyway.
    is_confined = not (target.external_access or read_only)
    path = database_file(settings, home)
    return DuckDBWarehouse(
        path,
        target.memory_limit,
        SchemaPrefix.of(target, path.name.partition(".")[0]),
        is_confined=is_confined,
        read_only=read_only,
        throwaway=throwaway,
    )

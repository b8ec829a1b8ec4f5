"""Works out the columns of a user's query, their types, and the columns that each comes from."""

from collections.abc import Mapping

from sqlglot import exp
from sqlglot.lineage import Node, lineage
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from dwa_core.frozen import frozen
from dwa_core.project.marts.resolved import Origin
from dwa_core.project.resolve.catalog import Catalog, CatalogTable
from dwa_core.project.resolve.classes import Classes
from dwa_core.project.resolve.parsing import parse_one
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.technical_columns import (
    INFERRED,
    OF_PUBLISHED,
    VALIDITY,
    names_of,
)
from dwa_core.project.spec.types import INTEGER, DataType, Kind

_TECHNICAL = names_of([*VALIDITY, INFERRED, *OF_PUBLISHED])
_TYPE = exp.DataType.Type


@frozen
class QueryColumn:
    """Describes one column that a query selects."""

    sql: str
    """This is its name, written as SQL."""
    type: DataType | None
    origins: tuple[Origin, ...]
    classes: Classes
    """In doubt, these are those of all the project's tables that the query reads. Only `trace` proves it harmless."""
    is_estimated: bool
    """Its type is not that of a declared column, so only the engine knows it for certain."""


class Query:
    """Analyses a mart's SQL against the catalog, as far as the parser can follow it."""

    def __init__(self, sql: str, project: Project, catalog: Catalog) -> None:
        self._dialect = project.settings.target.sql_dialect
        self._known = {
            (listed.layer, listed.table.lower()): listed for own in catalog.layers.values() for listed in own.values()
        }
        self._known |= {
            ("core", entity.history.lower()): catalog.layers["core"][name] for name, entity in project.entities.items()
        }
        self.columns: dict[str, QueryColumn] = {}
        self.is_whole = False
        """All of its columns are known."""
        self.tree: exp.Query | None = None
        """This is the query with each column's table named, if the parser can follow it."""
        self._read, self._reads_copies = self._known, False
        try:
            tree = parse_one(sql, read=self._dialect)
            named = {(table.db.lower(), table.name.lower()) for table in tree.find_all(exp.Table)}
            self._read = {name: listed for name, listed in self._known.items() if name in named}
            self._reads_copies = any(map(self._is_copy, tree.find_all(exp.Table)))
            self._describe(tree)
        # The parser's optimizer fails in many ways on SQL that it does not expect, and the engine may still take that.
        except Exception:
            self.columns.clear()
            self.tree, self.is_whole = None, False

    @property
    def tables(self) -> list[CatalogTable]:
        """List the project's tables that it reads, or might."""
        return list(self._read.values())

    @property
    def classes(self) -> Classes:
        tables = self._known.values() if self._reads_copies else self.tables
        return Classes.joined(column_classes for listed in tables for column_classes in listed.classes.values())

    def origin_of(self, table: exp.Table, name: str) -> Origin | None:
        """Return the origin that a column of one of the query's tables is, if the catalog has that."""
        listed = self._read.get((table.db.lower(), table.name.lower()))
        found = listed and not table.alias_column_names and not table.args.get("pivots") and _origin_in(listed, name)
        return found[0] if found else None

    def _is_copy(self, table: exp.Table) -> bool:
        """Return whether a table that the catalog lacks may have the project's values, as a satellite does."""
        name = table.db.lower(), table.name.lower()
        return isinstance(table.this, exp.Anonymous) or (
            name[0] in ("published", "ensemble") and name not in self._known
        )

    def _guessed(self, name: str) -> Classes:
        """Return the classes of such a table's column, going by the columns that have its name elsewhere."""
        tables = [
            listed for listed in self._known.values() if name in (own.name.lower() for own in listed.columns.values())
        ]
        found = [own for listed in tables for column, own in listed.classes.items() if column.lower() == name]
        return Classes.joined(found) if tables or name in _TECHNICAL else self.classes

    def _describe(self, tree: exp.Expr) -> None:
        schema: dict[str, dict[str, dict[str, str]]] = {}
        for (layer, table), listed in self._read.items():
            columns = _columns_of(listed, table)
            schema.setdefault(layer, {})[table] = {column.name: _sql_type(column.type) for column in columns}
        tables = MappingSchema(dict[str, object](schema), dialect=self._dialect)
        tree = qualify(tree, self._dialect, schema=tables, validate_qualify_columns=False, quote_identifiers=False)
        tree = annotate_types(tree, tables, dialect=self._dialect)
        if not isinstance(tree, exp.Query):
            return
        self.tree = tree
        self.is_whole = not any(node.is_star for node in tree.selects)
        nodes = lineage(None, tree, tables, dialect=self._dialect)
        for select in (node for node in tree.selects if not node.is_star):
            name = select.args["alias"] if isinstance(select, exp.Alias) else exp.to_identifier(select.alias_or_name)
            self.columns[select.alias_or_name] = self._selected(
                name.sql(self._dialect), select, nodes[select.alias_or_name]
            )

    def _selected(self, sql: str, select: exp.Expr, root: Node) -> QueryColumn:
        origins, classes, is_opaque = [], [], False
        types: list[DataType | None] = []
        for node in root.walk():
            origin = node.expression
            if not isinstance(origin, exp.Table):
                is_opaque |= _is_opaque(origin, has_sources=bool(node.downstream))
                types += [] if isinstance(origin.unalias(), exp.Column) else [None]
                continue
            # An alias list names a table's columns by their positions.
            is_opaque |= bool(origin.alias_column_names)
            listed = self._read.get((origin.db.lower(), origin.name.lower()))
            name = exp.to_column(node.name).name.lower()
            if listed and (found := _origin_in(listed, name)):
                own, column = found
                origins.append(own)
                classes.append(listed.classes.get(column.name, Classes()))
                types.append(None if column.name in listed.estimated else column.type)
            else:
                classes += [self._guessed(name)] if self._is_copy(origin) else []
                types.append(None)
        exact = types[0] if len(set(types)) == 1 and not is_opaque else None
        return QueryColumn(
            sql,
            exact or _our_type(select.type),
            tuple(sorted(set(origins))),
            self.classes if is_opaque else Classes.joined(classes),
            exact is None,
        )


def calculated_type(sql: str, columns: Mapping[str, DataType | None], dialect: str) -> DataType | None:
    """Estimate the type of an expression over these columns."""
    tree = parse_one(sql, read=dialect)
    for column in tree.find_all(exp.Column):
        column.replace(exp.cast(exp.null(), _sql_type(columns.get(column.name)), dialect=dialect))
    return _our_type(annotate_types(tree, dialect=dialect).type)


def _origin_in(listed: CatalogTable, name: str) -> tuple[Origin, Column] | None:
    """Return a table's column of this name, with the origin that it is."""
    for key, column in listed.columns.items():
        if column.name.lower() == name.lower():
            return Origin(listed.layer, listed.name, key if listed.layer == "published" else column.name), column
    return None


def _columns_of(listed: CatalogTable, table: str) -> list[Column]:
    """Return the columns of a listed table, or of its history if `table` names that."""
    return [*listed.columns.values(), *(listed.technical if table == listed.table.lower() else VALIDITY)]


def _is_opaque(origin: exp.Expr, *, has_sources: bool) -> bool:
    if any(not isinstance(star.parent, exp.Count) for star in origin.find_all(exp.Star)):
        return True
    wholes = origin.find(exp.Columns, exp.TableColumn, exp.Placeholder, exp.PositionalColumn)
    return bool(wholes or (not has_sources and origin.find(exp.Column)))


def _sql_type(data_type: DataType | None) -> str:
    return "UNKNOWN" if not data_type or data_type.custom else "BIGINT" if data_type == INTEGER else str(data_type)


def _our_type(found: exp.DataType | None) -> DataType | None:
    """Return DWA's type for sqlglot's. A fraction gets the widest Decimal, as engines differ on its scale."""
    kinds = [
        (exp.DataType.TEXT_TYPES, Kind.VARCHAR),
        (exp.DataType.INTEGER_TYPES, Kind.INTEGER),
        (exp.DataType.REAL_TYPES, Kind.DECIMAL),
        ({_TYPE.BOOLEAN}, Kind.BOOLEAN),
        ({_TYPE.DATE}, Kind.DATE),
        ({_TYPE.TIME}, Kind.TIME),
        (exp.DataType.TEMPORAL_TYPES, Kind.TIMESTAMP),
    ]
    return next((DataType(kind) for types, kind in kinds if found and found.this in types), None)

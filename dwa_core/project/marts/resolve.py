"""Resolves each mart: its columns, and how a fact finds its dimensions."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from dwa_core.project.marts.bases import SNAPSHOT_DATE, Basis, ObjectBasis, QueryBasis, SnapshotBasis
from dwa_core.project.marts.resolved import Formula, Mart, OutputColumn, Role, Term
from dwa_core.project.marts.technical import TechnicalResolver
from dwa_core.project.marts.types import EngineTypes
from dwa_core.project.marts.zones import easternmost, zones_of, zones_of_hops
from dwa_core.project.resolve.bindings import reported
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.expressions import ExpressionError, with_names
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.statements import single_query
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.configurations import END, START, Configurations
from dwa_core.project.spec.mart import ColumnSpec, DimensionUse, MartSpec
from dwa_core.project.spec.naming import PLAIN, Namespace, loose
from dwa_core.project.spec.problems import Declared, Place, Problems, suggestion
from dwa_core.project.spec.technical_columns import PREFIX
from dwa_core.project.spec.types import INTEGER, TIMESTAMP, VARCHAR, DataType, Kind


def with_marts(
    declared: dict[str, Declared[MartSpec]], project: Project, configurations: Configurations, problems: Problems
) -> Project:
    """Return the project with its marts, whose calculated types are estimates until the engine is asked."""
    resolve_marts = partial(_resolve_marts, declared, project, configurations)
    marts, specs = resolve_marts(EngineTypes(), problems), [mart.item for mart in declared.values()]
    if not problems.broken:
        configurations.require_used(
            {spec.batch for spec in specs if spec.batch}, {spec.project for spec in specs if spec.project}
        )
    readers: dict[str, list[str]] = {}
    for name, mart in marts.items():
        for entity in dict.fromkeys(hop.entity.name for hop in mart.hops):
            readers.setdefault(entity, []).append(name)
    return replace(project, marts=marts, readers=readers, resolve_marts=resolve_marts)


def _resolve_marts(
    declared: dict[str, Declared[MartSpec]],
    project: Project,
    configurations: Configurations,
    types: EngineTypes,
    problems: Problems,
) -> dict[str, Mart]:
    """Resolve each mart after those that it reads."""
    marts: dict[str, Mart] = {}
    catalog, tables, begun = Catalog(project), Namespace(problems, "table"), set()
    by_table = {project.settings.naming.table(name).lower(): name for name in declared}

    def resolve(name: str) -> None:
        if name in begun or name not in declared:
            return
        begun.add(name)
        spec, place = declared[name].item, declared[name].place
        tables_read = re.findall(r"\bmart\W+(\w+)", (spec.sql or "").lower())
        mentioned = [by_table[table] for table in tables_read if table in by_table]
        for other in (*(use.dimension for use in spec.dimensions), *spec.dependencies, *mentioned):
            resolve(other)
        with reported(problems, place.at("sql" if spec.sql else "from")):
            marts[name] = _Resolver(declared[name], project, catalog, types, problems).mart(configurations, marts)
            tables.claim(marts[name].table, f"the mart {name}", place.at("name"))
            catalog.layers["mart"][name] = catalog.listing(marts[name])
        if name not in marts:
            problems.broken.add(name)

    for name in sorted(declared, key=lambda name: (declared[name].item.is_fact, bool(declared[name].item.sql))):
        resolve(name)
    return marts


class _Resolver:
    """Resolves one mart."""

    def __init__(
        self, declared: Declared[MartSpec], project: Project, catalog: Catalog, types: EngineTypes, problems: Problems
    ) -> None:
        self._types = types
        self._declared, self._spec, self._place = declared, declared.item, declared.place
        self._project, self._catalog, self._problems = project, catalog, problems
        self._naming, self._dialect = project.settings.naming, project.settings.target.sql_dialect
        self._columns = Namespace(problems, "column")
        self._query = single_query(self._spec.sql, self._dialect) if self._spec.sql else ""
        self._basis = self._find_basis()

    def _find_basis(self) -> Basis:
        if self._query:
            return QueryBasis(self._spec, self._query, self._project, self._catalog, self._types)
        if not (name := self._spec.from_):
            return Basis()
        if not (listed := self._catalog.find("core", name)):
            raise ExpressionError(f'there is no object "{name}"', suggestion(name, self._project.entities))
        return (SnapshotBasis if self._spec.kind == "snapshot" else ObjectBasis)(
            self._project.entities[listed.name],
            self._project,
            self._catalog,
            is_dimension=self._spec.kind == "dimension",
        )

    def _zoned(self) -> MartSpec:
        """Give a snapshot that names no time zone that of its sources, so that a day's file is that day's snapshot."""
        spec = self._spec
        if not isinstance(self._basis, SnapshotBasis) or "time_zone" in spec.model_fields_set:
            return spec
        zones = zones_of(self._project, self._basis.end(()))
        if len(zones) > 1:
            raise ExpressionError(
                f"the days of its sources end at different times, in {' and '.join(sorted(zones))}",
                "Give the mart a timeZone.",
            )
        return spec.model_copy(update={"time_zone": zones.pop()}) if zones else spec

    def mart(self, configurations: Configurations, others: dict[str, Mart]) -> Mart:
        spec, naming = self._zoned(), self._naming
        surrogate = None
        if not spec.is_fact:
            description = "The version's key; -1 for the unknown member."
            surrogate = Column(naming.column(spec.name, "key"), INTEGER, description, PLAIN.column(spec.name, "key"))
            self._columns.claim(surrogate.name, f"the key of {spec.name}", self._place.at("name"))
        effective = tuple(
            configurations.of(spec.batch, spec.project, Declared(spec.overrides, self._place.at("overrides")))
        )
        key, values = self._outputs(
            {loose(configuration.spec.column_name or configuration.spec.name) for configuration in effective}
        )
        roles, by_name = (
            tuple(self._roles(others)),
            {configuration.spec.name: configuration for configuration in effective},
        )
        for hop in self._basis.hops if spec.kind == "snapshot" else ():
            if self._project.retain_of(hop.entity) is not None:
                raise ExpressionError(
                    f"{hop.entity.name} drops its past versions, so the earlier periods would be wrong",
                    "Remove retain from that object, or set it on its sources, which keeps its history.",
                )
        technical = TechnicalResolver(self._declared, self._basis, values, self._project.settings, self._problems)
        mart = Mart(
            spec=spec,
            table=naming.table(spec.name),
            surrogate=surrogate,
            members=naming.ensemble_table("members", spec.name),
            moved=naming.ensemble_table("moved", spec.name),
            kept=naming.ensemble_table("kept", spec.name),
            query=self._query,
            reads=self._reads(),
            key=key,
            values=values,
            technical=tuple(technical.of(effective, self._columns)),
            roles=roles,
            # Only now, as each name that is looked up may add a parent.
            hops=tuple(self._basis.hops),
            configurations=effective,
            dependencies=tuple(
                dict.fromkeys([*self._inputs(), *spec.dependencies, *(role.dimension.name for role in roles)])
            ),
            record_source=self._record_source(),
            bounds=(technical.bound(by_name[START]), technical.bound(by_name[END])),
        )
        return replace(mart, local_zone=self._local_zone(mart))

    def _inputs(self) -> list[str]:
        tables = [self._catalog.layers["core"][hop.entity.name] for hop in self._basis.hops]
        if isinstance(self._basis, QueryBasis):
            if not self._basis.query.tables and not self._spec.dependencies and not self._spec.schedule:
                return list(self._project.sources)
            tables = self._basis.query.tables
        return [name for listed in tables for name in listed.origins]

    def _reads(self) -> tuple[tuple[str, str], ...]:
        tables = self._basis.query.tables if isinstance(self._basis, QueryBasis) else []
        return tuple(
            (listed.layer, listed.origins[0] if listed.layer == "published" else listed.name) for listed in tables
        )

    def _record_source(self) -> str:
        if not self._basis.hops:
            return "sql" if self._query else "calendar"
        entity = self._basis.hops[0].entity
        return ", ".join(sorted({target.group.source for target in self._project.targets_of(entity)})) or entity.name

    def _outputs(self, technical: set[str]) -> tuple[tuple[OutputColumn, ...], tuple[OutputColumn, ...]]:
        """Return the business key, and the other columns. With none declared, those are all that the basis has."""
        spec, (key, others) = self._spec, self._names_in_basis()
        declared = [Declared(column, self._place.at("columns", index)) for index, column in enumerate(spec.columns)]
        by_name = {loose(column.item.name): column for column in declared}
        implied = key + (others if not declared or spec.kind == "date" else [])
        wanted = {
            loose(name): by_name.get(loose(name))
            or Declared(ColumnSpec.model_construct(name=name), self._place.at("key"))
            for name in implied
        }
        all_of = [column for name, column in wanted.items() if name not in technical or name in by_name]
        outputs = {}
        for column in [*all_of, *(column for column in declared if column not in all_of)]:
            with reported(self._problems, column.place):
                output = self._output(column.item, column.place, is_key=loose(column.item.name) in map(loose, key))
                self._columns.claim(output.column.name, f"{spec.name}.{column.item.name}", column.place)
                former = self._naming.column(column.item.renamed_from or column.item.name)
                if former != output.column.name:
                    owner = f"the earlier name of {spec.name}.{column.item.name}"
                    self._columns.claim(
                        former, owner, column.place, "Deploy the rename first, then remove renamedFrom."
                    )
                outputs[loose(column.item.name)] = output
        return tuple(filter(None, (outputs.pop(loose(name), None) for name in key))), tuple(outputs.values())

    def _names_in_basis(self) -> tuple[list[str], list[str]]:
        """Return the names of the business key, and those of all columns that the basis offers."""
        spec, basis = self._spec, self._basis
        if not isinstance(basis, ObjectBasis):
            # A technical column that only `*` brings in is not asked for, and no column of a mart could have its name.
            technical = (name for name in basis.terms if name.lower().startswith(PREFIX))
            unasked = {name for name in technical if not re.search(rf"(?i)\b{re.escape(name)}\b", self._query)}
            return list(spec.key or ["date"]), [name for name in basis.terms if name not in unasked]
        entity = basis.hops[0].entity
        listed = self._catalog.layers["core"][entity.name]
        names = {column: name for name, column in listed.columns.items()}
        key = [names.get(column, column.name) for column in entity.key]
        if spec.kind == "snapshot":
            if listed.column(SNAPSHOT_DATE):
                raise ExpressionError(f"{listed.name} has a {SNAPSHOT_DATE} of its own", "Rename that attribute.")
            key.append(SNAPSHOT_DATE)
        return key, list(listed.columns)

    def _output(self, spec: ColumnSpec, place: Place, *, is_key: bool) -> OutputColumn:
        name = self._naming.column(spec.name)
        if spec.calculation:
            formula = self._calculated(spec.calculation, place.at("calculation"))
        else:
            formula = Formula((self._basis.term(spec.from_ or spec.name, None if spec.from_ else name),), place=place)
        data_type, is_estimated = (spec.data_type, False) if spec.data_type else self._type_of(formula)
        if is_key and not self._query and (spec.from_ or spec.calculation or data_type != formula.type):
            raise ExpressionError(
                f"{spec.name} is the business key, which is taken as it is", "Give this column another name."
            )
        if not self._query and formula.type and not formula.type.fits(data_type):
            raise ExpressionError(
                f"{spec.from_ or spec.name} is {formula.type}, and could lose information as {data_type}",
                "Remove dataType, or say how to convert it in a calculation.",
            )
        column = Column(name, data_type, spec.description or self._described(formula), PLAIN.column(spec.name))
        return OutputColumn(column, formula, spec.change_type == "type2", is_estimated)

    def _described(self, formula: Formula) -> str:
        if formula.text or len(origins := formula.terms[0].origins) != 1:
            return formula.text
        column = self._catalog.layers[origins[0].layer][origins[0].table].column(origins[0].column)
        return column.description if column else ""

    def _calculated(self, text: str, place: Place) -> Formula:
        return Formula(with_names(text, self._dialect, self._basis.term), text, place)

    def _type_of(self, formula: Formula) -> tuple[DataType, bool]:
        """Return the type of what fills a column, and whether that is only an estimate."""
        if not formula.text:
            return formula.type or VARCHAR, formula.terms[0].is_estimated
        from dwa_core.project.resolve.queries import calculated_type

        names = {term: f"c{number}" for number, term in enumerate(formula.terms)}
        sql = "".join(part if isinstance(part, str) else names[part] for part in formula.parts)
        estimate = calculated_type(f"({sql})", {name: term.type for term, name in names.items()}, self._dialect)
        given = self._types.of_calculation(self._spec.name, formula, estimate)
        return given or estimate or VARCHAR, given is None

    def _roles(self, others: dict[str, Mart]) -> Iterator[Role]:
        dimensions = {name: mart for name, mart in others.items() if mart.surrogate}
        for index, use in enumerate(self._spec.dimensions):
            place = self._place.at("dimensions", index)
            if use.dimension not in dimensions:
                self._problems.unknown(place.at("dimension"), "dimension", use.dimension, dimensions)
            elif dimensions[use.dimension].key:
                with reported(self._problems, place):
                    yield self._role(use, dimensions[use.dimension], place)

    def _role(self, use: DimensionUse, dimension: Mart, place: Place) -> Role:
        name = self._naming.column(use.name or dimension.name, "key")
        self._columns.claim(name, f"{use.dimension} in {self._spec.name}", place, "Give this use of it a name.")
        terms = self._by(use, dimension)
        _require_key_types(terms, dimension)
        as_of = self._calculated(use.as_of, place.at("asOf")) if use.as_of else None
        plain = as_of.terms[0] if as_of and as_of.terms and len(as_of.parts) == 1 else None
        if plain and plain.type and not plain.is_estimated and not plain.type.has_day:
            raise ExpressionError(f"{use.as_of} is not a time", "Name a Date or a Timestamp in asOf.")
        hops = [hop for hop in self._basis.hops if all(term.alias == hop.alias for term in terms)]
        by = tuple(
            OutputColumn(column, Formula((term,), place=place), day_zone=self._day_zone(term, column))
            for term, column in zip(terms, dimension.key_columns, strict=True)
        )
        own = Column(name, INTEGER, f"Refers to {dimension.name}.", PLAIN.column(use.name or dimension.name, "key"))
        role = self._with_zones(Role(dimension, own, by, as_of, next(iter(hops), None), False))
        # A snapshot's rows may refer to a key that no live row does any more, and that core has therefore forgotten.
        is_own = role.hop and [term.name for term in terms] == [
            column.name for column in self._basis.hops[0].entity.key
        ]
        is_past = self._spec.kind == "snapshot" and not (is_own and role.hop and not role.hop.child)
        role = replace(role, follows_relation=_follows_relation(role) and not is_past)
        if dimension.infers:
            self._require_masked_members(terms, dimension)
        return role

    def _with_zones(self, role: Role) -> Role:
        """Say how the time that a fact looks up is brought to the clock of its dimension's versions."""
        zones = zones_of_hops(self._project, role.dimension.hops)
        if zones <= {"UTC"} or not (role.as_of or self._spec.kind == "snapshot"):
            return role
        if not role.as_of or self._type_of(role.as_of)[0].kind is not Kind.DATE:
            return replace(role, local_zone=role.dimension.local_zone or "UTC")
        return role if role.dimension.local_zone else replace(role, day_zones=tuple(sorted(zones)))

    def _local_zone(self, mart: Mart) -> str | None:
        """Return the zone of a dimension's sources if its versions start on days, and not at instants."""
        zones = zones_of_hops(self._project, mart.hops)
        if mart.spec.is_fact or zones <= {"UTC"}:
            return None
        start = mart.start and mart.start.formula
        in_days = mart.counts_in_days or (start and self._type_of(start)[0].kind is Kind.DATE)
        return easternmost(zones) if in_days else None

    def _day_zone(self, term: Term, key: Column) -> str:
        """Return the zone in which an object's timestamp is taken as a day: the mart's, or that of its sources."""
        hop = next((hop for hop in self._basis.hops if hop.alias == term.alias), None)
        if not hop or term.type != TIMESTAMP or key.type.kind is not Kind.DATE:
            return "UTC"
        zones = zones_of(self._project, hop.entity, term.name)
        is_named = "time_zone" in self._spec.model_fields_set
        return zones.pop() if len(zones) == 1 and not is_named else self._spec.time_zone

    def _require_masked_members(self, terms: list[Term], dimension: Mart) -> None:
        """Refuse to infer members from sensitive values into a key that is not masked."""
        for term, part in zip(terms, dimension.key, strict=True):
            if term.classes.is_sensitive and not part.classes.is_sensitive:
                fix = f"Classify the field of {part.column.name} as sensitive too, or set inferMembers: false there."
                if self._query:
                    fix += f" If it only cannot be traced, list it in notSensitive of {self._spec.name}."
                raise ExpressionError(
                    f"{term.name} is sensitive, and its values would be inferred into {dimension.name} unmasked", fix
                )

    def _by(self, use: DimensionUse, dimension: Mart) -> list[Term]:
        """Return the fact's columns that hold a dimension's business key."""
        basis = self._basis
        if isinstance(basis, ObjectBasis) and dimension.hops:
            entity = dimension.hops[0].entity
            *_, last = (use.by or ("",))[0].split(".")
            roles = {reference.role for reference in self._project.references_to(entity) if reference.role}
            if not use.by or (len(use.by) == 1 and loose(last) in map(loose, {entity.name, *roles})):
                path = basis.path(use.by[0].split(".")) if use.by else basis.path_to(entity, use.name)
                return [basis.term_at(path, column) for column in basis.end(path).key]
        if not use.by and dimension.spec.kind == "date":
            raise ExpressionError(f"it is not known which date to look up in {dimension.name}", "Name it in by.")
        prefix = self._naming.column_prefix
        return list(map(basis.term, use.by or [column.name.removeprefix(prefix) for column in dimension.key_columns]))


def _require_key_types(terms: list[Term], dimension: Mart) -> None:
    """Raise unless the terms match the dimension's business key, in number and in type."""
    if len(terms) != len(dimension.key):
        key = " and ".join(column.name for column in dimension.key_columns)
        raise ExpressionError(f"{dimension.name} is looked up by {key}", "Name one column for each in by.")
    for term, part in zip(terms, dimension.key, strict=True):
        column = part.column
        is_day = column.type.kind is Kind.DATE and term.type and term.type.has_day
        if term.type and not (term.is_estimated or part.is_estimated or term.type.fits(column.type) or is_day):
            raise ExpressionError(
                f"{term.name} is {term.type}, but {column.name} of {dimension.name} is {column.type}",
                "Name another in by.",
            )


def _follows_relation(role: Role) -> bool:
    """Return whether a fact finds its dimension by a declared relation, or by its own key."""
    if not role.hop or not role.dimension.hops:
        return False
    entity, wanted = role.hop.entity, role.dimension.hops[0].entity.name
    keys = [reference.columns for reference in entity.references if reference.parent == wanted]
    if entity.name == wanted:
        keys.append(entity.key)
    return [output.formula.terms[0].name for output in role.by] in [[column.name for column in key] for key in keys]

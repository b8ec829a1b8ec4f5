"""Asks the engine to compile a project's types and SQL with no rows, and which types the marts' columns have."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta

from dwa_core.frozen import frozen
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.tables import Table
from dwa_core.ledger.ledger import in_parts
from dwa_core.project.marts.resolved import Formula, Mart
from dwa_core.project.marts.types import Answers, EngineTypes
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Expression, Group
from dwa_core.project.resolve.statements import single_query
from dwa_core.project.spec.followup import Check
from dwa_core.project.spec.problems import Place, Problems
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.types import BOOLEAN, INTEGER, TIMESTAMP, VARCHAR, DataType, Kind
from dwa_core.project.spec.variables import hidden
from dwa_core.warehouse.interfaces import ResultColumn, Session, WarehouseError

_PROBES_PER_QUERY = 50
_LONGEST_ERROR = 300
_TYPES = {
    r"bool.*": BOOLEAN,
    r"u?(tiny|small|big|huge)?int(eger|\d)?|long|short|byte": INTEGER,
    r"(decimal|numeric|number|double|float|real).*": DataType(Kind.DECIMAL),
    r"date": DataType(Kind.DATE),
    r"(timestamp|datetime).*": TIMESTAMP,
    r"time( ?\(\d\))?": DataType(Kind.TIME),
}


@frozen
class _Probe:
    subject: Ref
    place: Place | None
    what: str
    sql: str


class Probes(EngineTypes):
    """Asks the engine. `refused` then says why for each definition that it cannot compile."""

    def __init__(
        self,
        project: Project,
        dialect: Dialect,
        session: Session,
        tables: Iterable[Table],
        unchanged: Collection[str],
        earlier: Answers,
    ) -> None:
        """Prepare to ask. `tables` are the project's, but for its marts. The `unchanged` ones are deployed as such."""
        super().__init__()
        self._dialect, self._session, self._sql = dialect, session, dialect.macros("probes")
        self._tables = {table.full_name.lower(): table.columns for table in tables}
        self._unchanged, self._earlier = unchanged, earlier
        self._rows: dict[str, str] = {}
        """This has each mart's query, made to give no rows."""
        self.project = project
        """Once the engine is asked, the marts have its types."""
        self.refused: dict[Ref, str] = {}
        self.unknown_types: set[DataType] = set()
        self.unasked: dict[Ref, str] = {}
        """These failed, but may well work once a task has run."""

    def ask(self) -> "Probes":
        """Compile everything, and return this object with the answers."""
        self._ask_types()
        if self.project.marts:
            self.project = self.project.with_types(self, problems := Problems())
            self._refuse_problems(problems)
        groups = (group for group in self.project.groups.values() if group.ref not in self.refused)
        marts = (mart for mart in self.project.marts.values() if mart.ref not in self.refused | self.unasked)
        probes = [
            *(probe for group in groups for probe in self._of_group(group)),
            *(probe for mart in marts for probe in self._of_mart(mart)),
        ]
        for part in in_parts(probes, _PROBES_PER_QUERY):
            self._compile(part)
        return self

    def broken_checks(self) -> dict[Ref, str]:
        """Say why for each check whose query the engine would refuse. A check stops nothing, so only a plan asks."""
        catalog, found = Catalog(self.project), {}
        for node in self.project.graph.nodes.values():
            if isinstance(node.spec, Check) and node.spec.sql and not self.project.graph.follows_a_task(node.name):
                try:
                    self._without_rows(single_query(node.spec.sql, self.project.settings.target.sql_dialect), catalog)
                except WarehouseError as error:
                    found[node.ref] = self._reason(self.project.places[node.ref].at("sql"), "its query", error)
        return found

    def of_query(
        self, mart: str, query: str, catalog: Catalog, estimates: Mapping[str, DataType | None]
    ) -> Mapping[str, DataType]:
        try:
            self._rows[mart], columns = self._without_rows(query, catalog)
        except WarehouseError as error:
            self._refuse(Ref("mart", mart), self.project.places[Ref("mart", mart)].at("sql"), "its query", error)
            return super().of_query(mart, query, catalog, estimates)
        return {
            name: self._answer(mart, name, column, estimates.get(name))
            for column in columns
            if (name := column.name.lower())
        }

    def of_calculation(self, mart: str, formula: Formula, estimate: DataType | None) -> DataType | None:
        if (ref := Ref("mart", mart)) not in self.refused | self.unasked:
            try:
                (column,) = self._describe(self._selecting(mart, formula, self._sql.formula(formula)))
                return self._answer(mart, f"({formula.text})", column, estimate)
            except WarehouseError as error:
                self._refuse(ref, formula.place, "a calculation", error)
        return super().of_calculation(mart, formula, estimate)

    def _answer(self, mart: str, name: str, column: ResultColumn, estimate: DataType | None) -> DataType:
        """Return the engine's type for a column, and remember it if the estimate was wrong."""
        if (found := _our_type(column, estimate, self._dialect)) != estimate:
            self.answers.setdefault(mart, {})[name] = found
        return found

    def _without_rows(self, query: str, catalog: Catalog) -> tuple[str, list[ResultColumn]]:
        """Compile a query on stand-ins for the project's tables, and return it with its columns."""
        from dwa_core.project.resolve.stand_ins import with_stand_ins

        marts = {
            f"mart.{listed.table.lower()}": tuple(listed.columns.values()) for listed in catalog.layers["mart"].values()
        }
        tables = self._tables | marts
        text, read = with_stand_ins(query, self.project.settings.target.sql_dialect, tables, self._sql.stand_in)
        try:
            rows = self._sql.no_rows_of(text)
            return rows, self._describe(f"SELECT * FROM {rows} AS q")
        except WarehouseError:
            # Some syntax needs a real table.
            if text == query or not all(table in self._unchanged for table in read):
                raise
        rows = self._sql.no_rows_of(query)
        return rows, self._describe(f"SELECT * FROM {rows} AS q")

    def _describe(self, sql: str) -> list[ResultColumn]:
        with self._session.limited(timedelta(minutes=5)):
            return self._session.describe(sql)

    def _ask_types(self) -> None:
        """Refuse each source and object that has a type which the engine lacks, and the groups that need it."""
        project, uses = self.project, dict[DataType, list[tuple[Ref, Place]]]()
        declared = [
            *(
                (source.source.ref, "fields", [own.data_type for own in source.source.fields])
                for source in project.sources.values()
            ),
            *(
                (Ref("object", name), "attributes", [own.data_type for own in model.attributes])
                for name, model in project.objects.items()
            ),
        ]
        for ref, key, types in declared:
            for index, data_type in enumerate(types):
                if data_type.custom:
                    uses.setdefault(data_type, []).append((ref, project.places[ref].at(key, index, "dataType")))
        for data_type, places in uses.items():
            try:
                self._session.describe(self._sql.select(self._dialect.d.null(data_type), {}))
            except WarehouseError as error:
                self.unknown_types.add(data_type)
                for ref, place in places:
                    self.refused.setdefault(ref, f"in {ref}, {self._reason(place, f'the type {data_type}', error)}")
        for group in project.groups.values():
            needs = [
                group.source.ref,
                *(lookup.published.source.ref for lookup in group.lookups),
                *(target.entity.ref for target in group.targets),
            ]
            for need in (ref for ref in needs if ref in self.refused):
                self.refused.setdefault(group.ref, self.refused[need])

    def _refuse_problems(self, problems: Problems) -> None:
        """Refuse each mart that turns out, with the engine's types, not to suit its dimension."""
        for problem in problems.found:
            marts = [
                (place.line, ref)
                for ref, place in self.project.places.items()
                if ref.kind == "mart" and place.file == problem.file and place.line <= problem.line
            ]
            for _, ref in sorted(marts)[-1:]:
                self.refused.setdefault(
                    ref, f"in {ref}, {problem.file}:{problem.line}: {problem.problem}. {problem.fix}"
                )

    def _of_group(self, group: Group) -> Iterator[_Probe]:
        typed: dict[Expression, DataType | str | None] = dict.fromkeys(group.expressions, "predicate")
        for target in group.targets:
            typed |= {sort.value.calculation: None for sort in target.sorts if sort.value.calculation}
            typed |= {
                calculation: column.type
                for column in target.columns
                if (calculation := target.mapped[column.name].calculation)
            }
        for expression, kind in typed.items():
            columns = {self._dialect.quote(field.stored.name): field.column.type for field in expression.fields}
            sql = self._sql.select(self._sql.expression(expression, kind), {"p": self._sql.no_rows(columns.items())})
            yield _Probe(group.ref, expression.place, "a filter" if kind == "predicate" else "a calculation", sql)

    def _of_mart(self, mart: Mart) -> Iterator[_Probe]:
        value, marts = self._dialect.macros("mart_bases").value, self._dialect.macros("marts")
        outputs = [*mart.key, *mart.values, *(output for role in mart.roles for output in role.by)]
        typed = [(output.formula, output.column.type, f"the column {output.column.name}") for output in outputs]
        typed += [(role.as_of, TIMESTAMP, "asOf") for role in mart.roles if role.as_of]
        for formula, data_type, what in typed:
            if mart.query or formula.text or data_type.custom:
                sql = self._selecting(mart.name, formula, value(formula, data_type))
                yield _Probe(mart.ref, formula.place, what, sql)
        for technical in mart.technical:
            what = f"the configuration {technical.configuration}"
            if technical.column.type.custom:
                yield _Probe(mart.ref, technical.place, what, self._sql.select(marts.default(technical), {}))
            if technical.is_sha1:
                sha1 = self._sql.select(self._dialect.d.sha1("''"), {})
                yield _Probe(mart.ref, technical.place, f"{what} (on PostgreSQL, run CREATE EXTENSION pgcrypto)", sha1)
            if technical.formula and (
                technical.formula.text or technical.formula.type != technical.column.type or technical.is_carried
            ):
                rows = {"v": self._sql.own_values(mart)} if not technical.is_carried else None
                yield _Probe(
                    mart.ref,
                    technical.place,
                    what,
                    self._selecting(mart.name, technical.formula, marts.converted(technical.formula, technical), rows),
                )

    def _selecting(self, mart: str, formula: Formula, value: str, rows: Mapping[str, str] | None = None) -> str:
        if not rows and mart in self._rows:
            rows = {"q": self._rows[mart]}
        columns: dict[str, dict[str, DataType]] = {}
        for term in formula.terms:
            columns.setdefault(term.alias, {})[self._dialect.quote(term.name)] = term.type or VARCHAR
        return str(
            self._sql.select(value, rows or {alias: self._sql.no_rows(own.items()) for alias, own in columns.items()})
        )

    def _compile(self, probes: Sequence[_Probe]) -> None:
        """Send them together, and halve those that fail until each stands alone."""
        try:
            self._session.query(self._sql.all_of([probe.sql for probe in probes]))
        except WarehouseError as error:
            if len(probes) == 1:
                self._refuse(probes[0].subject, probes[0].place, probes[0].what, error)
            for half in in_parts(probes, (len(probes) + 1) // 2) if probes[1:] else ():
                self._compile(half)

    def _refuse(self, subject: Ref, place: Place | None, what: str, error: WarehouseError) -> None:
        name = self.project.groups[subject.name].source.name if subject.kind == "group" else subject.name
        reason = f"in {subject}, {self._reason(place or self.project.places[subject], what, error)}"
        (self.unasked if self.project.graph.follows_a_task(name) else self.refused).setdefault(subject, reason)
        if subject.kind == "mart":
            self.answers[name] = dict(self._earlier.get(name, {})) | self.answers.get(name, {})

    def _reason(self, place: Place, what: str, error: WarehouseError) -> str:
        """Describe a refusal. No row was read, so the engine's message quotes no value."""
        message = " ".join(hidden(str(error), self.project.variables).split())[:_LONGEST_ERROR].rstrip(".")
        return f"{place}: the engine refuses {what}: {message}. Mend it there."


def _our_type(column: ResultColumn, estimate: DataType | None, dialect: Dialect) -> DataType:
    """Return DWA's type for the engine's, or text if there is none.

    A fraction gets the widest Decimal, as engines differ on its scale.
    """
    name = column.type.lower()
    if name == "interval" and dialect.can.stores_intervals:
        return DataType.parse(name)
    found = next(
        (data_type for pattern, data_type in _TYPES.items() if re.fullmatch(pattern, name) and "[" not in name), VARCHAR
    )
    if estimate and estimate.kind is Kind.DECIMAL and found.kind in (Kind.INTEGER, Kind.DECIMAL):
        return estimate
    if found.kind is not Kind.DECIMAL:
        return found
    # The sum of whole numbers has a decimal type with no scale.
    is_whole = estimate == INTEGER and not column.scale and name.startswith(("decimal", "numeric"))
    return INTEGER if is_whole else DataType(Kind.DECIMAL, scale=max(found.scale, column.scale or 0))

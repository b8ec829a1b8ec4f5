"""Lists the facts that the rows of an object, and those that a group loads, depend on."""

from collections.abc import Iterable, Iterator

from dwa_core.ledger.facts import Fact, as_atom
from dwa_core.ledger.source_facts import rejection_limit
from dwa_core.project.resolve.history import end_key
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Field, LookedUp, label
from dwa_core.project.resolve.resolved import Entity, Expression, Group, Lookup, Target, Value
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.refs import Atoms, Ref
from dwa_core.project.spec.types import TIMESTAMP, VARCHAR

KEY_FACT = "models.attributes.businessKey"


def column_refs(owner: Ref, columns: Iterable[Column]) -> Atoms:
    return tuple(owner.column(column.identity) for column in columns)


def entity_facts(entity: Entity, project: Project) -> Iterator[Fact]:
    if not project.settings.constraints:
        yield Fact("constraints", (), ("false",))
    if (retain := project.retain_of(entity)) is not None:
        yield Fact("models.retain", (), (str(retain),))
    yield Fact("surrogateKeys", (), ("sequence" if entity.hub.numbers else "hash",))
    yield Fact(KEY_FACT, (), column_refs(entity.ref, entity.key))
    for column in entity.columns:
        yield Fact("models.attributes.dataType", column_refs(entity.ref, [column]), (str(column.type),))
    for reference in entity.references:
        yield Fact(
            "models.relations.to",
            (Ref("object", reference.parent), reference.role or ""),
            column_refs(entity.ref, reference.columns),
        )


def group_facts(group: Group, project: Project) -> Iterator[Fact]:
    return _GroupFacts(group, project).of_group()


class _GroupFacts:
    def __init__(self, group: Group, project: Project) -> None:
        self._group, self._project = group, project

    def of_group(self) -> Iterator[Fact]:
        group, source = self._group, self._group.source
        yield Fact("mappings.source", (), (source.ref,))
        yield Fact("mappings.priority", (), (str(group.spec.priority),))
        yield rejection_limit(source)
        yield Fact("sources.maxDeletedShare", (), (str(float(source.max_deleted_share)),))
        predicates = {"where": group.where, "deleteWhen": group.delete_when, "truncateWhen": group.truncate_when}
        for key, predicate in predicates.items():
            if predicate:
                yield Fact(f"mappings.{key}", (), self._expression(predicate))
        yield from self._of_history()
        if group.spec.on_duplicate == "last":
            yield Fact("mappings.onDuplicate", (), ("last",))
        for lookup in group.lookups:
            yield from self._of_lookup(lookup)
        # A wider type may change what SQL makes of a field, and when a day starts.
        typed = [field for expression in group.expressions for field in expression.fields]
        typed += filter(None, [group.effective_from, group.effective_to])
        for field in typed:
            yield Fact("mappings.mappings.from", ("the type of", *self._field(field)), (str(field.column.type),))
        for target in group.targets:
            yield from self._of_target(target)

    def _of_history(self) -> Iterator[Fact]:
        group = self._group
        for key, field in (("effectiveFrom", group.effective_from), (end_key(group.spec), group.effective_to)):
            if field:
                yield Fact(f"mappings.{key}", (), self._field(field))
        if group.sequence:
            yield Fact("mappings.sequenceBy", (), tuple(atom for own in group.sequence for atom in self._field(own)))
        if group.spec.holds_keys is False:
            yield Fact("mappings.holdsKeys", (), ("false",))
        for key, time in (("since", group.since), ("until", group.until)):
            if time:
                yield Fact(f"mappings.{key}", (), (time.isoformat(" "),))

    def _of_lookup(self, lookup: Lookup) -> Iterator[Fact]:
        about = self._lookup(lookup)
        yield Fact("mappings.lookups.loadingPattern", about, ("full" if lookup.is_full else "incremental",))
        if lookup.spec.join == "inner":
            yield Fact("mappings.lookups.join", about, ("inner",))
        if lookup.spec.when_missing != "empty":
            yield Fact("mappings.lookups.whenMissing", about, (lookup.spec.when_missing,))
        on = sorted(lookup.on, key=lambda pair: lookup.published.fields.index(pair[1]))
        ends = (atom for own, theirs in on for atom in (*self._field(own), "=", about[0].column(theirs.key)))
        yield Fact("mappings.lookups.on", about, tuple(ends))

    def _of_target(self, target: Target) -> Iterator[Fact]:
        owner, about = target.entity.ref, _target(target)
        level = (self._group.source.ref.column(label(target.level)),) if target.level else ()
        deletes = ("deleted by deleteWhen",) if self._group.delete_when and target.is_own else ()
        yield Fact(
            "mappings.mappings.to", about, (*level, *(_target(target.owner.target) if target.owner else ()), *deletes)
        )
        span = column_refs(owner, [target.span]) if target.span else ()
        yield Fact(
            "mappings.loadingPattern", about, (target.pattern, *span, *map(str, filter(None, [target.span_days])))
        )
        if target.replace_by:
            yield Fact("mappings.replaceBy", about, column_refs(owner, target.replace_by))
        for column in target.columns:
            value, own = target.mapped[column.name], (owner.column(column.identity), target.role or "")
            yield Fact("mappings.mappings.value", own, self._value(value))
            yield Fact("mappings.mappings.from", own, _conversion(value, column))
            if value.unchanged_when:
                yield Fact("mappings.mappings.unchangedWhen", own, self._expression(value.unchanged_when))
        filters = {"key": target.key_filters, "own": target.own_filters, "other": target.other_filters}
        for kind, expressions in filters.items():
            yield from (
                Fact("mappings.mappings.filter", (*about, kind, *self._expression(expression)), ())
                for expression in expressions
            )
        for rank, sort in enumerate(target.sorts, 1):
            order = "descending" if sort.is_descending else "ascending"
            yield Fact("mappings.mappings.sortOrder", (*about, f"rank {rank}"), (*self._value(sort.value), order))
        if target.group.on_duplicate == "last" or target.group.effective_from:
            yield Fact("mappings.mappings.sortOrder", about, (str(len(target.sorts)),))
        for reference in target.references:
            yield Fact("mappings.mappings.via", (*about, Ref("object", reference.parent), reference.role or ""), ())
        # Of two groups that are otherwise equal, the first by name wins an attribute.
        for rival in self._project.targets_of(target.entity):
            if rival.group.priority == target.group.priority and any(
                column.name in rival.mapped for column in target.values
            ):
                is_first = target.group.name <= rival.group.name
                yield Fact("mappings.name", (*about, Ref("group", rival.group.name)), (as_atom(is_first),))

    def _value(self, value: Value) -> Atoms:
        if value.calculation:
            return self._expression(value.calculation)
        return (
            self._field(value.field) if value.field and value.constant is None else ("constant", value.constant or "")
        )

    def _expression(self, expression: Expression) -> Atoms:
        return tuple(
            atom for part in expression.parts for atom in ([part] if isinstance(part, str) else self._field(part))
        )

    def _field(self, field: Field) -> Atoms:
        if not isinstance(field, LookedUp):
            return (self._group.source.ref.column(field.key),)
        source, place = self._lookup(next(lookup for lookup in self._group.lookups if field in lookup.fields))
        return (place, source.column(field.original.key))

    def _lookup(self, lookup: Lookup) -> tuple[Ref, str]:
        """Identify a lookup by its source and its place among those of that source, so that its name may change."""
        same = [other.name for other in self._group.lookups if other.spec.source == lookup.spec.source]
        return lookup.published.source.ref, lookup_place(same.index(lookup.name))


def lookup_place(index: int) -> str:
    return f"lookup {index + 1}" if index else ""


def _target(target: Target) -> Atoms:
    return target.entity.ref, target.role or ""


def _conversion(value: Value, column: Column) -> Atoms:
    """Return what, besides its text, decides a mapping's value. A plain copy is the same in a wider column."""
    if value.calculation or not value.field:
        return (str(column.type),)
    if column.type == VARCHAR:
        return (str(value.field.column.type),)
    return (value.field.time_zone,) if column.type == TIMESTAMP and value.field.time_zone != "UTC" else ()

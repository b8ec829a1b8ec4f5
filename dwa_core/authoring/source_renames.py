"""Renames a source, its fields or a follow-up in all the items that name them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from dwa_core.authoring.dependents import FOLLOW_UPS, LAYERS
from dwa_core.authoring.snapshot import Item, Snapshot
from dwa_core.authoring.values import Values, mapped
from dwa_core.project.resolve.expressions import Scope
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import Field, LookedUp
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.source import LIST

Rename = Callable[[str], str]


def with_renames(
    snapshot: Snapshot, kind: str, old: Item, new: Values, fields: Mapping[str, str]
) -> Iterator[tuple[Item, Values]]:
    """Yield the other items, with their values once a source or a follow-up and its fields have their new names.

    What a field's name means is known only in a valid project. In any other, nothing follows a field.
    """
    renamer = (
        _FieldRenamer(snapshot.project, old.name, new)
        if kind == "sources" and fields and not snapshot.problems
        else None
    )
    for item_kind in ("mappings", *FOLLOW_UPS):
        for item in (other for other in snapshot.items(item_kind) if (item_kind, other.name) != (kind, old.name)):
            values = item.values
            if renamer and item_kind in ("mappings", "checks"):
                values = renamer.group(values) if item_kind == "mappings" else renamer.check(values)
            yield (
                item,
                _with_name(item_kind, values, kind, old.name, new["name"]) if new["name"] != old.name else values,
            )


def _with_name(item_kind: str, values: Values, kind: str, old: str, new: str) -> Values:
    """Return the values of an item of `item_kind`, after an item of `kind` is renamed from `old` to `new`."""

    def name(text: Any) -> Any:
        return new if text == old else text

    def keeping_its_name(key: str) -> Callable[[Any], Any]:
        """Return a change that keeps the old name as a label, as lookup fields and fact columns are named after it."""
        return lambda use: {"name": old} | use | {key: new} if isinstance(use, dict) and use.get(key) == old else use

    def subject(check: Any) -> Any:
        return (
            mapped(check, table=name)
            if isinstance(check, dict) and check.get("layer") == LAYERS.get(kind, 0)
            else check
        )

    if item_kind == "mappings":
        return mapped(values, source=name, lookups=keeping_its_name("source")) if kind == "sources" else values
    values = mapped(values, dependencies=name, before=name, dimensions=keeping_its_name("dimension"))
    return subject(mapped(values, against=subject)) if item_kind == "checks" else values


class _FieldRenamer:
    """Renames one source's fields in the groups and checks of a valid project."""

    def __init__(self, project: Project, source: str, new: Values) -> None:
        self._project, self._source, self._dialect = project, source, project.settings.target.sql_dialect
        entries = [entry for entry in new.get("fields") or [] if isinstance(entry, dict) and "renamedFrom" in entry]
        self._renames = {(entry.get("path"), entry["renamedFrom"]): str(entry.get("fieldKey")) for entry in entries}

    def group(self, values: Values) -> Values:
        group = self._project.groups[values["name"].strip()]
        fields = self._project.sources[group.source.name].fields
        name = self._rename_among(
            [*fields, *(field for used in group.lookups for field in used.fields)], group.source.name
        )

        def sql(text: str) -> str:
            from dwa_core.authoring.renamed_sql import with_renamed_names

            return with_renamed_names(text, self._dialect, name)

        def mapping(entry: Values) -> Values:
            # A filter such as `> 0` is only half a predicate, so it is given a subject for the parser.
            subject = "dwa_subject "
            return mapped(
                entry,
                optionalCalculation=sql,
                **{"from": name},
                **dict.fromkeys(("filter", "unchangedWhen"), lambda text: sql(subject + text).removeprefix(subject)),
            )

        def lookup(entry: Values) -> Values:
            other = entry["source"].strip()
            theirs = self._rename_among(list(self._project.sources[other].fields), other)
            return entry | {"on": {name(ours): theirs(their_field) for ours, their_field in entry["on"].items()}}

        return mapped(
            values,
            mappings=mapping,
            lookups=lookup,
            **dict.fromkeys(("effectiveFrom", "effectiveTo", "effectiveThrough", "sequenceBy"), name),
            **dict.fromkeys(("where", "deleteWhen", "truncateWhen"), sql),
        )

    def check(self, values: Values) -> Values:
        values = mapped(values, against=self.check)
        if (values.get("layer"), values.get("table")) != ("published", self._source):
            return values
        flat = {loose(old): new for (path, old), new in self._renames.items() if not path}

        def column(name: str) -> str:
            return flat.get(loose(name), name)

        def where(text: str) -> str:
            from dwa_core.authoring.renamed_sql import with_renamed_names

            return with_renamed_names(text, self._dialect, column)

        return mapped(values, column=column, columns=column, where=where)

    def _rename_among(self, fields: list[Field], source: str) -> Rename:
        """Return the function that gives a field's new name, as one who sees these fields would write it."""
        scope = Scope(fields, self._dialect)

        def rename(name: str) -> str:
            found = scope.find(name.strip())
            field, owner = (found.original, found.source) if isinstance(found, LookedUp) else (found, source)
            if (
                not field
                or owner != self._source
                or not (new := self._renames.get((field.spec.path, field.spec.field_key)))
            ):
                return name
            written, last = name.strip().replace(LIST, ""), field.spec.field_key.replace(LIST, "")
            # One that is called by its alias keeps that.
            return written[: -len(last)] + new.replace(LIST, "") if written.lower().endswith(last.lower()) else name

        return rename

"""Renames an object's attributes in all the items that name them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from dwa_core.authoring.mapper import describe_group
from dwa_core.authoring.snapshot import Item, Snapshot
from dwa_core.authoring.values import Values, mapped
from dwa_core.project.marts.bases import ObjectBasis
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.entities import Model
from dwa_core.project.resolve.expressions import ExpressionError
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.naming import loose, words


class AttributeRenames:
    """Holds new names for some attributes of one object, and what those change in the project.

    What the names in marts and checks mean is known only in a valid project. In any other, only objects and mappings
    follow.
    """

    def __init__(self, snapshot: Snapshot, name: str, renames: Mapping[str, str]) -> None:
        self._snapshot, self._name = snapshot, name
        self._by_object = _with_shared_keys(snapshot.model, name, renames)
        resolved = {} if snapshot.problems else self._by_object
        self._renamers = [_ColumnRenamer(snapshot.project, owner, names) for owner, names in resolved.items()]

    def changes(self) -> Iterator[tuple[Item, Values]]:
        """Yield each item that may name the attributes, with its new values. The object itself is left as it is."""
        for kind in ("models", "mappings", "marts", "checks"):
            for item in self._snapshot.items(kind):
                yield item, self._renamed(kind, item)

    def declared_in(self, values: Values) -> Values:
        """Return the object's new values with each rename declared, and with a span that follows it."""
        renames = self._by_object[self._name]
        earlier = {new: old for old, new in renames.items()}

        def attribute(entry: Values) -> Values:
            return entry | {"renamedFrom": earlier[entry["name"]]} if entry.get("name") in earlier else entry

        return mapped(values, attributes=attribute, spanAttribute=lambda name: renames.get(name, name))

    def _renamed(self, kind: str, item: Item) -> Values:
        values = item.values
        if kind == "models":
            shared = self._by_object.get(item.name) if item.name != self._name else None
            return _with_attributes(values, shared) if shared else values
        if kind == "mappings":
            for name, renames in self._by_object.items():
                values = with_renamed_attributes(self._snapshot, values, name, renames)
            return values
        for renamer in self._renamers:
            values = renamer.mart(values) if kind == "marts" else renamer.check(values)
        return values


def _with_shared_keys(model: Model, name: str, renames: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return the renames by object, with those that they force in children.

    A child's attribute that is also its column for a parent's key has to stay that column.
    """
    found, naming = {name: dict(renames)}, model.naming
    references = [
        reference for entity in model.entities.values() if not entity.is_pair for reference in entity.references
    ]
    pending = [(name, old, new) for old, new in renames.items()]
    for parent, old, new in pending:
        for reference in references:
            if reference.parent != parent or old not in [part.name for part in model.objects[parent].key]:
                continue
            before, after = (naming.parent_column(reference.role, parent, part) for part in (old, new))
            for shared in (attribute.name for attribute in model.objects[reference.child].attributes):
                if naming.column(shared) == before != after and shared not in found.get(reference.child, {}):
                    renamed = new if naming.column(new) == after else "".join(map(str.capitalize, words(after)))
                    found.setdefault(reference.child, {})[shared] = renamed
                    pending.append((reference.child, shared, renamed))
    return found


def _with_attributes(values: Values, renames: Mapping[str, str]) -> Values:
    def attribute(entry: Values) -> Values:
        old = entry["name"]
        return entry | {"name": renames[old], "renamedFrom": old} if old in renames else entry

    return mapped(values, attributes=attribute, spanAttribute=lambda name: renames.get(name, name))


class _ColumnRenamer:
    """Renames one object's attributes in the marts and checks of a valid project."""

    def __init__(self, project: Project, name: str, renames: Mapping[str, str]) -> None:
        self._project, self._catalog, self._entity = project, Catalog(project), project.entities[name]
        self._dialect, column = project.settings.target.sql_dialect, project.settings.naming.column
        self._attributes = {column(old): new for old, new in renames.items()}
        self._columns = {old.lower(): column(new) for old, new in self._attributes.items() if old != column(new)}
        self._tables = {self._entity.table.lower(), self._entity.history.lower()}

    def mart(self, values: Values) -> Values:
        """Return a mart with the new names.

        Its columns keep theirs, so that it needs no rebuild and reports still work.
        """
        hops = self._project.marts[values["name"].strip()].hops
        if not hops:
            return mapped(values, sql=self._sql)
        basis = ObjectBasis(hops[0].entity, self._project, self._catalog)
        key = {column.name for column in hops[0].entity.key}

        def path(text: str) -> str:
            *steps, last = text.strip().split(".")
            with suppress(ExpressionError):
                if basis.end(basis.path(steps)).name == self._entity.name and (new := self._attribute(last)) != last:
                    return ".".join([*steps, new])
            return text

        def formula(text: str) -> str:
            from dwa_core.authoring.renamed_sql import with_renamed_names

            return with_renamed_names(text, self._dialect, path)

        def column(entry: Values) -> Values:
            if entry.keys() & {"from", "calculation"} or (new := path(entry["name"])) == entry["name"]:
                return mapped(entry, calculation=formula, **{"from": path})
            return entry | {"name" if self._project.settings.naming.column(entry["name"]) in key else "from": new}

        return mapped(values, columns=column, dimensions=lambda use: mapped(use, by=path, asOf=formula))

    def check(self, values: Values) -> Values:
        values = mapped(values, sql=self._sql, against=self.check)
        if not self._is_the_object(values.get("layer", "core"), values.get("table")):
            return values
        return mapped(values, column=self._attribute, columns=self._attribute, where=self._where)

    def _is_the_object(self, layer: str, table: str | None) -> bool:
        listed = self._catalog.find(layer, (table or "").strip())
        return bool(listed and (listed.layer, listed.name) == ("core", self._entity.name))

    def _attribute(self, name: str) -> str:
        column = self._catalog.layers["core"][self._entity.name].column(name)
        new = self._attributes.get(column.name, name) if column else name
        return name if loose(new) == loose(name) else new

    def _where(self, predicate: str) -> str:
        from dwa_core.authoring.renamed_sql import with_renamed_names

        return with_renamed_names(predicate, self._dialect, lambda name: self._attribute(name.rpartition(".")[2]))

    def _sql(self, sql: str) -> str:
        from dwa_core.authoring.renamed_sql import with_renamed_columns

        return (self._mentions(sql) and with_renamed_columns(sql, self._dialect, self._tables, self._columns)) or sql

    def _mentions(self, sql: str) -> bool:
        words = set(re.findall(r"\w+", sql.lower()))
        return bool(words & self._tables and words & self._columns.keys())


def with_renamed_attributes(snapshot: Snapshot, group: Values, name: str, renames: dict[str, str]) -> Values:
    """Return a group that maps the same fields to an object's attributes under their new names."""
    targets = {f"{name}.{old}": f"{name}.{new}" for old, new in renames.items()}
    written = group.get("mappings", [])
    mappings = [
        mapping | {"to": targets[mapping["to"]]}
        if isinstance(mapping, dict) and str(mapping.get("to")) in targets
        else mapping
        for mapping in written
    ]
    if group.get("autoMap") == name:
        mappings += [
            {"from": link.field, "to": targets[to]}
            for link in describe_group(snapshot, group).links
            if link.position is None and (to := f"{name}.{link.attribute}") in targets
        ]
    is_described = group.get("autoMap") == name or any(
        isinstance(mapping, dict) and str(mapping.get("to")).startswith(f"{name}.") for mapping in written
    )
    if is_described and (span := renames.get(str(group.get("spanAttribute")))):
        group = group | {"spanAttribute": span}
    if isinstance(replace_by := group.get("replaceBy"), str | list):
        known = targets | (renames if is_described else {})
        old = [replace_by] if isinstance(replace_by, str) else replace_by
        if (new := [known.get(str(part), part) for part in old]) != old:
            group = group | {"replaceBy": new}
    return group if mappings == list(written) else group | {"mappings": mappings}

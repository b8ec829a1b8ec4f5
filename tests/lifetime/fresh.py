"""Builds a warehouse anew from the final project and the contents that the model counts, and compares the two."""

from dataclasses import replace
from itertools import zip_longest

from dwa_core.deploy.deploy import deploy
from dwa_core.runtime.erasing import erase
from tests.lifetime.model import DAYS
from tests.lifetime.options import OPTIONS, Kind
from tests.lifetime.project import GROUPS, SOURCES
from tests.lifetime.tables import LAYERS, assert_same

_AUDIT_COLUMNS = ("dwa_loaded_at", "dwa_run_id", "dwa_record_source", "dwa_content_id")
_KEYS = ("dwa_key", "dwa_parent_key")


def build_fresh(model, warehouse):
    """Land the contents in use. A path needs several, in turn, where a group falls back to an earlier one.

    It retains everything, and erases ahead of the files.
    """
    project = model.project
    for option in ("Prepare", "Copy", "Doomed", "Known", "DimLegacy"):
        project = project.with_option(option, None)
    for option in (option for option, (kind, _) in OPTIONS.items() if kind == Kind.RETAIN):
        project = project.with_option(option, None)
    project.write(warehouse.site)
    if model.erased:
        with warehouse.site.opened() as embedded:
            deploy(embedded.services)
            for key in model.erased:
                erase(embedded.services, project.name("Customer"), [[str(key)]], "tester")
    # A path with no content in use still makes its delivery partial.
    needed = [model.in_use(path) or model.standing(path)[:1] for path in model.seen]
    visits = [[one] for one in model.visits] if project["visits"] == "undated" else [model.visits]
    for deliveries, *contents in list(zip_longest(visits, *needed)) or [[()]]:
        for seen in filter(None, contents):
            warehouse.land(seen.as_read(), project)
        for delivery in deliveries or ():
            delivery.land(warehouse.site)
        warehouse.call("run")
    for contents in needed:
        for seen in contents:
            if _needs_approval(model, seen):
                number = ["--content", warehouse.content_id(seen.content)] if seen is not contents[-1] else []
                warehouse.call("approve", seen.content.path, *number)


def _needs_approval(model, seen):
    return seen.decision == "approved" and model.is_held(replace(seen, decision=None))


def check_equals_fresh(model, tables, fresh):
    """Every layer has the same tables, columns and rows as a fresh build, less what `retain` has dropped or sealed."""
    project = model.project
    sealed = [source for source in SOURCES if model.horizons[source] > DAYS.start]
    pruned = {project.table("published", source) for source in sealed}
    pruned |= {project.table("mart", "FactFile")} if "crm" in sealed else set()
    is_whole = model.has_whole_history()
    if model.visits_horizon > DAYS.start:
        pruned |= {name for name in tables.columns if name.startswith("published.visits")}
        # A whole timeline corrects the past, and so may a period's end, but not where that is sealed.
        if project["visits"] in ("timelines", "periods"):
            is_whole = False
            pruned.add(project.table("mart", "DailyVisit"))
    legacy = project.table("mart", "DimLegacy")
    names = [name for layer in LAYERS for name in sorted(tables.columns) if name.startswith(layer) and name != legacy]
    fresh_names = [name for name in fresh.columns if name.startswith(LAYERS)]
    assert_same("The tables differ from a fresh build", names, fresh_names)
    for name in names:
        found, expected = tables.columns[name].values(), fresh.columns[name].values()
        assert_same(f"The columns of {name} differ from a fresh build", found, expected)
        if name in pruned:
            continue
        found, expected = _derived_rows(model, tables, name), _derived_rows(model, fresh, name)
        if not is_whole:
            found, expected = _present_rows(project, name, found), _present_rows(project, name, expected)
        if name == project.table("mart", "DimCustomer") and model.horizons["Customer"] > DAYS.start:
            found, expected = _without_dropped_values(model, found, expected)
        assert_same(f"{name} differs from a fresh build", found, expected)


def _without_dropped_values(model, found, expected):
    """Expect NULL for the values that a group has left with a member, once `retain` has dropped their version."""
    column = model.project.column
    members = {row[column("Id")] for row in expected}
    dropped = {key for key in members if model.has_dropped_all_of("customers", key)}

    def blanked(rows, *names):
        nulls = dict.fromkeys(map(column, names))
        return [
            {name: nulls.get(name, row[name]) for name in row} if row[column("Id")] in dropped else row for row in rows
        ]

    return blanked(found, "RowHashType1"), blanked(expected, "RowHashType1", "Label", "Place", "Credit")


def _present_rows(project, name, rows):
    """Keep only what a table says of the present."""
    column = project.column
    if name.startswith(("ensemble.hub", "ensemble.link")):
        return []
    dated = {"dwa_valid_from", "dwa_row", *map(column, ("RowStartDate", "RowHashType2")), column("DimCustomer", "Key")}
    # A deleted member that has lost all of its versions is only inferred.
    gone = ("dwa_valid_to", column("RowIsDeleted"), column("RowIsInferred"))
    return [
        {name: value for name, value in row.items() if name not in dated}
        for row in rows
        if row.get(column("RowIsCurrent"), True) and not any(map(row.get, gone))
    ]


def _derived_rows(model, tables, name):
    """Give a table's rows, less all that does not follow from the project and the files."""
    project = model.project
    column, rows = project.column, tables[name]
    left_out = {*_AUDIT_COLUMNS, *map(column, ("RowAuditId", "RowRecordSource", *project.target_columns()))}
    if project["surrogateKeys"] == "sequence":
        left_out |= set(_KEYS)
    if model.erased and project["sensitive id"]:
        left_out |= {*_KEYS, column("RowHashType1")}  # Each warehouse draws its own tokens.
    if model.erased and any(_has_sealed_start(model, group) for group in model.groups()):
        left_out.add("dwa_row")  # A sealed version keeps its row, though one from before `since` now equals it.
    if name == project.table("mart", "DimPlace"):
        rows = [row for row in rows if row[column("RowIsCurrent")] and not row[column("RowIsDeleted")]]
        left_out |= {column("DimPlace", "Key"), column("RowStartDate")}
    key = column("DimCustomer", "Key")
    if key in tables.columns[name]:
        members = tables.pick(project.table("mart", "DimCustomer"), key, column("Id"), column("RowStartDate"))
        versions = {number: (member, start) for number, member, start in members}
        rows = [row | {key: versions.get(row[key], "no such version")} for row in rows]
    return [{name: value for name, value in row.items() if name not in left_out} for row in rows]


def _has_sealed_start(model, group):
    return "since" in model.project.bounds(group) and model.horizons[GROUPS[group]] > DAYS.start

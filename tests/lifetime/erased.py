"""What must hold after each step of the keys that are erased, and of the data that `retain` drops."""

from datetime import datetime

from tests.erasing import files_with
from tests.lifetime.contents import marker
from tests.lifetime.forgetting import AGEING_OBJECTS
from tests.lifetime.model import DAYS
from tests.lifetime.project import SOURCES
from tests.lifetime.tables import assert_same


def _markers_of(model):
    """List the texts that only the erased people's values have."""
    fields = ["name", "email", "credit", "note", *["address"] * model.project["sensitive address"]]
    return [marker(field, key) for key in model.erased for field in fields]


def check_erased(model, tables):
    """No table of DWA's has a value of an erased key, and no dimension has an attribute for it."""
    project, markers = model.project, _markers_of(model)
    for name, rows in tables.all_rows().items():
        # A table that a task made is out of reach, once that task is gone.
        if name != "own.copied" or project["Copy"]:
            left = [row for row in rows if any(text in str(row).lower() for text in markers)]
            assert_same(f"{name} has erased values", left, [])
    for mart, member, *columns in (("DimCustomer", "Id", "Label", "Place"), ("DimPlace", "Person", "Home")):
        if project.has(mart):
            rows = tables.pick(project.table("mart", mart), *map(project.column, (member, *columns)))
            rows = [row for row in rows if model.is_erased(row[0])]
            expected = [(model.shown_key(abs(row[0])), *[None] * len(columns)) for row in rows]
            assert_same(f"{mart} has erased values", rows, expected)
    assert_same("Erasures are unfinished", [row for row in tables["dwa.erasures"] if not row["finished_at"]], [])


def check_files(model, tables, site):
    """No file of DWA's has an erased value, not even in a database's free blocks, unless a task's table has it."""
    copied = str(tables.rows.get("own.copied")).lower()
    markers = [text for text in _markers_of(model) if text not in copied]
    assert_same("Erased values are left", files_with(site, *markers), [])


def check_horizons(model, tables):
    """Each source is sealed up to the model's horizon, and no object has a version that its `retain` drops."""
    project = model.project
    found = {
        name: _day(horizon) or DAYS.start
        for kind, name, horizon in tables.pick("dwa.epochs", "kind", "name", "horizon")
        if kind == "source" and name != "visits"
    }
    expected = {project.name(source): model.horizons[source] for source in SOURCES}
    assert_same("The horizons differ from the model", found.items(), expected.items())
    for thing in AGEING_OBJECTS:
        rows, horizon = tables[project.table("core", thing, "History")], model.wanted_horizon(thing)
        ended = [row for row in rows if row["dwa_valid_to"] and _day(row["dwa_valid_to"]) <= horizon]
        assert_same(f"{thing} has versions that had ended by day {horizon}", ended, [])


def _day(text):
    return text and datetime.fromisoformat(text).day

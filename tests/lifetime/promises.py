"""What must hold after each step: against the model, against the tables themselves, and against the step before."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from tests.lifetime.contents import FIELDS
from tests.lifetime.model import DAYS
from tests.lifetime.project import DIMENSIONS, GROUPS, IMPORTED_CITIES, MARTS, SOURCES, TASKS, UNWRITTEN
from tests.lifetime.tables import assert_same


def check_published(model, tables):
    """Published has the valid rows of the accepted contents, and no others. Of sealed ones it may lack some."""
    project = model.project
    for source in SOURCES:
        fields = [name for name in FIELDS[source] if name != "email" or project["email field"]]
        table = project.table("published", source)
        found = [
            (path, number, *map(_comparable, fields, values))
            for path, number, *values in tables.pick(table, "dwa_path", "dwa_row", *map(project.column, fields))
        ]
        expected = [
            (seen.content.path, number, *(row[name] for name in fields))
            for seen in filter(None, map(model.accepted, model.paths(source)))
            for number, row in model.valid_rows(seen).items()
        ]
        expected = [row for row in expected if row in found or not model.is_sealed(model.seen[row[0]][0].content)]
        assert_same(f"{table} differs from the model", found, expected)


def check_histories(model, tables):
    """On each day, each object has the keys and values that the model gives it."""
    project = model.project
    objects = {
        "Customer": ("Id", "Name", "City", "Credit", "Email", "Rank"),
        "Sale": ("Ref", "Buyer", "Amount", "Day", "Address"),
        **({"Currency": ("Symbol", "Rate")} if project["currencies"] else {}),
    }
    for thing, (key, *attributes) in objects.items():
        columns = {name: project.column(*(("Customer", "Id") if name == "Buyer" else (name,))) for name in attributes}
        table, found = project.table("core", thing, "History"), []
        for row in tables[table]:
            values = {name: _comparable(name, row.get(column)) for name, column in columns.items()}
            start, end = (row[name] and _time(row[name]).day for name in ("dwa_valid_from", "dwa_valid_to"))
            days = range(start, end or DAYS.stop)
            found += [(day, row[project.column(key)], *values.values()) for day in days]
        expected = [(*slot, *map(values.get, attributes)) for slot, values in model.history(thing).items()]
        # A day before the object's horizon may have lost its version or, of several groups, what one of them said.
        horizon = model.horizons.get(thing, DAYS.start)
        is_exact = thing != "Customer" or not project["ranks"]
        found = [row for row in found if row[0] >= horizon or is_exact]
        expected = [row for row in expected if row[0] >= horizon or row in found]
        if model.depends_on_kept_rows:
            source = {"Customer": "crm", "Sale": "orders", "Currency": "rates"}[thing]
            is_restated = thing == "Sale" and project["Sale pattern"] == "transaction"
            end = DAYS.start if is_restated else model.horizons[source]
            found, expected = ([row for row in rows if row[0] < end] for rows in (found, expected))
        assert_same(f"{table} differs from the model, as (day, {key}, {', '.join(attributes)})", found, expected)


def check_parents(project, tables):
    """Core has each customer that a sale refers to, also on an engine that has no foreign keys."""
    buyers = set(tables.pick(project.table("core", "Sale"), project.column("Customer", "Id")))
    missing = buyers - {(None,), *tables.pick(project.table("core", "Customer"), project.column("Id"))}
    assert not missing, f"Core lacks the customers {sorted(missing)}, which sales refer to."


def check_problems(model, problems):
    """The command reports what the model holds and the task that must fail, and nothing else."""
    project = model.project
    newest = [standing[0] for standing in map(model.standing, model.seen) if standing]
    expected = {("held", seen.content.path) for seen in newest if not model.is_acceptable(seen)}
    expected |= {("held", content.path) for content in model.held_late()}
    for group in model.groups():
        accepted = filter(None, map(model.accepted, model.paths(GROUPS[group])))
        if not all(model.can_load(group, seen) for seen in accepted):
            expected.add(("held", project.name(group)))
    found = {(problem["kind"], problem["group"] or problem["subject"].split()[-1]) for problem in problems}
    # The task that must fail need not have run while its source has nothing loaded.
    doomed = ("failed", project.name("Doomed"))
    if project["Doomed"] and (doomed in found or any(model.loaded("sales", path) for path in model.paths("orders"))):
        expected.add(doomed)
    if model.depends_on_kept_rows:
        found, expected = ({problem for problem in own if problem[0] != "held"} - {doomed} for own in (found, expected))
    reasons = "".join(f"\n  {problem['subject']}: {problem['reason']}" for problem in problems)
    assert_same(f"The problems differ from the model{reasons}\n", found, expected)


def check_not_stale(project, tables, things):
    """Each of these follow-ups shows what its inputs hold now."""
    for thing in things:
        if outcome := _shown_and_true(project, tables, thing):
            assert_same(f"{project.name(thing)} is stale", *outcome)


def _shown_and_true(project, tables, thing):
    def pick(schema, table, *columns):
        names = [column if column.startswith("dwa_") else project.column(*column.split()) for column in columns]
        return tables.pick(project.table(schema, table), *names)

    def members(*columns):
        rows = pick("mart", thing, "RowIsCurrent", "RowIsDeleted", "RowIsInferred", *columns)
        return [row[3:] for row in rows if row[:3] == (True, False, False) and row[3] is not None]

    customers = pick("core", "Customer", "Id", "Name", "City", "dwa_is_inferred")
    delivered = [(key, name, city) for key, name, city, is_inferred in customers if not is_inferred]
    homes = [(key, city) for key, _, city in delivered]
    match thing:
        case "DimCustomer":
            # A group that lets go of a member leaves its last values. In that group's rows, a name is never empty.
            history = project.table("core", "Customer", "History")
            columns = ("dwa_valid_from", *map(project.column, ("Id", "Name", "City")))
            last = {row[1]: row[1:] for row in sorted(row for row in tables.pick(history, *columns) if row[2])}
            return members("Id", "Label", "Place"), [last.get(row[0], row) for row in delivered]
        case "DimPlace":
            return members("Person", "Home"), homes
        case "FactSale":
            sales = pick("core", "Sale", "Ref", "Amount")
            true = [(ref, amount and amount * project["fact factor"]) for ref, amount in sales]
            return pick("mart", thing, "Ref", "Scaled"), true
        case "FactBuyer":
            buyers = Counter(buyer for (buyer,) in pick("core", "Sale", "Customer Id") if buyer)
            return pick("mart", thing, "Buyer", "Sales"), buyers.items()
        case "FactFile":
            paths = Counter(path for (path,) in pick("published", "crm", "dwa_path"))
            return pick("mart", thing, "Path", "Records"), paths.items()
        case "Copy":
            return tables.pick("own.copied", "id", "name", "city") if "own.copied" in tables.rows else [], delivered
        case "Stamp":
            values = [row for mart in filter(project.has, MARTS) for row in pick("mart", mart, "Mark", "Memo")]
            return [row for row in values if UNWRITTEN in row or None in row], []
        case "Known":
            results = sorted(tables.pick("dwa.check_results", "started_at", "name", "value"))
            values = [value for _, name, value in results if name == project.name(thing)]
            return values[-1:] or [0], [len(customers) - len(delivered)]
    return None


def check_nothing_ran(before, earlier, after, tables, report):
    """A rename or a label reads and runs nothing, but for follow-ups whose own SQL had to follow it."""
    old, new = before.followups(), after.followups()
    rewritten = {
        after.name(thing)
        for thing in new
        if any(old[thing].get(key) != new[thing].get(key) for key in ("sql", "runCommand"))
    }
    if after.name("FactBuyer") in rewritten and after["DimCustomer"]:
        # The dimension infers members from that query, and the other fact follows the dimension.
        rewritten |= {after.name("DimCustomer"), after.name("FactSale")}
    rewritten |= {declared["name"] for declared in new.values() if rewritten & set(declared.get("dependencies", []))}
    # A field's new name may be what an unreadable file was waiting for.
    renames_field = any(before.name(name) != after.name(name) for names in FIELDS.values() for name in names)
    read = [file["path"] for file in report["files"] if not (renames_field and file["problem"])]
    assert_same("A cosmetic change has read files", read, [])
    loaded = {run["mapping_group"] for run in _new_runs(earlier, tables, "dwa.runs")}
    assert_same("A cosmetic change has run loads", loaded, [])
    ran = {run["name"] for log in ("dwa.task_runs", "dwa.check_results") for run in _new_runs(earlier, tables, log)}
    assert_same("A cosmetic change has run follow-ups", ran - rewritten, [])


def check_logs_follow(before, earlier, after, tables):
    """What was logged of a source, a group or a follow-up is still there, under its present name."""
    logs = [
        ("dwa.files", "source", "path", SOURCES),
        ("dwa.runs", "mapping_group", "run_id", GROUPS),
        ("dwa.task_runs", "name", "run_id", (*MARTS, *TASKS)),
        ("dwa.check_results", "name", "run_id", ("Known",)),
    ]
    for table, column, identity, things in logs:
        names = {before.name(thing): after.name(thing) for thing in things if before.has(thing) and after.has(thing)}
        expected = {(names[name], entry) for name, entry in earlier.pick(table, column, identity) if name in names}
        assert_same(f"{table} has lost entries", expected & set(tables.pick(table, column, identity)), expected)


def check_prepared(project, earlier, tables, groups):
    """The pre-processing task ran in this step, before the last load of each group that has something new."""

    def started(table, column, thing):
        runs = _new_runs(earlier, tables, table)
        return [_time(run["started_at"]) for run in runs if run[column] == project.name(thing)]

    prepared = started("dwa.task_runs", "name", "Prepare")
    for group in groups:
        loads = started("dwa.runs", "mapping_group", group)
        assert loads, f"No load is logged of {group}, which has something new."
        assert prepared, f"The pre-processing task did not run, though {group} has something new."
        assert min(prepared) <= max(loads), f"The pre-processing task ran only after {group} had loaded."


def _new_runs(earlier, tables, log):
    old = {run["run_id"] for run in earlier[log]} if earlier else set()
    return [run for run in tables[log] if run["run_id"] not in old]


class OnlyCopies:
    """Remembers what no file can give again: dimension keys, past versions and Target values."""

    def __init__(self):
        self._meanings = {}  # By dimension and key, the version that the key has ever meant.
        self._members = {}  # Likewise, its member.
        self._keys = {}  # By dimension and version, its key after the last step.
        self._targets = {}  # By mart and row, its Target values after the last step.

    def forget(self, mart):
        for memory in (self._meanings, self._members, self._keys, self._targets):
            memory.pop(mart, None)

    def check(self, model, tables):
        project = model.project
        for mart in MARTS:
            if not project.has(mart):
                self.forget(mart)
                continue
            if mart in DIMENSIONS:
                self._check_keys(model, tables, mart)
            self._check_targets(project, tables, mart)

    def _check_keys(self, model, tables, mart):
        project = model.project
        versions, meanings = _versions(project, tables, mart), self._meanings.setdefault(mart, {})
        members = [(key, version[0] and abs(version[0])) for key, version in versions]
        meant = [(key, self._members.setdefault(mart, {}).setdefault(key, member)) for key, member in members]
        assert_same(f"A key of {mart} has come to mean another member", members, meant)
        versions = [(key, version) for key, version in versions if _is_lasting(model, mart, version)]
        meant = [(key, meanings.setdefault(key, version)) for key, version in versions]
        assert_same(f"A key of {mart} has come to mean another version", versions, meant)
        before = self._keys.get(mart, {})
        kept = [(before.get(version, key), version) for key, version in versions]
        assert_same(f"A version of {mart} has got another key", versions, kept)
        self._keys[mart] = keys = {version: key for key, version in versions}
        is_on_query = mart == "DimPlace" or (mart == "DimLegacy" and project[mart] != "object")
        lasting = [version for version in before if is_on_query or version[-1] in IMPORTED_CITIES]
        lasting = [version for version in lasting if _is_lasting(model, mart, version)]
        assert_same(f"{mart} has lost versions", [version for version in lasting if version in keys], lasting)

    def _check_targets(self, project, tables, mart):
        before, self._targets[mart] = self._targets.get(mart, {}), {}
        if project["Target columns"]:
            key = {"FactSale": ["Ref"], "FactBuyer": ["Buyer"], "FactFile": ["Path"]}.get(mart, [mart, "Key"])
            columns = project.column(*key), *map(project.column, project.target_columns())
            rows = tables.pick(project.table("mart", mart), *columns)
            assert_same(f"{mart} has lost Target values", rows, [before.get(row[0], row) for row in rows])
            self._targets[mart] = {row[0]: row for row in rows}


def _is_lasting(model, mart, version):
    """Tell whether a version is out of reach of erasures, and of `retain`, which makes a later one the first."""
    member, start, *_ = version
    is_on_object = mart == "DimCustomer" or model.project[mart] == "object"
    horizon = model.horizons["Customer"]
    may_be_first = is_on_object and horizon > DAYS.start and start and _time(start) <= datetime(2026, 1, horizon)
    return not (model.is_erased(member) or may_be_first)


def _versions(project, tables, mart):
    """Pair each key with its version: the member, the start and, where a query gave it, the city."""
    table, key, start = project.table("mart", mart), project.column(mart, "Key"), project.column("RowStartDate")
    if mart == "DimCustomer":
        return [(row[0], row[1:]) for row in tables.pick(table, key, project.column("Id"), start)]
    if mart == "DimPlace":
        return [
            (row[0], row[1:])
            for row in tables.pick(table, key, project.column("Person"), start, project.column("Home"))
        ]
    # An imported version is known by its city, as the start that it shows depends on the dimension's basis.
    is_on_object = project[mart] == "object"
    member = project.column("Id") if is_on_object else replace(project, renames=()).column("Id")
    versions = []
    for number, person, began, city in tables.pick(table, key, member, start, project.column("Abode")):
        is_imported = city in IMPORTED_CITIES
        versions.append(
            (number, (person, None if is_imported else began, city if is_imported or not is_on_object else None))
        )
    return versions


def _time(text):
    return datetime.fromisoformat(text)


def _comparable(name, value):
    return _time(value) if value and name.lower() == "day" else value

"""Adds erasures and `retain` to the plain model."""

from tests.lifetime.contents import INVALID
from tests.lifetime.model import DAYS, OBJECTS, Model
from tests.lifetime.project import GROUPS, SOURCES

AGEING_OBJECTS = {"Customer": "crm", "Sale": "orders"}


class ForgettingModel(Model):
    """Horizons are days of the month. A key that has become a token is its own negative."""

    def __init__(self, project):
        super().__init__(project)
        self.erased = []
        self.horizons = dict.fromkeys((*SOURCES, *AGEING_OBJECTS), DAYS.start)
        self.late = {}  # By path, the content that is held because its day is sealed.
        self.visits = []  # The deliveries of that source that stand, as they came.
        self.visits_horizon, self.last_visits_day = DAYS.start, 0
        self.depends_on_kept_rows = False
        """Which sealed rows are kept is DWA's choice. Once a step makes that matter, only sealed history is known."""
        self._sealed_states = {}  # By group and day, the attributes of each key as they were sealed.

    # Erasure

    def erase(self, key):
        self.erased += [key] * (key not in self.erased)
        for states in self._sealed_states.values():
            for day, state in states.items():
                states[day] = dict(self._erased_version(*version) for version in state.items())

    def shown_key(self, key):
        return -key if key in self.erased and self.project["sensitive id"] else key

    def is_erased(self, key):
        return key is not None and abs(key) in self.erased

    def _erased_version(self, key, values):
        if self.is_erased(values.get("Buyer")):
            values = {
                name: values[name] for name in values if name != "Address" or not self.project["sensitive address"]
            }
            return key, values | {"Buyer": self.shown_key(values["Buyer"])}
        if not isinstance(key, str) and self.is_erased(key):
            return self.shown_key(key), {}
        return key, values

    def _erased_row(self, row):
        project, name = self.project, "buyer" if "buyer" in row else "id"
        text = row.get(name, "")
        if not text.lstrip("-").isdigit() or not self.is_erased(int(text)):
            return row
        if name == "id":
            fields = ["name", "credit", "grade", "email", *["city"] * (not project["city filter"])]
        else:
            fields = ["address", *["currency"] * (not project["lookup"])] * project["sensitive address"]
        blanks = {field: "" for field in fields if row[field] != INVALID}  # A row that was rejected stays so.
        return row | blanks | {name: str(self.shown_key(int(text)))}

    def lacks_needed_fields(self):
        """Tell whether a group has come to need a field that was erased, and that reading its file brings back."""
        needed = ["city"] * self.project["city filter"] + ["currency"] * bool(self.project["lookup"])
        rows = [row for history in self.seen.values() for seen in history for row in seen.rows]
        return any(row.get(field) == "" for row in rows for field in needed)

    def _values(self, group, row, rates):
        values = super()._values(group, row, rates)
        return values and ((None,) * len(values) if self.is_erased(row.get("id")) else values)

    def read_storage(self):
        for path, content in self.storage.items():
            if not self.is_sealed(content):
                self._read_unless_known(content)
            elif not (seen := self.find(content)) or (seen.decision != "retracted" and seen is not self.accepted(path)):
                self.late[path] = self.late[path] if content in self.late.get(path, {}) else {content: "held"}
            else:
                self.late.pop(path, None)
        for seen in (seen for history in self.seen.values() for seen in history):
            seen.rows = tuple(map(self._erased_row, seen.rows))

    def _read_unless_known(self, content):
        """What was erased of a file stays so, though a later project would have kept it."""
        before = seen.rows if (seen := self.find(content)) else ()
        self.read_file(content)
        if before:
            seen.rows = tuple(
                row | {name: "" for name in ("city", "currency") if old.get(name) == ""}
                for old, row in zip(before, seen.rows, strict=True)
            )

    # Retention

    def is_sealed(self, content):
        return content.day < self.horizons[content.source]

    def sealed(self, source):
        """List the accepted contents of a source's sealed deliveries."""
        return [seen for seen in map(self.accepted, self.paths(source)) if seen and self.is_sealed(seen.content)]

    def held_late(self):
        return [content for late in self.late.values() for content, status in late.items() if status == "held"]

    def gone(self, source):
        """A sealed file is never read again, so it is as good as gone."""
        sealed = [seen for path in self.paths(source) for seen in self.seen[path] if self.is_sealed(seen.content)]
        return list(dict.fromkeys([*super().gone(source), *sealed]))

    def wanted_horizon(self, thing):
        """Return the day that lies `retain` before the newest delivery of a source or an object."""
        retain, source = self.project[f"retain {thing}"], AGEING_OBJECTS.get(thing, thing)
        days = [seen.content.day for seen in map(self.accepted, self.paths(source)) if seen]
        return max(days) - retain if days and retain is not None else DAYS.start

    def age(self):
        """Move the horizons as a run does, and return whether any has moved."""
        before = dict(self.horizons)
        for source in SOURCES:
            self._seal(source)
        for thing in AGEING_OBJECTS:
            self.horizons[thing] = max(self.horizons[thing], self.wanted_horizon(thing))
        if (retain := self.project["retain visits"]) is not None:
            self.visits_horizon = max([self.visits_horizon, *(visits.day - retain for visits in self.visits)])
        return self.horizons != before

    def _seal(self, source):
        newest = [standing[0] for standing in map(self.standing, self.paths(source)) if standing]
        horizon = min([self.wanted_horizon(source), *(seen.content.day for seen in newest if self.is_held(seen))])
        if not (due := [seen for seen in newest if self.horizons[source] <= seen.content.day < horizon]):
            return
        for group in self.groups(source):
            self._sealed_states[group] = {day: state for day, state in self.states(group).items() if day < horizon}
        for seen in due:
            seen.decision = "approved"  # No limit can hold it any more.
        self.horizons[source] = horizon

    def states(self, group):
        """Sealed history stays as it is, and that of a new group starts at the horizon."""
        states, sealed = super().states(group), self._sealed_states.get(group, {})
        if self._pattern(group) == "transaction":
            return states
        return {day: sealed.get(day, {}) if day < self.horizons[GROUPS[group]] else states[day] for day in DAYS}

    def sealed_outcomes(self):
        """Say by group what becomes of each sealed row, which decides the rows that DWA keeps."""
        outcomes = {}
        for group in self.groups():
            rows = [self._outcomes(group, seen) for seen in self.sealed(GROUPS[group])]
            outcomes[group] = (self._pattern(group), rows) if rows else None
        return outcomes

    def has_other_outcomes(self, before):
        """Tell whether a group now makes something of the sealed rows that no group of its source did before."""
        return any(
            now and now not in [before[own] for own in before if GROUPS[own] == GROUPS[group]]
            for group, now in self.sealed_outcomes().items()
        )

    def _outcomes(self, group, seen):
        if not self.can_load(group, seen):
            return None
        said, rejected = self._read(group, seen)
        return [values is None for values in said.values()], len(rejected)

    def drop_removed_history(self):
        """Forget the sealed values that the project has no place for, and list the objects that so lose some."""
        losing = set()
        for group, states in self._sealed_states.items():
            for state in states.values():
                if state and not self.project.has(group):
                    losing.add(OBJECTS[group])
                    state.clear()
                for values in state.values():
                    if not self.project["Email"] and values.pop("Email", None):
                        losing.add(OBJECTS[group])
        return losing

    def has_dropped_all_of(self, group, key):
        """Tell whether `retain` on its object leaves a group no version of a key."""
        horizon = self.horizons[OBJECTS[group]]
        return not any(key in state for day, state in self.states(group).items() if day >= horizon)

    def has_whole_history(self):
        """Tell whether all history is what a replay of all files under today's project gives."""
        has_all_versions = all(self.horizons[thing] == DAYS.start for thing in AGEING_OBJECTS)
        return has_all_versions and all(self.states(group) == Model.states(self, group) for group in self.groups())

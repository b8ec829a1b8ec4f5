"""A fourth source, whose files come in one of the harder shapes. Its oracle is the fresh build.

Each shape has a plain model in a property test of its own. Here it meets erasures, `retain`, rebuilds and kills.
"""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.harness import group, model, source
from tests.lifetime.contents import marker

SHAPES = (None, "nested", "events", "periods", "timelines", "resent", "undated", "marked")
_SETTINGS = {
    "events": {
        "effectiveFrom": "began",
        "sequenceBy": ["position"],
        "deleteWhen": "action = 'delete'",
        "truncateWhen": "action = 'truncate'",
    },
    "periods": {"effectiveFrom": "began", "effectiveTo": "ended"},
    "timelines": {"effectiveFrom": "began", "effectiveTo": "ended", "loadingPattern": "full"},
    "resent": {"replaceBy": ["Trip"]},
    "undated": {"loadingPattern": "full"},
    "marked": {"loadingPattern": "full"},
}
_FIELDS = ("visit", "guest", "trip", "action", "position", "began", "ended", "note")


@dataclass(frozen=True)
class Visits:
    """One delivery. Its number is unique in a life."""

    number: int
    shape: str
    day: int
    rows: tuple

    @property
    def path(self):
        """Return the path, or the glob, that a retraction takes."""
        day = f"2026-01-{self.day:02}"
        paths = {"undated": "visits.csv", "marked": f"visits/{day}/*.csv", "nested": f"visits_{day}.jsonl"}
        return paths.get(self.shape, f"visits_{day}.csv")

    def land(self, site):
        modified = datetime(2026, 1, self.day) + timedelta(seconds=self.number)
        if self.shape == "nested":
            site.land(self.path, "".join(json.dumps(self._record(row)) + "\n" for row in self.rows), modified)
        elif self.shape == "marked":
            for part in (0, 1):
                site.land(self.path.replace("*", f"part-{part}"), self._csv(self.rows[part::2]), modified)
            site.land(self.path.replace("*.csv", "_SUCCESS"), "", modified)
        else:
            site.land(self.path, self._csv(self.rows), modified)

    def _csv(self, rows):
        return "".join(
            ",".join(map(str, row)) + "\n"
            for row in [(*_FIELDS, f"unused{self.number}"), *((*row, "") for row in rows)]
        )

    def _record(self, row):
        visit, guest, trip, _, position, *_, note = row
        stops = [{"stop": stop, "note": note} for stop in range(position % 3)]
        return {"visit": visit, "guest": guest, "trip": trip, "stops": stops, "unused": self.number}

    def __str__(self):
        return f"{self.path} of day {self.day}: " + " | ".join(",".join(map(str, row)) for row in self.rows)


def random_visits(chance, number, shape, day):
    keys = chance.sample("vwxy", chance.randint(2, 4))
    keys += keys[:1] * (shape in ("events", "periods", "timelines"))
    rows = []
    for place, (key, hour) in enumerate(zip(keys, chance.sample(range(24), len(keys)), strict=True)):
        guest, began = chance.randint(1, 3), datetime(2026, 1, day, hour)
        action = chance.choices(["set", "delete", "truncate"], [14, 3, 1])[0]
        position = (day * 24 + hour) * 1_000 + number * 5 + place
        ended = chance.choice(["", began + timedelta(hours=5), began + timedelta(hours=50)])
        note = chance.choice([marker("note", guest) + end for end in "ab"] + ["same"] * (shape == "events"))
        rows.append((key, guest, chance.randint(1, 2), action, position, began, ended, note))
    return Visits(number, shape, day, tuple(rows))


def declarations(project):
    """Return the sources, objects, groups and marts that the visits add to a project."""
    if not (shape := project["visits"]):
        return [], [], [], []
    customer, is_nested = project.name("Customer"), shape == "nested"
    note = {"fieldKey": "note", "classification": {"sensitive": True}}
    fields = ["visit", {"fieldKey": "guest", "dataType": project.id_type()}, "trip:Integer"]
    mappings = ["visit>Visit.Code", f"guest>{customer}.{project.name('Id')}", "trip>Visit.Trip"]
    objects = [model("Visit", "*Code", "Trip:Integer", *["Note"] * (not is_nested), relations=[{"to": customer}])]
    if is_nested:
        fields += [{"fieldKey": "stop", "dataType": "Integer", "path": "stops[]"}, note | {"path": "stops[]"}]
        mappings += ["visit>Stop.VisitCode", "stop>Stop.Step", "note>Stop.Note"]
        relations = [{"to": "Visit"}, {"to": customer}]
        objects.append(model("Stop", "*VisitCode", "*Step:Integer", "Note", relations=relations))
    else:
        fields += ["action", "position:Integer", "began:Timestamp", "ended:Timestamp", note]
        mappings.append(
            {"from": "note", "to": "Visit.Note"} | {"unchangedWhen": "= 'same'"}
            if shape == "events"
            else "note>Visit.Note"
        )
    paths = {"undated": {"path": "visits.csv"}, "marked": {"path": "visits/%Y-%m-%d/*.csv", "completeWhen": "_SUCCESS"}}
    daily = {"name": "DailyVisit", "kind": "snapshot", "from": "Visit", "every": "day", "start": "2026-01-01"}
    return (
        [source("visits", *fields, **paths.get(shape, {}), **project.retain("visits"))],
        objects,
        [group("visits", *mappings, **_SETTINGS.get(shape, {}), **project.bounds("visits"))],
        [daily] * project["DailyVisit"],
    )

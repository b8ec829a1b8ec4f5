"""Decides in plain Python which contents count, and what they make true. It never asks the warehouse."""

from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from itertools import groupby

from tests.lifetime.contents import INVALID, KEYS, NUMBERS, TOO_PRECISE, Content
from tests.lifetime.project import GROUPS

DAYS = range(1, 6)
ATTRIBUTES = {
    "customers": ("Name", "City", "Credit", "Email"),
    "ranks": ("Rank",),
    "sales": ("Buyer", "Amount", "Day", "Address"),
    "currencies": ("Rate",),
}
OBJECTS = {"customers": "Customer", "ranks": "Customer", "sales": "Sale", "currencies": "Currency"}


@dataclass(eq=False)
class Seen:
    """A content that DWA has seen, with its rows as they were when DWA could last read the file."""

    content: Content
    rows: tuple = ()
    decision: str | None = None

    def as_read(self):
        return replace(self.content, rows=self.rows)


class Model:
    def __init__(self, project):
        self.project = project
        self.storage = {}  # By path, the content that is there now.
        self.seen = {}  # By path, its contents in the order in which they were last seen.

    # What happens

    def read_storage(self):
        """Take in the files as a run does. What is in storage is its path's newest content."""
        for content in self.storage.values():
            self.read_file(content)

    def read_file(self, content):
        seen, path = self.find(content) or Seen(content), content.path
        seen.rows = tuple(map(self._as_read, content.rows))
        self.seen[path] = [*(other for other in self.seen.get(path, []) if other is not seen), seen]

    def _as_read(self, row):
        """Blank or spoil what the project cannot take, as a later project cannot get it from a file that is gone."""
        if "email" in row and not self.project["email field"]:
            row = row | {"email": ""}
        if row.get("credit") == TOO_PRECISE and self.project["wide credit"] != "field":
            row = row | {"credit": INVALID}
        return row

    def gone(self, source):
        """List the contents of a source that are no longer in storage."""
        return [
            seen
            for path in self.paths(source)
            for seen in self.seen[path]
            if self.storage.get(path) is not seen.content
        ]

    def may_read_otherwise(self, seen):
        """Tell whether a change of its source's reading concerns a content. `onInvalid` concerns only bad values."""
        source = seen.content.source
        return source == "orders" or any(row[NUMBERS[source]] == INVALID for row in seen.rows)

    def forget(self, contents):
        kept = {path: [seen for seen in history if seen not in contents] for path, history in self.seen.items()}
        self.seen = {path: history for path, history in kept.items() if history}

    def retract(self, seen, *, alone):
        """Take out one content or else, unless it is a held correction, all of its path."""
        for chosen in [seen] if alone or self.is_held(seen) else self.seen[seen.content.path]:
            chosen.decision = "retracted"

    def approve(self, seen, *, alone):
        """Lift the limits for one content and, unless it is named alone, bring back what was retracted with it."""
        for other in [] if alone else self.seen[seen.content.path]:
            if other.decision == "retracted":
                other.decision = None
        seen.decision = "approved"

    # Which contents count

    def find(self, content):
        return next((seen for seen in self.seen.get(content.path, []) if seen.content is content), None)

    def paths(self, source):
        return sorted(path for path in self.seen if path.startswith(source))

    def groups(self, source=None):
        return [name for name, own in GROUPS.items() if self.project.has(name) and source in (None, own)]

    def standing(self, path):
        """List the contents of a path that are not retracted, the newest first."""
        return [seen for seen in reversed(self.seen[path]) if seen.decision != "retracted"]

    def accepted(self, path):
        return next(filter(self.is_acceptable, self.standing(path)), None)

    def loaded(self, group, path):
        return next((seen for seen in self.standing(path) if self.can_load(group, seen)), None)

    def in_use(self, path):
        """List the contents that Published shows or that a group loads, the oldest first."""
        source = self.seen[path][0].content.source
        used = [self.accepted(path), *(self.loaded(group, path) for group in self.groups(source))]
        return [seen for seen in self.seen[path] if seen in used]

    def is_held(self, seen):
        """Tell whether a content is held, for all groups or for one."""
        can_all_load = all(self.can_load(group, seen) for group in self.groups(seen.content.source))
        return seen.decision != "retracted" and not (self.is_acceptable(seen) and can_all_load)

    def is_beyond_approval(self, seen):
        return seen.content.flaw == "lacks a field" or (self._fails_calculation(seen) and self.project["ranks"])

    def _fails_calculation(self, seen):
        return any(row.get("grade") == "high" for row in seen.rows)

    def is_acceptable(self, seen):
        return seen.content.flaw != "lacks a field" and self._is_within_limit(seen, len(self._invalid_rows(seen)))

    def can_load(self, group, seen):
        if not self.is_acceptable(seen) or (group == "ranks" and self._fails_calculation(seen)):
            return False
        rejected = self._read(group, seen)[1]
        return self._is_within_limit(seen, len(rejected)) and not self._would_empty(group, seen)

    def _is_within_limit(self, seen, rejected):
        return seen.decision == "approved" or rejected <= self.project[f"{seen.content.source} limit"]

    def _would_empty(self, group, seen):
        """Tell whether a content would make a complete delivery with no rows."""
        if self._pattern(group) != "full" or seen.decision == "approved" or any(self._read(group, seen)):
            return False
        content = seen.content
        siblings = [path for path in self._delivery(content.source, content.day) if path != content.path]
        return not siblings

    def has_several_empty_files(self):
        """Tell whether a group would take a complete delivery of several files, none of which has a row for it."""
        for group in (group for group in self.groups() if self._pattern(group) == "full"):
            for day in DAYS:
                chosen = [self.loaded(group, path) for path in self._delivery(GROUPS[group], day)]
                if len(chosen) > 1 and all(chosen) and not any(any(self._read(group, seen)) for seen in chosen):
                    return True
        return False

    def _delivery(self, source, day):
        """List the paths of a delivery, less those that are wholly retracted."""
        return [path for path in self.paths(source) if self.seen[path][0].content.day == day and self.standing(path)]

    # What they say

    def valid_rows(self, seen):
        """Give the rows that Published has of a content, by their numbers."""
        invalid = self._invalid_rows(seen)
        return {number: _typed(row) for number, row in enumerate(seen.rows, 1) if number not in invalid}

    def _invalid_rows(self, seen):
        source = seen.content.source
        is_lenient = source != "orders" and self.project[f"lenient {source}"]
        checked = [KEYS[source]] if is_lenient else [KEYS[source], NUMBERS[source]]
        return [number for number, row in enumerate(seen.rows, 1) if any(row[name] == INVALID for name in checked)]

    def _read(self, group, seen):
        """Give a group's values by key, with None for a filtered row, and the key of each rejected row."""
        key = KEYS[seen.content.source]
        rejected = [_typed(seen.rows[number - 1])[key] for number in self._invalid_rows(seen)]
        rates = self._rates(seen.content.day) if group == "sales" else {}
        rows = self.valid_rows(seen).values()
        if group == "sales" and self.project["lookup"] == "inner":
            rows = [row for row in rows if row["currency"] in rates]
        if group == "sales" and self.project.when_missing() == "reject":
            rejected += [row[key] for row in rows if row["currency"] not in rates]
            rows = [row for row in rows if row["currency"] in rates]
        said = {}
        for value, rivals in groupby(rows, lambda row: row[key]):
            versions = [self._values(group, row, rates) for row in rivals]
            if value is None or len(set(versions)) > 1:
                rejected += [value] * len(versions)
            else:
                said[value] = versions[0]
        return said, rejected

    def _values(self, group, row, rates):
        project = self.project
        if group == "ranks":
            return (row["grade"] and int(row["grade"]),)
        if group == "currencies":
            return (row["rate"],)
        if group == "sales":
            rate = rates.get(row["currency"]) if project["lookup"] else 1
            return row["buyer"], None if rate is None else row["amount"] * rate, row["day"], row["address"]
        if project["city filter"] and row["city"] in ("Rome", None):
            return None
        name = row["name"].upper() if project["upper names"] and row["name"] else row["name"]
        return name, row["city"], row["credit"], row["email"] if project["Email"] else None

    def _rates(self, day):
        """Give the rates that a lookup sees on a day."""
        rates = {}
        for seen in filter(None, map(self.accepted, self.paths("rates"))):
            given = {row["symbol"]: row["rate"] for row in self.valid_rows(seen).values()}
            if seen.content.day > day:
                rates = given | rates if self.project.when_missing() == "later" else rates
                continue
            if self.project["lookup pattern"] == "full":
                spared = [seen.rows[number - 1]["symbol"] for number in self._invalid_rows(seen)]
                rates = {symbol: rate for symbol, rate in rates.items() if symbol in spared}
            rates |= given
        return rates

    def _pattern(self, group):
        return "full" if group == "currencies" else self.project[f"{OBJECTS[group]} pattern"]

    def history(self, thing):
        """Give an object's attributes by day and key. Those that are NULL are left out."""
        history = {}
        for group in (group for group in self.groups() if OBJECTS[group] == thing):
            holds_keys = group != "ranks" or not self.project["ranks hold no keys"]
            for day, state in self.states(group).items():
                for key, values in state.items():
                    if holds_keys or (day, key) in history:
                        history.setdefault((day, key), {}).update(values)
        return history

    def states(self, group):
        """Give the attributes that a group has for each key, by day. Those that are NULL are left out."""
        states, state = {}, {}
        for day in DAYS:
            state = self._after_delivery(group, day, state)
            states[day] = {
                key: {name: value for name, value in zip(ATTRIBUTES[group], values, strict=True) if value is not None}
                for key, values in state.items()
                if self.project.holds_keys_on(group, day)
            }
        return states

    def _after_delivery(self, group, day, before):
        chosen = [self.loaded(group, path) for path in self._delivery(GROUPS[group], day)]
        if not any(chosen):
            return before
        speaking, filtered, spared = {}, set(), set()
        for said, rejected in (self._read(group, seen) for seen in chosen if seen):
            speaking |= {key: values for key, values in said.items() if values}
            filtered |= {key for key, values in said.items() if not values}
            spared |= set(rejected)
        pattern = self._pattern(group)
        if pattern == "transaction":
            return speaking | before
        if None in chosen or None in spared:
            return before | speaking
        deleted = (set(before) if pattern == "full" else filtered) - spared
        return {key: values for key, values in before.items() if key not in deleted} | speaking


def _typed(row):
    """Convert a row's texts. One that is empty or invalid is None."""
    types = dict.fromkeys(("id", "buyer", "credit", "amount", "rate"), Decimal) | {"day": datetime.fromisoformat}
    return {name: None if text in ("", INVALID) else types.get(name, str)(text) for name, text in row.items()}

"""Random projects whose groups order, end, replace and hand over their rows."""

from tests.load.scenarios import DAYS, Scenario
from tests.replay_model import UNCHANGED

KINDS = ["events", "periods", "resent", "hand-over"]


class Timelines(Scenario):
    """The first group of items is of the kind, and any may hand over or hold no keys."""

    def __init__(self, chance, kind):
        base = {"events": ["feed", "incremental"], "periods": ["feed"], "resent": ["incremental"]}
        super().__init__(chance, chance.choice(base.get(kind, ["feed", "full", "full", "dayspan", "transaction"])))
        self.groups.remove(self.pairs)
        self.pairs.pattern, own = "none", self.items[0]
        self._has_snapshots = kind != "events" and chance.random() < 0.5
        if kind == "events":
            own.sequence_by, own.truncate_when, own.unchanged_when = (chance.random() < 0.7 for _ in range(3))
        elif kind == "periods":
            own.effective_to = chance.choice([None, "effectiveTo", "effectiveTo", "effectiveThrough"])
            own.pattern, own.replace_by = chance.choice([("full", None), ("incremental", "id"), ("incremental", None)])
            own.delete_when &= own.pattern == "incremental"
        elif kind == "resent":
            own.values, own.replace_by = tuple(dict.fromkeys([*own.values, "owner"])), "owner"
        for rules in self.items:
            if chance.random() < (0.9 if kind == "hand-over" else 0.15):
                rules.since, rules.until = chance.choice([(5, None), (None, 6), (4, 8)])
        if any(each.pattern != "none" for each in self.items[1:]):
            own.holds_keys = chance.random() < 0.5

    def has_snapshots(self, rules):
        return self._has_snapshots

    def group(self, rules):
        group = super().group(rules)
        group["mappings"][1]["unchangedWhen"] = f"= '{UNCHANGED}'" if rules.unchanged_when else None
        return group | {
            rules.effective_to or "effectiveTo": rules.effective_to and "ends",
            "replaceBy": {None: [], "id": ["Item.Id"], "owner": ["Owner.Id"]}[rules.replace_by],
            "sequenceBy": ["lsn"] if rules.sequence_by else [],
            "truncateWhen": "op = 'T'" if rules.truncate_when else None,
            "holdsKeys": rules.holds_keys,
            "since": rules.since and f"2026-01-{rules.since:02}",
            "until": rules.until and f"2026-01-{rules.until:02}",
        }

    def _row(self, key):
        row, chance = super()._row(key), self.chance
        row |= {"lsn": chance.choice([None, *range(1, 9)]), "ends": chance.choice([None, None, 12, *DAYS[2:]])}
        row |= {"a": UNCHANGED} if chance.random() < 0.25 else {}
        return row | ({"op": "T"} if chance.random() < 0.06 else {})

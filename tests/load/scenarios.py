"""Makes random projects and deliveries, loads them in random order, and compares with a plain replay."""

from collections import Counter
from dataclasses import replace
from datetime import date
from itertools import groupby

from dwa_core.load import replay as product_replay
from dwa_core.load import staging
from tests.replay_model import INVALID, Rules, merge, replay

KINDS = ["incremental", "full", "dayspan", "transaction", "feed", "none"]
DAYS = range(3, 10)
FIELDS = {
    **dict.fromkeys(["id", "owner", "boss", "n", "extra", "lsn"], "Integer"),
    **dict.fromkeys(["tag", "a", "b", "keep", "seen", "op"], "Varchar"),
    **dict.fromkeys(["day", "ends"], "Date"),
    "at": "Timestamp",
}
ITEM_COLUMNS = {"a": "a", "b": "b", "day": "day", "owner": "owner_id", "boss": "boss_item_id"}
DESTINATIONS = {
    "a": {"to": "Item.A"},
    "b": {"to": "Item.B"},
    "day": {"to": "Item.Day"},
    "owner": {"to": "Owner.Id"},
    "boss": {"to": "Item.Id", "via": "Boss"},
}
MODELS = [
    {
        "name": "Item",
        "description": "Has an owner, a boss and tags.",
        "spanAttribute": "Day",
        "attributes": [
            {"name": "Id", "dataType": "Integer", "businessKey": True},
            {"name": "A"},
            {"name": "B"},
            {"name": "Day", "dataType": "Date"},
        ],
        "relations": [{"to": "Owner"}, {"to": "Item", "name": "Boss"}, {"to": "Tag", "relationRole": "many"}],
    },
    {
        "name": "Owner",
        "description": "Owns items.",
        "attributes": [{"name": "Id", "dataType": "Integer", "businessKey": True}, {"name": "B"}],
    },
    {"name": "Tag", "description": "Is only referred to.", "attributes": [{"name": "Name", "businessKey": True}]},
]


class Scenario:
    def __init__(self, chance, kind):
        self.chance = chance
        self.fewest_guarded = chance.choice([2, 100])
        others = [chance.choice(KINDS[:-1]) for _ in range(chance.choice([0, 0, 1, 2]))]
        self.items = [self._item_rules(f"items{number}", each) for number, each in enumerate([kind, *others])]
        self.owners = self._rules("owners", ("owner",), ("b",), chance.choice(["incremental", "full"]))
        self.pairs = self._rules("pairs", ("id", "tag"), (), chance.choice(["incremental", "full", "transaction"]))
        self.pairs.is_pair = True
        self.groups = [*self.items, self.owners, self.pairs]
        self.landed = {rules.name: {} for rules in self.groups}

    def _rules(self, name, key, values, pattern):
        chance = self.chance
        return Rules(
            name,
            key,
            values,
            pattern,
            sort=chance.choice([0, 1, -1]),
            on_duplicate_last=chance.random() < 0.3,
            other_filter=chance.random() < 0.3,
            where=chance.random() < 0.3,
            max_rejected=chance.choice([0, 2, 99, 99]),
            max_deleted_share=chance.choice([0.3, 0.5, 1]),
            fewest_guarded=self.fewest_guarded,
        )

    def _item_rules(self, name, kind):
        chance = self.chance
        values = ("a", *(each for each in ("b", "owner", "boss") if chance.random() < 0.5))
        rules = self._rules(name, ("id",), values, "incremental" if kind == "feed" else kind)
        rules.priority, rules.own_filter = chance.choice([0, 0, 1]), chance.random() < 0.4
        if kind == "dayspan":
            rules.values, rules.span_days = (*values, "day"), chance.choice([None, None, 3])
        rules.effective_from = kind == "feed"
        rules.delete_when = rules.pattern == "incremental" and chance.random() < (0.8 if kind == "feed" else 0.3)
        return rules

    def has_snapshots(self, rules):
        return not rules.effective_from

    def source(self, rules):
        return {
            "name": rules.name,
            "path": f"{rules.name}/part_%Y-%m-%d_*.csv",
            "fullPath": f"{rules.name}/all_%Y-%m-%d_*.csv" if self.has_snapshots(rules) else None,
            "maxRejectedRows": rules.max_rejected,
            "maxDeletedShare": rules.max_deleted_share,
            "fields": [{"fieldKey": name, "dataType": kind} for name, kind in FIELDS.items()],
        }

    def group(self, rules):
        if rules is self.owners:
            mappings = [{"from": "owner", "to": "Owner.Id"}, {"from": "b", "to": "Owner.B"}]
        elif rules is self.pairs:
            mappings = [{"from": "id", "to": "Item.Id"}, {"from": "tag", "to": "Tag.Name"}]
        else:
            mappings = [
                {"from": "id", "to": "Item.Id"},
                *({"from": name, **DESTINATIONS[name]} for name in rules.values),
            ]
            mappings[1]["filter"] = "<> 'z'" if rules.own_filter else None
        mappings += [{"from": "n", "sortOrder": rules.sort}] if rules.sort else []
        mappings += [{"from": "keep", "filter": "<> 'n'"}] if rules.other_filter else []
        return {
            "name": rules.name,
            "description": "Random.",
            "source": rules.name,
            "mappings": mappings,
            "loadingPattern": rules.pattern,
            "spanDays": rules.span_days,
            "priority": rules.priority,
            "onDuplicate": "last" if rules.on_duplicate_last else "reject",
            "where": "seen <> 'n'" if rules.where else None,
            "deleteWhen": "op = 'D'" if rules.delete_when else None,
            "effectiveFrom": "at" if rules.effective_from else None,
        }

    def _row(self, key):
        pick, is_rare = self.chance.choice, lambda: self.chance.random() < 0.025
        return {
            "id": pick([None, INVALID]) if is_rare() else key,
            "owner": None if is_rare() else pick([key, key, key % 3 + 1]),
            "boss": pick([None, None, 1, 7]),
            "n": pick([None, 1, 2, 3]),
            "extra": INVALID if is_rare() else 0,
            "tag": pick("sssst"),
            "a": pick(["x", "x", "x", "x", "y", "z", None]),
            "b": pick(["p", "p", "p", "q", None]),
            "keep": pick("yyyyyn"),
            "seen": pick("yyyyyn"),
            "op": pick("UUUUD"),
            "day": pick([key + 2, key + 2, key + 3, 4, None]),
            "at": None if is_rare() else pick(DAYS),
        }

    def files(self):
        """Some paths come twice, which makes the second a correction."""
        chance = self.chance
        for rules in self.groups:
            for _ in range(chance.randint(5, 9) if rules is self.items[0] else chance.randint(1, 4)):
                keys = chance.sample(range(1, 7), chance.choice([0, 1, 3, 4, 5, 6, 6]))
                keys += chance.choices(keys, k=chance.choice([0, 0, 1, 2])) if keys else []
                is_full = self.has_snapshots(rules) and chance.random() < 0.2
                day = chance.choice(DAYS)
                path = f"{rules.name}/{'all' if is_full else 'part'}_2026-01-{day:02}_{chance.choice('aaab')}.csv"
                yield rules, (day, is_full), path, [self._row(key) for key in keys]

    def accepted(self, rules):
        """The contents that intake lets through, of each delivery that has any."""
        deliveries = {}
        for (slot, path), versions in self.landed[rules.name].items():
            deliveries.setdefault(slot, {})[path] = [
                rows
                for rows, _ in groupby(reversed(versions))
                if sum(INVALID in row.values() for row in rows) <= rules.max_rejected
            ]
        return {slot: files for slot, files in deliveries.items() if any(files.values())}


def as_csv(rows):
    def cell(name, value):
        is_date = name in ("day", "at", "ends") and value is not None
        return f"2026-01-{value:02}" if is_date else "" if value is None else str(value)

    return "\n".join([",".join(FIELDS), *(",".join(cell(name, row.get(name)) for name in FIELDS) for row in rows)])


def check(session, scenario):
    loading = [rules for rules in scenario.groups if rules.pattern != "none"]
    results = {rules.name: replay(rules, scenario.accepted(rules)) for rules in loading}

    def history(groups, columns):
        return merge([(rules, results[rules.name][0]) for rules in groups if rules in loading], columns)

    def ever(groups, *names):
        """The combinations of these fields in any version of any of the groups."""
        found = set()
        for rules in groups:
            for key, values, _, _ in (
                merge([(replace(rules, holds_keys=True), results[rules.name][0])], rules.values)
                if rules in loading
                else ()
            ):
                row = dict(zip(rules.key + rules.values, key + values, strict=True))
                found.add(tuple(row.get(name) for name in names))
        return {each for each in found if None not in each}

    items = history(scenario.items, list(ITEM_COLUMNS))
    owners, pairs = history([scenario.owners], ["b"]), history([scenario.pairs], [])
    live_items, live_owners, live_pairs = (
        {key: values for key, values, _, end in each if end is None} for each in (items, owners, pairs)
    )

    def with_inferred(live, referred, width):
        inferred = {(key,) for key in referred if key is not None} - live.keys()
        return [(*key, *values, False) for key, values in live.items()] + [
            (*key, *[None] * width, True) for key in inferred
        ]

    def flat(versions):
        return [(*key, *values, start, end) for key, values, start, end in versions]

    item_columns, validity = ", ".join(["id", *ITEM_COLUMNS.values()]), "dwa_valid_from, dwa_valid_to"
    bosses, tagged = [values[4] for values in live_items.values()], [key[0] for key in live_pairs]
    all_items = [*scenario.items, scenario.pairs]
    expected = {
        f"{item_columns}, {validity} FROM core.item_history": flat(items),
        f"id, b, {validity} FROM core.owner_history": flat(owners),
        f"item_id, tag_name, {validity} FROM core.item_tag_history": flat(pairs),
        f"{item_columns}, dwa_is_inferred FROM core.item": with_inferred(live_items, bosses + tagged, 5),
        "id, b, dwa_is_inferred FROM core.owner": with_inferred(
            live_owners, [values[3] for values in live_items.values()], 1
        ),
        "name, dwa_is_inferred FROM core.tag": with_inferred({}, [key[1] for key in live_pairs], 0),
        "item_id, tag_name FROM core.item_tag": list(live_pairs),
        "id FROM ensemble.hub_item": ever(all_items, "id") | ever(scenario.items, "boss"),
        "id FROM ensemble.hub_owner": ever([*scenario.items, scenario.owners], "owner"),
        "name FROM ensemble.hub_tag": ever([scenario.pairs], "tag"),
        "id, owner_id FROM ensemble.link_item_owner": ever(scenario.items, "id", "owner"),
        "id, boss_item_id FROM ensemble.link_item_boss": ever(scenario.items, "id", "boss"),
        "item_id, tag_name FROM ensemble.link_item_tag": ever([scenario.pairs], "id", "tag"),
        "mapping_group, delivery_time, is_full FROM dwa.applied WHERE status = 'held'": [
            (name, *slot) for name, (_, held) in results.items() for slot in held
        ],
        "* FROM dwa.runs WHERE rows_read <> rows_loaded + rows_filtered + rows_collapsed + rows_rejected": [],
        "error FROM dwa.runs WHERE status = 'failed'": [],
    }
    for query, rows in expected.items():
        found = [row.values() for row in session.query(f"SELECT {query}")]
        found = [tuple(value.day if isinstance(value, date) else value for value in row) for row in found]
        assert Counter(found) == Counter(rows), query


def play(site, monkeypatch, scenario, seed):
    chance = scenario.chance
    monkeypatch.setattr(staging, "FEWEST_KEYS_TO_GUARD", scenario.fewest_guarded)
    monkeypatch.setattr(product_replay, "MOST_ROWS_TO_COPY", chance.choice([0, 1_000]))
    monkeypatch.setattr("dwa_core.generate.load.MANY_KEYS", seed % 2 * 1_000)
    site.declare([*map(scenario.source, scenario.groups)], MODELS, [*map(scenario.group, scenario.groups)])
    files = list(scenario.files())
    chance.shuffle(files)
    if chance.random() < 0.25:
        files.sort(key=lambda file: file[1])
    with site.opened() as embedded, embedded.services.warehouse.session() as session:
        while files:
            size = chance.choice([1, 1, 2, 3, 6])
            batch, files = files[:size], files[size:]
            # A file that is overwritten before a run is never seen.
            for rules, slot, path, rows in {file[2]: file for file in batch}.values():
                site.land(path, as_csv(rows))
                scenario.landed[rules.name].setdefault((slot, path), []).append(rows)
            embedded.run()
            check(session, scenario)

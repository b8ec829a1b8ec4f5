"""Random lives with erasures and kills, against a plain model: the files as they stand, less what is erased."""

import os
import random

import pytest

from tests.erasing import places_with
from tests.harness import group, model, source
from tests.lifetime.warehouse import Warehouse

SEEDS = int(os.environ.get("DWA_TEST_SEEDS", "2"))
PEOPLE, ORDERS, DAYS = range(1, 5), range(1, 5), range(1, 6)
HEADERS = {"people": "id,name,tier,note", "orders": "id,buyer,address,amount", "parcels": "id,phone"}


class Life:
    def __init__(self, seed, site):
        self.random, self.site, self.warehouse = random.Random(seed), site, Warehouse(site)
        self.is_sensitive, self.is_calculated, self.is_full, self.has_default, self.has_parcels = (
            self.random.random() < 0.5 for _ in range(5)
        )
        self.files = {}  # By source and day: the rows, by their keys.
        self.erased, self.landed, self.version = set(), 0, 1
        self.with_erased_buyer = set()
        self.declare()

    def declare(self):
        def key(field, to):
            return {"from": field, "to": to} | (
                {"optionalCalculation": f"LOWER({field})"} if self.is_calculated else {}
            )

        def field(name, is_sensitive=True):
            return {"fieldKey": name, "classification": {"sensitive": is_sensitive}}

        name = {"from": "name", "to": "Person.Name"}
        name |= {"optionalCalculation": "COALESCE(name, 'nobody')"} if self.has_default else {}
        amount = {"from": "amount", "to": "Order.Amount", "optionalCalculation": f"amount * {self.version}"}
        pattern = "full" if self.is_full else "incremental"
        parcels = [group("parcels", "id>Order.Id", "phone>Order.Phone")] * self.has_parcels
        self.site.declare(
            [
                source("people", field("id", self.is_sensitive), "name", "tier", "note"),
                source("orders", "id:Integer", "buyer", field("address"), "amount:Integer"),
                source("parcels", "id:Integer", field("phone")),
            ],
            [
                model("Person", "*Id", "Name", "Tier", loadingPattern=pattern),
                model("Order", "*Id:Integer", "Address", "Amount:Integer", "Phone", relations=[{"to": "Person"}]),
            ],
            [
                group("people", key("id", "Person.Id"), name, "tier>Person.Tier"),
                group("orders", "id>Order.Id", key("buyer", "Person.Id"), "address>Order.Address", amount),
                *parcels,
            ],
        )
        columns = [{"name": "Name", "changeType": "type2"}]
        self.site.write(
            "marts/all.yaml", {"name": "DimPerson", "kind": "dimension", "from": "Person", "columns": columns}
        )

    def land(self):
        pick, name = self.random.choice, self.random.choice(["people", "people", "orders", "parcels"])
        keys = self.random.sample(PEOPLE if name == "people" else ORDERS, self.random.randint(1, 4))
        if name == "people":
            rows = {n: (f"of{n}x{pick('ab')}", pick("xy"), f"of{n}xnote") for n in keys}
        elif name == "orders":
            rows = {n: (buyer, f"of{buyer}x{pick('ab')}", pick([1, 2])) for n in keys for buyer in [pick(PEOPLE)]}
        else:
            rows = {n: (pick(["555", "556"]),) for n in keys}
        day = pick([each for each in DAYS if self.files.get((name, each), True)] or [6])
        self.files[name, day] = rows

        def person(number):
            return f"KEY{number}@" if self.is_calculated and pick([0, 1]) else f"key{number}@"

        cells = {
            "people": lambda n, row: (person(n), *row),
            "orders": lambda n, row: (n, person(row[0]), *row[1:]),
            "parcels": lambda n, row: (n, *row),
        }[name]
        self.site.deliver(day, *(",".join(map(str, cells(*e))) for e in rows.items()), header=HEADERS[name], name=name)
        return ("run",)

    def step(self):
        kind = self.random.choice(["land"] * 4 + ["erase", "erase", "retract", "rerun", "rebuild"])
        if kind == "erase":
            people = self.random.sample(PEOPLE, self.random.choice([1, 1, 2]))
            self.erased |= set(people)
            return "erase", "Person", *(f"key{each}@" for each in people)
        if kind == "retract" and (standing := sorted(each for each, rows in self.files.items() if rows)):
            name, day = self.random.choice(standing)
            self.files[name, day] = None
            return "retract", f"{name}_2026-01-{day:02}.csv"
        if kind == "rebuild":
            self.version += 1
            self.declare()
            return "deploy", "--rebuild"
        return ("rerun", self.random.choice(["people", "orders"])) if kind == "rerun" else self.land()

    def call(self, arguments):
        self.warehouse.kill_after(self.random.randint(1, 150) if self.random.random() < 0.4 else None)
        if not self.warehouse.attempt(*arguments):
            self.warehouse.kill_after(None)
            self.warehouse.call(*arguments)
            assert not self.warehouse.call("run")["problems"]
        self.warehouse.kill_after(None)

    def versions(self, name, values, is_full=False):
        """Replay a source day by day, and give each version as its key, values, start and end."""
        found, live = [], {}
        for day, rows in sorted((day, rows) for (own, day), rows in self.files.items() if own == name and rows):
            said = {key: values(key, *row) for key, row in rows.items()}
            for key in said.keys() | (live.keys() if is_full else set()):
                if key in live and live[key][0] != said.get(key):
                    old, start = live.pop(key)
                    found.append((key, *old, start, day))
                if key in said:
                    live.setdefault(key, (said[key], day))
        return found + [(key, *old, start, None) for key, (old, start) in live.items()]

    def check(self):
        def key(number):
            return "token" if self.is_sensitive and number in self.erased else f"key{number}@"

        def read(table, columns):
            rows = self.site.rows(f"SELECT {columns}, dwa_valid_from, dwa_valid_to FROM {table}")
            return sorted(repr((*map(shown, row[:-2]), row[-2].day, row[-1] and row[-1].day)) for row in rows)

        def shown(value):
            tokens.update([value] if str(value).startswith("erased-") else [])
            return "token" if value in tokens else value

        tokens, erased = set(), self.erased
        people = self.versions("people", lambda n, *row: (None, None) if n in erased else row[:2], self.is_full)
        assert read("core.person_history", "id, name, tier") == sorted(repr((key(n), *row)) for n, *row in people)
        orders = self.versions("orders", lambda _, n, address, amount: (n, None if n in erased else address, amount))
        expected = [
            (n, key(buyer), address, amount * self.version, *days) for n, buyer, address, amount, *days in orders
        ]
        assert read("ensemble.sat_order_orders", "id, person_id, address, amount") == sorted(map(repr, expected))
        mentioned = {row[0] for row in people} | {row[1] for row in orders}
        assert len(tokens) == len(mentioned & erased) * self.is_sensitive
        self.with_erased_buyer |= {row[0] for row in orders if row[1] in erased}
        if self.has_parcels:
            parcels = self.versions("parcels", lambda n, phone: (None if n in self.with_erased_buyer else phone,))
            assert read("ensemble.sat_order_parcels", "id, phone") == sorted(map(repr, parcels))
        names = self.site.rows("SELECT DISTINCT name FROM mart.dim_person WHERE name IS NOT NULL")
        assert {each for (each,) in names} == {row[1] for row in people} - {None}


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_erasures_hold_through_any_life(site, engine, seed):
    life = Life(seed + 1000 * (engine == "postgres"), site)
    life.land(), life.land(), site.load()
    for _ in range(7):
        arguments = life.step()
        print(arguments)
        life.call(arguments)
        life.check()
    markers = [f"of{each}x" for each in life.erased] + [f"key{each}@" for each in life.erased if life.is_sensitive]
    assert places_with(site, *markers) == []

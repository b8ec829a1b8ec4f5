"""Marts equal a plain-Python model after every file, in whatever order files come and go."""

import random
from datetime import datetime
from itertools import groupby, pairwise

import pytest

from tests import star
from tests.harness import day

FIRST, LAST = datetime(1900, 1, 1), datetime(9999, 12, 31)
SNAPSHOT = {
    "name": "Daily",
    "kind": "snapshot",
    "from": "Sale",
    "every": "day",
    "start": "2026-01-02",
    "columns": [{"name": "Email", "from": "Customer.Email"}],
    "dimensions": [{"dimension": "DimCustomer"}],
}
DAILY = """SELECT f.id, f.snapshot_date, f.email, d.id, d.city
    FROM mart.daily f JOIN mart.dim_customer d ON d.dim_customer_key = f.dim_customer_key"""


def draw(chance, name):
    keys = chance.sample(range(1, 5), chance.randint(1, 3))
    if name == "cities":
        return {f"c{key}": (chance.choice(["NO", "CH"]),) for key in keys}
    if name == "customers":
        return {key: (chance.choice("ab"), chance.choice(["c1", "c2", "c3", None])) for key in keys}
    return {key: (chance.choice([1, 2, 3, 5, None]), day(chance.randint(1, 7)), key) for key in keys}


def at(deliveries, key, number):
    """The values of that day; before the first delivery of the key, its first."""
    known = [(when, rows[key]) for when, rows in sorted(deliveries.items()) if key in rows]
    return next((values for when, values in reversed(known) if when <= number), known[0][1]) if known else None


def expected(files):
    customers, cities, sales = files["customers"], files["cities"], files["sales"]
    live = customers[max(customers)] if customers else {}
    facts = {key: at(sales, key, 9) for rows in sales.values() for key in rows}

    def place(key, number):
        city = (at(customers, key, number) or (None, None))[1]
        return city, (at(cities, city, number) or (None,))[0]

    dimension = [(None, None, None, None, FIRST, LAST, False, False)]
    real = {key for rows in customers.values() for key in rows}
    for key in real | {each[0] for rows in sales.values() for each in rows.values() if each[0]}:
        starts = [
            (values, next(days)) for values, days in groupby(range(8), lambda number, key=key: place(key, number))
        ]
        times = [FIRST, *(day(number) for _, number in starts[1:]), LAST]
        email, flags = (at(customers, key, 9) or (None,))[0], (key not in real, key in real and key not in live)
        dimension += [
            (key, email, *values, *span, *flags) for (values, _), span in zip(starts, pairwise(times), strict=True)
        ]
    rows = [
        (
            key,
            2 * amount,
            place(customer, 9)[1] if customer in live else None,
            customer,
            *place(customer, when.day),
            *place(customer, 9),
        )
        for key, (customer, when, amount) in facts.items()
    ]
    return sorted(dimension, key=repr), sorted(rows, key=repr)


def expected_snapshot(files):
    customers, sales, rows = files["customers"], files["sales"], []
    for number in range(2, max(sales, default=0) + 1):
        live = customers.get(max((when for when in customers if when <= number), default=0), {})
        for key in {key for when, own in sales.items() if when <= number for key in own}:
            customer = at(sales, key, number)[0]
            city = (at(customers, customer, number) or (None, None))[1]
            rows.append((key, day(number).date(), live.get(customer, (None,))[0], customer, city))
    return sorted(rows, key=repr)


def actual(site):
    dimension = "id, email, city, country, row_start_date, row_end_date, row_is_inferred, row_is_deleted"
    joins = " ".join(
        f"JOIN mart.dim_customer {alias} ON {alias}.dim_customer_key = f.{role}_key"
        for alias, role in (("d", "dim_customer"), ("t", "today"))
    )
    facts = site.rows(
        f"SELECT f.id, f.net, f.country, d.id, d.city, d.country, t.city, t.country FROM mart.fact_sales f {joins}"
    )
    return sorted(site.rows(f"SELECT {dimension} FROM mart.dim_customer"), key=repr), sorted(facts, key=repr)


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("seed", range(3))
def test_marts_depend_only_on_the_accepted_files(site, engine, seed):
    chance, files = random.Random(f"{engine}{seed}"), {"customers": {}, "cities": {}, "sales": {}}
    star.declare(site, star.DIMENSION, star.FACT, SNAPSHOT, pattern="full")
    for step in range(14):
        name, number = chance.choice([*files, "customers"]), chance.randint(1, 6)
        if number in files[name]:
            del files[name][number]
            site.command("retract", f"{name}_2026-01-0{number}*")
        else:
            files[name][number] = draw(chance, name)
            lines = [
                ",".join("" if each is None else str(each) for each in (key, *values))
                for key, values in files[name][number].items()
            ]
            site.deliver(number, *lines, header=getattr(star, name.upper()), name=name, part=f"_{step}").load()
        assert actual(site) == expected(files), f"step {step}: {name} {number}"
        assert sorted(site.rows(DAILY), key=repr) == expected_snapshot(files), f"step {step}: {name} {number}"

"""Lands files in random order while all that can go wrong does, and compares the end with a plain replay.

Meanwhile the project changes, customers are erased, and `retain` seals old deliveries and drops old versions.
"""

import logging
import random
import signal
import time
from collections import Counter
from datetime import datetime, timedelta
from threading import Timer

import click

from tests import star
from tests.cloud import blob_event
from tests.cluster import Cluster
from tests.erasing import places_with
from tests.harness import group, model, source
from tests.replay_model import Rules, merge, replay

START = datetime(2020, 1, 1)
RULES = {
    "customers": Rules("customers", ("id",), ("email", "city"), "full"),
    "cities": Rules("cities", ("id",), ("country",)),
    "sales": Rules("sales", ("id",), ("customer", "at", "amount", "channel")),
}
HISTORIES = {
    "customers": ("id, email, city_id", "customer"),
    "cities": ("id, country", "city"),
    "sales": ("id, customer_id, h.at, amount, channel", "deal"),
}
RETAINING = ("customers", "cities")
CHANGES = ("rename of a group", "new field", "new calculation", "wider type", "new priority", "rename of an object")
REBUILDS = ("new calculation", "new priority")
ERASED = (3, 7, 12, 18, 24)
MISFORTUNES = (
    *["workers killed"] * 6,
    *["workers frozen past their leases"] * 2,
    "restarts of PostgreSQL",
    "restarts of Azurite",
)


def declare(site, changes, retain):
    """Write the project as it is after these changes. Its sources keep `retain` days, and its cities twice as many."""

    def named(change, old, new):
        return {"name": new, "renamedFrom": old} if change in changes else {"name": old}

    sale, kept = named("rename of an object", "Sale", "Deal"), {"retain": f"{retain}d"}
    values = ["at:Timestamp", "amount:Decimal(22,2)" if "wider type" in changes else "amount:Integer"]
    values += ["channel"] * ("new field" in changes)
    amount = {"from": "amount", "to": f"{sale['name']}.Amount"}
    amount |= {"optionalCalculation": "amount * 3"} if "new calculation" in changes else {}
    attributes = [value[0].upper() + value[1:] for value in values]
    site.write("marts/all.yaml", [star.DIMENSION, star.FACT | {"from": sale["name"]}])
    site.declare(
        [
            source("customers", "id:Integer", "email", "city", **kept),
            source("sales", "id:Integer", "customer:Integer", *values),
            source("cities", "id", "country", **kept),
        ],
        [
            model("City", "*Id", "Country", retain=f"{2 * retain}d"),
            model("Customer", "*Id:Integer", "Email", relations=[{"to": "City"}], loadingPattern="full"),
            model("Sale", "*Id:Integer", *attributes, relations=[{"to": "Customer"}]) | sale,
        ],
        [
            group("cities", autoMap="City") | named("rename of a group", "cities", "towns"),
            group("customers", "city>City.Id", autoMap="Customer", priority=1 + ("new priority" in changes)),
            group("sales", "customer>Customer.Id", amount, autoMap=sale["name"]),
        ],
    )


def draw(chance, name):
    def row(key):
        if name == "cities":
            return {"id": f"c{key}", "country": chance.choice("xyz")}
        if name == "customers":
            return {"id": key, "email": f"of{key}@{chance.choice('aab')}", "city": f"c{chance.randint(1, 3)}"}
        return {
            "id": key,
            "customer": chance.randint(1, 25),
            "at": START + timedelta(chance.randrange(700)),
            "amount": chance.randint(1, 3),
            "channel": chance.choice("pq"),
        }

    return [row(key) for key in chance.sample(range(1, 500 if name == "sales" else 21), 15)]


def as_loaded(name, row):
    """Return a row as the last project loads it, after the erasures."""
    if name == "sales":
        row = row | {"amount": row["amount"] * 3}
    if name == "customers" and row["id"] in ERASED:
        row = row | {"email": None}
    return dict.fromkeys(("n", "keep", "seen", "op", "day")) | row


def in_landing_order(chance, files, retain):
    """List the source and day of each file. Sales come in any order, and the others up to half of `retain` late."""
    days = files // 3 + 1
    slots = chance.sample([(name, day) for name in RULES for day in range(days)], files)
    return sorted(
        slots,
        key=lambda slot: slot[1] + chance.uniform(0, retain / 2) if slot[0] in RETAINING else chance.uniform(0, days),
    )


def misfortune(cluster, chance, kind):
    if kind == "workers killed":
        (worker := cluster.workers.pop(chance.randrange(len(cluster.workers)))).kill()
        worker.wait()
        cluster.start_worker("tests.unreliable_worker")
    elif kind == "workers frozen past their leases":
        (worker := chance.choice(cluster.workers)).send_signal(signal.SIGSTOP)
        Timer(18, worker.send_signal, [signal.SIGCONT]).start()
    elif kind == "restarts of PostgreSQL":
        cluster.postgres.control("restart")
    else:
        cluster.restart_azurite()


def post(cloud, path, body=None):
    """Call the API until it accepts, as it may be busy or have lost a server."""
    deadline = time.monotonic() + 300
    while (response := cloud.http("POST", path, body)).status_code != 202:
        assert response.status_code in (409, 503), response.get_body()
        assert time.monotonic() < deadline, response.get_body()
        time.sleep(1)


def wait_until_seen(cluster, name, days):
    """Wait for the files of these days, which would be held if a newer one moved the horizon past them first."""
    if days:
        last = START + timedelta(max(days))
        cluster.wait_for(
            f"SELECT COUNT(DISTINCT path) FROM dwa.files WHERE source = '{name}' AND delivery_time <= '{last}'",
            len(days),
        )


def settle(cluster, landed, retain):
    """Wait until all is loaded, sealed, erased and followed up."""
    post(cluster.cloud, "/api/deploy?rebuild=true")  # A later push calls off a rebuild that has yet to be made.
    cluster.wait_for("SELECT COUNT(*) FROM dwa.definitions WHERE pause IS NOT NULL", 0)
    for name, files in landed.items():
        days = [day for day, _ in files]
        sealed = sum(day < max(days) - retain for day in days) * (name in RETAINING)
        cluster.wait_for(f"SELECT COUNT(sealed_at) FROM dwa.deliveries WHERE source = '{name}'", sealed)
        applied = f"dwa.applied WHERE status = 'loaded' AND mapping_group = '{name.replace('cities', 'towns')}'"
        cluster.wait_for(f"SELECT COUNT(*) FROM {applied}", len(days) - sealed)
    cluster.wait_for("SELECT COUNT(*) FROM dwa.files WHERE sealed_at IS NOT NULL AND rows_kept IS NULL", 0)
    cluster.wait_for("SELECT COUNT(finished_at) FROM dwa.erasures", len(ERASED))
    deadline = time.monotonic() + 600
    while waiting := [each for each in cloud_status(cluster.cloud).followups if each.state != "current"]:
        assert time.monotonic() < deadline, waiting
        time.sleep(1)


def compare(site, landed, retain):
    for name, rules in RULES.items():
        days, (columns, table) = [day for day, _ in landed[name]], HISTORIES[name]
        dropped = max(days) - 2 * retain if name == "cities" else -1
        expected = [
            (*key, *values, START + timedelta(start), end and START + timedelta(end))
            for key, values, start, end in merge([(rules, replay(rules, landed[name])[0])], rules.values)
            if end is None or end > dropped
        ]
        found = site.rows(f"SELECT {columns}, dwa_valid_from, dwa_valid_to FROM core.{table}_history AS h")
        assert Counter(found) == Counter(expected), f"the history of {name} differs: {set(found) ^ set(expected)}"
        # Of sealed deliveries, it keeps at most one row for each of the 20 keys.
        whole = 15 * sum(day >= max(days) - retain or name not in RETAINING for day in days)
        ((count,),) = site.rows(f"SELECT COUNT(*) FROM published.{name}")
        assert whole <= count <= whole + 20 * (name in RETAINING), f"published.{name} has {count} rows"
        yield len(found)
    assert places_with(site, *(f"of{key}@" for key in ERASED)) == []


def marts(site):
    return star.sold(site), site.table("mart.dim_customer", "id, email, city, country, row_start_date, row_end_date")


def land(cloud, chance, path, rows):
    """Upload a file, and return how many events tell of it."""
    lines = [rows[0], *(map(str, row.values()) for row in rows)]
    cloud.upload(path, "\n".join(map(",".join, lines)), tells=False)
    for _ in range(events := chance.choices([0, 1, 2], [1, 8, 1])[0]):
        cloud.tell(blob_event(path))
    return events


def act(cluster, plans, retain):
    """Carry out the last of these plans: erase a customer, or push a change of the project."""
    if plans[-1] in ERASED:
        post(cluster.cloud, "/api/erase", {"object": "Customer", "keys": [str(plans[-1])]})
        return
    declare(cluster.site, plans, retain)
    cluster.cloud.push()
    if plans[-1] in REBUILDS:
        post(cluster.cloud, "/api/deploy?rebuild=true")


@click.command(help=__doc__)
@click.option("--files", type=click.IntRange(60), default=2_000, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--workers", default=4, show_default=True)
def main(files, seed, workers):
    chance, landed, counts, started = random.Random(seed), {name: {} for name in RULES}, Counter(), time.monotonic()
    retain, plans = files // 12, chance.sample([*CHANGES, *ERASED], len(CHANGES) + len(ERASED))
    plan_times, every = sorted(chance.sample(range(files // 4, files), len(plans))), min(50, files // 4)
    logging.getLogger("dwa").setLevel(logging.ERROR)  # Each change that waits for its rebuild is a warning.
    with Cluster() as cluster:
        declare(cluster.site, [], retain)
        cloud = cluster.connect()
        for _ in range(workers):
            cluster.start_worker("tests.unreliable_worker")
        for number, (name, day) in enumerate(in_landing_order(chance, files, retain)):
            if name in RETAINING:
                wait_until_seen(cluster, name, [earlier for earlier, _ in landed[name] if earlier < day - retain])
            rows, path = draw(chance, name), f"{name}_{START + timedelta(day):%Y-%m-%d}.csv"
            landed[name][day, False] = {path: [[as_loaded(name, row) for row in rows]]}
            counts[("events dropped", "", "events doubled")[land(cloud, chance, path, rows)]] += 1
            if number in plan_times:
                act(cluster, plans[: plan_times.index(number) + 1], retain)
            if number % every == every // 2:
                misfortune(cluster, chance, kind := MISFORTUNES[number // every * 3 % len(MISFORTUNES)])
                counts[kind] += 1
            time.sleep(0.05)
        settle(cluster, landed, retain)
        cluster.stop_workers()
        seconds, versions = time.monotonic() - started, sum(compare(cluster.site, landed, retain))
        refreshed = marts(cluster.site)
        assert cluster.site.command("rerun", "DimCustomer").exit_code == 0
        assert marts(cluster.site) == refreshed, "the marts differ from ones that are worked out whole"
        assert "Traceback" not in (log := (cluster.folder / "log").read_text()), log[log.index("Traceback") :][:3000]
        loads = cluster.value("SELECT COUNT(DISTINCT run_id) FROM dwa.runs")
        counts["deliveries sealed"] = cluster.value("SELECT COUNT(sealed_at) FROM dwa.deliveries")
    click.echo(
        f"{files:,} files, {loads:,} loads and {versions:,} versions in {seconds:.0f} s, equal to the plain replay."
    )
    counts.update({"changes of the project": len(CHANGES), "erasures": len(ERASED)})
    click.echo(", ".join(f"{count} {kind}" for kind, count in counts.items() if kind))


def cloud_status(cloud):
    from dwa_core.publish.discovery import Listing
    from dwa_core.reports.status import read_status

    return read_status(cloud.host.services(), Listing([]))


if __name__ == "__main__":
    main()

"""The graph of follow-ups: what runs when, and once."""

import json
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from dwa_core.hosting.interfaces import BusyError
from dwa_core.ledger import messages
from dwa_core.ledger.records import TaskRun
from dwa_core.ledger.services import Loaded
from dwa_core.runtime.handlers import handle, resume
from tests.harness import followed, group, later, model, problems, ran, source, task


def two_sources(site, *tasks):
    site.write("tasks/all.yaml", list(tasks))
    return site.declare(
        [source(name, "id", "v") for name in "xy"],
        [model(name.upper(), "*Id", "V") for name in "xy"],
        [group(name, autoMap=name.upper()) for name in "xy"],
    )


def test_all_waits_for_each_dependency_and_any_for_one(site):
    two_sources(site, task("both", "x", "y"), task("either", "x", "y", waitFor="any"), task("unbound"))
    assert ran(site.deliver(1, "1,a", name="x").load()) == ["either", "unbound"]
    assert {each.name: each.waits_for for each in site.run().followups}["both"] == ("y",)
    assert ran(site.deliver(1, "1,a", name="y").load()) == ["both", "either", "unbound"]
    assert ran(site.load()) == []
    assert ran(site.deliver(2, "1,b", name="x").deliver(2, "1,b", name="y").load()) == ["both", "either", "unbound"]


def test_sort_order_only_breaks_ties(site):
    two_sources(site, task("a", "x", sortOrder=3), task("b", "x", sortOrder=2), task("c", "a", sortOrder=1))
    assert ran(site.deliver(1, "1,a", name="x").load()) == ["b", "a", "c"]


def test_a_failed_task_stops_its_dependants_until_it_is_rerun(site):
    needs_file = task("b", "a", runner="shell", runCommand="test -e mended")
    two_sources(site, task("a", "x"), needs_file, task("c", "b", "y", waitFor="any"))
    trouble = site.deliver(1, "1,a", name="x").deliver(1, "1,a", name="y").trouble()
    assert (trouble.subject, trouble.command, ran(site)) == ("follow-up b", ("rerun", "b"), ["a", "b"])
    assert [(each.state, each.waits_for) for each in site.run().followups[1:]] == [("failed", ()), ("blocked", ("b",))]
    site.write("mended", "")
    result = site.command("rerun", "b", "--json")
    assert (result.exit_code, [each["name"] for each in json.loads(result.output)["tasks"]]) == (0, ["b", "c"])


def test_a_held_delivery_sets_nothing_off(site):
    two_sources(site, task("a", "x")).deliver(1, "1,a", "1,b", name="x").trouble()
    assert ran(site) == []


def test_a_failed_source_stops_only_those_that_name_it(site):
    two_sources(site, task("named", "x", "y", waitFor="any"), task("unbound"))
    broken = group("y", "id>Y.Id", {"from": "v", "to": "Y.V", "optionalCalculation": "no_such_function(v)"})
    site.declare(mappings=[group("x", autoMap="X"), broken]).deliver(1, "1,a", name="x").deliver(1, "1,a", name="y")
    assert (site.trouble().subject, ran(site)) == ("group y", ["unbound"])


def test_pre_processing_runs_before_the_loads_of_its_sources_and_can_stop_them(site):
    guard = task("guard", type="pre-processing", before=["x"], runner="shell", runCommand="test -e open")
    two_sources(site, guard, task("after", "x")).deliver(1, "1,a", name="x").deliver(1, "1,a", name="y").trouble()
    assert (len(site.table("core.x")), len(site.table("core.y"))) == (0, 1)
    assert (site.run().groups[0].state, site.run().groups[0].waits_for) == ("blocked", ("guard",))
    site.write("open", "")
    site.recorder.events.clear()
    site.deliver(2, "1,b", name="x").load()
    steps = [getattr(each, "name", "load") for each in site.recorder.of(TaskRun | Loaded)]
    assert (steps, site.versions("1", "x")) == (["guard", "load", "after"], "a[1,2) b[2,-)")


def test_a_schedule_runs_once_however_many_times_it_has_come_round(site, monkeypatch):
    two_sources(site, task("nightly", schedule="30 2 * * *", timeZone="Asia/Tokyo"), task("then", "nightly"))
    assert ran(site.deliver(1, "1,a", name="x").load()) == []
    assert site.run().followups[0].next_run.strftime("%H:%M") == "17:30"
    later(monkeypatch, days=3)
    assert (ran(site.load()), ran(site.load())) == (["nightly", "then"], [])


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        ([task("a", "c"), task("b", "a"), task("c", "b")], "a → c → b → a"),
        ([task("a", "x", type="pre-processing", before=["x"])], "x → a → x"),
        ([task("a", "bee"), task("b", "a"), task("bees")], 'Did you mean "bees"?'),
        ([task("x")], "share their names"),
        ([task("a", schedule="0 0 31 2 *")], "cron"),
        ([task("a", runCommand="BEGIN; SELECT 1; COMMIT")], "one transaction"),
        ([task("a", runCommand=None, runFile="../../secret.sql")], "cannot be read"),
    ],
)
def test_a_mistake_in_the_graph_is_a_problem(site, tasks, words):
    (problem,) = problems(two_sources(site, *tasks))
    assert words in problem


def test_the_same_graph_runs_through_storage_queues(cloud, other_site, statements, monkeypatch):
    tasks = [
        task("a", "x"),
        task("b", "y"),
        task("c", "a", "b"),
        task("d", "c", "x"),
        task("cron", schedule="0 0 1 1 *"),
    ]
    for site in (cloud.site, other_site):
        two_sources(site, *tasks).write("checks/c.yaml", {"name": "e", "dependencies": ["d"], "sql": "SELECT 1 AS n"})
    cloud.push()
    for name in "xy":
        cloud.upload(f"{name}_2026-01-01.csv", "id,v\n1,a")
        other_site.deliver(1, "1,a", name=name)
    assert followed(cloud.drain(threads=2).site) == followed(other_site.load()) == dict.fromkeys("abcde", 1)
    assert None not in {each["correlationId"] for each in cloud.get("/api/task-runs") + cloud.get("/api/check-results")}
    statements.clear()
    assert (cloud.timer().drain(), statements) == (cloud, [])
    later(monkeypatch, days=366)
    assert followed(cloud.timer().drain().site)["cron"] == 1
    assert cloud.http("POST", "/api/rerun/c").status_code == 202
    assert followed(cloud.drain().site) == {"a": 1, "b": 1, "c": 2, "d": 1, "e": 1, "cron": 1}


class Crash(BaseException):
    pass


class Unreliable:
    """Queues that lose, repeat and reorder, and a process that dies between a commit and its hint."""

    def __init__(self, chance):
        self.chance, self.bodies, self.is_faulty = chance, [], True

    def send(self, queue, body, delay=0):
        if self.is_faulty and self.chance.random() < 0.1:
            raise Crash
        self.bodies += [body] * (self.chance.choice([0, 1, 1, 1, 2]) if self.is_faulty else 1)

    def work(self, services):
        while self.bodies:
            try:
                handle(services, messages.parse(self.bodies.pop(self.chance.randrange(len(self.bodies)))))
            except Crash:
                continue


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.engines("duckdb", "postgres")
def test_no_follow_up_runs_early_is_missed_or_commits_twice(site, seed):
    chance, graph = random.Random(seed), {}
    for name in "abcdefg":
        known = ["x", "y", *graph]
        graph[name] = (chance.sample(known, chance.randint(1, min(3, len(known)))), chance.choice(["all", "any"]))
    log = """INSERT INTO mart.log SELECT COUNT(*), '{}', (SELECT MAX(v) FROM core.x), (SELECT MAX(v) FROM core.y)
        FROM mart.log"""
    two_sources(
        site, *(task(name, *own, waitFor=mode, runCommand=log.format(name)) for name, (own, mode) in graph.items())
    )
    fresh, latest, done = {name: set() for name in graph}, {"x": None, "y": None}, 0
    with site.load().opened() as embedded, embedded.services.warehouse.session() as session:
        session.run(["CREATE TABLE mart.log (n BIGINT, name VARCHAR, x VARCHAR, y VARCHAR)"])
        queues = Unreliable(chance)
        services = replace(embedded.services, queues=queues)
        for number in range(1, 5):
            completed = chance.choice([["x"], ["y"], ["x", "y"]])
            queues.is_faulty = False
            for name in completed:
                site.deliver(number, f"k,{number}", name=name)
                handle(services, messages.Arrival(source=name))
                latest[name] = str(number)
            for queues.is_faulty in (True, True, False):
                queues.work(services)
                with suppress(Crash):
                    resume(services, retries_all=False)
            queues.work(services)

            for name, (own, mode) in graph.items():
                fresh[name] |= set(own) & set(completed)
                if fresh[name] and (mode == "any" or fresh[name] == set(own)):
                    completed, fresh[name] = [*completed, name], set()
            rows = session.query(f"SELECT * FROM mart.log WHERE n >= {done} ORDER BY n")
            order, done = [row["name"] for row in rows], done + len(rows)
            assert Counter(order) == Counter(name for name in completed if name in graph)
            for position, row in enumerate(rows):
                own = graph[row["name"]][0]
                assert not set(own) & set(order[position:])
                assert all(row[name] == latest[name] for name in own if name in latest)


def test_a_completion_takes_the_same_queries_in_a_large_graph(site, other_site, statements):
    counts = []
    for each, size in ((site, 2), (other_site, 300)):
        two_sources(each, *(task(f"t{number}", f"t{number - 1}" if number else "x") for number in range(size)))
        with each.load().opened() as embedded:
            statements.clear()
            handle(embedded.services, messages.Completion(name="x"))
        counts.append(len(statements))
    assert counts == [1, 1]


def test_completions_read_only_their_part_of_the_graph_and_those_of_a_run_do_so_together(site, statements):
    two_sources(site, task("after_x", "x"), task("after_y", "y")).load()
    with site.opened() as embedded:
        statements.clear()
        handle(embedded.services, messages.Completion(name="x"))
        (query,) = statements
        assert ("'after_x'" in query, "'after_y'" in query, "'y'" in query) == (True, False, False)
        for name in "xy":
            embedded.services.send(messages.Completion(name=name))
        statements.clear()
        embedded.work()
        assert len(statements) == 1


def test_a_followup_reads_only_the_standings_of_what_it_waits_for(site, statements):
    two_sources(site, task("first", "x"), task("second", "first"), task("third", "second"), task("other", "y")).load()
    with site.opened() as embedded:
        statements.clear()
        handle(embedded.services, messages.FollowUp(name="second"))
    (query,) = (statement for statement in statements if "dwa.followups" in statement)
    assert [name for name in ("x", "y", "first", "third", "other") if f"'{name}'" in query] == ["x", "first"]


def test_a_steady_stream_of_files_does_not_keep_loads_behind_their_pre_processing(site):
    with two_sources(site, task("first", type="pre-processing", before=["x"])).load().opened() as embedded:
        site.deliver(1, "1,a", name="x")
        handle(embedded.services, messages.Arrival(source="x"))
        handle(embedded.services, messages.FollowUp(name="first"))
        site.deliver(2, "1,b", name="x")
        with pytest.raises(BusyError):
            handle(embedded.services, messages.Arrival(source="x"))
        handle(embedded.services, messages.Load(group="x"))
    assert (site.versions("1", "x"), site.load().versions("1", "x")) == ("a[1,-)", "a[1,2) b[2,-)")

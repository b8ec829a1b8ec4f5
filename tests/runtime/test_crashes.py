"""Crashes and rival workers change nothing but audit columns."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest

from dwa_core.deploy.deploy import deploy
from dwa_core.errors import TransientError
from dwa_core.ledger.messages import Arrival, Load
from dwa_core.load.staging import Stager
from dwa_core.runtime.handlers import handle
from dwa_core.warehouse.interfaces import FencedError
from tests.runtime.crashing import NO_LOCKS, Crash, outcome, with_a_late_file


@pytest.mark.engines("postgres", "snowflake", "databricks")
def test_a_crash_after_any_write_and_then_a_retry_converge(site, other_site, monkeypatch):
    """Each try gets one write further than the one before, and starts from what that left."""
    expected = outcome(with_a_late_file(other_site).load())
    with with_a_late_file(site).opened() as embedded, embedded.services.warehouse.session() as session:
        kind, execute = type(session), type(session)._send
    met = set()

    def crashing(session, statements):
        cursor = None
        for statement in statements:
            cursor = execute(session, [statement])
            write = re.match(
                r"\s*(INSERT INTO|MERGE INTO|DELETE FROM|UPDATE) (?!dwa.epochs|dwa.failures)\S+", statement
            )
            if write and write[0] not in met:
                met.add(write[0])
                raise Crash
        return cursor

    with monkeypatch.context() as patch:
        patch.setattr(kind, "_send", crashing)
        for _ in range(50):
            with suppress(Crash):
                site.run()
                break
    assert len(met) > 10
    assert outcome(site.load())[:2] == expected[:2]


@pytest.mark.engines
def test_a_writer_that_lost_its_lock_is_stopped_by_the_fence(site, other_site, monkeypatch):
    stage = Stager.stage
    with with_a_late_file(site).opened() as embedded:
        services = replace(embedded.services, locks=NO_LOCKS)
        handle(services, Arrival(source="t"))

        def overtaken(stager):
            staged = stage(stager)
            monkeypatch.setattr(Stager, "stage", stage)
            handle(services, Load(group="t"))
            return staged

        monkeypatch.setattr(Stager, "stage", overtaken)
        with pytest.raises(FencedError):
            handle(services, Load(group="t"))
    assert outcome(site) == outcome(with_a_late_file(other_site).load())


@pytest.mark.engines("duckdb", "postgres")
def test_a_delivery_handed_to_two_workers_at_once_is_loaded_once(site, other_site):
    with with_a_late_file(site).opened() as embedded, ThreadPoolExecutor(2) as pool:
        services = replace(embedded.services, locks=NO_LOCKS)

        def work(message):
            with suppress(TransientError):
                handle(services, message)

        for message in (Arrival(source="t"), Load(group="t")):
            list(pool.map(work, [message] * 2))
    assert outcome(site) == outcome(with_a_late_file(other_site).load())


@pytest.mark.engines("databricks")
def test_an_arrival_that_wrote_over_its_successor_has_their_files_read_again(site, monkeypatch):
    from dwa_core.warehouse.databricks import DatabricksSession

    publish = DatabricksSession.publish
    with site.simple().deliver(1, "1,a").opened() as embedded:
        services = replace(embedded.services, locks=NO_LOCKS)
        deploy(services)

        def overtaken(session, publications):
            monkeypatch.setattr(DatabricksSession, "publish", publish)
            site.deliver(2, "2,b")
            handle(services, Arrival(source="t"))
            return publish(session, publications)

        monkeypatch.setattr(DatabricksSession, "publish", overtaken)
        with pytest.raises(FencedError):
            handle(services, Arrival(source="t"))
    assert site.load().table("core.thing", "id") == [(1,), (2,)]

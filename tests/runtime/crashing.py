"""Makes a run crash at any call, and describes what it left."""

import os
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from types import SimpleNamespace

from tests.harness import group, model, source

NO_LOCKS = SimpleNamespace(hold=lambda names: nullcontext())


class Crash(BaseException):
    pass


def with_a_late_file(site):
    site.declare(
        source("t", "id:Integer", "v", "owner", maxRejectedRows=1),
        [model("Thing", "*Id:Integer", "V", relations=[{"to": "Owner"}]), model("Owner", "*Id")],
        group("t", "id>Thing.Id", "v>Thing.V", "owner>Owner.Id", loadingPattern="full"),
    )
    site.deliver(1, "1,a,p", "2,a,p", header="id,v,owner").deliver(3, "1,a,p", "3,c,r", header="id,v,owner").load()
    return site.deliver(2, "1,b,q", "3,c,r", "x,y,z", header="id,v,owner")


def outcome(site):
    unlogged = "SELECT id FROM ensemble.sat_thing_t WHERE dwa_run_id NOT IN (SELECT run_id FROM dwa.runs)"
    ledger = [site.table("dwa.runs", "deliveries"), site.table("dwa.rejected_rows", "path, value")]
    return site.snapshot(), site.table("published.t", "id, v, dwa_path"), site.rows(unlogged), ledger


def places(stride):
    return count(1) if "DWA_TEST_ALL" in os.environ else count(stride // 2, stride)


@contextmanager
def failing_after(last, monkeypatch, *calls):
    """Gives a list that holds the failure, once it has come."""
    numbers, failures = count(1), []

    def failing(original):
        def call(*arguments, **options):
            result = original(*arguments, **options)
            if next(numbers) == last:
                failures.append(Crash())
                raise failures[0]
            return result

        return call

    with monkeypatch.context() as patch, suppress(Crash):
        for owner, name in calls:
            patch.setattr(owner, name, failing(getattr(owner, name)))
        yield failures

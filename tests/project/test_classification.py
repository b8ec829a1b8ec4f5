"""A sensitive value stays masked wherever it is copied to, and for as long as it is there."""

import pytest

from tests.harness import dimension, fact, fields, marts, secret
from tests.project.sensitive import sampled, with_secret


def test_old_values_stay_masked_until_the_rebuild_that_replaces_them(site):
    marts(with_secret(site), fact("F", sql="SELECT id, v FROM core.thing", key="id")).load()
    assert "***" in sampled(with_secret(site, "w"), "SELECT v FROM core.thing")
    assert "hush" not in site.command("why", "Thing", "1").output
    assert site.table("dwa.definitions WHERE name = 'F'", "pause IS NOT NULL") == [(True,)]
    assert "plain" in sampled(site.load(rebuild=True), "SELECT v FROM mart.f")


def test_a_mart_on_a_satellite_has_its_classification(site):
    marts(with_secret(site), fact("F", sql="SELECT id, v, w FROM ensemble.sat_thing_t", key="id"))
    sample = sampled(site, "SELECT v, w FROM mart.f")
    assert ("hush" in sample, "plain" in sample) == (False, True)


def test_the_past_values_of_a_query_lose_their_mask_only_by_a_rebuild(site):
    def declare(column):
        columns = [{"name": "x", "changeType": "type2"}]
        return marts(site, dimension("D", sql=f"SELECT id, {column} AS x FROM core.thing", key="id", columns=columns))

    with_secret(declare("v")).load()
    assert "the mask on the past values of the column x" in declare("w").trouble().reason


@pytest.mark.parametrize(("infers", "status"), [(True, 2), (False, 0)])
def test_sensitive_values_are_not_inferred_into_a_plain_key(site, infers, status):
    uses = {"from": "Thing", "dimensions": [{"dimension": "D", "by": "V"}]}
    marts(with_secret(site), dimension("D", sql="SELECT 'a' AS v", key="v", inferMembers=infers), fact("F", **uses))
    assert site.command("validate").exit_code == status


def test_a_sensitive_time_cannot_date_versions(site):
    site.simple(
        source={"fields": fields("id:Integer", "v", secret("at", dataType="Date"))}, group={"effectiveFrom": "at"}
    )
    assert "would show as dwa_valid_from" in site.command("validate").output


def test_what_the_ledger_quotes_under_a_sources_old_name_or_in_old_errors_is_masked(site):
    plain = {"fields": fields("id:Integer", "v"), "maxRejectedRows": 1}
    marts(site.simple(source=plain), fact("F", sql="SELECT v FROM core.thing", key="v"))
    assert "hush" in site.deliver(1, "1,hush", "2,hush", "hush,a").trouble().reason
    hidden = plain | {"name": "u", "fields": [secret("id", dataType="Integer"), secret("v")]}
    site.simple(source=hidden, group={"source": "u"}).run(rebuild=True)
    assert "hush" not in str([site.table(f"dwa.{name}") for name in ("rejected_rows", "task_runs")])

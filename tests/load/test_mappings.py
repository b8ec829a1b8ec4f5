"""What a mapping can say, and how several groups share an object."""

from decimal import Decimal

import pytest

from tests.harness import fields, group, model, source

pytestmark = pytest.mark.engines


def test_a_calculation_sees_its_field_and_its_siblings(site):
    site.simple(value={"optionalCalculation": "upper(v) || '-' || CAST(id AS VARCHAR(20)) -- why"}).deliver(1, "1,a")
    assert site.load().versions() == "A-1[1,-)"


def test_a_filter_looks_at_the_source_value_and_shields_the_calculation(site):
    site.simple(value={"filter": "<> 'n/a'", "optionalCalculation": "CAST(v AS BIGINT) * 2"})
    assert site.deliver(1, "1,4", "2,n/a").load().table("core.thing", "id, v") == [(1, "8")]


def test_constants_and_field_names_are_loaded_as_text(site):
    text = "it's {{ 7 * 7 }}; 100% \\n \\ --"
    site.declare(
        source("t", "id:Integer", "v"),
        model("Thing", "*Id:Integer", "*Kind", "Channel", "Rate:Decimal(4,2)"),
        group(
            "t",
            "id>Thing.Id",
            {"from": "v", "to": "Thing.Kind", "useFieldNameAsValue": True},
            {"value": text, "to": "Thing.Channel"},
            {"value": "0.25", "to": "Thing.Rate"},
        ),
    )
    assert site.deliver(1, "1,a").load().table("core.thing") == [(1, "v", text, Decimal("0.25"), False)]


def test_line_ends_in_a_calculations_text_stay_as_they_are(site):
    site.simple(value={"optionalCalculation": "v || 'x\n  y\r\nz'"}, source={"fullPath": "all_%Y-%m-%d*"})
    assert site.deliver(1, "1,a").load().table("core.thing", "v") == [("ax\n  y\r\nz",)]


def test_auto_map_ignores_case_spaces_and_underscores_and_explicit_mappings_win(site):
    site.declare(
        source("t", "THING_ID", "first name", "city", "town"),
        model("Thing", "*ThingId", "FirstName", "City"),
        group("t", "town>Thing.City", autoMap="Thing"),
    )
    site.deliver(1, "1,Ada,wrong,Oslo", header="THING_ID,first name,city,town").load()
    assert site.table("core.thing", "thing_id, first_name, city") == [("1", "Ada", "Oslo")]


def test_a_delivery_that_a_calculation_fails_on_is_held_and_blocks_no_other(site):
    site.simple(value={"optionalCalculation": "CAST(v AS BIGINT)"}).deliver(1, "1,1").deliver(2, "1,x").deliver(
        3, "1,3"
    )
    trouble = site.trouble()
    assert (trouble.subject, trouble.group) == ("t_2026-01-02.csv", "things")
    assert site.versions() == "1[1,3) 3[3,-)"
    assert site.deliver(2, "1,2").load().versions() == "1[1,2) 2[2,3) 3[3,-)"


@pytest.mark.engines("duckdb", "postgres")
def test_any_value_that_a_calculation_fails_on_only_holds_its_delivery(site):
    site.simple(value={"optionalCalculation": "timezone(v, TIMESTAMP '2026-01-01')"})
    assert site.deliver(1, "1,no.parquet").deliver(2, "1,UTC").trouble().kind == "held"
    assert len(site.table("core.thing")) == 1


def test_sql_that_the_engine_refuses_pauses_the_group_until_it_is_mended(site):
    trouble = site.simple(value={"optionalCalculation": "no_such_function(v)"}).deliver(1, "1,a").trouble()
    assert (trouble.kind, "no_such_function" in trouble.reason.lower()) == ("paused", True)
    assert site.simple().load().versions() == "a[1,-)"


def test_a_custom_type_is_the_targets_own(site):
    site.declare(
        source("t", "id", "v:float"),
        model("Thing", "*Id", "V:float"),
        group("t", autoMap="Thing"),
    )
    assert site.deliver(1, "1,1.5").load().table("core.thing", "v") == [(1.5,)]


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 2, 1)])
def test_each_attribute_comes_from_the_strongest_group_that_holds_the_key(site, order):
    site.declare(
        [source("crm", "id", "v", "phone", system="crm"), source("erp", "id", "v", system="erp")],
        model("Thing", "*Id", "V", "Phone", objectType="Combined"),
        [group("crm", autoMap="Thing"), group("erp", autoMap="Thing", priority=1, loadingPattern="full")],
    )
    deliveries = {1: ("crm", "id,v,phone", "k,weak,555"), 2: ("erp", "id,v", "k,"), 3: ("erp", "id,v", "other,x")}
    for number in order:
        name, header, row = deliveries[number]
        site.deliver(number, row, header=header, name=name).load()
    assert site.versions("k") == "weak[1,2) NULL[2,3) weak[3,-)"
    assert site.versions("k", value="phone") == "555[1,2) 555[2,3) 555[3,-)"


def test_a_sensitive_value_is_in_no_message_and_no_rejected_row(site):
    secret = {"classification": {"sensitive": True}}
    spec = {"fields": fields({"fieldKey": "id", "dataType": "Integer", **secret}, {"fieldKey": "v", **secret})}
    site.simple(source=spec, value={"optionalCalculation": "CAST(v AS BIGINT)"})
    site.deliver(1, "hush,1").deliver(2, "1,hush").deliver(3, "40404,1", "40404,2").deliver(4, '1,"hush').deliver(
        5, "1,2,hush"
    )
    result = site.command("run")
    shown = result.output + str([site.table(f"dwa.{name}") for name in ("rejected_rows", "applied", "deliveries")])
    assert result.output.count("held") == 5
    assert "hush" not in shown
    assert "40404" not in shown

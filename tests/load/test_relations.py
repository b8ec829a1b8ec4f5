"""Relations, which load wherever a group maps both keys."""

from decimal import Decimal

import pytest

from tests.harness import group, model, source
from tests.load.sales import CUSTOMER, SALES, sell

pytestmark = pytest.mark.engines


def test_a_child_has_one_parent_at_a_time(site):
    site.declare(*SALES)
    for number, customer in enumerate([7, 8, 7], 1):
        sell(site, number, f"1,{customer},1")
    assert site.versions(table="sale", value="customer_id") == "7[1,2) 8[2,3) 7[3,-)"
    assert site.table("core.customer") == [(7, None, True)]
    assert site.table("ensemble.link_sale_customer", "id, customer_id") == [(1, 7), (1, 8)]


def test_a_sale_joins_its_customer_before_the_customer_arrives_and_after_it_leaves(site):
    join = "SELECT c.name, c.dwa_is_inferred, s.amount FROM core.sale s JOIN core.customer c ON c.id = s.customer_id"
    assert sell(site.declare(*SALES), 1, "1,7,10.00").rows(join) == [(None, True, Decimal(10))]
    assert site.table("core.customer_history") == []
    assert site.deliver(2, "7,Ada", header="id,name", name="customers").load().rows(join) == [("Ada", False, 10)]
    assert site.deliver(3, "8,Bo", header="id,name", name="customers").load().rows(join) == [(None, True, 10)]


def test_an_empty_reference_means_no_parent(site):
    sell(site.declare(*SALES), 1, "1,,5")
    assert (site.table("core.sale", "id, customer_id"), site.table("core.customer")) == ([(1, None)], [])


def test_a_relation_of_an_object_to_itself(site):
    site.declare(
        source("t", "id:Integer", "v:Integer"),
        model("Employee", "*Id:Integer", relations=[{"to": "Employee", "name": "Manager"}]),
        group("t", "id>Employee.Id", {"from": "v", "to": "Employee.Id", "via": "Manager"}),
    )
    site.deliver(1, "1,2", "3,1").load()
    assert site.table("core.employee", "id, manager_employee_id, dwa_is_inferred") == [
        (1, 2, False),
        (2, None, True),
        (3, 1, False),
    ]


def test_one_group_describes_an_object_once_per_role(site):
    roles = {"Billing": ("bill", "bill_city"), "Shipping": ("ship", "ship_city")}
    mappings = [
        {"from": field, "to": f"Address.{attribute}", "via": role}
        for role, own in roles.items()
        for field, attribute in zip(own, ("Id", "City"), strict=True)
    ]
    site.declare(
        source("t", "id", "bill", "bill_city", "ship", "ship_city"),
        [
            model("Sale", "*Id", relations=[{"to": "Address", "name": role} for role in roles]),
            model("Address", "*Id", "City"),
        ],
        group("t", "id>Sale.Id", *mappings),
    )
    site.deliver(1, "s,a,Oslo,b,Rome", "t,b,Rome,,", header="id,bill,bill_city,ship,ship_city").load()
    assert site.table("core.sale", "id, billing_address_id, shipping_address_id") == [("s", "a", "b"), ("t", "b", None)]
    assert site.table("core.address", "id, city") == [("a", "Oslo"), ("b", "Rome")]


def test_pairs_follow_the_groups_own_pattern(site):
    site.declare(
        source("t", "id", "v"),
        [model("Post", "*Id", "Title", relations=[{"to": "Tag", "relationRole": "many"}]), model("Tag", "*Name")],
        group("t", "id>Post.Id", "v>Tag.Name", loadingPattern="full"),
    )
    site.deliver(1, "p,x", "p,y").load().deliver(2, "p,x").load()
    assert site.table("core.post_tag") == [("p", "x")]
    assert site.versions("y", table="post_tag", value="post_id", by="tag_name") == "p[1,2)"
    assert site.table("core.tag") == [("x", True)]


def test_a_partly_empty_reference_is_rejected_and_spares_its_key(site):
    site.declare(
        source("t", "id", "land", "code", maxRejectedRows=1),
        [model("Shop", "*Id", relations=[{"to": "Town"}]), model("Town", "*Land", "*Code")],
        group("t", "id>Shop.Id", "land>Town.Land", "code>Town.Code", loadingPattern="full"),
    )
    site.deliver(1, "c,se,2", header="id,land,code").deliver(2, "a,no,1", "b,,", "c,no,", header="id,land,code").load()
    assert site.table("core.shop", "id, town_land, town_code") == [
        ("a", "no", "1"),
        ("b", None, None),
        ("c", "se", "2"),
    ]
    assert site.table("dwa.rejected_rows", "row_number, field") == [(3, "code")]


def test_an_inferred_parent_infers_the_parents_in_its_key_and_takes_them_along(site):
    site.declare(
        source("t", "id", "sale", "line"),
        [
            model("Sale", "*SaleId", "Status"),
            model("Line", "*SaleId", "*Number", "Note", relations=[{"to": "Sale"}]),
            model("Refund", "*Id", relations=[{"to": "Line"}]),
        ],
        group("t", "id>Refund.Id", "sale>Line.SaleId", "line>Line.Number"),
    )
    site.deliver(1, "r,s1,1", header="id,sale,line").load()
    assert site.table("core.sale") == [("s1", None, True)]
    site.deliver(2, "r,s2,1", header="id,sale,line").load()
    assert (site.table("core.sale"), site.table("core.line")) == ([("s2", None, True)], [("s2", "1", None, True)])


def test_a_relation_may_be_declared_by_the_parent(site, other_site):
    sources, _, groups = SALES
    parent = CUSTOMER | {"relations": [{"to": "Sale", "relationRole": "parent"}]}
    other_site.declare(sources, [model("Sale", "*Id:Integer", "Amount:Decimal(9,2)"), parent], groups)
    assert sell(site.declare(*SALES), 1, "1,7,1").snapshot() == sell(other_site, 1, "1,7,1").snapshot()


def test_delete_when_spares_a_parent_that_the_row_describes(site):
    site.declare(
        source("t", "id", "customer:Integer", "name", "op"),
        [model("Sale", "*Id", relations=[{"to": "Customer"}]), CUSTOMER],
        group("t", "id>Sale.Id", "customer>Customer.Id", "name>Customer.Name", deleteWhen="op = 'D'"),
    )
    site.deliver(1, "s,7,Ada,I", header="id,customer,name,op").deliver(2, "s,7,Ada,D", header="id,customer,name,op")
    assert (site.load().table("core.sale"), site.table("core.customer")) == ([], [(7, "Ada", False)])

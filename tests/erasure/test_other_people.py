"""An erasure leaves the values of the other people who refer to the erased one."""

import pytest

from tests.erasing import erase, places_with, sensitive
from tests.harness import group, model, source

BOSS = {"from": "boss", "to": "Thing.Id", "via": "Boss"}


def staff(site, **relation):
    return site.declare(
        source("t", "id:Integer", sensitive("name"), "boss:Integer", sensitive("note")),
        model("Thing", "*Id:Integer", "Name", relations=[{"to": "Thing", "name": "Boss", **relation}]),
        group("t", BOSS, autoMap="Thing"),
    )


@pytest.mark.engines("duckdb", "postgres")
def test_staff_keep_their_values_until_the_relation_cascades(site):
    sql = "SELECT e.id, e.name, e.boss_thing_id, b.name AS boss FROM core.thing AS e"
    sql += " LEFT JOIN core.thing AS b ON b.id = e.boss_thing_id"
    columns = [{"name": each, "changeType": "type2"} for each in ("name", "boss")]
    site.write("marts/all.yaml", {"name": "Staff", "kind": "dimension", "key": "id", "sql": sql, "columns": columns})
    for day, eve in enumerate(("Eva", "Eve"), 1):
        staff(site).deliver(day, "1,Berg,,Zygoma", f"2,{eve},1,e", "3,Berg,,b", header="id,name,boss,note").load()
    report = erase(site, "Thing", "1")
    assert "Rows of Thing that refer to the key as Boss keep their values" in " ".join(report["outOfReach"])
    assert site.versions(2, value="name") == "Eva[1,2) Eve[2,-)"
    assert site.table("published.t WHERE id = 2", "name, note") == [("Eva", "e"), ("Eve", "e")]
    members = [(1, None, None), (2, "Eva", None), (2, "Eve", None), (3, "Berg", None)]
    assert site.table("mart.staff WHERE id > 0", "id, name, boss") == members
    assert places_with(site, "Zygoma") == []

    staff(site, cascadeErasure=True).load()
    assert site.table("core.thing_history", "id, name") == [(1, None), (2, None), (3, "Berg")]
    assert site.table("published.t WHERE id = 2", "name, note") == [(None, None)] * 2


def test_children_that_seem_to_be_people_are_not_erased_on_a_guess(site):
    def declare(**relation):
        site.declare(
            source("t", "rep", "buyer", sensitive("email"), "id", sensitive("address")),
            [
                model("Rep", "*Id"),
                model("Buyer", "*Id", "Email", relations=[{"to": "Rep", **relation}]),
                model("Sale", "*Id", "Address", relations=[{"to": "Buyer"}]),
            ],
            group("t", "rep>Rep.Id", "buyer>Buyer.Id", "email>Buyer.Email", "id>Sale.Id", "address>Sale.Address"),
        )

    declare()
    site.deliver(1, "ann,bob,bob@x,1,Elm Road", header="rep,buyer,email,id,address").load()
    refused = site.command("erase", "Rep", "ann")
    assert (refused.exit_code, "Set cascadeErasure on the relation from Buyer to Rep" in refused.output) == (2, True)
    assert site.table("dwa.erasures") == []
    declare(cascadeErasure=False)
    erase(site, "Rep", "ann")
    assert site.table("core.buyer", "email") == site.table("published.t", "email") == [("bob@x",)]
    erase(site, "Buyer", "bob")
    assert site.table("published.t", "email, address") == [(None, None)]


def children(site, name, *fields):
    site.declare(
        source("t", "id", "parent", sensitive("email"), *fields),
        [model("Parent", "*Id"), model(name, "*Id", "Email", "ShipTo", "Amount:Integer", relations=[{"to": "Parent"}])],
        group("t", "parent>Parent.Id", autoMap=name),
    )
    return site.deliver(1, "1,ann,bob@x,Zygoma Road,5", header="id,parent,email,ship_to,amount").load()


@pytest.mark.parametrize(("name", "are_people"), [("Customer", True), ("LoyaltyMembers", True), ("MemberVisit", False)])
def test_children_that_are_named_as_people_are_not_erased_on_a_guess(site, name, are_people):
    result = children(site, name, "ship_to", "amount:Integer").command("erase", "Parent", "ann")
    assert "Set cascadeErasure" in result.output if are_people else result.exit_code == 0
    assert site.table("published.t", "email") == [("bob@x" if are_people else None,)]


def test_an_erasure_names_the_texts_that_stay_in_the_rows_that_refer_to_the_key(site):
    report = erase(children(site, "Sale", "ship_to", "amount:Integer"), "Parent", "ann")
    assert "Rows of Sale that refer to the key keep ship_to, as do" in " ".join(report["outOfReach"])
    report = erase(children(site, "Sale", sensitive("ship_to"), "amount:Integer"), "Parent", "ann")
    assert "Rows of Sale" not in " ".join(report["outOfReach"])
    assert (report["files"], places_with(site, "Zygoma")) == (["t_2026-01-01.csv"], [])


def test_a_member_keeps_a_past_value_that_core_now_has_only_for_the_erased(site):
    dimension = {"name": "Dim", "kind": "dimension", "sql": "SELECT id, v FROM core.thing", "key": "id"}
    site.write("marts/all.yaml", dimension | {"columns": [{"name": "V", "changeType": "type2"}]})
    site.simple().deliver(1, "1,Oslo", "2,Oslo").load().deliver(1, "1,Rome", "2,Oslo").load()
    erase(site, "Thing", "2")
    assert site.table("mart.dim WHERE id > 0", "id, v") == [(1, "Oslo"), (1, "Rome"), (2, None)]


def joined_dimension(site, sql, versioned=("city",)):
    """Sale 1 is of a buyer who has left Oslo by a correction, so only the dimension has that. 2 lives there still."""
    site.declare(
        source("t", "id:Integer", "buyer:Integer", "city"),
        [model("Buyer", "*Id:Integer", "City"), model("Sale", "*Id:Integer", relations=[{"to": "Buyer"}])],
        group("t", "id>Sale.Id", "buyer>Buyer.Id", "city>Buyer.City"),
    )
    columns = [{"name": each, "changeType": "type2"} for each in versioned]
    marts = [{"name": "Dim", "kind": "dimension", "sql": sql, "key": "id", "columns": columns}]
    inner = {"name": "Home", "kind": "dimension", "sql": "SELECT id, city FROM core.buyer", "key": "id"}
    site.write("marts/all.yaml", marts + [inner] * ("mart.home" in sql))
    return site


SALES = "core.sale AS s LEFT JOIN core.buyer AS b ON b.id = s.buyer_id"


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.slow_on("postgres")
@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT b.id, s.id AS buyer, b.city FROM {SALES}",
        f"SELECT s.id, s.buyer_id AS buyer, TRIM(b.city) AS city FROM {SALES}",
        pytest.param("SELECT id, s.buyer_id AS buyer, city FROM core.sale AS s JOIN core.buyer USING (id)", id="using"),
        "WITH b AS (SELECT * FROM core.buyer) SELECT s.id, s.buyer_id AS buyer, city FROM core.sale AS s, b"
        " WHERE s.id > 0 AND b.id = s.buyer_id",
        "SELECT s.id, s.buyer_id AS buyer, b.city FROM core.sale AS s JOIN mart.home AS b ON b.id = s.buyer_id"
        " WHERE s.id > 1 UNION ALL SELECT id, id, city FROM core.buyer WHERE id = 1",
    ],
)
def test_a_member_keeps_such_a_value_in_a_dimension_that_joins_tables(site, sql):
    joined_dimension(site, sql, ("buyer", "city"))
    for city in ("Oslo", "Rome"):
        site.deliver(1, f"1,1,{city}", "2,2,Oslo", header="id,buyer,city").load()
    erase(site, "Buyer", "2")
    assert site.table("mart.dim WHERE id > 0", "id, city") == [(1, "Oslo"), (1, "Rome"), (2, None)]


@pytest.mark.parametrize(
    ("sql", "versioned"),
    [
        (f"SELECT s.id, s.buyer_id AS buyer, b.city FROM {SALES}", ["city"]),
        (
            f"WITH c AS (SELECT s.id AS sale, b.* FROM {SALES}) SELECT one.sale AS id, other.id AS buyer, one.city"
            " FROM c AS one JOIN c AS other ON other.sale = 2",
            ["buyer", "city"],
        ),
    ],
)
def test_a_key_that_is_overwritten_or_of_another_row_does_not_say_whose_a_value_is(site, sql, versioned):
    joined_dimension(site, sql, versioned)
    site.deliver(1, "1,1,Zygoma", "2,2,Oslo", header="id,buyer,city").load()
    site.deliver(2, "1,2,Oslo", header="id,buyer,city").load()
    erase(site, "Buyer", "1")
    assert places_with(site, "Zygoma") == []

"""Nested records: paths, lists as levels, and the rule that a list owns its children."""

import json
import random

import pytest

from tests.harness import ALL_ENGINES, day, group, model, problems, source
from tests.intake.files import parquet

pytestmark = pytest.mark.engines
FIELDS = [
    "id:Integer",
    {"fieldKey": "status", "optional": True},
    {"fieldKey": "id", "path": "customer", "optional": True},
    {"fieldKey": "sku", "path": "lines[]"},
    {"fieldKey": "n", "path": "lines[]", "dataType": "Integer", "optional": True},
    {"fieldKey": "codes[]", "path": "lines[]"},
    {"fieldKey": "tags[]"},
    {"fieldKey": "op", "optional": True},
    {"fieldKey": "at", "dataType": "Date", "optional": True},
]
LINES = ["id>Line.SaleId", "lines.sku>Line.Sku", "lines.n>Line.N"]
CODES = ["id>Code.SaleId", "sku>Code.Sku", "codes>Code.Value"]
EVERYTHING = ["id>Sale.SaleId", "status>Sale.Status", "customer.id>Customer.Id", "tags>Tag.Name", *LINES, *CODES]


def sales(site, *mappings, spec=None, pattern="incremental", **more):
    return site.declare(
        source("t", *FIELDS, **(spec or {})),
        [
            model(
                "Sale",
                "*SaleId:Integer",
                "Status",
                loadingPattern=pattern,
                relations=[{"to": "Customer"}, {"to": "Tag", "relationRole": "many"}],
            ),
            model("Line", "*SaleId:Integer", "*Sku", "N:Integer", relations=[{"to": "Sale"}]),
            model("Code", "*SaleId:Integer", "*Sku", "*Value"),
            model("Customer", "*Id", "Name"),
            model("Tag", "*Name"),
            model("Product", "*Sku", "N:Integer"),
        ],
        group("t", *(mappings or EVERYTHING), **more),
    )


def sale(key, skus=None, **more):
    return {"id": key, **({} if skus is None else {"lines": [{"sku": sku} for sku in skus]}), **more}


def send(site, number, *records, name="t"):
    return site.land(f"{name}_2026-01-{number:02}.jsonl", "\n".join(map(json.dumps, records)))


def lines(site):
    return site.versions(1, "line", "sku", "sale_id").split()


@pytest.mark.engines(*ALL_ENGINES)
def test_a_list_owns_its_children_and_a_missing_one_says_nothing(site):
    sales(site, "id>Sale.SaleId", "status>Sale.Status", *LINES)
    for number, skus in [(1, "xy"), (2, None), (4, "")]:
        send(site, number, sale(1, skus), sale(2, "x"))
    send(site.load(), 3, sale(1, "x")).load()
    assert (sorted(lines(site)), site.versions(1, "sale", "status", "sale_id")) == (["x[1,4)", "y[1,3)"], "NULL[1,-)")
    assert site.table("core.line", "sale_id, sku") == [(2, "x")]


def test_the_order_of_elements_and_of_fields_makes_no_version(site):
    send(sales(site), 1, {"id": 1, "tags": ["a", "b"], "lines": [{"sku": "x", "n": 1}, {"sku": "y", "n": 2}]})
    send(site, 2, {"Lines": [{"N": 2, "sku": "y"}, {"n": 1, "SKU": "x"}], "tags": ["b", "a", "a"], "id": 1}).load()
    assert (sorted(lines(site)), len(site.table("core.sale_tag_history"))) == (["x[1,-)", "y[1,-)"], 2)


def test_children_go_when_their_parent_does(site):
    record = {"id": 1, "tags": ["a"], "lines": [{"sku": "x", "codes": ["c"]}]}
    send(send(sales(site, pattern="full"), 1, record, sale(2, "x")), 2, sale(2)).load()
    assert [site.table(f"core.{name}", "sale_id") for name in ("sale", "line", "code", "sale_tag")] == [
        [(2,)],
        [(2,)],
        [],
        [],
    ]


def test_only_the_list_of_the_record_that_wins_counts(site):
    sales(site, "id>Sale.SaleId", {"from": "status", "to": "Sale.Status", "sortOrder": 1}, *LINES)
    assert lines(send(site, 1, sale(1, "y", status="b"), sale(1, "x", status="a")).load()) == ["y[1,-)"]


def test_a_bad_value_in_a_list_rejects_its_whole_record_and_deletes_nothing(site):
    send(sales(site, spec={"maxRejectedRows": 2}, pattern="full"), 1, sale(1, "xy"), sale(2, "x"))
    send(site, 2, {"id": 2, "lines": "none"}, {"id": 1, "status": "new", "lines": [{"sku": "x", "n": "?"}]}).load()
    assert site.table("dwa.rejected_rows", "row_number, field, value") == [(1, "lines", '"none"'), (2, "lines.n", "?")]
    assert (len(site.table("core.line")), site.table("core.sale", "status")) == (3, [(None,), (None,)])


def test_a_filter_on_a_lists_field_drops_only_that_element(site):
    sales(
        site, "id>Sale.SaleId", "status>Sale.Status", *LINES[::2], {"from": "sku", "to": "Line.Sku", "filter": "<> 'y'"}
    )
    assert (lines(send(site, 1, sale(1, "xy")).load()), len(site.table("core.sale"))) == (["x[1,-)"], 1)


def test_a_list_owns_its_children_where_the_parent_is_only_referred_to_and_no_other_object(site):
    sales(site, *LINES, "lines.sku>Product.Sku", "lines.n>Product.N")
    send(send(site, 1, sale(1, "xy")), 2, sale(1, "x")).load()
    assert (sorted(lines(site)), site.table("core.product", "sku")) == (["x[1,-)", "y[1,2)"], [("x",), ("y",)])
    assert site.table("core.sale", "sale_id, dwa_is_inferred") == [(1, True)]


@pytest.mark.parametrize("form", ["envelope", "parquet"])
def test_each_level_has_its_own_published_table(site, tmp_path, form):
    spec = {"levels": [{"path": "lines[]", "levelAlias": "items"}], "recordsAt": "data.items"}
    record = {
        "id": 1,
        "customer": {"id": "c"},
        "tags": ["a"],
        "lines": [{"sku": "x", "codes": []}, {"sku": "y", "codes": ["p", "q"]}],
    }
    (tmp_path / "one.json").write_text(json.dumps(record))
    if form == "parquet":
        site.land("t_2026-01-01.parquet", parquet(tmp_path, f"FROM '{tmp_path}/one.json'"))
    else:
        site.land("t_2026-01-01.json", json.dumps({"page": 1, "data": {"items": [record]}}))
    sales(site, spec=spec).load()
    assert site.table("published.t", "id, customer_id") == [(1, "c")]
    assert site.table("published.t_items", "sku, dwa_row, dwa_position_1") == [("x", 1, 1), ("y", 1, 2)]
    assert site.table("published.t_lines_codes", "codes, dwa_position_1, dwa_position_2") == [("p", 2, 1), ("q", 2, 2)]
    assert site.table("core.sale_tag") == [(1, "a")]


def test_a_list_that_is_declared_later_is_filled_in_from_the_files_still_in_storage(site):
    site.declare(source("t", "id:Integer"))
    send(send(site, 1, sale(1, "x")), 2, sale(1, "y")).load()
    (site.folder / "published/t_2026-01-01.jsonl").unlink()
    assert lines(sales(site).load()) == ["y[2,-)"]


@pytest.mark.engines("duckdb")
@pytest.mark.parametrize(
    ("mappings", "words"),
    [
        ([*LINES[:2], {"from": "tags", "to": "Line.N", "optionalCalculation": "1 + length(tags)"}], "different lists"),
        ([*LINES[:2], {"from": "n", "to": "Line.N", "optionalCalculation": "n + length(tags)"}], "another list"),
    ],
)
def test_an_object_takes_fields_of_one_list_only(site, mappings, words):
    (problem,) = problems(sales(site, *mappings))
    assert words in problem


def replayed(events, is_full):
    """The history of lines and codes, from each instant's records by a plain replay."""
    live, opened, history = {}, {}, []
    for time, records in sorted(events.items()):
        live = {key: own for key, own in live.items() if key in records or not is_full}
        for key, record in records.items():
            if record["op"] == "D":
                live.pop(key, None)
            elif "lines" in record:
                before = live.get(key, {})
                live[key] = {
                    each["sku"]: (each["n"], each.get("codes", before.get(each["sku"], (0, []))[1]))
                    for each in record["lines"]
                }
        now = {(key, sku, str(n)) for key, own in live.items() for sku, (n, _) in own.items()}
        now |= {(key, sku, code) for key, own in live.items() for sku, (_, codes) in own.items() for code in codes}
        history += [(*each, day(opened.pop(each)), day(time)) for each in set(opened) - now]
        opened |= dict.fromkeys(now - set(opened), time)
    return sorted(map(repr, history + [(*each, day(time), None) for each, time in opened.items()]))


@pytest.mark.engines("duckdb", "postgres")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["incremental", "full", "feed"])
def test_lists_in_any_order_equal_a_plain_replay(site, kind, seed):
    chance, is_full = random.Random(f"{kind} {seed}"), kind == "full"
    options = {} if is_full else {"deleteWhen": "op = 'D'", "effectiveFrom": "at" if kind == "feed" else None}
    sales(
        site,
        "id>Sale.SaleId",
        "status>Sale.Status",
        *LINES,
        *CODES,
        pattern="full" if is_full else "incremental",
        **options,
    )

    def record(key):
        own = [
            {"sku": sku, "n": chance.randint(1, 2), "codes": chance.sample("pq", chance.randint(0, 2))}
            for sku in chance.sample("xyz", chance.randint(0, 3))
        ]
        own = [
            {name: value for name, value in each.items() if name != "codes" or chance.random() < 0.7} for each in own
        ]
        op = "U" if is_full else chance.choice("UUUD")
        return {
            "id": key,
            "op": op,
            "at": f"2026-01-0{chance.randint(1, 5)}",
            **({"lines": own} if chance.random() < 0.8 else {}),
        }

    files = {}
    for _ in range(5):
        for number in chance.sample(range(1, 8), chance.choice([1, 1, 2, 3])):
            records = [
                record(key) for key in (chance.choices([1, 2], k=4) if kind == "feed" else chance.sample([1, 2, 3], 2))
            ]
            files[number] = list({(each["id"], each["at"]): each for each in records}.values())
            send(site, number, *files[number])
        events = {}
        for number, own in sorted(files.items()):
            for each in own:
                events.setdefault(int(each["at"][-1]) if kind == "feed" else number, {})[each["id"]] = each
        found = site.load().rows(
            "SELECT sale_id, sku, CAST(n AS VARCHAR), dwa_valid_from, dwa_valid_to FROM core.line_history "
            "UNION ALL SELECT * FROM core.code_history"
        )
        assert sorted(map(repr, found)) == replayed(events, is_full)

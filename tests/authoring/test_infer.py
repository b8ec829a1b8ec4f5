"""From sample files to a warehouse, and from answers to a pattern."""

import json

import pytest
from click.testing import CliRunner

from dwa_core.cli.main import dwa
from dwa_core.cli.starter import EXAMPLES
from dwa_core.intake.shape import shape_of
from dwa_core.project.spec.formats import Format
from tests import chinook
from tests.authoring.inferring import declared, infer, sample
from tests.harness import Site
from tests.intake.files import parquet, workbook


@pytest.fixture
def fresh(tmp_path):
    CliRunner().invoke(dwa, ["init", str(tmp_path / "project")])
    return Site(tmp_path / "project")


def test_chinook_loads_with_no_edit(fresh, public_data):
    infer(fresh, *public_data("chinook").glob("*.csv"))
    chinook.check_totals(fresh.load())
    assert declared(fresh, "models/invoice_line.yaml")["relations"] == [{"to": "Invoice"}, {"to": "Track"}]


def test_types_come_from_all_rows_and_doubts_become_questions(fresh, tmp_path):
    rows = [f"{n};{n};{n};a@b.no;yes;03/04/2026;{n};1,5;31.01.2026" for n in range(30_000)] + [
        "-1;007;2.5;c@d.no;no;;x;;"
    ]
    header = "Export\n\nID;code;amount;login;ok;day;note;rate;paid\n"
    questions = infer(fresh, sample(tmp_path, "Line Items 20260131_0830.csv", header + "\n".join(rows)))["questions"]
    source = declared(fresh, "sources/line_items.yaml")
    assert (source["path"], "day can be read in two ways" in str(questions)) == ("Line Items %Y%m%d_%H%M.csv", True)
    assert [each.get("dataType") for each in source["fields"]] == [
        *("Integer", None, "Decimal(18,2)", None, "Boolean", None, None, "Decimal(18,2)", "Date")
    ]
    assert source["fields"][3]["classification"] == {"category": "contact", "sensitive": True}
    assert len(fresh.load().table("core.line_item")) == 30_001


def test_nested_records_in_an_envelope_give_owned_objects_and_relations(fresh, tmp_path):
    orders = [
        {"id": key, "customer": {"id": 7}, "tags": ["a"], "lines": [{"line": 1, "price": 1.5}, {"line": 2, "price": 2}]}
        for key in (1, 2)
    ]
    infer(fresh, sample(tmp_path, "customers.xlsx", workbook(["id", "name"], [7, "Ada"])))
    infer(fresh, sample(tmp_path, "orders_2026-01-01.json", json.dumps({"count": 2, "items": orders})))
    assert fresh.load().table("core.order", "id, customer_id") == [(1, 7), (2, 7)]
    assert (len(fresh.table("core.order_line", "order_id, line, price")), len(fresh.table("core.order_tag"))) == (4, 2)


def test_a_folder_of_files_gives_one_source_per_pattern(fresh, tmp_path):
    for country in ("no", "se"):
        sample(
            tmp_path,
            f"visits/country={country}/part-{country}.snappy.parquet",
            parquet(tmp_path, f"SELECT '{country}1' AS id"),
        )
    infer(fresh, EXAMPLES / "shop/on_time", tmp_path / "samples/visits")
    assert sorted(path.stem for path in fresh.folder.glob("sources/*")) == [
        "customers",
        "example",
        "orders",
        "products",
        "visits",
    ]
    assert (len(fresh.load().table("core.customer")), len(fresh.table("published.visits", "country"))) == (6, 2)


def test_nothing_is_overwritten_and_odd_headers_still_load(fresh, tmp_path):
    path = sample(tmp_path, "example.csv", "#,a b,a_b,dwa_row,a.b,no\n1,x,y,1,z,\n1,x,y,1,z,\n")
    before = (fresh.folder / "sources/example.yaml").read_text()
    assert "What is its key?" in infer(fresh, path)["questions"][0]
    assert ((fresh.folder / "sources/example.yaml").read_text(), infer(fresh, path)["written"]) == (before, [])
    assert len(fresh.load().table("core.example")) == 2


@pytest.mark.parametrize(
    ("first", "second", "total"), [("bank.csv", "bank.csv", 4), ("bank_2026-03-01.csv", "bank_2026-03-02.csv", 10)]
)
def test_equal_rows_of_a_file_with_no_key_all_count(fresh, tmp_path, first, second, total):
    infer(fresh, sample(tmp_path, first, "text,amount\ntea,3\ntea,3\n"))
    assert fresh.load().table("core.bank", "SUM(amount)") == [(6,)]
    assert fresh.land(second, "text,amount\n,4\n").load().table("core.bank", "SUM(amount)") == [(total,)]


def test_a_sample_that_cannot_be_read_names_the_option(fresh, tmp_path):
    path = sample(tmp_path, "a.csv", "id,by\n1,Å\n".encode("cp1252"))
    assert "--encoding" in fresh.command("infer", str(path)).output
    infer(fresh, path, "--encoding", "windows-1252")
    assert fresh.load().table("published.a", "id") == [(1,)]


@pytest.mark.parametrize(
    "content",
    [
        "Exported,2026-01-31\nid,town\n1,Oslo\n2,Rome\n",
        "Towns, as of 31.01.2026\n\nid,town\na,Oslo\nb,Rome\n",
        "Towns, all regions\n\nid,town\n1,Oslo\n2,Rome\n",
        "Report:,Towns\nBy:,Ada\nid,town\n1,Oslo\n2,Rome\n",
        workbook(["Towns", "Norway"], [], ["id", "town"], [1, "Oslo"], [2, "Rome"]),
        "id,town\r\r\na,Oslo\r\r\nb,Rome\r\r\n",
        "id,town,size\na,Oslo,n/a\nb,Rome,3\n",
        "id,town,2025\na,Oslo,\nb,Rome,3\n",
    ],
    ids=range(8),
)
def test_a_title_as_wide_as_the_header_is_passed_over_and_a_first_row_is_not(tmp_path, content):
    path, kind = sample(tmp_path, "a", content), "excel" if isinstance(content, bytes) else "csv"
    assert shape_of(None, path, kind, Format(), ())[0][:2] == [("id",), ("town",)]


def test_where_either_of_two_rows_may_be_the_header_the_user_is_asked(fresh, tmp_path):
    paths = (
        sample(tmp_path, "a.csv", "Towns,Norway\nid,town\n1,Oslo\n"),
        sample(tmp_path, "b.csv", "By:,Ada\nn,v\n1,x\n"),
    )
    result = fresh.command("infer", *map(str, paths))
    assert (result.exit_code, "row 1 or row 2" in result.output, "--header" in result.output) == (2, True, True)
    infer(fresh, *paths, "--header", "town")
    assert (fresh.load().table("published.a", "id, town"), fresh.table("published.b", "v")) == ([(1, "Oslo")], [("x",)])


def test_a_late_spelling_is_the_same_field_and_a_map_of_many_keys_is_one(fresh, tmp_path):
    records = [
        {"id": 1, "unit_price": 1, "at": {"a": 1}, "a b": 1, "a_b": 2, "map": {f"k{n}": 1 for n in range(10_001)}},
        {"id": 2, "unitPrice": 2, "At": {"a": 2, "b": 2}},
    ]
    sample(tmp_path, "t_2026-01-01.jsonl", "\n".join(map(json.dumps, records)))
    sample(tmp_path, "t_2026-01-02.jsonl", '{"ID": 3, "Unit Price": 3}')
    infer(fresh, tmp_path / "samples")
    keys = [each["fieldKey"] for each in declared(fresh, "sources/t.yaml")["fields"]]
    assert keys == ["id", "unit_price", "a b", "a_b", "map", "a", "b"]
    assert fresh.load().table("published.t", "unit_price, a") == [(1, 1), (2, 2), (3, None)]


def test_an_encoding_is_given_only_to_files_of_text(fresh, tmp_path):
    sample(tmp_path, "a.csv", "id,v\n1,Å\n".encode("cp1252"))
    sample(tmp_path, "b.xlsx", workbook(["id", "v"], [1, "Å"]))
    sample(tmp_path, "c.parquet", parquet(tmp_path, "SELECT 1 AS id, 'Å' AS v"))
    infer(fresh, tmp_path / "samples", "--encoding", "windows-1252")
    assert [name for name in "abc" if "format" in declared(fresh, f"sources/{name}.yaml")] == ["a"]


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ("n n y", ["transaction", "Read core.<object>."]),
        ("y y n n", ["incremental", "core.<object>_history"]),
        ("y n y n", ["deleteWhen"]),
        ("y n y y y", ["loadingPattern: full"]),
        ("y y y y n", ["dayspan", "spanAttribute"]),
    ],
)
def test_advise_gives_the_pattern_and_the_table(fresh, answers, words):
    output = fresh.command("advise", input=answers.replace(" ", "\n") + "\n").output
    assert [word for word in words if word not in output] == []


def test_files_that_are_dated_day_first_make_one_source(fresh, tmp_path):
    infer(fresh, *(sample(tmp_path, f"loans_{day}.03.2026.csv", f"id,v\n1,{day}\n") for day in (14, 15)))
    assert declared(fresh, "sources/loans.yaml")["path"] == "loans_%d.%m.%Y.csv"
    assert len(fresh.load().table("dwa.deliveries")) == 2


@pytest.mark.parametrize(
    ("first", "second", "counts"),
    [("tabs.jsonl", "tabs.jsonl", [1, 1, 0]), ("tabs_2026-03-01.jsonl", "tabs_2026-03-02.jsonl", [3, 5, 8])],
)
def test_equal_records_and_equal_elements_all_count(fresh, tmp_path, first, second, counts):
    record = json.dumps({"by": "Ada", "Rounds": [{"price": 3, "tips": [1, 1]}] * 2})
    infer(fresh, sample(tmp_path, first, f"{record}\n{record}\n"))
    tables = ["core.tab", "core.tab_round", "core.tab_round_tip"]
    assert [len(fresh.load().table(table)) for table in tables] == [2, 4, 8]
    fresh.land(second, '{"by": "Bo", "Rounds": [{"price": 4, "tips": []}]}').load()
    assert [len(fresh.table(table)) for table in tables] == counts


def test_a_list_with_no_id_keeps_values_that_repeat_later_and_is_replaced_whole(fresh, tmp_path):
    infer(fresh, sample(tmp_path, "games_2026-03-01.jsonl", '{"id": 1, "scores": [1, 2, 3], "buys": [{"sku": "a"}]}'))
    later = '{"id": 1, "scores": [5, 5], "buys": [{"sku": "a"}, {"sku": "a"}]}'
    fresh.load().land("games_2026-03-02.jsonl", later).load()
    assert fresh.table("core.game_score", "game_id, position, value") == [(1, 1, 5), (1, 2, 5)]
    assert fresh.table("core.game_buy", "position, sku") == [(1, "a"), (2, "a")]


def test_a_change_feed_with_no_evident_key_is_refused_until_it_is_given(fresh, tmp_path):
    path = sample(tmp_path, "order_lines.csv", "Op,order_id,line,qty\nI,1,1,5\nI,1,2,6\nU,1,1,7\n")
    for given in ([], ["--key", "nothing"]):
        result = fresh.command("infer", str(path), *given)
        assert (result.exit_code, "--key" in result.output) == (2, True)
    infer(fresh, path, "--key", "order_id", "--key", "line")
    assert fresh.load().table("core.order_line", "line, qty") == [(1, 7), (2, 6)]


@pytest.mark.parametrize("tips", [[1, 2], [1, 1, 1]])
def test_a_keyless_log_that_is_overwritten_only_in_a_list_is_held(site, tmp_path, tips):
    infer(site, sample(tmp_path, "tabs/part-0.jsonl", '{"price": 1.5, "tips": [1, 1]}\n').parent)
    site.load().land("tabs/part-0.jsonl", json.dumps({"price": 1.5, "tips": tips}) + "\n")
    assert "its row 1 differs" in site.command("run").output
    assert site.table("core.tab_tip", "position, value") == [(1, 1), (2, 1)]


def test_the_id_of_another_thing_is_not_taken_as_the_key_without_asking(fresh, tmp_path):
    path = sample(tmp_path, "payments.csv", "customer_id,amount\n1,5\n2,5\n")
    assert "Does customer_id identify a Payment?" in infer(fresh, path)["questions"][0]

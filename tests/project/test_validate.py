"""Each mistake in a project is reported with its file, line and fix."""

import json

import pytest

from dwa_core.project.reading import read_project
from dwa_core.project.spec.types import DataType
from tests.harness import day, fact, fields, followed, group, marts, model, problems, source


def test_all_problems_are_reported_at_once(site):
    site.write(
        "sources/orders.yaml", "name: orders\npath: o.csv\nfields:\n- {fieldKey: id, datatype: Integer}\n- fieldKey: s"
    )
    site.declare(models=model("Order", "*OrderId", "Status", "Size:Integer"))
    site.write(
        "mappings/orders.yaml",
        "name: orders\ndescription: x\nsource: orders\nmappings:\n- {from: s, to: Order.Status}\n"
        "- {from: id, to: Order.Status}\n- {from: s, to: Order.Colour}\n- {from: s, to: Order.Size}\n",
    )
    expected = [
        ("mappings/orders.yaml:5", "nothing is mapped to Order.OrderId"),
        ("mappings/orders.yaml:6", "s and id are both mapped to Order.Status"),
        ("mappings/orders.yaml:7", 'orphaned mapping: Order has no attribute "Colour"'),
        ("mappings/orders.yaml:8", "could lose information in Size"),
        ("sources/orders.yaml:4", 'unknown key "datatype" Did you mean "dataType"?'),
    ]
    for found, (place, words) in zip(problems(site), expected, strict=True):
        assert found.startswith(place)
        assert words in found
    result = site.command("validate", "--json")
    assert (result.exit_code, len(json.loads(result.output)["problems"])) == (2, 5)


def attributes(*specs):
    return {"model": {"attributes": model("Thing", "*Id:Integer", "V", *specs)["attributes"]}}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (attributes("FirstName", "first_name"), 'both give the column "first_name"'),
        (attributes("x" * 64), "longer than 63"),
        (attributes("W:Interger"), 'Did you mean "Integer"?'),
        (attributes("DwaRow"), "dwa_ is kept"),
        (attributes("W:int); DROP TABLE x; --"), "Use Varchar"),
        ({"model": {"description": None}}, "description is missing"),
        ({"model": {"loadingPattern": "ful"}}, 'Did you mean "full"?'),
        ({"model": {"loadingPattern": "dayspan"}}, "spanAttribute"),
        ({"model": {"relations": [{"to": "Thing"}]}}, "has no name"),
        ({"model": {"relations": [{"to": "Things"}]}}, 'Did you mean "Thing"?'),
        ({"value": {"from": "vv"}}, 'no field "vv" Did you mean "v"?'),
        ({"value": {"optionalCalculation": "upper(w)"}}, 'no field "w"'),
        ({"value": {"optionalCalculation": "v || now()"}}, "another value on each run"),
        ({"value": {"optionalCalculation": "(SELECT 1)"}}, "beyond its own row"),
        ({"value": {"filter": "= 'a'; DROP TABLE x"}}, "not one SQL expression"),
        ({"group": {"source": "u"}}, 'no source "u"'),
        ({"group": {"deleteWhen": "v = 'D'", "loadingPattern": "full"}}, "needs the incremental pattern"),
        ({"group": {"effectiveFrom": "v"}}, "is not a time"),
        ({"source": {"path": "../t.csv"}}, "inside the published folder"),
        ({"source": {"path": "t_%m.csv"}}, "needs a year"),
        ({"source": {"timeZone": "Europe/Olso"}}, "Europe/Oslo"),
        ({"source": {"fields": fields("id:Decimal", "v")}}, "could lose information"),
    ],
)
def test_a_mistake_gives_one_problem(site, change, words):
    (problem,) = problems(site.simple(**change))
    assert words in problem


@pytest.mark.parametrize(
    ("object_type", "words"), [("Specific", "set objectType: Combined"), ("Combined", "a higher priority")]
)
def test_systems_share_an_object_only_by_choice(site, object_type, words):
    site.declare(
        [source(name, "id", "v", system=name) for name in "ab"],
        model("Thing", "*Id", "V", objectType=object_type),
        [group(name, autoMap="Thing") for name in "ab"],
    )
    (problem,) = problems(site)
    assert words in problem


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name: t\n  path: x", "2: this is not valid YAML"),
        ("name: t\nname: u", '2: "name" is given twice'),
        ("name: t\nfields: " + "[" * 21 + "]" * 21, "nested more than 20 deep"),
        ("name: t\nfields: " + "[" * 100_000, "nest"),
        (b"name: t\ndescription: \xe5", "Save it as UTF-8"),
    ],
)
def test_a_file_that_does_not_parse_is_the_only_problem(site, text, words):
    site.simple().write("sources/all.yaml", text)
    (problem,) = problems(site)
    assert words in problem


def test_json_and_yaml_mean_the_same(site, other_site):
    spec = source("t", "id", "007", "no", description="🙂")
    site.write("sources/t.yaml", spec)
    other_site.write("sources/t.json", json.dumps(spec, indent="\t"))
    assert read_project(site.folder).sources == read_project(other_site.folder).sources


def test_an_environment_overlays_the_settings_and_reads_variables(site, monkeypatch):
    site.write("dwa.yaml", {"published": "a", "environments": {"prod": {"published": "${WHERE}/b"}}})
    assert read_project(site.folder).settings.published.text == "a"
    assert "WHERE is not set" in problems(site, "prod")[0]
    assert 'Did you mean "prod"?' in problems(site, "prd")[0]
    monkeypatch.setenv("WHERE", "/data")
    assert read_project(site.folder, "prod").settings.published.text == "/data/b"


def test_custom_is_no_built_in_type():
    assert DataType.parse("custom").custom == "CUSTOM"


def test_an_engine_without_sequences_is_told_of_at_the_key(site):
    (site.folder / "dwa.yaml").unlink()
    site.write("dwa.yml", "target: {type: fabric, host: h, database: d}\nsurrogateKeys: sequence\n")
    assert problems(site) == ["dwa.yml:2: Fabric has no sequences Remove surrogateKeys, to use hashes."]


@pytest.mark.parametrize("table", ["core.thing", "core.thing_history", "published.t"])
def test_a_mart_that_selects_all_of_a_table_leaves_out_its_technical_columns(site, table):
    marts(site.simple(), fact("f", sql=f"SELECT * FROM {table}", key="id"))
    assert [column.name for column in read_project(site.folder).marts["f"].state_columns] == ["id", "v"]


def test_marts_and_checks_can_name_the_start_of_a_current_version(site):
    since = {"name": "since", "from": "dwa_valid_from"}
    marts(site.simple(), fact("f", sql="SELECT * FROM core.thing", key="id", columns=[since]))
    where = "dwa_valid_from > '2026-01-01 12:00:00'"
    site.write("checks/c.yaml", {"name": "c", "type": "notNull", "table": "Thing", "column": "v", "where": where})
    site.deliver(1, "1,").deliver(2, "2,b").load()
    assert site.table("mart.f", "id, since") == [(1, day(1)), (2, day(2))]
    assert followed(site)["c"] == 1


def test_what_still_names_a_renamed_attribute_is_told_its_new_name(site):
    site.simple().declare(models=model("Thing", "*Id:Integer", {"name": "Town", "renamedFrom": "V"}))
    site.declare(mappings=group("t", "id>Thing.Id", "v>Thing.V"))
    assert "It is renamed: write Thing.Town." in problems(site)[-1]
    site.declare(mappings=group("t", "id>Thing.Id", "v>Thing.Town"))
    dimension = {"name": "Dim", "kind": "dimension", "from": "Thing"}
    site.write("marts/all.yaml", dimension | {"columns": [{"name": "V"}]})
    assert "It is renamed to Town. A column keeps its name with `from: Town`." in problems(site)[0]
    site.write("marts/all.yaml", dimension | {"columns": [{"name": "V", "from": "Town"}]})
    assert site.command("validate").exit_code == 0

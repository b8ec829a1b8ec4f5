"""Parts of projects that tests change, and what a plan says of the change."""

import json
import shutil

from tests.harness import fields

SCORE = {"name": "Score", "dataType": "Integer", "default": 5, "dimAttribute": "Target", "factAttribute": "Target"}


def on_a_query(prefix="", city="city_id"):
    return {
        "name": "Seen",
        "kind": "dimension",
        "sql": f"SELECT {prefix}id AS id, {prefix}{city} AS city FROM core.customer",
        "key": ["Id"],
        "columns": [{"name": "City", "changeType": "type2"}],
    }


def without_files(site):
    shutil.rmtree(site.folder / "published")
    return site


def planned(site):
    return {each["name"]: each["kind"] for each in json.loads(site.command("plan", "--json").output)["changes"]}


def with_fields(site, first, *others, **source):
    """The first of two fields loads V."""
    own = fields("id:Integer", first, *others)
    return site.simple(source={"fields": own, **source}, value={"from": own[1]["fieldKey"]})

"""A save changes only the characters that it must."""

import random

import pytest

from dwa_core.authoring.rewriting import rewritten
from dwa_core.authoring.values import as_read
from dwa_core.project.spec.documents import read_document
from dwa_core.project.spec.problems import Problems

ORDER = """\
# The shop's orders, på norsk.
name:   Order   # singular
description: 'A purchase.'
attributes:
- {name: Id,   dataType: "Decimal(12,2)", businessKey: yes}  # the shop's number
# What changes.
- {name: Status}
-   name: Note
    description: |
      Free text.

      # Not a comment.

# The end.
"""
STATUS = "# What changes.\n- {name: Status}\n"
AWKWARD = ["no", "007", "a: b", "x, y", "#1", "", " pad ", "null", "it's", '"q"', "{a}", "- a", "a\nb", "a\n\n", "\ta"]
AWKWARD += ["? a", "a?", "*a", "å😀", "a\\b", "a\u2028b", "a #b", "%a", "~", "  a\nb", "a\r\nb", "a:", "<<"]


@pytest.fixture
def read(tmp_path):
    def values(text, name="a.yaml"):
        (tmp_path / name).write_bytes(text.encode())
        problems = Problems()
        document = read_document(tmp_path / name, name, problems)
        assert not problems.found, text
        return document.item

    return values


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (lambda item: None, "", ""),
        (lambda item: item.update(name="Sale"), "Order ", "Sale "),
        (lambda item: item.pop("description"), "description: 'A purchase.'\n", ""),
        (lambda item: item.update(description="a\nb"), "'A purchase.'", "|-\n  a\n  b"),
        (lambda item: item.update(spanDays=3), "comment.\n", "comment.\nspanDays: 3\n"),
        (lambda item: item["attributes"][1].update(businessKey=True), "Status}", "Status, businessKey: true}"),
        (lambda item: item["attributes"][1].update(name="State"), "Status", "State"),
        (lambda item: item["attributes"][2].update(name="Remark"), "Note", "Remark"),
        (lambda item: item["attributes"].pop(1), "- {name: Status}\n", ""),
        (lambda item: item["attributes"].append({"name": "New"}), "comment.\n", "comment.\n- name: New\n"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_all_else_stays_as_it_was(read, change, old, new, ending):
    text, item = ORDER.replace("\n", ending), read(ORDER)
    change(item)
    assert rewritten(text, read(text), item, is_json=False) == ORDER.replace(old, new).replace("\n", ending)


def test_comments_move_with_their_entry(read):
    item = read(ORDER)
    item["attributes"].insert(0, item["attributes"].pop(1))
    expected = ORDER.replace(STATUS, "").replace("attributes:\n", f"attributes:\n{STATUS}")
    assert rewritten(ORDER, read(ORDER), item, is_json=False) == expected


@pytest.mark.parametrize(
    ("entries", "lines"),
    [
        (["b", "c<a", "d"], ["{name: b}  # B", "{name: c, renamedFrom: a}  # A", "{name: d}"]),
        (["c<b", "a"], ["{name: c, renamedFrom: b}  # B", "{name: a}  # A"]),
        (["c<b", "b<a"], ["{name: c, renamedFrom: b}  # B", "{name: b, renamedFrom: a}  # A"]),
        (["a", "c"], ["{name: a}  # A", "{name: c}"]),
    ],
)
def test_a_comment_follows_a_rename_and_never_passes_to_another_entry(read, entries, lines):
    text = "- {name: a}  # A\n- {name: b}  # B\n"
    new = [dict(zip(("name", "renamedFrom"), each.split("<"), strict=False)) for each in entries]
    result = rewritten(text, read(text), new, is_json=False, declares_renames=True)
    assert result.splitlines() == [f"- {line}" for line in lines]


def test_json_keeps_its_types_and_order(read):
    text = '{"name": "a", "priority": 2, "list": [{"name": "x", "on": true}]}'
    old = read(text, "a.json")
    result = rewritten(text, old, old | {"list": [{"name": "y"}, *old["list"]]}, is_json=True)
    assert "".join(result.split()) == '{"name":"a","priority":2,"list":[{"name":"y"},{"name":"x","on":true}]}'


@pytest.mark.parametrize("seed", range(10))
def test_any_series_of_edits_reads_back_as_it_was_meant(read, seed):
    chance, text = random.Random(seed), ORDER
    for _ in range(40):
        old, item = read(text), read(text)
        entries, word = item["attributes"], chance.choice(AWKWARD)
        holder, key = chance.choice([item, *entries]), chance.choice(["name", "description", "more"])
        match chance.randrange(6):
            case 0:
                chance.shuffle(entries)
            case 1:
                entries.insert(chance.randint(0, len(entries)), {"name": word})
            case 2 if entries:
                entries.remove(chance.choice(entries))
            case 3:
                holder.pop(key, None)
            case _:
                holder[key] = chance.choice([word, word, [word], {"a": word}, [], True, 3])
        text = rewritten(text, old, item, is_json=False)
        assert read(text) == as_read(item), text
    assert text.startswith("# The shop's orders")
    assert text.endswith("# The end.\n")

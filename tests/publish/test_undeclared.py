"""The name of an undeclared column may be a sensitive value."""

from tests.erasing import places_with, sensitive
from tests.harness import source


def test_a_name_that_is_no_plain_word_is_neither_shown_nor_kept(site):
    site.declare(source("t", "id", {"path": "contact", **sensitive("email")}))
    record = (
        '{"id": 1, "phone2": 5, "Ann Zygoma": 1, "ann.zygoma": 1, "contact": {"email": "", "fax": 1, "zygoma@x": 1}}'
    )
    output = site.land("t_2026-01-01.jsonl", record).command("run").output + site.command("status").output
    assert site.table("dwa.files", "ignored_columns") == [("***, phone2, contact.fax, contact.***",)]
    assert ("zygoma" in output.lower(), "phone2" in output, places_with(site, "zygoma")) == (False, True, [])

"""The table of what a change of each project key needs."""

from docs.generate import KINDS
from dwa_core.ledger.needs import RULES
from dwa_core.project.spec.documents import specs_in


def keys_of(spec, prefix):
    """A key that the table has stands for all that is below it."""
    for name, field in spec.model_fields.items():
        key = f"{prefix}.{field.alias or name}".lstrip(".")
        inner = [] if key in RULES else specs_in(field.annotation)
        yield from (each for own in inner for each in keys_of(own, key)) if inner else [key]


def test_the_table_has_every_key_of_a_project_and_no_other():
    deployed = {kind: spec for kind, spec in KINDS.items() if kind != "tests"}
    keys = {key for kind, spec in deployed.items() for key in keys_of(spec, "" if kind == "dwa" else kind)}
    assert (keys - RULES.keys(), RULES.keys() - keys) == (set(), set())

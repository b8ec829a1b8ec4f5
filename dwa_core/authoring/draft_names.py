"""Names and declares the fields, attributes and objects of a draft, whether it is made from files or tables."""

import re
from itertools import chain, count

from dwa_core.authoring.values import Values
from dwa_core.intake.column_types import Profiled
from dwa_core.project.resolve.published import Steps
from dwa_core.project.spec.naming import Naming, words
from dwa_core.project.spec.source import dotted

_SENSITIVE = {
    "contact": r"e_?mail|phone|mobile|fax|address|street",
    "personal": r"(first|last|full|given|family|sur)_?name|birth|dob|ssn|passport|national_id|salary",
    "financial": r"iban|(card|account)_(number|no)|credit_card",
    "secret": r"password|secret|token",
}
LONGEST_NAME = 50


def field_values(found: Profiled) -> Values:
    """Return a field's declaration, as sensitive if its name or its values suggest that."""
    item = found.declaration
    name = "_".join(words(found.name))
    categories = [
        category
        for category, pattern in _SENSITIVE.items()
        if re.search(rf"(^|_)({pattern})($|_)", name) and not name.endswith("_id")
    ]
    if categories or found.has_emails:
        item["classification"] = {"category": (categories or ["contact"])[0], "sensitive": True}
    return item


def attribute_values(name: str, data_type: str) -> Values:
    return {"name": name} | ({"dataType": data_type} if data_type != "Varchar" else {})


def with_aliases(items: list[Values], fields: list[Profiled]) -> list[Values]:
    """Give an alias to each field whose name would give no valid column, or that of another field."""
    taken: set[tuple[Steps, str]] = set()
    for number, (item, column) in enumerate(zip(items, fields, strict=True), 1):
        name = Naming().column(column.key)
        if (
            not Naming().column(column.name)
            or len(name) > LONGEST_NAME
            or name.startswith("dwa_")
            or (column.level, name) in taken
        ):
            item["fieldAlias"] = f"field_{number}"
        taken.add((column.level, name))
    return items


def attribute_name(found: Profiled, level: Steps) -> str:
    name = pascal(dotted(found.steps[max(len(level), found.envelope) :])) or "Value"
    return f"Source{name}" if words(name)[0] == "dwa" else name


def is_own_id(key: list[Profiled], object_name: str) -> bool:
    """Return whether a key is named as an object's own, as `id` and `order_id` are for Order, and `sku` is not."""
    if len(key) != 1 or not key[0].is_id:
        return False
    name, owner = words(attribute_name(key[0], key[0].level)), words(object_name)
    return name in (["id"], ["uuid"], ["guid"], owner[-1:]) or name[:-1] in (owner, owner[-1:])


def pascal(*names: str) -> str:
    """Join the words of some names in Pascal case, as `order_line` gives `OrderLine`."""
    return "".join(word.capitalize() for word in words(*names))[:LONGEST_NAME]


def singular(name: str) -> str:
    """Return an object's name for an English plural, as `order_lines` gives `OrderLine`."""
    name = re.sub("ies$", "y", pascal(name))
    name = re.sub(r"(?<=ss)es$|(?<=x)es$|(?<=[cs]h)es$", "", name)
    return re.sub(r"(?<![su])s$", "", name) or "Item"


def unused_name(name: str, taken: list[str]) -> str:
    """Return the name, with a number after it if its column would be that of a name that is taken."""
    columns = {Naming().column(other) for other in taken}
    return next(
        candidate
        for candidate in chain([name], (f"{name}{n}" for n in count(2)))
        if Naming().column(candidate) not in columns
    )

"""Random contents of files, each sound or with one flaw."""

from dataclasses import dataclass, field

FIELDS = {
    "crm": ("id", "name", "city", "credit", "grade", "email"),
    "orders": ("ref", "buyer", "currency", "amount", "day", "address"),
    "rates": ("symbol", "rate"),
}
KEYS = {"crm": "id", "orders": "ref", "rates": "symbol"}
NUMBERS = {"crm": "credit", "orders": "amount", "rates": "rate"}
INVALID = "zz"
TOO_PRECISE = "0.1255"
_COMMON_FLAWS = ("lacks a field", "invalid", "twice invalid", "no key", "empty")
FLAWS = {
    "crm": (*_COMMON_FLAWS, "conflict", "invalid key", "too precise", "calculation", "calculation"),
    "orders": (*_COMMON_FLAWS, "conflict"),
    "rates": _COMMON_FLAWS,
}
# The two files of a delivery share one key. Flaws are in the others, so that each file can be judged alone.
_OWN_KEYS = {"a": (1, 2), "b": (4, 5)}
_SHARED_KEY = 3
_SYMBOLS = ("EUR", "USD", "GBP")


def marker(field, key):
    """Return the text that a field has only for one person, so that it can be looked for after an erasure."""
    return f"{field}of{key}x"


@dataclass(frozen=True, eq=False)
class Content:
    """The rows of one file, as text by field. The number is unique in a life."""

    number: int
    source: str
    day: int
    part: str
    flaw: str | None
    rows: tuple = field(repr=False)

    @property
    def path(self):
        return f"{self.source}_2026-01-{self.day:02}{self.part}.csv"

    def text(self, project):
        """Write the rows under the project's field names. A last, undeclared column makes the bytes unique."""
        header = [*map(project.name, FIELDS[self.source]), f"unused{self.number}"]
        if self.flaw == "lacks a field":
            header[0] = "other"
        lines = [header, *([*_as_written(row).values(), ""] for row in self.rows)]
        return "".join(",".join(line) + "\n" for line in lines)

    def __str__(self):
        rows = " | ".join(",".join(row.values()) for row in self.rows)
        return f"{self.path} #{self.number} ({self.flaw or 'sound'}): {rows}"


def _as_written(row):
    """Give an erased key its own spelling again, and make a bad credit a value that can be looked for."""
    row = row | {name: row[name].lstrip("-") for name in ("id", "buyer") if name in row}
    return row | {"credit": marker("credit", row["id"])} if row.get("credit") == INVALID else row


def content_like(chance, number, day, earlier):
    """Return the rows of a sound content again, with one changed or left out, as the next snapshot has them."""
    rows, place = list(earlier.rows), chance.randrange(len(earlier.rows))
    key = rows[place][KEYS[earlier.source]]
    key = _SYMBOLS.index(key) + 1 if key in _SYMBOLS else int(key.lstrip("s"))
    rows[place : place + 1] = [_random_row(chance, earlier.source, key)] * (len(rows) == 1 or chance.random() < 0.7)
    return Content(number, earlier.source, day, earlier.part, None, tuple(rows))


def random_content(chance, number, source, day, part, flaw):
    own = _OWN_KEYS[part]
    keys = own if flaw == "twice invalid" else chance.sample(own, chance.randint(1, 2))
    rows = [_random_row(chance, source, key) for key in keys]
    if flaw:
        rows = _with_flaw(rows, source, flaw)
    if flaw != "empty" and chance.random() < 0.6:
        rows.append(_random_row(chance, source, _SHARED_KEY))
    return Content(number, source, day, part, flaw, tuple(rows))


def _random_row(chance, source, key):
    if source == "crm":
        names, emails = ([marker(field, key) + end for end in "ab"] for field in ("name", "email"))
        options = [[str(key)], names, ["Oslo", "Bern", "Rome"], ["7.25", "9.50"], "12", emails]
    elif source == "orders":
        days = [f"2026-01-0{day}" for day in range(1, 6)]
        buyer = chance.choice(["1", "2", "3", "9", ""])
        options = [[f"s{key}"], [buyer], _SYMBOLS, "123", days, [marker("address", buyer) + end for end in "aab"]]
    else:
        options = [[_SYMBOLS[key - 1]], "2345"]
    return dict(zip(FIELDS[source], map(chance.choice, options), strict=True))


def _with_flaw(rows, source, flaw):
    first, *others = rows
    if source == "crm":
        first["city"] = "Oslo"  # The manual does not say whether a flaw counts in a row that a filter drops.
    if flaw == "empty":
        return []
    if flaw == "twice invalid":
        return [row | {NUMBERS[source]: INVALID} for row in rows]
    if flaw == "conflict":
        return [first, first | ({"name": "Twin"} if source == "crm" else {"day": "2026-01-09"}), *others]
    changes = {
        "lacks a field": {},
        "invalid": {NUMBERS[source]: INVALID},
        "too precise": {"credit": TOO_PRECISE},
        "invalid key": {KEYS[source]: INVALID},
        "no key": {KEYS[source]: ""},
        "calculation": {"grade": "high"},
    }
    if source == "crm" and flaw in ("invalid key", "no key"):
        first |= {"name": "Nobody", "email": "nobody@x"}  # No one can tell whose row it is.
    return [first | changes[flaw], *others]

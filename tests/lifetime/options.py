"""The options of the shop project, and what DWA may need to apply a change of each."""

from enum import Enum

from tests.lifetime import visits


class Kind(Enum):
    """What DWA may need in order to apply a change of an option."""

    LABEL = "It changes no data, so nothing may be read or run."
    SETTING = "It applies on the next run."
    WIDENING = "It only moves to a later value, and applies on the next run."
    LIMIT = "Raising it applies on the next run. Lowering it may pause."
    PART = "Adding it applies on the next run. Removing it takes a rebuild."
    RULE = "It may pause until a rebuild."
    READING = "It needs the files again."
    BASIS = "It only moves on from its first value, in a rebuild."
    RETAIN = "It applies on the next run, and what it drops is gone for good."
    FIXED = "It is chosen at the start."


CASINGS = ("snake", "upper", "camel", "pascal")
OFF_ON = (False, True)
# The first value of each option is its default.
OPTIONS = {
    "description": (Kind.LABEL, ("Plain.", "It's reworded.")),
    "category": (Kind.LABEL, (None, "personal", "internal")),
    "sensitive": (Kind.RULE, OFF_ON),
    "tableNameCasing": (Kind.LABEL, CASINGS),
    "columnNameCasing": (Kind.LABEL, CASINGS),
    "columnPrefix": (Kind.LABEL, ("", "x_", "c_")),
    "swapped Target names": (Kind.LABEL, OFF_ON),
    "Prepare": (Kind.SETTING, OFF_ON),
    "Copy": (Kind.SETTING, OFF_ON),
    "Doomed": (Kind.SETTING, OFF_ON),
    "Known": (Kind.SETTING, OFF_ON),
    "fact factor": (Kind.SETTING, (2, 3)),
    "email field": (Kind.WIDENING, OFF_ON),
    **{f"wide {name}": (Kind.WIDENING, (None, "attribute", "field")) for name in ("id", "credit", "amount", "day")},
    **{f"{name} limit": (Kind.LIMIT, (0, 1, 2)) for name in ("crm", "orders", "rates")},
    "Email": (Kind.PART, OFF_ON),
    "ranks": (Kind.PART, OFF_ON),
    "currencies": (Kind.PART, OFF_ON),
    "DimCustomer": (Kind.PART, OFF_ON),
    "DimPlace": (Kind.PART, OFF_ON),
    "FactSale": (Kind.PART, OFF_ON),
    "FactBuyer": (Kind.PART, OFF_ON),
    "FactFile": (Kind.PART, OFF_ON),
    "Target columns": (Kind.PART, OFF_ON),
    "DimCustomer has credit": (Kind.PART, OFF_ON),
    "DimPlace has who": (Kind.PART, OFF_ON),
    "Customer pattern": (Kind.RULE, ("incremental", "full")),
    "Sale pattern": (Kind.RULE, ("incremental", "full", "transaction")),
    "upper names": (Kind.RULE, OFF_ON),
    "city filter": (Kind.RULE, OFF_ON),
    "lookup": (Kind.RULE, (None, "left", "inner")),
    "lookup pattern": (Kind.RULE, (None, "full")),
    "whenMissing": (Kind.RULE, (None, "later", "reject")),
    "ranks hold no keys": (Kind.RULE, OFF_ON),
    **{f"since {name}": (Kind.RULE, (None, 2, 3)) for name in ("customers", "ranks", "sales")},
    **{f"until {name}": (Kind.RULE, (None, 4, 5)) for name in ("customers", "ranks", "sales")},
    "DimPlace key": (Kind.RULE, ("id", "id and land")),
    "lenient crm": (Kind.READING, OFF_ON),
    "lenient rates": (Kind.READING, OFF_ON),
    "nullValues of orders": (Kind.READING, OFF_ON),
    "DimLegacy": (Kind.BASIS, (None, "imported", "query", "object")),
    **{f"retain {name}": (Kind.RETAIN, (None, 0, 1, 2)) for name in ("crm", "orders", "rates", "Customer", "Sale")},
    "retain visits": (Kind.RETAIN, (None, 0, 1, 2)),
    "DailyVisit": (Kind.FIXED, OFF_ON),
    "visits": (Kind.FIXED, visits.SHAPES),
    "since visits": (Kind.FIXED, (None, 2, 3)),
    "until visits": (Kind.FIXED, (None, 4, 5)),
    "surrogateKeys": (Kind.FIXED, ("hash", "sequence")),
    "sensitive id": (Kind.FIXED, OFF_ON),
    "sensitive address": (Kind.FIXED, OFF_ON),
    "shared rows": (Kind.FIXED, OFF_ON),
}

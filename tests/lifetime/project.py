"""A small shop project, with every option and name that a step can change."""

import re
from dataclasses import dataclass, field, replace

from tests.harness import group, model, source, task
from tests.lifetime import visits
from tests.lifetime.options import OPTIONS

SOURCES = ("crm", "orders", "rates")
GROUPS = {"customers": "crm", "ranks": "crm", "sales": "orders", "currencies": "rates"}
DIMENSIONS = ("DimCustomer", "DimPlace", "DimLegacy")
MARTS = (*DIMENSIONS, "FactSale", "FactBuyer", "FactFile")
TASKS = ("Prepare", "Copy", "Doomed", "Stamp")
# Everything goes by its first name in this package. A rename switches between that and the other.
OTHER_NAMES = dict(
    pair.split(">")
    for pairs in (
        "crm>people orders>purchases rates>fx",  # Sources
        "id>code name>full_name city>town amount>total rate>factor",  # Fields
        "Customer>Client Sale>Deal",  # Objects
        "Id>Number Name>Title City>Town Amount>Total",  # Attributes
        "customers>clients ranks>grades sales>deals",  # Groups
        "DimCustomer>DimClient DimPlace>DimHome FactSale>FactDeal FactFile>FactPath",  # Marts
        "Place>Location Home>Residence Scaled>Multiple",  # Their columns
        "Prepare>Warm Copy>Clone Doomed>Hopeless Stamp>Sign Known>Delivered",  # Tasks and a check
    )
    for pair in pairs.split()
)
TYPES = {
    "id": ("Integer", "Decimal(22,2)"),
    "credit": ("Decimal(9,2)", "Decimal(19,4)"),
    "amount": ("Integer", "Decimal(22,2)"),
    "day": ("Date", "Timestamp"),
}
IMPORTED_CITIES = ("Thule", "Ys")
UNWRITTEN = "unwritten"


@dataclass(frozen=True)
class Project:
    options: dict = field(default_factory=dict)
    renames: tuple = ()

    def __getitem__(self, option):
        return self.options.get(option, OPTIONS[option][1][0])

    def with_option(self, option, value):
        return replace(self, options=self.options | {option: value})

    def with_rename(self, thing):
        return replace(self, renames=(*self.renames, thing))

    def has(self, thing):
        """Tell whether a source, group, mart, task or check is in the project."""
        if thing == "Stamp":
            return self["Target columns"] and any(map(self.has, MARTS))
        return bool(self[thing]) if thing in OPTIONS else True

    def name(self, thing):
        return OTHER_NAMES[thing] if self.renames.count(thing) % 2 else thing

    def named(self, thing, key="name"):
        """Give the keys that declare a name and, after a rename, the one before it."""
        if thing not in self.renames:
            return {key: thing}
        return {key: self.name(thing), "renamedFrom": self.with_rename(thing).name(thing)}

    def table(self, schema, *things):
        return f"{schema}.{_cased(map(self.name, things), self['tableNameCasing'])}"

    def column(self, *things):
        return self["columnPrefix"] + _cased(map(self.name, things), self["columnNameCasing"])

    def target_columns(self):
        """Give the names of the two Target columns, in the order of their configurations."""
        return ("Memo", "Mark") if self["swapped Target names"] else ("Mark", "Memo")

    def id_type(self):
        return _field_type(self, "id")

    def retain(self, thing):
        days = self.options.get(f"retain {thing}")
        return {} if days is None else {"retain": f"{days}d"}

    def bounds(self, group):
        """Give a group's `since` and `until`, where it has them."""
        days = {key: self.options.get(f"{key} {group}") for key in ("since", "until")}
        return {key: f"2026-01-{day:02}" for key, day in days.items() if day}

    def holds_keys_on(self, group, day):
        """Tell whether a day is within a group's `since` and `until`."""
        since, until = (self.options.get(f"{key} {group}") for key in ("since", "until"))
        return (since or day) <= day < (until or day + 1)

    def when_missing(self):
        """An inner join drops the rows that `reject` would reject, so the two cannot be combined."""
        is_possible = self["lookup"] and (self["lookup"], self["whenMissing"]) != ("inner", "reject")
        return (is_possible and self["whenMissing"]) or "empty"

    def write(self, site):
        naming = {key: self[key] for key in ("tableNameCasing", "columnNameCasing", "columnPrefix") if self[key]}
        targets = [
            {
                "name": name,
                "columnName": column,
                "default": UNWRITTEN,
                "dimAttribute": "Target",
                "factAttribute": "Target",
            }
            for name, column in zip(("First", "Second"), self.target_columns(), strict=True)
            if self["Target columns"]
        ]
        site.configure(naming=naming, surrogateKeys=self["surrogateKeys"], configurations=targets)
        sources, objects, groups, marts = visits.declarations(self)
        site.declare(_sources(self) + sources, _objects(self) + objects, _groups(self) + groups)
        site.write("marts/visits.yaml", marts)
        followups = self.followups()
        for folder, things in (("marts", MARTS), ("tasks", TASKS), ("checks", ("Known",))):
            site.write(f"{folder}/all.yaml", [followups[thing] for thing in things if thing in followups])

    def followups(self):
        """Give the declaration of each mart, task and check, by its first name."""
        known = {"type": "references", "table": self.name("Customer")}
        declared = _dimensions(self) | _facts(self) | _tasks(self) | {"Known": known}
        return {
            thing: declaration | self.named(thing) | {"description": self["description"]}
            for thing, declaration in declared.items()
            if self.has(thing)
        }


def _cased(names, casing):
    """Join the words of some names. The result is in lower case, as any engine takes that without quotes."""
    words = [word.lower() for name in names for word in re.findall("[A-Z]?[a-z0-9]+", name)]
    return ("_" if casing in ("snake", "upper") else "").join(words)


def _field_type(project, name):
    return TYPES[name][project[f"wide {name}"] == "field"]


def _attribute_type(project, name):
    return TYPES[name][project[f"wide {name}"] is not None]


def _sources(project):
    def declared(name, data_type="Varchar", **more):
        return project.named(name, "fieldKey") | {"dataType": data_type, "description": project["description"], **more}

    def leniency(name):
        return "empty" if project[f"lenient {name}"] else "reject"

    labels = {key: project[key] for key in ("category", "sensitive") if project[key]}
    fields = {
        "crm": [
            declared("id", _field_type(project, "id"), classification={"sensitive": project["sensitive id"]}),
            declared("name", classification=labels),
            declared("city"),
            declared("credit", _field_type(project, "credit"), onInvalid=leniency("crm")),
            declared("grade"),
            *[declared("email", optional=True)] * project["email field"],
        ],
        "orders": [
            declared("ref"),
            declared("buyer", _field_type(project, "id")),
            declared("currency"),
            declared("amount", _field_type(project, "amount")),
            declared("day", _field_type(project, "day")),
            declared("address", classification={"sensitive": project["sensitive address"]}),
        ],
        "rates": [declared("symbol"), declared("rate", "Integer", onInvalid=leniency("rates"))],
    }
    return [
        source(name, *fields[name], maxRejectedRows=project[f"{name} limit"], description=project["description"])
        | project.named(name)
        | project.retain(name)
        | ({"format": {"nullValues": ["n/a"]}} if name == "orders" and project["nullValues of orders"] else {})
        for name in SOURCES
    ]


def _objects(project):
    def attribute(name, data_type="Varchar", **more):
        return project.named(name) | {"dataType": data_type, "description": project["description"], **more}

    customer = model(
        "Customer",
        attribute("Id", _attribute_type(project, "id"), businessKey=True),
        attribute("Name"),
        attribute("City"),
        attribute("Credit", _attribute_type(project, "credit")),
        *["Email"] * (project["Email"] and project["email field"]),
        *["Rank:Integer"] * project["ranks"],
        loadingPattern=project["Customer pattern"],
        **project.retain("Customer"),
    )
    sale = model(
        "Sale",
        "*Ref",
        attribute("Amount", _attribute_type(project, "amount")),
        attribute("Day", _attribute_type(project, "day")),
        "Address",
        relations=[{"to": project.name("Customer")}],
        **project.retain("Sale"),
        loadingPattern=project["Sale pattern"],
    )
    currency = model("Currency", "*Symbol", "Rate:Integer", loadingPattern="full")
    return [
        declaration | project.named(declaration["name"]) | {"description": project["description"]}
        for declaration in (customer, sale, *[currency] * project["currencies"])
    ]


def _groups(project):
    name = project.name

    def mapping(field_key, to, **more):
        told = {key: value for key, value in more.items() if value}
        return {"from": name(field_key), "to": ".".join(map(name, to.split("."))), **told}

    at_rate = f"{name('amount')} * {name('rates')}.{name('rate')}"
    mappings = {
        "customers": [
            mapping("id", "Customer.Id"),
            mapping("name", "Customer.Name", optionalCalculation=project["upper names"] and f"upper({name('name')})"),
            mapping("city", "Customer.City", filter=project["city filter"] and "<> 'Rome'"),
            mapping("credit", "Customer.Credit"),
            *[mapping("email", "Customer.Email")] * (project["Email"] and project["email field"]),
        ],
        "ranks": [
            mapping("id", "Customer.Id"),
            mapping("grade", "Customer.Rank", optionalCalculation="CAST(grade AS INTEGER)"),
        ],
        "sales": [
            mapping("ref", "Sale.Ref"),
            mapping("buyer", "Customer.Id"),
            mapping("amount", "Sale.Amount", optionalCalculation=project["lookup"] and at_rate),
            mapping("day", "Sale.Day"),
            mapping("address", "Sale.Address"),
        ],
        "currencies": [mapping("symbol", "Currency.Symbol"), mapping("rate", "Currency.Rate")],
    }
    groups = {
        thing: group(thing, *mappings[thing], source=name(its_source), description=project["description"])
        | project.named(thing)
        | project.bounds(thing)
        for thing, its_source in GROUPS.items()
        if project.has(thing)
    }
    if project["lookup"]:
        pattern = {"loadingPattern": project["lookup pattern"]} if project["lookup pattern"] else {}
        lookup = {"source": name("rates"), "on": {"currency": "symbol"}, "join": project["lookup"], **pattern}
        groups["sales"]["lookups"] = [lookup | {"whenMissing": project.when_missing()}]
    if project["ranks"] and project["ranks hold no keys"]:
        groups["ranks"]["holdsKeys"] = False
    return list(groups.values())


def _select_customers(project, **columns):
    """Write a query of the delivered customers, which gives each attribute under a name that never changes."""
    listed = ", ".join(f"{project.column(attribute)} AS {alias}" for alias, attribute in columns.items())
    return f"SELECT {listed} FROM {project.table('core', 'Customer')} WHERE NOT dwa_is_inferred"


def _dimensions(project):
    name = project.name
    customer = {
        "from": name("Customer"),
        "columns": [
            {"name": "Label", "from": name("Name"), "description": project["description"]},
            project.named("Place") | {"from": name("City"), "changeType": "type2"},
            *[{"name": "Credit"}] * project["DimCustomer has credit"],
        ],
    }
    places = _select_customers(project, person="Id", city="City", who="Name")
    place = {
        "sql": f"SELECT person, 'Europe' AS land, city, who FROM ({places}) AS places",
        "key": ["person"] if project["DimPlace key"] == "id" else ["person", "land"],
        "columns": [
            project.named("Home") | {"from": "city", "changeType": "type2"},
            *[{"name": "Who"}] * project["DimPlace has who"],
        ],
    }
    declared = {"DimCustomer": customer, "DimPlace": place, "DimLegacy": _legacy_dimension(project)}
    return {thing: {"kind": "dimension", **declaration} for thing, declaration in declared.items()}


def _legacy_dimension(project):
    """Declare a dimension that imports its history as the manual shows, and can then follow a query or an object."""
    column = {"name": "Abode", "from": "city", "changeType": "type2"}
    if project["DimLegacy"] == "object":
        return {"from": project.name("Customer"), "columns": [column | {"from": project.name("City")}]}
    if project["DimLegacy"] == "query":
        return {"sql": _select_customers(project, id="Id", city="City"), "key": "id", "columns": [column]}
    first, second = IMPORTED_CITIES
    versions = f"VALUES ('{first}', DATE '2019-05-01'), ('{second}', DATE '2021-02-01')"
    return {
        "sql": f"SELECT CAST(1 AS BIGINT) AS id, city, began FROM ({versions}) AS earlier (city, began)",
        "key": "id",
        "columns": [column],
        "overrides": {"RowStartDate_SqlSourceExpression": "began"},
    }


def _facts(project):
    name = project.name

    def with_customer(**lookup):
        return [{"dimension": name("DimCustomer"), **lookup}] * project["DimCustomer"]

    sale = {
        "from": name("Sale"),
        "columns": [
            {"name": "Worth", "from": name("Amount")},
            {"name": "Market", "from": f"{name('Customer')}.{name('City')}"},
            project.named("Scaled") | {"calculation": f"{name('Amount')} * {project['fact factor']}"},
        ],
        "dimensions": with_customer(asOf="Day"),
    }
    parent, sales = project.column("Customer", "Id"), project.table("core", "Sale")
    buyer = {
        "sql": f"SELECT {parent} AS buyer, COUNT(*) AS sales FROM {sales} WHERE {parent} IS NOT NULL GROUP BY 1",
        "key": "buyer",
        "dimensions": with_customer(by="buyer"),
    }
    published = project.table("published", "crm")
    file = {"sql": f"SELECT dwa_path AS path, COUNT(*) AS records FROM {published} GROUP BY 1", "key": "path"}
    declared = {"FactSale": sale, "FactBuyer": buyer, "FactFile": file}
    return {thing: {"kind": "fact", **declaration} for thing, declaration in declared.items()}


def _tasks(project):
    name = project.name
    copied = _select_customers(project, id="Id", name="Name", city="City")
    copy = f"CREATE SCHEMA IF NOT EXISTS own; DROP TABLE IF EXISTS own.copied; CREATE TABLE own.copied AS {copied}"
    # Random values cannot be written a second time, so one that is lost is noticed.
    marts = list(filter(project.has, MARTS))
    stamps = [
        f"UPDATE {project.table('mart', mart)} SET {column} = CAST(random() AS VARCHAR) WHERE {column} = '{UNWRITTEN}'"
        for mart in marts
        for column in map(project.column, project.target_columns())
    ]
    return {
        "Prepare": task("Prepare", type="pre-processing", before=[name("crm"), name("orders")]),
        "Copy": task("Copy", name("crm"), runCommand=copy),
        "Doomed": task("Doomed", name("orders"), runCommand="SELECT * FROM nowhere"),
        "Stamp": task("Stamp", *map(name, marts), type="datamart", waitFor="any", runCommand="; ".join(stamps)),
    }

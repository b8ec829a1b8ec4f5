"""Finds the fields of a file whose source is not declared yet."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from duckdb import DuckDBPyConnection

from dwa_core.intake import avro_files, csv_files, xml_files
from dwa_core.intake.headers import layout_of
from dwa_core.intake.json_files import MAX_ENVELOPE_BYTES, json_nodes
from dwa_core.intake.nested import contents, keys_at
from dwa_core.intake.parquet_files import ParquetTable
from dwa_core.intake.records import OWN_NUMBER
from dwa_core.local_sql import text
from dwa_core.project.resolve.published import Steps, label
from dwa_core.project.spec.formats import FileType, Format
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.source import LIST

_DEEPEST = 12
# An object with more keys than this is a map, whose keys are data. It is kept as JSON text.
_MOST_KEYS = 200

Origin = Literal["text", "cell", "string", "number", "typed"]
"""What a format says of a value: nothing; that it is a spreadsheet's; that it is a JSON string or number; its type."""
_JSON_NUMBERS = {"BIGINT", "UBIGINT", "DOUBLE"}
_DATA_TYPES = {"boolean": "Boolean", "date": "Date", "time": "Time", "tinyint": "Integer", "smallint": "Integer"}
_DATA_TYPES |= dict.fromkeys(("integer", "bigint", "utinyint", "usmallint", "uinteger"), "Integer")


class Leaf(NamedTuple):
    origin: Origin = "text"
    data_type: str = "Varchar"


class Shape(NamedTuple):
    steps: list[Steps]
    """The path to each value."""
    leaves: dict[Steps, Leaf]
    """What the format says of those values, where it says anything."""
    settings: dict[str, Any]
    """The keys of `format` that its source needs."""
    notes: Sequence[str] = ()
    records_at: str | None = None
    delimiter: str = ""
    envelope: Steps | None = None
    """Where a Debezium event is in each record."""


def shape_of(
    engine: DuckDBPyConnection, path: Path, file_type: FileType, spec: Format, known: Collection[str]
) -> Shape:
    """Return the fields and settings that a sample shows. `known` may name a column, which settles the header."""
    if file_type == "csv":
        layout = layout_of(csv_files.first_rows(path, spec), known)
        # The header tells a usual separator, also when that changes.
        settings = layout.settings | ({"delimiter": layout.way} if "header" in layout.settings else {})
        return Shape([(name,) for name in layout.names], {}, settings, layout.notes, delimiter=layout.way)
    if file_type == "excel":
        from dwa_core.intake import excel_files

        layout = layout_of(excel_files.first_rows(path, spec), known)
        cells: dict[Steps, Leaf] = {(name,): Leaf("cell") for name in layout.names}
        return Shape(list(cells), cells, layout.settings, layout.notes)
    if file_type in ("parquet", "delta"):
        return _parquet_shape(engine, path)
    if file_type == "xml":
        return _xml_shape(engine, path, spec)
    if file_type == "avro":
        return _events(_leaves(engine, json_nodes(engine, avro_files.as_json_lines(path), Format(), None)))
    return _json_shape(engine, json_nodes(engine, path, spec, None, is_whole=path.stat().st_size < MAX_ENVELOPE_BYTES))


def _xml_shape(engine: DuckDBPyConnection, path: Path, spec: Format) -> Shape:
    records_at, outside = xml_files.find_records(path, spec)
    # The first pass finds which elements repeat, so that the second makes lists of them all.
    _, outline = xml_files.as_json_lines(path, spec, records_at, xml_files.Outline())
    lines, _ = xml_files.as_json_lines(path, spec, records_at, outline)
    steps = list(_leaves(engine, json_nodes(engine, lines, Format(), None)))
    return Shape(steps, {}, {}, _left_out(records_at or "the root's children", outside), records_at)


def _left_out(records_at: str, outside: list[str]) -> list[str]:
    return [f"The records are at {records_at}. These are left out: {', '.join(outside[:20])}."] if outside else []


def _parquet_shape(engine: DuckDBPyConnection, path: Path) -> Shape:
    table = ParquetTable.of(engine, path)
    flat: dict[Steps, Leaf] = {}
    for name, kind in table.types.items():
        if kind.id in ("float", "double", "ubigint") or (name,) in table.wide:
            flat[name,] = Leaf("number")
        elif kind.id not in ("struct", "list", "array"):
            usual = "Timestamp" if kind.id.startswith("timestamp") else _DATA_TYPES.get(kind.id, "Varchar")
            flat[name,] = Leaf("typed", str(kind).title() if kind.id == "decimal" else usual)
    if len(flat) == len(table.types):
        return _events(flat)
    return _events({steps: flat.get(steps, leaf) for steps, leaf in _leaves(engine, table.nodes()).items()})


def _json_shape(engine: DuckDBPyConnection, nodes: str) -> Shape:
    shape = _events(leaves := _leaves(engine, nodes))
    lists = {path[: path.index(LIST)] for path in leaves if LIST in path[:-1]}
    has_own_key = any(
        loose(path[0]).endswith("id") for path in leaves if len(path) == 1 and "request" not in path[0].lower()
    )
    is_envelope = len(lists) == 1 and not has_own_key and shape.envelope is None
    if not is_envelope or len(engine.execute(f"SELECT 1 FROM {nodes} LIMIT 2").fetchall()) > 1:
        return shape
    (above,) = lists
    inside = {steps[len(above) + 1 :]: leaf for steps, leaf in leaves.items() if steps[: len(above)] == above}
    outside = [label(steps) for steps in leaves if steps[: len(above)] != above]
    shape = _events(inside)
    return shape._replace(records_at=".".join(above), notes=[*shape.notes, *_left_out(label(above), outside)])


_LOG_POSITIONS = (("lsn",), ("file", "pos", "row"), ("file", "pos"), ("commit_lsn", "change_lsn", "event_serial_no"))
"""What orders Debezium's events: from PostgreSQL, MySQL and SQL Server."""


def _events(leaves: dict[Steps, Leaf]) -> Shape:
    """Return the shape of these values. If they are Debezium's events, keep only the row after each change."""
    for envelope in (), ("payload",):
        after = {
            steps: leaf for steps, leaf in leaves.items() if steps[:-1][: len(envelope) + 1] == (*envelope, "after")
        }
        if after and {(*envelope, "op"), (*envelope, "source", "ts_ms")} <= leaves.keys():
            note = "These are Debezium events. Of each, the row, the operation and the time are read, and no more."
            known = ([(*envelope, "source", name) for name in names] for names in _LOG_POSITIONS)
            position = {steps: leaves[steps] for steps in next((own for own in known if leaves.keys() >= set(own)), [])}
            return Shape(list(after), after | position, {}, [note], envelope=envelope)
    return Shape(list(leaves), leaves, {})


def _leaves(engine: DuckDBPyConnection, nodes: str) -> dict[Steps, Leaf]:
    """Find the path and kind of each value, one depth at a time, so that many keys cost no more than few."""
    contents(engine, nodes, [()])
    engine.execute(f"CREATE OR REPLACE TEMP TABLE nodes AS SELECT 0 AS place, node::JSON AS node FROM {nodes}")
    found: dict[Steps, Leaf] = {}
    frontier: list[Steps] = [()]
    while frontier:
        deeper: list[tuple[int, str]] = []
        for place, children in enumerate(_children(engine, len(frontier))):
            above = frontier[place]
            if above and (not children or len(children) > _MOST_KEYS):
                found[above] = Leaf("typed")
                continue
            for name, kinds in children.items():
                if kinds in ({"OBJECT"}, {"ARRAY"}) and len(above) + 1 < _DEEPEST and "." not in name:
                    deeper.append((place, name))
                elif name.strip():
                    found[*above, name] = _leaf(kinds)
        engine.execute(
            """CREATE OR REPLACE TEMP TABLE nodes AS SELECT deeper AS place, node FROM children
            JOIN (SELECT unnest(?::INT[]) AS place, unnest(?::VARCHAR[]) AS name, unnest(range(?)) AS deeper)
            USING (place, name) ORDER BY children.rowid""",
            [[place for place, _ in deeper], [name for _, name in deeper], len(deeper)],
        )
        frontier = [(*frontier[place], name) for place, name in deeper]
    found = dict(sorted(found.items(), key=lambda entry: len(entry[0])))
    merged: dict[Steps, Leaf] = {}
    spellings = respelled(list(found), lambda steps, other: _stand_together(engine, nodes, steps, other))
    for steps, leaf in zip(spellings, found.values(), strict=True):
        merged[steps] = merged_leaf([merged.get(steps, leaf), leaf])
    return merged


def _children(engine: DuckDBPyConnection, places: int) -> list[dict[str, set[str]]]:
    """List the JSON types under each key, or of the elements, for each place in the table `nodes`."""
    engine.execute(f"""CREATE OR REPLACE TEMP TABLE children AS
        SELECT place, coalesce(unnest(json_keys(node)), '{LIST}') AS name,
            unnest(CASE WHEN starts_with(node, '[') THEN node::JSON[] ELSE json_extract(node, '$.*') END) AS node
        FROM nodes""")
    kind = f"""CASE WHEN starts_with(node, '"{OWN_NUMBER}') THEN 'DOUBLE' ELSE coalesce(json_type(node), 'NULL') END"""
    children: list[dict[str, set[str]]] = [{} for _ in range(places)]
    for place, name, kinds in engine.execute(f"""
        SELECT place, name, list(DISTINCT {kind}) FROM children GROUP BY ALL ORDER BY min(rowid)""").fetchall():
        children[place][name] = set(kinds) - {"NULL"}
    return children


def _leaf(kinds: set[str]) -> Leaf:
    if not kinds:
        return Leaf()
    if kinds <= _JSON_NUMBERS:
        return Leaf("number")
    return Leaf("string") if kinds == {"VARCHAR"} else Leaf("typed", "Boolean" if kinds == {"BOOLEAN"} else "Varchar")


def merged_leaf(leaves: Collection[Leaf]) -> Leaf:
    """Return what several files or spellings say of one field. Where they differ, only numbers stay numbers."""
    if len(known := set(leaves) - {Leaf()}) < 2:
        return next(iter(known), Leaf())
    are_numbers = all(leaf.origin == "number" or leaf.data_type.startswith(("Integer", "Decimal")) for leaf in known)
    return Leaf("number" if are_numbers else "typed")


def respelled(leaves: list[Steps], are_distinct: Callable[[Steps, str], bool]) -> list[Steps]:
    """Return the paths with one spelling for each name, unless two spellings stand side by side in a record."""
    spellings: dict[Steps, Steps] = {(): ()}
    first: dict[tuple[Steps, str], str] = {}
    for steps in (leaf[:depth] for leaf in leaves for depth in range(1, len(leaf) + 1)):
        if steps not in spellings:
            parent, name = spellings[steps[:-1]], steps[-1]
            other = first.setdefault((parent, loose(name)), name)
            spellings[steps] = (*parent, name if other == name or are_distinct(steps, other) else other)
    return [spellings[leaf] for leaf in leaves]


def _stand_together(engine: DuckDBPyConnection, nodes: str, steps: Steps, other: str) -> bool:
    has_both = f"lambda names: list_has_all(names, [{text(steps[-1])}, {text(other)}])"
    query = f"SELECT 1 FROM {nodes} WHERE len(list_filter({keys_at(steps[:-1])}, {has_both})) > 0 LIMIT 1"
    return bool(engine.execute(query).fetchall())

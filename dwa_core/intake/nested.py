"""Finds declared fields in records that are JSON, and splits their lists into levels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from duckdb import DuckDBPyConnection

from dwa_core.intake.records import MAX_COLUMNS, OWN_NUMBER, Cell, Records, UnreadableError, match_columns, unmatched
from dwa_core.local_sql import parquet, text
from dwa_core.project.resolve.published import Steps, label, size_of
from dwa_core.project.spec.source import LIST, Source, dotted, lists_along
from dwa_core.project.spec.technical_columns import ROW, position_name

# DuckDB reads a JSON number through a double, which rounds a long one and respells 1.10 or 1e2. In a record that has
# such a number, numbers are first made into marked strings. The pattern passes over each string as a whole.
_CHANGED_NUMBER = r"(?:^|[:,\[])\s*(?:-0|-?(?:\d+\.\d+0|[\d.]+[eE][+-]?\d+|[\d.]{17,}|0\.00000\d+))\s*(?:[,}\]]|$)"
_UP_TO_A_NUMBER = r'((?:"(?:[^"\\]|\\.)*"|[^"])*?)(-?\d+(?:\.\d+)?[eE][+-]?\d+|-?\d+\.\d+|-?\d{17,}|-0\b)'
_MARKED = rf'\1"{OWN_NUMBER}\2"'
_REPEATS = """CASE WHEN len(names) > list_unique(names)
    THEN list_transform(names, lambda key, i: i > list_position(names, key)) END"""


def exact(node: str) -> str:
    """Return SQL for JSON whose numbers keep their spelling. A number is appended so the pattern reaches the end."""
    marked = f"regexp_replace({node} || ' 0.0', {text(_UP_TO_A_NUMBER)}, {text(_MARKED)}, 'g')"
    return f"CASE WHEN regexp_matches({node}, {text(_CHANGED_NUMBER)}) THEN left({marked}, -7) ELSE {node}::VARCHAR END"


def unmarked(value: str) -> str:
    """Return SQL for a value of `exact` JSON, with its numbers as they were written."""
    plain = rf"""regexp_replace({value}, '^{OWN_NUMBER}|"{OWN_NUMBER}([^"]*)"', '\1', 'g')"""
    return f"CASE WHEN contains({value}, '{OWN_NUMBER}') THEN {plain} ELSE {value} END"


def json_path(steps: Steps) -> str:
    parts = ("[*]" if step == LIST else '."' + step.replace("\\", "\\\\").replace('"', '\\"') + '"' for step in steps)
    return text("$" + "".join(parts))


def keys_at(steps: Steps) -> str:
    """Return SQL for the keys of each object that a record has at a path."""
    keys = f"json_keys(node, {json_path(steps)})"
    return keys if LIST in steps else f"[{keys}]"


def contents(
    engine: DuckDBPyConnection, nodes: str, paths: list[Steps], most: int = MAX_COLUMNS + 1
) -> dict[Steps, list[str]]:
    """Return the keys of the objects at each path, in one pass, and at most `most` for a nested path.

    Outside lists, a key that one object has twice is listed twice.
    """
    keys = [f"flatten({keys_at(path)})" if LIST in path else f"json_keys(node, {json_path(path)})" for path in paths]
    top = [number for number, path in enumerate(paths) if not path]
    rows = engine.execute(f"""
        FROM (SELECT DISTINCT n, unnest(names) AS name, coalesce(unnest({_REPEATS}), false) AS is_repeat FROM (
            SELECT DISTINCT unnest({list(range(len(paths)))}) AS n, unnest(names) AS names
            FROM (SELECT CASE WHEN starts_with(node, '{{') THEN [{", ".join(keys)}] ELSE [[NULL]] END AS names
                FROM {nodes})
        )) QUALIFY list_contains({top}, n) OR row_number() OVER (PARTITION BY n ORDER BY name) <= {most}
        ORDER BY ALL LIMIT {MAX_COLUMNS + 1}""").fetchall()
    if any(name is None for _, name, _ in rows):
        raise UnreadableError('a record is not an object. Write [{"id": 1}, …], or one object on each line.')
    if len(rows) > MAX_COLUMNS:
        raise UnreadableError(f"it has more than {MAX_COLUMNS:,} columns. Split it.")
    found: dict[Steps, list[str]] = {path: [] for path in paths}
    for number, name, is_repeat in rows:
        if not (is_repeat and LIST in paths[number]):
            found[paths[number]].append(name)
    return found


class _Layout:
    """This finds where each declared step is in a file. Of several spellings of a key, the best comes first."""

    def __init__(self, engine: DuckDBPyConnection, nodes: str, source: Source) -> None:
        self._engine, self._nodes = engine, nodes
        self._below: dict[Steps, dict[str, tuple[str, ...]]] = {}
        for field in source.fields:
            last = max(depth for depth, step in enumerate(field.steps) if step != LIST)
            for depth, step in enumerate(field.steps):
                self._below.setdefault(field.steps[:depth], {}).setdefault(step, (step,))
                if depth == last:
                    self._below[field.steps[:depth]][step] += field.other_names
        self.containers = list(self._below)
        # One pass finds all, unless an object or a list is spelled in another way than declared.
        self._keys = contents(engine, nodes, self.containers)
        self.places: dict[Steps, list[Steps]] = {(): [()]}
        self.lacking: set[Steps] = set()
        self.ignored: list[str] = []
        for container in self.containers:
            self._look_into(container)

    def _look_into(self, container: Steps) -> None:
        """Match the steps below an object or a list. What is below an empty list or a null is not lacking."""
        places, steps = self.places[container], self._below[container]
        if unknown := [place for place in places if place not in self._keys]:
            self._keys |= contents(self._engine, self._nodes, unknown)
        self.places[*container, LIST] = [(*place, LIST) for place in places]
        names = list(dict.fromkeys(name for place in places for name in self._keys[place]))
        keyed = {step: spellings for step, spellings in steps.items() if step != LIST}
        matched = {step: [n for tier in tiers for n in tier] for step, tiers in match_columns(keyed, names).items()}
        self.ignored += [
            dotted((*container, name)) for name in unmatched(names, (n for own in matched.values() for n in own))
        ]
        for name in (names[n] for own in matched.values() for n in own):
            if any(self._keys[place].count(name) > 1 for place in places):
                raise UnreadableError(f'an object has the key "{name}" twice. Deliver it with one value for each key.')
        for step in keyed:
            self.places[*container, step] = [(*place, names[n]) for n in matched.get(step, []) for place in places]
            is_list = LIST in self._below.get((*container, step), ())
            if step not in matched and not is_list and (names or container in self.lacking):
                self.lacking.add((*container, step))


def nested_records(engine: DuckDBPyConnection, nodes: str, source: Source, copy: Path) -> Records:
    """Return the records and their lists. A level that has lists is written out, to number its rows."""
    layout = _Layout(engine, nodes, source)
    all_steps = sorted({steps for field in source.fields for steps in lists_along(field.level)})
    levels: dict[Steps, Records] = {}
    relations: dict[Steps, str] = {(): f"(SELECT {exact('node')} AS node FROM {nodes})"}
    for number, steps in enumerate(all_steps):
        below = [level for level in all_steps if level and lists_along(level)[-2] == steps]
        levels[steps] = _level(layout, source, steps, below, relations[steps])
        if below:
            written = copy.with_name(f"{copy.name}.nodes{number}")
            engine.execute(f"COPY {levels[steps].relation} TO {text(written)} (FORMAT parquet, ROW_GROUP_SIZE 20000)")
            relation = parquet(written)
            levels[steps] = replace(levels[steps], relation=relation)
            numbers = ", ".join(_numbers(steps)) or "file_row_number + 1 AS dwa_row"
            for index, child in enumerate(below):
                relations[child] = f"""(
                    SELECT {numbers}, generate_subscripts(list{index}, 1) AS {_numbers(child)[-1]},
                        unnest(list{index}) AS node
                    FROM {relation})"""
    return replace(levels.pop(()), ignored=layout.ignored, lists=levels)


def _level(layout: _Layout, source: Source, steps: Steps, below: list[Steps], nodes: str) -> Records:
    """Return one level's records. A node is parsed once for its values, and once more for its objects and lists."""
    fields = [field for field in source.fields if field.level == steps and field.steps not in layout.lacking]
    containers = [container for container in layout.containers if container and lists_along(container)[-1] == steps]
    values, parts = _Paths(layout, steps, "texts"), _Paths(layout, steps, "parts")
    selected = [f"{values.at(field.steps)} AS c{number}" for number, field in enumerate(fields)]
    is_number = {n: values.is_number(field.steps, f"c{n}") for n, field in enumerate(fields) if field.is_numeric}
    # That parses the node again, so it is left until a value needs it, unless the level is written without its nodes.
    selected += [f"{sql} AS n{number}" for number, sql in is_number.items()] if below else ["node"]
    faults = {}
    for number, container in enumerate(containers):
        is_list = (*container, LIST) in below
        part, start = parts.at(container), "[" if is_list else "{"
        selected.append(f"CASE WHEN NOT starts_with({part}, '{start}') THEN {part} END AS fault{number}")
        faults[label(container)] = (f"fault{number}", "a list" if is_list else "an object")
    for number, child in enumerate(below):
        part = parts.at(child[:-1])
        selected.append(f"CASE WHEN starts_with({part}, '[') THEN {part}::JSON::JSON[] END AS list{number}")
        selected.append(f"len(list{number}) AS {size_of(child).name}")
    extracted = [*_numbers(steps), *values.extraction("json_extract_string"), *parts.extraction("json_extract")]
    relation = (
        f"(SELECT {', '.join([*_numbers(steps), *selected]) or '1'} FROM (SELECT "
        f"{', '.join(['node', *extracted])} FROM {nodes}))"
    )
    cells = {
        field.key: Cell(unmarked(f"c{n}"), is_mixed=True, is_number=f"n{n}" if below else is_number.get(n))
        for n, field in enumerate(fields)
    }
    return Records(
        relation, cells, carried=[*_numbers(steps), *(size_of(child).name for child in below)], faults=faults
    )


class _Paths:
    """This gathers paths within one level's node, so that they are extracted together."""

    def __init__(self, layout: _Layout, level: Steps, name: str) -> None:
        self._layout, self._depth, self._name = layout, len(level), name
        self._slots: dict[Steps, int] = {}

    def at(self, steps: Steps) -> str:
        slots = [f"{self._name}[{self._slots.setdefault(path, len(self._slots) + 1)}]" for path in self._own(steps)]
        values = slots if self._name == "texts" else [f"nullif({slot}::VARCHAR, 'null')" for slot in slots]
        return f"coalesce({', '.join(values) or 'NULL::VARCHAR'})"

    def is_number(self, steps: Steps, value: str) -> str:
        kinds = " OR ".join(f"json_type(node, {json_path(path)}) = 'DOUBLE'" for path in self._own(steps)) or "false"
        return f"CASE WHEN starts_with({value}, '{OWN_NUMBER}') THEN true WHEN contains({value}, '.') THEN {kinds} END"

    def _own(self, steps: Steps) -> list[Steps]:
        return list(dict.fromkeys(place[self._depth :] for place in self._layout.places[steps]))

    def extraction(self, function: str) -> Iterator[str]:
        if self._slots:
            yield f"{function}(node, [{', '.join(map(json_path, self._slots))}]) AS {self._name}"


def _numbers(steps: Steps) -> list[str]:
    return [ROW.name, *(position_name(depth + 1) for depth in range(steps.count(LIST)))] if steps else []

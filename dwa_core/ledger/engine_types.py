"""Remembers the types that the engine gave a project's marts when they were deployed."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from dwa_core.ledger.ledger import LedgerSql
from dwa_core.ledger.queries import Query
from dwa_core.ledger.records import Definition
from dwa_core.ledger.services import Services
from dwa_core.project.marts.types import Answers, EngineTypes
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.problems import Problems
from dwa_core.project.spec.types import DataType
from dwa_core.warehouse.interfaces import Row

_latest: list[tuple[Project, dict[str, str], Project]] = []
"""The last project that was given its types, as that means resolving its marts again."""


def packed_types(answers: Mapping[str, DataType]) -> str:
    return json.dumps({name: str(data_type) for name, data_type in sorted(answers.items())})


def stored_answers(marts: Iterable[tuple[str, str | None]]) -> Answers:
    """Unpack the `types` of each mart, which are given with its name."""
    found = {name: json.loads(types or "{}") for name, types in marts}
    return {
        mart: {name: DataType.parse(type_name) for name, type_name in own.items()} for mart, own in found.items() if own
    }


def types_query(ledger: LedgerSql) -> Query:
    return ledger.query_of(Definition, ["name", "types"], kind="mart")


def with_deployed_types(services: Services, rows: list[Row]) -> Services:
    """Return the services with the project whose marts have the types that the rows of `types_query` give."""
    project, packed = services.project, {row["name"]: row["types"] for row in rows}
    typed = next((own for given, known, own in list(_latest) if given is project and known == packed), None)
    if not typed:
        if not (answers := stored_answers(packed.items())):
            return services
        typed = project.with_types(EngineTypes(answers), Problems())
        _latest[:] = [(project, packed, typed)]
    return replace(services, project=typed)

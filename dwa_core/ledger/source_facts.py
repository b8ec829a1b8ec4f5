"""Lists the facts that a source's stored rows and deliveries depend on, and stamps a file's typed rows."""

from collections.abc import Iterator
from hashlib import sha256
from weakref import finalize

from dwa_core.ledger.facts import Fact, declared_facts
from dwa_core.ledger.needs import RULES
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.published import label
from dwa_core.project.spec.source import LIST, Source, SourceField

_OF_ITS_OWN = ("fields", "levels", "table", "schedule", "time_zone", "max_rejected_rows", "max_deleted_share")
_stamps: dict[int, str] = {}
"""The stamps by the identity of each source that is in use, as every status asks for all of them."""


def reading_stamp(source: Source) -> str:
    """Return the stamp of all that decides which rows a file's bytes give. No label or description is part of it."""
    if id(source) not in _stamps:
        facts = [fact[:3] for fact in _reading_facts(source)]
        _stamps[id(source)] = sha256(repr(facts).encode()).hexdigest()[:16]
        finalize(source, _stamps.pop, id(source), None)
    return _stamps[id(source)]


def source_facts(source: Source, project: Project) -> Iterator[Fact]:
    yield from _reading_facts(source)
    yield from (fact for fact in declared_facts("sources", source, without=_OF_ITS_OWN) if not RULES[fact.key].files)
    yield rejection_limit(source)
    if source.retain is not None:
        yield Fact("sources.retain", (), (str(source.retain),))
    if source.table:
        yield Fact("sources.table", (), (project.table_of(source),))
    if source.is_fetched:
        yield Fact("sources.schedule", (), (source.schedule, source.time_zone) if source.schedule else ())
    else:
        yield Fact("sources.path", ("zone",), (source.time_zone,))


def rejection_limit(source: Source) -> Fact:
    return Fact("sources.maxRejectedRows", (), (str(source.max_rejected_rows),))


def _reading_facts(source: Source) -> Iterator[Fact]:
    yield from (fact for fact in declared_facts("sources", source, without=_OF_ITS_OWN) if RULES[fact.key].files)
    for position, field in enumerate(source.fields):
        yield from _field_facts(source, field, position)


def _field_facts(source: Source, field: SourceField, position: int) -> Iterator[Fact]:
    own = source.ref.column(field.key)
    yield Fact("sources.fields.dataType", (own,), (str(field.data_type),))
    if field.model_fields_set - {"field_key", "data_type", "description"}:
        yield from declared_facts("sources.fields", field, (own,), ("data_type", "path", "also_known_as"))
    if field.level:
        yield Fact("sources.fields.path", (own,), (source.ref.column(label(field.level)),))
    if field.data_type.has_day:
        yield Fact("sources.timeZone", (own,), (source.time_zone,))
    if not source.format.header or field.width:
        yield Fact("sources.fields.path", (own, "position"), (str(position),))
    if not source.table:
        declared = (field.field_key.replace(LIST, ""), *field.also_known_as)
        for name in dict.fromkeys((*declared, *field.other_names)):
            yield Fact("sources.fields.alsoKnownAs", (own, name), () if name in declared else ("renamedFrom",))

"""Lists the facts that the rows of a mart, and the outcome of a task or a check, depend on."""

from collections.abc import Iterator
from hashlib import sha256

from dwa_core.ledger.facts import Fact, as_atom, declared_facts
from dwa_core.ledger.load_facts import column_refs
from dwa_core.project.marts.resolved import Formula, Hop, Mart, Role, TechnicalColumn, Term
from dwa_core.project.resolve.graph import Node
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.configurations import START
from dwa_core.project.spec.followup import Check
from dwa_core.project.spec.refs import Atoms, Ref, RefKind

QUERY: Atoms = ("a query",)
_KINDS: dict[str, RefKind] = {"published": "source", "core": "object", "mart": "mart"}
_RESOLVED = ("dependencies", "from_", "key", "columns", "dimensions", "overrides", "project", "batch")


def table_ref(layer: str, name: str) -> Ref:
    """Return the reference to what a table of a layer belongs to."""
    return Ref(_KINDS[layer], name)


def node_facts(node: Node, project: Project) -> Iterator[Fact]:
    """Give the facts of a task or a check."""
    prefix, spec = f"{node.ref.kind}s", node.spec
    yield from declared_facts(
        prefix, spec, without=("dependencies", "before", "table", "against", "run_command", "headers")
    )
    yield Fact(f"{prefix}.dependencies", (), tuple(map(project.ref_of, spec.dependencies)))
    if not isinstance(spec, Check):
        # Only a digest, as a command or a header may be a secret.
        yield Fact(
            "tasks.runCommand",
            (),
            (sha256(spec.model_dump_json(include={"headers"}).encode() + node.command.encode()).hexdigest()[:16],),
        )
        return
    for key, subject in (("checks", spec), ("checks.against", spec.against)):
        if subject and subject.table:
            yield Fact(f"{key}.table", (), (table_ref(subject.layer, subject.table),))
    if spec.against:
        yield from declared_facts("checks.against", spec.against, without=("table",))


def mart_facts(mart: Mart, project: Project) -> Iterator[Fact]:
    keeps_versions = bool(mart.query and mart.surrogate)
    yield from declared_facts("marts", mart.spec, without=_RESOLVED)
    yield Fact("marts.dependencies", (), tuple(map(project.ref_of, mart.spec.dependencies)))
    yield Fact("marts.from", (), (mart.hops[0].entity.ref,) if mart.hops else QUERY * bool(mart.query), keeps_versions)
    yield Fact("marts.key", (), column_refs(mart.ref, mart.key_columns))
    yield Fact("configurations.default", ("bounds",), mart.bounds)
    if mart.local_zone:
        yield Fact("configurations.default", ("zone",), (mart.local_zone,))
    for hop in mart.hops:
        yield Fact("marts.from", (hop.alias, "hop"), _hop(hop))
    for target in project.targets_of(mart.hops[0].entity) if mart.hops else ():
        yield Fact("marts.from", (Ref("source", target.group.source),), ())
    for output in (*mart.key, *mart.values):
        own = column_refs(mart.ref, [output.column])
        yield Fact("marts.columns.dataType", own, (str(output.column.type),))
        yield Fact("marts.columns.calculation", own, _formula(mart, output.formula))
        if output.is_versioned:
            yield Fact("marts.columns.changeType", own, ("type2",), keeps_versions)
        if keeps_versions and output.classes.is_sensitive and output in mart.values:
            yield Fact("sources.fields.classification.sensitive", (*own, "mask"), (), True)
    for role in mart.roles:
        own = column_refs(mart.ref, [role.column])
        yield Fact("marts.columns.dataType", own, (str(role.column.type),))
        yield Fact("marts.dimensions.by", own, (role.dimension.ref, *_by(mart, role)))
        if role.as_of:
            yield Fact("marts.dimensions.asOf", own, _formula(mart, role.as_of))
        if role.day_zones:
            yield Fact("marts.dimensions.asOf", (*own, "days"), role.day_zones)
        if role.local_zone != "UTC":
            yield Fact("marts.dimensions.asOf", (*own, "zone"), (role.local_zone,))
    for technical in mart.technical:
        yield from _technical_facts(mart, technical, keeps_versions)
    for fact, role, stand_ins in project.searched_by(mart):
        rows = _basis(fact)
        for other in stand_ins:
            rows += (*_basis(other), *(atom for output in other.values for atom in _formula(other, output.formula)))
        yield Fact("marts.inferMembers", column_refs(fact.ref, [role.column]), (*rows, *_by(fact, role)))


def _technical_facts(mart: Mart, technical: TechnicalColumn, keeps_versions: bool) -> Iterator[Fact]:
    own = column_refs(mart.ref, [technical.column])
    is_only_copy = technical.mode == "Target" or (keeps_versions and technical.configuration == START)
    yield Fact("configurations.dataType", own, (str(technical.column.type),), is_only_copy)
    yield Fact("configurations.default", own, (as_atom([technical.default]),))
    yield Fact("configurations.dimAttribute", own, (technical.mode,), technical.mode == "Target")
    hashed = column_refs(mart.ref, (output.column for output in technical.hashed))
    yield Fact("configurations.sqlSourceExpression", own, (*_formula(mart, technical.formula), *hashed))


def _basis(fact: Mart) -> Atoms:
    return fact.query, as_atom(fact.has_history), *(atom for hop in fact.hops for atom in _hop(hop))


def _hop(hop: Hop) -> Atoms:
    way = (hop.child.alias, *column_refs(hop.child.entity.ref, hop.columns)) if hop.child else ()
    return hop.entity.ref, as_atom(hop.is_loaded), *way


def _by(mart: Mart, role: Role) -> Atoms:
    zones = (f"in {part.day_zone}" for part in role.by if part.day_zone != "UTC")
    return (*(atom for part in role.by for atom in _formula(mart, part.formula)), *zones)


def _formula(mart: Mart, formula: Formula | None) -> Atoms:
    parts = formula.parts if formula else ()
    # A rename can put a source's new name in place of the old one, but not into what a user's SQL has made of that.
    has_source = formula and formula.text and any(term.name == "dwa_record_source" for term in formula.terms)
    atoms = (atom for part in parts for atom in ([part] if isinstance(part, str) else _term(mart, part)))
    return (*atoms, *[mart.record_source] * bool(has_source))


def _term(mart: Mart, term: Term) -> Atoms:
    for entity in (hop.entity for hop in mart.hops if hop.alias == term.alias):
        return term.alias, *column_refs(entity.ref, (column for column in entity.columns if column.name == term.name))
    return (term.name,)

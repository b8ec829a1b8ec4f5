"""Records erasures, and moves them to another warehouse. The handlers do the erasing."""

from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NaiveDatetime, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from dwa_core.erasure.paths import forget_paths
from dwa_core.erasure.recording import new_tokens, record, secret_for
from dwa_core.erasure.survey import survey
from dwa_core.errors import InvalidCallError, UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.generate.dialect import MOST_TOKENS, tokens_in
from dwa_core.ledger.erasure_records import ErasedKey, Erasure, ErasureSecret
from dwa_core.ledger.erasures import Erasures, key_hash, key_text, with_their_key
from dwa_core.ledger.ledger import Ledger, in_parts
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.erasing import ErasureReach, KeyList
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity
from dwa_core.project.spec.problems import suggestion
from dwa_core.project.spec.refs import PROJECT
from dwa_core.runtime.handlers import hint_erasures

MOST_KEYS = 10_000


@frozen
class TableRows:
    table: str
    rows: int


@frozen
class Erased:
    object: str
    is_dry_run: bool
    keys: int
    already_erased: int
    unknown: list[str]
    """The keys that no row has. A sensitive one is named by its place in the call."""
    tables: list[TableRows]
    files: list[str]
    """The landed files that have had any of the keys."""
    out_of_reach: list[str]


def entity_named(project: Project, name: str) -> Entity:
    """Return the object with this name or table."""
    if not (listed := Catalog(project).find("core", name)):
        raise UnknownNameError(f'There is no object "{name}". {suggestion(name, project.entities)}')
    return project.entities[listed.name]


def erase(
    services: Services,
    name: str,
    keys: Sequence[Sequence[str]],
    who: str,
    *,
    dry_run: bool = False,
    withdraw: bool = False,
) -> Erased:
    """Erase some keys of an object, each given by its parts. With `withdraw`, take unknown ones off the list again."""
    entity = entity_named(services.project, name)
    labels, own = _labels(services.project, entity, keys), KeyList(entity.name)
    with services.ledger() as ledger:
        if not (header := ledger.header()) or header.fingerprint != services.fingerprint:
            raise InvalidCallError("The project has changes that a dry run would have to deploy. Run `dwa deploy`.")
        if not with_their_key(ledger, services.project, [own]):
            raise InvalidCallError(f"The key of {entity.name} has changed. Run `dwa deploy --rebuild` first.")
        claim, erasures = ledger.claim(PROJECT, services.fingerprint), Erasures.read(ledger)
        if not withdraw:
            _refuse_doubtful_cascades(services.project, entity, erasures)
        listed = {key.key_hash: key.token for key in ledger.read(ErasedKey, object_name=entity.name, scope="key")}
        secrets = ledger.read(ErasureSecret, secret_id=erasures.secret_ids[own]) if own in erasures.secret_ids else []
        hashes = {text: hashed for text in labels for e in secrets if (hashed := key_hash(e.secret, text)) in listed}
        new, secret = [text for text in labels if text not in hashes], secret_for(ledger, erasures, own)
        tokens = {text: listed[hashed] for text, hashed in hashes.items()}
        tokens |= zip(new, _tokens(services.project, entity, len(new), set(listed.values())), strict=True)
        by_hash = {key_hash(secret.secret, text): token for text, token in tokens.items()}
        found = survey(
            services, ledger, entity.name, secret.secret, by_hash, _sensitive_parts(services.project, entity, keys)
        )
        unknown = [text for text in labels if tokens[text] not in found.known]
        if withdraw and (fixed := [labels[text] for text in labels if text not in hashes or text not in unknown]):
            raise InvalidCallError(
                f"{fixed[0]} cannot be withdrawn. That is only for a key that is erased, and that no row has had yet."
            )
        if withdraw and not dry_run:
            gone = in_parts(list(hashes.values()), 1_000)
            ledger.commit([ledger.delete(ErasedKey, object_name=entity.name, key_hash=list(e)) for e in gone], claim)
        elif new and not dry_run:
            record(ledger, claim, own, secret, {key_hash(secret.secret, text): tokens[text] for text in new}, who)
        for source, paths in () if dry_run or withdraw else found.gone_paths.items():
            forget_paths(services, ledger, services.project.sources[source].source, paths)
    if not dry_run:
        hint_erasures(services)
    tables = [TableRows(*pair) for pair in sorted(found.rows.items())]
    missing = [labels[text] for text in unknown]
    return Erased(
        entity.name, dry_run, len(labels), len(hashes), missing, tables, sorted(found.files), found.out_of_reach
    )


def _refuse_doubtful_cascades(project: Project, entity: Entity, erasures: Erasures) -> None:
    """Refuse to erase what may be other people's values, until the project says whose they are."""
    erased = {erasure.object_name for erasure in erasures.all if erasure.scope == "key"}
    if relations := ErasureReach(project, [KeyList(entity.name)]).in_doubt(erased):
        child, parent, role = relations[0].child, relations[0].parent, relations[0].role
        raise InvalidCallError(
            f"The rows of {child} that refer to these keys would lose their sensitive attributes, but they may be "
            f"other people. Set cascadeErasure on the relation {role or f'from {child} to {parent}'}: false to keep "
            "those values, or true to erase them. Nothing was erased."
        )


def _sensitive_parts(project: Project, entity: Entity, keys: Sequence[Sequence[str]]) -> set[str]:
    classes = Catalog(project).classes_of(entity)
    return {
        part for key in keys for part, column in zip(key, entity.key, strict=True) if classes[column.name].is_sensitive
    }


def _labels(project: Project, entity: Entity, keys: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return what each key may be called in a report, by its text."""
    if not 0 < len(keys) <= MOST_KEYS:
        raise InvalidCallError(f"That is {len(keys):,} keys. Give from 1 to {MOST_KEYS:,} at a time.")
    classes, labels = Catalog(project).classes_of(entity), dict[str, str]()
    is_sensitive = any(classes[column.name].is_sensitive for column in entity.key)
    for number, parts in enumerate(keys, 1):
        label = f"key {number}" if is_sensitive else ", ".join(parts)[:200]
        try:
            labels.setdefault(key_text(entity, parts), label)
        except (ValueError, ArithmeticError):
            wanted = ", then ".join(f"{column.name} ({column.type})" for column in entity.key)
            what = f"Key {number}" if is_sensitive else f'"{label}"'
            raise InvalidCallError(
                f"{what} is no key of {entity.name}, so nothing was erased. Give {wanted}."
            ) from None
    return labels


def _tokens(project: Project, entity: Entity, count: int, used: Collection[int]) -> list[int]:
    """Draw tokens that every column and field which is to take one can tell apart."""
    reach = ErasureReach(project, [KeyList(entity.name)])
    columns = [entity.key[place] for place in reach.holders[0].tokens]
    columns += [field.column for rule in reach.rules for field in rule.token_fields[:1]]
    narrowest = min(columns, key=lambda column: tokens_in(column.type), default=None)
    room = tokens_in(narrowest.type) if narrowest else MOST_TOKENS
    if narrowest and room <= 2 * (count + len(used)):
        raise InvalidCallError(
            f"{narrowest.name} is a sensitive part of the key of {entity.name}, and a {narrowest.type} has no room "
            "for the tokens that are to take its place. Make it a Varchar."
        )
    return new_tokens(count, room, used)


class _Exported(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True)
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    object: str
    erased_by: str
    erased_at: NaiveDatetime
    secret_id: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    secret: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    keys: list[tuple[Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")], Annotated[int, Field(gt=0, lt=MOST_TOKENS)]]]


def export_erasures(ledger: Ledger) -> list[dict[str, Any]]:
    """Return the erasures that people have asked for. Their secrets let a guessed key be tested."""
    secrets, keys = {secret.secret_id: secret.secret for secret in ledger.read(ErasureSecret)}, dict[str, list[Any]]()
    for key in sorted(ledger.read(ErasedKey, scope="key"), key=lambda key: key.key_hash):
        keys.setdefault(key.erasure_id, []).append([key.key_hash, key.token])
    return [
        {
            "id": erasure.erasure_id,
            "object": erasure.object_name,
            "erasedBy": erasure.erased_by,
            "erasedAt": erasure.erased_at.isoformat(),
            "secretId": erasure.secret_id,
            "secret": secrets[erasure.secret_id],
            "keys": keys[erasure.erasure_id],
        }
        for erasure in Erasures.read(ledger).all
        if erasure.erasure_id in keys
    ]


def import_erasures(services: Services, exported: Iterable[Any]) -> int:
    """Record those of some exported erasures that this warehouse lacks, and return how many they are."""
    try:
        erasures = TypeAdapter(list[_Exported]).validate_python(list(exported))
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise InvalidCallError(f"The erasures are damaged at {place}. Export them again.") from None
    project = services.project
    # The other environment may not have had a rename yet.
    renamed = {spec.renamed_from: name for name, spec in project.objects.items() if spec.renamed_from}
    renamed = {old: new for old, new in renamed.items() if old not in project.objects}
    names = {
        erasure.object: entity_named(project, renamed.get(erasure.object, erasure.object)).name for erasure in erasures
    }
    with services.ledger() as ledger:
        known = {erasure.erasure_id for erasure in ledger.read(Erasure)}
        new = {erasure.id: erasure for erasure in erasures if erasure.id not in known}
        for erasure in new.values():
            claim, secret = (
                ledger.claim(PROJECT, services.fingerprint),
                ErasureSecret(erasure.secret_id, erasure.secret),
            )
            keys = KeyList(names[erasure.object])
            record(
                ledger,
                claim,
                keys,
                secret,
                dict(erasure.keys),
                erasure.erased_by,
                erasure_id=erasure.id,
                at=erasure.erased_at,
            )
    hint_erasures(services)
    return len(new)


def are_finished(services: Services) -> bool:
    """Return whether every load and mart has followed every erasure."""
    with services.ledger() as ledger:
        return all(erasure.finished_at for erasure in Erasures.read(ledger).all)

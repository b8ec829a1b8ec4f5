"""Reads the erased keys as the ledger has them: keyed hashes, each with a token."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from hashlib import md5

from dwa_core.frozen import frozen
from dwa_core.generate.batch import Overlay
from dwa_core.generate.searches import KeyListSql, Searches
from dwa_core.ledger.erasure_records import ErasedKey, Erasure, ErasureSecret
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.load_facts import KEY_FACT, column_refs
from dwa_core.ledger.records import Definition
from dwa_core.ledger.shapes import Shape
from dwa_core.project.resolve.bindings import spelled
from dwa_core.project.resolve.erasing import ErasureReach, KeyList
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity, Group
from dwa_core.project.spec.types import DataType, Kind


@frozen
class Erasures:
    """This is all erasures that are recorded, the oldest first."""

    all: Sequence[Erasure]

    @classmethod
    def read(cls, ledger: Ledger) -> "Erasures":
        return cls(sorted(ledger.read(Erasure), key=lambda erasure: (erasure.number, erasure.erasure_id)))

    @property
    def secret_ids(self) -> dict[KeyList, list[str]]:
        """Return the secrets that each list's keys are hashed with. Only an import adds a second."""
        found: dict[KeyList, dict[str, None]] = {}
        for erasure in self.all:
            found.setdefault(KeyList(erasure.object_name, erasure.scope), {})[erasure.secret_id] = None
        return {keys: list(own) for keys, own in found.items()}

    def searches(self, ledger: Ledger, project: Project, without: Collection[str] = ()) -> Searches:
        """Return the searches for the erased keys. `without` names the groups whose SQL cannot be run."""
        sql, usable = ledger.dialect.macros("erased_keys"), with_their_key(ledger, project, self.secret_ids)
        lists = {
            keys: KeyListSql(sql.listed(keys), list(map(sql.secret, own)))
            for keys, own in self.secret_ids.items()
            if keys.object in usable
        }
        return Searches(ledger.dialect, ErasureReach(project, lists, without), lists)


def with_their_key(ledger: Ledger, project: Project, lists: Iterable[KeyList]) -> set[str]:
    """Return the objects that are deployed with the key that the project gives them. Another key is another person."""
    entities = {
        key_list.object: project.entities[key_list.object] for key_list in lists if key_list.object in project.entities
    }
    return {
        definition.name
        for definition in ledger.read(Definition, kind="object", name=list(entities))
        if definition.shape
        and Shape.model_validate_json(definition.shape).value_of(KEY_FACT)
        == column_refs(definition.ref, entities[definition.name].key)
    }


def overlays_of(ledger: Ledger, project: Project, group: Group) -> dict[str, Overlay]:
    """Return what a load of a group has to erase in its rows."""
    return Erasures.read(ledger).searches(ledger, project).overlays(group)


def erasure_of(ledger: Ledger, entity: Entity, parts: Sequence[str]) -> Erasure | None:
    """Return the erasure that listed one key of an object, if any did."""
    erasures = {erasure.erasure_id: erasure for erasure in ledger.read(Erasure, object_name=entity.name)}
    if not erasures or not all(part.strip() for part in parts):
        return None
    secrets = ledger.read(ErasureSecret, secret_id=sorted({erasure.secret_id for erasure in erasures.values()}))
    hashes = [key_hash(secret.secret, key_text(entity, parts)) for secret in secrets]
    listed = ledger.read(ErasedKey, object_name=entity.name, scope="key", key_hash=hashes)
    return erasures.get(listed[0].erasure_id) if listed else None


def key_text(entity: Entity, parts: Sequence[str]) -> str:
    """Spell a key as erased_keys.sql.j2 does. Raises ValueError or ArithmeticError if it is none of the entity's."""
    return "|".join(
        _part(part.strip(" \t\n\r\xa0"), column.type) for column, part in zip(entity.key, parts, strict=True)
    )


def key_hash(secret: str, text: str) -> str:
    """Return the hash of a key's text. MD5 is the one that every engine has, and it need only be hard to invert."""
    return md5(f"{secret}{text}".encode(), usedforsecurity=False).hexdigest()


def _part(text: str, data_type: DataType) -> str:
    if not text:
        raise ValueError(text)
    text = spelled(text.lower() if data_type.custom.lower() == "uuid" else text, data_type)
    if data_type.kind is Kind.DECIMAL:
        return str(int(number)) if (number := Decimal(text)) == int(number) else f"{number:.18f}"
    if data_type.has_day:
        return datetime.fromisoformat(text).isoformat(" ", "microseconds")
    return text.replace("\\", "\\\\").replace("|", "\\|")

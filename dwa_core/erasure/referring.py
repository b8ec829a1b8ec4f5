"""Lists the keys of the rows that refer to an erased key.

One group may say who bought a sale, and another give its address. The second knows only the sale's key, so that has to
be listed for the address to be erased.
"""

from dwa_core.erasure.deployed import DeployedTables
from dwa_core.erasure.recording import new_tokens, record, secret_for
from dwa_core.erasure.tables import changes_of
from dwa_core.ledger.erasure_records import ErasedKey, Swept
from dwa_core.ledger.erasures import Erasures, with_their_key
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.records import Epoch
from dwa_core.ledger.services import Services
from dwa_core.project.resolve.erasing import KeyList
from dwa_core.project.spec.refs import PROJECT


def list_referring_keys(services: Services, ledger: Ledger) -> None:
    """Record the referring keys that are new as an erasure of their own, which is swept like any other."""
    project, erasures, sql = services.project, Erasures.read(ledger), ledger.dialect.macros("erasure")
    searches = erasures.searches(ledger, project)
    holders = searches.reach.indirect()
    usable = with_their_key(ledger, project, (KeyList(each.entity.name) for each in holders)) if holders else set()
    holders = [each for each in holders if each.entity.name in usable]
    for entity in {each.entity.name: each.entity for each in holders}.values():
        claim, keys = ledger.claim(PROJECT, services.fingerprint), KeyList(entity.name, "referring")
        (epoch,), asked = (
            ledger.read(Epoch, kind="object", name=entity.name),
            [e for e in erasures.all if e.scope == "key"],
        )
        stamp = Swept("object", entity.name, len(asked), services.fingerprint, epoch.stamp)
        if ledger.read(Swept, kind="object", name=entity.name) == [stamp]:
            continue
        secret, deployed, hashes = secret_for(ledger, erasures, keys), DeployedTables(ledger), set[str]()
        text = ledger.dialect.macros("erased_keys").text_of(
            [(f"p.{ledger.dialect.quote(each.name)}", each.type) for each in entity.key]
        )
        for holder in (each for each in holders if each.entity.name == entity.name):
            for change in (each for each in changes_of(deployed, holder) if each.satellite):
                search, own = (
                    searches.in_columns(holder, change.key),
                    ledger.dialect.macros("erased_keys").secret(secret.secret_id),
                )
                query = sql.referring_keys(change.tables, entity.key, change.key, search, text, own)
                hashes |= {str(row["key_hash"]).replace("-", "") for row in ledger.session.query(query)}
        known = ledger.distinct(ErasedKey, ["key_hash"], object_name=entity.name, scope="referring")
        if new := sorted(hashes - {each for (each,) in known}):
            record(ledger, claim, keys, secret, dict(zip(new, new_tokens(len(new)), strict=True)), "DWA")
            erasures = Erasures.read(ledger)
        ledger.commit(ledger.replace([stamp]))

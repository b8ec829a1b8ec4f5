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
    usable = with_their_key(ledger, project, (KeyList(holder.entity.name) for holder in holders)) if holders else set()
    holders = [holder for holder in holders if holder.entity.name in usable]
    for entity in {holder.entity.name: holder.entity for holder in holders}.values():
        claim, keys = ledger.claim(PROJECT, services.fingerprint), KeyList(entity.name, "referring")
        (epoch,), asked = (
            ledger.read(Epoch, kind="object", name=entity.name),
            [erasure for erasure in erasures.all if erasure.scope == "key"],
        )
        stamp = Swept("object", entity.name, len(asked), services.fingerprint, epoch.stamp)
        if ledger.read(Swept, kind="object", name=entity.name) == [stamp]:
            continue
        secret, deployed, hashes = secret_for(ledger, erasures, keys), DeployedTables(ledger), set[str]()
        text = ledger.dialect.macros("erased_keys").text_of(
            [(f"p.{ledger.dialect.quote(column.name)}", column.type) for column in entity.key]
        )
        for holder in (holder for holder in holders if holder.entity.name == entity.name):
            for change in (change for change in changes_of(deployed, holder) if change.satellite):
                search, own = (
                    searches.in_columns(holder, change.key),
                    ledger.dialect.macros("erased_keys").secret(secret.secret_id),
                )
                query = sql.referring_keys(change.tables, entity.key, change.key, search, text, own)
                hashes |= {str(row["key_hash"]).replace("-", "") for row in ledger.session.query(query)}
        known = ledger.distinct(ErasedKey, ["key_hash"], object_name=entity.name, scope="referring")
        if new := sorted(hashes - {key_hash for (key_hash,) in known}):
            record(ledger, claim, keys, secret, dict(zip(new, new_tokens(len(new)), strict=True)), "DWA")
            erasures = Erasures.read(ledger)
        ledger.commit(ledger.replace([stamp]))

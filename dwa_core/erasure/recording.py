"""Records an erasure in the ledger. The sweep then finds it there, and does the work."""

from collections.abc import Collection, Mapping
from datetime import datetime
from secrets import randbelow, token_hex

from dwa_core.generate.dialect import MOST_TOKENS
from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.erasure_records import ErasedKey, Erasure, ErasureSecret
from dwa_core.ledger.erasures import Erasures
from dwa_core.ledger.ledger import Ledger
from dwa_core.project.resolve.erasing import KeyList
from dwa_core.project.spec.refs import PROJECT


def secret_for(ledger: Ledger, erasures: Erasures, keys: KeyList) -> ErasureSecret:
    """Return the secret to hash new keys with. One that is in use is best, as each costs every load a hash."""
    used = erasures.secret_ids.get(keys) or [erasure.secret_id for erasure in erasures.all]
    return ledger.read(ErasureSecret, secret_id=used[0])[0] if used else ErasureSecret(token_hex(8), token_hex(32))


def new_tokens(count: int, room: int = MOST_TOKENS, used: Collection[int] = ()) -> list[int]:
    """Return `count` different random numbers from 1 to below `room`, none of which is `used`."""
    found: dict[int, None] = {}
    while len(found) < count:
        if (token := 1 + randbelow(room - 1)) not in used:
            found[token] = None
    return list(found)


def record(
    ledger: Ledger,
    claim: Claim,
    keys: KeyList,
    secret: ErasureSecret,
    tokens: Mapping[str, int],
    who: str,
    *,
    erasure_id: str | None = None,
    at: datetime | None = None,
) -> None:
    """Record the erasure of the keys with these hashes, and stop every writer that has not seen it."""
    erasure_id, number = erasure_id or token_hex(8), claim.own.stamp + 1
    erasure = Erasure(erasure_id, number, keys.object, keys.scope, len(tokens), secret.secret_id, who, at or now())
    # Without transactions, it counts only once its own row is there, and by then everyone looks for that.
    ledger.commit(
        [
            *ledger.restamp([PROJECT] * (not ledger.dialect.can.has_transactions)),
            *ledger.replace([secret]),
            *ledger.insert([ErasedKey(keys.object, keys.scope, *pair, erasure_id) for pair in tokens.items()]),
            *ledger.insert([erasure]),
            ledger.macros.stop_writers(),
            *ledger.restamp([PROJECT] * ledger.dialect.can.has_transactions),
        ],
        claim,
    )

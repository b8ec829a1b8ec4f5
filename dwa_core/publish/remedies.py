"""Lists what a person can do about one content of a file: the decisions that would work, and the setting to change."""

import re
from collections.abc import Sequence
from datetime import datetime

from dwa_core.frozen import frozen
from dwa_core.ledger.contents import BEYOND_APPROVAL, Hold
from dwa_core.ledger.records import File, Verdict
from dwa_core.project.spec.source import Source
from dwa_core.publish.deliveries import dated

_OF_A_FIELD = re.compile(r"\b(alsoKnownAs|optional(?=:)|parseAs|ambiguousTime|round(?=:))\b")
_OF_A_SOURCE = re.compile(r"\b(format\.\w+|recordsAt|completeWhen|maxRejectedRows|maxDeletedShare)\b")


@frozen
class Mend:
    """This is the place in the project that decides whether such a file loads."""

    setting: str | None = None
    """A key of the source, such as `format.encoding`, or of its field."""
    field: str | None = None
    group: str | None = None
    """The group, if its own SQL or lookup is at fault."""


@frozen
class Remedies:
    source: str
    path: str
    content: int
    at: datetime
    """With these four, a decision takes this content and no other."""
    decisions: tuple[Verdict, ...]
    mend: Mend | None


def remedies_of(source: Source, file: File, holds: Sequence[tuple[str, Hold]], *, is_paused: bool) -> Remedies:
    """Return what can be done about a file. `holds` are those of its groups, each with the group's name."""
    decisions: list[Verdict] = []
    if file.status in ("held", "retracted"):
        decisions += ["approved"] if is_readable(source, file) else []
    elif not file.decision and any(hold.kind not in BEYOND_APPROVAL for _, hold in holds):
        decisions.append("approved")
    if file.status in ("held", "accepted") or holds:
        decisions.append("retracted")
    if file.sealed_at:
        decisions = ["retracted"] if file.status == "held" else []
    mend = None
    if file.status == "held" and not file.sealed_at:
        mend = Mend("path") if dated(source, file)[1] else mend_for(source, file.reason or "")
    elif holds:
        group, hold = holds[0]
        mend = Mend(group=group) if hold.kind in (*BEYOND_APPROVAL, "rows") else mend_for(source, hold.reason)
    return Remedies(
        source.name, file.path, file.content_id, file.delivery_time, () if is_paused else (*decisions,), mend
    )


def is_readable(source: Source, file: File) -> bool:
    """Return whether a file has rows and a date, without which no approval helps."""
    return not file.problem and not dated(source, file)[1]


def mend_for(source: Source, reason: str) -> Mend | None:
    """Return the field and the setting that a reason names, if it names any."""
    named = (field.key for field in source.fields if re.search(rf'fields? "?{re.escape(field.key)}[":]', reason))
    field, of_field, of_source = next(named, None), _OF_A_FIELD.search(reason), _OF_A_SOURCE.search(reason)
    if field and of_field:
        return Mend(of_field[0], field)
    # A bad value is mended in its field, and only then by a higher limit.
    if field and reason.startswith("row "):
        return Mend("dataType", field)
    return Mend(of_source[0]) if of_source else None

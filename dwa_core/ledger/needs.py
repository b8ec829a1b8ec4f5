"""Lists what a change of each key of a project needs."""

from collections.abc import Callable
from enum import IntEnum
from typing import Literal

from dwa_core.frozen import frozen
from dwa_core.project.spec.refs import Atoms
from dwa_core.project.spec.source import RowLimit
from dwa_core.project.spec.types import DataType


class Need(IntEnum):
    """A need is the work that a change takes, in rising order of cost. The last two wait for `dwa deploy --rebuild`."""

    METADATA = 0
    """Comments, tags and grants change, or nothing in the warehouse does."""
    RENAME = 1
    WIDEN = 2
    """Columns get a wider type in place."""
    REFILL = 3
    """What is derived from it is worked out again in place. A source reads again those files that are still there."""
    REBUILD = 4
    """Loaded values are rewritten or dropped."""
    REREAD = 5
    """Published rows are no longer what their files would give, so those must be read again."""


Files = Literal["all", "faulty", "lacking", "unreadable"]
"""Which files could be read otherwise: `faulty` ones had a bad value, `lacking` ones lacked the field, and both
include the `unreadable` ones."""


@frozen
class Rule:
    """A rule says what it needs to set a key that had its default, to change its value, and to take it out."""

    added: Need
    changed: Need
    removed: Need
    files: Files | None = None
    """The files that it concerns, if the key decides how files are read."""
    eased: Callable[[Atoms, Atoms], Need | None] = lambda old, new: None
    """Gives a lesser need for some old and new values. The new one is empty if the key is taken out."""
    when_added: Files | None = None
    """In place of `files`, where setting the key concerns fewer than changing it does."""
    concerns_related: bool = False
    """The loads of related objects rely on it, so a rebuild takes those along."""


def _widening(old: Atoms, new: Atoms) -> Need | None:
    return Need.WIDEN if new and DataType.parse(str(old[0])).widens_to(DataType.parse(str(new[0]))) else None


def _field_type(old: Atoms, new: Atoms) -> Need | None:
    """Ease a change of a field's type. One that is taken out stays in the stored rows, so that needs no file."""
    return _widening(old, new) if new else Need.REBUILD


def _more_rejections(old: Atoms, new: Atoms) -> Need | None:
    return Need.REFILL if RowLimit.parse(str(new[0])).covers(RowLimit.parse(str(old[0]))) else None


def _more_deletions(old: Atoms, new: Atoms) -> Need | None:
    return Need.REFILL if float(str(new[0])) >= float(str(old[0])) else None


def _former_name(old: Atoms, new: Atoms) -> Need | None:
    """Let `renamedFrom` go at no cost, once it is deployed."""
    return Need.METADATA if old == ("renamedFrom",) else None


def _always(need: Need, files: Files | None = None) -> Rule:
    return Rule(need, need, need, files)


METADATA, RENAME, REFILL, REBUILD = map(_always, (Need.METADATA, Need.RENAME, Need.REFILL, Need.REBUILD))
_REREAD = _always(Need.REREAD, "all")
_ADDITION = Rule(Need.REFILL, Need.REBUILD, Need.REBUILD)
_COLUMN = Rule(Need.REFILL, Need.REBUILD, Need.REBUILD, eased=_widening)
_KEY = Rule(Need.REBUILD, Need.REBUILD, Need.REBUILD, concerns_related=True)
_RELATION = Rule(Need.REFILL, Need.REBUILD, Need.REBUILD, concerns_related=True)
_LENIENCE = Rule(Need.REFILL, Need.REREAD, Need.REREAD, "faulty")
"""The rule for a key that lets values load which were rejected without it."""
_SIDE_EFFECT = Rule(Need.METADATA, Need.REFILL, Need.METADATA)
"""The rule for what another change does to a group's rows, which are then worked out again."""


def _keys(prefix: str, names: str, rule: Rule) -> dict[str, Rule]:
    return {f"{prefix}.{name}".lstrip("."): rule for name in names.split()}


def _follow_up(prefix: str, own: str) -> dict[str, Rule]:
    return (
        _keys(prefix, "name renamedFrom", RENAME)
        | _keys(prefix, "description", METADATA)
        | _keys(prefix, f"dependencies waitFor sortOrder timeout schedule timeZone {own}", REFILL)
    )


RULES: dict[str, Rule] = {
    # dwa.yaml. Another `target` is another warehouse, so all of its keys count as one.
    **_keys("", "published target alerts.webhook alerts.events alerts.format", METADATA),
    **_keys("naming", "tableNameCasing columnNameCasing columnPrefix", RENAME),
    **_keys("", "surrogateKeys constraints", _KEY),
    "tables": REFILL,
    **dict.fromkeys(("retain", "sources.retain", "models.retain"), METADATA),
    "configurations.description": METADATA,
    "configurations.columnName": RENAME,
    "configurations.dataType": Rule(Need.REFILL, Need.REFILL, Need.REFILL, eased=_widening),
    **_keys("configurations", "name default sqlSourceExpression dimAttribute factAttribute", REFILL),
    **_keys("overrides", "connection batches projects", REFILL),
    # sources/
    **_keys("sources", "name renamedFrom levels.path levels.levelAlias", RENAME),
    **_keys("sources", "system description batchWindow expectEvery", METADATA),
    **_keys("sources", "table schedule path fullPath completeWhen", REFILL),
    **_keys("sources.extract", "table query cursor folder", REFILL),
    **_keys("sources.extract", "url overlap timeout", METADATA),
    **_keys("sources", "timeZone recordsAt", _REREAD),
    "sources.ambiguousTime": _LENIENCE,
    **_keys("sources.format", "compression lineEnd escape skipLastRows", _REREAD),
    **_keys("sources.format", "type delimiter quote header skipRows encoding nullValues sheet", _REREAD),
    # Until it is set, a number loads only where its mark is proved.
    "sources.format.decimal": Rule(Need.REFILL, Need.REREAD, Need.REREAD, "all", when_added="faulty"),
    "sources.maxRejectedRows": Rule(Need.REFILL, Need.REBUILD, Need.REBUILD, eased=_more_rejections),
    "sources.maxDeletedShare": Rule(Need.REFILL, Need.REBUILD, Need.REBUILD, eased=_more_deletions),
    **_keys("sources.fields", "fieldKey renamedFrom fieldAlias", RENAME),
    **_keys("sources.fields", "description classification.category classification.sensitive", METADATA),
    **_keys("sources.fields", "path parseAs width", _REREAD),
    "sources.fields.round": _LENIENCE,
    # It may take the place of its source's, and so change values that are loaded.
    "sources.fields.ambiguousTime": _REREAD,
    "sources.fields.dataType": Rule(Need.REFILL, Need.REREAD, Need.REREAD, "all", _field_type),
    "sources.fields.alsoKnownAs": Rule(Need.REFILL, Need.METADATA, Need.REREAD, "lacking", _former_name),
    **_keys("sources.fields", "optional since", _always(Need.REFILL, "unreadable")),
    "sources.fields.onInvalid": _LENIENCE,
    # models/
    **_keys("models", "name renamedFrom attributes.name attributes.renamedFrom", RENAME),
    **_keys("models", "description subjectArea objectType attributes.description relations.description", METADATA),
    **_keys("models", "loadingPattern spanAttribute spanDays", REBUILD),
    "models.attributes.dataType": _COLUMN,
    "models.attributes.businessKey": _KEY,
    **_keys("models.relations", "cascadeErasure", METADATA),
    **_keys("models.relations", "to name relationRole", _RELATION),
    # mappings/
    "mappings.name": _SIDE_EFFECT,
    "mappings.renamedFrom": RENAME,
    "mappings.description": METADATA,
    **_keys("mappings", "source where priority deleteWhen effectiveFrom", REBUILD),
    **_keys("mappings", "effectiveTo effectiveThrough replaceBy sequenceBy truncateWhen", REBUILD),
    **_keys("mappings", "holdsKeys since until", REBUILD),
    **_keys("mappings", "loadingPattern spanAttribute spanDays", _ADDITION),
    **_keys("mappings", "autoMap onDuplicate", _ADDITION),
    **_keys("mappings.mappings", "to via", _RELATION),
    "mappings.mappings.from": _SIDE_EFFECT,
    **_keys("mappings.mappings", "value optionalCalculation useFieldNameAsValue sortOrder", _ADDITION),
    **_keys("mappings.mappings", "filter unchangedWhen", REBUILD),
    "mappings.lookups.name": METADATA,
    **_keys("mappings.lookups", "join whenMissing", REBUILD),
    **_keys("mappings.lookups", "source on loadingPattern", _ADDITION),
    # marts/
    **_follow_up("marts", "from sql inferMembers every start end project batch overrides"),
    **_keys("marts", "kind key", REBUILD),
    "marts.notSensitive": METADATA,
    **_keys("marts.columns", "name renamedFrom", RENAME),
    "marts.columns.description": METADATA,
    "marts.columns.dataType": _COLUMN,
    **_keys("marts.columns", "from calculation changeType", REFILL),
    **_keys("marts.dimensions", "dimension name by asOf", REFILL),
    # tasks/ and checks/
    **_follow_up("tasks", "type before runner runCommand runFile headers retries retryDelay"),
    **_follow_up("checks", "type layer table column where sql columns values min max pattern deliveries"),
    **_keys("checks", "warnAbove failAbove against.layer against.table against.column against.where", REFILL),
}

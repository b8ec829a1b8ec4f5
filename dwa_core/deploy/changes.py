"""Decides which changes apply by themselves, which are rebuilt, and which have to wait."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dwa_core.deploy.comparison import Comparison
from dwa_core.frozen import frozen
from dwa_core.ledger.clock import now
from dwa_core.ledger.needs import RULES, Need
from dwa_core.ledger.owed import looked_up, owed_to
from dwa_core.ledger.records import Applied, File, PauseKind
from dwa_core.ledger.shapes import Shape
from dwa_core.project.spec.refs import Ref
from dwa_core.project.spec.source import Source
from dwa_core.publish.deliveries import settle


@frozen
class Consent:
    """Holds a person's permission to rebuild these objects and marts or, with none named, all that waits for it."""

    objects: Collection[str] = ()
    discarded: Collection[str] = ()
    """These sources, objects and marts may lose their only copy of something."""
    who: str = ""

    @property
    def chosen(self) -> set[Ref]:
        return {ref for name in self.objects for ref in (Ref("object", name), Ref("mart", name))}

    def covers(self, refs: Collection[Ref]) -> bool:
        return not self.objects or not self.chosen.isdisjoint(refs)


class Pause(NamedTuple):
    kind: PauseKind
    reason: str


@dataclass
class Changes:
    """Holds the decision on each definition: whether it is applied, rebuilt or paused."""

    comparison: Comparison
    causes: dict[Ref, str] = field(default_factory=dict)
    """This says why, for each definition that needs a rebuild for a reason of its own."""
    rebuilt: set[Ref] = field(default_factory=set)
    consented: dict[Ref, Pause] = field(default_factory=dict)
    """These are rebuilt only because there is consent. Each has the pause that it would have otherwise."""
    waiting: set[Ref] = field(default_factory=set)
    """These stay as they are deployed."""
    paused: dict[Ref, Pause] = field(default_factory=dict)
    """These wait, or are deployed but cannot run."""

    @property
    def applied(self) -> dict[Ref, Shape]:
        """Return the wanted shapes that do not wait."""
        return {ref: shape for ref, shape in self.comparison.wanted.items() if ref not in self.waiting}

    def of_sources_first(self) -> "Changes":
        """Return the first half of a rebuild, which readers do not see. Files are read again after it."""
        later = {ref: pause for ref, pause in self.consented.items() if ref.kind != "source"}
        sources = {ref: pause for ref, pause in self.consented.items() if ref not in later}
        first = Changes(
            self.comparison,
            self.causes,
            self.rebuilt - later.keys(),
            sources,
            self.waiting | later.keys(),
            self.paused | later,
        )
        first.pause_marts()
        return first

    def wait(self, refs: Collection[Ref], pause: Pause) -> None:
        self.waiting |= set(refs)
        self.rebuilt -= set(refs)
        self.paused |= {ref: self.paused.get(ref, pause) for ref in refs}

    def pause_marts(self) -> None:
        """Make each mart wait with whatever it stands on.

        It comes after its dimensions, which may search it in turn.
        """
        for ref, shape in self.comparison.wanted.items():
            for need in (other for other in shape.needs if other in self.paused and ref.kind == "mart"):
                self.wait([ref], self.paused[need])


def decide_changes(
    comparison: Comparison,
    consent: Consent | None,
    blocked: Mapping[Ref, str] | None = None,
    more_causes: Mapping[Ref, str] | None = None,
    at_risk: Collection[Ref] = (),
) -> Changes:
    """Decide what becomes of each change.

    `blocked` are the definitions that something outside the project keeps from changing, with the reasons. Those
    `at_risk` have something to lose although nothing of theirs is loaded, so they too are rebuilt only with consent.
    """
    changes, refused = Changes(comparison), comparison.probes.refused
    changes.causes = dict(_causes(comparison, consent)) | dict(more_causes or {})
    # What holds nothing yet is deployed even if it cannot run, as the loads of other objects may need its tables.
    stuck = {
        ref: why
        for ref, why in refused.items()
        if ref.kind == "mart" or (comparison.differences.get(ref) and not _is_empty(comparison, ref))
    }
    stuck |= blocked or {}
    changes.paused = {ref: Pause("engine", why) for ref, why in (refused | stuck).items()}
    changes.rebuilt = {ref for ref in changes.causes.keys() - {*stuck, *at_risk} if _is_empty(comparison, ref)}
    for refs in _concerned((changes.causes.keys() | stuck.keys()) - changes.rebuilt, comparison):
        if errors := sorted(refs & stuck.keys()):
            changes.wait(refs, changes.paused[errors[0]])
            continue
        first = min(refs & changes.causes.keys())
        pause = Pause(
            "change",
            f"in {first}, {changes.causes[first]}, which changes what is loaded. "
            "Undo that, or run `dwa deploy --rebuild`.",
        )
        if consent and consent.covers(refs):
            changes.rebuilt |= refs
            changes.consented |= dict.fromkeys(refs, pause)
        elif _has_rows(comparison, refs):
            changes.wait(refs, pause)
        else:
            changes.rebuilt |= refs
    changes.pause_marts()
    return changes


def _causes(comparison: Comparison, consent: Consent | None) -> Iterator[tuple[Ref, str]]:
    """Give the reasons for a rebuild. Of several for one definition, the last counts."""
    if consent:
        yield from ((ref, "it is asked for") for ref in consent.chosen & comparison.deployed.keys())
        yield from ((ref, "an addition is to be filled in") for ref in _being_filled(comparison, consent))
    for ref in comparison.deployed:
        if ref not in comparison.wanted:
            # A removed source keeps its rows: they may be the only copy, and nothing else reads them.
            yield from [] if ref.kind == "source" else [(ref, "it was removed")]
            continue
        if comparison.definitions[ref].stamp is None and (
            ref not in comparison.probes.refused or comparison.differences[ref]
        ):
            yield ref, "a rebuild was begun and not finished"
        if ref.kind == "group" and _may_choose_other_rows(comparison, ref):
            yield ref, "a new sortOrder may choose other rows among the files of a delivery"
        if costly := [difference for difference in comparison.differences[ref] if difference.need >= Need.REBUILD]:
            yield ref, str(max(costly, key=lambda difference: (difference.need, difference.fact.is_type)))
        elif (
            ref.kind == "source"
            and comparison.differences[ref]
            and (cause := _redates(comparison.project.sources[ref.name].source, comparison.files[ref]))
        ):
            yield ref, cause


def _being_filled(comparison: Comparison, consent: Consent) -> list[Ref]:
    """List the groups that have yet to fill an addition in. In place, they would pause if that took a row away."""
    groups = [
        group
        for group in comparison.project.groups.values()
        if group.targets and group.ref in comparison.definitions and consent.covers(comparison.wanted[group.ref].needs)
    ]
    if not comparison.ledger or comparison.renames.names:
        return []
    owed = owed_to(comparison.ledger, groups, looked_up(comparison.ledger, groups))
    return [
        group.ref
        for group in groups
        if any(own.refilled(comparison.definitions[group.ref].stamp) for own in owed[group.name])
    ]


def _may_choose_other_rows(comparison: Comparison, group: Ref) -> bool:
    """Return whether a new sort order could change which row of a delivery has won.

    Within a file it only settles conflicts. Between a delivery's files, the later path has won.
    """
    before = comparison.deployed[group]
    added = (
        difference.fact
        for difference in comparison.differences[group]
        if not difference.old and difference.fact.key == "mappings.mappings.sortOrder"
    )
    if not comparison.ledger or all(before.value_of("mappings.mappings.to", fact.about[:2]) is None for fact in added):
        return False
    loaded = comparison.ledger.read(Applied, mapping_group=comparison.renames.former(group).name, status="loaded")
    return any(len(applied.loaded) > 1 for applied in loaded)


def _redates(source: Source, files: list[File]) -> str | None:
    """Say why, if a source's new patterns would move an accepted file to another delivery, or hold it."""
    accepted = {file.file_id: file for file in files if file.status == "accepted"}
    for file in settle(source, files, now())[0]:
        if before := accepted.get(file.file_id):
            if file.slot != before.slot:
                return f"the patterns now make {file.path} another delivery"
            if file.status == "held":
                return f"{file.path} would now be held"
    return None


def _is_empty(comparison: Comparison, ref: Ref) -> bool:
    """Return whether a definition has nothing to lose, so that it can be made anew by itself."""
    if ref.kind == "source":
        return not any(
            file.status == "accepted" for file in comparison.files.get(ref) or comparison.files_of([ref])[ref]
        )
    if ref.kind == "group":
        return not _has_loaded(comparison, ref)
    return ref not in comparison.deployed or not comparison.deployed[ref].tables


def _has_loaded(comparison: Comparison, ref: Ref) -> bool:
    """Return whether this is a group that has loaded something. Sealed deliveries leave no record of that."""
    sealed = {epoch.ref.renamed(comparison.renames.names) for epoch in comparison.epochs if epoch.horizon}
    is_deployed_group = ref.kind == "group" and ref in comparison.deployed
    return ref in comparison.loaded_groups or (is_deployed_group and comparison.deployed[ref].needs[0] in sealed)


def _concerned(broken: set[Ref], comparison: Comparison) -> list[set[Ref]]:
    """Return the sets of definitions that wait, and are rebuilt, together.

    An object's groups share its core table. Related objects share only keys, so they join in if those change.
    """
    close: dict[Ref, set[Ref]] = {}
    related: dict[Ref, set[Ref]] = {}
    for own, shape in [*comparison.deployed.items(), *comparison.wanted.items()] if broken else []:
        for other in shape.needs if own.kind != "mart" else ():
            for links in (related, close) if own.kind == "group" else (related,):
                links.setdefault(other, set()).add(own)
                links.setdefault(own, set()).update([] if other.kind == "source" else [other])
    found: list[set[Ref]] = []
    for ref in sorted(broken):
        refs = _reached(ref, close)
        if any(_concerns_related(comparison, other) for other in refs):
            refs = _reached(ref, related)
        found = [together for together in found if not together & refs] + [
            refs.union(*(together for together in found if together & refs))
        ]
    return found


def _concerns_related(comparison: Comparison, ref: Ref) -> bool:
    """Return whether a definition's change touches what the loads of related objects rely on."""
    if ref.kind not in ("object", "group"):
        return False
    if ref not in comparison.differences:
        return True
    keys = {
        other for fact in comparison.deployed[ref].facts if RULES[fact.key].concerns_related for other in fact.value
    }
    return any(
        RULES[difference.fact.key].concerns_related or (difference.fact.is_type and difference.fact.column in keys)
        for difference in comparison.differences[ref]
    )


def _reached(ref: Ref, links: dict[Ref, set[Ref]]) -> set[Ref]:
    found, frontier = {ref}, [ref]
    while frontier:
        fresh = links.get(frontier.pop(), set()) - found
        found |= fresh
        frontier += fresh
    return found


def _has_rows(comparison: Comparison, refs: set[Ref]) -> bool:
    """Return whether anything is loaded into these. Hubs and inferred rows are worked out again from other objects."""
    deployed = refs & comparison.deployed.keys()
    if any(ref.kind == "source" or _has_loaded(comparison, ref) for ref in deployed):
        return True
    tables = (table for ref in deployed for table in comparison.as_stored(ref))
    return comparison.existing.has_rows(table for table in tables if table.role[0] in ("core", "satellite", "mart"))

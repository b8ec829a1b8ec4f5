"""Works out what would change if some of a source's deliveries were replaced, without changing anything."""

from collections.abc import Iterator

from dwa_core.frozen import frozen
from dwa_core.generate.differences import DifferenceSql
from dwa_core.ledger.ledger import Ledger
from dwa_core.ledger.owed import Owed, Stamps, looked_up, owed_to
from dwa_core.ledger.records import Applied, Delivery, Slot
from dwa_core.ledger.services import Services
from dwa_core.load.passes import Pass
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Group
from dwa_core.project.spec.source import Source


@frozen
class Difference:
    """This counts what would change in one object's history, and in the keys that are live now."""

    group: str
    """The groups through which it would, separated by commas."""
    object: str
    keys_added: int
    keys_changed: int
    keys_removed: int
    versions_added: int
    versions_removed: int


def differences(
    services: Services, ledger: Ledger, source: Source, slots: set[Slot], deliveries: list[Delivery]
) -> Iterator[Difference]:
    """Count what would change if `deliveries` took the place of the source's in these slots.

    A paused group changes nothing for now, and is left out.
    """
    project, new = services.project, [delivery for delivery in deliveries if delivery.status == "accepted"]
    own = [group for group in project.groups_of(source.name) if group.targets]
    paused = ledger.paused()
    groups = [group for group in readers_of(project, source) if group.ref not in paused]
    accepted = looked_up(ledger, groups)
    if source.name in accepted:
        accepted[source.name] = [*(delivery for delivery in accepted[source.name] if delivery.slot not in slots), *new]
    staged: dict[str, tuple[DifferenceSql, dict[str, None]]] = {}
    for group in groups:
        claim = ledger.claim(
            group.ref, services.fingerprint, [target.entity.ref for target in group.targets], [group.source.ref]
        )
        owed = owed_to(ledger, [group], accepted)[group.name]
        if group in own:
            owed = [*(pending for pending in owed if pending.slot not in slots), *_owed_in(ledger, group, slots, new)]
        stamps = Stamps.of(claim, group, accepted)
        if owed or stamps.owes_sealed_rows:
            for step in Pass(services, group, ledger, owed, stamps).staged.sql.steps:
                entity = step.target.entity
                sql, names = staged.setdefault(entity.name, (DifferenceSql(services.dialect, project, entity), {}))
                ledger.session.run(sql.keep(step))
                names[group.name] = None
    for name, (sql, names) in staged.items():
        yield Difference(", ".join(names), name, **ledger.session.query(*sql.count())[0])


def readers_of(project: Project, source: Source) -> list[Group]:
    """List the groups that load a source or look it up."""
    own = [group for group in project.groups_of(source.name) if group.targets]
    return list({group.name: group for group in (*own, *project.looking_up(source.name))}.values())


def _owed_in(ledger: Ledger, group: Group, slots: set[Slot], deliveries: list[Delivery]) -> list[Owed]:
    """List the deliveries in these slots that would be owed after the change."""
    times, accepted = [time for time, _ in slots], {delivery.slot: delivery for delivery in deliveries}
    applied = {record.slot: record for record in ledger.read(Applied, mapping_group=group.name, delivery_time=times)}
    return [Owed(*slot, accepted.get(slot), applied.get(slot)) for slot in slots if slot in accepted or slot in applied]

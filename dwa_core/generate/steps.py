"""Describes one target's part in a load."""

from dataclasses import replace

from dwa_core.frozen import frozen
from dwa_core.generate.batch import Batch
from dwa_core.project.resolve.published import Level, Steps, deepest, is_within
from dwa_core.project.resolve.resolved import Group, Satellite, Target
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.technical_columns import INFERRED, VERSION


@frozen
class Step:
    """A step is one target's part in a load. Its properties tell the templates which work can be left out."""

    number: int
    group: Group
    target: Target
    batch: Batch
    satellite: Satellite
    owners: tuple["Step", ...] = ()
    """The steps of the objects whose lists it is in, the outermost first."""

    @property
    def level(self) -> Level:
        return self.group.published.levels[self.target.level]

    @property
    def first_list(self) -> Steps:
        """Return the list directly below the step's owner, on the way to its own."""
        return self.group.published.down_to(self.target.level)[len(self.owners[-1].level.positions) + 1].steps

    @property
    def is_deletable(self) -> bool:
        """Return whether `deleteWhen` deletes its rows. A deleted record's lists go only if the record owns them."""
        level = deepest(self.group.delete_when.fields) if self.group.delete_when else ()
        return self.target.is_own and not any(
            is_within(target.level, level) and target.level != self.target.level
            for target in self.group.staged
            if is_within(self.target.level, target.level)
        )

    @property
    def current_columns(self) -> list[Column]:
        """Return all columns of the table that has its current versions."""
        entity = self.target.entity
        if not self.satellite.is_core:
            return [*self.target.columns, *VERSION]
        return [*entity.columns, *[INFERRED] * (not entity.is_pair), *VERSION]

    @property
    def is_clean(self) -> bool:
        """Return whether every staged row has turned out to speak for a key of its own."""
        return self.number in self.batch.clean

    @property
    def is_all_new(self) -> bool:
        """Return whether each row is the first version of its key."""
        return self.is_clean and self.batch.is_first and self.is_one_instant and not self.owners

    @property
    def is_copied(self) -> bool:
        """Return whether its rows go from Published straight into its current table."""
        return self.is_all_new and self.batch.streams_rows

    @property
    def is_clean_snapshot(self) -> bool:
        return self.is_clean and self.is_one_instant and self.has_snapshots and not self.owners

    @property
    def can_omit(self) -> bool:
        """Return whether a key can end by being left out. One that a timeline leaves out never existed."""
        return (self.has_scopes and not self.group.effective_from) or bool(self.owners)

    @property
    def is_clipped(self) -> bool:
        """Return whether the group's `since` or `until` may cut what the batch changes."""
        return bool(self.group.until) or self.group.is_bounded_from(self.batch.since)

    @property
    def unclipped(self) -> str:
        """Return the work table of what the deliveries change, before that is cut."""
        return self.work("unclipped") if self.is_clipped else self.replayed

    @property
    def is_joined(self) -> bool:
        """Return whether sealed history stands in place of the replay's. A transaction's only row is never dropped."""
        is_whole = self.target.pattern == "transaction" and self.target.label not in self.batch.carried
        return self.batch.horizon is not None and not is_whole

    @property
    def replayed(self) -> str:
        """Return the work table of what the deliveries change, before that is joined to sealed history."""
        return self.work("replayed" if self.is_joined else "changes")

    @property
    def written(self) -> "Step":
        """Return this step as it changes its satellite, which is only from the horizon on."""
        horizon = self.batch.horizon
        return replace(self, batch=replace(self.batch, since=horizon)) if horizon and self.is_joined else self

    def work(self, name: str) -> str:
        own = "new" if name == "changes" and self.is_copied else name
        return self.batch.work(own, f"_{self.number}")

    @property
    def has_scopes(self) -> bool:
        """Return whether a delivery in the batch can delete a key by leaving it out."""
        if self.batch.deliveries is None:
            return self.target.covers(self.group.source.snapshot_pattern is not None)
        return any(
            self.target.covers(delivery.is_full) and not delivery.is_partial for delivery in self.batch.deliveries
        )

    @property
    def has_snapshots(self) -> bool:
        return any(
            self.target.is_complete(delivery.is_full) and not delivery.is_partial
            for delivery in self.batch.deliveries or ()
        )

    @property
    def is_one_instant(self) -> bool:
        """Return whether no key can have more than one event, so that there is nothing to put in order."""
        return self.batch.deliveries is not None and len(self.batch.deliveries) <= 1 and not self._has_own_times

    @property
    def may_tie(self) -> bool:
        """Return whether a key can have two events at one instant, of which one has to be chosen."""
        times = [delivery.time for delivery in self.batch.deliveries or ()]
        is_unknown = self.batch.deliveries is None or self.batch.is_repair
        return is_unknown or self._has_own_times or len(set(times)) < len(times)

    @property
    def _has_own_times(self) -> bool:
        """Return whether an event can happen at another time than its delivery's."""
        return bool(self.group.effective_from or self.group.needs_all_events or self.is_clipped or self.batch.horizon)

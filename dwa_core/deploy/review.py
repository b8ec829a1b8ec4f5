"""Works out all that a deploy would do, and changes nothing. Both `dwa plan` and the deploy itself start here."""

from collections.abc import Mapping
from functools import cached_property

from dwa_core.deploy.changes import Changes, Consent, decide_changes
from dwa_core.deploy.comparison import Comparison
from dwa_core.deploy.contents import SourceContents
from dwa_core.deploy.dependents import Dependents
from dwa_core.deploy.erased_keys import lost_erasures
from dwa_core.deploy.only_copy import Loss, lost_rows
from dwa_core.deploy.sources import SourceChanges
from dwa_core.deploy.table_plan import TablePlan
from dwa_core.errors import RefusedError
from dwa_core.project.spec.refs import Ref


class Review:
    def __init__(self, comparison: Comparison, consent: Consent | None) -> None:
        self.comparison, self._consent, self.contents = comparison, consent, SourceContents(comparison)
        named = (
            ref
            for ref in comparison.deployed.keys() & comparison.wanted.keys()
            if consent and ref.kind == "source" and ref.name in consent.discarded
        )
        self._given_up = {
            ref: "rows of it are missing from Published" for ref in named if self.contents.incomplete(ref)
        }
        self._at_risk: set[Ref] = set()
        self.intended = self._decided(None)
        """These are the changes if nothing outside the project stood in their way."""
        if unasked := {ref for ref in self.intended.rebuilt - self.intended.consented.keys() if ref.kind == "source"}:
            self._at_risk = unasked & {loss.subject for loss in SourceChanges(self.intended, self.contents).losses()}
            self.intended = self._decided(None) if self._at_risk else self.intended

    def _decided(self, blocked: Mapping[Ref, str] | None) -> Changes:
        return decide_changes(self.comparison, self._consent, blocked, self._given_up, self._at_risk)

    @cached_property
    def dependents(self) -> Dependents:
        return Dependents(self.intended, TablePlan(self.intended))

    def possible(self) -> Changes:
        """Return the changes that can be made, or raise if one would lose what the consent does not name."""
        blocked = self.dependents.blocking() if self.comparison.dialect.can.binds_views else {}
        if refused := [why for ref, why in blocked.items() if ref in self.intended.consented]:
            raise RefusedError(f"The rebuild cannot be made: {refused[0]} Nothing was changed.")
        changes = self._decided(blocked) if blocked else self.intended
        SourceChanges(changes, self.contents).require_possible()
        discarded = self._consent.discarded if self._consent else ()
        if losses := [loss for loss in self.losses(changes) if loss.subject.name not in discarded]:
            raise RefusedError(
                "\n".join([*(f"{str(loss)[0].upper()}{str(loss)[1:]}" for loss in losses), "Nothing was changed."])
            )
        return changes

    def losses(self, changes: Changes) -> list[Loss]:
        if not changes.rebuilt:
            return []
        return [
            *SourceChanges(changes, self.contents).losses(),
            *lost_rows(changes, TablePlan(changes)),
            *lost_erasures(changes),
        ]

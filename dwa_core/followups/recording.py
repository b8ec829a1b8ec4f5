"""Records one run of a follow-up."""

from collections.abc import Mapping
from secrets import token_hex

from dwa_core.ledger.clock import now
from dwa_core.ledger.commit import Claim
from dwa_core.ledger.contents import packed
from dwa_core.ledger.ledger import LedgerSql
from dwa_core.ledger.records import CheckResult, Progress, TaskRun
from dwa_core.ledger.services import Services
from dwa_core.ledger.standings import Standings
from dwa_core.project.resolve.graph import Node


class FollowUpRun:
    """This is one run of a mart, task or check, with the claim that lets it be recorded only once."""

    def __init__(self, services: Services, node: Node, claim: Claim, standings: Standings) -> None:
        self.services, self.node, self.claim, self.standings = services, node, claim, standings
        self.before, self.inputs = standings.progress[node.name], standings.inputs(node)
        self.run_id, self.started_at = self.before.next_run_id, now()

    @property
    def seconds(self) -> float:
        return round((now() - self.started_at).total_seconds(), 3)

    def task_run(self, output: str, error: str | None = None, attempts: int = 1) -> TaskRun:
        return TaskRun(
            run_id=self.run_id,
            name=self.node.name,
            started_at=self.started_at,
            seconds=self.seconds,
            status="failed" if error else "succeeded",
            attempts=attempts,
            output=output,
            error=error,
            correlation_id=self.services.correlation_id,
        )

    def recording(self, result: TaskRun | CheckResult, more: Mapping[str, object] | None = None) -> list[str]:
        """Return the statements that record the run. A check completes whatever it finds, so it blocks nothing."""
        ledger = LedgerSql(self.services.dialect)
        is_complete = isinstance(result, CheckResult) or result.status == "succeeded"
        values: dict[str, object] = {
            "next_run_id": token_hex(16),
            "stamp": self.run_id if is_complete else self.before.stamp,
            "definition": self.claim.definition,
            "requests": self.claim.own.requests,
            "inputs": packed(self.inputs),
            "due_at": self.node.spec.next_run(now()),
        }
        values |= {**outcome_of(result), **(more or {})}
        # Both can be sent again, even after a later run.
        progress = ledger.update(Progress, values, name=self.node.name, next_run_id=self.run_id)
        return [*ledger.insert_once(result, ["name", "run_id"]), progress]

    def record(self, result: TaskRun | CheckResult, more: Mapping[str, object] | None = None) -> None:
        with self.services.ledger() as ledger:
            ledger.commit(self.recording(result, more), self.claim, is_idempotent=True)


def outcome_of(result: TaskRun | CheckResult) -> dict[str, object]:
    """Return the columns of a follow-up's progress that tell how its last run went."""
    reason = result.detail if isinstance(result, CheckResult) else result.error
    return {"ran_at": result.started_at, "outcome": result.status, "reason": reason}

"""Runs a task: SQL, a shell command or a webhook."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile

from dwa_core.errors import DwaError, TransientError
from dwa_core.followups.recording import FollowUpRun
from dwa_core.followups.webhooks import post_json
from dwa_core.generate.statements import Statement
from dwa_core.hosting.azure_names import is_hosted_in_azure
from dwa_core.ledger.masking import safe_error
from dwa_core.ledger.records import TaskRun
from dwa_core.project.resolve.expressions import ExpressionError
from dwa_core.project.resolve.statements import task_statements
from dwa_core.project.spec.followup import Task
from dwa_core.project.spec.variables import expanded, hidden
from dwa_core.warehouse.interfaces import TimedOutError

ALLOW_SHELL = "DWA_ALLOW_SHELL"
KEPT_OUTPUT = 10_000


def run_task(run: FollowUpRun, failure: str | None) -> TaskRun:
    """Run a task with its retries, and record how that went. With `failure`, only record that."""
    task = run.node.spec
    assert isinstance(task, Task)
    runner = _TaskRunner(run, task)
    while not failure:
        try:
            return runner.attempt()
        except TransientError:
            raise  # The fence or the warehouse, and no fault of the task's.
        except DwaError as error:
            runner.note_failure()
            if runner.attempts > task.retries:
                failure = safe_error(run.services.project, error)
            else:
                time.sleep(task.retry_delay.total_seconds())
    result = runner.result(failure)
    run.record(result)
    return result


class _TaskRunner:
    def __init__(self, run: FollowUpRun, task: Task) -> None:
        self._run, self._task, self._project = run, task, run.services.project
        self.attempts, self._output = 0, ""

    def attempt(self) -> TaskRun:
        self.attempts += 1
        if self._task.runner == "sql":
            return self._sql()
        # The program may want to open the warehouse itself.
        self._run.services.warehouse.let_go()
        if self._task.runner == "shell":
            self._shell()
        else:
            self._webhook()
        result = self.result()
        self._run.record(result)
        return result

    def note_failure(self) -> None:
        """Note a failed attempt. An engine that is sent all statements together does not say which one failed."""
        if self._task.runner == "sql" and self._output.startswith("Ran "):
            self._output = "A statement did not succeed."

    def result(self, error: str | None = None) -> TaskRun:
        output = hidden(self._output, self._project.variables)[-KEPT_OUTPUT:].replace("\0", "")
        return self._run.task_run(output, error, self.attempts)

    def _sql(self) -> TaskRun:
        """Run the task's statements, and commit them together with its row in the ledger."""
        try:
            statements = task_statements(expanded(self._run.node.command), self._project.settings.target.sql_dialect)
        except ExpressionError as error:
            raise DwaError(f"with its variables filled in, {error.problem}") from None
        results: list[TaskRun] = []
        with self._run.services.ledger(is_private=True) as ledger:

            def then_record() -> Iterator[str | Statement]:
                for number, (statement, is_about_rows) in enumerate(statements, 1):
                    self._output = f"Statement {number} of {len(statements)} did not succeed."
                    yield Statement(statement, "rows" if is_about_rows else "once")
                self._output = f"Ran {len(statements)} statement{'s' * (len(statements) > 1)}."
                results.append(self.result())
                yield from self._run.recording(results[0])

            with ledger.session.limited(self._task.timeout):
                ledger.commit(then_record(), self._run.claim, is_idempotent=True)
        return results[0]

    def _context(self) -> dict[str, str]:
        return {
            "task": self._task.name,
            "runId": self._run.run_id,
            "attempt": str(self.attempts),
            "environment": self._project.environment or "",
            "correlationId": self._run.services.correlation_id or "",
        }

    def _shell(self) -> None:
        if is_hosted_in_azure() and os.environ.get(ALLOW_SHELL, "").lower() != "true":
            raise DwaError(f"shell tasks are off in Azure. To allow them, set the app setting {ALLOW_SHELL} to true")
        names = ("DWA_TASK", "DWA_RUN_ID", "DWA_ATTEMPT", "DWA_ENV", "DWA_CORRELATION_ID")
        environment = os.environ | dict(zip(names, self._context().values(), strict=True))
        environment["DWA_SCHEMA_PREFIX"] = self._project.settings.target.schema_prefix
        with TemporaryFile() as output:
            process = subprocess.Popen(
                self._run.node.command,
                shell=True,
                cwd=self._project.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                status = process.wait(self._task.timeout.total_seconds())
            except subprocess.TimeoutExpired:
                raise TimedOutError(self._task.timeout) from None
            finally:
                _stop(process)
                # More than is kept, so that no secret is cut in two before it is hidden.
                output.seek(max(0, output.seek(0, os.SEEK_END) - 8 * KEPT_OUTPUT))
                self._output = output.read().decode(errors="replace")
        if status:
            raise DwaError(f"the command ended with status {status}; its output is in dwa.task_runs")

    def _webhook(self) -> None:
        headers = {name: expanded(value) for name, value in self._task.headers.items()}
        headers = {"Idempotency-Key": self._run.run_id} | headers
        status, self._output = post_json(expanded(self._run.node.command), self._context(), self._task.timeout, headers)
        if status >= 300:
            raise DwaError(f"the webhook answered {status}; its answer is in dwa.task_runs")


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Kill a process that is still running, with all that it has started."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
        process.wait()

"""Lands files and calls commands as a user does, and kills a command on request."""

import json
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from hashlib import sha256
from unittest import mock

from dwa_core.warehouse.duckdb import DuckDBSession
from dwa_core.warehouse.postgres import PostgresSession
from dwa_core.warehouse.sqlserver import SqlServerSession

_SESSIONS = {"duckdb": DuckDBSession, "postgres": PostgresSession, "sqlserver": SqlServerSession}


class Killed(BaseException):
    pass


class Warehouse:
    def __init__(self, site):
        self.site = site
        self._engine = site.settings["target"]["type"]
        self._texts = {}
        self._statements_left = 0

    def land(self, content, project):
        """Write a content with the bytes and the modification time that it had when it first landed."""
        text = self._texts.setdefault(content.number, content.text(project))
        self.site.land(content.path, text, datetime(2026, 6, 1) + timedelta(minutes=content.number))

    def delete(self, path):
        (self.site.folder / "published" / path).unlink()

    def content_id(self, content):
        digest = sha256(self._texts[content.number].encode()).hexdigest()
        ((number,),) = self.site.rows(f"SELECT MAX(content_id) FROM dwa.files WHERE digest = '{digest}'")
        assert number is not None, f"dwa.files lacks {content}."
        return str(number)

    def kill_after(self, statements):
        """Have the next calls killed once, when they have sent this many statements. None calls that off."""
        self._statements_left = statements or 0

    def attempt(self, *arguments):
        """Call a command and give its report, which has an `error` if it refused. Give None if it was killed."""
        with suppress(Killed), self._counting():
            result = self.site.command(*arguments, "--json")
            if result.output.strip() == "Aborted!":
                raise KeyboardInterrupt  # The command has taken a Ctrl-C that was meant for the whole run.
            assert result.stdout.startswith("{"), f"dwa {' '.join(arguments)} has no report:\n{result.output}"
            report = json.loads(result.stdout)
            is_troubled = bool(report.get("error") or report["problems"] or not report.get("isFinished", True))
            assert bool(result.exit_code) == is_troubled, f"The exit status is {result.exit_code} after {report}."
            return report | {"exit": result.exit_code}
        return None

    def call(self, *arguments):
        """Call a command that must not refuse, and give its report."""
        report = self.attempt(*arguments)
        assert "error" not in report, f"dwa {' '.join(arguments)} refused: {report}"
        return report

    @contextmanager
    def _counting(self):
        session_class = _SESSIONS[self._engine]
        execute = session_class._execute

        def execute_and_count(session, *statement):
            cursor = execute(session, *statement)
            self._statements_left -= 1
            if self._statements_left == 0:
                raise Killed
            return cursor

        with mock.patch.object(session_class, "_execute", execute_and_count):
            yield

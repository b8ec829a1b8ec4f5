"""Generates the SQL that counts what staged batches would change in one object's core and history."""

from collections.abc import Sequence
from datetime import datetime

from dwa_core.generate.dialect import Dialect
from dwa_core.generate.steps import Step
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity
from dwa_core.project.spec.technical_columns import VALIDITY


class DifferenceSql:
    """This compares an object's merged history, as one group's versions may be overruled by another's."""

    def __init__(self, dialect: Dialect, project: Project, entity: Entity) -> None:
        self._dialect, self._sql, self._entity = dialect, dialect.macros("differences"), entity
        self._satellites = project.satellites_of(entity)
        self._prefix = f"{dialect.can.work_prefix}dwa_"
        self._number = list(project.entities).index(entity.name)
        self._kept: dict[str, int] = {}

    def keep(self, step: Step) -> list[str]:
        """Return the statements that keep a step's outcome, as the next group is staged in the same work tables."""
        self._kept[step.satellite.name] = number = self._satellites.index(step.satellite)
        keys, work_table = self._work("touched", number), self._dialect.d.work_table
        return [
            work_table(keys, self._sql.touched_keys(step)),
            work_table(self._work("staged", number), self._sql.after(step.written, keys, datetime.min)),
        ]

    def count(self) -> tuple[str, Sequence[str]]:
        """Return the query of the counts, and the statements that make its work tables."""
        sql, key, keys = self._sql, self._entity.key, self._work("keys")
        parts = {keys: sql.all_keys(key, [self._work("touched", kept) for kept in self._kept.values()])}
        old, new = [], []
        for number, satellite in enumerate(self._satellites):
            old.append(self._work("old", number))
            parts[old[-1]] = sql.before(satellite, key, keys, datetime.min)
            new.append(self._work("new", number) if satellite.name in self._kept else old[-1])
            if satellite.name in self._kept:
                own = (self._work(name, number) for name in ("touched", "staged"))
                parts[new[-1]] = sql.replaced(satellite, key, old[-1], *own)
        if self._satellites[1:]:
            columns, merge = (*self._entity.columns, *VALIDITY), self._dialect.macros("views").merged_history
            for name, tables in (("was", old), ("will", new)):
                parts[self._work(name)] = merge(columns, key, self._entity.values, self._satellites, tables)
            compared = (self._entity.values, self._work("was"), self._work("will"))
        else:
            compared = ([column for column in self._satellites[0].columns if column not in key], old[0], new[0])
        return str(sql.count(key, *compared)), [self._dialect.d.work_table(*part) for part in parts.items()]

    def _work(self, name: str, number: int = 0) -> str:
        return f"{self._prefix}difference_{name}_{self._number}_{number}"

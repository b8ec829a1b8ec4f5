"""Generates the statements of one refresh of a mart, in their order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime

from dwa_core.generate.dialect import Dialect
from dwa_core.generate.tables import member_columns
from dwa_core.project.marts.resolved import Mart
from dwa_core.project.resolve.project import Project

_NEVER = 2**62


@dataclass(frozen=True)
class Refresh:
    """This says how much of a mart one refresh works out again."""

    audit_id: str
    at: datetime
    is_whole: bool
    """Every row is written anew."""
    is_narrow: bool
    """Only the keys that its inputs have logged are looked at. With neither, a query's rows are compared."""
    seen: Mapping[str, int]
    """By the name of each log that has new keys: the stamp after which they start."""
    has_kept_versions: bool = False
    last_day: date | None = None
    """For a snapshot mart, the day of its object's newest delivery."""
    filled_through: date | None = None
    """For a snapshot mart, the last day that it has rows of."""
    work_prefix: str = ""
    """What the engine wants before the name of a work table."""

    @property
    def keys(self) -> str | None:
        return self.work("keys") if self.is_narrow else None

    def work(self, name: str) -> str:
        return f"{self.work_prefix}dwa_{name}_0"


class MartSql:
    def __init__(self, dialect: Dialect, project: Project, mart: Mart, refresh: Refresh) -> None:
        refresh = replace(refresh, work_prefix=dialect.can.work_prefix)
        self._dialect, self._d, self._project, self._mart, self._refresh = dialect, dialect.d, project, mart, refresh
        self._marts, self._dimensions = dialect.macros("marts"), dialect.macros("dimensions")

    def stage_source(self) -> list[str]:
        return [] if self._mart.hops else [self._kept("source", self._marts.source(self._mart))]

    def first_bad_key(self) -> str:
        return str(self._marts.first_bad_key(self._mart, self._refresh))

    def stage(self) -> Iterator[str]:
        mart, refresh, dimensions = self._mart, self._refresh, self._dimensions
        if mart.surrogate:
            uses = [
                (self._reading(search.fact, search.stand_ins), search.role)
                for search in self._project.searched_by(mart)
            ]
            yield self._kept("wanted", dimensions.wanted(mart, uses))
        if mart.is_snapshot:
            yield self._kept("periods", self._dialect.macros("periods").periods(mart, refresh))
        if refresh.is_narrow:
            changed = "UNION\n".join(self._changed_keys())
            yield self._kept(
                "keys", self._dialect.macros("periods").stale(mart, refresh, changed) if mart.is_snapshot else changed
            )
        if mart.surrogate:
            for name in ("states", "versions", "moved"):
                yield self._kept(name, getattr(dimensions, name)(mart, refresh))
        # Rows that read the mart itself are kept before it is changed.
        is_read_once = refresh.is_whole and not any(column.mode == "Target" for column in mart.technical)
        keep = self._d.work_view if is_read_once else self._d.work_table
        yield keep(refresh.work("rows"), self._marts.rows(mart, refresh))
        if not refresh.is_whole and not refresh.is_narrow:
            yield self._kept("keys", self._marts.differing(mart, refresh))

    def counts(self) -> str:
        counted = {"keys": not self._refresh.is_whole, "moved": self._mart.surrogate}
        return "SELECT " + ", ".join(
            f"(SELECT COUNT(*) FROM {self._refresh.work(name)}) AS {name}_count" if is_there else f"0 AS {name}_count"
            for name, is_there in counted.items()
        )

    def log(self, stamp: int) -> str:
        """Return the statement that logs, for the facts, the members whose versions change."""
        moved = self._dimensions.moved_since(self._mart, self._refresh)
        return str(self._marts.log(self._mart.moved, self._mart.key_columns, moved, stamp, "dwa_since"))

    def write_members(self) -> Iterator[str]:
        target, rows = self._dialect.table("dwa", self._mart.members), self._refresh.work("moved")
        columns = member_columns(self._mart)
        yield self._d.make_way(target, columns[:1], rows, self._dialect.macros("mart_bases").among(columns[:1], rows))
        yield self._d.put_rows(target, columns[:1], rows, columns)

    def write_rows(self) -> Iterator[str]:
        mart, refresh = self._mart, self._refresh
        target, keys = self._dialect.table("mart", mart.table), None if refresh.is_whole else refresh.work("keys")
        rows = self._marts.among(refresh.work("rows"), mart.key_columns, None if refresh.is_narrow else keys)
        yield self._d.make_way(
            target, mart.identity, rows, self._dialect.macros("mart_bases").among(mart.key_columns, keys)
        )
        yield self._d.put_rows(target, mart.identity, rows, mart.columns)
        tables = [target, *([self._dialect.table("dwa", mart.members)] if mart.surrogate else [])]
        yield from filter(None, map(self._d.analyze, tables if refresh.is_whole else []))

    def _changed_keys(self) -> Iterator[str]:
        mart, seen, reaching = self._mart, self._refresh.seen, self._dialect.macros("mart_bases").reaching
        # The first is always there, so that the union has a part.
        for hop in mart.hops:
            if (log := self._project.change_log(hop.entity)) in seen or not hop.child:
                yield reaching(
                    mart, hop.child or hop, hop.columns or hop.entity.key, log, hop.entity.key, seen.get(log, _NEVER)
                )
        for role in (role for role in mart.roles if role.hop and role.dimension.moved in seen):
            log = role.dimension.moved
            yield reaching(mart, role.hop, role.by, log, role.dimension.key_columns, seen[log], bool(role.as_of))
        if mart.surrogate:
            yield self._dimensions.newly_inferred(mart, self._refresh)

    def _reading(self, fact: Mart, stand_ins: list[Mart]) -> Mart:
        """Return the fact with a query that reads the bases of these other facts, in place of their tables."""
        if not (stand_ins and fact.query):
            return fact
        from dwa_core.project.resolve.stand_ins import with_stand_ins

        tables = {f"mart.{other.table.lower()}": other for other in stand_ins}
        query, _ = with_stand_ins(
            fact.query,
            self._project.settings.target.sql_dialect,
            tables,
            lambda other: str(self._marts.stand_in(self._reading(other, stand_ins))),
        )
        return replace(fact, query=query)

    def _kept(self, name: str, query: str) -> str:
        return str(self._d.work_table(self._refresh.work(name), query))

"""Generates the statements of one refresh of a mart, in their order."""

from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from datetime import date, datetime

from dwa_core.frozen import frozen
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.replacing import log_keys, replace_rows
from dwa_core.generate.tables import member_columns
from dwa_core.project.marts.resolved import Mart
from dwa_core.project.resolve.project import Project

_NEVER = 2**62


@frozen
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
    queries: Mapping[str, str] = field(default_factory=dict)
    """The subquery that stands for each work table which is not made."""

    @property
    def keys(self) -> str | None:
        return self.work("keys") if self.is_narrow else None

    def work(self, name: str) -> str:
        return self.queries.get(name, f"{self.work_prefix}dwa_{name}_0")


class MartSql:
    def __init__(self, dialect: Dialect, project: Project, mart: Mart, refresh: Refresh) -> None:
        queries: dict[str, str] = {}
        refresh = replace(refresh, work_prefix=dialect.can.work_prefix, queries=queries)
        self._dialect, self._d, self._project, self._mart, self._refresh = dialect, dialect.d, project, mart, refresh
        self._marts, self._dimensions = dialect.macros("marts"), dialect.macros("dimensions")
        # Each is in place before the next one, which may read it, is rendered.
        for name in self._light_work():
            queries[name] = f"(\n{self._query(name).strip()}\n)"

    def _light_work(self) -> list[str]:
        """List the work tables that a narrow refresh does without, where each statement takes time."""
        can = self._dialect.can
        if not (can.pays_per_statement and self._refresh.is_narrow):
            return []
        # These two read what they replace, so one statement has to do all of that.
        read_once = [*["moved"] * bool(self._mart.surrogate), "rows"] if can.merges_rows else []
        return [*["wanted", "states"] * bool(self._mart.surrogate), *read_once]

    def _query(self, name: str) -> str:
        mart = self._mart
        if name == "wanted":
            searches = self._project.searched_by(mart)
            uses = [(self._reading(search.fact, search.stand_ins), search.role) for search in searches]
            return str(self._dimensions.wanted(mart, uses))
        return str(getattr(self._marts if name == "rows" else self._dimensions, name)(mart, self._refresh))

    def _staged(self, *names: str) -> list[str]:
        return [self._kept(name, self._query(name)) for name in names if name not in self._refresh.queries]

    def stage_wanted(self) -> list[str]:
        return self._staged("wanted") if self._mart.surrogate else []

    def forecast(self) -> str:
        """Return the query that tells whether a dimension has kept versions, and members to infer or to let go."""
        return str(self._dimensions.forecast(self._mart, self._refresh))

    def stage_source(self) -> list[str]:
        return [] if self._mart.hops else [self._kept("source", self._marts.source(self._mart))]

    def first_bad_key(self) -> str:
        return str(self._marts.first_bad_key(self._mart, self._refresh))

    def stage(self) -> Iterator[str]:
        mart, refresh = self._mart, self._refresh
        yield from self.stage_wanted()
        if mart.is_snapshot:
            yield self._kept("periods", self._dialect.macros("periods").periods(mart, refresh))
        if refresh.is_narrow:
            changed = "UNION\n".join(self._changed_keys())
            yield self._kept(
                "keys", self._dialect.macros("periods").stale(mart, refresh, changed) if mart.is_snapshot else changed
            )
        if mart.surrogate:
            yield from self._staged("states", "versions", "moved")
        # Rows that read the mart itself are kept before it is changed.
        if refresh.is_whole and not any(column.mode == "Target" for column in mart.technical):
            yield self._d.work_view(refresh.work("rows"), self._query("rows"))
        else:
            yield from self._staged("rows")
        if not refresh.is_whole and not refresh.is_narrow:
            yield self._kept("keys", self._marts.differing(mart, refresh))

    def counts(self) -> str:
        counted = {"keys": not self._refresh.is_whole, "moved": self._mart.surrogate}
        return "SELECT " + ", ".join(
            f"(SELECT COUNT(*) FROM {self._refresh.work(name)}) AS {name}_count" if is_there else f"0 AS {name}_count"
            for name, is_there in counted.items()
        )

    def log(self, stamp: int, seen_by_all: int) -> list[str]:
        """Return the statements that log, for the facts, the members whose versions change."""
        mart, moved = self._mart, self._dimensions.moved_since(self._mart, self._refresh)
        return log_keys(self._dialect, mart.moved, mart.key_columns, moved, stamp, "dwa_since", seen_by_all)

    def write_members(self) -> list[str]:
        target, rows = self._dialect.table("dwa", self._mart.members), self._refresh.work("moved")
        columns = member_columns(self._mart)
        if self._dialect.can.merges_rows:
            return [self._d.put_rows(target, columns[:1], rows, columns)]
        is_moved = self._dialect.macros("mart_bases").among(columns[:1], rows)
        return replace_rows(self._dialect, target, columns[:1], rows, columns, is_moved)

    def write_rows(self) -> Iterator[str]:
        mart, refresh = self._mart, self._refresh
        target, keys = self._dialect.table("mart", mart.table), None if refresh.is_whole else refresh.work("keys")
        rows = self._marts.among(refresh.work("rows"), mart.key_columns, None if refresh.is_narrow else keys)
        is_stale = self._dialect.macros("mart_bases").among(mart.key_columns, keys)
        yield from replace_rows(self._dialect, target, mart.identity, rows, mart.columns, is_stale)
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
            at_any_time = bool(role.as_of or role.dimension.local_zone)
            yield reaching(mart, role.hop, role.by, log, role.dimension.key_columns, seen[log], at_any_time)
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

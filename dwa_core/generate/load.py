"""Generates the statements of one load, in their order.

Staging fills work tables outside any transaction, and settles every verdict. Writing then changes
the warehouse from those work tables, in one transaction.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dwa_core.generate.batch import Audit, Batch, Contents, Effect
from dwa_core.generate.ddl import Ddl
from dwa_core.generate.dialect import Dialect
from dwa_core.generate.replacing import log_keys
from dwa_core.generate.statements import Statement, of_kind
from dwa_core.generate.steps import Step
from dwa_core.generate.tables import Table, Tables
from dwa_core.project.resolve.catalog import Catalog
from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity, Group, Reference
from dwa_core.project.spec.technical_columns import INFERRED, VALID_FROM, VALID_TO, VERSION

_FEW_NEW_KEYS = 1_000
_FEW_ROWS = 10_000
MANY_KEYS = 100_000


Busy = list[tuple[Step, Effect]]
"""The steps that have something to write."""


class LoadSql:
    def __init__(self, dialect: Dialect, project: Project, group: Group, batch: Batch) -> None:
        self._inlines, queries = batch.is_small and dialect.can.pays_per_statement, dict[str, str]()
        has_plain_keys = batch.is_narrow and not (batch.base or group.truncate_when or group.effective_to)
        batch = replace(
            batch, work_prefix=dialect.can.work_prefix, inlines_keys=self._inlines and has_plain_keys, queries=queries
        )
        self._dialect, self._project, self._group, self._batch = dialect, project, group, batch
        # A large file's own row is read as constants, which saves a join. But a calculation on constants is tried while
        # it is planned, so it could fail even if no row needs it.
        is_calculated = group.reads("dwa_path") or group.reads("dwa_delivery_time")
        self._inlines_files = self._inlines or (batch.streams_rows and batch.is_one_file and not is_calculated)
        staged: dict[str, Step] = {}
        for number, target in enumerate(group.staged, 1):
            owners = tuple(staged[owner.label] for owner in target.owners)
            staged[target.label] = Step(number, group, target, batch, project.satellite_of(target), owners)
        self._staged = list(staged.values())
        self.steps = [step for step in self._staged if step.target.satellite]
        # Where a view holds on to its tables, it would stand in the way of a rebuild's DDL, and has no statistics.
        is_plain = batch.is_first and not batch.number and batch.is_single
        self._streams = batch.streams_rows and (is_plain or not dialect.can.binds_views)
        # Each is in place before the next one, which may read it, is rendered.
        for name, query in self._light_work():
            queries[name] = f"(\n{query.strip()}\n)"

    def _light_work(self) -> Iterator[tuple[str, str]]:
        """Give the work tables that the batch can do without, each with its query."""
        macros = self._dialect.macros
        if self._inlines_files:
            yield self._batch.work("batch"), self._files()
        for step in self._staged if self._inlines else ():
            yield step.work("set_aside"), macros("duplicates").set_aside(step)
            if self._batch.inlines_keys:
                yield step.work("keys"), macros("rows").staged_keys(step)
            if self._batch.inlines_keys and step.target.satellite:
                yield step.work("rewound"), macros("changes").rewound(step.written)

    def _files(self) -> str:
        return str(self._dialect.macros("batches").batch(self._group.source, self._batch.deliveries, self._group))

    def stage_rows(self) -> list[str]:
        """Return the statements that map each row and give it its outcome. They run all of the user's SQL."""
        d, rows = self._dialect.d, self._dialect.macros("rows")
        group, batch = self._group, self._batch
        statements = [] if self._inlines_files else [d.work_table(batch.work("batch"), self._files())]
        for number, lookup in enumerate(group.lookups):
            matches = self._dialect.macros("lookups").matches(group, batch, lookup)
            statements.append(d.work_table(f"{batch.work('lookup')}_{number}", matches))
        for step in self._staged:
            if batch.is_narrow and not batch.inlines_keys:
                statements.append(d.work_table(step.work("keys"), rows.owed_keys(step)))
            keep = d.work_view if self._streams else d.work_table
            statements.append(keep(step.work("rows"), rows.mapped(step)))
            keys = [step.target.key, *(reference.columns for reference in step.target.references)]
            statements += filter(None, (d.refuse_long_keys(step.work("rows"), key) for key in keys))
            if not self._inlines:
                set_aside = self._dialect.macros("duplicates").set_aside(step)
                statements.append(d.work_table(step.work("set_aside"), set_aside))
        return statements

    def count_outcomes(self, *, is_rough: bool = False) -> str:
        return str(self._dialect.macros("rows").count_outcomes(self._staged, is_rough))

    def find_multiplying(self) -> str:
        return str(self._dialect.macros("lookups").multiplying(self._group, self._batch))

    def stage_rejections(self, attempt: int) -> str:
        found = self._dialect.macros("rejections").found(self.steps, Catalog(self._project).classes_of)
        return str(self._dialect.d.work_table(self._rejections(attempt), found))

    def count_rejections(self, attempt: int) -> str:
        return str(self._dialect.macros("rejections").count_with_first(self._rejections(attempt)))

    def keep_rejections(self, attempt: int, content_ids: Sequence[int]) -> str:
        return str(self._dialect.macros("rejections").keep(self._group, self._rejections(attempt), content_ids))

    def _rejections(self, attempt: int) -> str:
        """Return the work table of one attempt's rejections. The next attempt leaves out the files that it holds.

        It is read when the load is recorded. The batch may by then have gained a base, or lost one.
        """
        return f"{replace(self._batch, base=None).work('rejections')}_{attempt}"

    def stage_changes(self) -> list[str]:
        """Return the statements that turn the staged rows into each key's changes."""
        d, changes = self._dialect.d, self._dialect.macros("changes")
        statements = []
        for step in self.steps:
            if step.has_scopes and not step.is_clean_snapshot:
                statements.append(d.work_table(step.work("scopes"), self._dialect.macros("scopes").of_deliveries(step)))
            if step.owners:
                statements.append(d.work_table(step.work("lists"), changes.lists(step)))
            if self._batch.base:
                statements.append(d.work_table(step.work("baseline"), changes.open_before(step)))
            keep = d.work_view if self._streams and step.is_copied else d.work_table
            statements.append(keep(step.unclipped, changes.changes(step)))
            if step.is_clipped:
                statements.append(d.work_table(step.replayed, self._dialect.macros("timelines").clipped(step)))
            if step.is_joined:
                statements.append(d.work_table(step.work("changes"), self._dialect.macros("sealed").joined(step)))
            if self._batch.rewinds and not self._batch.inlines_keys:
                statements.append(d.work_table(step.work("rewound"), changes.rewound(step.written)))
        return statements

    def count_changes(self) -> str:
        return str(self._dialect.macros("changes").count_changes(self.steps))

    def count_lost_timelines(self, step: Step) -> str:
        return str(self._dialect.macros("timelines").count_lost(step))

    def count_net(self, step: Step) -> str:
        return str(self._dialect.macros("differences").count_net(step.written))

    def knowing(self, clean: frozenset[int]) -> "LoadSql":
        return LoadSql(self._dialect, self._project, self._group, replace(self._batch, clean=clean))

    def under(self, dialect: Dialect) -> "LoadSql":
        return LoadSql(dialect, self._project, self._group, self._batch)

    def write_satellites(self, audit: Audit) -> list[str]:
        """Return the statements that fill empty satellites. All else is then derived from those."""
        return [
            statement for step in self.steps for statement in self._satellite(step, Effect(changed=0, deleted=0), audit)
        ]

    def write(self, effects: Sequence[Effect], audit: Audit) -> list[str]:
        """Return the statements that write the staged changes to the satellites and to core."""
        busy, d = self._busy(effects), self._dialect.d
        satellites = [statement for step, effect in busy for statement in self._satellite(step, effect, audit)]
        if self._batch.is_repair:
            derived = derive_again(self._dialect, self._project, self._project.written_by(self._group))
            return list(filter(None, satellites + derived))
        is_growing = self._batch.is_first and any(effect.new > _FEW_NEW_KEYS for _, effect in busy)
        large = [step for step, effect in busy if self._batch.is_first and effect.new > MANY_KEYS]
        filled = [self._dialect.table(*step.satellite.current) for step in large]
        statements = [
            d.expect_growth() if is_growing else "",
            *(statement for table, _ in self._keyless(busy) for statement in Ddl(self._dialect).without_key(table)),
            *map(d.set_indexes_aside, filled),
            *satellites,
            *self._core(busy),
            d.restore_indexes() if filled else "",
        ]
        return list(filter(None, statements))

    def add_keys(self, effects: Sequence[Effect]) -> list[Statement]:
        """Return the statements that give keys to the tables that `write` fills without.

        DuckDB indexes committed rows on all cores, and those of the open transaction on one.
        """
        return of_kind(
            "later", (self._dialect.d.add_key(table) for table, fits in self._keyless(self._busy(effects)) if fits)
        )

    def _keyless(self, busy: Busy) -> list[tuple[Table, bool]]:
        is_plain = self._batch.is_first and not self._batch.is_repair
        return [later for step, effect in busy if is_plain for later in self._keyed_later(step, effect.new)]

    def _core(self, busy: Busy) -> Iterator[str]:
        by_entity: dict[str, list[Step]] = {}
        for step, _ in busy:
            by_entity.setdefault(step.target.entity.name, []).append(step)
        core = self._dialect.macros("core")
        ends_any = self._batch.rewinds or self._group.until
        losing = {step.target.entity.name for step, effect in busy if ends_any or effect.deleted}
        large = {step.target.entity.name for step, effect in busy if effect.new + effect.changed > MANY_KEYS}
        for name, steps in by_entity.items():
            entity = self._project.entities[name]
            if not steps[0].satellite.is_core:
                satellites, updates = self._project.satellites_of(entity), name in large - losing and not entity.is_pair
                yield core.update(entity, steps, satellites) if updates else core.remove(entity, steps)
                yield core.insert(entity, steps, satellites, updates)
        grown = [step for step, effect in busy if effect.new > _FEW_ROWS]
        for table in sorted(
            {place for own in grown for place in (own.satellite.current, ("core", own.target.entity.table))}
        ):
            yield self._dialect.d.analyze(self._dialect.table(*table))
        # Merging a key again removes its inferred row, and a group that holds no keys puts none in its place.
        unheld = {step.target.entity.name for step, _ in busy if not step.satellite.holds_keys}
        # Only now, as one of the group's own objects may be the parent that another refers to.
        yield from self._inferred(by_entity, losing | unheld)

    def changed_entities(self, effects: Sequence[Effect]) -> dict[str, list[Step]]:
        """Return the steps that write each entity which changes."""
        names = self._project.written_by(self._group) if self._batch.is_repair else []
        found: dict[str, list[Step]] = {name: [] for name in names}
        for step, _ in self._busy(effects):
            found.setdefault(step.target.entity.name, []).append(step)
        return found

    def log_keys(self, entity: Entity, steps: list[Step], stamp: int, seen_by_all: int) -> list[str]:
        """Return the statements that log an entity's changed keys for the marts, or none if any key may differ.

        They must run before the satellites are written.
        """
        if self._batch.is_first or self._batch.is_repair:
            return []
        dialect, log = self._dialect, self._project.change_log(entity)
        keys = dialect.macros("core").touched(entity, steps, is_written=False)
        return log_keys(dialect, log, entity.key, keys, stamp, dialect.literal(self._batch.since), seen_by_all)

    def _busy(self, effects: Sequence[Effect]) -> Busy:
        pairs = zip(self.steps, effects, strict=True)
        return [(step, effect) for step, effect in pairs if self._batch.rewinds or effect != Effect(0, 0, 0)]

    def _satellite(self, step: Step, effect: Effect, audit: Audit) -> Iterator[str]:
        ensemble, rewinds, step = self._dialect.macros("ensemble"), self._batch.rewinds, step.written
        yield from (ensemble.number(step, *numbered) for numbered in self._project.numbered_by(step.target))
        can, key = self._dialect.can, step.target.key
        ends_current = not self._batch.is_first and bool(effect.changed or effect.deleted)
        adds_past = ends_current or not step.is_one_instant
        if rewinds and not can.merges_rows:
            yield ensemble.drop_later_versions(step)
        if rewinds:
            yield ensemble.reopen_versions(step)
        # A merge would keep both copies of a version that two rivals have written, which a repair has to mend.
        if rewinds and adds_past and can.merges_rows and not self._batch.is_repair:
            columns = [*step.target.columns, VALID_TO, *VERSION]
            yield ensemble.replace_past(step, audit, ends_current, [*key, VALID_FROM], columns)
        else:
            if rewinds:
                yield ensemble.drop_later_past(step)
            if adds_past:
                yield ensemble.add_past(step, audit, ends_current)
        # Core may have a new key already, as an inferred row.
        is_in_the_way = not can.moves_rows if ends_current else step.satellite.is_core
        if is_in_the_way and can.merges_rows and effect.deleted:
            yield ensemble.replace_current(step, audit)
            return
        if is_in_the_way and not can.merges_rows:
            yield ensemble.make_way(step)
        if effect.new or effect.changed:
            yield ensemble.add_current(step, audit)

    def _keyed_later(self, step: Step, new_keys: int) -> list[tuple[Table, bool]]:
        """Return the tables that DuckDB fills without their keys, and whether each gets its key afterwards.

        The index costs less then. It cannot spill to disk and no load relies on it, so a huge table does without.
        """
        target = self._project.settings.target
        if target.type != "duckdb":
            return []
        fits = new_keys <= target.most_keys_to_index
        # Building it afterwards takes more than twice its size at once.
        is_quicker_later = MANY_KEYS < new_keys <= target.most_keys_to_index // 4 and step.satellite.is_core
        if fits and not is_quicker_later:
            return []
        tables = Tables(self._project, self._dialect).of_entity(step.target.entity)
        return [(table, fits) for table in tables if table.unique]

    def _inferred(self, by_entity: dict[str, list[Step]], losing: set[str]) -> Iterator[str]:
        core, project, entities = self._dialect.macros("core"), self._project, self._project.entities
        references = [reference for name in by_entity for reference in entities[name].references]
        # A parent's departed keys can be inferred with its missing ones, unless such a row has parents of its own.
        with_missing = {
            parent.name: by_entity[parent.name]
            for parent in (entities[reference.parent] for reference in references if self._merges(reference))
            if parent.name in losing and not any(map(parent.is_in_key, parent.references))
        }
        departing = losing - with_missing.keys()
        for name, steps in by_entity.items():
            entity = entities[name]
            if name in departing and (children := project.references_to(entity)):
                yield core.infer_departed(entity, steps, children, entities)
            own = [(reference, steps) for reference in entity.references]
            for reference, changed in [*own, *((reference, []) for reference in project.ancestry(entity))]:
                parent = entities[reference.parent]
                children = project.references_to(parent)
                if self._merges(reference):
                    columns, departed = [*parent.key, INFERRED], with_missing.pop(parent.name, [])
                    yield core.replace_inferred(reference, entities, changed, children, columns, departed)
                else:
                    yield core.infer_parents(reference, entities, changed, of_inferred=not changed)
                    yield core.drop_unreferenced(parent, children, entities)

    def _merges(self, reference: Reference) -> bool:
        """Return whether one statement can infer a reference's missing parents, and drop those that are not needed."""
        return self._dialect.can.merges_rows and reference.child != reference.parent


def derive_again(dialect: Dialect, project: Project, names: Sequence[str], *, keeps_held: bool = False) -> list[str]:
    """Return the statements that work out these entities' merged and inferred rows, whatever core held before."""
    core, entities, statements = dialect.macros("core"), [project.entities[name] for name in names], []
    for entity in entities:
        if (satellites := project.satellites_of(entity))[1:] and not keeps_held:
            statements += [core.remove(entity, []), core.insert(entity, [], satellites)]
        elif not entity.is_pair:
            statements.append(core.drop_unreferenced(entity, [], project.entities))
    references = [reference for entity in entities for reference in project.references_to(entity)]
    statements += [core.infer_parents(reference, project.entities) for reference in references]
    for entity in entities:
        # An inferred row has parents of its own, if they are in its key.
        within = [*filter(entity.is_in_key, entity.references), *project.ancestry(entity)] if not entity.is_pair else []
        statements += [core.infer_parents(reference, project.entities, of_inferred=True) for reference in within]
    return statements


def earliest_effective_time(dialect: Dialect, group: Group, contents: Contents) -> str:
    return str(dialect.macros("rows").earliest_effective_time(group, contents))

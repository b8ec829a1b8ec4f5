"""Plays a life on a warehouse, step by step."""

import re
from dataclasses import replace
from unittest import mock

from tests.lifetime import erased, promises
from tests.lifetime.forgetting import ForgettingModel
from tests.lifetime.fresh import build_fresh, check_equals_fresh
from tests.lifetime.options import Kind
from tests.lifetime.project import DIMENSIONS, GROUPS, MARTS
from tests.lifetime.steps import Decide, Delete, Edit, Erase, Land, LandVisits, Rerun, RetractVisits
from tests.lifetime.tables import assert_same, read_tables
from tests.lifetime.thrift import thrifty
from tests.lifetime.warehouse import Warehouse


def play(life, site, fresh_site):
    """Play all steps on one site, and build the other anew. A failure is given a note of the steps so far."""
    for own in (site, fresh_site):
        if own.settings["target"]["type"] == "duckdb":
            # A file that stays open cannot be confined a second time.
            own.configure(target=own.settings["target"] | {"externalAccess": True})
    with thrifty() as close_databases:
        _play(life, site, fresh_site, close_databases)


def _play(life, site, fresh_site, close_databases):
    player, played = _Player(life.project, Warehouse(site)), replace(life, steps=())
    model = player.model
    try:
        with mock.patch("dwa_core.publish.sharing.FEWEST_ROWS_TO_SHARE", 1 if life.project["shared rows"] else 100):
            for step in life.steps:
                played = played.then(step)
                player.take(step)
        if model.erased:
            close_databases()
            erased.check_files(model, player.tables, site)
        if not model.depends_on_kept_rows:
            build_fresh(model, Warehouse(fresh_site))
            check_equals_fresh(model, player.tables, read_tables(fresh_site, model.erased))
    except Exception as error:
        error.add_note(f"{played}\nThe last step called: {'; '.join(player.calls)}")
        raise


class _Player:
    def __init__(self, project, warehouse):
        self.model = ForgettingModel(project)
        self.tables = None
        """As the last step left them."""
        self.calls = []
        self._warehouse = warehouse
        self._only_copies = promises.OnlyCopies()
        self._ever_accepted = set()
        self._may_be_paused = False

    def take(self, step):
        before, self.calls = self.model.project, []
        self._may_be_paused = any(edit.may_pause(before) for edit in step.of(Edit))
        self._warehouse.kill_after(step.kill_after)
        if step.of(Erase, Rerun, RetractVisits):
            report = self._command(step)
        else:
            report = self._decide(step) if step.of(Decide) else self._change(step, before)
        self._warehouse.kill_after(None)
        earlier, self.tables = self.tables, self._read()

        model, project = self.model, self.model.project
        if "error" not in report:
            promises.check_problems(model, report["problems"])
        erased.check_horizons(model, self.tables)
        erased.check_erased(model, self.tables)
        if not model.depends_on_kept_rows:
            promises.check_published(model, self.tables)
        promises.check_histories(model, self.tables)
        promises.check_parents(project, self.tables)
        promises.check_not_stale(project, self.tables, project.followups())
        self._only_copies.check(model, self.tables)
        if earlier and step.is_cosmetic:
            promises.check_nothing_ran(before, earlier, project, self.tables, report)
        if earlier and not step.reread_sources:
            promises.check_logs_follow(before, earlier, project, self.tables)
        groups = self._groups_with_news()
        if project["Prepare"] and not model.depends_on_kept_rows:
            promises.check_prepared(project, earlier, self.tables, groups)

    def _read(self):
        return read_tables(self._warehouse.site, self.model.erased)

    def _command(self, step):
        step.apply(self.model)
        (change,) = step.changes
        if isinstance(change, RetractVisits) and change.visits.shape == "undated":
            self._warehouse.kill_after(None)  # Called a second time, this would take out the delivery before it.
        report = self._call(*change.arguments(self.model.project))
        assert "error" not in report, f"The command refused: {report}"
        return self._run() if len(self.calls) > 1 else report

    def _groups_with_news(self):
        """List the groups behind the pre-processing task that load a content which was never accepted before."""
        model = self.model
        news = {seen.content for seen in map(model.accepted, model.seen) if seen and model.valid_rows(seen)}
        news -= self._ever_accepted
        self._ever_accepted |= news
        return [
            group
            for group in model.groups()
            for content in news
            if content.source == GROUPS[group] != "rates" and model.loaded(group, content.path) is model.find(content)
        ]

    def _decide(self, step):
        (decision,) = step.changes
        model, content = self.model, decision.content
        number = ["--content", self._warehouse.content_id(content)] if decision.by_number else []
        if (
            decision.verb == "retract"
            and not number
            and (model.is_sealed(content) or model.is_held(model.find(content)))
        ):
            self._warehouse.kill_after(None)  # Called a second time, this would take out the earlier contents too.
        is_refused = decision.is_refused(model)
        step.apply(model)
        report = self._call(decision.verb, content.path, *number)
        assert ("error" in report) == is_refused, f"The model says that it is refused: {is_refused}. DWA says {report}"
        if is_refused:
            _check_unchanged(self.tables, self._read())
            return report
        # A decision that is already made does nothing, so it is the next run that finishes its work.
        return self._run() if len(self.calls) > 1 else report

    def _change(self, step, before):
        losses = _Losses(step, before, self.model, self.tables)
        losses.add_certain(step.apply(self.model))
        project = self.model.project
        if self.model.depends_on_kept_rows:
            losses.possible |= {"Customer", "Sale", "Currency"}
        project.write(self._warehouse.site)
        for change in step.of(Land):
            self._warehouse.land(change.content, project)
        for change in step.of(LandVisits):
            change.visits.land(self._warehouse.site)
        for change in step.of(Delete):
            self._warehouse.delete(change.path)
        if step.rebuilds_first:
            return self._rebuild(losses)
        report = self._run()
        paused = [problem for problem in report["problems"] if problem["kind"] == "paused"]
        may_pause = self._may_be_paused or self.model.depends_on_kept_rows
        assert may_pause or not paused, f"This change should apply by itself, but it pauses: {paused}"
        # A rebuild that nothing asks for could hide a fault. Only what is removed may wait for one without a word.
        removes = any(edit.kind == Kind.PART and not edit.value for edit in step.of(Edit))
        if paused or removes:
            return self._rebuild(losses)
        losses.check_named(project, [])
        return report

    def _run(self):
        report = self._call("run")
        assert "error" not in report, f"dwa run refused: {report}"
        return report

    def _rebuild(self, losses):
        """Rebuild, and discard what each refusal names."""
        discarded = []
        tables = self.tables if not self.calls else self._read() if losses.possible else None
        while True:
            report = self._call("deploy", "--rebuild", *(word for name in discarded for word in ("--discard", name)))
            if "error" not in report:
                break
            named = sorted(set(re.findall(r"--discard (\w+)", report["error"])) - set(discarded))
            assert named, f"The rebuild refused, and names nothing more to discard: {report}"
            assert report["exit"] == 1, f"A refusal ended with the exit status {report['exit']}."
            discarded += named
            losses.check_allowed(self.model.project, discarded, report["error"])
            _check_unchanged(tables, self._read())
        losses.check_named(self.model.project, discarded)
        if losses.changes_key:
            self._only_copies.forget("DimPlace")
        return report

    def _call(self, *arguments):
        """Call a command. If it is killed, look at what it left, and call it again."""
        self.calls.append(" ".join(arguments))
        if report := self._warehouse.attempt(*arguments):
            return report
        self.calls[-1] += " (killed)"
        status = self._warehouse.call("status")
        if status["isDeployed"] and not self._may_be_paused:
            project = self.model.project
            current = {followup["name"] for followup in status["followups"] if followup["state"] == "current"}
            things = [thing for thing in project.followups() if project.name(thing) in current]
            promises.check_not_stale(project, self._read(), things)
        return self._call(*arguments)


class _Losses:
    """The sources and marts whose only copy of something a step certainly loses, and those where it might."""

    def __init__(self, step, before, model, tables):
        edits = {edit.option: edit.value for edit in step.of(Edit)}
        self.changes_key = "DimPlace key" in edits
        self.possible, self.certain = set(), set()
        for mart in filter(before.has, MARTS):
            is_removed, is_dimension = edits.get(mart) is False, mart in DIMENSIONS
            loses_keys = is_dimension and (is_removed or (mart == "DimPlace" and self.changes_key))
            loses_targets = before["Target columns"] and (is_removed or "Target columns" in edits)
            if loses_keys or loses_targets:
                # A dimension always has the row of its unknown member.
                self._add(mart, is_certain=len(tables[before.table("mart", mart)]) > is_dimension)
        if before["DimPlace"] and edits.get("DimPlace has who") is False:
            # The query can give the column again for all but deleted members.
            rows = tables.pick(before.table("mart", "DimPlace"), before.column("RowIsDeleted"))
            self._add("DimPlace", is_certain=(True,) in rows)
        for source in step.reread_sources:
            if any(map(model.may_read_otherwise, model.gone(source))):
                kept = {path for (path,) in tables.pick(before.table("published", source), "dwa_path")}
                sealed = filter(model.may_read_otherwise, model.sealed(source))
                self._add(source, is_certain=any(seen.content.path in kept for seen in sealed))

    def _add(self, thing, *, is_certain):
        self.possible.add(thing)
        if is_certain:
            self.certain.add(thing)

    def add_certain(self, things):
        self.possible |= things
        self.certain |= things

    def check_allowed(self, project, names, message):
        allowed = set(map(project.name, self.possible))
        assert set(names) <= allowed, (
            f"The rebuild refused, though only {sorted(allowed)} could lose anything: {message}"
        )

    def check_named(self, project, names):
        unnamed = set(map(project.name, self.certain)) - set(names)
        assert not unnamed, f"The only copy of something in {sorted(unnamed)} was lost without --discard."


def _check_unchanged(before, after):
    assert_same("A refusal has changed the tables", list(after.columns), list(before.columns))
    for name, rows in before.rows.items():
        assert_same(f"A refusal has changed {name}", after[name], rows)

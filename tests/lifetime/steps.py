"""The steps of a life, and what each does to the model."""

from dataclasses import dataclass, replace

from tests.lifetime.contents import Content
from tests.lifetime.forgetting import ForgettingModel
from tests.lifetime.options import OPTIONS, Kind
from tests.lifetime.project import OTHER_NAMES, Project
from tests.lifetime.visits import Visits


class ImpossibleStepError(Exception):
    """A step cannot follow those before it, or the manual leaves its outcome open."""


def require(condition):
    if not condition:
        raise ImpossibleStepError


@dataclass(frozen=True)
class Land:
    """Lands a content. One that has landed before comes back with its first bytes and modification time."""

    content: Content

    def apply(self, model):
        seen = model.find(self.content)
        # The manual does not say whether a decision holds for bytes that return after a correction.
        require(not seen or not seen.decision or seen is model.seen[self.content.path][-1])
        require(not (seen and seen.decision == "retracted" and model.is_sealed(self.content)))
        require(self.content not in model.late.get(self.content.path, ()))
        model.storage[self.content.path] = self.content

    def __str__(self):
        return f"land {self.content}"


@dataclass(frozen=True)
class LandVisits:
    visits: Visits

    def apply(self, model):
        new, is_undated = self.visits, self.visits.shape == "undated"
        require(new.shape == model.project["visits"] and new.day >= model.visits_horizon)
        require(not is_undated or new.day > model.last_visits_day)
        model.visits = [*(visits for visits in model.visits if visits.day != new.day), new]
        model.last_visits_day = new.day

    def __str__(self):
        return f"land {self.visits}"


@dataclass(frozen=True)
class RetractVisits:
    visits: Visits

    def apply(self, model):
        require(self.visits in model.visits and self.visits.day >= model.visits_horizon)
        require(self.visits.shape != "undated" or self.visits.day == model.last_visits_day)
        model.visits.remove(self.visits)

    def arguments(self, project):
        return "retract", self.visits.path

    def __str__(self):
        return f"retract {self.visits.path}"


@dataclass(frozen=True)
class Delete:
    path: str

    def apply(self, model):
        require(self.path in model.storage)
        del model.storage[self.path]

    def __str__(self):
        return f"delete {self.path}"


@dataclass(frozen=True)
class Rename:
    thing: str

    def apply(self, model):
        model.project = model.project.with_rename(self.thing)

    def __str__(self):
        return f"rename {self.thing} (between that and {OTHER_NAMES[self.thing]})"


@dataclass(frozen=True)
class Edit:
    option: str
    value: object

    @property
    def kind(self):
        return OPTIONS[self.option][0]

    def apply(self, model):
        project, values = model.project, OPTIONS[self.option][1]
        require(self.kind != Kind.FIXED and self.value != project[self.option])
        if self.kind == Kind.WIDENING:
            require(values.index(self.value) > values.index(project[self.option]))
        if self.kind == Kind.BASIS:
            # The imported key is called `id`, and under any other name it would be another key.
            require(project[self.option] == "imported" and self.value and "Id" not in project.renames)
        model.project = project.with_option(self.option, self.value)

    def may_pause(self, before):
        if self.kind in (Kind.LIMIT, Kind.PART):
            return self.value < before[self.option]
        return self.kind in (Kind.RULE, Kind.READING, Kind.BASIS)

    def __str__(self):
        return f"set {self.option} = {self.value}"


@dataclass(frozen=True)
class Decide:
    """Retracts or approves a content by its number, or by its path alone."""

    verb: str
    content: Content
    by_number: bool

    def is_refused(self, model):
        if model.is_sealed(self.content):
            return self.verb == "approve" or self.content not in model.held_late()
        return self.verb == "approve" and model.is_beyond_approval(model.find(self.content))

    def apply(self, model):
        seen, path = model.find(self.content), self.content.path
        if self.content in model.held_late():
            require(not seen and not self.by_number)
            model.late[path][self.content] = "held" if self.is_refused(model) else "retracted"
            return
        if model.is_sealed(self.content):
            require(seen and path not in model.late and seen is model.seen[path][-1])
            require((self.verb == "approve") == (seen.decision == "retracted"))
            return
        require(seen and (self.by_number or seen is model.seen[self.content.path][-1]))
        if self.verb == "retract":
            require(seen.decision != "retracted")
            model.retract(seen, alone=self.by_number)
        elif seen.decision == "retracted":
            # No group has tried a retracted content, so DWA need not know that a calculation fails on it.
            require(not self.is_refused(model))
            model.approve(seen, alone=self.by_number)
        else:
            require(model.is_held(seen) and seen is model.standing(self.content.path)[0])
            if not self.is_refused(model):
                model.approve(seen, alone=self.by_number)

    def __str__(self):
        return f"{self.verb} {self.content.path}" + f" --content #{self.content.number}" * self.by_number


@dataclass(frozen=True)
class Erase:
    key: int

    def apply(self, model):
        model.erase(self.key)

    def arguments(self, project):
        return "erase", project.name("Customer"), str(self.key)

    def __str__(self):
        return f"erase Customer {self.key}"


@dataclass(frozen=True)
class Rerun:
    thing: str

    def apply(self, model):
        require(model.project.has(self.thing))

    def arguments(self, project):
        return "rerun", project.name(self.thing)

    def __str__(self):
        return f"rerun {self.thing}"


@dataclass(frozen=True)
class Step:
    """Some changes, and then the commands that apply them. A decision, an erasure or a rerun is a step of its own."""

    changes: tuple
    rebuilds_first: bool = False
    """`dwa deploy --rebuild` is called with no `dwa run` before it."""
    kill_after: int | None = None
    """After how many of the step's statements its command is killed, if it sends so many."""

    def of(self, *kinds):
        return [change for change in self.changes if isinstance(change, kinds)]

    @property
    def is_cosmetic(self):
        labels = [edit for edit in self.of(Edit) if edit.kind == Kind.LABEL]
        return len(self.of(Rename)) + len(labels) == len(self.changes)

    @property
    def reread_sources(self):
        return [edit.option.split()[-1] for edit in self.of(Edit) if edit.kind == Kind.READING]

    def apply(self, model):
        """Take the model through this step, and name the sources and objects whose only copy of something it loses."""
        require(not model.depends_on_kept_rows)
        require(not any(Edit(rename.thing, False) in self.changes for rename in self.of(Rename)))
        # Whether a rebuild counts a file as gone before a run has looked at storage is left open.
        require(not (self.reread_sources and self.of(Land, LandVisits, Delete)))
        gone = [seen for source in self.reread_sources for seen in model.gone(source)]
        # So is whether an unreadable file that is gone still makes its delivery partial.
        require(all(seen.content.flaw != "lacks a field" for seen in gone))
        gone = list(filter(model.may_read_otherwise, gone))
        # A row that was rejected stays so if its file is gone, which no fresh build under `onInvalid` can show.
        require(not any(Edit(f"lenient {seen.content.source}", True) in self.changes for seen in gone))
        lost = [seen for seen in gone if seen in model.in_use(seen.content.path) and not model.is_sealed(seen.content)]
        outcomes, was_looked_up = model.sealed_outcomes(), model.project["lookup"]
        for change in self.changes:
            change.apply(model)
        model.forget(gone)
        model.read_storage()
        # DWA need not read a file again that it has, so an erased field may or may not come back.
        require(not (model.lacks_needed_fields() and self._may_reread))
        require(not any(map(model.is_beyond_approval, model.sealed("crm"))))
        model.depends_on_kept_rows = (
            any(model.is_sealed(seen.content) for seen in gone)
            or model.has_other_outcomes(outcomes)
            or bool(model.project["lookup"] and not was_looked_up and model.sealed("rates"))
        )
        losing = model.drop_removed_history() | {seen.content.source for seen in lost if seen.rows}
        # Whether a horizon moves before a rebuild or after it is left open.
        may_rebuild = any(edit.kind not in (Kind.LABEL, Kind.RETAIN) for edit in self.of(Edit))
        require(not (model.age() and (may_rebuild or model.depends_on_kept_rows)))
        # Which of several files is held, if together they are a complete delivery with no rows, is left open too.
        require(not model.has_several_empty_files())
        return losing

    @property
    def _may_reread(self):
        edits = [edit for edit in self.of(Edit) if edit.kind in (Kind.READING, Kind.WIDENING, Kind.LIMIT)]
        return bool(edits or self.of(Rerun) or Edit("sensitive", True) in self.changes)

    def __str__(self):
        commands = "rebuild" if self.rebuilds_first else "" if self.of(Decide, Erase, Rerun, RetractVisits) else "run"
        kill = f"kill after {self.kill_after} statements" if self.kill_after else ""
        return "\n".join(filter(None, [*map(str, self.changes), commands, kill]))


@dataclass(frozen=True)
class Life:
    project: Project
    steps: tuple

    def is_possible(self):
        try:
            self.model()
        except ImpossibleStepError:
            return False
        return True

    def model(self):
        model = ForgettingModel(self.project)
        for step in self.steps:
            step.apply(model)
        return model

    def then(self, step):
        return replace(self, steps=(*self.steps, step))

    def __str__(self):
        lines = [f"start with {self.project.options}"]
        lines += [f"{number:2}. " + str(step).replace("\n", "\n    ") for number, step in enumerate(self.steps, 1)]
        return "\n".join(lines)

"""Chooses a life by its seed. Only the model is asked, so a seed is the same on any engine."""

import random
from itertools import count

from tests.lifetime.contents import FLAWS, content_like, random_content
from tests.lifetime.model import DAYS
from tests.lifetime.options import OPTIONS, Kind
from tests.lifetime.project import GROUPS, MARTS, OTHER_NAMES, SOURCES, TASKS, Project
from tests.lifetime.steps import Decide, Delete, Edit, Erase, Land, LandVisits, Life, Rename, Rerun, RetractVisits, Step
from tests.lifetime.visits import random_visits

LENGTH = 4
"""How many steps follow the first load."""
# Once deliveries are sealed, these options have most to get wrong.
_RESTATING = (
    "Email",
    "ranks",
    "Customer pattern",
    "Sale pattern",
    "upper names",
    "city filter",
    "lookup",
    "whenMissing",
    "nullValues of orders",
)
# How often a project starts with an option, by its first word or else its kind. The others have 0.35.
_SHARES = {"visits": 0.45, "lookup": 0.5, "whenMissing": 0.6, "since": 0.15, "until": 0.15} | {
    Kind.PART: 0.55,
    Kind.SETTING: 0.45,
    Kind.WIDENING: 0.1,
    Kind.LABEL: 0.15,
}


def random_life(seed, length=LENGTH):
    """Choose a project, its first files, and `length` more steps."""
    chooser = _Chooser(random.Random(seed))
    life = Life(chooser.project(), ())
    # No step can follow one whose outcome the model does not know.
    while len(life.steps) <= length and not (model := life.model()).depends_on_kept_rows:
        is_early = len(life.steps) == 1
        step = chooser.step(model, is_early=is_early) if life.steps else chooser.first_step(life.project)
        longer = life.then(step)
        if longer.is_possible() and not (is_early and longer.model().depends_on_kept_rows):
            life = longer
    return life


class _Chooser:
    def __init__(self, chance):
        self._chance, self._numbers = chance, count(1)

    def project(self):
        options = {}
        for option, (kind, values) in OPTIONS.items():
            if self._chance.random() < _SHARES.get(option.split()[0], _SHARES.get(kind, 0.35)):
                options[option] = "imported" if kind == Kind.BASIS else self._chance.choice(values[1:])
        return Project(options)

    def first_step(self, project):
        """Land a sound file of each source, and a few more of any kind."""
        contents = [self._content(source, self._chance.randint(1, 3), "a", is_sound=True) for source in SOURCES]
        contents += [self._new_content() for _ in range(3)]
        by_path = {content.path: content for content in reversed(contents)}
        changes = [Land(by_path[path]) for path in sorted(by_path)]
        days = self._chance.sample(DAYS[:3], 1 if project["visits"] == "undated" else 2) if project["visits"] else ()
        return Step((*changes, *(self._visits(project, day) for day in days)), kill_after=self._kill(500))

    def _visits(self, project, day):
        return LandVisits(random_visits(self._chance, next(self._numbers), project["visits"], day))

    def step(self, model, *, is_early):
        """Choose a step. Files come early, so that the decisions and edits after them have a history to work on."""
        chance = self._chance
        weights = {"files": 200 if is_early else 22, "decision": 22, "cosmetic": 12, "edit": 40, "rebuild": 2}
        weights |= {"erasure": 10 if model.erased else 36, "retain": 8, "rerun": 4, "visits": 6 * bool(model.visits)}
        (kind,) = chance.choices(list(weights), list(weights.values()))
        if kind == "decision" and model.seen:
            return Step((self._decision(model),), kill_after=self._kill(170))
        if kind == "erasure":
            return Step((Erase(chance.choice([1, 1, 2, 2, 3, 3, 4, 9])),), kill_after=self._kill(260))
        if kind == "visits":
            return Step((RetractVisits(chance.choice(model.visits)),), kill_after=self._kill(150))
        if kind == "rerun":
            return Step((Rerun(chance.choice([*SOURCES, *GROUPS, "visits"])),), kill_after=self._kill(150))
        makers = {
            "retain": [lambda model: self._edit(model, {Kind.RETAIN})] * chance.randint(1, 3),
            "files": [self._file_change] * chance.randint(1, 6),
            "cosmetic": [self._cosmetic_change] * chance.randint(1, 4),
            "edit": [
                self._edit,
                *chance.sample([self._edit, self._file_change, self._cosmetic_change], chance.randint(0, 2)),
            ],
        }.get(kind, [])
        changes = {_subject(change): change for change in (make(model) for make in makers)}
        rebuilds_first = kind == "rebuild" or (kind == "edit" and chance.random() < 0.2)
        return Step(tuple(changes.values()), rebuilds_first, self._kill(90 if kind == "cosmetic" else 220))

    def _kill(self, statements):
        """Choose whether and where to kill a step, which sends about this many statements."""
        return self._chance.randint(1, statements) if self._chance.random() < 0.3 else None

    def _content(self, source, day, part, *, is_sound):
        flaw = None if is_sound else self._chance.choice(FLAWS[source])
        return random_content(self._chance, next(self._numbers), source, day, part, flaw)

    def _new_content(self):
        chance = self._chance
        source = chance.choice(["crm", "crm", "crm", "orders", "orders", "rates"])
        part = "a" if source == "rates" else chance.choice("aab")
        return self._content(source, chance.choice(DAYS), part, is_sound=chance.random() < 0.55)

    def _file_change(self, model):
        chance = self._chance
        kind = chance.choices(["new", "next", "correction", "sibling", "restore", "delete"], [3, 4, 6, 2, 2, 2])[0]
        if model.project["visits"] and chance.random() < 0.3:
            return self._visits(model.project, chance.choice(DAYS))
        histories = list(model.seen.values())
        if not histories or kind == "new":
            return Land(self._new_content())
        if kind == "restore":
            earlier = [seen for history in histories for seen in history[:-1]]
            candidates = earlier if earlier and chance.random() < 0.8 else chance.choice(histories)
            return Land(chance.choice(candidates).content)
        weights = [3 if history[0].content.source == "crm" else 1 for history in histories]
        known = chance.choices(histories, weights)[0][0].content
        if kind == "delete":
            return Delete(known.path)
        if kind == "next" and not (newest := model.seen[known.path][-1].content).flaw:
            return Land(
                content_like(chance, next(self._numbers), min(known.day + chance.randint(0, 2), DAYS[-1]), newest)
            )
        part = "b" if kind == "sibling" and known.source != "rates" else known.part
        return Land(self._content(known.source, known.day, part, is_sound=chance.random() < 0.4))

    def _decision(self, model):
        """Prefer contents that are held, retracted or corrected, where a decision has most to get wrong."""
        chance = self._chance
        if (late := model.held_late()) and chance.random() < 0.4:
            return Decide(chance.choice(["retract", "retract", "approve"]), chance.choice(late), by_number=False)
        if (sealed := list(filter(model.sealed, SOURCES))) and chance.random() < 0.4:
            # This may leave the source with none but sealed deliveries.
            newest = model.seen[model.paths(chance.choice(sealed))[-1]][-1]
            return Decide("retract", newest.content, by_number=False)
        contents = [seen for history in model.seen.values() for seen in history]
        is_out = {seen: seen.decision == "retracted" or model.is_held(seen) for seen in contents}
        seen = chance.choices(contents, [len(model.seen[seen.content.path]) + 2 * is_out[seen] for seen in contents])[0]
        verb = "approve" if is_out[seen] and chance.random() < 0.75 else "retract"
        return Decide(verb, seen.content, by_number=chance.random() < 0.5)

    def _cosmetic_change(self, model):
        if self._chance.random() < 0.4:
            return self._edit(model, {Kind.LABEL})
        optional = (*GROUPS, *MARTS, *TASKS, "Known")
        return Rename(
            self._chance.choice([thing for thing in OTHER_NAMES if thing not in optional or model.project.has(thing)])
        )

    def _edit(self, model, kinds=frozenset(Kind) - {Kind.LABEL, Kind.RETAIN, Kind.FIXED}):
        options = [option for option, (kind, _) in OPTIONS.items() if kind in kinds]
        weights = [{Kind.LIMIT: 2, Kind.READING: 3, Kind.BASIS: 6}.get(OPTIONS[option][0], 1) for option in options]
        if any(map(model.sealed, SOURCES)):
            weights = [
                weight * (6 if option in _RESTATING else 1) for option, weight in zip(options, weights, strict=True)
            ]
        (option,) = self._chance.choices(options, weights)
        return Edit(
            option, self._chance.choice([value for value in OPTIONS[option][1] if value != model.project[option]])
        )


def _subject(change):
    """Name what a change is made to. DWA would see only the last of two changes to one subject."""
    if isinstance(change, Edit):
        return "option", change.option
    if isinstance(change, LandVisits):
        return "path", change.visits.path
    if isinstance(change, Rename):
        return "name", change.thing
    return "path", change.path if isinstance(change, Delete) else change.content.path

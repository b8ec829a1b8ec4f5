"""Generates the SQL that finds erased keys in rows, and what a load makes of the rows that it finds."""

from collections.abc import Mapping, Sequence

from dwa_core.frozen import frozen
from dwa_core.generate.batch import Overlay, Search
from dwa_core.generate.dialect import Dialect
from dwa_core.project.resolve.erasing import ErasureReach, KeyHolder, KeyList, Rule
from dwa_core.project.resolve.field_uses import conditions_of
from dwa_core.project.resolve.published import is_within
from dwa_core.project.resolve.resolved import Expression, Group, Target
from dwa_core.project.spec.columns import Column
from dwa_core.project.spec.types import Kind


@frozen
class KeyListSql:
    """This is the SQL for where the engine finds one list's erased keys, and their secrets."""

    keys: str
    secrets: Sequence[str]


class Searches:
    def __init__(self, dialect: Dialect, reach: ErasureReach, lists: Mapping[KeyList, KeyListSql]) -> None:
        self.dialect, self.reach, self.lists = dialect, reach, lists
        self._sql, self._mappings = dialect.macros("erased_keys"), dialect.macros("mappings")

    def in_columns(self, holder: KeyHolder, columns: Sequence[Column], number: int = 1) -> Search:
        """Return the search of a table that has a holder's keys in these columns."""
        parts = [(f"p.{self.dialect.quote(column.name)}", column.type) for column in columns]
        listed, token = self.lists[holder.keys], columns[holder.tokens[0]] if holder.tokens else None
        return Search(number, listed.keys, listed.secrets, self._sql.text_of(parts), token)

    def in_records(self, rule: Rule, condition: str, number: int = 1) -> Search:
        """Return the search of a source's records. Its calculations run only where the condition holds."""
        needed, parts = f"p.dwa_token_{number} IS NULL AND {condition}", []
        for value, column in zip(rule.key, rule.holder.columns, strict=True):
            part = self._mappings.value_of(value, column.type, needed)
            parts.append((self.dialect.d.trim(part) if column.type.kind is Kind.VARCHAR else part, column.type))
        tokens = [Column(field.stored.name, field.column.type) for field in rule.token_fields]
        listed = self.lists[rule.holder.keys]
        return Search(number, listed.keys, listed.secrets, self._sql.text_of(parts), next(iter(tokens), None))

    def shield(self, rule: Rule) -> str:
        """Return the condition under which a load runs the calculations of a rule's key."""
        group, target = rule.group, rule.target
        if not (group and target):
            return str(self._sql.shield([], []))
        conditions, deletions = (
            [
                (predicate, [own.stored for own in predicate.fields if self.reach.changing(group, own)])
                for predicate in predicates
            ]
            for predicates in (conditions_of(group, target), _deletions(group, target))
        )
        return str(self._sql.shield(conditions, deletions))

    def overlays(self, group: Group) -> dict[str, Overlay]:
        """Return what is erased in each target's rows, by its label."""
        found = {target.label: self._overlay(group, target) for target in group.staged}
        return {label: overlay for label, overlay in found.items() if overlay.searches}

    def _overlay(self, group: Group, target: Target) -> Overlay:
        numbers: dict[Rule, int] = {}
        cleared, tokens, blinded = dict[str, list[int]](), dict[str, list[int]](), dict[str, list[int]]()

        def add(found: dict[str, list[int]], name: str, rule: Rule) -> None:
            found.setdefault(name, []).append(numbers.setdefault(rule, len(numbers) + 1))

        for rule in self.reach.rules_of(target):
            for column in (
                cleared_column
                for cleared_column in self.reach.cleared_by(rule.holder)
                if cleared_column.name in target.mapped
            ):
                add(cleared, column.name, rule)
            for place in rule.holder.tokens:
                add(tokens, rule.holder.columns[place].name, rule)
        for predicate in (*conditions_of(group, target), *_deletions(group, target)):
            for rule in dict.fromkeys(own for field in predicate.fields for own in self.reach.changing(group, field)):
                is_at_hand = rule.source == group.source.name and (rule.group is group or not rule.lookups)
                if is_at_hand and is_within(target.level, rule.level):
                    add(blinded, str(predicate), rule)
        searches = [self.in_records(rule, self.shield(rule), number) for rule, number in numbers.items()]
        return Overlay(searches, cleared, tokens, blinded)


def _deletions(group: Group, target: Target) -> list[Expression]:
    return [predicate for predicate in (group.truncate_when, group.delete_when) if predicate and target.sees(predicate)]

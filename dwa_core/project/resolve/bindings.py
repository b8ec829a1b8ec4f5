"""Resolves each mapping of a group: which value goes into which attribute of which object."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import NamedTuple

from dwa_core.project.resolve.entities import Model
from dwa_core.project.resolve.expressions import ExpressionError, Scope
from dwa_core.project.resolve.published import Field
from dwa_core.project.resolve.resolved import Value
from dwa_core.project.spec.mapping import Mapping, MappingGroup, split_target
from dwa_core.project.spec.model import Attribute, ModelObject, PlaceInFile
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.problems import Declared, Place, Problems, suggestion
from dwa_core.project.spec.source import LIST
from dwa_core.project.spec.types import DataType, Kind


class Instance(NamedTuple):
    """Names an object in one role. With `via`, a group can map an object more than once."""

    object: str
    role: str | None

    def __str__(self) -> str:
        return f"{self.object} via {self.role}" if self.role else self.object


@dataclass(frozen=True, eq=False)
class Binding:
    """Represents one resolved mapping: a value, and the attribute that it fills."""

    value: Value
    place: Place
    sort_order: int | None = None
    instance: Instance | None = None
    """This is None, like `attribute`, for a mapping that only filters or sorts."""
    attribute: Attribute | None = None

    @property
    def fields(self) -> list[Field]:
        tested = self.value.unchanged_when.fields if self.value.unchanged_when else []
        return [*filter(None, [self.value.field]), *self.value.fields, *tested]


@contextmanager
def reported(problems: Problems, place: Place) -> Iterator[None]:
    """Turn an ExpressionError in the block into a problem at this place, and go on after the block."""
    try:
        yield
    except ExpressionError as error:
        problems.add(place, error.problem, error.fix)


class Binder:
    """Resolves a group's `mappings` and its `autoMap` into bindings."""

    def __init__(self, group: Declared[MappingGroup], scope: Scope, model: Model, problems: Problems) -> None:
        self._group, self._scope, self._model, self._problems = group, scope, model, problems

    def bind(self) -> list[Binding]:
        bindings: list[Binding] = []
        taken: dict[tuple[Instance, str], Binding] = {}
        for index, mapping in enumerate(self._group.item.mappings):
            place = self._group.place.at("mappings", index)
            value = self._value(mapping, place)
            if mapping.to is None:
                bindings.append(Binding(value, place, mapping.sort_order))
            elif destination := self._destination(mapping.to, mapping.via, place):
                instance, attribute = destination
                binding = Binding(self._typed(value, attribute, place), place, mapping.sort_order, instance, attribute)
                first = taken.setdefault((instance, attribute.name), binding)
                if first is binding:
                    bindings.append(binding)
                else:
                    self._problems.add(
                        place,
                        f"{first.value.label} and {value.label} are both mapped to {mapping.to}",
                        "Keep one, combine them in an optionalCalculation, or move one to a group of its own.",
                    )
        bindings += self._automatic(set(taken))
        return bindings + list(self._places_in_file(bindings))

    def _places_in_file(self, bindings: list[Binding]) -> Iterator[Binding]:
        """Yield the bindings for the key of each object that declares none."""
        for instance, place in {binding.instance: binding.place for binding in bindings if binding.instance}.items():
            own = [binding for binding in bindings if binding.instance == instance]
            parts = [part for part in self._model.objects[instance.object].key if isinstance(part, PlaceInFile)]
            if parts and any(field.level for binding in own for field in binding.fields):
                problem = f"{instance} has no business key, so the elements of a list could not be told apart"
                self._problems.add(place, problem, "Set businessKey: true on the attributes that identify it.")
            for part in (part for part in parts if all(binding.attribute != part for binding in own)):
                # Not through the scope, where a file's own column of that name would win.
                (provided,) = (field for field in self._scope.provided if field.column.name == part.filled_by)
                yield Binding(Value(provided), place, None, instance, part)

    def _value(self, mapping: Mapping, place: Place) -> Value:
        field = calculation = predicate = unchanged = None
        with reported(self._problems, place.at("from")):
            field = self._scope.require(mapping.from_) if mapping.from_ else None
        if field and mapping.optional_calculation:
            with reported(self._problems, place.at("optionalCalculation")):
                calculation = self._scope.expression(
                    mapping.optional_calculation, place.at("optionalCalculation"), field
                )
        if field and mapping.filter:
            with reported(self._problems, place.at("filter")):
                predicate = self._scope.filter(field, mapping.filter, place.at("filter"))
        if field and mapping.unchanged_when:
            with reported(self._problems, place.at("unchangedWhen")):
                unchanged = self._scope.filter(field, mapping.unchanged_when, place.at("unchangedWhen"))
        if mapping.optional_calculation and not calculation:
            return Value(None)  # Reported above. Without a field, its type is not held against it too.
        constant = (
            field.spec.field_key.replace(LIST, "") if field and mapping.use_field_name_as_value else mapping.value
        )
        return Value(field, constant, calculation, predicate, unchanged)

    def _destination(self, to: str, via: str | None, place: Place) -> tuple[Instance, Attribute] | None:
        name, attribute_name = split_target(to, self._model.objects)
        if not attribute_name:
            self._problems.add(place.at("to"), f'"{to}" names no attribute', "Write to: Object.Attribute.")
            return None
        if not (model := self._object(name, place.at("to"))):
            return None
        if attribute := model.attribute(attribute_name):
            return Instance(name, via), attribute
        if renamed := model.new_name(attribute_name):
            fix = f"It is renamed: write {name}.{renamed}."
        else:
            fix = f"{suggestion(attribute_name, [other.name for other in model.attributes])} Or remove the mapping."
        self._problems.add(place.at("to"), f'orphaned mapping: {name} has no attribute "{attribute_name}"', fix)
        return None

    def _object(self, name: str, place: Place) -> ModelObject | None:
        if name not in self._model.objects and name not in self._problems.broken:
            self._problems.add(
                place,
                f'orphaned mapping: there is no object "{name}"',
                f"{suggestion(name, self._model.objects)} Or remove the mapping.",
            )
        return self._model.objects.get(name)

    def _automatic(self, taken: set[tuple[Instance, str]]) -> Iterator[Binding]:
        """Yield the bindings of `autoMap`, for the attributes that no mapping has taken."""
        name, place = self._group.item.auto_map, self._group.place.at("autoMap")
        if not name or not (model := self._object(name, place)):
            return
        instance = Instance(name, None)
        # Of fields with one name, the least nested wins.
        fields = sorted(self._scope.fields, key=lambda field: -len(field.spec.steps))
        by_name = {
            loose(name): field for field in fields for name in (field.spec.field_key, field.key.replace(".", ""))
        }
        by_name |= {loose(field.spec.field_alias): field for field in fields if field.spec.field_alias}
        for attribute in model.attributes:
            field = self._scope.find(attribute.name) or by_name.get(loose(attribute.name))
            if field and (instance, attribute.name) not in taken:
                yield Binding(self._typed(Value(field), attribute, place), place, None, instance, attribute)

    def _typed(self, value: Value, attribute: Attribute, place: Place) -> Value:
        """Check that the value fits the attribute, and give a constant its standard spelling."""
        wanted = attribute.data_type
        if value.constant is not None:
            try:
                return replace(value, constant=spelled(value.constant, wanted))
            except (ValueError, ArithmeticError):
                self._problems.add(
                    place,
                    f'"{value.constant}" is not a value of {attribute.name}, which is {wanted}',
                    "Change the value, or the attribute's dataType.",
                )
        elif value.field and not value.calculation and not value.field.column.type.fits(wanted):
            self._problems.add(
                place,
                f"{value.label} is {value.field.column.type}, and could lose information "
                f"in {attribute.name}, which is {wanted}",
                "Give both the same dataType, or say how to convert it in an optionalCalculation.",
            )
        return value


_SPELLINGS: dict[Kind, tuple[str, Callable[[str], object]]] = {
    Kind.INTEGER: (r"[+-]?\d{1,18}", int),
    Kind.DECIMAL: (r"[+-]?\d+(\.\d+)?", str),
    Kind.BOOLEAN: (r"(?i:true|false)", str.lower),
    Kind.DATE: (r"[\d-]+", date.fromisoformat),
    Kind.TIME: (r"[\d:]+(\.\d{1,6})?", time.fromisoformat),
    Kind.TIMESTAMP: (r"[\d:T -]{10}([T ][\d:]+(\.\d{1,6})?)?", datetime.fromisoformat),
}


def spelled(text: str, wanted: DataType) -> str:
    """Return a constant in its standard spelling. Raises ValueError or ArithmeticError if it is not of the type."""
    if wanted.kind not in _SPELLINGS:
        return text
    pattern, parse = _SPELLINGS[wanted.kind]
    if not re.fullmatch(pattern, text, re.ASCII):
        raise ValueError(text)
    if wanted.kind is Kind.DECIMAL:
        too_fine = len(text.partition(".")[2].rstrip("0")) > wanted.scale
        if too_fine or Decimal(text).copy_abs() >= 10 ** (wanted.precision - wanted.scale):
            raise ValueError(text)
    value = parse(text)
    return value.isoformat("microseconds") if isinstance(value, time) else str(value)

"""Declares the immutable values that all packages pass around."""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """Make a dataclass that compares, hashes and prints by its fields, and to which mypy lets nothing be assigned.

    `dataclass(frozen=True)` compiles six methods for each class, which was a quarter of the time that `dwa` took to
    start. This compiles only `__init__`.
    """
    declared = fields(dataclass(cls, eq=False, repr=False))  # type: ignore[arg-type]
    compared = attrgetter("__class__", *(own.name for own in declared if own.compare))
    hashed = attrgetter("__class__.__name__", *(own.name for own in declared if own.compare and own.hash is not False))

    def equals(self: Any, other: Any) -> Any:
        return compared(self) == compared(other) if self.__class__ is other.__class__ else NotImplemented

    def shown(self: Any) -> str:
        values = ", ".join(f"{own.name}={getattr(self, own.name)!r}" for own in declared if own.repr)
        return f"{self.__class__.__qualname__}({values})"

    for name, method in (("__eq__", equals), ("__hash__", lambda self: hash(hashed(self))), ("__repr__", shown)):
        setattr(cls, name, method)
    return cls

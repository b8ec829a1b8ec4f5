"""Holds the classification of a column."""

from collections.abc import Iterable

from dwa_core.frozen import frozen
from dwa_core.project.resolve.published import Field


@frozen
class Classes:
    """Says which categories a column has, and whether it is sensitive. It is false if there is nothing to say."""

    categories: tuple[str, ...] = ()
    is_sensitive: bool = False

    @classmethod
    def of(cls, fields: Iterable[Field]) -> "Classes":
        classified = [field for field in fields if field.category or field.is_sensitive]
        return cls.joined(cls((field.category,) if field.category else (), field.is_sensitive) for field in classified)

    @classmethod
    def joined(cls, classes: Iterable["Classes"]) -> "Classes":
        """Return the classification of a value that is made from all of these."""
        if not (own := [column_classes for column_classes in classes if column_classes]):
            return cls()
        return cls(
            tuple(sorted({name for column_classes in own for name in column_classes.categories})),
            any(column_classes.is_sensitive for column_classes in own),
        )

    def __bool__(self) -> bool:
        return self.is_sensitive or bool(self.categories)

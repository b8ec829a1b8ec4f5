"""Lets a file be read again by the names that its fields had when it was first read."""

import json

from dwa_core.ledger.contents import packed
from dwa_core.ledger.records import File
from dwa_core.project.spec.source import Source, SourceField


class _FieldWithFormerNames(SourceField):
    """This is a field that also goes by the names under which a file was first read."""

    first_names: tuple[str, ...] = ()

    @property
    def other_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(name.rpartition(".")[2] for name in self.first_names), *super().other_names]))

    @property
    def spellings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.first_names, *super().spellings]))


def as_first_read(source: Source, earlier: File | None) -> Source:
    """Return the source with its fields under the names by which these bytes were read before, if they were."""
    if not earlier or not earlier.read_as:
        return source
    pairs = zip(json.loads(earlier.fields_found or "[]"), json.loads(earlier.read_as), strict=True)
    names = {key: (own,) if isinstance(own, str) else tuple(own) for key, own in pairs}
    fields = (
        _FieldWithFormerNames.model_construct(**dict(field), first_names=names.get(field.key, ()))
        for field in source.fields
    )
    return source.model_copy(update={"fields": tuple(fields)})


def names_read_by(source: Source, found: tuple[str, ...]) -> str | None:
    """Return what `File.read_as` keeps of a reading."""
    names = {
        field.key: list(getattr(field, "first_names", ())) or [field.key, *filter(None, [field.renamed_from])]
        for field in source.fields
    }
    return packed([names[key] for key in found]) if any(names[key] != [key] for key in found) else None

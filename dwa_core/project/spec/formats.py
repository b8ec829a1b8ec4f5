"""Declares `format` on a source: how to read a file, where the file itself does not tell."""

import codecs
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from dwa_core.project.spec.base import Spec, Text

FileType = Literal["csv", "fixed", "json", "jsonl", "xml", "parquet", "avro", "excel", "delta"]
Compression = Literal["none", "gzip", "bz2", "zstd", "zip"]


class Format(Spec):
    type: FileType | None = None
    """The file format. By default, the extension tells."""
    compression: Compression | None = None
    """The compression. By default, the extension tells."""
    delimiter: Annotated[str, Field(min_length=1, max_length=20)] | None = None
    """What stands between values: one character or several. By default, it is found from the header."""
    line_end: Annotated[str, Field(max_length=20)] | None = None
    """What ends a record, if not a line break. Empty for records of fixed width with nothing between them."""
    quote: Annotated[str, Field(max_length=1)] = '"'
    """The character around a quoted value, or empty for none."""
    escape: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """What stands before a quote inside a value, such as a backslash. By default, the quote is doubled."""
    header: bool = True
    """Whether the first line names the columns. Without a header, fields go by position."""
    skip_rows: Annotated[int, Field(ge=0)] = 0
    """How many lines to pass over at the start."""
    skip_last_rows: Annotated[int, Field(ge=0, le=1000)] = 0
    """How many lines to pass over at the end, such as a total. Empty ones do not count."""
    encoding: Text = "utf-8"
    """The text encoding, by any name that Python knows."""
    null_values: tuple[str, ...] = ()
    """Texts that mean NULL."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default, it is found from the values."""
    sheet: Text | None = None
    """The worksheet to read. By default, it is the one that has the fields."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("Name an encoding such as utf-8, utf-16 or windows-1252.") from None
        return codecs.lookup(encoding).name

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        delimiter, marks = self.delimiter or "", self.quote + (self.escape or "")
        if not marks.isascii() or set(marks) & set(f"{delimiter}{self.line_end or ''}\r\n\0"):
            raise ValueError("Use ASCII characters as quote and escape, and none that is in delimiter or lineEnd.")
        if any(end in delimiter for end in ([self.line_end] if self.line_end else "\r\n")):
            raise ValueError("Use a delimiter that has no line end in it.")
        return self

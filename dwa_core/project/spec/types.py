"""Defines the data types, and which of them convert into which without loss."""

import re
from difflib import get_close_matches
from enum import StrEnum
from functools import lru_cache

from dwa_core.frozen import frozen

MAX_PRECISION = 38
_INTEGER_DIGITS = 19
_DECIMAL = re.compile(r"decimal\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)", re.IGNORECASE)
# A custom type goes into SQL as it is written, so it may hold nothing but a type.
_CUSTOM = re.compile(r"[A-Za-z][\w ]*(\([\w ,]*\)[\w ]*)?(\[\d*\])*", re.ASCII)
_ENGINES_OWN = re.compile(
    r"(?i)timestamp(tz|_)|timetz|n?varchar\b ?\(|nvarchar|datetime|uinteger|time(stamp)? ?[(w]|\w+\["
)


class Kind(StrEnum):
    VARCHAR = "Varchar"
    INTEGER = "Integer"
    DECIMAL = "Decimal"
    BOOLEAN = "Boolean"
    TIME = "Time"
    DATE = "Date"
    TIMESTAMP = "Timestamp"
    CUSTOM = "Custom"


_BUILT_IN = [kind.value for kind in Kind if kind is not Kind.CUSTOM]


@frozen
class DataType:
    """Represents one of DWA's built-in types, or a custom one that only the target knows."""

    kind: Kind
    precision: int = MAX_PRECISION
    scale: int = 9
    custom: str = ""

    @classmethod
    @lru_cache(maxsize=1024)
    def parse(cls, text: str) -> "DataType":
        text = text.strip()
        if match := _DECIMAL.fullmatch(text):
            precision, scale = int(match[1]), int(match[2] or 0)
            if not 1 <= precision <= MAX_PRECISION or scale > precision:
                raise ValueError(f"Write Decimal(p,s) with p from 1 to {MAX_PRECISION} and s at most p.")
            return cls(Kind.DECIMAL, precision, scale)
        if text.title() in _BUILT_IN:
            return cls(Kind(text.title()))
        if not _CUSTOM.fullmatch(text):
            raise ValueError(
                "Use Varchar, Integer, Decimal(p,s), Boolean, Time, Date, Timestamp or a type of the "
                "target. Inside { }, quote a type that has a comma."
            )
        close = get_close_matches(text.title(), _BUILT_IN, n=1, cutoff=0.8)
        if close and not _ENGINES_OWN.match(text):
            raise ValueError(f'Did you mean "{close[0]}"?')
        return cls(Kind.CUSTOM, custom=text.upper())

    @property
    def guard(self) -> "DataType | None":
        """Return the built-in type that values must have, if this is a custom type that an engine would round into."""
        if re.fullmatch(r"U?(TINY|SMALL|BIG|BYTE)?INT(EGER|\d+)?|LONG|SHORT", self.custom):
            return DataType(Kind.INTEGER)
        if match := re.fullmatch(r"(?:NUMERIC|NUMBER|DEC) ?\( ?(\d+) ?(?:, ?(\d+) ?)?\)", self.custom):
            return DataType(Kind.DECIMAL, min(int(match[1]), MAX_PRECISION), int(match[2] or 0))
        return None

    @property
    def has_day(self) -> bool:
        return self.kind in (Kind.DATE, Kind.TIMESTAMP)

    def fits(self, other: "DataType") -> bool:
        """Return whether every value of this type is also, exactly, a value of the other."""
        match self.kind, other.kind:
            case Kind.DECIMAL, Kind.DECIMAL:
                return self.scale <= other.scale and self._whole_digits <= other._whole_digits
            case Kind.INTEGER, Kind.DECIMAL:
                return other._whole_digits >= _INTEGER_DIGITS
            case Kind.DECIMAL, Kind.INTEGER:
                return self.scale == 0 and self.precision < _INTEGER_DIGITS
            case Kind.DATE, Kind.TIMESTAMP:
                return True
            case kind, Kind.VARCHAR:
                return kind is not Kind.CUSTOM
        return self == other

    def widens_to(self, other: "DataType") -> bool:
        """Return whether a column can be given the other type in place.

        Text is no widening: a file may have had 007 for 7.
        """
        return self != other and self.fits(other) and other.kind is not Kind.VARCHAR

    @property
    def _whole_digits(self) -> int:
        return self.precision - self.scale

    def __str__(self) -> str:
        if self.kind is Kind.DECIMAL:
            return f"Decimal({self.precision},{self.scale})"
        return self.custom or self.kind.value


VARCHAR = DataType(Kind.VARCHAR)
INTEGER = DataType(Kind.INTEGER)
BOOLEAN = DataType(Kind.BOOLEAN)
DATE = DataType(Kind.DATE)
TIME = DataType(Kind.TIME)
TIMESTAMP = DataType(Kind.TIMESTAMP)
SHA1 = DataType(Kind.CUSTOM, custom="BINARY(20)")
"""A hash column of this type has SHA-1's bytes. Each engine has its own name for it."""

"""Matches paths against a glob whose date codes give a file's delivery time."""

import re
from collections.abc import Callable, Iterable
from dataclasses import field
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from itertools import compress, repeat
from typing import cast

from dwa_core.frozen import frozen

DELTA_LOG = "_delta_log"
MAX_WILDCARDS = 6
_CODE_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "M": 2, "S": 2}
_TOKEN = re.compile(r"(?<![^/])\*\*/|\*+|\?|\[!?[^\]/]+\]|%.?|[^*?\[%]+|\[", re.DOTALL)


@frozen
class PathPattern:
    """Represents a source's `path` or `fullPath`, such as `orders_%Y-%m-%d*.csv`."""

    text: str
    prefix: str = field(compare=False)
    """Every matching path starts with this, so a listing can be narrowed to it."""
    expression: str = field(compare=False)
    """This regular expression matches the rest of the path. Many sources share one, which is compiled once."""
    codes: tuple[str, ...] = field(compare=False, default=())
    """These are the date codes of the expression's groups, in order."""
    is_hidden: bool = field(compare=False, default=False)

    @cached_property
    def _match(self) -> Callable[..., re.Match[str] | None]:
        """Return the matcher. Python's starts faster than RE2, but each further wildcard multiplies its work."""
        if self.text.replace("**", "*").count("*") < 2:
            return re.compile(self.expression).fullmatch
        import re2

        return cast(re.Pattern[str], re2.compile(self.expression)).fullmatch

    @classmethod
    def of_delta_log(cls, folder: str) -> "PathPattern":
        """Return the pattern of the commits of the Delta table in this folder."""
        return cls(f"{folder}/{DELTA_LOG}/*.json", f"{folder}/{DELTA_LOG}/", r"[0-9]{20}\.json", is_hidden=True)

    @classmethod
    def parse(cls, text: str) -> "PathPattern":
        if "\\" in text or any(part in ("", ".", "..") for part in text.split("/")):
            raise ValueError("Write a path inside the published folder, with / between its parts.")
        if not is_data(text):
            raise ValueError("Names that start with _ or . are never data. Rename the files.")
        tokens = _TOKEN.findall(text)
        if sum(token.startswith("*") for token in tokens) > MAX_WILDCARDS:
            raise ValueError(f"Use at most {MAX_WILDCARDS} * wildcards.")
        prefix = "" if text[0] in "*?[%" else tokens.pop(0)
        around = zip([prefix or "/", *tokens], tokens, [*tokens[1:], "/"], strict=False)
        expression = "".join(_translate(token, _sets_apart(before, after)) for before, token, after in around)
        codes = tuple(token[1] for token in tokens if token.startswith("%") and token != "%%")
        if codes and not {"Y", "y"} & set(codes):
            raise ValueError("A delivery time needs a year. Add %Y to the date codes.")
        try:
            for token in (token for token in tokens if token.startswith("[")):
                re.compile(_translate(token))
        except re.error:
            raise ValueError("Write a set of characters like [abc] or [0-9].") from None
        return cls(text, prefix, expression, codes)

    @property
    def is_dated(self) -> bool:
        return bool(self.codes)

    def matches(self, path: str) -> bool:
        return bool(self.among([path]))

    def among(self, paths: Iterable[str]) -> list[str]:
        """Return the paths that it matches."""
        return self.among_prefixed([path for path in paths if path.startswith(self.prefix)])

    def among_prefixed(self, paths: list[str]) -> list[str]:
        """Return the paths that it matches, of some that all start with its prefix."""
        found = list(compress(paths, map(self._match, paths, repeat(len(self.prefix)))))
        if len(set(self.codes)) < len(self.codes):
            found = list(filter(self._date_in, found))
        # One look at all of them together nearly always shows that none is hidden.
        return found if self.is_hidden or is_data("/".join(found)) else list(filter(is_data, found))

    def _date_in(self, path: str) -> dict[str, str]:
        """Return the digits of each date code; none if a code that is repeated has two values."""
        match = self._match(path[len(self.prefix) :]) if path.startswith(self.prefix) else None
        values = zip(self.codes, match.groups() if match else (), strict=False)
        pairs = {(code, digits.zfill(_CODE_WIDTHS[code])) for code, digits in values}
        return dict(sorted(pairs)) if len(pairs) == len(set(self.codes)) else {}

    def after_date(self, path: str) -> str:
        """Return what follows the date codes in a path, which tells the parts of one delivery apart."""
        rest = path[len(self.prefix) :]
        return rest[match.end(len(self.codes)) :] if self.codes and (match := self._match(rest)) else path

    def time_in(self, path: str, zone: tzinfo) -> datetime | None:
        """Return the UTC time that the path's date codes spell, if any. Raises ValueError if it is no date."""
        if not (codes := self._date_in(path)):
            return None
        local = datetime.strptime(" ".join(codes.values()), " ".join(f"%{code}" for code in codes))
        return local.replace(tzinfo=zone).astimezone(UTC).replace(tzinfo=None)

    def __str__(self) -> str:
        return self.text


def is_listed(path: str) -> bool:
    """Return whether a listing includes a path.

    A hidden file may be a marker, but nothing in a hidden folder is, except in the log of a Delta table.
    """
    return is_data(f"/{path}".rpartition("/")[0].removesuffix(f"/{DELTA_LOG}"))


def is_data(path: str) -> bool:
    """Return whether no part of a path starts with `_` or `.`."""
    return not (path.startswith(("_", ".")) or "/_" in path or "/." in path)


def _sets_apart(before: str, after: str) -> bool:
    """Return whether no digit can stand next to a date code between these tokens, so it needs no leading zero."""
    return not (before[0] in "*?[%" or after[0] in "*?[%" or before[-1].isdigit() or after[0].isdigit())


def _translate(token: str, is_apart: bool = False) -> str:
    """Return the regular expression for one token of a pattern."""
    if token == "**/":
        return "(?:[^/]+/)*"
    if token.startswith("*"):
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token.startswith("[") and token != "[":
        negated = token.startswith("[!")
        members = "-".join(map(re.escape, re.split("-+", token[1 + negated : -1])))
        return f"[{'^/' * negated}{members}]"
    if token == "%%":
        return "%"
    if not token.startswith("%"):
        return re.escape(token)
    code = token[1:]
    if code not in _CODE_WIDTHS:
        raise ValueError(f"The date codes are %{', %'.join(_CODE_WIDTHS)}. Write %% for a percent sign.")
    width = _CODE_WIDTHS[code]
    return f"([0-9]{{{1 if is_apart and code not in 'Yy' else width},{width}}})"

"""Gives DWA's schemas their `schemaPrefix`, in the SQL that is about to be sent.

Templates, stored definitions and users all write `core.customer`. Only here does that become `dev_core.customer`, so
the same project, and a copy of the same ledger, serve every environment. No other character is changed.
"""

import logging
import re
from collections.abc import Iterator
from functools import cache

from dwa_core.frozen import frozen
from dwa_core.project.resolve.parsing import parse_all
from dwa_core.project.spec.engines import AnyTarget
from dwa_core.project.spec.naming import SCHEMAS

_AS_WRITTEN = "/* as written */ "
_NAMES = "|".join(SCHEMAS)
_CONTEXT_CHARACTERS = 200
_MOST_NESTED_COMMENTS = 8
_DOT = re.compile(r"\s*\.")
_OWNER = re.compile(r"""["`\[]?([^\s"`\[\].,()]*)["`\]]?\s*\.\s*$""")
_BEFORE_SCHEMA = re.compile(
    r"""\b(?:SCHEMA(?:\s+IF(?:\s+NOT)?\s+EXISTS)?|USE|(?:TABLES|VIEWS)\s+(?:IN|FROM)
        |search_path\s*(?:=|TO)(?:\s*[\w"$]+\s*,)*)\s*$""",
    re.IGNORECASE | re.VERBOSE,
)
# Text that the engine goes on to read as SQL, or as the name of a table.
_BEFORE_CODE = re.compile(
    r"""\b(?:DO|AS|IMMEDIATE|EXECUTE(?:\s+FORMAT\s*\()?|LANGUAGE\s+\w+|REGCLASS\s*:=
        |(?:NEXTVAL|CURRVAL|SETVAL|TO_REGCLASS|IDENTIFIER|TABLE|QUERY_TABLE|PG_\w+_SIZE)\s*\(
        |(?:(?:EXEC|EXECUTE|OBJECT_ID|COL_LENGTH)\s*\(|sp_executesql|sp_rename)\s*N?)\s*$""",
    re.IGNORECASE | re.VERBOSE,
)
_AFTER_CODE = re.compile(r"\s*(?:::|AS\s)\s*REGCLASS\b", re.IGNORECASE)
_ANY_NAME = re.compile(rf"\b(?:{_NAMES})\b", re.IGNORECASE)


def as_written(sql: str) -> str:
    """Mark a statement whose names are the engine's own already, so that no prefix is added."""
    return _AS_WRITTEN + sql


@frozen
class SchemaPrefix:
    text: str = ""
    dialect: str = "duckdb"
    database: str = ""
    """A name of three parts is DWA's only if it starts with this."""

    @classmethod
    def of(cls, target: AnyTarget, database: str = "") -> "SchemaPrefix":
        return cls(target.schema_prefix, target.sql_dialect, database.lower())

    def applied(self, sql: str) -> str:
        """Return the SQL with the prefix before each mention of one of DWA's schemas."""
        if not self.text or sql.startswith(_AS_WRITTEN):
            return sql.removeprefix(_AS_WRITTEN)
        pieces, end = [], 0
        for start in self._places(sql):
            pieces += [sql[end:start], self.text.upper() if sql[start].isupper() else self.text]
            end = start
        return "".join([*pieces, sql[end:]])

    def _places(self, sql: str) -> list[int]:
        places, qualifiers, others, tokens = [], dict[int, str](), set[str](), _tokens(self.dialect)
        if "--" in sql or "/" in sql:
            sql = tokens.sub(lambda token: " " * len(token[0]) if token["comment"] else token[0], sql)
        for token in tokens.finditer(sql):
            if token.lastgroup == "text":
                places += self._in_text(sql, token)
            elif token.lastgroup == "name":
                name, before = token[0].strip('"`[]').lower(), _before(sql, token)
                start = token.start() + (len(name) < len(token[0]))
                if owner := before.rstrip().endswith(".") and _OWNER.search(before):
                    is_schema = owner[1].lower() == self.database and (
                        _DOT.match(sql, token.end()) or _BEFORE_SCHEMA.search(before[: owner.start()])
                    )
                elif _DOT.match(sql, token.end()):
                    qualifiers[start] = name
                    continue
                else:
                    is_schema = _BEFORE_SCHEMA.search(before)
                if is_schema:
                    places.append(start)
                else:
                    others.add(name)
        # A table, an alias or a column may have the name of a schema. Only then must the SQL be parsed.
        aliases = set() if others.isdisjoint(qualifiers.values()) else set(self._aliases(sql))
        return sorted([*places, *(place for place in qualifiers if place not in aliases and place - 1 not in aliases)])

    def _in_text(self, sql: str, token: re.Match[str]) -> list[int]:
        if not _ANY_NAME.search(token[0]) or not (
            _BEFORE_CODE.search(_before(sql, token)) or _AFTER_CODE.match(sql, token.end())
        ):
            return []
        mark = token[0].index("$", 1) + 1 if token[0].startswith("$") else token[0].index("'") + 1
        # Doubled quotes keep their length, so that places within the text are places in the statement.
        code = token[0][mark:-mark] if token[0].startswith("$") else token[0][mark:-1].replace("''", "' ")
        return [token.start() + mark + place for place in self._places(code)]

    def _aliases(self, sql: str) -> Iterator[int]:
        """Give the places where a name qualifies a column. In SQL that cannot be parsed, each is taken for a schema."""
        import sqlglot

        logging.getLogger("sqlglot").setLevel(logging.ERROR)  # It would log each statement that it does not know.
        try:
            trees = parse_all(sql, read=self.dialect)
        except sqlglot.errors.SqlglotError:
            return
        for tree in filter(None, trees):
            for column in tree.find_all(sqlglot.exp.Column):
                if len(column.parts) == 2 and "start" in column.parts[0].meta:
                    yield column.parts[0].meta["start"]


def _before(sql: str, token: re.Match[str]) -> str:
    return sql[max(0, token.start() - _CONTEXT_CHARACTERS) : token.start()]


@cache
def _tokens(dialect: str) -> re.Pattern[str]:
    """Return the pattern of the schemas' names, and of all in which such a word is no name."""
    plain, escaped = r"'(?:[^']++|'')*+'", r"'(?:[^'\\]++|\\.|'')*+'"
    text = escaped if dialect in ("snowflake", "databricks") else rf"(?<!\w)E{escaped}|{plain}"
    text = rf"(?<!\w)R'[^']*+'|{text}" if dialect == "databricks" else text
    nested = "(?!)"
    for _ in range(_MOST_NESTED_COMMENTS):
        nested = rf"/\*(?:(?!/\*|\*/).|{nested})*+\*/"
    comment = r"--[^\r\n]*|" + (r"//[^\r\n]*|/\*.*?\*/" if dialect == "snowflake" else nested)
    quoted = r'"(?:[^"\\]++|\\.)*+"|`[^`]*+`' if dialect == "databricks" else r'"[^"]*+"'
    bracketed = ""
    if dialect == "tsql":
        text, quoted, bracketed = plain, rf"{quoted}|\[(?:[^\]]++|\]\])*+\]", rf"\[(?:{_NAMES})\]|"
    return re.compile(
        rf"""(?P<comment>{comment})|(?P<text>{text}|(?<![\w$])\$(?P<tag>(?:[a-z_]\w*)?)\$.*?\$(?P=tag)\$)"""
        rf"""|(?P<name>{bracketed}"(?:{_NAMES})"|`(?:{_NAMES})`|(?<![\w$])(?:{_NAMES})(?![\w$]))|{quoted}""",
        re.IGNORECASE | re.DOTALL,
    )

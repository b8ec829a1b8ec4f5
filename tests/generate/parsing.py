"""Parses generated SQL with SQLFluff."""

from sqlfluff.core import FluffConfig, Linter


def unparsed(sql, dialect):
    config = FluffConfig(
        overrides={"dialect": dialect, "templater": "raw", "large_file_skip_byte_limit": 0, "max_parse_nodes": 0}
    )
    return [str(each)[:400] for each in Linter(config=config).parse_string(sql).violations]

"""Erasing, and looking for what is left."""

import json

import duckdb


def erase(site, *arguments, exit_code=0):
    result = site.command("erase", *arguments, "--json")
    assert result.exit_code == exit_code, result.output
    report = json.loads(result.stdout)
    assert report.get("isFinished", True), report
    return report.get("erased", report)


def places_with(site, *markers):
    """List the tables, and the files of DWA's own, that have one of these texts, in any case."""
    found = []
    with site.opened(read_only=True) as embedded, embedded.services.warehouse.session() as session:
        dialect = embedded.services.dialect
        for row in session.query(dialect.macros("ddl").catalog(["dwa", "published", "ensemble", "core", "mart"])):
            rows = session.query(f"SELECT * FROM {dialect.table(*row['name'].split('.'))}")
            found += [row["name"]] * any(_has(str(value), markers) for each in rows for value in each.values())
    return found + files_with(site, *markers)


def _has(text, markers):
    lowered = text.lower()
    return any(each.lower() in lowered for each in markers)


def files_with(site, *markers):
    """List the files of DWA's own that have one of these texts, in any case."""
    found = []
    for path in sorted(site.folder.rglob("*")):
        name = path.relative_to(site.folder).as_posix()
        if path.is_file() and not name.startswith("published/") and path.suffix != ".yaml":
            unpacked = str(duckdb.read_parquet(str(path)).fetchall()) if path.suffix == ".parquet" else ""
            # Most of a database's file is runs of zeros.
            stored = b"\0".join(filter(None, path.read_bytes().split(bytes(1024))))
            found += [name] * _has(unpacked + stored.decode("latin-1"), markers)
    return found


def sensitive(key, data_type="Varchar"):
    return {"fieldKey": key, "dataType": data_type, "classification": {"sensitive": True}}

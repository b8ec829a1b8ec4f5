"""Writes the site as one HTML file, which works from a folder, a mail or any static host."""

import json
import re
from base64 import b64encode
from dataclasses import is_dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic.alias_generators import to_camel

from dwa_core import __version__
from dwa_core.docsite.diagrams import drawings_of
from dwa_core.docsite.entries import entries_of, id_of
from dwa_core.exports.files import write_generated
from dwa_core.project.resolve.project import Project
from dwa_core.reports.lineage import lineage
from dwa_core.reports.scripts import offline_dialect

_MARK = '<meta name="generator" content="dwa docs'
_PACKAGE = Path(__file__).resolve().parent.parent
_OWN, _CONSOLE = _PACKAGE / "docsite/static", _PACKAGE / "console/static"
_SHEETS = (
    *(_CONSOLE / f"css/{name}.css" for name in ("base", "controls", "panels", "tables", "diagrams")),
    _OWN / "site.css",
)
_IMPORT = re.compile(r'(?m)(\bfrom |^import )"(\.[^"]+)";$')
_camel = cache(to_camel)


def write_site(project: Project, folder: Path) -> Path:
    """Write `index.html` into a folder, and return its path. The same project gives the same bytes."""
    loader = FileSystemLoader([_OWN, _PACKAGE / "console/templates"])
    template = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("site.html")
    modules = json.dumps({"imports": _modules(_OWN / "site.js")})
    start = f'import "{_name_of(_OWN / "site.js")}";'
    text = template.render(
        title=project.folder.name,
        environment=project.environment,
        version=__version__,
        logo=_data_url("image/svg+xml", (_CONSOLE / "logo.svg").read_text(encoding="utf-8")),
        styles="".join(sheet.read_text(encoding="utf-8") for sheet in _SHEETS),
        theme=_data_url("text/javascript", (_CONSOLE / "js/theme.js").read_text(encoding="utf-8")),
        modules=modules,
        start=start,
        hashes=[b64encode(sha256(script.encode()).digest()).decode() for script in (modules, start)],
        # With no "<" in it, no description can end the element that holds it.
        content=json.dumps(_content(project), default=_plain, separators=(",", ":")).replace("<", "\\u003c"),
    )
    write_generated(path := folder / "index.html", text, _MARK)
    return path


def _content(project: Project) -> dict[str, Any]:
    entries, edges = entries_of(project, offline_dialect(project, None)), lineage(project)
    flows = [(id_of(edge.origin), id_of(edge.destination)) for edge in edges if edge.origin]
    return {
        "entries": entries,
        "edges": [
            {
                "from": edge.origin and [id_of(edge.origin), edge.origin.column],
                "to": [id_of(edge.destination), edge.destination.column],
                "kind": edge.kind,
                "via": edge.via,
                "detail": edge.detail,
            }
            for edge in edges
        ],
        "drawings": drawings_of(entries, [(start, end) for start, end in flows if start != end]),
    }


def _plain(value: object) -> dict[str, Any]:
    """Return a record's fields for JSON, in camel case."""
    assert is_dataclass(value)
    return {_camel(name): inner for name, inner in vars(value).items()}


def _modules(entry: Path) -> dict[str, str]:
    """Return an import map with a script and all that it imports, as a browser loads no module from a file."""
    found: dict[str, str] = {}
    for path in (waiting := [entry]):

        def renamed(match: re.Match[str], folder: Path = path.parent) -> str:
            waiting.append(imported := (folder / match[2]).resolve())
            return f'{match[1]}"{_name_of(imported)}";'

        if (name := _name_of(path)) not in found:
            code = _IMPORT.sub(renamed, path.read_text(encoding="utf-8"))
            found[name] = _data_url("text/javascript", f"{code}//# sourceURL={name}\n")
    return found


def _name_of(module: Path) -> str:
    return module.relative_to(_PACKAGE).as_posix()


def _data_url(kind: str, text: str) -> str:
    return f"data:{kind};charset=utf-8;base64,{b64encode(text.encode()).decode()}"

"""Writes what a project needs in a Git repository: what to ignore, and a workflow for GitHub Actions."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from dwa_core import __version__

WORKFLOW = Path(".github/workflows/dwa.yml")
_TEMPLATE = Path(__file__).parent.parent / "examples/github/dwa.yml"
_IGNORED = {
    "Data, and DWA's own files": ("/published/", "/.dwa/", "*.duckdb", "*.duckdb.wal", "*.duckdb.files/", "*.dump"),
    "Secrets": (".env", "*.p8", "*.pem", "local.settings.json", "decisions.json"),
}
_DRIVERS = ("databricks", "delta", "postgres", "sqlserver")


def ignore_data(folder: Path) -> None:
    """Add to the folder's `.gitignore` the lines that it lacks."""
    path = folder / ".gitignore"
    earlier = path.read_bytes() if path.exists() else b""
    known = earlier.decode(errors="replace").split()
    missing = {title: [line for line in lines if line not in known] for title, lines in _IGNORED.items()}
    added = ["\n".join([f"# {title}", *lines, ""]).encode() for title, lines in missing.items() if lines]
    if added:
        path.write_bytes(b"\n".join([earlier.rstrip(b"\n") + b"\n"] * bool(earlier) + added))


def write_workflow(folder: Path) -> Path | None:
    """Write the workflow, unless there is one. Return where it has to go, if the repository starts further up."""
    if (path := folder / WORKFLOW).exists():
        return None
    path.parent.mkdir(parents=True, exist_ok=True)
    text = _TEMPLATE.read_text(encoding="utf-8")
    text = text.replace("DWA_PACKAGE || ''", f"DWA_PACKAGE || '{installed_requirement()}'")
    path.write_text(text, encoding="utf-8", newline="\n")
    folder = folder.resolve()
    root = next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)
    return root / WORKFLOW if root and root != folder else None


def installed_requirement() -> str:
    """Return the pip requirement that installs this same DWA, or "" if it came from a folder or a file.

    A bare name is given only if this one came from an index, where the name could otherwise be someone else's.
    """
    try:
        distribution = metadata.distribution("dwa-core")
    except metadata.PackageNotFoundError:
        return ""
    offered = distribution.metadata.get_all("Provides-Extra") or []
    name = f"dwa-core[{','.join(extra for extra in _DRIVERS if extra in offered)}]"
    if not (origin := json.loads(distribution.read_text("direct_url.json") or "{}")):
        return f"{name}=={__version__}"
    url, commit = urlsplit(origin["url"]), origin.get("vcs_info", {}).get("commit_id")
    address = f"git+https://{url.netloc.rpartition('@')[2]}{url.path}@{commit}"
    return f"{name} @ {address}" if commit and url.scheme == "https" and re.fullmatch(r"[\w+:/.@~%-]+", address) else ""

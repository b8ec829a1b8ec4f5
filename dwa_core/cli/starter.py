"""Copies the projects that ship in the package."""

import json
from pathlib import Path

from dwa_core.cli.repository import ignore_data
from dwa_core.errors import InvalidCallError
from dwa_core.project.reading import is_project
from dwa_core.project.spec.archive import FOLDERS

EXAMPLES = Path(__file__).parent.parent / "examples"
_SCHEMAS = EXAMPLES.with_name("schemas")


def write_starter(folder: Path) -> None:
    if is_project(folder):
        raise InvalidCallError(f"{folder.resolve()} already holds a project. Name another folder.")
    write_project(EXAMPLES / "starter", folder)


def write_project(example: Path, folder: Path) -> None:
    copy_new(example, folder)
    (folder / "published").mkdir(exist_ok=True)
    copy_new(_SCHEMAS, folder / ".schemas")
    if not (editor := folder / ".vscode/settings.json").exists():
        editor.parent.mkdir(exist_ok=True)
        editor.write_text(json.dumps(_editor_settings(), indent=2) + "\n")
    ignore_data(folder)


def _editor_settings() -> dict[str, object]:
    """Return the settings by which VS Code and its YAML extension check a project against the schemas."""
    places = {f"./.schemas/{kind}.json": f"/{kind}/**/*" for kind in FOLDERS} | {"./.schemas/dwa.json": "/dwa"}
    # A JSON file below tests/ is data that a test gives.
    in_yaml = places | {"./.schemas/tests.json": "/tests/**/*"}
    return {
        "yaml.schemas": {schema: [f"{place}.yaml", f"{place}.yml"] for schema, place in in_yaml.items()},
        "json.schemas": [{"url": schema, "fileMatch": [f"{place}.json"]} for schema, place in places.items()],
    }


def copy_new(origin: Path, folder: Path) -> None:
    """Copy the files that a folder lacks. Permissions are not copied, as an installed package may be read-only."""
    for path in sorted(origin.rglob("*")):
        destination = folder / path.relative_to(origin)
        if path.is_file() and not destination.exists():
            destination.parent.mkdir(parents=True, exist_ok=True)
            destination.write_bytes(path.read_bytes())

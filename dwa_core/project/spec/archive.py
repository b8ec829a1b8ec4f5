"""Packs a project's files into one zip, so that a change to several of them is one write."""

from hashlib import sha256
from io import BytesIO
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from dwa_core.errors import InvalidCallError

FOLDERS = ("sources", "models", "mappings", "marts", "tasks", "checks")
SUFFIXES = (".yaml", ".yml", ".json")
MAX_PROJECT_BYTES = 100_000_000

ProjectFiles = dict[str, bytes]


def is_project_file(name: str) -> bool:
    """Return whether a path is `dwa.yaml` or lies in one of the project's own folders, and is not hidden."""
    parts = name.split("/")
    if any(not part or part.startswith(".") or set(part) & set("\\:\0") for part in parts):
        return False
    return parts[0] in FOLDERS if len(parts) > 1 else name in [f"dwa{suffix}" for suffix in SUFFIXES]


def files_in(folder: Path) -> ProjectFiles:
    """Return the content of each project file in a folder, by its path."""
    paths = [*folder.glob("dwa.*"), *(path for own in FOLDERS for path in (folder / own).rglob("*"))]
    names = {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}
    own = {name: path for name, path in sorted(names.items()) if is_project_file(name)}
    _check_size(sum(path.stat().st_size for path in own.values()))
    return {name: path.read_bytes() for name, path in own.items()}


def write_files(files: ProjectFiles, folder: Path) -> None:
    """Make the folder's project equal to the files, and leave all else in it."""
    for name in files_in(folder).keys() - files.keys():
        (folder / name).unlink()
    for name, content in files.items():
        path = folder / PurePosixPath(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if content.startswith(b"#!"):
            path.chmod(path.stat().st_mode | 0o111)


def digest(files: ProjectFiles) -> str:
    return sha256(repr(sorted(files.items())).encode()).hexdigest()


def pack(files: ProjectFiles) -> bytes:
    buffer = BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    return buffer.getvalue()


def unpack(content: bytes) -> ProjectFiles:
    try:
        with ZipFile(BytesIO(content)) as archive:
            entries = [entry for entry in archive.infolist() if is_project_file(entry.filename)]
            _check_size(sum(entry.file_size for entry in entries))
            return {entry.filename: archive.read(entry) for entry in entries}
    except BadZipFile:
        raise InvalidCallError("The stored project is damaged. Replace it with `dwa push --force`.") from None


def _check_size(size: int) -> None:
    if size > MAX_PROJECT_BYTES:
        raise InvalidCallError(f"The project's files are larger than {MAX_PROJECT_BYTES:,} bytes. Move data out.")

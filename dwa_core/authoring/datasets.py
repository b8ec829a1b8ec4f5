"""Groups sample files into datasets, and works out the path pattern of each."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePosixPath

from dwa_core.project.spec.naming import words
from dwa_core.project.spec.paths import DELTA_LOG, MAX_WILDCARDS, PathPattern

MARKER = "_SUCCESS"
_STAMPS = [
    re.compile(r"(?<!\d)(?P<d>[0-3]\d)\.(?P<m>[01]\d)\.(?P<Y>(?:19|20)\d\d)(?!\d)"),
    re.compile(r"(?i)(?<=year=)(?P<Y>\d{4})/month=(?P<m>\d\d?)(?:/day=(?P<d>\d\d?)(?:/hour=(?P<H>\d\d?))?)?(?=/)"),
    re.compile(
        r"(?<!\d)(?P<Y>(?:19|20)\d\d)(\D?|/\w+=)(?P<m>[01]\d)(?:(\D?|/\w+=)(?P<d>[0-3]\d)"
        r"(?:([T_ -]?)(?P<H>[0-2]\d)([-:._]?)(?P<M>[0-5]\d)(?:([-:._]?)(?P<S>[0-5]\d))?)?)?(?!\d)"
    ),
]
# While a pattern is made, these stand for `%`, `*` and a number, which a name may have too.
_CODE, _ANY, _NUMBER = "\ud800", "\ud801", "\ud802"
_EXTENSIONS = r"(?=(\.[a-z][a-z0-9]*)*$)"
_GENERATED = {
    # Spark, Hadoop and Glue; AWS DMS, with its first load and its changes; Hive; and any random name.
    rf"(?<![^/])part-[^/]*?{_EXTENSIONS}": f"part-{_ANY}",
    rf"(?<=/)(LOAD[0-9A-F]{{8}}|\d{{8}}-\d{{9}}){_EXTENSIONS}": _ANY,
    rf"(?<=/)\d{{6}}_\d+(_copy_\d+)?{_EXTENSIONS}": _NUMBER,
    r"(?i)(?<![0-9a-z])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f])[0-9a-f]{16,})(?![0-9a-z])": _ANY,
}


@dataclass
class Dataset:
    """Holds the files that one source would read, with the pattern that matches them."""

    pattern: str
    paths: list[str]
    markers: list[str] = field(default_factory=list)
    is_delta: bool = False

    @property
    def complete_when(self) -> str | None:
        return MARKER if self.markers else None

    @property
    def is_snapshot(self) -> bool:
        """Return whether each delivery replaces all rows. A part, or a partition with its own marker, must not."""
        pattern = PathPattern.parse(self.pattern)
        is_one_folder = self.markers and all(
            pattern.prefix.startswith(marker.removesuffix(MARKER)) for marker in self.markers
        )
        return self.is_delta or (not pattern.is_dated and (bool(is_one_folder) or "*" not in self.pattern))

    @property
    def name(self) -> str:
        """Return a name for the source: the last step of the pattern that has words in it."""
        names = (step for step in reversed(self.pattern.split("/")) if "=" not in step)
        plain = (re.sub(r"%\w([T.](?=%))?|^(part-|data_)?(\[0-9])?\*|\[0-9]|(\.\w+)+$", " ", name) for name in names)
        return next(filter(None, ("_".join(words(text))[:40] for text in plain)), "data")


def delta_folders(paths: Collection[str]) -> set[str]:
    """Return the folders among these paths that are Delta tables."""
    return {path.rpartition(f"/{DELTA_LOG}/")[0] for path in paths} - {""}


def datasets_of(paths: list[str], markers: Collection[str], are_alike: Callable[[list[str]], bool]) -> list[Dataset]:
    """Group data files by their patterns. Names that differ only in numbers are one, if their files `are_alike`."""
    numbered: dict[str, dict[str, list[str]]] = {}
    for path in paths:
        template = _template(path)
        numbered.setdefault(_without_numbers(template), {}).setdefault(template, []).append(path)
    datasets: list[Dataset] = []
    for groups in numbered.values():
        together = [path for members in groups.values() for path in members]
        # A padded number, or one beside a marker, is that of a part, even if it is the only one so far.
        is_part = re.search(r"(?<!\d)000\d\d[^/]*$", together[0]) or _markers(together, markers)
        if are_alike([members[0] for members in groups.values()]) if len(groups) > 1 else is_part:
            groups = {_widened(list(groups)): together}
        datasets += [Dataset(_pattern(template), members) for template, members in groups.items()]
    _merge_covered(datasets)
    for dataset in datasets:
        dataset.markers = _markers(dataset.paths, markers)
    return datasets


def _merge_covered(datasets: list[Dataset]) -> None:
    """Merge each dataset into one whose pattern matches all of its files, as two sources would both load those."""
    for wide in [dataset for dataset in datasets if "*" in dataset.pattern]:
        if wide not in datasets:
            continue
        pattern = PathPattern.parse(wide.pattern)
        for other in list(datasets):
            if other is not wide and len(pattern.among(other.paths)) == len(other.paths):
                wide.paths += other.paths
                datasets.remove(other)


def _widened(templates: list[str]) -> str:
    """Put a wildcard for each number in the name of the file, and for those in its folders that differ."""
    folders = {template.rpartition("/")[0] for template in templates}
    folder, slash, name = templates[0].rpartition("/")
    return (folder if len(folders) == 1 else _without_numbers(f"{folder}/")[:-1]) + slash + _without_numbers(name)


def _without_numbers(template: str) -> str:
    stem = re.sub(r"(\.[a-z][a-z0-9]*)+$", "", template)
    return re.sub(r"\d+", _NUMBER, stem) + template[len(stem) :]


def _markers(paths: list[str], markers: Collection[str]) -> list[str]:
    """Return the marker above each file, if each has one."""
    above = [[(folder / MARKER).as_posix() for folder in PurePosixPath(path).parents] for path in paths]
    found = [next((marker for marker in candidates if marker in markers), "") for candidates in above]
    return sorted(set(found)) if all(found) else []


def _template(path: str) -> str:
    """Return a path with placeholders for its dates, partition values and generated names."""
    for generated, wildcard in _GENERATED.items():
        path = re.sub(generated, wildcard, path)
    seen: dict[str, int] = {}
    for stamp in _STAMPS:
        path = stamp.sub(lambda found: _with_codes(found, seen), path)
    # A partition's value, or what follows the date in it.
    return re.sub(rf"=((?:{_CODE}\w[-_.]?)*)([^/]*)(?=/)", lambda found: f"={found[1]}{_ANY * bool(found[2])}", path)


def _with_codes(stamp: re.Match[str], seen: dict[str, int]) -> str:
    """Replace a date by its codes or, if the path has another date already, by a wildcard."""
    codes = {code: value for code, value in stamp.groupdict().items() if value}
    try:
        datetime.strptime(" ".join(codes.values()), " ".join(f"%{code}" for code in codes))
    except ValueError:
        return stamp[0]
    if any(seen.setdefault(code, int(value)) != int(value) for code, value in codes.items()):
        return _NUMBER if "/" not in stamp[0] else re.sub(r"\d+", _NUMBER, stamp[0])
    text, start = stamp[0], stamp.start()
    for code in reversed(codes):
        text = f"{text[: stamp.start(code) - start]}{_CODE}{code}{text[stamp.end(code) - start :]}"
    return text


def _pattern(template: str) -> str:
    """Turn a template's placeholders into the codes and wildcards of a source's `path`."""
    template = re.sub(f"([{_ANY}{_NUMBER}])([-_.]?[{_ANY}{_NUMBER}])+", r"\1", template)
    if template.count(_ANY) + template.count(_NUMBER) > MAX_WILDCARDS:
        template = re.sub(f"(?<![^/])([^/{_CODE}]*[{_ANY}{_NUMBER}]/)+", f"{_ANY * 2}/", template)
    pattern = re.sub(r"[*?[]", lambda found: f"[{found[0]}]", template.replace("%", "%%"))
    return pattern.replace(_CODE, "%").replace(_ANY, "*").replace(_NUMBER, "[0-9]*")

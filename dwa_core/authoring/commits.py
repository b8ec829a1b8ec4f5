"""Finds out whether a project's files are those of an earlier commit in a folder's Git history."""

import subprocess
from hashlib import sha1, sha256
from pathlib import Path

from dwa_core.project.spec.archive import FOLDERS, SUFFIXES, ProjectFiles, is_project_file

_PATHS = (*FOLDERS, *(f"dwa{suffix}" for suffix in SUFFIXES))
_MOST_COMMITS = 500


def is_committed(files: ProjectFiles, folder: Path, since: ProjectFiles | None = None) -> bool:
    """Return whether the checked-out commit, or one before it, has exactly these files. Without Git, none does.

    The commits before the newest one that has the files `since` do not count.
    """
    try:
        commits = _git(
            folder, "rev-list", "--full-history", "--date-order", f"--max-count={_MOST_COMMITS}", "HEAD", "--", *_PATHS
        )
        if not commits:
            return False
        # A repository names its files' contents by the hash that it names its commits by.
        digest = sha1 if len(commits.split()[0]) == 2 * sha1().digest_size else sha256
        wanted, last = (
            {name: digest(b"blob %d\0%b" % (len(content), content)).hexdigest() for name, content in project.items()}
            for project in (files, since or files)
        )
        history = (_blob_hashes(folder, commit) for commit in commits.split())
        return next((hashes for hashes in history if hashes in (wanted, last)), None) == wanted
    except (OSError, subprocess.CalledProcessError):
        return False


def _blob_hashes(folder: Path, commit: str) -> dict[str, str]:
    """Return the Git hash of each project file in a commit, by its path."""
    entries = (line.partition("\t") for line in _git(folder, "ls-tree", "-rz", commit, "--", *_PATHS).split("\0"))
    return {name: about.split()[2] for about, _, name in entries if is_project_file(name)}


def _git(folder: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True).stdout.decode(
        errors="replace"
    )

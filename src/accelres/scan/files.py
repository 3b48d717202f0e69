"""List the code below some paths, leaving out environments, build output and what git ignores."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.text import read_text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_NEVER_CODE = ("site-packages", "dist-packages", "node_modules", "__pycache__", "__pypackages__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_PROJECT_MARKS = ("pyproject.toml", "setup.py")
_BUILD_OUTPUT = ("build", "dist")


class _Ignores(NamedTuple):
    folder: Path
    patterns: GitIgnoreSpec


def find_files(paths: Iterable[str | Path]) -> list[str]:
    """Return the code files, sorted and relative to the working directory. A path that is named is never skipped."""
    found: set[str] = set()
    for name in paths:
        path = Path(os.path.abspath(name))  # noqa: PTH100 (resolving links would change the names reported)
        if path.is_dir():
            found.update(map(_shown, _below(path, _inherited_ignores(path))))
        elif path.is_file():
            found.add(_shown(path))
        else:
            raise InputError("there is no such file or folder to scan", "check the path", Place(str(name)))
    return sorted(found)


def _shown(path: Path) -> str:
    try:
        return os.path.relpath(path).replace(os.sep, "/")
    except ValueError:  # The file is on another drive.
        return path.as_posix()


def _below(folder: Path, ignores: list[_Ignores]) -> Iterator[Path]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    names = {entry.name for entry in entries}
    ignores = ignores + _read_ignores(folder) if names & {".gitignore", ".git"} else ignores
    skipped = _NEVER_CODE + _BUILD_OUTPUT if names.intersection(_PROJECT_MARKS) else _NEVER_CODE
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            path = folder / entry.name
            hidden = entry.name.startswith(".") or entry.name in skipped
            if not (hidden or _is_environment(path) or _is_ignored(path, "/", ignores)):
                yield from _below(path, ignores)
        elif entry.name.endswith((".py", ".ipynb")) and not entry.name.startswith("."):
            path = folder / entry.name
            if os.path.isfile(path) and not _is_ignored(path, "", ignores):  # noqa: PTH113 (it never raises)
                yield path


def _is_environment(folder: Path) -> bool:
    return any(os.path.lexists(folder / mark) for mark in _ENVIRONMENT_MARKS)


def _is_ignored(path: Path, suffix: str, ignores: list[_Ignores]) -> bool:
    for folder, patterns in reversed(ignores):
        verdict = patterns.check_file(path.relative_to(folder).as_posix() + suffix).include
        if verdict is not None:
            return verdict
    return False


def _inherited_ignores(root: Path) -> list[_Ignores]:
    """Read the ignore files in the repository's folders above the root, except any that ignores the root itself."""
    above: list[Path] = []
    for folder in (root, *root.parents):
        above.append(folder)
        if os.path.lexists(folder / ".git"):
            ignores = [each for parent in reversed(above[1:]) for each in _read_ignores(parent)]
            return [each for each in ignores if not _is_ignored(root, "/", [each])]
    return []


def _read_ignores(folder: Path) -> list[_Ignores]:
    found = []
    for file in (folder / ".git" / "info" / "exclude", folder / ".gitignore"):
        try:
            lines = [line for line in read_text(file).split("\n") if line.strip() and not line.startswith("#")]
        except InputError:
            continue
        if lines:
            found.append(_Ignores(folder, _compile(lines)))
    return found


def _compile(lines: list[str]) -> GitIgnoreSpec:
    """Compile the patterns, skipping invalid ones as git does."""
    from pathspec import GitIgnoreSpec  # It takes longer to load than a small project takes to scan.

    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        if len(lines) == 1:
            return GitIgnoreSpec([])
        return GitIgnoreSpec([pattern for line in lines for pattern in _compile([line]).patterns])

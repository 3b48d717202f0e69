"""Find the folder of the project that the working directory belongs to."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from accelres.model.errors import InputError

_OWN_MARKS = ("pyproject.toml", "requirements.lock", "pylock.toml", "requirements.in", "setup.py")
_LISTS = ("requirements.txt", "environment.yml", "environment.yaml")
"""These also lie in folders that are only part of a project, such as its docs."""
_SIDE_FOLDERS = ("doc", "docs", "test", "tests")


def find_root(start: Path = Path()) -> Path:
    """Return the folder of the locks and of `.venv`, relative to the working directory."""
    project = find_project(start)
    workspace = _workspace_of(project.resolve())
    return Path(os.path.relpath(workspace)) if workspace else project


def find_project(start: Path = Path()) -> Path:
    """Return the nearest folder upwards that holds a project.

    A folder that has only a list of requirements belongs to the project above it if that is locked, or if it holds
    that project's docs or tests.
    """
    here = start.resolve()
    folders = _marked_folders(here)
    found = next(folders, here)
    if not any((found / name).is_file() for name in _OWN_MARKS):
        is_side = found.name.lower() in _SIDE_FOLDERS
        found = next((folder for folder in folders if is_side or _is_locked(folder)), found)
    return start if found == here else Path(os.path.relpath(found))


def _marked_folders(here: Path) -> Iterator[Path]:
    """Go up within the repository, below the home folder, and no further than a stranger's files."""
    for folder in (here, *here.parents):
        if folder != here and folder in (Path.home(), folder.parent):
            return
        marks = [file for name in (*_OWN_MARKS, *_LISTS) if (file := folder / name).is_file()]
        if folder != here and any(_is_a_strangers(file, here) for file in marks):
            return
        if marks:
            yield folder
        if (folder / ".git").exists():
            return


def _is_a_strangers(file: Path, here: Path) -> bool:
    """Anyone can leave a file in a shared folder. The owner of the working directory and root are no strangers."""
    return sys.platform != "win32" and file.lstat().st_uid not in (0, os.geteuid(), here.stat().st_uid)


def _is_locked(folder: Path) -> bool:
    return any(folder.glob("requirements*.lock")) or any(folder.glob("pylock*.toml"))


def _workspace_of(project: Path) -> Path | None:
    """Return the root of a uv workspace, if this is a member of it and has no lock of its own."""
    own = project / "pyproject.toml"
    if not own.is_file() or any((project / name).exists() for name in (".git", "requirements.lock", "pylock.toml")):
        return None
    above = next((file for folder in project.parents if (file := folder / "pyproject.toml").is_file()), None)
    with contextlib.suppress(OSError, InputError, KeyError, TypeError, AttributeError, ValueError, NotImplementedError):
        if above and not _is_a_strangers(above, project) and b"workspace" in above.read_bytes():
            # `run` finds the root on its fast path, which loads no TOML parser unless it must.
            from accelres.support.text import parse_toml, read_text

            workspace = parse_toml(read_text(above), str(above))["tool"]["uv"]["workspace"]

            def is_among(key: str) -> bool:
                patterns = (pattern for pattern in workspace.get(key, ()) if pattern.strip("./"))
                return any(project in above.parent.glob(pattern) for pattern in patterns)

            is_managed = parse_toml(read_text(own), str(own)).get("tool", {}).get("uv", {}).get("managed", True)
            if is_managed and is_among("members") and not is_among("exclude"):
                return above.parent
    return None

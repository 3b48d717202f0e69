"""Find the folder of the project that the working directory belongs to."""

import contextlib
import os
from pathlib import Path

from accelres.model.errors import InputError

_MARKS = (
    *("pyproject.toml", "requirements.lock", "pylock.toml", "requirements.in", "requirements.txt"),
    *("setup.py", "environment.yml", "environment.yaml"),
)


def find_root(start: Path = Path()) -> Path:
    """Return the folder of the locks and of `.venv`, relative to the working directory."""
    project = find_project(start)
    workspace = _workspace_of(project.resolve())
    return Path(os.path.relpath(workspace)) if workspace else project


def find_project(start: Path = Path()) -> Path:
    """Return the nearest folder upwards that holds a project, within the repository and below the home folder."""
    here = start.resolve()
    for folder in (here, *here.parents):
        if folder != here and folder in (Path.home(), folder.parent):
            break
        if any((folder / name).is_file() for name in _MARKS):
            return start if folder == here else Path(os.path.relpath(folder))
        if (folder / ".git").exists():
            break
    return start


def _workspace_of(project: Path) -> Path | None:
    """Return the root of a uv workspace, if that requires this member and the member has no lock of its own."""
    own = project / "pyproject.toml"
    if not own.is_file() or any((project / name).exists() for name in (".git", "requirements.lock", "pylock.toml")):
        return None
    above = next((file for folder in project.parents if (file := folder / "pyproject.toml").is_file()), None)
    with contextlib.suppress(OSError, InputError, KeyError, TypeError, AttributeError, ValueError):
        if above and b"workspace" in above.read_bytes():
            # `run` finds the root on its fast path, which loads no TOML parser unless it must.
            from accelres.support.names import normalise
            from accelres.support.text import parse_toml, read_text

            uv = parse_toml(read_text(above), str(above))["tool"]["uv"]
            name = normalise(parse_toml(read_text(own), str(own))["project"]["name"])
            is_member = any(project in above.parent.glob(pattern) for pattern in uv["workspace"]["members"])
            if is_member and name in map(normalise, uv["sources"]):
                return above.parent
    return None

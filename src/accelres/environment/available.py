"""Find out which Pythons this machine has, and whether uv may download another."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from accelres.environment.choosing import inactive_python_folders, usual_python
from accelres.support.files import uv_binary
from accelres.support.process import run_child


def installed_minors(root: Path) -> dict[int, str]:
    """Map the minor number of each installed CPython to its full version. The usual Python stands for its own."""
    # A version manager's shims are slow to start, and all but that of the usual Python mostly fail.
    usual = usual_python(None, root).python
    return _minors(folder for folder in os.get_exec_path() if Path(folder).name != "shims") | {_minor(usual): usual}


def inactive_minors() -> dict[int, str]:
    """Map likewise the Pythons that a version manager has, which need no download though no command starts them."""
    folders = inactive_python_folders()
    return _minors(folders) if folders else {}


def may_download_python() -> bool:
    """Tell whether uv's variables let it download a Python when it finds none."""
    return os.environ.get("UV_PYTHON_DOWNLOADS", "").lower() not in ("never", "manual", "false", "0")


def _minors(folders: Iterable[str]) -> dict[int, str]:
    command = [uv_binary(), "python", "list", "--only-installed", "--no-config", "--output-format", "json"]
    done = run_child(command, variables={**os.environ, "PATH": os.pathsep.join(folders)})
    listed = [] if done.status else json.loads(done.stdout)
    plain = (each["version"] for each in listed if (each["implementation"], each["variant"]) == ("cpython", "default"))
    versions = [version for version in plain if version.startswith("3.") and version.replace(".", "").isdecimal()]
    return {_minor(version): version for version in reversed(versions)}


def _minor(version: str) -> int:
    return int(version.split(".")[1])

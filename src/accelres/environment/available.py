"""Find out which Pythons this machine has, and whether uv may download another."""

import json
import os
from pathlib import Path

from accelres.environment.choosing import usual_python
from accelres.support.files import uv_binary
from accelres.support.process import run_child


def installed_minors(root: Path) -> dict[int, str]:
    """Map the minor number of each installed CPython to its full version. The usual Python stands for its own."""
    # A version manager's shims are slow to start, and all but that of the usual Python mostly fail.
    folders = (folder for folder in os.get_exec_path() if Path(folder).name != "shims")
    command = [uv_binary(), "python", "list", "--only-installed", "--no-config", "--output-format", "json"]
    done = run_child(command, variables={**os.environ, "PATH": os.pathsep.join(folders)})
    listed = [] if done.status else json.loads(done.stdout)
    plain = (each["version"] for each in listed if (each["implementation"], each["variant"]) == ("cpython", "default"))
    versions = [version for version in plain if version.startswith("3.") and version.replace(".", "").isdecimal()]
    return {int(version.split(".")[1]): version for version in (*reversed(versions), usual_python(None, root).python)}


def may_download_python() -> bool:
    """Tell whether uv's variables let it download a Python when it finds none."""
    return os.environ.get("UV_PYTHON_DOWNLOADS", "").lower() not in ("never", "manual", "false", "0")

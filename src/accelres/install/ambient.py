"""Read the options of `pip install` and `uv pip install` that come from variables and pip's files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from accelres.index.configuration import pip_settings
from accelres.support.names import is_on, variable_for

_PIP_SWITCHES = ("no-index", "no-deps", "pre", "upgrade", "dry-run", "require-hashes")
_PIP_VALUES = ("only-binary", "no-binary", "upgrade-strategy", "target", "prefix", "root")
_PIP_LISTS = ("requirement", "editable")
_UV_SWITCHES = ("offline", "no-build-isolation", "require-hashes")
_UV_VALUES = ("python", "prerelease", "torch-backend", "exclude-newer")


def pip_setting(configured: Mapping[str, str], name: str) -> str | None:
    """Look up one of pip's settings. A variable outranks `configured`, which is what pip's files say."""
    return os.environ.get(variable_for("pip", name)) or configured.get(name)


def pip_options(prefix: Path) -> list[str]:
    """Turn pip's settings into options to put before the typed ones, which then outrank them."""
    configured = pip_settings(prefix)
    switches = [f"--{name}" for name in _PIP_SWITCHES if is_on(pip_setting(configured, name))]
    switches += [f"--{name}={each}" for name in _PIP_LISTS for each in (pip_setting(configured, name) or "").split()]
    return switches + [f"--{name}={value}" for name in _PIP_VALUES if (value := pip_setting(configured, name))]


def uv_options() -> list[str]:
    words = [f"--{name}" for name in _UV_SWITCHES if is_on(os.environ.get(variable_for("uv", name)))]
    words += ["--system"] * is_on(os.environ.get("UV_SYSTEM_PYTHON"))
    words += [f"--override={file}" for file in os.environ.get("UV_OVERRIDE", "").split()]
    words += [f"--{name}={value}" for name in _UV_VALUES if (value := os.environ.get(variable_for("uv", name)))]
    # uv also takes a duration there, which accelres does not.
    return [word for word in words if not re.match(r"--exclude-newer=(?!\d{4}-)", word)]

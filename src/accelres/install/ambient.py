"""The options of `pip install` and `uv pip install` that come from variables and pip's files."""

from __future__ import annotations

import os
import re
from pathlib import Path

from accelres.index.configuration import pip_settings
from accelres.install.installers import Tool

_PIP_SWITCHES = ("no-index", "no-deps", "pre", "upgrade", "dry-run", "require-hashes")
_PIP_VALUES = ("only-binary", "no-binary", "upgrade-strategy", "target", "prefix", "root")
_UV_SWITCHES = ("offline", "no-build-isolation", "require-hashes")
_UV_VALUES = ("python", "prerelease", "torch-backend", "exclude-newer")


def is_on(value: str | None) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def pip_setting(prefix: Path, name: str) -> str | None:
    return os.environ.get(_variable("pip", name)) or pip_settings(prefix).get(name)


def pip_options(prefix: Path) -> list[str]:
    """As words to put before the typed ones, which then outrank them."""
    switches = [f"--{name}" for name in _PIP_SWITCHES if is_on(pip_setting(prefix, name))]
    return switches + [f"--{name}={value}" for name in _PIP_VALUES if (value := pip_setting(prefix, name))]


def uv_options() -> list[str]:
    words = [f"--{name}" for name in _UV_SWITCHES if is_on(os.environ.get(_variable("uv", name)))]
    words += ["--system"] * is_on(os.environ.get("UV_SYSTEM_PYTHON"))
    words += [f"--override={file}" for file in os.environ.get("UV_OVERRIDE", "").split()]
    words += [f"--{name}={value}" for name in _UV_VALUES if (value := os.environ.get(_variable("uv", name)))]
    # uv also takes a duration there, which accelres does not.
    return [word for word in words if not re.match(r"--exclude-newer=(?!\d{4}-)", word)]


def _variable(tool: Tool, name: str) -> str:
    return f"{tool}_{name}".upper().replace("-", "_")

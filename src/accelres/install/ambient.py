"""Turn the settings that say what one `pip install` or `uv pip install` does into options for the wrappers."""

import os
from pathlib import Path

from accelres.inputs.installers.files import pip_settings
from accelres.inputs.installers.terms import Terms
from accelres.support.names import is_on, variable_for

_PIP_SWITCHES = ("no-index", "no-deps", "no-dependencies", "pre", "upgrade", "dry-run", "require-hashes")
_PIP_VALUES = ("upgrade-strategy", "target", "prefix", "root")
_PIP_LISTS = ("requirement", "editable")


def pip_options(prefix: Path) -> list[str]:
    """Return options to put before the typed ones, which then outrank them."""
    files = pip_settings(prefix)

    def value(name: str) -> str:
        return os.environ.get(variable_for("pip", name)) or files.get(name, "")

    words = [f"--{name}" for name in _PIP_SWITCHES if is_on(value(name))]
    words += [f"--{name}={each}" for name in _PIP_LISTS for each in value(name).split()]
    return words + [f"--{name}={value(name)}" for name in _PIP_VALUES if value(name)]


def uv_options(folder: Path) -> list[str]:
    terms = Terms.read(folder).only(tool="uv")
    words = [f"--{name}" for name in ("offline", "require-hashes") if terms.is_on(name)]
    words += ["--system"] * is_on(os.environ.get("UV_SYSTEM_PYTHON"))
    words += [f"--python={python}" for python in filter(None, [os.environ.get("UV_PYTHON")])]
    words += [f"--{name}={file}" for name in ("override", "excludes") for file in terms.of_user.texts(name)]
    return words + [f"--{name}={terms.text(name)}" for name in ("prerelease", "torch-backend") if terms.text(name)]

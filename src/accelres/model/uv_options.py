"""Read the variables of `uv sync` that stand for options of accelres. `run` loads this on its fast path."""

import os
from collections.abc import Mapping
from typing import Any

_SWITCHES = {
    "UV_FROZEN": "frozen",
    "UV_LOCKED": "locked",
    "UV_NO_SYNC": "no_sync",
    "UV_NO_DEV": "no_dev",
    "UV_NO_DEFAULT_GROUPS": "no_default_groups",
    "UV_NO_INSTALL_PROJECT": "no_install_project",
    "UV_NO_INSTALL_WORKSPACE": "no_install_workspace",
    "UV_NO_INSTALL_LOCAL": "no_install_local",
    "UV_NO_EDITABLE": "no_editable",
    "UV_OFFLINE": "offline",
}
UV_VARIABLES = (*_SWITCHES, "UV_NO_GROUP", "UV_PROJECT_ENVIRONMENT")


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "t", "yes", "y", "on")


def options_of_uv(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that uv's variables set. As in uv, one that is `given` outranks a variable against it."""
    options: dict[str, Any] = {name: True for variable, name in _SWITCHES.items() if _is_on(variable)}
    asked = (*given.get("group", ()), *given.get("only_group", ()))
    if groups := tuple(group for group in os.environ.get("UV_NO_GROUP", "").split() if group not in asked):
        options["no_group"] = groups
    overruled = {"frozen": given.get("locked"), "locked": given.get("frozen"), "no_dev": "dev" in asked}
    return {name: value for name, value in options.items() if not overruled.get(name)}

"""Write the options that shaped a lock into its header, and read them back."""

import os
from pathlib import Path
from typing import Any

from accelres.model.lock import Lock
from accelres.model.options import Trait, key_of
from accelres.model.settings import DEFAULTS, OPTIONS, Settings, options_with
from accelres.support.untrusted import without_credentials

PROJECT_DIGEST = "project-settings"
"""The lock option that holds a checksum of `[tool.accelres]`."""


def options_to_record(settings: Settings, lock_file: Path, profile: str | None) -> dict[str, Any]:
    """Return the options that a lock records, with paths relative to the lock and without logins."""
    options: dict[str, Any] = {"profile": [profile]} if profile else {}
    for name in options_with(Trait.RECORDED):
        value, traits = getattr(settings, name), OPTIONS[name].traits
        # A mirror that a variable names belongs to the machine, and not to the project.
        if value == DEFAULTS[name] or (Trait.ADDRESS in traits and settings.is_from_variable(name)):
            continue
        if isinstance(value, tuple):
            items = (rebased(item, Path(), lock_file.parent) if Trait.PATH in traits else item for item in value)
            value = list(map(without_credentials, items))
        options[key_of(name)] = without_credentials(value) if isinstance(value, str) else value
    return options


def recorded_options(lock: Lock, lock_file: Path) -> dict[str, Any]:
    """Return a lock's options, with paths relative to the working directory."""
    options = {key: value for key, value in lock.options.items() if key != "profile"}
    for key in map(key_of, options_with(Trait.PATH)):
        if isinstance(options.get(key), (list, tuple)):
            options[key] = [rebased(str(path), lock_file.parent, Path()) for path in options[key]]
    return options


def recorded_profile(lock: Lock) -> str | None:
    names = lock.options.get("profile")
    return str(names[0]) if isinstance(names, (list, tuple)) and names else None


def is_path(value: str) -> bool:
    """Tell a path from the other values that such an option takes: a URL, a range, or `-` for standard input."""
    return value != "-" and not any(sign in value for sign in ("://", "<", ">", "==", "!=", "~="))


def rebased(path: str, base: Path, new_base: Path) -> str:
    """Return a path that is relative to `base` as one that is relative to `new_base`."""
    if not is_path(path):
        return without_credentials(path)
    try:
        return Path(os.path.relpath(base / path, new_base)).as_posix()
    except ValueError:
        return Path(path).name  # On another Windows drive there is no relative path, and a lock holds no other.

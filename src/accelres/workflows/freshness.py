"""The options that a lock records, and whether the lock still answers its inputs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelres.inputs.digest import inputs_digest
from accelres.model.errors import InputError
from accelres.model.lock import Lock
from accelres.model.settings import Settings
from accelres.support.untrusted import without_credentials
from accelres.workflows.context import read_sources
from accelres.workflows.settings import declared_profiles, from_environment, load_settings

_PATHS = ("sources", "constraint", "override", "scan", "rules")
# A mirror set in the environment belongs to the machine, not to the project.
_ADDRESSES = ("index_url", "extra_index_url", "find_links", "torch_index_url")
_CHOICES = (
    *("torch_backend", "torch_channel", "keep_torch", "feature", "no_scan", "ignore_rule", "no_rules"),
    *("exclude_newer", "pre", "build", "only_binary", "exclude", "extra", "group", "no_hashes", "require_hashes"),
)
RECORDED = (*_PATHS, *_ADDRESSES, *_CHOICES)


def options_to_record(settings: Settings, lock_file: Path, profile: str | None) -> dict[str, Any]:
    """What shapes the answer, with paths relative to the lock."""
    options: dict[str, Any] = {"profile": [profile]} if profile else {}
    for field in RECORDED:
        value = getattr(settings, field)
        if value == Settings._field_defaults[field] or (field in _ADDRESSES and _is_from_environment(field, value)):
            continue
        if isinstance(value, tuple):
            value = [
                _moved(item, Path(), lock_file.parent) if field in _PATHS else without_credentials(item)
                for item in value
            ]
        options[field.replace("_", "-")] = without_credentials(value) if isinstance(value, str) else value
    return options


def recorded_options(lock: Lock, lock_file: Path) -> dict[str, Any]:
    """The lock's options, with paths relative to the working directory."""
    options = {key: value for key, value in lock.options.items() if key != "profile"}
    for key in _PATHS:
        if isinstance(options.get(key), (list, tuple)):
            options[key] = [_moved(str(path), lock_file.parent, Path()) for path in options[key]]
    return options


def recorded_profile(lock: Lock) -> str | None:
    names = lock.options.get("profile")
    return str(names[0]) if isinstance(names, (list, tuple)) and names else None


def stale_reason(lock: Lock, lock_file: Path) -> str | None:
    """Why the lock no longer answers its inputs, the same for everyone; None if it does or cannot be told."""
    profile = recorded_profile(lock)
    profile = profile if profile in declared_profiles() else None
    settings = load_settings({}, recorded_options(lock, lock_file), profile, environment=False)
    recorded = Settings(sources=tuple(recorded_options(lock, lock_file).get("sources", ())))
    if "-" in recorded.sources or not recorded.sources:
        return None
    try:
        inputs = read_sources(settings._replace(sources=recorded.sources))
    except InputError as error:
        return f"its inputs cannot be read: {error}"
    if inputs_digest(inputs) != lock.inputs_digest:
        return f"{', '.join(recorded.sources)} changed since it was locked"
    now = options_to_record(settings, lock_file, None)
    changed = [key for key in (field.replace("_", "-") for field in _CHOICES) if _differs(key, now, lock.options)]
    return f"pyproject.toml now sets another {', '.join(changed)}" if changed else None


def _differs(key: str, now: Mapping[str, Any], then: Mapping[str, Any]) -> bool:
    """Only what was not set at all counts: a flag may have outranked pyproject.toml when the lock was written."""
    return key in now and key not in then


def _is_from_environment(field: str, value: str | tuple[str, ...]) -> bool:
    text = from_environment(field)
    return text is not None and all(item in text for item in ([value] if isinstance(value, str) else value))


def _moved(path: str, base: Path, new_base: Path) -> str:
    if path == "-" or any(sign in path for sign in ("://", "<", ">", "==", "!=", "~=")):
        return path
    try:
        return Path(os.path.relpath(base / path, new_base)).as_posix()
    except ValueError:
        return Path(path).name  # On another Windows drive there is no relative path, and a lock holds no other.

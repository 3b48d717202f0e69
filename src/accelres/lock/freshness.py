"""The options that a lock records, and whether the lock still answers its inputs."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from accelres.inputs.digest import inputs_digest, parts_digest
from accelres.inputs.reading import read_sources
from accelres.inputs.settings import declared_profiles, from_environment, load_settings, project_table
from accelres.model.errors import InputError
from accelres.model.lock import PARTS_DIGEST, Lock
from accelres.model.settings import Settings
from accelres.support.untrusted import without_credentials

_PATHS = ("sources", "constraint", "override", "scan", "rules", "find_links")
# A mirror set in the environment belongs to the machine, not to the project.
_ADDRESSES = ("index_url", "extra_index_url", "torch_index_url", "prebuilt_mirror")
_CHOICES = (
    *("torch_backend", "torch_channel", "keep_torch", "feature", "no_scan", "ignore_rule", "no_rules", "prebuilt"),
    *("exclude_newer", "pre", "build", "only_binary", "exclude", "extra", "group", "no_hashes", "require_hashes"),
    *("resolution", "resolver", "same_torch"),
)
_PROJECT = "project-settings"
RECORDED = (*_PATHS, *_ADDRESSES, *_CHOICES)


def options_to_record(settings: Settings, lock_file: Path, profile: str | None) -> dict[str, Any]:
    """What shapes the answer, with paths relative to the lock."""
    options: dict[str, Any] = {"profile": [profile]} if profile else {}
    for field in RECORDED:
        value = getattr(settings, field)
        if value == Settings._field_defaults[field] or (
            field in (*_ADDRESSES, "find_links") and _is_from_environment(field, value)
        ):
            continue
        if isinstance(value, tuple):
            value = [
                rebased(item, Path(), lock_file.parent) if field in _PATHS else without_credentials(item)
                for item in value
            ]
        options[field.replace("_", "-")] = without_credentials(value) if isinstance(value, str) else value
    if digest := _project_digest(lock_file, profile):
        options[_PROJECT] = digest
    return options


def recorded_options(lock: Lock, lock_file: Path) -> dict[str, Any]:
    """The lock's options, with paths relative to the working directory."""
    options = {key: value for key, value in lock.options.items() if key != "profile"}
    for key in (field.replace("_", "-") for field in _PATHS):
        if isinstance(options.get(key), (list, tuple)):
            options[key] = [rebased(str(path), lock_file.parent, Path()) for path in options[key]]
    return options


def recorded_profile(lock: Lock) -> str | None:
    names = lock.options.get("profile")
    return str(names[0]) if isinstance(names, (list, tuple)) and names else None


def stale_reason(lock: Lock, lock_file: Path) -> str | None:
    """Why the lock no longer answers its inputs, the same for everyone; None if it does or cannot be told."""
    profile = recorded_profile(lock)
    profile = profile if profile in declared_profiles() else None
    recorded = recorded_options(lock, lock_file)
    settings = load_settings({}, recorded, profile, environment=False)
    sources = tuple(recorded.get("sources", ()))
    if "-" in sources or not sources:
        return None
    try:
        inputs = read_sources(settings._replace(sources=sources))
    except InputError as error:
        return f"its inputs cannot be read: {error}"
    has_moved = PARTS_DIGEST in lock.options and parts_digest(inputs) != lock.options[PARTS_DIGEST]
    if inputs_digest(inputs) != lock.inputs_digest or has_moved:
        return f"{', '.join(sources)} changed since it was locked"
    if _is_beside_project(lock_file) and _project_digest(lock_file, profile) != lock.options.get(_PROJECT):
        return "[tool.accelres] in pyproject.toml changed since it was locked"
    return None


def _is_beside_project(lock_file: Path) -> bool:
    """Only then is it certain which pyproject.toml the lock was written under."""
    return lock_file.resolve().parent == Path.cwd().resolve()


def _project_digest(lock_file: Path, profile: str | None) -> str | None:
    table = dict(project_table()) if _is_beside_project(lock_file) else {}
    own = table.pop("profiles", {}).get(profile)
    if not (table or own):
        return None
    return hashlib.sha256(json.dumps([table, own], sort_keys=True, default=str).encode()).hexdigest()[:16]


def _is_from_environment(field: str, value: str | tuple[str, ...]) -> bool:
    text = from_environment(field)
    return text is not None and all(item in text for item in ([value] if isinstance(value, str) else value))


def rebased(path: str, base: Path, new_base: Path) -> str:
    if path == "-" or any(sign in path for sign in ("://", "<", ">", "==", "!=", "~=")):
        return without_credentials(path)
    try:
        return Path(os.path.relpath(base / path, new_base)).as_posix()
    except ValueError:
        return Path(path).name  # On another Windows drive there is no relative path, and a lock holds no other.
